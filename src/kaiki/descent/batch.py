"""Batch descent on a summary. It takes the steps of the row-by-row formula, at O(p²) a step."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from kaiki.descent.advice import refuse_shortfall
from kaiki.descent.columns import Columns
from kaiki.descent.diagnosis import diagnose
from kaiki.descent.loop import MOST_STEPS, Path, Stretch, descend, descend_unstably
from kaiki.descent.quadratic import Quadratic
from kaiki.descent.record import DescentRecord
from kaiki.descent.run import Run, describe_batch
from kaiki.descent.settings import GradientDescent, read_start, standardises
from kaiki.descent.surface import Surface
from kaiki.descent.tuning import Rule, choose_rule, expected_steps
from kaiki.errors import PrecisionError
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.accuracy import COEFFICIENT_TOLERANCE
from kaiki.solve.basis import Basis
from kaiki.solve.equations import written_norms
from kaiki.solve.iterative.columns import UNSQUARABLE
from kaiki.solve.solution import Solution
from kaiki.summary.monomials import has_products

_STRETCH = 250  # steps, whose costs are then found together
_LARGEST_EXPONENT = 450  # of 2, in a column whose squares floats can still hold
# A run at a rate, with no `tol`, has converged within this share of `Surface.near` of the minimum.
_SETTLED = 1e-12

# For a run with no rate:
_AIM = COEFFICIENT_TOLERANCE / 1000  # so that small coefficients have their digits too
_FINEST = 1e-30  # of θ: all that double-double can resolve
_EPSILON = float(np.finfo(np.float64).eps)
_SLOW_CONDITION = 1e4  # past this, merely standardised powers would take thousands of steps
_MOST_TUNED_STEPS = 1_000_000
_HOPELESS_STEPS = 2_000  # a run that would need more than the most shows only its beginning


@np.errstate(all="ignore")
def descend_on_summary(
    surface: Surface, settings: GradientDescent
) -> tuple[Solution, DescentRecord]:
    surface.require_terms()
    exponents = surface.summary.scaling.feature_exponents(surface.basis.features)
    if np.abs(exponents).max() > _LARGEST_EXPONENT:
        raise PrecisionError(UNSQUARABLE)
    if settings.plain:
        return diagnose(surface, _run_plain(surface, settings))

    run = _run_tuned(surface, settings)
    solution, descent = diagnose(surface, run)
    if settings.steps is None and not settings.tol and not _has_arrived(surface, run):
        assert run.objective is not None
        refuse_shortfall(descent, run.objective.curvature)
    return solution, descent


def _run_plain(surface: Surface, settings: GradientDescent) -> Run:
    """The plain rule, with nothing added that was not asked for."""
    written_start = read_start(settings.start, surface.names)
    scaled = standardises(settings)
    if settings.orthogonal:
        columns = Columns.orthogonal(surface)
        objective = columns.objective
        start = columns.from_written(written_start)
    else:
        objective = surface.objective(scaled)
        start = surface.to_scaled(written_start) if scaled else written_start
    rule = choose_rule(settings, objective.curvature, surface.weight)
    path = _descend_at_rate(surface, objective, start, rule, settings)

    run = replace(describe_batch(settings, rule, path), objective=objective)
    if settings.orthogonal:
        return replace(run, theta=path.theta @ columns.to_written)
    if scaled:
        return replace(run, theta=surface.from_scaled(path.theta), scaled_theta=path.theta)
    return run


def _descend_at_rate(
    surface: Surface, objective: Quadratic, start: Floats, rule: Rule, settings: GradientDescent
) -> Path:
    is_open_ended = settings.tol is None and settings.steps is None
    stretches = _stretches(objective, start, rule, by_change=not is_open_ended)
    steps = MOST_STEPS if settings.steps is None else settings.steps
    if not rule.is_stable:
        first_cost = float(objective.excess(start)) + surface.least
        return descend_unstably(stretches, steps=steps, first_cost=first_cost)

    settled = _SETTLED * surface.near
    tol = settled if is_open_ended else (settings.tol or 0.0) / rule.cost_factor
    path = descend(stretches, steps=steps, tol=tol)
    if settings.tol is None and path.cost[-1] < settled:
        return path._replace(status="converged")
    return path


def _stretches(
    objective: Quadratic, theta: Floats, rule: Rule, *, by_change: bool
) -> Iterator[Stretch]:
    """The stopping rule looks at the change in the cost, or else at its excess."""
    slope = rule.mean_rate * objective.hessian
    pull = rule.mean_rate * objective.correlations
    velocity: Floats = np.zeros(len(theta))
    cost = objective.excess(theta[None])
    yield Stretch.at_start(theta, cost[0])
    for first in count(1, _STRETCH):
        path, velocity = _take_steps(slope, pull, rule.momentum, theta, velocity, _STRETCH)
        theta = path[-1]
        before = cost[-1]
        cost = objective.excess(path)
        change = np.abs(np.diff(cost, prepend=before)) if by_change else cost
        yield Stretch(np.arange(first, first + _STRETCH), path, cost, change)


def _take_steps(
    slope: Floats, pull: Floats, momentum: float, theta: Floats, velocity: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Return the next points, (steps, p), and the last velocity. −rate·∇J is pull − slope·θ."""
    path = np.empty((steps, len(theta)))
    for row in path:
        step = pull - slope.dot(theta)
        velocity = momentum * velocity + step if momentum else step
        theta = np.add(theta, velocity, row)
    return path, velocity


def _run_tuned(surface: Surface, settings: GradientDescent) -> Run:
    """The same rule on standardised columns, to the last digit, at a rate from the curvature."""
    columns, is_orthogonal = _choose_columns(surface, settings)
    objective = columns.objective
    rule = choose_rule(settings, objective.curvature, surface.weight)
    written_start = read_start(settings.start, surface.names)
    if is_orthogonal or not written_start.any():
        start = columns.from_written(written_start)
    else:
        start = surface.to_scaled(written_start)

    steps = settings.steps
    if steps is None:
        is_hopeless = expected_steps(objective.curvature) > _MOST_TUNED_STEPS
        steps = _HOPELESS_STEPS if is_hopeless else 2 * _MOST_TUNED_STEPS
    path = descend(
        _precise_stretches(columns, start, rule, by_change=bool(settings.tol)),
        steps=steps,
        tol=settings.tol / rule.cost_factor if settings.tol else _AIM,
    )

    high, low = np.split(path.theta, 2, axis=1)
    end = columns.coefficients(DoubleDouble(high[-1], low[-1]))
    theta = high @ columns.to_written
    theta[-1] = end.basis.user_coefficients(end.values)[0]
    theta[0] = written_start
    return replace(
        describe_batch(settings, rule, path._replace(theta=high)),
        objective=objective,
        theta=theta,
        precise_end=end,
        scaled_theta=None if is_orthogonal else high,
        is_orthogonal=is_orthogonal,
    )


def _choose_columns(surface: Surface, settings: GradientDescent) -> tuple[Columns, bool]:
    """Return the columns, and whether they are more than standardised."""
    if settings.orthogonal:
        return Columns.orthogonal(surface), True
    standardised = Columns.standardised(surface)
    can_centre = not surface.summary.design.intercept and any(surface.exact.basis.centred[:-1])
    may_gain = settings.orthogonal is None and (can_centre or has_products(surface.features))
    if may_gain and not standardised.objective.curvature.condition <= _SLOW_CONDITION:
        return Columns.orthogonal(surface), True
    return standardised, False


def _precise_stretches(
    columns: Columns, start: Floats, rule: Rule, *, by_change: bool
) -> Iterator[Stretch]:
    """Each row of the history holds both halves of a double-double θ.

    A stretch takes its steps in floats, as offsets from its first point, where the gradient is
    found in double-double. So rounding shrinks with the steps, as in iterative refinement.

    The stopping rule looks at the change in the cost, or else at a bound on the error of the
    standardised coefficients, as a share of the largest. θ is within |∇J|/λmin of an optimum.
    """
    objective = columns.objective
    curvature = objective.curvature
    to_standardised = columns.to_written * _spreads(columns.surface, columns.surface.basis)
    magnification = max(1.0, float(np.linalg.norm(to_standardised, axis=0).max()))
    length = int(min(expected_steps(curvature) / 3, 4 * _STRETCH))

    slope = rule.mean_rate * objective.hessian
    anchor = DoubleDouble.of(start)
    zero = np.zeros(len(start))
    velocity: Floats = zero
    cost = objective.excess(start[None])
    yield Stretch.at_start(np.append(start, zero), cost[0])
    for first in count(1, length):
        gradient = columns.gradient(anchor)
        pull = -rule.mean_rate * gradient
        offsets, velocity = _take_steps(slope, pull, rule.momentum, zero, velocity, length)
        theta = anchor + DoubleDouble.of(offsets)
        anchor = theta[-1]
        before = cost[-1]
        cost = objective.excess(theta.hi)

        if by_change:
            change = np.abs(np.diff(cost, prepend=before))
        else:
            gradient_norm = np.linalg.norm(gradient + offsets @ objective.hessian, axis=1)
            rounding = _EPSILON * curvature.steepest * np.linalg.norm(offsets, axis=1)
            error = (gradient_norm + rounding) / curvature.flattest
            largest = np.abs(anchor.hi @ to_standardised).max(initial=columns.surface.target_spread)
            change = error * magnification / largest
            change[gradient_norm + rounding <= _FINEST * np.abs(anchor.hi).max()] = 0.0
        points = np.hstack([theta.hi, theta.lo])
        yield Stretch(np.arange(first, first + length), points, cost, change)


def _has_arrived(surface: Surface, run: Run) -> bool:
    """Whether the run met its own rule, and matches the exact solution where that is unique."""
    if run.path.status != "converged":
        return False
    if not surface.kept.all():
        return True
    spreads = _spreads(surface, surface.exact.basis)
    largest = np.abs(surface.optimum * spreads).max(initial=surface.target_spread)
    errors = np.abs(run.theta[-1] - surface.optimum) * spreads
    return bool(errors.max() <= COEFFICIENT_TOLERANCE * largest)


def _spreads(surface: Surface, basis: Basis) -> Floats:
    """Return what turns each written coefficient into a standardised one, in the user's units."""
    norms = written_norms(surface.summary, basis)[0, :-1]
    spreads: Floats = np.ldexp(norms, -basis.unit_exponents) * surface.unit
    return spreads / math.sqrt(surface.scaled_weight)
