"""The total weight of each pair of levels, of two absorbed categories, that meet in some row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.absorbed.bins import Bins
from kaiki.summary.task import worth_compiling

_SORT_IF_SPARSER = 4  # with more possible pairs than this for each entry, sorting beats a table
# Rows wait until there are this many, or as many as the pairs so far, before they are added up.
_MOST_WAITING_ROWS = 2**22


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
    """Gathers rows, in memory that grows with the distinct pairs."""

    def __init__(self) -> None:
        self._total = add_pairs([])
        self._waiting: list[Pairs] = []

    def add(self, first: Ints, second: Ints, weights: Floats | None) -> None:
        waiting_rows = sum(len(part.first) for part in self._waiting)
        if waiting_rows > max(_MOST_WAITING_ROWS, len(self._total.first)):
            self.result()
        high = np.broadcast_to(1.0, len(first)) if weights is None else weights
        weight = DoubleDouble(high, np.broadcast_to(0.0, len(first)))
        self._waiting.append(Pairs(first, second, weight))

    def scale(self, factor: float) -> None:
        if factor != 1:
            self._total = self.result().scale(factor)

    def result(self) -> Pairs:
        if self._waiting:
            self._total = add_pairs([self._total, *self._waiting])
            self._waiting = []
        return self._total


def add_pairs(parts: Sequence[Pairs]) -> Pairs:
    """Return the sum of some matrices, each of which may list a pair more than once."""
    height = 1 + max((int(part.first.max(initial=0)) for part in parts), default=0)
    width = 1 + max((int(part.second.max(initial=0)) for part in parts), default=0)
    entry_count = sum(len(part.first) for part in parts)
    places = [part.first.astype(np.intp) * width + part.second for part in parts]

    # Where most places are empty, only the others get a bin.
    occupied = None
    if parts and height * width > _SORT_IF_SPARSER * entry_count:
        occupied, inverse = np.unique(np.concatenate(places), return_inverse=True)
        places = np.split(inverse, np.cumsum([len(own) for own in places[:-1]], dtype=np.intp))
    bins = Bins.zeros(height * width if occupied is None else len(occupied), 1)
    compiled = worth_compiling(entry_count, 1)
    for part, own in zip(parts, places, strict=True):
        bins.add(own, np.zeros(1, np.intp), part.weight[None], None, compiled=compiled)

    sums = bins.sums[:, 0]
    used = np.flatnonzero(sums.hi > 0)
    first, second = np.divmod(used if occupied is None else occupied[used], width)
    return Pairs(first.astype(np.int32), second.astype(np.int32), sums[used])
