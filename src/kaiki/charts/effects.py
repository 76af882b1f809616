"""Each term's effect on a common scale: the target's own units."""

from __future__ import annotations

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, GREY, HEIGHT, Chart, Layer, dots
from kaiki.formula.expression import names
from kaiki.model.equations import Interval
from kaiki.model.fitted import Fitted
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.scaling import Moments
from kaiki.summary.layout import degree

_MOST_EFFECTS = 20


def strongest_terms(model: Fitted) -> Ints:
    """The positions of the terms, without the intercept and the aliased, by falling standardised effect."""
    first = int(model.design.intercept)
    order = np.argsort(-np.abs(model.solution.working * _spreads(model))[first:], kind="stable")
    return np.flatnonzero(model.solution.basis.kept)[first:][order]


def ranked_columns(model: Fitted) -> list[str]:
    """The columns of numbers, beginning with the one that has the strongest term."""
    features, variables = model.summary.layout.terms, model.design.variables
    return names(
        *(variables[v] for i in strongest_terms(model) for v, _ in features[i].powers),
        *variables[:-1],
    )


def effect_chart(model: Fitted) -> Chart:
    """The terms are the working ones. Raw powers of a column far from 0 have huge effects, which cancel."""
    solution, basis, slopes = model.solution, model.solution.basis, strongest_terms(model)
    shown = np.sort(slopes[:_MOST_EFFECTS])
    own = np.cumsum(basis.kept)[shown] - 1
    features = [basis.features[i] for i in own]
    unit = np.where([bool(powers) for powers, _ in features], _spreads(model)[own], 1.0)
    effect = basis.uncentred(solution.working)[own] * unit / basis.frame.scale[-1]
    centred = any(
        part and (degree(powers) + len(cell) > 1 or not model.design.intercept)
        for (powers, cell), part in zip(basis.features[:-1], basis.shifted[:-1], strict=True)
    )
    if centred:
        leverage = (
            np.linalg.norm(solution.whitening[:, own], axis=0)
            * unit
            * 2.0**-basis.frame.weight_exponent
        ) ** 2
        gap = 0.0 if solution.gap is None else solution.gap[own] * unit / basis.frame.scale[-1]
        reach = Interval("confidence", 0.95).reach(model, leverage, gap)
    else:
        reach = np.ldexp(
            (model.ci_high - model.coef)[shown] * unit, basis.frame.exponents(features)
        )

    terms, sure = tuple(model.terms[i] for i in shown), bool(np.isfinite(reach).any())
    changes = {
        "a rise of one standard deviation": any(powers for powers, _ in features),
        "a level against its baseline" if model.design.intercept else "a level": not all(
            powers for powers, _ in features
        ),
    }
    caption = f"For {', or '.join(text for text, has in changes.items() if has)}"
    caption += f", with {'classical ' * (centred and model.robust)}95% intervals." if sure else "."
    caption += " Columns are centred first." * centred
    if len(shown) < len(slopes):
        caption += f" Shows the strongest {len(shown)} of {len(slopes):,} terms."
    layers = [Layer({"type": "rule", "color": GREY}, {"x": [0.0]})]
    if sure:
        bars = {"x": effect - reach, "x2": effect + reach, "y": terms}
        layers.append(Layer({"type": "rule", "color": BLUE, "strokeWidth": 2}, bars))
    layers.append(dots(effect, terms, size=70, opacity=1))
    x = Axis.around(f"Change in {model.target}", effect, effect - reach, effect + reach, 0)
    y = Axis("", scale="rows", rows=terms)
    return Chart(
        "The effect of each term", caption, x, y, layers, height=max(HEIGHT, 16 * len(shown))
    )


def _spreads(model: Fitted) -> Floats:
    """The standard deviation of each working feature."""
    products, diagonal = model.summary.products, np.arange(len(model.solution.working))
    expansion = model.solution.basis.from_summary(products)
    sums, squares = (
        expansion.apply(products[:, :, :1])[0, :-1, 0],
        expansion.sandwich(products)[0, diagonal, diagonal],
    )
    return Moments.of(sums, squares, products[0, 0, 0]).spread
