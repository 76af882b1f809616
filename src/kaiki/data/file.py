"""The options that say how a file is read."""

import codecs
import io
import os
import re
import stat
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import IO, Any, NamedTuple, Protocol, TypeAlias

from kaiki.data.inputs import (
    ByteSource,
    DiskFile,
    Pipe,
    name_of_stream,
    open_pipe,
    reporting_os_errors,
)
from kaiki.errors import UsageError, printable, quoted

Location: TypeAlias = str | os.PathLike[str] | IO[Any]

_SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd"), "totals": ("keep", "drop")}
_ADDRESS = re.compile(r"(?:tcp://|tls://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)
_LINE_RANGE = re.compile(r" *([0-9]{0,18}) *: *([0-9]{0,18}) *")
_NEEDS_NO_QUOTES = re.compile(r"\w[\w:,-]{0,59}")  # in a shell


class SpellOption(Protocol):
    def __call__(self, name: str, value: str | bool | None = None) -> str:
        """Spell a reading option as its user would type it."""


def python_option(name: str, value: str | bool | None = None) -> str:
    if value is None:
        return f"kaiki.File(path, {name}=...)"
    return f"kaiki.File(path, {name}={quoted(value) if isinstance(value, str) else value})"


def command_line_option(name: str, value: str | bool | None = None) -> str:
    flag = "--" + name.replace("_", "-")
    if not isinstance(value, str):
        return flag
    return f"{flag} {value if _NEEDS_NO_QUOTES.fullmatch(value) else quoted(value)}"


class LineRange(NamedTuple):
    """Counted from 1, with both ends included."""

    first: int = 1
    last: int | None = None


@dataclass
class _OpenPipes:
    """A pipe can be opened only once, so it stays with its `File`."""

    by_location: dict[str | int, Pipe] = field(default_factory=dict)
    live: bool = False


@dataclass(frozen=True)
class File:
    """One or more files that form a table, with the options to read them.

    path: of a file or a folder, a pattern such as "sales/*.csv", "-" for standard input, an open
        file, or a list of those.
    encoding: of a text file. It is never guessed.
    sep: the character between cells, or "tab" or "space". By default it is found with the header.
    decimal: "." or ",". By default it is taken from the numbers.
    sheet: a workbook's sheet or a file in a zip archive, by name or by number from 1. By default,
        the sheet that holds the named columns.
    lines: the only lines or rows to read, counted from 1, such as "54:806" or "54:".
    names: column names for a file that has no header, or in place of its header.
    na: further marks for a missing cell.
    dates: the order of a date such as 01/02/2024: "dmy" or "mdy" (or "ymd", for 24/02/01).
    keep_na: whether NA in a text column is a real label, such as North America.
    totals: "keep" fits every row. "drop" leaves out a row that holds the sums of the others, even
        if it could be an observation. By default such a row is an error.
    scheduler: the address of a Dask scheduler, such as "tcp://10.0.0.5:8786". Its workers then
        read the files for a fit or an update, so they must all see them at these paths.
    """

    path: Location | Sequence[Location]
    _: KW_ONLY
    encoding: str = "utf-8"
    sep: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    lines: str | None = None
    names: Sequence[str] | None = None
    na: Sequence[str] = ()
    dates: str | None = None
    keep_na: bool = False
    totals: str | None = None
    scheduler: str | None = None
    _pipes: _OpenPipes = field(default_factory=_OpenPipes, init=False, repr=False, compare=False)

    _option = staticmethod(python_option)

    def __post_init__(self) -> None:
        given = _as_tuple(self.path)
        if not given or not all(map(is_location, given)):
            raise UsageError("File takes a path or an open file, or a list of them.")
        if not is_location(self.path) and not isinstance(self.path, Sequence):
            object.__setattr__(self, "path", given)  # an iterator would be used up
        self._check_encoding()
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                *others, last = (word if word.isalpha() else quoted(word) for word in choices)
                raise self._refusal(name, f"{', '.join(others)} or {last}")
        line_range(self)
        if self.scheduler is not None:
            self._check_address()
        object.__setattr__(self, "na", tuple(map(str, _as_tuple(self.na))))
        if self.sep is not None:
            object.__setattr__(self, "sep", self._parse_separator())
        if self.names is not None:
            object.__setattr__(self, "names", self._parse_names())

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths as they were given, in order."""
        locations = list_locations(self)
        return tuple(each if isinstance(each, str) else name_of_stream(each) for each in locations)

    def _refusal(self, name: str, takes: str) -> UsageError:
        given = quoted(str(getattr(self, name)))
        return UsageError(f"{self._option(name)} takes {takes}, not {given}.")

    def _check_encoding(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(self.encoding).name).read()
        except (LookupError, TypeError, ValueError):
            known = "a known encoding, such as utf-8, cp932, cp1252 or utf-16"
            raise self._refusal("encoding", known) from None

    def _check_address(self) -> None:
        match = _ADDRESS.fullmatch(self.scheduler) if isinstance(self.scheduler, str) else None
        if match is None or not 0 < int(match[1]) < 2**16:
            raise self._refusal("scheduler", "an address such as tcp://10.0.0.5:8786")

    def _parse_separator(self) -> str:
        given = str(self.sep)
        sep = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n\0':
            raise self._refusal("sep", 'one ASCII sign such as ";", or the word tab or space')
        return sep

    def _parse_names(self) -> tuple[str, ...]:
        given = self.names.split(",") if isinstance(self.names, str) else _as_tuple(self.names)
        names = tuple(str(name).strip() for name in given)
        if not names or not all(names) or len(set(names)) < len(names):
            raise self._refusal("names", "a different name for each column, such as size,price")
        return names


class CommandLineFile(File):
    """A `File` whose messages name the options of the command line."""

    _option = staticmethod(command_line_option)


def spool_pipes(file: File) -> None:
    """Copy the file's pipes to disk, so that it can be read any number of times."""
    for location in list_locations(file):
        if is_pipe(location):
            open_bytes(file, location).on_disk()


def follow_pipes(file: File) -> None:
    """Have the file's pipes give their rows as they arrive. Call this before it is opened."""
    file._pipes.live = True


def option_spelling(file: File) -> SpellOption:
    return file._option


def line_range(file: File) -> LineRange:
    if file.lines is None:
        return LineRange()
    match = _LINE_RANGE.fullmatch(file.lines) if isinstance(file.lines, str) else None
    if match:
        first = int(match[1] or 1)
        last = int(match[2]) if match[2] else None
        if first >= 1 and (last is None or last >= first):
            return LineRange(first, last)
    raise file._refusal("lines", 'a range counted from 1, such as "54:806" or "54:"')


def list_locations(file: File) -> list[str | IO[Any]]:
    given = _as_tuple(file.path)
    return [os.fsdecode(each) if isinstance(each, os.PathLike) else each for each in given]


def open_bytes(file: File, location: str | IO[Any]) -> ByteSource:
    """Open one of a file's paths or streams."""
    if isinstance(location, str) and not is_pipe(location):
        return DiskFile(location, printable(location))
    pipes = file._pipes
    key = location if isinstance(location, str) else id(location)
    if key not in pipes.by_location:
        pipes.by_location[key] = open_pipe(location, live=pipes.live)
    pipe = pipes.by_location[key]
    return pipe.copy or pipe


def is_pipe(location: str | IO[Any]) -> bool:
    if not isinstance(location, str) or location == "-":
        return True
    if not os.path.exists(location):
        return False
    with reporting_os_errors(printable(location)):
        mode = os.stat(location).st_mode
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_location(value: object) -> bool:
    """Whether this is a path or an open file."""
    if isinstance(value, str | os.PathLike):
        return True
    return not hasattr(type(value), "__len__") and callable(getattr(value, "readline", None))


def _as_tuple(value: object) -> tuple[Any, ...]:
    if value is None:
        return ()
    if isinstance(value, Iterable) and not is_location(value):
        return tuple(value)
    return (value,)
