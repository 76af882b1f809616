"""Conjugate gradients on the non-zeros, and the refinement that rare or light rows need."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.solve.iterative.columns import PERFECT
from kaiki.solve.iterative.preconditioning import Preconditioner, SharedTerms, precondition_by_level
from kaiki.solve.iterative.system import System

# A run has converged when the standardised gradient is this small beside the target's spread.
FLAT = 1e-12
_CLOSE_FIT = 1e-4  # of the cost that the gradient was measured against

# The error that refinement may leave in the lightest row's fitted value, beside the target's
# spread. It is a worst case: the usual error is far smaller.
_ROW_TOLERANCE = 1e-8
# Shares of the total weight. Aliased terms do no harm down to the first. Below the second, even
# sums in double-double lose a row.
_SAFE_SHARE = 1e-16
_LEAST_SHARE = 1e-24
# Of the least curvature. A round of refinement leaves at most this part of the error.
_DAMPING = 1e-3
_MOST_ROUNDS = 8  # three to reach the least share, and five for that part to shrink to rounding
_DRIFT = 1e3  # slopes that change this much more than any fitted value are cancelling one another


class Point(NamedTuple):
    slopes: Floats
    cost: float
    gradient_norm: float = math.inf  # the size of the standardised gradient, as FLAT measures it


class _Step(NamedTuple):
    change: Floats  # in the slopes
    downhill: Floats  # the negative gradient afterwards
    fall: float  # in the cost


def conjugate_gradients(system: System) -> Iterator[Point]:
    """Yield the points of a run from zero (Hestenes and Stiefel, 1952). Only the last is FLAT.

    The run goes on until even the rows that hardly affect the cost are fitted.
    """
    slopes = np.zeros(len(system.shift))
    precondition = precondition_by_level(system)
    shared = SharedTerms(system)
    points = _iterate(system, slopes, shared.improve(precondition))
    for point in points:
        if point.gradient_norm <= FLAT:
            break
        yield point
    for later in _refine(system, point, precondition, shared):
        yield point._replace(gradient_norm=math.inf)
        point = later
    yield point._replace(gradient_norm=0.0)


def _iterate(system: System, slopes: Floats, precondition: Preconditioner) -> Iterator[Point]:
    """Conjugate steps from these slopes, without end.

    Where the fit is close, a gradient that is flat beside the target may hide most of what is
    left. The run then begins again on its residuals.
    """
    downhill, cost = system.negative_gradient(slopes)
    size = max(math.sqrt(2 * cost), system.gradient_norm(downhill)) or 1.0
    perfect = PERFECT * cost
    steps = _take_steps(system, downhill, precondition)
    for number in count():
        gradient_norm = system.gradient_norm(downhill) / size
        is_close = gradient_norm <= FLAT and 2 * cost < _CLOSE_FIT * size**2
        if number and (cost <= perfect or is_close):
            downhill, cost = system.negative_gradient(slopes)
            has_fallen = perfect < cost < size**2 / 4
            size = math.sqrt(2 * cost)
            gradient_norm = system.gradient_norm(downhill) / size if has_fallen else 0.0
            steps = _take_steps(system, downhill, precondition)
        yield Point(slopes, cost, gradient_norm)
        change, downhill, fall = next(steps)
        slopes = slopes + change
        cost = max(cost - fall, 0.0)


def _refine(
    system: System,
    point: Point,
    precondition: Preconditioner,
    shared: SharedTerms,
) -> Iterator[Point]:
    """Iterative refinement: each round corrects the slopes from a precise gradient (Björck, 1967).

    Let a row have a share s of the weight. A change in the slopes that moves only that row, as a
    baseline level's does, has a curvature λ of about s, or the ridge if that is more. An error e
    in the row's fitted value then shows as a standardised gradient of only e·√(s·λ).

    Aliased terms have a gradient that small too, made of rounding. So each round is damped: it
    solves (curvature + μ·diagonal)·change = −gradient, with μ well below s. Very small shares are
    approached in stages, which end if aliased slopes begin to drift.
    """
    spread = system.target_spread
    tolerance = _ROW_TOLERANCE * spread
    least_share = max(system.least_share, _LEAST_SHARE)
    share = max(least_share, _SAFE_SHARE)
    for _ in range(_MOST_ROUNDS):
        goal = tolerance * math.sqrt(share * max(share, system.least_ridge))
        if goal >= FLAT * spread:
            return
        downhill = system.precise_negative_gradient(point.slopes)
        damping = _DAMPING * share
        steps = _take_steps(system, downhill, shared.improve(precondition, damping), damping)
        start = point.slopes
        correction = np.zeros(len(start))
        while system.gradient_norm(downhill) > goal:
            change, downhill, _ = next(steps)
            correction += change
            point = Point(start + correction, point.cost)
            yield point
        move = system.greatest_move(correction)
        is_drifting = math.sqrt(system.diagonal @ correction**2) > max(spread, _DRIFT * move)
        if share > least_share and not is_drifting:
            share = max(share * _DAMPING, least_share)
        elif move * _DAMPING <= tolerance:
            return


def _take_steps(
    system: System, downhill: Floats, precondition: Preconditioner, damping: float = 0.0
) -> Iterator[_Step]:
    """Yield steps, each to the lowest point along the preconditioned gradient.

    That direction is first made conjugate to the last one. In this form the preconditioner may
    change from step to step (Notay, 2000).
    """
    last: tuple[Floats, Floats] | None = None
    while True:
        direction = precondition(downhill)
        if last is not None:
            last_direction, last_product = last
            direction = direction - (direction @ last_product) * last_direction
        product = system.hessian_times(direction, damping)
        curvature = float(direction @ product)
        if curvature > 0:
            length = float(direction @ downhill) / curvature
            downhill = downhill - length * product
            last = direction, product / curvature
            yield _Step(length * direction, downhill, fall=length**2 * curvature / 2)
        else:
            last = None
            yield _Step(np.zeros(len(downhill)), downhill, fall=0.0)
