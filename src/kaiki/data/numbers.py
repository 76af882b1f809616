"""Reads one column's cells as numbers or dates. Tidying runs only where their type or a plain cast does not do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells import distinct, first_row, has_zone, is_arrow_text, typed
from kaiki.data.column import ColumnReader
from kaiki.data.dates import DATE_ORDERS, as_days, read_date
from kaiki.data.numerals import DECIMAL_MARKS, Reading, is_sign, read_number
from kaiki.data.raw import Cells, Locate
from kaiki.data.spelling import is_missing
from kaiki.data.table import Kind
from kaiki.errors import DataError, quoted


def read_numbers(column: ColumnReader, cells: Cells, locate: Locate, cast_with: str | None = None) -> NDArray[Any]:
    """`cast_with` is the decimal mark by which the format may already have turned text into these cells."""
    rules, style = column.rules, column.style
    values, mark = typed(cells), cast_with
    if column.stored == "duration":
        rules.note(f"Durations in {quoted(column.name)} count as days.")
    if is_arrow_text(cells):
        from kaiki.data import arrow

        mark = column.mark()
        values, mark = arrow.plain_numbers(cells, mark, rules.na), mark if mark and arrow.holds(cells, mark) else None
    if values is None or values.dtype.kind == "M":
        return _tidied(column, cells, Kind.NUMBER, locate)
    if rules.na_numbers:
        values = np.where(np.isin(values, rules.na_numbers), np.nan, values)
    # These numbers cannot be taken back, so later cells must agree with the way that they were read.
    if mark:
        style.decimals.narrow([mark], f'the decimal mark "{mark}", by which the rows above were read')
    if (row := _take_bare(column, values)) is not None:
        raise column.error(locate(row), values[row], _percent_or_fraction(column))
    return values


def read_dates(column: ColumnReader, cells: Cells, locate: Locate) -> NDArray[Any]:
    """As days since 1970-01-01."""
    values = typed(cells)
    zoned = has_zone(cells)
    if is_arrow_text(cells):
        from kaiki.data import arrow

        values, zoned = arrow.plain_dates(cells, column.rules.na)
        if values is None and not any(map(read_date, column.rules.na)):
            # Times seldom repeat, but their dates do, and only those need the grammar.
            dates, seconds = arrow.split_clocks(cells)
            with suppress(DataError):  # which is raised again below, about the whole cell
                days = _tidied(column, dates, Kind.DATE, locate)
                return np.where(seconds, (days * 86_400 + seconds) / 86_400, days)
    if values is None or values.dtype.kind != "M":
        return _tidied(column, cells, Kind.DATE, locate)
    days = as_days(values)
    missing = np.isnan(days)
    if not missing.all():
        column.take_zone(zoned, lambda: locate(int(missing.argmin())))
    return days


def _tidied(column: ColumnReader, cells: Cells, kind: Kind, locate: Locate) -> NDArray[np.float64]:
    """Parse each distinct cell, find the convention that fits them all, and read them by it."""
    codes, values = distinct(cells)
    dates = kind is Kind.DATE
    typed_zone = has_zone(cells)
    read, all_ways = (read_date, DATE_ORDERS) if dates else (read_number, DECIMAL_MARKS)
    convention = column.style.orders if dates else column.style.decimals

    def fail(code: int, problem: str) -> NoReturn:
        raise column.error(where(code), values[code], problem)

    def where(code: int) -> str:
        return locate(first_row(codes, code))

    def options(code: int, ways: Sequence[str]) -> set[Any]:
        if len(ways) < len(all_ways):
            ways = convention.narrow(ways, f"{quoted(str(values[code]))} in the same column")
        if not ways:
            fail(code, f"does not agree with {convention.because}. Write the whole column one way.")
        return {readings[code].values[way] for way in ways if way in convention.allowed}

    numbers = np.full(len(values) + 1, np.nan)  # the last is for the code -1
    readings: dict[int, Reading] = {}  # those that are still open
    units: dict[str, list[int]] = defaultdict(list)
    for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist():
        cell = values[code]
        if is_missing(cell, column.rules.na):
            continue
        reading = read(cell)
        if reading is None or not is_sign(reading.unit):
            fail(code, f"is not a {kind}. {column.remedy(cell, reading, kind)}")
        if not reading.values:
            fail(code, "ends in a dash, which may or may not be a minus. Remove it, or put it before the number.")
        if dates:
            column.take_zone(reading.zoned or typed_zone, partial(where, code))
        readings[code] = reading
        units[reading.unit].append(code)
        if len(possible := options(code, list(reading.values))) == 1:
            numbers[code] = float(possible.pop())
            del readings[code]

    among_typed = column.table.handmade and float in map(type, values)
    for code, reading in readings.items():
        possible = options(code, list(reading.values))
        if len(possible) > 1:
            way = convention.remembered if dates else column.mark_for(reading, among_typed)
            if way is None or way not in convention.allowed:
                fail(code, _ambiguity(column, kind))
            possible = options(code, [way])
        numbers[code] = float(possible.pop())
    if not dates:
        numbers[np.isin(numbers, column.rules.na_numbers)] = np.nan
        bare = units.pop("", [])
        _take_signs(column, units, fail)
        if (place := _take_bare(column, numbers[bare])) is not None:
            fail(bare[place], _percent_or_fraction(column))
        column.style.untidy = True
    return numbers.take(codes)


def _ambiguity(column: ColumnReader, kind: Kind) -> str:
    if kind is Kind.DATE:
        options = " or ".join(f"--dates {order}" for order in column.style.orders.allowed)
        return "reads as more than one date. " + column.advice(f"Pass {options}.", "Convert it to a date.")
    remedy = column.advice('Pass --decimal "." or --decimal ",".', "Convert the column to numbers.")
    return f"could have a decimal mark or a thousands separator. {remedy}"


def _take_signs(column: ColumnReader, signs: dict[str, list[int]], fail: Callable[[int, str], None]) -> None:
    """A column has at most one sign. `signs` gives the codes of the cells that have each."""
    style = column.style
    for sign, codes in signs.items():
        if style.sign not in ("", sign):
            fail(codes[0], f"is not in {style.sign} like the column's earlier cells. Convert them to one unit.")
        if sign == "%" and style.bare and not style.sign:
            fail(codes[0], "has a % sign, but the column's earlier numbers had none. Write them all one way.")
        style.sign = sign
        column.rules.note(f"The {sign} sign in {quoted(column.name)} was removed; values are not rescaled.")


def _take_bare(column: ColumnReader, values: NDArray[Any]) -> int | None:
    """Note numbers that have no sign. Gives the place of the first that may be a fraction among percentages."""
    style, largest = column.style, np.inf if column.table.formatted else 1
    if style.sign == "%" and (fractions := (values != 0) & (np.abs(values) < largest)).any():
        return int(fractions.argmax())
    style.bare = style.bare or any((np.abs(part) > 0).any() for part in (values[:100], values))
    return None


def _percent_or_fraction(column: ColumnReader) -> str:
    remedy = (
        "A workbook holds 150% as 1.5: save the sheet as CSV." if column.table.formatted else "Write it with % too."
    )
    return f"could be a percentage or a fraction, since the column has % elsewhere. {remedy}"
