"""The frame of a report: its charts, and the one file that holds them with their scripts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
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

    def add(self, chart: Chart) -> int:
        self.charts.append(chart)
        return len(self.charts) - 1

    def grid(self, charts: Iterable[Chart]) -> str:
        """Add charts to the page, and return the HTML of their places."""
        figures = "".join(self.figure(self.add(chart)) for chart in charts)
        return f'<div class="charts">{figures}</div>' if figures else ""

    def figure(self, number: int, *, hidden: bool = False) -> str:
        """The title, caption and key are HTML, which folds to any width."""
        chart = self.charts[number]
        caption = "".join(tag("p", line) for line in chart.caption.split("\n"))
        key = "".join(map(_write_key, chart.key))
        label = escaped(f"{chart.title}: {chart.y.title or 'one row each'} by {chart.x.title}")
        return (
            f'<figure id="chart{number}"{" hidden" * hidden}>'
            f"<figcaption>{tag('h3', chart.title)}{caption}</figcaption>"
            f'<div role="img" aria-label="{label}"><div class="drawing"></div></div>'
            f'<ul class="key">{key}</ul></figure>'
        )

    def write(
        self, path: str | os.PathLike[str], title: str, subtitle: str, body: Sequence[str]
    ) -> None:
        text = Template(asset("page.html")).substitute(
            title=escaped(title),
            subtitle=escaped(subtitle),
            style=asset("page.css"),
            body="\n".join(body),
            version=VERSION,
            credit=_VEGA_CREDIT if self.charts else "",
            scripts=self._write_scripts() if self.charts else "",
        )
        with replacing(checked_path(path)) as file:
            file.write(text.encode())

    def _write_scripts(self) -> str:
        data = {
            "config": CONFIG,
            "charts": [chart.spec(live=True) for chart in self.charts],
            "tooltips": self.tooltips,
        }
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        # With no "<" in it, no name can close the script or open a comment.
        text = text.replace("<", r"\u003c")
        script = asset("page.js") + asset("tooltip.js")
        return (
            f'<script type="application/json" id="data">{text}</script>\n'
            f'<script type="module">{bundle_runtime()}</script>\n'
            f'<script type="module">{script}</script>'
        )


def section(title: str, *parts: str) -> str:
    """Return a section's HTML, or nothing if all its parts are empty."""
    return f"<section>{tag('h2', title)}{''.join(parts)}</section>" if any(parts) else ""


def asset(name: str) -> str:
    return files("kaiki.report").joinpath(name).read_text("utf-8")


def _write_key(key: Key) -> str:
    symbol = f'<svg viewBox="-1 -1 2 2"><path d="{key.shape}" fill="{key.colour}"/></svg>'
    return f"<li>{symbol}{escaped(key.label)}</li>"
