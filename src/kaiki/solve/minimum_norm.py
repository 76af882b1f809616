"""Among the least-squares solutions of a rank-deficient fit, the one with the smallest slopes."""

from dataclasses import replace

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble, extended, joined
from kaiki.solve.basis import Basis
from kaiki.solve.dependence import Dependence, aliased_terms
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary


@np.errstate(all="ignore")
def minimise_norm(summary: Summary, solution: Solution) -> Solution:
    """The solution whose slopes have the least norm in the user's units. The intercept is free.

    Let the k aliased columns be the r kept ones times C, (r, k). Moving the kept coefficients b to
    b - C t, and giving t to the aliased terms, changes no fitted value.

    The result serves only to predict. Its `coef` has an entry for every term of a design without
    categories, and its standard errors and whitening are still those of `solution`.
    """
    kept = solution.basis
    terms = aliased_terms(summary, kept)
    dependence = Dependence.as_written(summary, solution, terms)
    units = dependence.aliased.units
    relation = np.ldexp(dependence.written_slopes, kept.units[:, None] - units)
    # A slope that is only rounding can be large in the user's units, and must not steer the choice.
    real = relation * dependence.involved(solution)
    first = int(summary.layout.design.intercept)
    shares = _shares(real[first:], solution.coef[first:])
    coef = np.empty(len(kept.kept))
    coef[kept.kept] = solution.coef - relation @ shares
    coef[~kept.kept] = shares

    remainder = solution.remainder if solution.remainder.size else np.zeros(len(solution.working))
    working_shares = extended(np.ldexp(shares, -units))
    moved = (dependence.slopes[0] @ working_shares[:, None])[:-1, 0]
    working = joined([DoubleDouble(solution.working, remainder) - moved, working_shares])
    every_term = Basis(
        kept.layout,
        kept.frame,
        features=[*kept.features[:-1], *terms, kept.features[-1]],
        shifted=[*kept.shifted[:-1], *dependence.aliased.shifted[:-1], kept.shifted[-1]],
    )
    basis, centred = every_term.for_predicting(working.hi[None], working.lo[None])
    return replace(solution, basis=basis, coef=coef, working=centred[0], remainder=np.empty(0))


def _shares(relation: Floats, slopes: Floats) -> Floats:
    """The t, (k,), that minimises |b - C t|² + |t|², for the `relation` C, (r, k), and `slopes` b.

    The best (b - C t, t) is orthogonal to the null space, which [-C; I] spans, and lies in the row
    space, which [I; C'] spans. The one with fewer columns is factored.
    """
    rank, count = relation.shape
    if count <= rank:
        q, r = _factor(np.vstack([relation, np.eye(count)]))
        return np.linalg.solve(r, slopes @ q[:rank])
    q, r = _factor(np.vstack([np.eye(rank), relation.T]))
    return q[rank:] @ np.linalg.solve(r.T, slopes)


def _factor(matrix: Floats) -> tuple[Floats, Floats]:
    """QR. Taking the largest rows first keeps the digits of small ones (Cox and Higham, 1998)."""
    order = np.argsort(-np.abs(matrix).max(axis=1, initial=0))
    q, r = np.linalg.qr(matrix[order])
    return q[np.argsort(order)], r
