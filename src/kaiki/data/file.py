"""The options that say how a file is read."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from kaiki.errors import UsageError, quoted

Path = str | os.PathLike[str]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_ADDRESS = re.compile(r"(?:tcp://|tls://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class File:
    """One or more files that form a table, with the options to read them. The path "-" is standard input.

    encoding: of a text file. It is never guessed.
    sep: the character between cells, or "tab" or "space". By default it is taken from the header line.
    decimal: "." or ",". By default it is taken from the numbers.
    sheet: a workbook's sheet, by name or by number from 1. By default, the one that holds the named columns.
    names: column names for a file that has no header, or in place of its header.
    na: further marks for a missing cell.
    dates: the order of a date such as 01/02/2024: "dmy" or "mdy" (or "ymd", for 24/02/01).
    keep_na: whether NA in a text column is a real label, such as North America.
    totals: "keep" fits every row. "drop" leaves out a row that holds the sums of the others, even
        if it could be an observation. By default such a row is an error.
    scheduler: the address of a Dask scheduler, such as "tcp://10.0.0.5:8786". Its workers then read the files for a
        fit or an update, so they must all see them at these paths.
    """

    path: Path | Sequence[Path]
    _: KW_ONLY
    encoding: str = "utf-8"
    sep: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    names: Sequence[str] | None = None
    na: Sequence[str] = ()
    dates: str | None = None
    keep_na: bool = False
    totals: str | None = None
    scheduler: str | None = None
    # The copies made of standard input and pipes, so that this object can be read again.
    copies: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        paths = _several(self.path)
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise UsageError("File takes a path, or a list of paths.")
        try:
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(self.encoding).name).read()
        except (LookupError, TypeError, ValueError):
            raise UsageError(
                f"--encoding {quoted(str(self.encoding))} is not a known encoding. Try utf-8, cp932, cp1252 or utf-16."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise UsageError(f'--decimal takes "." or ",", not {quoted(str(self.decimal))}.')
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise UsageError(f"--dates takes dmy, mdy or ymd, not {quoted(str(self.dates))}.")
        if self.totals not in (None, "keep", "drop"):
            raise UsageError(f"--totals takes keep or drop, not {quoted(str(self.totals))}.")
        object.__setattr__(self, "na", tuple(map(str, _several(self.na))))
        if self.sep is not None:
            object.__setattr__(self, "sep", _separator(str(self.sep)))
        if self.names is not None:
            object.__setattr__(self, "names", _names(self.names))
        if self.scheduler is not None:
            _check_address(self.scheduler)

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths, in order."""
        return tuple(map(os.fsdecode, _several(self.path)))


def _several(value: object) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _separator(given: str) -> str:
    sep = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n\0':
        raise UsageError(f'--sep takes one ASCII sign such as ";", or the word tab or space, not {quoted(given)}.')
    return sep


def _names(given: Sequence[str]) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else _several(given)))
    if not names or not all(names) or len(set(names)) < len(names):
        raise UsageError("--names takes a different name for each column, such as --names size,rooms,price.")
    return names


def _check_address(given: object) -> None:
    match = _ADDRESS.fullmatch(given) if isinstance(given, str) else None
    if match is None or not 0 < int(match[1]) < 2**16:
        raise UsageError(f"--scheduler takes an address such as tcp://10.0.0.5:8786, not {quoted(str(given))}.")
