"""Checking by a table's dates that its earlier rows are earlier in time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Kind, Labels, Source
from kaiki.data.grammar.dates import as_days, as_iso
from kaiki.errors import DataError, UsageError, printable, quoted
from kaiki.formula.lags.calls import Lag
from kaiki.formula.lags.history import History
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads

_LEAST_THREAD_ROWS = 2**18


def find_dates(source: Source) -> list[str]:
    """Return all the table's columns of dates, whether the model uses them or not."""
    dates = []
    for name in source.names:
        with suppress(DataError, UsageError):  # a column that is not used may be of any type
            if source.kind(name) is Kind.DATE:
                dates.append(name)
    return dates


class OrderCheck:
    """Refuses the rows if some column of dates falls, unless another rises and never falls.

    So a table that is sorted by the day of a visit may also have a column of birthdays. Equal
    dates and missing dates show nothing.
    """

    def __init__(self, dates: Sequence[str], lag: Lag) -> None:
        self._lag = lag  # the one that the error names
        self._in_order = {name: History(depth=1) for name in dates}
        self._risen: set[str] = set()
        self._falls: list[str] = []  # a message for each column that has fallen

    def add(self, batch: Batch, units: Labels | None) -> None:
        for name, history in list(self._in_order.items()):
            cells = batch.numbers[name] if name in batch.numbers else batch.clocks[name]
            if units is None and _is_sorted(cells):
                cells = cells[[0, -1]]  # all that is left to check is where the batches meet
            dates = as_days(cells) if cells.dtype.kind == "M" else cells
            before = _find_dates_before(history, dates, units)
            if name not in self._risen and (dates > before).any():
                self._risen.add(name)
            has_fallen = dates < before
            if has_fallen.any():
                row = int(has_fallen.argmax())
                fall = f"{as_iso(dates[row])} comes after {as_iso(before[row])}"
                self._falls.append(self._describe_fall(batch, units, name, row, fall))
                del self._in_order[name]
        if not self._in_order:
            self.finish()

    def finish(self) -> None:
        if self._falls and self._risen.isdisjoint(self._in_order):
            raise DataError(self._falls[0])

    def _describe_fall(
        self, batch: Batch, units: Labels | None, name: str, row: int, fall: str
    ) -> str:
        remedies = [f"Sort the rows by {quoted(name)}, oldest first."]
        if units is None:
            remedies.append("If they are of several units, name their column: lag(x, by=firm).")
        else:
            unit = units.names[units.codes[row]]
            fall += f" for {printable(str(self._lag.unit))} {quoted(unit)}"
        remedies.append("If that column is not the time of the rows, take it out of the table.")
        return (
            f"{batch.locate(row)}, column {quoted(name)}: {fall}, but {printable(self._lag.text)} "
            f"needs the rows in order of time. {' '.join(remedies)}"
        )


def _is_sorted(dates: NDArray[Any]) -> bool:
    """Whether days or datetime64 never fall, with none missing."""
    if not (len(dates) and dates.dtype.isnative) or np.isnan(dates[0]):
        return False
    if dates.dtype.kind == "M":
        dates = dates.view(np.int64)  # which compare much faster, and among which NaT is the least

    def never_fall(span: slice) -> bool:
        return bool((dates[1:][span] >= dates[:-1][span]).all())

    return all(map_threads(never_fall, len(dates) - 1, _LEAST_THREAD_ROWS))


def _find_dates_before(history: History, dates: Floats, units: Labels | None) -> Floats:
    """Return the latest date before each row's, passing over the rows that have none."""
    if not np.isnan(dates.sum()):
        return history.shift(dates, units)
    known = ~np.isnan(dates)
    known_units = None if units is None else Labels(units.codes[known], units.names)
    before = np.full(len(dates), np.nan)
    before[known] = history.shift(dates[known], known_units)
    return before
