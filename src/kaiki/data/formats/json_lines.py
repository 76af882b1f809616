"""JSON Lines: one object on each line. It is read as a list of dicts would be."""

import json
from codecs import BOM_UTF8
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from kaiki.data.formats import blocks
from kaiki.data.formats.blocks import TextBlock, TextFile
from kaiki.data.formats.dialect import Dialect
from kaiki.data.raw import SAMPLE_ROWS, Cells, ChunkRequest, RawChunk, RawTable
from kaiki.data.spelling import loose
from kaiki.errors import DataError, printable

_LINES = Dialect(" ")  # in which every line is a record
_BLOCK_SHARE = 4  # Python's objects take several times the bytes of their text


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
        for block in self._blocks(preview=False):
            yield self._read_block(request, block)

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
        return self._file.blocks(0, _LINES, blocks.BLOCK // _BLOCK_SHARE, preview=preview)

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
