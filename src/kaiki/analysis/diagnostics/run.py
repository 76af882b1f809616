"""Whether a fit can be trusted: every check, from one pass over its rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from kaiki.analysis.diagnostics.advice import advise
from kaiki.analysis.diagnostics.autocorrelation import (
    DifferenceSums,
    DurbinWatson,
    check_autocorrelation,
)
from kaiki.analysis.diagnostics.by_row import ByRow
from kaiki.analysis.diagnostics.checks import Check, Standardised
from kaiki.analysis.diagnostics.collinearity import find_hidden_terms, variance_inflation
from kaiki.analysis.diagnostics.curvature import check_curvature
from kaiki.analysis.diagnostics.curve_sums import Candidates, CurveSums
from kaiki.analysis.diagnostics.evidence import list_evidence
from kaiki.analysis.diagnostics.findings import Findings, blame
from kaiki.analysis.diagnostics.influence import InfluenceSums, InfluentialRow, find_outliers
from kaiki.analysis.diagnostics.variance import (
    BreuschPagan,
    VarianceSums,
    check_variance,
    compute_breusch_pagan,
    find_large_terms,
)
from kaiki.data import Batch
from kaiki.errors import UsageError
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.model.standard_errors.robust import HCSums
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record

# Residuals below this share of the target's standard deviation are rounding error.
_PERFECT_FIT = 1e-12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnostics(Record):
    """Print it for the advice. The arrays by row have an entry for each fitted row, in order."""

    advice: tuple[str, ...]  # a paragraph for each warning, and then each check's statistic
    warnings: tuple[str, ...]  # the names of the faults that are blamed
    curvature: Check
    unequal_variance: Check
    autocorrelation: Check
    durbin_watson: float
    breusch_pagan: BreuschPagan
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


@dataclass(frozen=True, kw_only=True)
class _Sums:
    """What all the checks need from some consecutive rows."""

    curves: CurveSums
    differences: DifferenceSums
    variance: VarianceSums
    influence: InfluenceSums
    hc3: HCSums
    by_row: list[ByRow]  # empty unless it is wanted

    def __add__(self, later: _Sums) -> _Sums:
        return _Sums(
            curves=self.curves + later.curves,
            differences=self.differences + later.differences,
            variance=self.variance + later.variance,
            influence=self.influence + later.influence,
            hc3=self.hc3 + later.hc3,
            by_row=self.by_row + later.by_row,
        )


@np.errstate(all="ignore")
def diagnose(fit: Fit, batches: Iterable[Batch], *, per_row: bool) -> Diagnostics:
    """Check a model against `batches`, which must be the rows that it was fitted on."""
    _require_optimum(fit)
    candidates = Candidates.of(fit)
    sums = _read_rows(fit, batches, candidates, per_row=per_row)
    vif = variance_inflation(fit)
    found = _run_checks(fit, candidates, sums, vif)
    faults = blame(found)

    diagnostics = Diagnostics(
        advice=(*advise(fit, found, faults, vif), *list_evidence(fit, found, faults)),
        warnings=tuple(fault.value for fault in faults),
        curvature=found.curvature.check,
        unequal_variance=found.variance,
        autocorrelation=found.autocorrelation,
        durbin_watson=found.durbin_watson,
        breusch_pagan=found.breusch_pagan,
        influential=found.outliers.rows,
        robust_stderr=replace(fit, covariance=sums.hc3.covariance()).shown.stderr,
        vif=vif[fit.shown_terms],
    )
    if per_row:
        return replace(diagnostics, **ByRow.join(sums.by_row)._asdict())
    return diagnostics


def _require_optimum(fit: Fit) -> None:
    fit.summary.require_gram("Diagnostics")
    if fit.solution.is_optimum:
        return
    kind = "a penalised fit" if fit.penalty.applies else "a descent that has not reached it"
    if fit.solution.keeps_aliased_terms:
        kind = "a descent that keeps aliased terms"
    reason = "Diagnostics describe the least-squares optimum"
    raise UsageError(f"{reason}, so they cannot be given for {kind}.")


def _read_rows(
    fit: Fit,
    batches: Iterable[Batch],
    candidates: Candidates,
    *,
    per_row: bool,
) -> _Sums:
    large_terms = find_large_terms(fit)

    def measure(chunk: Chunk) -> _Sums:
        columns = Standardised.of(fit, chunk)
        steps = np.diff(chunk.qe)
        return _Sums(
            curves=CurveSums.measure(chunk, candidates.evaluate(columns), steps),
            differences=DifferenceSums.measure(chunk.qe, steps),
            variance=VarianceSums.measure(chunk, columns, large_terms),
            influence=InfluenceSums.measure(fit, chunk, columns),
            hc3=HCSums.measure(chunk),
            by_row=[ByRow.of(fit, chunk)] if per_row else [],
        )

    return measure_residuals(fit, batches, measure)


def _run_checks(fit: Fit, candidates: Candidates, sums: _Sums, vif: Floats) -> Findings:
    hidden_terms = find_hidden_terms(fit, vif)
    _, deviations = fit.summary.moments
    has_residuals = (
        fit.results.sigma > _PERFECT_FIT * deviations[0, -1] and fit.results.df_resid > 1
    )
    if not has_residuals:
        return Findings(hidden_terms=hidden_terms)
    return Findings(
        hidden_terms=hidden_terms,
        has_residuals=True,
        curvature=check_curvature(fit, candidates, sums.curves, sums.differences),
        autocorrelation=check_autocorrelation(fit, sums.differences),
        durbin_watson=float(DurbinWatson.of(fit, sums.differences).statistic),
        variance=check_variance(fit, sums.variance),
        breusch_pagan=compute_breusch_pagan(sums.variance),
        outliers=find_outliers(fit, sums.influence),
    )
