"""Equations in the printed coefficients, rewritten exactly in the centred ones.

Far from zero, the printed coefficients are almost perfectly correlated, and a test made from their
covariance loses most of its digits. So an equation is moved to the working features, and freed of
what earlier equations already say, in exact fractions. Only the result is rounded.
"""

from __future__ import annotations

import decimal
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kaiki.analysis.inference.estimands import Estimability
from kaiki.analysis.inference.hypotheses import ONE, Linear, add_multiple
from kaiki.formula.design import Feature
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.basis import Basis


class Restrictions(NamedTuple):
    """Equations row·θ = constant for the working coefficients θ, in scaled units."""

    rows: Floats  # (count, terms of `Estimability.basis`)
    distances: Floats  # (count,): the left side less the right, at the least-squares optimum


class Centring:
    """Rewrites the equations of one fit."""

    def __init__(self, fit: Fit) -> None:
        self.estimability = Estimability(fit)
        self._written = _written_coefficients(self.estimability.basis)
        self._optimum = _optimum(fit)

    def rewrite(self, weights: Mapping[Feature, Fraction], constant: Fraction) -> Linear:
        """Return constant + Σ weight·coefficient, in terms of the working coefficients."""
        total = add_multiple({}, {ONE: Fraction(1)}, constant)
        for feature, weight in weights.items():
            total = add_multiple(total, self._written[feature], weight)
        return total

    def value(self, linear: Linear) -> Fraction:
        """Return its value at the optimum, where a term that was not fitted has 0."""
        parts = [factor * self._optimum.get(position, 0) for position, factor in linear.items()]
        return sum(parts, Fraction(0))

    def round(self, equations: Sequence[Linear]) -> Restrictions:
        rows = np.zeros((len(equations), len(self.estimability.basis.terms)))
        for row, linear in zip(rows, equations, strict=True):
            for position, factor in linear.items():
                if position != ONE:
                    row[position] = float(factor)
        return Restrictions(rows, np.array([float(self.value(linear)) for linear in equations]))


def eliminate(equations: Iterable[Linear]) -> list[Linear]:
    """Gaussian elimination: return each equation less its share of the earlier ones.

    Each is divided by its largest entry, which is its pivot, so that the results are far from
    parallel. One that follows from the earlier ones becomes empty, and one that contradicts them
    has only its constant left.
    """
    results: list[Linear] = []
    equation_of: dict[int, int] = {}  # for each pivot, its place among the results
    for linear in equations:
        while pivots := [position for position in linear if position in equation_of]:
            earliest = min(pivots, key=equation_of.__getitem__)
            linear = add_multiple(linear, results[equation_of[earliest]], -linear[earliest])
        if (pivot := find_pivot(linear)) is not None:
            equation_of[pivot] = len(results)
            linear = add_multiple({}, linear, 1 / linear[pivot])
        results.append(linear)
    return results


def find_pivot(linear: Linear) -> int | None:
    """Return the position of the coefficient with the largest multiple, if there is any."""
    sizes = {position: abs(factor) for position, factor in linear.items() if position != ONE}
    return max(sizes, key=sizes.__getitem__, default=None)


def _written_coefficients(basis: Basis) -> dict[Feature, Linear]:
    """Return each printed coefficient, in the user's units, as a sum of working ones."""
    with decimal.localcontext(prec=decimal.MAX_PREC):  # so that no product is rounded
        change = basis.to_written(np.array([decimal.Decimal(0)]))
    values = np.ones(len(change.rows)) if change.values is None else change.values[0, :, 0]
    assert isinstance(values, np.ndarray)

    target = len(basis.terms)
    units = [Fraction(2) ** exponent for exponent in basis.unit_exponents.tolist()]
    written: dict[Feature, Linear] = {term: {} for term in basis.terms}
    for row, column, value in zip(change.rows, change.columns.tolist(), values, strict=True):
        if row == target:
            continue
        # The target's own coefficient is −1, so its centre becomes a constant.
        part = {ONE: -Fraction(value)} if column == target else {column: Fraction(value)}
        term = basis.terms[row]
        written[term] = add_multiple(written[term], part, units[row])
    return written


def _optimum(fit: Fit) -> Linear:
    """Return the working coefficients of the optimum, which a descent may have missed a little."""
    solution = fit.solution
    values = dict(enumerate(map(Fraction, solution.working[0].tolist())))
    for correction, sign in [(solution.remainder, 1), (solution.gap, -1)]:
        if correction is not None:
            parts = dict(enumerate(map(Fraction, correction[0].tolist())))
            values = add_multiple(values, parts, Fraction(sign))
    return values | {ONE: Fraction(1)}
