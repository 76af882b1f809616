"""Charts of the residuals: their pattern, their distribution, and the rows that stand out."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.axis import Axis, Json
from kaiki.charts.chart import BLUE, DOT, INK, RED, Chart, Key, Layer, dots, guide, line
from kaiki.charts.sample import Sample
from kaiki.numerics.arrays import Floats

_MOST_BINS = 10
_LEAST_IN_BIN = 12  # rows, for an average that shows more pattern than noise
_LEAST_RESIDUAL_RANGE = 1e-6  # of the target's range, so that rounding errors show no pattern
_LABELLED_ROWS = 3
# A label may stand right of, left of, above or below its point. Sizes are shares of the chart.
_LABEL_OFFSETS = np.array([(0.13, 0), (-0.13, 0), (0, 0.06), (0, -0.06)])
_LABEL_ALIGNMENTS: list[Json] = [
    {"align": "left", "dx": 11},
    {"align": "right", "dx": -11},
    {"dy": -15},
    {"dy": 16},
]
_LABEL_HALF_SIZE = np.array([0.1, 0.04])


def residual_charts(sample: Sample) -> list[Chart]:
    """Leverage and studentized residuals need the least-squares optimum, and rows to spare."""
    charts = [_residual_chart(sample)]
    if sample.diagnostics and sample.suspects:
        charts += [_quantile_chart(sample), _influence_chart(sample)]
    return charts


def row_dots(x: Floats, y: Floats, colour: str = BLUE) -> Layer:
    """One point for each row of the sample, in its order."""
    return dots(x, y, colour).with_columns(row=np.arange(len(x)))


def mark_outliers(sample: Sample, x: ArrayLike, y: ArrayLike) -> tuple[list[Layer], list[Key]]:
    """Draw the sample's `outliers` at these positions."""
    if not sample.outliers:
        return [], []
    rows = [sample.rows.size + rank for rank, row in enumerate(sample.suspects) if row.warns]
    layer = dots(x, y, RED, size=70, opacity=1).with_columns(row=rows)
    return [layer], [Key("Far from the rest", RED, DOT)]


def _residual_chart(sample: Sample) -> Chart:
    predicted = [row.predicted for row in sample.outliers]
    residuals = [row.actual - row.predicted for row in sample.outliers]
    least = _LEAST_RESIDUAL_RANGE * np.ptp(sample.actual)
    x = Axis.around(f"Predicted {sample.model.results.target}", sample.predicted, predicted)
    y = Axis.around("Actual minus predicted", sample.residual, residuals, [-least, least])

    layers = [row_dots(sample.predicted, sample.residual), guide(x.ends, [0, 0])]
    marks, key = mark_outliers(sample, predicted, residuals)
    bin_count = min(_MOST_BINS, sample.rows.size // _LEAST_IN_BIN)
    if bin_count > 2 and np.ptp(sample.predicted) > least:
        layers.append(_local_average(sample.predicted, sample.residual, bin_count))
        key = [Key("Rows", BLUE, DOT), Key("Local average", RED), *key]
    places = [row.place for row in sample.outliers]
    points = np.c_[sample.predicted, sample.residual]
    labels = _label_points(x, y, np.c_[predicted, residuals], places, others=points)
    caption = (
        "They should form an even cloud. A bend means a missed curve; a funnel, unequal variance."
    )
    return Chart("Residuals", caption + sample.note(), x, y, layers + marks + labels, key)


def _local_average(x: Floats, y: Floats, bin_count: int) -> Layer:
    """Bins are cut by value, so that rows with the same prediction stay together."""
    shares = np.round((x - x.min()) / (np.ptp(x) or 1), 9)
    edges = np.quantile(shares, np.arange(1, bin_count) / bin_count, method="lower")
    _, bins, sizes = np.unique(
        np.searchsorted(edges, shares), return_inverse=True, return_counts=True
    )
    return line(np.bincount(bins, x) / sizes, np.bincount(bins, y) / sizes, RED)


def _quantile_chart(sample: Sample) -> Chart:
    from scipy import special

    known = np.flatnonzero(~np.isnan(sample.studentized))
    rows = known[np.argsort(sample.studentized[known])]
    found = sample.studentized[rows]
    shares = (np.arange(len(rows)) + 0.5) / len(rows)
    expected = special.stdtrit(sample.model.results.df_resid - 1, shares)
    x = Axis.around("Expected from normal errors", expected)
    y = Axis.around("Studentized residual", found, expected)
    layers = [dots(expected, found).with_columns(row=rows), guide(x.ends, x.ends)]
    caption = "Normal errors follow the dashed line. Ends that bend away mean skew or heavy tails."
    return Chart("Residual quantiles", caption + sample.note(), x, y, layers)


def _influence_chart(sample: Sample) -> Chart:
    """The most influential rows are those of the whole table, which a sample would miss."""
    top = sample.suspects[:_LABELLED_ROWS]
    leverage = np.array([row.leverage for row in top])
    studentized = np.array([row.studentized for row in top])
    distances = np.array([row.cooks_distance for row in top])
    x_title = "Leverage: how unusual the inputs are"
    x = Axis.around(x_title, sample.leverage, leverage, 0, margin=0.07)
    y = Axis.around("Studentized residual", sample.studentized, studentized, margin=0.11)
    studentized = np.clip(studentized, *y.ends)  # it is infinite if the other rows fit perfectly

    def areas(cooks_distances: Floats) -> Floats:
        shares: Floats = np.nan_to_num(cooks_distances / distances[0])
        return np.round(16 + 240 * shares)

    all_rows = row_dots(sample.leverage, sample.studentized)
    top_rows = dots(leverage, studentized, RED, opacity=1)
    layers = [
        guide(x.ends, [0, 0]),
        all_rows.with_columns(size=areas(sample.cooks_distance)),
        top_rows.with_columns(size=areas(distances), row=sample.rows.size + np.arange(len(top))),
    ]
    points = np.c_[sample.leverage, sample.studentized]
    places = [row.place for row in top]
    layers += _label_points(x, y, np.c_[leverage, studentized], places, others=points)
    caption = "The larger a point, the more the fit would move without that row (Cook's distance)."
    key = [Key("Rows", BLUE, DOT), Key("Among the most influential", RED, DOT)]
    return Chart("Influence", caption + sample.note(), x, y, layers, key)


def _label_points(
    x: Axis, y: Axis, points: Floats, places: list[str], *, others: Floats
) -> list[Layer]:
    """Write each of the first rows' lines on the emptiest side of its point.

    `points` and `others` are (count, 2). After the first, a label with no free side is left out.
    """
    corner = np.array([x.low, y.low])
    size = np.array([x.span, y.span])
    taken = (np.vstack([others, points]) - corner) / size
    layers: list[Layer] = []
    for point, place in zip(points[:_LABELLED_ROWS], places, strict=False):
        centres = (point - corner) / size + _LABEL_OFFSETS
        covers = (np.abs(taken - centres[:, None]) < _LABEL_HALF_SIZE).all(axis=2)
        is_outside = (np.abs(centres - 0.5) > 0.51 - _LABEL_HALF_SIZE).any(axis=1)
        covered = np.where(is_outside, np.inf, covers.sum(axis=1))
        side = covered.argmin()
        if layers and covered[side]:
            continue
        mark = {"type": "text", "color": INK, "fontSize": 11} | _LABEL_ALIGNMENTS[side]
        _, _, line_number = place.rpartition(", ")
        layers.append(Layer(mark, {"x": point[:1], "y": point[1:], "text": [line_number]}))
        label_ends = centres[side] + np.outer([-0.7, 0.7], [_LABEL_HALF_SIZE[0], 0])
        taken = np.vstack([taken, label_ends])
    return layers
