"""pandas' periods as Arrow holds them: a count of months, weeks or the like since 1970."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa

from kaiki.data import arrow
from kaiki.errors import DataError, quoted

# The length of a period of each frequency, as so many of a NumPy unit.
_LENGTHS = {
    "Y": (12, "M"),
    "A": (12, "M"),
    "Q": (3, "M"),
    "M": (1, "M"),
    "W": (7, "D"),
    "D": (1, "D"),
    "h": (1, "h"),
    "min": (1, "m"),
    "s": (1, "s"),
    "ms": (1, "ms"),
    "us": (1, "us"),
    "ns": (1, "ns"),
}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# Where period 0 begins, in months or days from 1970-01-01, by where periods end. For example, the
# year 1970 that ends in January began 11 months earlier, and week 0 on Monday, 1969-12-22.
_ORIGINS = {
    **{month: offset for offset, month in enumerate(_MONTHS, start=-11)},
    **{weekday: offset for offset, weekday in enumerate(_WEEKDAYS, start=-10)},
}
# A missing period holds an arbitrary number. One as large as this would overflow as a date.
_OVERFLOWING_ORDINAL = 2.0**62


def as_dates(array: Any, field: Any) -> Any:
    """Convert periods to the moments at which they begin. Any other column is left as it is."""
    frequency = _find_frequency(field)
    if frequency is None:
        return array
    base, _, end = frequency.lstrip("0123456789").partition("-")  # such as 2Q-MAR
    if base not in _LENGTHS:
        raise DataError(
            f"Column {quoted(field.name)} holds periods of {quoted(frequency)}. "
            "Convert it to dates."
        )
    length, unit = _LENGTHS[base]

    periods = arrow.whole(array).cast(pa.int64())
    validity, data = periods.buffers()
    ordinals = np.frombuffer(data or b"", np.int64, periods.offset + len(periods))
    is_in_range = np.abs(ordinals.astype(np.float64)) < _OVERFLOWING_ORDINAL
    ordinals = np.where(is_in_range, ordinals, 0)

    starts = ordinals * length + _ORIGINS.get(end, 0)
    moments = starts.view(f"M8[{unit}]").astype("M8[us]")
    buffers = [validity, pa.py_buffer(moments.view(np.int64))]
    return pa.Array.from_buffers(pa.timestamp("us"), len(periods), buffers, offset=periods.offset)


def _find_frequency(field: Any) -> str | None:
    """None unless a column holds periods. They have a type only once pandas has registered one."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"pandas.period":
        return None
    found = re.search(rb'"freq": ?"([\w-]+)"', metadata.get(b"ARROW:extension:metadata", b""))
    return found[1].decode() if found else "unknown"
