"""A descent on a table: the model at a step, beside the cost's contours and the cost by step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, DASHES, DOT, INK, RED, Chart, Key, dots, guide, line
from kaiki.charts.history import cost_chart, in_view, thinned
from kaiki.charts.plane import Plane
from kaiki.charts.profile import Profile, is_linear_in, only_column
from kaiki.charts.sample import Sample, refit, select_rows
from kaiki.descent.record import Descent
from kaiki.descent.surface import Surface
from kaiki.formula.rows import evaluate_variables, level_codes
from kaiki.numerics.arrays import Floats
from kaiki.solve.design_matrix import DesignMatrix, RowEncoder
from kaiki.view.layout import number

_CURVE_POINTS, _MOVING_ROWS, _MOST_NAMED = 32, 100, 3


@dataclass(frozen=True)
class Moving:
    """What any coefficients predict: their curve through the data, or for several columns some
    rows' predictions.
    """

    surface: Surface
    features: DesignMatrix
    chart: Chart  # its last layer is the one that moves

    @staticmethod
    def of(sample: Sample, run: Descent) -> Moving:
        model, design = sample.model, sample.model.design
        exact = refit(model, model.summary, model.penalty._replace(lasso=0.0), sample.rows)
        surface = Surface(exact.summary, exact.solution)
        if (column := only_column(sample)) is not None:
            is_line = is_linear_in(model, column)
            profile = Profile.of(sample, column, 2 if is_line else _CURVE_POINTS)
            rows, actual = profile.rows, sample.actual
        else:
            chosen = np.random.default_rng(0).permutation(sample.rows.size)[:_MOVING_ROWS]
            rows, actual = select_rows(sample.rows, chosen), sample.actual[chosen]
        recode = level_codes(design, model.summary.layout.levels, rows)
        codes = [
            place[rows.labels[name].codes]
            for place, (name, _) in zip(recode, design.categories, strict=True)
        ]
        features = RowEncoder(surface.basis).encode(
            evaluate_variables(design.variables[:-1], rows.numbers, rows.size), codes
        )
        best = _predictions(surface, features, surface.optimum[None])[0]
        seen = _predictions(surface, features, run.theta[thinned(in_view(run), 60)])
        y = Axis.around(model.results.target, actual, best, seen)
        if column is None:
            x, y = (
                Axis.around(f"Actual {model.results.target}", actual),
                replace(y, title=f"Predicted {model.results.target}"),
            )
            layers = [guide(x.ends, x.ends), dots(actual, best, RED, name="model")]
            key = [Key("Rows at this step", RED, DOT), Key("Predicted exactly", INK, DASHES)]
            caption = "As the fit improves, the rows close in on the dashed line."
            caption += sample.note(rows.size)
            return Moving(surface, features, Chart("The predictions", caption, x, y, layers, key))
        layers = [
            dots(sample.rows.numbers[column], actual),
            guide(profile.x, best, series=profile.series),
            line(profile.x, best, RED, series=profile.series, name="model"),
        ]
        key = [Key("Rows", BLUE, DOT), Key("At this step", RED), Key("Best fit", INK, DASHES)]
        noun = "line" if is_line else "curve"
        caption = (
            f"One {noun} for each {profile.category}."
            if profile.category
            else "Each step moves it through the data."
        )
        return Moving(
            surface,
            features,
            Chart(f"The {noun}", caption + sample.note(), profile.axis, y, layers, key),
        )

    def heights(self, theta: Floats) -> Floats:
        """For each row of coefficients, the moving layer's y."""
        return _predictions(self.surface, self.features, theta)

    def at(self, theta: Floats) -> Chart:
        *still, moving = self.chart.layers
        moved = replace(moving, columns={**moving.columns, "y": self.heights(theta[None])[0]})
        return replace(self.chart, layers=[*still, moved])


def descent_rows(sample: Sample, run: Descent, steps: Sequence[int] = ()) -> list[list[Chart]]:
    """One row for each step: by default the last, or the last two that a diverging run takes in
    view.
    """
    if not steps:
        steps = run.step[: in_view(run)][-2 if run.status == "diverged" else -1 :].tolist()
    # A step past the end, or one that a long history has dropped, stands for the last one before
    # it.
    wanted = list(
        dict.fromkeys(
            int(np.searchsorted(run.step, min(step, run.steps), "right")) - 1 for step in steps
        )
    )
    moving, steps = Moving.of(sample, run), run.step[wanted].tolist()
    plane, costs = Plane.of(moving.surface, [run]).chart(run, steps), cost_chart([run], steps)
    rows = []
    for row in wanted:
        step, chart = int(run.step[row]), moving.at(run.theta[row])
        state = " · ".join(f"{name}: {number(values[row], 4)}" for name, values in readings(run))
        title = f"{chart.title} at step {step:,}{', the last' * (step == run.steps)}"
        chart = replace(chart, title=title, caption=f"{state}\n{chart.caption}")
        rows.append([chart, replace(plane, step=step), replace(costs, step=step)])
    return rows


def readings(run: Descent) -> list[tuple[str, Floats]]:
    """What is written out at each step: the cost, after the coefficients if they are few."""
    named = [*zip(run.names, run.theta.T, strict=True)] if len(run.names) <= _MOST_NAMED else []
    return [*named, ("Value" if run.optimal_cost is None else "Cost", run.cost)]


def _predictions(surface: Surface, features: DesignMatrix, theta: Floats) -> Floats:
    exponents = surface.basis.scaling.feature_exponents(surface.basis.features)
    return features.dot(np.ldexp(theta, exponents[:-1]).T).T
