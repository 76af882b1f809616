"""When two pieces of text mean the same: labels, column names and marks for a missing cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from kaiki.errors import DataError, listed, printable, quoted

# As they are usually spelled, for the plain cast. Tidying accepts them in any letter case.
MISSING_MARKS = ("", "NA", "N/A", "n/a", "NaN", "null", "NULL", "?", "-", ".", "#N/A", "<NA>", "NaT", "–", "—", "−")

_MISSING = frozenset(mark.casefold() for mark in MISSING_MARKS) | {"-nan", "+nan"}
_WIDTH_VARIANTS = re.compile("[\uff00-\uffef\u00a0\u2000-\u200a\u202f\u3000]+")
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u061c\u202a\u202c]")  # invisible, and copied along with numbers
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_NOT_SUPERSCRIPT = re.compile(f"[^{_SUPERSCRIPTS}]+")  # x² and x2 are different names
_POWER = re.compile(f"(.+?)([{_SUPERSCRIPTS}]+)")
_COMMENT_MARK = re.compile(r"^#( |(?=[^\W\d]))")
_PADDING = " \t\r\n\v\f\0\x1a\u200b\ufeff"


def tidy(text: str) -> str:
    """Text without surrounding spaces, in one Unicode form and one width.

    Full NFKC would go too far: it makes 10² the number 102.
    """
    if not text.isascii():
        text = _DIRECTION_MARKS.sub("", text)
        text = unicodedata.normalize("NFC", _WIDTH_VARIANTS.sub(lambda m: unicodedata.normalize("NFKC", m[0]), text))
    return text.strip(_PADDING)


def as_text(cell: object) -> str:
    """`str`, which by itself refuses a whole number of more than 4,300 digits."""
    return str(Decimal(cell) if type(cell) is int else cell)


def is_blank(cell: Any) -> bool:
    """Whether a cell holds nothing: spaces, None, NaN, NaT or pandas' NA."""
    if isinstance(cell, str):
        return not tidy(cell)
    return cell is None or type(cell).__name__ == "NAType" or (not isinstance(cell, np.ndarray) and bool(cell != cell))


def is_missing(cell: Any, na: Collection[str] = ()) -> bool:
    """Whether a cell in a column of numbers or dates is blank, or one of the usual marks or the user's own."""
    if na and tidy(as_text(cell)) in na:
        return True
    return tidy(cell).casefold() in _MISSING if isinstance(cell, str) else is_blank(cell)


def loose(name: str) -> str:
    """What is left of a name without letter case, Unicode form, stray spaces and the # of a commented header."""
    plain = tidy(name)
    if not plain.isascii():
        plain = _NOT_SUPERSCRIPT.sub(lambda run: unicodedata.normalize("NFKC", run[0]), plain)
    plain = " ".join(plain.casefold().split())
    return _COMMENT_MARK.sub("", plain) if plain.startswith("#") else plain


def free_name(name: str, taken: Container[str]) -> str:
    """The name, with underscores until it is not taken."""
    while name in taken:
        name += "_"
    return name


def free_names(names: Iterable[str], added: Iterable[str]) -> list[str]:
    """Some names, then further ones that are made free."""
    every = list(names)
    taken = set(every)
    for name in added:
        every.append(free_name(name, taken))
        taken.add(every[-1])
    return every


class Names:
    """Finds the column or sheet that a name means. An exact match wins over a loose one."""

    def __init__(self, names: Sequence[str], owner: str, noun: str = "column") -> None:
        self._names, self._owner, self._noun = names, owner, noun
        self._exact = _positions(names)
        self._loose: dict[str, list[int]] = {}

    def index(self, name: str) -> int:
        found = self._exact.get(name)
        if found is None:
            self._loose = self._loose or _positions([loose(each) for each in self._names])
            found = self._loose.get(loose(name), [])
        if len(found) == 1:
            return found[0]
        if not found:
            raise DataError(f"{self._owner} has no {self._noun} {quoted(name)}. {self._nearest(name)}")
        which = " and ".join(f"{quoted(self._names[i])} ({self._noun} {i + 1})" for i in found[:3])
        raise DataError(f"{self._owner} has more than one {self._noun} {quoted(name)}: {which}. Rename one of them.")

    def _nearest(self, name: str) -> str:
        import difflib

        power = _POWER.fullmatch(name[:100])
        if power and self._noun == "column" and loose(power[1]) in self._loose:
            exponent = unicodedata.normalize("NFKC", power[2]).replace("−", "-")
            return f"For a power, write {printable(power[1])}^{exponent}."
        close = difflib.get_close_matches(loose(name)[:100], [key for key in self._loose if len(key) <= 200])
        if close:
            return f"Did you mean {' or '.join(quoted(self._names[self._loose[key][0]]) for key in close)}?"
        return f"Its {self._noun}s are {listed(self._names)}."


def _positions(names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(name, []).append(index)
    return positions
