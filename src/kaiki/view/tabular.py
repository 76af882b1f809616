"""What every small result shares: it prints, shows in a notebook, and gives an Arrow table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kaiki.errors import counted
from kaiki.view.html import notebook_table
from kaiki.view.layout import aligned, paragraphs

if TYPE_CHECKING:
    import pyarrow as pa


class Column(NamedTuple):
    name: str  # in the Arrow table
    heading: str  # in print
    values: Sequence[str] | np.typing.NDArray[Any]
    write: Callable[[int], str]  # the text of the value in one row


class Tabular:
    """A result that is a title, some columns and notes."""

    _most_rows_shown = 100

    def _title(self) -> str:
        raise NotImplementedError

    def _columns(self) -> list[Column]:
        raise NotImplementedError

    def _notes(self) -> Sequence[str]:
        return getattr(self, "notes", ())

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
        remarks = [f"Note: {note}" for note in self._notes()]
        if rest := row_count - len(shown):
            remarks.insert(0, f"And {counted(rest, 'more row')} (--format csv, or .table()).")
        return cells, remarks

    def __repr__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        cells, remarks = self._lay_out()
        return notebook_table(cells, before=[self._title()], after=remarks)
