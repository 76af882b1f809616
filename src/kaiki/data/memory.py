"""Opens a Python object as a table: a dict, a frame, an array, a query or an iterable of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from kaiki.data.cells.arrays import library_of
from kaiki.data.formats.columns import MemoryTable, as_array, as_column, is_row, table_of, transpose
from kaiki.data.formats.scan import ScannedTable
from kaiki.data.raw import SAMPLE_ROWS, Cells, ChunkRequest, RawChunk, RawTable, chunk_rows
from kaiki.data.spelling import NameIndex, find_positions
from kaiki.errors import DataError, UsageError, counted


def open_memory(data: Any, wanted: Collection[str] = (), inputs: Sequence[str] = ()) -> RawTable:
    """Open anything but a file.

    wanted: the columns that are known to be needed. The others may be of any type.
    inputs: a model's columns. A flat array is one row if it has a value for each of several.
    """
    if type(data) is np.ndarray and data.dtype.names is None:
        return _open_bare(data, len(inputs))
    if isinstance(data, Mapping):
        return _open_mapping(data, wanted)
    if isinstance(data, list | tuple) and data:
        if _is_table(data[0]):
            return _open_pieces(lambda: map(open_memory, data), replayable=True)
        if all(isinstance(row, Mapping) for row in data):
            return _open_records(data)
    table = _open_from_library(data, wanted, inputs)
    if table is not None:
        return table
    if hasattr(data, "fetchmany") and hasattr(data, "description"):
        return _open_cursor(data)
    is_sequence = isinstance(data, list | tuple | range | bytes) or hasattr(data, "__array__")
    if isinstance(data, Iterable) and not (
        is_sequence or isinstance(data, Set) or hasattr(data, "tocsr")
    ):
        return _open_iterable(data)
    return _open_bare(data, len(inputs))


def column_names(count: int) -> list[str]:
    """Name the columns of an array."""
    return ["x"] if count == 1 else [f"x{number}" for number in range(1, count + 1)]


class SparseTable(RawTable):
    """A matrix in CSR form, for jobs that need its columns by name. Each chunk is made dense."""

    named = False

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.size: int = matrix.shape[0]
        self.header = column_names(matrix.shape[1])

    def sample(self, index: int) -> Cells:
        return np.empty(0)

    def surely_has_values(self, index: int) -> bool:
        return True

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        indexes = list(request.columns)
        for start, stop in pairwise([*range(0, self.size, chunk_rows(len(indexes))), self.size]):
            dense = self._matrix[start:stop][:, indexes].toarray(order="F")
            columns = dict(zip(indexes, dense.T, strict=True))
            yield RawChunk(stop - start, columns, self.rows_from(start), progress=stop / self.size)


def _open_from_library(
    data: Any, wanted: Collection[str], inputs: Sequence[str]
) -> RawTable | None:
    library = library_of(data)
    type_name = type(data).__name__
    if library == "polars" and type_name == "LazyFrame":
        return _open_lazy_frame(data, wanted)
    if library == "polars" and type_name == "DataFrame":
        return _open_polars(data)
    if hasattr(type(data), "iloc") and data.ndim == 2:
        return _open_pandas(data)
    if (
        library == "pandas"
        and type_name == "Series"
        and inputs
        and all(name in data for name in inputs)
    ):
        return _open_mapping(data.to_dict(), wanted)  # one row of a frame
    if library in ("pandas", "polars") and getattr(data, "name", None) and len(data.shape) == 1:
        return _open_named([str(data.name)], [data])

    if library == "pyarrow" and type_name == "Scanner":
        data = data.to_reader()
    is_dataset = library == "pyarrow" and hasattr(data, "scanner")
    is_relation = type_name == "DuckDBPyRelation"
    is_stream = hasattr(data, "__arrow_c_stream__") and (
        hasattr(data, "schema") or not hasattr(data, "__len__")
    )
    if is_dataset or is_relation or is_stream:
        from kaiki.data.formats import arrow_tables

        if is_dataset:
            return arrow_tables.open_dataset(data, wanted)
        if is_relation:
            return arrow_tables.open_relation(data, wanted)
        return arrow_tables.open_stream(data)
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return _open_named(fields, [data[name] for name in fields])
    if hasattr(data, "tocsr") and data.ndim == 2:
        return SparseTable(data.tocsr())
    return None


def _open_named(names: Sequence[str], columns: Sequence[Any], measured: int = 0) -> MemoryTable:
    return MemoryTable(
        names, lambda index: as_column(columns[index], names[index]), measured=measured
    )


def _open_mapping(data: Mapping[Any, Any], wanted: Collection[str]) -> MemoryTable:
    names = list(map(str, data))
    values = list(data.values())
    used = find_positions(names, wanted) or range(len(names))
    if all(_is_single(values[index]) for index in used):  # one row
        return table_of(names, [[value] for value in values])
    return _open_named(names, values, measured=used[0])


def _open_records(rows: Sequence[Mapping[Any, Any]], keys: Sequence[Any] = ()) -> MemoryTable:
    keys = keys or list(dict.fromkeys(key for row in rows for key in row))
    return MemoryTable(
        list(map(str, keys)), lambda index: [row.get(keys[index]) for row in rows], size=len(rows)
    )


def _open_pandas(frame: Any) -> MemoryTable:
    names = list(map(str, frame.columns))
    table = _open_named(names, [series for _, series in frame.items()])
    table.named = names != list(map(str, range(len(names))))
    table.frame_index = frame.index
    return table


def _open_polars(frame: Any) -> MemoryTable:
    names = frame.columns
    return MemoryTable(
        names, lambda index: as_column(frame.to_series(index), names[index]), size=frame.height
    )


def _open_lazy_frame(query: Any, wanted: Collection[str]) -> RawTable:
    import polars

    outline = _open_polars(polars.DataFrame(schema=query.collect_schema()))

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        return map(_open_polars, query.select(polars.nth(indexes)).collect_batches(chunk_size=rows))

    return ScannedTable(outline.header, read, replayable=True, outline=outline, wanted=wanted)


def _open_bare(data: Any, inputs: int) -> MemoryTable:
    """Open an array, nested lists, or one flat sequence."""
    is_sequence = isinstance(data, list | tuple | range)
    columns: Sequence[Any]
    if is_sequence and data and is_row(data[0]):
        columns = transpose(data)
    elif not is_sequence and getattr(data, "ndim", 1) != 1:
        array = as_array(data)
        if array.ndim > 2:
            raise DataError(
                f"The table must have rows and columns, but its shape is {array.shape}."
            )
        columns = np.atleast_2d(array).T  # type: ignore[assignment]
    elif isinstance(data, int | float) and inputs == 1:
        columns = [[data]]
    else:
        column = (
            as_column(data, "x") if is_sequence or hasattr(data, "__array__") else as_array(data)
        )
        is_one_row = len(column) == inputs > 1
        columns = [column[at : at + 1] for at in range(inputs)] if is_one_row else [column]
    return table_of(column_names(len(columns)), columns, named=False)


def _open_cursor(cursor: Any) -> RawTable:
    """Open a cursor of Python's database interface."""
    if cursor.description is None:
        raise UsageError("The cursor holds no rows. Execute a query on it first.")
    names = [str(column[0]) for column in cursor.description]

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        while fetched := cursor.fetchmany(rows):
            if isinstance(fetched[0], Mapping):
                yield _open_records(fetched, names)
            else:
                yield table_of(names, list(zip(*fetched, strict=True)))

    return ScannedTable(names, read, replayable=False)


def _open_iterable(data: Iterable[Any]) -> RawTable:
    """Open an iterable of tables, or of single rows."""
    items = iter(data)
    first = list(islice(items, 1))
    if not first:
        raise DataError("The iterable gave no tables. If it has been used before, make a new one.")
    items = chain(first, items)
    if _is_table(first[0]) or (isinstance(first[0], list) and any(map(_is_record, first[0][:1]))):
        pieces: Iterator[RawTable] = (open_memory(_copy_arrays(item)) for item in items)
    else:
        pieces = _group_rows(map(_copy_arrays, items))
    return _open_pieces(lambda: pieces, replayable=False)


def _group_rows(rows: Iterator[Any]) -> Iterator[RawTable]:
    keys: Sequence[Any] = ()
    rows_above = 0
    while group := list(islice(rows, SAMPLE_ROWS)):
        if all(isinstance(row, Mapping) for row in group):
            keys = keys or list(dict.fromkeys(key for row in group for key in row))
            yield _open_records(group, keys)
        elif is_row(group[0]) and not all(map(_is_single, group[0])):
            raise UsageError("An iterable must give tables or rows. Put X and y in one table.")
        else:
            columns = transpose(group, rows_above) if is_row(group[0]) else [group]
            fields = getattr(group[0], "_fields", None)  # of a named tuple
            yield table_of(fields or column_names(len(columns)), columns, named=bool(fields))
        rows_above += len(group)


def _open_pieces(start: Callable[[], Iterator[RawTable]], *, replayable: bool) -> RawTable:
    """Read tables as one. Later ones' columns are matched to the first one's by name."""
    first = next(start())

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        for number, piece in enumerate(start() if replayable else chain([first], start()), 1):
            yield _match_columns(piece, number, first).select(indexes)

    table = ScannedTable(first.header, read, replayable=replayable)
    table.named = first.named
    table.stored_index = first.stored_index
    return table


def _match_columns(piece: RawTable, number: int, first: RawTable) -> MemoryTable:
    if not isinstance(piece, MemoryTable):
        raise UsageError(f"Table {number} is not a frame, a dict or a dense array. Convert it.")
    if piece.header == first.header:
        return piece
    if not (piece.named and first.named):
        raise DataError(
            f"Table {number} has {counted(len(piece.header), 'column')}, which cannot be matched "
            f"to the {len(first.header)} of table 1. Give every table the same columns."
        )
    names = NameIndex(piece.header, f"Table {number}")
    return MemoryTable(
        first.header,
        lambda index: piece.column(names.position(first.header[index])),
        size=piece.size,
    )


def _copy_arrays(item: Any) -> Any:
    """A generator may fill the same array or dict again while this one is still held."""
    if isinstance(item, Mapping):
        return {name: _copy_arrays(values) for name, values in item.items()}
    return item.copy() if isinstance(item, np.ndarray | list) else item


def _is_table(item: Any) -> bool:
    """Whether an item of an iterable is a table, and not one row."""
    if isinstance(item, Mapping):
        return bool(item) and not any(map(_is_single, item.values()))
    if isinstance(item, np.ndarray):
        return item.ndim == 2 or item.dtype.names is not None
    return len(getattr(item, "shape", ())) == 2


def _is_record(item: object) -> bool:
    return isinstance(item, Mapping) or is_row(item)


def _is_single(value: object) -> bool:
    if isinstance(value, str | bytes):
        return True
    return not (hasattr(value, "__iter__") or hasattr(value, "__len__"))
