"""A solver's answer, and how far rounding may have moved it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.errors import PrecisionError, quoted
from kaiki.numerics.arrays import Floats, Ints, Mask, diagonal
from kaiki.numerics.double_double import Reals, like, rounded
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination
from kaiki.summary.summary import Summary

# The accuracy promise. A small table gets every digit of its coefficients; the rest holds for any table.
SMALL_ROWS, SMALL_TERMS = 10_000, 21
COEFFICIENT_TOLERANCE = 1e-10  # of the largest standardised coefficient, or of the target's spread
SIGMA_TOLERANCE = 1e-9  # of sigma, and of each standard error
SIGMA_FLOOR = 1e-14  # of the target's spread
# Where no finer sums can be had, an error of this share of a standard error is accepted, and reported.
NEGLIGIBLE = 0.01
# A coefficient within this many standard errors of 0 may vanish as rows are added.
_CHANCE = 5.0
_CANCELLING = (
    1e8  # past this ratio of the terms' squares to the target's, predictions lose 4 digits
)
_TINY = np.finfo(np.float64).tiny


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
    parameters: (
        float  # how many were fitted; under a penalty, the effective number; with no summary, NaN
    )
    optimal: bool = (
        True  # whether it is the least-squares optimum, or so near it that standard errors hold
    )
    gap: Floats | None = None  # after a descent: the working coefficients less the optimum's
    slopes: Floats = field(
        default_factory=lambda: np.empty(0)
    )  # of the design's block, in the user's units
    # What rounding took from `working`. It is empty unless uncentred features cancel, so that it matters.
    remainder: Floats = field(default_factory=lambda: np.empty(0))
    digits: float = math.inf  # how many hold, if they are fewer than promised
    sigma_bound: float = 0.0  # in the user's units, if the residuals are too small to measure

    @cached_property
    def equation(self) -> tuple[Basis, Floats]:
        """The features and coefficients that predict."""
        basis, coefficients = self.basis.for_predicting(self.working[None], self.remainder[None])
        return basis, coefficients[0]

    def coef_gap(self) -> Floats:
        """How far each coefficient is from the optimum's."""
        if self.gap is None:
            return np.zeros(len(self.coef))
        column = np.append(self.gap, 0)[None, :, None]
        gap: Floats = np.ldexp(self.basis.to_raw(column).apply(column)[0, :-1, 0], self.basis.units)
        return gap


class Problem(NamedTuple):
    """For each key: the cross-products of a basis's working features, and the bound on their error."""

    basis: Basis
    products: Reals
    error: Floats


class Promise(NamedTuple):
    every_digit: bool = False
    penalised: bool = False  # whether the products hold a penalty, so that the last pivot is more than the residuals
    margin: float = 1.0  # how many times tighter than promised the errors must be
    lasting: bool = False  # whether it must hold after more rows are added, too
    final: bool = False  # whether no finer sums can be had, so that a negligible error will do


class Solutions(NamedTuple):
    """One solution for each key, with the fields of `Solution`, and the ways in which one may break the promise."""

    basis: Basis
    coef: Floats
    working: Floats
    remainder: Floats
    whitening: Floats
    unit_stderr: Floats
    residual: Floats
    explained: Floats
    collinear: Ints  # the feature that the others nearly determine, or -1
    cancelled: Mask  # whether the residuals are lost in rounding
    beyond: Mask  # by key and feature: whether the coefficient is outside the range of float64
    digits: Floats
    sigma_bound: Floats

    @staticmethod
    def of(one: Solution) -> Solutions:
        """The reverse of `only`."""
        unit_stderr = one.unit_stderr if one.optimal else np.nan * one.unit_stderr
        arrays = (
            one.coef[None],
            one.working[None],
            one.remainder[None],
            one.whitening[None],
            unit_stderr[None],
        )
        faults = np.array([-1]), np.zeros(1, bool), np.zeros((1, 1), bool)
        shortfall = np.array([one.digits]), np.array([one.sigma_bound])
        return Solutions(
            one.basis,
            *arrays,
            np.array([one.residual]),
            np.array([one.explained]),
            *faults,
            *shortfall,
        )

    @property
    def sound(self) -> Mask:
        sound: Mask = (self.collinear < 0) & ~self.cancelled & ~self.beyond.any(axis=1)
        return sound

    def only(self) -> Solution:
        """The one key's solution, or a PrecisionError."""
        if self.collinear[0] >= 0:
            raise too_collinear(self.basis, int(self.collinear[0]))
        if self.cancelled[0]:
            raise PrecisionError(
                "The terms cancel one another so nearly that the residuals cannot be found to the promised accuracy. "
                "Use a lower degree, or leave out one of the terms that nearly repeat others."
            )
        if self.beyond.any():
            name = self.basis.layout.design.feature_name(
                self.basis.features[int(self.beyond.argmax())]
            )
            raise PrecisionError(
                f"The coefficient of {quoted(name)} is outside the range of float64. Change its units."
            )
        arrays = self.coef[0], self.working[0], self.whitening[0], self.unit_stderr[0]
        sums = float(self.residual[0]), float(self.explained[0])
        return Solution(
            self.basis,
            *arrays,
            *sums,
            self.coef.shape[1],
            remainder=self.remainder[0],
            digits=float(self.digits[0]),
            sigma_bound=float(self.sigma_bound[0]),
        )


def solutions(
    summary: Summary, problem: Problem, elimination: Elimination, promise: Promise
) -> Solutions:
    """The least-squares solutions, judged by their error bounds.

    With v the residual's coefficients and g a row of the inverse, an error E in the products moves that row's
    coefficient by g'Ev, its variance by g'Eg and the residual sum by v'Ev, to first order.
    """
    basis, products, error = problem
    residuals, pivots, squares = (
        rounded(elimination.residuals),
        rounded(elimination.pivots),
        diagonal(rounded(products)),
    )
    raw = rounded(basis.to_raw(products).apply(elimination.residuals.mT))
    roots, last = np.sqrt(pivots[:, :-1]), residuals[:, -1]
    whitening, raw_whitening = (
        residuals[:, :-1, :-1] / roots[:, :, None],
        raw[:, :-1, :-1] / roots[:, None],
    )
    inverse = raw_whitening @ whitening
    variance = np.einsum("kij,kij->ki", raw_whitening, raw_whitening)
    variance_error, residual_error = (
        _quadratic(error[:, :-1, :-1], inverse),
        _quadratic(error, last[:, None])[:, 0],
    )
    coef, coef_error = -raw[:, :-1, -1], np.sqrt(variance_error) * np.sqrt(residual_error)[:, None]
    coef = np.where(np.abs(coef) <= coef_error, 0.0, coef)

    every = spreads(summary, basis)
    spread, target = every[:, :-1], every[:, -1:]
    free = (
        summary.count != coef.shape[1]
    ) | promise.penalised  # or else the fit passes through every row
    df = np.maximum(summary.count - coef.shape[1], 1)
    most_sigma = np.sqrt((np.maximum(pivots[:, -1], 0) + residual_error) / df)
    stderr = np.sqrt(variance) * most_sigma[:, None]
    certain = np.abs(coef) - _CHANCE * stderr if promise.lasting else np.abs(coef)
    largest = np.maximum((certain * spread).max(axis=1, initial=0, keepdims=True), target)
    coef_holds = coef_error * spread * promise.margin <= COEFFICIENT_TOLERANCE * largest
    sound = coef_holds & (variance_error * promise.margin <= SIGMA_TOLERANCE * variance)
    if promise.every_digit:
        sound &= coef_error <= np.where(
            coef == 0, 1e-28 * target * np.sqrt(variance), 2.0**-54 * np.abs(coef)
        )
    cancelled, remainder = np.vecdot(last**2, squares), last[:, :0]
    residual, lost = _residual(pivots[:, -1], residual_error, target[:, 0], promise)
    lost &= free
    digits, sigma_bound = np.full(len(coef), np.inf), np.zeros(len(coef))
    if promise.final and (lost.any() or not sound.all()):
        measured = residual_error <= NEGLIGIBLE * residual
        errors = np.maximum(coef_error * spread / largest, variance_error / variance).max(
            axis=1, initial=0
        )
        errors = np.where(lost & measured, np.fmax(errors, residual_error / residual), errors)
        digits = np.where(
            sound.all(axis=1) & ~(lost & measured), np.inf, np.floor(-np.log10(errors))
        )
        exponent = int(summary.frame.exponent[-1]) + summary.frame.weight_exponent
        sigma_bound = np.where(lost & ~measured, np.ldexp(most_sigma, exponent), 0.0)
        yardstick = np.where((measured & free)[:, None], stderr * spread, largest)
        sound = coef_holds | (coef_error * spread <= NEGLIGIBLE * yardstick)
        sound &= variance_error <= NEGLIGIBLE * variance
        lost = np.zeros_like(lost)
    collinear = np.full(len(coef), -1)
    if not sound.all():
        collinear = np.where(
            sound.all(axis=1), -1, np.argmin(pivots[:, :-1] / squares[:, :-1], axis=1)
        )
    if not basis.is_centred and (cancelled > _CANCELLING * target[:, 0] ** 2).any():
        remainder = rounded(like(products, last) - elimination.residuals[:, -1])[:, :-1]

    in_user_units = np.ldexp(coef, basis.units)
    size = np.abs(in_user_units)
    return Solutions(
        basis,
        in_user_units,
        -last[:, :-1],
        remainder,
        whitening,
        np.ldexp(np.sqrt(variance), basis.units),
        residual * free,
        _explained(summary, problem, elimination),
        collinear,
        lost,
        (coef != 0) & ~((size >= _TINY) & (size < np.inf)),
        digits,
        sigma_bound,
    )


def _quadratic(error: Floats, rows: Floats) -> Floats:
    """|g'Eg| for each row g. Above its diagonal, E is often 0 in all rows, or in all but the constant's."""
    total = np.einsum("kij,kij,kj->ki", rows, rows, diagonal(error))
    if np.count_nonzero(filled := error != 0) > np.count_nonzero(diagonal(filled)):
        above = np.triu(filled.any(axis=0), 1)
        used = np.flatnonzero(above.any(axis=1))
        total += 2 * np.einsum(
            "kij,kij->ki", rows @ (error[:, used] * above[used]).mT, rows[:, :, used]
        )
    return np.asarray(np.abs(total))


def _residual(
    found: Floats, error: Floats, spread: Floats, promise: Promise
) -> tuple[Floats, Mask]:
    """The residual sum of squares, which is 0 below its error, and whether that error is too great."""
    residual = np.where(found > error, found, 0.0)
    root = np.sqrt(residual)
    moved = np.where(residual > 0, error / root, np.sqrt(error))
    allowed = np.maximum(SIGMA_TOLERANCE / promise.margin * root, SIGMA_FLOOR * spread)
    return residual, ~(moved <= allowed)


def spreads(summary: Summary, basis: Basis) -> Floats:
    """By key, each written feature's root sum of squares: about its mean, or about zero without an intercept."""
    products = summary.products.hi
    if basis.matches_summary:  # writing a feature out then only adds a constant to it
        return np.sqrt(
            np.abs(diagonal(products) - products[:, 0] * (products[:, 0] / products[:, :1, 0]))
        )
    if summary.layout.design.intercept:
        products = products - products[:, :, :1] * (products[:, :1] / products[:, :1, :1])
        products[:, 0] = products[:, :, 0] = 0
    return np.sqrt(np.abs(basis.raw_from_summary(products).sandwich_diagonal(products)))


def too_collinear(basis: Basis, position: int) -> PrecisionError:
    name = quoted(basis.layout.design.feature_name(basis.features[position]))
    return PrecisionError(
        f"The other terms determine {name} almost exactly, so its coefficient cannot be found to the promised "
        "accuracy. Leave it out, use a lower degree, or add a little ridge."
    )


def _explained(summary: Summary, problem: Problem, elimination: Elimination) -> Floats:
    """Added up term by term, because the total less the residual would lose the digits of a small R²."""
    intercept = summary.layout.design.intercept
    explained: Floats = np.einsum("ki->k", elimination.explained[:, intercept:])
    if intercept:
        return explained
    centre = problem.basis.target_centres * summary.frame.scale[-1]
    weight, shifted_sum = summary.products.hi[:, 0, [0, len(summary.frame.exponent)]].T
    explained += centre * (2 * shifted_sum + centre * weight)
    return explained
