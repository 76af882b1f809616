"""The grammar of a date or time in a cell. Its value is days since 1970-01-01, in UTC if zoned."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.grammar.numbers import ERAS, ParsedCell, year_of_era
from kaiki.data.spelling import tidy
from kaiki.numerics.threads import map_threads, split_into_chunks

DATE_ORDERS = ("dmy", "mdy", "ymd")
SECONDS_PER_DAY = 86_400

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_LONGEST_DATE = 100  # characters
_FARTHEST_DAY = 1e11  # that NumPy can count in milliseconds
_NAT = -(2**63)  # the ticks of a missing datetime64
_LEAST_THREAD_ROWS = 2**16
_FIRST_YEAR_OF_1900S = 69  # as in POSIX: 69 is 1969, and 68 is 2068

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name[:3], name[:4], name)
}
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_ERAS = ERAS | {"r": ERAS["令和"], "h": ERAS["平成"], "s": ERAS["昭和"]}
_HALVES = {"午前": "am", "午後": "pm"}

_WEEKDAY = re.compile(rf"^(?:{_WEEKDAYS})[a-z]*,? | ?\([月火水木金土日]\)")
_ERA_YEAR = re.compile(rf"^({'|'.join(_ERAS)}) ?(\d\d?|元)(?=[年./])")
_JAPANESE_HALF = re.compile(r" ?(午前|午後) ?([\d:時分秒]+)")
_CLOCK = re.compile(
    r"(?:^|,? |(?<=\d)t|(?<=[日)]))(\d\d?)[:時](\d\d?)分?(?::?(\d\d)(?:[.,](\d{1,9}))?秒?)?"
    r" ?([ap]m)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(\d\d):?(\d\d)?)?$"
)
_ZONE = re.compile(r"([+-])(\d\d):?(\d\d)?$")
# As spreadsheets write it, 36:00:00, or as pandas and Python do, 1 days 12:00:00.
_DURATION = re.compile(
    r"(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?", re.ASCII
)
_NO_YEAR = re.compile(r"\d\d? ?[月월] ?\d\d? ?[日일](?: ?\(.\))?(?: ?\d\d?[:時][\d:分秒]*)?")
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
WORDED_DATE = "|".join(
    [*(name for name in _MONTHS if len(name) == 3), _WEEKDAYS, _ERA_YEAR.pattern, *_HALVES]
)
_FINER = re.compile(r":\d\d[.,]\d{3}(\d*[1-9])")
_LIKE_A_VERSION = re.compile(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d|[rhs][\d./]+")


def read_date(cell: object) -> ParsedCell | None:
    """Parse a cell under each order of day, month and year. None if it holds no date or time."""
    if isinstance(cell, str):
        if len(cell) >= _LONGEST_DATE:
            return None
        text = tidy(cell).lower()
        return _parse_moment(text) or _parse_duration(text)
    cell = getattr(cell, "start_time", cell)  # of a pandas period
    zoned = isinstance(cell, time | datetime) and cell.utcoffset() is not None
    if isinstance(cell, np.datetime64):
        days = float(as_days(np.array([cell]))[0])
    elif isinstance(cell, time):
        local = datetime.combine(_EPOCH, cell, None) - _EPOCH
        days = (local - (cell.utcoffset() or timedelta())) / _DAY
    elif isinstance(cell, datetime):
        days = (cell - _EPOCH.replace(tzinfo=UTC if zoned else None)) / _DAY
    elif isinstance(cell, date):
        days = (cell - _EPOCH.date()).days
    else:
        return None
    return ParsedCell(dict.fromkeys(DATE_ORDERS, days), zoned=zoned)


def lacks_year(cell: object) -> bool:
    """Whether a cell is surely a day of a month, such as 4月1日, but of no year."""
    return isinstance(cell, str) and not cell.isascii() and bool(_NO_YEAR.fullmatch(tidy(cell)))


def as_days(moments: NDArray[Any]) -> NDArray[np.float64]:
    """Convert an array of datetime64. As in Python, nothing finer than a microsecond counts."""
    unit = np.datetime_data(moments.dtype)[0]
    if unit in ("Y", "M", "W", "generic"):
        unit = "D"
    elif unit in ("ns", "ps", "fs", "as"):
        unit = "us"
    moments = moments.astype(f"M8[{unit}]", copy=False)
    ticks = moments.view(np.int64)  # which divide several times faster than durations do
    ticks_per_day = np.timedelta64(1, "D") / np.ones((), f"m8[{unit}]")
    days = np.empty(len(ticks))

    def convert(span: slice) -> None:
        for chunk in split_into_chunks(span, width=2):
            np.divide(ticks[chunk], ticks_per_day, out=days[chunk])
            if ticks[chunk].min(initial=0) == _NAT:
                days[chunk][ticks[chunk] == _NAT] = np.nan

    map_threads(convert, len(ticks), _LEAST_THREAD_ROWS)
    return days


def as_moments(days: NDArray[Any]) -> NDArray[Any]:
    """Convert days to datetime64, to the nearest millisecond. NaN gives NaT."""
    milliseconds = np.rint(np.clip(days, -_FARTHEST_DAY, _FARTHEST_DAY) * (SECONDS_PER_DAY * 1000))
    moments: NDArray[Any] = milliseconds.astype("M8[ms]")
    return moments


def utc_offset(cell: object) -> int:
    """Give how many seconds a time's zone is ahead of UTC. The end of its text is enough."""
    if isinstance(cell, time | datetime) and cell == cell:  # which pandas' NaT is not
        return int((cell.utcoffset() or timedelta()).total_seconds())
    zone = _ZONE.search(tidy(str(cell)).lower().replace("jst", "+09"))
    if zone is None:
        return 0
    sign, hours, minutes = zone.groups("0")
    return int(sign + hours) * 3600 + int(sign + minutes) * 60


def as_iso(days: float, text: str = "") -> str:
    """Spell equal dates alike. Digits past the millisecond come from the cell's `text`."""
    found = _FINER.search(text)
    finer = found[1] if found else ""
    days = min(max(days, -_FARTHEST_DAY), _FARTHEST_DAY)
    milliseconds = days * (SECONDS_PER_DAY * 1000) - float(f"0.{finer}")
    moment = str(np.datetime64(round(milliseconds), "ms")) + finer
    moment = moment.removesuffix(".000").removesuffix("T00:00:00")
    return moment.removeprefix("1970-01-01T").replace("T", " ")


def _parse_moment(text: str) -> ParsedCell | None:
    if "午" in text:
        text = _JAPANESE_HALF.sub(lambda half: f" {half[2]}{_HALVES[half[1]]}", text).lstrip()
    text = text.replace("jst", "+09")  # most other zones share their letters with another
    clock = _CLOCK.search(text) if ":" in text or "時" in text else None
    if clock is None:
        days = {order: midnight / _DAY for order, midnight in _parse_day(text).items()}
        return ParsedCell(days, doubtful=bool(_LIKE_A_VERSION.fullmatch(text))) if days else None

    midnights = _parse_day(text[: clock.start()] or "1970-01-01")
    since_midnight = _parse_clock(clock.groups("0"))
    if not midnights or since_midnight is None:
        return None
    days = {order: (midnight + since_midnight) / _DAY for order, midnight in midnights.items()}
    return ParsedCell(days, zoned=bool(clock["utc"] or clock["sign"]))


def _parse_duration(text: str) -> ParsedCell | None:
    """Without its seconds, 36:15 could also be minutes and seconds, or a ratio."""
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, seconds, fraction = match.groups("0")
    span = timedelta(days=int(days)) + _as_timedelta(int(hours), minutes, seconds, fraction)
    values = dict.fromkeys(DATE_ORDERS, span / _DAY)
    return ParsedCell(values, doubtful=match[4] is None, elapsed=True)


@lru_cache(maxsize=1024)  # a column of times repeats its days
def _parse_day(text: str) -> dict[str, timedelta]:
    """Give the time from the epoch to a day's start, under each order that makes it a date."""
    text = _WEEKDAY.sub("", text)
    text = _ERA_YEAR.sub(lambda era: str(year_of_era(_ERAS[era[1]], era[2])), text)
    midnights = {}
    for order, (year, month, day) in _split_day(text).items():
        with suppress(ValueError):
            midnight = datetime(_full_year(year), int(_MONTHS.get(month, month)), int(day))
            midnights[order] = midnight - _EPOCH
    return midnights


def _full_year(digits: str) -> int:
    year = int(digits)
    if len(digits) == 4:
        return year
    return year + (1900 if year >= _FIRST_YEAR_OF_1900S else 2000)


def _split_day(text: str) -> dict[str, tuple[str, str, str]]:
    """Give the year, month and day under each order."""
    for pattern in _FIXED_ORDER:
        if match := pattern.fullmatch(text):
            day = match.groupdict().get("d") or "1"
            return dict.fromkeys(DATE_ORDERS, (match["y"], match["m"], day))
    match = _ANY_ORDER.fullmatch(text)
    if match is None:
        return {}
    first, _, second, third = match.groups()
    orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    if len(first) == len(third):
        orders["ymd"] = (first, second, third)
    return orders


@lru_cache(maxsize=2048)
def _parse_clock(groups: tuple[str, ...]) -> timedelta | None:
    """Give the time since midnight in UTC, from the groups of `_CLOCK`. An absent group is "0"."""
    hours, minutes, seconds, fraction, half, _, sign, zone_hours, zone_minutes = groups
    hour = int(hours)
    if hour > 24 or int(minutes) > 59 or int(seconds) > 60:
        return None
    if half != "0":
        hour = hour % 12 + (12 if half == "pm" else 0)
    local = _as_timedelta(hour, minutes, seconds, fraction)
    zone = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    return local + zone if sign == "-" else local - zone


def _as_timedelta(hours: int, minutes: str, seconds: str, fraction: str) -> timedelta:
    microseconds = int(fraction.ljust(6, "0")[:6])
    return timedelta(
        hours=hours, minutes=int(minutes), seconds=int(seconds), microseconds=microseconds
    )
