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
from kaiki.charts.profile import Profile, is_linear_in, only_column, predict_rows
from kaiki.charts.sample import Sample
from kaiki.model.fit import Fit
from kaiki.view.equation import equation

_MOST_CURVES, _LONGEST_EQUATION = 4, 12
HELD = "Other columns are held at typical values, and each point is adjusted to them."


def fit_charts(sample: Sample) -> list[Chart]:
    model = sample.model
    if (column := only_column(sample)) is not None:
        return [_curve(Profile.of(sample, column))]
    bent = [column for column in ranked_columns(model) if not is_linear_in(model, column)][
        :_MOST_CURVES
    ]
    effects = [effect_chart(model)] if len(strongest_terms(model)) else []
    sweeps = [Profile.of(sample, column) for column in bent]
    curves = [_curve(profile) for profile in sweeps if profile.is_estimable]
    return [_predictions(sample), *effects, *curves]


def short_equation(model: Fit) -> str:
    return (
        " ".join(equation(model))
        if len(model.results.terms) <= _LONGEST_EQUATION
        else model.formula
    )


def _curve(profile: Profile) -> Chart:
    sample, model = profile.sample, profile.sample.model
    mean = predict_rows(model, profile.rows).mean
    sure = (
        predict_rows(model, profile.rows, "confidence").half_width
        if model.solution.is_optimum
        else np.zeros(len(mean))
    )
    points, key = profile.scatter()
    bands, curves, reach = [], [], np.nan_to_num(sure)
    if not profile.category:
        key += [Key("Rows", BLUE, DOT), Key("Fit", RED)]
    if reach.any():
        key.append(Key("95% band for the mean", tint(GREY if profile.category else RED), BOX))
        # A new row's spread depends on its weight, and several such bands would hide one another.
        if profile.whole and not profile.category and model.design.weights is None:
            reach = predict_rows(model, profile.rows, "prediction").half_width
            bands.append(band(profile.x, mean, reach, tint(GREY, 0.7)))
            key.append(Key("95% band for a new row", tint(GREY, 0.16), BOX))
    for number in np.unique(profile.series):
        own, colour = profile.series == number, SERIES[number] if profile.category else RED
        bands += [band(profile.x[own], mean[own], sure[own], colour)] if reach.any() else []
        curves.append(line(profile.x[own], mean[own], colour))
    # A pole between the rows must not flatten the rest of the chart.
    data = Axis.around("", profile.heights, margin=1.5)
    y = Axis.around(
        model.results.target, profile.heights, np.clip([mean - reach, mean + reach], *data.ends)
    )
    caption = short_equation(model) + "\n" if profile.whole else HELD
    if np.isnan(mean).any():
        caption += " The curve is left out where the rows do not determine it."
    return Chart(
        f"{model.results.target} against {profile.column}",
        (caption + sample.note()).replace("\n ", "\n").strip(),
        profile.axis,
        y,
        [*bands, *points, *curves],
        key,
        320 if profile.whole else HEIGHT,
    )


def _predictions(sample: Sample) -> Chart:
    target = sample.model.results.target
    x, y = (
        Axis.around(f"{word} {target}", sample.actual, sample.predicted)
        for word in ("Actual", "Predicted")
    )
    caption = f"A point on the dashed line is predicted exactly.{sample.note()}"
    return Chart(
        "Predicted against actual",
        caption,
        x,
        y,
        [dots(sample.actual, sample.predicted), guide(x.ends, y.ends)],
    )
