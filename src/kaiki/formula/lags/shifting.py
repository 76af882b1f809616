"""The values of `lag` and `diff`, through one pass over a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.data.label_coder import LabelCoder
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import names
from kaiki.formula.lags.calls import Lag
from kaiki.formula.lags.history import History
from kaiki.formula.lags.order import OrderCheck
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads, split_into_chunks

# A table's first rows lack their lags, and a batch with a row to drop is summed several times more
# slowly. So a long table's first batch is made short.
_HEAD_ROWS = 2**12
_LONG_BATCH = 2**17
_LEAST_THREAD_ROWS = 2**16


def split_off_head(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield the same rows, with a short batch first."""
    for number, batch in enumerate(batches):
        if number == 0 and batch.size > _LONG_BATCH:
            yield batch.view(slice(0, _HEAD_ROWS))
            yield batch.view(slice(_HEAD_ROWS, batch.size))
        else:
            yield batch


class Shifter:
    """Each lag must be computed once for each batch, in the table's order.

    dates: the table's columns of dates, which each batch has.
    """

    def __init__(self, dates: Sequence[str]) -> None:
        self._dates = dates
        self._histories: dict[str, History] = {}  # by the lag's text
        self._sequences: dict[str | None, _Sequence] = {}  # by the column of units

    @np.errstate(all="ignore")
    def compute(self, lag: Lag, batch: Batch, numbers: Mapping[str, Any]) -> Floats:
        """`numbers` has the batch's columns that the operand reads, derived ones too.

        A value is NaN if it needs a missing cell or a row that is not there. One that is undefined,
        such as the lag of log(-1), is infinite, so that using it is an error.
        """
        if lag.text not in self._histories:
            self._histories[lag.text] = History(lag.rows)
        if lag.unit not in self._sequences:
            self._sequences[lag.unit] = _Sequence(lag, self._dates)
        units = self._sequences[lag.unit].advance_to(batch)

        values: Floats = np.ascontiguousarray(evaluate(lag.operand, numbers), np.float64)
        inputs = [numbers[name] for name in names(lag.operand)]
        values = _mark_undefined(values, inputs)
        earlier = self._histories[lag.text].shift(values, units)
        if lag.is_difference:
            return _subtract(values, earlier)
        return earlier

    def finish(self) -> None:
        """Call this after the last batch."""
        for sequence in self._sequences.values():
            sequence.order.finish()


class _Sequence:
    """The order of the rows within one column's units, or in the whole table."""

    def __init__(self, lag: Lag, dates: Sequence[str]) -> None:
        self.order = OrderCheck(dates, lag)
        self._column = lag.unit
        self._coder = LabelCoder()
        self._batch: Batch | None = None
        self._units: Labels | None = None

    def advance_to(self, batch: Batch) -> Labels | None:
        """Check a batch's order, once for all the lags that share it, and return its units."""
        if batch is not self._batch:
            self._batch = batch
            if self._column is not None:
                self._units = self._coder.recode(batch.labels[self._column])
            self.order.add(batch, self._units)
        return self._units


def _subtract(values: Floats, earlier: Floats) -> Floats:
    """Return the differences, worked out on every core. That of two infinities is infinite."""
    differences = np.empty(len(values))

    @np.errstate(all="ignore")
    def fill(span: slice) -> None:
        for chunk in split_into_chunks(span, width=1):
            own = np.subtract(values[chunk], earlier[chunk], out=differences[chunk])
            if np.isnan(own.max(initial=0)):
                own[:] = _mark_undefined(own, [values[chunk], earlier[chunk]])

    map_threads(fill, len(values), _LEAST_THREAD_ROWS)
    return differences


def _mark_undefined(values: Floats, inputs: Sequence[Any]) -> Floats:
    """Return the values, with infinity where one is NaN though none of its inputs is."""
    if values is inputs[0] or not np.isnan(values.sum()):
        return values
    is_undefined = np.isnan(values)
    for column in inputs:
        is_undefined &= ~np.isnan(column)
    return np.where(is_undefined, np.inf, values)
