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

_PIECE_BYTES = 1 << 20
_ODS_SHEETS = "content.xml"
_XLSX_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_XLSX_RANGE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_XLSX_FILLED = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><(?!/)')
_ODS_ROWS = re.compile(rb'number-rows-repeated="(\d{1,9})"')
_ODS_COLUMNS = re.compile(rb'table-cell [^<>]*number-columns-repeated="(\d{1,9})"')


def check_extent(stream: IO[bytes], title: str) -> None:
    """Raise a `LimitError` if a workbook unpacks to too many bytes, or spans too many cells."""
    if stream.read(2) != b"PK":
        return  # xls is not compressed, and has at most 65,536 by 256 cells
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise LimitError(
                f"{title}: a workbook may unpack to at most {MAX_UNPACKED >> 30} GB. "
                "Save it as CSV."
            )
        for name in archive.namelist():
            if name == _ODS_SHEETS:
                scan = _scan_ods
            elif _XLSX_SHEET.fullmatch(name):
                scan = _scan_xlsx
            else:
                continue
            with archive.open(name) as xml:
                if any(area > MAX_CELLS for area in scan(xml)):
                    raise too_many_cells(title)


def too_many_cells(title: str) -> LimitError:
    remedy = "Delete stray cells far from the table, or save it as CSV."
    return LimitError(f"{title}: a sheet may span at most {MAX_CELLS:,} cells. {remedy}")


def _scan_xlsx(xml: IO[bytes]) -> Iterator[int]:
    """Give the area of the rectangle that the filled cells span, as it grows."""
    piece = xml.read(_PIECE_BYTES)
    # A declared range within the limit saves most of the scan. A larger one may be mere formatting.
    is_declared_small = _declares_small_range(piece)
    width = 0
    while piece:
        cells = _XLSX_FILLED.findall(piece)
        if cells:
            columns = {letters for letters, _ in cells}
            width = max(width, *map(_column_number, columns))
            _, last_row = cells[-1]
            yield width * int(last_row)
        if is_declared_small:
            return
        piece = xml.read(_PIECE_BYTES)


def _declares_small_range(start: bytes) -> bool:
    declared = _XLSX_RANGE.search(start)
    if declared is None:
        return False
    last_column, last_row = declared.groups()
    return _column_number(last_column) * int(last_row) <= MAX_CELLS


def _scan_ods(xml: IO[bytes]) -> Iterator[int]:
    """Do as `_scan_xlsx` does, for a format in which any row or cell may stand for many."""
    width = 0
    height = 0
    unfinished = b""
    while piece := xml.read(_PIECE_BYTES):
        text = unfinished[-_PIECE_BYTES:] + piece
        *rows, unfinished = text.split(b"</table:table-row>")
        for row in rows:
            if b"<table:table " in row:  # another sheet begins
                width = 0
                height = 0
            height += sum(map(int, _ODS_ROWS.findall(row))) or 1
            last_value = row.rfind(b"office:value-type")
            if last_value >= 0:
                filled_part = row[: row.find(b">", last_value)]
                width = max(width, _count_ods_cells(filled_part))
                yield width * height


def _count_ods_cells(row: bytes) -> int:
    repeats = sum(int(count) - 1 for count in _ODS_COLUMNS.findall(row))
    return row.count(b"<table:table-cell") + repeats


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26 and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
