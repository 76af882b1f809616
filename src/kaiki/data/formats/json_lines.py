"""JSON Lines: one object on each line. It is read as a list of dicts would be.

Arrow parses each block whose values have the types of the first rows. Python parses any other, and
names a faulty line.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from kaiki.data.formats import blocks
from kaiki.data.formats.blocks import TextBlock, TextFile
from kaiki.data.formats.dialect import Bytes, Dialect
from kaiki.data.prefetch import ahead
from kaiki.data.raw import SAMPLE_ROWS, Cells, ChunkRequest, RawChunk, RawTable
from kaiki.data.spelling import loose
from kaiki.errors import DataError, printable

_LINES = Dialect(" ")  # in which every line is a record
_FEW_BYTES = 1 << 18  # which Python parses in less time than Arrow takes to load
_ARROW_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}


class JsonLinesTable(RawTable):
    """The columns are the keys of the first rows."""

    def __init__(self, file: TextFile, wanted: Collection[str]) -> None:
        self.title = file.title
        self.live = file.source.live
        self.replayable = file.source.replayable
        self._file = file
        self._head = self._read_head(wanted)
        self.header = list(dict.fromkeys(key for row in self._head for key in row))
        if not self.header:
            raise DataError(f"{file.title} is empty.")

    def sample(self, index: int) -> Cells:
        rows = self._head[:1] if self.live else self._head
        return [row.get(self.header[index]) for row in rows]

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        pieces = self._blocks(preview=False)
        types = {index: self._arrow_type(index, request) for index in request.columns}
        if self.live or None in types.values():
            return map(partial(self._read_block, request), pieces)

        def read(block: TextBlock) -> RawChunk:
            return self._read_by_arrow(types, block) or self._read_block(request, block)

        return ahead(read, pieces, blocks.PARSING_THREADS)

    def preview(self, index: int) -> Iterator[Cells]:
        for block in self._blocks(preview=True):
            yield self._read_block(ChunkRequest([index]), block).columns[index]

    def _read_head(self, wanted: Collection[str]) -> list[dict[str, Any]]:
        """A live pipe is read only until it has shown the wanted keys."""
        rows = []
        unseen = set(map(loose, wanted))
        with closing(self._blocks(preview=True)) as pieces:
            for block in pieces:
                for _, row in self._parse(block):
                    rows.append(row)
                    if self.live:
                        unseen.difference_update(map(loose, row))
                    if len(rows) == SAMPLE_ROWS or (self.live and not unseen):
                        return rows
                if rows and not self.live:
                    break
        return rows

    def _blocks(self, *, preview: bool) -> Generator[TextBlock, None, None]:
        if self.live:
            return self._file.arriving_blocks(
                0, lambda data: _LINES.record_end(data, len(data)), preview=preview
            )
        return self._file.blocks(0, _LINES, blocks.BLOCK, preview=preview)

    def _arrow_type(self, index: int, request: ChunkRequest) -> str | None:
        """Name the type that holds a column's first values unchanged, if one does."""
        found = set(map(type, self.sample(index))) - {type(None)}
        if index in request.numeric and found <= {int, float}:
            return "float64"
        return _ARROW_TYPES.get(found.pop()) if len(found) == 1 else None

    def _read_by_arrow(self, types: Mapping[int, str | None], block: TextBlock) -> RawChunk | None:
        """None if the block is left to Python."""
        rows = _count_objects(block.data)
        if not (rows and types) or (block.is_last and len(block.data) < _FEW_BYTES):
            return None
        import pyarrow as pa
        import pyarrow.json

        from kaiki.data import arrow

        buffer = arrow.copy_to_buffer(block.data)
        read = pyarrow.json.ReadOptions(use_threads=False, block_size=buffer.size + 1)
        try:
            schema = pa.schema([(self.header[index], kind) for index, kind in types.items()])
            parse = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            table = pyarrow.json.read_json(buffer, read, parse)
            table.validate(full=True)  # not every version checks that text is UTF-8
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if table.num_rows != rows:
            return None
        # A report locates many rows of a block, so the lines above it are counted only once.
        counted = replace(block, count_lines_above=cache(block.count_lines_above))
        return RawChunk(
            size=rows,
            columns={index: arrow.whole(table[self.header[index]]) for index in types},
            locate=partial(self._file.where, counted),
            progress=block.progress,
        )

    def _read_block(self, request: ChunkRequest, block: TextBlock) -> RawChunk:
        numbered = list(self._parse(block))
        lines = [line for line, _ in numbered]
        keys = {index: self.header[index] for index in request.columns}
        return RawChunk(
            size=len(numbered),
            columns={index: [row.get(key) for _, row in numbered] for index, key in keys.items()},
            locate=lambda row: self._file.where(block, lines[row]),
            progress=block.progress,
        )

    def _parse(self, block: TextBlock) -> Iterator[tuple[int, dict[str, Any]]]:
        """Give each object, after its line within the block."""
        decode = json.JSONDecoder().decode
        block = replace(block, data=block.data.removeprefix(BOM_UTF8))
        for line, text in enumerate(self._file.split_lines(block)):
            if text.isspace():
                continue
            try:
                row = decode(text)
            except (ValueError, RecursionError) as error:
                reason = printable(getattr(error, "msg", "it is too deep or too long"))
                raise self._not_an_object(block, line, f" ({reason})") from None
            if not isinstance(row, dict):
                raise self._not_an_object(block, line, "")
            yield line, row

    def _not_an_object(self, block: TextBlock, line: int, reason: str) -> DataError:
        problem = f"this is not a JSON object{reason}. JSON Lines has one whole object to a line."
        return self._file.line_error(block, line, problem)


def _count_objects(data: Bytes) -> int:
    """Count the lines if each begins with a brace, and otherwise give 0."""
    if not data.startswith(b"{"):
        return 0
    codes = np.frombuffer(data, np.uint8)
    starts = codes[1:][codes[:-1] == ord("\n")]
    return 1 + len(starts) if (starts == ord("{")).all() else 0
