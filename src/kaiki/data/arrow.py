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
_HALVES_OF_DAY = ("", "AM", "PM")
_TRIAL_CELLS = 100  # which are tried first, since they usually settle a question


def whole(array: pa.Array) -> Any:
    """Give an array in one piece. It is copied only if it was in several."""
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
        letter = "i" if types.is_signed_integer(kind) else "u"
        return _values(array, f"{letter}{kind.byte_width}", np.nan)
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
    if types.is_decimal(kind):  # the direct cast is not correctly rounded
        return typed(array.cast(pa.string()).cast(pa.float64()))
    return None


def distinct(array: pa.Array) -> tuple[NDArray[Any], list[Any]]:
    """Give each cell's code (-1 for null), and the values that the codes stand for."""
    if not pa.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pa.ArrowNotImplementedError:
            return np.arange(len(array)), array.to_pylist()
    width = array.indices.type.byte_width
    if width <= 4 and len(array.dictionary) < 2 ** (8 * width - 1):  # a view, with no conversion
        codes = _values(array.indices, f"i{width}", -1)
    else:
        codes = _values(array.indices.cast(pa.int32()), "i4", -1)
    # Dates and floats come out as NumPy's. Other values are Python's, which keep every digit.
    kind = array.type.value_type
    if pa.types.is_temporal(kind) or pa.types.is_floating(kind):
        values = typed(array.dictionary)
        if values is not None:
            return codes, list(values)
    return codes, array.dictionary.to_pylist()


def distinct_items(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Do as `distinct` does for a NumPy array, whose items are told apart by their bytes."""
    if items.itemsize in (1, 2, 4, 8):
        kind = pa.type_for_alias(f"uint{8 * items.itemsize}")
    else:
        kind = pa.binary(items.itemsize)
    data = pa.py_buffer(np.ascontiguousarray(items).view(np.uint8))
    encoded = pa.Array.from_buffers(kind, len(items), [None, data]).dictionary_encode()
    codes = _values(encoded.indices, "i4", -1)
    dictionary = encoded.dictionary
    return codes, np.frombuffer(dictionary.buffers()[1], items.dtype, len(dictionary))


def share_a_null(columns: Sequence[Any]) -> bool:
    """Whether some row is null in all these columns."""
    if not all(column.null_count for column in columns):
        return False
    has_value = np.logical_or.reduce([_present(whole(column)) for column in columns])
    return not has_value.all()


def plain_numbers(text: pa.Array, decimal: str | None, na: Sequence[str]) -> NDArray[Any] | None:
    """Cast text if every cell is a bare number or missing. With no mark, only whole ones pass."""
    import pyarrow.compute as pc

    if str(text.type) == "string_view":  # which few of Arrow's functions take
        text = text.cast(pa.large_string())
    if decimal != "." and holds(text, "."):
        return None
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    return _cast(text, pa.float64(), na)


def holds(text: pa.Array, mark: str) -> bool:
    """Whether any cell holds a mark."""
    import pyarrow.compute as pc

    return any(
        pc.any(pc.match_substring(part.cast(pa.large_string()), mark)).as_py()
        for part in (text[:_TRIAL_CELLS], text)
    )


def plain_dates(text: pa.Array, na: Sequence[str]) -> tuple[NDArray[Any] | None, bool]:
    """Cast text to datetime64 if every cell is in ISO form or missing, and say if it has zones.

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
    if not holds(text[:_TRIAL_CELLS], ":"):
        return text, np.zeros(len(text))
    found = pc.extract_regex(text, _DATE_AND_CLOCK)

    def read_field(name: str, read: Callable[[str], int]) -> NDArray[Any]:
        codes, values = distinct(pc.struct_field(found, name))
        numbers = np.array([*map(read, values), 0])  # a cell that did not match has code -1
        return numbers.take(codes)

    hours = read_field("hours", int)
    minutes = read_field("minutes", int)
    seconds = read_field("seconds", lambda digits: int(digits or 0))
    half = read_field("half", _HALVES_OF_DAY.index)
    hours = np.where(half == _HALVES_OF_DAY.index("AM"), hours % 12, hours)
    hours = np.where(half == _HALVES_OF_DAY.index("PM"), hours % 12 + 12, hours)
    dates = pc.coalesce(pc.struct_field(found, "date"), text)
    return dates, 3600 * hours + 60 * minutes + seconds


def copy_to_buffer(data: bytes | bytearray) -> pa.Buffer:
    """Copy bytes for one of Arrow's parsers.

    Its threads may release a buffer as late as the exit, when one owned by Python would abort the
    process.
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def from_strings(cells: Sequence[str]) -> Any:
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def local_times(array: pa.Array) -> NDArray[Any] | None:
    """Convert times that have a zone to the datetime64 that a clock in that zone shows."""
    import pyarrow.compute as pc

    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    with reporting_arrow_errors("The column's time zone"):
        return typed(pc.local_timestamp(array))


def from_utc(moments: NDArray[Any], zone: Any) -> Any:
    """Convert datetime64 in UTC to times that have a zone, which NumPy cannot say."""
    unit, _ = np.datetime_data(moments.dtype)
    try:
        kind = pa.timestamp(unit, zone)
    except pa.ArrowInvalid:  # Arrow has no name for it, which matters only to `local_times`
        kind = pa.timestamp(unit, str(zone))
    present = np.packbits(~np.isnat(moments), bitorder="little")
    counts = np.ascontiguousarray(moments).view(np.int64)
    return pa.Array.from_buffers(kind, len(moments), [pa.py_buffer(present), pa.py_buffer(counts)])


def from_cells(cells: Any) -> Any:
    """Convert any run of cells to an array. Mixed types, which Arrow cannot hold, become text."""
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
    """Cast text that may have spaces around it, or marks for a missing cell."""
    import pyarrow.compute as pc

    values = None if na else _try_cast(text, kind)  # most columns have neither
    if values is not None:
        return values
    text = pc.ascii_trim_whitespace(text.cast(pa.large_string()))
    is_missing = pc.is_in(text, value_set=_missing_marks(*na))
    if is_missing.true_count:
        null = pa.nulls(1, text.type)[0]
        text = pc.if_else(is_missing, null, text)
    return _try_cast(text, kind)


def _try_cast(text: pa.Array, kind: Any) -> NDArray[Any] | None:
    try:
        # A cast goes on to the end after a failure, and each failure is slow.
        text[:_TRIAL_CELLS].cast(kind)
        return typed(text.cast(kind))
    except pa.ArrowInvalid:
        return None


@lru_cache(maxsize=8)
def _missing_marks(*na: str) -> Any:
    return from_strings([*MISSING_MARKS, *na]).cast(pa.large_string())


def _values(array: pa.Array, dtype: str, null: Any) -> NDArray[Any]:
    """View an array's data buffer. If it has nulls, copy it with `null` in their places."""
    if len(array) == 0:
        return np.empty(0, dtype)
    stored = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))
    values = stored[array.offset :]
    if array.null_count:
        return np.where(_present(array), values, null)
    return values


def _present(array: pa.Array) -> NDArray[np.bool_]:
    """Unpack an array's validity bitmap, which has a set bit for each cell that is not null."""
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)
    first_byte, first_bit = divmod(array.offset, 8)
    last_byte = (array.offset + len(array)) // 8
    bits = np.unpackbits(bitmap[first_byte : last_byte + 1], bitorder="little")
    return bits[first_bit : first_bit + len(array)].view(bool)
