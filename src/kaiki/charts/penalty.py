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

_MOST_TERMS = 40
_STRENGTH_COUNT = 40
# How far a path reaches from the strength in use, as a factor.
_WEAKEST_LASSO = 1 / 30
_RIDGE_REACH = 1e3


def given_path_chart(model: Fit) -> Chart:
    """Solve and draw the path around a strength that the user gave, since the model keeps none."""
    ridge, lasso, standardize = model.penalty
    solver = PenaltyPath(PenalisedTerms.of(model.summary, standardize))
    if lasso:
        strongest = max(solver.strongest_lasso(), 2 * lasso)
        strengths = np.geomspace(strongest, _WEAKEST_LASSO * lasso, _STRENGTH_COUNT)
        path = solver.solve(ridge, strengths.tolist())
    else:
        strengths = ridge * np.geomspace(_RIDGE_REACH, 1 / _RIDGE_REACH, _STRENGTH_COUNT)
        path = np.concatenate([solver.solve(strength, [0.0]) for strength in strengths.tolist()])
    penalty = "lasso" if lasso else "ridge"
    return path_chart(model, penalty, strengths, solver.user_coefficients(path), verb="Used")


def path_chart(model: Fit, penalty: str, strengths: Floats, coef: Floats, *, verb: str) -> Chart:
    """`penalty` is "ridge" or "lasso", and `coef` is (strengths, terms)."""
    deviations = _term_deviations(model)
    effects = coef * deviations
    final_sizes = np.abs(model.results.coef) * deviations
    greatest_sizes = np.abs(effects).max(axis=0)
    slopes = range(int(model.design.intercept), len(deviations))
    shown = sorted(slopes, key=lambda i: (-final_sizes[i], -greatest_sizes[i]))[:_MOST_TERMS]

    x = Axis.around(f"{penalty.title()} strength", strengths, scale="log", margin=0.02)
    y_title = f"Change in {model.results.target} per standard deviation"
    y = Axis.around(y_title, effects[:, shown], 0)
    unnamed = shown[len(SERIES) :]
    layers = [line(strengths, effects[:, term], PALE, strokeWidth=1) for term in unnamed]
    key = []
    for term, colour in zip(shown, SERIES, strict=False):
        layers.append(line(strengths, effects[:, term], colour))
        key.append(Key(model.results.terms[term], colour))
    if unnamed:
        key.append(Key("Other terms", PALE))
    strength = getattr(model.penalty, penalty)
    layers.append(guide([strength, strength], y.ends))
    key.append(Key(f"{verb}: {strength:.3g}", INK, DASHES))

    caption = "A stronger penalty pulls each term's effect toward 0"
    caption += ", and then drops it." if penalty == "lasso" else "."
    if len(shown) < len(slopes):
        caption += f" Shows the strongest {len(shown)} of {len(slopes):,} terms."
    return Chart(f"The {penalty} path", caption, x, y, layers, key)


def _term_deviations(model: Fit) -> Floats:
    """Return each term's standard deviation, or without an intercept its root mean square."""
    basis = model.solution.basis
    total_weight = model.summary.gram.values.hi[0, 0, 0]
    scaled = written_norms(model.summary, basis)[0] / np.sqrt(total_weight)
    deviations = np.zeros(len(model.results.terms))
    deviations[basis.kept] = np.ldexp(scaled, basis.scaling.feature_exponents(basis.features))[:-1]
    return deviations
