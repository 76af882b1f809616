"""How a column is written: what its cells have shown so far, in all its files, and what a model remembers of it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from kaiki.data.dates import DATE_ORDERS
from kaiki.data.numerals import DECIMAL_MARKS, is_sign, read_number
from kaiki.data.spelling import loose, tidy
from kaiki.errors import DataError, quoted

# By column, with the keys that docs/saved-format.md lists. RESPELLED stands before each text that was read as a value.
Conventions: TypeAlias = Mapping[str, Mapping[str, str]]
RESPELLED, NA_IS_LABEL = "=", {"NA": "label"}
# The units of a column of times. Those with a zone are converted to UTC, and others cannot be.
ZONED, ZONELESS = ZONES = ("utc", "none")
ONE_CODE_OR_TWO = "Spell them alike if they are one category, or add a letter to the codes if they are two."
_CODE = re.compile(r"(\d+(?:[.,]\d+)??)(?:[.,]0+)?")


@dataclass
class Convention:
    """The ways to read a column that its cells have not yet ruled out: decimal marks, or orders of a date."""

    allowed: Sequence[str]
    because: str = ""  # the cell or option that ruled out the others
    remembered: str | None = None  # the way of the table that was fitted

    @property
    def settled(self) -> str | None:
        return self.allowed[0] if len(self.allowed) == 1 else None

    def narrow(self, ways: Sequence[str], because: str) -> list[str]:
        """Rule out all other ways, and give those that are left. If none would be, nothing changes."""
        allowed = [way for way in self.allowed if way in ways]
        if 0 < len(allowed) < len(self.allowed):
            self.allowed, self.because = allowed, because
        return allowed


@dataclass
class Style:
    decimals: Convention
    orders: Convention
    sign: str = ""  # the unit: percent or a currency, or for times one of ZONES
    bare: bool = False  # whether numbers without a sign have been passed on, which may have been fractions
    untidy: bool = False  # whether any number needed more than the plain cast
    spellings: dict[str, str] = field(default_factory=dict)  # how each label that is a number was first typed
    respelled: dict[str, str] = field(default_factory=dict)  # the label of each text that is not its own label

    def to_dict(self, usual_mark: str | None) -> dict[str, str]:
        """What a later table may need. Plain numbers with the `usual_mark` say nothing about other tables."""
        mark = self.decimals.settled if self.untidy or self.decimals.settled != usual_mark else None
        order = self.orders.settled or self.orders.remembered
        unit = "zone" if self.sign in ZONES else "sign"
        found = {"decimal": mark or self.decimals.remembered, unit: self.sign, "dates": order}
        found |= {RESPELLED + digits: label for label, digits in self.spellings.items()}
        found |= {RESPELLED + text: label for text, label in self.respelled.items()}
        return {key: value for key, value in found.items() if value}


def code_digits(text: str) -> str | None:
    """Of a label that is a number. Any program that holds 4 as a float may write 4.0, so those zeros do not count."""
    code = _CODE.fullmatch(tidy(text))
    return code[1] if code else None


def are_twins(digits: str, other: str) -> bool:
    """1.1 and 1.10, or 7 and 007, are equal as numbers but differ as codes."""
    return digits != other and digits.strip("0") == other.strip("0")


def joined_conventions(*tables: Conventions) -> Conventions:
    """Where they differ, a later table's hold. Codes that one fit on all the tables would refuse are refused."""
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table[name] for table in tables if name in table]
        if {part.get("zone") for part in parts}.issuperset(ZONES):
            raise DataError(
                f"Column {quoted(name)} has times with a zone in one model, and without one in "
                "another. Give a zone to all of them or to none, and fit again."
            )
        joined[name] = {key: value for part in parts for key, value in part.items()}
        first: dict[str, str] = {}
        for key, label in joined[name].items() if len(parts) > 1 else ():
            digits = code_digits(key[1:]) if key.startswith(RESPELLED) else None
            if digits and are_twins(twin := first.setdefault(label, digits), digits):
                same = f"{quoted(digits)} is the same number as {quoted(twin)} in earlier rows"
                raise DataError(f"Column {quoted(name)}: {same}. {ONE_CODE_OR_TWO}")
    return joined


@dataclass(frozen=True)
class Rules:
    """The user's options for cells, and what all the files of one table must share."""

    na: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    keep_na: bool = False
    conventions: object = None  # a model's, as its file gave them
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    certain: bool = False  # whether a workbook is refused if several of its sheets might be the table
    totals: str | None = None  # as in `File`

    def note(self, *notes: str) -> None:
        self.notes.update(dict.fromkeys(notes))

    @cached_property
    def na_numbers(self) -> list[float]:
        """The marks that are numbers, so that --na -999 also covers -999.0 and typed columns."""
        numbers = filter(None, map(read_number, self.na))
        return [float(n.values.get(self.decimal or ".", "nan")) for n in numbers if not n.unit]

    def remembered(self, name: str) -> Mapping[str, str]:
        return self._remembered.get(name) or self._remembered.get(loose(name), {}) if self._remembered else {}

    def style(self, name: str) -> Style:
        """A column's style before any of its cells are read."""
        known = self.remembered(name)
        marks = Convention([self.decimal] if self.decimal else DECIMAL_MARKS, f'--decimal "{self.decimal}"')
        orders = Convention([self.dates] if self.dates else DATE_ORDERS, f"--dates {self.dates}")
        marks.remembered, orders.remembered = known.get("decimal"), known.get("dates")
        unit = known.get("sign") or known.get("zone", "")
        return Style(marks, orders, unit, bare=self.conventions is not None)

    @cached_property
    def _remembered(self) -> dict[str, dict[str, str]]:
        """By exact and by loose name. Whatever a damaged model file may hold instead is ignored."""
        columns = self.conventions.items() if isinstance(self.conventions, Mapping) else ()
        exact = {
            str(name): {key: value for key, value in known.items() if _is_valid(key, value)}
            for name, known in columns
            if isinstance(known, Mapping)
        }
        return {loose(name): known for name, known in exact.items()} | exact


def _is_valid(key: object, value: object) -> bool:
    if not isinstance(value, str):
        return False
    allowed = {
        "decimal": DECIMAL_MARKS,
        "apart": DECIMAL_MARKS,
        "dates": DATE_ORDERS,
        "zone": ZONES,
        "NA": NA_IS_LABEL.values(),
    }
    return is_sign(value) if key == "sign" else value in allowed.get(str(key), ())
