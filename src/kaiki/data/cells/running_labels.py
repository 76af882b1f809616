"""Labels for a column with very many levels, which cost a batch nothing for those already met."""

from __future__ import annotations

from typing import Any

import numpy as np

from kaiki.data.cells.arrays import is_arrow, typed
from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.labels import LabelReader
from kaiki.data.known_labels import KnownLabels
from kaiki.data.raw import Cells, Locate
from kaiki.data.table import Labels
from kaiki.numerics.arrays import Ints

# Compiled code takes over once the plain reader has spelled this many labels, or for a batch of
# this many cells. Less work would not repay loading Numba.
_MANY_LABELS = 100_000
_MANY_CELLS = 2**19


class RunningLabelReader:
    """Its `Labels` may share one list of names, to which later batches only add."""

    def __init__(self, reader: LabelReader, column: ColumnReader, known: KnownLabels) -> None:
        self._reader = reader
        self._style = column.style
        self._known = known

    def read(self, cells: Cells, locate: Locate) -> Labels:
        known = self._known
        if known.labels_spelled >= _MANY_LABELS or len(cells) >= _MANY_CELLS:
            codes = self._look_up(cells, locate)
            if codes is not None:
                return Labels(codes, known.coder.names, is_running=True)
        labels = self._reader.read(cells, locate)
        known.labels_spelled += len(labels.names)
        return labels

    def _look_up(self, cells: Cells, locate: Locate) -> Ints | None:
        """Return each cell's code, or None if cells of this type cannot be numbered."""
        from kaiki.data.cells.numbering import Keys, Numbering, as_plain_array

        cells = as_plain_array(cells)
        if is_arrow(cells) and cells.null_count:
            return self._look_up_around_nulls(cells, locate)
        keys = Keys.of(cells) if len(cells) else None
        if keys is None:
            return None

        known = self._known
        kind = str(cells.type if is_arrow(cells) else cells.dtype)
        holds_for = (kind, self._style.decimals.allowed, self._style.orders.allowed)
        numbering = known.numbering
        if numbering is None or holds_for != known.holds_for or keys.width > numbering.width:
            numbering = Numbering(keys.width)
            known.holds_for = holds_for
            known.codes = known.codes[:0]

        known.numbering = None  # until the new cells are read, since a bad one raises an error
        numbers, new_rows = numbering.number(keys)
        if len(new_rows):
            self._add(_take(cells, new_rows), lambda row: locate(int(new_rows[row])))
        known.numbering = numbering
        if known.are_numbers_codes:
            return numbers
        return known.codes.take(numbers, mode="wrap")  # quicker than a check of the bounds

    def _add(self, cells: Cells, locate: Locate) -> None:
        """Read the labels of some distinct cells, which have just been given the next numbers."""
        labels = self._reader.read(cells, locate)
        self._reader.forget_values()
        if len(labels.names) == len(cells):  # each has its own label, so keep them in its order
            names = [labels.names[code] for code in labels.codes.tolist()]
            labels = Labels(np.arange(len(cells)), names)
        known = self._known
        known.codes = np.append(known.codes, known.coder.recode(labels).codes.astype(np.int32))
        known.are_numbers_codes = np.array_equal(known.codes, np.arange(len(known.codes)))

    def _look_up_around_nulls(self, cells: Any, locate: Locate) -> Ints | None:
        rows = np.flatnonzero(np.asarray(typed(cells.is_valid())))
        found = self._look_up(cells.drop_null(), lambda row: locate(int(rows[row])))
        if found is None:
            return None
        codes: Ints = np.full(len(cells), -1, np.int32)
        codes[rows] = found
        return codes


def _take(cells: Cells, rows: Ints) -> Cells:
    if not is_arrow(cells):
        return cells[rows]
    import pyarrow as pa

    # Unlike `pa.array`, this does not import pandas.
    buffers = [None, pa.py_buffer(rows.astype(np.int64))]
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), buffers))
