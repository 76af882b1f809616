"""Whether a fit can be trusted, and what to try next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch
from kaiki.errors import UsageError, listed, quoted
from kaiki.model import checks
from kaiki.model.checks import LEVEL, Check
from kaiki.model.fitted import Fitted
from kaiki.model.residuals import Residuals
from kaiki.record import Record
from kaiki.solve.solution import spreads
from kaiki.summary.extended import Floats, Ints

_HIGH_VIF = 10


@dataclass(frozen=True)
class InfluentialRow(Record):
    place: str  # the file and line, or the row
    cooks_distance: float
    studentized: float
    leverage: float
    warns: bool  # it is an outlier even among this many rows, and it moves the fit or its sigma


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Record):
    """Print it for the advice. The arrays by row have one entry for each row that was fitted, in order."""

    advice: tuple[str, ...]
    warnings: tuple[str, ...]  # the names of the checks that warn
    curvature: Check
    unequal_variance: Check
    autocorrelation: Check
    influential: tuple[InfluentialRow, ...]  # the five with the greatest Cook's distance
    robust_stderr: Floats  # HC3, by term
    vif: Floats  # by term
    rows: Ints | None = None  # each fitted row's position in the table, from 0
    residuals: Floats | None = None
    leverage: Floats | None = None
    studentized_internal: Floats | None = None
    studentized_external: Floats | None = None
    cooks_distance: Floats | None = None

    def __str__(self) -> str:
        return "\n".join(self.advice)

    def __repr__(self) -> str:
        return f"<Diagnostics: {', '.join(self.warnings) or 'no warnings'}>"


@np.errstate(all="ignore")
def diagnose(model: Fitted, batches: Iterable[Batch], *, per_row: bool) -> Diagnostics:
    from scipy import special

    if not model.solution.optimal:
        kind = "a penalised fit" if model.ridge or model.lasso else "a descent that has not reached it"
        raise UsageError(f"Diagnostics describe the least-squares optimum, so they cannot be given for {kind}.")
    sums = Residuals(model, per_row=per_row).over(batches)
    testable = model.sigma > 1e-12 * model.summary.moments()[1][0, -1] and model.df_resid > 1
    curvature, bent = checks.curvature(sums) if testable else (Check(), 0)
    variance, serial = (
        check(sums) if testable else Check() for check in (checks.unequal_variance, checks.autocorrelation)
    )
    influential = []
    for distance, t, leverage, locate in sums.influential if testable else []:
        outlier = 2 * special.stdtr(model.df_resid - 1, -abs(t)) * model.n < LEVEL
        matters = distance >= 0.1 or t * t >= 0.05 * model.df_resid
        influential.append(
            InfluentialRow(locate(), float(distance), float(t), float(leverage), bool(outlier and matters))
        )
    vif = _vif(model)

    found = {
        "curvature": curvature.warns and _curvature(model, curvature, bent, int(sums.tops[bent])),
        "influential rows": _influential([row for row in influential if row.warns]),
        "unequal variance": variance.warns and _unequal_variance(model),
        # Sorted rows around a missed curve look correlated too.
        "autocorrelation": serial.warns and not curvature.warns and _autocorrelation(serial),
        "collinearity": _collinearity(model, vif),
    }
    warnings = {name: text for name, text in found.items() if text}
    advice = tuple(warnings.values()) or tuple(_all_clear(testable, influential))
    by_row = map(np.concatenate, zip(*sums.per_row, strict=True)) if sums.per_row else ()
    return Diagnostics(
        advice, tuple(warnings), curvature, variance, serial, tuple(influential), sums.robust_stderr(), vif, *by_row
    )


def _vif(model: Fitted) -> Floats:
    """How many times larger each coefficient's variance is than if its term were unrelated to the others."""
    basis = model.solution.basis
    unit = np.ldexp(model.solution.unit_stderr, -basis.units)
    result = np.full(len(model.terms), np.nan)
    result[basis.kept] = (unit * spreads(model.summary, basis)[:-1]) ** 2
    result[: int(model.design.intercept)] = np.nan
    return result


def _curvature(model: Fitted, check: Check, variable: int, top: int) -> str:
    gain = f"would explain {check.size:.0%} of what is left"
    if variable == len(model.design.variables) - 1:
        return (
            f"The residuals bend with the prediction, and a curve in it {gain}. Try a product of columns, such as "
            "a*b, or the log of the target."
        )
    name = model.design.variable_name(variable)
    return (
        f"The residuals bend with {quoted(name)}, and higher powers of it {gain}. Try --degree {top + 1} or --degree "
        "auto, or a transform such as its log."
    )


def _influential(rows: list[InfluentialRow]) -> str:
    if not rows:
        return ""
    named = "; ".join(
        f"{row.place} (residual {row.studentized:.1f} sigma, Cook's distance {row.cooks_distance:.2g})" for row in rows
    )
    if len(rows) == 1:
        return f"One row stands far from the rest and sways the fit: {named}. Check it for a typing error."
    return f"These rows stand far from the rest and sway the fit: {named}. Check them for typing errors."


def _unequal_variance(model: Fitted) -> str:
    if model.robust:
        return (
            "The residuals' spread changes with the terms. The standard errors allow for that; prediction intervals "
            "do not."
        )
    return (
        "The residuals' spread changes with the terms, so the standard errors are off. "
        "Use --robust, or try weights or the log of the target."
    )


def _autocorrelation(check: Check) -> str:
    return (
        f"Each residual is correlated with the one before it ({check.size:.2f}), so the standard errors are too "
        f"{'small' if check.size > 0 else 'large'}. If the rows are in order of time, add a trend, a season or an "
        "earlier value. If they are sorted by the target, this means nothing."
    )


def _collinearity(model: Fitted, vif: Floats) -> str:
    """Only for plain columns whose effect it hides. A power is bound to resemble its base, which does no harm."""
    design = model.design
    uses = Counter(variable for term in design.terms for variable, _ in term.powers)
    features = model.summary.layout.terms
    hidden = [
        i
        for i, (powers, cell) in enumerate(features)
        if len(powers) == 1 and not cell and uses[powers[0][0]] == 1 and design.intercept and vif[i] >= _HIGH_VIF
        if model.p[i] > 0.05 and abs(model.t[i]) * np.sqrt(vif[i]) > 4
    ]
    if not hidden:
        return ""
    return (
        f"Other terms nearly determine {listed([model.terms[i] for i in hidden], 5)} (VIF up to "
        f"{vif[hidden].max():,.0f}), "
        "so their separate effects are hidden. Predictions are not harmed. Drop one, or try --ridge auto."
    )


def _all_clear(testable: bool, influential: list[InfluentialRow]) -> Iterator[str]:
    if not testable:
        yield "There are no residuals to check: the fit is perfect, or has no rows to spare."
        return
    yield "The checks found no curvature, unequal variance, autocorrelation or outlier that matters."
    if influential:
        yield (
            f"The most influential row is {influential[0].place}, with Cook's distance "
            f"{influential[0].cooks_distance:.2g}."
        )
