"""Reads one column's cells as labels.

Each distinct value is spelled and checked once, however many batches show it.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, compress, islice, repeat
from operator import eq
from typing import Any, TypeAlias

import numpy as np

from kaiki.data.cells.arrays import (
    distinct,
    first_row,
    has_zone,
    is_arrow_text,
    is_categorical,
    typed,
)
from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.judge import find_unread_value
from kaiki.data.grammar.dates import WORDED_DATE, as_iso, read_date
from kaiki.data.grammar.kinds import cell_kind
from kaiki.data.grammar.numbers import BOOLEANS, as_label, read_number
from kaiki.data.known_labels import KnownLabels
from kaiki.data.raw import Cells, Locate
from kaiki.data.spelling import as_text, is_blank, is_missing, tidy
from kaiki.data.style import ONE_CODE_OR_TWO, are_twins, code_digits
from kaiki.data.table import Kind, Labels
from kaiki.errors import quoted
from kaiki.numerics.arrays import Ints

_REMEMBERED = 250_000  # distinct values, which take about 50 MB
_MOST_COMPARED = 50_000  # labels, by letter case. More than this are identifiers
_FEW_WORDS = 5  # a column that begins with no more may be numbers, sorted with its strays first
_EARLY_LABELS = 30  # it is, if among this many of its first labels
_MOST_EARLY_NUMBERS = 20  # more than this are numbers
_LONGEST_INTEGER = 10**100  # longer ones are spelled with an exponent
_EXACT_FLOATS = 2.0**53

_REGION_CODE = re.compile("[A-Z]{2}")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0+")

# Text that is surely its own label, so that the grammars need not run. Tidying leaves these
# letters alone. The patterns are slow to compile, so that waits until one is used.
_LETTERS = "A-Za-zÀ-ÖØ-öø-žА-яぁ-ゖァ-ヺー一-鿿"
_TIDY = f"[ -~{_LETTERS}]++(?<! )"
_WORDED_VALUE = rf"(?i:(?:true|false|inf|infinity|n/?a|na[nt]|null)$|{WORDED_DATE})"
_OWN_LABEL = {
    Kind.TEXT: rf"(?! |(?i:true|false)$|{_WHOLE_FLOAT.pattern}$){_TIDY}",
    Kind.LEVEL: rf"[1-9][0-9]{{0,17}}|(?=[{_LETTERS}])(?!{_WORDED_VALUE}){_TIDY}",
}

Spellings: TypeAlias = Mapping[Any, str | None]  # each value's label, or None if it is missing
FindRow: TypeAlias = Callable[[object], int]  # the first row of a batch that holds a value


class LabelReader:
    """One column as TEXT or LEVEL. `known` serves a column that may have very many labels."""

    def __init__(
        self, column: ColumnReader, kind: Kind, *, fitting: bool, known: KnownLabels | None = None
    ) -> None:
        self._known = known
        self._column = column
        self._rules = column.rules
        self._kind = kind
        self._fitting = fitting
        self._spelled: dict[Any, str | None] = {}
        self._ways: object = None  # the decimal marks and date orders under which `_spelled` holds
        self._by_folded_case: dict[str, str] = {}
        self._early_labels: list[str] = []
        self._has_noted_lookalikes = False
        self._has_noted_values = False
        self._first_times: dict[bool, Any] = {}  # a batch's first new time with a zone, and without

    def read(self, cells: Cells, locate: Locate) -> Labels:
        if self._known is None:
            return self._read_coded(cells, *distinct(cells), locate)
        labels = self._known.look_up(cells, locate, self._read_new, self._find_ways())
        if labels is None:
            labels = self._read_coded(cells, *distinct(cells), locate)
            self._known.labels_read += len(labels.names)
        return labels

    def _read_new(self, cells: Cells, locate: Locate) -> Labels:
        """Read distinct cells, which the caller remembers from now on."""
        if is_arrow_text(cells) or cells.dtype.kind in "iuU":
            labels = self._read_coded(cells, np.arange(len(cells)), cells.tolist(), locate)
        else:
            labels = self._read_coded(cells, *distinct(cells), locate)
        self._spelled = {}
        return labels

    def _read_coded(self, cells: Cells, codes: Ints, values: list[Any], locate: Locate) -> Labels:
        """`codes` and `values` are as `distinct` gives them."""

        def find_row(value: object) -> int:
            return first_row(codes, next(code for code, each in enumerate(values) if each is value))

        labels: Sequence[str | None]
        if not (self._rules.na or self._column.style.spellings) and _are_short_integers(values):
            names = list(map(str, values))
            labels = names
        else:
            labels, names = self._spell_and_check(cells, values, locate, find_row)
        if self._fitting and self._kind is Kind.TEXT and not is_categorical(self._column.sample):
            self.note_unread_values(names)
            self._refuse_late_numbers(names, locate, len(codes) - 1)

        if len(names) == len(labels):
            return Labels(codes, names)
        code_of: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        new_codes = [code_of.get(label, -1) for label in labels]
        return Labels(np.array([*new_codes, -1], np.int32)[codes], names)

    def note_unread_values(self, names: Sequence[str]) -> None:
        """Say so if text seems to be numbers or dates in an unknown spelling."""
        example = None if self._has_noted_values else find_unread_value(names)
        if example is None:
            return
        self._has_noted_values = True
        column = self._column
        remedy = "write them like 1234.5 or 2024-03-01"
        if date := read_date(example):
            by_option = f"pass {self._rules.option('dates')}"
            remedy = column.advice(for_file=by_option, for_memory=remedy)
            remedy = "write them like 36:15:00" if date.elapsed else remedy
        # A column that the model does not use has none of its cells in a note.
        cells = f"cells such as {quoted(example)}" if self._fitting else "its cells"
        self._rules.note(
            f"{quoted(column.name)} was read as categories, but {cells} look like numbers or "
            f"dates. If they are, {remedy}; if not, write {column.as_categories}."
        )

    def _spell_and_check(
        self, cells: Cells, values: list[Any], locate: Locate, find_row: FindRow
    ) -> tuple[list[str | None], list[str]]:
        """Give each value's label, and the distinct labels."""
        style = self._column.style
        if self._kind is Kind.LEVEL and self._column.kind is Kind.DATE:
            self._settle_order(values)
        labels, new = self._spell(values)
        for zoned, cell in self._first_times.items():
            self._column.take_zone(zoned or has_zone(cells), locate, partial(find_row, cell))
        found = dict.fromkeys(labels)
        if self._fitting and "NA" in found and not self._keeps_na():
            self._check_na(labels, locate, partial(find_row, values[labels.index("NA")]))
            del found["NA"]
        if self._fitting and new:
            if len(style.respelled) < _REMEMBERED:
                style.respelled |= {
                    cell: label
                    for cell, label in new.items()
                    if label and cell != label and type(cell) is str
                }
            self._note_lookalikes(filter(found.__contains__, new.values()))
            if self._kind is Kind.LEVEL and (style.spellings or typed(cells) is None):
                self._refuse_twins(new, locate, find_row)
        self._spelled |= new  # only now, so that a second pass fails as the first did
        return labels, list(filter(None, found))

    def _settle_order(self, values: list[Any]) -> None:
        """Let a date such as 13/02/2024 decide how those beside it are spelled.

        That is too late once one has been left as it was typed, as it may have been in a model.
        """
        style = self._column.style
        if style.orders.settled or style.open_dates or self._rules.conventions is not None:
            return
        texts = [cell for cell in values if type(cell) is str and not cell[:4].isdecimal()]
        for cell in texts:
            date = read_date(cell)
            if date and not date.doubtful:
                style.orders.narrow(list(date.values), f"{quoted(cell)} in the same column")

    def _spell(self, values: list[Any]) -> tuple[list[str | None], Spellings]:
        """Give each value's label, and apart, those of the values that are new."""
        ways = self._find_ways()
        if ways != self._ways or len(self._spelled) > _REMEMBERED:
            self._ways = ways
            self._spelled = {}
        self._first_times = {}
        labels = list(map(self._spelled.get, values, repeat("")))  # no label is empty
        if "" not in labels:
            return labels, {}

        is_own_label = re.compile(_OWN_LABEL[self._kind]).fullmatch
        marks = self._rules.na
        if self._kind is Kind.LEVEL:  # where a mark stands for its number in any spelling
            marks += tuple(map(as_label, self._rules.na_numbers))
        new: dict[Any, str | None] = {}
        for place in compress(range(len(values)), map(eq, labels, repeat(""))):
            cell = values[place]
            is_plain = type(cell) is str and is_own_label(cell) and cell not in marks
            label = cell if is_plain else self._label(cell, self._kind)
            labels[place] = label
            new[cell] = label
        return labels, new

    def _find_ways(self) -> object:
        """Give the decimal marks and the date orders that are still possible."""
        style = self._column.style
        return style.decimals.allowed, style.orders.allowed

    def _label(self, cell: object, kind: Kind) -> str | None:
        column = self._column
        if isinstance(cell, float) and _is_exact_integer(cell) and not self._rules.na:
            return str(int(cell))
        if is_blank(cell):
            return None
        text = tidy(as_text(cell))
        if text in self._rules.na:
            return None
        if text.lower() in BOOLEANS:
            return text.lower()
        # Any program that holds 4 as a float may write 4.0, so that is 4 in text too.
        if isinstance(cell, str) and kind is Kind.TEXT and not _WHOLE_FLOAT.fullmatch(text):
            return text
        if is_missing(cell):
            return None if column.kind in (Kind.NUMBER, Kind.DATE) else text

        # As labels, (1) and 1- are not -1.
        number = None if text.endswith((")", "-")) else read_number(cell)
        value = column.value(number) if number and not number.unit else None
        if value is not None:
            return None if float(value) in self._rules.na_numbers else as_label(value)
        return self._label_date(cell, text)

    def _label_date(self, cell: object, text: str) -> str:
        """Spell a date in ISO form. Any other text, or a date that is in doubt, stays as it is."""
        date = read_date(cell)
        if date is None or date.doubtful or date.elapsed:
            return text
        self._first_times.setdefault(date.zoned, cell)
        style = self._column.style
        orders = style.orders
        days = {order: days for order, days in date.values.items() if order in orders.allowed}
        if orders.remembered in days:
            return as_iso(days[orders.remembered], text)
        # A date must keep its label, even if the order is settled later.
        possible = set((date.values if style.open_dates else days).values())
        if len(possible) == 1:
            return as_iso(possible.pop(), text)
        if len(possible) > 1:
            style.open_dates = True
        return text

    def _keeps_na(self) -> bool:
        column = self._column
        if self._rules.keep_na or is_categorical(column.sample):
            return True
        return "NA" in self._rules.remembered(column.name)

    def _check_na(
        self, labels: Sequence[str | None], locate: Locate, find_row: Callable[[], int]
    ) -> None:
        """NA is missing, unless the other labels suggest that it is a code like them."""
        column = self._column
        sampled = (self._label(cell, Kind.TEXT) for cell in self._sampled_values)
        codes: list[str] = []
        for label in sampled if column.table.live else chain(labels, sampled):
            if label is None or label == "NA":
                continue
            if not _REGION_CODE.fullmatch(label):
                codes.clear()
                break
            codes.append(label)

        keep_na = self._rules.option("keep_na", True)
        if codes:
            as_missing = self._rules.option("na", "NA")
            remedy = column.advice(
                for_file=f"Pass {keep_na} if it is a label, or {as_missing} if it means missing.",
                for_memory=(
                    "Make the column categorical if it is a label, or put None if it means missing."
                ),
            )
            problem = f"stands among codes like {quoted(min(codes))}. {remedy}"
            raise column.cell_error(locate, find_row(), "NA", problem)
        remedy = column.advice(for_file=f" ({keep_na} makes it a label)", for_memory="")
        self._rules.note(f"NA in {quoted(column.name)} was read as missing{remedy}.")

    def _refuse_twins(self, new: Spellings, locate: Locate, find_row: FindRow) -> None:
        """Refuse codes such as 7 and 007, which would become one label."""
        spellings = self._column.style.spellings
        for cell, label in new.items():
            if label is None or (cell is label and label.isascii() and label[0] > "9"):  # a word
                continue
            digits = label if cell is label and label.isdecimal() else code_digits(as_text(cell))
            if digits and are_twins(first := spellings.setdefault(label, digits), digits):
                problem = f"is the same number as {quoted(first)}. {ONE_CODE_OR_TWO}"
                raise self._column.cell_error(locate, find_row(cell), cell, problem)

    def _refuse_late_numbers(self, names: Sequence[str], locate: Locate, last_row: int) -> None:
        """A column of numbers is judged to be text if it begins with its stray words."""
        column = self._column
        if len(self._early_labels) == _EARLY_LABELS:
            return
        early = list(dict.fromkeys([*self._early_labels, *names[:_EARLY_LABELS]]))[:_EARLY_LABELS]
        if len(early) > _MOST_EARLY_NUMBERS and len(self._sampled_values) <= _FEW_WORDS:
            numbers = sum(cell_kind(name) is Kind.NUMBER for name in early)
            if column.kind is Kind.TEXT and numbers > _MOST_EARLY_NUMBERS:
                words = (cell for cell in self._sampled_values if cell_kind(cell) is Kind.TEXT)
                word = next(words, self._sampled_values[0])
                problem = f"the column holds numbers here, but begins with {quoted(str(word))}."
                raise column.error_at(locate, last_row, f"{problem} {column.remedy(word)}")
        self._early_labels = early

    def _note_lookalikes(self, labels: Iterable[str | None]) -> None:
        if self._has_noted_lookalikes:
            return
        for name in islice(filter(None, labels), _MOST_COMPARED - len(self._by_folded_case)):
            folded = name.casefold().rstrip(".")
            key = name if folded == name else folded  # one string serves as both
            first = self._by_folded_case.setdefault(key, name)
            if first != name and len(name) > 2:  # a and A are often meant to differ
                self._has_noted_lookalikes = True
                self._rules.note(
                    f"{quoted(first)} and {quoted(name)} in {quoted(self._column.name)} are two "
                    "different labels."
                )
                return

    @cached_property
    def _sampled_values(self) -> list[Any]:
        return distinct(self._column.sample)[1]


def _is_exact_integer(number: float) -> bool:
    return number.is_integer() and abs(number) < _EXACT_FLOATS


def _are_short_integers(values: list[Any]) -> bool:
    """Whether `str` gives each value's label."""
    if not values or type(values[0]) is not int or set(map(type, values)) != {int}:
        return False
    return bool(min(values) > -_LONGEST_INTEGER and max(values) < _LONGEST_INTEGER)
