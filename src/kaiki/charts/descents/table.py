"""The cost of a least-squares fit as a landscape: a slice through its lowest point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import ASPECT, BLUE, CROSS, INK, Key, Layer, line, tint
from kaiki.charts.descents.landscape import Landscape, Minimum
from kaiki.charts.descents.paths import Trace, count_finite, count_in_view, row_at, traces_to_frame
from kaiki.data import Batch
from kaiki.descent.quadratic import Quadratic
from kaiki.descent.surface import Surface
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.solve.solver import solve

# The contours' sizes, as shares of the one through the chart's farthest corner.
_RINGS = np.linspace(0, 1, 12)[:0:-1] ** 1.6
_RING_POINTS = 96
_LONGEST_RING = 1e3  # in charts. A longer ellipse looks the same
_CURVE_POINTS = 80
_LEAST_ROOM = 0.15  # of the longest way to go, along an axis on which the run hardly moves
_ROOM_BEYOND = 0.3  # of the way from the start, on the far side of the optimum
# A point whose cost is this share above the minimum must not seem to lie on the optimum. It does
# if it is within the second share of the chart. The chart then starts later in the run, where the
# cost is at most this many times as far above the minimum.
_VISIBLE_EXCESS = 0.5
_TOUCHING = 0.05
_ZOOMED_EXCESS = 100


def exact_surface(fit: Fit, rows: Batch | None = None) -> Surface:
    """Return a fit's cost with its optimum. All its `rows`, if given, add the last digits."""
    has_all_rows = rows is not None and rows.size == fit.summary.row_count
    read_rows = (lambda: [rows]) if rows is not None and has_all_rows else None
    (exact,) = solve(fit.summary, fit.penalty, read_rows)
    exact.require_usable()
    return Surface.of(fit.summary, exact)


def frame_runs(
    surface: Surface, traces: Sequence[Trace], step: int, *, centred: bool = False
) -> Landscape:
    """Return a landscape that holds the runs, and shows their gap to the optimum at a step.

    If it is `centred`, the optimum is in the middle. With no runs, it shows the optimum alone.
    """
    cost_slice = _Slice.of(surface, traces)
    if not traces:
        return cost_slice.frame(cost_slice.surround(), centred=True)

    paths = []
    positions = []
    for trace in traces_to_frame(traces):
        # A run that is alone is followed as far as it has a cost, if its step is asked for.
        count = count_finite(trace.run) if len(traces) == 1 else count_in_view(trace.run)
        path = trace.coordinates[:count]
        so_far = path[: row_at(trace.run, step) + 1]
        paths.append(so_far if trace.has_diverged else path)  # later steps would dwarf this one
        positions.append(so_far[-1])
    points = np.concatenate(paths)
    landscape = cost_slice.frame(points, centred=centred)

    here = np.array(positions)
    excess = cost_slice.objective.excess(here)
    bad = here[excess > max(_VISIBLE_EXCESS * surface.least, surface.near)]
    near = points[cost_slice.objective.excess(points) <= _ZOOMED_EXCESS * excess.max()]
    for fewer in (near, here):
        if len(fewer) < len(points) and cost_slice.seems_optimal(bad, landscape).any():
            landscape = cost_slice.frame(fewer, centred=centred, zoomed=True)
    return landscape


@dataclass(frozen=True)
class _Slice:
    """The cost on the columns that the runs stepped on."""

    surface: Surface
    is_scaled: bool
    objective: Quadratic
    optimum: Floats

    @staticmethod
    def of(surface: Surface, traces: Sequence[Trace]) -> _Slice:
        is_scaled = bool(traces) and traces[0].run.scaled_theta is not None
        objective = surface.objective(is_scaled)
        optimum = surface.to_scaled(surface.optimum) if is_scaled else surface.optimum
        if traces and not surface.kept.all():
            # Aliased terms make a valley of optima, and the run heads for the nearest.
            end = traces[0].coordinates[count_in_view(traces[0].run) - 1]
            optimum = end - np.linalg.lstsq(objective.root, objective.gap(end))[0]
        return _Slice(surface, is_scaled, objective, optimum)

    @property
    def column_sizes(self) -> Floats:
        """For each coefficient, the root mean square of its column."""
        norms: Floats = np.linalg.norm(self.objective.root, axis=0)
        return np.where(norms > 0, norms, 1.0)

    def surround(self) -> Floats:
        """Return points to frame when there is no run: θ = 0, and a rise of the minimum's size."""
        rise = np.sqrt(2 * max(self.surface.least, self.surface.near)) / self.column_sizes
        reach = np.abs(self.optimum * self.column_sizes).max() / self.column_sizes
        return np.array([np.zeros(len(rise)), self.optimum + rise, self.optimum + reach])

    def seems_optimal(self, points: Floats, landscape: Landscape) -> Mask:
        gaps = (points - self.optimum)[:, landscape.coordinates]
        spans = [landscape.x.span, landscape.y.span][: len(landscape.coordinates)]
        is_touching: Mask = np.linalg.norm(gaps / spans, axis=1) < _TOUCHING
        return is_touching

    def frame(self, points: Floats, *, centred: bool, zoomed: bool = False) -> Landscape:
        """Show the two coefficients in which these points are furthest from the optimum."""
        surface = self.surface
        travel = np.abs(points - self.optimum).max(axis=0) * self.column_sizes
        by_travel = np.argsort(np.where(surface.kept, -travel, np.inf), kind="stable")
        shown = np.sort(by_travel[:2])
        room = _LEAST_ROOM * max(travel[shown].max(), surface.near**0.5) / self.column_sizes
        axes = [self._axis(i, points[:, i], room[i], centred=centred) for i in shown]

        def cost(on_slice: Floats) -> Floats:
            gaps = (on_slice - self.optimum[shown]) @ self.objective.root[:, shown].T
            halved_squares: Floats = (gaps**2).sum(axis=1) / 2
            return halved_squares + surface.least

        to_scale = self.is_scaled and len(shown) == 2
        if to_scale:
            axes = _widen_to_scale(*axes)
        if len(shown) == 1:
            grid = np.linspace(*axes[0].ends, _CURVE_POINTS)
            costs = cost(grid[:, None])
            axes.append(Axis.around("Cost", costs, surface.least))
            title = "The cost's curve"
            caption = "Each step moves downhill along it."
            ground = line(grid, costs, BLUE)
        else:
            title = "The cost's contours"
            caption = "Rings join points of equal cost. Darker is lower."
            ground = _draw_rings(self.objective.root[:, shown], self.optimum[shown], axes)
        return Landscape(
            title=title,
            caption=caption,
            remark=self._remark(shown, zoomed=zoomed),
            coordinates=shown,
            x=axes[0],
            y=axes[1],
            to_scale=to_scale,
            cost_name="Cost",
            cost=cost,
            ground=[ground],
            minima=[Minimum(self.optimum[shown], Key("Minimum", INK, CROSS))],
        )

    def _axis(self, term: int, values: Floats, room: float, *, centred: bool) -> Axis:
        title = self.surface.names[term]
        if term > 0 or not self.surface.summary.design.intercept:
            title = f"Coefficient of {title}"
        if self.is_scaled:
            title += " (scaled)"
        best = self.optimum[term]
        beyond = 2 * best - values if centred else best + _ROOM_BEYOND * (best - values[0])
        return Axis.around(title, values, beyond, [best - room, best + room], margin=0.1)

    def _remark(self, shown: Ints, *, zoomed: bool) -> str:
        sentences = []
        count = len(self.surface.names)
        if count > len(shown):
            sentences.append(
                f"This is a slice through the optimum, for 2 of the {count:,} coefficients. Paths "
                "are projected onto it."
            )
        if zoomed:
            sentences.append("The chart is enlarged to show the gap that is left.")
        return " ".join(sentences)


def _widen_to_scale(x: Axis, y: Axis) -> list[Axis]:
    """Make a unit as long on one axis as on the other. Scaled coefficients share one unit."""
    width = max(x.span, y.span / ASPECT)
    return [x.widened(width), y.widened(width * ASPECT)]


def _draw_rings(root: Floats, centre: Floats, axes: Sequence[Axis]) -> Layer:
    """Draw the ellipses |root·(θ − centre)| = r. A grid would step over a narrow valley.

    In units of the axes' spans, root = U·S·Vᵀ. So an ellipse has the half-axes r/S along Vᵀ's rows.
    """
    spans = np.array([axis.span for axis in axes])
    corners = np.array([(x, y) for x in axes[0].ends for y in axes[1].ends]) - centre
    at_least_two_rows = np.vstack([root * spans, np.zeros(2)])
    _, singular_values, directions = np.linalg.svd(at_least_two_rows, full_matrices=False)
    radii = _RINGS[:, None] * np.linalg.norm(corners @ root.T, axis=1).max()
    half_axes = radii / np.maximum(singular_values, radii / _LONGEST_RING)

    angles = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    middle = corners.mean(axis=0) / spans
    rings = [_crop((sizes * circle) @ directions - middle) + middle for sizes in half_axes]
    x, y = (centre + np.concatenate(rings) * spans).T
    return line(
        x,
        y,
        tint(BLUE, 0.5),
        series=np.arange(len(rings)).repeat([len(ring) for ring in rings]),
        interpolate="linear-closed",
        fill=BLUE,
        fillOpacity=0.035,
        strokeWidth=0.7,
    )


def _crop(polygon: Floats) -> Floats:
    """Return the part within a square just wider than the chart, since huge shapes draw slowly.

    This is the algorithm of Sutherland and Hodgman (1974). The polygon is (corners, 2).
    """
    half_width = 0.52
    for side in np.vstack([np.eye(2), -np.eye(2)]):
        beyond = polygon @ side - half_width
        next_beyond = np.roll(beyond, -1)
        edges = np.roll(polygon, -1, axis=0) - polygon
        crossings = polygon + (beyond / (beyond - next_beyond))[:, None] * edges
        is_kept = np.column_stack([beyond <= 0, beyond * next_beyond < 0])
        polygon = np.stack([polygon, crossings], axis=1)[is_kept]
    return polygon
