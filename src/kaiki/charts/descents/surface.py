"""A landscape in three dimensions, projected here, because Vega-Lite draws only in two.

The surface is see-through, so nothing hides a path and the order of drawing does not matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaiki.charts.axis import Axis, Json, fold
from kaiki.charts.chart import BLUE, GREY, INK, PALE, Chart, Layer, line, tint
from kaiki.charts.descents.landscape import Landscape
from kaiki.charts.descents.paths import Trace, is_inside
from kaiki.numerics.arrays import Floats, Mask

_CELLS = 22  # along each side of the mesh
_SHADES = 8
_POINTS_PER_STEP = 8  # so that a long step follows the surface, and does not cut through it
# The box is 1 wide, 1 deep and this high. It is seen from above its corner (0, 0), a little aside.
_BOX_HEIGHT = 0.85
_AZIMUTH = math.radians(33)
_ELEVATION = math.radians(30)
_SCREEN_X = Axis("", -0.85, 0.95)
_SCREEN_Y = Axis("", -0.15, 1.42)
_CHART_HEIGHT = 350  # pixels
# How far from its edge of the box a tick's number stands, and the axis's title.
_TICK_GAP = 0.05
_TITLE_GAP = 0.3
_TITLE_WIDTH = 24  # in Latin letters
_LINE_HEIGHT = 0.065  # on the screen's scale
_MOST_TICKS = 6


class _Projection(Chart):
    """A chart that draws its own axes."""

    def spec(self) -> Json:
        spec = super().spec()
        for encoding in spec["encoding"].values():
            encoding["axis"] = None
        return spec


@dataclass(frozen=True)
class _Box:
    """The three axes, each of which runs from 0 to 1 in the box."""

    axes: tuple[Axis, Axis, Axis]
    is_reversed: Mask  # (3,): whether an axis runs from 1 to 0 instead

    def place(self, values: Floats, axis: int) -> Floats:
        shares = np.clip((values - self.axes[axis].low) / self.axes[axis].span, 0, 1)
        return 1 - shares if self.is_reversed[axis] else shares

    def project(self, points: Floats, heights: Floats) -> Floats:
        """From (..., 2) points and their costs to (..., 2) positions on the screen."""
        values = [points[..., 0], points[..., 1], heights]
        return _to_screen(np.stack([self.place(values[axis], axis) for axis in range(3)], axis=-1))


def surface_chart(landscape: Landscape, traces: Sequence[Trace], step: int) -> Chart:
    grids = [np.linspace(*axis.ends, _CELLS + 1) for axis in (landscape.x, landscape.y)]
    mesh = np.stack(np.meshgrid(*grids), axis=-1)
    heights = landscape.cost(mesh.reshape(-1, 2)).reshape(mesh.shape[:2])
    lowest = [landscape.cost(minimum.point[None]) for minimum in landscape.minima]
    z = Axis.around(landscape.cost_name, np.minimum(heights, landscape.ceiling), *lowest, margin=0)
    # The lowest corner is turned to the front, so that no wall stands before the valley.
    corners = np.nan_to_num(heights[::_CELLS, ::_CELLS], nan=np.inf)
    far_y, far_x = np.unravel_index(corners.argmin(), corners.shape)
    box = _Box((landscape.x, landscape.y, z), np.array([far_x, far_y, False], bool))

    layers = [*_draw_axes(box), *_draw_mesh(box.project(mesh, heights), heights)]
    for trace in traces:
        layers += _draw_path(landscape, box, trace)
    for minimum, height in zip(landscape.minima, lowest, strict=True):
        layers.append(minimum.draw(*box.project(minimum.point, height[0])))

    caption = f"The height is the {landscape.cost_name.lower()}. Darker is lower."
    if np.any(heights > landscape.ceiling):
        caption += " The highest parts are cut off."
    return _Projection(
        title=f"The {landscape.cost_name.lower()} as a surface",
        caption=f"{caption} {landscape.remark}".strip(),
        x=_SCREEN_X,
        y=_SCREEN_Y,
        layers=layers,
        key=landscape.keys(traces),
        height=_CHART_HEIGHT,
        step=step,
    )


def _to_screen(in_box: Floats) -> Floats:
    """Project (..., 3) points in parallel: turn by the azimuth, then tilt by the elevation."""
    x, y, z = np.moveaxis(in_box, -1, 0)
    across = x * math.cos(_AZIMUTH) - y * math.sin(_AZIMUTH)
    depth = x * math.sin(_AZIMUTH) + y * math.cos(_AZIMUTH)
    up = depth * math.sin(_ELEVATION) + z * _BOX_HEIGHT * math.cos(_ELEVATION)
    return np.stack([across, up], axis=-1)


def _draw_mesh(screen: Floats, heights: Floats) -> Iterator[Layer]:
    """Yield a layer of cells for each shade. A cell with no value at a corner is left out."""

    def corners(grid: Floats) -> Floats:
        four = [grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]]
        return np.stack(four, axis=2).reshape(_CELLS**2, 4, -1)

    cells = corners(screen)
    cell_heights = corners(heights).mean(axis=(1, 2))
    from_lowest = np.argsort(cell_heights)[: np.count_nonzero(~np.isnan(cell_heights))]
    for shade, own in reversed(list(enumerate(np.array_split(from_lowest, _SHADES)))):
        strength = 1 - shade / _SHADES
        x, y = cells[own].reshape(-1, 2).T
        yield line(
            x,
            y,
            tint(BLUE, 0.3 + 0.5 * strength),
            series=own.repeat(4),
            interpolate="linear-closed",
            fill=BLUE,
            fillOpacity=0.04 + 0.3 * strength**2,
            strokeWidth=0.5,
        )


def _draw_path(landscape: Landscape, box: _Box, trace: Trace) -> Iterator[Layer]:
    """Yield the part of a path that lies over the floor of the box."""
    points = landscape.points(trace)
    positions = np.arange(0, len(points) - 1 + 1e-9, 1 / _POINTS_PER_STEP)
    fine = np.column_stack([np.interp(positions, np.arange(len(points)), x) for x in points.T])
    inside = is_inside(fine, landscape.x, landscape.y)
    if trace.has_diverged:
        inside = np.logical_and.accumulate(inside)
    screen = box.project(fine, landscape.cost(fine))
    screen[~inside] = np.nan

    x, y = screen[::_POINTS_PER_STEP].T
    steps = trace.draw(x, y)
    yield line(screen[:, 0], screen[:, 1], trace.colour, strokeWidth=1.4)
    yield replace(steps, mark=steps.mark | {"strokeOpacity": 0})  # which leaves its dots


def _draw_axes(box: _Box) -> Iterator[Layer]:
    """Yield the floor, the upright edge on the left, and the numbers and title along each axis."""
    outline = np.array([[0, 1, 1], [0, 1, 0], [0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
    x, y = _to_screen(outline).T
    yield line(x, y, PALE, strokeWidth=1)

    # Each axis has a corner where it begins, a way that leads out of the box, and an alignment.
    edges: list[tuple[list[float], list[float], str]] = [
        ([0, 0, 0], [0, -1, 0], "left"),
        ([0, 0, 0], [-1, 0, 0], "right"),
        ([0, 1, 0], [-0.5, 0.35, 0], "right"),
    ]
    for number, (corner, outwards, align) in enumerate(edges):
        axis = box.axes[number]
        along = np.eye(3)[number]
        ticks = _choose_ticks(axis)
        feet = np.add(corner, np.outer(box.place(ticks, number), along))
        tips = feet + np.multiply(outwards, _TICK_GAP)
        x, y = _to_screen(np.stack([feet, (feet + tips) / 2], axis=1)).reshape(-1, 2).T
        yield line(x, y, GREY, series=np.arange(len(ticks)).repeat(2), strokeWidth=1)
        yield _draw_text(_to_screen(tips), _format_ticks(ticks), GREY, align)

        if along[2]:
            place = np.add(corner, 1.1 * along)
            align = "center"
        else:
            place = np.add(corner, along / 2) + np.multiply(outwards, _TITLE_GAP)
        lines = fold(axis.title, _TITLE_WIDTH)
        drops = np.outer(np.arange(len(lines)), [0, _LINE_HEIGHT])
        yield _draw_text(_to_screen(place) - drops, lines, INK, align)


def _draw_text(screen: Floats, texts: Sequence[str], colour: str, align: str) -> Layer:
    mark = {"type": "text", "color": colour, "align": align, "fontSize": 11, "clip": False}
    return Layer(mark, {"x": screen[:, 0], "y": screen[:, 1], "text": list(texts)})


def _choose_ticks(axis: Axis) -> Floats:
    """Return the multiples of the least gap of 1, 2 or 5 times a power of ten that gives few."""
    power = 10.0 ** math.floor(math.log10(axis.span / _MOST_TICKS))
    gap = next(m * power for m in (1, 2, 5, 10, 20) if axis.span / (m * power) <= _MOST_TICKS)
    return np.arange(math.ceil(axis.low / gap), math.floor(axis.high / gap) + 1) * gap


def _format_ticks(ticks: Floats) -> list[str]:
    if np.abs(ticks).max(initial=0) < 1e7:
        return [f"{tick:z,.10g}" for tick in ticks]
    return [np.format_float_scientific(tick, 9, trim="-") if tick else "0" for tick in ticks]
