"""Charts of the fit itself: its curve through the data, or for several columns its predictions and
effects.
"""

from __future__ import annotations

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import (
    BLUE,
    BOX,
    DOT,
    GREY,
    HEIGHT,
    RED,
    SERIES,
    Chart,
    Key,
    band,
    dots,
    guide,
    line,
    tint,
)
from kaiki.charts.effects import effect_chart, ranked_columns, strongest_terms
from kaiki.charts.study import Study
from kaiki.charts.sweep import Sweep, lone_column, predicted, straight
from kaiki.model.fit import Fit
from kaiki.view.equation import equation

_MOST_CURVES, _LONGEST_EQUATION = 4, 12
HELD = "Other columns are held at typical values, and each point is adjusted to them."


def fit_charts(study: Study) -> list[Chart]:
    model = study.model
    if (column := lone_column(study)) is not None:
        return [_curve(Sweep.of(study, column))]
    bent = [column for column in ranked_columns(model) if not straight(model, column)][
        :_MOST_CURVES
    ]
    effects = [effect_chart(model)] if len(strongest_terms(model)) else []
    sweeps = [Sweep.of(study, column) for column in bent]
    curves = [_curve(sweep) for sweep in sweeps if sweep.is_estimable]
    return [_predictions(study), *effects, *curves]


def short_equation(model: Fit) -> str:
    return (
        " ".join(equation(model))
        if len(model.results.terms) <= _LONGEST_EQUATION
        else model.formula
    )


def _curve(sweep: Sweep) -> Chart:
    study, model = sweep.study, sweep.study.model
    mean = predicted(model, sweep.rows).mean
    sure = (
        predicted(model, sweep.rows, "confidence").half_width
        if model.solution.is_optimum
        else np.zeros(len(mean))
    )
    points, key = sweep.scatter()
    bands, curves, reach = [], [], np.nan_to_num(sure)
    if not sweep.category:
        key += [Key("Rows", BLUE, DOT), Key("Fit", RED)]
    if reach.any():
        key.append(Key("95% band for the mean", tint(GREY if sweep.category else RED), BOX))
        # A new row's spread depends on its weight, and several such bands would hide one another.
        if sweep.whole and not sweep.category and model.design.weights is None:
            reach = predicted(model, sweep.rows, "prediction").half_width
            bands.append(band(sweep.x, mean, reach, tint(GREY, 0.7)))
            key.append(Key("95% band for a new row", tint(GREY, 0.16), BOX))
    for number in np.unique(sweep.series):
        own, colour = sweep.series == number, SERIES[number] if sweep.category else RED
        bands += [band(sweep.x[own], mean[own], sure[own], colour)] if reach.any() else []
        curves.append(line(sweep.x[own], mean[own], colour))
    # A pole between the rows must not flatten the rest of the chart.
    data = Axis.around("", sweep.heights, margin=1.5)
    y = Axis.around(
        model.results.target, sweep.heights, np.clip([mean - reach, mean + reach], *data.ends)
    )
    caption = short_equation(model) + "\n" if sweep.whole else HELD
    if np.isnan(mean).any():
        caption += " The curve is left out where the rows do not determine it."
    return Chart(
        f"{model.results.target} against {sweep.column}",
        (caption + study.remark()).replace("\n ", "\n").strip(),
        sweep.axis,
        y,
        [*bands, *points, *curves],
        key,
        320 if sweep.whole else HEIGHT,
    )


def _predictions(study: Study) -> Chart:
    target = study.model.results.target
    x, y = (
        Axis.around(f"{word} {target}", study.actual, study.predicted)
        for word in ("Actual", "Predicted")
    )
    caption = f"A point on the dashed line is predicted exactly.{study.remark()}"
    return Chart(
        "Predicted against actual",
        caption,
        x,
        y,
        [dots(study.actual, study.predicted), guide(x.ends, y.ends)],
    )
