"""Stochastic descent at a given rate: θ ← θ − rate·w·(f(x) − y)·x."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.descent.loop import Stretch, worth_recording
from kaiki.descent.settings import SGD
from kaiki.descent.sgd.passes import Passes
from kaiki.descent.sgd.sampler import Sampler
from kaiki.descent.sgd.stepper import Stepper
from kaiki.kernels.sgd_rows import UNUSED
from kaiki.kernels.sgd_rule import Coefficients, Extras, Rule
from kaiki.numerics.arrays import Floats

# With no `epochs`, a run takes this many. A table that is not large gets enough for some updates.
_EPOCHS = 5
_LEAST_UPDATES = 10_000
_TIMES_WITH_TOL = 20
_FLATTEST = 1e-60  # so that rows of zeros still give a finite rate


def count_epochs(settings: SGD, row_count: int, *, is_large: bool) -> int:
    if settings.epochs is not None:
        return settings.epochs
    updates_in_epoch = -(-row_count // (settings.batch_size or 1))
    epochs = _EPOCHS if is_large else max(_EPOCHS, -(-_LEAST_UPDATES // updates_in_epoch))
    return epochs if settings.tol is None else epochs * _TIMES_WITH_TOL


@dataclass(frozen=True, kw_only=True)
class FixedRate:
    """The rule on some rows. θ goes with the columns less `centre`, and is in the user's units."""

    passes: Passes
    centre: Floats
    step: Floats  # 1, or for standardised columns 1/variance
    extras: Extras
    ridge: Floats  # the Hessian of the penalty, or its diagonal as one row; empty with none

    def start(self, theta: Floats, rate: float, settings: SGD) -> Stepper:
        row_count = self.passes.buffer.row_count
        state = Coefficients(
            theta=theta.copy(),
            centre=self.centre,
            step=self.step,
            pull=UNUSED,
            drag=UNUSED,
            lag=UNUSED,
            is_raw=bool((self.step[1:] == 1).all() and not self.centre.any()),
        )
        rule = Rule(
            rate=rate,
            decay=settings.decay,
            batch_size=min(settings.batch_size or 1, row_count),
            epoch_size=row_count,
            target_factor=1.0,
            is_capped=False,
        )
        return Stepper(self.passes, state, rule, self.extras)

    def measure(self, thetas: Floats) -> Floats:
        """Return the cost of each row of `thetas`. Each takes a pass, unless it is all zeros."""
        costs = []
        for theta in thetas:
            if not theta.any():
                mean, variance = self.passes.target_moments
                costs.append((variance + mean * mean) / 2)
                continue
            own = theta.copy()
            own[0] -= np.sum(self.extras.offsets * theta[: len(self.extras.offsets)])
            costs.append((self.passes.mean_square(own, self.centre) + self.penalty(theta)) / 2)
        return np.array(costs)

    def penalty(self, theta: Floats) -> float:
        """Return twice what the ridge adds to the cost."""
        if len(self.ridge) > 1:
            return float(theta @ self.ridge @ theta)
        return float(np.sum(self.ridge * theta**2)) if len(self.ridge) else 0.0

    @cached_property
    def longest_row(self) -> float:
        """The greatest w·Σ step·x², by a pass at the rate 0."""
        probe = self.start(np.zeros(len(self.step)), 0.0, SGD())
        for rows in self.passes.buffer:
            probe.run(rows, np.arange(len(rows.target)))
        return probe.longest

    @property
    def ridge_curvature(self) -> float:
        """The most that the penalty adds to the cost's curvature in any direction."""
        if not len(self.extras.penalty):  # a ridge that rows carry divides θ, so cannot overshoot
            return 0.0
        if len(self.ridge) == 1:
            return float(np.max(self.ridge * self.step))
        scale = np.sqrt(self.step)
        return float(np.linalg.norm(self.ridge * scale * scale[:, None], 2))


def take_epochs(
    stepper: Stepper,
    sampler: Sampler,
    epochs: int,
    measure: Callable[[Floats], Floats],
    *,
    records_path: bool,
    report: Callable[[float], None],
) -> Iterator[Stretch]:
    """Yield a run's points, with each epoch's change in cost.

    Without `records_path`, the points are only the ends of the epochs.
    """
    theta = stepper.state.theta
    epoch_size = stepper.rule.epoch_size
    epoch_cost = float(measure(theta[None])[0])
    yield Stretch.at_start(theta, epoch_cost)

    rows_done = 0
    rows_at_once = epochs * epoch_size if records_path else epoch_size
    while rows_done < epochs * epoch_size:
        for rows, order in sampler.take(rows_at_once):
            # An epoch's rows come as several shards, or as one part of a draw of whole epochs.
            ends = np.arange(epoch_size - rows_done % epoch_size, len(order) + 1, epoch_size)
            epoch_ends = stepper.updates + stepper.count_updates(ends)
            marks = epoch_ends
            if records_path:
                last = stepper.updates + stepper.count_updates(len(order))
                marks = np.union1d(worth_recording(stepper.updates, last, len(theta)), marks)
            path = stepper.run(rows, order, marks)
            rows_done += len(order)
            report(rows_done / (epochs * epoch_size))

            cost = measure(path)
            is_end = np.isin(marks, epoch_ends)
            change = np.full(len(marks), np.inf)
            change[is_end] = np.abs(np.diff(cost[is_end], prepend=epoch_cost))
            if is_end.any():
                epoch_cost = float(cost[is_end][-1])
            if len(marks):
                yield Stretch(marks, path, cost, change)


def find_rates(
    *, longest: float, mean_length: float, steepest: float, batch_size: int, row_count: int
) -> tuple[float, float]:
    """Return a rate below which no update overshoots, and a good one.

    A random batch's curvature lies between the longest row's and the whole table's, `steepest`
    (Gower et al., 2019). The good rate is a quarter over that curvature for a row of mean squared
    length (Bach and Moulines, 2013).
    """
    smallest_batch = row_count % batch_size or batch_size  # an epoch's last

    def curvature(length: float) -> float:
        return max((smallest_batch - 1) * steepest + length, _FLATTEST) / smallest_batch

    return 2 / curvature(longest), min(1 / curvature(longest), 1 / (4 * curvature(mean_length)))
