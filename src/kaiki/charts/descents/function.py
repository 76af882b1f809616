"""A function that was given to `minimize`, as a landscape around its runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import CROSS, GREY, INK, PALE, Key, Layer, line, tint
from kaiki.charts.descents.landscape import Landscape, Minimum
from kaiki.charts.descents.paths import Trace, count_in_view, traces_to_frame
from kaiki.descent.record import DescentRecord
from kaiki.minimization.diagnosis import ends_as_low, ends_at_minimum
from kaiki.minimization.function import Objective, objective
from kaiki.numerics.arrays import Floats, Ints

Function: TypeAlias = str | Callable[..., Any]

_CURVE_POINTS = 300
_GRID = 90  # points along each side, for the contours
_CONTOURS = 11
_MARGIN = 0.12
_ROOM_AROUND_END = 0.25  # of the longest way that a variable went
# A diverged start gets room if it is within this many spans of the other runs. A farther one would
# flatten them, and is marked at the edge.
_NEAR_SPANS = 1.5
_RING = "M-.8,0A.8,.8 0 1 0 .8,0A.8,.8 0 1 0 -.8,0ZM-.6,0A.6,.6 0 1 1 .6,0A.6,.6 0 1 1 -.6,0Z"


def frame_function(
    function: Function, best: DescentRecord, traces: Sequence[Trace], *, is_surface: bool
) -> Landscape:
    """Of more than two variables, show the two that moved most. The rest are where `best` ended.

    A surface makes no room for a diverged start, because that would be mostly a cut-off wall.
    """
    problem = _rebuild_objective(function, best)
    framed = [trace.run for trace in traces_to_frame(traces)]
    points = np.concatenate([run.theta[: count_in_view(run)] for run in framed])
    values = np.concatenate([run.cost[: count_in_view(run)] for run in framed])
    starts = np.array([trace.run.theta[0] for trace in traces])
    end = best.theta[count_in_view(best) - 1]
    travel = np.ptp(points, axis=0)
    shown = np.sort(np.argsort(-travel, kind="stable")[:2])
    room = _ROOM_AROUND_END * travel.max() or 1.0

    axes = []
    ranges = []  # without the room for diverged starts
    for i in shown:
        held = np.append(points[:, i], [end[i] - room, end[i] + room])
        strays = np.empty(0) if is_surface else _near(starts[:, i], held)
        axes.append(Axis.around(best.names[i], held, strays, margin=_MARGIN))
        ranges.append(Axis.around("", held, margin=_MARGIN).ends)

    def cost(on_slice: Floats) -> Floats:
        whole = np.tile(end, (len(on_slice), 1))
        whole[:, shown] = on_slice
        is_point = np.isfinite(whole).all(axis=1)
        found = np.full(len(whole), np.nan)
        found[is_point] = [problem.evaluate(point)[0] for point in whole[is_point]]
        return np.where(np.isfinite(found), found, np.nan)

    grids = [np.linspace(*axis.ends, _CURVE_POINTS if len(shown) == 1 else _GRID) for axis in axes]
    mesh = np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, len(shown))
    heights = cost(mesh)
    lows, highs = np.transpose(ranges)
    is_around_runs = np.all((lows <= mesh) & (mesh <= highs), axis=1)
    start_values = _near(np.array([trace.run.cost[0] for trace in traces]), values)
    height_axis = _height_axis(heights[is_around_runs], np.append(values, start_values))
    if len(shown) == 1:
        axes.append(height_axis)
        caption = "Each step moves against the slope."
        ground = [line(grids[0], heights, PALE)]
    else:
        caption = "Rings join points of equal value. Darker is lower."
        ground = list(_draw_contours(grids, heights.reshape(_GRID, _GRID)))

    remark = ""
    if len(best.names) > 2:
        remark = f"This is a slice through the end point, for 2 of the {len(best.names)} variables."
    return Landscape(
        title=function if isinstance(function, str) else "The function",
        caption=caption,
        remark=remark,
        coordinates=shown,
        x=axes[0],
        y=axes[1],
        cost_name="Value",
        cost=cost,
        ceiling=height_axis.high,
        ground=ground,
        minima=list(_find_minima(best, shown)),
    )


def _rebuild_objective(function: Function, run: DescentRecord) -> Objective:
    """A function of one vector has names such as x[0], and its start must be a list."""
    start = run.theta[0].tolist()
    if run.names[0].endswith("]"):
        return objective(function, [start], None)
    return objective(function, dict(zip(run.names, start, strict=True)), None)


def _near(candidates: Floats, held: Floats) -> Floats:
    """Return the candidates that an axis can hold too, without flattening what it holds."""
    reach = _NEAR_SPANS * np.ptp(held)
    distances = np.abs(candidates - np.clip(candidates, held.min(), held.max()))
    near: Floats = candidates[distances <= reach]
    return near


def _height_axis(heights: Floats, values: Floats) -> Axis:
    """Steep walls are cut off, or they would flatten the valleys that the runs are in."""
    typical = Axis.around("", values, np.nanquantile(heights, [0.1, 0.7]), margin=0.25)
    return Axis.around("Value", values, np.clip(heights, *typical.ends))


def _find_minima(best: DescentRecord, shown: Ints) -> Iterator[Minimum]:
    for run in filter(ends_at_minimum, best.runs or best.by_rate or (best,)):
        key = Key("Local minimum", INK, _RING)
        if ends_as_low(run, best):
            key = Key("Lowest minimum found", INK, CROSS)
        yield Minimum(run.theta[-1, shown], key)


def _draw_contours(grids: Sequence[Floats], heights: Floats) -> Iterator[Layer]:
    """The levels are quantiles, which gives rings to a valley as well as to the walls around it."""
    import contourpy

    if np.isnan(heights).all():
        return
    tracer = contourpy.contour_generator(grids[0], grids[1], np.ma.masked_invalid(heights))
    for share in (np.arange(_CONTOURS) + 1.5) / (_CONTOURS + 1):
        level = float(np.nanquantile(heights, share**1.8))
        pieces = [np.asarray(piece) for piece in tracer.lines(level)]
        if pieces:
            x, y = np.concatenate(pieces).T
            series = np.arange(len(pieces)).repeat([len(piece) for piece in pieces])
            yield line(x, y, tint(GREY, 0.9 - 0.7 * share), series=series, strokeWidth=0.9)
