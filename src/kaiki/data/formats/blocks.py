"""A text file as blocks of UTF-8 that end where a record ends."""

import codecs
import io
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty

from kaiki.data.file import LineRange, SpellOption
from kaiki.data.formats.compression import Compression
from kaiki.data.formats.dialect import MAX_LINE, Bytes, Dialect, count_lines, line_end
from kaiki.data.inputs import ByteSource, as_stream, pieces_of, reporting_os_errors
from kaiki.data.prefetch import BackgroundQueue
from kaiki.errors import DataError, LimitError, printable

BLOCK = 4 << 20  # larger blocks are no faster, and several are in memory at once
# The last block is at least this long, so that it holds the last row and all that follows it.
TAIL = 1 << 15
PARSING_THREADS = 2

_FEWEST_HEAD_LINES = 3  # a header and two rows, however long they are
_HEAD_BYTES_PER_LINE = 640  # so that the search for a wide table's header stays quick
_MOST_EMPTY_BYTES = 4 * MAX_LINE  # that are held in the hope that the file ends with them
_WAITING_PIECES = 8
_PATIENCE = 0.003  # seconds without a byte, after which a pipe's lines are passed on
_LONGEST_WAIT = 0.1  # seconds, for which a steady trickle is gathered
_LINE_BREAK = re.compile(rb"\r\n?|\n")


class LineError(DataError):
    """A line that is no row of its table."""

    line = 0  # within its block, from 0


@dataclass(frozen=True)
class TextBlock:
    data: Bytes
    count_lines_above: Callable[[], int]  # in a file, counting is left until a message needs it
    is_last: bool = False
    progress: float | None = None


@dataclass
class _BlockCursor:
    """Where the next block stands. Without a way to `recount` lines, they are counted at once."""

    offset: int
    lines: int
    recount: Callable[[int], int] | None

    def peek(self, data: Bytes) -> TextBlock:
        lines = self.lines
        return TextBlock(
            data, partial(self.recount, self.offset) if self.recount else lambda: lines
        )

    def take(
        self, data: Bytes, *, is_last: bool = False, progress: float | None = None
    ) -> TextBlock:
        block = TextBlock(data, self.peek(data).count_lines_above, is_last, progress)
        self.offset += len(data)
        if self.recount is None:
            self.lines += count_lines(data)
        return block


@dataclass(frozen=True, kw_only=True)
class TextFile:
    """Offsets count the bytes of UTF-8, from the first of the chosen `lines`."""

    source: ByteSource
    compression: Compression | None
    encoding: str
    lines: LineRange
    option: SpellOption

    @property
    def title(self) -> str:
        return self.source.title

    def head(self, count: int) -> tuple[list[bytes], bool]:
        """Give up to `count` first lines, or fewer if they are long, and whether there are more."""
        with self._open(preview=True) as (stream, _):
            data = stream.read(count * _HEAD_BYTES_PER_LINE)
            while count_lines(data) < _FEWEST_HEAD_LINES and (more := stream.read(len(data))):
                data += more
                self._check_line_lengths(self.first_block(data))
            lines = data.splitlines(keepends=True)
            if stream.read(1):
                return lines[:-1][:count], True
        return lines[:count], len(lines) > count

    def arriving_lines(self) -> Generator[bytes, None, None]:
        """Give the first lines one by one, without waiting for the next."""
        with self._open(preview=True) as (stream, _):
            while line := stream.readline(MAX_LINE):
                yield from line.splitlines(keepends=True)

    def first_block(self, data: Bytes) -> TextBlock:
        return TextBlock(data, lambda: self.lines.first - 1)

    def blocks(
        self, offset: int, dialect: Dialect, size: int, *, preview: bool = False
    ) -> Generator[TextBlock, None, None]:
        """Read everything from `offset` on, in blocks of about `size` bytes."""
        with self._open(preview=preview) as (stream, progress):
            cursor = self._cursor_after(stream.read(offset))
            data = _refill(b"", stream, size + TAIL)
            while stream.peek(1):
                self._check_line_lengths(cursor.peek(data))
                filled = _start_of_empty_rows(data, dialect)
                end = dialect.record_end(data, filled - TAIL)
                if end:
                    rest = data[end:]
                    del data[end:]
                    yield cursor.take(data, progress=progress())
                    data = rest
                elif filled > MAX_LINE + TAIL:
                    raise self.open_quote(cursor.peek(data), 0)
                data = _refill(data, stream, max(size, len(data) * 3 // 2) + TAIL)
            self._check_line_lengths(cursor.peek(data))
            del data[_start_of_empty_rows(data, dialect) :]
            yield cursor.take(data, is_last=True, progress=1.0)

    def arriving_blocks(
        self, offset: int, find_end: Callable[[Bytes], int], *, preview: bool = False
    ) -> Generator[TextBlock, None, None]:
        """Read a pipe as its lines arrive. `find_end` says how many bytes can be passed on."""

        def read_pieces() -> Iterator[bytes]:
            with self._open(preview=preview) as (stream, _):
                yield stream.read(offset)
                yield from pieces_of(stream)

        pieces = read_pieces()
        cursor = self._cursor_after(next(pieces))
        data = bytearray()
        for piece in pieces if preview else _gather_bursts(pieces):
            data += piece
            self._check_line_lengths(cursor.peek(data))
            end = find_end(data)
            if end:
                yield cursor.take(data[:end])
                del data[:end]
            elif len(data) > MAX_LINE + TAIL:
                raise self.open_quote(cursor.peek(data), 0)
        yield cursor.take(data, is_last=True)

    def decode(self, block: TextBlock) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            line = count_lines(block.data[: error.start])
            raise self.wrong_encoding(self.where(block, line)) from None

    def split_lines(self, block: TextBlock) -> list[str]:
        return io.StringIO(self.decode(block), newline="").readlines()

    def where(self, block: TextBlock, line: int) -> str:
        """Name one of a block's lines, counted from 0, by its number in the file."""
        return f"{self.title}, line {block.count_lines_above() + line + 1}"

    def line_error(self, block: TextBlock, line: int, problem: str) -> LineError:
        error = LineError(f"{self.where(block, line)}: {problem}")
        error.line = line
        return error

    def open_quote(self, block: TextBlock, line: int) -> LineError:
        problem = 'a quote (") opens in this row and is not closed. Close it, or remove it.'
        return self.line_error(block, line, problem)

    def wrong_encoding(self, where: str) -> DataError:
        option = partial(self.option, "encoding")
        return DataError(
            f"{where}: this is not {printable(self.encoding)} text. Name its encoding: "
            f"{option('cp932')} for Japanese Excel, {option('cp1252')} for Western Excel, or "
            f"{option('utf-16')} for Unicode text."
        )

    def _cursor_after(self, skipped: bytes) -> _BlockCursor:
        recount = self._count_lines if self.source.replayable else None
        return _BlockCursor(len(skipped), self.lines.first - 1 + count_lines(skipped), recount)

    def _count_lines(self, offset: int) -> int:
        """Count the lines before an offset by reading the file again."""
        lines = self.lines.first - 1
        previous = b""
        with self._open(preview=True) as (stream, _):
            while offset > 0 and (data := stream.read(min(offset, BLOCK))):
                lines += count_lines(data)
                if previous.endswith(b"\r") and data.startswith(b"\n"):
                    lines -= 1
                offset -= len(data)
                previous = data
        return lines

    def _check_line_lengths(self, block: TextBlock) -> None:
        start = 0
        while len(block.data) - start > MAX_LINE:
            end = line_end(block.data, start + MAX_LINE + 1)
            if end <= start:
                raise LimitError(
                    f"{self.where(block, count_lines(block.data[:start]))}: a line may be at most "
                    f"{MAX_LINE >> 20} MB long. Is this file a table?"
                )
            start = end

    @contextmanager
    def _open(
        self, *, preview: bool
    ) -> Iterator[tuple[io.BufferedReader, Callable[[], float | None]]]:
        """Give a stream of UTF-8, and a function that says what share of the file has been read."""
        size = self.source.size
        with reporting_os_errors(self.title):
            file = self.source.open(preview=preview)
        with file:
            stream = file
            if self.compression:
                stream = as_stream(self.compression.unpack(stream, self.source))
            if codecs.lookup(self.encoding).name != "utf-8":
                text = codecs.iterdecode(pieces_of(stream), self.encoding)
                stream = as_stream(piece.encode() for piece in text)
            if self.lines != LineRange():
                stream = as_stream(_select_lines(pieces_of(stream), self.lines))
            try:
                yield stream, lambda: file.tell() / size if size and not file.closed else None
            except UnicodeError:
                raise self.wrong_encoding(self.title) from None
            except OSError as error:
                raise DataError(f"{self.title} cannot be read: {error.strerror}.") from None


def _gather_bursts(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join the pieces that come close together, so that a fast producer gets large blocks."""
    with closing(BackgroundQueue(pieces, _WAITING_PIECES)) as feed:
        for first in feed:
            burst = [first]
            size = len(first)
            deadline = time.monotonic() + _LONGEST_WAIT
            # The end of the feed, or its error, is met again by the outer loop.
            with suppress(Empty, EOFError, DataError, LimitError):
                while size < BLOCK and time.monotonic() < deadline:
                    burst.append(feed.take(timeout=_PATIENCE))
                    size += len(burst[-1])
            yield b"".join(burst)


def _select_lines(pieces: Iterator[bytes], lines: LineRange) -> Iterator[bytes]:
    seen = 0
    for piece in _join_line_breaks(pieces):
        count = count_lines(piece)
        first = max(lines.first - 1 - seen, 0)
        if lines.last is not None and seen + count >= lines.last:
            yield b"".join(piece.splitlines(keepends=True)[first : lines.last - seen])
            return
        if first == 0:
            yield piece
        elif first <= count:
            yield b"".join(piece.splitlines(keepends=True)[first:])
        seen += count


def _join_line_breaks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Keep the two bytes of a Windows line break in one piece."""
    held = b""
    for piece in pieces:
        piece = held + piece
        held = b"\r" if piece.endswith(b"\r") else b""
        yield piece.removesuffix(held)
    yield held


def _refill(data: Bytes, stream: io.BufferedReader, size: int) -> bytearray:
    """Extend data to `size` bytes. Blocks of one size reuse memory, and need no fresh pages."""
    longer = bytearray(size)
    longer[: len(data)] = data
    added = stream.readinto(memoryview(longer)[len(data) :])
    del longer[len(data) + added :]
    return longer


def _start_of_empty_rows(data: Bytes, dialect: Dialect) -> int:
    """A spreadsheet may write a million at the end, which must not hide the last row."""
    empty = f"{dialect.sep} \r\n".encode()
    if data[-TAIL // 2 :].strip(empty) or len(data) > _MOST_EMPTY_BYTES:
        return len(data)
    line_break = _LINE_BREAK.search(data, len(data.rstrip(empty)))
    return line_break.end() if line_break else len(data)
