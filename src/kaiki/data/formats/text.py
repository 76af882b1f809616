"""Delimited and space-aligned text.

Arrow parses each block as it stands. A block that it refuses or would misread goes the careful
way: `records` either names the faulty line or writes the block out again in regular form.
"""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial

import pyarrow as pa
import pyarrow.csv

from kaiki.data import arrow
from kaiki.data.cells.arrays import distinct
from kaiki.data.formats import blocks
from kaiki.data.formats.blocks import LineError, TextBlock, TextFile
from kaiki.data.formats.dialect import Bytes, count_byte, count_lines, line_end
from kaiki.data.formats.header import HeaderClues
from kaiki.data.formats.records import NumberedRow, RecordChecker
from kaiki.data.formats.text_head import read_head
from kaiki.data.prefetch import ahead
from kaiki.data.raw import LAST_ROWS, SAMPLE_ROWS, Cells, ChunkRequest, Locate, RawChunk, RawTable
from kaiki.data.spelling import MISSING_MARKS, is_blank_row

_LONE_DASH = re.compile(rb"-(?![\w.])")
_NO_DECIMAL_MARK = "\x7f"  # which no number holds
_SAMPLE_LINES = SAMPLE_ROWS * 5 // 4  # with some to spare, since later rows may be longer


class TextTable(RawTable):
    handmade = True

    def __init__(self, file: TextFile, sep: str | None, clues: HeaderClues) -> None:
        lines, layout = read_head(file, sep, clues)
        table = layout.table
        head = b"".join(lines)
        self.title = file.title
        self.header = table.names
        self.named = table.header is not None
        self.sep = layout.dialect.sep[0]
        self.live = file.source.live
        self.replayable = file.source.replayable
        self.has_preface = bool(table.preface)
        self.has_byte_order_mark = head.startswith(BOM_UTF8)
        self.notes = layout.notes(file.title, file.lines.first, file.option)

        self._file = file
        self._dialect = layout.dialect
        self._checker = RecordChecker(file, layout, clues.na)
        margins = sorted(set(range(self._checker.headed)).difference(table.columns))
        self._positions = [*table.columns, *margins]
        first_line = layout.line_of(table.start)
        self._offset = sum(map(len, lines[:first_line]))
        if self.has_byte_order_mark:
            self._offset = max(self._offset, len(BOM_UTF8))
        self._first_row = table.body[0].cells if table.body else []
        # Looking for a lone dash slows the cast of negative numbers. A late one is read as text.
        has_dash = _LONE_DASH.search(head) is not None
        self._missing_marks = [mark for mark in MISSING_MARKS if mark != "-" or has_dash]
        rows = lines[first_line:] or lines
        self._sample_bytes = min(blocks.BLOCK, _SAMPLE_LINES * sum(map(len, rows)) // len(rows))

    def sample(self, index: int) -> Cells:
        if self.live:
            position = self._positions[index]
            return arrow.from_strings(self._first_row[position : position + 1])
        return self._head.columns[index][:SAMPLE_ROWS]

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        pieces = self._blocks(blocks.BLOCK, fitting=request.fitting, preview=False)
        read = partial(self._read_block, request)
        return ahead(read, pieces, blocks.PARSING_THREADS, live=self.live)

    def preview(self, index: int) -> Iterator[Cells]:
        if self._has_sampled_all():
            yield self._head.columns[index]
            return
        with closing(self._blocks(blocks.BLOCK, fitting=True, preview=True)) as pieces:
            for block in pieces:
                chunk = self._read_block(ChunkRequest([index], fitting=True), block)
                yield chunk.columns[index]
                if chunk.fault:
                    raise chunk.fault

    def every_column(self) -> Sequence[int]:
        indexes = set(range(len(self._positions)))
        # A margin is known to be blank only if the sample is the whole file.
        if self._has_sampled_all() and not self._head.notes:
            for index in range(len(self.header), len(self._positions)):
                if is_blank_row(distinct(self._head.columns[index])[1]):
                    indexes.remove(index)
        return sorted(indexes, key=self._positions.__getitem__)

    def _has_sampled_all(self) -> bool:
        return not self.live and bool(self._head.last_rows)

    @cached_property
    def _head(self) -> RawChunk:
        request = ChunkRequest(range(len(self._positions)), fitting=True)
        with closing(self._blocks(self._sample_bytes, fitting=True, preview=True)) as pieces:
            return self._read_block(request, next(pieces))

    def _blocks(
        self, size: int, *, fitting: bool, preview: bool
    ) -> Generator[TextBlock, None, None]:
        if self.live:
            find_end = partial(self._checker.find_settled_end, fitting=fitting)
            return self._file.arriving_blocks(self._offset, find_end, preview=preview)
        return self._file.blocks(self._offset, self._dialect, size, preview=preview)

    def _read_block(self, request: ChunkRequest, block: TextBlock) -> RawChunk:
        if not block.data.isascii():
            self._file.decode(block)  # which refuses another encoding
        try:
            return self._read_rows(request, block)
        except LineError as error:
            return self._read_up_to_fault(request, block, error)

    def _read_rows(self, request: ChunkRequest, block: TextBlock) -> RawChunk:
        checker = self._checker
        fitting = request.fitting
        body = block
        last_rows: list[NumberedRow] = []
        notes: list[str] = []
        if block.is_last:  # irregular lines gather at the end, which always goes the careful way
            cut = self._dialect.record_end(block.data, len(block.data) - blocks.TAIL)
            body = replace(block, data=block.data[:cut])
            end = replace(block, data=block.data[cut:])
            last_rows, notes = checker.read_end(end, count_lines(body.data), fitting=fitting)
        ending = checker.write_regular(last_rows)

        data = self._dialect.as_csv(body.data)
        table: pa.Table = (
            None if data is None else self._parse(data + ending if ending else data, request)
        )
        is_regular = table is not None and not self._hides_faults(body, table, last_rows, fitting)
        if not is_regular:
            rows = (checker.check(body, row) for row in checker.rows(body, fitting=fitting))
            table = self._parse(checker.write_regular(rows) + ending, request)
        body_rows = table.num_rows - len(last_rows)

        # A report locates many rows of a block, so its lines are found only once.
        counted = replace(block, count_lines_above=cache(block.count_lines_above))

        @cache
        def find_body_lines() -> Sequence[int]:
            if is_regular and count_lines(body.data) == body_rows:  # each row is one line
                return range(body_rows)
            # Arrow keeps rows of bare separators, as predicting does.
            return [row.line for row in checker.rows(body, fitting=fitting and not is_regular)]

        def locate(row: int) -> str:
            if row >= body_rows:
                return self._file.where(counted, last_rows[row - body_rows].line)
            return self._file.where(counted, find_body_lines()[row])

        named = self._positions[: len(self.header)]
        return replace(
            self._as_chunk(table, request, block, locate),
            last_rows=[[row.cells[at] for at in named] for row in last_rows[-LAST_ROWS:]],
            notes=notes,
        )

    def _read_up_to_fault(
        self, request: ChunkRequest, block: TextBlock, fault: LineError
    ) -> RawChunk:
        """Read the rows above the block's first faulty line, which may lie above the known one."""
        rows = []
        try:
            for row in self._checker.rows(block, fitting=request.fitting):
                if row.line >= fault.line:
                    break
                rows.append(self._checker.check(block, row))
        except LineError as earlier:
            fault = earlier
        table = self._parse(self._checker.write_regular(rows), request)
        chunk = self._as_chunk(
            table, request, block, lambda row: self._file.where(block, rows[row].line)
        )
        return replace(chunk, fault=fault)

    def _as_chunk(
        self, table: pa.Table, request: ChunkRequest, block: TextBlock, locate: Locate
    ) -> RawChunk:
        mark = request.decimal
        return RawChunk(
            size=table.num_rows,
            columns={at: arrow.whole(table[str(self._positions[at])]) for at in request.columns},
            locate=locate,
            progress=block.progress,
            cast_with=mark if mark and mark.encode() in block.data else None,
        )

    def _hides_faults(
        self, body: TextBlock, table: pa.Table, last_rows: Sequence[NumberedRow], fitting: bool
    ) -> bool:
        """Whether Arrow may have let pass a cell that spills, or a row of bare separators."""
        checker = self._checker
        data = body.data
        if b'"' in data:
            last_line = data[line_end(data, len(data) - 2) :]
            lines = max(count_byte(data, b"\n"), count_byte(data, b"\r"))
            if last_line.count(b'"') % 2 or table.num_rows - len(last_rows) != lines:
                deque(checker.split(body), maxlen=0)  # which refuses a quote that swallows rows
        for position in range(checker.width, checker.headed):
            _, margin = distinct(arrow.whole(table[str(position)]))
            if not all(map(checker.is_remark, margin)):
                return True
        if not fitting or checker.width == 1:
            return False
        numbers = [column for column in table.columns if column.type == pa.float64()]
        if numbers and not arrow.share_a_null(numbers):
            return False
        for cell in ("", '""'):
            row = self._dialect.sep.join([cell] * checker.fields).encode()
            if row in data and (data.startswith(row) or b"\n" + row in data or b"\r" + row in data):
                return True
        return False

    def _parse(self, data: Bytes, request: ChunkRequest) -> pa.Table:
        """Parse the requested columns, as numbers if all can be. None if the rows are irregular."""
        checker = self._checker
        as_text = {str(self._positions[index]): pa.string() for index in request.columns or [0]}
        as_text |= {str(at): pa.string() for at in range(checker.width, checker.headed)}
        as_text |= {str(at): pa.null() for at in range(checker.headed, checker.fields)}
        if not data:
            return pa.Table.from_batches([], pa.schema(as_text))
        buffer = arrow.copy_to_buffer(data)
        if request.numeric:
            numbers = {str(self._positions[index]): pa.float64() for index in request.numeric}
            marks = [*self._missing_marks, *(mark.encode(errors="replace") for mark in request.na)]
            table = self._call_arrow(buffer, as_text | numbers, marks, request.decimal)
            if table is not None:
                return table
        # Arrow builds a table of the missing marks for each column, even one of text.
        return self._call_arrow(buffer, as_text, [""], request.decimal)

    def _call_arrow(
        self,
        buffer: pa.Buffer,
        types: dict[str, pa.DataType],
        missing_marks: Sequence[object],
        decimal: str | None,
    ) -> pa.Table:
        names = [str(position) for position in range(self._checker.fields)]
        read = pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=buffer.size + 1
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=self._checker.width > 1
        )
        convert = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=list(types),
            null_values=missing_marks,
            decimal_point=decimal or _NO_DECIMAL_MARK,
        )
        try:
            return pyarrow.csv.read_csv(buffer, read, parse, convert)
        except pa.ArrowInvalid:
            return None
