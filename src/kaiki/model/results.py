"""The numbers of a single model, as a user reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kaiki.data.memory import column_names
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.statistics import Statistics, p_values
from kaiki.numerics.arrays import Floats
from kaiki.record import Record
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

if TYPE_CHECKING:
    from kaiki.descent.record import DescentRecord
    from kaiki.solve.selection.validation import Validation


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Results(Record):
    """The documented attributes of a `Model`. An undefined number is NaN."""

    formula: str
    target: str
    terms: tuple[str, ...]
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci_low: Floats  # of the 95% confidence interval
    ci_high: Floats
    n: int
    df_resid: float  # a whole number, except under a ridge or after forgetting
    sigma: float
    r_squared: float
    adj_r_squared: float
    within_r_squared: float  # the share explained of what the absorbed levels leave
    f_statistic: float
    f_p: float
    aic: float
    bic: float
    aliased: tuple[str, ...]
    baselines: dict[str, str] = field(default_factory=dict)  # by column: the level with no term
    absorbed: tuple[str, ...]  # the categories after the formula's bar
    n_levels: tuple[int, ...]  # how many levels each of those has
    weights: str | None  # their column
    degree: int
    ridge: float
    lasso: float
    standardize: bool
    errors: str  # the kind of standard errors: "classical", "hc0" to "hc3", "hac" or "cluster"
    robust: bool  # whether that is any but the classical kind
    lags: int | None  # of HAC errors
    cluster: tuple[str, ...]  # the columns that clustered errors go by
    n_clusters: tuple[int, ...]  # how many clusters each of those has
    df_t: float  # of t and of the denominator of F: `df_resid`, or the fewest clusters less 1
    notes: tuple[str, ...]
    descent: DescentRecord | None
    validation: Validation | None


class CoefficientTable(NamedTuple):
    """One entry for each of the model's terms, aliased or not."""

    terms: tuple[str, ...]
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci_low: Floats
    ci_high: Floats
    aliased: tuple[str, ...]


class Overall(NamedTuple):
    """What is said of the fit as a whole."""

    n: int
    df_resid: float
    sigma: float
    r_squared: float
    adj_r_squared: float
    within_r_squared: float
    f_statistic: float
    f_p: float
    aic: float
    bic: float
    absorbed: tuple[str, ...]
    n_levels: tuple[int, ...]


class KindOfErrors(NamedTuple):
    """Which standard errors the fit has."""

    errors: str
    robust: bool
    lags: int | None
    cluster: tuple[str, ...]
    n_clusters: tuple[int, ...]
    df_t: float


def name_errors(covariance: Covariance, statistics: Statistics) -> KindOfErrors:
    df_t = float(statistics.df_t[0])
    return KindOfErrors(
        errors=covariance.kind.value,
        robust=covariance.kind is not CovarianceKind.CLASSICAL,
        lags=covariance.lags,
        cluster=tuple(covariance.clusters),
        n_clusters=tuple(covariance.clusters.values()),
        df_t=int(df_t) if df_t.is_integer() else df_t,
    )


def list_coefficients(solution: Solution) -> Floats:
    """Return a single model's coefficient of each term, read-only. An aliased term has 0."""
    coef = np.concatenate([_for_all_terms(solution, solution.coef, 0.0), solution.matrix_coef])
    coef.setflags(write=False)
    return coef


def _for_all_terms(solution: Solution, values: Floats, absent: float) -> Floats:
    """Turn (1, the terms of a solution's basis) into one value for each term of its layout."""
    kept = solution.basis.kept
    if len(kept) == values.shape[1]:
        return values.reshape(-1)
    result = np.full(len(kept), absent)
    result[kept] = values[0]
    return result


def tabulate_coefficients(
    solution: Solution, statistics: Statistics, confidence: float
) -> CoefficientTable:
    layout = solution.basis.layout
    matrix_width = layout.design.matrix_width
    terms = layout.design.names(layout.terms) + column_names(matrix_width)
    kept = solution.basis.kept

    def for_all_terms(values: Floats) -> Floats:
        of_matrix = np.full(matrix_width, np.nan)
        return np.concatenate([_for_all_terms(solution, values, np.nan), of_matrix])

    coef = list_coefficients(solution)
    stderr = for_all_terms(statistics.stderr)
    # On many rows, a descent within 0.1% of the least cost can still be many standard errors from
    # the optimum. So tests and intervals allow for its gap too.
    error = stderr
    if solution.gap is not None:
        error = np.hypot(stderr, for_all_terms(solution.coef_gap()))

    df_t = float(statistics.df_t[0])
    t = coef / error
    p = np.full(len(terms), np.nan)
    half_width = error
    if solution.is_optimum:
        from scipy import special

        p = p_values(t, df_t)
        half_width = error * special.stdtrit(df_t, (1 + confidence) / 2)
    return CoefficientTable(
        terms=tuple(terms),
        coef=coef,
        stderr=stderr,
        t=t,
        p=p,
        ci_low=coef - half_width,
        ci_high=coef + half_width,
        aliased=tuple(compress(terms, ~kept)),
    )


def _within_r_squared(summary: Summary, solution: Solution) -> float:
    """It is undefined where the absorbed levels leave nothing of the target but rounding."""
    target = summary.scaling.variable_count
    total = solution.explained[0] + solution.rss[0]
    if total <= summary.gram.error[0, target, target]:
        return math.nan
    return float(solution.explained[0] / total)


def assess_overall(
    summary: Summary, solution: Solution, statistics: Statistics, covariance: Covariance
) -> Overall:
    """The likelihood is Gaussian, and AIC and BIC count sigma as a parameter, as R does."""
    n = float(summary.stats.effective_count[0])
    parameters = solution.parameters + summary.absorbed_parameters
    first_slope = int(summary.design.intercept)
    df_model = solution.parameters - first_slope
    df_resid = float(statistics.df_resid[0])
    if df_resid.is_integer() and isinstance(parameters, int):
        df_resid = int(df_resid)
    explained = solution.explained[0]
    mean_square = statistics.mean_square[0]
    r_squared = float(statistics.r_squared[0])
    in_all = explained + summary.absorbed_squares
    adjusted = (in_all - (parameters - first_slope) * mean_square) / (in_all + solution.rss[0])
    levels = () if summary.level_sums is None else summary.level_sums.levels
    within = _within_r_squared(summary, solution) if levels else math.nan

    # Away from the optimum the usual theory does not hold, so nothing is inferred.
    f_statistic = math.nan
    f_p = math.nan
    deviance = math.nan  # −2 · log-likelihood
    if solution.is_optimum:
        from scipy import special

        if covariance.meat is not None and solution.rss[0] > 0:
            slope_axes = np.eye(len(solution.basis.terms))[first_slope:]
            f_statistic = covariance.wald_f(solution, df_resid, slope_axes)
        elif df_model:  # also for an old file with no meat, whose F is then shown as classical
            f_statistic = float(max(explained, 0) / df_model / mean_square)
        f_p = float(special.fdtrc(df_model, statistics.df_t[0], f_statistic))
        log_unit = summary.scaling.residual_exponent * math.log(4)
        log_variance = np.log(mean_square * df_resid / n) + log_unit
        deviance = n * (math.log(2 * math.pi) + 1 + log_variance) - summary.stats.log_weights[0]

    return Overall(
        n=summary.row_count,
        df_resid=df_resid,
        sigma=float(statistics.sigma[0]),
        r_squared=r_squared,
        adj_r_squared=math.nan if math.isnan(r_squared) else float(adjusted),
        within_r_squared=math.nan if math.isnan(r_squared) else within,
        f_statistic=f_statistic,
        f_p=f_p,
        aic=float(deviance + 2 * (parameters + 1)),
        bic=float(deviance + np.log(n) * (parameters + 1)),
        absorbed=tuple(column.name for column in summary.design.absorbed),
        n_levels=tuple(map(len, levels)),
    )
