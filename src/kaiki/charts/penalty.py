"""How each term's effect shrinks as the penalty grows."""

from __future__ import annotations

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import DASHES, INK, PALE, SERIES, Chart, Key, guide, line
from kaiki.model.fitted import Fitted
from kaiki.numerics.arrays import Floats
from kaiki.solve.penalised import Penalised
from kaiki.solve.solution import spreads

_MOST_PATHS = 40


def given_path_chart(model: Fitted) -> Chart:
    """Around a strength that the user gave, for which the model keeps no path."""
    terms = Penalised.of(model.summary, model.standardize)
    if model.lasso:
        strengths = np.geomspace(
            max(terms.strongest_lasso(), 2 * model.lasso), model.lasso / 30, 40
        )
        path = terms.path(model.ridge, strengths.tolist())
    else:
        strengths = model.ridge * np.geomspace(1e3, 1e-3, 40)
        path = np.concatenate([terms.path(ridge, [0.0]) for ridge in strengths.tolist()])
    return path_chart(
        model, "lasso" if model.lasso else "ridge", strengths, terms.coefficients(path), "Used"
    )


def path_chart(model: Fitted, name: str, strengths: Floats, coef: Floats, verb: str) -> Chart:
    first, chosen = int(model.design.intercept), getattr(model, name)
    effects, spread = coef * (unit := _term_spreads(model)), np.abs(model.coef) * unit
    order = (first + np.lexsort((-np.abs(effects).max(axis=0)[first:], -spread[first:])))[
        :_MOST_PATHS
    ]
    x = Axis.around(f"{name.title()} strength", strengths, scale="log", margin=0.02)
    y = Axis.around(f"Change in {model.target} per standard deviation", effects[:, order], 0)
    layers = [line(strengths, effects[:, i], PALE, strokeWidth=1) for i in order[len(SERIES) :]]
    layers += [
        line(strengths, effects[:, i], colour) for i, colour in zip(order, SERIES, strict=False)
    ]
    key = [Key(model.terms[i], colour) for i, colour in zip(order, SERIES, strict=False)]
    key += [Key("Other terms", PALE)] * (len(order) > len(SERIES)) + [
        Key(f"{verb}: {chosen:.3g}", INK, DASHES)
    ]
    caption = f"A stronger penalty pulls each term's effect toward 0{', and then drops it' * (name == 'lasso')}."
    if len(order) < len(model.terms) - first:
        caption += f" Shows the strongest {len(order)} of {len(model.terms) - first:,} terms."
    return Chart(f"The {name} path", caption, x, y, [*layers, guide([chosen, chosen], y.ends)], key)


def _term_spreads(model: Fitted) -> Floats:
    """Each term's standard deviation, or without an intercept its root mean square."""
    basis, result = model.solution.basis, np.zeros(len(model.terms))
    scaled = spreads(model.summary, basis)[0] / np.sqrt(model.summary.products.hi[0, 0, 0])
    result[basis.kept] = np.ldexp(scaled, basis.frame.exponents(basis.features))[:-1]
    return result
