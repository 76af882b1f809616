"""The sums of a table's columns, against which a row of totals is known."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data.raw import LAST_ROWS, Locate, RawChunk
from kaiki.data.table import Batch

_DOUBLINGS = 3  # one after another, which make a series
_DOUBLING_ERROR = 0.15  # of a ratio, in a series that is measured or rounded
_WATCH_ERROR = 1e-6  # of a running sum, which may be kept in float32


class ColumnSum(NamedTuple):
    """Of some rows in one column."""

    total: float = 0.0
    magnitude: float = 0.0  # the sum of the absolute values
    greatest: tuple[float, ...] = (0.0,) * _DOUBLINGS  # absolute values, in falling order
    cells: int = 0
    terms: int = 0  # the cells that are not zero

    def plus(self, values: NDArray[Any]) -> "ColumnSum":
        sizes = np.abs(values[~np.isnan(values)], dtype=float)
        greatest = np.partition(np.append(sizes, self.greatest), -_DOUBLINGS)[-_DOUBLINGS:]
        return ColumnSum(
            total=self.total + _add_up(values),
            magnitude=self.magnitude + _add_up(sizes),
            greatest=tuple(sorted(greatest.tolist(), reverse=True)),
            cells=self.cells + len(sizes),
            terms=self.terms + int(np.count_nonzero(sizes)),
        )

    @property
    def largest(self) -> float:
        return self.greatest[0]

    def doubles_to(self, value: float) -> bool:
        """Whether a value goes on from a series of doublings, where each is the sum of the rest."""
        steps = pairwise([abs(value), *self.greatest])
        return all(math.isclose(high, 2 * low, rel_tol=_DOUBLING_ERROR) for high, low in steps)


class RunningSums:
    """The sums of some columns below the table's first row."""

    def __init__(self, indexes: Iterable[int]) -> None:
        self.sums = dict.fromkeys(indexes, ColumnSum())
        self.rows = 0  # with the first
        self.locate_first: Locate | None = None

    def add(
        self, chunk: RawChunk, values: Mapping[int, NDArray[Any]], *, has_first_row: bool = True
    ) -> None:
        """A column that has no `values` is given up. They may have the first row or lack it."""
        skipped = 1 if has_first_row and not self.rows else 0
        self.sums = {index: self.sums[index].plus(values[index][skipped:]) for index in values}
        self.locate_first = self.locate_first or chunk.locate
        self.rows += chunk.size


class SumWatch:
    """Plain sums of a few columns, which say cheaply whether a table could hold totals."""

    def __init__(self, names: Sequence[str]) -> None:
        self._totals = dict.fromkeys(names, 0.0)
        self._first: dict[str, float] = {}

    def add(self, batch: Batch) -> None:
        for name in self._totals:
            self._first.setdefault(name, float(batch.numbers[name][0]))
            self._totals[name] += _add_up(batch.numbers[name])

    def suspects(self, last: Batch) -> bool:
        """Whether the first row, the last, or the greatest near the end is the sum of the rest."""
        self.add(last)
        for name, total in self._totals.items():
            values = last.numbers[name]
            sizes = np.nan_to_num(np.abs(values, dtype=float))
            greatest = int(sizes.argmax())
            suspects = [(float(values[-1]), total)]  # each with the sum through its row
            if greatest >= len(values) - LAST_ROWS:
                suspects.append((float(values[greatest]), total - _add_up(values[greatest + 1 :])))
            if abs(self._first[name]) >= sizes[greatest]:
                suspects.append((self._first[name], total))
            for value, through in suspects:
                printed = Decimal(repr(value).removesuffix(".0"))
                if abs(through - 2 * value) <= half_last_digit(printed) + _WATCH_ERROR * abs(value):
                    return True
        return False


def half_last_digit(number: Decimal) -> float:
    """Give the most by which a printed number was rounded."""
    return float(f"5e{int(number.as_tuple().exponent) - 1}") if number.is_finite() else 0.0


def _add_up(values: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        total = float(values.sum())
        return float(np.nansum(values)) if math.isnan(total) else total
