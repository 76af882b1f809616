"""Labels for a column with very many levels, which cost a batch nothing for those already met."""

from __future__ import annotations

from typing import Any

import numpy as np

from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.labels import LabelReader
from kaiki.data.known_labels import KnownLabels
from kaiki.data.raw import Cells, Locate
from kaiki.data.table import Labels

_MANY_LABELS = 2_000  # in one batch. With fewer, spelling them out in Python takes no time
# Arrow hashes all the known values for each batch, which a short batch does not repay.
_MOST_VALUES_PER_CELL = 16


class RunningLabelReader:
    """Its `Labels` may share one list of names, to which later batches only add."""

    def __init__(self, reader: LabelReader, column: ColumnReader, known: KnownLabels) -> None:
        self._reader = reader
        self._style = column.style
        self._known = known

    def read(self, cells: Cells, locate: Locate) -> Labels:
        is_long = len(cells) * _MOST_VALUES_PER_CELL > len(self._known.codes)
        if self._known.are_many and is_long and type(cells).__module__.startswith("pyarrow"):
            from kaiki.data.arrow import whole

            if str(cells.type) in ("string", "large_string", "int32", "int64"):
                return self._look_up(whole(cells), locate)
        labels = self._reader.read(cells, locate)
        self._known.are_many |= len(labels.names) > _MANY_LABELS
        return labels

    def _look_up(self, cells: Any, locate: Locate) -> Labels:
        import pyarrow as pa
        import pyarrow.compute as pc

        holds_for = (cells.type, self._style.decimals.allowed, self._style.orders.allowed)
        if holds_for != self._known.holds_for:
            self._known.holds_for = holds_for
            self._known.values = pa.nulls(0, cells.type)
            self._known.codes = self._known.codes[:0]

        found = pc.index_in(cells, value_set=self._known.values)
        positions = _to_numpy(found)
        if found.null_count:
            is_new = found.is_null()
            new_rows = np.flatnonzero(_to_numpy(is_new.cast(pa.int32())))
            new = cells.filter(is_new).dictionary_encode(null_encoding="encode")
            which = _to_numpy(new.indices)
            positions[new_rows] = len(self._known.codes) + which
            self._add(new.dictionary, lambda i: locate(int(new_rows[np.argmax(which == i)])))
        pa.default_memory_pool().release_unused()  # or it keeps many of those hash tables
        return Labels(self._known.codes[positions], self._known.names, is_running=True)

    def _add(self, values: Any, locate: Locate) -> None:
        import pyarrow as pa

        labels = self._reader.read(values, locate)
        self._reader.forget_values()
        code_of = self._known.code_of
        unseen = [name for name in labels.names if name not in code_of]
        code_of.update(zip(unseen, range(len(code_of), len(code_of) + len(unseen)), strict=True))
        self._known.names += unseen
        codes = np.array([*map(code_of.__getitem__, labels.names), -1], np.int32)
        self._known.codes = np.append(self._known.codes, codes[labels.codes])
        self._known.values = pa.concat_arrays([self._known.values, values])


def _to_numpy(numbers: Any) -> Any:
    """Return a copy of an Arrow array of int32, with any number for a null."""
    return np.frombuffer(numbers.buffers()[1], np.int32, len(numbers)).copy()
