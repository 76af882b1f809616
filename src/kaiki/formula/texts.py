"""Comparing a column with text, which names a level or a date."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kaiki.data import Batch, Kind
from kaiki.data.grammar.dates import as_moments, read_date
from kaiki.data.style import Conventions
from kaiki.errors import quoted
from kaiki.formula.expression import Truth, compare
from kaiki.formula.levels import spell_levels, suggest_level

_TICKS_PER_MILLISECOND = {"ms": 1, "us": 10**3, "ns": 10**6}


def kind_to_compare(kind: Kind, text: str) -> Kind:
    """Return how to read a column that holds `kind`. Only a text with a zone is compared in UTC."""
    if kind is Kind.DATE:
        _, has_zone = _read_moment(text)
        return Kind.DATE if has_zone else Kind.CLOCK
    return Kind.TEXT if kind is Kind.TEXT else Kind.LEVEL


def compare_times(batch: Batch, name: str, operator: str, text: str) -> Truth:
    moment, has_zone = _read_moment(text)
    times = as_moments(batch.numbers[name]) if has_zone else batch.clocks[name]
    unit, _ = np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_MILLISECOND:
        return compare(times.astype("M8[ms]"), operator, moment)
    # Integers are compared several times faster than times. NaT is the least of them.
    counts = times.view(np.int64)
    true, false = compare(
        counts, operator, int(moment.view(np.int64)) * _TICKS_PER_MILLISECOND[unit]
    )
    if counts.min(initial=0) > np.iinfo(np.int64).min:
        return Truth(true, false)
    is_known = ~np.isnat(times)
    return Truth(true & is_known, false & is_known)


class LabelMatcher:
    """Compares labels with text, and remembers what it has met in one table.

    fitted: the model's conventions, or None if this is the table that it is being fitted to.
    """

    def __init__(self, fitted: Conventions | None) -> None:
        self._fitted = fitted
        self.has_na_label: set[str] = set()  # the columns in which a fit has met NA as a label
        # By column and text: the latest labels, or None once the text has been among them.
        self._unmatched: dict[tuple[str, str], Sequence[str] | None] = {}

    def compare(self, batch: Batch, name: str, operator: str, text: str, *, fitting: bool) -> Truth:
        """The operator is == or !=."""
        labels = batch.labels[name]
        is_known = labels.codes >= 0
        if "NA" in labels.names:
            if fitting:
                self.has_na_label.add(name)
            elif "NA" not in (self._fitted or {}).get(name, {}):
                is_known &= labels.codes != labels.names.index("NA")

        is_equal = np.zeros(batch.size, bool)
        for label in _spell_label(text):
            if label in labels.names:
                is_equal = is_known & (labels.codes == labels.names.index(label))
                break
        if self._unmatched.get((name, text), ()) is not None:
            self._unmatched[name, text] = None if is_equal.any() else labels.names
        is_unequal = is_known ^ is_equal
        return Truth(is_equal, is_unequal) if operator == "==" else Truth(is_unequal, is_equal)

    def describe_unmatched(self) -> Iterator[str]:
        """A misspelled level would otherwise choose no row, or every row, in silence."""
        for (name, text), labels in self._unmatched.items():
            if labels and self._fitted is None:
                others = [label for label in labels if label != text]
                advice = suggest_level(text, others)
                yield f"No row has {quoted(text)} in column {quoted(name)}. {advice}"


@lru_cache(maxsize=256)
def _spell_label(text: str) -> tuple[str, ...]:
    """Return the label that a cell with this text has among text, and the one it has in C()."""
    return (*spell_levels([text], Kind.TEXT), *spell_levels([text], Kind.LEVEL))


def _read_moment(text: str) -> tuple[Any, bool]:
    """Return a date as datetime64, and whether it has a zone."""
    date = read_date(text)
    assert date is not None
    days = next(iter(date.values.values()))
    return as_moments(np.array([days]))[0], date.zoned
