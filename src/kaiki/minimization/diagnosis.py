"""What a run of `minimize` did, and what to try next, in plain words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kaiki.descent.loop import Path
from kaiki.descent.record import FUNCTION_METHOD, DescentRecord
from kaiki.descent.words import describe_outcome, format_point, round_down
from kaiki.minimization.downhill import find_cycle, has_stalled, run_downhill
from kaiki.minimization.function import Objective, central_differences
from kaiki.minimization.steps import Settings, evaluate_at
from kaiki.numerics.arrays import Floats

_CYCLE_POINTS_SHOWN = 4
_SAME_VALUE = 1e-7  # runs that end this close, relatively, are all called the lowest

# The function is probed on both sides of the last point, at this share of the point's size.
_PROBE_DISTANCE = 0.01
_CURVATURE_AGREEMENT = 2  # the Hessian is trusted if it is within this factor of the probe
_VALUE_ROUNDING = 1e-12  # a relative fall this small may be only rounding

# A rate is advised only after a trial run with it has worked.
_MOST_HALVINGS = 60  # a factor of 1e18
_TRIAL_STEPS = 200
_TRIAL_REBOUND = 1e-3  # it must end near its lowest value: within this share of their range
_TRIAL_FLATTENING = 0.9  # and its gradient must fall below this share of the first

_AT_MINIMUM = "That is a local minimum: no point near it is lower."
_NEAR_MINIMUM = "That is near a local minimum."
_AT_SADDLE = (
    "That is a maximum or a saddle point, not a minimum, although the gradient is 0 there. "
    "Start elsewhere, or add noise."
)
_VERBS = {"converged": "reached", "stopped": "stopped at", "cycling": "cycled through"}


def describe_run(objective: Objective, path: Path, settings: Settings) -> DescentRecord:
    """Return the record of a run, with its diagnosis."""
    run = DescentRecord(
        method=FUNCTION_METHOD,
        status=path.status,
        steps=path.steps,
        rate=settings.rate,
        momentum=settings.momentum,
        names=objective.names,
        step=path.step,
        theta=path.theta,
        cost=path.cost,
    )
    lines = [describe_outcome(run, _stopping_rule(objective, path, settings))]
    if path.status in ("diverged", "cycling"):
        lines += [_describe_failure(path), _advise_rate(objective, path, settings)]
        return replace(run, diagnosis=tuple(lines))

    lines.append(_describe_end(objective, path))
    shape = _measure_shape(objective, path)
    lines += _classify_end(objective, path, settings, shape)
    if shape.is_minimum:
        # These hold for a quadratic function with that Hessian (Polyak, 1964).
        limit = float(2 * (1 + settings.momentum) / shape.greatest)
        best = float(limit / (1 + shape.least / shape.greatest))
        lines.append(
            f"Near that point, learning rates below {limit:.4g} are stable, and the best is "
            f"{best:.4g}."
        )
        run = replace(run, max_stable_rate=limit, best_rate=best)
    if path.status == "stopped":
        lines += _explain_stop(objective, path, settings)
    return replace(run, diagnosis=tuple(lines))


def compare_runs(runs: Sequence[DescentRecord], best: DescentRecord) -> tuple[str, ...]:
    """Return a line on the run from each start."""
    return tuple(f"From {format_point(run.theta[0])} it {_summarise(run, best)}." for run in runs)


def ends_at_minimum(run: DescentRecord) -> bool:
    """Whether a run from one start ended at a local minimum, or near enough to be sure of one."""
    return _AT_MINIMUM in run.diagnosis or _NEAR_MINIMUM in run.diagnosis


def ends_as_low(run: DescentRecord, best: DescentRecord) -> bool:
    """Whether it ends at the best run's value, or at the same minimum."""
    gap = np.abs(run.theta[-1] - best.theta[-1]).max()
    is_same_point = ends_at_minimum(run) and gap <= _probe_distance(best.theta[-1])
    return bool(is_same_point or np.isclose(run.cost[-1], best.cost[-1], rtol=_SAME_VALUE))


def _summarise(run: DescentRecord, best: DescentRecord) -> str:
    if run.status == "diverged":
        advice = run.diagnosis[-1]
        return f"diverged. {advice.removesuffix('.')}"
    end = format_point(run.theta[-1])
    text = f"{_VERBS[run.status]} {end}, where the function is {run.cost[-1]:.6g}"
    is_lowest = ends_as_low(run, best)
    if ends_at_minimum(run):
        kind = "a local minimum" if _AT_MINIMUM in run.diagnosis else "near a local minimum"
        return f"{text}: {kind}, {'and the lowest found' if is_lowest else 'but not the lowest'}"
    if _AT_SADDLE in run.diagnosis:
        return f"{text}: a maximum or a saddle point, not a minimum"
    return f"{text}: the lowest found" if is_lowest else text


def _stopping_rule(objective: Objective, path: Path, settings: Settings) -> str:
    if settings.tol is not None:
        return f"the value changed by less than {settings.tol:g}"
    if objective.has_kink(path.theta[-1]):
        return "that is a kink or an edge, and no direction that was tried goes lower"
    return "the gradient vanished"


def _describe_failure(path: Path) -> str:
    cycle = find_cycle(path) if path.status == "cycling" else None
    if cycle is not None:
        latest_first = cycle[::-1]
        points = " and ".join(map(format_point, latest_first[:_CYCLE_POINTS_SHOWN]))
        if len(cycle) > _CYCLE_POINTS_SHOWN:
            points += ", and so on"
        return f"It keeps jumping between {points}."
    if np.isnan(path.cost[-1]):
        return "It left the region where the function has a value."
    return "Its steps grew without limit."


def _describe_end(objective: Objective, path: Path) -> str:
    coordinates = zip(objective.names, path.theta[-1], strict=True)
    end = ", ".join(f"{name} = {format_point([value])}" for name, value in coordinates)
    return f"It ended at {end}, where the function is {path.cost[-1]:.6g}."


def _explain_stop(objective: Objective, path: Path, settings: Settings) -> list[str]:
    lines = []
    if not settings.noise:
        _, gradient = objective.evaluate(path.theta[-1])
        lines.append(f"The gradient there is still {format_point(gradient)}.")
    if has_stalled(path):
        if settings.rate is None:
            cause = "the function has a kink or an edge there, or is too flat for float64"
        else:
            cause = "the rate is too small"
        lines.append(f"No step can move it further, because {cause}.")
    return lines


class _Shape(NamedTuple):
    """The shape of the function at the end of a path."""

    least: float  # of the Hessian's eigenvalues
    greatest: float
    is_minimum: bool  # whether it curves up in every direction
    bends_down: bool  # whether it curves down in some direction
    rises_around: bool  # whether neither probe is lower, which is false for x³ at 0


def _classify_end(objective: Objective, path: Path, settings: Settings, shape: _Shape) -> list[str]:
    """Return the sentence that says what kind of point the path ends at, if that is known."""
    if path.status == "converged" and shape.bends_down and not shape.is_minimum:
        return [_AT_SADDLE]
    if path.status == "converged" and settings.tol is None and shape.rises_around:
        return [_AT_MINIMUM]
    # Where the function curves up by at least λ, a minimum lies within |∇f|/λ.
    end = evaluate_at(objective, path.theta[-1])
    reach = shape.least * _probe_distance(end.x)
    return [_NEAR_MINIMUM] if shape.is_minimum and end.gradient_size <= reach else []


def _probe_distance(point: Floats) -> float:
    return float(_PROBE_DISTANCE * (1 + np.abs(point).max()))


def _measure_shape(objective: Objective, path: Path) -> _Shape:
    """Take the Hessian by differences of the gradient, and check it on the function itself.

    Second differences may be mere rounding. So along the axis of the least eigenvalue λ,
    f(x + d) + f(x − d) − 2·f(x) must be near λ·|d|².
    """
    end = path.theta[-1]
    value = path.cost[-1]
    hessian = central_differences(lambda x: evaluate_at(objective, x).gradient, end)
    eigenvalues, axes = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    least = eigenvalues[0]
    move = axes[:, 0] * _probe_distance(end)
    ahead, _ = objective.evaluate(end + move)
    behind, _ = objective.evaluate(end - move)
    rise = ahead + behind - 2 * value
    ratio = rise / (least * (move @ move))
    is_trusted = 1 / _CURVATURE_AGREEMENT < ratio < _CURVATURE_AGREEMENT
    return _Shape(
        least=least,
        greatest=eigenvalues[-1],
        is_minimum=is_trusted and least > 0,
        bends_down=rise < -_VALUE_ROUNDING * abs(value),
        rises_around=not np.fmin(ahead, behind) < value - _VALUE_ROUNDING * abs(value),
    )


def _advise_rate(objective: Objective, failed: Path, settings: Settings) -> str:
    """Halve the rate until a trial from the same start goes steadily towards a minimum."""
    rate = settings.rate
    if rate is not None:
        for _ in range(_MOST_HALVINGS):
            rate = round_down(rate / 2)
            trial = replace(settings, rate=rate, steps=_TRIAL_STEPS, tol=None, noise=0.0)
            path = run_downhill(objective, failed.theta[0], trial, np.random.default_rng(0))
            if _goes_steadily_down(objective, path):
                return f"Try a rate of {rate:g}."
    if failed.status == "cycling":
        return (
            "A lower rate makes the jumps shorter. But the function has a kink there, and every "
            "fixed rate jumps across it."
        )
    return "The function may have no minimum in that direction."


def _goes_steadily_down(objective: Objective, path: Path) -> bool:
    if path.status not in ("converged", "stopped"):
        return False
    if path.cost[-1] > path.cost.min() + _TRIAL_REBOUND * np.ptp(path.cost):
        return False
    start = evaluate_at(objective, path.theta[0])
    end = evaluate_at(objective, path.theta[-1])
    return end.gradient_size < _TRIAL_FLATTENING * start.gradient_size
