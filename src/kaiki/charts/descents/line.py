"""What a step's coefficients predict: a curve through the rows, or some rows' predictions."""

from collections.abc import Sequence

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, DASHES, DOT, INK, Chart, Key, dots, guide, line
from kaiki.charts.contrasts import encode_inputs
from kaiki.charts.descents.paths import Trace, row_at
from kaiki.charts.drivers import is_linear_in
from kaiki.charts.profile import Profile, only_column
from kaiki.charts.sample import Sample
from kaiki.data import Batch
from kaiki.descent.record import DescentRecord
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats
from kaiki.solve.design_matrix import RowEncoder
from kaiki.view.layout import number

_CURVE_POINTS = 60
_MOST_ROWS = 100  # whose predictions are drawn
_MOST_NAMED = 3  # coefficients in a caption
_FLATTENING = 10  # an axis this many times as long as the rows need makes them look flat


def line_charts(
    sample: Sample, surface: Surface, trace: Trace, steps: Sequence[int]
) -> list[Chart]:
    """Return a chart for each step. Its axis holds the rows and what that step predicts."""
    run = trace.run
    history_rows = [row_at(run, step) for step in steps]
    theta = run.theta[history_rows]
    column = only_column(sample)
    if column is None:
        charts = _prediction_charts(sample, surface, theta, trace.colour)
    else:
        charts = _curve_charts(sample, surface, theta, trace.colour, column)
    return [_label(chart, run, row) for chart, row in zip(charts, history_rows, strict=True)]


def _curve_charts(
    sample: Sample, surface: Surface, theta: Floats, colour: str, column: str
) -> list[Chart]:
    is_line = is_linear_in(sample.model, column)
    noun = "line" if is_line else "curve"
    profile = Profile.of(sample, column, 2 if is_line else _CURVE_POINTS)
    best, *by_step = _predict(surface, profile.rows, np.vstack([surface.optimum, theta]))
    caption = f"One {noun} for each {profile.category}." if profile.category else ""
    key = [Key("Rows", BLUE, DOT), Key("At this step", colour), Key("Best fit", INK, DASHES)]

    charts = []
    for heights in by_step:
        y, remark = _fit_axis(sample.model.results.target, np.append(sample.actual, best), heights)
        layers = [
            dots(sample.rows.numbers[column], sample.actual),
            guide(profile.x, best, series=profile.series),
            line(profile.x, heights, colour, series=profile.series),
        ]
        text = caption + remark + sample.note()
        charts.append(Chart(f"The {noun}", text, profile.axis, y, layers, key))
    return charts


def _prediction_charts(sample: Sample, surface: Surface, theta: Floats, colour: str) -> list[Chart]:
    chosen = np.random.default_rng(0).permutation(sample.rows.size)[:_MOST_ROWS]
    actual = sample.actual[chosen]
    target = sample.model.results.target
    x = Axis.around(f"Actual {target}", actual)
    caption = "As the fit improves, the points move towards the dashed line."
    key = [Key("Rows at this step", colour, DOT), Key("Predicted exactly", INK, DASHES)]

    charts = []
    for predicted in _predict(surface, sample.rows.picked(chosen), theta):
        y, remark = _fit_axis(f"Predicted {target}", actual, predicted)
        layers = [guide(x.ends, x.ends), dots(actual, predicted, colour)]
        text = caption + remark + sample.note(len(chosen))
        charts.append(Chart("The predictions", text, x, y, layers, key))
    return charts


def _fit_axis(title: str, actual: Floats, predicted: Floats) -> tuple[Axis, str]:
    """Return an axis for both, and a sentence if that flattens the rows."""
    axis = Axis.around(title, actual, predicted)
    if axis.span < _FLATTENING * Axis.around(title, actual).span:
        return axis, ""
    return axis, " The rows look flat, because this step's predictions are so far from them."


def _label(chart: Chart, run: DescentRecord, row: int) -> Chart:
    """Put the step in the title, and its cost and any few coefficients before the caption."""
    readings = [("Cost", run.cost[row])]
    if len(run.names) <= _MOST_NAMED:
        readings = [*zip(run.names, run.theta[row], strict=True), *readings]
    if run.by_rate:
        readings.insert(0, ("Rate", run.rate))
    state = " · ".join(f"{name}: {number(value, 4)}" for name, value in readings)
    title = f"{chart.title} at step {run.step[row]:,}"
    if run.step[row] == run.steps:
        title += ", the last"
    caption = f"{state}\n{chart.caption.strip()}".strip()
    return Chart(title, caption, chart.x, chart.y, chart.layers, chart.key)


def _predict(surface: Surface, rows: Batch, theta: Floats) -> Floats:
    """From (steps, terms) coefficients in the user's units to (steps, rows) predictions."""
    features = RowEncoder(surface.basis).encode(*encode_inputs(surface.summary, rows))
    exponents = surface.basis.scaling.feature_exponents(surface.basis.features)
    return features.dot(np.ldexp(theta, exponents[:-1]).T).T
