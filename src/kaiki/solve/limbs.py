"""A small table's cross-products to over a hundred digits, for when double-double leaves a last digit in doubt.

A column is cut into limbs: whole numbers so short that floats, and so BLAS, multiply and add them exactly.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache, reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Feature, Powers
from kaiki.formula.rows import Rows, observations
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import Reals, two_sum
from kaiki.numerics.threads import split_range
from kaiki.solve.basis import Basis
from kaiki.summary.layout import times

_BITS = 19  # two limbs' product, added over 2^14 rows, has at most 53 bits
_MOST_ROWS = 2**14
_BASE = 2.0**_BITS
_MOST_LIMBS = 24  # of a feature, so that what is dropped lies 130 digits below its largest value


class Limbs(NamedTuple):
    """Row i holds the sum over k of limbs[k, i] · 2^(exponent - k·_BITS)."""

    limbs: Floats
    exponent: int

    @staticmethod
    def of(parts: Sequence[Floats], exponent: int) -> Limbs:
        """The sum of one or two arrays, times 2^exponent."""
        top = int(np.frexp(np.abs(parts[0]).max())[1]) - _BITS + 1
        rest, limbs = np.ldexp(parts, -top), list[Floats]()
        while not limbs or rest.any():
            limbs.append((whole := np.rint(rest)).sum(axis=0))
            rest = (rest - whole) * _BASE
        return Limbs(np.array(limbs), top + exponent)

    def __mul__(self, other: Limbs) -> Limbs:  # type: ignore[override]
        product = np.zeros((len(self.limbs) + len(other.limbs) + 1, self.limbs.shape[1]))
        for k, limb in enumerate(self.limbs, 2):
            product[k : k + len(other.limbs)] += limb * other.limbs
        for _ in range(2):
            carry = np.rint(product[1:] / _BASE)
            product[1:] -= carry * _BASE
            product[:-1] += carry
        first, *_, last = np.flatnonzero(product.any(axis=1)).tolist() * 2 or [0, 0]
        return Limbs(
            product[first : last + 1], self.exponent + other.exponent + (2 - first) * _BITS
        )

    def cut(self, most: int) -> Limbs:
        return Limbs(self.limbs[:most], self.exponent)


def precise_products(batches: Iterable[Batch], basis: Basis) -> Reals:
    """Of the working features over some batches' observations, as a matrix of Decimal in the context's precision."""
    total = 0
    for batch in batches:
        for span in split_range(0, batch.size, 1 + batch.size // _MOST_ROWS):
            rows = observations(basis.layout.design, batch, span)
            if rows.values.shape[1]:
                total = total + _products(batch, rows, basis)
    return total


def _products(batch: Batch, rows: Rows, basis: Basis) -> Reals:
    design, frame = basis.layout.design, basis.frame
    weights = None if rows.weights is None else Limbs.of([rows.weights], -2 * frame.weight_exponent)
    most = _MOST_LIMBS + (
        len(weights.limbs) // 2 if weights else 0
    )  # the largest values may be in the lightest rows

    @cache
    def power(variable: int, centred: bool, degree: int) -> Limbs:
        if degree > 1:
            return (power(variable, centred, degree - 1) * power(variable, centred, 1)).cut(most)
        values = rows.values[variable]
        parts = two_sum(values, -frame.centre[0, variable]) if centred else [values]
        return Limbs.of(parts, -int(frame.exponent[variable])).cut(most)

    def column(feature: Feature, shifted: Powers) -> Limbs:
        factors = [power(v, True, k) for v, k in shifted]
        factors += [power(v, False, k) for v, k in times(feature.powers, shifted, -1)]
        limbs, exponent = (
            reduce(mul, factors).cut(most) if factors else (np.ones((1, rows.values.shape[1])), 0)
        )
        for category, level in feature.cell:
            names = batch.labels[design.categories[category].name].names
            limbs = limbs * (rows.codes[category] == (names.index(level) if level in names else -1))
        return Limbs(limbs, exponent)

    right = left = list(map(column, basis.features, basis.shifted))
    if weights:
        left = [each * weights for each in right]
    a, b = (np.vstack([each.limbs for each in side]) for side in (left, right))
    return _gathered(_gathered((a @ b.T).astype(np.int64).astype(object), left).T, right)


def _gathered(matrix: Reals, columns: Sequence[Limbs]) -> Reals:
    """From a row for each limb to a row for each column."""
    place = cache(Decimal(2).__pow__)
    places = np.array(
        [place(each.exponent - k * _BITS) for each in columns for k in range(len(each.limbs))]
    )
    return np.add.reduceat(
        matrix * places[:, None], np.cumsum([0, *(len(each.limbs) for each in columns[:-1])])
    )
