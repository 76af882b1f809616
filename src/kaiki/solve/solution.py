"""A solver's answer, and how far rounding may have moved it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.errors import PrecisionError, quoted
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination
from kaiki.summary.extended import Floats, Reals, rounded
from kaiki.summary.summary import Summary

# The accuracy promise. A small table gets every digit of its coefficients; the rest holds for any table.
SMALL_ROWS, SMALL_TERMS = 10_000, 21
COEFFICIENT_TOLERANCE = 1e-10  # of the largest standardised coefficient, or of the target's spread
SIGMA_TOLERANCE = 1e-9  # of sigma, and of each standard error
SIGMA_FLOOR = 1e-14  # of the target's spread
# A sum of squares this far below those that cancel in it is at the rounding of the inputs themselves.
SHARP = 1e-26


@dataclass(frozen=True)
class Solution:
    """Coefficients for the features of a basis. Sums of squares are in the units of its frame."""

    basis: Basis
    coef: Floats  # of the features as written, in the user's units
    working: Floats  # of the working features
    whitening: Floats  # lower triangular; turns the working features into orthonormal ones
    unit_stderr: Floats  # the standard errors if the mean squared residual were 1
    residual: float
    explained: float  # about the mean, or about zero without an intercept
    parameters: float  # how many were fitted; under a penalty, the effective number
    optimal: bool = True  # whether it is the least-squares optimum, or so near it that standard errors hold
    gap: Floats | None = None  # after a descent: the working coefficients less the optimum's

    def coef_gap(self) -> Floats:
        """How far each coefficient is from the optimum's."""
        if self.gap is None:
            return np.zeros(len(self.coef))
        column = np.append(self.gap, 0)[None, :, None]
        gap: Floats = np.ldexp(self.basis.to_raw(column).apply(column)[0, :-1, 0], self.basis.units)
        return gap


class Problem(NamedTuple):
    """The cross-products of a basis's working features, and the bound on their error."""

    basis: Basis
    products: Reals
    error: Floats


class Promise(NamedTuple):
    every_digit: bool = False
    penalised: bool = False  # whether the products hold a penalty, so that the last pivot is more than the residuals
    margin: float = 1.0  # how many times tighter than promised the errors must be


def solution(summary: Summary, problem: Problem, elimination: Elimination, promise: Promise) -> Solution:
    """The least-squares solution, or a PrecisionError if its error bounds break the promise.

    With v the residual's coefficients and g a row of the inverse, an error E in the products moves that row's
    coefficient by g'Ev, its variance by g'Eg and the residual sum by v'Ev, to first order.
    """
    basis, products, error = problem
    residuals, pivots = rounded(elimination.residuals), rounded(elimination.pivots)
    raw = rounded(basis.to_raw(products).apply(elimination.residuals.mT[None]))[0]
    roots = np.sqrt(pivots[:-1])
    whitening, raw_whitening = residuals[:-1, :-1] / roots[:, None], raw[:-1, :-1] / roots
    inverse = raw_whitening @ whitening
    variance = np.einsum("ij,ij->i", raw_whitening, raw_whitening)
    variance_error = np.abs(np.einsum("ij,ij->i", inverse @ error[:-1, :-1], inverse))
    residual_error = abs(float(residuals[-1] @ error @ residuals[-1]))
    coef, coef_error = -raw[:-1, -1], np.sqrt(variance_error) * residual_error**0.5
    coef = np.where(np.abs(coef) <= coef_error, 0.0, coef)

    spread = spreads(summary, basis)
    largest = (np.abs(coef) * spread[:-1]).max(initial=spread[-1])
    sound = coef_error * spread[:-1] * promise.margin <= COEFFICIENT_TOLERANCE * largest
    sound &= variance_error * promise.margin <= SIGMA_TOLERANCE * variance
    if promise.every_digit:
        sound &= coef_error <= np.where(coef == 0, 1e-28 * spread[-1] * np.sqrt(variance), 2.0**-54 * np.abs(coef))
    if not sound.all():
        raise too_collinear(basis, int(np.argmin(pivots[:-1] / rounded(products).diagonal()[:-1])))
    saturated = len(coef) == summary.count[0] and not promise.penalised
    cancelled = float(residuals[-1] ** 2 @ rounded(products).diagonal())
    residual = 0.0 if saturated else _residual(float(pivots[-1]), residual_error, cancelled, spread[-1], promise)

    return Solution(
        basis,
        _in_user_units(basis, coef),
        -residuals[-1, :-1],
        whitening,
        np.ldexp(np.sqrt(variance), basis.units),
        residual,
        _explained(summary, problem, elimination),
        len(coef),
    )


def _residual(found: float, error: float, cancelled: float, spread: float, promise: Promise) -> float:
    """The residual sum of squares, which is 0 below its error. `cancelled` is the sum of squares of its parts."""
    residual = found if found > error else 0.0
    moved = error / residual**0.5 if residual else error**0.5
    allowed = max(SIGMA_TOLERANCE * residual**0.5 / promise.margin, SIGMA_FLOOR * spread)
    if residual + error <= SHARP * cancelled and not promise.every_digit:  # no finer summary could tell more
        allowed = SIGMA_TOLERANCE * spread
    if moved > allowed:
        raise PrecisionError(
            "The terms cancel one another so nearly that the residuals cannot be found to the promised accuracy. "
            "Use a lower degree, or leave out one of the terms that nearly repeat others."
        )
    return residual


def spreads(summary: Summary, basis: Basis) -> Floats:
    """The root sum of squares of each feature as written: about its mean, or about zero without an intercept."""
    products = summary.products.hi
    if summary.layout.design.intercept:
        products = products - products[:, :, :1] * (products[:, :1] / products[:, :1, :1])
        products[:, 0] = products[:, :, 0] = 0
    squares: Floats = basis.raw_from_summary(products).sandwich(products)[0].diagonal()
    return np.sqrt(np.abs(squares))


def _in_user_units(basis: Basis, coef: Floats) -> Floats:
    """Coefficients of the features as written, with the frame's powers of two taken out."""
    result: Floats = np.ldexp(coef, basis.units)
    lost = (coef != 0) & ~((np.abs(result) >= np.finfo(np.float64).tiny) & np.isfinite(result))
    if lost.any():
        name = basis.layout.design.feature_name(basis.features[int(lost.argmax())])
        raise PrecisionError(f"The coefficient of {quoted(name)} is outside the range of float64. Change its units.")
    return result


def too_collinear(basis: Basis, position: int) -> PrecisionError:
    name = quoted(basis.layout.design.feature_name(basis.features[position]))
    return PrecisionError(
        f"The other terms determine {name} almost exactly, so its coefficient cannot be found to the promised "
        "accuracy. Leave it out, or use a lower degree."
    )


def _explained(summary: Summary, problem: Problem, elimination: Elimination) -> float:
    """Added up term by term, because the total less the residual would lose the digits of a small R²."""
    effects = rounded(elimination.residuals[:-1] @ problem.products[:, -1:])[:, 0]
    squares = effects**2 / rounded(elimination.pivots)[:-1]
    if summary.layout.design.intercept:
        return float(squares[1:].sum())
    centre = problem.basis.target_centre * summary.frame.scale[-1]
    weight, shifted_sum = summary.products.hi[0, 0, [0, len(summary.frame.exponent)]]
    return float(squares.sum() + centre * (2 * shifted_sum + centre * weight))
