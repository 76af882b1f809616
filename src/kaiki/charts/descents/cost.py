"""The cost by step, of one run or of several."""

from collections.abc import Sequence

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import DASHES, INK, Chart, Key, Layer, guide
from kaiki.charts.descents.paths import Trace, count_in_view, keys_of, traces_to_frame

_MANY_STEPS = 1_000  # with more, the early steps need a log scale to be seen
_UNEQUAL_LENGTHS = 20  # and so does a run that is this many times shorter than another
_WIDE_RANGE = 100  # values that differ this many times get a log scale
_ROUNDING = 1e-16  # of the first cost. A perfect fit's cost would have no end on a log scale
_ROOM_TO_RISE = 10  # times the first cost, so that a diverging run is seen to climb


def cost_chart(traces: Sequence[Trace]) -> Chart:
    run = traces[0].run
    x = _step_axis(traces)
    layers: list[Layer] = []
    key = keys_of(traces) if len(traces) > 1 else []
    if run.optimal_cost is None:
        floor = -np.inf
        y = _value_axis(traces)
        caption = "Without noise or momentum, a good run only falls."
    else:
        floor = max(run.optimal_cost, _ROUNDING * run.cost[0])
        y = _cost_axis(traces, floor)
        caption = "A good run falls to the dashed line."
        layers.append(guide(x.ends, [floor, floor]))
        key = [*(key or [Key("Cost", traces[0].colour)]), Key("Minimum", INK, DASHES)]

    for trace in traces:
        steps = trace.run.step[trace.rows].astype(np.float64)
        cost = np.maximum(trace.run.cost[trace.rows], floor)
        layers.append(trace.draw(steps, cost))
        if trace.has_diverged and len(traces) > 1:
            layers.append(trace.mark_exit(np.column_stack([steps, cost]), x, y))
    if len(traces_to_frame(traces)) < len(traces):
        caption += " A triangle marks where a diverging run leaves the chart."
    last = max(trace.run.steps for trace in traces)
    return Chart(f"The {run.cost_name.lower()} by step", caption, x, y, layers, key, step=last)


def _step_axis(traces: Sequence[Trace]) -> Axis:
    lengths = [max(trace.run.steps, 1) for trace in traces]
    last = max(lengths)
    if last > min(_MANY_STEPS, _UNEQUAL_LENGTHS * min(lengths)):
        return Axis("Step (log scale)", -0.2, last * 1.3, "symlog")
    return Axis.around("Step", [0, last], scale="whole", margin=0.03)


def _cost_axis(traces: Sequence[Trace], floor: float) -> Axis:
    framed = traces_to_frame(traces)
    costs = np.concatenate([np.maximum(trace.run.cost, floor) for trace in framed])
    if floor == 0:  # the run started on a perfect fit
        return Axis.around("Cost", costs, [0, costs.max() or 1], margin=0.07)
    if len(framed) < len(traces):
        costs = np.append(costs, _ROOM_TO_RISE * costs[0])
    return Axis.around("Cost (log scale)", costs, floor, scale="log", margin=0.07)


def _value_axis(traces: Sequence[Trace]) -> Axis:
    """For a run whose minimum is not known. Its values may be negative."""
    runs = [trace.run for trace in traces_to_frame(traces)]
    name = runs[0].cost_name
    values = np.concatenate([run.cost for run in runs])
    least = np.nanmin(values)
    if least > 0 and np.nanmax(values) > _WIDE_RANGE * least:
        return Axis.around(f"{name} (log scale)", values, scale="log")
    return Axis.around(name, *(run.cost[: count_in_view(run)] for run in runs))
