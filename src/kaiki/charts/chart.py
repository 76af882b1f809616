"""A chart as data, and its Vega-Lite form.

Fields have fixed names, and expressions are constants. Users' text is only ever a title or a value
in a table.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.axis import Axis, Json
from kaiki.errors import printable

# From Okabe and Ito's palette for colour-blind readers.
BLUE, RED, GREEN, PINK, AMBER, SKY = SERIES = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
INK, GREY, PALE = "#1f2933", "#5f6b76", "#b4bcc4"

# Outlines within the square from -1 to 1, which serve as marks and in keys.
DOT = "M-.8,0A.8,.8 0 1 0 .8,0A.8,.8 0 1 0 -.8,0Z"
BOX = "M-.75,-.75H.75V.75H-.75Z"
CROSS = "M-.25,-1H.25V-.25H1V.25H.25V1H-.25V.25H-1V-.25H-.25Z"
LINE, DASHES = "M-1,-.16H1V.16H-1Z", "M-1,-.14H-.2V.14H-1ZM.2,-.14H1V.14H.2Z"
SHAPES = (DOT, "M0,-1L1,.8H-1Z", BOX, "M0,-1L1,0L0,1L-1,0Z", "M0,1L1,-.8H-1Z", CROSS)

WIDTH, HEIGHT = 300, 260  # of a chart that stands three abreast
ASPECT = HEIGHT / WIDTH

LATIN_FONTS, JAPANESE_FONTS = (
    "Helvetica Neue, Arial, Liberation Sans",
    "Hiragino Sans, Yu Gothic, Noto Sans CJK JP",
)
CONFIG: Json = {
    "font": f"{LATIN_FONTS}, {JAPANESE_FONTS}, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#e9ecef", "domainColor": PALE, "tickColor": PALE,
        "labelColor": GREY, "labelFontSize": 11,
        "titleColor": INK, "titleFontSize": 12, "titleFontWeight": "normal",
        "titlePadding": 8, "titleLimit": 280,
        "tickCount": 5, "labelSeparation": 6, "labelOverlap": "parity", "labelFlush": False,
    },
    # A label that stood above its chart would lift that title above its neighbours'.
    "axisY": {"labelFlush": 5},
}  # fmt: skip


class Key(NamedTuple):
    label: str
    colour: str
    shape: str = LINE


@dataclass(frozen=True)
class Layer:
    """Marks of one colour.

    The columns are x and y, and may be x2, y2, series, size, text or step.
    """

    mark: Json
    columns: Mapping[str, ArrayLike]
    name: str = ""  # by which the report's explorer replaces the columns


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
    to_scale: bool = (
        False  # whether its axes share a scale, which holds while it keeps its `ASPECT`
    )

    def table(self, layer: Layer) -> Json:
        table: Json = {}
        for name, values in layer.columns.items():
            if name[0] in "xy":
                table[name] = (self.x if name[0] == "x" else self.y).placed(values)
            else:
                cells = np.ravel(values).tolist()
                table[name] = list(map(printable, cells)) if name == "text" else cells
        return table

    def spec(self, *, live: bool = False) -> Json:
        """The drawing, without its title and key.

        If `live`, a script may set its step and its named tables.
        """
        # Vega-Lite merges equal tables unless their names differ, and then replacing one would
        # replace both.
        layers = [
            self._layer(layer, (layer.name or f"layer{i}") if live else "")
            for i, layer in enumerate(self.layers)
        ]
        encoding = {"x": self.x.encoding("x"), "y": self.y.encoding("y")}
        spec = {"height": self.height, "encoding": encoding, "layer": layers}
        shape = [
            {"name": "height", "expr": f"width * {ASPECT}"}
        ] * self.to_scale  # a page sets the width
        return spec | {"params": [{"name": "step", "value": self.step}, *shape]} if live else spec

    def _layer(self, layer: Layer, name: str) -> Json:
        """Only a live layer has a name."""
        data = {"values": [self.table(layer)]} | ({"name": name} if name else {})
        spec: Json = {"data": data, "transform": [{"flatten": list(layer.columns)}]}
        mark = {"clip": True} | layer.mark
        if "step" in layer.columns:
            return spec | {"layer": _progress(mark, "step" if name else str(self.step), name)}
        channels: dict[str, tuple[str, Json]] = {
            "x2": ("x2", {}),
            "y2": ("y2", {}),
            "series": ("detail", {"type": "nominal"}),
            "text": ("text", {"type": "nominal"}),
            "size": ("size", {"type": "quantitative", "scale": None}),
        }
        encoding: Json = {
            to: {"field": key} | more
            for key, (to, more) in channels.items()
            if key in layer.columns
        }
        if "y" not in layer.columns:
            encoding["y"] = None
        return (
            spec
            | {"mark": mark, "encoding": encoding}
            | ({"name": f"{name}_drawn"} if name else {})
        )


def _progress(mark: Json, step: str, name: str) -> list[Json]:
    """A path: all of it faintly, its steps so far, and the point that it has reached."""
    so_far = {"filter": f"datum.step <= {step}"}
    last = [
        {"joinaggregate": [{"op": "max", "field": "step", "as": "last"}]},
        {"filter": "datum.step == datum.last"},
    ]
    point = {"type": "circle", "color": mark["color"], "opacity": 1, "clip": True}
    return [
        {"mark": mark | {"opacity": 0.25, "strokeWidth": 1}},
        {"transform": [so_far], "mark": mark},
        {"transform": [so_far, {"filter": "datum.step <= 8"}], "mark": point | {"size": 14}},
        {
            "transform": [so_far, *last],
            "mark": point | {"size": 110, "stroke": "white", "strokeWidth": 1.5},
        }
        | ({"name": f"{name}_here"} if name else {}),
    ]


def dots(
    x: ArrayLike, y: ArrayLike, colour: str = BLUE, *, crowd: int = 0, name: str = "", **style: Any
) -> Layer:
    """The more there are, in this layer or in its whole `crowd`, the smaller and fainter."""
    count = crowd or np.size(x)
    size, opacity = (70, 0.9) if count <= 30 else (34, 0.55) if count <= 500 else (16, 0.35)
    mark = {
        "type": "point",
        "filled": True,
        "shape": DOT,
        "color": colour,
        "size": size,
        "opacity": opacity,
    }
    return Layer(mark | style, {"x": x, "y": y}, name)


def line(
    x: ArrayLike,
    y: ArrayLike,
    colour: str,
    *,
    series: ArrayLike | None = None,
    name: str = "",
    **style: Any,
) -> Layer:
    """Through the points in their order, with a separate stroke for each value of `series`."""
    mark = {
        "type": "line",
        "order": False,
        "color": colour,
        "strokeWidth": 2.2,
        "strokeJoin": "round",
    }
    return Layer(
        mark | style, {"x": x, "y": y} | ({} if series is None else {"series": series}), name
    )


def guide(x: ArrayLike, y: ArrayLike, colour: str = INK, series: ArrayLike | None = None) -> Layer:
    """A dashed line to compare with."""
    return line(x, y, colour, series=series, strokeWidth=1.2, strokeDash=[5, 4])


def band(x: ArrayLike, middle: ArrayLike, reach: ArrayLike, colour: str) -> Layer:
    mark = {"type": "area", "color": colour, "opacity": 0.18}
    return Layer(mark, {"x": x, "y": np.subtract(middle, reach), "y2": np.add(middle, reach)})


def path(step: ArrayLike, x: ArrayLike, y: ArrayLike, colour: str = RED, number: int = 0) -> Layer:
    """A descent's points, which are drawn as far as the chart's step."""
    return Layer(
        line(x, y, colour, strokeWidth=1.6).mark, {"x": x, "y": y, "step": step}, f"path{number}"
    )


def tint(colour: str, share: float = 0.3) -> str:
    """The colour as it looks thinly over white."""
    return "#" + "".join(
        f"{round(255 - share * (255 - part)):02x}" for part in bytes.fromhex(colour[1:])
    )
