"""Comparing a column with text, which names a level or a date."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kaiki.data import Batch, Kind, Labels
from kaiki.data.grammar.dates import as_moments, read_date
from kaiki.data.style import Conventions
from kaiki.errors import quoted
from kaiki.formula.evaluation import Truth, compare
from kaiki.formula.levels import spell_levels, suggest_level

_TICKS_PER_MILLISECOND = {"ms": 1, "us": 10**3, "ns": 10**6}


def kind_to_compare(kind: Kind, text: str) -> Kind:
    """Return how to read a column that holds `kind`. Only a text with a zone is compared in UTC."""
    if kind is Kind.DATE:
        _, has_zone = _read_moment(text)
        return Kind.DATE if has_zone else Kind.CLOCK
    return Kind.TEXT if kind is Kind.TEXT else Kind.LEVEL


def compare_times(batch: Batch, name: str, operator: str, text: str) -> Callable[[slice], Truth]:
    """Return what makes the comparison for a range of the batch's rows."""
    moment, has_zone = _read_moment(text)

    def test(rows: slice) -> Truth:
        times = as_moments(batch.numbers[name][rows]) if has_zone else batch.clocks[name][rows]
        unit, _ = np.datetime_data(times.dtype)
        if unit not in _TICKS_PER_MILLISECOND:
            return compare(times.astype("M8[ms]"), operator, moment)
        # Integers are compared several times faster than times. NaT is the least of them.
        ticks = times.view(np.int64)
        limit = int(moment.view(np.int64)) * _TICKS_PER_MILLISECOND[unit]
        true, false = compare(ticks, operator, limit)
        if ticks.min(initial=0) > np.iinfo(np.int64).min:
            return Truth(true, false)
        is_known = ~np.isnat(times)
        return Truth(true & is_known, false & is_known)

    return test


class LabelMatcher:
    """Compares labels with text, and remembers what it has met in one table.

    fitted: the model's conventions, or None if this is the table that it is being fitted to.
    """

    def __init__(self, fitted: Conventions | None) -> None:
        self._fitted = fitted
        self.has_na_label: set[str] = set()  # the columns in which a fit has met NA as a label
        # By column and text: the latest labels, or None once the text has been among them.
        self._unmatched: dict[tuple[str, str], Sequence[str] | None] = {}

    def compare(
        self, batch: Batch, name: str, operator: str, text: str, *, fitting: bool
    ) -> Callable[[slice], Truth]:
        """Return what makes the comparison, == or !=, for a range of the batch's rows."""
        labels = batch.labels[name]
        missing_code = self._find_missing_code(name, labels, fitting=fitting)
        found = [label for label in _spell_label(text) if label in labels.names]
        code = labels.names.index(found[0]) if found else len(labels.names)
        if self._unmatched.get((name, text), ()) is not None:
            self._unmatched[name, text] = None if (labels.codes == code).any() else labels.names

        def test(rows: slice) -> Truth:
            codes = labels.codes[rows]
            is_known = codes >= 0
            if missing_code is not None:
                is_known &= codes != missing_code
            is_equal = is_known & (codes == code)
            is_unequal = is_known ^ is_equal
            return Truth(is_equal, is_unequal) if operator == "==" else Truth(is_unequal, is_equal)

        return test

    def _find_missing_code(self, name: str, labels: Labels, *, fitting: bool) -> int | None:
        """Return the code of the label NA, if the model's own table did not have that label."""
        if "NA" not in labels.names:
            return None
        if fitting:
            self.has_na_label.add(name)
        if fitting or "NA" in (self._fitted or {}).get(name, {}):
            return None
        return labels.names.index("NA")

    def describe_unmatched(self) -> Iterator[str]:
        """A misspelled level would otherwise choose no row, or every row, in silence."""
        for (name, text), labels in self._unmatched.items():
            if labels and text and self._fitted is None:  # no label is "", so that is no slip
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
