"""The frame of a report: its charts, and the one file that holds them with their scripts."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template

from kaiki.charts.axis import Json
from kaiki.charts.chart import CONFIG, Chart, Key
from kaiki.charts.renderer import bundle_runtime
from kaiki.output import checked_path, replacing
from kaiki.version import VERSION
from kaiki.view.html import escaped, tag

_VEGA_CREDIT = (
    "Charts by Vega and Vega-Lite, © University of Washington Interactive Data Lab, under the "
    "BSD 3-Clause licence."
)


@dataclass
class Page:
    """Collects the charts while the sections are written."""

    charts: list[Chart] = field(default_factory=list)
    tooltips: Json | None = None  # what to show of the row behind each point

    def grid(self, charts: Sequence[Chart]) -> str:
        """Add charts to the page, and return the HTML of their places."""
        figures = [_write_figure(chart, len(self.charts) + i) for i, chart in enumerate(charts)]
        self.charts += charts
        return f'<div class="charts">{"".join(figures)}</div>' if figures else ""

    def write(
        self, path: str | os.PathLike[str], title: str, subtitle: str, body: Sequence[str]
    ) -> None:
        head, _, tail = asset("page.html").partition("$scripts")
        text = Template(head).substitute(
            title=escaped(title),
            subtitle=escaped(subtitle),
            style=asset("page.css"),
            body="\n".join(body),
            version=VERSION,
            credit=_VEGA_CREDIT if self.charts else "",
        )
        with replacing(checked_path(path)) as file:
            file.write(text.encode())
            if self.charts:  # they are large, so they are never joined in memory
                file.writelines(part.encode() for part in self._write_scripts())
            file.write(tail.encode())

    def _write_data(self) -> str:
        data = {
            "config": CONFIG,
            "charts": [chart.spec() for chart in self.charts],
            "tooltips": self.tooltips,
        }
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        # With no "<" in it, no name can close the script or open a comment.
        return text.replace("<", r"\u003c")

    def _write_scripts(self) -> list[str]:
        script = asset("page.js") + asset("tooltip.js")
        return [
            f'<script type="application/json" id="data">{self._write_data()}</script>\n',
            f'<script type="module">{bundle_runtime()}</script>\n',
            f'<script type="module">{script}</script>',
        ]


def section(title: str, *parts: str) -> str:
    """Return a section's HTML, or nothing if all its parts are empty."""
    return f"<section>{tag('h2', title)}{''.join(parts)}</section>" if any(parts) else ""


def asset(name: str) -> str:
    return files("kaiki.report").joinpath(name).read_text("utf-8")


def _write_figure(chart: Chart, number: int) -> str:
    """The title, caption and key are HTML, which folds to any width."""
    caption = "".join(tag("p", line) for line in chart.caption.split("\n"))
    key = "".join(map(_write_key, chart.key))
    label = escaped(f"{chart.title}: {chart.y.title or 'one row each'} by {chart.x.title}")
    return (
        f"<figure><figcaption>{tag('h3', chart.title)}{caption}</figcaption>"
        f'<div role="img" aria-label="{label}"><div class="drawing" data-chart="{number}"></div>'
        f'</div><ul class="key">{key}</ul></figure>'
    )


def _write_key(key: Key) -> str:
    symbol = f'<svg viewBox="-1 -1 2 2"><path d="{key.shape}" fill="{key.colour}"/></svg>'
    return f"<li>{symbol}{escaped(key.label)}</li>"
