"""Times past midnight in a sheet's column of times.

A sheet holds 25:00 as the number 1.04. By its format and the kind of workbook, that arrives as a
date just after the workbook's day zero, as a duration, or as text.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

_MIDNIGHT = datetime(1970, 1, 1)  # from which a time of day counts
_ODS_TIME = re.compile(r"PT(\d{2,6})H(\d\d)M(\d\d(?:\.\d+)?)S")
# How long after day zero a date is still a time. With no time of day in the column to show that it
# holds times, a later one is more likely a real date.
_LONGEST_BESIDE_TIMES = timedelta(days=1000)
_LONGEST_ALONE = timedelta(days=7)


def mend_times(cells: Sequence[Any]) -> Sequence[Any]:
    """A column with its times past midnight as moments of 1970-01-02 and later days."""
    kinds = set(map(type, cells))
    if str in kinds and any(type(cell) is str and cell.startswith("PT") for cell in cells):
        return [_read_ods_time(cell) for cell in cells]
    if time not in kinds and datetime not in kinds:
        return cells
    longest = _LONGEST_BESIDE_TIMES if time in kinds else _LONGEST_ALONE
    dates = (cell for cell in cells if isinstance(cell, date))
    if not all(timedelta() <= _since_day_zero(cell) < longest for cell in dates):
        return cells
    return [_as_moment(cell) for cell in cells]


def _since_day_zero(cell: date) -> timedelta:
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if moment.year >= 1904:  # the other of Excel's two date systems
        return moment - datetime(1904, 1, 1)
    if moment >= datetime(1900, 3, 1):  # Excel counts a 29 February 1900, which never was
        return moment - datetime(1899, 12, 30)
    return moment - datetime(1899, 12, 31)


def _as_moment(cell: Any) -> Any:
    if isinstance(cell, date):
        return _MIDNIGHT + _since_day_zero(cell)
    return _MIDNIGHT + cell if isinstance(cell, timedelta) else cell


def _read_ods_time(cell: Any) -> Any:
    found = _ODS_TIME.fullmatch(cell) if type(cell) is str else None
    if found is None:
        return cell
    hours, minutes, seconds = map(float, found.groups())
    return _MIDNIGHT + timedelta(hours=hours, minutes=minutes, seconds=seconds)
