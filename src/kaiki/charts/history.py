"""A run's history as charts draw it: thinned, cut where it runs away, and as its cost by step."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import DASHES, INK, RED, SERIES, Chart, Key, Layer, guide, path
from kaiki.descent.record import Descent
from kaiki.errors import UsageError
from kaiki.numerics.arrays import Floats, Ints

COLOURS = (RED, *(colour for colour in SERIES if colour != RED))  # of the runs from several starts
_MOST_POINTS, _MOST_ROWS = 400, 12
# A diverging run stays in view until its cost is this many times as far from the least as at first.
_GROWTH = 12


def checked_steps(steps: object) -> tuple[int, ...]:
    wanted = [] if steps is None else np.ravel(np.array(steps, object)).tolist()
    if len(wanted) > _MOST_ROWS or not all(
        isinstance(step, Integral) and 0 <= int(step) < 2**63 for step in wanted
    ):
        raise UsageError(
            f"The steps to plot are whole numbers, 0 or more, and at most {_MOST_ROWS} of them."
        )
    return tuple(map(int, wanted))


def thinned(count: int, most: int) -> Ints:
    """At most that many of `count` positions: each of the first ones, then ever sparser up to the
    last.
    """
    if count <= most:
        return np.arange(count)
    return np.union1d(
        np.arange(most // 2), np.geomspace(most // 2, count - 1, most // 2).round().astype(np.intp)
    )


def drawn(run: Descent, wanted: Sequence[int] = ()) -> Ints:
    """The rows of the history that are drawn, with those of the `wanted` steps among them."""
    return np.union1d(
        thinned(len(run.step), _MOST_POINTS), np.flatnonzero(np.isin(run.step, wanted))
    )


def in_view(run: Descent) -> int:
    """How many rows of the history the axes make room for.

    The first step always counts, if it has a value.
    """
    if run.status != "diverged":
        return len(run.step)
    first = run.cost[0]
    scale = abs(first) + 1 if run.optimal_cost is None else first - run.optimal_cost
    near = np.abs(run.cost - first) <= _GROWTH * scale
    near[:2] = np.abs(run.cost[:2]) < 1e300
    return max(1, int(np.append(near, False).argmin()))


def framed(runs: Sequence[Descent]) -> Sequence[Descent]:
    """The runs that the axes make room for. One that diverged would dwarf the others."""
    return [run for run in runs if run.status != "diverged"] or runs


def trail(run: Descent, rows: Ints, points: Floats, chart: Chart, number: int = 0) -> Layer:
    """The path through the points of those rows.

    A diverging one ends once it has left, or it would hatch the chart.
    """
    gone = np.zeros(len(rows), bool)
    for axis, values in zip((chart.x, chart.y), points.T, strict=False):
        gone |= ~((axis.low <= values) & (values <= axis.high)) & (run.status == "diverged")
    end = int(np.append(gone, True).argmax()) + 1
    points = points[:end, :2].copy()
    if (
        gone.any() and end > 1
    ):  # a far point is brought nearer along its own step, which keeps the direction true
        stride = points[-1] - points[-2]
        points[-1] = points[-2] + stride / max(
            1, *np.abs(stride) / [chart.x.span, chart.y.span] / 3
        )
    return path(
        run.step[rows][:end], points[:, 0], points[:, 1], COLOURS[number % len(COLOURS)], number
    )


def cost_chart(runs: Sequence[Descent], wanted: Sequence[int] = ()) -> Chart:
    """For one run on a table, or for a function's runs from each start."""
    least, last = runs[0].optimal_cost, max(run.steps for run in runs)
    x = Axis.around("Step", [0, max(last, 1)], scale="whole", margin=0.03)
    if last > 1_000:
        x = Axis("Step (log scale)", -0.2, last * 1.3, "symlog")
    if least is None:
        costs = np.concatenate([run.cost for run in framed(runs)])
        steep = np.nanmin(costs) > 0 and np.nanmax(costs) > 100 * np.nanmin(costs)
        shown = (
            costs if steep else np.concatenate([run.cost[: in_view(run)] for run in framed(runs)])
        )
        y = Axis.around(
            "Value" + " (log scale)" * bool(steep), shown, scale="log" if steep else "linear"
        )
        layers, key = [], []
    else:
        least = max(
            least, 1e-16 * runs[0].cost[0]
        )  # a perfect fit's cost has no end on a log scale
        y = Axis.around(
            "Cost (log scale)", np.maximum(runs[0].cost, least), least, scale="log", margin=0.07
        )
        if least == 0:  # the run started on a perfect fit
            y = Axis.around("Cost", runs[0].cost, [0, runs[0].cost.max() or 1], margin=0.07)
        layers, key = (
            [guide(x.ends, [least, least])],
            [Key("Cost", RED), Key("Least possible", INK, DASHES)],
        )
    for number, run in enumerate(runs):
        rows = drawn(run, wanted)
        cost = run.cost[rows] if least is None else np.maximum(run.cost[rows], least)
        layers.append(
            path(run.step[rows], run.step[rows], cost, COLOURS[number % len(COLOURS)], number)
        )
    if least is None:
        caption = "In a good run it only falls."
        caption += " The axis makes no room for a run that diverged." * (
            len(framed(runs)) < len(runs)
        )
        return Chart("The value by step", caption, x, y, layers, step=last)
    return Chart(
        "The cost by step", "A good run falls to the dashed line.", x, y, layers, key, step=last
    )
