"""The cost as a function of the coefficients. It is a bowl, and the summary gives its shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.errors import UsageError, counted, listed
from kaiki.formula.design import Feature
from kaiki.solve.basis import Basis
from kaiki.solve.penalised import Penalised, Penalty
from kaiki.solve.scaling import Moments, affine, inverse
from kaiki.solve.solution import Solution
from kaiki.summary.expansion import Expansion
from kaiki.summary.extended import Extended, Floats, extended
from kaiki.summary.summary import Summary

# A run has reached the optimum when its cost is within this share of the least. Where the fit is perfect or nearly
# so, within the second share of the target's variance will do.
NEAR, NEAR_PERFECT = 1e-3, 1e-6


@dataclass(frozen=True)
class Bowl:
    """The mean cost over some columns: its gradient is Hθ - b, and it exceeds its least by |Fθ - e|²/2.

    F and e are the columns and the target on orthonormal axes. They give the cost without the cancellation of
    θ'Hθ - 2b'θ + y'y.
    """

    curvature: Floats  # H
    pull: Floats  # b
    root: Floats  # F
    goal: Floats  # e
    penalty: Floats | None  # the part of H that is the ridge's

    def excess(self, theta: Floats) -> Floats:
        gap = theta @ self.root.T - self.goal
        half_square: Floats = 0.5 * np.einsum("...i,...i->...", gap, gap)
        return half_square

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        directions, singular, _ = np.linalg.svd(self.root, full_matrices=False)
        return directions, singular**2

    @property
    def steepest(self) -> float:
        return float(self._axes[1].max(initial=math.ulp(0)))

    @property
    def flattest(self) -> float:
        """Leaving aside aliased directions, along which nothing ever moves."""
        return max(float(self._axes[1].min(initial=self.steepest)), self.steepest * 1e-34)

    def rates(self, momentum: float = 0.0) -> tuple[float, float]:
        """The largest stable rate of batch descent, and the best: 2/λmax and 2/(λmin + λmax), times 1 + momentum."""
        limit = 2 * (1 + momentum) / self.steepest
        return limit, limit / (1 + max(self.flattest / self.steepest, 1e-12))

    def steps_to(self, excess: float, theta: Floats, rate: float) -> int | None:
        """How many plain steps bring the excess down that far. Each multiplies the gap along an axis by 1 - rate·λ."""
        directions, curvatures = self._axes
        gaps = 0.5 * ((self.root @ theta - self.goal) @ directions) ** 2
        shrink = np.log1p(-np.minimum(np.minimum(rate * curvatures, 2 - rate * curvatures), 1 - 1e-16))
        low, high = -1, 10**18
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if gaps @ np.exp(2.0 * middle * shrink) <= excess else (middle, high)
        return high if high < 10**18 else None


@dataclass(frozen=True)
class Surface:
    """One table's cost in three coordinates: the columns as given, standardised, and the working basis.

    The exact solution serves to measure and explain a run. No step is taken from it.
    """

    summary: Summary
    exact: Solution
    shrinkage: Floats | None = None  # what a ridge adds to the diagonal of the working features' products

    @staticmethod
    def of(summary: Summary, penalty: Penalty, least_squares: Callable[[Summary], Solution]) -> Surface:
        """With its minimum, which `least_squares` finds where there is no penalty."""
        if not penalty.applies:
            return Surface(summary, least_squares(summary))
        terms = Penalised.of(summary, penalty.standardize)
        return Surface(terms.summary, terms.solve(penalty), terms.shrinkage(penalty.ridge))

    @property
    def features(self) -> list[Feature]:
        """All of the model's, aliased or not."""
        return self.summary.layout.terms

    @cached_property
    def basis(self) -> Basis:
        """The features as written."""
        every = [*self.features, self.summary.layout.design.target]
        return Basis(self.summary.layout, self.summary.frame, every, [()] * len(every))

    @property
    def kept(self) -> np.typing.NDArray[np.bool_]:
        return self.exact.basis.kept

    @property
    def weight(self) -> float:
        """The sum of the weights: the number of rows, if there are none."""
        return float(np.ldexp(self._weight, 2 * self.summary.frame.weight_exponent))

    @property
    def least(self) -> float:
        return (self.exact.residual + self._penalty(self.exact.working)) * self._unit**2 / (2 * self._weight)

    @property
    def near(self) -> float:
        """The excess that counts as having reached the optimum."""
        (mean,), (spread,) = self.summary.moments()
        variance = float(spread[-1] or mean[-1] or 1.0) ** 2
        return NEAR * self.least if self.least > 1e-20 * variance else NEAR_PERFECT * variance / 2

    @cached_property
    def optimum(self) -> Floats:
        optimum = np.zeros(len(self.features))
        optimum[self.kept] = self.exact.coef
        return optimum

    def start(self, given: Any) -> Floats:
        """A user's first θ, which by default is zero."""
        values = np.array(given or [0.0], np.float64)
        if len(values) not in (1, len(self.features)):
            terms = listed(self.summary.layout.design.names(self.features))
            raise UsageError(f"start has {counted(len(values), 'number')}, but there is one for each term: {terms}.")
        return np.broadcast_to(values, len(self.features)).copy()

    # The columns as given, and standardised.

    @cached_property
    def raw(self) -> Bowl:
        return self._bowl(*self._raw_products, self._sizes, self._raw_penalty)

    @cached_property
    def scaled(self) -> Bowl:
        mean, scale = self._standardising
        expansion, (products, cross), ridge = (
            affine(np.append(mean, 0), np.append(scale, 1)),
            self._raw_products,
            self._raw_penalty,
        )
        penalty = ridge and (expansion.sandwich(ridge[0]), expansion.apply(ridge[1]))
        sizes = np.append(np.ones(len(mean)), self._unit)
        return self._bowl(expansion.sandwich(products), expansion.apply(cross), sizes, penalty)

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
    def working_products(self) -> Extended:
        products: Extended = self._to_working.sandwich(self.summary.products)
        return products if self.shrinkage is None else products + np.diag(self.shrinkage)

    @cached_property
    def working(self) -> Bowl:
        sizes = np.full(self.working_products.shape[-1], self._unit)
        return self._bowl(self.working_products, self.working_products, sizes, None)

    def to_working(self, theta: Floats) -> Floats:
        """The working coefficients that predict as `theta` does on the columns as given."""
        gap = (self.raw.root @ theta - self.raw.goal) * math.sqrt(self._weight) / self._unit
        return self.exact.working + gap @ self.exact.whitening

    def solution(self, theta: Floats, working: Floats, excess: float) -> Solution:
        """The end point of a run as a solution. What aliased terms hold passes to the terms that determine them."""
        if theta[~self.kept].any():
            theta = self.exact.basis.user_coefficients(extended(working[None]))[0]
        more = excess * 2 * self._weight / self._unit**2 + self._penalty(self.exact.working) - self._penalty(working)
        residual, explained = self.exact.residual + more, self.exact.explained - more
        if residual <= 1e-28 * explained:
            residual = 0.0
        coef, optimal = theta[self.kept], self.exact.optimal and excess <= self.near
        return replace(
            self.exact,
            coef=coef,
            working=working,
            residual=residual,
            explained=explained,
            optimal=optimal,
            gap=working - self.exact.working,
        )

    def _penalty(self, working: Floats) -> float:
        return 0.0 if self.shrinkage is None else float(self.shrinkage[:-1] @ working**2)

    @property
    def _weight(self) -> float:
        return float(self.summary.products.hi[0, 0, 0])

    @property
    def _unit(self) -> float:
        return math.ldexp(1.0, int(self.summary.frame.exponent[-1]))

    @cached_property
    def _sizes(self) -> Floats:
        return np.ldexp(1.0, self.summary.frame.exponents(self.basis.features))

    @cached_property
    def _to_working(self) -> Expansion:
        return self.exact.basis.from_summary(self.summary.products)

    @cached_property
    def _raw_products(self) -> tuple[Extended, Extended]:
        """Of the features as written: with one another, and with the working features."""
        expansion = self.basis.from_summary(self.summary.products)
        half = expansion.apply(self.summary.products).mT
        return expansion.apply(half), self._to_working.apply(half).mT

    @cached_property
    def _raw_penalty(self) -> tuple[Extended, Extended] | None:
        """What a ridge adds to each of the raw products."""
        if self.shrinkage is None:
            return None
        picked = extended(np.eye(len(self.features) + 1)[None, np.append(self.kept, True)])
        working = self.exact.basis.to_raw(picked, back=True).apply(picked)
        cross = working.mT * extended(self.shrinkage)
        return cross @ working, cross

    @cached_property
    def _standardising(self) -> tuple[Floats, Floats]:
        """Without an intercept nothing is centred. A column that never varies becomes 0."""
        products, diagonal = self._raw_products[0][0], np.arange(len(self.features))
        centred = extended((diagonal > 0) * float(self.summary.layout.design.intercept))
        mean, spread = Moments.of(
            products[0, :-1] * centred, products[diagonal, diagonal], self.summary.products[0, 0, 0]
        )
        return mean, inverse(spread)

    def _bowl(
        self, products: Extended, cross: Extended, sizes: Floats, ridge: tuple[Extended, Extended] | None
    ) -> Bowl:
        """From the products of some columns and the target, their products with the working features, and units."""
        penalty, units = None, sizes * sizes[:, None] / self._weight
        if ridge is not None:
            products, cross, penalty = products + ridge[0], cross + ridge[1], (ridge[0].hi[0] * units)[:-1, :-1]
        square = products.hi[0] * units
        root = (extended(self.exact.whitening) @ cross[0, :, :-1].mT).hi * sizes / math.sqrt(self._weight)
        return Bowl(square[:-1, :-1].copy(), square[:-1, -1].copy(), root[:, :-1], root[:, -1], penalty)
