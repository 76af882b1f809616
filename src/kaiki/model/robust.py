"""HC3, the covariance that allows for unequal variance (MacKinnon and White, 1985)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from kaiki.data import Batch
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.numerics.arrays import Floats


@dataclass(frozen=True)
class HC3Sums:
    """With q, e and the leverage h as in `Chunk`. Both matrices are (terms, terms)."""

    meat: Floats  # Σ q·qᵀ·e²/(1 − h)²
    undefined: Floats  # Σ q·qᵀ over the rows where h is 1

    @staticmethod
    def measure(chunk: Chunk) -> HC3Sums:
        scores = chunk.q * (chunk.e / chunk.one_minus_leverage)
        alone = chunk.q[:, chunk.alone]
        return HC3Sums(meat=scores.dot(scores.T), undefined=alone @ alone.T)

    def __add__(self, later: HC3Sums) -> HC3Sums:
        return HC3Sums(meat=self.meat + later.meat, undefined=self.undefined + later.undefined)

    def covariance(self) -> Covariance:
        return Covariance(kind=CovarianceKind.HC3, meat=self.meat, undefined=self.undefined)


def estimate_hc3(fit: Fit, batches: Iterable[Batch]) -> Covariance:
    """Return the covariance of a least-squares optimum, given the rows that it was fitted on."""
    return measure_residuals(fit, batches, HC3Sums.measure).covariance()
