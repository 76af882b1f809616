"""The descent explorer: every run's path and every frame, computed here for the page to show."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kaiki.charts.axis import Json, significant
from kaiki.charts.chart import Chart
from kaiki.charts.descent import Moving, readings
from kaiki.charts.history import cost_chart, drawn, in_view, thinned
from kaiki.charts.plane import Plane
from kaiki.charts.study import Study
from kaiki.descent.record import Descent
from kaiki.errors import printable
from kaiki.numerics.arrays import Ints
from kaiki.report.page import Page, asset
from kaiki.report.runs import Ladder, family, table_ladders
from kaiki.view.html import tag

_NUMBERS_PER_RUN = (
    3_500  # which bounds the frames of a curve or a cloud, and so the size of the page
)


def table_explorer(page: Page, study: Study, own: Descent) -> str:
    moving = Moving.of(study, own)
    ladders, first = table_ladders(study, moving.surface, own), len(page.charts)
    model, planes = page.add(moving.chart), {}
    for columns in ("raw", "scaled"):
        ladder = ladders[f"batch {columns}"]
        best = min(ladder.runs, key=lambda run: abs((run.rate or 0) - ladder.best))
        plane = Plane.of(moving.surface, [own, best] if family(own).endswith(columns) else [best])
        planes[columns] = plane, page.add(plane.chart(best))
    table = moving.chart.table(moving.chart.layers[-1])

    def scene(run: Descent) -> Json:
        rows = drawn(run)
        rows = rows[thinned(len(rows), max(20, _NUMBERS_PER_RUN // len(table["y"])))]
        plane, number = planes[family(run).split()[1]]
        heights = [moving.chart.y.placed(y) for y in moving.heights(run.theta[rows])]
        panels = [
            {"chart": model, "tables": {"model": table}, "heights": heights},
            {"chart": number, "tables": paths(plane.chart(run))},
            {"chart": page.add(cost_chart([run])), "tables": {}},
        ]
        return frames(run, rows) | {"panels": panels}

    note = "The other settings run the plain rule from the same start"
    if study.remark():
        note += f", and stochastic descent draws from a sample of {study.rows.size:,} rows"
    return explorer(page, first, ladders, own, scene) + tag("p", f"{note}.", "aside")


def paths(chart: Chart) -> Json:
    return {layer.name: chart.table(layer) for layer in chart.layers if "step" in layer.columns}


def frames(run: Descent, rows: Ints) -> Json:
    """What the step slider goes through, and what is read out at each stop.

    It rests on the last that is in view.
    """
    return {
        "steps": run.step[rows].tolist(),
        "rest": int(np.searchsorted(rows, in_view(run))) - 1,
        "readings": [
            (printable(name), significant(values[rows])) for name, values in readings(run)
        ],
        # The remarks on standard errors are about a table of coefficients, which these runs do not
        # have.
        "words": printable(
            " ".join(text for text in run.diagnosis if "tandard errors" not in text)
        ),
    }


def explorer(
    page: Page,
    first: int,
    ladders: Mapping[str, Ladder],
    own: Descent,
    scene: Callable[[Descent], Json],
) -> str:
    """The controls and the charts from the `first` on, of which the script shows those of the
    chosen run.
    """
    families, mine = (
        {},
        scene(own) | {"rate": _own_rate(own)},
    )
    place: Json = {"family": family(own), "run": mine}
    for name, ladder in ladders.items():
        rates = np.array([run.rate for run in ladder.runs], np.float64)
        families[name] = {
            "runs": [
                (mine if run is own else scene(run)) | {"rate": _rate(ladder, run)}
                for run in ladder.runs
            ],
            "best": int(np.abs(rates - ladder.best).argmin()),
            "stable": int((rates < ladder.limit).sum()),
            "limit": f"{ladder.limit:.4g}",
        }
        if own in ladder.runs:
            place = {"family": name, "rung": ladder.runs.index(own)}
    page.explorer = {"families": families, "own": place}
    page.charts[first:] = [replace(chart, height=240) for chart in page.charts[first:]]
    figures = "".join(page.figure(number, hidden=True) for number in range(first, len(page.charts)))
    return asset("explorer.html").replace("$figures", figures)


def _own_rate(run: Descent) -> str:
    if run.rate is None:
        return "chosen by the run itself"
    text = f"{run.rate:.4g}"
    if run.momentum:
        text += f" with momentum {run.momentum}"
    if run.tuned:
        text += ", chosen by Kaiki"
        if run.scaled_theta is None:
            text += " for orthogonal powers"
    return text


def _rate(ladder: Ladder, run: Descent) -> str:
    if run.tuned:
        return _own_rate(run)
    rate = run.rate or 0.0
    if rate >= ladder.limit:
        verdict = "diverges" if run.status == "diverged" else "past the limit"
    elif math.isclose(rate, ladder.best, rel_tol=1e-6):
        verdict = "a good start" if family(run).startswith("stochastic") else "the best"
    else:
        verdict = (
            "overshoots"
            if rate > ladder.best
            else "too slow"
            if rate < ladder.best / 5
            else "steady"
        )
    return f"{rate:.4g}, {verdict}"
