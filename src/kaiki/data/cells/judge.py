"""What a column's first cells say about it: its kind, and its decimal mark."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells.arrays import distinct, is_categorical, typed
from kaiki.data.grammar.kinds import BARE_NUMBER, are_plain_words, cell_kind
from kaiki.data.grammar.numbers import read_number
from kaiki.data.raw import Cells
from kaiki.data.spelling import is_missing, tidy
from kaiki.data.table import Kind

_VOTERS = 1_000  # the distinct values that decide a column's kind
_QUICK_SAMPLE = 1_200  # cells. Measurements have that many distinct values among them
_FIRST_CLUES = 20  # cells, which nearly always show the decimal mark
_MOST_CLASSES = 20  # more distinct values than this are measurements
_MOST_UNITS = 3  # in one column of measurements, such as g, kg and t
_LABELS_CHECKED = 100
_LONGEST_VALUE = 50  # characters

_VALUE_LIKE = re.compile(
    r"\d[.,:/年月]\d"  # a fraction, a clock or the parts of a date
    r"|\d\W*[^\W\d]{3,}\W*\d{4}"  # a day, a month in any language, and a year
    r"|^\d*\W*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\W*\d*$"
    r"|^(['~≈]|(kr|fr|rs|rp|cad|aud|sek|nok|dkk|pln)\W*)\d+$",
    re.IGNORECASE,
)
_RANGE = re.compile(r"\W*[\d.,:]+ ?([-–~〜]|to|, ) ?[\d.,:]+\D*")


def column_kind(sample: Cells, na: Collection[str], *, dated: bool = False) -> Kind | None:
    """Give the kind of most cells, or of most distinct values. None if all are missing.

    So a few stray words leave a column numeric, and are reported when it is read.
    """
    if is_categorical(sample):
        return Kind.TEXT
    values = typed(sample)
    if values is not None:
        if values.dtype.kind == "M":
            return Kind.DATE
        return None if len(values) and np.isnan(values).all() else Kind.NUMBER
    if not na:
        _, first = distinct(sample[:_QUICK_SAMPLE])
        if len(first) >= _VOTERS and _are_bare_numbers(first):
            return Kind.NUMBER  # as the whole sample would show, more slowly
    codes, cells = distinct(sample)
    return _vote(codes, cells, na, dated)


def find_first_value(cells: Cells, na: Collection[str]) -> int | None:
    """Give the row of the first cell that is not missing."""
    numbers = typed(cells)
    if numbers is not None:
        present = ~np.isnan(numbers)
    else:
        codes, values = distinct(cells)
        is_value = [not is_missing(cell, na) for cell in values]
        present = np.array([*is_value, False])[codes]  # the last is for the code -1
    return int(present.argmax()) if present.any() else None


def decimal_clue(sample: Cells) -> str | None:
    """Give the decimal mark of the first cell that can be read with only one of the two."""
    if typed(sample) is not None or is_categorical(sample):
        return None
    for size in (_FIRST_CLUES, _VOTERS):
        for cell in distinct(sample[:size])[1]:
            number = read_number(cell) if isinstance(cell, str) and not cell.isdigit() else None
            if number and len(number.values) == 1 and number.is_plain:
                return next(iter(number.values))
    return None


def find_unread_value(labels: Sequence[str]) -> str | None:
    """Give an example, if most labels seem to be numbers or dates in an unknown spelling."""
    checked = labels[:_LABELS_CHECKED]
    alike = list(filter(_looks_like_value, checked))
    return alike[0] if len(alike) > 1 and 2 * len(alike) > len(checked) else None


def _looks_like_value(label: str) -> bool:
    if len(label) >= _LONGEST_VALUE or label.isalpha():
        return False
    return bool(_VALUE_LIKE.search(label)) and not _RANGE.fullmatch(label)


def _vote(codes: NDArray[Any], cells: list[Any], na: Collection[str], dated: bool) -> Kind | None:
    if not na and _are_bare_numbers(cells[:_VOTERS]):
        return Kind.NUMBER
    if are_plain_words(cells[:_VOTERS]):
        return None if all(is_missing(cell, na) for cell in cells[:_VOTERS]) else Kind.TEXT
    counts = np.bincount(codes[codes >= 0], minlength=len(cells)).tolist()
    rows_by_cell: dict[Kind | None, dict[object, int]] = {kind: {} for kind in (*Kind, None)}
    for cell, rows in islice(zip(cells, counts, strict=True), _VOTERS):
        if not (isinstance(cell, str) and tidy(cell) in na):
            rows_by_cell[cell_kind(cell, dated=dated)][cell] = rows

    leader = max(Kind.NUMBER, Kind.DATE, key=lambda kind: sum(rows_by_cell[kind].values()))
    values = rows_by_cell[leader]
    words = rows_by_cell[Kind.TEXT]
    if not words:
        return leader if values else None
    if sum(values.values()) >= sum(words.values()) or len(values) > len(words):
        return leader
    return Kind.NUMBER if _are_quantities(words) else Kind.TEXT


def _are_bare_numbers(cells: list[Any]) -> bool:
    if set(map(type, cells)) != {str} or not any(cells):
        return False
    return all(map(BARE_NUMBER.fullmatch, filter(None, cells)))


def _are_quantities(rows_by_word: Mapping[object, int]) -> bool:
    """Whether text is measurements with their unit ("72.5 kg"), and not a few classes ("2LDK")."""
    numbers = filter(None, map(read_number, rows_by_word))
    units = [number.unit for number in numbers if number.unit != "月"]  # 4月 is April
    varied = len(units) > _MOST_CLASSES or 2 * len(units) > sum(rows_by_word.values())
    mostly_numbers = 2 * len(units) > len(rows_by_word)
    units_repeat = len(set(units)) <= min(_MOST_UNITS, len(units) // 3)
    return varied and mostly_numbers and units_repeat
