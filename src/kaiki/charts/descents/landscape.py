"""The cost over one or two coordinates, and the paths across it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import INK, Chart, Key, Layer, dots
from kaiki.charts.descents.paths import Trace, keys_of
from kaiki.numerics.arrays import Floats, Ints

_MARK_SIZE = 300


class Minimum(NamedTuple):
    point: Floats  # on the landscape's coordinates
    key: Key

    def draw(self, x: float, y: float) -> Layer:
        return dots([x], [y], INK, shape=self.key.shape, size=_MARK_SIZE, opacity=1)


@dataclass(frozen=True, kw_only=True)
class Landscape:
    """With two coordinates it is seen from above. With one, `y` is the cost and it is a curve."""

    title: str
    caption: str
    remark: str = ""  # on what is left out, for any view of it
    coordinates: Ints  # which of a run's are shown
    x: Axis
    y: Axis
    to_scale: bool = False
    cost_name: str
    cost: Callable[[Floats], Floats]  # from (points, coordinates) to (points,)
    ceiling: float = np.inf  # a surface is cut off above this
    ground: Sequence[Layer]  # the contours, or the curve
    minima: Sequence[Minimum]

    @property
    def is_curve(self) -> bool:
        return len(self.coordinates) == 1

    def points(self, trace: Trace) -> Floats:
        """Return the drawn part of a path, as (rows, coordinates)."""
        return trace.coordinates[trace.rows][:, self.coordinates]

    def keys(self, traces: Sequence[Trace]) -> list[Key]:
        return [*keys_of(traces), *(minimum.key for minimum in self.minima)]

    def chart(self, traces: Sequence[Trace], step: int) -> Chart:
        layers = list(self.ground)
        for trace in traces:
            points = self._place(self.points(trace))
            layers.append(trace.draw_within(points, self.x, self.y))
            if trace.has_diverged and len(traces) > 1:
                layers.append(trace.mark_exit(points, self.x, self.y))
        for minimum in self.minima:
            layers.append(minimum.draw(*self._place(minimum.point[None])[0]))
        return Chart(
            title=self.title,
            caption=f"{self.caption} {self.remark}".strip(),
            x=self.x,
            y=self.y,
            layers=layers,
            key=self.keys(traces),
            step=step,
            to_scale=self.to_scale,
        )

    def _place(self, points: Floats) -> Floats:
        """Return where points lie on the chart, as (points, 2)."""
        return np.column_stack([points, self.cost(points)]) if self.is_curve else points
