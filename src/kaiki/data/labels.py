"""Reads one column's cells as labels. Each distinct value is spelled and checked once, however many batches show it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, compress, repeat
from operator import eq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells import distinct, first_row, has_zone, is_categorical, typed
from kaiki.data.column import ColumnReader
from kaiki.data.dates import WORDED_DATE, as_iso, read_date
from kaiki.data.judge import cell_kind, look_like_values, majority_kind
from kaiki.data.numerals import BOOLEANS, as_label, read_number
from kaiki.data.raw import Cells, Locate
from kaiki.data.spelling import as_text, is_blank, is_missing, tidy
from kaiki.data.style import ONE_CODE_OR_TWO, are_twins, code_digits
from kaiki.data.table import Kind, Labels
from kaiki.errors import DataError, quoted

_REMEMBERED = 250_000  # distinct values, which take about 50 MB

_REGION_CODE = re.compile("[A-Z]{2}")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0+")

# Text that is surely its own label, so that the grammars need not run. Tidying leaves these letters alone.
_LETTERS = "A-Za-zÀ-ÖØ-öø-žА-яぁ-ゖァ-ヺー一-鿿"
_TIDY = f"[ -~{_LETTERS}]++(?<! )"
_PLAIN = {
    Kind.TEXT: re.compile(rf"(?! |(?i:true|false)$|{_WHOLE_FLOAT.pattern}$){_TIDY}"),
    Kind.LEVEL: re.compile(
        rf"[1-9][0-9]{{0,17}}|(?=[{_LETTERS}])(?!(?i:(?:true|false|inf|infinity|n/?a|na[nt]|null)$|{WORDED_DATE})){_TIDY}"
    ),
}


class LabelReader:
    """One column as TEXT or LEVEL."""

    def __init__(self, column: ColumnReader, kind: Kind, fitting: bool) -> None:
        self._column, self._rules, self._kind, self._fitting = column, column.rules, kind, fitting
        self._known: dict[Any, str | None] = {}  # each value's label
        self._ways: object = None  # the decimal marks and orders of a date under which those labels hold
        self._folded: dict[str, str] = {}  # the first label of each spelling, less its letter case
        self._has_lookalikes = self._has_values = False
        self._times: dict[bool, Any] = {}  # a batch's first new time with a zone, and without

    def read(self, cells: Cells, locate: Locate) -> Labels:
        column = self._column
        codes, values = distinct(cells)

        def where(value: object) -> str:
            return locate(first_row(codes, next(code for code, each in enumerate(values) if each is value)))

        labels: Sequence[str | None]
        if not (self._rules.na or column.style.spellings) and _are_short_integers(values):
            labels = names = list(map(str, values))
        else:
            labels, new = self._spell(values)
            for zoned, cell in self._times.items():
                column.take_zone(zoned or has_zone(cells), partial(where, cell))
            found = dict.fromkeys(labels)
            if self._fitting and "NA" in found and not self._keeps_na:
                self._check_na(labels, lambda: where(values[labels.index("NA")]))
                del found["NA"]
            names = list(filter(None, found))
            if self._fitting and new:
                if len(column.style.respelled) < _REMEMBERED:
                    column.style.respelled |= {x: y for x, y in new.items() if y and x != y and type(x) is str}
                self._note_lookalikes(filter(found.__contains__, new.values()))
                if self._kind is Kind.LEVEL and (column.style.spellings or typed(cells) is None):
                    self._check_zeros(new, where)
            self._known |= new  # only now, so that a second pass fails as the first did
        if self._fitting and self._kind is Kind.TEXT and not is_categorical(column.sample):
            self._check_not_values(codes, values, names, locate)
        if len(names) == len(labels):
            return Labels(codes, names)
        numbering: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return Labels(np.array([*(numbering.get(label, -1) for label in labels), -1], np.int32)[codes], names)

    def _spell(self, values: list[Any]) -> tuple[list[str | None], dict[Any, str | None]]:
        """Each value's label, and apart, those of the values that no earlier batch has shown."""
        style = self._column.style
        ways = (style.decimals.allowed, style.orders.allowed)
        if ways != self._ways or len(self._known) > _REMEMBERED:
            self._ways, self._known, self._folded = ways, {}, {}
        labels = list(map(self._known.get, values, repeat("")))  # no label is empty
        plain, label = _PLAIN[self._kind].fullmatch, self._label
        marked = self._rules.na
        if self._kind is Kind.LEVEL:  # where a mark stands for its number in any spelling
            marked += tuple(map(as_label, self._rules.na_numbers))
        new = {}
        self._times = {}
        for place in compress(range(len(values)), map(eq, labels, repeat(""))) if "" in labels else ():
            cell = values[place]
            is_plain = type(cell) is str and plain(cell) and cell not in marked
            labels[place] = new[cell] = cell if is_plain else label(cell)
        return labels, new

    def _label(self, cell: Any, kind: Kind | None = None) -> str | None:
        column = self._column
        if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2.0**53 and not self._rules.na:
            return str(int(cell))
        if is_blank(cell):
            return None
        text = tidy(as_text(cell))
        if text in self._rules.na:
            return None
        if text.lower() in BOOLEANS:
            return text.lower()
        # A whole number may come as 4.0 from any program that holds it as a float, so that is 4 in text too.
        if isinstance(cell, str) and (kind or self._kind) is Kind.TEXT and not _WHOLE_FLOAT.fullmatch(text):
            return text
        if is_missing(cell):
            return None if column.kind in (Kind.NUMBER, Kind.DATE) else text
        number = None if text.endswith((")", "-")) else read_number(cell)  # as labels, (1) and 1- are not -1
        if number and not number.unit and (value := column.value(number)) is not None:
            return None if float(value) in self._rules.na_numbers else as_label(value)
        date, orders = read_date(cell), column.style.orders
        if date is None or date.doubtful:
            return text
        self._times.setdefault(date.zoned, cell)
        days = {order: days for order, days in date.values.items() if order in orders.allowed}
        if orders.remembered in days:
            return as_iso(days[orders.remembered], text)
        return as_iso(days.popitem()[1], text) if len(set(days.values())) == 1 else text

    def _check_na(self, labels: Sequence[str | None], where: Callable[[], str]) -> None:
        """NA is missing, unless the other labels suggest that it is a code like them."""
        column, codes = self._column, list[str]()
        for label in chain(labels, (self._label(cell, Kind.TEXT) for cell in self._first_values)):
            if label is not None and label != "NA":
                if not _REGION_CODE.fullmatch(label):
                    codes.clear()
                    break
                codes.append(label)
        if codes:
            remedy = column.advice(
                "Pass --keep-na if it is a label, or --na NA if it means missing.",
                "Make the column categorical if it is a label, or put None if it means missing.",
            )
            raise column.error(where(), "NA", f"stands among codes like {quoted(min(codes))}. {remedy}")
        remedy = column.advice(" (--keep-na makes it a label)", "")
        self._rules.note(f"NA in {quoted(column.name)} was read as missing{remedy}.")

    def _check_zeros(self, labels: Mapping[Any, str | None], where: Callable[[object], str]) -> None:
        spellings = self._column.style.spellings
        for cell, label in labels.items():
            if label is None or (cell is label and label[0] > "9" and label.isascii()):
                continue
            digits = label if cell is label and label.isdecimal() else code_digits(as_text(cell))
            if digits and are_twins(twin := spellings.setdefault(label, digits), digits):
                raise self._column.error(where(cell), cell, f"is the same number as {quoted(twin)}. {ONE_CODE_OR_TWO}")

    def _check_not_values(self, codes: NDArray[Any], values: list[Any], names: Sequence[str], locate: Locate) -> None:
        """Text may be values in an unknown spelling, or those of a sorted table that begins with its stray words."""
        column = self._column
        if not self._has_values and (example := look_like_values(names)):
            self._has_values = True
            remedy = "write them like 1234.5 or 2024-03-01"
            remedy = column.advice("pass --dates", remedy) if read_date(example) else remedy
            self._rules.note(
                f"{quoted(column.name)} was read as categories, but cells such as {quoted(example)} look like numbers"
                f" or dates. If they are, {remedy}; if not, write {column.as_categories}."
            )
        began_with_few_words = len(names) > 20 and len(self._first_values) <= 5 and column.kind is Kind.TEXT
        if began_with_few_words and majority_kind(codes, values, self._rules.na) is Kind.NUMBER:
            word = next(cell for cell in self._first_values if cell_kind(cell) is Kind.TEXT)
            where = f"{locate(len(codes) - 1)}, column {quoted(column.name)}"
            raise DataError(
                f"{where}: the column holds numbers here, but begins with {quoted(str(word))}. {column.remedy(word)}"
            )

    def _note_lookalikes(self, labels: Iterable[str | None]) -> None:
        if self._has_lookalikes:
            return
        first = self._folded.setdefault
        for name in filter(None, labels):
            twin = first(name.casefold().rstrip("."), name)
            if twin != name and len(name) > 2:  # a and A are often meant to differ
                column = quoted(self._column.name)
                self._rules.note(f"{quoted(twin)} and {quoted(name)} in {column} are two different labels.")
                self._has_lookalikes = True
                return

    @property
    def _keeps_na(self) -> bool:
        column = self._column
        return self._rules.keep_na or is_categorical(column.sample) or "NA" in self._rules.remembered(column.name)

    @cached_property
    def _first_values(self) -> list[Any]:
        return distinct(self._column.sample)[1]


def _are_short_integers(values: list[Any]) -> bool:
    """Whether `str` gives each value's label."""
    integers = bool(values) and type(values[0]) is int and set(map(type, values)) == {int}
    return integers and min(values) > -(10**100) and max(values) < 10**100
