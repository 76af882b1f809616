"""Which charts make a picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from kaiki.analysis.learning_curve import find_learning_curve
from kaiki.charts.chart import Chart
from kaiki.charts.descents.cost import cost_chart
from kaiki.charts.descents.function import Function, frame_function
from kaiki.charts.descents.landscape import Landscape
from kaiki.charts.descents.line import line_charts
from kaiki.charts.descents.paths import Trace, count_in_view, row_at, trace_runs
from kaiki.charts.descents.surface import surface_chart
from kaiki.charts.descents.table import exact_surface, frame_runs
from kaiki.charts.figure import Figure
from kaiki.charts.fit import fit_charts, short_equation
from kaiki.charts.learning import learning_chart
from kaiki.charts.profile import only_column
from kaiki.charts.residuals import residual_charts
from kaiki.charts.sample import Sample, take_sample
from kaiki.charts.selection import selection_charts
from kaiki.data import Progress, Source
from kaiki.descent.record import DescentRecord
from kaiki.errors import UsageError, listed, quoted, short_repr
from kaiki.model.fit import Fit
from kaiki.model.held_out import HeldOutTable
from kaiki.model.reading import open_known_rows
from kaiki.view.text import with_degree

KINDS = ("fit", "residuals", "descent", "surface", "learning", "all")
DESCENT_KINDS = ("descent", "surface")  # those that a run has by itself
_MOST_STEPS = 12
_CHARTS_IN_ROW = 3


@dataclass(frozen=True)
class Picture:
    """A request for a picture, which can be checked before anything is fitted or read."""

    kind: str
    steps: tuple[int, ...]

    @staticmethod
    def of(
        kind: str | None,
        steps: Sequence[int] | None,
        *,
        descends: bool,
        kinds: Sequence[str] = KINDS,
    ) -> Picture:
        kind = kind or ("descent" if descends else "fit")
        if kind not in kinds:
            raise UsageError(
                f"The kind of plot is one of {', '.join(kinds)}; {short_repr(kind)} is not."
            )
        wanted = _check_steps(steps)
        if not descends and (wanted or kind == "descent"):
            raise UsageError("The exact solver takes no steps to plot. Use the gd or sgd solver.")
        if wanted and kind not in (*DESCENT_KINDS, "all"):
            raise UsageError(
                f"The {kind} plot shows no steps. Leave them out, or plot the descent."
            )
        return Picture(kind, wanted)

    @property
    def needs_sample(self) -> bool:
        return self.kind not in ("surface", "learning")

    @np.errstate(all="ignore")
    def draw_model(
        self,
        fit: Fit,
        source: Source,
        *,
        validate: Any = None,
        sample: Sample | None = None,
        progress: Progress | None = None,
    ) -> Figure:
        """`source` has the fitted rows. It is read at most once, and not if a `sample` will do."""
        if validate is not None and self.kind != "learning":
            raise UsageError('Only kind="learning" draws a held-out table.')
        if self.kind == "learning":
            return _draw_learning_curves(fit, source, validate, progress)
        if self.kind == "surface":
            files = (*fit.files, *source.files)
            return replace(self._draw_table_descent(fit, fit.descent, None), inputs=files)
        return self._draw_sample(sample or take_sample(fit, source))

    @np.errstate(all="ignore")
    def draw_descent(
        self, run: DescentRecord, subject: Fit | Function | None, data: Any, y: Any, weights: Any
    ) -> Figure:
        """Draw a run across what it descended, if that is known, and through any rows."""
        if run.is_of_function and data is not None:
            raise UsageError("A run of minimize has no rows to draw. Leave out the data.")
        has_no_summary = isinstance(subject, Fit) and subject.summary.is_wide
        if subject is None or (has_no_summary and self.kind == "descent"):
            return Figure([[cost_chart(trace_runs(run, ()))]], _describe_run(run))
        if not isinstance(subject, Fit):
            return self._draw_function_descent(subject, run)

        sample = None
        if data is not None and self.needs_sample:
            sample = take_sample(subject, open_known_rows(subject, data, y, weights))
        files = subject.files if sample is None else sample.files
        return replace(self._draw_table_descent(subject, run, sample), inputs=files)

    def _draw_sample(self, sample: Sample) -> Figure:
        fit = sample.model
        rows: list[Sequence[Chart]] = []
        has_own_equation = only_column(sample) is not None and self.kind != "residuals"
        heading = "" if has_own_equation else short_equation(fit)
        if fit.descent is not None and self.kind in ("descent", "all"):
            descent = self._draw_table_descent(fit, fit.descent, sample)
            rows += descent.rows
            heading = failure(fit) or descent.heading
        elif failure(fit):
            heading = f"{failure(fit)} The picture shows the exact fit instead."

        if self.kind in ("fit", "all"):
            charts = [*fit_charts(sample), *selection_charts(sample)]
            makes_square = len(charts) == 4 and self.kind == "fit"
            in_row = 2 if makes_square else _CHARTS_IN_ROW
            rows += [charts[i : i + in_row] for i in range(0, len(charts), in_row)]
        if self.kind in ("residuals", "all"):
            rows.append(residual_charts(sample))
        return Figure([row for row in rows if row], heading, sample.files)

    def _draw_table_descent(
        self, fit: Fit, run: DescentRecord | None, sample: Sample | None
    ) -> Figure:
        fit.summary.require_gram("Pictures")
        if fit.penalty.lasso:
            raise UsageError("The lasso's cost is not quadratic, and is not drawn. Use ridge.")
        if fit.design.absorbed:
            raise UsageError(
                "The cost cannot be drawn with absorbed effects. Write those categories before "
                "the |."
            )
        surface = exact_surface(fit, None if sample is None else sample.rows)
        if run is None:
            return Figure([self._view(frame_runs(surface, [], 0), [], 0)], short_equation(fit))

        steps = self._choose_steps(run)
        traces = trace_runs(run, steps)
        rows = []
        for step in steps:
            landscape = frame_runs(surface, traces, step, centred=self.kind == "surface")
            rows.append(self._view(landscape, traces, step))
        if sample is None:
            return Figure(self._number_rows(rows, steps), _describe_run(run))

        own = next(trace for trace in traces if trace.run.rate == run.rate)
        lines = line_charts(sample, surface, replace(own, run=run), steps)
        rows = [[chart, *row] for chart, row in zip(lines, rows, strict=True)]
        return Figure(rows, _describe_run(run))

    def _draw_function_descent(self, function: Function, run: DescentRecord) -> Figure:
        traces = trace_runs(run, self.steps)
        last = max(trace.run.steps for trace in traces)
        steps = list(dict.fromkeys(min(step, last) for step in self.steps)) or [last]
        landscape = frame_function(function, run, traces, is_surface=self.kind == "surface")
        rows = [self._view(landscape, traces, step) for step in steps]
        return Figure(self._number_rows(rows, steps), _describe_run(run))

    def _view(self, landscape: Landscape, traces: Sequence[Trace], step: int) -> list[Chart]:
        """Return a row: the contours beside the surface, or beside the cost by step."""
        flat = landscape.chart(traces, step)
        if self.kind != "surface":
            return [flat, replace(cost_chart(traces), step=step)]
        return [flat] if landscape.is_curve else [surface_chart(landscape, traces, step), flat]

    def _choose_steps(self, run: DescentRecord) -> list[int]:
        """By default the last, or the last two that a diverging run takes in view."""
        longest = max(run.by_rate or (run,), key=lambda each: each.steps)
        if self.steps:
            kept = [int(longest.step[row_at(longest, step)]) for step in self.steps]
            return list(dict.fromkeys(kept))
        if run.status != "diverged":
            return [longest.steps]
        in_view: list[int] = run.step[: count_in_view(run)].tolist()
        return in_view[-1:] if self.kind == "surface" else in_view[-2:]

    def _number_rows(self, rows: list[list[Chart]], steps: Sequence[int]) -> list[list[Chart]]:
        if len(rows) == 1 and not self.steps:
            return rows
        return [
            [replace(first, title=f"Step {step:,}: {first.title}"), *others]
            for (first, *others), step in zip(rows, steps, strict=True)
        ]


def plot_minimization(function: Function, run: DescentRecord, steps: Sequence[int] = ()) -> Figure:
    """The same as `run.plot(steps=steps)`, for a run that no longer holds its function."""
    picture = Picture.of("descent", steps, descends=True)
    return picture.draw_descent(run, function, None, None, None)


def failure(fit: Fit) -> str:
    """Say what went wrong, if this is the exact fit that stands in for a descent that failed."""
    if fit.descent is None or fit.solution.gap is not None:
        return ""
    if fit.descent.status == "diverged":
        return " ".join(fit.descent.diagnosis)
    return "The descent could not reach the optimum."


def _draw_learning_curves(
    fit: Fit, source: Source, validate: Any, progress: Progress | None
) -> Figure:
    files = (*fit.files, *source.files)
    held_out = None
    if validate is not None:
        held_out = HeldOutTable.of(validate).open(fit.design, fit.conventions)
        files += held_out.files
    chart = learning_chart(fit, find_learning_curve(fit, source, held_out, progress))
    formula = fit.formula
    if "." in formula.split():  # which would not say what the columns are
        formula = f"Predicting {quoted(fit.results.target)} from {listed(fit.design.input_order)}"
    return Figure([[chart]], with_degree(formula, fit.degree), files)


def _describe_run(run: DescentRecord) -> str:
    """Of a run on a table that did not diverge, the outcome and the end are enough."""
    if run.status == "diverged":
        return " ".join(run.diagnosis)
    best = [f"The best of these rates is {run.rate:g}."] if run.by_rate else []
    return " ".join([*best, *(run.diagnosis if run.is_of_function else run.diagnosis[:2])])


def _check_steps(steps: object) -> tuple[int, ...]:
    wanted = [] if steps is None else np.ravel(np.array(steps, object)).tolist()
    are_counts = all(isinstance(step, Integral) and 0 <= int(step) < 2**63 for step in wanted)
    if len(wanted) > _MOST_STEPS or not are_counts:
        raise UsageError(
            f"The steps to plot are whole numbers, 0 or more, and at most {_MOST_STEPS} of them."
        )
    return tuple(map(int, wanted))
