"""Columns of numbers held to over a hundred digits, and their exact inner products.

A column is cut into limbs: whole numbers so short that floats, and so BLAS, multiply and add them
without rounding. A limb is a digit in base 2^19.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

import numpy as np

from kaiki.numerics.arrays import Decimals, Floats, Mask

# The product of two limbs, added over this many rows, has at most the 53 bits of a float.
MOST_ROWS = 2**14
_BITS = 19
_BASE = 2.0**_BITS
_CARRIES = 2  # a product's digits are back within one limb after this many rounds of carrying


@dataclass(frozen=True)
class Limbs:
    """A column whose row i is the sum over k of digits[k, i] · 2^(exponent − 19·k)."""

    digits: Floats  # (limbs, rows)
    exponent: int

    @staticmethod
    def of(parts: Sequence[Floats], exponent: int = 0) -> Limbs:
        """Return the exact sum of one or two columns, the larger first, times 2^exponent."""
        top = int(np.frexp(np.abs(parts[0]).max())[1]) - _BITS + 1
        rest = np.ldexp(parts, -top)
        digits: list[Floats] = []
        while not digits or rest.any():
            whole = np.rint(rest)
            digits.append(whole.sum(axis=0))
            rest = (rest - whole) * _BASE
        return Limbs(np.array(digits), top + exponent)

    def __mul__(self, other: Limbs) -> Limbs:
        """Multiply row by row, as in long multiplication."""
        length = len(self.digits) + len(other.digits) - 1
        product = np.zeros((_CARRIES + length, self.digits.shape[1]))
        for k, digit in enumerate(self.digits, _CARRIES):
            product[k : k + len(other.digits)] += digit * other.digits
        for _ in range(_CARRIES):
            carry = np.rint(product[1:] / _BASE)
            product[1:] -= carry * _BASE
            product[:-1] += carry

        # Trim the limbs that are all zero from both ends, but keep one.
        used = np.flatnonzero(product.any(axis=1)).tolist() or [0]
        exponent = self.exponent + other.exponent + (_CARRIES - used[0]) * _BITS
        return Limbs(product[used[0] : used[-1] + 1], exponent)

    def truncate(self, most: int) -> Limbs:
        """Keep only the `most` leading limbs."""
        return Limbs(self.digits[:most], self.exponent)

    def keep_rows(self, wanted: Mask) -> Limbs:
        """Set the other rows to 0."""
        return Limbs(self.digits * wanted, self.exponent)


def inner_products(left: Sequence[Limbs], right: Sequence[Limbs]) -> Decimals:
    """Return the matrix of left[i] · right[j], rounded only by the decimal context."""
    left_digits = np.vstack([column.digits for column in left])
    right_digits = np.vstack([column.digits for column in right])
    by_limb = (left_digits @ right_digits.T).astype(np.int64).astype(object)
    return _join_limbs(_join_limbs(by_limb, left).T, right).T


def _join_limbs(matrix: Decimals, columns: Sequence[Limbs]) -> Decimals:
    """Turn a row for each limb into a row for each column, by giving each limb its place value."""
    power_of_two = cache(Decimal(2).__pow__)
    place_values: list[Decimal] = []
    starts = []
    for column in columns:
        starts.append(len(place_values))
        for k in range(len(column.digits)):
            place_values.append(power_of_two(column.exponent - k * _BITS))
    joined: Decimals = np.add.reduceat(matrix * np.array(place_values)[:, None], starts)
    return joined
