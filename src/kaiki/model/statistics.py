"""The statistics that one fit and many groups have in common, as R's `lm` defines them."""

from typing import Any, NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads
from kaiki.solve.basis import Basis


class Quality(NamedTuple):
    """Of one fit, or arrays with an entry for each of several. What is undefined is NaN."""

    df_resid: Any
    variance: Any  # of the residuals, in the frame's units
    sigma: Any
    r_squared: Any

    @staticmethod
    @np.errstate(all="ignore")
    def of(basis: Basis, varies: Any, residual: Any, explained: Any, df_resid: Any) -> "Quality":
        variance, total = (
            np.divide(residual, np.where(df_resid > 0, df_resid, np.nan)),
            explained + residual,
        )
        sigma = np.ldexp(
            np.sqrt(variance), int(basis.frame.exponent[-1]) + basis.frame.weight_exponent
        )
        defined = varies if basis.layout.design.intercept else total > 0
        return Quality(df_resid, variance, sigma, explained / np.where(defined, total, np.nan))


def p_value(t: Floats, df_resid: Floats | float) -> Floats:
    """Two-sided."""
    from scipy import special

    if not isinstance(df_resid, np.ndarray):
        return 2 * special.stdtr(df_resid, -np.abs(t))
    return np.concatenate(
        map_threads(lambda span: 2 * special.stdtr(df_resid[span], -np.abs(t[span])), len(t), 2**14)
    )
