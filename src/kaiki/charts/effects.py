"""Each term's effect on a common scale: the target's own units."""

from __future__ import annotations

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, GREY, HEIGHT, Chart, Layer, dots
from kaiki.formula.expression import names
from kaiki.model.equations import PointValues
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.standardise import moments_from_sums
from kaiki.summary.monomials import degree

_MOST_EFFECTS = 20


def strongest_terms(model: Fit) -> Ints:
    """The positions of the terms, without the intercept and the aliased, by falling standardised
    effect.
    """
    first = int(model.design.intercept)
    order = np.argsort(-np.abs(model.solution.working[0] * _spreads(model))[first:], kind="stable")
    return np.flatnonzero(model.solution.basis.kept)[first:][order]


def ranked_columns(model: Fit) -> list[str]:
    """The columns of numbers, beginning with the one that has the strongest term."""
    features, variables = model.summary.layout.terms, model.design.variables
    return names(
        *(variables[v] for i in strongest_terms(model) for v, _ in features[i].powers),
        *variables[:-1],
    )


def effect_chart(model: Fit) -> Chart:
    """The terms are the working ones.

    Raw powers of a column far from 0 have huge effects, which cancel.
    """
    solution, basis, slopes = model.solution, model.solution.basis, strongest_terms(model)
    shown = np.sort(slopes[:_MOST_EFFECTS])
    own = np.cumsum(basis.kept)[shown] - 1
    features = [basis.features[i] for i in own]
    unit = np.where([bool(powers) for powers, _ in features], _spreads(model)[own], 1.0)
    effect = basis.restore_target_centre(solution.working[0])[own] * unit / basis.scaling.scale[-1]
    centred = any(
        part and (degree(powers) + len(cell) > 1 or not model.design.intercept)
        for (powers, cell), part in zip(basis.features[:-1], basis.centred[:-1], strict=True)
    )
    if centred:
        leverage = (
            np.linalg.norm(solution.inverse_cholesky[0][:, own], axis=0)
            * unit
            * 2.0**-basis.scaling.weight_exponent
        ) ** 2
        gap = 0.0 if solution.gap is None else solution.gap[0, own] * unit / basis.scaling.scale[-1]
        found = PointValues(effect, leverage, gap)
        reach = model.equations[0].half_width(Interval("confidence", 0.95), found)
    else:
        reach = np.ldexp(
            (model.results.ci_high - model.results.coef)[shown] * unit,
            basis.scaling.feature_exponents(features),
        )

    terms, sure = tuple(model.results.terms[i] for i in shown), bool(np.isfinite(reach).any())
    changes = {
        "a rise of one standard deviation": any(powers for powers, _ in features),
        "a level against its baseline" if model.design.intercept else "a level": not all(
            powers for powers, _ in features
        ),
    }
    caption = f"For {', or '.join(text for text, has in changes.items() if has)}"
    caption += (
        f", with {'classical ' * (centred and model.results.robust)}95% intervals." if sure else "."
    )
    caption += " Columns are centred first." * centred
    if len(shown) < len(slopes):
        caption += f" Shows the strongest {len(shown)} of {len(slopes):,} terms."
    layers = [Layer({"type": "rule", "color": GREY}, {"x": [0.0]})]
    if sure:
        bars = {"x": effect - reach, "x2": effect + reach, "y": terms}
        layers.append(Layer({"type": "rule", "color": BLUE, "strokeWidth": 2}, bars))
    layers.append(dots(effect, terms, size=70, opacity=1))
    x = Axis.around(f"Change in {model.results.target}", effect, effect - reach, effect + reach, 0)
    y = Axis("", scale="rows", rows=terms)
    return Chart(
        "The effect of each term", caption, x, y, layers, height=max(HEIGHT, 16 * len(shown))
    )


def _spreads(model: Fit) -> Floats:
    """The standard deviation of each working feature."""
    products, diagonal = model.summary.gram.values, np.arange(len(model.solution.working[0]))
    expansion = model.solution.basis.working_from_summary(products)
    sums, squares = (
        expansion.apply(products[:, :, :1])[0, :-1, 0],
        expansion.sandwich(products)[0, diagonal, diagonal],
    )
    return moments_from_sums(sums, squares, products[0, 0, 0]).std
