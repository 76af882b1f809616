"""When two pieces of text mean the same: labels, column names and marks for a missing cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Sequence
from decimal import Decimal

import numpy as np

from kaiki.errors import DataError, listed, printable, quoted

# As they are usually spelled, for the plain cast. Tidying accepts them in any letter case.
MISSING_MARKS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "null",
    "NULL",
    "?",
    "-",
    ".",
    "#N/A",
    "<NA>",
    "NaT",
    "–",
    "—",
    "−",
)

_MISSING = frozenset(mark.casefold() for mark in MISSING_MARKS) | {"-nan", "+nan"}
_WIDTH_VARIANTS = re.compile("[\uff00-\uffef\u00a0\u2000-\u200a\u202f\u3000]+")
# These are invisible, and get copied along with numbers.
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u061c\u202a\u202c]")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_NOT_SUPERSCRIPT = re.compile(f"[^{_SUPERSCRIPTS}]+")  # x² and x2 are different names
_POWER = re.compile(f"(.+?)([{_SUPERSCRIPTS}]+)")
_COMMENT_MARK = re.compile(r"^#( |(?=[^\W\d]))")
_LONGEST_COMPARED = 100  # letters of a name, since the search for a near one is quadratic
_PADDING = " \t\r\n\v\f\0\x1a\u200b\ufeff"


def tidy(text: str) -> str:
    """Remove surrounding spaces, and bring text to one Unicode form and one width.

    Full NFKC would go too far: it makes 10² the number 102.
    """
    if not text.isascii():
        text = _DIRECTION_MARKS.sub("", text)
        text = _WIDTH_VARIANTS.sub(_to_nfkc, text)
        text = unicodedata.normalize("NFC", text)
    return text.strip(_PADDING)


def as_text(cell: object) -> str:
    """`str`, which by itself refuses a whole number of more than 4,300 digits."""
    return str(Decimal(cell) if type(cell) is int else cell)


def is_blank(cell: object) -> bool:
    """Whether a cell holds nothing: spaces, None, NaN, NaT or pandas' NA."""
    if isinstance(cell, str):
        return not tidy(cell)
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not isinstance(cell, np.ndarray) and bool(cell != cell)


def is_blank_row(row: Iterable[object]) -> bool:
    return all(map(is_blank, row))


def is_missing(cell: object, na: Collection[str] = ()) -> bool:
    """Whether a cell among numbers or dates is blank, one of the usual marks, or one of `na`."""
    if na and tidy(as_text(cell)) in na:
        return True
    return tidy(cell).casefold() in _MISSING if isinstance(cell, str) else is_blank(cell)


def loose(name: str) -> str:
    """Remove letter case, Unicode form, stray spaces and the # of a commented header."""
    plain = tidy(name)
    if not plain.isascii():
        plain = _NOT_SUPERSCRIPT.sub(_to_nfkc, plain)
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


def find_positions(names: Sequence[str], wanted: Collection[str]) -> list[int]:
    """Give the positions of all the names that some `wanted` names could mean."""
    exact = set(wanted)
    if exact.issubset(names):
        return [position for position, name in enumerate(names) if name in exact]
    keys = set(map(loose, wanted))
    return [position for position, name in enumerate(names) if loose(name) in keys]


class NameIndex:
    """Finds the column or sheet that a name means. An exact match wins over a loose one.

    `advice` ends the message about a name that is not found.
    """

    def __init__(
        self, names: Sequence[str], owner: str, *, noun: str = "column", advice: str = ""
    ) -> None:
        self._names = names
        self._owner = owner
        self._noun = noun
        self._advice = advice
        self._exact = _group_positions(names)
        self._loose: dict[str, list[int]] = {}

    def position(self, name: str) -> int:
        found = self._exact.get(name)
        if found is None:
            self._loose = self._loose or _group_positions([loose(each) for each in self._names])
            found = self._loose.get(loose(name), [])
        if len(found) == 1:
            return found[0]
        sought = f"{self._noun} {quoted(name)}"
        if not found:
            message = f"{self._owner} has no {sought}. {self._suggest(name)} {self._advice}"
            raise DataError(message.rstrip())
        which = " and ".join(f"{quoted(self._names[i])} ({self._noun} {i + 1})" for i in found[:3])
        raise DataError(f"{self._owner} has more than one {sought}: {which}. Rename one of them.")

    def _suggest(self, name: str) -> str:
        import difflib

        power = _POWER.fullmatch(name[:_LONGEST_COMPARED])
        if power and self._noun == "column" and loose(power[1]) in self._loose:
            exponent = unicodedata.normalize("NFKC", power[2]).replace("−", "-")
            return f"For a power, write {printable(power[1])}^{exponent}."
        keys = [key for key in self._loose if len(key) <= 2 * _LONGEST_COMPARED]
        close = difflib.get_close_matches(loose(name)[:_LONGEST_COMPARED], keys)
        if close:
            nearest = (quoted(self._names[self._loose[key][0]]) for key in close)
            return f"Did you mean {' or '.join(nearest)}?"
        return f"Its {self._noun}s are {listed(self._names)}."


def _to_nfkc(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0])


def _group_positions(names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions
