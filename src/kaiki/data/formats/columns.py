"""Columns in memory. They are viewed or sliced, never copied whole."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from kaiki.data.cells.arrays import is_arrow, is_ready, library_of
from kaiki.data.raw import SAMPLE_ROWS, Cells, ChunkRequest, RawChunk, RawTable, chunk_rows
from kaiki.errors import DataError, UsageError, counted, quoted

# A NumPy array, a Python sequence, an Arrow array in any number of pieces, or a pandas array.
WholeColumn: TypeAlias = Any

SMALL_PIECE = 4  # pieces are joined if they are this many times smaller than a chunk
_MOST_CODES = 2**23  # of labels, in one chunk
_POLARS_AS_TEXT = ("Int128", "UInt128")  # Arrow has no such numbers


class MemoryTable(RawTable):
    """Columns of equal length. Each is loaded when it is first used, so the rest may be anything.

    Without a `size`, the table is as long as the column at `measured`.
    """

    def __init__(
        self,
        header: Sequence[str],
        load: Callable[[int], WholeColumn],
        *,
        named: bool = True,
        size: int | None = None,
        measured: int = 0,
    ) -> None:
        if not header:
            raise DataError("The table has no columns.")
        self.header = header
        self.named = named
        self._load = load
        self._measured = measured
        self._loaded: dict[int, WholeColumn] = {}
        if size is None:
            self._loaded[measured] = load(measured)
            size = len(self._loaded[measured])
        self.size: int = size

    def column(self, index: int) -> WholeColumn:
        if index not in self._loaded:
            column = self._load(index)
            if len(column) != self.size:
                raise DataError(
                    f"Column {quoted(self.header[index])} has {counted(len(column), 'value')}, but "
                    f"{quoted(self.header[self._measured])} has {self.size:,}."
                )
            self._loaded[index] = column
        return self._loaded[index]

    def select(self, indexes: Sequence[int]) -> "MemoryTable":
        """Give a table of some columns."""
        header = [self.header[index] for index in indexes]
        return MemoryTable(header, lambda place: self.column(indexes[place]), size=self.size)

    def sample(self, index: int) -> Cells:
        return self.cells(index, 0, SAMPLE_ROWS)

    def cells(self, index: int, start: int, stop: int) -> Cells:
        column = self.column(index)
        if isinstance(column, np.ndarray):
            return column[start:stop]
        if isinstance(column, list | tuple | range):
            return list(column[start:stop])
        if is_arrow(column):
            from kaiki.data import arrow

            return arrow.whole(column[start:stop])
        return _from_pandas(column[start:stop])

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        for start, stop in pairwise(self._find_bounds(request)):
            columns = {index: self.cells(index, start, stop) for index in request.columns}
            yield RawChunk(stop - start, columns, self.rows_from(start), progress=stop / self.size)

    def are_views(self, request: ChunkRequest) -> bool:
        """Whether the requested columns need no converting, so a chunk of any size is free."""
        if request.na or len(request.numeric) < len(request.columns):
            return False
        return all(_is_view(self.column(index)) for index in request.columns)

    def _find_bounds(self, request: ChunkRequest) -> list[int]:
        """Give the row at which each chunk begins, and the end of the last."""
        step = chunk_rows(len(request.columns))
        if self.size <= step // SMALL_PIECE:
            return [0, self.size] if self.size else []
        numeric = list(request.numeric)
        labelled = [index for index in request.columns if index not in request.numeric]
        if not request.sliced and self.are_views(request._replace(columns=numeric)):
            if not labelled:
                return self._find_bounds_of_pieces(numeric, step)
            # Only the labels' codes take memory, and each chunk's distinct labels take time.
            are_whole = all(getattr(self.column(at), "num_chunks", 1) == 1 for at in numeric)
            if are_whole and all(_is_compact(self.column(index)) for index in labelled):
                step = max(step, _MOST_CODES // len(labelled))
        return [*range(0, self.size, step), self.size]

    def _find_bounds_of_pieces(self, indexes: Sequence[int], step: int) -> list[int]:
        """Cut where Arrow's pieces end, but join runs of small ones."""
        ends = {0, self.size}
        for index in indexes:
            ends.update(accumulate(map(len, getattr(self.column(index), "chunks", ()))))
        bounds = [0]
        for start, stop in pairwise(sorted(ends)):
            is_large = stop - start >= step // SMALL_PIECE
            if is_large and start > bounds[-1]:
                bounds.append(start)
            if is_large or stop - bounds[-1] >= step or stop == self.size:
                bounds.append(stop)
        return bounds


def table_of(
    header: Sequence[str], columns: Sequence[WholeColumn], *, named: bool = True
) -> MemoryTable:
    """Make a table of columns that need no converting."""
    return MemoryTable(header, columns.__getitem__, named=named)


def as_column(values: Any, name: str) -> WholeColumn:
    """Take one column from whatever holds it."""
    if isinstance(values, list | tuple | range):
        if not values or not is_row(values[0]):
            return values
        columns = transpose(values)
        if len(columns) != 1:
            raise _not_a_column(name, (len(values), len(columns)))
        return as_column(columns[0], name)
    if not isinstance(values, np.ndarray):
        if is_arrow(values) and hasattr(values, "type"):
            return values
        if library_of(values) == "pandas" and getattr(values, "ndim", 0) == 1:
            if not isinstance(values.dtype, np.dtype):
                return getattr(values, "array", values)
        elif hasattr(values, "__arrow_c_stream__"):
            dtype = str(getattr(values, "dtype", "Object"))
            if dtype != "Object":  # of which Arrow would get only the addresses
                from kaiki.data import arrow

                return arrow.from_stream(values.cast(str) if dtype in _POLARS_AS_TEXT else values)
    array = as_array(values, name)
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise _not_a_column(name, array.shape)
    return array[:, 0]


def as_array(data: Any, column: str | None = None) -> Any:
    """Convert a column of that name, or else a whole table, to NumPy. A mask is kept."""
    if type(data) is np.ndarray and data.dtype.kind not in "cV":
        return data
    what = "The table" if column is None else f"Column {quoted(column)}"
    if hasattr(data, "tocsr") and data.shape[1:] in ((), (1,)):
        data = data.toarray()
    if not hasattr(data, "__array__"):
        accepted = "a list, an array or a frame"
        if column is None:
            accepted = "a list, an array, a frame, a dict of columns, or a path"
        raise UsageError(
            f"{what} is of type {type(data).__name__}, which cannot be read. Give {accepted}."
        )
    is_masked = isinstance(data, np.ndarray) and hasattr(data, "filled")
    array = data if is_masked else np.asarray(data)
    if array.dtype.kind in "cV":
        raise DataError(
            f"{what} holds values of type {array.dtype}. Only real numbers, dates and text can be "
            "fitted."
        )
    return array


def transpose(rows: Sequence[Any], rows_above: int = 0) -> list[tuple[Any, ...]]:
    """Turn rows into columns."""
    width = len(rows[0])
    for number, row in enumerate(rows, rows_above + 1):
        if not is_row(row) or len(row) != width:
            raise DataError(
                f"Row {number} does not have {counted(width, 'value')} like row {rows_above + 1}."
            )
    return list(zip(*rows, strict=True))


def is_row(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _not_a_column(name: str, shape: tuple[int, ...]) -> DataError:
    return DataError(
        f"Column {quoted(name)} must have one value per row, but its shape is {shape}."
    )


def _from_pandas(array: Any) -> Cells:
    """Convert a slice of one of pandas' own array types."""
    if hasattr(array, "categories"):
        return array
    if hasattr(array, "to_timestamp"):
        return np.asarray(array.to_timestamp())
    if getattr(array, "tz", None) is not None:
        from kaiki.data import arrow

        return arrow.from_utc(np.asarray(array.tz_convert(None)), array.tz)
    if hasattr(array, "__arrow_array__") and not hasattr(array, "closed"):  # intervals are labels
        from kaiki.data import arrow

        return arrow.whole(array.__arrow_array__())
    return np.asarray(array)


def _is_compact(column: WholeColumn) -> bool:
    """Whether cells can be coded without a Python object for each."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biu"
    return is_arrow(column) or hasattr(column, "categories") or hasattr(column, "__arrow_array__")


def _is_view(column: WholeColumn) -> bool:
    if isinstance(column, np.ndarray):
        return is_ready(column) or (type(column) is np.ndarray and column.dtype.kind == "b")
    if not is_arrow(column) or column.null_count:
        return False
    return str(column.type).startswith(("double", "float", "int", "uint"))
