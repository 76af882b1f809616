"""A chart as data, and its Vega-Lite form.

Fields have fixed names, and expressions are constants. Users' text is only ever a title or a value
in a table, so it cannot run as code.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.axis import Axis, Json
from kaiki.errors import printable

# From Okabe and Ito's palette for colour-blind readers. The report's page.css gives the colours
# that replace some of these in its dark theme.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
PINK = "#cc79a7"
AMBER = "#e69f00"
SKY = "#56b4e9"
SERIES = (BLUE, RED, GREEN, PINK, AMBER, SKY)
INK = "#1f2933"
GREY = "#5f6b76"
PALE = "#b4bcc4"
_GRID = "#e9ecef"

# SVG outlines within the square from -1 to 1, which serve as marks and in keys.
DOT = "M-.8,0A.8,.8 0 1 0 .8,0A.8,.8 0 1 0 -.8,0Z"
BOX = "M-.75,-.75H.75V.75H-.75Z"
CROSS = "M-.25,-1H.25V-.25H1V.25H.25V1H-.25V.25H-1V-.25H-.25Z"
LINE = "M-1,-.16H1V.16H-1Z"
DASHES = "M-1,-.14H-.2V.14H-1ZM.2,-.14H1V.14H.2Z"
TRIANGLE_UP = "M0,-1L1,.8H-1Z"
_TRIANGLE_DOWN = "M0,1L1,-.8H-1Z"
_DIAMOND = "M0,-1L1,0L0,1L-1,0Z"
SHAPES = (DOT, TRIANGLE_UP, BOX, _DIAMOND, _TRIANGLE_DOWN, CROSS)

# In pixels, for one of three charts in a row.
WIDTH = 300
HEIGHT = 260
ASPECT = HEIGHT / WIDTH

LATIN_FONTS = "Helvetica Neue, Arial, Liberation Sans"
JAPANESE_FONTS = "Hiragino Sans, Yu Gothic, Noto Sans CJK JP"
CONFIG: Json = {
    "font": f"{LATIN_FONTS}, {JAPANESE_FONTS}, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "gridColor": _GRID,
        "domainColor": PALE,
        "tickColor": PALE,
        "tickCount": 5,
        "labelColor": GREY,
        "labelFontSize": 11,
        "labelSeparation": 6,
        "labelOverlap": "parity",
        "labelFlush": False,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    # A label that stood above its chart would lift that title above its neighbours'.
    "axisY": {"labelFlush": 5},
}

# The Vega-Lite channel that each optional column of a layer sets.
_CHANNELS: dict[str, tuple[str, Json]] = {
    "x2": ("x2", {}),
    "y2": ("y2", {}),
    "series": ("detail", {"type": "nominal"}),
    "text": ("text", {"type": "nominal"}),
    "size": ("size", {"type": "quantitative", "scale": None}),
}
_AREA_OPACITY = 0.2
_MARKED_STEPS = 8  # the first steps of a path are far enough apart to have a dot each


class Key(NamedTuple):
    """One entry of a chart's legend."""

    label: str
    colour: str
    shape: str = LINE


@dataclass(frozen=True)
class Layer:
    """Marks of one colour.

    The columns are x and y, and may be x2, y2, series, size, text, step or row. A "row" says which
    row of the table the report shows for a point.
    """

    mark: Json
    columns: Mapping[str, ArrayLike]

    def with_columns(self, **columns: ArrayLike) -> Layer:
        return replace(self, columns={**self.columns, **columns})


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    key: Sequence[Key] = ()
    height: int = HEIGHT
    step: int = 0  # how far along its paths are drawn
    to_scale: bool = False  # whether both axes have one scale, while the chart keeps its `ASPECT`

    def table(self, layer: Layer) -> Json:
        """Return a layer's columns as JSON."""
        table: Json = {}
        for name, values in layer.columns.items():
            if name in ("x", "x2"):
                table[name] = self.x.placed(values)
            elif name in ("y", "y2"):
                table[name] = self.y.placed(values)
            elif name == "text":
                table[name] = [printable(text) for text in np.ravel(values).tolist()]
            else:
                table[name] = np.ravel(values).tolist()
        return table

    def spec(self) -> Json:
        """Return the Vega-Lite specification, without the title and the key."""
        return {
            "height": self.height,
            "encoding": {"x": self.x.encoding("x"), "y": self.y.encoding("y")},
            "layer": [self._layer_spec(layer) for layer in self.layers],
        }

    def _layer_spec(self, layer: Layer) -> Json:
        spec: Json = {
            "data": {"values": [self.table(layer)]},
            "transform": [{"flatten": list(layer.columns)}],
        }
        mark = {"clip": True} | layer.mark
        if "step" in layer.columns:
            return spec | {"layer": _path_specs(mark, self.step)}

        encoding: Json = {}
        for column, (channel, settings) in _CHANNELS.items():
            if column in layer.columns:
                encoding[channel] = {"field": column} | settings
        if "y" not in layer.columns:
            encoding["y"] = None
        return spec | {"mark": mark, "encoding": encoding}


def _path_specs(mark: Json, step: int) -> list[Json]:
    """Draw all of a path faintly, then its steps so far, then the point that it has reached."""
    so_far = {"filter": f"datum.step <= {step}"}
    first_steps = {"filter": f"datum.step <= {_MARKED_STEPS}"}
    last_step = [
        {"joinaggregate": [{"op": "max", "field": "step", "as": "last"}]},
        {"filter": "datum.step == datum.last"},
    ]
    point = {"type": "circle", "color": mark["color"], "opacity": 1, "clip": True}
    ring = {"size": 110, "stroke": "white", "strokeWidth": 1.5}
    return [
        {"mark": mark | {"opacity": 0.25, "strokeWidth": 1}},
        {"transform": [so_far], "mark": mark},
        {"transform": [so_far, first_steps], "mark": point | {"size": 14}},
        {"transform": [so_far, *last_step], "mark": point | ring},
    ]


def dots(
    x: ArrayLike,
    y: ArrayLike,
    colour: str = BLUE,
    *,
    crowd: int = 0,
    **style: Any,
) -> Layer:
    """Points, which are smaller and fainter the more there are.

    If other layers share the space, `crowd` is how many points they all have.
    """
    mark = {"type": "point", "filled": True, "shape": DOT, "color": colour}
    return Layer(mark | _dot_style(crowd or np.size(x)) | style, {"x": x, "y": y})


def _dot_style(count: int) -> Json:
    if count <= 30:
        return {"size": 70, "opacity": 0.9}
    if count <= 500:
        return {"size": 34, "opacity": 0.55}
    return {"size": 16, "opacity": 0.35}


def line(
    x: ArrayLike,
    y: ArrayLike,
    colour: str,
    *,
    series: ArrayLike | None = None,
    **style: Any,
) -> Layer:
    """A line through the points in their order, with one stroke for each value of `series`."""
    mark = {
        "type": "line",
        "order": False,
        "color": colour,
        "strokeWidth": 2.2,
        "strokeJoin": "round",
    }
    layer = Layer(mark | style, {"x": x, "y": y})
    return layer if series is None else layer.with_columns(series=series)


def guide(x: ArrayLike, y: ArrayLike, colour: str = INK, series: ArrayLike | None = None) -> Layer:
    """A dashed line to compare with."""
    return line(x, y, colour, series=series, strokeWidth=1.2, strokeDash=[5, 4])


def area(x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> Layer:
    """The area between two curves. Its key has the colour `translucent(colour)`."""
    mark = {"type": "area", "color": colour, "opacity": _AREA_OPACITY}
    return Layer(mark, {"x": x, "y": low, "y2": high})


def band(x: ArrayLike, middle: ArrayLike, reach: ArrayLike, colour: str) -> Layer:
    return area(x, np.subtract(middle, reach), np.add(middle, reach), colour)


def path(step: ArrayLike, x: ArrayLike, y: ArrayLike, colour: str = RED) -> Layer:
    """A descent's points, which are drawn as far as the chart's step."""
    return line(x, y, colour, strokeWidth=1.6).with_columns(step=step)


def tint(colour: str, share: float = 0.3) -> str:
    """Mix a share of the colour with white."""
    parts = [round(255 - share * (255 - part)) for part in bytes.fromhex(colour[1:])]
    return f"#{bytes(parts).hex()}"


def translucent(colour: str, opacity: float = _AREA_OPACITY) -> str:
    """Unlike a `tint`, this suits a dark page too."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
