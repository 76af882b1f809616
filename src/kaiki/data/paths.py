"""The files that a folder or a pattern stands for, and the columns that their paths hold."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from kaiki.data.cells.arrays import distinct
from kaiki.data.grammar.dates import read_date
from kaiki.data.grammar.numbers import read_number
from kaiki.data.inputs import reporting_os_errors
from kaiki.data.raw import Cells
from kaiki.data.spelling import as_text, is_blank, tidy
from kaiki.errors import DataError, printable

_WILDCARD = re.compile(r"[*?[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class FoundFile(NamedTuple):
    location: str | IO[Any]
    # What folders such as year=2024 say of every row in it. This is Hive's way to partition.
    partition: Mapping[str, str | None]


def find_files(path: str | IO[Any]) -> list[FoundFile]:
    """List the files of a folder or a pattern in order. Anything else stands for itself."""
    if not isinstance(path, str) or path == "-":
        return [FoundFile(path, {})]
    matches = []
    root = path
    with reporting_os_errors(printable(path)):
        if os.path.isdir(path):
            matches = [path]
        elif _WILDCARD.search(path) and not os.path.lexists(path):
            import glob

            root = os.path.dirname(_WILDCARD.split(path)[0]) or os.curdir
            matches = glob.glob(path, recursive=True)
            matches = [match for match in matches if not _is_hidden(os.path.basename(match))]
        files = {file for match in matches for file in _walk(match)}
    if not matches:
        return [FoundFile(path, {})]
    if not files:
        raise DataError(f"{printable(path)} is a folder with no files in it.")
    return [FoundFile(file, _read_partition(file, root)) for file in sorted(files, key=_by_number)]


def partition_columns(files: Sequence[FoundFile]) -> dict[str, list[str | None]]:
    """Give each key's value for every file."""
    keys = dict.fromkeys(key for file in files for key in file.partition)
    return {key: [file.partition.get(key) for file in files] for key in keys}


def contradicts(cells: Cells, value: str | None) -> bool:
    """Whether a file's own column holds anything but the value in its folder's name."""
    if value is None:
        return False
    meaning = _meaning(value)
    return any(_meaning(cell) != meaning for cell in distinct(cells)[1] if not is_blank(cell))


def _meaning(cell: object) -> object:
    """One value for the spellings of a cell, such as 03 and 3.0."""
    parsed = read_date(cell) or read_number(cell)
    if parsed and parsed.values and not parsed.unit:
        return float(next(iter(parsed.values.values())))
    return tidy(as_text(cell))


def _walk(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in os.listdir(path):
        if not _is_hidden(name):
            yield from _walk(os.path.join(path, name))


def _is_hidden(name: str) -> bool:
    """Spark and Dask leave files such as _SUCCESS and .part-0.crc beside the data."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _read_partition(file: str, root: str) -> dict[str, str | None]:
    from urllib.parse import unquote

    partition = {}
    for folder in os.path.relpath(file, root).split(os.sep)[:-1]:
        key, equals, value = folder.partition("=")
        if key and equals:
            partition[unquote(key)] = None if value == _HIVE_NULL else unquote(value)
    return partition


def _by_number(path: str) -> tuple[str, str]:
    """A key that sorts part-2 before part-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path), path
