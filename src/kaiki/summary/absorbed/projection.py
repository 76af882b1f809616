"""The regression of each feature on the absorbed levels, and the Gram matrix of its residuals.

One category, the one with the most levels, is *large*. The levels of all the others are *small*.
With D₁ and D₂ their indicator columns, and F the features:

    W₁ = D₁ᵀWD₁ (diagonal),   C = D₁ᵀWD₂,   M = D₂ᵀWD₂,   S₁ = D₁ᵀWF,   S₂ = D₂ᵀWF.

The small levels' effects P₂ solve A·P₂ = S₂ − CᵀW₁⁻¹S₁, for the Schur complement
A = M − CᵀW₁⁻¹C. The large levels' effects are the means of F − D₂P₂: P₁ = W₁⁻¹(S₁ − C·P₂).

P₂ is found in floats, and everything after it in double-double. The residuals' Gram matrix is at
its minimum in P₂, so the error of P₂ enters it only squared.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.double_double import ROUNDING, DoubleDouble
from kaiki.numerics.threads import FEW_TERMS, serial_blas, split_into_chunks
from kaiki.summary.absorbed.level_sums import LevelSums
from kaiki.summary.absorbed.small_levels import SmallLevels

_ADDITION_ROUNDING = 2.0**-103  # of one addition to a level's sum. Those of many add as at random


@dataclass(frozen=True, kw_only=True)
class Projection:
    """A row's features, less the effects of its levels, are its *within* features.

    The effects leave each feature's overall mean in it. So the constant 1 stays as it is, and the
    within features are fitted with an intercept like any others.
    """

    effects: Sequence[Floats]  # for each category, (features, levels), in scaled units
    gram: DoubleDouble  # (features, features), of the within features
    error: Floats  # (features,): what to add to the diagonal of the bound on its error
    level_sums: LevelSums
    large: int  # the category
    small: SmallLevels | None

    @property
    def parameters(self) -> int:
        """How many independent effects there are, apart from the intercept."""
        small_rank = 0 if self.small is None else self.small.rank
        return len(self.level_sums.levels[self.large]) - 1 + small_rank

    def leverage(self, codes: Sequence[Ints]) -> Floats:
        """Return what the effects add to xᵀ(XᵀWX)⁻¹x, for rows with these levels."""
        weights = self.level_sums.weights(self.large)
        leverage: Floats = 1 / weights[codes[self.large]] - 1 / self._total_weight
        if self.small is not None:
            leverage += self.small.leverage(codes)
        return leverage

    def are_connected(self, codes: Sequence[Ints]) -> Mask:
        """Return whether the fitted rows determine the sum of each row's effects."""
        if self.small is None:
            return np.ones(len(codes[0]), bool)
        return self.small.are_connected(codes)

    @cached_property
    def _total_weight(self) -> float:
        return float(self.gram.hi[0, 0])


def project(gram: DoubleDouble, level_sums: LevelSums, row_count: int) -> Projection:
    """`gram` is (features, features), of the same rows as the sums. Its first feature is 1."""
    counts = [len(levels) for levels in level_sums.levels]
    width = sum(counts) - max(counts) + gram.shape[0]
    with np.errstate(all="ignore"), serial_blas(width <= FEW_TERMS):
        return _project(gram, level_sums, row_count, large=counts.index(max(counts)))


def _project(
    gram: DoubleDouble, level_sums: LevelSums, row_count: int, *, large: int
) -> Projection:
    weights = level_sums.sums[large][0]
    sums = level_sums.sums[large]
    squares = gram.hi.diagonal()
    error = (ROUNDING + _ADDITION_ROUNDING * np.sqrt(row_count)) * squares
    totals = gram[:, :1]
    overall_means = totals / gram[:1, :1]

    small = None
    effects: list[Floats] = []
    if len(level_sums.levels) > 1:
        small = SmallLevels.of(level_sums, large)
        small_effects = small.solve()
        effects = small.split(small_effects)
        gram, sums = small.subtract(small_effects, gram)
        largest = np.abs(small_effects).max(axis=1)
        error += ROUNDING * small.condition * (squares + squares[0] * largest**2)

    large_effects = np.empty(sums.shape)
    for span in split_into_chunks(slice(0, sums.shape[1]), sums.shape[0]):
        roots = weights[span].sqrt()
        standardised = sums[:, span] / roots
        gram = gram - standardised.gram()
        large_effects[:, span] = (standardised / roots - overall_means).hi
    effects.insert(large, large_effects)

    # Nothing is left of the constant, so the overall means make up the whole of its row.
    gram[0] = DoubleDouble.of(np.zeros(1))
    gram[:, 0] = DoubleDouble.of(np.zeros(1))
    large_effects[0] = 0
    error[0] = 0
    return Projection(
        effects=effects,
        gram=gram + totals * overall_means.mT,
        error=error,
        level_sums=level_sums,
        large=large,
        small=small,
    )
