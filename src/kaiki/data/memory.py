"""Tables that are already in memory: dicts, frames and arrays. They are viewed or sliced, never copied whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kaiki.data.cells import is_arrow, is_ready
from kaiki.data.raw import SAMPLE_ROWS, Cells, Chunk, RawTable, Request, chunk_rows
from kaiki.errors import DataError, UsageError, counted, quoted

_MOST_CODES = 2**23


class Columns(RawTable):
    """Columns of equal length, each something that can be sliced."""

    def __init__(self, header: Sequence[str], columns: Sequence[Any], *, named: bool = True) -> None:
        if not columns:
            raise DataError("The table has no columns.")
        self.header, self.named, self._columns = header, named, columns
        self.size: int = len(columns[0])
        for name, column in zip(header, columns, strict=True):
            if len(column) != self.size:
                first = f"{quoted(header[0])} has {self.size:,}"
                raise DataError(f"Column {quoted(name)} has {counted(len(column), 'value')}, but {first}.")

    def sample(self, index: int) -> Cells:
        return self.cells(index, 0, SAMPLE_ROWS)

    def cells(self, index: int, start: int, stop: int) -> Cells:
        column = self._columns[index]
        if isinstance(column, np.ndarray):
            return column[start:stop]
        if isinstance(column, list | tuple | range):
            return list(column[start:stop])
        if is_arrow(column):
            from kaiki.data import arrow

            return arrow.whole(column[start:stop])
        return _from_pandas(column[start:stop])

    def chunks(self, request: Request) -> Iterator[Chunk]:
        for start, stop in pairwise(self._bounds(request)):
            columns = {index: self.cells(index, start, stop) for index in request.columns}
            yield Chunk(stop - start, columns, self.rows_from(start), stop / self.size)

    def are_views(self, request: Request) -> bool:
        """Whether the requested columns need no converting, so that a chunk of any size costs no memory."""
        numeric = len(request.numeric) == len(request.columns) and not request.na
        return numeric and all(_is_view(self._columns[index]) for index in request.columns)

    def _is_in_one_piece(self, request: Request) -> bool:
        return all(getattr(self._columns[index], "num_chunks", 1) == 1 for index in request.numeric)

    def _bounds(self, request: Request) -> list[int]:
        step = chunk_rows(len(request.columns))
        labelled = [index for index in request.columns if index not in request.numeric]
        if request.sliced or not self.are_views(request._replace(columns=list(request.numeric))):
            return [*range(0, self.size, step), self.size]
        if labelled:  # only their codes take memory, and each chunk's distinct labels take time
            if all(_is_compact(self._columns[index]) for index in labelled) and self._is_in_one_piece(request):
                step = max(step, _MOST_CODES // len(labelled))
            return [*range(0, self.size, step), self.size]
        # Cut where Arrow's chunks end, but join runs of small ones.
        ends = {self.size}
        for index in request.columns:
            ends.update(accumulate(map(len, getattr(self._columns[index], "chunks", ()))))
        bounds = [0]
        for start, stop in pairwise(sorted(ends | {0})):
            if stop - start >= step // 4 and start > bounds[-1]:
                bounds.append(start)
            if stop - start >= step // 4 or stop - bounds[-1] >= step or stop == self.size:
                bounds.append(stop)
        return bounds


class Sparse(RawTable):
    """A matrix in CSR form, for the jobs that need its columns by name. Only one chunk at a time is made dense."""

    named = False

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.size, self.header = matrix, matrix.shape[0], column_names(matrix.shape[1])

    def sample(self, index: int) -> Cells:
        return np.empty(0)  # the type says all that a sample would

    def chunks(self, request: Request) -> Iterator[Chunk]:
        size, wanted = self._matrix.shape[0], list(request.columns)
        for start, stop in pairwise([*range(0, size, chunk_rows(len(wanted))), size]):
            columns = self._matrix[start:stop][:, wanted].toarray(order="F").T
            yield Chunk(stop - start, dict(zip(wanted, columns, strict=True)), self.rows_from(start), stop / size)


def open_memory(data: Any, inputs: Sequence[str]) -> RawTable:
    """Any table in memory. A flat array is one row if it has a value for each of a model's several `inputs`."""
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(key for row in data for key in row)}
    if library == "pandas" and type(data).__name__ == "Series" and inputs and all(name in data for name in inputs):
        data = data.to_dict()  # one row of a frame
    if library == "polars" and type(data).__name__ == "DataFrame" and "Object" in map(str, data.dtypes):
        data = data.to_dict()  # Arrow would get the objects' addresses
    if isinstance(data, Mapping):
        if all(map(_is_single, data.values())):  # one row
            data = {name: [value] for name, value in data.items()}
        return Columns([str(name) for name in data], [as_column(data[name], str(name)) for name in data])
    if hasattr(data, "iloc") and hasattr(data, "items") and library != "dask" and data.ndim == 2:
        names = [str(name) for name in data.columns]
        columns = [as_column(series, str(name)) for name, series in data.items()]
        return Columns(names, columns, named=names != [str(i) for i in range(len(names))])
    if library in ("pandas", "polars") and getattr(data, "name", None) and len(data.shape) == 1:
        return Columns([str(data.name)], [as_column(data, str(data.name))])
    if hasattr(data, "__arrow_c_stream__") and (hasattr(data, "schema") or not hasattr(data, "__len__")):
        from kaiki.data.streams import open_arrow

        return open_arrow(data)
    if getattr(getattr(data, "dtype", None), "names", None):
        return Columns(data.dtype.names, [as_column(data[name], name) for name in data.dtype.names])
    if hasattr(data, "tocsr") and data.ndim == 2:
        return Sparse(data.tocsr())
    columns = _bare_columns(data, len(inputs))
    return Columns(column_names(len(columns)), columns, named=False)


def column_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{number}" for number in range(1, count + 1)]


def as_column(values: Any, name: str) -> Any:
    """One column as a NumPy array, a Python sequence, an Arrow array or a pandas array."""
    if isinstance(values, list | tuple | range):
        if not values or not _is_row(values[0]):
            return values
        columns = _bare_columns(values, 0)
        values = columns[0] if len(columns) == 1 else np.empty((len(values), len(columns)))
        return as_column(values, name)
    if not isinstance(values, np.ndarray):
        if is_arrow(values) and hasattr(values, "type"):
            return values
        if type(values).__module__.startswith("pandas") and values.ndim == 1:
            if not isinstance(values.dtype, np.dtype):
                return getattr(values, "array", values)
        elif hasattr(values, "__arrow_c_stream__") and str(getattr(values, "dtype", "Object")) != "Object":
            from kaiki.data.streams import arrow_column

            return arrow_column(values)
    array = _as_array(values, f"Column {quoted(name)}")
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise DataError(f"Column {quoted(name)} must have one value per row, but its shape is {array.shape}.")
    return array if array.ndim == 1 else array[:, 0]


def _bare_columns(data: Any, inputs: int) -> list[Any]:
    if isinstance(data, list | tuple) and any(map(_is_row, data[:1])):
        for number, row in enumerate(data, 1):
            if not _is_row(row) or len(row) != len(data[0]):
                raise DataError(f"Row {number} does not have {counted(len(data[0]), 'value')} like row 1.")
        return list(zip(*data, strict=True))
    if not isinstance(data, list | tuple | range) and getattr(data, "ndim", 1) != 1:
        array = _as_array(data, "The table")
        if array.ndim > 2:
            raise DataError(f"The table must have rows and columns, but its shape is {array.shape}.")
        return list(np.atleast_2d(array).T)
    if isinstance(data, int | float) and inputs == 1:
        return [[data]]
    column = as_column(data, "x") if hasattr(data, "__array__") or isinstance(data, list | tuple | range) else None
    if column is None:
        column = _as_array(data, "The table")
    return [column[i : i + 1] for i in range(inputs)] if len(column) == inputs > 1 else [column]


def _as_array(data: Any, what: str) -> Any:
    if hasattr(data, "tocsr") and data.shape[1:] in ((), (1,)):
        data = data.toarray()
    if not hasattr(data, "__array__"):
        raise UsageError(
            f"{what} is of type {type(data).__name__}, which cannot be read. Give a list, an array or a frame"
            + (", a dict of columns, or a path." if what == "The table" else ".")
        )
    array = data if isinstance(data, np.ndarray) and hasattr(data, "filled") else np.asarray(data)
    if array.dtype.kind in "cV":
        raise DataError(f"{what} holds values of type {array.dtype}. Only real numbers, dates and text can be fitted.")
    return array


def _from_pandas(array: Any) -> Cells:
    """A slice of one of pandas' own array types."""
    if hasattr(array, "categories"):
        return array
    if hasattr(array, "to_timestamp"):
        return np.asarray(array.to_timestamp())
    if getattr(array, "tz", None) is not None:
        from kaiki.data import arrow

        return arrow.from_utc(np.asarray(array.tz_convert(None)))
    if hasattr(array, "__arrow_array__") and not hasattr(array, "closed"):  # intervals are labels
        from kaiki.data import arrow

        return arrow.whole(array.__arrow_array__())
    return np.asarray(array)


def _is_single(value: object) -> bool:
    return isinstance(value, str) or not (hasattr(value, "__iter__") or hasattr(value, "__len__"))


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_compact(column: Any) -> bool:
    """Whether cells can be coded without a Python object for each."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biu"
    return is_arrow(column) or hasattr(column, "categories") or hasattr(column, "__arrow_array__")


def _is_view(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return is_ready(column) or (type(column) is np.ndarray and column.dtype.kind == "b")
    return (
        is_arrow(column) and column.null_count == 0 and str(column.type).startswith(("double", "float", "int", "uint"))
    )
