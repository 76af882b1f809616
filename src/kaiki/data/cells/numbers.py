"""Reads one column's cells as numbers or dates.

Cells are taken by their type or by a plain cast where that succeeds. Otherwise each distinct cell
is parsed, and read by the decimal mark or the order of dates that fits them all.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells.arrays import distinct, first_row, has_zone, is_arrow_text, typed
from kaiki.data.cells.column import CellError, ColumnReader
from kaiki.data.grammar.dates import DATE_ORDERS, SECONDS_PER_DAY, as_days, read_date
from kaiki.data.grammar.numbers import DECIMAL_MARKS, YEAR, ParsedCell, read_number
from kaiki.data.raw import SAMPLE_ROWS, Cells, Locate
from kaiki.data.spelling import is_missing
from kaiki.data.table import Kind
from kaiki.errors import DataError, quoted

_FIRST_FEW = 100  # numbers, among which there is nearly always one that is not 0
_HAS_SECONDS = re.compile(r"\d:\d\d:\d\d")


def read_numbers(
    column: ColumnReader, cells: Cells, locate: Locate, cast_with: str | None = None
) -> NDArray[Any]:
    """`cast_with` is the decimal mark by which the format may have made these cells from text."""
    rules = column.rules
    if column.stored == "duration":
        _note_durations(column)
    if is_arrow_text(cells):
        from kaiki.data import arrow

        mark = column.decimal_mark()
        values = arrow.plain_numbers(cells, mark, rules.na)
        cast_with = mark if mark and values is not None and arrow.holds(cells, mark) else None
    else:
        values = typed(cells)
    if values is None or values.dtype.kind == "M":
        return _CellParser(column, cells, Kind.NUMBER, locate).read()

    if rules.na and rules.na_numbers:
        values = np.where(np.isin(values, rules.na_numbers), np.nan, values)
    if cast_with:
        commit_to_mark(column, cast_with)
    row = _take_bare_numbers(column, values)
    if row is not None:
        raise column.cell_error(locate, row, values[row], _percent_or_fraction(column))
    return values


def read_dates(column: ColumnReader, cells: Cells, locate: Locate) -> NDArray[Any]:
    """Read cells as days since 1970-01-01."""
    values = typed(cells)
    zoned = has_zone(cells)
    if is_arrow_text(cells):
        from kaiki.data import arrow

        values, zoned = arrow.plain_dates(cells, column.rules.na)
        if values is None and not any(map(read_date, column.rules.na)):
            # Times seldom repeat, but their dates do, and only those need the grammar.
            dates, seconds = arrow.split_clocks(cells)
            with suppress(DataError):  # which is raised again below, about the whole cell
                days = _CellParser(column, dates, Kind.DATE, locate).read()
                return np.where(seconds, (days * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY, days)
    if values is None or values.dtype.kind != "M":
        return _CellParser(column, cells, Kind.DATE, locate).read()

    days = as_days(values)
    missing = np.isnan(days)
    if not missing.all():
        column.take_zone(zoned, locate, lambda: int(missing.argmin()))
    return days


def commit_to_mark(column: ColumnReader, mark: str) -> None:
    """Numbers that were passed on cannot be taken back, so later cells must agree with them."""
    because = f'the decimal mark "{mark}", by which the rows above were read'
    column.style.decimals.narrow([mark], because)


class _CellParser:
    """Reads a run of cells by the grammar. Each distinct cell goes by its code."""

    def __init__(self, column: ColumnReader, cells: Cells, kind: Kind, locate: Locate) -> None:
        self._column = column
        self._kind = kind
        self._locate = locate
        self._has_zone = has_zone(cells)
        self._codes, self._cells = distinct(cells)
        self._numbers = np.full(len(self._cells) + 1, np.nan)  # the last is for the code -1
        self._among_typed = column.table.formatted and float in map(type, self._cells)
        if kind is Kind.DATE:
            self._parse_cell = read_date
            self._ways = column.style.orders
            self._way_count = len(DATE_ORDERS)
        else:
            self._parse_cell = read_number
            self._ways = column.style.decimals
            self._way_count = len(DECIMAL_MARKS)

    def read(self) -> NDArray[np.float64]:
        used = np.flatnonzero(np.bincount(self._codes[self._codes >= 0])).tolist()
        if self._column.table.live:
            for code in used:
                self._read_together([code])
        else:
            self._read_together(used)
        if self._kind is Kind.NUMBER:
            self._column.style.untidy = True
        return self._numbers.take(self._codes)

    def _read_together(self, codes: Sequence[int]) -> None:
        """Read some cells, any of which may settle what another leaves open."""
        column = self._column
        present = (code for code in codes if not is_missing(self._cells[code], column.rules.na))
        parsed = {code: self._parse(code) for code in present}
        for code, cell in parsed.items():
            self._numbers[code] = self._choose_value(code, cell)
        if self._kind is Kind.DATE:
            self._check_durations(parsed)
            return

        if marks := column.rules.na_numbers:
            self._numbers[[code for code in parsed if self._numbers[code] in marks]] = np.nan
        first_with_sign: dict[str, int] = {}
        bare = []
        for code, cell in parsed.items():
            if cell.unit in ("", YEAR):
                bare.append(code)
            else:
                first_with_sign.setdefault(cell.unit, code)
        for sign, code in first_with_sign.items():
            self._take_sign(code, sign)
        place = _take_bare_numbers(column, self._numbers[bare]) if bare else None
        if place is not None:
            raise self._error(bare[place], _percent_or_fraction(column))

    def _parse(self, code: int) -> ParsedCell:
        """Parse one cell, and rule out the ways that it cannot be read."""
        cell = self._cells[code]
        parsed = self._parse_cell(cell)
        if parsed is None or not parsed.is_plain:
            remedy = self._column.remedy(cell, self._kind, has_unit=parsed is not None)
            raise self._error(code, f"is not a {self._kind}. {remedy}")
        if not parsed.values:
            raise self._error(
                code,
                "ends in a dash, which may or may not be a minus. Remove it, or put it before the "
                "number.",
            )
        if self._kind is Kind.DATE:
            find_row = partial(first_row, self._codes, code)
            self._column.take_zone(parsed.zoned or self._has_zone, self._locate, find_row)
        if len(parsed.values) < self._way_count and not self._narrow(cell, list(parsed.values)):
            raise self._error(
                code, f"does not agree with {self._ways.because}. Write the whole column one way."
            )
        return parsed

    def _narrow(self, cell: object, ways: Sequence[str]) -> bool:
        """Rule out all other ways, and say whether any is left."""
        if self._ways.settled:
            return self._ways.settled in ways
        return bool(self._ways.narrow(ways, f"{quoted(str(cell))} in the same column"))

    def _choose_value(self, code: int, parsed: ParsedCell) -> float:
        values = self._possible_values(parsed)
        if len(values) > 1:
            way = self._default_way(parsed)
            if way is not None and way in self._ways.allowed:
                self._narrow(self._cells[code], [way])
            elif self._column.table.live:
                self._wait_for_clue()
            values = self._possible_values(parsed)
        if len(values) != 1:
            raise self._error(code, self._describe_ambiguity())
        return float(values.pop())

    def _possible_values(self, parsed: ParsedCell) -> set[Any]:
        return {parsed.values[way] for way in self._ways.allowed if way in parsed.values}

    def _default_way(self, parsed: ParsedCell) -> str | None:
        if self._kind is Kind.DATE:
            return self._ways.remembered
        return self._column.decimal_mark_for(parsed, among_typed=self._among_typed)

    def _wait_for_clue(self) -> None:
        """Look at the first rows of a pipe, in ever greater numbers, until one settles the way."""
        seen = 0
        while seen < SAMPLE_ROWS and not self._ways.settled:
            cells = self._column.first_cells(min(2 * seen + 2, SAMPLE_ROWS))[seen:]
            if not cells:
                return
            seen += len(cells)
            for cell in cells:
                if parsed := self._parse_cell(cell):
                    self._narrow(cell, list(parsed.values))

    def _describe_ambiguity(self) -> str:
        column = self._column
        name = "dates" if self._kind is Kind.DATE else "decimal"
        options = " or ".join(column.rules.option(name, way) for way in self._ways.allowed)
        if self._kind is Kind.DATE:
            remedy = column.advice(for_file=f"Pass {options}.", for_memory="Convert it to a date.")
            return f"reads as more than one date. {remedy}"
        remedy = column.advice(
            for_file=f"Pass {options}.", for_memory="Convert the column to numbers."
        )
        return f"could have a decimal mark or a thousands separator. {remedy}"

    def _take_sign(self, code: int, sign: str) -> None:
        """A column has at most one sign."""
        column = self._column
        style = column.style
        if style.sign not in ("", sign):
            problem = f"is not in {style.sign} like the column's earlier cells."
            raise self._error(code, f"{problem} Convert them to one unit.")
        if sign == "%" and style.bare and not style.sign:
            problem = "has a % sign, but the column's earlier numbers had none."
            raise self._error(code, f"{problem} Write them all one way.")
        style.sign = sign
        name = quoted(column.name)
        column.rules.note(f"The {sign} sign in {name} was removed; values are not rescaled.")

    def _check_durations(self, parsed: dict[int, ParsedCell]) -> None:
        """Beside 1:02:03, the cell 59:30 is more likely minutes than hours."""
        durations = [code for code, cell in parsed.items() if cell.elapsed]
        if durations:
            _note_durations(self._column)
        short = [code for code in durations if parsed[code].doubtful]
        if not short:
            return
        others = distinct(self._column.sample)[1] + [self._cells[code] for code in parsed]
        if any(_HAS_SECONDS.search(str(cell)) for cell in others):
            raise self._error(
                short[0], "could be hours or minutes. Write it with all three parts, as in 0:59:30."
            )
        name = quoted(self._column.name)
        self._column.rules.note(f"Times such as 36:15 in {name} were read as hours and minutes.")

    def _error(self, code: int, problem: str) -> CellError:
        row = first_row(self._codes, code)
        return self._column.cell_error(self._locate, row, self._cells[code], problem)


def _note_durations(column: ColumnReader) -> None:
    column.rules.note(f"Durations in {quoted(column.name)} count as days.")


def _take_bare_numbers(column: ColumnReader, values: NDArray[Any]) -> int | None:
    """Note numbers that have no sign. Give the place of one that may be a fraction among %."""
    style = column.style
    if style.sign == "%":
        largest_fraction = np.inf if column.table.formatted else 1
        fractions = (values != 0) & (np.abs(values) < largest_fraction)
        if fractions.any():
            return int(fractions.argmax())
    if not style.bare:
        style.bare = any((np.abs(part) > 0).any() for part in (values[:_FIRST_FEW], values))
    return None


def _percent_or_fraction(column: ColumnReader) -> str:
    remedy = "Write it with % too."
    if column.table.formatted:
        remedy = "A workbook holds 150% as 1.5: save the sheet as CSV."
    return f"could be a percentage or a fraction, since the column has % elsewhere. {remedy}"
