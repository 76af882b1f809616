"""Tells a row of totals, at the top of a table or among its last rows, from an observation.

The sums are the evidence, and a label only lowers how much of it is needed. Weighing it takes
another pass over the table, so that is done only where a label or a `Watch` on the model's own
columns gives a reason. Sums alone never drop a row, since an observation can equal them too.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells import distinct
from kaiki.data.column import ColumnReader
from kaiki.data.judge import cell_kind
from kaiki.data.layout import Row, footnote_notes
from kaiki.data.numbers import read_numbers
from kaiki.data.numerals import is_sign, read_number
from kaiki.data.raw import LAST_ROWS, Chunk, RawTable, Request
from kaiki.data.spelling import is_blank, loose
from kaiki.data.table import Batch, Kind
from kaiki.errors import DataError

_MIN_ROWS = 5
_ODDS = 1_000  # against a row matching the sums by chance
_DOUBLINGS = 3  # one after another, which make a series
_DOUBLING_ERROR = 0.15  # of a ratio, in a series that is measured or rounded
_SUMS = "totals?|totale|totaal|sum|summe|gesamt|suma|somme|итого|합계|(合|総|総合|总|小)? ?[計计]"
_TOTAL = re.compile(rf"(grand |sub)?({_SUMS})( ?[:(].*)?")
_LIKE_TOTAL = re.compile(r".*\b(total|sum|all|overall)\b.*|(ins)?gesamt.*|.*(全国|全体|総数|合計)")
_MEAN = re.compile(r"(average|avg|mean|mittelwert|durchschnitt|moyenne|平均値?)\W*")
_STATISTIC = re.compile(rf"{_MEAN.pattern}|(median|count|n ?=|min|max|sd|std|件数|最大値?|最小値?)\W*")
_SETTLE = (
    "Pass --totals keep if it is an observation, or --totals drop if it is not. In Python, give "
    'kaiki.File(path, totals="keep") or totals="drop".'
)

Numbers = Mapping[int, Decimal]  # a row's, as printed, by column


class Found(NamedTuple):
    """The rows that are no observations, and the notes that say so."""

    first: bool = False  # whether the table's first row is one
    last: Sequence[int] = ()  # their places in the final chunk
    notes: Sequence[str] = ()


class _Sum(NamedTuple):
    """Of some rows in one column."""

    total: float = 0.0
    magnitude: float = 0.0
    greatest: tuple[float, ...] = (0.0,) * _DOUBLINGS  # magnitudes, in falling order
    cells: int = 0
    terms: int = 0  # the cells that are not zero

    def plus(self, values: NDArray[Any]) -> _Sum:
        sizes = np.abs(values[~np.isnan(values)], dtype=float)
        candidates = np.sort(np.append(sizes, self.greatest))
        return _Sum(
            self.total + _sum(values),
            self.magnitude + _sum(sizes),
            tuple(candidates[::-1][:_DOUBLINGS].tolist()),
            self.cells + len(sizes),
            self.terms + int(np.count_nonzero(sizes)),
        )

    @property
    def largest(self) -> float:
        return self.greatest[0]

    def doubles_to(self, value: float) -> bool:
        """Whether a value goes on from a series of doublings, where each is the sum of the rest."""
        steps = pairwise([abs(value), *self.greatest])
        return all(math.isclose(high, 2 * low, rel_tol=_DOUBLING_ERROR) for high, low in steps)


class _Rows(NamedTuple):
    """Some rows of a table, by the sums of their columns."""

    sums: Mapping[int, _Sum]
    size: int

    def plus(self, numbers: Numbers) -> _Rows:
        more = {i: self.sums[i].plus(np.array([float(numbers[i])])) for i in numbers.keys() & self.sums.keys()}
        return _Rows({**self.sums, **more}, self.size + 1)

    def has_totals(self, row: Row, numbers: Numbers, *, marked: bool, last: bool = False) -> bool:
        """Whether another row's numbers are these sums.

        One such number is enough in a row that is labelled as a total. Any other row may also hold a year or a mean
        if its sums have too many digits to be chance. With fewer, it must be the `last` and have no other numbers.
        In a row that is not `marked` as unlike the others, a doubling is no sum.
        """
        labelled, hinted = _says(row, _TOTAL), _says(row, _LIKE_TOTAL)
        found, differs, odds = False, False, 100.0 if hinted else 1.0
        for i in numbers.keys() & self.sums.keys():
            value, column = float(numbers[i]), self.sums[i]
            # With a label, a sum may be off by the rounding of its cells.
            slack = _half_digit(numbers[i]) * (2 * math.sqrt(column.terms) if labelled or hinted else 1)
            slack += 1e-12 * column.magnitude
            is_sum = abs(value - column.total) <= slack < math.inf
            if not is_sum or (not marked and column.doubles_to(value)):
                differs = True
            elif value and column.terms > 1:  # a number that merely repeats the only other one shows nothing
                found = True
                # Among numbers of both signs, or beside one giant, a sum is no larger than any other cell.
                odds *= max(abs(value) / (2 * slack), 1) if abs(value) > 1.2 * column.largest and slack else 1
        return found and (labelled or (self.size >= _MIN_ROWS and (odds >= _ODDS or (last and not differs))))

    def has_means(self, numbers: Numbers) -> bool:
        columns = [(numbers[i], column) for i, column in self.sums.items() if i in numbers and column.cells]
        return bool(columns) and all(
            abs(float(number) - column.total / column.cells) <= _half_digit(number) + 1e-12 * column.largest
            for number, column in columns
        )


class Watch:
    """Running sums of a few columns, which say cheaply whether a table could hold totals."""

    def __init__(self, names: Sequence[str]) -> None:
        self._totals, self._first = dict.fromkeys(names[:4], 0.0), dict[str, float]()

    def add(self, batch: Batch) -> None:
        for name in self._totals:
            self._first.setdefault(name, float(batch.numbers[name][0]))
            self._totals[name] += _sum(batch.numbers[name])

    def suspects(self, last: Batch) -> bool:
        """Whether the first row, the last, or the greatest near the end is about the sum of the rest."""
        self.add(last)
        for name, total in self._totals.items():
            values = last.numbers[name]
            sizes = np.nan_to_num(np.abs(values, dtype=float))
            greatest = int(sizes.argmax())
            pairs = [(float(values[-1]), total)]  # each with the sum through its row
            if greatest >= len(values) - LAST_ROWS:
                pairs.append((float(values[greatest]), total - _sum(values[greatest + 1 :])))
            if abs(self._first[name]) >= sizes[greatest]:
                pairs.append((self._first[name], total))
            for value, through in pairs:
                if abs(through - 2 * value) <= _half_digit(Decimal(repr(value).removesuffix(".0"))) + 1e-6 * abs(value):
                    return True
        return False


def has_label(row: Row) -> bool:
    """Whether a row calls itself a total, a mean or the like."""
    return _says(row, _TOTAL, _LIKE_TOTAL, _STATISTIC)


def find(
    table: RawTable,
    last: Chunk,
    first: Row,
    reader: Callable[[int], ColumnReader],
    *,
    drop: bool,
) -> Found:
    """The totals of a table, with the means, counts and remarks that go with them.

    Unless the user has said to `drop` them, totals are an error if they could be an observation,
    or do not stand at the end.
    """
    rows = last.last_rows
    top, *numbers = (_numbers(row, reader) for row in (first, *rows))
    rest, above, top_line = _sums_between(table, len(rows), {i for row in (top, *numbers) for i in row}, reader)

    # In a short table, the first row is among the last ones.
    begin, above = int(not above), max(above, 1)
    before: dict[int, _Rows] = {}  # what stands above each of the last rows, but for the first row
    for row in range(begin, len(rows) + 1):
        before[row] = _Rows(rest, above + row - begin - 1)
        rest = before[row].plus(numbers[row]).sums if row < len(rows) else rest

    marked = [_is_marked(row, reader) for row in rows]
    offset = last.size - len(rows)

    def where(row: int) -> str:
        return last.locate(offset + row)

    def summarises(row: int) -> tuple[int, str] | None:
        """The row at which the table has ended, and what this one holds of it."""
        body = before[row].plus(top)
        if _says(rows[row], _MEAN) and body.size >= _MIN_ROWS and body.has_means(numbers[row]):
            return row, "means"
        for start in range(row, begin - 1, -1):  # means and counts may stand between a table and its totals
            if start < row and not is_statistic(start, start):
                break
            summed = before[start].plus(top)
            is_last = start == len(rows) - 1
            if summed.has_totals(rows[row], numbers[row], marked=marked[row], last=is_last):
                return start, "totals"
        twice = {i: 2 * number for i, number in numbers[row].items()}
        may_be_grand = _says(rows[row], _TOTAL) and body.size >= _MIN_ROWS
        if may_be_grand and body.has_totals(rows[row], twice, marked=True):
            raise DataError(f"{where(row)} is the total of a table that has other totals within it. Delete them all.")
        return None

    def is_statistic(row: int, end: int) -> bool:
        return _says(rows[row], _STATISTIC) or before[end].plus(top).has_means(numbers[row])

    found = ((row, *summary) for row in range(begin, len(rows)) if (summary := summarises(row)))
    row, end, holds = next(found, (len(rows), len(rows), ""))
    notes = []
    on_top = before[end].has_totals(first, top, marked=_is_marked(first, reader))
    if on_top:
        claim = f"{top_line()} holds the totals of the rows below"
        if not drop:
            raise DataError(f"{claim}. {_SETTLE}")
        notes.append(f"{claim}, and was left out.")
    if not holds:
        if _says(rows[-1], _TOTAL):
            kept = "is labelled as a total, but does not hold the sums above it, so it was kept."
            notes.append(f"{where(len(rows) - 1)} {kept}")
        return Found(on_top, (), notes)

    def goes_with_totals(other: int) -> bool:
        is_remark = len(numbers[other]) < min(2, len(numbers[row]))
        return is_remark or has_label(rows[other]) or is_statistic(other, end)

    claim = f"{where(row)} holds the {holds} of the rows above"
    others = [other for other in range(end, len(rows)) if other != row]
    beside = list(filter(goes_with_totals, others))
    if beside != others and not drop:
        raise DataError(f"{claim}, but more rows follow. {_SETTLE}")
    if not marked[row] and not drop:
        raise DataError(f"{claim}, but it could be an observation. {_SETTLE}")
    notes.append(f"{claim}, and was left out.")
    notes += footnote_notes(table.title, [rows[other] for other in beside])
    return Found(on_top, [offset + each for each in (row, *beside)], notes)


def _is_marked(row: Row, reader: Callable[[int], ColumnReader]) -> bool:
    """Whether a cell sets a row apart from the observations, and no other row has that cell.

    That is a label such as "Total", a word among numbers or dates, or a blank in place of a name.
    """
    for index, cell in enumerate(row):
        if not (is_blank(cell) or cell_kind(cell) is Kind.TEXT):
            continue
        column = reader(index)
        if is_blank(cell):
            stands_out = index == 0 or column.kind in (Kind.TEXT, Kind.DATE)
        else:
            stands_out = has_label([cell]) or column.kind in (Kind.NUMBER, Kind.DATE)
        if stands_out:
            codes, values = distinct(column.sample)
            same = [code for code, value in enumerate(values) if value == cell]
            if np.isin(codes, same).sum() <= 1:
                return True
    return False


def _sums_between(
    table: RawTable, last_rows: int, columns: set[int], reader: Callable[[int], ColumnReader]
) -> tuple[Mapping[int, _Sum], int, Callable[[], str]]:
    """The sums below the first row and above the last ones, the rows above those, and where the first stands."""
    sums, rows, locate = dict.fromkeys(columns, _Sum()), 0, None
    for chunk in table.chunks(Request(list(columns), fitting=True)):
        locate = locate or chunk.locate
        chunk = chunk.without_last(last_rows) if chunk.last_rows else chunk
        skip, rows = int(not rows), rows + chunk.size
        for i in list(sums):
            so_far = sums.pop(i)
            with suppress(DataError):  # not a column of numbers after all
                sums[i] = so_far.plus(read_numbers(reader(i), chunk.columns[i][skip:], str))
    return sums, rows, lambda: locate(0) if locate else table.title


def _numbers(row: Row, reader: Callable[[int], ColumnReader]) -> Numbers:
    found = {i: number for i, cell in enumerate(row) if (number := read_number(cell)) and is_sign(number.unit)}
    values = {i: reader(i).value(number) for i, number in found.items()}
    exact = {i: Decimal(str(value)) for i, value in values.items() if value is not None}
    return {i: number for i, number in exact.items() if abs(number.adjusted()) < 400}  # others would overflow


def _half_digit(number: Decimal) -> float:
    return float(f"5e{int(number.as_tuple().exponent) - 1}") if number.is_finite() else 0.0


def _says(row: Row, *labels: re.Pattern[str]) -> bool:
    cells = [loose(cell) for cell in row if isinstance(cell, str) and len(cell) < 60 and not cell[-1:].isdigit()]
    return any(label.fullmatch(cell) for cell in cells for label in labels)


def _sum(values: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        total = float(values.sum())
        return float(np.nansum(values)) if math.isnan(total) else total
