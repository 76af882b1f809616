"""Which charts make a model's picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.charts.descent import descent_rows
from kaiki.charts.figure import Figure
from kaiki.charts.fit import fit_charts, short_equation
from kaiki.charts.history import checked_steps
from kaiki.charts.profile import only_column
from kaiki.charts.residuals import residual_charts
from kaiki.charts.sample import Sample
from kaiki.charts.selection import selection_charts
from kaiki.errors import UsageError, printable
from kaiki.model.fit import Fit

KINDS = ("fit", "residuals", "descent", "all")


@dataclass(frozen=True)
class Picture:
    """A request for a picture, which can be checked before anything is fitted or read."""

    kind: str
    steps: tuple[int, ...]

    @staticmethod
    def of(kind: str | None, steps: Sequence[int] | None, *, descends: bool) -> Picture:
        kind = kind or ("descent" if descends else "fit")
        if kind not in KINDS:
            raise UsageError(
                f"The kind of plot is one of {', '.join(KINDS)}; {printable(repr(kind))} is not."
            )
        wanted = checked_steps(steps)
        if not descends and (wanted or kind == "descent"):
            raise UsageError("The exact solver takes no steps to plot. Use the gd or sgd solver.")
        if wanted and kind not in ("descent", "all"):
            raise UsageError(
                f"The {kind} plot shows no steps. Leave them out, or plot the descent."
            )
        return Picture(kind, wanted)

    @np.errstate(all="ignore")
    def figure(self, sample: Sample) -> Figure:
        model, run = sample.model, sample.model.descent
        charts = (
            [*fit_charts(sample), *selection_charts(sample)] if self.kind in ("fit", "all") else []
        )
        checks = residual_charts(sample) if self.kind in ("residuals", "all") else []
        rows, heading = (
            [],
            "" if only_column(sample) and self.kind != "residuals" else short_equation(model),
        )
        if run is not None and self.kind in ("descent", "all"):
            rows, heading = (
                descent_rows(sample, run, self.steps),
                failure(model) or " ".join(run.diagnosis[:2]),
            )
        elif failure(model):
            heading = f"{failure(model)} This is the exact fit that it was heading for."
        abreast = 2 if len(charts) == 4 and self.kind == "fit" else 3
        rows += [charts[i : i + abreast] for i in range(0, len(charts), abreast)]
        return Figure([*rows, checks] if checks else rows, heading, sample.files)


def failure(model: Fit) -> str:
    """What went wrong, if the model is the exact fit that stands in for a descent that raised an
    error.
    """
    if (run := model.descent) is None or model.solution.gap is not None:
        return ""
    return (
        " ".join(run.diagnosis)
        if run.status == "diverged"
        else "The descent could not reach the optimum."
    )
