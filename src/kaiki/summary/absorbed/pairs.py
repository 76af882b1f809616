"""The total weight of each pair of levels, of two absorbed categories, that meet in some row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import concatenate
from kaiki.summary.absorbed.bins import Bins
from kaiki.summary.task import worth_compiling

_SORT_IF_SPARSER = 4  # with more possible pairs than this for each entry, sorting beats a table
# Rows wait until there are this many, or as many as the pairs so far, before they are added up.
_LEAST_WAITING_ROWS = 2**22


@dataclass(frozen=True)
class Pairs:
    """A sparse matrix, with one entry for each pair that occurs."""

    first: Ints  # the level of one category
    second: Ints  # and that of the other
    weight: DoubleDouble  # Σw in scaled units

    @staticmethod
    def add_up(parts: Sequence[Pairs]) -> Pairs:
        """Return the sum of some matrices, each of which may list a pair more than once."""
        first = np.concatenate([part.first for part in parts])
        second = np.concatenate([part.second for part in parts])
        weight = concatenate([part.weight for part in parts])
        return _add_repeats(first, second, weight)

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
        none = np.empty(0, np.intp)
        self._total = Pairs(none, none, DoubleDouble.of(np.empty(0)))
        self._waiting: list[tuple[Ints, Ints, Floats | None]] = []
        self._waiting_rows = 0

    def add(self, first: Ints, second: Ints, weights: Floats | None) -> None:
        if self._waiting_rows >= max(_LEAST_WAITING_ROWS, len(self._total.first)):
            self.result()
        self._waiting.append((first, second, weights))
        self._waiting_rows += len(first)

    def scale(self, factor: float) -> None:
        if factor != 1:
            self._total = self.result().scale(factor)

    def result(self) -> Pairs:
        if not self._waiting:
            return self._total
        first, second, weights = zip(*self._waiting, strict=True)
        self._waiting = []
        self._waiting_rows = 0
        weight = None if weights[0] is None else DoubleDouble.of(np.concatenate(weights))
        more = _add_repeats(np.concatenate(first), np.concatenate(second), weight)
        self._total = Pairs.add_up([self._total, more]) if len(self._total.first) else more
        return self._total


def _add_repeats(first: Ints, second: Ints, weight: DoubleDouble | None) -> Pairs:
    """With no weights, each entry counts as 1."""
    width = int(second.max(initial=0)) + 1
    size = (int(first.max(initial=0)) + 1) * width
    places = np.multiply(first, width, dtype=np.intp)
    places += second
    distinct = None
    if size > _SORT_IF_SPARSER * len(places):
        distinct, places = np.unique(places, return_inverse=True)
        size = len(distinct)

    if weight is None:
        sums = DoubleDouble.of(np.bincount(places, minlength=size).astype(np.float64))
    else:
        bins = Bins.zeros(size, 1)
        compiled = worth_compiling(len(places), 1)
        bins.add(places, np.zeros(1, np.intp), weight[None], None, compiled=compiled)
        sums = bins.sums[:, 0]
    used = np.flatnonzero(sums.hi > 0)
    first, second = np.divmod(used if distinct is None else distinct[used], width)
    return Pairs(first.astype(np.int32), second.astype(np.int32), sums[used])
