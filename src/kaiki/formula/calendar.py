"""The parts of a date: its year, quarter, month, weekday and hour."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.numerics.arrays import Ints

# The levels of each part that is a category, in calendar order.
LEVELS: Mapping[str, tuple[str, ...]] = {
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
_IN_FULL = (
    "january february march april may june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday"
)
FULL_NAMES = {name[:3].title(): name for name in _IN_FULL.split()}
# The number that each part's first level is in arithmetic. Monday is 1, as in ISO 8601.
FIRST_NUMBER = {"quarter": 1, "month": 1, "weekday": 1, "hour": 0}

MISSING = np.iinfo(np.int32).min

_NAT = np.iinfo(np.int64).min  # how NumPy stores a missing time
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0 here


def _months_since_epoch(days: Ints) -> Ints:
    return days.view("M8[D]").astype("M8[M]").view(np.int64)


# Each part's unit of time, and its number from a count of those units since 1970-01-01.
_RULES: Mapping[str, tuple[str, Callable[[Ints], Ints]]] = {
    "year": ("D", lambda days: 1970 + _months_since_epoch(days) // 12),
    "quarter": ("D", lambda days: 1 + _months_since_epoch(days) % 12 // 3),
    "month": ("D", lambda days: 1 + _months_since_epoch(days) % 12),
    "weekday": ("D", lambda days: 1 + (days + _EPOCH_WEEKDAY) % 7),
    "hour": ("h", lambda hours: hours % 24),
}
PARTS = tuple(_RULES)


def calendar_part(part: str, clock: NDArray[Any]) -> NDArray[Any]:
    """Return one part of an array of datetime64, as whole numbers. NaT gives `MISSING`."""
    ticks = clock.view(np.int64)
    if ticks.min(initial=0) == _NAT:
        is_missing = ticks == _NAT
        known = np.where(is_missing, 0, ticks).view(clock.dtype)
        return np.where(is_missing, MISSING, calendar_part(part, known))

    unit, rule = _RULES[part]
    counts = _count_whole_units(clock, unit)
    if len(counts) == 0:
        return counts
    first = int(counts.min())
    last = int(counts.max())
    if last - first >= len(counts):
        return rule(counts)
    # Times share their days, so the calendar is worked out once for each day.
    by_count = rule(np.arange(first, last + 1)).astype(np.int32)
    return by_count.take(counts - first, mode="wrap")  # quicker than a check of the bounds


def _count_whole_units(clock: NDArray[Any], unit: str) -> Ints:
    """Dividing integers is several times faster than NumPy's conversion between units."""
    own_unit, _ = np.datetime_data(clock.dtype)
    if own_unit not in ("s", "ms", "us", "ns"):
        return clock.astype(f"M8[{unit}]").view(np.int64)
    ticks = int(np.timedelta64(1, unit) // np.timedelta64(1, own_unit))  # type: ignore[call-overload]
    return clock.view(np.int64) // ticks
