"""Tells a row that numbers the columns from an observation that happens to be 1, 2, 3."""

from collections.abc import Sequence
from heapq import nsmallest

from kaiki.data.formats.shapes import RowProfile
from kaiki.data.grammar.numbers import read_number
from kaiki.data.spelling import tidy
from kaiki.data.table import Kind

_FEWEST_PLAIN = 3  # a bare 1, 2 is an observation too often to be left out
_NEIGHBOURS = 4  # the values of a column by which a number is judged. Fewer rows tell nothing
_LONG_COUNT = 6  # few observations count up to this, whatever the rows below are like

# A number gets points for not belonging to its column, and a row is judged by their sum.
_POINTS_IF_FAR = 2
_POINTS_AMONG_FRACTIONS = 1  # fewer, since a measured series may start from round values
_POINTS_FOR_DOUBT = 3
_POINTS_FOR_CERTAINTY = 4


def numbers_the_columns(row: RowProfile, below: Sequence[RowProfile]) -> bool:
    """Whether a row under the names counts 1, 2, 3 or (1), (2), (3), and is unlike the data."""
    numbers = _read_count(row)
    if not numbers:
        return False
    if all(_is_bracketed(row, position) for position in numbers):  # or else they are negative
        return not any(_is_bracketed(other, at) for other in below for at in other.values)
    return len(numbers) >= _FEWEST_PLAIN and _add_points(numbers, below) >= _POINTS_FOR_CERTAINTY


def may_number_the_columns(row: RowProfile, below: Sequence[RowProfile]) -> bool:
    """Whether a first row that is read as data leaves enough doubt to say so."""
    numbers = _read_count(row)
    return len(numbers) >= _LONG_COUNT or _add_points(numbers, below) >= _POINTS_FOR_DOUBT


def _read_count(row: RowProfile) -> dict[int, float]:
    """Give the row's numbers by position if they count up, and otherwise none.

    Signs are ignored, since a spreadsheet turns a typed (1) into -1.
    """
    numbers = {}
    for position in row.values:
        number = _read_number(row, position)
        if number is None:
            return {}
        numbers[position] = number
    sizes = list(map(abs, numbers.values()))
    if len(sizes) < 2:
        return {}
    # Columns of labels on the left may be counted or not.
    counts = [list(range(start, start + len(sizes))) for start in (1, min(numbers) + 1)]
    return numbers if sizes in counts else {}


def _add_points(numbers: dict[int, float], below: Sequence[RowProfile]) -> int:
    if len(below) < _NEIGHBOURS:
        return 0
    points = 0
    for position, number in numbers.items():
        cells = [row for row in below if position in row.values or position in row.words]
        column = {_read_number(row, position) for row in cells}
        values = [value for value in column if value is not None]
        if cells and _is_far(number, values):
            points += _POINTS_IF_FAR
        elif cells and not any(value.is_integer() for value in values):
            points += _POINTS_AMONG_FRACTIONS
    return points


def _is_far(number: float, values: Sequence[float]) -> bool:
    """Whether a number is further from the nearest values than those are from each other."""
    nearest = nsmallest(_NEIGHBOURS, values, key=lambda value: abs(value - number))
    return not nearest or abs(nearest[0] - number) > max(nearest) - min(nearest)


def _read_number(row: RowProfile, position: int) -> float | None:
    """The decimal mark is not known yet, so a cell with two readings gets the first."""
    number = read_number(row.filled[position]) if row.values.get(position) is Kind.NUMBER else None
    return next(map(float, number.values.values()), None) if number else None


def _is_bracketed(row: RowProfile, position: int) -> bool:
    return tidy(row.filled[position]).startswith("(")
