"""What is known of one column, and how a message speaks of it. Its cells are read by `numbers` or `labels`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.data.cells import distinct, stored_as
from kaiki.data.judge import column_kind, decimal_clue
from kaiki.data.numerals import Reading, read_number
from kaiki.data.raw import SAMPLE_ROWS, RawTable, Request
from kaiki.data.spelling import as_text, is_missing, loose, tidy
from kaiki.data.style import ZONED, ZONELESS, Rules
from kaiki.data.table import Kind
from kaiki.errors import DataError, printable, quoted

_NEEDS_NUMBERS = "A target, a weight or arithmetic needs numbers; the target is the last column unless you name one."


class ColumnReader:
    """One column of one table. `table_mark` gives the decimal mark that the table's other columns show."""

    def __init__(
        self, name: str, table: RawTable, index: int, rules: Rules, table_mark: Callable[[], str | None]
    ) -> None:
        self.name, self.sample, self.style = name, table.sample(index), rules.style(name)
        self.table, self._index, self.rules, self._table_mark = table, index, rules, table_mark

    @cached_property
    def kind(self) -> Kind | None:
        """None if the first cells are all missing."""
        return column_kind(self.sample, self.rules.na, dated=self.rules.dates is not None)

    @cached_property
    def stored(self) -> str | None:
        return stored_as(self.sample)

    def look_further(self) -> None:
        """Take the sample from where the values begin, in a column that starts with none."""
        for chunk in self.table.chunks(Request([self._index])):
            cells = chunk.columns[self._index]
            codes, values = distinct(cells)
            filled = [not is_missing(cell, self.rules.na) for cell in values]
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
        decimals, sep = self.style.decimals, self.table.sep
        if (
            shown := decimals.settled
            or self.clue
            or self.rules.remembered(self.name).get("apart")
            or self._table_mark()
        ):
            return shown
        if decimals.remembered:
            return None if decimals.remembered == sep and len(self.table.header) > 1 else decimals.remembered
        if seen == ",":
            return "." if sep == "," else None
        # Semicolons are used where the comma is the decimal mark.
        return None if sep == ";" or wary else "."

    def value(self, number: Reading) -> Any:
        """One number by itself, or None if the column's decimal mark does not settle it."""
        values = set(number.values.values())
        return number.values.get(self.mark_for(number) or "") if len(values) > 1 else next(iter(values), None)

    def mark_for(self, ambiguous: Reading, among_typed: bool = False) -> str | None:
        """A price is in doubt, and so is text that a spreadsheet did not take for a number like the others."""
        return self.mark(
            "." if "." in ambiguous.values["."] else ",", wary=among_typed or ambiguous.unit not in ("", "%")
        )

    def take_zone(self, zoned: bool, where: Callable[[], str]) -> None:
        """Note a time. In all of a model's tables, a column's times have a zone or none has."""
        unit = ZONED if zoned else ZONELESS
        if self.style.sign not in ("", unit):
            fitted = "zone" in self.rules.remembered(self.name)
            others = "the times that were fitted" if fitted else "earlier times in the column"
            this, those = ("a zone", "none") if zoned else ("no zone", "one")
            raise DataError(
                f"{where()}, column {quoted(self.name)}: this time has {this}, but {others} have "
                f"{those}. Give a zone to all of them, as in 2024-03-01 09:00+09:00, or to none."
            )
        self.style.sign = unit

    def error(self, where: str, cell: object, problem: str) -> DataError:
        """`problem` goes on from the cell, as in "is not a number"."""
        return DataError(f"{where}, column {quoted(self.name)}: {quoted(as_text(cell).strip())} {problem}")

    def remedy(self, cell: object, reading: Reading | None = None, kind: Kind = Kind.NUMBER) -> str:
        """What to do about a cell that is not of its column's kind."""
        text = tidy(as_text(cell))
        if loose(text) == loose(self.name):
            return "The header is repeated here: delete this row."
        if kind is Kind.DATE and read_number(cell):
            return "Write it like 2024-03-01. If it is a spreadsheet's serial number, format the cell as a date."
        fix = "Remove the unit from the cells" if reading else "Fix the cell"
        if not reading and self.table.title and distinct(self.sample[:1])[1] == [cell]:
            fix += " (or delete the row, if it holds units)"
        mark = printable(text) if re.fullmatch(r"\w{1,30}", text) else quoted(text)
        missing = self.advice(f"pass --na {mark}", "put None")
        if self.rules.conventions is not None:  # the formula is already fixed
            return f"{fix}, or {missing} if it means missing."
        if self.kind is Kind.TEXT:  # which would be a category if it were a term
            return f"{fix}, or {missing} if it means missing. {_NEEDS_NUMBERS}"
        return f"{fix}, {missing} if it means missing, or write {self.as_categories} if the column holds categories."

    @property
    def as_categories(self) -> str:
        return f"C({self.name})" if self.name.isidentifier() else f"C(`{printable(self.name)}`)"

    def advice(self, for_file: str, for_memory: str) -> str:
        return for_file if self.table.title else for_memory
