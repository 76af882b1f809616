"""The cost's contours over two coefficients, with a descent's path across them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import ASPECT, BLUE, CROSS, INK, RED, Chart, Key, Layer, dots, line, tint
from kaiki.charts.history import drawn, in_view, trail
from kaiki.descent.quadratic import Quadratic
from kaiki.descent.record import Descent
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats, Ints

# The contours' sizes, as shares of the one through the chart's farthest corner.
_RINGS = np.linspace(0, 1, 12)[:0:-1] ** 1.6


@dataclass(frozen=True)
class Plane:
    """A slice of the cost through its lowest point.

    With one coefficient, the second axis is the cost.
    """

    objective: Quadratic
    least: float
    pair: Ints
    empty: Chart

    @staticmethod
    def of(surface: Surface, runs: Sequence[Descent]) -> Plane:
        """With room for these runs, which are all on raw columns or all on scaled ones."""
        scaled, names = runs[0].scaled_theta is not None, runs[0].names
        objective = surface.objective(scaled)
        points = np.concatenate([_coordinates(run)[: in_view(run)] for run in runs])
        optimum = surface.to_scaled(surface.optimum) if scaled else surface.optimum
        if (
            not surface.kept.all()
        ):  # aliased terms make a valley of optima, and the run heads for the nearest
            end = _coordinates(runs[0])[in_view(runs[0]) - 1]
            optimum = (
                end - np.linalg.lstsq(objective.root, objective.root @ end - objective.goal)[0]
            )
        steepness = np.linalg.norm(objective.root, axis=0)
        travel = np.abs(points - optimum).max(axis=0) * steepness
        pair = np.sort(np.argsort(np.where(surface.kept, -travel, np.inf), kind="stable")[:2])
        # An axis along which the run hardly moves still needs room for the contours.
        room = (
            0.15
            * max(travel[pair].max(), surface.near**0.5)
            / np.where(steepness > 0, steepness, 1)
        )
        axes = []
        for i in pair:
            title = (
                names[i]
                if i == 0 and surface.summary.design.intercept
                else f"Coefficient of {names[i]}"
            )
            beyond = [
                optimum[i] - room[i],
                optimum[i] + room[i],
                optimum[i] + 0.3 * (optimum[i] - points[0, i]),
            ]
            axes.append(Axis.around(title + " (scaled)" * scaled, points[:, i], beyond, margin=0.1))
        if to_scale := scaled and len(pair) == 2:
            axes = _to_scale(*axes)

        key = [Key("Path", RED), Key("Optimum", INK, CROSS)]
        if len(pair) == 1:
            grid = np.linspace(axes[0].low, axes[0].high, 80)
            cost = objective.excess(grid[:, None]) + surface.least
            axes.append(Axis.around("Cost", cost, surface.least))
            title, caption = "The cost's curve", "Each step moves downhill along it."
            layers, centre = [line(grid, cost, BLUE)], [optimum[0], surface.least]
        else:
            title, caption = (
                "The cost's contours",
                "Rings join points of equal cost. Darker is lower.",
            )
            layers, centre = (
                [_rings(objective.root[:, pair], optimum[pair], axes)],
                optimum[pair].tolist(),
            )
        if len(names) > 2:
            caption = (
                f"A plane through the optimum, for 2 of the {len(names):,} coefficients. "
                "The path is the run's shadow on it. Darker is lower."
            )
        layers.append(dots(centre[:1], centre[1:], INK, shape=CROSS, size=400, opacity=1))
        chart = Chart(title, caption, axes[0], axes[1], layers, key, to_scale=to_scale)
        return Plane(objective, surface.least, pair, chart)

    def chart(self, run: Descent, wanted: Sequence[int] = ()) -> Chart:
        rows = drawn(run, wanted)
        points = _coordinates(run)[rows][:, self.pair]
        if len(self.pair) == 1:
            points = np.column_stack([points, self.objective.excess(points) + self.least])
        return replace(
            self.empty, layers=[*self.empty.layers, trail(run, rows, points, self.empty)]
        )


def _coordinates(run: Descent) -> Floats:
    return run.theta if run.scaled_theta is None else run.scaled_theta


def _to_scale(x: Axis, y: Axis) -> list[Axis]:
    """Widened until a unit is as long on one as on the other.

    Standardised coefficients share the target's units.
    """
    width = max(x.span, y.span / ASPECT)
    return [x.widened(width), y.widened(width * ASPECT)]


def _rings(root: Floats, centre: Floats, axes: Sequence[Axis]) -> Layer:
    """The ellipses |root·(θ - centre)| = r.

    They are exact, where a grid would step over a narrow valley.
    """
    spans = np.array([axis.span for axis in axes])
    corners = np.array([(x, y) for x in axes[0].ends for y in axes[1].ends]) - centre
    _, singular, directions = np.linalg.svd(
        np.vstack([root * spans, np.zeros(2)]), full_matrices=False
    )
    radii = _RINGS * np.linalg.norm(corners @ root.T, axis=1).max()
    semi_axes = radii[:, None] / np.maximum(
        singular, radii[:, None] / 1e3
    )  # longer ones look the same
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    circle, middle = np.column_stack([np.cos(angles), np.sin(angles)]), corners.mean(axis=0) / spans
    rings = [_cropped((sizes * circle) @ directions - middle) + middle for sizes in semi_axes]
    x, y = (centre + np.concatenate(rings) * spans).T
    mark = {
        "type": "line",
        "order": False,
        "interpolate": "linear-closed",
        "fill": BLUE,
        "fillOpacity": 0.035,
    }
    series = np.arange(len(rings)).repeat([len(ring) for ring in rings])
    return Layer(
        mark | {"stroke": tint(BLUE, 0.5), "strokeWidth": 0.7}, {"x": x, "y": y, "series": series}
    )


def _cropped(polygon: Floats) -> Floats:
    """Its part in a square just wider than the chart, by Sutherland and Hodgman.

    Huge shapes are slow to draw.
    """
    for side in np.vstack([np.eye(2), -np.eye(2)]):
        beyond = polygon @ side - 0.52
        next_beyond, next_corner = np.roll(beyond, -1), np.roll(polygon, -1, axis=0)
        crossing = polygon + (beyond / (beyond - next_beyond))[:, None] * (next_corner - polygon)
        polygon = np.stack([polygon, crossing], axis=1)[
            np.column_stack([beyond <= 0, beyond * next_beyond < 0])
        ]
    return polygon
