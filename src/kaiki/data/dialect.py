"""How a text file's lines split into cells, and which separator it uses."""

from __future__ import annotations

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, takewhile
from typing import Any

from kaiki.data.file import File
from kaiki.data.layout import Layout, find_layout, is_empty
from kaiki.data.spelling import is_blank
from kaiki.errors import DataError, LimitError, counted

MAX_LINE = 16 << 20
MAX_COLUMNS = 100_000

# Aligned columns are parted by any run of spaces or, where labels hold single spaces, by runs of two or more.
_ALIGNED = {" ": re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)'), "  ": re.compile(r"()(\S+(?: \S+)*)")}
_SEPARATORS = (",", "\t", ";", "|", *_ALIGNED)
_COMMENT_MARK = re.compile(r"#+|%|//")


@cache
def _own_csv() -> Any:
    """A second instance of the module behind `csv.reader`, which takes cells as long as a line.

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


@dataclass(frozen=True)
class Dialect:
    sep: str
    padded: bool = False  # whether spaces stand between a separator and an opening quote

    @property
    def aligned(self) -> bool:
        return self.sep in _ALIGNED

    def records(self, lines: Sequence[str]) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first line, the line after its last, and its cells. An open quote runs past the last line."""
        if self.aligned:
            for number, line in enumerate(lines):
                yield number, number + 1, self._split_aligned(line)
            return
        reader, start = self._reader(chain(lines, ["\n"]), strict=False), 0
        for cells in reader:
            if start < len(lines):
                yield start, reader.line_num, cells
            start = reader.line_num

    def is_well_quoted(self, lines: Sequence[str]) -> bool:
        """Whether every quote that opens a cell is closed at that cell's end."""
        try:
            deque(self._reader(lines, strict=True), maxlen=0)
        except _own_csv().Error:
            return False
        return True

    def as_csv(self, data: bytes | bytearray) -> bytes | bytearray | None:
        """The same lines for a parser that knows only a separator and quotes. None if it cannot be done quickly."""
        if not self.aligned:
            return None if self.padded else data
        gaps = (b"  ", b"\t", b"\n ", b" \n", b"\r ", b" \r")
        if self.sep == " " and not data.startswith(b" ") and not any(gap in data for gap in gaps):
            return data
        if self.sep == " " and b'"' not in data:
            return b"".join(b" ".join(line.split()) + b"\n" for line in bytes(data).splitlines())
        return None

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        return _own_csv().reader(
            lines,
            delimiter=self.sep[0],
            skipinitialspace=self.padded,
            strict=strict,
        )

    def _split_aligned(self, line: str) -> list[str]:
        if self.sep == " " and '"' not in line:
            return line.split()
        return [bare or inner.replace('""', '"') for inner, bare in _ALIGNED[self.sep].findall(line)]


@dataclass(frozen=True)
class Shape:
    """How a text file is laid out."""

    dialect: Dialect
    layout: Layout
    header_line: int  # counted from 0, if there is a header
    first_line: int  # of the data, counted from 0
    fields: int  # the cells in a usual row, empty ones at its end included
    merit: tuple[float, ...]


def find_shape(lines: list[str], title: str, file: File, wanted: Collection[str]) -> Shape | None:
    """The separator that best makes a table of the first lines. None if they are all blank."""
    declared = re.fullmatch(r'"?sep=([,;|\t :])"?[,;]*\s*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        lines = ["\n", *lines[1:]]
    text = "".join(lines)
    sep = file.sep or (declared and declared[1])
    options = [*_ALIGNED] if sep == " " else [sep] if sep else [s for s in _SEPARATORS if s in text or s in ",\t"]
    dialects = [Dialect(sep, f'{sep} "' in text) for sep in options]
    shapes = [_shape(lines, dialect, file, wanted) for dialect in dialects if not _too_wide(lines, dialect)]
    best = max(filter(None, shapes), key=lambda shape: shape.merit, default=None)
    if len(shapes) < len(dialects) and (best is None or len(best.layout.columns) == 1):
        raise LimitError(f"{title}: a table may have at most {MAX_COLUMNS:,} columns.")
    if best is not None and file.names is None:
        _check_comment_mark(best, title)
    return best


def _check_comment_mark(shape: Shape, title: str) -> None:
    """Among aligned names, a mark that is left may begin a comment or name a column."""
    header = shape.layout.header
    if header and shape.dialect.aligned and _COMMENT_MARK.fullmatch(header[0]):
        raise DataError(
            f"{title}, line {shape.header_line + 1}: after the comment mark {header[0]} this line "
            f"has {counted(len(header) - 1, 'name')}, but the rows have {shape.fields} cells. "
            "Name every column there, or pass --names."
        )


def _too_wide(lines: list[str], dialect: Dialect) -> bool:
    long = any(line.count(dialect.sep[0]) >= MAX_COLUMNS for line in lines)
    return long and any(len(cells) > MAX_COLUMNS for _, _, cells in dialect.records(lines))


def _without_remarks(rows: list[list[str]]) -> list[list[str]]:
    """Blank the comments at the top that have too many or too few words to be the header."""
    widths = Counter(len(row) for row in rows if row and not _COMMENT_MARK.fullmatch(row[0]))
    if not widths:
        return rows
    width = widths.most_common(1)[0][0]
    top = list(takewhile(lambda row: not row or _COMMENT_MARK.fullmatch(row[0]), rows))
    return [row if len(row) in (width, width + 1) else [] for row in top] + rows[len(top) :]


def _shape(lines: list[str], dialect: Dialect, file: File, wanted: Collection[str]) -> Shape | None:
    records = list(dialect.records(lines))
    rows = [cells for _, _, cells in records]
    if dialect.aligned:
        rows = _without_remarks(rows)
    layout = find_layout(rows, file.names or wanted, renamed=file.names is not None)
    if layout is None:
        return None
    first_line = records[layout.start - 1][1] if layout.start else 0
    body = [row for row in rows[layout.start :] if not is_empty(row)]
    header = layout.header
    header_line = next((start for start, _, cells in records if cells is header), 0)
    fields = Counter(map(len, body)).most_common(1)[0][0] if body else len(header or ())
    if header is not None:
        quoted_by_r = all(line.startswith('"') for line in lines[first_line - 1 : first_line + 1])
        if _COMMENT_MARK.fullmatch(header[0]) and len(header) == fields + 1:  # as NumPy writes it
            header = header[1:]
        elif quoted_by_r and len(header) == fields - 1 == layout.columns[-1]:  # row names, with no cell above them
            header = ["", *header]
        layout = replace(layout, header=header)
    # Cells beyond the header, or beyond a usual row, are faults to report and not columns.
    limit = fields if header is None else len(header)
    if header is not None and dialect.sep == "," and file.names is None:  # 1,020 spills into a nameless last column
        last = max(i for i, name in enumerate(header) if not is_blank(name))
        layout = replace(layout, columns=[i for i in layout.columns if i <= last])
    layout = replace(layout, columns=[i for i in layout.columns if i < limit] or [0])
    width = layout.columns[-1] + 1

    fits = sum(len(row) >= width and is_empty(row[limit:]) for row in body)
    is_table = (len(layout.columns) > 1 or (layout.matches > 0 and limit > 1)) and 2 * fits >= len(body)
    explained = (fits + (header is not None)) / sum(not is_empty(row) for row in rows)
    # Commas and spaces also occur within cells, so any other separator that splits the header and the rows comes first.
    deliberate = is_table and header is not None and dialect.sep in "\t;|"
    merit = (layout.matches, is_table, layout.numeric > 0, deliberate, explained, layout.numeric)
    return Shape(dialect, layout, header_line, first_line, max(fields, width), merit)
