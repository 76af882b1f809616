"""One table with its columns named and read: a whole source, or one of its files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kaiki.data import totals
from kaiki.data.cells import is_ready
from kaiki.data.column import ColumnReader
from kaiki.data.raw import Chunk, RawTable, Request
from kaiki.data.spelling import Names
from kaiki.data.style import Rules
from kaiki.data.table import Batch, Column, Kind
from kaiki.errors import DataError, counted, listed

Asked = Sequence[tuple[Column, int]]  # each with the position of its column

_WITNESSES = 200  # the columns that are asked for the decimal mark of a table
_NAMELESS = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__|\.\.\.1")  # as pandas and R fill in an empty name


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
        rules.note(*table.notes)

    def kind(self, index: int) -> Kind | None:
        """None if the first cells are all missing."""
        return Kind.NUMBER if is_ready(self.table.sample(index)) else self.reader(index).kind

    def identifies_rows(self, index: int) -> bool:
        name = self.header[index]
        if (index == 0 or name.startswith("__")) and _NAMELESS.fullmatch(name):
            return True
        if self.kind(index) is not Kind.TEXT:
            return False
        reader = self.reader(index)
        codes = reader.labels(reader.sample, Kind.TEXT, str, fitting=False).codes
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
        # A row of totals holds the sum of every column, so one column is enough to watch for it.
        watched = [name for (name, kind), _ in asked if kind is Kind.NUMBER and self.table.handmade][:1]
        total = 0.0
        for chunk in self.table.chunks(request):
            self._rules.note(*chunk.notes)
            last_row = chunk.last_row if request.fitting else None
            # A label comes first, as it may stand in a column of numbers, which then cannot be read.
            if last_row and totals.has_label(last_row):
                chunk, last_row = self._without_totals(chunk, last_row), None
            if not chunk.size:
                continue
            batch = self.convert(chunk, asked, request.fitting)
            for name in watched if request.fitting else ():
                total += totals.sum_of(batch.numbers[name])
                if last_row and totals.may_be_total(float(batch.numbers[name][-1]), total):
                    chunk = self._without_totals(chunk, last_row)
                    batch = self.convert(chunk, asked, request.fitting)
            if chunk.size:
                yield batch, chunk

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
            elif kind in (Kind.NUMBER, Kind.DATE):
                numbers[name] = self.reader(index).numbers(cells, kind, chunk.locate, chunk.cast_with)
            else:
                labels[name] = self.reader(index).labels(cells, kind, chunk.locate, fitting)
        return Batch(chunk.size, numbers, labels, chunk.locate, chunk.progress)

    def reader(self, index: int) -> ColumnReader:
        if index not in self._readers:
            self._readers[index] = ColumnReader(self.names[index], self.table, index, self._rules, self._shared_mark)
        return self._readers[index]

    def conventions(self, index: int) -> dict[str, str]:
        if index not in self._readers:
            return {}
        return self.reader(index).style.to_dict(None if self._rules.decimal or self.table.sep == ";" else ".")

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
        # A file like the one that was fitted holds the target too, and gets the same default names.
        if len(positional) not in (0, len(header)) and not (self.table.title and set(positional) <= set(header)):
            remedy = "Add a header, or pass --names." if self.table.title else "Give those, or a table with names."
            raise DataError(f"{has} and no names, but the model needs {listed(positional)}. {remedy}")
        if self.table.title:
            self._rules.note(f"{self._owner} has no header, so its columns are {listed(header)} (see --names).")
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

    def _without_totals(self, chunk: Chunk, last_row: Sequence[object]) -> Chunk:
        """The final chunk, less its last row if that holds totals."""
        # Readers of its own, so that the columns outside the model leave no notes.
        quiet = Part(self.table, replace(self._rules, notes={}), self.names)
        where = chunk.locate(chunk.size - 1)
        if totals.ends_in_totals(self.table, last_row, quiet.reader):
            self._rules.note(f"{where} holds the totals of the rows above, and was left out.")
            return chunk.without_last_row()
        if totals.has_label(last_row):
            self._rules.note(f"{where} is labelled as a total, but does not hold the sums above it, so it was kept.")
        return chunk
