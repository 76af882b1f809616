"""Each row's residual, leverage and influence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk
from kaiki.numerics.arrays import Floats, Ints


class ByRow(NamedTuple):
    """One entry for each row, with the names that `Diagnostics` gives them."""

    rows: Ints
    residuals: Floats
    leverage: Floats
    studentized_internal: Floats
    studentized_external: Floats
    cooks_distance: Floats

    @staticmethod
    def of(fit: Fit, chunk: Chunk) -> ByRow:
        """With e a residual in sigmas, h its leverage and p the number of coefficients, absorbed
        levels included (Cook and Weisberg, 1982):

        internal r = e/√(1 − h),  external = r·√((df − 1)/(df − r²)),  Cook's = r²·h/((1 − h)·p).
        """
        df_resid = fit.results.df_resid
        internal = chunk.e / np.sqrt(chunk.one_minus_leverage)
        internal[np.isinf(chunk.one_minus_leverage)] = np.nan
        if not fit.results.sigma > 0:
            internal[:] = np.nan
        squared = internal * internal
        external = internal * np.sqrt((df_resid - 1) / np.maximum(df_resid - squared, 0))
        influence = squared * chunk.leverage / chunk.one_minus_leverage
        return ByRow(
            rows=chunk.table_positions(),
            residuals=chunk.residual,
            leverage=chunk.leverage,
            studentized_internal=internal,
            studentized_external=external,
            cooks_distance=influence / (fit.results.n - df_resid),
        )

    @staticmethod
    def join(parts: list[ByRow]) -> ByRow:
        return ByRow(*map(np.concatenate, zip(*parts, strict=True)))
