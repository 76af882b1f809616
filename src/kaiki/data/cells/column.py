"""What is known of one column, and how a message speaks of it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from kaiki.data.cells.arrays import as_list, stored_as
from kaiki.data.cells.judge import column_kind, decimal_clue, find_first_value
from kaiki.data.grammar.dates import lacks_year
from kaiki.data.grammar.numbers import ParsedCell, read_number
from kaiki.data.inputs import PreviewEnded
from kaiki.data.raw import SAMPLE_ROWS, Cells, Locate, RawTable
from kaiki.data.spelling import as_text, loose, tidy
from kaiki.data.style import ZONED, ZONELESS, ReadingRules
from kaiki.data.table import Kind
from kaiki.errors import DataError, printable, quoted

_NEEDS_NUMBERS = (
    "A target, a weight or arithmetic needs numbers; the target is the last column unless you "
    "name one."
)


class CellError(DataError):
    """A cell that cannot be read."""

    row = 0  # its place in the chunk


class ColumnReader:
    """One column of one table. `table_mark` gives the decimal mark of the table's other columns."""

    def __init__(
        self,
        name: str,
        table: RawTable,
        index: int,
        rules: ReadingRules,
        table_mark: Callable[[], str | None],
    ) -> None:
        self.name = name
        self.table = table
        self.rules = rules
        self.sample = table.sample(index)
        self.style = rules.new_style(name)
        self._index = index
        self._table_mark = table_mark
        self._is_empty = False

    @cached_property
    def kind(self) -> Kind | None:
        """None if the first cells are all missing."""
        return column_kind(self.sample, self.rules.na, dated=self.rules.dates is not None)

    @cached_property
    def stored(self) -> str | None:
        return stored_as(self.sample)

    @cached_property
    def clue(self) -> str | None:
        """The decimal mark that the first cells show."""
        return decimal_clue(self.sample)

    def find_kind(self) -> Kind | None:
        """Judge the column. If its first cells are all missing, sample where its values begin."""
        if self.kind is None and self._first_values is not None:
            self.sample = self._first_values
            del self.kind
        return self.kind

    def is_empty(self) -> bool:
        """Whether the column has cells, and all of them are known to be missing."""
        for cells in (self.sample[:1], self.sample):
            if find_first_value(cells, self.rules.na) is not None:
                return False
        if self.table.surely_has_values(self._index):
            return False
        return self._first_values is None and self._is_empty

    def first_cells(self, count: int) -> list[Any]:
        """Give the first cells, even where the sample is only a type or one row."""
        if len(self.sample) and not self.table.live:
            return as_list(self.sample[:count])
        cells: list[Any] = []
        with suppress(PreviewEnded):
            for run in self.table.preview(self._index):
                cells += as_list(run[: count - len(cells)])
                if len(cells) == count:
                    break
        return cells

    @cached_property
    def _first_values(self) -> Cells | None:
        """A sample that begins at the first cell that is not missing."""
        live = self.table.live
        rows = 0
        with suppress(PreviewEnded):
            for cells in self.table.preview(self._index):
                # On a pipe the rows above are waiting, so the search is short.
                start = find_first_value(
                    cells[: SAMPLE_ROWS - rows] if live else cells, self.rules.na
                )
                if start is not None:
                    return cells[start : start + (1 if live else SAMPLE_ROWS)]
                rows += len(cells)
                if live and rows >= SAMPLE_ROWS:
                    return None
            self._is_empty = rows > 0
        return None

    def decimal_mark(self, seen: str = ".", *, wary: bool = False) -> str | None:
        """Choose the decimal mark for a cell that does not tell, or None if nothing settles it.

        seen: the mark in the cell, as 2.104 has ".".
        wary: whether the cell is of a sort that seldom has three decimals.
        """
        decimals = self.style.decimals
        sep = self.table.sep
        shown = (
            decimals.settled
            or self.clue
            or self.rules.remembered(self.name).get("apart")
            or self._table_mark()
        )
        if shown:
            return shown
        if decimals.remembered:
            is_separator = decimals.remembered == sep and len(self.table.header) > 1
            return None if is_separator else decimals.remembered
        if seen == ",":
            return "." if sep == "," else None
        # Semicolons are used where the comma is the decimal mark.
        return None if sep == ";" or wary else "."

    def decimal_mark_for(self, ambiguous: ParsedCell, *, among_typed: bool = False) -> str | None:
        """A price is in doubt, and so is text that a spreadsheet did not take for a number."""
        seen = "." if "." in ambiguous.values["."] else ","
        return self.decimal_mark(seen, wary=among_typed or ambiguous.unit not in ("", "%"))

    def value(self, number: ParsedCell) -> Any:
        """Read one number by itself. None if the column's decimal mark does not settle it."""
        values = set(number.values.values())
        if len(values) > 1:
            return number.values.get(self.decimal_mark_for(number) or "")
        return next(iter(values), None)

    def take_zone(self, zoned: bool, locate: Locate, find_row: Callable[[], int]) -> None:
        """Note a time. In all of a model's tables, a column's times have a zone or none has."""
        unit = ZONED if zoned else ZONELESS
        if self.style.sign not in ("", unit):
            fitted = "zone" in self.rules.remembered(self.name)
            others = "the times that were fitted" if fitted else "earlier times in the column"
            raise self.error_at(
                locate,
                find_row(),
                f"this time has {'a' if zoned else 'no'} zone, but {others} have "
                f"{'none' if zoned else 'one'}. Give a zone to all of them, as in "
                "2024-03-01 09:00+09:00, or to none.",
            )
        self.style.sign = unit

    def error_at(self, locate: Locate, row: int, problem: str) -> CellError:
        error = CellError(f"{locate(row)}, column {quoted(self.name)}: {problem}")
        error.row = row
        return error

    def cell_error(self, locate: Locate, row: int, cell: object, problem: str) -> CellError:
        """`problem` goes on from the cell, as in "is not a number"."""
        return self.error_at(locate, row, f"{quoted(as_text(cell).strip())} {problem}")

    def remedy(self, cell: object, kind: Kind = Kind.NUMBER, *, has_unit: bool = False) -> str:
        """Say what to do about a cell that is not of its column's kind."""
        text = tidy(as_text(cell))
        option = self.rules.option
        if loose(text) == loose(self.name):
            choose = f", or read one table with {option('lines')}" if self.table.handmade else ""
            return f"The header is repeated here: delete this row{choose}."
        if lacks_year(cell):
            return (
                "It has no year: write it like 2024-04-01, or write "
                f"{self.as_categories} if the column holds categories."
            )
        if kind is Kind.DATE and read_number(cell):
            return (
                "Write it like 2024-03-01. If it is a spreadsheet's serial number, format the "
                "cell as a date."
            )

        fix = "Remove the unit from the cells" if has_unit else "Fix the cell"
        if not has_unit and self.table.handmade and as_list(self.sample[:1]) == [cell]:
            fix += " (or delete the row, if it holds units)"
        as_missing = self.advice(for_file=f"pass {option('na', text)}", for_memory="put None")
        if self.rules.conventions is not None:  # the formula is already fixed
            return f"{fix}, or {as_missing} if it means missing."
        if self.kind is Kind.TEXT:  # which would be a category if it were a term
            return f"{fix}, or {as_missing} if it means missing. {_NEEDS_NUMBERS}"
        return (
            f"{fix}, {as_missing} if it means missing, or write {self.as_categories} if the column "
            "holds categories."
        )

    @property
    def as_categories(self) -> str:
        return f"C({self.name})" if self.name.isidentifier() else f"C(`{printable(self.name)}`)"

    def advice(self, *, for_file: str, for_memory: str) -> str:
        return for_file if self.table.title else for_memory
