"""Batch descent. It takes the steps of the row-by-row formula from the summary, at O(p²) a step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kaiki.descent.bowl import Bowl
from kaiki.descent.diagnosis import Run, cost_rule, diagnosed
from kaiki.descent.loop import BLOW_UP, MOST_STEPS, NO_CEILING, Stretch, descend, starting
from kaiki.descent.record import Descent
from kaiki.descent.settings import GradientDescent, standardises
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats
from kaiki.solve.solution import Solution

_STRETCH = 250
# With no `tol`, a run has converged once it is this share of `Surface.near` from the least cost.
_SETTLED = 1e-12


def plain_descent(surface: Surface, settings: GradientDescent) -> tuple[Solution, Descent]:
    """θ ← θ − rate·∇J, with nothing added that was not asked for."""
    scaled = standardises(settings)
    bowl, first = surface.bowl(scaled), surface.start(settings.start, scaled)
    factor = surface.weight if settings.cost == "sum" else 1.0
    limit, best = (rate / factor for rate in bowl.rates(settings.momentum))
    rate = settings.rate or min(best, 0.95 * limit)
    stable, settled = rate < limit, _SETTLED * surface.near

    # An unstable run's cost may pause before it grows, so no stopping rule applies to it.
    open_ended = settings.tol is None and settings.steps is None
    tol = 0.0 if not stable else settled if open_ended else (settings.tol or 0.0) / factor
    path = descend(
        _steps(bowl, first, rate * factor, settings.momentum, by_change=not open_ended),
        steps=MOST_STEPS if settings.steps is None else settings.steps,
        tol=tol,
        ceiling=NO_CEILING if stable else BLOW_UP * (float(bowl.excess(first)) + surface.least),
    )
    if not stable:
        path = path._replace(status="diverged")
    elif settings.tol is None and path.cost[-1] < settled:
        path = path._replace(status="converged")
    rule = None if settings.tol is None else cost_rule(settings.tol)
    run = Run(
        "batch gradient descent", path, rate, limit, best, scaled=scaled, factor=factor, rule=rule
    )
    return diagnosed(surface, replace(run, predictable=not settings.momentum))


def _steps(
    bowl: Bowl, theta: Floats, rate: float, momentum: float, *, by_change: bool
) -> Iterator[Stretch]:
    curvature, pull, velocity = rate * bowl.curvature, rate * bowl.pull, np.zeros(len(theta))
    done, cost = 0, bowl.excess(theta[None])
    yield starting(theta, cost[0])
    while True:
        path = np.empty((_STRETCH, len(theta)))
        for row in path:
            step = pull - curvature.dot(theta)
            velocity = momentum * velocity + step if momentum else step
            theta = np.add(theta, velocity, row)
        before, cost = cost[-1], bowl.excess(path)
        change = np.abs(np.diff(cost, prepend=before)) if by_change else cost
        yield Stretch(np.arange(done + 1, done + _STRETCH + 1), path, cost, change)
        done += _STRETCH
