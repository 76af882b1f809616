"""Writing a file whole or not at all, and keeping two updates of it apart."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kaiki.errors import OutputError, UsageError, printable, short_repr

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_PATIENCE_SECONDS = 1  # how long to wait for a lock before saying so
_STANDARD_INPUT = 0  # its file descriptor
_LONGEST_STEM = 40  # characters of a name that a hidden file repeats, since names are limited


def checked_path(path: object) -> str:
    """Return a path as text, and refuse anything that cannot be one."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise UsageError(f"{short_repr(path)} is not a file's path.")
    return text


def refuse_to_overwrite(path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """Raise if `path` is one of the inputs, under any name. The input "-" is standard input."""
    if os.path.isfile(path) and any(_is_same_file(path, other) for other in inputs):
        raise UsageError(
            f"{printable(os.fspath(path))} is an input. Choose another name for the output."
        )


def _is_same_file(path: str | os.PathLike[str], other: str) -> bool:
    try:
        return os.path.samefile(path, _STANDARD_INPUT if other == "-" else other)
    except OSError:
        return False


def refuse_read_only(path: str | os.PathLike[str]) -> None:
    """Raise if `path` is a file that is marked read-only, or that this user may not write.

    A rename asks only for the folder's permission, so the system would not protect the file.
    """
    if not os.path.isfile(path):
        return
    is_marked_read_only = os.stat(path).st_mode & _ANY_WRITER == 0
    if is_marked_read_only or not os.access(path, os.W_OK):
        raise OutputError(
            f"Cannot write {printable(os.fspath(path))}: the file is read-only. "
            "Change its permissions, or choose another name."
        )


def require_writable(path: str, inputs: Iterable[str]) -> None:
    """Before long work, refuse an output that could not be written or would replace an input."""
    refuse_to_overwrite(checked_path(path), inputs)
    refuse_read_only(path)
    folder = os.path.dirname(os.path.realpath(path))
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if os.path.isdir(path):
        raise OutputError(f"Cannot write {printable(path)}: it is a folder.")
    if not os.path.isdir(folder):
        raise OutputError(f"Cannot write {printable(path)}: its folder does not exist.")
    if not (is_device or os.access(folder, os.W_OK)):
        raise OutputError(f"Cannot write {printable(path)}: you may not write to its folder.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once the block ends well.

    Until then, any earlier file is intact. A pipe or a device cannot be replaced, and is written.
    """
    is_pipe_or_device = os.path.exists(path) and not os.path.isfile(path)
    try:
        with open(path, "wb") if is_pipe_or_device else _open_draft(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {printable(os.fspath(path))}: {error.strerror}.") from None


@contextmanager
def _open_draft(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`. Rename it if the block ends well, or else remove it."""
    refuse_read_only(path)
    target = Path(os.path.realpath(path))
    draft = _hidden_beside(target, f"{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_permissions(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:_LONGEST_STEM]}.{suffix}")


def _copy_permissions(source: Path, draft: Path) -> None:
    """Copy the group and the owner too, where allowed, so that a shared file stays shared."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
    shutil.copymode(source, draft)


class Commit:
    """Knows whether a file has been replaced, at any moment at which a signal handler may ask."""

    def __init__(self) -> None:
        self._done = False
        self._path: str | None = None
        self._before: tuple[int, int] | None = None

    def write(self, path: str, save: Callable[[str], None]) -> None:
        """Call `save(path)`, which replaces the file whole or not at all."""
        self._before = _identify_file(checked_path(path))
        self._path = path
        try:
            save(path)
            self._done = True
        finally:
            self._done = self.is_done()
            self._path = None  # from here on, a change to the file is another program's

    def is_done(self) -> bool:
        if self._done or self._path is None:
            return self._done
        # A signal may come between the rename and the next line of Python.
        return _identify_file(self._path) != self._before


def _identify_file(path: str) -> tuple[int, int] | None:
    """Return something that changes when the file is replaced."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


@contextmanager
def locked(path: str | None, waiting: Callable[[], None]) -> Iterator[None]:
    """Keep other updates from an existing file. `waiting` is called if one of them is under way.

    The lock is on a hidden file beside it, and ends with the process.
    """
    if path is None or not os.path.isfile(checked_path(path)):
        yield
        return
    refuse_read_only(path)
    lock_path = _hidden_beside(Path(os.path.realpath(path)), "lock")
    with ExitStack() as held:
        try:
            _acquire(lock_path, waiting, held)
        except OSError as error:
            raise OutputError(
                f"Cannot write {printable(path)}: {error.strerror} for its lock file "
                f"{printable(lock_path.name)}. Check the permissions of that file and its folder."
            ) from None
        yield


def _acquire(lock_path: Path, waiting: Callable[[], None], held: ExitStack) -> None:
    """Take the lock, and leave it to `held` to release."""
    from filelock import FileLock, Timeout

    if sys.platform != "win32" and lock_path.exists() and not os.access(lock_path, os.W_OK):
        # Another user's lock file. FileLock must write to it, but the lock itself needs no more
        # than reading.
        import fcntl

        file = held.enter_context(lock_path.open("rb"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        return
    # The file is empty and stays in place, so every later user must be able to open it.
    lock = FileLock(lock_path, mode=0o666)
    try:
        held.enter_context(lock.acquire(timeout=_PATIENCE_SECONDS))
    except Timeout:
        waiting()
        held.enter_context(lock.acquire())
