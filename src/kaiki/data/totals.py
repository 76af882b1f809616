"""Tells a row of totals, at the top of a table or among its last rows, from an observation.

The sums are the evidence, and a label only lowers how much of it is needed. Weighing it takes
another pass over the table, so that is done only where a label or a `SumWatch` gives a reason.
Sums alone never drop a row, since an observation can equal them too.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.data.cells.arrays import distinct
from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.numbers import read_numbers
from kaiki.data.formats.shapes import footnote_notes
from kaiki.data.grammar.kinds import (
    MEAN_LABEL,
    STATISTIC_LABEL,
    TOTAL_HINT,
    TOTAL_LABEL,
    cell_kind,
    has_label,
    has_summary_label,
)
from kaiki.data.grammar.numbers import read_number
from kaiki.data.raw import ChunkRequest, RawChunk, RawTable, Row
from kaiki.data.spelling import is_blank
from kaiki.data.style import ReadingRules
from kaiki.data.sums import ColumnSum, RunningSums, half_last_digit
from kaiki.data.table import Kind
from kaiki.errors import DataError

_FEWEST_ROWS = 5  # that a row without a label must sum
_ODDS = 1_000  # against a row matching the sums by chance
_ODDS_OF_HINT = 100.0  # what a label such as "All" is worth
_STANDS_OUT = 1.2  # times the largest cell. A smaller sum is a number like any other
_ROUNDING = 1e-12  # of a sum in float64
_LARGEST_EXPONENT = 400  # others would overflow

RowNumbers: TypeAlias = Mapping[int, Decimal]  # as printed, by column


class FoundTotals(NamedTuple):
    """The rows that are no observations, and the notes that say so."""

    first: bool = False  # whether the table's first row is one
    last: Sequence[int] = ()  # their places in the final chunk
    notes: Sequence[str] = ()


class _SummaryRow(NamedTuple):
    """Rows are counted among the last ones."""

    row: int
    table_end: int  # the first row that it does not sum
    holds: str  # "totals" or "means"


class _SummedRows(NamedTuple):
    """Some rows of a table, by the sums of their columns."""

    sums: Mapping[int, ColumnSum]
    size: int

    def plus(self, numbers: RowNumbers) -> "_SummedRows":
        sums = dict(self.sums)
        for index in numbers.keys() & sums.keys():
            sums[index] = sums[index].plus(np.array([float(numbers[index])]))
        return _SummedRows(sums, self.size + 1)

    def has_totals(
        self, row: Row, numbers: RowNumbers, *, marked: bool, last: bool = False
    ) -> bool:
        """Whether another row's numbers are these sums.

        One such number is enough in a row that is labelled as a total. Any other row may also hold
        a year or a mean, if its sums have too many digits to be chance. With fewer, it must be the
        `last` and have no other numbers. Unless the row is `marked`, a doubling is no sum.
        """
        labelled = has_label(row, TOTAL_LABEL)
        hinted = has_label(row, TOTAL_HINT)
        odds = _ODDS_OF_HINT if hinted else 1.0
        has_sum = False
        has_other = False
        for index in numbers.keys() & self.sums.keys():
            value = float(numbers[index])
            column = self.sums[index]
            slack = half_last_digit(numbers[index])
            if labelled or hinted:  # then a sum may be off by the rounding of its cells
                slack *= 2 * math.sqrt(column.terms)
            slack += _ROUNDING * column.magnitude
            is_sum = abs(value - column.total) <= slack < math.inf
            if not is_sum or (not marked and column.doubles_to(value)):
                has_other = True
            elif value and column.terms > 1:  # repeating the only other number shows nothing
                has_sum = True
                if slack and abs(value) > _STANDS_OUT * column.largest:
                    odds *= max(abs(value) / (2 * slack), 1)
        is_beyond_chance = self.size >= _FEWEST_ROWS and (odds >= _ODDS or (last and not has_other))
        return has_sum and (labelled or is_beyond_chance)

    def has_means(self, numbers: RowNumbers) -> bool:
        agreements = [
            abs(float(numbers[index]) - column.total / column.cells)
            <= half_last_digit(numbers[index]) + _ROUNDING * column.largest
            for index, column in self.sums.items()
            if index in numbers and column.cells
        ]
        return bool(agreements) and all(agreements)


class TotalsSearch:
    """Weighs a table's first row and its last ones against the rest.

    last: the final chunk.
    sums: of the chunks before it, if the table cannot be read again.
    """

    def __init__(
        self,
        table: RawTable,
        first: Row,
        last: RawChunk,
        column: Callable[[int], ColumnReader],
        sums: RunningSums | None,
    ) -> None:
        self._table = table
        self._column = column
        self._first = first
        self._first_numbers = self._read_row(first)
        self._last = last
        self._rows = last.last_rows
        self._numbers = list(map(self._read_row, self._rows))
        self._middle = self._sum_middle(sums)

        # In a short table, the first row is among the last ones.
        self._start = 0 if self._middle.rows else 1
        # What stands between the first row and each of the last ones.
        self._between = {self._start: _SummedRows(self._middle.sums, max(self._middle.rows - 1, 0))}
        for row in range(self._start, len(self._rows)):
            self._between[row + 1] = self._between[row].plus(self._numbers[row])

    def run(self, rules: ReadingRules) -> FoundTotals:
        """Find the totals, with the means, counts and remarks that go with them.

        Unless the user has said to drop them, totals are an error if they could be an observation,
        or do not stand at the end.
        """

        def settle(claim: str, doubt: str | None) -> str:
            if doubt is not None and rules.totals != "drop":
                keep = rules.option("totals", "keep")
                drop = rules.option("totals", "drop")
                also = "" if keep.startswith("--") else " On the command line, that is --totals."
                raise DataError(
                    f"{claim}{doubt}. Pass {keep} if it is an observation, "
                    f"or {drop} if it is not.{also}"
                )
            return f"{claim}, and was left out."

        count = len(self._rows)
        summary = next(filter(None, map(self._judge, range(self._start, count))), None)
        body = self._between[summary.table_end if summary else count]
        on_top = body.has_totals(
            self._first, self._first_numbers, marked=self._is_marked(self._first)
        )
        notes = []
        if on_top and self._middle.locate_first:
            where = self._middle.locate_first(0)
            notes.append(settle(f"{where} holds the totals of the rows below", doubt=""))
        if summary is None:
            if has_label(self._rows[-1], TOTAL_LABEL):
                notes.append(
                    f"{self._where(count - 1)} is labelled as a total, but does not hold the sums "
                    "above it, so it was kept."
                )
            return FoundTotals(first=on_top, notes=notes)

        others = [row for row in range(summary.table_end, count) if row != summary.row]
        beside = [row for row in others if self._goes_with(row, summary)]
        doubt = None
        if beside != others:
            doubt = ", but more rows follow"
        elif not self._is_marked(self._rows[summary.row]):
            doubt = ", but it could be an observation"
        notes.append(
            settle(f"{self._where(summary.row)} holds the {summary.holds} of the rows above", doubt)
        )
        notes += footnote_notes(self._table.title, [self._rows[row] for row in beside])
        places = [self._last.size - count + row for row in (summary.row, *beside)]
        return FoundTotals(first=on_top, last=places, notes=notes)

    def _judge(self, row: int) -> _SummaryRow | None:
        cells = self._rows[row]
        numbers = self._numbers[row]
        body = self._above(row)
        is_long = body.size >= _FEWEST_ROWS
        if is_long and has_label(cells, MEAN_LABEL) and body.has_means(numbers):
            return _SummaryRow(row, row, "means")
        marked = self._is_marked(cells)
        # Means and counts may stand between a table and its totals.
        for end in range(row, self._start - 1, -1):
            if end < row and not self._is_statistic(end, end):
                break
            if self._above(end).has_totals(
                cells, numbers, marked=marked, last=end == len(self._rows) - 1
            ):
                return _SummaryRow(row, end, "totals")
        twice = {index: 2 * number for index, number in numbers.items()}
        if is_long and has_label(cells, TOTAL_LABEL) and body.has_totals(cells, twice, marked=True):
            raise DataError(
                f"{self._where(row)} is the total of a table that has other totals within it. "
                "Delete them all."
            )
        return None

    def _above(self, row: int) -> _SummedRows:
        return self._between[row].plus(self._first_numbers)

    def _where(self, row: int) -> str:
        return self._last.locate(self._last.size - len(self._rows) + row)

    def _is_statistic(self, row: int, table_end: int) -> bool:
        if has_label(self._rows[row], STATISTIC_LABEL):
            return True
        return self._above(table_end).has_means(self._numbers[row])

    def _goes_with(self, row: int, summary: _SummaryRow) -> bool:
        is_remark = len(self._numbers[row]) < min(2, len(self._numbers[summary.row]))
        return (
            is_remark
            or has_summary_label(self._rows[row])
            or self._is_statistic(row, summary.table_end)
        )

    def _is_marked(self, row: Row) -> bool:
        """Whether a cell sets a row apart from the observations, and no other row has that cell.

        That is a label such as "Total", a word among numbers or dates, or a blank for a name.
        """
        for index, cell in enumerate(row):
            if is_blank(cell):
                stands_out = index == 0 or self._column(index).kind in (Kind.TEXT, Kind.DATE)
            elif cell_kind(cell) is Kind.TEXT:
                stands_out = has_summary_label([cell]) or self._column(index).kind in (
                    Kind.NUMBER,
                    Kind.DATE,
                )
            else:
                continue
            if stands_out:
                codes, values = distinct(self._column(index).sample)
                same = [code for code, value in enumerate(values) if value == cell]
                if np.isin(codes, same).sum() <= 1:
                    return True
        return False

    def _sum_middle(self, sums: RunningSums | None) -> RunningSums:
        """Sum the rows between the first and the last ones."""
        chunks = iter([self._last])
        if sums is None:
            indexes = {index for row in (self._first_numbers, *self._numbers) for index in row}
            sums = RunningSums(indexes)
            chunks = self._table.chunks(ChunkRequest(list(indexes), fitting=True))
        for chunk in chunks:
            if chunk.last_rows:
                chunk = chunk.without_last(len(self._rows))
            skipped = 0 if sums.rows else 1  # the first row may hold a label
            values = {}
            for index in sums.sums:
                with suppress(DataError):  # it is no column of numbers after all
                    values[index] = read_numbers(
                        self._column(index), chunk.columns[index][skipped:], str
                    )
            sums.add(chunk, values, has_first_row=False)
        return sums

    def _read_row(self, row: Row) -> RowNumbers:
        numbers = {}
        for index, cell in enumerate(row):
            parsed = read_number(cell)
            value = self._column(index).value(parsed) if parsed and parsed.is_plain else None
            if value is not None and abs(Decimal(str(value)).adjusted()) < _LARGEST_EXPONENT:
                numbers[index] = Decimal(str(value))
        return numbers
