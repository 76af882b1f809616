"""How each term's effect shrinks as the penalty grows."""

from __future__ import annotations

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import DASHES, INK, PALE, SERIES, Chart, Key, guide, line
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.equations import written_norms
from kaiki.solve.penalised.path import PenaltyPath
from kaiki.solve.penalised.terms import PenalisedTerms

_MOST_PATHS = 40


def given_path_chart(model: Fit) -> Chart:
    """Around a strength that the user gave, for which the model keeps no path."""
    terms = PenaltyPath(PenalisedTerms.of(model.summary, model.penalty.standardize))
    if model.penalty.lasso:
        strengths = np.geomspace(
            max(terms.strongest_lasso(), 2 * model.penalty.lasso), model.penalty.lasso / 30, 40
        )
        path = terms.solve(model.penalty.ridge, strengths.tolist())
    else:
        strengths = model.penalty.ridge * np.geomspace(1e3, 1e-3, 40)
        path = np.concatenate([terms.solve(ridge, [0.0]) for ridge in strengths.tolist()])
    return path_chart(
        model,
        "lasso" if model.penalty.lasso else "ridge",
        strengths,
        terms.user_coefficients(path),
        "Used",
    )


def path_chart(model: Fit, name: str, strengths: Floats, coef: Floats, verb: str) -> Chart:
    first, chosen = int(model.design.intercept), getattr(model.penalty, name)
    effects, spread = coef * (unit := _term_spreads(model)), np.abs(model.results.coef) * unit
    order = (first + np.lexsort((-np.abs(effects).max(axis=0)[first:], -spread[first:])))[
        :_MOST_PATHS
    ]
    x = Axis.around(f"{name.title()} strength", strengths, scale="log", margin=0.02)
    y = Axis.around(
        f"Change in {model.results.target} per standard deviation", effects[:, order], 0
    )
    layers = [line(strengths, effects[:, i], PALE, strokeWidth=1) for i in order[len(SERIES) :]]
    layers += [
        line(strengths, effects[:, i], colour) for i, colour in zip(order, SERIES, strict=False)
    ]
    key = [Key(model.results.terms[i], colour) for i, colour in zip(order, SERIES, strict=False)]
    key += [Key("Other terms", PALE)] * (len(order) > len(SERIES)) + [
        Key(f"{verb}: {chosen:.3g}", INK, DASHES)
    ]
    caption = "A stronger penalty pulls each term's effect toward 0"
    caption += ", and then drops it." if name == "lasso" else "."
    if len(order) < len(model.results.terms) - first:
        caption += (
            f" Shows the strongest {len(order)} of {len(model.results.terms) - first:,} terms."
        )
    return Chart(f"The {name} path", caption, x, y, [*layers, guide([chosen, chosen], y.ends)], key)


def _term_spreads(model: Fit) -> Floats:
    """Each term's standard deviation, or without an intercept its root mean square."""
    basis, result = model.solution.basis, np.zeros(len(model.results.terms))
    scaled = written_norms(model.summary, basis)[0] / np.sqrt(model.summary.gram.values.hi[0, 0, 0])
    result[basis.kept] = np.ldexp(scaled, basis.scaling.feature_exponents(basis.features))[:-1]
    return result
