"""The total weight of each pair of levels, of two absorbed categories, that meet in some row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.compiling import worth_compiling
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import concatenate
from kaiki.summary.absorbed.bins import Bins

_MOST_GRID_PLACES = 2**23  # each takes 16 bytes
_PLACES_PER_ROW = 16  # an emptier grid takes longer to clear and to read than its rows to sort
_MOST_UNSORTED_ROWS = 2**20  # or as many as the pairs so far, if those are more
_CODE_BITS = 32  # a pair's key holds the first code above so many bits of the second
_FIRST_COLUMN = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Pairs:
    """A sparse matrix, with one entry for each pair that occurs."""

    first: Ints  # the level of one category
    second: Ints  # and that of the other
    weight: DoubleDouble  # Σw in scaled units

    def transpose(self) -> Pairs:
        return Pairs(self.second, self.first, self.weight)

    def renumber(self, first: Ints, second: Ints) -> Pairs:
        """Give the levels new codes, from a table for each category."""
        return Pairs(first[self.first], second[self.second], self.weight)

    def scale(self, factor: float) -> Pairs:
        """Multiply the weights by a power of two."""
        if factor == 1:
            return self
        return Pairs(self.first, self.second, self.weight.scaled(np.array(factor)))


class PairAccumulator:
    """Gathers rows, in memory that grows with the levels or with the distinct pairs.

    Rows go into a grid of all possible pairs while that is small. Otherwise they wait in a list,
    which is sorted from time to time.
    """

    def __init__(self) -> None:
        self._grid = Bins.zeros(0, 0)
        self._listed: list[Pairs] = []
        self._rows_read = 0

    def add(
        self,
        first: Ints,
        second: Ints,
        weights: Floats | None,
        *,
        shape: tuple[int, int],
        compiled: bool,
    ) -> None:
        """`shape` is how many levels each category has so far."""
        self._rows_read += len(first)
        high = np.broadcast_to(1.0, len(first)) if weights is None else weights
        weight = DoubleDouble(high, np.broadcast_to(0.0, len(first)))
        self._listed.append(Pairs(first, second, weight))

        sizes = [len(part.first) for part in self._listed]
        if math.prod(shape) <= min(_MOST_GRID_PLACES, _PLACES_PER_ROW * self._rows_read):
            self._move_to_grid(shape, compiled=compiled)
        elif sum(sizes[1:]) > max(_MOST_UNSORTED_ROWS, sizes[0]):
            self._listed = [add_pairs(self._listed)]

    def scale(self, factor: float) -> None:
        if factor != 1:
            self._grid = Bins(self._grid.halves * factor)
            self._listed = [part.scale(factor) for part in self._listed]

    def result(self) -> Pairs:
        sums = self._grid.sums
        is_used = sums.hi > 0
        first, second = is_used.nonzero()
        from_grid = Pairs(first, second, sums[is_used])
        return add_pairs([from_grid, *self._listed]) if self._listed else from_grid

    def _move_to_grid(self, shape: tuple[int, int], *, compiled: bool) -> None:
        self._grid = self._grid.with_room(*shape)
        _, width = self._grid.sums.shape
        for part in self._listed:
            places = part.first.astype(np.intp) * width + part.second
            self._grid.add(places, _FIRST_COLUMN, part.weight[None], None, compiled=compiled)
        self._listed = []


def add_pairs(parts: Sequence[Pairs]) -> Pairs:
    """Return the sum of some matrices, each of which may list a pair more than once."""
    keys = np.concatenate(
        [part.first.astype(np.intp) << _CODE_BITS | part.second for part in parts]
    )
    keys, places = np.unique(keys, return_inverse=True)
    weight = concatenate([part.weight for part in parts])
    bins = Bins.zeros(len(keys), 1)
    bins.add(places, _FIRST_COLUMN, weight[None], None, compiled=worth_compiling(len(places), 1))
    first, second = np.divmod(keys, 2**_CODE_BITS)
    return Pairs(first, second, bins.sums[:, 0])
