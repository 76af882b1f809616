"""The cost as a function of the coefficients, and its exact optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.descent.quadratic import ALWAYS_PRECISE_TERMS, Quadratic
from kaiki.errors import DataError
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Mask, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis
from kaiki.solve.solution import Solution
from kaiki.solve.standardise import moments_from_sums, standardising_change
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.rescale import rescale
from kaiki.summary.summary import Summary

# A run has reached the optimum when its cost is within this share of the minimum.
NEAR = 1e-3
_NEAR_PERFECT = 1e-6  # or, where the fit is perfect, within this share of the target's variance
_PERFECT = 1e-20  # of that variance: a smaller minimum is mere rounding
_NEGLIGIBLE = 1e-9  # of the excess that counts as near
# Floats lose about half the digits of the greatest variance inflation, which is harmless below
# this. They take a tenth of the time of double-double.
_MILD_INFLATION = 1e4


class Products(NamedTuple):
    """Weighted sums of products, for p columns and then the target, in scaled units."""

    own: DoubleDouble  # (1, p + 1, p + 1): with one another
    cross: DoubleDouble  # (1, p + 1, r + 1): with the exact solution's working features

    def transform(self, change: BasisChange) -> Products:
        return Products(change.sandwich(self.own), change.apply(self.cross))

    def plus(self, other: Products | None) -> Products:
        if other is None:
            return self
        return Products(self.own + other.own, self.cross + other.cross)


class Coefficients(NamedTuple):
    """A point with all its digits, in a basis that has every term. It is in scaled units."""

    basis: Basis
    values: DoubleDouble  # (1, terms)


@dataclass(frozen=True)
class Surface:
    """One table's cost on the columns as given, standardised, and in the working basis.

    The exact solution serves to measure and explain a run. No step is taken from it.
    """

    summary: Summary
    exact: Solution

    @staticmethod
    def of(summary: Summary, exact: Solution) -> Surface:
        """From a summary at any scaling. It is brought to the solution's own."""
        return Surface(rescale(summary, exact.basis.scaling), exact)

    def require_terms(self) -> None:
        if not self.kept.any():
            raise DataError(
                "Every term is 0 on every row, so the cost is flat and there is nothing to descend."
            )

    @property
    def features(self) -> list[Feature]:
        """All of the model's, aliased or not."""
        return self.summary.layout.terms

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.summary.design.names(self.features))

    @property
    def kept(self) -> Mask:
        return self.exact.basis.kept

    @cached_property
    def basis(self) -> Basis:
        """The features as written."""
        features = [*self.features, self.summary.design.target]
        return replace(self.exact.basis, features=features, centred=[()] * len(features))

    @property
    def weight(self) -> float:
        """The sum of the weights: the number of rows, if there are none."""
        return float(np.ldexp(self.scaled_weight, 2 * self.summary.scaling.weight_exponent))

    @property
    def scaled_weight(self) -> float:
        return float(self.summary.gram.total_weight[0])

    @property
    def unit(self) -> float:
        """What turns the target from scaled units into the user's."""
        return math.ldexp(1.0, int(self.summary.scaling.exponent[-1]))

    @cached_property
    def target_spread(self) -> float:
        """The target's standard deviation, or for a constant one its size."""
        (mean,), (spread,) = self.summary.moments
        return abs(float(spread[-1] or mean[-1] or 1.0))

    # The optimum.

    @cached_property
    def optimum(self) -> Floats:
        optimum = np.zeros(len(self.features))
        optimum[self.kept] = self.exact.coef[0]
        return optimum

    @property
    def least(self) -> float:
        """The minimum of the mean cost."""
        penalised_rss = float(self.exact.rss[0]) + self._penalty(self.exact.working[0])
        return penalised_rss * self.unit**2 / (2 * self.scaled_weight)

    @property
    def is_perfect(self) -> bool:
        return not self.least > _PERFECT * self.target_spread**2

    @property
    def near(self) -> float:
        """The excess that counts as having reached the optimum."""
        if self.is_perfect:
            return _NEAR_PERFECT * self.target_spread**2 / 2
        return NEAR * self.least

    def is_at_optimum(self, excess: float) -> bool:
        """Whether an excess is negligible."""
        return excess <= _NEGLIGIBLE * self.near

    # The cost on each kind of column.

    @cached_property
    def raw(self) -> Quadratic:
        return self.quadratic(self._written_penalised, self._sizes)

    @cached_property
    def scaled(self) -> Quadratic:
        mean, scale = self._written_standardising
        change = standardising_change(np.append(mean, 0), np.append(scale, 1))
        sizes = np.append(np.ones(len(mean)), self.unit)
        return self.quadratic(self._written_penalised.transform(change), sizes)

    @cached_property
    def working(self) -> Quadratic:
        gram = self._working_gram
        return self.quadratic(Products(gram, gram), np.full(gram.shape[-1], self.unit))

    def objective(self, scaled: bool) -> Quadratic:
        return self.scaled if scaled else self.raw

    def quadratic(self, products: Products, sizes: Floats) -> Quadratic:
        """`sizes` turns each column, and then the target, into the user's units."""
        gram = products.own.hi[0] * (sizes * sizes[:, None] / self.scaled_weight)
        root = self._whiten(products.cross[0, :, :-1].mT) * sizes / math.sqrt(self.scaled_weight)
        return Quadratic(
            hessian=gram[:-1, :-1].copy(),
            correlations=gram[:-1, -1].copy(),
            root=root[:, :-1],
            goal=root[:, -1],
        )

    def products(self, basis: Basis) -> Products:
        """Return the products of a basis that has every term, without any ridge."""
        gram = self.summary.gram.values
        change = basis.working_from_summary(gram)
        half = change.apply(gram).mT
        return Products(change.apply(half), self._working_from_summary.apply(half).mT)

    def ridge_products(self, *, as_written: bool) -> Products | None:
        """Return what a ridge adds, for terms that are as written or centred as the exact ones."""
        if self.exact.shrinkage is None:
            return None
        identity = np.eye(len(self.features) + 1)
        working = DoubleDouble.of(identity[None, np.append(self.kept, True)])
        if as_written:
            working = self.exact.basis.from_written(working).apply(working)
        cross = working.mT * DoubleDouble.of(self.exact.shrinkage)
        return Products(cross @ working, cross)

    def find_standardising(self, products: Products) -> tuple[Floats, Floats]:
        """Return what to subtract from each column, and what then to multiply it by.

        Without an intercept nothing is subtracted. A column that never varies becomes 0.
        """
        gram = products.own[0]
        positions = np.arange(len(self.features))
        is_centred = (positions > 0) & self.summary.design.intercept
        mean, spread = moments_from_sums(
            sums=gram[0, :-1] * is_centred.astype(np.float64),
            squares=gram[positions, positions],
            weight=self.summary.gram.values[0, 0, 0],
        )
        return mean, reciprocal_or_zero(spread)

    # From one kind of coefficient to another.

    def standardising(self) -> tuple[Floats, Floats]:
        """Return `find_standardising` for the written terms, in the user's units."""
        mean, scale = self._written_standardising
        return mean * self._sizes[:-1], scale / self._sizes[:-1]

    def from_scaled(self, theta: Floats) -> Floats:
        mean, scale = self.standardising()
        result = theta * scale
        result[..., 0] -= result @ mean
        return result

    def to_scaled(self, theta: Floats) -> Floats:
        mean, scale = self.standardising()
        result: Floats = np.divide(theta, scale, out=np.zeros(len(theta)), where=scale > 0)
        result[0] += theta @ mean
        return result

    def to_working(self, theta: Floats, objective: Quadratic | None = None) -> Floats:
        """Return the working coefficients that predict as θ does, by default on the raw columns."""
        gap = (objective or self.raw).gap(theta) * math.sqrt(self.scaled_weight) / self.unit
        working: Floats = self.exact.working[0] + gap @ self.exact.inverse_cholesky[0]
        return working

    def solution(
        self, theta: Floats, working: Floats, excess: float, precise: Coefficients | None = None
    ) -> Solution:
        """Return the end of a run as a solution. `precise` is θ with more digits, if known."""
        exact = self.exact
        added_rss = excess * 2 * self.scaled_weight / self.unit**2
        added_rss += self._penalty(exact.working[0]) - self._penalty(working)
        has_arrived = excess <= self.near
        if self.is_perfect:
            # Short of a perfect fit, the residuals are the run's own and say nothing about noise.
            has_arrived = self.is_at_optimum(excess)
            if has_arrived:
                added_rss = 0.0
        reached = replace(
            exact,
            coef=theta[None, self.kept],
            working=working[None],
            remainder=None,
            rss=exact.rss + added_rss,
            explained=exact.explained - added_rss,
            is_optimum=bool(exact.is_optimum and has_arrived),
            gap=working - exact.working,
        )
        if theta[~self.kept].any():
            return self._with_aliased_terms(reached, theta, precise)
        return reached

    def without_aliased_terms(self, theta: Floats) -> Solution:
        """Return coefficients of the other terms alone that fit the rows as θ does."""
        working = self.to_working(theta)[None]
        coef = self.exact.basis.user_coefficients(DoubleDouble.of(working))
        return replace(self.exact, coef=coef[:, self.kept], working=working, remainder=None)

    def _with_aliased_terms(
        self, reached: Solution, theta: Floats, precise: Coefficients | None
    ) -> Solution:
        """Every term keeps its coefficient. The rows leave those open, so nothing is inferred."""
        if precise is None:
            values = np.ldexp(theta, -self.basis.unit_exponents)
            precise = Coefficients(self.basis, DoubleDouble.of(values[None]))
        size = len(theta)
        return replace(
            reached,
            basis=precise.basis,
            coef=theta[None],
            working=precise.values.hi,
            remainder=precise.values.lo,
            inverse_cholesky=np.zeros((1, size, size)),
            unit_stderr=np.zeros((1, size)),
            is_optimum=False,
            shrinkage=None,
            gap=np.zeros((1, size)),
        )

    def _penalty(self, working: Floats) -> float:
        shrinkage = self.exact.shrinkage
        return 0.0 if shrinkage is None else float(shrinkage[:-1] @ working**2)

    @cached_property
    def _sizes(self) -> Floats:
        return np.ldexp(1.0, self.summary.scaling.feature_exponents(self.basis.features))

    @cached_property
    def _working_from_summary(self) -> BasisChange:
        return self.exact.basis.working_from_summary(self.summary.gram.values)

    @cached_property
    def _working_gram(self) -> DoubleDouble:
        gram: DoubleDouble = self._working_from_summary.sandwich(self.summary.gram.values)
        return gram if self.exact.shrinkage is None else gram + np.diag(self.exact.shrinkage)

    @cached_property
    def _written(self) -> Products:
        return self.products(self.basis)

    @cached_property
    def _written_penalised(self) -> Products:
        return self._written.plus(self.ridge_products(as_written=True))

    @cached_property
    def _written_standardising(self) -> tuple[Floats, Floats]:
        return self.find_standardising(self._written)

    def _whiten(self, cross: DoubleDouble) -> Floats:
        """Turn products with the working features into coordinates on orthonormal axes."""
        whitening: Floats = self.exact.inverse_cholesky[0]
        if len(whitening) > ALWAYS_PRECISE_TERMS:
            squares = self._working_gram.hi[0].diagonal()[:-1]
            inflation = np.vecdot(whitening.T, whitening.T) * squares
            if inflation.max() < _MILD_INFLATION:
                return whitening @ cross.hi
        return (DoubleDouble.of(whitening) @ cross).hi
