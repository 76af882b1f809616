"""Tables that come as Arrow data: frames, streams, datasets and other libraries' queries."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from kaiki.data.arrow import reporting_arrow_errors
from kaiki.data.formats import periods
from kaiki.data.formats.columns import MemoryTable
from kaiki.data.formats.scan import ScannedTable
from kaiki.data.raw import RawTable

PARQUET_BUFFER = 1 << 18  # bytes for each column. Without one, a whole row group is held


def from_arrow(table: pa.Table | pa.RecordBatch) -> MemoryTable:
    schema = table.schema
    columns = MemoryTable(
        schema.names,
        lambda index: periods.as_dates(table.column(index), schema.field(index)),
        size=table.num_rows,
    )
    columns.stored_index = _find_stored_index(schema)
    return columns


def outline_of(schema: pa.Schema) -> MemoryTable:
    """Make a table with these columns and no rows."""
    return from_arrow(pa.Table.from_batches([], schema))


def open_stream(data: Any) -> RawTable:
    """Open anything that has the Arrow stream interface."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data)
    with reporting_arrow_errors("The table"):
        reader = pa.RecordBatchReader.from_stream(data)
        if hasattr(data, "__len__"):
            return from_arrow(reader.read_all())  # of a frame in memory, so it copies nothing

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        with reporting_arrow_errors("The stream"):
            yield from map(from_arrow, reader)

    stream = ScannedTable(reader.schema.names, read, replayable=False)
    stream.stored_index = _find_stored_index(reader.schema)
    return stream


def open_dataset(dataset: Any, wanted: Collection[str]) -> RawTable:
    """Open a PyArrow dataset."""
    import pyarrow.dataset

    names = dataset.schema.names
    # Without these settings, whole files are read ahead of their use.
    options: dict[str, Any] = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": False}
    if isinstance(getattr(dataset, "format", None), pyarrow.dataset.ParquetFileFormat):
        options["fragment_scan_options"] = pyarrow.dataset.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=PARQUET_BUFFER
        )

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        columns = [names[index] for index in indexes]
        with reporting_arrow_errors("The dataset"):
            yield from map(
                from_arrow, dataset.to_batches(columns=columns, batch_size=rows, **options)
            )

    outline = outline_of(dataset.schema)
    return ScannedTable(names, read, replayable=True, outline=outline, wanted=wanted)


def open_relation(relation: Any, wanted: Collection[str]) -> RawTable:
    """Open a DuckDB relation. It is read once, since its query may be slow or random."""

    def read(indexes: Sequence[int], rows: int) -> Iterator[MemoryTable]:
        chosen = relation.project(", ".join(f"#{index + 1}" for index in indexes))
        with reporting_arrow_errors("The relation"):
            for batch in chosen.to_arrow_reader(rows):
                yield from_arrow(_order_enums(batch))

    outline = outline_of(pa.table(relation.limit(0)).schema)
    return ScannedTable(relation.columns, read, replayable=False, outline=outline, wanted=wanted)


def _order_enums(batch: pa.RecordBatch) -> pa.RecordBatch:
    """DuckDB gives an ENUM as a dictionary of its values in order, but does not mark it so."""
    columns = [
        pa.DictionaryArray.from_arrays(column.indices, column.dictionary, ordered=True)
        if pa.types.is_dictionary(column.type)
        else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _find_stored_index(schema: pa.Schema) -> list[str]:
    """Name the columns that pandas lists as its index. A range is listed, but is no column."""
    try:
        return [name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)]
    except (TypeError, KeyError, ValueError):  # pandas did not write this table
        return []
