"""The frame of a report: its charts, and the one file that holds them with their scripts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template

from kaiki.charts.axis import Json
from kaiki.charts.chart import CONFIG, Chart
from kaiki.charts.renderer import bundle_runtime
from kaiki.output import checked_path, replacing
from kaiki.version import VERSION
from kaiki.view.html import escaped, tag


@dataclass
class Page:
    """Collects the charts as the sections are written."""

    charts: list[Chart] = field(default_factory=list)
    explorer: Json | None = None

    def add(self, chart: Chart) -> int:
        self.charts.append(chart)
        return len(self.charts) - 1

    def grid(self, charts: Iterable[Chart]) -> str:
        figures = "".join(self.figure(self.add(chart)) for chart in charts)
        return figures and f'<div class="charts">{figures}</div>'

    def figure(self, number: int, *, hidden: bool = False) -> str:
        """The title, caption and key are HTML, which folds to any width."""
        chart = self.charts[number]
        key = "".join(
            f'<li><svg viewBox="-1 -1 2 2"><path d="{shape}" fill="{colour}"/></svg>'
            f"{escaped(label)}</li>"
            for label, colour, shape in chart.key
        )
        caption = tag("h3", chart.title) + "".join(
            tag("p", line) for line in chart.caption.split("\n")
        )
        label = escaped(f"{chart.title}: {chart.y.title or 'terms'} by {chart.x.title}")
        return (
            f'<figure id="chart{number}"{" hidden" * hidden}><figcaption>{caption}</figcaption>'
            f'<div role="img" aria-label="{label}"><div class="drawing"></div></div>'
            f'<ul class="key">{key}</ul></figure>'
        )

    def write(
        self, path: str | os.PathLike[str], title: str, subtitle: str, body: Sequence[str]
    ) -> None:
        data = {
            "config": CONFIG,
            "charts": [chart.spec(live=True) for chart in self.charts],
            "explorer": self.explorer,
        }
        text = Template(asset("page.html")).substitute(
            title=escaped(title),
            subtitle=escaped(subtitle),
            body="\n".join(body),
            version=VERSION,
            style=asset("page.css"),
            # With no "<" in it, no name can close the script or open a comment.
            data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"),
            runtime=bundle_runtime(),
            script=asset("page.js") + (asset("explorer.js") if self.explorer else ""),
        )
        with replacing(checked_path(path)) as file:
            file.write(text.encode())


def section(title: str, *parts: str) -> str:
    """Nothing, if there is nothing to say."""
    return f"<section>{tag('h2', title)}{''.join(parts)}</section>" if any(parts) else ""


def asset(name: str) -> str:
    return files("kaiki.report").joinpath(name).read_text("utf-8")
