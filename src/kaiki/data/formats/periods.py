"""pandas' periods as Arrow holds them: a count of months, weeks or the like since 1970."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa

from kaiki.data import arrow
from kaiki.errors import DataError, quoted

# Each frequency as so many of a NumPy unit.
_SPANS = {
    "Y": (12, "M"),
    "A": (12, "M"),
    "Q": (3, "M"),
    "M": (1, "M"),
    "W": (7, "D"),
    "D": (1, "D"),
    "min": (1, "m"),
}
_SPANS |= {unit: (1, unit) for unit in ("h", "s", "ms", "us", "ns")}
# Where period 0 begins, by the month or day on which periods end.
_STARTS = dict(
    zip(re.findall("...", "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"), range(-11, 1), strict=True)
)
_STARTS |= dict(zip(re.findall("...", "SUNMONTUEWEDTHUFRISAT"), range(-10, -3), strict=True))


def frequency(field: Any) -> str | None:
    """That of a column of periods. It has a type of its own only once pandas has registered one."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"pandas.period":
        return None
    found = re.search(rb'"freq": ?"([\w-]+)"', metadata.get(b"ARROW:extension:metadata", b""))
    return found[1].decode() if found else "unknown"


def as_dates(array: Any, field: Any) -> Any:
    """Periods as the moments at which they begin. Any other column is left as it is."""
    name = frequency(field)
    if name is None:
        return array
    base, _, end = name.lstrip("0123456789").partition("-")
    if base not in _SPANS:
        raise DataError(
            f"Column {quoted(field.name)} holds periods of {quoted(name)}. Convert it to dates."
        )
    span, unit = _SPANS[base]
    counts = arrow.whole(array).cast(pa.int64())
    ordinals = np.frombuffer(counts.buffers()[1] or b"", np.int64, counts.offset + len(counts))
    # A missing period holds an arbitrary number, which would overflow as a date.
    ordinals = np.where(np.abs(ordinals.astype(np.float64)) < 2.0**62, ordinals, 0)
    moments = (
        (ordinals * span + _STARTS.get(end, 0)).view(f"M8[{unit}]").astype("M8[us]").view(np.int64)
    )
    buffers = [counts.buffers()[0], pa.py_buffer(moments)]
    return pa.Array.from_buffers(pa.timestamp("us"), len(counts), buffers, offset=counts.offset)
