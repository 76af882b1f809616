"""Arrow arrays to and from NumPy.

This goes through buffers because PyArrow's own conversions (`to_numpy`, `pa.array`, Python scalars
as arguments) import pandas, which takes as long as fitting a small file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kaiki.data.spelling import MISSING_MARKS, as_text, is_blank
from kaiki.errors import DataError, printable

_DATE_AND_CLOCK = (
    r"^(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}) "
    r"(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?: (?P<half>[AP]M))?$"
)


def whole(array: pa.Array) -> Any:
    """An array in one piece. It is copied only if it was in several."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 0:
        return pa.nulls(0, array.type)
    return array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks)


def typed(array: pa.Array) -> NDArray[Any] | None:
    """Convert numbers, dates or durations to NumPy, as a view if there is no null."""
    kind = array.type
    types = pa.types
    if types.is_floating(kind):
        return _values(array, f"f{kind.byte_width}", np.nan)
    if types.is_integer(kind):
        return _values(
            array, f"{'i' if types.is_signed_integer(kind) else 'u'}{kind.byte_width}", np.nan
        )
    if types.is_timestamp(kind):
        return _values(array, f"M8[{kind.unit}]", np.datetime64("NaT", kind.unit))
    if types.is_duration(kind):
        return _values(array, f"m8[{kind.unit}]", np.timedelta64("NaT", kind.unit))
    if types.is_date(kind):
        return typed(array.cast(pa.timestamp("ms")))
    if types.is_time(kind):
        return typed(array.cast(pa.time64("ns")).view(pa.timestamp("ns")))
    if types.is_boolean(kind) or types.is_null(kind):
        return typed(array.cast(pa.uint8()))
    if types.is_decimal(kind):
        return typed(
            array.cast(pa.string()).cast(pa.float64())
        )  # the direct cast is not correctly rounded
    return None


def distinct(array: pa.Array) -> tuple[NDArray[Any], list[Any]]:
    """Each cell's code (-1 for null), and the values that the codes stand for."""
    if not pa.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pa.ArrowNotImplementedError:
            return np.arange(len(array)), array.to_pylist()
    # Dates come out as NumPy's. Other values are Python's, which keep every digit.
    as_numpy = pa.types.is_temporal(array.type.value_type) or pa.types.is_floating(
        array.type.value_type
    )
    values = typed(array.dictionary) if as_numpy else None
    codes = _values(array.indices.cast(pa.int32()), "i4", -1)
    return codes, array.dictionary.to_pylist() if values is None else list(values)


def distinct_items(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The same for a NumPy array of any fixed width, whose items are told apart by their bytes."""
    kind = (
        pa.type_for_alias(f"uint{8 * items.itemsize}") if items.itemsize in (1, 2, 4, 8) else None
    )
    data = pa.py_buffer(np.ascontiguousarray(items).view(np.uint8))
    encoded = pa.Array.from_buffers(
        kind or pa.binary(items.itemsize), len(items), [None, data]
    ).dictionary_encode()
    unique = encoded.dictionary
    return _values(encoded.indices, "i4", -1), np.frombuffer(
        unique.buffers()[1], items.dtype, len(unique)
    )


def share_a_null(columns: Sequence[Any]) -> bool:
    """Whether some row is null in all these columns."""
    if not all(column.null_count for column in columns):
        return False
    return not np.logical_or.reduce([_present(whole(column)) for column in columns]).all()


def plain_numbers(text: pa.Array, decimal: str | None, na: Sequence[str]) -> NDArray[Any] | None:
    """Cast text if every cell is a bare number or missing. With no mark, only whole ones pass."""
    import pyarrow.compute as pc

    text = text.cast(pa.large_string())
    if decimal != "." and holds(text, "."):
        return None
    return _cast(pc.replace_substring(text, ",", ".") if decimal == "," else text, pa.float64(), na)


def holds(text: pa.Array, mark: str) -> bool:
    """Whether any cell holds a mark."""
    import pyarrow.compute as pc

    return any(
        pc.any(pc.match_substring(part.cast(pa.large_string()), mark)).as_py()
        for part in (text[:100], text)
    )


def plain_dates(text: pa.Array, na: Sequence[str]) -> tuple[NDArray[Any] | None, bool]:
    """Text as datetime64 if every cell is in ISO form or missing, and whether it has zones.

    Arrow refuses a cell with a zone in the first cast, and one without in the second.
    """
    text = text.cast(pa.large_string())
    moments = _cast(text, pa.timestamp("us"), na)
    if moments is not None:
        return moments, False
    return _cast(text, pa.timestamp("us", "UTC"), na), True


def split_clocks(text: pa.Array) -> tuple[Any, NDArray[Any]]:
    """Split "3/1/2024 9:05 PM" into its date and its seconds. Other cells stay, with 0."""
    import pyarrow.compute as pc

    text = text.cast(pa.large_string())
    if not holds(text[:100], ":"):
        return text, np.zeros(len(text))
    found = pc.extract_regex(text, _DATE_AND_CLOCK)

    def part(name: str, read: Callable[[str], int]) -> NDArray[Any]:
        codes, values = distinct(pc.struct_field(found, name))
        return np.array([*map(read, values), 0]).take(codes)

    hours = part("hours", int)
    half = part("half", ["", "AM", "PM"].index)
    hours = np.where(half, hours % 12 + 12 * (half == 2), hours)
    seconds = (
        3600 * hours + 60 * part("minutes", int) + part("seconds", lambda digits: int(digits or 0))
    )
    return pc.coalesce(pc.struct_field(found, "date"), text), seconds


def from_strings(cells: Sequence[str]) -> Any:
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(cells), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def from_utc(moments: NDArray[Any]) -> Any:
    """An array of datetime64 as times that have the zone UTC, which NumPy cannot say."""
    kind = pa.timestamp(np.datetime_data(moments.dtype)[0], "UTC")
    present = np.packbits(~np.isnat(moments), bitorder="little")
    counts = np.ascontiguousarray(moments).view(np.int64)
    return pa.Array.from_buffers(kind, len(moments), [pa.py_buffer(present), pa.py_buffer(counts)])


def from_cells(cells: Any) -> Any:
    """Any run of cells as an array. Mixed types, which Arrow cannot hold, become text."""
    if isinstance(cells, pa.Array):
        return cells
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return from_strings(["" if is_blank(cell) else as_text(cell) for cell in cells])


def gathered(
    batches: Iterable[pa.RecordBatch], least: int, measure: Callable[[Any], int] = len
) -> Iterator[pa.Table]:
    """Join batches into tables that measure at least so much, but for the last."""
    held = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += measure(batch)
        if size >= least:
            yield pa.Table.from_batches(held)
            held = []
            size = 0
    if size:
        yield pa.Table.from_batches(held)


def from_stream(series: Any) -> pa.ChunkedArray:
    """Take one column from anything that has the Arrow stream interface."""
    with reporting_arrow_errors("The column"):
        return pa.chunked_array(series)


@contextmanager
def reporting_arrow_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{what} cannot be read: {printable(str(error).strip())}") from error


def _cast(text: pa.Array, kind: Any, na: Sequence[str]) -> NDArray[Any] | None:
    import pyarrow.compute as pc

    text = pc.ascii_trim_whitespace(text)
    missing = pc.is_in(text, value_set=_missing(*na))
    if missing.true_count:
        text = pc.if_else(missing, pa.nulls(1, text.type)[0], text)
    try:
        text[:100].cast(kind)  # a cast goes on to the end after a failure, and each failure is slow
        return typed(text.cast(kind))
    except pa.ArrowInvalid:
        return None


@lru_cache(maxsize=8)
def _missing(*na: str) -> Any:
    return from_strings([*MISSING_MARKS, *na]).cast(pa.large_string())


def _values(array: pa.Array, dtype: str, null: object) -> NDArray[Any]:
    if len(array) == 0:
        return np.empty(0, dtype)
    values: NDArray[Any] = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[
        array.offset :
    ]
    return np.where(_present(array), values, null) if array.null_count else values  # type: ignore[call-overload]


def _present(array: pa.Array) -> NDArray[np.bool_]:
    bits = np.frombuffer(array.buffers()[0], np.uint8)[
        array.offset // 8 : (array.offset + len(array)) // 8 + 1
    ]
    return np.unpackbits(bits, bitorder="little")[array.offset % 8 :][: len(array)].view(bool)
