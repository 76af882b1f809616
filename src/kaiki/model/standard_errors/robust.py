"""HC0 to HC3, the covariances that allow for unequal variance (MacKinnon and White, 1985).

With q, e and the leverage h as in `Chunk`, the meat is Σ q·qᵀ·e²·c. The correction c is 1 for HC0,
n/(n − K) for HC1, 1/(1 − h) for HC2, and 1/(1 − h)² for HC3.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from kaiki.data import Batch
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.numerics.arrays import Floats

_LEVERAGE_POWERS = {CovarianceKind.HC2: 0.5, CovarianceKind.HC3: 1}  # of 1 − h, which divides e


@dataclass(frozen=True)
class HCSums:
    """Both matrices are (terms, terms)."""

    meat: Floats  # without HC1's correction
    undefined: Floats  # Σ q·qᵀ over the rows where the correction divides by 0

    @staticmethod
    def measure(chunk: Chunk, kind: CovarianceKind = CovarianceKind.HC3) -> HCSums:
        residuals = chunk.e
        alone = chunk.q[:, :0]
        if kind in _LEVERAGE_POWERS:
            residuals = residuals / chunk.one_minus_leverage ** _LEVERAGE_POWERS[kind]
            alone = chunk.q[:, chunk.alone]
        scores = chunk.q * residuals
        return HCSums(meat=scores.dot(scores.T), undefined=alone @ alone.T)

    def __add__(self, later: HCSums) -> HCSums:
        return HCSums(meat=self.meat + later.meat, undefined=self.undefined + later.undefined)

    def covariance(
        self, kind: CovarianceKind = CovarianceKind.HC3, correction: float = 1
    ) -> Covariance:
        return Covariance(kind=kind, meat=self.meat * correction, undefined=self.undefined)


def estimate_hc(fit: Fit, batches: Iterable[Batch], kind: CovarianceKind) -> Covariance:
    sums = measure_residuals(fit, batches, partial(HCSums.measure, kind=kind))
    return sums.covariance(kind, rows_per_df(fit) if kind is CovarianceKind.HC1 else 1)


def rows_per_df(fit: Fit) -> float:
    """Return n/(n − K). Where n is K there are no residuals, and any finite number serves."""
    return fit.results.n / max(fit.results.df_resid, 1)
