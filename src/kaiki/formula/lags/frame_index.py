"""The dates in a pandas frame's index, which is no column but shows the order of the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.cells.arrays import has_zone, typed
from kaiki.data.spelling import free_name
from kaiki.data.table import Wrapper
from kaiki.data.tables import Tables
from kaiki.formula.lags.order import find_dates


class WithIndexDates(Wrapper):
    """Its batches also have the `dates`, as clocks. They are not among its `names`."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.dates: dict[str, NDArray[Any]] = {}  # as datetime64, in UTC if they have a zone
        index: Any = inner.first.table.frame_index if isinstance(inner, Tables) else None
        for level in range(0 if index is None else index.nlevels):
            values = index.get_level_values(level)
            if hasattr(values, "to_timestamp"):  # periods
                values = values.to_timestamp()
            if values.dtype.kind == "M":
                name = "index" if values.name is None else str(values.name)
                name = free_name(name, [*inner.names, *self.dates])
                self.dates[name] = values.to_numpy(f"datetime64[{getattr(values, 'unit', 'us')}]")

    def date_columns(self) -> list[Column]:
        """Return how to read all the table's dates, in order to compare them.

        Times that are stored as such, with no zone, are read as they lie. Turning them into days
        would take as long as the fit.
        """
        columns = [Column(name, Kind.CLOCK) for name in self.dates]
        for name in find_dates(self.inner):
            columns.append(Column(name, Kind.CLOCK if self._is_stored_time(name) else Kind.DATE))
        return columns

    def _is_stored_time(self, name: str) -> bool:
        if not isinstance(self.inner, Tables):
            return False
        cells = self.inner.column(name).sample
        values = typed(cells)
        return values is not None and values.dtype.kind == "M" and not has_zone(cells)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        own = [column for column in columns if column.name not in self.dates]
        asked = [name for name, _ in columns if name in self.dates]
        start = 0
        for batch in self.inner.batches(own, keep_cells=keep_cells, fitting=fitting):
            rows = slice(start, start + batch.size)
            clocks = {name: self.dates[name][rows] for name in asked}
            yield replace(batch, clocks={**batch.clocks, **clocks})
            start = rows.stop
