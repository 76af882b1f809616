"""Finds the separator that makes the best table of a text file's first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from kaiki.data.file import SpellOption
from kaiki.data.formats.dialect import ALIGNED_SEPARATORS, Dialect, TextRecord
from kaiki.data.formats.header import HeaderClues
from kaiki.data.formats.layout import TableLayout, find_layout
from kaiki.data.formats.shapes import COMMENT
from kaiki.data.identifiers import may_number_rows
from kaiki.data.spelling import is_blank, is_blank_row
from kaiki.errors import LimitError, quoted

MAX_COLUMNS = 100_000

_SEPARATORS = (",", "\t", ";", "|", *ALIGNED_SEPARATORS)
_ALWAYS_TRIED = (",", "\t")  # a file of one column holds no separator
_DATE_AND_CLOCK = re.compile(r"\d[-/.]\d+ \d\d?:\d\d")
_DECLARATION = re.compile(r'"?sep=([,;|\t :])"?[,;]*\s*', re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class TextLayout:
    dialect: Dialect
    table: TableLayout
    records: Sequence[TextRecord]  # of the lines that were searched
    fields: int  # the cells in a usual row, with any empty ones at its end
    has_row_names: bool  # whether the header is one name short, and so has gained a blank
    may_have_row_names: bool  # whether it is one name short only if the blank last cells count

    def line_of(self, row: int) -> int:
        """Give the line, from 0, on which a row begins."""
        return self.records[row].start if row < len(self.records) else self.records[-1].stop

    def notes(self, title: str, first_line: int, option: SpellOption) -> list[str]:
        notes = self.table.notes(title, "line", lambda row: first_line + self.line_of(row), option)
        if self.has_row_names:
            notes.append(f"{title} has one name too few, so its first column is row names.")
        if self.may_have_row_names:
            notes.append(
                f"{title}: the rows end in a separator and the header does not, so the first "
                f"column was read as {quoted(self.table.names[0])}. If it holds row names, as R "
                f"writes them, name all {self.fields} columns with {option('names')}."
            )
        return notes


def find_text_layout(
    lines: Sequence[str], sep: str | None, clues: HeaderClues, title: str
) -> TextLayout | None:
    """Try each separator, unless `sep` is given. None if the lines are all blank."""
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    if declared:
        lines = ["\n", *lines[1:]]
        sep = sep or declared[1]
    comments = len(list(takewhile(lambda line: COMMENT.match(line) or line.isspace(), lines)))
    text = "".join(lines[comments:] or lines)
    if sep == " ":
        separators: Sequence[str] = ALIGNED_SEPARATORS
    elif sep:
        separators = [sep]
    else:
        separators = [each for each in _SEPARATORS if each in text or each in _ALWAYS_TRIED]

    dialects = [Dialect(each, padded=f'{each} "' in text) for each in separators]
    tried = [
        _lay_out(lines, comments, dialect, clues)
        for dialect in dialects
        if not _is_too_wide(lines, dialect)
    ]
    best = max(filter(None, tried), key=_merit, default=None)
    if len(tried) < len(dialects) and (best is None or len(best.table.columns) == 1):
        raise LimitError(f"{title}: a table may have at most {MAX_COLUMNS:,} columns.")
    return best


def _is_too_wide(lines: Sequence[str], dialect: Dialect) -> bool:
    if all(line.count(dialect.sep[0]) < MAX_COLUMNS for line in lines):
        return False
    return any(len(record.cells) > MAX_COLUMNS for record in dialect.records(lines))


def _split(lines: Sequence[str], comments: int, dialect: Dialect) -> list[TextRecord]:
    """A quote in one of the first `comments` lines does not reach into the next."""
    records = [
        TextRecord(number, number + 1, next(dialect.records([line])).cells)
        for number, line in enumerate(lines[:comments])
    ]
    for start, stop, cells in dialect.records(lines[comments:]):
        records.append(TextRecord(comments + start, comments + stop, cells))
    return records


def _lay_out(
    lines: Sequence[str], comments: int, dialect: Dialect, clues: HeaderClues
) -> TextLayout | None:
    records = _split(lines, comments, dialect)
    rows = [record.cells for record in records]
    table = find_layout(rows, replace(clues, aligned=dialect.aligned))
    if table is None:
        return None
    header = table.header
    lengths = Counter(len(rows[row.number]) for row in table.body)
    fields = lengths.most_common(1)[0][0] if lengths else len(header or ())

    # Cells past the header, or past a usual row, are faults to report and not columns.
    limit = fields
    has_row_names = False
    may_have_row_names = False
    if header is not None and clues.names is not None:
        if len(header) < fields and len(table.columns) == len(clues.names):
            header = None  # the given names are counted against the body
        else:
            limit = max(fields, len(header))
    elif header is not None:
        if len(header) == fields - 1:
            first_lines = [lines[records[row].start] for row in (table.top, table.body[0].number)]
            if table.columns[-1] == fields - 1:
                has_row_names = _begins_with_row_names(table, first_lines, dialect)
            elif not (is_blank(header[0]) or may_number_rows(header[0])):
                looks_so = _begins_with_row_names(table, first_lines, dialect)
                may_have_row_names = looks_so or _counts_rows(table)
        if has_row_names:
            header = ["", *header]
        limit = len(header)
        if dialect.sep == ",":  # 1,020 would spill into a nameless last column
            limit = max(position for position, name in enumerate(header, 1) if not is_blank(name))
    columns = [position for position in table.columns if position < limit] or [0]
    return TextLayout(
        dialect=dialect,
        table=replace(table, header=header, columns=columns),
        records=records,
        fields=max(fields, columns[-1] + 1),
        has_row_names=has_row_names,
        may_have_row_names=may_have_row_names,
    )


def _begins_with_row_names(
    table: TableLayout, first_lines: Sequence[str], dialect: Dialect
) -> bool:
    """Whether the first column is as R writes row names: quoted, or words, or 1, 2, 3.

    Otherwise it may as well be the last name that is missing.
    """
    names = [row.filled.get(0) for row in table.body]
    if None in names or len(set(names)) < len(names):
        return False
    if all(line.startswith('"') for line in first_lines):
        return True
    if len(table.columns) <= 2:  # one column of text may hold the separator
        return False
    if dialect.aligned and _DATE_AND_CLOCK.search(first_lines[-1]):  # which may be one cell
        return False
    if all(0 in row.words for row in table.body):
        return True
    # Between commas, the extra cell is more likely to be a number's thousands.
    return dialect.sep != "," and _counts_rows(table)


def _counts_rows(table: TableLayout) -> bool:
    return all(row.filled.get(0) == str(number) for number, row in enumerate(table.body, 1))


def _merit(layout: TextLayout) -> tuple[float, ...]:
    table = layout.table
    width = table.columns[-1] + 1
    limit = layout.fields if table.header is None else len(table.header)
    rows = [layout.records[row.number].cells for row in table.body]
    fitting = sum(len(row) >= width and is_blank_row(row[limit:]) for row in rows)
    has_columns = len(table.columns) > 1 or (table.matches > 0 and limit > 1)
    is_table = has_columns and 2 * fitting >= len(rows)

    header_rows = 0 if table.header is None else 1 + len(table.label_rows)
    unmarked = sum(not row.mark for row in table.preface)
    explained = (header_rows + fitting) / max(unmarked + header_rows + len(rows), 1)
    # Commas and spaces also occur within cells, so any other separator that fits comes first.
    deliberate = is_table and table.header is not None and layout.dialect.sep in "\t;|"
    share = table.value_share
    return (table.matches, is_table, share > 0, deliberate, explained, share)
