"""Choosing the precision in which each batch is summed.

Floats are several times faster than double-double, and are enough for most large tables. Whether
they are enough depends on the data. So a batch is summed in floats and added to the summary, and
that summary is solved as a trial. If the trial is not within tolerance, the batch is summed again
in double-double while it is still in memory. A table that can be read again has a trial only each
time it has grown fourfold, and the batches between follow the last verdict.

Later rows can still make earlier rounding matter. `kaiki.solve.table` checks the final solution,
and in that rare case reads the table once more.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from kaiki.data import Batch
from kaiki.numerics.compiling import has_earned_compiling
from kaiki.numerics.threads import FEW_TERMS, serial_blas
from kaiki.solve.accuracy import SMALL_ROWS, SMALL_TERMS, Tolerance, Verdict, is_small
from kaiki.solve.equations import filled_terms
from kaiki.solve.least_squares import solve_in_double_double, solve_in_floats
from kaiki.solve.solution import Solution
from kaiki.summary.batch import summarise_batch
from kaiki.summary.combine import add_summaries, pool_keys
from kaiki.summary.folds import ROWS_PER_PARTITION, Folds
from kaiki.summary.layout import Layout
from kaiki.summary.pilot import NEARLY_PERFECT
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import Summary

# A trial costs a solve, so a table that can be read again has one only after this much growth.
_GROWTH_BETWEEN_TRIALS = 4
# A table that cannot be read again has a trial for every batch, and keeps this margin in hand.
_ONE_PASS_MARGIN = 30.0
# This many rows times features take some 20 ms in double-double. At so small a price, a table is
# summed finely enough for any later update too.
_CHEAP_ENTRIES = 400_000
# With fewer rows for each feature, a pilot is fitted only once a trial has called for it.
_ROWS_FOR_CHEAP_PILOT = 100
# Whether a small table takes the compiled kernel depends on the process's earlier work, and its
# coefficients must not. An error this far below their last bit does not change how they round.
_SAME_ROUNDING = Tolerance(every_digit=True, margin=2.0**20)
# OpenBLAS starts no threads for fewer multiplications, so there is no need to stop it.
_FEW_PRODUCTS = 2**18


@dataclass(frozen=True, kw_only=True)
class PrecisionPolicy:
    """What the choice of precision depends on, apart from the rows."""

    folds: Folds | None
    in_memory: bool  # so that loading Numba pays; a file's time goes on parsing
    replayable: bool
    allow_floats: bool = True
    is_least_squares: bool = False  # whether one model is to be solved, with no penalty


class AdaptiveAccumulator:
    """Sums each batch in the cheapest precision that keeps the accuracy promise."""

    def __init__(
        self, policy: PrecisionPolicy, earlier: Summary | None = None, first_row: int = 0
    ) -> None:
        self._policy = policy
        self._summary = earlier
        self._is_update = earlier is not None
        self._next_row = first_row  # counting dropped rows too, since they take their turn in folds
        self._rows_at_last_trial = 0
        self._last_trial_passed = True
        self._needs_pilot = False
        self.used_floats = False
        # The least-squares solution of all the rows so far, if the last batch's trial found it.
        self.solution: Solution | None = None

    @property
    def layout(self) -> Layout | None:
        return None if self._summary is None else self._summary.layout

    def add(self, batch: Batch, layout: Layout) -> None:
        rows = batch.size + (0 if self._summary is None else self._summary.row_count)
        self.solution = None
        summary = None
        with serial_blas_for(layout, batch.size):
            if self._may_use_floats(batch, layout, rows):
                if self._is_trial_due(rows):
                    summary = self._try_floats(batch, layout)
                elif self._last_trial_passed:
                    summary = self._sum(batch, layout, Precision.FLOAT)
                self.used_floats |= summary is not None
            elif self._may_use_kernel(batch, layout):
                summary = self._try_kernel(batch, layout)
            self._summary = summary or self._sum(batch, layout, Precision.DOUBLE_DOUBLE)
        self._next_row += batch.size

    def result(self) -> Summary | None:
        return self._summary

    def for_partition(self, number: int) -> AdaptiveAccumulator:
        policy = replace(self._policy, in_memory=True, replayable=True)
        return AdaptiveAccumulator(policy, first_row=number * ROWS_PER_PARTITION)

    def _may_use_floats(self, batch: Batch, layout: Layout, rows: int) -> bool:
        if not self._policy.allow_floats:
            return False
        if batch.matrix is not None:  # the sparse kernel has only double-double
            return False
        terms = len(layout.design.terms)  # the least there can be, whatever levels remain
        if rows <= terms:  # the terms are bound to be aliased, which floats cannot prove
            return False
        may_be_small = rows <= SMALL_ROWS and terms <= SMALL_TERMS
        return not may_be_small

    def _may_use_kernel(self, batch: Batch, layout: Layout) -> bool:
        """Whether this is the whole of a small table, in a process that has use for Numba."""
        policy = self._policy
        if not (policy.in_memory and policy.is_least_squares) or layout.design.categories:
            return False
        if layout.design.splines:  # their own kernel may round otherwise than NumPy
            return False
        is_whole = self._summary is None and batch.progress == 1 and batch.matrix is None
        if not is_whole or batch.size > SMALL_ROWS or len(layout.terms) > SMALL_TERMS:
            return False
        return has_earned_compiling(batch.size, layout.size)

    @np.errstate(all="ignore")
    def _try_kernel(self, batch: Batch, layout: Layout) -> Summary | None:
        """Return the compiled kernel's summary, if it gives the very coefficients of NumPy's."""
        summary = summarise_batch(batch, layout, Precision.DOUBLE_DOUBLE, must_compile=True)
        if not summary.row_count:
            return None
        (solution,) = solve_in_floats(summary, terms=layout.terms, tolerance=_SAME_ROUNDING)
        if not solution.is_within_tolerance:
            return None
        self.solution = solution
        return summary

    def _is_trial_due(self, rows: int) -> bool:
        if not self._policy.replayable:
            return True
        return rows >= _GROWTH_BETWEEN_TRIALS * self._rows_at_last_trial

    def _try_floats(self, batch: Batch, layout: Layout) -> Summary | None:
        """Return the summary with this batch summed in floats, if that is accurate enough."""
        piloted = self._needs_pilot or not self._is_pilot_costly(batch, layout)
        summary = self._sum(batch, layout, Precision.FLOAT, piloted=piloted)
        if is_small(summary):  # so many rows were dropped that it is owed every digit after all
            return None
        total = pool_keys(summary)
        if not total.row_count:
            return None
        is_cheap = total.row_count * total.layout.size <= _CHEAP_ENTRIES
        tolerance = Tolerance(
            margin=1.0 if self._policy.replayable else _ONE_PASS_MARGIN,
            leave_room_for_updates=self._is_update or is_cheap,
        )
        solution = _solve_trial(total, tolerance)
        if solution.is_within_tolerance:
            self.solution = solution
        elif not piloted and solution.rss[0] < NEARLY_PERFECT * solution.explained[0]:
            self._needs_pilot = True
            return self._try_floats(batch, layout)
        self._rows_at_last_trial = total.row_count
        self._last_trial_passed = self.solution is not None
        return summary if self._last_trial_passed else None

    def _is_pilot_costly(self, batch: Batch, layout: Layout) -> bool:
        """Whether a pilot would be fitted, and to a large share of the rows."""
        has_pilot = self._policy.in_memory and layout.size == 1 + len(layout.design.variables)
        return has_pilot and batch.size < _ROWS_FOR_CHEAP_PILOT * layout.size

    def _sum(
        self, batch: Batch, layout: Layout, precision: Precision, *, piloted: bool = True
    ) -> Summary:
        """Return the summary so far, with a batch added."""
        folds = self._policy.folds
        earlier = self._summary
        part = summarise_batch(
            batch,
            layout,
            precision,
            keys=None if folds is None else folds.labels(batch, self._next_row),
            earlier=earlier,
            may_compile=self._policy.in_memory,
            piloted=piloted,
        )
        return part if earlier is None else add_summaries(earlier, part)


def serial_blas_for(layout: Layout, rows: int) -> AbstractContextManager[None]:
    """Keep BLAS to one thread for a narrow model, in products of this many rows."""
    is_narrow = len(layout.design.terms) <= FEW_TERMS and not layout.design.categories
    return serial_blas(is_narrow and rows * layout.size**2 > _FEW_PRODUCTS)


@np.errstate(all="ignore")
def _solve_trial(summary: Summary, tolerance: Tolerance) -> Solution:
    """Return the least-squares solution, good or bad.

    The sums' rounding exceeds the solve's, so a finer solve cannot rescue an inaccurate trial.
    Double-double is tried only to settle the rank, which sums over categories are exact enough for.
    """
    terms = filled_terms(summary)
    (solution,) = solve_in_floats(summary, terms=terms, tolerance=tolerance)
    if solution.accuracy.first_verdict == Verdict.RANK_UNCERTAIN:
        (solution,) = solve_in_double_double(summary, terms=terms, tolerance=tolerance)
    return solution
