"""The statistics of each key of a solution, as R's `lm` defines them."""

from dataclasses import dataclass

import numpy as np

from kaiki.model.covariance import Covariance
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

_LEAST_THREAD_VALUES = 2**14


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Arrays have one entry for each key. What is undefined is NaN."""

    df_resid: Floats
    df_t: Floats  # of t and of the denominator of F: `df_resid`, unless the errors are clustered
    mean_square: Floats  # the residual sum of squares over `df_resid`, in scaled units
    sigma: Floats
    r_squared: Floats
    stderr: Floats  # (keys, terms). Away from the least-squares optimum there are none


@np.errstate(all="ignore")
def compute_statistics(summary: Summary, solution: Solution, covariance: Covariance) -> Statistics:
    parameters = solution.parameters + summary.absorbed_parameters
    df_resid = np.maximum(summary.stats.effective_count[solution.keys] - parameters, 0)
    mean_square = solution.rss / np.where(df_resid > 0, df_resid, np.nan)
    explained = solution.explained + summary.absorbed_squares
    total = explained + solution.rss
    has_total = summary.target_varies[solution.keys] if summary.design.intercept else total > 0
    if solution.is_optimum:
        stderr = covariance.standard_errors(solution, mean_square)
    else:
        stderr = np.full(solution.coef.shape, np.nan)
    return Statistics(
        df_resid=df_resid,
        df_t=covariance.degrees_of_freedom(df_resid),
        mean_square=mean_square,
        sigma=np.ldexp(np.sqrt(mean_square), solution.basis.scaling.residual_exponent),
        r_squared=explained / np.where(has_total, total, np.nan),
        stderr=stderr,
    )


def p_values(t: Floats, df_resid: Floats | float) -> Floats:
    """Return two-sided p-values of Student's t. `df_resid` is one number, or one for each t."""
    from scipy import special

    def compute(span: slice) -> Floats:
        df = df_resid[span] if isinstance(df_resid, np.ndarray) else df_resid
        tails: Floats = 2 * special.stdtr(df, -np.abs(t[span]))
        return tails

    if len(t) < _LEAST_THREAD_VALUES:
        return compute(slice(None))
    return np.concatenate(map_threads(compute, len(t), _LEAST_THREAD_VALUES))
