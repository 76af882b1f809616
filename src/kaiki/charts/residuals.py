"""Charts of what the fit leaves over."""

from __future__ import annotations

import numpy as np

from kaiki.analysis.diagnostics.influence import InfluentialRow
from kaiki.charts.axis import Axis, Json
from kaiki.charts.chart import BLUE, DOT, INK, RED, Chart, Key, Layer, dots, guide, line
from kaiki.charts.sample import Sample
from kaiki.numerics.arrays import Floats

_BINS, _LEAST_IN_BIN = 10, 12
_SIDES = np.array([(0.13, 0), (-0.13, 0), (0, 0.06), (0, -0.06)])
_ALIGNMENTS: list[Json] = [
    {"align": "left", "dx": 11},
    {"align": "right", "dx": -11},
    {"dy": -15},
    {"dy": 16},
]


def residual_charts(sample: Sample) -> list[Chart]:
    """Leverage and studentized residuals exist only at the optimum, and only if the fit has rows to
    spare.
    """
    influential = sample.diagnostics.influential if sample.diagnostics else ()
    return [
        _residuals(sample),
        *([_quantiles(sample), _influence(sample, influential)] if influential else []),
    ]


def _residuals(sample: Sample) -> Chart:
    fitted, residual = sample.predicted, sample.residual
    x = Axis.around(f"Predicted {sample.model.results.target}", fitted)
    # A perfect fit's rounding errors must not be magnified into a pattern.
    y = Axis.around(
        "Actual less predicted", residual, np.array([-1e-6, 1e-6]) * np.ptp(sample.actual)
    )
    layers, key = [dots(fitted, residual), guide(x.ends, [0, 0])], []
    if (count := min(_BINS, len(fitted) // _LEAST_IN_BIN)) > 2:
        # Cut by value, so that rows with one prediction stay together.
        steps = np.round((fitted - fitted.min()) / (np.ptp(fitted) or 1), 9)
        edges = np.quantile(steps, np.arange(1, count) / count, method="lower")
        _, bins, sizes = np.unique(
            np.searchsorted(edges, steps), return_inverse=True, return_counts=True
        )
        layers.append(
            line(np.bincount(bins, fitted) / sizes, np.bincount(bins, residual) / sizes, RED)
        )
        key = [Key("Rows", BLUE, DOT), Key("Local average", RED)]
    caption = (
        "They should form an even cloud. A bend means a missed curve; a funnel, unequal variance."
    )
    return Chart("Residuals", caption + sample.note(), x, y, layers, key)


def _quantiles(sample: Sample) -> Chart:
    from scipy import special

    found = np.sort(sample.studentized[~np.isnan(sample.studentized)])
    expected = special.stdtrit(
        sample.model.results.df_resid - 1, (np.arange(len(found)) + 0.5) / len(found)
    )
    x, y = (
        Axis.around("Expected from normal errors", expected),
        Axis.around("Studentized residual", found, expected),
    )
    caption = "Normal errors follow the dashed line. Ends that bend away mean skew or heavy tails."
    return Chart(
        "Residual quantiles",
        caption + sample.note(),
        x,
        y,
        [dots(expected, found), guide(x.ends, x.ends)],
    )


def _influence(sample: Sample, influential: tuple[InfluentialRow, ...]) -> Chart:
    """The most influential rows are those of the whole table, which a sample would miss."""
    leverage, studentized, cooks = np.array(
        [(r.leverage, r.studentized, r.cooks_distance) for r in influential]
    ).T
    x = Axis.around(
        "Leverage: how unusual the row's inputs are", sample.leverage, leverage, 0, margin=0.07
    )
    y = Axis.around("Studentized residual", sample.studentized, studentized, margin=0.11)
    studentized = np.clip(studentized, y.low, y.high)

    def bubbles(layer: Layer, distance: Floats) -> Layer:
        return Layer(
            layer.mark,
            {**layer.columns, "size": np.round(16 + 240 * np.nan_to_num(distance / cooks[0]))},
        )

    layers = [
        guide(x.ends, [0, 0]),
        bubbles(dots(sample.leverage, sample.studentized), sample.cooks_distance),
    ]
    # Each label takes the emptiest side of its point, in shares of the chart. One with no clear
    # side is left out.
    corner, size = np.array([x.low, y.low]), np.array([x.span, y.span])
    taken = (
        np.c_[np.append(sample.leverage, leverage), np.append(sample.studentized, studentized)]
        - corner
    ) / size
    for rank, (row, height) in enumerate(zip(influential[:3], studentized.tolist(), strict=False)):
        centres = ([row.leverage, height] - corner) / size + _SIDES
        covered = (np.abs(taken - centres[:, None]) < [0.11, 0.04]).all(axis=2).sum(axis=1)
        covered[(np.abs(centres - 0.5) > [0.41, 0.48]).any(axis=1)] = len(taken) + 1
        layers.append(
            bubbles(dots([row.leverage], [height], RED, opacity=1), cooks[rank : rank + 1])
        )
        if covered[side := covered.argmin()] == 0 or rank == 0:
            mark = {"type": "text", "color": INK, "fontSize": 11} | _ALIGNMENTS[side]
            text = Layer(
                mark, {"x": [row.leverage], "y": [height], "text": [row.place.rpartition(", ")[2]]}
            )
            layers.append(text)
            taken = np.vstack([taken, centres[side] + [(-0.07, 0), (0.07, 0)]])
    caption = "The larger a point, the more the fit would move without that row (Cook's distance)."
    key = [Key("Rows", BLUE, DOT), Key("Among the most influential", RED, DOT)]
    return Chart("Influence", caption + sample.note(), x, y, layers, key)
