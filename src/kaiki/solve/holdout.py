"""Errors on held-out rows, from one summary for each fold."""

from collections.abc import Sequence

import numpy as np

from kaiki.formula.design import Design, Feature, Levels
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination, cholesky, eliminate
from kaiki.solve.exact import blur, posed
from kaiki.summary.extended import Floats, Reals, diagonal, like, rounded
from kaiki.summary.summary import Summary

# Up to these, floats give a held-out error to ten digits or, where double-double would be slow, to at least six.
_WELL_CONDITIONED = (1e5, 1e10)


class Nested:
    """Least squares for several designs at once, where each has all the terms of the one before.

    One elimination, with the terms in the order that they join, solves them all.
    """

    def __init__(self, total: Summary, designs: Sequence[Design], levels: Levels) -> None:
        terms: dict[Feature, None] = {}
        self.sizes = []
        for design in designs:
            terms |= dict.fromkeys(design.features(levels))
            self.sizes.append(len(terms))
        self.basis = Basis.of(total.layout, total.frame, list(terms), in_order=len(designs) > 1)
        noise = blur(total)
        self.negligible = posed(total, self.basis).error + self.basis.from_summary(noise).sandwich(noise)

    def squared_errors(self, training: Summary, held_out: Summary) -> tuple[Floats, list[int]]:
        """For each design fitted on `training`: the weighted sum of squared residuals on `held_out`, and its rank.

        Sums are in the units of the table's frame. A term that the training rows do not determine gets 0.
        """
        products, test = (self._products(summary) for summary in (training, held_out))
        elimination = cholesky(products.hi)
        if elimination is not None and self._is_sound(elimination, products.hi):
            products, test = products.hi, test.hi
        else:
            elimination = eliminate(products, self.negligible)
        rows, pivots, products, test = elimination.residuals[0], elimination.pivots[0], products[0], test[0]
        kept = np.flatnonzero(~elimination.aliased[0])
        residuals = like(products, np.eye(1, products.shape[0], products.shape[0] - 1).repeat(len(self.sizes), axis=0))
        if len(kept):
            slopes = (rows[kept] @ products[:, -1:]) / pivots[kept, None]
            joined = like(products, (kept < np.array(self.sizes)[:, None]) * 1.0)
            residuals = residuals - (joined * slopes.mT) @ rows[kept]
        squares = np.maximum(rounded(residuals @ test @ residuals.mT).diagonal(), 0)
        return squares, [int((kept < size).sum()) for size in self.sizes]

    def _is_sound(self, elimination: Elimination, products: Floats) -> bool:
        """Whether every pivot stands well clear of the floats' rounding, and of the inputs'."""
        doubt = diagonal(products) / _WELL_CONDITIONED[products.shape[1] > 64] + 1e3 * diagonal(self.negligible)
        return bool((elimination.residuals**2 @ doubt[0] < elimination.pivots).all())

    def _products(self, summary: Summary) -> Reals:
        return self.basis.from_summary(summary.products).sandwich(summary.products)
