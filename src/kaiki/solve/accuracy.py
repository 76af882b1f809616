"""The accuracy promise, and the verdict on whether a solution keeps it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask, all_of, any_of
from kaiki.summary.summary import Summary

# A table with no more rows and terms than these gets every digit of its coefficients.
SMALL_ROWS = 10_000
SMALL_TERMS = 21
# For any table. The first is a share of the largest standardised coefficient, or of the target's
# standard deviation. The second is a share of sigma and of each standard error.
COEFFICIENT_TOLERANCE = 1e-10
SIGMA_TOLERANCE = 1e-9
SIGMA_FLOOR = 1e-14  # of the target's standard deviation: an error this small in sigma will also do
# Where the promise is out of reach, an error below this share of a standard error is accepted.
NEGLIGIBLE = 0.01

_HALF_A_BIT = 2.0**-54
_SMALL_TABLE_VARIANCE_TOLERANCE = 1e-14  # so that its standard errors have nearly every digit too
_ZERO_TOLERANCE = 1e-28  # of the target's size: a coefficient with less effect may be given as 0
_INSIGNIFICANT_STDERRS = 5.0  # a coefficient this near 0 may vanish as rows are added


def is_small(summary: Summary) -> bool:
    return summary.row_count <= SMALL_ROWS and len(summary.layout.terms) <= SMALL_TERMS


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """How strictly to judge. By default, by the promise for any table."""

    every_digit: bool = False  # by the promise for a small table
    margin: float = 1.0  # this many times more strictly
    # Later rows may shrink the insignificant coefficients, and the tolerance with them.
    leave_room_for_updates: bool = False


PROMISE = Tolerance()


class Verdict(IntEnum):
    """From the best to the worst. The first two can be given to a user."""

    WITHIN_TOLERANCE = 0
    NEGLIGIBLE_ERROR = 1  # outside the tolerance, but far inside the standard errors
    INACCURATE = 2
    RANK_UNCERTAIN = 3  # some term may or may not be aliased
    OUT_OF_RANGE = 4  # a coefficient is too large or too small for a float
    LASSO_UNDECIDED = 5  # rounding hides which coefficients are 0


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """One entry for each key."""

    verdict: Ints
    culprit: Ints  # the term to blame for a bad verdict
    digits: Floats  # how many hold, or infinity if as many as promised
    sigma_bound: Floats  # the most that sigma can be if it is too small to measure, or else 0

    @staticmethod
    @lru_cache(maxsize=1)
    def of_verdict(verdict: Verdict, key_count: int = 1, culprit: int = 0) -> Accuracy:
        return Accuracy(
            verdict=np.full(key_count, int(verdict)),
            culprit=np.full(key_count, culprit),
            digits=np.full(key_count, np.inf),
            sigma_bound=np.zeros(key_count),
        )

    @property
    def first_verdict(self) -> int:
        """That of the first key. NumPy's own integers are slow to compare with a `Verdict`."""
        return int(self.verdict[0])

    @property
    def is_within_tolerance(self) -> Mask:
        within: Mask = self.verdict == Verdict.WITHIN_TOLERANCE.value
        return within

    @property
    def is_usable(self) -> Mask:
        return self.verdict <= Verdict.NEGLIGIBLE_ERROR.value

    def overrule(self, verdict: Verdict, faulty_terms: Mask) -> Accuracy:
        """Give a verdict to each key that has a faulty term. `faulty_terms` is (keys, terms)."""
        if not any_of(faulty_terms):
            return self
        is_faulty = faulty_terms.any(axis=1)
        return Accuracy(
            verdict=np.where(is_faulty, int(verdict), self.verdict),
            culprit=np.where(is_faulty, faulty_terms.argmax(axis=1), self.culprit),
            digits=self.digits,
            sigma_bound=self.sigma_bound,
        )

    def select(self, keys: Ints) -> Accuracy:
        return Accuracy(
            verdict=self.verdict[keys],
            culprit=self.culprit[keys],
            digits=self.digits[keys],
            sigma_bound=self.sigma_bound[keys],
        )


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """What is to be judged, each value with the bound on its rounding error. In scaled units."""

    coef: Floats  # (keys, terms), of the written features
    coef_error: Floats
    variance: Floats  # (keys, terms): each coefficient's, if sigma were 1
    variance_error: Floats
    rss: Floats  # (keys,): the residual sum of squares, or 0 where that is below its error
    rss_error: Floats
    df_resid: Ints  # (keys,)
    norms: Floats  # (keys, terms + 1): from `written_norms`
    independence: Floats  # (keys, terms): the share of each term that the earlier ones leave
    residual_exponent: int  # as in `Scaling`

    @property
    def sigma_bound(self) -> Floats:
        """The most that sigma can be."""
        return np.sqrt((self.rss + 2 * self.rss_error) / np.maximum(self.df_resid, 1))

    @property
    def stderr(self) -> Floats:
        return np.sqrt(self.variance) * self.sigma_bound[:, None]


def judge(estimates: Estimates, tolerance: Tolerance) -> Accuracy:
    """Compare the error bounds with a tolerance."""
    standardised_error = estimates.coef_error * estimates.norms[:, :-1]
    largest = _largest_effect(estimates, tolerance)
    coef_holds = standardised_error <= COEFFICIENT_TOLERANCE / tolerance.margin * largest
    variance_tolerance = SIGMA_TOLERANCE / tolerance.margin
    if tolerance.every_digit:
        coef_holds &= _has_every_digit(estimates, tolerance)
        variance_tolerance = _SMALL_TABLE_VARIANCE_TOLERANCE
    variance_holds = estimates.variance_error <= variance_tolerance * estimates.variance

    term_holds = coef_holds & variance_holds
    sigma_holds = _sigma_holds(estimates, tolerance)
    if all_of(term_holds) and all_of(sigma_holds):
        return Accuracy.of_verdict(Verdict.WITHIN_TOLERANCE, len(sigma_holds))
    terms_hold = np.logical_and.reduce(term_holds, axis=1)
    return _judge_shortfall(estimates, largest, terms_hold=terms_hold, sigma_holds=sigma_holds)


def _largest_effect(estimates: Estimates, tolerance: Tolerance) -> Floats:
    """Return the largest standardised coefficient, or the target's norm: (keys, 1)."""
    size = np.abs(estimates.coef)
    if tolerance.leave_room_for_updates:
        size = size - _INSIGNIFICANT_STDERRS * estimates.stderr
    effects = size * estimates.norms[:, :-1]
    largest = np.maximum.reduce(effects, axis=1, initial=0, keepdims=True)
    result: Floats = np.maximum(largest, estimates.norms[:, -1:])
    return result


def _has_every_digit(estimates: Estimates, tolerance: Tolerance) -> Mask:
    allowed = _HALF_A_BIT * np.abs(estimates.coef)
    if np.count_nonzero(estimates.coef) < estimates.coef.size:
        zero_allowed = _ZERO_TOLERANCE * estimates.norms[:, -1:] * np.sqrt(estimates.variance)
        allowed = np.where(estimates.coef == 0, zero_allowed, allowed)
    return estimates.coef_error * tolerance.margin <= allowed


def _sigma_holds(estimates: Estimates, tolerance: Tolerance) -> Mask:
    """A fit with no degrees of freedom passes through every row, and has no sigma to be wrong."""
    is_precise = estimates.rss_error < SIGMA_TOLERANCE / tolerance.margin * estimates.rss
    if all_of(is_precise):
        return is_precise
    norm = np.sqrt(estimates.rss)
    norm_error = np.where(norm > 0, estimates.rss_error / norm, np.sqrt(estimates.rss_error))
    floor = SIGMA_FLOOR * estimates.norms[:, -1]
    allowed = np.maximum(SIGMA_TOLERANCE / tolerance.margin * norm, floor)
    holds: Mask = (norm_error <= allowed) | (estimates.df_resid == 0)
    return holds


def _judge_shortfall(
    estimates: Estimates, largest: Floats, *, terms_hold: Mask, sigma_holds: Mask
) -> Accuracy:
    """Say how far some keys fall short, and whether that matters beside the standard errors."""
    coef_share = estimates.coef_error * estimates.norms[:, :-1] / largest
    variance_share = estimates.variance_error / estimates.variance
    rss_share = estimates.rss_error / estimates.rss
    sigma_is_measured = rss_share <= NEGLIGIBLE

    # With no sigma there are no standard errors, and the coefficients' own size must serve.
    stderr_share = estimates.coef_error / estimates.stderr
    coef_is_close = np.where(sigma_is_measured[:, None], stderr_share, coef_share) <= NEGLIGIBLE
    coef_is_close |= coef_share <= COEFFICIENT_TOLERANCE
    is_negligible = (coef_is_close & (variance_share <= NEGLIGIBLE)).all(axis=1)
    is_rank_certain = (variance_share < 1).all(axis=1)
    verdict = np.select(
        [terms_hold & sigma_holds, is_negligible, is_rank_certain],
        [Verdict.WITHIN_TOLERANCE, Verdict.NEGLIGIBLE_ERROR, Verdict.INACCURATE],
        default=Verdict.RANK_UNCERTAIN,
    )

    sigma_lacks_digits = ~sigma_holds & sigma_is_measured
    worst_share = np.fmax(coef_share, variance_share).max(axis=1, initial=0)
    worst_share = np.where(sigma_lacks_digits, np.fmax(worst_share, rss_share), worst_share)
    digits = np.floor(-np.log10(worst_share))
    sigma_bound = np.ldexp(estimates.sigma_bound, estimates.residual_exponent)
    independence = np.column_stack([estimates.independence, np.full(len(verdict), np.inf)])
    return Accuracy(
        verdict=verdict,
        culprit=independence.argmin(axis=1),
        digits=np.where(terms_hold & ~sigma_lacks_digits, np.inf, digits),
        sigma_bound=np.where(sigma_holds | sigma_is_measured, 0.0, sigma_bound),
    )
