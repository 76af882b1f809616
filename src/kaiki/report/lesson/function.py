"""What the page needs to descend on a function: its tree or its values, and the user's run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiki.charts.axis import Json
from kaiki.descent.record import DescentRecord, RunError
from kaiki.errors import printable
from kaiki.formula.expression import Call, Chain, Expression, Name, Negative, Number, Power
from kaiki.minimization.diagnosis import ends_at_minimum
from kaiki.minimization.function import objective, parse_function
from kaiki.minimization.minimizing import run_from_each_start
from kaiki.minimization.steps import Settings
from kaiki.numerics.arrays import Floats
from kaiki.record import plain
from kaiki.report.embedding import write_json
from kaiki.report.lesson.markup import write_lesson
from kaiki.report.lesson.record import describe_run

_SEARCH_STEPS = 2_000  # for a run that only looks for the minimum near a start
_GRID_POINTS = {1: 400, 2: 70}  # along each axis, by the number of axes
_GRID_MARGIN = 0.6  # of the paths' extent, on each side


def function_lesson(function: str | Callable[..., Any], run: DescentRecord) -> str:
    """Return the explorer's HTML for what `minimize(function, ...)` returned."""
    runs = run.runs or (run,)
    found = [*runs, *_search_again(function, runs)]
    minima = sorted(filter(ends_at_minimum, found), key=lambda each: each.cost[-1])
    description = {
        "kind": "function",
        "names": [printable(name) for name in run.names],
        "isLive": isinstance(function, str),
        "minima": [{"point": each.theta[-1].tolist(), "cost": each.cost[-1]} for each in minima],
        "curvature": _find_curvature([run, *minima]),
        "own": describe_run(run, [each.theta for each in runs], "raw"),
    }
    if isinstance(function, str):
        description["tree"] = _describe_node(parse_function(function), run.names)
    else:
        description["grid"] = _tabulate(function, run, minima)
    return write_lesson(write_json(description))


def _starts(runs: Sequence[DescentRecord]) -> list[Any]:
    """Return the starts as `minimize` takes them. A function of a vector has names such as x[0]."""
    points = [run.theta[0].tolist() for run in runs]
    names = runs[0].names
    if names[0].endswith("]"):
        return points
    return [dict(zip(names, point, strict=True)) for point in points]


def _search_again(
    function: str | Callable[..., Any], runs: Sequence[DescentRecord]
) -> list[DescentRecord]:
    """Return runs with no fixed rate, from the starts whose own runs found no minimum."""
    unfinished = [run for run in runs if run.status != "converged" and run.rate is not None]
    if not unfinished:
        return []
    problem = objective(function, _starts(unfinished), None)
    try:
        best = run_from_each_start(problem, Settings(steps=_SEARCH_STEPS))
    except RunError:
        return []
    return list(best.runs or [best])


def _find_curvature(runs: Sequence[DescentRecord]) -> Json | None:
    """Return the Hessian's extreme eigenvalues at the end of the first run that measured them.

    They follow from its limit 2(1 + momentum)/λmax and best rate 2(1 + momentum)/(λmin + λmax).
    """
    for run in runs:
        if run.max_stable_rate and run.best_rate:
            steepest = 2 * (1 + run.momentum) / run.max_stable_rate
            flattest = 2 * (1 + run.momentum) / run.best_rate - steepest
            return {"flattest": flattest, "steepest": steepest}
    return None


def _describe_node(node: Expression, variables: Sequence[str]) -> list[Any]:
    """Return the tree as lists of an operation and its operands. The page runs none as code."""
    match node:
        case Number(value):
            return ["number", plain(float(value))]
        case Name(name):
            return ["variable", variables.index(name)]
        case Negative(operand):
            return ["negative", _describe_node(operand, variables)]
        case Power(base, exponent):
            return ["^", _describe_node(base, variables), _describe_node(exponent, variables)]
        case Call(function, (argument,)):
            return [function, _describe_node(argument, variables)]
        case Chain(first, rest):
            links = [[operator, _describe_node(operand, variables)] for operator, operand in rest]
            return ["chain", _describe_node(first, variables), *links]
    raise AssertionError(f"{node.text} is not arithmetic")


def _tabulate(
    function: Callable[..., Any], run: DescentRecord, minima: Sequence[DescentRecord]
) -> Json:
    """Return a Python function's values around the paths, along the variables that moved most."""
    runs = run.runs or (run,)
    points = np.concatenate([_near_points(each) for each in [*runs, *minima]])
    extent = np.ptp(points, axis=0)
    pair = np.sort(np.argsort(-extent, kind="stable")[:2])
    margin = _GRID_MARGIN * (extent.max() or 1.0)
    ranges = [(points[:, i].min() - margin, points[:, i].max() + margin) for i in pair]
    axes = [np.linspace(low, high, _GRID_POINTS[len(pair)]) for low, high in ranges]

    coordinates = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(pair))
    mesh = np.tile(_near_points(run)[-1], (len(coordinates), 1))
    mesh[:, pair] = coordinates
    evaluate = objective(function, _starts(runs), None).evaluate
    values = np.array([evaluate(point)[0] for point in mesh])
    return {
        "pair": pair.tolist(),
        "ranges": ranges,
        "values": plain(values.reshape(-1, len(axes[0]))),
    }


def _near_points(run: DescentRecord) -> Floats:
    """Return a run's path, or only its start if it diverged."""
    return run.theta[:1] if run.status == "diverged" else run.theta
