"""The careful way through a text file: record by record, with the line of any that is faulty."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from kaiki.data.formats import blocks
from kaiki.data.formats.blocks import LineError, TextBlock, TextFile
from kaiki.data.formats.dialect import Bytes, line_end
from kaiki.data.formats.separator import TextLayout
from kaiki.data.formats.shapes import footnote_notes, is_footnote, is_prose
from kaiki.data.grammar.kinds import cell_kind, has_summary_label
from kaiki.data.grammar.numbers import read_number
from kaiki.data.spelling import is_blank, is_blank_row, tidy
from kaiki.data.table import Kind
from kaiki.errors import counted

_BLANK_LINE = [""]


class NumberedRow(NamedTuple):
    line: int  # within its block, from 0
    cells: list[str]


class RecordChecker:
    """What a row of one file must be like."""

    def __init__(self, file: TextFile, layout: TextLayout, na: Collection[str]) -> None:
        header = layout.table.header
        self.fields = layout.fields  # the cells that a usual row has
        self.width = layout.table.columns[-1] + 1  # those that it needs
        # Those under the header. Any past them must be empty.
        self.headed = max(self.width, min(len(header or ()), self.fields))
        self._file = file
        self._dialect = layout.dialect
        self._named = header is not None
        self._value_columns = layout.table.value_columns
        self._na = na

    def split(self, block: TextBlock, start: int = 0) -> Iterator[NumberedRow]:
        """Give every record, with `start` added to its line. Refuse a quote that swallows rows."""
        lines = self._file.split_lines(block)
        for first, stop, cells in self._dialect.records(lines):
            if stop > first + 1:
                spanned = lines[first:stop]
                if not self._dialect.is_well_quoted(spanned) or all(map(self._is_row, spanned)):
                    raise self._file.open_quote(block, start + first)
            yield NumberedRow(start + first, cells)

    def rows(self, block: TextBlock, start: int = 0, *, fitting: bool) -> Iterator[NumberedRow]:
        """Give the rows that are not blank. For predicting, bare separators are a row too."""
        for row in self.split(block, start):
            if self.width == 1:
                yield NumberedRow(row.line, row.cells or _BLANK_LINE)
            elif not is_blank_row(row.cells) or (len(row.cells) >= self.width and not fitting):
                yield row

    def read_end(
        self, block: TextBlock, start: int, *, fitting: bool
    ) -> tuple[list[NumberedRow], list[str]]:
        """Give the last rows of the table, and a note on any footnotes below them."""
        rows = list(self.rows(block, start, fitting=fitting))
        # A short last line with no line end is more likely a row that was cut off than a footnote.
        unended = block.data[line_end(block.data, len(block.data)) :].strip(b" \0\x1a")
        if rows and unended and len(rows[-1].cells) < self.width and not is_prose(rows[-1].cells):
            remedy = "The file seems to be cut short: get a whole copy, or delete this line."
            raise self._wrong_length(block, rows[-1], len(rows[-1].cells), self.fields, remedy)

        below = []
        while rows and self._is_below_table(rows[-1].cells, fitting):
            below.append(rows.pop().cells)
        for _, cells in reversed(rows):  # words that may be labels to predict for
            if not (is_blank_row(cells) or is_footnote(cells, self.width)):
                break
            if len(cells) < self.width:
                cells += [""] * (self.fields - len(cells))
        return [self.check(block, row) for row in rows], footnote_notes(self._file.title, below)

    def check(self, block: TextBlock, row: NumberedRow) -> NumberedRow:
        """Refuse a row that lacks the table's cells, give or take separators at its end."""
        cells = row.cells
        if len(cells) == self.fields == self.width:
            return row
        # Where rows end in a separator, a row with too few cells does too.
        is_shifted = len(cells) < self.fields and cells[-1] == "" and not is_blank_row(cells)
        if len(cells) < self.width or is_shifted:
            remedy = "Add the missing cells, even if empty, or delete the line."
            raise self._wrong_length(block, row, len(cells), self.fields, remedy)

        last = self.width - 1
        if (
            len(cells) > self.fields
            and last not in self._value_columns
            and read_number(cells[last])
        ):
            # A number has spilled into a last column that is usually empty or text.
            raise self._wrong_length(block, row, len(cells), self.fields, self._too_long_remedy())
        margin = cells[self.width : self.headed]
        if is_blank_row(cells[self.headed :]) and all(map(self.is_remark, margin)):
            return row
        filled = max(number for number, cell in enumerate(cells, 1) if not is_blank(cell))
        raise self._wrong_length(block, row, filled, self.width, self._too_long_remedy())

    def is_remark(self, cell: str) -> bool:
        """Whether a cell in the margin cannot have been pushed there by a stray separator."""
        if is_blank(cell):
            return True
        return self.width - 1 in self._value_columns and cell_kind(cell) is Kind.TEXT

    def find_settled_end(self, data: Bytes, *, fitting: bool) -> int:
        """Find how much of a pipe's bytes can be passed on before more are seen.

        Blank lines, footnotes and totals are read otherwise at the end of a table than within it,
        so they wait for the next ordinary row.
        """
        whole = self._dialect.record_end(data, len(data))
        end = whole
        while end > 0:
            if whole - end > blocks.TAIL:
                return whole
            start = self._dialect.record_end(data, end - 1)
            lines = io.StringIO(data[start:end].decode(errors="replace"), newline="").readlines()
            if any(self._is_ordinary(cells, fitting) for *_, cells in self._dialect.records(lines)):
                return end
            end = start
        return 0

    def write_regular(self, rows: Iterable[NumberedRow]) -> bytes:
        """Write rows as lines that all have the same number of cells."""
        text = io.StringIO()
        blanks = [""] * self.fields
        kept = (cells[: self.headed] for _, cells in rows)
        writer = csv.writer(text, delimiter=self._dialect.sep[0])
        writer.writerows(cells + blanks[len(cells) :] for cells in kept)
        return text.getvalue().encode()

    def _is_ordinary(self, cells: list[str], fitting: bool) -> bool:
        if len(cells) < self.width or is_blank_row(cells):
            return False
        if fitting and (is_footnote(cells, self.width) or has_summary_label(cells)):
            return False
        values = (cells[position] for position in self._value_columns if position < self.width)
        return all(cell_kind(cell) is not Kind.TEXT or tidy(cell) in self._na for cell in values)

    def _is_row(self, line: str) -> bool:
        """Whether a line would be a row of the table if its quotes were ditto marks."""
        cells = line.split(self._dialect.sep[0])
        if self.fields == 1 or len(cells) != self.fields:
            return False
        kinds = {cell_kind(cells[at]) for at in self._value_columns if at < len(cells)} - {None}
        return bool(kinds) and Kind.TEXT not in kinds

    def _is_below_table(self, cells: list[str], fitting: bool) -> bool:
        """Whether a last row is no part of the table. For predicting, one that may be is kept."""
        if is_blank_row(cells):
            is_quoted_blank = cells == [""] and cells is not _BLANK_LINE  # one missing cell
            return fitting or not is_quoted_blank
        if not is_footnote(cells, self.width):
            return False
        return fitting or (len(cells) < self.width and is_prose(cells))

    def _too_long_remedy(self) -> str:
        return (
            "Put quotes around a cell that holds the separator, name every column with "
            f"{self._file.option('names')}, or pass {self._file.option('sep')}."
        )

    def _wrong_length(
        self, block: TextBlock, row: NumberedRow, cells: int, expected: int, remedy: str
    ) -> LineError:
        by_header = self._named and expected in (self.width, self.headed)
        others = "the header has" if by_header else "the other rows have"
        return self._file.line_error(
            block,
            row.line,
            f"this row has {counted(cells, 'cell')}, but {others} {expected}. {remedy} If the line "
            f"is no part of the table, choose the table's lines with {self._file.option('lines')}.",
        )
