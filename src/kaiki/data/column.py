"""Reads one column's cells as numbers, dates or labels. Every source goes through here."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells import distinct, is_arrow_text, is_categorical, typed
from kaiki.data.dates import DATE_ORDERS, as_days, as_iso, read_date
from kaiki.data.judge import cell_kind, column_kind, decimal_clue
from kaiki.data.numerals import BOOLEANS, DECIMAL_MARKS, Reading, as_label, is_sign, read_number
from kaiki.data.raw import Cells, Locate
from kaiki.data.spelling import is_blank, is_missing, loose, tidy
from kaiki.data.table import Kind, Labels
from kaiki.errors import DataError, printable, quoted

_REGION_CODE = re.compile("[A-Z]{2}")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0+")


@dataclass(frozen=True)
class Rules:
    """The user's options for cells, and what all the files of one table must share."""

    na: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    keep_na: bool = False
    units: dict[str, str] = field(default_factory=dict)  # each column's percent or currency sign
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set

    def note(self, *notes: str) -> None:
        self.notes.update(dict.fromkeys(notes))

    @cached_property
    def na_numbers(self) -> list[float]:
        """The marks that are numbers, so that --na -999 also covers -999.0 and typed columns."""
        numbers = filter(None, map(read_number, self.na))
        return [float(n.values.get(self.decimal or ".", "nan")) for n in numbers if not n.unit]


@dataclass
class Convention:
    """The ways to read a column that its cells have not yet ruled out: decimal marks, or orders of a date."""

    allowed: Sequence[str]
    because: str = ""  # the cell or option that ruled out the others

    @property
    def settled(self) -> str | None:
        return self.allowed[0] if len(self.allowed) == 1 else None

    def narrow(self, reading: Reading, cell: object) -> set[Any]:
        """Rule out the ways that cannot read a cell, and give its values under the rest. Empty if none can."""
        allowed = [way for way in self.allowed if way in reading.values]
        if 0 < len(allowed) < len(self.allowed):
            self.allowed, self.because = allowed, f"{quoted(str(cell))} in the same column"
        return {reading.values[way] for way in allowed}


class ColumnReader:
    """One column of one table. It remembers what earlier chunks have shown."""

    def __init__(
        self, name: str, sample: Cells, rules: Rules, assume_decimal: Callable[[str], str | None], in_file: bool
    ) -> None:
        self.name, self.sample, self._rules = name, sample, rules
        self._assume_decimal, self._in_file = assume_decimal, in_file
        self._orders = Convention([rules.dates], f"--dates {rules.dates}") if rules.dates else Convention(DATE_ORDERS)
        self._has_lookalikes = False

    @cached_property
    def kind(self) -> Kind | None:
        """None if the first cells are all missing."""
        return column_kind(self.sample, self._rules.na)

    @cached_property
    def decimals(self) -> Convention:
        if self._rules.decimal:
            return Convention([self._rules.decimal], f'--decimal "{self._rules.decimal}"')
        clue = decimal_clue(self.sample)
        return Convention([clue], f'the decimal mark "{clue}" in its first rows') if clue else Convention(DECIMAL_MARKS)

    def numbers(self, cells: Cells, kind: Kind, locate: Locate) -> NDArray[Any]:
        """Cells as NUMBER or DATE. Tidying runs only where their type or a plain cast does not give that."""
        values = self._plain(cells, kind) if is_arrow_text(cells) else typed(cells)
        if values is None or (values.dtype.kind == "M") != (kind is Kind.DATE):
            values = self._tidied(cells, kind, locate)
        elif kind is Kind.DATE:
            values = as_days(values)
        if kind is Kind.NUMBER and self._rules.na_numbers:
            return np.where(np.isin(values, self._rules.na_numbers), np.nan, values)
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
        if fitting and kind is Kind.TEXT and len(names) > 20:
            self._check_not_numbers(cells, locate)
        if len(names) == len(labels):
            return Labels(codes, names)
        numbering: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return Labels(np.array([*(numbering.get(label, -1) for label in labels), -1], np.int32)[codes], names)

    def value(self, number: Reading) -> Any:
        """One number by itself, or None if the column's decimal mark does not settle it."""
        values = set(number.values.values())
        return values.pop() if len(values) == 1 else number.values.get(self._mark_for(number) or "")

    def _plain(self, text: Cells, kind: Kind) -> NDArray[Any] | None:
        from kaiki.data import arrow

        if kind is Kind.DATE:
            return arrow.plain_dates(text, self._rules.na)
        return arrow.plain_numbers(text, self.decimals.settled or self._assume_decimal("."), self._rules.na)

    def _tidied(self, cells: Cells, kind: Kind, locate: Locate) -> NDArray[np.float64]:
        """Parse each distinct cell, find the convention that fits them all, and read them by it."""
        codes, values = distinct(cells)

        def fail(code: int, problem: str) -> NoReturn:
            where = f"{locate(_first(codes, code))}, column {quoted(self.name)}"
            raise DataError(f"{where}: {quoted(str(values[code]).strip())} {problem}")

        read, convention = (read_date, self._orders) if kind is Kind.DATE else (read_number, self.decimals)
        numbers = np.full(len(values) + 1, np.nan)  # the last is for the code -1
        ambiguous: dict[int, Reading] = {}
        units: dict[str, list[int]] = defaultdict(list)
        for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist():
            cell = values[code]
            if is_missing(cell) or (self._rules.na and tidy(str(cell)) in self._rules.na):
                continue
            reading = read(cell)
            if reading is None or not is_sign(reading.unit):
                fail(code, f"is not a {kind}. {self._remedy(cell, reading)}")
            possible = convention.narrow(reading, cell)
            if not possible:
                fail(code, f"does not agree with {convention.because}. Write the whole column one way.")
            if len(possible) > 1:
                ambiguous[code] = reading
            numbers[code] = float(possible.pop())
            units[reading.unit].append(code)

        for code, reading in ambiguous.items():
            possible = convention.narrow(reading, values[code])
            if len(possible) > 1 and kind is Kind.DATE:
                options = " or ".join(f"--dates {order}" for order in convention.allowed)
                fail(code, "reads as more than one date. " + self._advice(f"Pass {options}.", "Convert it to a date."))
            if len(possible) > 1:
                mark = self._mark_for(reading)
                if mark is None:
                    remedy = self._advice('Pass --decimal "." or --decimal ",".', "Convert the column to numbers.")
                    fail(code, f"could have a decimal mark or a thousands separator. {remedy}")
                possible = convention.narrow(Reading({mark: reading.values[mark]}), values[code])
            numbers[code] = float(possible.pop())
        self._check_units(units, numbers, fail)
        return numbers.take(codes)

    def _mark_for(self, ambiguous: Reading) -> str | None:
        return self.decimals.settled or self._assume_decimal("." if "." in ambiguous.values["."] else ",")

    def _check_units(
        self, units: dict[str, list[int]], numbers: NDArray[Any], fail: Callable[[int, str], None]
    ) -> None:
        """A column has at most one sign. `units` gives the codes of the cells that have each."""
        bare, key = units.pop("", []), loose(self.name)
        for unit, codes in units.items():
            if self._rules.units.setdefault(key, unit) != unit:
                fail(codes[0], f"is not in {self._rules.units[key]} like the cells above. Convert them to one unit.")
            self._rules.note(f"The {unit} sign in {quoted(self.name)} was removed; values are not rescaled.")
        for code in bare if "%" in units else ():
            if 0 < abs(numbers[code]) < 1:
                fail(code, "stands among percentages, and could be one or a fraction. Write the whole column one way.")

    def _remedy(self, cell: object, reading: Reading | None = None) -> str:
        text = tidy(str(cell))
        if loose(text) == loose(self.name):
            return "The header is repeated here: delete this row."
        fix = "Remove the unit from the cells" if reading else "Fix the cell"
        if not reading and self._in_file and distinct(self.sample[:1])[1] == [cell]:
            fix += " (or delete the row, if it holds units)"
        mark = printable(text) if re.fullmatch(r"\w{1,30}", text) else quoted(text)
        missing = self._advice(f"pass --na {mark}", "put None")
        name = self.name if self.name.isidentifier() else f"`{printable(self.name)}`"
        return f"{fix}, {missing} if it means missing, or write C({name}) if the column holds categories."

    def _label(self, cell: Any, kind: Kind) -> str | None:
        if is_blank(cell):
            return None
        text = tidy(str(cell))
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
        date = read_date(cell)
        days = {days for order, days in date.values.items() if order in self._orders.allowed} if date else set()
        return as_iso(days.pop()) if len(days) == 1 else text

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

    def _check_not_numbers(self, cells: Cells, locate: Locate) -> None:
        """A sorted table may begin with nothing but its stray words, and so be taken for text."""
        if self._begins_with_few_words and column_kind(cells, self._rules.na) is Kind.NUMBER:
            word = next(cell for cell in distinct(self.sample)[1] if cell_kind(cell) is Kind.TEXT)
            where = f"{locate(len(cells) - 1)}, column {quoted(self.name)}"
            raise DataError(
                f"{where}: the column holds numbers here, but begins with {quoted(str(word))}. {self._remedy(word)}"
            )

    @cached_property
    def _begins_with_few_words(self) -> bool:
        return self.kind is Kind.TEXT and not is_categorical(self.sample) and len(distinct(self.sample)[1]) <= 5

    def _note_lookalikes(self, names: Sequence[str]) -> None:
        seen: dict[str, str] = {}
        for name in names:
            twin = seen.setdefault(name.casefold().rstrip("."), name)
            if twin != name and len(name) > 2 and not self._has_lookalikes:  # a and A are often meant to differ
                self._rules.note(f"{quoted(twin)} and {quoted(name)} in {quoted(self.name)} are two different labels.")
                self._has_lookalikes = True

    def _advice(self, for_file: str, for_memory: str) -> str:
        return for_file if self._in_file else for_memory


def _first(codes: NDArray[Any], code: int) -> int:
    return int(np.argmax(codes == code))
