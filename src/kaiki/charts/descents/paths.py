"""Which runs and which of their steps a chart draws, and how it tells the runs apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import (
    AMBER,
    DASHES,
    GREEN,
    INK,
    LINE,
    PINK,
    RED,
    SKY,
    TRIANGLE_UP,
    Key,
    Layer,
    dots,
    path,
)
from kaiki.descent.record import BATCH_METHOD, DescentRecord
from kaiki.descent.words import format_point
from kaiki.numerics.arrays import Floats, Ints, Mask

_COLOURS = (RED, GREEN, PINK, AMBER, INK, SKY)  # blue is for the rows and the contours
_MOST_POINTS = 400  # of one path
_MOST_KEYS = 2 * len(_COLOURS)  # solid, then dashed
_MOST_NAMED_VARIABLES = 3  # a longer start is known by its number
# A diverging run stays in view until its cost is this many times as far from the least as at first.
_GROWTH_IN_VIEW = 12
# Batch descent overshoots from its first step, and a longer zigzag would be unreadable.
_ZIGZAG_STEPS = 16
_LARGEST_COST = 1e300  # no axis reaches further
_FARTHEST_SPANS = 3  # how far beyond the chart a path that leaves it is drawn
_SIGN_MARGIN = 0.025  # of the chart, so that a sign at its edge is whole
# What an axis does to a value before placing it, and the inverse.
_LINEAR = (np.positive, np.positive)
_SCALES = {"log": (np.log, np.exp), "symlog": (np.log1p, np.expm1)}


@dataclass(frozen=True)
class Trace:
    """One run as a picture shows it."""

    run: DescentRecord
    number: int  # among the picture's runs
    label: str
    rows: Ints  # of the history: those that are drawn

    @property
    def colour(self) -> str:
        return _COLOURS[self.number % len(_COLOURS)]

    @property
    def has_diverged(self) -> bool:
        return self.run.status == "diverged"

    @property
    def coordinates(self) -> Floats:
        """The whole history, on the columns that the steps were taken on."""
        run = self.run
        return run.theta if run.scaled_theta is None else run.scaled_theta

    def key(self, *, is_alone: bool) -> Key:
        if self.has_diverged and not is_alone:
            return Key(f"{self.label}: diverged", self.colour, TRIANGLE_UP)
        return Key(self.label, self.colour, DASHES if self._is_dashed else LINE)

    def draw(self, x: Floats, y: Floats) -> Layer:
        """Return the path through the points of the first `rows`."""
        layer = path(self.run.step[self.rows[: len(x)]], x, y, self.colour)
        if self._is_dashed:
            return Layer(layer.mark | {"strokeDash": [4, 3]}, layer.columns)
        return layer

    def draw_within(self, points: Floats, x: Axis, y: Axis) -> Layer:
        """The same from (rows, 2) points. A diverging path ends once it has left the chart.

        Otherwise its lines would cover the chart.
        """
        inside = is_inside(points, x, y)
        if not self.has_diverged or inside.all():
            return self.draw(points[:, 0], points[:, 1])
        shown = points[: inside.argmin() + 1].copy()
        if len(shown) > 1:  # a far point is brought nearer along its step, in the same direction
            stride = shown[-1] - shown[-2]
            spans = np.abs(stride / [x.span, y.span]).max()
            shown[-1] = shown[-2] + stride / max(1.0, spans / _FARTHEST_SPANS)
        return self.draw(shown[:, 0], shown[:, 1])

    def mark_exit(self, points: Floats, x: Axis, y: Axis) -> Layer:
        """Mark where the path through (rows, 2) points leaves the chart, or the edge nearest it."""
        shares = np.column_stack([_to_share(points[:, 0], x), _to_share(points[:, 1], y)])
        inside = is_inside(points, x, y)
        outside = len(points) if inside.all() else int(inside.argmin())
        place = shares[max(outside - 1, 0)]
        if 0 < outside < len(points) and np.isfinite(shares[outside]).all():
            stride = shares[outside] - place
            to_edge = np.where(stride > 0, 1 - place, place) / np.abs(stride)
            place = place + stride * np.nanmin(to_edge)
        across, up = np.clip(place, _SIGN_MARGIN, 1 - _SIGN_MARGIN)
        position = [_from_share(across, x)], [_from_share(up, y)]
        return dots(*position, self.colour, shape=TRIANGLE_UP, size=150, opacity=1)

    @property
    def _is_dashed(self) -> bool:
        return self.number >= len(_COLOURS)


def trace_runs(run: DescentRecord, steps: Sequence[int]) -> list[Trace]:
    """Return a trace for each rate, or else for each start. Thinning spares these `steps`."""
    traces = []
    for number, each in enumerate(run.by_rate or run.runs or (run,)):
        if run.by_rate:
            label = f"Rate {each.rate:g}"
        elif not run.is_of_function:
            label = "Path"
        elif len(run.names) <= _MOST_NAMED_VARIABLES:
            label = f"From {format_point(each.theta[0])}"
        else:
            label = f"From start {number + 1}"
        asked = np.array([row_at(each, step) for step in steps], np.intp)
        rows = np.union1d(thin(len(each.step), _MOST_POINTS), asked)
        traces.append(Trace(each, number, label, rows))
    return traces


def keys_of(traces: Sequence[Trace]) -> list[Key]:
    if len(traces) > _MOST_KEYS:
        return []
    return [trace.key(is_alone=len(traces) == 1) for trace in traces]


def traces_to_frame(traces: Sequence[Trace]) -> Sequence[Trace]:
    """Return the runs that the axes make room for. One that diverged would dwarf the others."""
    return [trace for trace in traces if not trace.has_diverged] or traces


def row_at(run: DescentRecord, step: int) -> int:
    """Return the row of the history for a step, or for the last one before it that was kept."""
    return int(np.searchsorted(run.step, min(step, run.steps), "right")) - 1


def count_finite(run: DescentRecord) -> int:
    """Return how many rows of the history have a cost that an axis can reach."""
    return max(1, int(np.count_nonzero(np.abs(run.cost) < _LARGEST_COST)))


def count_in_view(run: DescentRecord) -> int:
    """Return how many rows of the history are worth room on an axis.

    That is all, unless the run diverged. Its first step always counts, if it has a cost.
    """
    if run.status != "diverged":
        return len(run.step)
    first = run.cost[0]
    scale = abs(first) + 1 if run.optimal_cost is None else first - run.optimal_cost
    is_near = np.abs(run.cost - first) <= _GROWTH_IN_VIEW * scale
    is_near[:2] = np.abs(run.cost[:2]) < _LARGEST_COST
    if run.method == BATCH_METHOD:
        is_near &= run.step <= _ZIGZAG_STEPS
    return len(is_near) if is_near.all() else max(1, int(is_near.argmin()))


def is_inside(points: Floats, x: Axis, y: Axis) -> Mask:
    lows = np.array([x.low, y.low])
    highs = np.array([x.high, y.high])
    inside: Mask = np.all((lows <= points) & (points <= highs), axis=1)
    return inside


def _to_share(values: Floats, axis: Axis) -> Floats:
    """Return how far along the axis each value is drawn, from 0 to 1."""
    forwards, _ = _SCALES.get(axis.scale, _LINEAR)
    low, high = forwards(np.array(axis.ends))
    shares: Floats = (forwards(values) - low) / (high - low)
    return shares


def _from_share(share: float, axis: Axis) -> float:
    forwards, backwards = _SCALES.get(axis.scale, _LINEAR)
    low, high = forwards(np.array(axis.ends))
    return float(backwards(low + share * (high - low)))


def thin(length: int, most: int) -> Ints:
    """Return at most `most` positions: each of the first, then ever fewer up to the last."""
    if length <= most:
        return np.arange(length)
    half = most // 2
    later = np.geomspace(half, length - 1, half).round().astype(np.intp)
    return np.union1d(np.arange(half), later)
