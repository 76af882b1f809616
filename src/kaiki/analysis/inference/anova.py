"""Type II analysis of variance: each term is tested after all the terms that do not contain it.

A term *contains* another if it has all of that one's factors: a:b contains a. A power is a factor
of its own, so x^2 does not contain x. These are the rules of `Anova` in R's car (Fox and Weisberg,
An R Companion to Applied Regression, 2019, section 5.3).

No smaller model is fitted. On the orthonormal axes, leaving out some terms takes away a subspace,
and the sum of squares that is lost is the squared length of the fit within it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kaiki.analysis.inference.estimands import group_features, require_errors
from kaiki.analysis.inference.restrictions import Centring, eliminate
from kaiki.analysis.inference.wald import denominator_df, explain_undefined_f
from kaiki.errors import listed
from kaiki.formula.design import Feature
from kaiki.model.combinations import Combinations
from kaiki.model.covariance import CovarianceKind
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.record import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Anova(Record):
    """One entry for each term in the formula's order, and a last one for the residuals."""

    target: str
    term: tuple[str, ...]
    df: Floats
    sum_sq: Floats  # weighted, and the same for every kind of errors
    f: Floats
    p: Floats
    df_resid: float  # of F's denominator. With clustered errors, the clusters less 1
    errors: str  # their kind, in words
    notes: tuple[str, ...]


class _Subspace(NamedTuple):
    directions: Floats  # (dimensions, fitted terms), with orthonormal rows
    distances: Floats  # (dimensions,): the fit along each, in scaled units


@np.errstate(all="ignore")
def analyse_variance(fit: Fit) -> Anova:
    from scipy import special

    require_errors(fit, "Analyses of variance")
    centring = Centring(fit)
    features_of = group_features(fit)
    factor_sets = {factors: frozenset(factors) for factors in features_of}
    lines: list[tuple[float, float, float]] = []
    for factors, own in factor_sets.items():
        containing = [
            feature
            for other, others in factor_sets.items()
            if own < others
            for feature in features_of[other]
        ]
        outer = _find_subspace(fit, centring, [*containing, *features_of[factors]])
        inner = _find_subspace(fit, centring, containing)
        lines.append(_test_beyond(fit, outer, inner))
    lines.append((fit.results.df_resid, fit.solution.rss[0], math.nan))

    terms = [":".join(factors) for factors in features_of]
    df, scaled_squares, f = np.array(lines, np.float64).T
    df_resid = denominator_df(fit)
    return Anova(
        target=fit.results.target,
        term=(*terms, "Residuals"),
        df=df.astype(np.int64) if float(fit.results.df_resid).is_integer() else df,
        sum_sq=np.ldexp(scaled_squares, 2 * fit.summary.scaling.residual_exponent),
        f=f,
        p=special.fdtrc(df, df_resid, f),
        df_resid=df_resid,
        errors=fit.covariance.description,
        notes=tuple(_write_notes(fit, terms, df[:-1], f[:-1])),
    )


def _find_subspace(fit: Fit, centring: Centring, features: Sequence[Feature]) -> _Subspace:
    """Return what the model loses without these features.

    That is spanned by the combinations of their coefficients that can be estimated.
    """
    estimability = centring.estimability
    empty = set(estimability.empty)
    equations = [
        centring.rewrite({feature: Fraction(1)}, Fraction(0))
        for feature in features
        if feature not in empty
    ]
    rows, distances = centring.round(eliminate(equations))
    violations = estimability.violations(rows)
    if not violations.is_estimable.all():
        # In units of its tolerance, rounding leaves each entry below 1.
        scaled = violations.amount * reciprocal_or_zero(violations.tolerance.max(axis=0))
        mixtures, sizes, _ = np.linalg.svd(scaled)
        broken = max(1, int(np.sum(sizes > math.sqrt(scaled.size))))
        estimable = mixtures[:, broken:].T
        rows = estimable @ rows
        distances = estimable @ distances

    used = np.flatnonzero(rows[:, : estimability.fitted_count].any(axis=0))
    on_axes = fit.solution.inverse_cholesky[0][:, used] @ rows[:, used].T
    axes, triangle = np.linalg.qr(on_axes)
    return _Subspace(axes.T, np.linalg.solve(triangle.T, distances))


def _test_beyond(fit: Fit, outer: _Subspace, inner: _Subspace) -> tuple[int, float, float]:
    """Return df, the scaled sum of squares and F of the part of `outer` that is not in `inner`."""
    inner_count = len(inner.distances)
    df = len(outer.distances) - inner_count
    if df <= 0:
        return 0, 0.0, math.nan
    directions, distances = outer
    if inner_count:
        overlap = outer.directions @ inner.directions.T
        beyond = np.linalg.qr(overlap, mode="complete").Q[:, inner_count:].T
        directions = beyond @ directions
        distances = beyond @ distances
    squares = float(distances @ distances)

    mean_square = fit.statistics[0].mean_square[0]
    if not mean_square:
        return df, squares, math.nan
    if fit.covariance.kind is CovarianceKind.CLASSICAL:
        return df, squares, float(squares / df / mean_square)
    return df, squares, _robust_f(fit, _Subspace(directions, distances), inner)


def _robust_f(fit: Fit, own: _Subspace, inner: _Subspace) -> float:
    """Return Wald's F for the part of `own` that is uncorrelated with `inner`, as car does."""
    sigma = np.sqrt(fit.statistics[0].mean_square[0])
    if not len(inner.distances):
        return fit.covariance.f_statistic(own.directions, own.distances / sigma)
    if math.isnan(fit.covariance.f_statistic(inner.directions, inner.distances / sigma)):
        return math.nan  # their covariance has no inverse

    count = len(inner.distances)
    covariance = fit.covariance.between(np.vstack([inner.directions, own.directions]))
    slopes = np.linalg.solve(covariance[:count, :count], covariance[:count, count:]).T
    uncorrelated = Combinations(fit, own.directions - slopes @ inner.directions)
    return uncorrelated.wald_f((own.distances - slopes @ inner.distances) / sigma)


def _write_notes(fit: Fit, terms: Sequence[str], df: Floats, f: Floats) -> list[str]:
    notes = []
    if spare := [term for term, count in zip(terms, df, strict=True) if not count]:
        notes.append(f"There is no test of {listed(spare)}: the other terms leave nothing to add.")
    if np.isnan(f[df > 0]).any():
        notes.append(explain_undefined_f(fit))
    return notes
