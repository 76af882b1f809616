"""The dates in a pandas frame's index, which is no column but shows the order of the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from kaiki.data import Batch, Column, Source
from kaiki.data.grammar.dates import as_days
from kaiki.data.spelling import free_name
from kaiki.data.table import Wrapper
from kaiki.data.tables import Tables


class WithIndexDates(Wrapper):
    """Its batches also give the columns that `dates` names, which are not among its `names`."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.dates: dict[str, NDArray[Any]] = {}  # as datetime64, in UTC if they have a zone
        index = inner.first.table.frame_index if isinstance(inner, Tables) else None
        for level in range(0 if index is None else index.nlevels):
            values = index.get_level_values(level)
            if hasattr(values, "to_timestamp"):  # periods
                values = values.to_timestamp()
            if values.dtype.kind == "M":
                name = "index" if values.name is None else str(values.name)
                name = free_name(name, [*inner.names, *self.dates])
                self.dates[name] = values.to_numpy(f"datetime64[{getattr(values, 'unit', 'us')}]")

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        own = [column for column in columns if column.name not in self.dates]
        asked = [name for name, _ in columns if name in self.dates]
        start = 0
        for batch in self.inner.batches(own, keep_cells=keep_cells, fitting=fitting):
            rows = slice(start, start + batch.size)
            days = {name: as_days(self.dates[name][rows]) for name in asked}
            yield replace(batch, numbers={**batch.numbers, **days})
            start = rows.stop
