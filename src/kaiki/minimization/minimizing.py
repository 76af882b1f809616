"""`minimize`: gradient descent on any function, and its diagnosis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.descent.diagnosis import outcome, point, rounded_down
from kaiki.descent.loop import Path
from kaiki.descent.record import Descent, DivergenceError
from kaiki.minimization.downhill import Controls, cycle, downhill, stalled
from kaiki.minimization.function import Objective, differences, objective
from kaiki.numerics.arrays import Floats

_VERBS = {
    "converged": "reached",
    "stopped": "stopped at",
    "cycling": "cycled through",
    "diverged": "diverged",
}


@np.errstate(all="ignore")
def minimize(
    function: str | Callable[..., Any],
    start: Any = 0.0,
    rate: float | None = None,
    steps: int | None = None,
    *,
    tol: float | None = None,
    momentum: float = 0.0,
    noise: float = 0.0,
    seed: int | None = 0,
    gradient: Callable[..., Any] | None = None,
) -> Descent:
    """Descend x ← x − rate·∇f(x). Without a rate, each step is shortened until it goes downhill.

    function: an expression such as "x^4 - 3*x^2 + x", which is differentiated exactly, or a Python function of
        numbers or of one vector, which is differenced unless its `gradient` is given.
    start: a point, or a list of points. An expression's variables are in alphabetical order; a dict may name them.
        With several starts, the result is the run that ends lowest, and its `runs` holds them all.
    steps, tol, momentum: as for `GradientDescent`.
    noise: the standard deviation of a random amount added to each entry of each gradient, drawn from `seed`.
    """
    settings = Controls(rate, steps, tol, momentum, noise, seed)
    target = objective(function, start, gradient)
    random = np.random.default_rng(seed)
    runs = tuple(
        _described(target, downhill(target, first, settings, random), settings)
        for first in target.starts
    )
    best = min(runs, key=lambda run: np.inf if run.status == "diverged" else run.cost[-1])
    if len(runs) > 1:
        best = replace(best, runs=runs, diagnosis=_comparison(runs, best))
    if best.status == "diverged":
        raise DivergenceError(" ".join(runs[0].diagnosis), best)
    return best


def _described(target: Objective, path: Path, settings: Controls) -> Descent:
    run = Descent(
        "gradient descent",
        path.status,
        path.steps,
        settings.rate,
        target.names,
        path.step,
        path.theta,
        path.cost,
    )
    said = [outcome(run, _stopping_rule(target, path, settings))]
    if path.status == "diverged":
        where = (
            "left the region where the function has a value"
            if np.isnan(path.cost[-1])
            else "ran away"
        )
        return replace(
            run, diagnosis=(*said, f"It {where}.", _working_rate(target, path, settings))
        )
    if (points := cycle(path)) is not None and path.status == "cycling":
        said.append(
            f"It keeps jumping between {' and '.join(map(point, points[::-1][:4]))}{', and so on' * (len(points) > 4)}."
        )
        return replace(run, diagnosis=(*said, _working_rate(target, path, settings)))

    end = path.theta[-1]
    said.append(f"It ended at {_named(target, end)}, where the function is {path.cost[-1]:.6g}.")
    hessian = differences(lambda x: target.evaluate(x)[1], end)
    curvatures, axes = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    # Second differences may be mere rounding, so the function itself must bear them out.
    move = axes[:, 0] * 0.01 * (1 + np.abs(end).max())
    rise = target.evaluate(end + move)[0] + target.evaluate(end - move)[0] - 2 * path.cost[-1]
    trusted = 0.5 < rise / (curvatures[0] * (move @ move)) < 2
    if trusted and curvatures[0] > 0:
        limit = float(2 * (1 + settings.momentum) / curvatures[-1])
        best = float(limit / (1 + curvatures[0] / curvatures[-1]))
        said.append(
            f"Near that point, rates below {limit:.4g} are stable, and the best is {best:.4g}."
        )
        run = replace(run, max_stable_rate=limit, best_rate=best)
    elif path.status == "converged" and rise < -1e-12 * abs(path.cost[-1]):
        said.append(
            "That is a peak or a saddle, not a minimum: the slope is 0 there. Start elsewhere, or add noise."
        )
    if path.status == "stopped" and not settings.noise:
        said.append(f"The slope there is still {point(target.evaluate(end)[1])}.")
    if path.status == "stopped" and stalled(path):
        cause = (
            "the rate is too small"
            if settings.rate
            else "the function has a kink or an edge there, or is too flat for floats"
        )
        said.append(f"No step can move it further, because {cause}.")
    return replace(run, diagnosis=tuple(said))


def _stopping_rule(target: Objective, path: Path, settings: Controls) -> str:
    if settings.tol is not None:
        return f"the value changed by less than {settings.tol:g}"
    if target.has_kink(path.theta[-1]):
        return "that is a kink or an edge, and no direction that was tried goes lower"
    return "the slope vanished"


def _working_rate(target: Objective, failed: Path, settings: Controls) -> str:
    """Advice that has been tried: halve the rate until a run goes steadily down into a hollow."""
    rate = settings.rate
    for _ in range(60 if rate else 0):
        rate = rounded_down((rate or 0.0) / 2)
        trial = replace(settings, rate=rate, steps=200, tol=None, noise=0.0)
        path = downhill(target, failed.theta[0], trial, np.random.default_rng(0))
        if path.status in ("converged", "stopped") and path.cost[
            -1
        ] <= path.cost.min() + 1e-3 * np.ptp(path.cost):
            slopes = [np.abs(target.evaluate(x)[1]).max() for x in path.theta[[0, -1]]]
            if slopes[1] < 0.9 * slopes[0]:
                return f"Try a rate of {rate:g}."
    if failed.status == "cycling":
        return "A lower rate narrows the jumps, but the function has a kink there that every fixed rate steps across."
    return "The function may have no minimum in that direction."


def _named(target: Objective, values: Floats) -> str:
    return ", ".join(
        f"{name} = {point([value])}" for name, value in zip(target.names, values, strict=True)
    )


def _comparison(runs: tuple[Descent, ...], best: Descent) -> tuple[str, ...]:
    lines = []
    for run in runs:
        end = f" {point(run.theta[-1])}, where the function is {run.cost[-1]:.6g}" * (
            run.status != "diverged"
        )
        lowest = run.status != "diverged" and np.isclose(run.cost[-1], best.cost[-1], rtol=1e-7)
        lines.append(
            f"From {point(run.theta[0])} it {_VERBS[run.status]}{end}{': the lowest found' * bool(lowest)}."
        )
    return tuple(lines)
