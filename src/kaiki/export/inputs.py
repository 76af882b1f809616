"""What the columns that an exported model reads hold, and how a cell is matched with a level."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Column, Kind
from kaiki.data.grammar.numbers import BOOLEANS
from kaiki.data.style import RESPELLED
from kaiki.errors import LimitError, quoted
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

MILLISECONDS_PER_DAY = 86_400_000
TIME_TYPES = ("date", "written", "clock", "duration")  # these count in days

_INTEGER = re.compile(r"-?[0-9]{1,15}")
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e[-+]\d\d?)?", re.A)
_TIME_OF_DAY = r"\d\d:\d\d:\d\d(\.\d{3,})?"
_DATE_OR_TIME = re.compile(rf"\d{{4}}-\d\d-\d\d( {_TIME_OF_DAY})?|{_TIME_OF_DAY}", re.A)
# DuckDB reads a column as booleans if it holds only such words.
_READ_AS_BOOLEAN = {"yes": "true", "t": "true", "no": "false", "f": "false"}

# A level as a cell is compared with it: as text, as a number, or as a date's whole milliseconds.
Key: TypeAlias = str | float
InputType: TypeAlias = Literal[
    "number", "percent", "flag", "text", "date", "written", "clock", "duration",
    "year", "quarter", "month", "weekday", "hour",
]  # fmt: skip


class Lag(NamedTuple):
    rows: int
    by: str | None  # only rows with the same label in this column count


class Input(NamedTuple):
    """A column, and how its cells are read.

    A flag is 0 or 1, and may be held as a boolean. A percent was fitted in points, as 15 for 15%.
    A date is in UTC if it has a zone, and a written one is by its own clock. A clock is a time of
    day. The last five types are those parts of a date, as numbers.
    """

    name: str
    type: InputType
    lag: Lag | None = None  # if the cell is in an earlier row


class Category(NamedTuple):
    column: Input
    keys: Mapping[str, Sequence[Key]]  # for each level, the cells that stand for it


def describe_number(fit: Fit, name: str, position: int | None) -> InputType:
    """`position` is where the summary has the column's range, if it has."""
    design = fit.design
    if design.numbers.get(name, design.raw.get(name)) is Kind.DATE:
        if position is None:
            return "date"
        low = fit.summary.stats.low[0, position]
        high = fit.summary.stats.high[0, position]
        return "clock" if low >= 0 and high < 1 else "date"
    conventions = fit.conventions.get(name, {})
    if conventions.get("sign") == "%":
        return "percent"
    if conventions.get("type") == "duration":
        return "duration"
    return "flag" if position is not None and _is_binary(fit, position) else "number"


def _is_binary(fit: Fit, position: int) -> bool:
    """Whether a column held only 0 and 1, as far as the summary can tell."""
    summary = fit.summary
    extremes = {summary.stats.low[0, position], summary.stats.high[0, position]}
    if not extremes <= {0, 1}:
        return False
    if summary.is_wide or position >= len(fit.design.variables):
        return True  # only its range is known
    # Of all columns within [0, 1] that have the mean m, only a binary one has variance m(1 - m).
    means, spreads = summary.moments
    mean = means[0, position]
    variance = spreads[0, position] ** 2
    return bool(np.isclose(variance, mean * (1 - mean), rtol=1e-6, atol=1e-12))


def describe_category(
    column: Column, levels: Sequence[str], conventions: Mapping[str, str]
) -> Category:
    """Compare cells as numbers or as times if all the levels are such, and otherwise as text."""
    stored_type = conventions.get("type")
    known = set(levels)
    respellings = {
        key.removeprefix(RESPELLED): level
        for key, level in conventions.items()
        if key.startswith(RESPELLED) and level in known
    }
    if column.kind is Kind.LEVEL and all(map(_NUMBER.fullmatch, levels)):
        return _numeric_category(column.name, levels, stored_type)

    # No database takes a month, such as 2024-03, for a date.
    are_months = respellings and all(level.endswith("-01") for level in levels)
    if column.kind is Kind.LEVEL and stored_type != "text" and not are_months:
        milliseconds = _parse_times(levels)
        if milliseconds is not None:
            is_clock = milliseconds.min() >= 0 and milliseconds.max() < MILLISECONDS_PER_DAY
            times = Input(column.name, "clock" if is_clock else "date")
            return _time_category(times, levels, milliseconds)
    return _text_category(column.name, levels, respellings)


def _numeric_category(name: str, levels: Sequence[str], stored_type: str | None) -> Category:
    if stored_type == "duration":
        milliseconds = np.array(levels, float) * MILLISECONDS_PER_DAY
        return _time_category(Input(name, "duration"), levels, milliseconds)
    stored = np.float32 if stored_type == "float32" else np.float64  # float32's 0.1 is 0.1000000015
    keys = {level: sorted({float(level), float(stored(level))}) for level in levels}
    return Category(Input(name, "number"), keys)


def _parse_times(levels: Sequence[str]) -> Floats | None:
    """Return milliseconds since 1970-01-01, or None unless each level is a date or a time."""
    if not all(map(_DATE_OR_TIME.fullmatch, levels)):
        return None
    dated = [level if "-" in level else f"1970-01-01 {level}" for level in levels]
    try:
        microseconds = np.array(dated, "M8[us]").view(np.int64)
    except ValueError:  # a day that no calendar has
        return None
    return microseconds / 1e3


def _time_category(column: Input, levels: Sequence[str], milliseconds: Floats) -> Category:
    keys = np.rint(milliseconds).tolist()
    if len(set(keys)) < len(levels):
        raise LimitError(
            f"An export tells times apart to the millisecond, and {quoted(column.name)} has "
            "closer levels. Round them."
        )
    return Category(column, {level: [key] for level, key in zip(levels, keys, strict=True)})


def _text_category(name: str, levels: Sequence[str], respellings: Mapping[str, str]) -> Category:
    """Give each level its own text first, and then the other texts that mean it."""
    as_booleans = {_READ_AS_BOOLEAN.get(level.lower()) for level in levels} - {None}
    is_yes_or_no = len(as_booleans) == len(levels)

    # Where two levels claim one text, the later line wins.
    meanings = {text: level for level in levels for text in _other_spellings(level, is_yes_or_no)}
    meanings.update(respellings)
    meanings.update({level: level for level in levels})

    keys: dict[str, list[Key]] = {level: [level] for level in levels}
    for text, level in meanings.items():
        if text != level:
            keys[level].append(text)
    return Category(Input(name, "text"), keys)


def _other_spellings(level: str, is_yes_or_no: bool) -> list[str]:
    """Return what a program may make of this level, if it reads a type and writes it as text."""
    if level in BOOLEANS:
        return [level.title(), level.upper(), BOOLEANS[level]]
    if is_yes_or_no:
        return [_READ_AS_BOOLEAN[level.lower()]]
    if _INTEGER.fullmatch(level):
        return [level + ".0"]
    return []
