"""One table with its columns named and read: a whole source, or one of its files."""

import math
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kaiki.data import identifiers, totals
from kaiki.data.cells.arrays import as_list, is_ready
from kaiki.data.cells.clock import read_clock
from kaiki.data.cells.column import CellError, ColumnReader
from kaiki.data.cells.labels import LabelReader
from kaiki.data.cells.numbers import commit_to_mark, read_dates, read_numbers
from kaiki.data.formats.shapes import footnote_notes, is_footnote
from kaiki.data.grammar.kinds import BARE_NUMBER, has_summary_label
from kaiki.data.raw import SAMPLE_ROWS, ChunkRequest, RawChunk, RawTable, Row
from kaiki.data.spelling import NameIndex, is_blank_row
from kaiki.data.style import ReadingRules
from kaiki.data.sums import RunningSums, SumWatch
from kaiki.data.table import Batch, Column, Kind
from kaiki.errors import DataError, UsageError, counted, listed

Asked: TypeAlias = Sequence[tuple[Column, int]]  # each with the position of its column

_SEARCHED_COLUMNS = 200  # for a table's decimal mark, or for the label of its totals
_WATCHED_COLUMNS = 4  # whose sums are kept during a pass
_FIRST_LABELS = 200  # among which a category nearly always repeats one
_LIVE_IDENTIFIERS = 20  # rows that a pipe waits for, to tell whether "id" only numbers them


class TableReader:
    """Columns go by position here.

    names: replace the header.
    positional: stand in for a missing header.
    """

    def __init__(
        self,
        table: RawTable,
        rules: ReadingRules,
        names: Sequence[str] | None = None,
        positional: Sequence[str] = (),
    ) -> None:
        self.table = table
        self.owner = table.title or "The table"
        self._rules = rules
        self.names = self._name_columns(names, positional)
        self.header = table.header if table.named and names is None else self.names
        self._columns: dict[int, ColumnReader] = {}
        self._ready_samples: dict[int, Any] = {}
        self._label_readers: dict[tuple[int, Kind, bool], LabelReader] = {}
        if table.notes:
            self.note(*table.notes)

    def index_names(self, names: Sequence[str]) -> NameIndex:
        """Prepare to find names among this table's columns, and any beside them."""
        option = self._rules.option
        advice = ""
        if self.table.handmade and (self.table.has_preface or not self.table.named):
            advice = f"If its header was not found, pass {option('lines')} or {option('names')}."
        return NameIndex(names, self.owner, advice=advice)

    def note(self, *notes: str) -> None:
        """Pass notes on without the file's folder, since they are saved with the model."""
        path = self.table.title.partition(', sheet "')[0]
        folder = path.removesuffix(os.path.basename(path))
        self._rules.note(*(note.removeprefix(folder) for note in notes))

    def column(self, index: int) -> ColumnReader:
        if index not in self._columns:
            self._columns[index] = ColumnReader(
                self.names[index], self.table, index, self._rules, self._shared_mark
            )
        return self._columns[index]

    def heading(self, index: int) -> str:
        """Give a column's name as typed. A margin has none."""
        return self.header[index] if index < len(self.header) else ""

    def kind(self, index: int) -> Kind | None:
        """None if the cells are all missing."""
        if index not in self._columns and self._ready_sample(index) is not None:
            return Kind.NUMBER
        return self.column(index).find_kind()

    def is_empty(self, index: int) -> bool:
        if index not in self._columns and not self._rules.na:
            sample = self._ready_sample(index)
            if sample is not None and len(sample) and not math.isnan(sample[0]):
                return False
        return self.column(index).is_empty()

    def is_index(self, index: int) -> bool:
        """Whether a column was a frame's index, or holds row numbers."""
        name = self.header[index]
        is_stored = self.table.header[index] in self.table.stored_index
        if is_stored or identifiers.is_nameless_index(name, index):
            return True
        if not identifiers.may_number_rows(name):
            return False
        count = _LIVE_IDENTIFIERS if self.table.live else SAMPLE_ROWS
        return identifiers.numbers_rows(name, self.column(index).first_cells(count))

    def identifies_rows(self, index: int) -> bool:
        if self.is_index(index):
            return True
        if self.kind(index) is not Kind.TEXT:
            return False
        column = self.column(index)
        reader = LabelReader(column, Kind.TEXT, fitting=False)
        for cells in (column.sample[:_FIRST_LABELS], column.sample):
            labels = reader.read(cells, str)
            codes = labels.codes[labels.codes >= 0]
            if np.bincount(codes).max(initial=0) > 1:
                return False
        if len(codes) < 2:
            return False
        reader.note_unread_values(labels.names)
        return True

    def conventions(self, index: int) -> dict[str, str]:
        """Give what a model keeps of a column that was read."""
        known = {}
        heading = self.heading(index)
        if heading != self.names[index] == heading.strip() and not self.table.handmade:
            known["heading"] = heading
        column = self._columns.get(index)
        if column is None:
            return known
        has_usual_mark = not self._rules.decimal and self.table.sep != ";"
        known |= column.style.to_dict(usual_mark="." if has_usual_mark else None)
        if "decimal" in known and len(self._marks_shown) > 1:
            known["apart"] = known["decimal"]
        has_dated_levels = (
            index,
            Kind.LEVEL,
            True,
        ) in self._label_readers and column.kind is Kind.DATE
        is_telling = column.stored != "text" or (has_dated_levels and not self.table.handmade)
        if column.stored and is_telling:
            known["type"] = column.stored
        return known

    def request(self, asked: Asked, *, fitting: bool, kept: Sequence[int] = ()) -> ChunkRequest:
        """Say what a pass needs of the table. The `kept` columns are needed as they are."""
        columns = list(dict.fromkeys([*(index for _, index in asked), *kept]))
        not_numbers = [index for column, index in asked if column.kind is not Kind.NUMBER]
        numeric = set(columns).difference(kept, not_numbers)
        decimal = None
        if self.table.sep and numeric:
            marks = {index: self.column(index).decimal_mark() for index in numeric}
            decimal = Counter(marks.values()).most_common(1)[0][0]
            numeric = {index for index in numeric if marks[index] == decimal}
        if self.table.sep and self.table.live:
            # Which cells are cast together depends on timing, so the mark is fixed beforehand.
            numeric = set(filter(self._begins_with_bare_number, numeric))
            for index in numeric if decimal else ():
                commit_to_mark(self.column(index), str(decimal))
        return ChunkRequest(columns, numeric, decimal=decimal, na=self._rules.na, fitting=fitting)

    def read(self, asked: Asked, request: ChunkRequest) -> Iterator[tuple[Batch, RawChunk]]:
        """Give the table's batches, each with the chunk that it was read from."""
        if not request.fitting:
            return self._read_for_predicting(asked, request)
        if not self.table.handmade or self._rules.totals == "keep":
            chunks = self._chunks(asked, request)
            return ((self.convert(chunk, asked, fitting=True), chunk) for chunk in chunks)
        if self._rules.totals == "drop":
            return self._read_around_totals(asked, request)
        return self._read_watching_sums(asked, request)

    def convert(self, chunk: RawChunk, asked: Asked, *, fitting: bool) -> Batch:
        """Interpret a chunk's cells. Of several bad ones, the highest is reported."""
        numbers = {}
        labels = {}
        clocks = {}
        errors = []
        has_rules = self._rules.na or self._rules.conventions
        for (name, kind), index in asked:
            cells = chunk.columns[index]
            try:
                if kind is Kind.DATE:
                    numbers[name] = read_dates(self.column(index), cells, chunk.locate)
                elif kind is Kind.CLOCK:
                    clocks[name] = read_clock(self.column(index), cells, chunk.locate)
                elif kind is not Kind.NUMBER:
                    labels[name] = self._labels(index, kind, fitting).read(cells, chunk.locate)
                elif is_ready(cells) and not (has_rules and self._has_rules_for(index)):
                    numbers[name] = cells
                else:
                    numbers[name] = read_numbers(
                        self.column(index), cells, chunk.locate, chunk.cast_with
                    )
            except CellError as error:
                errors.append(error)
        if errors:
            raise self._first_error(errors)
        return Batch(chunk.size, numbers, labels, chunk.locate, chunk.progress, clocks=clocks)

    def _ready_sample(self, index: int) -> Any:
        """Give a column's first cells, if they are numbers that need no reading, or else None."""
        if index not in self._ready_samples:
            sample = self.table.sample(index)
            self._ready_samples[index] = sample if is_ready(sample) else None
        return self._ready_samples[index]

    def _has_rules_for(self, index: int) -> bool:
        return bool(self._rules.na or self._rules.remembered(self.names[index]))

    def _first_error(self, errors: Sequence[CellError]) -> DataError:
        first = min(errors, key=lambda error: error.row)
        lines = self._rules.option("lines")
        fills_row = sum(error.row == first.row for error in errors) > 1
        if fills_row and self.table.handmade and lines not in str(first):
            return DataError(f"{first} If another table begins here, choose one with {lines}.")
        return first

    def _begins_with_bare_number(self, index: int) -> bool:
        return any(map(BARE_NUMBER.fullmatch, map(str.strip, as_list(self.column(index).sample))))

    def _labels(self, index: int, kind: Kind, fitting: bool) -> LabelReader:
        key = (index, kind, fitting)
        if key not in self._label_readers:
            column = self.column(index)
            known = self._rules.running_labels.get(column.name)
            self._label_readers[key] = LabelReader(column, kind, fitting=fitting, known=known)
        return self._label_readers[key]

    def _name_columns(
        self, given: Sequence[str] | None, positional: Sequence[str]
    ) -> Sequence[str]:
        header = self.table.header
        if given is not None:
            if len(given) != len(header):
                raise DataError(
                    f"{self.owner} has {counted(len(header), 'column')}, but "
                    f"{self._rules.option('names')} gives {len(given)}: {listed(given)}."
                )
            return given
        if not self.table.named:
            return self._name_by_position(positional)
        bare = [name.strip() or f"column{number}" for number, name in enumerate(header, 1)]
        if len(set(bare)) == len(bare):
            return bare
        uses = Counter(bare)  # names that differ only in spaces keep them
        return [
            name if uses[name] == 1 else typed or name
            for name, typed in zip(bare, header, strict=True)
        ]

    def _name_by_position(self, positional: Sequence[str]) -> Sequence[str]:
        names = self.table.header
        is_file = bool(self.table.title)
        if len(positional) == len(names) and set(positional) != set(names):
            names = positional
        # A file or frame like the fitted one holds the target too, under the same default names.
        is_like_fitted = (is_file or names[0] == "0") and set(positional) <= set(names)
        if len(positional) not in (0, len(names)) and not is_like_fitted:
            remedy = "Give those, or a table with names."
            if is_file:
                remedy = f"Add a header, or pass {self._rules.option('names')}."
            raise DataError(
                f"{self.owner} has {counted(len(names), 'column')} and no names, but the model "
                f"needs {listed(positional)}. {remedy}"
            )
        if is_file:
            see = f"see {self._rules.option('names')}"
            self.note(f"{self.owner} has no header, so its columns are {listed(names)} ({see}).")
        return names

    def _shared_mark(self) -> str | None:
        return self._marks_shown[0] if len(self._marks_shown) == 1 else None

    @cached_property
    def _marks_shown(self) -> list[str]:
        """The decimal marks of the columns that tell."""
        marks: list[str] = []
        for index in range(min(len(self.names), _SEARCHED_COLUMNS)):
            try:
                column = self.column(index)
            except (DataError, UsageError):  # a column that is not used may be of any type
                continue
            if column.clue and column.clue not in marks and column.kind is Kind.NUMBER:
                marks.append(column.clue)
        # Between semicolons a point may well be part of an item number or a date.
        return [mark for mark in marks if mark == "," or self.table.sep != ";"]

    def _chunks(self, asked: Asked, request: ChunkRequest) -> Iterator[RawChunk]:
        for chunk in self.table.chunks(request):
            if chunk.fault:
                if chunk.size:
                    self.convert(chunk, asked, fitting=request.fitting)
                raise chunk.fault
            if chunk.notes:
                self.note(*chunk.notes)
            if chunk.size:
                yield chunk

    def _read_for_predicting(
        self, asked: Asked, request: ChunkRequest
    ) -> Iterator[tuple[Batch, RawChunk]]:
        """Footnotes and totals are rows like any other, unless they cannot be read."""
        for chunk in self._chunks(asked, request):
            last_rows = list(chunk.last_rows)
            below: list[Row] = []
            while True:
                try:
                    batch = self.convert(chunk, asked, fitting=False)
                    break
                except DataError:
                    if not last_rows or not _may_be_below_table(last_rows[-1]):
                        raise
                    below.append(last_rows.pop())
                    chunk = chunk.without_last(1)
            if below:
                self.note(*footnote_notes(self.table.title, below))
            if chunk.size:
                yield batch, chunk

    def _read_watching_sums(
        self, asked: Asked, request: ChunkRequest
    ) -> Iterator[tuple[Batch, RawChunk]]:
        """Leave out totals at the end. They are searched for only if the pass gives a reason."""
        numbers = [(name, index) for (name, kind), index in asked if kind is Kind.NUMBER]
        watched = dict(numbers[:_WATCHED_COLUMNS])
        watch = SumWatch(list(watched))
        # A pipe cannot be summed again, so these columns are all the evidence that there is.
        sums = None if self.table.replayable else RunningSums(watched.values())
        for chunk in self._chunks(asked, request):
            if not chunk.last_rows:
                batch = self.convert(chunk, asked, fitting=True)
                watch.add(batch)
                if sums:
                    sums.add(chunk, {index: batch.numbers[name] for name, index in watched.items()})
                yield batch, chunk
            elif (unsuspected := self._convert_if_clear(chunk, asked, watch)) is not None:
                yield unsuspected, chunk
            else:
                for run in chunk.without(self._find_totals(chunk, sums).last):
                    yield self.convert(run, asked, fitting=True), run

    def _read_around_totals(
        self, asked: Asked, request: ChunkRequest
    ) -> Iterator[tuple[Batch, RawChunk]]:
        """Find totals before the pass, since they may stand in the first row."""
        (last,) = deque(self.table.chunks(ChunkRequest([0], fitting=True)), maxlen=1)
        found = self._find_totals(last, None) if last.last_rows else totals.FoundTotals()
        for number, chunk in enumerate(self._chunks(asked, request)):
            left_out = [*found.last] if chunk.last_rows else []
            if found.first and number == 0:
                left_out.append(0)
            for run in chunk.without(left_out):
                yield self.convert(run, asked, fitting=True), run

    def _convert_if_clear(self, last: RawChunk, asked: Asked, watch: SumWatch) -> Batch | None:
        if any(map(has_summary_label, [self._first_row, *last.last_rows])):
            return None
        try:
            batch = self.convert(last, asked, fitting=True)
        except DataError:  # the label of a total may stand among numbers
            return None
        return None if watch.suspects(batch) else batch

    def _find_totals(self, last: RawChunk, sums: RunningSums | None) -> totals.FoundTotals:
        # With readers of its own, so that the columns outside the model leave no notes.
        quiet = TableReader(self.table, replace(self._rules, notes={}), self.names)
        found = totals.TotalsSearch(self.table, self._first_row, last, quiet.column, sums).run(
            self._rules
        )
        self.note(*found.notes)
        return found

    @cached_property
    def _first_row(self) -> Row:
        samples = map(self.table.sample, range(min(len(self.names), _SEARCHED_COLUMNS)))
        return [cell for cells in samples for cell in as_list(cells[:1])]


def _may_be_below_table(row: Row) -> bool:
    return is_blank_row(row) or is_footnote(row, len(row)) or has_summary_label(row)
