"""Where the table stands in a text file or sheet: its header, its first row and its columns."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from kaiki.data.file import SpellOption
from kaiki.data.formats.column_numbers import may_number_the_columns
from kaiki.data.formats.header import (
    HeaderClues,
    compose_names,
    count_matches,
    find_extra_rows,
    find_top,
)
from kaiki.data.formats.shapes import BodyShape, RowProfile, has_lone_years, profile_rows
from kaiki.data.spelling import is_blank
from kaiki.errors import DataError, counted, series

# How many rows are searched. The longer search is for a preface that fills the shorter one.
HEAD_ROWS = (200, 2_000)
_PROSE_VALUE_SHARE = 0.2  # rows with no header and fewer numbers may be prose
_CONVINCING_ROWS = 30  # of a body, which no preface would have


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """Rows are counted from 0, and columns by their position in a row."""

    header: Sequence[str] | None
    top: int  # the row of names, or else the first of data
    start: int  # the first row after the header
    columns: Sequence[int]  # those that belong to the table
    preface: Sequence[RowProfile]
    label_rows: Sequence[int]  # the rows of units or labels under the names
    body: Sequence[RowProfile]  # as far as it was searched
    value_columns: Collection[int]  # where most rows have a number or date
    matches: int  # how many of the wanted names the header holds
    undecided: bool  # whether the first row could be a header of years, or data

    @property
    def names(self) -> list[str]:
        """The header as typed. Without one, the last column is y, the default target."""
        if self.header is not None:
            return [self.header[at] if at < len(self.header) else "" for at in self.columns]
        count = len(self.columns)
        if count <= 2:
            return ["x", "y"][:count]
        return [*(f"x{number}" for number in range(1, count)), "y"]

    @property
    def value_share(self) -> float:
        """The share of the body's cells that are numbers or dates."""
        filled = sum(len(row.filled) for row in self.body)
        return sum(len(row.values) for row in self.body) / max(filled, 1)

    def is_convincing(self, clues: HeaderClues) -> bool:
        """Whether there is no need to search more rows."""
        if not self.value_columns:
            return 0 < self.matches == len(clues.keys)
        if self.header is None and self.value_share < _PROSE_VALUE_SHARE:
            return False
        return len(self.body) >= min(_CONVINCING_ROWS, 2 * len(self.preface))

    def check(self, title: str, option: SpellOption) -> None:
        if self.undecided:
            raise DataError(
                f"{title}: the first row could be a header of years, or data. If it is a header, "
                f"name its columns in the formula, as in `2024` ~ . If it is data, pass "
                f"{option('names')}."
            )

    def notes(
        self, title: str, noun: str, number_of: Callable[[int], int], option: SpellOption
    ) -> list[str]:
        """`number_of` gives a row's number in the file, and `noun` is "line" or "row"."""
        notes = []
        like_data = sum(map(self._may_be_data, self.preface))
        if like_data:
            notes.append(f"{title}: {counted(like_data, 'row')} above the table left out.")
        numbers = [str(number_of(row)) for row in self.label_rows]
        if len(numbers) == 1:
            notes.append(f"{title}, {noun} {numbers[0]} holds units or labels, and was left out.")
        elif numbers:
            where = f"{title}, {noun}s {series(numbers)}"
            notes.append(f"{where} hold units or labels, and were left out.")
        if self.header and self.body and may_number_the_columns(self.body[0], self.body[1:]):
            number = number_of(self.body[0].number)
            notes.append(
                f"{title}, {noun} {number} was read as data. If it only numbers the columns, "
                f"delete it, or pass {option('lines', f'{number + 1}:')} with {option('names')}."
            )
        return notes

    def _may_be_data(self, row: RowProfile) -> bool:
        if row.mark or not row.values:
            return False
        return len(row.filled) >= len(self.columns) or len(row.values) > len(row.words)


def find_layout(cells: Sequence[Sequence[str]], clues: HeaderClues) -> TableLayout | None:
    """Find the table among the first rows. None if they are all blank."""
    rows = profile_rows(cells, na=clues.na, aligned=clues.aligned)
    if not rows:
        return None
    place, has_header = find_top(rows, clues)
    top = rows[place]
    preface = rows[:place]
    header = None
    extra: list[RowProfile] = []
    start = top.number
    body = rows[place:]
    if has_header:
        extra = find_extra_rows(top, rows[place + 1 :], clues)
        start = [top, *extra][-1].number + 1
        body = rows[place + 1 + len(extra) :]
        header = compose_names(top, preface, extra)

    values = Counter(position for row in body for position in row.values)
    return TableLayout(
        header=header,
        top=top.number,
        start=start,
        columns=_find_columns(header, body, clues),
        preface=preface,
        label_rows=[row.number for row in extra if not (row.is_rule or row.mark)],
        body=body,
        value_columns={position for position, count in values.items() if 2 * count > len(body)},
        matches=count_matches(top, clues.keys) if has_header else 0,
        undecided=not (has_header or clues.keys) and has_lone_years(top, body[1:]),
    )


def _find_columns(
    header: Sequence[str] | None, body: Sequence[RowProfile], clues: HeaderClues
) -> Sequence[int]:
    """Under a header, a nameless column that is mostly empty is a margin."""
    uses = Counter(position for row in body for position in row.filled)
    columns: Sequence[int]
    if header is None:
        columns = range(min(uses), max(uses) + 1)
    else:
        named = {position for position, name in enumerate(header) if not is_blank(name)}
        used = {position for position, count in uses.items() if 2 * count > len(body)}
        columns = sorted(named | used)
    if clues.names and body and len(columns) < len(clues.names) == BodyShape.of(body).length:
        return range(len(clues.names))
    return columns
