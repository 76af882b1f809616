"""Tells a row of totals at the end of a table from an observation."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.column import ColumnReader
from kaiki.data.numerals import is_sign, read_number
from kaiki.data.raw import RawTable, Request
from kaiki.data.spelling import loose
from kaiki.data.table import Kind
from kaiki.errors import DataError

_MIN_ROWS = 5
_WORDS = "totals?|totale|totaal|sum|summe|gesamt|suma|somme|итого|합계|(合|総|総合|总|小)? ?[計计]"
_LABEL = re.compile(rf"(grand |sub)?({_WORDS})( ?[:(].*)?")


@dataclass
class _Above:
    """The numbers above the last row in one column."""

    total: float = 0.0
    magnitude: float = 0.0
    terms: int = 0  # how many are not zero

    def add(self, values: NDArray[Any]) -> None:
        self.total += sum_of(values)
        self.magnitude += sum_of(np.abs(values))
        self.terms += int(np.count_nonzero(np.abs(values) > 0))


def has_label(row: Iterable[object]) -> bool:
    """Whether a row calls itself a total."""
    return any(isinstance(cell, str) and _LABEL.fullmatch(loose(cell)) for cell in row)


def sum_of(values: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        total = float(values.sum())
        return float(np.nansum(values)) if math.isnan(total) else total


def may_be_total(last: float, total: float) -> bool:
    """A cheap first test, on one column's last number and its sum with that number."""
    return abs(total - 2 * last) <= 0.5 + 1e-6 * abs(last)


def ends_in_totals(table: RawTable, last_row: Sequence[object], reader: Callable[[int], ColumnReader]) -> bool:
    """Whether the last row's numbers, as printed, are the sums above them. This reads the whole table once more.

    A row that calls itself a total needs only one such number, since it may also hold a year or a mean, and that
    number may be off by the rounding of the cells above.
    """
    numbers = {i: number for i, cell in enumerate(last_row) if (number := read_number(cell)) and is_sign(number.unit)}
    readers = {i: reader(i) for i in numbers}
    sums, rows = {i: _Above() for i in numbers}, 0
    for chunk in table.chunks(Request(list(numbers), fitting=True)):
        chunk = chunk.without_last_row() if chunk.last_row else chunk
        rows += chunk.size
        for i in list(sums):
            try:
                sums[i].add(readers[i].numbers(chunk.columns[i], Kind.NUMBER, str))
            except DataError:  # not a column of numbers after all
                del sums[i]

    labelled, found, differs = has_label(last_row), False, False
    for i, above in sums.items():
        last = Decimal(str(readers[i].value(numbers[i]) or 0))
        half_digit = float(f"5e{int(last.as_tuple().exponent) - 1}") if last.is_finite() else 0.0
        slack = half_digit * (2 * math.sqrt(above.terms) if labelled else 1) + 1e-12 * above.magnitude
        equal = abs(float(last) - above.total) <= slack
        # A number that merely repeats the only one above it shows nothing.
        found, differs = found or (equal and last != 0 and above.terms > 1), differs or not equal
    return found and (labelled or (rows >= _MIN_ROWS and not differs))
