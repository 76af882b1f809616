"""The grammar of a date or time in a cell. Its value is days since 1970-01-01, in UTC where a zone is given."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.numerals import Reading
from kaiki.data.spelling import tidy

DATE_ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: str(i) for i, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "r": 2018, "h": 1988, "s": 1925}
_HALVES = {"午前": "am", "午後": "pm"}

_WEEKDAY = re.compile(rf"^(?:{_WEEKDAYS})[a-z]*,? | ?\([月火水木金土日]\)")
_ERA_YEAR = re.compile(rf"^({'|'.join(_ERAS)}) ?(\d\d?|元)(?=[年./])")
_JAPANESE_HALF = re.compile(r" ?(午前|午後) ?([\d:時分秒]+)")
_CLOCK = re.compile(
    r"(?:^|,? |(?<=\d)t|(?<=[日)]))(\d\d?)[:時](\d\d?)分?(?::?(\d\d)(?:[.,](\d{1,9}))?秒?)?"
    r" ?([ap]m)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(\d\d):?(\d\d)?)?$"
)
_DAY_NUMBER = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_FIXED_ORDER = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>\d{4})(?:-(?=\d\d)|/)(?P<m>\d\d?)",
        r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
        r"(?P<y>\d{4}) ?[年년] ?(?P<m>\d\d?) ?[月월](?: ?(?P<d>\d\d?) ?[日일])?",
        rf"{_DAY_NUMBER}[-/. ]{{0,2}}(?P<m>[a-z]+)[-/., ]{{0,2}}(?P<y>\d{{4}}|\d\d)",
        rf"(?P<m>[a-z]+)[-/. ]{{1,2}}(?:{_DAY_NUMBER}[-/, ]{{1,2}})?(?P<y>\d{{4}})",
    )
]
_ANY_ORDER = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
# How every date begins that begins with a letter.
WORDED_DATE = "|".join([*(name for name in _MONTHS if len(name) == 3), _WEEKDAYS, _ERA_YEAR.pattern, *_HALVES])
_FINER = re.compile(r":\d\d[.,]\d{3}(\d*[1-9])")
_LIKE_A_VERSION = re.compile(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d|[rhs][\d./]+")


def read_date(cell: object) -> Reading | None:
    """The date in a cell, under each order of day, month and year that allows it. None if there is no date."""
    if isinstance(cell, str):
        return _parse(tidy(cell).lower()) if len(cell) < 100 else None
    cell = getattr(cell, "start_time", cell)  # of a pandas period
    if isinstance(cell, np.datetime64):
        days = float(as_days(np.array([cell]))[0])
    elif isinstance(cell, time):
        local = datetime.combine(_EPOCH, cell, None) - _EPOCH
        days = (local - (cell.utcoffset() or timedelta())) / _DAY
    elif isinstance(cell, datetime):
        days = (cell - (_EPOCH if cell.utcoffset() is None else _EPOCH.replace(tzinfo=UTC))) / _DAY
    elif isinstance(cell, date):
        days = (cell - _EPOCH.date()).days
    else:
        return None
    zoned = isinstance(cell, time | datetime) and cell.utcoffset() is not None
    return Reading(dict.fromkeys(DATE_ORDERS, days), zoned=zoned)


def as_days(moments: NDArray[Any]) -> NDArray[np.float64]:
    """An array of datetime64 as days. Like Python's own times, it counts nothing finer than a microsecond."""
    unit = np.datetime_data(moments.dtype)[0]
    unit = "D" if unit in ("Y", "M", "W", "generic") else "us" if unit in ("ns", "ps", "fs", "as") else unit
    days: NDArray[np.float64] = moments.astype(f"M8[{unit}]").view(f"m8[{unit}]") / np.timedelta64(1, "D")
    return days


def as_iso(days: float, text: str = "") -> str:
    """One spelling for equal dates. Digits past the millisecond, which days cannot hold, come from the cell's text."""
    finer = found[1] if (found := _FINER.search(text)) else ""
    milliseconds = min(max(days, -1e11), 1e11) * 86_400_000 - float(f"0.{finer}")  # within NumPy's range
    moment = str(np.datetime64(round(milliseconds), "ms")) + finer
    return moment.removesuffix(".000").removesuffix("T00:00:00").removeprefix("1970-01-01T").replace("T", " ")


def _parse(text: str) -> Reading | None:
    if "午" in text:
        text = _JAPANESE_HALF.sub(lambda m: f" {m[2]}{_HALVES[m[1]]}", text).lstrip()
    text = text.replace("jst", "+09")  # most other zones share their letters with another
    clock = _CLOCK.search(text) if ":" in text or "時" in text else None
    midnights = _midnights((text[: clock.start()] or "1970-01-01") if clock else text)
    since = _since_midnight(clock.groups("0")) if clock else timedelta()
    if not midnights or since is None:
        return None
    days = {order: (midnight + since) / _DAY for order, midnight in midnights.items()}
    if clock:
        return Reading(days, zoned=bool(clock["utc"] or clock["sign"]))
    return Reading(days, doubtful=_LIKE_A_VERSION.fullmatch(text) is not None)


@lru_cache(maxsize=1024)  # a column of times repeats its days
def _midnights(text: str) -> dict[str, timedelta]:
    text = _ERA_YEAR.sub(lambda m: str(_ERAS[m[1]] + int(m[2].replace("元", "1"))), _WEEKDAY.sub("", text))
    midnights = {}
    for order, (year, month, day) in _fields(text).items():
        # Two-digit years follow POSIX: 69 is 1969 and 68 is 2068.
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        with suppress(ValueError):
            midnights[order] = datetime(century + int(year), int(_MONTHS.get(month, month)), int(day)) - _EPOCH
    return midnights


def _fields(text: str) -> dict[str, tuple[str, str, str]]:
    """Year, month and day under each order."""
    for pattern in _FIXED_ORDER:
        if match := pattern.fullmatch(text):
            return dict.fromkeys(DATE_ORDERS, (match["y"], match["m"], match.groupdict().get("d") or "1"))
    if match := _ANY_ORDER.fullmatch(text):
        a, _, b, c = match.groups()
        return {"dmy": (c, b, a), "mdy": (c, a, b)} | ({"ymd": (a, b, c)} if len(a) == len(c) else {})
    return {}


@lru_cache(maxsize=2048)
def _since_midnight(clock: tuple[str, ...]) -> timedelta | None:
    hours, minutes, seconds, fraction, half, _, sign, zone_hours, zone_minutes = clock
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "pm")
    if int(hours) > 24 or int(minutes) > 59 or int(seconds) > 60:
        return None
    local = timedelta(0, int(seconds), int(fraction.ljust(6, "0")[:6]), minutes=int(minutes), hours=hour)
    zone = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    return local + zone if sign == "-" else local - zone
