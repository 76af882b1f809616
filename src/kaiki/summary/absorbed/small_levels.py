"""The equations for the effects of all absorbed categories but the largest.

The symbols are those of `projection`. The small levels are numbered through all their categories.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.compiling import worth_compiling
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import concatenate
from kaiki.numerics.threads import split_into_chunks
from kaiki.summary.absorbed.bins import Bins
from kaiki.summary.absorbed.level_sums import LevelSums
from kaiki.summary.absorbed.pairs import Pairs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The other levels determine a level if they leave less than this share of its weight. Rounding
# leaves about 1e-15, and one linking row among a billion leaves 1e-9.
_LEAST_PIVOT = 1e-12
_DENSE_SHARE = 0.1  # a matrix with more of its entries filled is multiplied faster as dense
_SAME_SIGNATURE = 1e-4  # signatures that differ do so by about 1, and rounding moves them far less


@dataclass(frozen=True, kw_only=True)
class SmallLevels:
    level_sums: LevelSums
    large: int
    starts: dict[int, int]  # for each small category, the number of its first level
    crossed: Pairs  # C
    shares: Floats | csr_array  # W₁⁻¹C: how each large level's weight divides among the small
    products: DoubleDouble  # M
    complement: Floats  # A
    # R with RᵀR a generalised inverse of A: (rank, small levels). A redundant level's column is 0.
    inverse_root: Floats
    condition: float  # about how many times A magnifies an error

    @staticmethod
    def of(level_sums: LevelSums, large: int) -> SmallLevels:
        starts = {}
        size = 0
        for category, levels in enumerate(level_sums.levels):
            if category != large:
                starts[category] = size
                size += len(levels)

        crossed = _join([level_sums.between(large, i) for i in starts], list(starts.values()))
        large_weights = level_sums.weights(large)
        shares = _as_matrix(crossed, (len(large_weights), size)) * (1 / large_weights[:, None])
        if not isinstance(shares, np.ndarray):
            shares = shares.tocsr()
        between = shares.T @ (shares * large_weights[:, None])
        products = _find_products(level_sums, starts, size)
        complement = products.hi - between
        inverse_root, least_pivot = _invert(complement, products.hi.diagonal())
        return SmallLevels(
            level_sums=level_sums,
            large=large,
            starts=starts,
            crossed=crossed,
            shares=shares,
            products=products,
            complement=complement,
            inverse_root=inverse_root,
            condition=1 / least_pivot,
        )

    @property
    def rank(self) -> int:
        return len(self.inverse_root)

    def solve(self) -> Floats:
        """Return P₂, as (features, small levels)."""
        right_side = self._sums.hi - self.level_sums.sums[self.large].hi @ self.shares
        effects: Floats = (right_side @ self.inverse_root.T) @ self.inverse_root
        effects[0] = 0  # the large category explains the constant
        return effects

    def split(self, values: Floats) -> list[Floats]:
        """Part the last axis, of small levels, by category."""
        return np.split(values, list(self.starts.values())[1:], axis=-1)

    def subtract(self, effects: Floats, gram: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        """Return the Gram matrix of F − D₂P₂, and its sums by large level, S₁ − C·P₂."""
        exact = DoubleDouble.of(effects)
        cross = exact @ self._sums.mT
        gram = gram - cross - cross.mT + (exact @ self.products) @ exact.mT

        bins = Bins.of(self.level_sums.sums[self.large].mT)
        feature_count = len(effects)
        offsets = np.arange(1, feature_count)  # the constant has no such effects
        pair_count = len(self.crossed.first)
        compiled = worth_compiling(pair_count, feature_count)
        negated = -effects[1:]
        for span in split_into_chunks(slice(0, pair_count), feature_count):
            places = self.crossed.first[span] * feature_count
            values = DoubleDouble.of(negated.take(self.crossed.second[span], axis=1))
            for half in (self.crossed.weight.hi[span], self.crossed.weight.lo[span]):
                if half.any():
                    bins.add(places, offsets, values, half, compiled=compiled)
        return gram, bins.sums.mT

    def leverage(self, codes: Sequence[Ints]) -> Floats:
        """Return |R·(d − c)|², for each row's small indicators d and its large level's shares c."""
        axes = self._axes
        result = np.empty(len(codes[0]))
        for span in split_into_chunks(slice(0, len(result)), self.rank):
            distances = self.shares[codes[self.large][span]] @ axes
            for category, start in self.starts.items():
                distances -= axes[start + codes[category][span]]
            result[span] = np.vecdot(distances, distances)
        return result

    def are_connected(self, codes: Sequence[Ints]) -> Mask:
        total = sum(values[own] for values, own in zip(self.signatures, codes, strict=True))
        connected: Mask = np.abs(total) < _SAME_SIGNATURE
        return connected

    @cached_property
    def signatures(self) -> list[Floats]:
        """For each category, a number for each level. They add up to 0 on every fitted row.

        Such numbers can be added to the effects and change no fitted value. So the sum of a new
        row's effects is determined only if they add up to 0 on it too. These are made from values
        with no relation among them, one for each redundant level, so that one test is enough.
        """
        is_redundant = ~self.inverse_root.any(axis=0)
        count = np.count_nonzero(is_redundant)
        free = np.zeros(len(self.complement))
        free[is_redundant] = np.arange(1, count + 1) + np.random.default_rng(0).random(count) / 2
        small = free - (self.inverse_root @ (self.complement @ free)) @ self.inverse_root
        signatures = self.split(small)
        signatures.insert(self.large, -(self.shares @ small))
        return signatures

    @cached_property
    def _sums(self) -> DoubleDouble:
        """S₂, as (features, small levels)."""
        return concatenate([self.level_sums.sums[i] for i in self.starts], axis=1)

    @cached_property
    def _axes(self) -> Floats:
        return np.ascontiguousarray(self.inverse_root.T)


def _join(blocks: Sequence[Pairs], starts: Sequence[int]) -> Pairs:
    """Put matrices side by side, each from its own column on."""
    if len(blocks) == 1:
        return blocks[0]
    columns = [block.second + start for block, start in zip(blocks, starts, strict=True)]
    return Pairs(
        first=np.concatenate([block.first for block in blocks]),
        second=np.concatenate(columns),
        weight=concatenate([block.weight for block in blocks]),
    )


def _as_matrix(pairs: Pairs, shape: tuple[int, int]) -> Floats | csr_array:
    if len(pairs.first) > _DENSE_SHARE * shape[0] * shape[1]:
        matrix = np.zeros(shape)
        matrix[pairs.first, pairs.second] = pairs.weight.hi
        return matrix
    from scipy.sparse import csr_array

    return csr_array((pairs.weight.hi, (pairs.first, pairs.second)), shape=shape)


def _find_products(level_sums: LevelSums, starts: dict[int, int], size: int) -> DoubleDouble:
    """Return M. Two levels of one category share no row."""
    products = DoubleDouble.of(np.zeros((size, size)))
    every = np.arange(size)
    products[every, every] = concatenate([level_sums.sums[i][0] for i in starts])
    for a, b in permutations(starts, 2):
        pairs = level_sums.between(a, b)
        products[starts[a] + pairs.first, starts[b] + pairs.second] = pairs.weight
    return products


def _invert(complement: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return R, and the least pivot as a share of its level's weight.

    Cholesky with pivoting leaves the redundant levels for last (Higham, Accuracy and Stability of
    Numerical Algorithms, 2002, section 10.3).
    """
    from scipy.linalg import lapack

    scale = 1 / np.sqrt(weights)
    scaled = complement * np.outer(scale, scale)
    if not scaled.diagonal().max() > _LEAST_PIVOT:  # LAPACK always takes a positive first pivot
        return np.zeros((0, len(weights))), 1.0
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_LEAST_PIVOT, lower=True)
    kept = order[:rank] - 1
    inverse, _ = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)
    inverse_root = np.zeros((rank, len(weights)))
    inverse_root[:, kept] = inverse * scale[kept]
    return inverse_root, float(factor[rank - 1, rank - 1] ** 2)
