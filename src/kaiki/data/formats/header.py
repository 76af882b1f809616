"""Finds a table's header among the first rows of a text file or sheet.

The body is the main run of rows with one shape. The names are the row above it that holds the
wanted columns, or else the one that is least like data. Rows of units or labels may stand between
the two. Everything higher up is preface.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from kaiki.data.formats.column_numbers import numbers_the_columns
from kaiki.data.formats.shapes import (
    BodyShape,
    RowProfile,
    has_lone_years,
    is_numbered_header,
    looks_like_units,
)
from kaiki.data.spelling import is_blank, loose, tidy

_MOST_EXTRA_ROWS = 4  # of a header, above its names and again below them
_RUNS_COMPARED = 5  # the longest runs of rows, one of which is the body
_HEADER_WEIGHT = 3  # how much more a run counts if it has a header
_MOST_STRAY_CELLS = 2  # by which a faulty row of data is longer than the others


@dataclass(frozen=True, kw_only=True)
class HeaderClues:
    """What is known of a table before it is found."""

    wanted: Collection[str] = ()  # names that the header should hold
    names: Sequence[str] | None = None  # given by the user. Then what could be data is no header
    na: Collection[str] = ()
    aligned: bool = False  # whether cells are parted by spaces, as the words of prose are

    @property
    def keys(self) -> set[str]:
        return set(map(loose, self.names or self.wanted))


class TableTop(NamedTuple):
    """Where a table begins, as a place among the profiled rows."""

    place: int
    is_header: bool


def count_matches(row: RowProfile, keys: set[str]) -> int:
    return len(keys.intersection(map(loose, row.filled.values()))) if keys else 0


def find_top(rows: Sequence[RowProfile], clues: HeaderClues) -> TableTop:
    """Find the row of names, or the first row of a table that has none."""
    return _find_by_names(rows, clues) or _find_by_body(rows, clues) or _find_in_words(rows, clues)


def _find_by_names(rows: Sequence[RowProfile], clues: HeaderClues) -> TableTop | None:
    """Find the row that holds the most wanted names, and is as long as the rows below it."""
    keys = clues.keys
    merits = {}
    for place, row in enumerate(rows):
        matches = count_matches(row, keys)
        if not matches or (clues.names and matches < len(row.filled)):
            continue
        if _heads_rows(row, rows[place + 1 :], clues):
            merits[place] = (matches, len(row.words))
            is_above_data = any(
                other.values and len(other.filled) <= len(row.words)
                for other in rows[place + 1 : place + 2]
            )
            if matches == len(keys) and is_above_data and not rows[place + 1].words:
                break  # no later row can do better
    if not merits:
        return None
    best = max(merits, key=merits.__getitem__)
    # Prose may hold the same words as the header below it.
    for place in range(best + 1, len(rows)) if clues.aligned or rows[best].mark else ():
        row = rows[place]
        if len(row.values) >= len(row.words) and not (row.mark or row.is_rule):
            break
        matches_as_well = place in merits and merits[place][0] == merits[best][0]
        if matches_as_well and row.cells != rows[best].cells and not row.values:
            best = place
    return TableTop(best, is_header=True)


def _heads_rows(row: RowProfile, below: Sequence[RowProfile], clues: HeaderClues) -> bool:
    """Whether the rows that follow are as long as this one, or one longer, as R writes them."""
    following = list(islice((other for other in below if not other.mark), 2 * _MOST_EXTRA_ROWS))
    following = [other for other in following if other.values] or following
    if not following:
        return not row.mark
    if not (clues.aligned or row.mark):  # separators at the end of a line do not count
        return any(
            max(row.filled) < other.length and max(other.filled) <= row.length
            for other in following
        )
    spare = (0,) if row.mark else (0, 1)
    agreeing = sum(other.length - row.length in spare for other in following)
    return 2 * agreeing >= len(following)


def _find_by_body(rows: Sequence[RowProfile], clues: HeaderClues) -> TableTop | None:
    def count_values(run: Sequence[int]) -> int:
        return sum(len(rows[place].values) for place in run)

    best = None
    best_weight = 0
    for run in sorted(_find_runs(rows), key=count_values, reverse=True)[:_RUNS_COMPARED]:
        if best_weight > _HEADER_WEIGHT * count_values(run):
            break
        shape = BodyShape.of([rows[place] for place in run])
        top = _find_top_of_run(rows, run, shape, clues)
        weight = sum(shape.fits(rows[place]) for place in run)
        if top.is_header:
            weight *= _HEADER_WEIGHT
        if weight > best_weight:
            best = top
            best_weight = weight
    return best


def _find_runs(rows: Sequence[RowProfile]) -> list[list[int]]:
    """Group the rows that hold values, while they have one length and no words part them."""
    runs: list[list[int]] = []
    length = None
    for place, row in enumerate(rows):
        if row.values and not row.mark:
            if row.length != length:
                runs.append([])
            runs[-1].append(place)
            length = row.length
        elif row.words:
            length = None
    return runs


def _find_top_of_run(
    rows: Sequence[RowProfile], run: Sequence[int], shape: BodyShape, clues: HeaderClues
) -> TableTop:
    """A body begins at the first row of its shape, so that a fault hides no rows above it."""
    conforming = [
        place
        for place, row in enumerate(rows[: run[-1] + 1])
        if not row.mark and shape.conforms(row) and shape.is_full(row)
    ]
    first = next((place for place in conforming if place >= run[0]), run[0])
    top = _look_above(rows, first, shape, clues)
    earlier = [place for place in conforming if place < top.place]
    if not earlier:
        return top
    higher = _look_above(rows, earlier[0], shape, clues)
    # A few lines such as "Year,2024" may stand apart above a table that has its own header.
    stands_apart = top.is_header and rows[top.place].after_gap
    if stands_apart and not higher.is_header and len(earlier) < len(run):
        return top
    return higher


def _look_above(
    rows: Sequence[RowProfile], first: int, shape: BodyShape, clues: HeaderClues
) -> TableTop:
    """Climb from a row of data to the header, or to the table's first row if there is none."""
    candidates = []
    top_of_data = first
    has_complete_header = False
    passed_gap = False
    passed_stray_line = False
    for place in reversed(range(first)):
        row = rows[place]
        passed_gap = passed_gap or rows[place + 1].after_gap
        if has_complete_header and rows[place + 1].after_gap:
            break
        if row.is_rule:
            continue
        if _could_be_names(row, shape, clues, passed_gap=passed_gap):
            candidates.append(place)
            if row.length >= shape.length and row.breadth >= shape.filled:
                has_complete_header = True
        elif _could_be_data(row, shape):
            if top_of_data == place + 1:
                top_of_data = place
        elif has_complete_header or passed_stray_line:
            break
        else:  # a short row of units, or the end of the preface
            passed_stray_line = row.length != shape.length

    if not (has_complete_header or clues.names):
        below = [row for row in rows[first + 1 :] if row.values]
        if is_numbered_header(rows[first], below):
            return TableTop(first, is_header=True)
    if not candidates:
        return TableTop(top_of_data, is_header=False)
    return TableTop(max(candidates, key=lambda at: _merit(rows[at], shape, clues)), is_header=True)


def _could_be_names(
    row: RowProfile, shape: BodyShape, clues: HeaderClues, *, passed_gap: bool
) -> bool:
    if not shape.is_full(row) or not shape.misfits(row) or shape.unlike_data(row) < shape.fits(row):
        return False
    if clues.names and row.values:
        return False
    if row.length == shape.length:
        return True
    # A header of another length is a fault to report, unless it may as well be a remark.
    if row.mark or (passed_gap and row.length < shape.length):
        return False
    if clues.aligned:
        return row.length == shape.length - 1 and not row.values
    return not passed_gap or row.breadth <= shape.length


def _could_be_data(row: RowProfile, shape: BodyShape) -> bool:
    if row.mark:
        return shape.conforms(row) and bool(row.words)  # with a label such as #red
    if not row.words:
        return True
    if row.length == shape.length:
        return shape.is_full(row) and (shape.fits(row) > 0 or not shape.misfits(row))
    if row.length > shape.length + _MOST_STRAY_CELLS:
        return False
    return len(row.values) >= len(shape.values) or (shape.fits(row) > 0 and not shape.misfits(row))


def _merit(row: RowProfile, shape: BodyShape, clues: HeaderClues) -> tuple[int, ...]:
    """Rank the rows that could be the names."""
    cells = row.filled.values()
    # Names stand above their units and labels, but below aligned prose of as many words.
    may_follow_prose = clues.aligned and len(shape.values) > 1 and not looks_like_units(row)
    return (
        row.length == shape.length,
        shape.unlike_data(row),
        not (row.mark or (len(shape.values) > 1 and looks_like_units(row))),
        len(set(cells)) if len(shape.values) > 1 else 0,
        not any(": " in cell or cell.endswith(":") for cell in cells),
        row.number + 1 if may_follow_prose else -row.number,
    )


def _find_in_words(rows: Sequence[RowProfile], clues: HeaderClues) -> TableTop:
    """Without numbers or dates to go by, the first full row is the header."""
    places = [place for place, row in enumerate(rows) if not row.mark] or [0]
    shape = BodyShape.of([rows[place] for place in places])
    place = next((place for place in places if shape.is_full(rows[place])), places[0])
    return TableTop(place, is_header=clues.names is None)


def find_extra_rows(
    names: RowProfile, below: Sequence[RowProfile], clues: HeaderClues
) -> list[RowProfile]:
    """Give the rest of a header: the units, labels, comments and rules under its names."""
    data = [row for row in below if not (row.mark or row.is_rule)]
    shape = BodyShape.of(data or [names])
    extra: list[RowProfile] = []
    labels = 0
    for place, row in enumerate(below):
        is_comment = row.mark and (row.length != shape.length or (data and shape.misfits(row)))
        if row.is_rule or is_comment:
            extra.append(row)
        elif data and _holds_labels(row, names, below[place + 1 :], shape, clues):
            extra.append(row)
            labels += 1
        else:
            break
    if labels > _MOST_EXTRA_ROWS:  # then they are rows of data that lack their numbers
        return extra[:1] if extra[0].is_rule else []
    return extra


def _holds_labels(
    row: RowProfile,
    names: RowProfile,
    below: Sequence[RowProfile],
    shape: BodyShape,
    clues: HeaderClues,
) -> bool:
    """Whether a row under the names has words wherever the body has numbers."""
    if row.length <= max(names.filled) and not clues.aligned:
        return False
    if numbers_the_columns(row, below):
        return True
    # "1" is the unit of a ratio.
    has_only_ones = all(tidy(row.filled[position]) == "1" for position in row.values)
    is_units = has_only_ones and shape.misfits(row) > 1 and looks_like_units(row)
    if shape.fits(row) and not is_units:  # years may stand under names that span several columns
        spanned = [tidy(names.filled.get(position, "")) for position in row.values]
        is_spanned = "" in spanned or len(set(spanned)) < len(spanned)
        return is_spanned and len(spanned) > 1 and has_lone_years(row, below)
    if not shape.misfits(row) or row.cells == names.cells:
        return False
    for other in below:  # a word that recurs beside numbers is a label or a mark for missing
        recurs = any(other.filled.get(position) == row.filled[position] for position in row.words)
        if recurs and (other.values or other.cells == row.cells):
            return False
    if len(shape.values) > 1:
        return True
    # One word in the only column of numbers is more often a faulty cell.
    return len(row.filled) < len(names.filled) or looks_like_units(row)


def compose_names(
    names: RowProfile, above: Sequence[RowProfile], extra: Sequence[RowProfile]
) -> list[str]:
    """Tell repeated and blank names apart by the header's other rows."""
    upper: list[list[str]] = []
    lowest = names
    for row in reversed(above[-_MOST_EXTRA_ROWS:]):
        if lowest.after_gap or row.length != names.length or row.mark or row.is_rule:
            break
        upper.insert(0, _fill_to_the_right(row.cells))
        lowest = row
    lower = [row for row in extra if row.length == names.length and not row.is_rule]

    header = list(names.cells)
    positions_by_name: dict[str, list[int]] = {}
    for position in range(len(header)):
        under = [row.filled[position] for row in lower if position in row.filled]
        if under and is_blank(header[position]):
            # A merged cell is saved in its first column.
            is_merged = any(position - 1 in row.filled for row in lower)
            header[position] = header[position - 1] if is_merged else under[0]
        if not is_blank(header[position]):
            positions_by_name.setdefault(header[position].strip(), []).append(position)

    levels = [*upper, header, *(row.cells for row in lower)]
    composed = list(header)
    for positions in positions_by_name.values():
        telling = [
            level
            for level in levels
            if level is header or len({level[position].strip() for position in positions}) > 1
        ]
        for position in positions if len(telling) > 1 else ():
            composed[position] = " ".join(filter(None, (row[position].strip() for row in telling)))
    return composed


def _fill_to_the_right(cells: Sequence[str]) -> list[str]:
    filled: list[str] = []
    for cell in cells:
        filled.append(filled[-1] if filled and is_blank(cell) else cell)
    return filled
