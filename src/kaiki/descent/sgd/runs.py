"""From a descent's settings and rows to its path, in the coefficients of the model's terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kaiki.data import Progress
from kaiki.descent.loop import BLOW_UP, Path, descend
from kaiki.descent.settings import SGD, only_rate, standardises
from kaiki.descent.sgd.coordinates import Coordinates
from kaiki.descent.sgd.fixed import FixedRate, count_epochs, find_rates, take_epochs
from kaiki.descent.sgd.passes import Passes
from kaiki.descent.sgd.powers import OrthogonalPowers
from kaiki.descent.sgd.sampler import Sampler
from kaiki.descent.sgd.scaling import Centring, find_ridge, find_steps
from kaiki.descent.sgd.stepper import NO_EXTRAS
from kaiki.descent.sgd.untuned import Problem, descend_untuned
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.solve.penalised import Penalty

# A run at a rate that can overshoot has diverged if its cost ends this many times too high.
_GROWTH = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    settings: SGD
    coordinates: Coordinates
    passes: Passes
    penalty: Penalty
    random: np.random.Generator
    progress: Progress
    surface: Surface | None  # the cost with its optimum, if that is known
    # Whether the model is so wide or so sparse that no update may touch all of θ. Each row then
    # carries the ridge of its own terms, and `scale` keeps the zeros.
    is_large: bool

    @property
    def records_path(self) -> bool:
        """Whether to keep θ between the passes. Only the `surface` gives its cost there."""
        return self.surface is not None and not self.is_large


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`path.theta` has the coefficients of `Coordinates.basis`.

    `path.cost` is the whole J, but with a rate and a known optimum it is J less the minimum.
    """

    path: Path
    mean_square: float  # of the residuals at the end, where the optimum is unknown
    rate: float | None
    max_stable_rate: float
    best_rate: float
    scaled_theta: Floats | None = None  # the path on standardised columns
    epochs: float


def run_untuned(job: Job) -> Outcome:
    coordinates = job.coordinates
    design = coordinates.design
    passes = job.passes
    powers = OrthogonalPowers([])
    if not job.penalty.applies:  # a ridge is on each power as it stands
        powers = OrthogonalPowers.find(coordinates, passes.buffer)
    if powers.families:
        passes = replace(passes, buffer=passes.buffer.map(powers.transform))
    centring = Centring.none(passes)
    if design.intercept:
        centring = Centring.of_far_columns(passes, has_levels=bool(design.categories))

    problem = Problem(
        passes=centring.passes,
        centre=centring.centre,
        ridge=find_ridge(centring.passes, job.penalty),
        intercept=design.intercept,
    )
    start = centring.apply(powers.from_powers(coordinates.read_start(job.settings.start)))
    path, epochs = descend_untuned(
        problem,
        job.settings,
        start,
        Sampler(centring.passes.buffer, job.random, job.settings.sampling),
        records_path=job.records_path,
        report=lambda: job.progress(None),
    )
    if job.surface is None:
        path.cost[0] = problem.measure(start).cost
    working = coordinates.to_working(powers.to_powers(centring.undo(path.theta)))
    limit, best = _bound_plain_rates(job)
    return Outcome(
        path=path._replace(theta=working),
        mean_square=2 * path.cost[-1] - float(np.sum(problem.ridge * path.theta[-1] ** 2)),
        rate=None,
        max_stable_rate=limit,
        best_rate=best,
        epochs=epochs,
    )


def _bound_plain_rates(job: Job) -> tuple[float, float]:
    """Return rates for a user who goes on to give one, from the ranges of the variables alone."""
    if job.surface is None:
        return np.nan, np.nan
    heaviest = max(float(rows.weights.max(initial=1.0)) for rows in job.passes.buffer)
    summary = job.surface.summary
    farthest = np.maximum(-summary.stats.low[0], summary.stats.high[0])
    longest = sum(
        math.prod(farthest[variable] ** (2 * power) for variable, power in powers)
        for powers, _ in summary.design.terms
    )
    return find_rates(
        longest=heaviest * float(longest),
        mean_length=float(job.surface.raw.hessian.trace()),
        steepest=0.0,
        batch_size=1,
        row_count=job.passes.buffer.row_count,
    )


def run_fixed(job: Job, ridge_matrix: Floats | None) -> Outcome:
    """`ridge_matrix` is the Hessian of the penalty, where that is not diagonal."""
    settings = job.settings
    centring, rule = _prepare_fixed(job, ridge_matrix)
    row_count = job.passes.buffer.row_count
    is_standardised = standardises(settings) and not job.is_large

    def to_working(thetas: Floats) -> Floats:
        return job.coordinates.to_working(centring.undo(thetas))

    def to_scaled(thetas: Floats) -> Floats:
        return job.coordinates.to_working(thetas * np.sqrt(reciprocal_or_zero(rule.step)))

    def measure(thetas: Floats) -> Floats:
        """Where the optimum is known, the costs are less the minimum."""
        if job.surface is None:
            return rule.measure(thetas)
        if is_standardised:
            return job.surface.scaled.excess(to_scaled(thetas))
        return job.surface.raw.excess(job.coordinates.to_written(to_working(thetas)))

    start = centring.apply(job.coordinates.read_start(settings.start))
    if is_standardised:
        start[rule.step == 0] = 0
    elif settings.start is None and not job.coordinates.design.intercept:
        start[:] = 0  # where a category stands in for the intercept, that is at the target's mean
    rates = _find_rates_by(job, rule, is_standardised=is_standardised)
    rate = only_rate(settings)
    if rate is None:
        _, rate = rates(rule.longest_row)
    stepper = rule.start(start, rate, settings)
    epochs = count_epochs(settings, row_count, is_large=job.is_large)
    least = 0.0 if job.surface is None else job.surface.least
    usual_cost = float(measure(np.array([start, 0 * start])).sum()) + least

    stretches = take_epochs(
        stepper,
        Sampler(rule.passes.buffer, job.random, settings.sampling),
        epochs,
        measure,
        records_path=job.records_path,
        report=job.progress,
    )
    path = descend(stretches, steps=None, tol=settings.tol or 0.0, ceiling=BLOW_UP * usual_cost)

    epochs_done = path.steps / stepper.count_updates(row_count)
    saw_every_row = settings.sampling == "shuffle" and epochs_done >= 1
    limit, best = rates(stepper.longest if saw_every_row else rule.longest_row)
    has_diverged = rate >= limit and path.cost[-1] > _GROWTH * usual_cost
    if job.surface is not None and not job.is_large:
        # Past batch descent's limit even the mean path grows, unless a decay brings the rate back.
        last_rate = rate / (1 + settings.decay * path.steps)
        batch_limit, _ = job.surface.objective(is_standardised).curvature.rates()
        has_diverged |= last_rate >= batch_limit
    status = "diverged" if has_diverged else path.status
    return Outcome(
        path=path._replace(status=status, theta=to_working(path.theta)),
        mean_square=2 * float(path.cost[-1]) - rule.penalty(path.theta[-1]),
        rate=rate,
        max_stable_rate=limit,
        best_rate=best,
        scaled_theta=to_scaled(path.theta) if is_standardised else None,
        epochs=epochs_done,
    )


def _prepare_fixed(job: Job, ridge_matrix: Floats | None) -> tuple[Centring, FixedRate]:
    design = job.coordinates.design
    centring = Centring.none(job.passes)
    step: Floats = np.ones(job.passes.width)
    step[0] = design.intercept
    if standardises(job.settings):
        if design.intercept and job.is_large:
            centring = Centring.of_far_columns(job.passes, has_levels=bool(design.categories))
        elif design.intercept:
            centring = Centring.of_all(job.passes)
        step = find_steps(centring.passes, design.intercept)

    passes = centring.passes
    extras = NO_EXTRAS._replace(offsets=centring.offsets)
    ridge = extras.penalty
    if job.penalty.ridge:
        ridge = find_ridge(passes, job.penalty)[None] if ridge_matrix is None else ridge_matrix
        if job.is_large:
            share_of_rows = passes.columns.nonzero / passes.buffer.row_count
            extras = extras._replace(shrinkage=ridge[0] * reciprocal_or_zero(share_of_rows))
        else:
            if design.intercept and ridge_matrix is None:  # the cost leaves out a constant column
                ridge = ridge * (passes.columns.variance > 0)
            extras = extras._replace(penalty=ridge)
    rule = FixedRate(passes=passes, centre=centring.centre, step=step, extras=extras, ridge=ridge)
    return centring, rule


def _find_rates_by(
    job: Job, rule: FixedRate, *, is_standardised: bool
) -> Callable[[float], tuple[float, float]]:
    """Return the function from the longest row's length to the stable rate and a good one."""
    row_count = job.passes.buffer.row_count
    batch_size = min(job.settings.batch_size or 1, row_count)

    def rates(longest: float) -> tuple[float, float]:
        if job.surface is None or job.is_large:
            squares = rule.passes.columns.mean_square(rule.centre)
            squares[: len(rule.extras.offsets)] -= rule.extras.offsets**2
            mean_length = float(np.sum(rule.step * squares)) + rule.ridge_curvature
            steepest = mean_length  # which it cannot exceed
        else:
            objective = job.surface.objective(is_standardised)
            if batch_size == row_count and job.settings.sampling == "shuffle":
                return objective.curvature.rates()
            mean_length = float(objective.hessian.trace())
            steepest = objective.curvature.steepest
        return find_rates(
            longest=longest + rule.ridge_curvature,
            mean_length=mean_length,
            steepest=steepest,
            batch_size=batch_size,
            row_count=row_count,
        )

    return rates
