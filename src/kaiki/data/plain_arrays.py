"""The arrays of `fit(X, y)` and `predict(X)`, where they hold numbers that need no reading.

Opening and judging them as any table would take a fifth of a small fit's time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.data.cells.arrays import is_ready
from kaiki.data.memory import column_names
from kaiki.data.number_arrays import NumberArray
from kaiki.data.source import open_source
from kaiki.data.table import Batch, Column, Kind, Source
from kaiki.numerics.arrays import any_of


def are_plain_arrays(data: Any, extra: Mapping[str, Any]) -> bool:
    """Whether these are a matrix and columns of its length, and none begins with a gap."""
    if not (is_ready(data) and data.ndim == 2 and data.size):
        return False
    for values in extra.values():
        if not (is_ready(values) and values.shape == data.shape[:1]) or values[0] != values[0]:
            return False
    return not any_of(np.isnan(data[0]))


class PlainArrays(NumberArray):
    """A `Source` that answers the usual questions. For any other it opens the usual source."""

    def __init__(self, data: Any, extra: Mapping[str, Any]) -> None:
        self._data = data
        self._extra = extra
        self._columns = {**dict(zip(column_names(data.shape[1]), data.T, strict=True)), **extra}
        self.names = list(self._columns)

    @cached_property
    def _table(self) -> Source:
        return open_source(self._data, extra=self._extra)

    @property
    def notes(self) -> Sequence[str]:
        return self._table.notes if "_table" in vars(self) else ()

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        return self._table.conventions if "_table" in vars(self) else {}

    def find(self, name: str) -> str:
        return name if name in self._columns else self._table.find(name)

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER if name in self._columns else self._table.kind(name)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        own = self._columns
        numbers = {name: own[name] for name, kind in columns if kind is Kind.NUMBER and name in own}
        if keep_cells or len(numbers) < len(columns):
            yield from self._table.batches(columns, keep_cells=keep_cells, fitting=fitting)
        else:
            yield Batch(len(self._data), numbers, {}, lambda row: f"row {row + 1}", progress=1.0)
