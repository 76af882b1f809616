"""Spreadsheets: xlsx, xls and ods. A sheet is read whole, so its size is limited."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from typing import Any, NamedTuple

import python_calamine as calamine

from kaiki.data.clocks import mend_times
from kaiki.data.extent import check_extent, too_many_cells
from kaiki.data.file import File, Path
from kaiki.data.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    find_layout,
    footnote_notes,
    is_empty,
    is_footnote,
)
from kaiki.data.memory import Columns
from kaiki.data.raw import LAST_ROWS, Cells, Chunk, RawTable, Request
from kaiki.data.spelling import Names
from kaiki.errors import DataError, KaikiError, listed, printable, quoted


class _View(NamedTuple):
    lines: Sequence[int]
    columns: Columns
    last_rows: Sequence[Row]
    notes: Sequence[str]


class Sheet(RawTable):
    handmade = formatted = True

    def __init__(self, sheet: Any, layout: Layout, title: str) -> None:
        self.title, self.header, self.named = title, layout.names, layout.header is not None
        self.notes = layout.notes(title)
        layout.check(title)
        rows = _rows(sheet)[layout.start :]
        others = sorted(set(range(sheet.width)) - set(layout.columns))
        self._positions = [*layout.columns, *(i for i in others if not is_empty([row[i] for row in rows]))]
        if self._positions != list(range(sheet.width)):
            rows = [[row[i] for i in self._positions] for row in rows]
        self._all = list(enumerate(rows, sheet.start[0] + layout.start + 1))
        self._views: dict[bool, _View] = {}

    def sample(self, index: int) -> Cells:
        return self._view(fitting=True).columns.sample(index)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        lines, table, last_rows, notes = self._view(request.fitting)
        columns = {index: table.cells(index, 0, len(lines)) for index in request.columns}
        for index, cells in columns.items():
            if request.fitting and cells and is_empty(cells):
                raise DataError(
                    f"{self.title}, column {quoted(self.header[index])} is empty. If it holds formulas, their values"
                    " were not saved: open the workbook in a spreadsheet program, and save it."
                )
        yield Chunk(len(lines), columns, lambda row: f"{self.title}, row {lines[row]}", 1.0, last_rows, notes)

    def every_column(self) -> Sequence[int]:
        return sorted(range(len(self._positions)), key=self._positions.__getitem__)

    def verbatim(self, cells: Cells) -> Any:
        from kaiki.data import arrow

        return arrow.from_strings([_as_text(cell) for cell in cells])

    def _view(self, fitting: bool) -> _View:
        """The rows of the table. A fit sees neither its margins nor its footnotes."""
        if fitting not in self._views:
            named = len(self.header)
            width = named if fitting else len(self._positions)
            rows = [(line, row) for line, row in self._all if named == 1 or not is_empty(row[:width])]
            below = []
            while rows and (is_empty(row := rows[-1][1][:width]) or (fitting and is_footnote(row, width))):
                below.append(rows.pop()[1][:width])
            columns = list(zip(*(row for _, row in rows), strict=True)) or [()] * len(self._positions)
            self._views[fitting] = _View(
                [line for line, _ in rows],
                Columns([""] * len(columns), [mend_times(column) for column in columns]),
                [row[:named] for _, row in rows[-LAST_ROWS:]],
                footnote_notes(self.title, below[::-1]),
            )
        return self._views[fitting]


def open_sheet(path: Path, title: str, file: File, wanted: Collection[str], certain: bool) -> Sheet:
    """The sheet named in `file`, else the first that holds the most wanted columns. If `certain`, the only one."""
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
            whole = merit == (len(set(file.names or wanted)), True, True)
            if certain and whole and best is not None and merit == best[0]:
                both = listed([best[1].name, name])
                raise DataError(f"{title}: the sheets {both} both have the model's columns. Name one with --sheet.")
            if best is None or merit > best[0]:
                best = merit, sheet, layout
            if whole and not certain:
                break
        if best is None:
            raise DataError(f"{title}, sheet {quoted(names[0])} is empty." if file.sheet else f"{title} is empty.")
        _, sheet, layout = best
        table = Sheet(sheet, layout, f"{title}, sheet {quoted(sheet.name)}" if len(book.sheet_names) > 1 else title)
    if len(names) > 1:
        choice = f"{title}: read sheet {quoted(sheet.name)}, one of {len(names)} (see --sheet)."
        table.notes = [choice, *table.notes]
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
