"""The report of a run of `minimize`."""

from __future__ import annotations

import os

import numpy as np

from kaiki.charts.axis import Json
from kaiki.charts.function import Function, Landscape, starts_of
from kaiki.charts.history import cost_chart, drawn
from kaiki.descent.record import Descent
from kaiki.descent.words import format_point
from kaiki.minimization.minimizing import minimize
from kaiki.report.explorer import explorer, frames, paths
from kaiki.report.page import Page, section
from kaiki.report.runs import STEPS, Ladder, family, survived
from kaiki.view.html import tag


@np.errstate(all="ignore")
def report_minimization(function: Function, run: Descent, path: str | os.PathLike[str]) -> None:
    """Write the page for what `minimize(function, ...)` returned.

    Its explorer tries other rates from those starts.
    """
    page, landscape, starts = Page(), Landscape.of(function, run), starts_of(run)
    number = page.add(landscape.chart(run.runs or [run]))

    def scene(shown: Descent) -> Json:
        runs = shown.runs or [shown]
        panels = [
            {"chart": number, "tables": paths(landscape.chart(runs))},
            {"chart": page.add(cost_chart(runs)), "tables": {}},
        ]
        longest = max(runs, key=lambda each: each.steps)
        found = frames(longest, drawn(longest)) | {"panels": panels}
        return found | {"readings": [], "words": " ".join(shown.diagnosis)} if shown.runs else found

    # The stable rates are those of the hollow that the starts lead to. A kink or an endless slope
    # has none.
    untuned, ladders = survived(lambda: minimize(function, starts, steps=STEPS)), {}
    if untuned.max_stable_rate and untuned.best_rate:
        ladder = Ladder.of(
            lambda rate: minimize(function, starts, rate, STEPS // 4),
            untuned.max_stable_rate,
            untuned.best_rate,
        )
        ladders[family(run)] = ladder.holding(run)
    note = tag(
        "p",
        "The stable limit holds near the lowest point. Far from it, a lower rate may diverge.",
        "aside",
    )
    lowest = (
        f"The descent ended at {run.cost[-1]:.6g}, "
        f"where {', '.join(run.names)} = {format_point(run.theta[-1])}."
    )
    doubtful = run.status in ("diverged", "cycling") or any(
        "not a minimum" in line for line in run.diagnosis
    )
    body = [
        tag("p", " ".join(run.diagnosis), "lead warning") if doubtful else tag("p", lowest, "lead"),
        section("The descent", explorer(page, number, ladders, run, scene), note * bool(ladders)),
    ]
    page.write(
        path,
        f"Minimising {function if isinstance(function, str) else 'a function'}",
        "Gradient descent",
        body,
    )
