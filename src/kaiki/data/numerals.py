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


class Reading(NamedTuple):
    """What a cell is worth under each convention that allows it: "2.104" is {".": "2.104", ",": "2104"}."""

    values: Mapping[str, Any]  # each is something that float() takes; none, if even the number's sign is in doubt
    unit: str = ""
    doubtful: bool = False  # whether it could as well be a label, as the date 1.2.10 could be a version
    zoned: bool = False  # whether it is a time with a zone


_SIGNS = str.maketrans(dict.fromkeys("−–—‐‑▲△", "-") | {"’": "'"})
_PLAIN = re.compile(r"[+-]?(?:\d+|inf|infinity)", re.IGNORECASE | re.ASCII)
_PARTS = re.compile(r"([^\d.,]{0,8})([\d.,](?:[\d.,' ]*[\d.,])?)([eE][+-]?\d{1,9})?((?:[^\d.,]\D{0,11}[23]?)?)")
_BODY = {
    # Thousands come in threes, or in India's twos and a three, with one separator throughout.
    mark: re.compile(
        rf"(?=\D?\d)(\d*|[1-9]\d{{0,2}}([{others}])(?:(?:\d{{3}}\2)*|(?:\d\d\2)+)\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, others in ((".", ",' "), (",", ".' "))
}
_CURRENCY_CODES = frozenset({"USD", "EUR", "JPY", "GBP", "CNY", "CHF", "INR", "KRW"})
_WHOLE_AMOUNT = re.compile(r"(?<=\d)([.,])-{1,2}(?=\D*$)")  # 100,- is 100,00
_ACCOUNTING_ZERO = re.compile(r"([^\w\s%-]) *-|- *([^\w\s%-])")
# Japanese Windows saves the yen sign as the byte that is a backslash elsewhere.
_SAME_UNIT = {"円": "¥", "\\": "¥"}


def read_number(cell: object) -> Reading | None:
    """The number in a cell, with whatever unit stands beside it. None if there is no number."""
    if isinstance(cell, str):
        return _parse(tidy(cell))
    if isinstance(cell, timedelta | np.timedelta64):
        cell = span_days(np.asarray(getattr(cell, "asm8", cell), "m8"))[()]  # pandas keeps its nanoseconds there
    elif isinstance(cell, int | np.bool_):
        cell = Decimal(int(cell))  # float() of a huge int raises; that of a Decimal is infinite
    elif isinstance(cell, Fraction):
        cell = cell.numerator / Decimal(cell.denominator)
    return Reading(dict.fromkeys(DECIMAL_MARKS, cell)) if isinstance(cell, Real | Decimal) else None


def span_days(durations: NDArray[Any]) -> NDArray[np.float64]:
    """An array of timedelta64 as days. Months and years count at their mean length."""
    fixed = durations.astype("m8[s]") if durations.dtype in ("m8[M]", "m8[Y]") else durations
    days: NDArray[np.float64] = fixed / np.timedelta64(1, "D")
    return days


def is_sign(unit: str) -> bool:
    """Whether a unit is one that is simply removed: none, percent or a currency symbol."""
    if len(unit) == 1:
        return unit == "%" or unicodedata.category(unit) == "Sc"
    return not unit or unit in _CURRENCY_CODES or re.fullmatch(r"[A-Z]{1,2}\$", unit) is not None


def as_label(number: object) -> str:
    """One spelling for equal numbers. Whole numbers keep every digit, so long ids stay apart."""
    exact = Decimal(str(number))
    if exact.is_finite() and exact == exact.to_integral_value() and exact.adjusted() < 100:
        return str(int(exact))
    return repr(float(exact)) if exact.is_infinite() or abs(exact.adjusted()) < 100 else str(exact).lower()


def _parse(text: str) -> Reading | None:
    text = BOOLEANS.get(text.lower(), text) if text.isascii() else text.translate(_SIGNS)
    if _PLAIN.fullmatch(text):
        return Reading({".": text, ",": text})
    if text.startswith('="') and text.endswith('"'):  # how exports keep a spreadsheet from reformatting a cell
        text = text[2:-1]
    if "-" in text:
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        text = f"0{zero[1] or zero[2]}" if zero and is_sign(zero[1] or zero[2]) else _WHOLE_AMOUNT.sub(r"\g<1>00", text)
    parts = _PARTS.fullmatch(text)
    if parts is None:
        return None
    before, body, exponent, after = parts.groups("")
    affixes = _sign_and_unit(before.replace(" ", ""), after.replace(" ", "")) if before or after else ("", "")
    if affixes is None:
        return None
    sign, unit = affixes
    if after.endswith("-") and unit not in ("", "%") and not re.search(r"[.,]\d\d$", body):
        return Reading({}, unit)  # the dash in ¥1,000- only closes the amount, but an accountant's is a minus
    values = {}
    for mark, pattern in _BODY.items():
        if match := pattern.fullmatch(body):
            whole, separator, fraction = match.groups("")
            values[mark] = f"{sign}{whole.replace(separator, '')}{fraction and '.'}{fraction}{exponent}"
    if len(set(values.values())) == 2 and (exponent or (unit in ("$", "£", "¥") and "," in body)):
        # Nobody groups thousands before an exponent, and these currencies are not written with a decimal comma.
        mark = "," if exponent and "," in body else "."
        values = {mark: values[mark]}
    return Reading(values, unit) if values else None


def _sign_and_unit(before: str, after: str) -> tuple[str, str] | None:
    """Sort out what surrounds the digits. Accountants write a minus as brackets, or after the number."""
    sign = "-"
    if "(" in before and ")" in after:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    elif "-" in before:
        before = before.replace("-", "", 1)
    elif after.endswith("-"):
        after = after[:-1]
    else:
        sign, before = "", before.replace("+", "", 1)
    unit = _SAME_UNIT.get(before + after, before + after)
    if before and (after or not is_sign(unit)):
        return None  # a word before a number makes a label, such as "Store 12"
    return sign, unit
