"""Penalised fits in floats for many strengths at once, as cross-validation needs them.

Everything here is in *standardised* terms: centred if there is an intercept, and scaled to a mean
square of 1. The target is centred likewise, and stays in scaled units. The intercept is left out.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.penalised.lasso import JITTER, lasso_path
from kaiki.solve.penalised.terms import PenalisedTerms
from kaiki.solve.standardise import standardising_change
from kaiki.summary.rescale import rescale
from kaiki.summary.summary import Summary


class PenaltyPath:
    def __init__(self, terms: PenalisedTerms) -> None:
        self._terms = terms
        first = terms.first_slope
        mean, std = terms.moments
        if not first:
            std = np.hypot(mean, std)
            mean = np.zeros(len(mean))
        scale = np.append(reciprocal_or_zero(std[:-1]), 1.0)
        self._standardise = standardising_change(mean, scale)
        self._slope_scale = scale[first:-1]
        # A standardised coefficient times this is its entry of the penalised vector b.
        self._penalty_scale = terms.penalty_scale[first:] * self._slope_scale
        self._target_scale = float(terms.summary.scaling.scale[-1])

        mean_products = self._standardised_gram(terms.summary) / terms.total_weight
        self._correlations = mean_products[:-1, :-1]
        self._xty = mean_products[:-1, -1]

    def solve(self, ridge: float, lassos: Sequence[float]) -> Floats:
        """Return the coefficients for each lasso, from strong to weak, as (lassos, slopes)."""
        if not any(lassos) and np.allclose(self._penalty_scale, 1):
            values, vectors = self._eigensystem  # one decomposition serves every ridge
            along_axes = self._xty @ vectors / (np.maximum(values, 0) + ridge + JITTER)
            return np.array([vectors @ along_axes])

        hessian = self._correlations + np.diag(ridge * self._penalty_scale**2)
        balance = hessian.diagonal() ** -0.5  # which brings the diagonal back to 1
        hessian = hessian * balance * balance[:, None]
        xty = self._xty * balance
        if not any(lassos):
            return np.array([np.linalg.solve(hessian + JITTER * np.eye(len(xty)), xty) * balance])
        unit_threshold = self._target_scale * self._penalty_scale * balance
        thresholds = (lasso * unit_threshold for lasso in lassos)
        return np.array([coef * balance for coef in lasso_path(hessian, xty, thresholds)])

    def squared_errors(self, path: Floats, summary: Summary) -> Floats:
        """Return each row's weighted sum of squared residuals on a summary, in its scaled units."""
        scaling = self._terms.summary.scaling
        gram = self._standardised_gram(rescale(summary, scaling))
        residual = np.column_stack([path, -np.ones(len(path))])
        squares = np.maximum(np.einsum("ij,ij->i", residual @ gram, residual), 0)
        growth = scaling.residual_exponent - summary.scaling.residual_exponent
        in_its_units: Floats = np.ldexp(squares, 2 * growth)
        return in_its_units

    def user_coefficients(self, path: Floats) -> Floats:
        """Return each row as the coefficients of all the written terms, in the user's units."""
        working = path * self._slope_scale
        if self._terms.first_slope:
            mean = self._terms.moments.mean
            working = np.column_stack([mean[-1] - working @ mean[1:-1], working])
        return self._terms.equations.basis.user_coefficients(DoubleDouble.of(working))

    def strongest_lasso(self) -> float:
        """Return the least lasso that makes every slope 0."""
        needed = np.abs(self._xty) * reciprocal_or_zero(self._penalty_scale)
        return float(needed.max(initial=0)) / self._target_scale

    def halving_ridges(self) -> Floats:
        """Return, for each penalised term, the ridge that would halve it if it stood alone."""
        ridges: Floats = self._penalty_scale[self._penalty_scale > 0] ** -2
        return ridges

    @cached_property
    def _eigensystem(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._correlations)
        return values, vectors

    def _standardised_gram(self, summary: Summary) -> Floats:
        gram = summary.gram.values
        working = self._terms.equations.basis.working_from_summary(gram).sandwich(gram)
        first = self._terms.first_slope
        return self._standardise.sandwich(working).hi[0, first:, first:]
