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
    tint,
)
from kaiki.charts.effects import ranked_columns
from kaiki.charts.fit import HELD
from kaiki.charts.penalty import given_path_chart, path_chart
from kaiki.charts.profile import Profile, predict_rows
from kaiki.charts.sample import Sample, refit
from kaiki.errors import KaikiError, PrecisionError
from kaiki.formula.design import bind
from kaiki.formula.parser import parse_formula
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection.validation import Trials
from kaiki.summary.batch import summarise_batch
from kaiki.summary.layout import find_layout
from kaiki.summary.rounding import Precision

_WIDEST_PATH = (
    300  # for a strength that was given, a path is solved afresh only up to this many terms
)


def selection_charts(sample: Sample) -> list[Chart]:
    model, found, charts = sample.model, sample.model.validation, []
    if found and (tried := found.by_degree):
        axis = Axis.around("Degree", tried.degree, scale="whole")
        rule = "The simplest degree that is not clearly worse than the best is chosen."
        charts += [_errors(model, tried, axis, tried.degree * 1.0, model.degree, rule)]
        charts += _degrees(sample, tried)
    if found and (path := found.path) and path.coef is not None:
        name = "lasso" if np.ptp(path.lasso) else "ridge"
        # Where both were chosen, the lasso's path is shown at the chosen ridge.
        own = (path.ridge == model.penalty.ridge) | (name == "ridge")
        path = replace(path, **{key: values[own] for key, values in vars(path).items()})
        assert path.coef is not None
        chart = path_chart(model, name, strengths := getattr(path, name), path.coef, "Chosen")
        rule = "The strength with the least held-out error is chosen."
        charts += [
            _errors(model, path, chart.x, strengths, getattr(model.penalty, name), rule),
            chart,
        ]
    elif (model.penalty.ridge or model.penalty.lasso) and len(model.results.terms) <= _WIDEST_PATH:
        with suppress(PrecisionError):  # the weak end of a path may be past solving
            charts.append(given_path_chart(model))
    return charts


def _errors(model: Fit, tried: Trials, x: Axis, at: Floats, chosen: float, rule: str) -> Chart:
    training, held_out, error = tried.training_mse, tried.held_out_mse, tried.standard_error
    # A wildly over-fitted degree leaves the top of the chart, so that the rest can be told apart.
    top = np.minimum(held_out + error, 1e3 * np.nanmax(training))
    wide = training.min() > 0 and np.nanmax(top) > 8 * training.min()
    y = Axis.around(
        f"Mean squared error of {model.results.target}",
        training,
        top,
        np.maximum(held_out - error, training / 2),
        scale="log" if wide else "linear",
    )
    layers = [band(at, held_out, error, RED), guide([chosen, chosen], y.ends)]
    for values, colour, shape in ((training, BLUE, BOX), (held_out, RED, "circle")):
        layers += [
            line(at, values, colour),
            *([dots(at, values, colour, size=45, shape=shape)] * (len(at) < 20)),
        ]
    key = [
        Key("Training", BLUE),
        Key("Held out", RED),
        Key("± 1 standard error", tint(RED), BOX),
        Key(f"Chosen: {chosen:.3g}", INK, DASHES),
    ]
    return Chart(f"Error by {x.title.lower()}", rule, x, y, layers, key)


def _degrees(sample: Sample, tried: Trials) -> list[Chart]:
    """The curves of the lowest, chosen and highest degrees, if the rows determine them."""
    model = sample.model
    # A column with few distinct values cannot show what a high degree does.
    column = max(
        ranked_columns(model), key=lambda name: min(len(np.unique(sample.rows.numbers[name])), 20)
    )
    profile = Profile.of(sample, column, 150, by_level=False)
    if not profile.is_estimable:
        return []
    layers, key = profile.scatter(PALE)
    for i, colour, verdict in ((0, BLUE, "under-fitted"), (-1, GREEN, "over-fitted")):
        if (degree := int(tried.degree[i])) != model.degree and (
            rival := _at_degree(sample, tried, i)
        ) is not None:
            dashes = [6, 4] if i == 0 else []
            layers.append(
                line(
                    profile.x,
                    predict_rows(rival, profile.rows).mean,
                    colour,
                    strokeWidth=1.7,
                    strokeDash=dashes,
                )
            )
            worse = (
                i == 0
                or tried.held_out_mse[i] > tried.held_out_mse[tried.degree == model.degree][0]
            )
            key.append(
                Key(
                    f"Degree {degree}: {verdict if worse else 'no clear gain'}",
                    colour,
                    *[DASHES] * (i == 0),
                )
            )
    mean = predict_rows(model, profile.rows).mean
    layers.append(line(profile.x, mean, RED, strokeWidth=2.6))
    key.insert(int(model.degree > tried.degree[0]), Key(f"Degree {model.degree}: chosen", RED))
    caption = "Too low a degree misses the shape, and too high a degree follows the noise."
    caption += f" {HELD}" * (not profile.whole)
    caption += sample.note() and f"{sample.note()} The other degrees are fitted to that sample."
    y = Axis.around(model.results.target, profile.heights, margin=0.12)
    return [Chart("Too simple, chosen and too complex", caption, profile.axis, y, layers, key)]


def _at_degree(sample: Sample, tried: Trials, index: int) -> Fit | None:
    """One of the models that were tried, fitted to the sample.

    None if the sample cannot determine it.
    """
    model, design = sample.model, sample.model.design
    penalty = Penalty(
        float(tried.ridge[index]), float(tried.lasso[index]), model.penalty.standardize
    )
    with suppress(KaikiError):
        sides = parse_formula(model.formula)
        assert sides is not None
        degree = int(tried.degree[index])
        other, _ = bind(
            sides, sample.source, degree=degree, intercept=design.intercept, weights=design.weights
        )
        if (other.variables, other.categories) == (design.variables, design.categories):
            layout = find_layout(other, sample.rows)
            summary = summarise_batch(sample.rows, layout, Precision.DOUBLE_DOUBLE)
            return refit(model, summary, penalty, sample.rows)
    return None
