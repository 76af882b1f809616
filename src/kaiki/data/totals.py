"""Tells a row of totals at the end of a table from an observation."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data.spelling import loose

_MIN_ROWS = 5
_LABEL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|suma|somme|итого)\b.*|(合|総|総合|总|小)? ?[計计]:?|합계"
)


class Sum(NamedTuple):
    """Of the numbers in a column."""

    total: float = 0.0
    size: float = 0.0  # the sum of absolute values
    terms: int = 0  # how many are not zero

    def plus(self, values: NDArray[Any]) -> Sum:
        values = values[np.isfinite(values)]
        with np.errstate(all="ignore"):
            total, size = float(values.sum()), float(np.abs(values).sum())
        return Sum(self.total + total, self.size + size, self.terms + int(np.count_nonzero(values)))


def has_label(row: Iterable[object]) -> bool:
    """Whether a row calls itself a total."""
    return any(isinstance(cell, str) and _LABEL.fullmatch(loose(cell)) for cell in row)


def running_sum(values: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        total = float(values.sum())
        return float(np.nansum(values)) if math.isnan(total) else total


def may_be_total(last: float, with_last: float) -> bool:
    """A cheap first test, on a column's last number and its sum with that number."""
    return with_last != last and abs(with_last - 2 * last) <= 0.5 + 1e-6 * abs(last)


def is_totals_row(columns: Sequence[tuple[object, Sum]], rows_above: int, labelled: bool) -> bool:
    """Whether the last row's numbers, as printed, are the sums of those above them.

    A row that calls itself a total needs only one such number, since it may also hold a year or a mean. That number
    may be off by as much as the rounding of the cells above allows.
    """
    equal = []
    for printed, above in columns:
        last = Decimal(str(printed))
        if not last.is_finite():
            return False
        half_digit = float(Decimal(5).scaleb(int(last.as_tuple().exponent) - 1))
        slack = half_digit * (max(above.terms, 1) if labelled else 1) + 1e-12 * above.size
        if last or abs(above.total) > slack:
            equal.append((bool(last) and abs(float(last) - above.total) <= slack, above.terms > 1))
    if labelled:
        return (True, True) in equal
    return rows_above >= _MIN_ROWS and (True, True) in equal and all(same for same, _ in equal)
