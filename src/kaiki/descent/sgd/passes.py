"""The cost that a stochastic descent lowers, measured by passes over its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import TypeVar

import numpy as np

from kaiki.descent.sgd.shuffle import ShuffleBuffer
from kaiki.kernels import sgd_rule
from kaiki.kernels.sgd_rows import UNUSED, dense_part
from kaiki.kernels.sgd_rule import HIGH, LOW, NONZERO, SQUARES, SUM, EncodedRows
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads

Result = TypeVar("Result")

_LEAST_THREAD_CELLS = 2**18


@dataclass(frozen=True, kw_only=True)
class ColumnMoments:
    """Weighted statistics, with one entry for each entry of θ. The first column is the constant."""

    nonzero: Floats  # in how many rows
    mean: Floats
    variance: Floats  # exactly 0 for a column that never varies
    low: Floats
    high: Floats

    def mean_square(self, centre: Floats | float) -> Floats:
        return self.variance + (self.mean - centre) ** 2

    @property
    def far_centres(self) -> Floats:
        """The mean of each column that is mostly far from 0, and 0 for the others.

        Centring fills a column's zeros. Only a column whose mean is larger than its standard
        deviation needs it, and such a column has few zeros to lose.
        """
        centres = np.where(self.mean**2 > self.variance, self.mean, 0.0)
        centres[0] = 0
        return centres


@dataclass(kw_only=True)
class Passes:
    """Sums over all the rows of a buffer, whose weights average 1."""

    buffer: ShuffleBuffer
    width: int  # the length of θ
    is_compiled: bool
    _columns: ColumnMoments | None = field(default=None, init=False)

    @property
    def kernels(self) -> ModuleType:
        if not self.is_compiled:
            return sgd_rule
        from kaiki.kernels import sgd

        return sgd

    def mean_square(self, theta: Floats, centre: Floats) -> float:
        """Return the weighted mean of r², where r = (x − centre)·θ − y."""
        if self._columns is None:
            self._columns, mean_square = self._survey(theta, centre)
            return mean_square

        def add(rows: EncodedRows, span: slice) -> float:
            add_gradient = self.kernels.add_gradient
            return float(add_gradient(rows, span.start, span.stop, theta, centre, UNUSED))

        return sum(self._map(add)) / self.buffer.row_count

    def gradient(self, theta: Floats, centre: Floats) -> tuple[float, Floats]:
        """Return the weighted means of r² and of r·(x − centre)."""

        def add(rows: EncodedRows, span: slice) -> Floats:
            sums = np.zeros(1 + self.width)
            sums[0] = self.kernels.add_gradient(
                rows, span.start, span.stop, theta, centre, sums[1:]
            )
            return sums

        means = sum(self._map(add), np.zeros(1 + self.width)) / self.buffer.row_count
        return float(means[0]), means[1:]

    @property
    def columns(self) -> ColumnMoments:
        """A column with a value that is not finite gets such a mean."""
        if self._columns is None:
            self._columns, _ = self._survey(UNUSED, UNUSED)
        return self._columns

    def _survey(self, theta: Floats, centre: Floats) -> tuple[ColumnMoments, float]:
        """Return the columns' statistics and, if `theta` is not empty, its `mean_square`."""
        n = self.buffer.row_count
        first = self.buffer.load(0)
        dense = slice(1, 1 + first.dense_count)
        origin = np.zeros(self.width)  # sums about a value of the column keep its digits
        origin[dense] = dense_part(first)[first.weights.argmax() if len(first.weights) else 0]

        def blank() -> Floats:
            moments = np.zeros((5, self.width))
            moments[LOW] = np.inf
            moments[HIGH] = -np.inf
            return moments

        def add(rows: EncodedRows, span: slice) -> tuple[Floats, float]:
            out = blank()
            squares = self.kernels.add_moments(
                rows, span.start, span.stop, origin, out, theta, centre
            )
            return out, squares

        all_squares = 0.0
        total = blank()
        total[:, 0] = [n, n, n, 1, 1]
        for part, squares in self._map(add):
            all_squares += squares
            total[:LOW] += part[:LOW]
            total[LOW] = np.minimum(total[LOW], part[LOW])
            total[HIGH] = np.maximum(total[HIGH], part[HIGH])

        has_zeros = total[NONZERO] < n
        low = np.where(has_zeros, np.minimum(total[LOW], 0), total[LOW])
        high = np.where(has_zeros, np.maximum(total[HIGH], 0), total[HIGH])
        shift = total[SUM] / n
        is_constant = (low == high) & np.isfinite(shift)
        columns = ColumnMoments(
            nonzero=total[NONZERO],
            mean=np.where(is_constant, low, origin + shift),
            variance=np.where(is_constant, 0.0, np.maximum(total[SQUARES] / n - shift**2, 0)),
            low=low,
            high=high,
        )
        return columns, all_squares / n

    @cached_property
    def target_moments(self) -> tuple[float, float]:
        """The target's weighted mean and variance. It should already be about centred."""
        total = 0.0
        squares = 0.0
        for rows in self.buffer:
            weighted = rows.target * rows.weights if len(rows.weights) else rows.target
            total += float(weighted.sum())
            squares += float(np.einsum("i,i", weighted, rows.target))
        mean = total / self.buffer.row_count
        return mean, max(squares / self.buffer.row_count - mean * mean, 0.0)

    def _map(self, work: Callable[[EncodedRows, slice], Result]) -> Iterator[Result]:
        for rows in self.buffer:
            size = len(rows.target)
            cells = size * (1 + rows.dense_count) + len(rows.values)
            least = 1 + size * max(_LEAST_THREAD_CELLS, 4 * self.width) // max(cells, 1)
            yield from map_threads(partial(work, rows), size, least)
