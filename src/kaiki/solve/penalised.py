"""Ridge and lasso: J = (weighted mean squared residual)/2 + ridge·‖b‖²/2 + lasso·‖b‖₁."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.errors import PrecisionError
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble, extended
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import eliminate
from kaiki.solve.exact import filled_terms, in_floats, input_noise, posed
from kaiki.solve.lasso import JITTER, SLACK, lasso_path, too_weak
from kaiki.solve.scaling import Moments, affine
from kaiki.solve.solution import Problem, Promise, Solution, solutions, spreads, too_collinear
from kaiki.summary.expansion import Expansion
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, degree
from kaiki.summary.summary import Summary


class Penalty(NamedTuple):
    ridge: float = 0.0
    lasso: float = 0.0
    standardize: bool = True

    @property
    def applies(self) -> bool:
        return self.ridge > 0 or self.lasso > 0


def penalised_basis(
    layout: Layout, frame: Frame, terms: Sequence[Feature], standardize: bool
) -> Basis:
    """Only an intercept, being free, can absorb a centre."""
    target, intercept = layout.design.target, layout.design.intercept
    if standardize and intercept:
        return Basis.of(layout, frame, terms, whole=True)
    return Basis(layout, frame, [*terms, target], [*[()] * len(terms), target.powers * intercept])


@dataclass(frozen=True)
class Penalised:
    """A table's terms as they are penalised: b is each one's coefficient times its `size`, in the frame's units."""

    summary: Summary
    problem: Problem
    moments: Moments  # of the terms and the target
    size: Floats

    @staticmethod
    def of(summary: Summary, standardize: bool) -> Penalised:
        """Powers and products are those of the columns less their means, wherever the lower terms allow that."""
        design = summary.layout.design
        (mean,), (spread,) = summary.moments()
        if standardize and any(degree(powers) + len(among) > 1 for powers, among in design.terms):
            summary = summary.recentred(mean)
        flat = (
            set(np.flatnonzero(spread <= input_noise(summary)[0]).tolist())
            if design.intercept
            else set()
        )
        terms = [
            f
            for f in filled_terms(summary)
            if f.cell or not f.powers or {v for v, _ in f.powers} - flat
        ]
        while True:
            basis = penalised_basis(summary.layout, summary.frame, terms, standardize)
            problem, diagonal = posed(summary, basis), np.arange(len(basis.features))
            sums = basis.from_summary(summary.products).apply(summary.products[:, :, :1])[0, :, 0]
            moments = Moments.of(
                sums, problem.products[0, diagonal, diagonal], summary.products[0, 0, 0]
            )
            # A term that never varies repeats the intercept. With no intercept the first serves as one, unless it is 0.
            constant = (moments.spread == 0) & (moments.mean != 0)
            alive = (moments.spread > 0) | (
                constant & ((constant.cumsum() == 1) | (not (standardize or design.intercept)))
            )
            if alive[:-1].all():
                break
            terms = [term for term, keep in zip(terms, alive, strict=False) if keep]
        size = (
            moments.spread[:-1] if standardize else np.ldexp(1.0, -summary.frame.exponents(terms))
        )
        return Penalised(
            summary, problem, moments, np.where((diagonal[:-1] == 0) & design.intercept, 0.0, size)
        )

    def shrinkage(self, ridge: float) -> Floats:
        """What the ridge adds to the diagonal of the products, the target's included."""
        return np.append(ridge * self._weight * self.size**2, 0.0)

    def path(self, ridge: float, lassos: Sequence[float]) -> Floats:
        """In floats, for each lasso from strong to weak: the coefficients of the standardised terms."""
        square, size = self._square, self.size[self._first :] * self._scale[self._first : -1]
        pull = square[:-1, -1]
        if not any(lassos) and np.allclose(size, 1):  # then one decomposition serves every ridge
            values, vectors = self._axes
            return np.array([vectors @ (pull @ vectors / (np.maximum(values, 0) + ridge + JITTER))])
        curvature = square[:-1, :-1] + np.diag(ridge * size**2)
        even = curvature.diagonal() ** -0.5
        if not any(lassos):
            balanced = curvature * even * even[:, None] + JITTER * np.eye(len(pull))
            return np.array([np.linalg.solve(balanced, pull * even) * even])
        thresholds = (lasso * self._target_scale * size * even for lasso in lassos)
        return np.array(
            [
                row * even
                for row in lasso_path(curvature * even * even[:, None], pull * even, thresholds)
            ]
        )

    def squared_errors(self, path: Floats, summary: Summary) -> Floats:
        """The weighted sum of squared residuals of each row of a path, on a summary's rows and in its units."""
        square = self._standardised(summary.moved(self.summary.frame))
        residual = np.column_stack([path, -np.ones(len(path))])
        squares = np.maximum(np.einsum("ij,ij->i", residual @ square, residual), 0)
        in_frame: Floats = np.ldexp(
            squares, 2 * (self.summary.frame.exponent[-1] - summary.frame.exponent[-1])
        )
        return in_frame

    def coefficients(self, path: Floats) -> Floats:
        """The rows of a path as coefficients of the terms as written."""
        slopes = path * self._scale[self._first : -1]
        if self._first:
            slopes = np.column_stack(
                [self.moments.mean[-1] - slopes @ self.moments.mean[1:-1], slopes]
            )
        return self.problem.basis.user_coefficients(extended(slopes))

    def strongest_lasso(self) -> float:
        """The least lasso that makes every slope 0."""
        size = self.size[self._first :] * self._scale[self._first : -1]
        return (
            float((np.abs(self._square[:-1, -1]) * reciprocal_or_zero(size)).max(initial=0))
            / self._target_scale
        )

    def curvatures(self) -> Floats:
        """Along each penalised coefficient. A ridge of that size would halve it, were it alone."""
        return (self.size * self._scale[:-1])[self.size > 0] ** -2

    @np.errstate(all="ignore")
    def solve(self, penalty: Penalty, *, final: bool = True) -> Solution:
        """To the exact solver's promise. For a lasso, `path` finds which terms are 0, and the rest are then solved."""
        basis, plain, error = self.problem.basis, self.problem.products[0], self.problem.error
        count, shrinkage = len(self.size), self.shrinkage(penalty.ridge)
        products, active, push = (
            plain + np.diag(shrinkage),
            np.ones(count + 1, dtype=bool),
            np.zeros(count + 1),
        )
        if penalty.lasso:
            signs = np.sign(self.path(penalty.ridge, [penalty.lasso])[0])
            threshold = np.append(
                penalty.lasso * self._target_scale * self._weight * self.size, 0.0
            )
            active[self._first : -1], push[self._first : -1] = (
                signs != 0,
                signs * threshold[self._first : -1],
            )
            edge = np.zeros((count + 1, count + 1))
            edge[-1] = edge[:, -1] = push
            coupled = np.outer(active, active) | np.eye(count + 1, dtype=bool)
            products, error = (products - edge).scaled(coupled * 1.0), error * coupled
        solved = self._solved(Problem(basis, products[None], error), final)

        residual = extended(np.append(-solved.working, 1.0)[:, None])
        residual.lo[: len(solved.remainder), 0] = -solved.remainder
        left: DoubleDouble = plain @ residual
        if penalty.lasso:
            reach = 100 * SLACK * np.sqrt(plain.hi.diagonal() * plain.hi[-1, -1])
            if (push[:-1] * solved.working < 0).any() or (
                np.abs(left.hi[:, 0]) > threshold + reach
            )[~active].any():
                raise too_weak()
        squares = max(float((residual.mT @ left).hi[0, 0]), 0.0)
        # The effective number of parameters is the trace of the hat matrix (Zou, Hastie and Tibshirani, 2007).
        kept = 1 - shrinkage[:-1] * np.einsum("ij,ij->j", solved.whitening, solved.whitening)
        explained = float(spreads(self.summary, basis)[0, -1]) ** 2 - squares
        return replace(
            solved,
            residual=squares,
            explained=explained,
            parameters=float(kept[active[:-1]].sum()),
            optimal=False,
        )

    def _solved(self, problem: Problem, final: bool) -> Solution:
        with suppress(PrecisionError):
            if (
                solved := in_floats(self.summary, problem, Promise(penalised=True, margin=100))
            ) is not None:
                return solved
        elimination = eliminate(problem.products, problem.error)
        if elimination.aliased.any():
            raise too_collinear(problem.basis, int(elimination.aliased.argmax()))
        return solutions(
            self.summary, problem, elimination, Promise(penalised=True, final=final)
        ).only()

    @property
    def _first(self) -> int:
        """The first slope."""
        return int(self.summary.layout.design.intercept)

    @property
    def _weight(self) -> float:
        return float(self.summary.products.hi[0, 0, 0])

    @property
    def _target_scale(self) -> float:
        return float(self.summary.frame.scale[-1])

    @cached_property
    def _scale(self) -> Floats:
        mean, spread = self.moments
        return np.append(
            reciprocal_or_zero(spread if self._first else np.hypot(mean, spread))[:-1], 1.0
        )

    @cached_property
    def _to_standard(self) -> Expansion:
        return affine(self.moments.mean * self._first, self._scale)

    @cached_property
    def _square(self) -> Floats:
        return self._standardised(self.summary) / self._weight

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._square[:-1, :-1])
        return values, vectors

    def _standardised(self, summary: Summary) -> Floats:
        """The products of the centred, scaled terms and the centred target."""
        products = self.problem.basis.from_summary(summary.products).sandwich(summary.products)
        square: Floats = self._to_standard.sandwich(products).hi[0, self._first :, self._first :]
        return square
