"""Where a table's bytes come from: a file on disk, or a pipe.

Either can be opened for a `preview`, which uses nothing up.
"""

import io
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeAlias

from kaiki.errors import DataError, KaikiError, UsageError, printable

# The first bytes of a pipe are kept, so that its header and first rows can be read again.
KEPT_BYTES = 16 << 20
PIECE_BYTES = 1 << 20


class PreviewEnded(DataError):
    """A look at a table's first rows has gone as far as it can without using them up."""


class DiskFile:
    """A regular file. Readers hold this and not its path, since it may be a temporary copy."""

    replayable = True
    live = False
    is_text = False

    def __init__(self, path: str, title: str) -> None:
        self.path = path
        self.title = title
        with reporting_os_errors(title), open(path, "rb") as stream:
            self.size = os.fstat(stream.fileno()).st_size

    def open(self, *, preview: bool = False) -> io.BufferedReader:
        return open(self.path, "rb")

    def on_disk(self) -> "DiskFile":
        return self


class Pipe:
    """Standard input, a named pipe or an open file. Only its start can be read twice.

    live: whether rows are to be passed on as they arrive.
    """

    size = None

    def __init__(self, stream: IO[Any], title: str, *, live: bool) -> None:
        self.title = title
        self.live = live
        self.copy: DiskFile | None = None
        self.is_text = False  # whether the bytes are made from Python's text, and so are UTF-8
        self._stream = stream
        self._kept = bytearray()
        self._ended = False  # whether `_kept` is all there is
        self._used = False  # whether bytes past `_kept` have been read
        self._lock = threading.Lock()

    @property
    def replayable(self) -> bool:
        if self.live:
            return False
        while self._keep_more(len(self._kept)):
            pass
        return self._ended

    def open(self, *, preview: bool = False) -> io.BufferedReader:
        if self._used and not preview:
            raise UsageError(
                f"{self.title} has been read already. Save it as a file to use it again."
            )
        return as_stream(self._pieces(preview))

    def on_disk(self) -> DiskFile:
        """Copy the bytes to a temporary file."""
        import shutil
        import tempfile

        if self.copy is None:
            with reporting_os_errors(self.title), self.open() as stream:
                descriptor, path = tempfile.mkstemp(prefix="kaiki-")
                with open(descriptor, "wb") as target:
                    copy = DiskFile(path, self.title)
                    weakref.finalize(copy, os.unlink, path)
                    shutil.copyfileobj(stream, target, PIECE_BYTES)
                    copy.size = target.tell()
                    copy.is_text = self.is_text
            self.copy = copy
        return self.copy

    def _pieces(self, preview: bool) -> Iterator[bytes]:
        position = 0
        while position < len(self._kept) or self._keep_more(position):
            piece = bytes(self._kept[position : position + PIECE_BYTES])
            position += len(piece)
            yield piece
        if self._ended:
            return
        if preview:
            raise PreviewEnded(
                f"{self.title}: the table must begin within the first {KEPT_BYTES >> 20} MB. "
                "Save it as a file."
            )
        self._used = True
        while piece := self._read(PIECE_BYTES):
            yield piece

    def _keep_more(self, position: int) -> bool:
        """Try to keep the byte at a position, and say whether it is kept."""
        if position < KEPT_BYTES:
            with self._lock:
                if position == len(self._kept) and not self._ended:
                    piece = self._read(min(PIECE_BYTES, KEPT_BYTES - position))
                    if position == 0 and not piece:
                        self._refuse_if_spent()
                    self._kept += piece
                    self._ended = not piece
        return position < len(self._kept)

    def _refuse_if_spent(self) -> None:
        """A file that was read or written to its end gives no bytes, but is not empty."""
        try:
            position = self._stream.tell()
        except (AttributeError, OSError):  # a pipe has no position
            return
        if position > 0:
            raise UsageError(
                f"{self.title} is at its end already. Call seek(0) on it, or open it again."
            )

    def _read(self, most: int) -> bytes:
        """Read what has arrived, and wait only if that is nothing."""
        with reporting_os_errors(self.title):
            piece = getattr(self._stream, "read1", self._stream.read)(most)
            self.is_text = isinstance(piece, str)
            return piece.encode() if isinstance(piece, str) else bytes(piece)


ByteSource: TypeAlias = DiskFile | Pipe


def open_pipe(source: str | IO[Any], *, live: bool) -> Pipe:
    """Open "-", the path of a named pipe, or a file that the caller has opened."""
    if not isinstance(source, str):
        return Pipe(source, name_of_stream(source), live=live)
    if source == "-":
        if sys.stdin is None or sys.stdin.closed:
            raise DataError("Standard input is closed. Pipe a table in, or name a file.")
        stream: IO[Any] = getattr(sys.stdin, "buffer", sys.stdin)
        if live:  # Python aborts at exit if a thread is still waiting in the buffer
            stream = getattr(stream, "raw", stream)
        pipe = Pipe(stream, "standard input", live=live)
    else:
        with reporting_os_errors(printable(source)):
            stream = io.FileIO(source)
        pipe = Pipe(stream, printable(source), live=live)
        weakref.finalize(pipe, stream.close)
    if sys.platform == "linux":  # let a fast producer run more than 64 kB ahead
        import fcntl

        with suppress(OSError):  # it is no pipe
            fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, PIECE_BYTES)
    return pipe


def name_of_stream(stream: IO[Any]) -> str:
    name = getattr(stream, "name", None)
    return printable(name) if isinstance(name, str) and name else "the open file"


def as_stream(pieces: Iterator[bytes]) -> io.BufferedReader:
    """Make pieces of bytes readable as one file."""
    return io.BufferedReader(_PieceStream(pieces))


def pieces_of(stream: io.BufferedReader) -> Iterator[bytes]:
    """Give a stream's bytes as they become available."""
    while piece := stream.read1(PIECE_BYTES):
        yield piece


class _PieceStream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._unread = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(unread), len(buffer))
        buffer[:size] = unread[:size]
        self._unread = unread[size:]
        self._position += size
        return size


@contextmanager
def reporting_os_errors(title: str) -> Iterator[None]:
    try:
        yield
    except KaikiError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or printable(str(error)).rstrip(".")
        raise DataError(f"{title} cannot be read: {reason}.") from None
