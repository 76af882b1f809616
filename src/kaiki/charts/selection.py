"""Charts of how the degree and the penalty were chosen."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import (
    BLUE,
    BOX,
    DASHES,
    DOT,
    GREEN,
    INK,
    PALE,
    RED,
    Chart,
    Key,
    band,
    dots,
    guide,
    line,
    translucent,
)
from kaiki.charts.contrasts import predict_rows
from kaiki.charts.drivers import find_drivers, numeric_columns
from kaiki.charts.fit import HELD, scatter
from kaiki.charts.penalty import given_path_chart, path_chart
from kaiki.charts.profile import Profile
from kaiki.charts.sample import Sample, refit
from kaiki.charts.target import Target
from kaiki.errors import KaikiError, PrecisionError
from kaiki.formula.binding import bind
from kaiki.formula.parser import parse_formula
from kaiki.formula.splines import with_knots_of
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection.validation import Trials
from kaiki.summary.batch import summarise_batch
from kaiki.summary.layout import find_layout
from kaiki.summary.rounding import Precision

_WIDEST_PATH = 300  # with more terms, solving a path only to draw it would take too long
_MOST_MARKED_TRIALS = 20  # more dots than these would hide their line
# A wildly over-fitted degree leaves the chart at this many times the training error.
_HIGHEST_ERROR = 1e3
_LEAST_LOG_RANGE = 8  # errors that differ by this factor get a log axis
_ENOUGH_VALUES = 20  # a column with fewer distinct values cannot show what a high degree does


def selection_charts(sample: Sample) -> list[Chart]:
    model = sample.model
    validation = model.validation
    charts = []
    if validation and validation.by_degree:
        charts += _degree_charts(sample, validation.by_degree)
    if validation and validation.path and validation.path.coef is not None:
        charts += _chosen_penalty_charts(model, validation.path)
    elif model.penalty.applies and len(model.results.terms) <= _WIDEST_PATH:
        with suppress(PrecisionError):  # the weak end of a path may be past solving
            charts.append(given_path_chart(model))
    return charts


def _degree_charts(sample: Sample, trials: Trials) -> list[Chart]:
    model = sample.model
    x = Axis.around("Degree", trials.degree, scale="whole")
    rule = "The simplest degree that is not clearly worse than the best is chosen."
    charts = [_error_chart(model, trials, x, trials.degree.astype(float), model.degree, rule)]

    numbers = numeric_columns(model)
    if not numbers:
        return charts
    ranked = [driver.column for driver in find_drivers(model) if driver.column in numbers]
    column = max(
        [*ranked, *numbers],
        key=lambda name: min(len(np.unique(sample.rows.numbers[name])), _ENOUGH_VALUES),
    )
    profile = Profile.of(sample, column, 150, by_level=False)
    if profile.is_estimable:
        charts.append(_rival_degrees_chart(profile, trials))
    return charts


def _chosen_penalty_charts(model: Fit, trials: Trials) -> list[Chart]:
    penalty = "lasso" if np.ptp(trials.lasso) else "ridge"
    if penalty == "lasso":  # where both were chosen, this is the path at the chosen ridge
        own = trials.ridge == model.penalty.ridge
        trials = replace(trials, **{name: values[own] for name, values in vars(trials).items()})
    assert trials.coef is not None
    strengths = getattr(trials, penalty)
    path = path_chart(model, penalty, strengths, trials.coef, verb="Chosen")
    rule = "The strength with the least held-out error is chosen."
    chosen = getattr(model.penalty, penalty)
    return [_error_chart(model, trials, path.x, strengths, chosen, rule), path]


def _error_chart(
    model: Fit, trials: Trials, x: Axis, settings: Floats, chosen: float, caption: str
) -> Chart:
    training = trials.training_mse
    held_out = trials.held_out_mse
    error = trials.standard_error
    highest = np.minimum(held_out + error, _HIGHEST_ERROR * np.nanmax(training))
    lowest = np.maximum(held_out - error, training / 2)
    is_wide = training.min() > 0 and np.nanmax(highest) > _LEAST_LOG_RANGE * training.min()
    title = f"Mean squared error of {model.results.target}"
    y = Axis.around(title, training, highest, lowest, scale="log" if is_wide else "linear")

    layers = [band(settings, held_out, error, RED), guide([chosen, chosen], y.ends)]
    for errors, colour, shape in ((training, BLUE, BOX), (held_out, RED, DOT)):
        layers.append(line(settings, errors, colour))
        if len(settings) < _MOST_MARKED_TRIALS:
            layers.append(dots(settings, errors, colour, size=45, shape=shape))
    key = [
        Key("Training", BLUE),
        Key("Held out", RED),
        Key("± 1 standard error", translucent(RED), BOX),
        Key(f"Chosen: {chosen:.3g}", INK, DASHES),
    ]
    return Chart(f"Error by {x.title.lower()}", caption, x, y, layers, key)


def _rival_degrees_chart(profile: Profile, trials: Trials) -> Chart:
    """Draw the curves of the lowest, the chosen and the highest degree."""
    sample = profile.sample
    model = sample.model
    target = Target.of(model)
    heights = profile.adjusted_targets()
    layers, key = scatter(profile, target.values(heights), PALE)

    def curve_of(fit: Fit) -> Floats:
        return target.values(predict_rows(fit, profile.rows).mean)

    if lowest := _fit_rival(sample, trials, 0):
        layers.append(line(profile.x, curve_of(lowest), BLUE, strokeWidth=1.7, strokeDash=[6, 4]))
        key.append(Key(f"Degree {trials.degree[0]}: under-fitted", BLUE, DASHES))
    key.append(Key(f"Degree {model.degree}: chosen", RED))
    if highest := _fit_rival(sample, trials, -1):
        layers.append(line(profile.x, curve_of(highest), GREEN, strokeWidth=1.7))
        (chosen_error, *_) = trials.held_out_mse[trials.degree == model.degree]
        verdict = "over-fitted" if trials.held_out_mse[-1] > chosen_error else "no clear gain"
        key.append(Key(f"Degree {trials.degree[-1]}: {verdict}", GREEN))
    layers.append(line(profile.x, curve_of(model), RED, strokeWidth=2.6))

    caption = "Too low a degree misses the shape, and too high a degree follows the noise."
    if not profile.is_whole:
        caption += f" {HELD}"
    if sample.note():
        caption += f"{sample.note()} The other degrees are fitted to that sample."
    y = target.axis(heights, margin=0.12)
    return Chart("Too simple, chosen and too complex", caption, profile.axis, y, layers, key)


def _fit_rival(sample: Sample, trials: Trials, index: int) -> Fit | None:
    """Fit one of the trials to the sample. Return None if it is the chosen one, or if it fails."""
    model = sample.model
    design = model.design
    degree = int(trials.degree[index])
    sides = parse_formula(model.formula)
    if degree == model.degree or sides is None:
        return None
    penalty = Penalty(
        ridge=float(trials.ridge[index]),
        lasso=float(trials.lasso[index]),
        standardize=model.penalty.standardize,
    )
    with suppress(KaikiError):
        rival, _ = bind(
            sides, sample.source, degree=degree, intercept=design.intercept, weights=design.weights
        )
        rival = with_knots_of(rival, design)
        if (rival.variables, rival.categories) == (design.variables, design.categories):
            layout = find_layout(rival, sample.rows)
            summary = summarise_batch(sample.rows, layout, Precision.DOUBLE_DOUBLE)
            return refit(model, summary, penalty, sample.rows)
    return None
