"""The grammar of a number in a cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data.spelling import tidy

DECIMAL_MARKS = (".", ",")
BOOLEANS = {"false": "0", "true": "1"}
YEAR = "a year"  # the unit of 2015年 and 平成27年度
ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925}  # the year before each Japanese era's first


class ParsedCell(NamedTuple):
    """What a cell is worth under each convention: "2.104" is {".": "2.104", ",": "2104"}."""

    # Each is something that float() takes. There is none if even the number's sign is in doubt.
    values: Mapping[str, Any]
    unit: str = ""
    doubtful: bool = False  # whether it could as well be a label, as 1.2.10 could be a version
    zoned: bool = False  # whether it is a time with a zone
    elapsed: bool = False  # whether it is a duration, such as 36:00:00

    @property
    def is_plain(self) -> bool:
        """Whether its unit, if any, is one that is simply removed."""
        return self.unit == YEAR or is_sign(self.unit)


_SIGNS = str.maketrans(dict.fromkeys("−–—‐‑▲△", "-") | {"’": "'"})
_YEAR = re.compile(rf"(?:([12][0-9]{{3}})|({'|'.join(ERAS)}) ?([0-9]{{1,2}}|元)) ?(?:年度?|년)")
_PLAIN = re.compile(r"[+-]?(?:\d+|inf|infinity)", re.IGNORECASE | re.ASCII)
_PARTS = re.compile(
    r"(?P<before>[^\d.,]{0,8})"
    r"(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)"
    r"(?P<exponent>[eE][+-]?\d{1,9})?"
    r"(?P<after>(?:[^\d.,]\D{0,11}[23]?)?)"
)
_BODY = {
    # Thousands come in threes, or in India's twos and a three, with one separator throughout.
    mark: re.compile(
        r"(?=\D?\d)"
        rf"(\d*|[1-9]\d{{0,2}}([{others}])(?:(?:\d{{3}}\2)*|(?:\d\d\2)+)\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, others in ((".", ",' "), (",", ".' "))
}
CURRENCY_CODES = frozenset({"USD", "EUR", "JPY", "GBP", "CNY", "CHF", "INR", "KRW"})
_WHOLE_AMOUNT = re.compile(r"(?<=\d)([.,])-{1,2}(?=\D*$)")  # 100,- is 100,00
_ACCOUNTING_ZERO = re.compile(r"([^\w\s%-]) *-|- *([^\w\s%-])")
# Japanese Windows saves the yen sign as the byte that is a backslash elsewhere.
_SAME_UNIT = {"円": "¥", "\\": "¥"}
_NO_DECIMAL_COMMA = ("$", "£", "¥")
_CENTS = re.compile(r"[.,]\d\d$")
_LONGEST_LABEL = 100  # digits, beyond which a number keeps its exponent


def read_number(cell: object) -> ParsedCell | None:
    """Parse the number in a cell, with any unit beside it. None if there is no number."""
    if isinstance(cell, str):
        return _parse(tidy(cell))
    if isinstance(cell, timedelta | np.timedelta64):
        exact = getattr(cell, "asm8", cell)  # pandas keeps its nanoseconds there
        cell = span_days(np.asarray(exact, "m8"))[()]
    elif isinstance(cell, int | np.bool_):
        cell = Decimal(int(cell))  # float() of a huge int raises; that of a Decimal is infinite
    elif isinstance(cell, Fraction):
        cell = cell.numerator / Decimal(cell.denominator)
    return (
        ParsedCell(dict.fromkeys(DECIMAL_MARKS, cell)) if isinstance(cell, Real | Decimal) else None
    )


def span_days(durations: NDArray[Any]) -> NDArray[np.float64]:
    """An array of timedelta64 as days. Months and years count at their mean length."""
    fixed = durations.astype("m8[s]") if durations.dtype in ("m8[M]", "m8[Y]") else durations
    days: NDArray[np.float64] = fixed / np.timedelta64(1, "D")
    return days


def is_sign(unit: str) -> bool:
    """Whether a unit is one that is simply removed: none, percent or a currency symbol."""
    if len(unit) == 1:
        return unit == "%" or unicodedata.category(unit) == "Sc"
    return not unit or unit in CURRENCY_CODES or re.fullmatch(r"[A-Z]{1,2}\$", unit) is not None


def as_label(number: object) -> str:
    """One spelling for equal numbers. Whole numbers keep every digit, so long ids stay apart."""
    exact = Decimal(str(number))
    is_whole = exact.is_finite() and exact == exact.to_integral_value()
    if is_whole and exact.adjusted() < _LONGEST_LABEL:
        return str(int(exact))
    if exact.is_infinite() or abs(exact.adjusted()) < _LONGEST_LABEL:
        return repr(float(exact))
    return str(exact).lower()


def year_of_era(era_start: int, year: str) -> int:
    return era_start + (1 if year == "元" else int(year))


def _parse(text: str) -> ParsedCell | None:
    if text.isascii():
        text = BOOLEANS.get(text.lower(), text)
    elif year := _YEAR.fullmatch(text):
        number = year[1] or str(year_of_era(ERAS[year[2]], year[3]))
        return ParsedCell(dict.fromkeys(DECIMAL_MARKS, number), YEAR)
    else:
        text = text.translate(_SIGNS)
    if _PLAIN.fullmatch(text):
        return ParsedCell({".": text, ",": text})

    parts = _PARTS.fullmatch(_undo_accounting(text))
    if parts is None:
        return None
    before, digits, exponent, after = parts.groups("")
    affixes = (
        _sign_and_unit(before.replace(" ", ""), after.replace(" ", ""))
        if before or after
        else ("", "")
    )
    if affixes is None:
        return None
    sign, unit = affixes
    if after.endswith("-") and unit not in ("", "%") and not _CENTS.search(digits):
        # The dash in ¥1,000- only closes the amount, but an accountant's is a minus.
        return ParsedCell({}, unit)

    values = {}
    for mark, pattern in _BODY.items():
        if match := pattern.fullmatch(digits):
            whole, separator, fraction = match.groups("")
            decimals = f".{fraction}" if fraction else ""
            values[mark] = sign + whole.replace(separator, "") + decimals + exponent
    if len(set(values.values())) == 2:
        if exponent:  # nobody groups thousands before one
            del values["." if "," in digits else ","]
        elif unit in _NO_DECIMAL_COMMA and "," in digits:
            del values[","]
    return ParsedCell(values, unit) if values else None


def _undo_accounting(text: str) -> str:
    """Rewrite ="100" as 100, $ - as 0$, and 100,- as 100,00."""
    if text.startswith('="') and text.endswith('"'):
        text = text[2:-1]
    if "-" not in text:
        return text
    zero = _ACCOUNTING_ZERO.fullmatch(text)
    if zero and is_sign(zero[1] or zero[2]):
        return f"0{zero[1] or zero[2]}"
    return _WHOLE_AMOUNT.sub(r"\g<1>00", text)


def _sign_and_unit(before: str, after: str) -> tuple[str, str] | None:
    """Sort out what surrounds the digits. A minus may be brackets, or stand after the number."""
    sign = "-"
    if "(" in before and ")" in after:
        before = before.replace("(", "", 1)
        after = after.replace(")", "", 1)
    elif "-" in before:
        before = before.replace("-", "", 1)
    elif after.endswith("-"):
        after = after[:-1]
    else:
        sign = ""
        before = before.replace("+", "", 1)
    unit = _SAME_UNIT.get(before + after, before + after)
    if before and (after or not is_sign(unit)):
        return None  # a word before a number makes a label, such as "Store 12"
    return sign, unit
