"""A sparse matrix or a very wide array, whose rows are read whole and not column by column."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.data.number_arrays import NumberArray
from kaiki.data.source import open_source
from kaiki.data.table import Batch, Column, EmptyTableError, Kind, Source
from kaiki.errors import DataError, counted, quoted

_BATCH_CELLS = 2**21  # of a dense array, which take 16 MB
_REAL_KINDS = "biuf"  # NumPy's booleans, integers and floats
_COLUMN_NAME = re.compile(r"x\d*")


def is_matrix(data: Any, wide: int) -> bool:
    """Whether this is sparse, or an array of numbers with at least `wide` columns."""
    if isinstance(data, np.ndarray):
        return (
            type(data) is not np.ma.MaskedArray
            and data.ndim == 2
            and data.shape[1] >= wide
            and data.dtype.kind in _REAL_KINDS
        )
    return hasattr(type(data), "tocsr") and data.ndim == 2


def as_matrix(columns: Any) -> Any:
    """Convert p columns of n numbers to an (n, p) matrix in CSR form."""
    from scipy import sparse

    return sparse.csr_array(np.asarray(columns, np.float64).T)


class Matrix(NumberArray):
    """A `Source`. Asked only for the `extra` columns, it gives the rows as `Batch.matrix`.

    Asked for any of its own, it is a table like any other, and is made dense a few rows at a time.
    """

    def __init__(self, matrix: Any, extra: Mapping[str, Any], **options: Any) -> None:
        """The options are those of `open_source`."""
        self.is_sparse = not isinstance(matrix, np.ndarray)
        self.width = matrix.shape[1]
        self._options = options
        if matrix.dtype.kind not in _REAL_KINDS:
            raise DataError(
                f"The table holds values of type {matrix.dtype}. Only real numbers can be fitted."
            )
        if self.is_sparse:
            matrix = matrix.tocsr()
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
        self._matrix = matrix
        conventions = options.get("conventions")
        if conventions is None:  # a fit must not give y the name of one of the columns
            extra = {_avoid_column_names(name): values for name, values in extra.items()}
        self.extra = extra
        self.beside = open_source(extra, conventions=conventions) if extra else None

    @property
    def values(self) -> Any:
        """The array, or the sparse matrix in CSR form."""
        return self._matrix

    @property
    def entries(self) -> int:
        """How many numbers it holds."""
        return int(self._matrix.size)

    @property
    def rows(self) -> int:
        return int(self._matrix.shape[0])

    @cached_property
    def _table(self) -> Source:
        return open_source(self._matrix, extra=self.extra, **self._options)

    @property
    def names(self) -> Sequence[str]:
        return self._table.names

    @property
    def notes(self) -> Sequence[str]:
        return self.beside.notes if self.beside else ()

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        return self.beside.conventions if self.beside else {}

    def find(self, name: str) -> str:
        return self._table.find(name)

    def kind(self, name: str) -> Kind:
        return self._table.kind(name)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        if any(name not in self.extra for name, _ in columns):
            yield from self._table.batches(columns, keep_cells=keep_cells, fitting=fitting)
            return
        if fitting and not self.rows:
            raise EmptyTableError("The table has no rows of data.")
        self._check_extra_lengths()
        start = 0
        for batch in self._extra_batches(columns):
            for part in self._split(batch):
                stop = start + part.size
                yield replace(part, matrix=self._slice_rows(start, stop), progress=stop / self.rows)
                start = stop

    def _check_extra_lengths(self) -> None:
        for name, values in self.extra.items():
            if np.shape(values)[:1] != (self.rows,):
                has = counted(len(values), "value") if np.ndim(values) else "one value"
                raise DataError(
                    f"{quoted(name)} has {has}, but the table has {counted(self.rows, 'row')}."
                )

    def _extra_batches(self, columns: Sequence[Column]) -> Iterable[Batch]:
        """Read the extra columns. With none to read, one empty batch spans all the rows."""
        if self.beside and columns:
            return self.beside.batches(columns)
        return [Batch(self.rows, {}, {}, lambda row: f"row {row + 1}")]

    def _split(self, batch: Batch) -> Iterator[Batch]:
        """Cut a batch into parts whose rows of a dense array are few enough to copy."""
        most_rows = max(1, self.rows if self.is_sparse else _BATCH_CELLS // self.width)
        if 0 < batch.size <= most_rows:
            yield batch
            return
        for start in range(0, batch.size, most_rows):
            stop = min(start + most_rows, batch.size)
            yield batch.picked(np.arange(start, stop))

    def _slice_rows(self, start: int, stop: int) -> Any:
        """Give some rows in CSR form. Slicing copies, so the whole matrix is not sliced."""
        from scipy import sparse

        rows = self._matrix if stop - start == self.rows else self._matrix[start:stop]
        return sparse.csr_array(rows, dtype=np.float64)


def _avoid_column_names(name: str) -> str:
    return f"{name}_" if _COLUMN_NAME.fullmatch(name) else name
