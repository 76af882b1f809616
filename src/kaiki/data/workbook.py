"""Spreadsheets: xlsx, xls and ods. A sheet is read whole, so its size is limited."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from typing import Any

import python_calamine as calamine

from kaiki.data.extent import check_extent, too_many_cells
from kaiki.data.file import File, Path
from kaiki.data.layout import HEAD_ROWS, Layout, find_layout, footnote_notes, is_empty, is_footnote
from kaiki.data.memory import Columns
from kaiki.data.raw import SAMPLE_ROWS, Cells, Chunk, RawTable, Request
from kaiki.data.spelling import Names
from kaiki.errors import DataError, KaikiError, listed, printable, quoted


class Sheet(RawTable):
    handmade = True

    def __init__(self, sheet: Any, layout: Layout, title: str) -> None:
        self.title, self.header, self.named = title, layout.names, layout.header is not None
        self.notes = layout.notes(title)
        self._rows, self._lines = [], []
        for line, row in enumerate(_rows(sheet)[layout.start :], sheet.start[0] + layout.start + 1):
            cells = row if len(row) == len(layout.columns) else [row[i] for i in layout.columns]
            if len(cells) == 1 or not is_empty(cells):
                self._rows.append(cells)
                self._lines.append(line)
        columns = list(zip(*self._rows, strict=True)) or [()] * len(self.header)
        self._columns = Columns(self.header, columns)

    def sample(self, index: int) -> Cells:
        return self._columns.cells(index, 0, min(SAMPLE_ROWS, self._end(fitting=True)))

    def chunks(self, request: Request) -> Iterator[Chunk]:
        end = self._end(request.fitting)
        columns = {index: self._columns.cells(index, 0, end) for index in request.columns}
        notes = footnote_notes(self.title, self._rows[end:])
        yield Chunk(end, columns, self._locate, 1.0, self._rows[end - 1] if end else None, notes)

    def verbatim(self, cells: Cells) -> Any:
        from kaiki.data import arrow

        return arrow.from_strings([_as_text(cell) for cell in cells])

    def _locate(self, row: int) -> str:
        return f"{self.title}, row {self._lines[row]}"

    def _end(self, fitting: bool) -> int:
        end = len(self._rows)
        while end and (is_empty(row := self._rows[end - 1]) or is_footnote(row, len(row), fitting)):
            end -= 1
        return end


def open_sheet(path: Path, title: str, file: File, wanted: Collection[str]) -> Sheet:
    """The sheet named in `file`, else the first that holds the most wanted columns."""
    with _reporting(title), open(path, "rb") as stream:
        check_extent(stream, title)
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = _candidates(book, title, file.sheet)
        best: tuple[tuple[int, bool, bool], Any, Layout] | None = None
        for name in names:
            sheet = _load(book, name)
            head = [[_as_text(cell) for cell in row] for row in _rows(sheet, HEAD_ROWS)]
            layout = find_layout(head, file.names or wanted, renamed=file.names is not None)
            if layout is None:
                continue
            merit = (layout.matches, len(layout.columns) > 1, layout.numeric >= 0.2)
            if best is None or merit > best[0]:
                best = merit, sheet, layout
            if merit == (len(set(file.names or wanted)), True, True):
                break
        if best is None:
            raise DataError(f"{title}, sheet {quoted(names[0])} is empty." if file.sheet else f"{title} is empty.")
        _, sheet, layout = best
        table = Sheet(sheet, layout, f"{title}, sheet {quoted(sheet.name)}" if len(book.sheet_names) > 1 else title)
    if len(names) > 1:
        table.notes = [f"{title}: read sheet {quoted(sheet.name)} of {listed(names, 5)} (see --sheet).", *table.notes]
    return table


def _candidates(book: Any, title: str, chosen: str | int | None) -> list[str]:
    names: list[str] = book.sheet_names
    if chosen is None:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if str(chosen) in by_number and str(chosen) not in names:
        return [by_number[str(chosen)]]
    return [names[Names(names, title, "sheet").index(str(chosen))]]


def _load(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: Any, count: int | None = None) -> list[list[Any]]:
    """A sheet's cells as they are shown: an error as its code, and a merged cell in every row that it covers."""
    rows: list[list[Any]] = sheet.to_python(nrows=count, preserve_errors=True)
    for row in rows:
        if calamine.CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, calamine.CellError) else cell for cell in row]
    with suppress(calamine.MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if rows else ():
            first, column = top - sheet.start[0], left - sheet.start[1]
            if first >= 0 and 0 <= column < sheet.width:
                for row in filterfalse(is_empty, rows[first + 1 : first + 1 + bottom - top]):
                    row[column] = rows[first][column]
    return rows


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


@contextmanager
def _reporting(title: str) -> Iterator[None]:
    try:
        yield
    except (KaikiError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except calamine.PasswordError:
        raise DataError(f"{title} is protected by a password. Save a copy without it.") from None
    except BaseException as error:  # a damaged file can make the library panic, which is not an Exception
        if "limit exceeded" in str(error).lower():
            raise too_many_cells(title) from None
        problem = f"is not a whole xlsx, xls or ods workbook ({printable(str(error))})"
        raise DataError(f"{title} {problem}. Save it again, or unpack it if it is an archive.") from error
