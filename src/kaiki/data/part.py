"""One table with its columns named and read: a whole source, or one of its files."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kaiki.data import identifiers, totals
from kaiki.data.cells import distinct, is_ready
from kaiki.data.column import ColumnReader
from kaiki.data.labels import LabelReader
from kaiki.data.layout import Row, footnote_notes, is_empty, is_footnote
from kaiki.data.numbers import read_dates, read_numbers
from kaiki.data.raw import SAMPLE_ROWS, Cells, Chunk, RawTable, Request
from kaiki.data.spelling import Names
from kaiki.data.style import Rules
from kaiki.data.table import Batch, Column, Kind
from kaiki.errors import DataError, counted, listed

Asked = Sequence[tuple[Column, int]]  # each with the position of its column

_WITNESSES = 200  # the columns that are searched for a table's decimal mark, or a label


class Part:
    """Columns go by position here. `names` replaces the header; `positional` stands in for a missing one."""

    def __init__(
        self, table: RawTable, rules: Rules, names: Sequence[str] | None = None, positional: Sequence[str] = ()
    ) -> None:
        self.table, self._rules, self._owner = table, rules, table.title or "The table"
        self.names = self._name_columns(names, positional)
        self.header = table.header if table.named and names is None else self.names
        self.index = Names(self.names, self._owner).index
        self._readers: dict[int, ColumnReader] = {}
        self._label_readers: dict[tuple[int, Kind, bool], LabelReader] = {}
        self.note(*table.notes)

    def note(self, *notes: str) -> None:
        """Pass notes on without the file's folder, since they are saved with the model."""
        path = self.table.title.partition(', sheet "')[0]
        folder = path.removesuffix(os.path.basename(path))
        self._rules.note(*(note.removeprefix(folder) for note in notes))

    def kind(self, index: int) -> Kind | None:
        """None if the cells are all missing."""
        if index not in self._readers and is_ready(self.table.sample(index)):
            return Kind.NUMBER
        if self.reader(index).kind is None and self.table.replayable:
            self.reader(index).look_further()
        return self.reader(index).kind

    def heading(self, index: int) -> str:
        """A column's name as typed. A margin has none."""
        return self.header[index] if index < len(self.header) else ""

    def is_index(self, index: int) -> bool:
        """Whether a column was a frame's index, or holds row numbers."""
        name = self.header[index]
        if self.table.header[index] in self.table.stored_index:
            return True
        if identifiers.is_nameless_index(name, index):
            return True
        if not identifiers.may_number_rows(name):
            return False
        return identifiers.numbers_rows(name, self._first_cells(index))

    def identifies_rows(self, index: int) -> bool:
        if self.is_index(index):
            return True
        if self.kind(index) is not Kind.TEXT:
            return False
        reader = self.reader(index)
        codes = LabelReader(reader, Kind.TEXT, fitting=False).read(reader.sample, str).codes
        return bool((codes >= 0).sum() > 1 and np.bincount(codes[codes >= 0]).max() == 1)

    def request(self, asked: Asked, fitting: bool, kept: Sequence[int] = ()) -> Request:
        """What to ask of the table. The `kept` columns are needed as they are."""
        columns = list(dict.fromkeys([*(index for _, index in asked), *kept]))
        numeric = set(columns).difference(kept, (index for column, index in asked if column.kind is not Kind.NUMBER))
        decimal = None
        if self.table.sep and numeric:
            marks = {index: self.reader(index).mark() for index in numeric}
            decimal = Counter(marks.values()).most_common(1)[0][0]
            numeric = {index for index in numeric if marks[index] == decimal}
        return Request(columns, numeric, decimal, self._rules.na, fitting)

    def read(self, asked: Asked, request: Request) -> Iterator[tuple[Batch, Chunk]]:
        """The table's batches, each with the chunk that it was read from."""
        if not request.fitting:
            return self._read_every_row(asked, request)
        if self.table.handmade and self._rules.totals == "drop":
            return self._read_around_totals(asked, request)
        return self._read_observations(asked, request)

    def convert(self, chunk: Chunk, asked: Asked, fitting: bool) -> Batch:
        numbers, labels = {}, {}
        for (name, kind), index in asked:
            cells = chunk.columns[index]
            if (
                kind is Kind.NUMBER
                and is_ready(cells)
                and not (self._rules.na or self._rules.remembered(self.names[index]))
            ):
                numbers[name] = cells
            elif kind is Kind.NUMBER:
                numbers[name] = read_numbers(self.reader(index), cells, chunk.locate, chunk.cast_with)
            elif kind is Kind.DATE:
                numbers[name] = read_dates(self.reader(index), cells, chunk.locate)
            else:
                labels[name] = self._labels(index, kind, fitting).read(cells, chunk.locate)
        return Batch(chunk.size, numbers, labels, chunk.locate, chunk.progress)

    def reader(self, index: int) -> ColumnReader:
        if index not in self._readers:
            self._readers[index] = ColumnReader(self.names[index], self.table, index, self._rules, self._shared_mark)
        return self._readers[index]

    def conventions(self, index: int) -> dict[str, str]:
        """What a model keeps of a column that was read."""
        typed = "" if self.table.handmade or self.heading(index) == self.names[index] else self.heading(index)
        known = {"heading": typed if typed.strip() == self.names[index] else None}
        if reader := self._readers.get(index):
            known |= reader.style.to_dict(None if self._rules.decimal or self.table.sep == ";" else ".")
            known["apart"] = known.get("decimal") if "decimal" in known and len(self._marks_shown) > 1 else None
            dated_levels = (index, Kind.LEVEL, True) in self._label_readers and reader.kind is Kind.DATE
            if reader.stored != "text" or (dated_levels and not self.table.handmade):
                known["type"] = reader.stored
        return {key: value for key, value in known.items() if value}

    def _first_cells(self, index: int) -> Cells:
        """A column's sample, even where the format gives only its type."""
        sample = self.table.sample(index)
        if len(sample) or not self.table.size:
            return sample
        return next(self.table.chunks(Request([index]))).columns[index][:SAMPLE_ROWS]

    def _labels(self, index: int, kind: Kind, fitting: bool) -> LabelReader:
        if (index, kind, fitting) not in self._label_readers:
            self._label_readers[index, kind, fitting] = LabelReader(self.reader(index), kind, fitting)
        return self._label_readers[index, kind, fitting]

    def _name_columns(self, given: Sequence[str] | None, positional: Sequence[str]) -> Sequence[str]:
        header, has = self.table.header, f"{self._owner} has {counted(len(self.table.header), 'column')}"
        if given is not None:
            if len(given) != len(header):
                raise DataError(f"{has}, but --names gives {len(given)}: {listed(given)}.")
            return given
        if self.table.named:
            bare = [name.strip() or f"column{number}" for number, name in enumerate(header, 1)]
            uses = Counter(bare)
            return [name if uses[name] == 1 else typed or name for name, typed in zip(bare, header, strict=True)]
        if len(positional) == len(header) and set(positional) != set(header):
            header = positional
        # A file or a frame like the one that was fitted holds the target too, and gets the same default names.
        like_fitted = (self.table.title or header[0] == "0") and set(positional) <= set(header)
        if len(positional) not in (0, len(header)) and not like_fitted:
            remedy = "Add a header, or pass --names." if self.table.title else "Give those, or a table with names."
            raise DataError(f"{has} and no names, but the model needs {listed(positional)}. {remedy}")
        if self.table.title:
            columns = listed(header)
            self.note(f"{self._owner} has no header, so its columns are {columns} (see --names).")
        return header

    def _shared_mark(self) -> str | None:
        return self._marks_shown[0] if len(self._marks_shown) == 1 else None

    @cached_property
    def _marks_shown(self) -> list[str]:
        """The decimal marks of the columns that tell."""
        marks: list[str] = []
        for reader in map(self.reader, range(min(len(self.names), _WITNESSES))):
            if reader.clue and reader.clue not in marks and reader.kind is Kind.NUMBER:
                marks.append(reader.clue)
        # Between semicolons a point may well be part of an item number or a date.
        return [mark for mark in marks if mark == "," or self.table.sep != ";"]

    def _chunks(self, request: Request) -> Iterator[Chunk]:
        for chunk in self.table.chunks(request):
            self.note(*chunk.notes)
            if chunk.size:
                yield chunk

    def _read_every_row(self, asked: Asked, request: Request) -> Iterator[tuple[Batch, Chunk]]:
        for chunk in self._chunks(request):
            if chunk.last_rows:
                chunk, batch = self._end_as_it_is(chunk, asked)
            else:
                batch = self.convert(chunk, asked, fitting=False)
            if chunk.size:
                yield batch, chunk

    def _read_observations(self, asked: Asked, request: Request) -> Iterator[tuple[Batch, Chunk]]:
        """Totals at the end are left out. They are searched for only if the pass gives a reason."""
        searching = self.table.handmade and self._rules.totals != "keep"
        watched = [name for (name, kind), _ in asked if kind is Kind.NUMBER]
        watch = totals.Watch(watched if searching else ())
        for chunk in self._chunks(request):
            if not (searching and chunk.last_rows):
                batch = self.convert(chunk, asked, fitting=True)
                watch.add(batch)
                yield batch, chunk
            elif (unsuspected := self._convert_if_clear(chunk, asked, watch)) is not None:
                yield unsuspected, chunk
            else:
                for run in chunk.without(self._find_totals(chunk).last):
                    yield self.convert(run, asked, fitting=True), run

    def _read_around_totals(self, asked: Asked, request: Request) -> Iterator[tuple[Batch, Chunk]]:
        """Totals are found before the pass, since they may stand in the first row."""
        (last,) = deque(self.table.chunks(Request([0], fitting=True)), maxlen=1)
        found = self._find_totals(last) if last.last_rows else totals.Found()
        for number, chunk in enumerate(self._chunks(request)):
            left_out = [*found.last] if chunk.last_rows else []
            if found.first and number == 0:
                left_out.append(0)
            for run in chunk.without(left_out):
                yield self.convert(run, asked, fitting=True), run

    def _convert_if_clear(self, last: Chunk, asked: Asked, watch: totals.Watch) -> Batch | None:
        if any(map(totals.has_label, [self._first_row, *last.last_rows])):
            return None
        try:
            batch = self.convert(last, asked, fitting=True)
        except DataError:  # the label of a total may stand among numbers
            return None
        return None if watch.suspects(batch) else batch

    def _find_totals(self, last: Chunk) -> totals.Found:
        # Readers of its own, so that the columns outside the model leave no notes.
        quiet = Part(self.table, replace(self._rules, notes={}), self.names)
        drop = self._rules.totals == "drop"
        found = totals.find(self.table, last, self._first_row, quiet.reader, drop=drop)
        self.note(*found.notes)
        return found

    @cached_property
    def _first_row(self) -> Row:
        columns = map(self.table.sample, range(min(len(self.names), _WITNESSES)))
        return [cell for cells in columns for cell in distinct(cells[:1])[1]]

    def _end_as_it_is(self, chunk: Chunk, asked: Asked) -> tuple[Chunk, Batch]:
        """The final chunk to predict for. Footnotes and totals are rows like any other, unless they cannot be read."""
        rows, below = list(chunk.last_rows), list[Row]()
        while True:
            try:
                batch = self.convert(chunk, asked, fitting=False)
            except DataError:
                if not rows or not (is_empty(row := rows[-1]) or is_footnote(row, len(row)) or totals.has_label(row)):
                    raise
                below.insert(0, rows.pop())
                chunk = chunk.without_last(1)
            else:
                self.note(*footnote_notes(self.table.title, below))
                return chunk, batch
