"""Spreadsheets: xlsx, xls and ods. A sheet is read whole, so its size is limited."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from typing import Any, NamedTuple

import python_calamine as calamine

from kaiki.data.file import File, LineRange, line_range, option_spelling
from kaiki.data.formats.clocks import mend_times
from kaiki.data.formats.columns import MemoryTable, table_of
from kaiki.data.formats.extent import check_extent, too_many_cells
from kaiki.data.formats.header import HeaderClues
from kaiki.data.formats.layout import HEAD_ROWS, TableLayout, find_layout
from kaiki.data.formats.shapes import footnote_notes, is_footnote
from kaiki.data.inputs import ByteSource
from kaiki.data.raw import LAST_ROWS, Cells, ChunkRequest, RawChunk, RawTable, Row
from kaiki.data.spelling import NameIndex, is_blank_row
from kaiki.errors import DataError, KaikiError, listed, printable, quoted

_LEAST_VALUE_SHARE = 0.2  # of its cells, for a sheet to be a table of data and not of notes


class _SheetRows(NamedTuple):
    """The rows that one kind of pass sees."""

    numbers: Sequence[int]  # as the sheet shows them
    columns: MemoryTable
    last_rows: Sequence[Row]
    notes: Sequence[str]


class _SheetChoice(NamedTuple):
    merit: tuple[int, bool, bool]
    sheet: Any
    layout: TableLayout


class SheetTable(RawTable):
    handmade = True
    formatted = True

    def __init__(self, sheet: Any, layout: TableLayout, title: str, file: File) -> None:
        layout.check(title, option_spelling(file))
        lines = line_range(file)
        first_number = max(sheet.start[0] + 1, lines.first)
        self.title = title
        self.header = layout.names
        self.named = layout.header is not None
        self.has_preface = bool(layout.preface)
        self.notes = layout.notes(
            title, "row", lambda row: first_number + row, option_spelling(file)
        )

        rows = _read_rows(sheet, lines)[layout.start :]
        others = sorted(set(range(sheet.width)).difference(layout.columns))
        margins = [at for at in others if not is_blank_row(row[at] for row in rows)]
        self._positions = [*layout.columns, *margins]
        if self._positions != list(range(sheet.width)):
            rows = [[row[position] for position in self._positions] for row in rows]
        self._numbered_rows = list(enumerate(rows, first_number + layout.start))
        self._rows_by_purpose: dict[bool, _SheetRows] = {}

    def sample(self, index: int) -> Cells:
        return self._rows(fitting=True).columns.sample(index)

    def preview(self, index: int) -> Iterator[Cells]:
        return self._rows(fitting=True).columns.preview(index)

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        rows = self._rows(fitting=request.fitting)
        size = len(rows.numbers)
        columns = {index: rows.columns.cells(index, 0, size) for index in request.columns}
        for index, cells in columns.items():
            if request.fitting and cells and is_blank_row(cells):
                raise DataError(
                    f"{self.title}, column {quoted(self.header[index])} is empty. If it holds "
                    "formulas, their values were not saved: open the workbook in a spreadsheet "
                    "program, and save it."
                )
        yield RawChunk(
            size=size,
            columns=columns,
            locate=lambda row: f"{self.title}, row {rows.numbers[row]}",
            progress=1.0,
            last_rows=rows.last_rows,
            notes=rows.notes,
        )

    def every_column(self) -> Sequence[int]:
        return sorted(range(len(self._positions)), key=self._positions.__getitem__)

    def verbatim(self, cells: Cells) -> Any:
        from kaiki.data import arrow

        return arrow.from_strings([_as_text(cell) for cell in cells])

    def _rows(self, *, fitting: bool) -> _SheetRows:
        if fitting not in self._rows_by_purpose:
            self._rows_by_purpose[fitting] = self._select_rows(fitting)
        return self._rows_by_purpose[fitting]

    def _select_rows(self, fitting: bool) -> _SheetRows:
        """A fit sees neither the margins nor the footnotes."""
        named = len(self.header)
        width = named if fitting else len(self._positions)
        rows = [
            (number, row)
            for number, row in self._numbered_rows
            if named == 1 or not is_blank_row(row[:width])
        ]
        below = []
        while rows:
            last = rows[-1][1][:width]
            if not (is_blank_row(last) or (fitting and is_footnote(last, width))):
                break
            below.append(last)
            rows.pop()
        columns = list(zip(*(row for _, row in rows), strict=True)) or [()] * len(self._positions)
        return _SheetRows(
            numbers=[number for number, _ in rows],
            columns=table_of([""] * len(columns), [mend_times(column) for column in columns]),
            last_rows=[row[:named] for _, row in rows[-LAST_ROWS:]],
            notes=footnote_notes(self.title, below),
        )


def open_sheet(source: ByteSource, file: File, clues: HeaderClues, *, certain: bool) -> SheetTable:
    """Open the sheet that `file` names, or else the first that holds the most wanted columns.

    certain: whether it must be the only such sheet.
    """
    title = source.title
    option = option_spelling(file)
    with _reporting_damage(title), source.open() as stream:
        check_extent(stream, title)
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = _list_candidates(book, title, file.sheet)
        choice = _choose_sheet(book, names, title, file, clues, certain)
        if choice is None:
            what = f"{title}, sheet {quoted(names[0])}" if file.sheet else title
            in_lines = f" in the rows that {option('lines')} names" if file.lines else ""
            raise DataError(f"{what} is empty{in_lines}.")
        name = quoted(choice.sheet.name)
        full_title = f"{title}, sheet {name}" if len(book.sheet_names) > 1 else title
        table = SheetTable(choice.sheet, choice.layout, full_title, file)
    if len(names) > 1:
        note = f"{title}: read sheet {name}, one of {len(names)} (see {option('sheet')})."
        table.notes = [note, *table.notes]
    return table


def _choose_sheet(
    book: Any, names: Sequence[str], title: str, file: File, clues: HeaderClues, certain: bool
) -> _SheetChoice | None:
    full_merit = (len(clues.keys), True, True)
    best: _SheetChoice | None = None
    for name in names:
        sheet = _load_sheet(book, name)
        layout = _find_table(sheet, line_range(file), clues)
        if layout is None:
            continue
        merit = (layout.matches, len(layout.columns) > 1, layout.value_share >= _LEAST_VALUE_SHARE)
        if best is not None and merit == best.merit == full_merit:
            raise DataError(
                f"{title}: the sheets {listed([best.sheet.name, name])} both have the model's "
                f"columns. Name one with {option_spelling(file)('sheet')}."
            )
        if best is None or merit > best.merit:
            best = _SheetChoice(merit, sheet, layout)
        if merit == full_merit and not certain:
            break
    return best


def _find_table(sheet: Any, lines: LineRange, clues: HeaderClues) -> TableLayout | None:
    layout = None
    for count in HEAD_ROWS:
        rows = _read_rows(sheet, lines, count)
        layout = find_layout([list(map(_as_text, row)) for row in rows], clues)
        if len(rows) < count or (layout and layout.is_convincing(clues)):
            break
    return layout


def _list_candidates(book: Any, title: str, chosen: str | int | None) -> list[str]:
    if chosen is None:
        return [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
    names: list[str] = book.sheet_names
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if str(chosen) in by_number and str(chosen) not in names:
        return [by_number[str(chosen)]]
    return [names[NameIndex(names, title, noun="sheet").position(str(chosen))]]


def _load_sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _read_rows(sheet: Any, lines: LineRange, count: int | None = None) -> list[list[Any]]:
    """Give up to `count` of the chosen rows as they are shown, with an error as its code."""
    if sheet.start is None:
        return []
    first_row, first_column = sheet.start
    start = max(lines.first - 1 - first_row, 0)
    stop = sheet.height if lines.last is None else min(lines.last - first_row, sheet.height)
    if count is not None:
        stop = min(stop, start + count)
    if stop <= start:
        return []
    rows: list[list[Any]] = sheet.to_python(nrows=stop, preserve_errors=True)
    for row in rows:
        if calamine.CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, calamine.CellError) else cell for cell in row]

    # A merged cell counts in every row that it covers.
    with suppress(calamine.MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            first = top - first_row
            column = left - first_column
            if first >= 0 and 0 <= column < sheet.width:
                for row in filterfalse(is_blank_row, rows[first + 1 : bottom - first_row + 1]):
                    row[column] = rows[first][column]
    return rows[start:]


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


@contextmanager
def _reporting_damage(title: str) -> Iterator[None]:
    try:
        yield
    except (KaikiError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except calamine.PasswordError:
        raise DataError(f"{title} is protected by a password. Save a copy without it.") from None
    except BaseException as error:  # a damaged file can make the library panic: no Exception
        if "limit exceeded" in str(error).lower():
            raise too_many_cells(title) from None
        raise DataError(
            f"{title} is not a whole xlsx, xls or ods workbook, or zip archive "
            f"({printable(str(error))}). Save it again, or get a new copy."
        ) from error
