"""Charts in rows, as a picture."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from kaiki.charts.axis import Json, vega_text
from kaiki.charts.chart import CONFIG, GREY, INK, JAPANESE_FONTS, WIDTH, Chart
from kaiki.charts.renderer import render
from kaiki.errors import KaikiWarning, UsageError, listed, printable
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.view.layout import folded

_WIDTHS = {1: 560, 2: 400}  # of a chart, by how many stand abreast
_LETTER = 5.4  # the width that a caption's letter takes on average
_BLANK = {"data": {"values": []}, "mark": "point"}
_JAPANESE = re.compile("[\u3000-\u9fff\uff00-\uffef]")


@dataclass(frozen=True, repr=False)
class Figure:
    """A picture. A notebook shows it, and `save` writes it."""

    rows: Sequence[Sequence[Chart]]
    heading: str = ""
    inputs: tuple[str, ...] = ()  # the files that `save` will not replace

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG, SVG or PDF file, by the name's ending, whole or not at all."""
        kind = picture_format(path)
        refuse_to_overwrite(path, self.inputs)
        content = self._render(kind)
        with replacing(path) as file:
            file.write(content)

    def to_dict(self) -> Json:
        """The Vega-Lite specification, data included."""
        abreast = max(map(len, self.rows))
        width = _WIDTHS.get(abreast, WIDTH)
        cells = [
            cell
            for row in self.rows
            for cell in [*_row(row, width), *[_BLANK] * (abreast - len(row))]
        ]
        # A picture takes one font for a whole label, and any that it likes if the first lacks a
        # letter.
        text = json.dumps([self.heading, cells], ensure_ascii=False)
        fonts = {"font": f"{JAPANESE_FONTS}, {CONFIG['font']}"} if _JAPANESE.search(text) else {}
        spec = {
            "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
            "config": CONFIG | fonts,
            "padding": 18,
            "concat": cells,
            "columns": abreast,
            "spacing": {"row": 30, "column": 36},
            "resolve": {"scale": {"color": "independent", "shape": "independent"}},
        }
        heading = {
            "text": _lines(self.heading, abreast * width * 0.85),
            "fontSize": 14,
            "fontWeight": "normal",
        }
        return (
            spec | {"title": heading | {"color": INK, "anchor": "start", "offset": 20}}
            if self.heading
            else spec
        )

    def _repr_mimebundle_(
        self, include: object = None, exclude: object = None
    ) -> tuple[Json, Json]:
        """A PNG shows in every notebook, with no script or network.

        It is drawn at twice its size, to be sharp.
        """
        png = self._render("png")
        return {"image/png": png}, {"image/png": {"width": int.from_bytes(png[16:20]) // 2}}

    def __repr__(self) -> str:
        return (
            f"<Figure: {printable('; '.join(chart.title for row in self.rows for chart in row))}>"
        )

    def _render(self, kind: str) -> bytes:
        drawing = render(self.to_dict(), kind)
        if drawing.missing_characters:
            warnings.warn(
                f"No font on this machine has {listed(drawing.missing_characters, 5)}, so the "
                "picture shows empty boxes. Install a font that has them (for Japanese, Noto Sans "
                "CJK), or save the picture as SVG.",
                KaikiWarning,
                stacklevel=3,
            )
        return drawing.content


def picture_format(path: str | os.PathLike[str]) -> str:
    kind = os.path.splitext(checked_path(path))[1][1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(
            f"A picture's name ends in .png, .svg or .pdf; {printable(os.fspath(path))} does not."
        )
    return kind


def _row(charts: Sequence[Chart], width: int) -> list[Json]:
    """Captions and drawings are made equally tall, so that they line up."""
    captions = [_lines(chart.caption, width) for chart in charts]
    tallest, height = max(map(len, captions)), max(chart.height for chart in charts)
    return [
        _dressed(replace(chart, height=height), caption + [" "] * (tallest - len(caption)), width)
        for chart, caption in zip(charts, captions, strict=True)
    ]


def _dressed(chart: Chart, caption: list[str], width: int) -> Json:
    spec: Json = chart.spec() | {"width": width}
    spec["title"] = {
        "text": vega_text(chart.title), "color": INK, "fontSize": 14,
        "anchor": "start", "frame": "group",
        "subtitle": caption, "subtitleColor": GREY, "subtitleFontSize": 11,
        "subtitlePadding": 6, "offset": 10,
        "subtitleLineHeight": 14, "limit": width + 30,
    }  # fmt: skip
    if chart.key:
        labels, colours, shapes = zip(*{key.label: key for key in chart.key}.values(), strict=True)
        names = list(map(printable, labels))
        widths = [cell_len(name) * _LETTER + 32 for name in names]
        fitting = [
            k
            for k in range(1, len(names) + 1)
            if sum(max(widths[i::k]) for i in range(k)) <= width + 10
        ]
        legend = {
            "title": None, "orient": "bottom", "offset": 10, "symbolOpacity": 1,
            "symbolSize": 150, "labelColor": INK,
            "labelFontSize": 11, "labelLimit": width - 20, "symbolStrokeWidth": 0,
            "columns": max(fitting, default=1),
        }  # fmt: skip
        # Vega-Lite makes a key only for a layer's scales, so a layer with no rows carries them.
        encoding = {
            channel: {
                "field": "text",
                "type": "nominal",
                "scale": {"domain": names, "range": values},
                "legend": legend,
            }
            for channel, values in (("color", list(colours)), ("shape", list(shapes)))
        }
        spec["layer"].append(
            {
                "data": {"values": []},
                "mark": {"type": "point", "filled": True},
                "encoding": encoding,
            }
        )
    return spec


def _lines(text: str, width: float) -> list[str]:
    """An equation's sign stays with its term."""
    parts = (
        folded(re.split("(?<! [-+=]) (?!=)", part), int(width / _LETTER), "")
        for part in text.split("\n")
    )
    return [vega_text(line) for line in "\n".join(parts).split("\n")]
