"""Reads one column's cells as numbers, dates or labels. Every source goes through here."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells import distinct, is_arrow_text, is_categorical, typed
from kaiki.data.dates import DATE_ORDERS, as_days, as_iso, read_date
from kaiki.data.judge import cell_kind, column_kind, decimal_clue, look_like_values
from kaiki.data.numerals import BOOLEANS, DECIMAL_MARKS, Reading, as_label, is_sign, read_number
from kaiki.data.raw import SAMPLE_ROWS, Cells, Locate, RawTable, Request
from kaiki.data.spelling import as_text, is_blank, is_missing, loose, tidy
from kaiki.data.style import Rules
from kaiki.data.table import Kind, Labels
from kaiki.errors import DataError, printable, quoted

_REGION_CODE = re.compile("[A-Z]{2}")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0+")
_CODE = re.compile(r"(\d+(?:[.,]\d+)??)(?:[.,]0+)?")
_PERCENT_OR_FRACTION = "could be a percentage or a fraction, since the column has % elsewhere. Write it with % too."


class ColumnReader:
    """One column of one table. `table_mark` gives the decimal mark that the table's other columns show."""

    def __init__(
        self, name: str, table: RawTable, index: int, rules: Rules, table_mark: Callable[[], str | None]
    ) -> None:
        self.name, self.sample, self.style = name, table.sample(index), rules.style(name)
        self._table, self._index, self._rules, self._table_mark = table, index, rules, table_mark
        self._has_lookalikes = self._has_values = False

    @cached_property
    def kind(self) -> Kind | None:
        """None if the first cells are all missing."""
        return column_kind(self.sample, self._rules.na, dated=self._rules.dates is not None)

    def look_further(self) -> None:
        """Take the sample from where the values begin, in a column that starts with none."""
        for chunk in self._table.chunks(Request([self._index])):
            cells = chunk.columns[self._index]
            codes, values = distinct(cells)
            filled = [not is_missing(cell) and tidy(as_text(cell)) not in self._rules.na for cell in values]
            if len(rows := np.flatnonzero(np.array([*filled, False])[codes])):
                self.sample = cells[rows[0] : rows[0] + SAMPLE_ROWS]
                del self.kind
                return

    @cached_property
    def clue(self) -> str | None:
        """The decimal mark that the first cells show."""
        return decimal_clue(self.sample)

    def mark(self, seen: str = ".", wary: bool = False) -> str | None:
        """The decimal mark for a cell that does not tell. It holds the mark `seen`, as 2.104 holds ".".

        wary: whether the cell is of a sort that seldom has three decimals.
        """
        decimals, sep = self.style.decimals, self._table.sep
        if shown := decimals.settled or self.clue or self._table_mark():
            return shown
        if decimals.remembered:
            return None if decimals.remembered == sep and len(self._table.header) > 1 else decimals.remembered
        if seen == ",":
            return "." if sep == "," else None
        # Semicolons are used where the comma is the decimal mark.
        return None if sep == ";" or wary else "."

    def numbers(self, cells: Cells, kind: Kind, locate: Locate, cast_with: str | None = None) -> NDArray[Any]:
        """Cells as NUMBER or DATE. Tidying runs only where their type or a plain cast does not give that.

        cast_with: the decimal mark by which the format may already have turned text into these cells.
        """
        values, mark = self._plain(cells, kind) if is_arrow_text(cells) else (typed(cells), cast_with)
        if values is None or (values.dtype.kind == "M") != (kind is Kind.DATE):
            return self._tidied(cells, kind, locate)
        if kind is Kind.DATE:
            return as_days(values)
        if self._rules.na_numbers:
            values = np.where(np.isin(values, self._rules.na_numbers), np.nan, values)
        # These numbers cannot be taken back, so later cells must agree with the way that they were read.
        if mark:
            self.style.decimals.narrow([mark], f'the decimal mark "{mark}", by which the rows above were read')
        if self.style.sign == "%" and (fractions := _are_fractions(values)).any():
            row = int(fractions.argmax())
            raise self._error(locate(row), values[row], _PERCENT_OR_FRACTION)
        self.style.bare = self.style.bare or bool((np.abs(values) > 0).any())
        return values

    def labels(self, cells: Cells, kind: Kind, locate: Locate, fitting: bool) -> Labels:
        """Cells as TEXT or LEVEL."""
        codes, values = distinct(cells)
        labels = [self._label(value, kind) for value in values]
        if fitting and "NA" in labels and not (self._rules.keep_na or is_categorical(self.sample)):
            self._check_na(labels, lambda: locate(_first(codes, labels.index("NA"))))
            labels = [None if label == "NA" else label for label in labels]
        names = [label for label in dict.fromkeys(labels) if label is not None]
        if fitting:
            self._note_lookalikes(names)
        if fitting and kind is Kind.LEVEL and (self.style.spellings or typed(cells) is None):
            self._check_zeros(values, labels, lambda code: locate(_first(codes, code)))
        if fitting and kind is Kind.TEXT and not is_categorical(self.sample):
            self._check_not_values(cells, names, locate)
        if len(names) == len(labels):
            return Labels(codes, names)
        numbering: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return Labels(np.array([*(numbering.get(label, -1) for label in labels), -1], np.int32)[codes], names)

    def value(self, number: Reading) -> Any:
        """One number by itself, or None if the column's decimal mark does not settle it."""
        values = set(number.values.values())
        return number.values.get(self._mark_for(number) or "") if len(values) > 1 else next(iter(values), None)

    def _plain(self, text: Cells, kind: Kind) -> tuple[NDArray[Any] | None, str | None]:
        """The plain cast of text, if it succeeds, and the decimal mark that it met."""
        from kaiki.data import arrow

        if kind is Kind.DATE:
            return arrow.plain_dates(text, self._rules.na), None
        mark = self.mark()
        return arrow.plain_numbers(text, mark, self._rules.na), mark if mark and arrow.holds(text, mark) else None

    def _tidied(self, cells: Cells, kind: Kind, locate: Locate) -> NDArray[np.float64]:
        """Parse each distinct cell, find the convention that fits them all, and read them by it."""
        codes, values = distinct(cells)

        def fail(code: int, problem: str) -> NoReturn:
            raise self._error(locate(_first(codes, code)), values[code], problem)

        def options(code: int, ways: Sequence[str]) -> set[Any]:
            if len(ways) < len(all_ways):
                ways = convention.narrow(ways, f"{quoted(str(values[code]))} in the same column")
            if not ways:
                fail(code, f"does not agree with {convention.because}. Write the whole column one way.")
            return {readings[code].values[way] for way in ways if way in convention.allowed}

        dates = kind is Kind.DATE
        read, all_ways = (read_date, DATE_ORDERS) if dates else (read_number, DECIMAL_MARKS)
        convention = self.style.orders if dates else self.style.decimals
        numbers = np.full(len(values) + 1, np.nan)  # the last is for the code -1
        readings: dict[int, Reading] = {}  # those that are still open
        units: dict[str, list[int]] = defaultdict(list)
        for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist():
            cell = values[code]
            if is_missing(cell) or (self._rules.na and tidy(as_text(cell)) in self._rules.na):
                continue
            reading = read(cell)
            if reading is None or not is_sign(reading.unit):
                fail(code, f"is not a {kind}. {self._remedy(cell, reading, kind)}")
            if not reading.values:
                fail(code, "ends in a dash, which may or may not be a minus. Remove it, or put it before the number.")
            readings[code] = reading
            units[reading.unit].append(code)
            if len(possible := options(code, list(reading.values))) == 1:
                numbers[code] = float(possible.pop())
                del readings[code]

        among_typed = self._table.handmade and float in map(type, values)
        for code, reading in readings.items():
            possible = options(code, list(reading.values))
            if len(possible) > 1:
                way = convention.remembered if dates else self._mark_for(reading, among_typed)
                if way is None or way not in convention.allowed:
                    fail(code, self._ambiguity(kind))
                possible = options(code, [way])
            numbers[code] = float(possible.pop())
        if not dates:
            numbers[np.isin(numbers, self._rules.na_numbers)] = np.nan
            self._check_units(units, numbers, fail)
            self.style.untidy = True
        return numbers.take(codes)

    def _mark_for(self, ambiguous: Reading, among_typed: bool = False) -> str | None:
        """A price is in doubt, and so is text that a spreadsheet did not take for a number like the others."""
        return self.mark(
            "." if "." in ambiguous.values["."] else ",", wary=among_typed or ambiguous.unit not in ("", "%")
        )

    def _ambiguity(self, kind: Kind) -> str:
        if kind is Kind.DATE:
            options = " or ".join(f"--dates {order}" for order in self.style.orders.allowed)
            return "reads as more than one date. " + self._advice(f"Pass {options}.", "Convert it to a date.")
        remedy = self._advice('Pass --decimal "." or --decimal ",".', "Convert the column to numbers.")
        return f"could have a decimal mark or a thousands separator. {remedy}"

    def _check_units(
        self, units: dict[str, list[int]], numbers: NDArray[Any], fail: Callable[[int, str], None]
    ) -> None:
        """A column has at most one sign. `units` gives the codes of the cells that have each."""
        bare, style = units.pop("", []), self.style
        for unit, codes in units.items():
            if style.sign not in ("", unit):
                fail(codes[0], f"is not in {style.sign} like the column's earlier cells. Convert them to one unit.")
            if unit == "%" and style.bare and not style.sign:
                fail(codes[0], "has a % sign, but the column's earlier numbers had none. Write them all one way.")
            style.sign = unit
            self._rules.note(f"The {unit} sign in {quoted(self.name)} was removed; values are not rescaled.")
        if style.sign == "%" and (fractions := _are_fractions(numbers[bare])).any():
            fail(bare[fractions.argmax()], _PERCENT_OR_FRACTION)
        style.bare = style.bare or bool((np.abs(numbers[bare]) > 0).any())

    def _error(self, where: str, cell: object, problem: str) -> DataError:
        return DataError(f"{where}, column {quoted(self.name)}: {quoted(as_text(cell).strip())} {problem}")

    def _remedy(self, cell: object, reading: Reading | None = None, kind: Kind = Kind.NUMBER) -> str:
        text = tidy(as_text(cell))
        if loose(text) == loose(self.name):
            return "The header is repeated here: delete this row."
        if kind is Kind.DATE and read_number(cell):
            return "Write it like 2024-03-01. If it is a spreadsheet's serial number, format the cell as a date."
        fix = "Remove the unit from the cells" if reading else "Fix the cell"
        if not reading and self._table.title and distinct(self.sample[:1])[1] == [cell]:
            fix += " (or delete the row, if it holds units)"
        mark = printable(text) if re.fullmatch(r"\w{1,30}", text) else quoted(text)
        missing = self._advice(f"pass --na {mark}", "put None")
        if self._rules.conventions is not None:  # the formula is already fixed
            return f"{fix}, or {missing} if it means missing."
        return f"{fix}, {missing} if it means missing, or write {self._as_categories} if the column holds categories."

    @property
    def _as_categories(self) -> str:
        return f"C({self.name})" if self.name.isidentifier() else f"C(`{printable(self.name)}`)"

    def _label(self, cell: Any, kind: Kind) -> str | None:
        if is_blank(cell):
            return None
        text = tidy(as_text(cell))
        if text in self._rules.na:
            return None
        if text.lower() in BOOLEANS:
            return text.lower()
        # A whole number may come as 4.0 from any program that holds it as a float, so that is 4 in text too.
        if isinstance(cell, str) and kind is Kind.TEXT and not _WHOLE_FLOAT.fullmatch(text):
            return text
        if is_missing(cell):
            return None if self.kind in (Kind.NUMBER, Kind.DATE) else text
        number = None if text.endswith((")", "-")) else read_number(cell)  # as labels, (1) and 1- are not -1
        if number and not number.unit and (value := self.value(number)) is not None:
            return None if float(value) in self._rules.na_numbers else as_label(value)
        date, orders = read_date(cell), self.style.orders
        if date is None or date.doubtful:
            return text
        days = {order: days for order, days in date.values.items() if order in orders.allowed}
        if orders.remembered in days:
            return as_iso(days[orders.remembered])
        return as_iso(days.popitem()[1]) if len(set(days.values())) == 1 else text

    def _check_na(self, labels: Sequence[str | None], where: Callable[[], str]) -> None:
        """NA is missing, unless the other labels suggest that it is a code like them."""
        others = {*labels, *(self._label(cell, Kind.TEXT) for cell in distinct(self.sample)[1])} - {None, "NA"}
        if others and all(_REGION_CODE.fullmatch(str(label)) for label in others):
            remedy = self._advice(
                "Pass --keep-na if it is a label, or --na NA if it means missing.",
                "Make the column categorical if it is a label, or put None if it means missing.",
            )
            example = quoted(min(map(str, others)))
            raise DataError(f'{where()}, column {quoted(self.name)}: "NA" stands among codes like {example}. {remedy}')
        remedy = self._advice(" (--keep-na makes it a label)", "")
        self._rules.note(f"NA in {quoted(self.name)} was read as missing{remedy}.")

    def _check_zeros(self, cells: Sequence[Any], labels: Sequence[str | None], where: Callable[[int], str]) -> None:
        """1.1 and 1.10, or 7 and 007, are equal as numbers but differ as codes."""
        for code, (cell, label) in enumerate(zip(cells, labels, strict=True)):
            if label and (digits := _CODE.fullmatch(tidy(as_text(cell)))):
                twin = self.style.spellings.setdefault(label, digits[1])
                if twin != digits[1] and twin.strip("0") == digits[1].strip("0"):
                    remedy = "Spell them alike if they are one category, or add a letter to the codes if they are two."
                    raise self._error(where(code), cell, f"is the same number as {quoted(twin)}. {remedy}")

    def _check_not_values(self, cells: Cells, names: Sequence[str], locate: Locate) -> None:
        """Text may be values in an unknown spelling, or those of a sorted table that begins with its stray words."""
        if not self._has_values and (example := look_like_values(names)):
            self._has_values = True
            date = read_date(example)
            remedy = "pass --dates" if date and self._table.title else "write them like 1234.5 or 2024-03-01"
            self._rules.note(
                f"{quoted(self.name)} was read as categories, but cells such as {quoted(example)} look like numbers or"
                f" dates. If they are, {remedy}; if not, write {self._as_categories}."
            )
        if len(names) > 20 and self._begins_with_few_words and column_kind(cells, self._rules.na) is Kind.NUMBER:
            word = next(cell for cell in distinct(self.sample)[1] if cell_kind(cell) is Kind.TEXT)
            where = f"{locate(len(cells) - 1)}, column {quoted(self.name)}"
            raise DataError(
                f"{where}: the column holds numbers here, but begins with {quoted(str(word))}. {self._remedy(word)}"
            )

    @cached_property
    def _begins_with_few_words(self) -> bool:
        return self.kind is Kind.TEXT and len(distinct(self.sample)[1]) <= 5

    def _note_lookalikes(self, names: Sequence[str]) -> None:
        seen: dict[str, str] = {}
        for name in names:
            twin = seen.setdefault(name.casefold().rstrip("."), name)
            if twin != name and len(name) > 2 and not self._has_lookalikes:  # a and A are often meant to differ
                self._rules.note(f"{quoted(twin)} and {quoted(name)} in {quoted(self.name)} are two different labels.")
                self._has_lookalikes = True

    def _advice(self, for_file: str, for_memory: str) -> str:
        return for_file if self._table.title else for_memory


def _are_fractions(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values != 0) & (np.abs(values) < 1))


def _first(codes: NDArray[Any], code: int) -> int:
    return int(np.argmax(codes == code))
