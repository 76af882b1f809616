"""The usual `Source`: one or more tables read as one, with more columns beside."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, starmap
from typing import Any, TypeAlias

import numpy as np

from kaiki.data.cells.arrays import are_booleans, declared_levels
from kaiki.data.cells.column import ColumnReader
from kaiki.data.formats.columns import MemoryTable, as_column, table_of
from kaiki.data.known_labels import KnownLabels
from kaiki.data.paths import contradicts
from kaiki.data.raw import SAMPLE_ROWS, RawChunk
from kaiki.data.reader import Asked, TableReader
from kaiki.data.spelling import free_names, loose
from kaiki.data.style import ReadingRules
from kaiki.data.table import Batch, Column, EmptyTableError, Kind, Source, Wrapper
from kaiki.errors import DataError, counted, listed, quoted

Extra: TypeAlias = Mapping[str, Any] | None


class Tables:
    """Tables read as one. The columns are the first table's own, the partitions, and the extra.

    later: open the other tables, one at a time. Their columns are matched by name.
    partitions: columns with one value for each table, counted from `first_number`.
    extra: columns with one value for each row.
    """

    spread = None

    def __init__(
        self,
        first: TableReader,
        rules: ReadingRules,
        *,
        later: Sequence[Callable[[], TableReader]] = (),
        partitions: Mapping[str, Sequence[str | None]] | None = None,
        first_number: int = 0,
        extra: Extra = None,
        files: tuple[str, ...] = (),
    ) -> None:
        self.first = first
        self.files = files
        self.na = rules.na
        self.replayable = first.table.replayable
        self.names = list(first.names)
        self._rules = rules
        self._later = later
        self._first_number = first_number
        self._own = len(first.names)
        self._read: set[int] = set()
        # The reader and the position of each column after the table's own.
        self._beside: list[tuple[TableReader, int]] = []
        self._partitions: TableReader | None = None
        self._extra: MemoryTable | None = None
        self._hidden: dict[str, Sequence[str | None]] = {}  # partitions that the files hold too
        if partitions:
            self._add_partitions(partitions)
        if extra:
            self._add_extra(extra)
        self._position = first.index_names(self.names).position

    @property
    def notes(self) -> Sequence[str]:
        return list(self._rules.notes)

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        found = {}
        for position in sorted(self._read):
            reader, index = self._holder(position)
            if known := reader.conventions(index):
                found[self.names[position]] = known
        return found

    def find(self, name: str) -> str:
        return self.names[self._position(name)]

    def kind(self, name: str) -> Kind:
        reader, index = self._holder(self._position(name))
        if kind := reader.kind(index):
            return kind
        return next(filter(None, starmap(TableReader.kind, self._later_holders(name))), Kind.NUMBER)

    def is_empty(self, name: str) -> bool:
        reader, index = self._holder(self._position(name))
        if not reader.is_empty(index):
            return False
        return all(starmap(TableReader.is_empty, self._later_holders(name)))

    def identifies_rows(self, name: str) -> bool:
        position = self._position(name)
        return position < self._own and self.first.identifies_rows(position)

    def holds_data(self, name: str) -> bool:
        reader, index = self._holder(self._position(name))
        if reader is not self.first:
            return reader is not self._partitions
        return not (reader.is_index(index) or self.is_empty(name))

    def holds_booleans(self, name: str) -> bool:
        position = self._position(name)
        return position < self._own and are_booleans(self.first.table.sample(position))

    def declared_levels(self, name: str) -> Sequence[Any]:
        reader, index = self._holder(self._position(name))
        return declared_levels(reader.column(index).sample)

    def column(self, name: str) -> ColumnReader:
        """Give a column's reader. Its style serves all the tables, and counts in `conventions`."""
        position = self._position(name)
        self._read.add(position)
        reader, index = self._holder(position)
        return reader.column(index)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        own = []
        beside: dict[TableReader, list[tuple[Column, int]]] = {}
        for column in columns:
            position = self._position(column.name)
            self._read.add(position)
            if position < self._own:
                own.append((column, position))
            else:
                reader, index = self._holder(position)
                beside.setdefault(reader, []).append((column, index))

        rows = 0
        for number, reader in enumerate(self._readers()):
            asked = self._match(reader, own) if number else own
            kept = self._find_kept(reader) if keep_cells else []
            request = reader.request(
                asked, fitting=fitting, kept=[index for index in kept if index is not None]
            )
            if beside and not self._can_take_whole(beside):
                request = request._replace(sliced=True)
            for batch, chunk in reader.read(asked, request):
                if self._hidden:
                    self._compare_with_folder(reader, asked, chunk, number)
                for holder, its in beside.items():
                    batch = self._widen(batch, holder, its, number, rows, fitting)
                if keep_cells:
                    batch = replace(batch, cells=self._gather_cells(reader, number, chunk, kept))
                if self._later:
                    done = number + (batch.progress or 0)
                    batch = replace(batch, progress=done / (1 + len(self._later)))
                rows += batch.size
                yield batch

        if fitting and not rows:
            raise EmptyTableError(f"{self.first.owner} has no rows of data.")
        if keep_cells and not rows:  # a batch still gives the columns' names and types
            chunk = RawChunk(
                0, {index: reader.table.sample(index)[:0] for index in request.columns}, str
            )
            batch = reader.convert(chunk, asked, fitting=fitting)
            for holder, its in beside.items():
                batch = self._widen(batch, holder, its, number, rows, fitting)
            yield replace(batch, cells=self._gather_cells(reader, number, chunk, kept))
        if any(holder is not self._partitions for holder in beside):
            self._check_extra(rows, complete=True)

    def _add_partitions(self, partitions: Mapping[str, Sequence[str | None]]) -> None:
        """Where the files hold such a column themselves, theirs is read."""
        taken = set(map(loose, self.names))
        names = [name for name in partitions if loose(name) not in taken]
        self._hidden = {loose(name): partitions[name] for name in partitions if name not in names}
        if names:
            table = table_of(names, [partitions[name] for name in names])
            self._partitions = TableReader(table, self._rules, names)
            self._beside += [(self._partitions, index) for index in range(len(names))]
            self.names += names

    def _compare_with_folder(
        self, reader: TableReader, asked: Asked, chunk: RawChunk, number: int
    ) -> None:
        for (name, _), index in asked:
            values = self._hidden.get(loose(name))
            if values and contradicts(chunk.columns[index], values[self._first_number + number]):
                reader.note(
                    f"{quoted(name)} is both a column and a part of the folders' names, and the "
                    "two differ. The column was read. To use the other, rename the folders."
                )

    def _add_extra(self, extra: Mapping[str, Any]) -> None:
        count = len(self.names)
        self.names = _name_extra(
            self.names, list(extra), is_fitted=self._rules.conventions is not None
        )
        names = self.names[count:]
        self._extra = table_of(names, [as_column(values, name) for name, values in extra.items()])
        reader = TableReader(self._extra, self._rules, names)
        self._beside += [(reader, index) for index in range(len(names))]
        table = self.first.table
        if table.size is not None and not self._later and not table.handmade:
            self._check_extra(table.size, complete=True)

    def _check_extra(self, rows: int, *, complete: bool) -> None:
        assert self._extra is not None
        size = self._extra.size
        if rows > size or (complete and rows < size):
            at_least = "" if complete else "at least "
            raise DataError(
                f"{quoted(self._extra.header[0])} has {counted(size, 'value')}, but the table has "
                f"{at_least}{counted(rows, 'row')}."
            )

    def _holder(self, position: int) -> tuple[TableReader, int]:
        return (
            (self.first, position) if position < self._own else self._beside[position - self._own]
        )

    def _later_holders(self, name: str) -> Iterator[tuple[TableReader, int]]:
        """Give a column in each table after the first."""
        position = self._position(name)
        if position < self._own:
            for reader in islice(self._readers(), 1, None):
                yield reader, self._locate(reader, position)

    def _readers(self) -> Iterator[TableReader]:
        yield self.first
        for open_reader in self._later:
            yield open_reader()

    def _locate(self, reader: TableReader, position: int) -> int:
        """Find one of the first table's columns in a later one."""
        if reader.names == self.first.names:
            return position
        return reader.index_names(reader.names).position(self.names[position])

    def _match(self, reader: TableReader, own: Asked) -> Asked:
        """Find columns in a later table, and have them read in the first one's styles."""
        asked = []
        for column, position in own:
            index = self._locate(reader, position)
            reader.column(index).style = self.first.column(position).style
            asked.append((column, index))
        return asked

    def _can_take_whole(self, beside: Mapping[TableReader, Asked]) -> bool:
        """Whether the columns beside the table are views, or so short that converting is cheap."""
        extra = self._extra
        if extra is None or any(holder.table is not extra for holder in beside):
            return False
        requests = (holder.request(asked, fitting=True) for holder, asked in beside.items())
        return extra.size <= SAMPLE_ROWS or all(map(extra.are_views, requests))

    def _widen(
        self,
        batch: Batch,
        holder: TableReader,
        asked: Asked,
        number: int,
        start: int,
        fitting: bool,
    ) -> Batch:
        """Add partitions or extra columns to a batch, which has `start` rows above it."""
        table = holder.table
        assert isinstance(table, MemoryTable)
        if holder is self._partitions:
            row = self._first_number + number
            cells = {index: table.cells(index, row, row + 1) for _, index in asked}
            one = holder.convert(RawChunk(1, cells, batch.locate), asked, fitting=fitting)
            more = one.picked(np.zeros(batch.size, np.intp))
        else:
            self._check_extra(start + batch.size, complete=False)
            cells = {index: table.cells(index, start, start + batch.size) for _, index in asked}
            more = holder.convert(
                RawChunk(batch.size, cells, table.rows_from(start)), asked, fitting=fitting
            )
        numbers = {**batch.numbers, **more.numbers}
        labels = {**batch.labels, **more.labels}
        clocks = {**batch.clocks, **more.clocks}
        return Batch(batch.size, numbers, labels, batch.locate, batch.progress, clocks=clocks)

    def _find_kept(self, reader: TableReader) -> Sequence[int | None]:
        """Find each of the first table's columns in a table. None for a margin that it lacks."""
        first = self.first.table.every_column()
        own = reader.table.every_column()
        if reader.names == self.first.names and own == first:
            return own
        kept = [self._locate(reader, index) if index < self._own else None for index in first]
        if lost := [reader.heading(index) for index in own if index not in kept]:
            reader.note(
                f"{reader.owner}: left out {listed(lost)}, since the first file has no such column."
            )
        return kept

    def _gather_cells(
        self, reader: TableReader, number: int, chunk: RawChunk, kept: Sequence[int | None]
    ) -> Any:
        """Make `Batch.cells`."""
        import pyarrow as pa

        from kaiki.data import arrow

        table = reader.table
        arrays = [
            pa.nulls(chunk.size, pa.string())
            if index is None
            else table.verbatim(chunk.columns[index])
            for index in kept
        ]
        for holder, index in self._beside:
            if holder is self._partitions and isinstance(holder.table, MemoryTable):
                value = holder.table.column(index)[self._first_number + number]
                arrays.append(pa.repeat(arrow.from_strings([value or ""])[0], chunk.size))
        metadata = {"typed": ""}
        if table.sep:
            metadata = {"text": "byte-order mark" if table.has_byte_order_mark else ""}
        elif table.handmade:
            metadata = {"workbook": ""}
        return pa.RecordBatch.from_arrays(arrays, self._headings, metadata=metadata)

    @cached_property
    def _headings(self) -> list[str]:
        own = map(self.first.heading, self.first.table.every_column())
        return [*own, *(self._partitions.names if self._partitions else ())]


def _name_extra(own: Sequence[str], extra: Sequence[str], *, is_fitted: bool) -> list[str]:
    """For a fitted model the given values are meant, so a column of the same name gives way."""
    names = free_names(own, extra)
    if not is_fitted:
        return names
    renamed = dict(zip(extra, names[len(own) :], strict=True))
    return [*(renamed.get(name, name) for name in own), *extra]


def allow_running_labels(source: Source, names: Sequence[str]) -> None:
    """Let these columns keep one list of names for all their batches, if they have very many."""
    while isinstance(source, Wrapper):
        source = source.inner
    if isinstance(source, Tables):
        for name in names:
            with suppress(DataError):  # a derived column is none of the table's
                source._rules.running_labels.setdefault(source.find(name), KnownLabels())
