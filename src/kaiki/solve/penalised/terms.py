"""Ridge and lasso: J = (weighted mean squared residual)/2 + ridge·‖b‖²/2 + lasso·‖b‖₁.

Here b is the slopes of the standardised terms, or with `standardize=False` of the written terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Mask
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis
from kaiki.solve.equations import NormalEquations, equations_from_summary, filled_terms
from kaiki.solve.input_noise import noise_covariance, noise_levels
from kaiki.solve.standardise import moments_from_sums
from kaiki.summary.layout import Layout
from kaiki.summary.monomials import has_products
from kaiki.summary.rescale import recentre
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import Moments, Summary


class Penalty(NamedTuple):
    ridge: float = 0.0
    lasso: float = 0.0
    standardize: bool = True

    @property
    def applies(self) -> bool:
        return self.ridge > 0 or self.lasso > 0


@dataclass(frozen=True, kw_only=True)
class PenalisedTerms:
    """The terms of a summary of one key, in the form in which they are penalised."""

    equations: NormalEquations[DoubleDouble]  # with no penalty in them yet
    moments: Moments  # of the working features and the target, in scaled units
    # (terms,): a working coefficient times this is its entry of b. The intercept's is 0.
    penalty_scale: Floats

    @staticmethod
    def of(summary: Summary, standardize: bool) -> PenalisedTerms:
        """Standardised powers are those of x less its mean, where the lower terms allow that."""
        design = summary.design
        terms = _drop_constant_variables(summary, filled_terms(summary))
        if standardize and has_products(design.terms):
            summary = recentre(summary, summary.moments.mean)

        # Leaving a term out can change how the others are centred, so look again after that.
        while True:
            basis = penalised_basis(summary.layout, summary.scaling, terms, standardize)
            equations = equations_from_summary(summary, basis)
            moments = _feature_moments(equations)
            is_useful = _find_useful(moments, only_first_constant=standardize or design.intercept)
            if is_useful.all():
                break
            terms = list(compress(terms, is_useful))

        if standardize:
            penalty_scale = moments.std[:-1].copy()
        else:
            penalty_scale = np.ldexp(1.0, -summary.scaling.feature_exponents(terms))
        if design.intercept:
            penalty_scale[0] = 0
        return PenalisedTerms(equations=equations, moments=moments, penalty_scale=penalty_scale)

    @property
    def summary(self) -> Summary:
        return self.equations.summary

    @property
    def first_slope(self) -> int:
        """The position of the first term that is not the intercept."""
        return int(self.summary.design.intercept)

    @property
    def total_weight(self) -> float:
        return float(self.summary.gram.total_weight[0])

    def shrinkage(self, ridge: float) -> Floats:
        """Return what a ridge adds to the diagonal of the Gram matrix. The target's entry is 0."""
        return np.append(ridge * self.total_weight * self.penalty_scale**2, 0.0)

    def thresholds(self, lasso: float) -> Floats:
        """Return how large each term's Σw·x·residual must be for a lasso to let it in."""
        lasso_in_scaled_units = lasso * float(self.summary.scaling.scale[-1])
        return np.append(lasso_in_scaled_units * self.total_weight * self.penalty_scale, 0.0)

    def with_gram(self, gram: DoubleDouble, error: Floats) -> NormalEquations[DoubleDouble]:
        return replace(self.equations, gram=gram, error=error)


def penalised_basis(
    layout: Layout, scaling: Scaling, terms: Sequence[Feature], standardize: bool
) -> Basis:
    """Only the intercept is free of the penalty, so only it can absorb a centre."""
    design = layout.design
    if standardize and design.intercept:
        return Basis.of(layout, scaling, terms, all_or_none=True)
    centred = [() for _ in terms]
    return Basis(
        layout=layout,
        scaling=scaling,
        features=[*terms, design.target],
        centred=[*centred, design.target.powers if design.intercept else ()],
    )


def _drop_constant_variables(summary: Summary, terms: Sequence[Feature]) -> list[Feature]:
    """Leave out the terms that repeat the intercept, because they vary only by their noise."""
    if not summary.design.intercept:
        return list(terms)
    is_constant = (summary.moments.std <= noise_levels(summary))[0].tolist()

    def repeats_intercept(term: Feature) -> bool:
        if term.cell or not term.powers:
            return False
        return all(is_constant[variable] for variable, _ in term.powers)

    return [term for term in terms if not repeats_intercept(term)]


def _feature_moments(equations: NormalEquations[DoubleDouble]) -> Moments:
    gram = equations.summary.gram.values
    with_constant = equations.basis.working_from_summary(gram).apply(gram[:, :, :1])
    positions = np.arange(len(equations.basis.features))
    mean, std = moments_from_sums(
        sums=with_constant[0, :, 0],
        squares=equations.gram[0, positions, positions],
        weight=gram[0, 0, 0],
    )
    if equations.summary.level_sums is not None:  # the levels may have left only rounding
        rounding = equations.error + noise_covariance(equations.summary, equations.basis)
        std = np.where(std**2 * gram.hi[0, 0, 0] > rounding[0].diagonal(), std, 0.0)
    return Moments(mean, std)


def _find_useful(moments: Moments, *, only_first_constant: bool) -> Mask:
    """Return which terms to keep: those that vary, and a constant that serves as the intercept."""
    varies = moments.std[:-1] > 0
    is_constant = ~varies & (moments.mean[:-1] != 0)
    if only_first_constant:
        is_constant &= is_constant.cumsum() == 1
    is_useful: Mask = varies | is_constant
    return is_useful
