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


def summarise_and_solve(
    design: Design, batches: Callable[[], Iterable[Batch]], *, replayable: bool, compiled: bool
) -> tuple[Summary, Solution]:
    """The summary of a table and its exact solution."""
    margin = 1.0 if replayable else _ONE_SHOT_MARGIN
    for ladder in (list(Precision), [Precision.FULL]):
        run = _Pass(design, ladder, margin, compiled)
        for batch in batches():
            run.add(batch)
        try:
            return run.finish()
        except PrecisionError:
            if not (replayable and run.coarse):
                raise
    raise AssertionError("a pass at full precision is never coarse")


class _Pass:
    """Judges each batch together with those before it, and sums it again more finely while it is still at hand."""

    def __init__(self, design: Design, ladder: list[Precision], margin: float, compiled: bool) -> None:
        self.design, self.ladder, self.margin, self.compiled = design, ladder, margin, compiled
        self.total: Summary | None = None
        self.solution: Solution | None = None
        self.first_rung = 0
        self.coarse = False  # whether any batch was summed at less than full precision
        self.kept: list[list[NDArray[Any]]] | None = []  # all the rows, while the table is small

    def add(self, batch: Batch) -> None:
        rows = batch.size + (0 if self.total is None else int(self.total.count[0]))
        surely_small = rows <= SMALL_ROWS and len(self.design.terms) <= SMALL_TERMS
        for precision in self.ladder[-1 if surely_small else self.first_rung :]:
            part = summarise(self.design, batch, precision, near=self.total, compiled=self.compiled)
            total = part if self.total is None else self.total + part
            self.solution = None
            small = is_small(total)
            if not part.count[0] or (not small and self._solves(total)):
                break
        if not small:
            self.first_rung, self.kept = max(0, self.ladder.index(precision) - 1), None
        elif self.kept is not None and part.count[0]:
            self.kept.append(_columns(self.design, batch))
        self.total = total
        self.coarse |= precision is not Precision.FULL

    def _solves(self, total: Summary) -> bool:
        try:
            self.solution = solve(total, margin=self.margin)
        except PrecisionError:
            return False
        return True

    def finish(self) -> tuple[Summary, Solution]:
        total = self.total
        if total is None or not total.count[0]:
            raise _no_rows(total)
        rows = None if self.kept is None else partial(_observations, total, self.kept)
        return total, self.solution or solve(total, rows=rows)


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
