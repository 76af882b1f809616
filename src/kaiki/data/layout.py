"""Finds the table among the rows of a text file or sheet: below its titles, and above its footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kaiki.data.judge import cell_kind
from kaiki.data.numerals import read_number
from kaiki.data.spelling import is_blank, loose, tidy
from kaiki.data.table import Kind
from kaiki.errors import DataError, counted

HEAD_ROWS = 200

Row = Sequence[object]

_RULE = re.compile(r"[-=+:| ]*[-=]{3}[-=+:| ]*")
_PROSE = re.compile(r"^([*#(`※†注]|出典|資料|source|note)|[:。]|(\s\S+){3}", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    start: int  # the first row of data
    header: Sequence[str] | None  # the row of names, if there is one
    columns: Sequence[int]  # the positions that belong to the table
    matches: int  # how many of the wanted names the header holds
    numeric: float  # the share of cells that are numbers or dates
    skipped: int  # the rows above the table that may have been data
    usual: Collection[int]  # the positions at which most rows have a number or date
    undecided: bool  # whether the first row could be a header of years, or data

    @property
    def names(self) -> list[str]:
        """The header as typed. Without one, the last column is y, since it is the default target."""
        if self.header is not None:
            return [self.header[i] if i < len(self.header) else "" for i in self.columns]
        count = len(self.columns)
        return ["x", "y"][:count] if count <= 2 else [*(f"x{i}" for i in range(1, count)), "y"]

    def check(self, title: str) -> None:
        if self.undecided:
            raise DataError(
                f"{title}: the first row could be a header of years, or data. If it is a header, name its columns in"
                " the formula, as in `2024` ~ . If it is data, pass --names."
            )

    def notes(self, title: str) -> list[str]:
        return [f"{title}: {counted(self.skipped, 'row')} above the table left out."] if self.skipped else []


class _Line(NamedTuple):
    """A row that is not blank, by what its cells hold."""

    cells: dict[int, str]
    words: frozenset[int]  # positions
    values: frozenset[tuple[int, Kind]]  # the position and kind of each number or date

    @property
    def corner(self) -> bool:
        """Whether the first cell is empty before a filled one, as it often is above an index."""
        return 0 not in self.cells and 1 in self.cells


def find_layout(rows: Sequence[Sequence[str]], wanted: Collection[str], renamed: bool) -> Layout | None:
    """Where the table stands among the first rows. None if they are all blank.

    If the user has `renamed` the columns, a row is taken for a header only if it cannot be data.
    """
    lines = {r: line for r, line in enumerate(map(_classify, rows)) if line.cells}
    if not lines:
        return None
    width = sorted(len(line.cells) for line in lines.values())[len(lines) // 2]
    full = [r for r, line in lines.items() if 2 * (len(line.cells) + line.corner) > width]  # unlike a title

    keys = {loose(name) for name in wanted}
    matches = {r: len(keys.intersection(map(loose, line.cells.values()))) for r, line in lines.items()}
    top = max(lines, key=lambda r: (matches[r], r in full and min(len(lines[r].words), width)))
    named = matches[top] > 0 and (not renamed or matches[top] == len(lines[top].cells))
    if not named:
        top, named = _header_by_content(lines, full, renamed)

    start = top + named
    if named and start in lines and all(map(_RULE.fullmatch, lines[start].cells.values())):
        start += 1
    body = [line for r, line in lines.items() if r >= start]
    use = Counter(i for line in body for i in line.cells)
    values = Counter(i for line in body for i, _ in line.values)
    if named:  # then a nameless column that is mostly empty is a remark in the margin
        columns = sorted({*lines[top].cells, *(i for i in use if 2 * use[i] > len(body))})
    else:
        columns = list(range(min(use), max(use) + 1))
    return Layout(
        start=start,
        header=rows[top] if named else None,
        columns=columns,
        matches=matches[top] if named else 0,
        numeric=sum(len(line.values) for line in body) / max(use.total(), 1),
        skipped=sum(r < top and len(line.cells) >= len(columns) and bool(line.values) for r, line in lines.items()),
        usual={i for i, count in values.items() if 2 * count > len(body)},
        undecided=not (named or wanted) and _are_lone_years(body),
    )


def is_empty(row: Row) -> bool:
    return all(map(is_blank, row))


def is_footnote(row: Row, width: int) -> bool:
    """Whether a row at the end of a table may be a remark: words only, and too few to be an observation."""
    cells = _filled(row).values()
    return all(cell_kind(cell) is Kind.TEXT for cell in cells) and (len(row) < width or len(cells) == 1 < width)


def is_prose(row: Row) -> bool:
    """Whether words read as a remark, and not as the first labels of a row."""
    return _PROSE.search(tidy(" ".join(_filled(row).values()))) is not None


def footnote_notes(title: str, rows: Sequence[Row]) -> list[str]:
    """The lines are counted and not quoted, since a note is saved with the model."""
    count = sum(not is_empty(row) for row in rows)
    return [f"{title}: {counted(count, 'line')} below the table left out."] if count else []


def _filled(row: Row) -> dict[int, str]:
    return {i: str(cell) for i, cell in enumerate(row) if cell != "" and not is_blank(cell)}


def _classify(row: Row) -> _Line:
    cells = _filled(row)
    kinds = [(i, kind) for i, cell in cells.items() if (kind := cell_kind(cell))]
    words = frozenset(i for i, kind in kinds if kind is Kind.TEXT)
    return _Line(cells, words, frozenset((i, kind) for i, kind in kinds if i not in words))


def _header_by_content(lines: dict[int, _Line], full: list[int], renamed: bool) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    # Data begins at the first row that has its numbers and dates where most rows have them.
    patterns = Counter(lines[r].values for r in reversed(full) if lines[r].values)
    usual = max(patterns, key=patterns.__getitem__, default=frozenset())
    data = next(r for r in full if lines[r].values == usual)
    # Above it, the header has the most words. Among equals it follows a gap, since titles stand apart.
    words = {r: len(lines[r].words) + lines[r].corner for r in [r for r in full if r < data] or [data]}
    best = [r for r in words if words[r] == max(words.values())]
    top = max((r for r in best if r - 1 not in lines), default=best[0])

    line = lines[top]
    unlike_data = line.words | {i for i, _ in line.values - usual}
    in_place_of_values = any(i in unlike_data for i, _ in usual)
    if renamed:
        named = in_place_of_values and not line.values
    else:
        named = (in_place_of_values or not usual) and len(unlike_data) >= max(len(line.values & usual), 1)
    if named or (not renamed and _is_series(line)):
        return top, True
    return next(r for r in lines if r in full or not lines[r].words), False


def _is_series(line: _Line) -> bool:
    """Whether a row is a label and then evenly rising numbers: "name,2022,2023,2024", or ",0,1,2" from pandas."""
    cells = [tidy(cell) for i, cell in line.cells.items() if i]
    if not (0 in line.words or line.corner) or not all(cell.isdecimal() and len(cell) <= 4 for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0 and (int(cells[0]) >= 100 or (line.corner and int(cells[0]) == 0))


def _are_lone_years(lines: Sequence[_Line]) -> bool:
    """Whether the first row's numbers are all years, and no number below them is of that size."""
    first, *rest = lines
    years = [i for i, _ in first.values]
    if not (years and rest and all(_YEAR.fullmatch(tidy(first.cells[i])) for i in years)):
        return False
    below = (read_number(line.cells.get(i)) for line in rest for i in years)
    return not any(1000 <= float(value) < 4000 for number in below if number for value in number.values.values())
