"""The cost as a function of the coefficients. It is a bowl, and the summary gives its shape."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.descent.bowl import FEW_TERMS, Bowl
from kaiki.errors import UsageError, counted, listed
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis
from kaiki.solve.solution import Solution
from kaiki.solve.standardise import moments_from_sums, standardising_change
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.summary import Summary

# A run has reached the optimum when its cost is within this share of the least. Where the fit is perfect or nearly
# so, within the second share of the target's variance will do.
NEAR, NEAR_PERFECT = 1e-3, 1e-6


@dataclass(frozen=True)
class Surface:
    """One table's cost in three coordinates: the columns as given, standardised, and the working basis.

    The exact solution serves to measure and explain a run. No step is taken from it.
    """

    summary: Summary
    exact: Solution

    @property
    def shrinkage(self) -> Floats | None:
        return self.exact.shrinkage

    @property
    def features(self) -> list[Feature]:
        """All of the model's, aliased or not."""
        return self.summary.layout.terms

    @cached_property
    def basis(self) -> Basis:
        """The features as written."""
        every = [*self.features, self.summary.design.target]
        return replace(self.exact.basis, features=every, centred=[()] * len(every))

    @property
    def kept(self) -> np.typing.NDArray[np.bool_]:
        return self.exact.basis.kept

    @property
    def weight(self) -> float:
        """The sum of the weights: the number of rows, if there are none."""
        return float(np.ldexp(self._weight, 2 * self.summary.scaling.weight_exponent))

    @property
    def least(self) -> float:
        penalised_rss = float(self.exact.rss[0]) + self._penalty(self.exact.working[0])
        return penalised_rss * self._unit**2 / (2 * self._weight)

    @property
    def perfect(self) -> bool:
        """Whether the least cost is 0, or mere rounding."""
        return not self.least > 1e-20 * self._variance

    @property
    def near(self) -> float:
        """The excess that counts as having reached the optimum."""
        return NEAR_PERFECT * self._variance / 2 if self.perfect else NEAR * self.least

    def at_optimum(self, excess: float) -> bool:
        """Whether an excess is too small to speak of."""
        return excess <= 1e-9 * self.near

    @cached_property
    def optimum(self) -> Floats:
        optimum = np.zeros(len(self.features))
        optimum[self.kept] = self.exact.coef[0]
        return optimum

    def start(self, given: Any, scaled: bool = False) -> Floats:
        """A user's first θ, which by default is zero, on the columns as given or standardised."""
        values = np.array(given or [0.0], np.float64)
        if len(values) not in (1, len(self.features)):
            terms = listed(self.summary.design.names(self.features))
            raise UsageError(
                f"start has {counted(len(values), 'number')}, but there is one for each term: {terms}."
            )
        theta = np.broadcast_to(values, len(self.features)).copy()
        return self.to_scaled(theta) if scaled else theta

    # The columns as given, and standardised.

    @cached_property
    def raw(self) -> Bowl:
        return self._bowl(*self._raw_products, self._sizes, self._raw_penalty)

    @cached_property
    def scaled(self) -> Bowl:
        mean, scale = self._standardising
        expansion = standardising_change(np.append(mean, 0), np.append(scale, 1))
        (products, cross), ridge = self._raw_products, self._raw_penalty
        penalty = ridge and (expansion.sandwich(ridge[0]), expansion.apply(ridge[1]))
        sizes = np.append(np.ones(len(mean)), self._unit)
        return self._bowl(expansion.sandwich(products), expansion.apply(cross), sizes, penalty)

    def bowl(self, scaled: bool) -> Bowl:
        return self.scaled if scaled else self.raw

    def standardising(self) -> tuple[Floats, Floats]:
        """What is subtracted from each column, and what it is then multiplied by, in the user's units."""
        mean, scale = self._standardising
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

    # The working basis, in which default runs move.

    @cached_property
    def working_products(self) -> DoubleDouble:
        products: DoubleDouble = self._to_working.sandwich(self.summary.gram.values)
        return products if self.shrinkage is None else products + np.diag(self.shrinkage)

    @cached_property
    def working(self) -> Bowl:
        sizes = np.full(self.working_products.shape[-1], self._unit)
        return self._bowl(self.working_products, self.working_products, sizes, None)

    def working_start(self, given: Any) -> Floats:
        return (
            np.zeros(len(self.exact.coef[0]))
            if given is None
            else self.to_working(self.start(given))
        )

    def to_working(self, theta: Floats) -> Floats:
        """The working coefficients that predict as `theta` does on the columns as given."""
        gap = (self.raw.root @ theta - self.raw.goal) * math.sqrt(self._weight) / self._unit
        working: Floats = self.exact.working[0] + gap @ self.exact.inverse_cholesky[0]
        return working

    def solution(self, theta: Floats, working: Floats, excess: float) -> Solution:
        """The end point of a run as a solution. What aliased terms hold passes to the terms that determine them."""
        if theta[~self.kept].any():
            theta = self.exact.basis.user_coefficients(DoubleDouble.of(working[None]))[0]
        more = (
            excess * 2 * self._weight / self._unit**2
            + self._penalty(self.exact.working[0])
            - self._penalty(working)
        )
        residual, explained = self.exact.rss[0] + more, self.exact.explained[0] - more
        if self.perfect and self.at_optimum(excess):
            residual, explained = self.exact.rss[0], self.exact.explained[0]
        # Short of a perfect fit, the residuals are the run's own shortfall, and say nothing about any noise.
        arrived = self.at_optimum(excess) if self.perfect else excess <= self.near
        coef, optimal = theta[self.kept], self.exact.is_optimum and arrived
        return replace(
            self.exact,
            coef=coef[None],
            working=working[None],
            remainder=None,
            rss=np.array([residual]),
            explained=np.array([explained]),
            is_optimum=bool(optimal),
            gap=working - self.exact.working,
        )

    def _penalty(self, working: Floats) -> float:
        return 0.0 if self.shrinkage is None else float(self.shrinkage[:-1] @ working**2)

    @property
    def _weight(self) -> float:
        return float(self.summary.gram.values.hi[0, 0, 0])

    @cached_property
    def _variance(self) -> float:
        """The target's, or for a constant one its square."""
        (mean,), (spread,) = self.summary.moments
        return float(spread[-1] or mean[-1] or 1.0) ** 2

    @property
    def _unit(self) -> float:
        return math.ldexp(1.0, int(self.summary.scaling.exponent[-1]))

    @cached_property
    def _sizes(self) -> Floats:
        return np.ldexp(1.0, self.summary.scaling.feature_exponents(self.basis.features))

    @cached_property
    def _to_working(self) -> BasisChange:
        return self.exact.basis.working_from_summary(self.summary.gram.values)

    @cached_property
    def _raw_products(self) -> tuple[DoubleDouble, DoubleDouble]:
        """Of the features as written: with one another, and with the working features."""
        expansion = self.basis.working_from_summary(self.summary.gram.values)
        half = expansion.apply(self.summary.gram.values).mT
        return expansion.apply(half), self._to_working.apply(half).mT

    @cached_property
    def _raw_penalty(self) -> tuple[DoubleDouble, DoubleDouble] | None:
        """What a ridge adds to each of the raw products."""
        if self.shrinkage is None:
            return None
        picked = DoubleDouble.of(np.eye(len(self.features) + 1)[None, np.append(self.kept, True)])
        working = self.exact.basis.from_written(picked).apply(picked)
        cross = working.mT * DoubleDouble.of(self.shrinkage)
        return cross @ working, cross

    @cached_property
    def _standardising(self) -> tuple[Floats, Floats]:
        """Without an intercept nothing is centred. A column that never varies becomes 0."""
        products, diagonal = self._raw_products[0][0], np.arange(len(self.features))
        centred = DoubleDouble.of((diagonal > 0) * float(self.summary.design.intercept))
        mean, spread = moments_from_sums(
            products[0, :-1] * centred,
            products[diagonal, diagonal],
            self.summary.gram.values[0, 0, 0],
        )
        return mean, reciprocal_or_zero(spread)

    def _bowl(
        self,
        products: DoubleDouble,
        cross: DoubleDouble,
        sizes: Floats,
        ridge: tuple[DoubleDouble, DoubleDouble] | None,
    ) -> Bowl:
        """From the products of some columns and the target, their products with the working features, and units."""
        penalty, units = None, sizes * sizes[:, None] / self._weight
        if ridge is not None:
            products, cross, penalty = (
                products + ridge[0],
                cross + ridge[1],
                (ridge[0].hi[0] * units)[:-1, :-1],
            )
        square = products.hi[0] * units
        root = self._whitened(cross[0, :, :-1].mT) * sizes / math.sqrt(self._weight)
        return Bowl(
            square[:-1, :-1].copy(), square[:-1, -1].copy(), root[:, :-1], root[:, -1], penalty
        )

    def _whitened(self, cross: DoubleDouble) -> Floats:
        """Floats lose about half the digits of the greatest variance inflation, at a tenth of double-double's time."""
        whitening: Floats = self.exact.inverse_cholesky[0]
        if len(whitening) > FEW_TERMS:
            inflation = (
                np.vecdot(whitening.T, whitening.T) * self.working_products.hi[0].diagonal()[:-1]
            )
            if inflation.max() < 1e4:
                return whitening @ cross.hi
        return (DoubleDouble.of(whitening) @ cross).hi
