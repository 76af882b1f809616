"""The learning curves: training and held-out error against the number of rows."""

import numpy as np

from kaiki.analysis.learning_curve import LearningCurve
from kaiki.charts.axis import Axis, Scale
from kaiki.charts.chart import BLUE, BOX, DOT, RED, Chart, Key, dots, line
from kaiki.errors import counted
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

_WIDE_RANGE = 30  # sizes that differ this many times get a log scale
# A fit to very few rows can be wildly wrong. The axis ends at this many times the last errors.
# If those themselves differ so much, it has a log scale, and ends at the second multiple.
_HIGHEST_ERROR = 10
_HIGHEST_LOG_ERROR = 1_000
_ROUNDING = 1e-12  # a training error below this share of the held-out one is 0
_CHART_HEIGHT = 320


def learning_chart(fit: Fit, curve: LearningCurve) -> Chart:
    title = "Training rows"
    scale: Scale = "whole"
    if curve.rows[-1] > _WIDE_RANGE * curve.rows[0]:
        title += " (log scale)"
        scale = "log"
    x = Axis.around(title, curve.rows, scale=scale)

    errors = np.array([curve.training_mse, curve.held_out_mse])
    y = _error_axis(f"Mean squared error of {fit.results.target}", errors)
    layers = []
    for values, colour, shape in zip(
        np.maximum(errors, y.low), (BLUE, RED), (BOX, DOT), strict=True
    ):
        layers.append(line(curve.rows, values, colour))
        layers.append(dots(curve.rows, values, colour, size=45, shape=shape))
    key = [Key("Training", BLUE, BOX), Key("Held out", RED, DOT)]
    caption = _caption(fit, curve)
    if errors.min() < y.low:
        caption += " Errors near 0 are drawn at the bottom edge."
    return Chart("Learning curves", caption, x, y, layers, key, _CHART_HEIGHT)


def _error_axis(title: str, errors: Floats) -> Axis:
    """`errors` is (2, sizes): the training errors, and then the held-out ones."""
    training, held_out = errors[:, -1]
    if held_out > _HIGHEST_ERROR * training > _ROUNDING * held_out:
        shown = np.clip(errors, training / _HIGHEST_ERROR, held_out * _HIGHEST_LOG_ERROR)
        return Axis.around(f"{title} (log scale)", shown, scale="log")
    return Axis.around(title, 0, np.minimum(errors, _HIGHEST_ERROR * max(training, held_out)))


def _caption(fit: Fit, curve: LearningCurve) -> str:
    held_out = counted(curve.held_out_rows, "row")
    method = f"Each fit takes its rows at random, and is tested on {held_out} "
    method += "of the held-out table." if curve.has_own_table else "that were set aside."
    if curve.orders > 1:
        method += f" Each point is the mean of {curve.orders} draws."
    if fit.descent is not None:
        method += " The fits are exact."
    reading = (
        "If a wide gap remains, the model overfits, and more rows or a penalty should help. If the "
        "curves have met, more rows will not help, and only a better model can lower the error."
    )
    return f"{method}\n{reading}"
