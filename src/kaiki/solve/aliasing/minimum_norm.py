"""Among the least-squares solutions of a rank-deficient fit, the one with the smallest slopes."""

from dataclasses import replace

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.aliasing.dependence import Dependence, aliased_terms
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary


@np.errstate(all="ignore")
def minimise_norm(summary: Summary, solution: Solution) -> Solution:
    """The solution whose slopes have the least norm in the user's units. The intercept is free.

    Let the k aliased columns be the r kept ones times C, (r, k). Moving the kept coefficients b to
    b - C t, and giving t to the aliased terms, changes no fitted value.

    The result serves only to predict, so it has no standard errors. The design has no categories.
    """
    kept = solution.basis
    terms = aliased_terms(summary, kept)
    dependence = Dependence.as_written(summary, solution, terms)
    units = dependence.aliased.unit_exponents
    relation = np.ldexp(dependence.written_slopes, kept.unit_exponents[:, None] - units)
    # A slope that is only rounding can be large in the user's units, and must not steer the choice.
    real = relation * dependence.involved(solution)
    first = int(summary.design.intercept)
    shares = _shares(real[first:], solution.coef[0][first:])
    coef = np.empty(len(kept.kept))
    coef[kept.kept] = solution.coef[0] - relation @ shares
    coef[~kept.kept] = shares

    working_shares = DoubleDouble.of(np.ldexp(shares, -units))
    moved = (dependence.slopes[0] @ working_shares[:, None])[:-1, 0]
    working = DoubleDouble.of(np.empty(len(coef)))
    working[kept.kept] = DoubleDouble.of(solution.working[0]) - moved
    if solution.remainder is not None:
        working[kept.kept] += solution.remainder[0]
    working[~kept.kept] = working_shares

    features = [*kept.layout.terms, kept.features[-1]]
    centred = dict(zip(kept.features, kept.centred, strict=True))
    basis = replace(kept, features=features, centred=[centred.get(each, ()) for each in features])
    return replace(
        solution,
        basis=basis,
        coef=coef[None],
        working=working.hi[None],
        remainder=working.lo[None],
        is_optimum=False,
        gap=None,
    )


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
