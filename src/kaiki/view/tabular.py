"""What every small result shares: it prints, shows in a notebook, and gives an Arrow table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kaiki.errors import counted, printable
from kaiki.view.html import notebook_table
from kaiki.view.layout import aligned, number, paragraphs

if TYPE_CHECKING:
    import pyarrow as pa


class Column(NamedTuple):
    name: str  # in the Arrow table
    heading: str  # in print
    values: Sequence[str] | np.typing.NDArray[Any]
    write: Callable[[int], str]  # the text of the value in one row


def text_column(name: str, heading: str, values: Sequence[str]) -> Column:
    return Column(name, heading, values, lambda row: printable(values[row]))


def number_column(name: str, heading: str, values: Any, write: Callable[[float], str]) -> Column:
    """`values` is an array, or the one number of a table with one row."""
    array = np.atleast_1d(values)
    return Column(name, heading, array, lambda row: write(array[row]))


def rounded_column(name: str, heading: str, values: Any, digits: int) -> Column:
    return number_column(name, heading, values, lambda value: number(value, digits))


class Tabular:
    """A result that is a title, some columns and notes."""

    _most_rows_shown = 100

    def _title(self) -> str:
        raise NotImplementedError

    def _columns(self) -> list[Column]:
        raise NotImplementedError

    def table(self) -> pa.Table:
        """Return the rows as an Arrow table, with null for an undefined number."""
        import pyarrow as pa

        from kaiki.data.arrow import from_strings
        from kaiki.view.table import as_arrow

        columns = self._columns()
        arrays = [
            as_arrow(values) if isinstance(values, np.ndarray) else from_strings(values)
            for _, _, values, _ in columns
        ]
        return pa.Table.from_arrays(arrays, [column.name for column in columns])

    def describe(self, width: int = 100) -> str:
        """Prose is folded at `width`. The table never is."""
        cells, remarks = self._lay_out()
        sections = [paragraphs([self._title()], width), aligned(cells)]
        if remarks:
            sections.append(paragraphs(remarks, width))
        return "\n\n".join(sections)

    def _lay_out(self) -> tuple[list[list[str]], list[str]]:
        """Return the columns as text under their headings, and the sentences that follow them."""
        columns = self._columns()
        row_count = len(columns[0].values)
        shown = range(min(row_count, self._most_rows_shown))
        cells = [[column.heading, *map(column.write, shown)] for column in columns]
        remarks = [f"Note: {note}" for note in getattr(self, "notes", ())]
        if rest := row_count - len(shown):
            remarks.insert(0, f"And {counted(rest, 'more row')} (--format csv, or .table()).")
        return cells, remarks

    def __repr__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        cells, remarks = self._lay_out()
        return notebook_table(cells, before=[self._title()], after=remarks)
