"""Refuses a workbook that would take gigabytes, before the library allocates them.

A sheet is held as one dense rectangle, so one cell far from the others is enough.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from kaiki.errors import LimitError

MAX_UNPACKED = 1 << 30
MAX_CELLS = 20_000_000

_PIECE = 1 << 20
_XLSX_RANGE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_XLSX_FILLED = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><(?!/)')
_ODS_ROWS = re.compile(rb'number-rows-repeated="(\d{1,9})"')
_ODS_COLUMNS = re.compile(rb'table-cell [^<>]*number-columns-repeated="(\d{1,9})"')


def check_extent(stream: IO[bytes], title: str) -> None:
    if stream.read(2) != b"PK":
        return  # xls is not compressed, and has at most 65,536 by 256 cells
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise LimitError(
                f"{title}: a workbook may unpack to at most {MAX_UNPACKED >> 30} GB. "
                "Save it as CSV."
            )
        for name in filter(
            re.compile(r"content\.xml|xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()
        ):
            with archive.open(name) as xml:
                if any(
                    cells > MAX_CELLS
                    for cells in (_ods_spans if name == "content.xml" else _xlsx_spans)(xml)
                ):
                    raise too_many_cells(title)


def too_many_cells(title: str) -> LimitError:
    remedy = "Delete stray cells far from the table, or save it as CSV."
    return LimitError(f"{title}: a sheet may span at most {MAX_CELLS:,} cells. {remedy}")


def _xlsx_spans(xml: IO[bytes]) -> Iterator[int]:
    """The cells spanned so far, as the sheet is scanned."""
    data = xml.read(_PIECE)
    width = 0
    # A declared range within the limit saves most of the scan. A larger one may be mere formatting.
    declared = _XLSX_RANGE.search(data)
    fits = declared is not None and _column_number(declared[1]) * int(declared[2]) <= MAX_CELLS
    while data:
        if cells := _XLSX_FILLED.findall(data):
            width = max(width, *map(_column_number, {letters for letters, _ in cells}))
            yield width * int(cells[-1][1])
        data = b"" if fits else xml.read(_PIECE)


def _ods_spans(xml: IO[bytes]) -> Iterator[int]:
    """Likewise for a format in which any row or cell may stand for many."""
    width = 0
    height = 0
    rest = b""
    while data := xml.read(_PIECE):
        *rows, rest = (rest[-_PIECE:] + data).split(b"</table:table-row>")
        for row in rows:
            if b"<table:table " in row:
                width = height = 0
            height += sum(map(int, _ODS_ROWS.findall(row))) or 1
            if (last := row.rfind(b"office:value-type")) >= 0:
                cells = row[: row.find(b">", last)]
                repeats = sum(int(count) - 1 for count in _ODS_COLUMNS.findall(cells))
                width = max(width, cells.count(b"<table:table-cell") + repeats)
                yield width * height


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))
    )
