"""Charts of the fit itself: its curve through the rows, or its predictions and its drivers."""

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
    SHAPES,
    Chart,
    Key,
    Layer,
    area,
    dots,
    guide,
    line,
    translucent,
)
from kaiki.charts.contrasts import encode_rows, find_half_widths, predict_rows
from kaiki.charts.drivers import Driver, find_drivers, is_linear_in
from kaiki.charts.effects import effect_chart, level_chart
from kaiki.charts.profile import Profile, format_cell, only_column
from kaiki.charts.residuals import mark_outliers, row_dots
from kaiki.charts.sample import Sample, select_rows
from kaiki.charts.target import Target
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.view.equation import equation

HELD = "Other columns are held at typical values, and each point is adjusted to them."

_MOST_CURVES = 4
_LONGEST_EQUATION = 12  # in terms
_WHOLE_MODEL_HEIGHT = 320
_CURVE_ROOM = 1.5  # times the range of the rows. A pole between them must not flatten the chart


def fit_charts(sample: Sample) -> list[Chart]:
    """Return the charts of a picture. A column has its own only if one number cannot tell it."""
    model = sample.model
    charts = overview_charts(sample)
    if only_column(sample) is not None:
        return charts
    drivers = [
        driver
        for driver in find_drivers(model)
        if not driver.is_category and (driver.partners or not is_linear_in(model, driver.column))
    ]
    return charts + driver_charts(sample, drivers[:_MOST_CURVES])


def overview_charts(sample: Sample) -> list[Chart]:
    column = only_column(sample)
    if column is not None:
        return [_curve_chart(Profile.of(sample, column))]
    effects = effect_chart(sample.model)
    predictions = _prediction_chart(sample)
    return [predictions, effects] if effects else [predictions]


def driver_charts(sample: Sample, drivers: list[Driver]) -> list[Chart]:
    """Return a chart for each driver that can change while the other columns are held."""
    charts = [_driver_chart(sample, driver) for driver in drivers]
    return [chart for chart in charts if chart is not None]


def short_equation(model: Fit) -> str:
    if len(model.results.terms) > _LONGEST_EQUATION:
        return model.formula
    return " ".join(equation(model))


def scatter(profile: Profile, heights: Floats, colour: str = BLUE) -> tuple[list[Layer], list[Key]]:
    """Draw the sampled rows along a profile, with a colour and a shape for each of its curves."""
    sample = profile.sample
    split = profile.split
    x = sample.cells(profile.column)
    if split is None:
        return [row_dots(x, heights, colour)], []
    layers = []
    key = []
    for series, value in enumerate(split.values):
        rows = np.flatnonzero(split.nearest == series)
        points = dots(x[rows], heights[rows], SERIES[series], crowd=len(x), shape=SHAPES[series])
        layers.append(points.with_columns(row=rows))
        label = f"{split.column}: {format_cell(sample, split.column, value)}"
        key.append(Key(label, SERIES[series], SHAPES[series]))
    return layers, key


def _driver_chart(sample: Sample, driver: Driver) -> Chart | None:
    if driver.is_category:
        return level_chart(sample, driver)
    partner = driver.partners[0] if driver.partners else None
    profile = Profile.of(sample, driver.column, partner=partner)
    known = np.isfinite(predict_rows(sample.model, profile.rows).mean)
    has_segment = np.any(known[1:] & known[:-1] & (np.diff(profile.x) > 0))
    return _curve_chart(profile) if has_segment else None


def _curve_chart(profile: Profile) -> Chart:
    sample = profile.sample
    target = Target.of(sample.model)
    mean = predict_rows(sample.model, profile.rows).mean
    heights = profile.adjusted_targets()
    points, key = scatter(profile, target.values(heights))
    if not profile.split:
        key += [Key("Rows", BLUE, DOT), Key("Fit", RED)]
    bands, band_key, reach = _bands(profile, mean)
    curves = []
    for series in np.unique(profile.series):
        own = profile.series == series
        colour = SERIES[series] if profile.split else RED
        curves.append(line(profile.x[own], target.values(mean[own]), colour))

    # Gross outliers would flatten a driver's curve, and the chart of predictions shows them.
    framed = heights if profile.is_whole else heights[~sample.is_outlier]
    limits = Axis.around("", framed, margin=_CURVE_ROOM).ends
    y = target.axis(framed, np.clip([mean - reach, mean + reach], *limits))
    remarks = "" if profile.is_whole else HELD
    if np.any((target.values(heights) < y.low) | (target.values(heights) > y.high)):
        remarks += " Rows far from the rest are outside the chart."
    if np.isnan(mean).any():
        remarks += " The curve is left out where the rows do not determine it."
    caption = (remarks + sample.note()).strip()
    if profile.is_whole:
        caption = f"{short_equation(sample.model)}\n{caption}".strip()
    return Chart(
        title=f"{target.name} against {profile.column}",
        caption=caption,
        x=profile.axis,
        y=y,
        layers=[*bands, *points, *curves],
        key=key + band_key,
        height=_WHOLE_MODEL_HEIGHT if profile.is_whole else HEIGHT,
    )


def _bands(profile: Profile, mean: Floats) -> tuple[list[Layer], list[Key], Floats]:
    """Return the 95% bands, their key, and how far the widest reaches from the curve."""
    model = profile.sample.model
    target = Target.of(model)
    reach: Floats = np.zeros(len(mean))
    label = "95% band for the fit"
    known = np.flatnonzero(np.isfinite(mean))
    if model.absorbed and len(known):  # the levels set the curve's height, and the terms its shape
        features = encode_rows(model, select_rows(profile.rows, known))
        reach[known] = np.nan_to_num(find_half_widths(model, features - features.mean(axis=0)))
        label = "95% band for its shape"
    elif model.solution.is_optimum:
        reach = np.nan_to_num(predict_rows(model, profile.rows, "confidence").half_width)
    if not reach.any():
        return [], [], reach

    def draw(half_widths: Floats, series: int, colour: str) -> Layer:
        own = profile.series == series
        low = target.values(mean - half_widths)[own]
        high = target.values(mean + half_widths)[own]
        return area(profile.x[own], low, high, colour)

    if profile.split:
        layers = [draw(reach, series, SERIES[series]) for series in np.unique(profile.series)]
        return layers, [Key(label, translucent(GREY, 0.3), BOX)], reach
    layers = [draw(reach, 0, RED)]
    key = [Key(label, translucent(RED, 0.3), BOX)]
    # A new row's spread depends on its weight, and several such bands would hide one another.
    if profile.is_whole and model.design.weights is None:
        reach = predict_rows(model, profile.rows, "prediction").half_width
        layers.insert(0, draw(reach, 0, GREY))
        key.append(Key("95% band for a new row", translucent(GREY), BOX))
    return layers, key, reach


def _prediction_chart(sample: Sample) -> Chart:
    target = Target.of(sample.model)
    actual = [row.actual for row in sample.outliers]
    predicted = [row.predicted for row in sample.outliers]
    every = np.concatenate([sample.actual, sample.predicted, actual, predicted])
    x = target.axis(every, prefix="Actual ")
    y = target.axis(every, prefix="Predicted ")
    marks, key = mark_outliers(sample, target.values(actual), target.values(predicted))
    points = row_dots(target.values(sample.actual), target.values(sample.predicted))
    caption = f"A point on the dashed line is predicted exactly.{sample.note()}"
    layers = [points, guide(x.ends, y.ends), *marks]
    return Chart("Predicted against actual", caption, x, y, layers, key)
