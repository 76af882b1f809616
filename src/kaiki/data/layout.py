"""Finds the table among the rows of a text file or sheet: below its titles, and above its footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from kaiki.data.judge import cell_kind
from kaiki.data.spelling import is_blank, listed, loose, tidy
from kaiki.data.table import Kind
from kaiki.errors import counted, quoted

HEAD_ROWS = 200

Row = Sequence[object]

_RULE = re.compile(r"[-=+:| ]*[-=]{3}[-=+:| ]*")


@dataclass(frozen=True)
class Layout:
    start: int  # the first row of data
    header: Row | None  # the row of names, if there is one
    columns: Sequence[int]  # the positions that belong to the table
    matches: int  # how many of the wanted names the header holds
    numeric: float  # the share of cells that are numbers or dates
    skipped: int  # the rows above the table that may have been data

    @property
    def names(self) -> list[str]:
        """The header as typed. Without one, the last column is y, since it is the default target."""
        if self.header is not None:
            return [str(self.header[i]) if i < len(self.header) else "" for i in self.columns]
        count = len(self.columns)
        return ["x", "y"][:count] if count <= 2 else [*(f"x{i}" for i in range(1, count)), "y"]

    def notes(self, title: str) -> list[str]:
        return [f"{title}: {counted(self.skipped, 'row')} above the table left out."] if self.skipped else []


def find_layout(rows: Sequence[Row], wanted: Collection[str], renamed: bool) -> Layout | None:
    """Where the table stands among the first rows. None if they are all blank.

    If the user has `renamed` the columns, a row is taken for a header only if it cannot be data.
    """
    filled = {r: cells for r, row in enumerate(rows) if (cells := _filled(row))}
    if not filled:
        return None
    kinds = {r: {i: cell_kind(cell) for i, cell in cells.items()} for r, cells in filled.items()}
    values = {
        r: frozenset(i for i, kind in row.items() if kind in (Kind.NUMBER, Kind.DATE)) for r, row in kinds.items()
    }
    words = {r: frozenset(i for i, kind in row.items() if kind is Kind.TEXT) for r, row in kinds.items()}
    width = sorted(map(len, filled.values()))[len(filled) // 2]
    # The cell above an index is often left empty.
    full = [r for r, cells in filled.items() if 2 * (len(cells) + (0 not in cells and 1 in cells)) > width]

    keys = {loose(name) for name in wanted}
    matches = {r: len(keys.intersection(loose(str(cell)) for cell in cells.values())) for r, cells in filled.items()}
    top = max(filled, key=lambda r: (matches[r], matches[r] and r in full and min(len(words[r]), width)))
    named = matches[top] > 0 and (not renamed or matches[top] == len(filled[top]))
    if not named:
        # Data begins at the first row that has its numbers where most rows have them.
        usual = Counter(values[r] for r in reversed(full) if values[r]).most_common(1)
        numeric = usual[0][0] if usual else frozenset()
        data = next(r for r in full if values[r] == numeric)
        top = _likeliest_header([r for r in full if r < data] or [data], words, filled)
        if renamed:
            named = bool(words[top] & numeric) and not values[top]
        else:
            in_words = bool(words[top] & numeric or not numeric) and len(words[top]) >= len(values[top])
            named = bool(words[top] and in_words) or _is_series(rows[top])
        top = top if named else next(r for r in filled if r in full or not words[r])

    start = top + named
    if named and start in filled and all(_RULE.fullmatch(str(cell)) for cell in filled[start].values()):
        start += 1
    body = [r for r in filled if r >= start]
    use = Counter(i for r in body for i in filled[r])
    # Under a header, a nameless column that is mostly empty is a remark in the margin.
    columns = {*filled[top], *(i for i in use if 2 * use[i] > len(body))} if named else range(min(use), max(use) + 1)
    return Layout(
        start=start,
        header=rows[top] if named else None,
        columns=sorted(columns),
        matches=matches[top] if named else 0,
        numeric=sum(len(values[r]) for r in body) / max(use.total(), 1),
        skipped=sum(r < top and len(filled[r]) >= len(columns) and bool(values[r]) for r in filled),
    )


def is_empty(row: Row) -> bool:
    return all(map(is_blank, row))


def is_footnote(row: Row, width: int, fitting: bool) -> bool:
    """Whether a row at the end of a table is a remark: words only, and too few to be a row of it.

    A word and then empty cells could also be a row to predict for, so that counts only when fitting.
    """
    cells = _filled(row).values()
    if any(cell_kind(cell) is not Kind.TEXT for cell in cells):
        return False
    return len(row) < width or (fitting and len(cells) == 1 < width)


def footnote_notes(title: str, rows: Sequence[Row]) -> list[str]:
    remarks = [" ".join(str(cell).strip() for cell in _filled(row).values()) for row in rows if not is_empty(row)]
    if len(remarks) == 1:
        return [f"{title}: the line {quoted(remarks[0])} below the table was left out."]
    return [f"{title}: the lines {listed(remarks, 3)} below the table were left out."] if remarks else []


def _filled(row: Row) -> dict[int, object]:
    return {i: cell for i, cell in enumerate(row) if cell != "" and not is_blank(cell)}


def _likeliest_header(rows: list[int], words: dict[int, frozenset[int]], filled: dict[int, dict[int, object]]) -> int:
    """The row with the most words. Among equals, the first one after a gap, since titles stand apart."""
    count = {r: len(words[r]) + (0 not in filled[r] and 1 in filled[r]) for r in rows}
    most = max(count.values())
    best = [r for r in rows if count[r] == most]
    return max((r for r in best if r - 1 not in filled), default=best[0])


def _is_series(row: Row) -> bool:
    """Whether a row is a label and then evenly rising whole numbers, as in "name, 2022, 2023, 2024"."""
    cells = [tidy(str(cell)) for cell in row[1:] if not is_blank(cell)]
    if cell_kind(row[0]) not in (Kind.TEXT, None) or not all(c.isdecimal() and len(c) <= 4 for c in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0 and (int(cells[0]) >= 100 or (is_blank(row[0]) and int(cells[0]) == 0))
