"""How a column is written: what its cells have shown so far, and what a model remembers of it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from kaiki.data.file import SpellOption, python_option
from kaiki.data.grammar.dates import DATE_ORDERS
from kaiki.data.grammar.numbers import DECIMAL_MARKS, is_sign, read_number
from kaiki.data.known_labels import KnownLabels
from kaiki.data.spelling import loose, tidy
from kaiki.errors import DataError, quoted

# By column, with the keys that docs/saved-format.md lists.
Conventions: TypeAlias = Mapping[str, Mapping[str, str]]
RESPELLED = "="  # stands before each text that was read as a value
NA_IS_LABEL = {"NA": "label"}

# The units of a column of times. Those with a zone are converted to UTC, and others cannot be.
ZONED = "utc"
ZONELESS = "none"
ZONES = (ZONED, ZONELESS)

ONE_CODE_OR_TWO = (
    "Spell them alike if they are one category, or add a letter to the codes if they are two."
)
_CODE = re.compile(r"(\d+(?:[.,]\d+)??)(?:[.,]0+)?")


@dataclass
class Alternatives:
    """The decimal marks, or the orders of a date, that a column's cells have not ruled out."""

    allowed: Sequence[str]
    because: str = ""  # the cell or option that ruled out the others
    remembered: str | None = None  # the way of the table that was fitted

    @property
    def settled(self) -> str | None:
        return self.allowed[0] if len(self.allowed) == 1 else None

    def narrow(self, ways: Sequence[str], because: str) -> list[str]:
        """Rule out all other ways, and give those that are left. If none is, nothing changes."""
        allowed = [way for way in self.allowed if way in ways]
        if 0 < len(allowed) < len(self.allowed):
            self.allowed = allowed
            self.because = because
        return allowed


@dataclass(kw_only=True)
class ColumnStyle:
    """What one column's cells have shown, in all the files of its table."""

    decimals: Alternatives
    orders: Alternatives
    sign: str = ""  # the unit: percent or a currency, or for times one of ZONES
    bare: bool = False  # whether numbers without a sign, perhaps fractions, have been passed on
    untidy: bool = False  # whether any number needed more than the plain cast
    open_dates: bool = False  # whether a date with two readings became a label as it was typed
    # How each label that is a number was first typed.
    spellings: dict[str, str] = field(default_factory=dict)
    # The label of each text that is not its own label.
    respelled: dict[str, str] = field(default_factory=dict)

    def to_dict(self, usual_mark: str | None) -> dict[str, str]:
        """Give what a later table may need. Plain numbers with the `usual_mark` say nothing."""
        mark = self.decimals.settled
        if mark == usual_mark and not self.untidy:
            mark = None
        order = self.orders.settled or self.orders.remembered
        unit = "zone" if self.sign in ZONES else "sign"
        found = {"decimal": mark or self.decimals.remembered, unit: self.sign, "dates": order}
        found |= {RESPELLED + digits: label for label, digits in self.spellings.items()}
        found |= {RESPELLED + text: label for text, label in self.respelled.items()}
        return {key: value for key, value in found.items() if value}


def code_digits(text: str) -> str | None:
    """Give the digits of a label that is a number. The zeros of 4.0 do not count."""
    code = _CODE.fullmatch(tidy(text))
    return code[1] if code else None


def are_twins(digits: str, other: str) -> bool:
    """1.1 and 1.10, or 7 and 007, are equal as numbers but differ as codes."""
    return digits != other and digits.strip("0") == other.strip("0")


def joined_conventions(*tables: Conventions) -> Conventions:
    """Join them, refusing what one fit would. Where they differ, a later table's hold."""
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table[name] for table in tables if name in table]
        if {part.get("zone") for part in parts}.issuperset(ZONES):
            raise DataError(
                f"Column {quoted(name)} has times with a zone in one model, and without one in "
                "another. Give a zone to all of them or to none, and fit again."
            )
        joined[name] = {key: value for part in parts for key, value in part.items()}
        if len(parts) > 1:
            _refuse_twins(name, joined[name])
    return joined


def _refuse_twins(name: str, conventions: Mapping[str, str]) -> None:
    first_digits: dict[str, str] = {}
    for key, label in conventions.items():
        digits = code_digits(key.removeprefix(RESPELLED)) if key.startswith(RESPELLED) else None
        if digits is None:
            continue
        first = first_digits.setdefault(label, digits)
        if are_twins(first, digits):
            raise DataError(
                f"Column {quoted(name)}: {quoted(digits)} is the same number as {quoted(first)} in "
                f"earlier rows. {ONE_CODE_OR_TWO}"
            )


@dataclass(frozen=True, kw_only=True)
class ReadingRules:
    """The user's options for cells, and what all the files of one table share."""

    na: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    keep_na: bool = False
    totals: str | None = None
    conventions: object = None  # a model's, as its file gave them
    certain: bool = False  # whether to refuse a workbook in which several sheets might be the table
    option: SpellOption = python_option
    running_labels: dict[str, KnownLabels] = field(default_factory=dict)  # by column, if allowed
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set

    def note(self, *notes: str) -> None:
        self.notes.update(dict.fromkeys(notes))

    @cached_property
    def na_numbers(self) -> list[float]:
        """The marks that are numbers, so that -999 also covers -999.0 and typed columns."""
        numbers = filter(None, map(read_number, self.na))
        return [float(n.values.get(self.decimal or ".", "nan")) for n in numbers if not n.unit]

    def remembered(self, name: str) -> Mapping[str, str]:
        """Give what the model knows of a column."""
        if not self.conventions:
            return {}
        return self._remembered.get(name) or self._remembered.get(loose(name), {})

    def new_style(self, name: str) -> ColumnStyle:
        """Give a column's style before any of its cells are read."""
        known = self.remembered(name)
        decimals = Alternatives(DECIMAL_MARKS, remembered=known.get("decimal"))
        if self.decimal:
            decimals.narrow([self.decimal], self.option("decimal", self.decimal))
        orders = Alternatives(DATE_ORDERS, remembered=known.get("dates"))
        if self.dates:
            orders.narrow([self.dates], self.option("dates", self.dates))
        sign = known.get("sign") or known.get("zone", "")
        return ColumnStyle(
            decimals=decimals, orders=orders, sign=sign, bare=self.conventions is not None
        )

    @cached_property
    def _remembered(self) -> dict[str, dict[str, str]]:
        """By exact and by loose name. Whatever a damaged model file holds instead is ignored."""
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
