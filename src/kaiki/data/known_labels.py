"""Labels for a column with very many levels, which cost a batch nothing for those already met."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kaiki.data.cells.arrays import is_arrow, typed
from kaiki.data.label_coder import LabelCoder
from kaiki.data.raw import Cells, Locate
from kaiki.data.table import Labels
from kaiki.numerics.arrays import Ints

if TYPE_CHECKING:
    from kaiki.data.cells.numbering import Numbering

ReadLabels: TypeAlias = Callable[[Cells, Locate], Labels]

# Cells are looked up once this many labels have been read one batch at a time, or in a batch of
# this many cells. Less work would not repay loading Numba.
_MANY_LABELS = 100_000
_MANY_CELLS = 2**19


class KnownLabels:
    """The label of each distinct cell that a column has shown, in all its files and passes.

    Its `Labels` share one list of names, to which later batches only add.
    """

    def __init__(self) -> None:
        self.labels_read = 0  # without a look-up, counted again in each batch that has them
        self._holds_for: object = None  # the type and the ways that the cells were read under
        self._numbering: Numbering | None = None  # of the distinct cells
        self._coder = LabelCoder()  # of the labels, which cells may share
        self._codes: Ints = np.empty(0, np.int32)  # of each numbered cell's label
        self._are_numbers_codes = False  # as usually, where each cell has a label to itself

    def look_up(
        self, cells: Cells, locate: Locate, read_new: ReadLabels, ways: object
    ) -> Labels | None:
        """Return the cells' labels, or None if they are too few or cannot be numbered.

        read_new: reads distinct cells that have not been met.
        ways: whatever else a cell's label depends on. If it changes, all cells are read again.
        """
        if self.labels_read < _MANY_LABELS and len(cells) < _MANY_CELLS:
            return None
        from kaiki.data.cells.numbering import as_plain_array

        cells = as_plain_array(cells)
        if not (is_arrow(cells) and cells.null_count):
            codes = self._find_codes(cells, locate, read_new, ways)
            return None if codes is None else Labels(codes, self._coder.names, is_running=True)

        rows = np.flatnonzero(np.asarray(typed(cells.is_valid())))
        present = self._find_codes(cells.drop_null(), _among(rows, locate), read_new, ways)
        if present is None:
            return None
        codes = np.full(len(cells), -1, np.int32)
        codes[rows] = present
        return Labels(codes, self._coder.names, is_running=True)

    def _find_codes(
        self, cells: Cells, locate: Locate, read_new: ReadLabels, ways: object
    ) -> Ints | None:
        from kaiki.data.cells.numbering import start_numbering

        if not len(cells):
            return None
        if is_arrow(cells) and str(cells.type).startswith(("int", "uint", "double")):
            cells = typed(cells)
        holds_for = (str(cells.type if is_arrow(cells) else getattr(cells, "dtype", "")), ways)
        numbering = self._numbering
        found = numbering.number(cells) if numbering and holds_for == self._holds_for else None
        if found is None:
            numbering = start_numbering(cells)
            found = numbering.number(cells) if numbering else None
            if found is None:
                return None
            self._holds_for = holds_for
            self._codes = self._codes[:0]

        numbers, new_rows = found
        self._numbering = None  # until the new cells are read, since a bad one raises an error
        if len(new_rows):
            labels = read_new(_take(cells, new_rows), _among(new_rows, locate))
            self._codes = np.append(self._codes, self._coder.recode(labels).codes.astype(np.int32))
            self._are_numbers_codes = np.array_equal(self._codes, np.arange(len(self._codes)))
        self._numbering = numbering
        if self._are_numbers_codes:
            return numbers
        return self._codes.take(numbers, mode="wrap")  # quicker than a check of the bounds


def _among(rows: Ints, locate: Locate) -> Locate:
    return lambda row: locate(int(rows[row]))


def _take(cells: Cells, rows: Ints) -> Any:
    if not is_arrow(cells):
        return cells[rows]
    import pyarrow as pa

    # Unlike `pa.array`, this does not import pandas.
    buffers = [None, pa.py_buffer(rows.astype(np.int64))]
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), buffers))
