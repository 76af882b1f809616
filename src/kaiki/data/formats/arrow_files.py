"""Parquet and Feather files."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import repeat
from typing import Any

import pyarrow as pa

from kaiki.data.arrow import reporting_arrow_errors
from kaiki.data.formats.arrow_tables import PARQUET_BUFFER, from_arrow, outline_of
from kaiki.data.formats.columns import MemoryTable
from kaiki.data.formats.scan import ScannedTable
from kaiki.data.inputs import DiskFile
from kaiki.data.prefetch import ahead
from kaiki.data.raw import ChunkRequest, RawChunk


class ParquetTable(ScannedTable):
    """All of a file, or some of its `row_groups`."""

    def __init__(
        self, file: DiskFile, wanted: Collection[str], row_groups: Sequence[int] | None = None
    ) -> None:
        self.title = file.title
        self._file = file
        self._row_groups = row_groups
        with self._open() as parquet:
            outline = outline_of(parquet.schema_arrow)
            self.metadata = parquet.metadata
        self.size = self.metadata.num_rows
        super().__init__(
            outline.header, self._read_pieces, replayable=True, outline=outline, wanted=wanted
        )

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        chunks = super().chunks(request)
        for chunk in ahead(lambda _: next(chunks, None), repeat(None), threads=1):
            if chunk is None:
                return
            yield chunk

    def surely_has_values(self, index: int) -> bool:
        return self.header[index] in self._filled_columns

    @cached_property
    def _filled_columns(self) -> set[str]:
        """Those that have a value in the first row group, by its statistics."""
        if not self.metadata.num_row_groups:
            return set()
        group = self.metadata.row_group(0)
        columns = map(group.column, range(group.num_columns))
        return {
            column.path_in_schema
            for column in columns
            if column.statistics is not None and column.statistics.has_min_max
        }

    def _read_pieces(self, indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        # Columns can be chosen only by name, so with repeated names all are read.
        can_choose = len(set(self.header)) == len(self.header)
        names = [self.header[index] for index in indexes] if can_choose else None
        with self._open() as parquet:
            for batch in parquet.iter_batches(rows, row_groups=self._row_groups, columns=names):
                batch = batch.select(indexes if names is None else names)
                batch.validate(full=True)  # the reader does not check that text is UTF-8
                yield from_arrow(batch)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with _open_native(self._file) as stream:
            yield pq.ParquetFile(
                stream,
                pre_buffer=False,
                buffer_size=PARQUET_BUFFER,
                # As nanoseconds, the default, dates outside the years 1677 to 2262 wrap around.
                coerce_int96_timestamp_unit="us",
            )


class FeatherTable(ScannedTable):
    """It is read in the batches in which it was written."""

    def __init__(self, file: DiskFile, wanted: Collection[str]) -> None:
        self.title = file.title
        self._file = file
        with _open_native(file) as stream:
            outline = outline_of(pa.ipc.open_file(stream).schema)
        super().__init__(
            outline.header, self._read_pieces, replayable=True, outline=outline, wanted=wanted
        )

    def _read_pieces(self, indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        in_file_order = sorted(indexes)
        place_of = {index: place for place, index in enumerate(in_file_order)}
        options = pa.ipc.IpcReadOptions(included_fields=in_file_order)
        with _open_native(self._file) as stream:
            reader = pa.ipc.open_file(stream, options=options)
            for number in range(reader.num_record_batches):
                batch = reader.get_batch(number)
                batch.validate(full=True)  # the reader trusts the offsets in the file
                yield from_arrow(batch.select([place_of[index] for index in indexes]))


@contextmanager
def _open_native(file: DiskFile) -> Iterator[pa.NativeFile]:
    with reporting_arrow_errors(file.title), pa.OSFile(os.fsencode(file.path)) as stream:
        yield stream
