"""Charts in rows, as a picture."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from kaiki.charts.axis import Json, fold, vega_text
from kaiki.charts.chart import ASPECT, CONFIG, GREY, INK, JAPANESE_FONTS, WIDTH, Chart, Key
from kaiki.charts.renderer import render
from kaiki.errors import UsageError, listed, printable, warn
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.view.layout import folded

# Sizes are in pixels.
_WIDTHS = {1: 560, 2: 400}  # of a chart, by how many are in a row
_TITLE_SIZE = 14
_CAPTION_SIZE = 11
_LETTER_WIDTH = 0.5  # of the font's size, on average. A Japanese character counts as two letters
_KEY_SYMBOL_WIDTH = 32
_BLANK_CELL = {"data": {"values": []}, "mark": "point"}
_JAPANESE = re.compile("[\u3000-\u9fff\uff00-\uffef]")
# An equation's sign stays with its term, and a label with its number.
_BREAKABLE_SPACE = re.compile(r"(?<! [-+=])(?<!:(?= -?\d)) (?!=)")
_CLIP_ID = re.compile(r'<clipPath id="|clip-path="url\(#')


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
        drawing = render(self.to_dict(), kind)
        if drawing.missing_characters:
            warn(
                f"No font on this machine has {listed(drawing.missing_characters, 5)}, so the "
                "picture shows empty boxes. Install a font that has them (for Japanese, Noto Sans "
                "CJK), or save the picture as SVG."
            )
        with replacing(path) as file:
            file.write(drawing.content)

    def to_dict(self) -> Json:
        """Return the Vega-Lite specification, data included."""
        in_row = max(map(len, self.rows))
        width = _WIDTHS.get(in_row, WIDTH)
        cells = []
        for row in self.rows:
            cells += _row_specs(row, width)
            cells += [_BLANK_CELL] * (in_row - len(row))

        config = CONFIG
        if _JAPANESE.search(json.dumps([self.heading, cells], ensure_ascii=False)):
            # A label is drawn in one font, and in any font at all if the first lacks a character.
            config = CONFIG | {"font": f"{JAPANESE_FONTS}, {CONFIG['font']}"}
        spec = {
            "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
            "config": config,
            "padding": 18,
            "concat": cells,
            "columns": in_row,
            "spacing": {"row": 30, "column": 36},
            "resolve": {"scale": {"color": "independent", "shape": "independent"}},
        }
        if self.heading:
            spec["title"] = {
                "text": _wrap(self.heading, in_row * width, _TITLE_SIZE),
                "color": INK,
                "fontSize": _TITLE_SIZE,
                "fontWeight": "normal",
                "anchor": "start",
                "offset": 20,
            }
        return spec

    def _repr_svg_(self) -> str:
        """SVG needs no script or network, and its text is drawn in the browser's own fonts.

        A notebook may put several in one page, so each gets ids of its own.
        """
        svg = render(self.to_dict(), "svg").content
        prefix = f"figure{zlib.crc32(svg):08x}-"
        return _CLIP_ID.sub(lambda match: match[0] + prefix, svg.decode())

    def __repr__(self) -> str:
        titles = "; ".join(chart.title for row in self.rows for chart in row)
        return f"<Figure: {printable(titles)}>"


def picture_format(path: str | os.PathLike[str]) -> str:
    kind = os.path.splitext(checked_path(path))[1][1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(
            f"A picture's name ends in .png, .svg or .pdf; {printable(os.fspath(path))} does not."
        )
    return kind


def _row_specs(charts: Sequence[Chart], width: int) -> list[Json]:
    """Titles, captions and drawings are made equally tall, so that they line up."""
    titles = _pad([_wrap(chart.title, width, _TITLE_SIZE) for chart in charts])
    captions = _pad([_wrap(chart.caption, width, _CAPTION_SIZE) for chart in charts])
    height = max(chart.height for chart in charts)
    if any(chart.to_scale for chart in charts):
        height = round(width * ASPECT)
    specs = []
    for chart, title, caption in zip(charts, titles, captions, strict=True):
        spec = replace(chart, height=height).spec()
        spec["width"] = width
        spec["title"] = {
            "text": title,
            "color": INK,
            "fontSize": _TITLE_SIZE,
            "anchor": "start",
            "frame": "group",
            "offset": 10,
            "subtitle": caption,
            "subtitleColor": GREY,
            "subtitleFontSize": _CAPTION_SIZE,
            "subtitlePadding": 6,
            "subtitleLineHeight": 14,
        }
        if chart.key:
            spec["layer"].append(_key_layer(chart.key, width))
        specs.append(spec)
    return specs


def _key_layer(keys: Sequence[Key], width: int) -> Json:
    """Vega-Lite makes a legend only for a layer's scales, so a layer with no rows carries them."""
    by_label = {printable(key.label): key for key in keys}
    legend = {
        "title": None,
        "orient": "bottom",
        "offset": 10,
        "columns": _count_key_columns(list(by_label), width),
        "symbolOpacity": 1,
        "symbolSize": 150,
        "symbolStrokeWidth": 0,
        "labelColor": INK,
        "labelFontSize": _CAPTION_SIZE,
        "labelLimit": 0,  # a name is never cut
    }
    ranges = {
        "color": [key.colour for key in by_label.values()],
        "shape": [key.shape for key in by_label.values()],
    }
    encoding = {}
    for channel, values in ranges.items():
        scale = {"domain": list(by_label), "range": values}
        encoding[channel] = {"field": "text", "type": "nominal", "scale": scale, "legend": legend}
    return {"data": {"values": []}, "mark": {"type": "point", "filled": True}, "encoding": encoding}


def _count_key_columns(labels: Sequence[str], width: int) -> int:
    """Return the most columns that fit under a chart."""
    letter = _LETTER_WIDTH * _CAPTION_SIZE
    widths = [cell_len(label) * letter + _KEY_SYMBOL_WIDTH for label in labels]
    for count in range(len(labels), 1, -1):
        if sum(max(widths[column::count]) for column in range(count)) <= width + 10:
            return count
    return 1


def _wrap(text: str, width: float, font_size: int) -> list[str]:
    """Break text into lines of about this width. Only a word longer than a line is split."""
    letters = int(width / (_LETTER_WIDTH * font_size))
    lines = []
    for paragraph in text.split("\n"):
        words = _BREAKABLE_SPACE.split(paragraph)
        for line in folded(words, letters, indent="").split("\n"):
            lines += fold(line, letters)
    return [vega_text(line) for line in lines]


def _pad(texts: Sequence[list[str]]) -> list[list[str]]:
    tallest = max(1, *map(len, texts))
    return [lines + [" "] * (tallest - len(lines)) for lines in texts]
