"""One pass over a table, summing each batch just precisely enough for the exact solution."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch
from kaiki.errors import DataError, PrecisionError, counted, quoted
from kaiki.formula.design import Design
from kaiki.formula.rows import observations
from kaiki.solve.exact import Observations, is_small, solve
from kaiki.solve.solution import SMALL_ROWS, SMALL_TERMS, Solution
from kaiki.summary.accumulate import summarise
from kaiki.summary.products import Precision
from kaiki.summary.summary import Summary

# Later rows can make earlier rounding matter more. A table that cannot be read again keeps this much in hand.
_ONE_SHOT_MARGIN = 30.0
# Past this many features a solve costs more than a batch, so a pass is judged only as its rows quadruple.
_QUICK_TO_SOLVE = 200


def summarise_and_solve(
    design: Design, batches: Callable[[], Iterable[Batch]], *, replayable: bool, compiled: bool
) -> tuple[Summary, Solution]:
    """The summary of a table and its exact solution. Rarely, the last rows call for a second, finer pass."""
    first = _Pass(design, list(Precision), replayable, compiled)
    try:
        return first.over(batches())
    except PrecisionError:
        if not (replayable and first.coarse):
            raise
    return _Pass(design, [Precision.FULL], replayable, compiled).over(batches())


class _Pass:
    """Judges each batch together with those before it, and sums it again more finely while it is still at hand."""

    def __init__(self, design: Design, ladder: list[Precision], replayable: bool, compiled: bool) -> None:
        self.design, self.ladder, self.replayable, self.compiled = design, ladder, replayable, compiled
        self.total: Summary | None = None
        self.solution: Solution | None = None
        self.rung = 0  # the precision that the last batch needed
        self.judged = 0  # the rows at the last solve
        self.coarse = False  # whether any batch was summed at less than full precision
        self.kept: list[list[NDArray[Any]]] | None = []  # all the rows, while the table is small

    def over(self, batches: Iterable[Batch]) -> tuple[Summary, Solution]:
        for batch in batches:
            self._add(batch)
        total = self.total
        if total is None or not total.count[0]:
            raise _no_rows(total)
        rows = None if self.kept is None else partial(_observations, total, self.kept)
        return total, self.solution or solve(total, rows=rows)

    def _add(self, batch: Batch) -> None:
        before = self.total
        rows = batch.size + (0 if before is None else int(before.count[0]))
        wide = before is not None and len(before.layout.index) > _QUICK_TO_SOLVE
        trusting = wide and self.replayable and rows < 4 * self.judged
        surely_small = rows <= SMALL_ROWS and len(self.design.terms) <= SMALL_TERMS
        for precision in self.ladder[-1 if surely_small else self.rung if trusting else max(0, self.rung - 1) :]:
            part = summarise(self.design, batch, precision, near=before, compiled=self.compiled)
            self.total, self.solution = part if before is None else before + part, None
            small = is_small(self.total)
            if trusting or not part.count[0] or (not small and self._solves(self.total)):
                break
        self.coarse |= precision is not Precision.FULL
        if not small:
            self.rung, self.kept = self.ladder.index(precision), None
        elif self.kept is not None and part.count[0]:
            self.kept.append(_columns(self.design, batch))

    def _solves(self, total: Summary) -> bool:
        self.judged = int(total.count[0])
        try:
            self.solution = solve(total, margin=1.0 if self.replayable else _ONE_SHOT_MARGIN)
        except PrecisionError:
            return False
        return True


def _columns(design: Design, batch: Batch) -> list[NDArray[Any]]:
    """A batch's observations: their variables, their weights, and each category's labels."""
    rows = observations(design, batch, slice(None))
    labels = [np.array(batch.labels[name].names, object) for name, _ in design.categories]
    weights = np.ones(rows.values.shape[1]) if rows.weights is None else rows.weights
    return [rows.values, weights, *(names[codes] for names, codes in zip(labels, rows.codes, strict=True))]


def _observations(summary: Summary, kept: list[list[NDArray[Any]]]) -> Observations:
    values, weights, *labels = (np.concatenate(column, axis=-1) for column in zip(*kept, strict=True))
    levels = summary.layout.levels
    codes = [np.array([known.index(x) for x in column]) for known, column in zip(levels, labels, strict=True)]
    return Observations(values[: len(summary.frame.exponent)], codes, weights)


def _no_rows(summary: Summary | None) -> DataError:
    if summary is None or not summary.dropped:
        return DataError("The table has no rows.")
    name, count = summary.dropped.most_common(1)[0]
    cause = "a weight of 0" if name is None else f"no value in column {quoted(name)}"
    return DataError(f"No rows are left to fit: {counted(count, 'row')} had {cause}.")
