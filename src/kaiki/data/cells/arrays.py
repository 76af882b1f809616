"""Two views of a run of cells, whatever holds them: a typed array, or codes for its values."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.grammar.numbers import BOOLEANS, span_days
from kaiki.data.raw import SAMPLE_ROWS, Cells
from kaiki.data.spelling import as_text, is_blank, is_missing, tidy
from kaiki.errors import printable

_TOO_MANY_TO_SORT = 20_000  # cells
_BOOLEAN_SAMPLE = 100  # cells, which are enough to tell booleans from numbers
_READY_TYPES = "dflqihbLQIHB"  # NumPy's codes for float64, float32 and the integers
_TYPED_KINDS = "biufmM"  # NumPy's booleans, integers, floats, durations and times
_STRING_KINDS = "US"
# By the names that NumPy, Arrow and Python give their types. Arrow's "float" has 32 bits.
_STORED = {
    "duration": "(python )?(timedelta|duration)",
    "float32": "(python )?float32|float$",
    "text": "(python )?(large_)?str",
}
_NUMBER_TYPES = frozenset(
    {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}
)


def is_ready(cells: Cells) -> bool:
    """Whether cells are an array of numbers that later stages take as it is."""
    if type(cells) is not np.ndarray:
        return False
    return cells.dtype.char in _READY_TYPES and cells.dtype.isnative and cells.flags.aligned


def library_of(value: object) -> str:
    """Name the package that defines a value's type, which spares importing it."""
    return type(value).__module__.partition(".")[0]


def is_arrow(cells: Cells) -> bool:
    return type(cells).__module__.startswith("pyarrow")


def is_arrow_text(cells: Cells) -> bool:
    return is_arrow(cells) and str(cells.type) in ("string", "large_string", "string_view")


def is_categorical(cells: Cells) -> bool:
    return hasattr(cells, "categories") or hasattr(cells, "dictionary")


def declared_levels(cells: Cells) -> list[Any]:
    """Give the values of a pandas Categorical, or of an Arrow dictionary that is ordered."""
    if hasattr(cells, "categories"):
        return list(cells.categories.tolist())
    if hasattr(cells, "dictionary") and cells.type.ordered:
        return list(cells.dictionary.to_pylist())
    return []


def are_booleans(cells: Cells) -> bool:
    """Whether cells are true and false, by their type or as words."""
    if str(getattr(cells, "type", getattr(cells, "dtype", ""))) == "bool":
        return True
    if is_ready(cells):
        return False
    _, values = distinct(cells[:_BOOLEAN_SAMPLE])
    words = {tidy(as_text(cell)).lower() for cell in values if not is_missing(cell)}
    return bool(words) and words <= BOOLEANS.keys()


def has_zone(cells: Cells) -> bool:
    """Whether cells are of a type of time that has a zone."""
    kind = getattr(cells, "type", None)
    return getattr(getattr(kind, "value_type", kind), "tz", None) is not None


def stored_as(cells: Cells) -> str | None:
    """Say what an export must know of a column's type: "duration", "float32" or "text"."""
    name = _name_type(cells)
    for kind, pattern in _STORED.items():
        if re.match(pattern, name):
            return kind
    return None


def _name_type(cells: Cells) -> str:
    """Name an array's type, or else the type of the first cell that is not blank."""
    if is_arrow(cells):
        return str(cells.type)
    if hasattr(cells, "dtype") and cells.dtype.kind != "O":
        return str(cells.dtype.name)
    for cell in cells:
        if not is_blank(cell):
            return f"python {type(cell).__name__.lower()}"
    return ""


def typed(cells: Cells) -> NDArray[Any] | None:
    """View cells as numbers or datetime64, if their type says they are. Durations are days."""
    if is_arrow(cells):
        from kaiki.data import arrow

        cells = arrow.typed(cells)
    if isinstance(cells, list):
        return _python_numbers(cells)
    if not isinstance(cells, np.ndarray):
        return None
    if cells.dtype.kind == "O":
        return _python_numbers(cells.tolist())
    if cells.dtype.kind not in _TYPED_KINDS:
        return None
    values: NDArray[Any] = np.asarray(cells)
    if values.dtype.kind == "m":
        values = span_days(values)
    elif values.dtype.kind == "b":
        values = values.view(np.uint8)
    elif values.dtype.kind != "M" and not is_ready(values):
        with np.errstate(over="ignore"):
            values = values.astype(np.float64)
    if type(cells) is np.ndarray:
        return values
    missing: Any = np.datetime64("NaT", "D") if values.dtype.kind == "M" else np.nan
    return np.where(np.ma.getmaskarray(cells), missing, values)


def distinct(cells: Cells) -> tuple[NDArray[Any], list[Any]]:
    """Give each cell's code, and the values of the codes. A null has code -1, or a blank value."""
    # These two conversions are quicker than loading Arrow's functions.
    if is_arrow(cells) and str(cells.type).startswith(("int", "uint")) and not cells.null_count:
        cells = typed(cells)
    elif is_arrow_text(cells) and len(cells) <= SAMPLE_ROWS:
        cells = cells.to_pylist()

    if is_arrow(cells):
        from kaiki.data import arrow

        codes, values = arrow.distinct(cells)
    elif is_categorical(cells):
        codes = cells.codes
        values = cells.categories.tolist()
    elif _is_quicker_as_array(cells):
        codes, values = _distinct_in_array(cells)
    else:
        codes, values = _distinct_in_list(cells if isinstance(cells, list) else cells.tolist())

    if not {str, int}.issuperset(map(type, values)):
        values = list(map(_simplify, values))
    return codes, values


def first_row(codes: NDArray[Any], code: int) -> int:
    return int(np.argmax(codes == code))


def as_list(cells: Cells) -> list[Any]:
    """Convert cells to Python's values."""
    codes, values = distinct(cells)
    return [None if code < 0 else values[code] for code in codes.tolist()]


def concatenate(runs: Sequence[Cells]) -> Cells | None:
    """Join consecutive runs of one column. None if their types differ."""
    first = runs[0]
    if len(runs) == 1:
        return first
    if any(type(run) is not type(first) for run in runs):
        return None
    if isinstance(first, list):
        return [cell for run in runs for cell in run]
    if type(first) is np.ndarray and all(run.dtype == first.dtype for run in runs):
        return np.concatenate(runs)
    if is_arrow(first) and all(run.type == first.type for run in runs):
        import pyarrow as pa

        return pa.concat_arrays(runs)
    return None


def _is_quicker_as_array(cells: Cells) -> bool:
    if not isinstance(cells, np.ndarray):
        return False
    if cells.dtype.kind in _STRING_KINDS:
        return len(cells) >= _TOO_MANY_TO_SORT
    return cells.dtype.kind in _TYPED_KINDS


def _distinct_in_array(cells: NDArray[Any]) -> tuple[NDArray[Any], list[Any]]:
    codes, unique = _distinct_items(np.asarray(cells))
    if type(cells) is not np.ndarray:
        codes = np.where(np.ma.getmaskarray(cells), -1, codes)
    if unique.dtype.kind in "fmM":  # Python's floats and times would print otherwise than NumPy's
        return codes, list(unique)
    return codes, unique.tolist()


def _distinct_in_list(cells: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    code_of: dict[object, int] = defaultdict(count().__next__)  # a new value gets the next code
    try:
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    except TypeError:  # a cell that is itself a list or the like
        return _distinct_in_list(list(map(_make_hashable, cells)))
    return codes, list(code_of)


def _make_hashable(cell: object) -> object:
    is_hashable = getattr(cell, "__hash__", None) is not None
    may_hold_a_list = type(cell) is tuple
    return cell if is_hashable and not may_hold_a_list else str(cell)


def _distinct_items(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sort few items. Look many up in a table if they are close integers, or else hash them."""
    if len(items) < _TOO_MANY_TO_SORT:
        unique, codes = np.unique(items, return_inverse=True)
        return codes, unique
    if items.dtype.kind in "iu":
        low = int(items.min())
        high = int(items.max())
        if low >= 0 and high < len(items):
            low = 0  # which spares a subtraction
        if high - low < len(items) and high < 2**63:
            return _distinct_integers(items, low, high)
    from kaiki.data import arrow

    return arrow.distinct_items(items)


def _distinct_integers(
    items: NDArray[Any], low: int, high: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Use a table with a place for each integer from `low` to `high`."""
    places = np.subtract(items, low, dtype=np.intp) if low else items.astype(np.intp, copy=False)
    occurs = np.zeros(high - low + 1, bool)
    occurs[places] = True
    found = np.flatnonzero(occurs)
    code_at = np.empty(len(occurs), np.int32)
    code_at[found] = np.arange(len(found))
    codes = code_at.take(places, mode="wrap")  # quicker than a check of the bounds
    return codes, found + low


def _simplify(value: object) -> object:
    """Spell bytes, lists and dicts as text."""
    if isinstance(value, bytes):
        return printable(value.decode(errors="backslashreplace"))  # so that no two become one
    return str(value) if isinstance(value, list | dict) else value


def _python_numbers(cells: list[Any]) -> NDArray[np.float64] | None:
    if not _NUMBER_TYPES.issuperset(map(type, cells)):
        return None
    try:
        return np.array(cells, np.float64)
    except OverflowError:
        return None
