"""Stochastic descent that picks its own steps.

The columns are scaled, and the rate is half of one over a row's mean squared length. A step that
would overshoot its own row is shortened. The run goes in *rounds*, and each round ends at the mean
of its second half (Polyak and Juditsky, 1992).

After a round, one pass measures the cost and its gradient. The next round takes the noise that the
rows have at that point out of their gradients (Johnson and Zhang, 2013), so the rate need not fall.
A round is made twice as long when the last gained slowly (Allen-Zhu and Yuan, 2016). Heavy and long
rows are then drawn more often, with less weight each time (Needell, Srebro and Ward, 2014).

The run knows nothing of the optimum. It ends when a round no longer lowers the cost.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.descent.loop import Path
from kaiki.descent.settings import SGD
from kaiki.descent.sgd.passes import Passes
from kaiki.descent.sgd.sampler import Sampler
from kaiki.descent.sgd.stepper import NO_MARKS, Stepper
from kaiki.kernels.sgd_rule import Coefficients, EncodedRows, Rule
from kaiki.numerics.arrays import Floats, Ints, reciprocal_or_zero

_STEP_SHARE = 0.5  # of the step that would fit a row of mean length exactly
_LONGEST_COPY = 1.5  # mean squared lengths. A longer row is split, once the run proves slow

# The mean over t rows leaves the cost about p/t above the least, for p coefficients.
_FIRST_ROWS_PER_TERM = 1_000
_FIRST_EPOCHS = (1 / 8, 2)  # at least enough to be worth a pass, and at most what can still help
_LEAST_FIRST_ROWS = 64
_SLOW_GAIN = 0.1  # a round that gains more than this share of the last one's gain was too short

# Work is counted in multiplications: a row's non-zeros, and this many for fetching it.
_ROW_WORK = 10
# A run has settled when a round gains less than this share of the cost. A slow direction shows
# only in a long round, so a round of less work must gain less in proportion.
_SETTLED = 1e-4
_LONG_ROUND_WORK = 2**29
# A run gives up after this much work, some seconds, or this many epochs if that is more.
_MOST_WORK = 2**31
_MOST_EPOCHS = 200
# As shares of the target's variance: a cost that is mere rounding, and one that is as good as 0.
_ROUNDING = 1e-26
_NEGLIGIBLE = 1e-7

_FIRST_RECORDED = 100  # updates
_RECORDED_IN_ROUND = 32
_NO_EPOCHS = 2**62  # an epoch so long that no batch is cut short by its end


class Point(NamedTuple):
    theta: Floats
    cost: float
    gradient: Floats


@dataclass(frozen=True, kw_only=True)
class Problem:
    """J = (weighted mean of ((x − centre)·θ − y)²)/2 + Σ ridge·θ²/2."""

    passes: Passes
    centre: Floats
    ridge: Floats
    intercept: bool

    def measure(self, theta: Floats) -> Point:
        squares, gradient = self.passes.gradient(theta, self.centre)
        pull = self.ridge * theta
        return Point(theta, (squares + float(np.sum(pull * theta))) / 2, gradient + pull)


def descend_untuned(
    problem: Problem,
    settings: SGD,
    start: Floats,
    sampler: Sampler,
    *,
    records_path: bool,
    report: Callable[[], None],
) -> tuple[Path, float]:
    """Return the path, and how many epochs it took. A cost that was not measured is NaN.

    Without `records_path`, only the end of each round is recorded.
    """
    n = problem.passes.buffer.row_count
    target_mean, target_variance = problem.passes.target_moments
    usual_cost = (target_variance or target_mean**2 or 1.0) / 2
    row_work = _ROW_WORK + float(problem.passes.columns.nonzero.sum()) / n
    most_rows = max(_MOST_EPOCHS * n, int(_MOST_WORK / row_work))
    if settings.epochs is not None:
        most_rows = settings.epochs * n

    rounds = _Rounds(problem, settings, sampler, records_path=records_path)
    point = Point(start.copy(), np.inf, np.zeros(len(start)))
    if problem.intercept and most_rows:  # this is what centring the target comes to
        column_means = problem.passes.columns.mean - problem.centre
        point.theta[0] += target_mean - np.sum(column_means * start)

    length = _first_round_length(n, rounds.term_count)
    rows_done = 0
    gain = np.inf
    is_settled = False
    while rows_done < most_rows and not is_settled:
        length = min(length, most_rows - rows_done)
        earlier_gain = gain
        earlier_cost = point.cost
        point = rounds.advance(point, length)
        rows_done += length
        report()

        # A short round can miss the few rows that matter, but the gradient shows what they hold.
        gain = max(earlier_cost - point.cost, rounds.best_single_gain(point))
        if settings.tol:
            is_settled = gain < settings.tol
        else:
            is_last = rows_done >= most_rows and settings.epochs is None
            strictness = 1.0 if is_last else min(1.0, length * row_work / _LONG_ROUND_WORK)
            zero = _NEGLIGIBLE if rows_done * row_work > _LONG_ROUND_WORK / 4 else _ROUNDING
            is_settled = (
                gain <= _SETTLED * strictness * point.cost or point.cost < zero * usual_cost
            )
        if gain > _SLOW_GAIN * earlier_gain:
            length *= 2
            rounds.split_long_rows()

    steps, thetas, costs = zip((0, start, np.nan), *rounds.history, strict=True)
    path = Path(
        status="converged" if is_settled else "stopped",
        step=np.array(steps, np.intp),
        theta=np.array(thetas),
        cost=np.array(costs),
    )
    return path, rows_done / n


def _first_round_length(row_count: int, term_count: int) -> int:
    least, most = (int(epochs * row_count) for epochs in _FIRST_EPOCHS)
    return max(min(_FIRST_ROWS_PER_TERM * term_count, most), least, _LEAST_FIRST_ROWS)


class _Rounds:
    """Runs rounds, and keeps their history as (updates so far, θ, cost)."""

    def __init__(
        self, problem: Problem, settings: SGD, sampler: Sampler, *, records_path: bool
    ) -> None:
        self.history: list[tuple[int, Floats, float]] = []
        self._problem = problem
        self._sampler = sampler
        self._records_path = records_path
        self._updates = 0
        self._has_split = False

        columns = problem.passes.columns
        row_count = problem.passes.buffer.row_count
        mean_square = columns.mean_square(problem.centre)
        if problem.intercept:  # which does the work of every other constant column
            mean_square[1:] *= columns.variance[1:] > 0
        else:
            mean_square[0] = 0
        self.term_count = max(1, int(np.count_nonzero(mean_square)))
        self._per_square = reciprocal_or_zero(mean_square)
        self._step = reciprocal_or_zero((mean_square + problem.ridge) * (mean_square > 0))

        # The rows of a batch add up only where they share columns, so sparse ones allow more.
        batch_size = min(settings.batch_size or 1, row_count)
        nonzeros = columns.nonzero[mean_square > 0].sum() / row_count
        length = (self.term_count + (batch_size - 1) * nonzeros) / batch_size
        self._rule = Rule(
            rate=_STEP_SHARE / length,
            decay=0.0,
            batch_size=batch_size,
            epoch_size=_NO_EPOCHS,
            target_factor=1.0,
            is_capped=True,
        )

    def best_single_gain(self, point: Point) -> float:
        """Return the most that changing one coefficient alone would lower the cost."""
        return float(np.max(self._step * point.gradient**2)) / 2

    def split_long_rows(self) -> None:
        """Draw a row as often as it takes for none of its steps to be shortened."""
        if self._has_split:
            return
        self._has_split = True
        zeros = np.zeros(len(self._step))
        state = self._new_state(zeros, zeros)

        def count_copies(rows: EncodedRows) -> Ints:
            lengths = np.empty(len(rows.target))
            self._problem.passes.kernels.measure_lengths(rows, state, lengths)
            return np.maximum(np.ceil(lengths / self.term_count / _LONGEST_COPY), 1).astype(np.intp)

        self._sampler.split_rows(count_copies)

    def _new_state(self, theta: Floats, gradient: Floats) -> Coefficients:
        return Coefficients(
            theta=theta,
            centre=self._problem.centre,
            step=self._step,
            pull=gradient * self._per_square,
            drag=self._problem.ridge * self._per_square,
            lag=np.zeros(len(theta)),
            is_raw=False,
        )

    def advance(self, point: Point, length: int) -> Point:
        """Run a round of `length` rows. A point whose cost is unknown has no gradient to use."""
        is_anchored = point.cost < np.inf
        anchor = point.theta if is_anchored else np.zeros(len(point.theta))
        state = self._new_state(point.theta - anchor, point.gradient)
        rule = self._rule._replace(target_factor=0.0 if is_anchored else 1.0)
        self._run(Stepper(self._problem.passes, state, rule), length // 2, anchor)
        state.lag[:] = 0
        second_half = Stepper(self._problem.passes, state, rule)
        self._run(second_half, length - length // 2, anchor)

        reached = self._problem.measure(anchor + (state.theta - state.lag / second_half.updates))
        if is_anchored and not reached.cost <= point.cost:
            reached = _best_between(point, reached)
        if self.history and self.history[-1][0] == self._updates:
            self.history.pop()
        self.history.append((self._updates, reached.theta, reached.cost))
        return reached

    def _run(self, stepper: Stepper, length: int, anchor: Floats) -> None:
        marks = NO_MARKS
        if self._records_path:
            total = stepper.count_updates(length)
            spaced = np.linspace(0, total, _RECORDED_IN_ROUND // 2 + 1).astype(np.intp)
            early = np.arange(min(total, _FIRST_RECORDED - self._updates) + 1)
            marks = np.union1d(early, spaced)
        for rows, order in self._sampler.take(length):
            last = stepper.updates + stepper.count_updates(len(order))
            due = marks[(stepper.updates < marks) & (marks <= last)]
            for mark, theta in zip(due.tolist(), stepper.run(rows, order, due), strict=True):
                self.history.append((self._updates + mark, anchor + theta, np.nan))
        self._updates += stepper.updates


def _best_between(start: Point, end: Point) -> Point:
    """Go back along a round that raised the cost. The cost is a parabola along the way."""
    move = end.theta - start.theta
    slope = float(np.sum(start.gradient * move))
    curvature = float(np.sum((end.gradient - start.gradient) * move))
    if not (slope < 0 < curvature < np.inf):
        return start
    share = min(-slope / curvature, 1.0)
    return Point(
        theta=start.theta + share * move,
        cost=max(start.cost + share * slope + share**2 * curvature / 2, 0.0),
        gradient=start.gradient + share * (end.gradient - start.gradient),
    )
