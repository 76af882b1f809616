"""Opens a `Source`. The usual one is one or more tables read as one, with any further columns beside them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

from kaiki.data.cells import are_booleans
from kaiki.data.column import ColumnReader
from kaiki.data.file import File
from kaiki.data.formats import Input
from kaiki.data.memory import Columns, as_column, open_memory
from kaiki.data.pairing import check_row_order
from kaiki.data.part import Asked, Part
from kaiki.data.raw import Chunk
from kaiki.data.spelling import Names, free_names, tidy
from kaiki.data.style import Rules
from kaiki.data.table import Batch, Column, EmptyTableError, Kind, Source
from kaiki.errors import DataError, KaikiError, counted, listed, quoted

Extra: TypeAlias = Mapping[str, Any] | None


def open_source(
    data: Any,
    wanted: Sequence[str] = (),
    *,
    na: Sequence[str] = (),
    extra: Extra = None,
    positional: Sequence[str] = (),
    conventions: Mapping[str, Mapping[str, str]] | None = None,
    certain: bool = False,
) -> Source:
    """A path or several, a `File`, a table in memory or a Dask collection, ready to be read.

    wanted: column names known in advance, which point to a file's header line, separator and sheet.
    na: marks for a missing cell, beside the `File`'s own.
    extra: further columns, which come last. See `with_extra` for a name that is taken.
    positional: names for the columns of a table that has none.
    conventions: `Source.conventions` of the table that a model was fitted to. They settle what this one leaves open.
    certain: as in `Rules`.
    """
    check_row_order(data, extra or {})
    if _is_paths(data):
        data = File(data)
    if not isinstance(data, File):
        rules = Rules(_marks(na), conventions=conventions)
        if hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask"):
            with _needing_dask():
                from kaiki.data.cluster.collection import Collection

            return Collection(data, rules, wanted, extra, positional)
        return Tables(Part(open_memory(data, positional), rules, None, positional), [], extra, rules)

    rules = Rules(
        na=_marks([*data.na, *na]),
        decimal=data.decimal,
        dates=data.dates,
        keep_na=data.keep_na,
        conventions=conventions,
        certain=certain,
        totals=data.totals,
    )
    if data.scheduler is not None:
        with _needing_dask():
            from kaiki.data.cluster.files import ClusterFiles

        return ClusterFiles(data, rules, wanted, extra, positional)
    return open_files(data, rules, wanted, extra, positional)


def open_files(data: File, rules: Rules, wanted: Sequence[str], extra: Extra, positional: Sequence[str]) -> Tables:
    """Files as this process sees them."""
    first, *rest = inputs = [data.copies.get(path) or Input(path) for path in data.paths]
    data.copies.update({path: copy for path, copy in zip(data.paths, inputs, strict=True) if copy.path != path})

    def open_part(path: Input, positional: Sequence[str]) -> Part:
        return Part(path.open(data, wanted or positional, certain=rules.certain), rules, data.names, positional)

    part = open_part(first, positional)
    return Tables(part, [partial(open_part, path, part.names) for path in rest], extra, rules, data.paths)


class Tables:
    """Later tables are opened one at a time, and their columns are matched to the first one's by name."""

    spread = None

    def __init__(
        self,
        first: Part,
        later: Sequence[Callable[[], Part]],
        extra: Extra,
        rules: Rules,
        files: tuple[str, ...] = (),
    ) -> None:
        self.first, self._later, self._rules, self.files = first, later, rules, files
        self.names, self.replayable, self.na = list(first.names), first.table.replayable, rules.na
        self._own, self._index = len(self.names), first.index
        self._read: set[int] = set()
        if extra:
            self.names = with_extra(self.names, extra, rules)
            self._beside = Columns(self.names[self._own :], [as_column(extra[name], name) for name in extra])
            self._extra = Part(self._beside, rules)
            self._index = Names(self.names, first.table.title or "The table").index
            if first.table.size is not None and not later and not first.table.handmade:
                self._check_extra(first.table.size, complete=True)

    @property
    def notes(self) -> Sequence[str]:
        return list(self._rules.notes)

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        found = {
            self.names[i]: self.first.conventions(i) if i < self._own else self._extra.conventions(i - self._own)
            for i in sorted(self._read)
        }
        return {name: known for name, known in found.items() if known}

    def find(self, name: str) -> str:
        return self.names[self._index(name)]

    def kind(self, name: str) -> Kind:
        index = self._index(name)
        if index >= self._own:
            return self._extra.kind(index - self._own) or Kind.NUMBER
        kinds = (part.kind(self._position(part, index)) for part in self._parts())
        return next(filter(None, kinds), Kind.NUMBER)

    def identifies_rows(self, name: str) -> bool:
        index = self._index(name)
        return index < self._own and self.first.identifies_rows(index)

    def is_index(self, name: str) -> bool:
        index = self._index(name)
        return index < self._own and self.first.is_index(index)

    def holds_booleans(self, name: str) -> bool:
        index = self._index(name)
        return index < self._own and are_booleans(self.first.table.sample(index))

    def reader(self, name: str) -> ColumnReader:
        """A column's reader in the first table. Its style serves all the tables, and counts in `conventions`."""
        index = self._index(name)
        self._read.add(index)
        return self.first.reader(index) if index < self._own else self._extra.reader(index - self._own)

    def batches(self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False) -> Iterator[Batch]:
        found = [(column, self._index(column.name)) for column in columns]
        beside = [(column, index - self._own) for column, index in found if index >= self._own]
        sliced = bool(beside) and not self._beside.are_views(self._extra.request(beside, fitting))
        self._read.update(index for _, index in found)
        rows = 0
        for done, part in enumerate(self._parts()):
            asked = [(column, self._position(part, index)) for column, index in found if index < self._own]
            for index in (index for _, index in found if done and index < self._own):
                part.reader(self._position(part, index)).style = self.first.reader(index).style
            kept = self._kept(part) if keep_cells else []
            request = part.request(asked, fitting, [index for index in kept if index is not None])
            for batch, chunk in part.read(asked, request._replace(sliced=True) if sliced else request):
                if beside:
                    batch = self._with_extra(batch, beside, rows, fitting)
                if keep_cells:
                    batch = replace(batch, cells=self._cells(part, chunk, kept))
                if self._later:
                    batch = replace(batch, progress=(done + (batch.progress or 0)) / (1 + len(self._later)))
                rows += batch.size
                yield batch
        if fitting and not rows:
            raise EmptyTableError(f"{self.first.table.title or 'The table'} has no rows of data.")
        if keep_cells and not rows:  # a batch still gives the columns' names and types
            chunk = Chunk(0, {index: part.table.sample(index)[:0] for index in request.columns}, str)
            yield replace(part.convert(chunk, asked, fitting), cells=self._cells(part, chunk, kept))
        if beside:
            self._check_extra(rows, complete=True)

    def _parts(self) -> Iterator[Part]:
        yield self.first
        for open_part in self._later:
            yield open_part()

    def _position(self, part: Part, index: int) -> int:
        same = part is self.first or part.names == self.first.names
        return index if same else part.index(self.names[index])

    def _with_extra(self, batch: Batch, asked: Asked, start: int, fitting: bool) -> Batch:
        self._check_extra(start + batch.size, complete=False)
        cells = {index: self._beside.cells(index, start, start + batch.size) for _, index in asked}
        more = self._extra.convert(Chunk(batch.size, cells, self._beside.rows_from(start)), asked, fitting)
        numbers, labels = {**batch.numbers, **more.numbers}, {**batch.labels, **more.labels}
        return Batch(batch.size, numbers, labels, batch.locate, batch.progress)

    def _check_extra(self, rows: int, complete: bool) -> None:
        size = self._beside.size
        if rows > size or (complete and rows < size):
            has = f"{quoted(self._beside.header[0])} has {counted(size, 'value')}"
            raise DataError(f"{has}, but the table has {'' if complete else 'at least '}{counted(rows, 'row')}.")

    def _kept(self, part: Part) -> Sequence[int | None]:
        """Where `part` has each of the first table's columns. None for a margin that it lacks."""
        first, own = self.first.table.every_column(), part.table.every_column()
        if part.names == self.first.names and own == first:
            return own
        kept = [self._position(part, index) if index < self._own else None for index in first]
        if lost := [part.heading(index) for index in own if index not in kept]:
            reason = "since the first file has no such column"
            part.note(f"{part.table.title}: left out {listed(lost)}, {reason}.")
        return kept

    def _cells(self, part: Part, chunk: Chunk, kept: Sequence[int | None]) -> Any:
        import pyarrow as pa

        arrays = [
            pa.nulls(chunk.size, pa.string()) if i is None else part.table.verbatim(chunk.columns[i]) for i in kept
        ]
        origin = "text" if part.table.sep else "workbook" if part.table.handmade else "typed"
        return pa.RecordBatch.from_arrays(arrays, self._headings, metadata={origin: ""})

    @cached_property
    def _headings(self) -> list[str]:
        return [self.first.heading(index) for index in self.first.table.every_column()]


def is_index(source: Source, name: str) -> bool:
    """Whether a column was a frame's index, or holds row numbers."""
    if source.identifies_rows(name) and source.kind(name) is not Kind.TEXT:
        return True
    table = _local_table(source)
    return table is not None and table.is_index(name)


def holds_booleans(source: Source, name: str) -> bool:
    """Whether a column's first cells are true and false."""
    table = _local_table(source)
    return table is not None and table.holds_booleans(name)


def _local_table(source: Source) -> Tables | None:
    """What this process knows of a table. Of one on a cluster, that is its names and types."""
    table = getattr(source, "_outline", source)
    return table if isinstance(table, Tables) else None


def with_extra(own: Sequence[str], extra: Iterable[str], rules: Rules) -> list[str]:
    """A taken name gets underscores. For a fitted model the given values are meant, so the table's column gives way."""
    names = free_names(own, extra)
    if rules.conventions is None:
        return names
    renamed = dict(zip(extra, names[len(own) :], strict=True))
    return [*(renamed.get(name, name) for name in own), *extra]


@contextmanager
def _needing_dask() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise KaikiError(
            f'Work on a cluster needs the extra "dask" ({error}). In a clone of Kaiki, run: pip install ".[dask]"'
        ) from None


def _is_paths(data: object) -> bool:
    paths = data if isinstance(data, list | tuple) else [data]
    return bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)


def _marks(marks: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(tidy, marks)))
