"""Which linear combinations of a model's coefficients can be estimated.

A combination is held as a *row*: its value on each centred feature, like a row of the design
matrix. All least-squares solutions agree on it just where it obeys the relations that made terms
aliased, and needs no cell that has no rows (Searle, Linear Models, 1971, section 5.4).
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.errors import UsageError
from kaiki.formula.design import Design, Feature
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats, Mask
from kaiki.solve.aliasing.dependence import NEGLIGIBLE, Dependence, aliased_terms
from kaiki.solve.basis import Basis
from kaiki.solve.equations import filled_terms


def require_errors(fit: Fit, purpose: str) -> None:
    """Refuse a model that has no covariance. `purpose` is a plural noun, such as "Tests"."""
    solution = fit.solution
    if fit.penalty.applies:
        cause = "a penalised fit has none. Fit it without ridge or lasso"
    elif fit.learner is not None:
        cause = "a learner's model has none. Fit the rows with the exact solver"
    elif fit.summary.is_wide:
        cause = "a wide model, which has no summary, has none. Fit fewer terms"
    elif not solution.is_optimum:
        cause = "a descent that stopped short of the optimum has none. Use the exact solver"
    elif solution.keeps_aliased_terms:
        cause = "a descent on aliased terms has none. Use the exact solver"
    elif not fit.results.df_resid:
        cause = "a model with as many coefficients as rows has none. Fit fewer terms"
    else:
        return
    raise UsageError(f"{purpose} need standard errors, and {cause}.")


def shown_features(fit: Fit) -> list[Feature]:
    """Return the feature of each of the model's `terms`. Absorbed levels hide the intercept."""
    features = fit.summary.layout.terms
    return features[1:] if fit.design.absorbed else features


def group_features(fit: Fit) -> dict[tuple[str, ...], list[Feature]]:
    """Return the features of each term of the formula, by the names of its factors.

    A category is one factor, and so is a spline. The intercept has none, and is left out.
    """
    design = fit.design
    features_of: dict[tuple[str, ...], list[Feature]] = {}
    for feature in shown_features(fit):
        factors = [_name_power(design, variable, power) for variable, power in feature.powers]
        factors += [design.category_name(category) for category, _ in feature.cell]
        if factors:
            features_of.setdefault(tuple(factors), []).append(feature)
    return features_of


def _name_power(design: Design, variable: int, power: int) -> str:
    if spline := design.spline_of(variable):
        return spline
    return design.feature_name(Feature(((variable, power),)))


class Violations(NamedTuple):
    """How far some rows are from obeying each relation. Both arrays are (rows, relations)."""

    amount: Floats
    tolerance: Floats  # what rounding may explain

    @property
    def is_estimable(self) -> Mask:
        obeys: Mask = np.all(np.abs(self.amount) <= self.tolerance, axis=1)
        return obeys


class Estimability:
    """The columns of a row are the terms of `basis`: those fitted, those aliased, then the empty.

    Each aliased feature is a combination of the fitted ones, and each empty one is 0. Those are
    the *relations*.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        fitted = fit.solution.basis
        aliased = aliased_terms(fit.summary, fitted)
        self.fitted_count = len(fitted.terms)
        self._aliased_columns = slice(self.fitted_count, self.fitted_count + len(aliased))

        centred = dict(zip(fitted.terms, fitted.centred, strict=False))
        if aliased:
            filled = Basis.of(fitted.layout, fitted.scaling, filled_terms(fit.summary))
            centred_in_filled = dict(zip(filled.features, filled.centred, strict=True))
            centred |= {term: centred_in_filled[term] for term in aliased}
        self.empty = [term for term in fitted.layout.terms if term not in centred]
        centred |= dict.fromkeys(self.empty, ())
        self.basis = replace(
            fitted,
            features=[*centred, fitted.features[-1]],
            centred=[*centred.values(), fitted.centred[-1]],
        )

    def violations(self, rows: Floats) -> Violations:
        """`rows` is (count, terms of `basis`)."""
        fitted = rows[:, : self.fitted_count]
        amount = rows[:, self.fitted_count :].copy()
        tolerance = NEGLIGIBLE * np.abs(amount)
        if (dependence := self._dependence) is not None:
            slopes = dependence.slopes.hi[0, :-1]
            aliased = np.s_[:, : slopes.shape[1]]
            # Noise in a relation moves its value at a row by at most noise·√leverage.
            on_axes = fitted @ self._fit.solution.inverse_cholesky[0].T
            root_leverage = np.linalg.norm(on_axes, axis=1, keepdims=True)
            noise = dependence.noise + NEGLIGIBLE * dependence.size
            amount[aliased] -= fitted @ slopes
            tolerance[aliased] += noise * root_leverage
            tolerance[aliased] += NEGLIGIBLE * np.abs(fitted) @ np.abs(slopes)
        return Violations(amount, tolerance)

    @cached_property
    def _dependence(self) -> Dependence | None:
        terms = self.basis.features[self._aliased_columns]
        if not terms:
            return None
        solution = self._fit.solution
        centred = self.basis.centred[self._aliased_columns]
        return Dependence.of(
            self._fit.summary, solution.basis, solution.inverse_cholesky, terms, centred
        )
