"""The frame of a report: its charts, and the one file that holds them with their scripts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from string import Template

from kaiki.charts.axis import Json, shorten
from kaiki.charts.chart import CONFIG, Chart, Key
from kaiki.charts.renderer import bundle_runtime
from kaiki.output import checked_path, replacing
from kaiki.report.embedding import count_bytes, read_asset, write_json
from kaiki.version import VERSION
from kaiki.view.html import escaped, tag

# A page is under 3 MB, so that it can be sent by mail. The rest is for its style and frame.
_MOST_CONTENT_BYTES = 2_950_000
_LEFT_OUT = '<p class="aside">A part is left out here, to keep the page under 3 MB.</p>'
_VEGA_CREDIT = (
    "Charts by Vega and Vega-Lite, © University of Washington Interactive Data Lab, under the "
    "BSD 3-Clause licence."
)


class Page:
    """Collects the charts while the sections are written, and counts the bytes of both.

    Each part of a report limits its own size. One that still finds no room, as with names of many
    thousands of letters, is left out.
    """

    def __init__(self, tooltips: Json | None = None) -> None:
        """`tooltips` is what to show of the row behind each point."""
        self._tooltips = write_json(tooltips)
        self._specs: list[str] = []
        self._room = _MOST_CONTENT_BYTES - count_bytes(self._tooltips)

    def add(self, html: str) -> str:
        """Return some HTML if there is room for it, and otherwise a note."""
        return html if self._take_room(html) else _LEFT_OUT

    def section(self, title: str, *parts: str) -> str:
        """Return a section's HTML, or nothing if all its parts are empty."""
        if not any(parts):
            return ""
        return f"<section>{tag('h2', title)}{''.join(map(self.add, parts))}</section>"

    def grid(self, charts: Sequence[Chart]) -> str:
        """Add charts to the page, and return the HTML of their places, for a section."""
        figures = []
        for chart in charts:
            spec = write_json(chart.spec())
            runtime = "" if self._specs else bundle_runtime()  # it comes with the first chart
            if self._take_room(runtime, spec):
                figures.append(_write_figure(chart, len(self._specs)))
                self._specs.append(spec)
            else:
                figures.append(_LEFT_OUT)
        return f'<div class="charts">{"".join(figures)}</div>' if figures else ""

    def write(
        self, path: str | os.PathLike[str], title: str, subtitle: str, body: Sequence[str]
    ) -> None:
        head, _, tail = read_asset("page.html").partition("$scripts")
        text = Template(head).substitute(
            title=escaped(shorten(title)),
            subtitle=escaped(shorten(subtitle)),
            style=read_asset("page.css"),
            body="\n".join(body),
            version=VERSION,
            credit=_VEGA_CREDIT if self._specs else "",
        )
        scripts = self._write_scripts() if self._specs else []
        with replacing(checked_path(path)) as file:
            file.writelines(part.encode() for part in [text, *scripts, tail])

    def _take_room(self, *texts: str) -> bool:
        size = sum(map(count_bytes, texts))
        if size > self._room:
            return False
        self._room -= size
        return True

    def _write_scripts(self) -> list[str]:
        charts = ",".join(self._specs)
        data = f'{{"config":{write_json(CONFIG)},"charts":[{charts}],"tooltips":{self._tooltips}}}'
        script = read_asset("page.js") + read_asset("tooltip.js")
        return [
            f'<script type="application/json" id="data">{data}</script>\n',
            f'<script type="module">{bundle_runtime()}</script>\n',
            f'<script type="module">{script}</script>',
        ]


def _write_figure(chart: Chart, number: int) -> str:
    """The title, caption and key are HTML, which folds to any width."""
    caption = "".join(tag("p", line) for line in chart.caption.split("\n"))
    key = "".join(map(_write_key, chart.key))
    label = escaped(f"{chart.title}: {chart.y.title or 'one row each'} by {chart.x.title}")
    return (
        f"<figure><figcaption>{tag('h3', shorten(chart.title))}{caption}</figcaption>"
        f'<div role="img" aria-label="{label}"><div class="drawing" data-chart="{number}"></div>'
        f'</div><ul class="key">{key}</ul></figure>'
    )


def _write_key(key: Key) -> str:
    symbol = f'<svg viewBox="-1 -1 2 2"><path d="{key.shape}" fill="{key.colour}"/></svg>'
    return f"<li>{symbol}{escaped(shorten(key.label))}</li>"
