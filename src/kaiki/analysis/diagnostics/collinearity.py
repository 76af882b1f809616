"""Variance inflation factors, and the terms whose effects collinearity hides."""

from collections import Counter

import numpy as np

from kaiki.analysis.diagnostics.checks import USUAL_LEVEL
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.equations import written_norms

# The customary limit: the other terms explain 90% of this one's variance.
_HIGH_VIF = 10
# An effect with a larger t would be beyond doubt.
_CLEAR_T = 4


def variance_inflation(fit: Fit) -> Floats:
    """Return each term's VIF = 1/(1 - R²), for its R² on the other terms. The intercept has NaN.

    That is how many times larger its coefficient's variance is than if it were unrelated to them.
    """
    basis = fit.solution.basis
    unit_stderr = np.ldexp(fit.solution.unit_stderr[0], -basis.unit_exponents)
    vif = np.full(len(fit.results.terms), np.nan)
    vif[basis.kept] = (unit_stderr * written_norms(fit.summary, basis)[0, :-1]) ** 2
    if fit.design.intercept:
        vif[0] = np.nan
    return vif


def find_hidden_terms(fit: Fit, vif: Floats) -> tuple[int, ...]:
    """Return the plain columns that are not significant, but would be if they were unrelated.

    Powers, products and splines are left out. They are bound to resemble their columns or one
    another, which does no harm.
    """
    if not fit.design.intercept:
        return ()
    uses = Counter(variable for term in fit.design.terms for variable, _ in term.powers)
    hidden = []
    for term, (powers, cell) in enumerate(fit.summary.layout.terms):
        is_plain = len(powers) == 1 and not cell and uses[powers[0][0]] == 1
        if is_plain and vif[term] >= _HIGH_VIF and not fit.design.spline_of(powers[0][0]):
            t_if_unrelated = abs(fit.results.t[term]) * np.sqrt(vif[term])
            if fit.results.p[term] > USUAL_LEVEL and t_if_unrelated > _CLEAR_T:
                hidden.append(term)
    return tuple(hidden)
