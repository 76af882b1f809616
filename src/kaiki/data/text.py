"""Delimited and space-aligned text.

Arrow parses each block as it stands. A block that it refuses or would misread is first split into records in Python,
which either names the faulty line or writes the block out again in regular form.
"""

from __future__ import annotations

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from kaiki.data import arrow, blocks
from kaiki.data.blocks import Block, Bytes, TextFile, count, record_end
from kaiki.data.dialect import find_shape
from kaiki.data.file import File, Path
from kaiki.data.layout import footnote_notes, is_empty, is_footnote
from kaiki.data.raw import SAMPLE_ROWS, Cells, Chunk, RawTable, Request, ahead
from kaiki.data.spelling import MISSING_MARKS
from kaiki.errors import DataError, counted

# Arrow's default pool holds on to tens of megabytes for each thread.
_POOL = pa.system_memory_pool()


class Records(NamedTuple):
    rows: list[list[str]]
    lines: list[int]  # where each row starts, counted from the first line given
    notes: Sequence[str]


class Text(RawTable):
    handmade = True

    def __init__(self, path: Path, title: str, file: File, wanted: Collection[str]) -> None:
        self.title, self._file = title, TextFile(path, title, file.encoding)
        head = self._file.head()
        data = b"".join(head)
        if 4 * data.count(b"\0") > len(data):  # UTF-16 of Latin letters happens to be valid UTF-8
            raise self._file.wrong_encoding(title)
        skipped = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
        shape = find_shape(self._file.lines(data[skipped:], 0), title, file, wanted)
        if shape is None:
            raise DataError(f"{title} is empty.")
        layout, self._dialect, self._fields = shape.layout, shape.dialect, shape.fields
        self.header, self.named, self.notes = layout.names, layout.header is not None, layout.notes(title)
        self.sep = shape.dialect.sep[0]
        self._positions, self._width = layout.columns, layout.columns[-1] + 1
        self._limit = self._width if layout.header is None else len(layout.header)  # cells past it must be empty
        self._offset = max(skipped, sum(map(len, head[: shape.first_line])))
        self._sample_size = min(blocks.BLOCK, SAMPLE_ROWS * 5 // 4 * len(data) // len(head))

    def sample(self, index: int) -> Cells:
        return self._head.columns[index][:SAMPLE_ROWS]

    def chunks(self, request: Request) -> Iterator[Chunk]:
        pieces = self._file.blocks(self._offset, self._dialect, blocks.BLOCK)
        return ahead(partial(self._chunk, request), pieces, threads=2)

    @cached_property
    def _head(self) -> Chunk:
        with closing(self._file.blocks(self._offset, self._dialect, self._sample_size)) as pieces:
            return self._chunk(Request(range(len(self.header)), fitting=True), next(pieces))

    def _chunk(self, request: Request, block: Block) -> Chunk:
        if not block.data.isascii():
            self._file.decode(block.data, block.offset)
        # Arrow gets the bytes before `cut` as they stand. The end of a file is where the irregular lines gather.
        usual = record_end(block.data, len(block.data) - blocks.TAIL, self._dialect) if block.last else len(block.data)
        for cut in (usual, 0):
            rest = self._records(block.data[cut:], block.offset + cut, block.last, request.fitting)
            plain = block.data if cut == len(block.data) else block.data[:cut]
            if cut and not (self._splits_alike(plain) and (rest.rows or not block.last)):
                continue
            data = plain + self._regular(rest.rows) if rest.rows else plain
            table = self._parse(data, request)
            if not cut or (table is not None and not self._hides_faults(data, table, request.fitting)):
                break

        def locate(row: int) -> str:
            in_rest = row - table.num_rows + len(rest.rows)
            if in_rest >= 0:
                return self._file.where(block.offset + cut, rest.lines[in_rest])
            return self._file.where(block.offset, self._records(plain, block.offset, False, False).lines[row])

        columns = {index: arrow.whole(table[str(self._positions[index])]) for index in request.columns}
        last_row = [rest.rows[-1][i] for i in self._positions] if block.last and rest.rows else None
        return Chunk(table.num_rows, columns, locate, block.progress, last_row, rest.notes)

    def _splits_alike(self, data: Bytes) -> bool:
        """Whether Arrow would cut these lines into the same cells as the dialect does."""
        if not self._dialect.aligned:
            return not self._dialect.padded
        gaps = (b"  ", b"\t", b"\n ", b" \n", b"\r ", b" \r")
        return self._dialect.sep == " " and not data.startswith(b" ") and not any(gap in data for gap in gaps)

    def _hides_faults(self, data: Bytes, table: Any, fitting: bool) -> bool:
        """Whether there may be something that Arrow lets pass: a quote that swallows lines, or a row of separators."""
        if b'"' in data:
            last_line = data[blocks.line_end(data, len(data) - 2) :]
            if table.num_rows != max(count(data, b"\n"), count(data, b"\r")) or last_line.count(b'"') % 2:
                return True
        if not fitting or self._width == 1 or any(c.type == pa.float64() and not c.null_count for c in table.columns):
            return False
        bare = [self._dialect.sep.join([cell] * self._fields).encode() for cell in ("", '""')]
        return any(data.startswith(row) or b"\n" + row in data or b"\r" + row in data for row in bare if row in data)

    def _parse(self, data: Bytes, request: Request) -> Any:
        """The requested columns, as numbers where all of `request.numeric` are plain. None if rows are irregular."""
        # Arrow's threads may release the buffer as late as the exit, when one owned by Python would abort the process.
        buffer = pa.allocate_buffer(len(data), _POOL)
        memoryview(buffer).cast("B")[:] = data
        text = {str(self._positions[index]): pa.string() for index in request.columns or [0]}
        text |= {str(position): pa.null() for position in range(self._limit, self._fields)}
        numbers = text | {str(self._positions[index]): pa.float64() for index in request.numeric}
        if not data:
            return pa.Table.from_batches([], pa.schema(text))
        names = [str(position) for position in range(self._fields)]
        # Short steps stay in the processor's cache, but fail on a line that is longer than they are.
        for types, step in ((numbers, 1 << 19), (text, len(data) + 1)):
            try:
                return pyarrow.csv.read_csv(
                    buffer,
                    pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=step),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=self._width > 1
                    ),
                    pyarrow.csv.ConvertOptions(
                        check_utf8=False,
                        column_types=types,
                        include_columns=list(types),
                        null_values=[*MISSING_MARKS, *(mark.encode(errors="replace") for mark in request.na)],
                        decimal_point=request.decimal or "\x7f",
                    ),
                    _POOL,
                )
            except pa.ArrowInvalid:
                continue
        return None

    def _records(self, data: Bytes, offset: int, last: bool, fitting: bool) -> Records:
        """The rows in some whole lines, checked, without those that are blank or footnotes."""
        lines = self._file.lines(data, offset)
        rows, starts = [], []
        for start, stop, row in self._dialect.records(lines):
            if stop > start + 1 and not self._dialect.is_well_quoted(lines[start:stop]):
                raise self._file.open_quote(offset, start)
            if self._width == 1 or not is_empty(row) or (len(row) >= self._width and not fitting):
                rows.append(row or [""])
                starts.append(start)
        below: list[list[str]] = []
        # A short last line with no line end is more likely a row that was cut off than a footnote.
        cut_off = bool(rows) and len(rows[-1]) < self._width and lines[starts[-1]][-1] not in "\r\n"
        while last and rows and not cut_off and (is_empty(rows[-1]) or is_footnote(rows[-1], self._width, fitting)):
            below.append(rows.pop())
        for row, start in zip(rows, starts, strict=False):
            if not len(row) == self._fields <= self._limit and not self._only_separators_differ(row):
                raise self._ragged(row, self._file.where(offset, start), cut_off and row is rows[-1])
        return Records(rows, starts, footnote_notes(self.title, below[::-1]))

    def _only_separators_differ(self, row: list[str]) -> bool:
        if len(row) < self._fields:  # then an empty last cell may be the usual trailing separator, after too few cells
            return len(row) >= self._width and is_empty(row[self._width :]) and (row[-1] != "" or is_empty(row))
        return is_empty(row[self._width :])

    def _ragged(self, row: list[str], where: str, cut_off: bool) -> DataError:
        expected = min(self._fields, self._limit) if len(row) < self._fields else self._limit
        if cut_off:
            remedy = "The file seems to be cut short: get a whole copy, or delete this line."
        elif len(row) > expected:
            remedy = "Put quotes around a cell that holds the separator, or name the right one with --sep."
        else:
            remedy = "Add the missing cells, even if they are empty, or delete the line."
        others = "the header has" if self.named else "the other rows have"
        return DataError(f"{where}: this row has {counted(len(row), 'cell')}, but {others} {expected}. {remedy}")

    def _regular(self, rows: list[list[str]]) -> bytes:
        text, filler = io.StringIO(), [""] * self._fields
        even = (row[: self._width] + filler[self._width :] for row in rows)
        csv.writer(text, delimiter=self._dialect.sep[0]).writerows(even)
        return text.getvalue().encode()
