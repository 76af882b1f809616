"""What the cells of a row hold, and the shape that the rows of a table's body share."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kaiki.data.grammar.kinds import cell_kind
from kaiki.data.grammar.numbers import read_number
from kaiki.data.raw import Row
from kaiki.data.spelling import is_blank, is_blank_row, tidy
from kaiki.data.table import Kind
from kaiki.errors import counted

COMMENT = re.compile(r"(#|%|//)(?!\d)")
_COMMENT_MARK = re.compile(r"#+|%+|//")
_RULE = re.compile(r"[-=+:| ]*[-=_]{3}[-=_+:| ]*")
_PROSE = re.compile(r"^([*#(`※†注]|出典|資料|source|note)|[:。]|(\s\S+){3}", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_YEAR_SIZED = (1000, 4000)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%°℃‰].?|\w{1,5}/\w{1,5}|deg\w*|[kcmnµμ]?[mgsl]|[kM]?(Hz|W|Wh|J|N|V|Pa)|hPa"
    r"|sec|min|hr|h|days|ft|lb|mph|ppm|UTC|USD|EUR|[千万]?[円人]"
)


class RowProfile(NamedTuple):
    """A row that is not blank, by what its cells hold. Cells go by their positions."""

    number: int  # among all the rows, from 0
    cells: Sequence[str]  # as typed, but for a comment mark
    filled: Mapping[int, str]
    words: frozenset[int]
    values: Mapping[int, str]  # "number", "date", or "year" as in 2015年
    mark: str  # what made it a comment, such as "#", or "Data:" before aligned names
    is_rule: bool  # whether it is only a line of dashes
    after_gap: bool  # whether a blank row stands above it

    @property
    def length(self) -> int:
        return len(self.cells)

    @property
    def breadth(self) -> int:
        """The filled cells. An empty corner counts, since it often stands above an index."""
        has_corner = 0 not in self.filled and 1 in self.filled
        return len(self.filled) + 1 if has_corner else len(self.filled)


@dataclass(frozen=True)
class BodyShape:
    """What most rows of a body are like."""

    length: int
    filled: int
    values: Mapping[int, str]  # the columns of numbers and dates

    @staticmethod
    def of(rows: Sequence[RowProfile]) -> "BodyShape":
        rows = rows[::-1]  # in a tie, the later rows are more surely data
        words = Counter(position for row in rows for position in row.words)
        votes = Counter(value for row in rows for value in row.values.items())
        values: dict[int, str] = {}
        for (position, sort), count in votes.most_common():
            if count >= words[position]:
                values.setdefault(position, sort)
        return BodyShape(
            length=Counter(row.length for row in rows).most_common(1)[0][0],
            filled=sorted(len(row.filled) for row in rows)[len(rows) // 2],
            values=values,
        )

    def fits(self, row: RowProfile) -> int:
        """Count the row's numbers and dates that stand where the body has them."""
        return len(row.values.items() & self.values.items())

    def misfits(self, row: RowProfile) -> int:
        """Count the row's other cells in the body's columns of numbers and dates."""
        return len(row.words.union(row.values).intersection(self.values)) - self.fits(row)

    def unlike_data(self, row: RowProfile) -> int:
        """Count the row's cells that could be names."""
        return len(row.words) + len(row.values) - self.fits(row)

    def is_full(self, row: RowProfile) -> bool:
        """Whether a row fills too many cells to be a title."""
        return 2 * row.breadth > self.filled

    def conforms(self, row: RowProfile) -> bool:
        return row.length == self.length and self.fits(row) > 0 and not self.misfits(row)


def profile_rows(
    rows: Sequence[Sequence[str]], *, na: Collection[str], aligned: bool
) -> list[RowProfile]:
    """Describe the rows that are not blank."""
    lengths = Counter(len(row) for row in rows if row and not COMMENT.match(row[0]))
    usual_length = lengths.most_common(1)[0][0] if lengths else None
    profiles: list[RowProfile] = []
    after_gap = False
    for number, cells in enumerate(rows):
        mark = _find_mark(cells, aligned) if usual_length else ""
        if mark and mark == cells[0].strip():
            if aligned or len(cells) - 1 == usual_length:
                cells = cells[1:]
            elif len(cells) == usual_length and len(cells) > 1:
                mark = ""  # a column that is named #
        profile = _profile(number, cells, mark, na, after_gap)
        after_gap = not profile.filled
        if profile.filled:
            profiles.append(profile)
    return profiles


def _find_mark(cells: Sequence[str], aligned: bool) -> str:
    first = cells[0].strip() if cells else ""
    comment = COMMENT.match(first)
    if comment and _COMMENT_MARK.fullmatch(first):
        return first
    if comment and cell_kind(first) is Kind.TEXT:
        return comment[0]
    if aligned and first.endswith(":") and all(cell_kind(cell) is Kind.TEXT for cell in cells):
        return first
    return ""


def _profile(
    number: int, cells: Sequence[str], mark: str, na: Collection[str], after_gap: bool
) -> RowProfile:
    filled = _filled_cells(cells)
    is_rule = all(map(_RULE.fullmatch, filled.values()))
    words = set()
    values = {}
    for position, cell in filled.items():
        kind = None if is_rule or (na and tidy(cell) in na) else cell_kind(cell)
        if kind is Kind.TEXT:
            words.add(position)
        elif kind is not None:
            values[position] = "year" if "年" in cell and kind is Kind.NUMBER else kind
    return RowProfile(
        number=number,
        cells=cells,
        filled=filled,
        words=frozenset(words),
        values=values,
        mark=mark,
        is_rule=is_rule,
        after_gap=after_gap,
    )


def looks_like_units(row: RowProfile) -> bool:
    """Whether most of a row's cells are such as "kg", "m/s" or "(mm)"."""
    units = sum(_UNIT.fullmatch(tidy(cell)) is not None for cell in row.filled.values())
    return 2 * units > len(row.filled)


def is_numbered_header(row: RowProfile, below: Sequence[RowProfile]) -> bool:
    """Whether a row is names and then a series: "name,2022,2023", or ",0,1,2" from pandas."""
    first = min(row.values, default=0)
    cells = [tidy(cell) for position, cell in row.filled.items() if position >= first]
    if (
        first == 0
        or len(cells) < 2
        or not all(cell.isdecimal() and len(cell) <= 4 for cell in cells)
    ):
        return False
    numbers = list(map(int, cells))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if first == 1 and len(steps) == 1 and min(steps) > 0:
        return numbers[0] >= 100 or (numbers[0] == 0 and not row.words)
    return (min(steps) > 0 or max(steps) < 0) and has_lone_years(row, below)


def has_lone_years(row: RowProfile, below: Sequence[RowProfile]) -> bool:
    """Whether a row's numbers are all years, and the numbers below them are of another size."""
    years = [position for position in row.values if _YEAR.fullmatch(tidy(row.filled[position]))]
    if not (years and below and len(years) == len(row.values)):
        return False
    cells = (other.filled.get(position) for other in below for position in years)
    numbers = [number for number in map(read_number, cells) if number]
    low, high = _YEAR_SIZED
    alike = sum(any(low <= float(x) < high for x in number.values.values()) for number in numbers)
    return alike == 0 or (len(years) > 2 and 2 * alike < len(numbers))


def is_footnote(row: Row, width: int) -> bool:
    """Whether a row at the end may be a remark: words only, and too few to be an observation."""
    cells = _filled_cells(row).values()
    is_sparse = len(row) < width or len(cells) == 1 < width
    return is_sparse and all(cell_kind(cell) is Kind.TEXT for cell in cells)


def is_prose(row: Row) -> bool:
    """Whether words read as a remark, and not as the first labels of a row."""
    return _PROSE.search(tidy(" ".join(_filled_cells(row).values()))) is not None


def footnote_notes(title: str, rows: Sequence[Row]) -> list[str]:
    """The lines are counted and not quoted, since a note is saved with the model."""
    count = sum(not is_blank_row(row) for row in rows)
    return [f"{title}: {counted(count, 'line')} below the table left out."] if count else []


def _filled_cells(row: Row) -> dict[int, str]:
    return {
        position: str(cell)
        for position, cell in enumerate(row)
        if cell != "" and not is_blank(cell)
    }
