"""Tables that arrive as Arrow record batches: Parquet files, and other libraries' frames and streams."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import pyarrow as pa

from kaiki.data import periods
from kaiki.data.file import Path
from kaiki.data.memory import Columns
from kaiki.data.raw import SAMPLE_ROWS, Cells, Chunk, RawTable, Request, ahead, chunk_rows
from kaiki.errors import DataError, UsageError, printable


def open_arrow(data: Any) -> RawTable:
    with _reporting("The table"):
        reader = pa.RecordBatchReader.from_stream(data)
        if not hasattr(data, "__len__"):
            return Stream(reader)
        table = reader.read_all()  # of a frame in memory, so it copies nothing
    columns = _columns(table)
    columns.stored_index = _stored_index(table.schema)
    return columns


def arrow_column(series: Any) -> Any:
    with _reporting("The column"):
        return pa.chunked_array(series)


class Stream(RawTable):
    """Batches that can be read once."""

    replayable = False

    def __init__(self, reader: Any) -> None:
        self.header, self._used = reader.schema.names, False
        self.stored_index = _stored_index(reader.schema)
        self._rest = iter(reader)
        self._head = next(gathered(self._rest, SAMPLE_ROWS), pa.Table.from_batches([], reader.schema))

    def sample(self, index: int) -> Cells:
        return _columns(self._head).sample(index)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        if self._used:
            raise UsageError("This Arrow stream has been read already. Collect it into a table to use it again.")
        self._used, start = True, 0
        with _reporting("The stream"):
            for table in gathered(chain(self._head.to_batches(), self._rest), chunk_rows(len(self.header))):
                for chunk in _columns(table).chunks(request):
                    yield Chunk(chunk.size, chunk.columns, self.rows_from(start))
                    start += chunk.size


class Parquet(RawTable):
    def __init__(self, path: Path, title: str) -> None:
        self._path, self.title = path, title
        with self._open() as file:
            self._schema = file.schema_arrow
            self.header, self.size = self._schema.names, file.metadata.num_rows
        self.stored_index = _stored_index(self._schema)

    def sample(self, index: int) -> Cells:
        field = self._schema.field(index)
        if periods.frequency(field):
            return pa.nulls(0, pa.timestamp("s"))
        if pa.types.is_primitive(field.type) or not self.size:
            return pa.nulls(0, field.type)  # the type says all that a sample would
        return self._head[index]

    def chunks(self, request: Request) -> Iterator[Chunk]:
        batches, start = self._read(request.columns, chunk_rows(len(request.columns))), 0
        for batch in ahead(lambda _: next(batches, None), repeat(None), threads=1):
            if batch is None:
                return
            size, columns = batch
            yield Chunk(size, columns, self.rows_from(start), (start + size) / (self.size or 1))
            start += size

    @cached_property
    def _head(self) -> dict[int, Cells]:
        untyped = [index for index, kind in enumerate(self._schema.types) if not pa.types.is_primitive(kind)]
        head: dict[int, Cells] = next(self._read(untyped, SAMPLE_ROWS))[1]
        return head

    def _read(self, indices: Sequence[int], rows: int) -> Iterator[Any]:
        names = [self.header[index] for index in indices]
        # Columns can be chosen only by name, so with repeated names all are read.
        chosen = names if len(set(self.header)) == len(self.header) else None
        with self._open() as file:
            for batch in file.iter_batches(rows, columns=chosen):
                batch.validate(full=True)  # the reader does not check that text is UTF-8
                keys = chosen or indices
                yield (
                    batch.num_rows,
                    {
                        index: periods.as_dates(batch.column(key), self._schema.field(index))
                        for index, key in zip(indices, keys, strict=True)
                    },
                )

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        # Without these settings the whole file, or a whole row group, is held in memory.
        with _reporting(self.title), pa.OSFile(os.fsencode(self._path)) as stream:
            yield pq.ParquetFile(
                stream,
                pre_buffer=False,
                buffer_size=1 << 18,
                # As nanoseconds, the default, dates outside the years 1677 to 2262 wrap around.
                coerce_int96_timestamp_unit="us",
            )


def _stored_index(schema: Any) -> list[str]:
    """The columns that pandas lists as its index. A plain range is listed too, but is no column."""
    try:
        return [name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)]
    except (TypeError, KeyError, ValueError):  # pandas did not write this table
        return []


def _columns(table: Any) -> Columns:
    return Columns(table.column_names, list(map(periods.as_dates, table.columns, table.schema)))


def gathered(batches: Iterable[Any], least: int, measure: Callable[[Any], int] = len) -> Iterator[Any]:
    """Tables that measure at least so much, by default in rows, but for the last."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += measure(batch)
        if size >= least:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if size:
        yield pa.Table.from_batches(held)


@contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{what} cannot be read: {printable(str(error).strip())}") from error
