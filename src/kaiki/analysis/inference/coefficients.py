"""The coefficients by name, their intervals at any level, and their covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaiki.analysis.inference.estimands import require_errors, shown_features
from kaiki.analysis.inference.hypotheses import TermNames
from kaiki.errors import UsageError, listed, quoted, short_repr
from kaiki.formula.design import Feature
from kaiki.model.combinations import Combinations
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.numerics.arrays import Floats
from kaiki.record import Record

_LEVELS_IN_A_HINT = 3
_BASELINE_HINT = (
    "is the baseline, so it has no coefficient. Each other level's coefficient is already its "
    "difference from the baseline."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficients(Record):
    """Some rows of the coefficient table. An undefined number is NaN."""

    term: tuple[str, ...]
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci_low: Floats
    ci_high: Floats
    confidence: float  # the level of the intervals
    errors: str  # their kind, in words
    aliased: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficient(Record):
    """One row of that table."""

    term: str
    coef: float
    stderr: float
    t: float
    p: float
    ci_low: float
    ci_high: float
    confidence: float
    errors: str
    aliased: tuple[str, ...]


def set_confidence(fit: Fit, level: float) -> Fit:
    """Return the fit with its coefficients' intervals at this level."""
    interval = Interval("confidence", level)
    if interval.level == fit.confidence:
        return fit
    require_errors(fit, "Intervals")
    return replace(fit, confidence=float(interval.level))


def select_coefficients(fit: Fit, terms: Sequence[str], level: float) -> Coefficients:
    """Return the rows of some terms, or of all if none is named."""
    results = set_confidence(fit, level).shown
    positions = list(range(len(results.terms)))
    if terms:
        require_text(terms, 'A term is given by its name, such as "x"')
        positions = list(map(term_names(fit).position, terms))

    names = tuple(results.terms[position] for position in positions)
    aliased = set(results.aliased)
    return Coefficients(
        term=names,
        coef=results.coef[positions],
        stderr=results.stderr[positions],
        t=results.t[positions],
        p=results.p[positions],
        ci_low=results.ci_low[positions],
        ci_high=results.ci_high[positions],
        confidence=float(level),
        errors=fit.covariance.description,
        aliased=tuple(name for name in names if name in aliased),
    )


def select_coefficient(fit: Fit, term: str, level: float) -> Coefficient:
    table = select_coefficients(fit, [term], level)
    return Coefficient(
        term=table.term[0],
        coef=float(table.coef[0]),
        stderr=float(table.stderr[0]),
        t=float(table.t[0]),
        p=float(table.p[0]),
        ci_low=float(table.ci_low[0]),
        ci_high=float(table.ci_high[0]),
        confidence=table.confidence,
        errors=table.errors,
        aliased=table.aliased,
    )


@np.errstate(all="ignore")
def covariance_matrix(fit: Fit) -> Floats:
    """Return (terms, terms), in the user's units. An aliased term has NaN in its row and column."""
    require_errors(fit, "Covariances")
    fitted = Combinations.of_each_coefficient(fit).covariance()
    position_of = {term: position for position, term in enumerate(fit.solution.basis.terms)}
    positions = [position_of.get(term, -1) for term in shown_features(fit)]
    padded = np.pad(fitted, (0, 1), constant_values=np.nan)  # position −1 reads the padding
    matrix: Floats = padded[np.ix_(positions, positions)]
    matrix.flags.writeable = False
    return matrix


def term_names(fit: Fit) -> TermNames:
    """Return the model's names, with hints for a category's own name and for its baseline."""
    terms = fit.shown.terms
    known = set(terms)
    baselines = fit.design.baselines(fit.summary.layout.levels)
    absorbed = "is absorbed, so it has no coefficient."
    hints = {column.name: absorbed for column in fit.design.absorbed}
    if fit.design.absorbed:
        hints["Intercept"] = "is not in the model: the absorbed levels take its place."
    for category, levels in enumerate(fit.summary.layout.levels):
        names = [fit.design.feature_name(Feature((), ((category, level),))) for level in levels]
        own = [name for name in names if name in known]
        if not own:
            continue
        hints[fit.design.category_name(category)] = (
            f"is a category. Name its levels, as in {listed(own, _LEVELS_IN_A_HINT)}. To test "
            "them all, give its name alone as a hypothesis."
        )
        column = fit.design.categories[category].name
        for level, name in zip(levels, names, strict=True):
            hints[f"{column}[{level}]"] = f"is written {quoted(name)}."
        if column in baselines:
            hints[names[0]] = hints[f"{column}[{levels[0]}]"] = _BASELINE_HINT
    return TermNames(terms, hints)


def require_text(values: Sequence[object], rule: str) -> None:
    for value in values:
        if not isinstance(value, str):
            raise UsageError(f"{rule}; {short_repr(value)} is not text.")
