"""How the lines of a text file split into cells, and where a record ends."""

import importlib.util
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MAX_LINE = 16 << 20

Bytes: TypeAlias = bytes | bytearray

# Aligned columns are parted by any run of spaces or, where labels hold spaces, by two or more.
_ALIGNED_CELL = {
    " ": re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)'),
    "  ": re.compile(r"()(\S+(?: \S+)*)"),
}
ALIGNED_SEPARATORS = tuple(_ALIGNED_CELL)
_IRREGULAR_GAPS = (b"  ", b"\t", b"\n ", b" \n", b"\r ", b" \r")
_FIRST_WINDOW = 1 << 12  # bytes. The last few quotes nearly always show whether one is open


class TextRecord(NamedTuple):
    """One row of cells. It spans several lines if a quoted cell does."""

    start: int  # its first line, from 0
    stop: int  # the line after its last
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    sep: str
    padded: bool = False  # whether spaces stand between a separator and an opening quote

    @property
    def aligned(self) -> bool:
        return self.sep in _ALIGNED_CELL

    def records(self, lines: Sequence[str]) -> Iterator[TextRecord]:
        """Split lines into records. One with an open quote runs past the last line."""
        if self.aligned:
            for number, line in enumerate(lines):
                yield TextRecord(number, number + 1, self._split_aligned(line))
            return
        reader = self._reader(chain(lines, ["\n"]), strict=False)
        start = 0
        for cells in reader:
            if start < len(lines):
                yield TextRecord(start, reader.line_num, cells)
            start = reader.line_num

    def is_well_quoted(self, lines: Sequence[str]) -> bool:
        """Whether every quote that opens a cell is closed at that cell's end."""
        try:
            deque(self._reader(lines, strict=True), maxlen=0)
        except _own_csv().Error:
            return False
        return True

    def as_csv(self, data: Bytes) -> Bytes | None:
        """Rewrite lines for a parser that knows only a separator and quotes, if that is quick."""
        if not self.aligned:
            return None if self.padded else data
        if self.sep != " ":
            return None
        if not data.startswith(b" ") and not any(gap in data for gap in _IRREGULAR_GAPS):
            return data
        if b'"' in data:
            return None
        return b"".join(b" ".join(line.split()) + b"\n" for line in bytes(data).splitlines())

    def record_end(self, data: Bytes, limit: int) -> int:
        """Find where the last whole record within the first `limit` bytes ends."""
        end = line_end(data, limit)
        if end and data[end - 1 : end + 1] in (b"\r", b"\r\n"):  # or perhaps its first half
            end = line_end(data, end - 1)
        while not self.aligned and (quote := self._find_open_quote(data, end)) is not None:
            end = line_end(data, quote)
        return end

    def _find_open_quote(self, data: Bytes, end: int) -> int | None:
        """Find the quote that is still open at `end`, if one is. `data` begins with a record.

        Doubled quotes change nothing. A single one at the start of a cell opens it, or closes it
        if it is open. After any other, be it a closing quote or an inch mark, none is open.
        """
        toggles = []
        for quote in _single_quotes_backwards(data, end):
            if not self._starts_cell(data, quote):
                break
            toggles.append(quote)
        return toggles[0] if len(toggles) % 2 else None

    def _starts_cell(self, data: Bytes, position: int) -> bool:
        while self.padded and data[position - 1 : position] == b" ":
            position -= 1
        return position == 0 or chr(data[position - 1]) in (self.sep, "\n", "\r")

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Any:
        return _own_csv().reader(
            lines, delimiter=self.sep[0], skipinitialspace=self.padded, strict=strict
        )

    def _split_aligned(self, line: str) -> list[str]:
        if self.sep == " " and '"' not in line:
            return line.split()
        cells = _ALIGNED_CELL[self.sep].findall(line)
        return [bare or inner.replace('""', '"') for inner, bare in cells]


def _single_quotes_backwards(data: Bytes, end: int) -> Iterator[int]:
    """Give the start of each run of an odd number of quotes before `end`, the last first."""
    window = _FIRST_WINDOW
    while (end := data.rfind(b'"', 0, end) + 1) > 0:
        start = line_end(data, end - window)
        is_quote = np.frombuffer(data[start:end], np.uint8) == ord('"')
        edges = np.flatnonzero(np.diff(is_quote, prepend=False, append=False))
        starts = edges[::2]
        lengths = edges[1::2] - starts
        yield from (starts[lengths % 2 == 1][::-1] + start).tolist()
        end = start
        window *= 8


def line_end(data: Bytes, limit: int) -> int:
    """Find the position just past the last line end within the first `limit` bytes."""
    limit = max(limit, 0)
    newline = data.rfind(b"\n", 0, limit)
    return max(newline, data.rfind(b"\r", newline + 1, limit)) + 1


def count_byte(data: Bytes, byte: bytes) -> int:
    """`bytes.count`, several times faster."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0]))


def count_lines(data: Bytes) -> int:
    lines = count_byte(data, b"\n")
    if b"\r" in data:
        lines += count_byte(data, b"\r") - data.count(b"\r\n")
    return lines


@cache
def _own_csv() -> Any:
    """Load a second instance of the module behind `csv.reader`, which takes very long cells.

    The limit on a cell, 128 kB, belongs to the module. Raising the shared one would raise it for
    the caller's whole program.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(4 * MAX_LINE)
    return module
