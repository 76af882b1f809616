"""`minimize` as charts: the function's curve or contours, with a path from each start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import CROSS, GREY, INK, PALE, Chart, Key, Layer, dots, line, tint
from kaiki.charts.figure import Figure
from kaiki.charts.history import COLOURS, checked_steps, cost_chart, drawn, framed, in_view, trail
from kaiki.descent.record import Descent
from kaiki.descent.words import format_point
from kaiki.minimization.function import objective
from kaiki.numerics.arrays import Floats, Ints

Function = str | Callable[..., Any]

_CURVE_POINTS, _GRID, _LEVELS = 300, 90, 11


@np.errstate(all="ignore")
def plot_minimization(function: Function, run: Descent, steps: Sequence[int] = ()) -> Figure:
    """The picture of what `minimize(function, ...)` returned, with one row for each of `steps` or
    for the end.
    """
    runs, steps = run.runs or (run,), checked_steps(steps)
    charts = [Landscape.of(function, run).chart(runs, steps), cost_chart(runs, steps)]
    if not steps:
        return Figure([charts], " ".join(run.diagnosis))
    rows = []
    for step in dict.fromkeys(min(step, charts[1].step) for step in steps):
        rows.append([replace(chart, step=step) for chart in charts])
        rows[-1][0] = replace(rows[-1][0], title=f"Step {step:,}: {charts[0].title}")
    return Figure(rows, " ".join(run.diagnosis))


def starts_of(run: Descent) -> list[Any]:
    """The starts in the form that `minimize` takes.

    A function of one vector has names such as x[0].
    """
    firsts = [each.theta[0].tolist() for each in run.runs or (run,)]
    return (
        firsts
        if run.names[0].endswith("]")
        else [dict(zip(run.names, x, strict=True)) for x in firsts]
    )


@dataclass(frozen=True)
class Landscape:
    """A function around a run. Of more than two variables, it shows the two that moved most."""

    pair: Ints
    empty: Chart

    @staticmethod
    def of(function: Function, run: Descent) -> Landscape:
        target = objective(function, starts_of(run), None)
        runs = framed(run.runs or (run,))
        points = np.concatenate([each.theta[: in_view(each)] for each in runs])
        end, travel = run.theta[in_view(run) - 1], np.ptp(points, axis=0)
        pair = np.sort(np.argsort(-travel, kind="stable")[:2])
        room = 0.25 * travel.max() or 1.0
        axes = [
            Axis.around(run.names[i], points[:, i], end[i] + np.array([-room, room]), margin=0.12)
            for i in pair
        ]
        grids = [
            np.linspace(axis.low, axis.high, _GRID if len(pair) > 1 else _CURVE_POINTS)
            for axis in axes
        ]
        mesh = np.tile(end, (len(grids[0]) ** len(pair), 1))
        mesh[:, pair] = np.stack(np.meshgrid(*grids), axis=-1).reshape(len(mesh), -1)
        values = np.array([target.evaluate(x)[0] for x in mesh])
        values[~np.isfinite(values)] = np.nan

        title = function if isinstance(function, str) else "The function"
        if len(pair) == 1:
            costs = np.concatenate([each.cost[: in_view(each)] for each in runs])
            # Steep walls are cut off, or they would flatten the hollows that the runs are in.
            near = Axis.around("", costs, np.nanquantile(values, [0.1, 0.7]), margin=0.25)
            axes.append(Axis.around("Value", costs, np.clip(values, *near.ends)))
            caption, layers = "Each step moves against the slope.", [line(grids[0], values, PALE)]
        else:
            caption = "Rings join points of equal value. Darker is lower."
            layers = _contours(grids, values.reshape(_GRID, _GRID))
            if len(run.names) > 2:
                caption += (
                    " This is a plane through the end point, "
                    f"for 2 of the {len(run.names)} variables."
                )
        key = []
        if run.status == "converged":
            height = end[pair[1]] if len(pair) > 1 else run.cost[-1]
            layers.append(dots([end[pair[0]]], [height], INK, shape=CROSS, size=400, opacity=1))
            key = [Key("Lowest found", INK, CROSS)]
        return Landscape(pair, Chart(title, caption, axes[0], axes[1], layers, key))

    def chart(self, runs: Sequence[Descent], wanted: Sequence[int] = ()) -> Chart:
        paths, key = [], []
        for number, run in enumerate(runs):
            rows, colour = drawn(run, wanted), COLOURS[number % len(COLOURS)]
            points = np.column_stack([run.theta[rows][:, self.pair], run.cost[rows]])
            paths.append(trail(run, rows, points, self.empty, number))
            key.append(
                Key(
                    f"From {format_point(run.theta[0])}"
                    if len(run.names) <= 3
                    else f"From start {number + 1}",
                    colour,
                )
            )
        key = key if len(runs) <= len(COLOURS) else []
        last = max(run.steps for run in runs)
        return replace(
            self.empty, layers=[*self.empty.layers, *paths], key=[*key, *self.empty.key], step=last
        )


def _contours(grids: Sequence[Floats], values: Floats) -> list[Layer]:
    """The levels are quantiles, which gives rings to a hollow as well as to the walls around it."""
    import contourpy

    if np.isnan(values).all():
        return []
    tracer, layers = (
        contourpy.contour_generator(grids[0], grids[1], np.ma.masked_invalid(values)),
        [],
    )
    for share in (np.arange(_LEVELS) + 1.5) / (_LEVELS + 1):
        if pieces := [
            np.asarray(piece) for piece in tracer.lines(float(np.nanquantile(values, share**1.8)))
        ]:
            x, y = np.concatenate(pieces).T
            series = np.arange(len(pieces)).repeat([len(piece) for piece in pieces])
            layers.append(line(x, y, tint(GREY, 0.9 - 0.7 * share), series=series, strokeWidth=0.9))
    return layers
