"""Double-double arrays: each number is the unevaluated sum of two floats, about 32 digits.

Sums and products follow Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump (2012):
each factor is cut into slices of so few bits that BLAS multiplies them without rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask

_Subscript: TypeAlias = int | slice | Ints | Mask | list[int] | EllipsisType | None
Index: TypeAlias = _Subscript | tuple[_Subscript, ...]
Addend = TypeVar("Addend", Floats, float)

# The relative error of one stage of work: a product of matrices, a merge or a factorisation.
ROUNDING = 2.0**-102

_FLOAT_BITS = 53
_SPLITTER = 2.0**27 + 1  # Veltkamp's constant, which cuts a float into two halves of 26 bits
_LEAST_EXPONENT = -900  # a smaller scale factor would have no finite reciprocal square
_CACHED_FLOATS = 2**14  # the temporary arrays of an addition this long stay in the cache


def two_sum(a: Addend, b: Addend) -> tuple[Addend, Addend]:
    """Return a + b rounded, and the exact error of that rounding (Knuth, 1969)."""
    total = a + b
    part_of_b = total - a
    return total, (a - (total - part_of_b)) + (b - part_of_b)


def _two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return a·b rounded, and the exact error of that rounding."""
    product = a * b
    a_high, a_low = _split(a)
    b_high, b_low = _split(b)
    error = (a_high * b_high - product) + a_high * b_low + a_low * b_high
    return product, error + a_low * b_low


def _split(values: Floats) -> tuple[Floats, Floats]:
    shifted = values * _SPLITTER
    high = shifted - (shifted - values)
    return high, values - high


def _normalise(large: Floats, small: Floats) -> DoubleDouble:
    total = large + small
    return DoubleDouble(total, small - (total - large))


def round_to_grid(values: Floats, anchor: Floats) -> Floats:
    """Round each value to a multiple of the last bit of `anchor`, which is 1.5 times a power of 2.

    Values on one such grid add without error, as long as their sum is smaller than the anchor.
    """
    return (values + anchor) - anchor


@dataclass(slots=True, eq=False)
class DoubleDouble:
    """An array of the numbers hi + lo, where hi is the nearest float. Operators broadcast."""

    hi: Floats
    lo: Floats
    __array_ufunc__ = None  # makes `array * double_double` defer to this class

    @staticmethod
    def of(values: Floats) -> DoubleDouble:
        return DoubleDouble(values, np.zeros(values.shape))

    @staticmethod
    def sum_of(a: Floats, b: Floats) -> DoubleDouble:
        """Return the exact sum of two arrays of floats."""
        return DoubleDouble(*two_sum(a, b))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def mT(self) -> DoubleDouble:
        return DoubleDouble(self.hi.mT, self.lo.mT)

    def reshape(self, *shape: int) -> DoubleDouble:
        return DoubleDouble(self.hi.reshape(shape), self.lo.reshape(shape))

    def scaled(self, factors: Floats) -> DoubleDouble:
        """Multiply by factors that round nothing: powers of two, or 0."""
        return DoubleDouble(self.hi * factors, self.lo * factors)

    def sqrt(self) -> DoubleDouble:
        root = np.sqrt(self.hi)
        shortfall = self - DoubleDouble(*_two_product(root, root))
        return _normalise(root, shortfall.hi / (2 * root))

    def sum(self, axis: int) -> DoubleDouble:
        """Add along an axis. Two grids take 100 bits exactly (Rump, Ogita and Oishi, 2008)."""
        size = np.add.reduce(np.abs(self.hi), axis, keepdims=True)
        coarse_anchor = np.ldexp(3.0, np.frexp(size)[1])
        fine_anchor = coarse_anchor * 2.0 ** (self.shape[axis].bit_length() - 50)

        coarse = round_to_grid(self.hi, coarse_anchor)
        rest = np.array([self.hi - coarse, self.lo])
        fine = round_to_grid(rest, fine_anchor)
        rest -= fine

        both = (0, axis + 1 if axis >= 0 else axis)
        total, error = two_sum(np.add.reduce(coarse, axis), np.add.reduce(fine, both))
        return _normalise(total, error + np.add.reduce(rest, both))

    def __getitem__(self, index: Index) -> DoubleDouble:
        return DoubleDouble(self.hi[index], self.lo[index])

    def __setitem__(self, index: Index, value: DoubleDouble) -> None:
        self.hi[index] = value.hi
        self.lo[index] = value.lo

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.hi, -self.lo)

    def __add__(self, other: DoubleDouble | Floats) -> DoubleDouble:
        if isinstance(other, DoubleDouble):
            total, error = two_sum(self.hi, other.hi)
            return _normalise(total, error + (other.lo + self.lo))
        total, error = two_sum(self.hi, other)
        return _normalise(total, error + self.lo)

    def __sub__(self, other: DoubleDouble | Floats) -> DoubleDouble:
        return self + -other

    def __mul__(self, other: DoubleDouble | Floats) -> DoubleDouble:
        if isinstance(other, DoubleDouble):
            product, error = _two_product(self.hi, other.hi)
            return _normalise(product, error + (self.hi * other.lo + self.lo * other.hi))
        product, error = _two_product(self.hi, other)
        return _normalise(product, error + self.lo * other)

    def __truediv__(self, other: DoubleDouble) -> DoubleDouble:
        quotient = self.hi / other.hi
        product, error = _two_product(quotient, other.hi)
        remainder = (self.hi - product) - error + self.lo - quotient * other.lo
        return _normalise(quotient, remainder / other.hi)

    def __matmul__(self, other: DoubleDouble) -> DoubleDouble:
        return self.multiplier()(other)

    def multiplier(self) -> Callable[[DoubleDouble], DoubleDouble]:
        """Return the function `self @ other`, with this matrix sliced once for all its calls."""
        # A slice is accurate beside its row's largest entry. So the columns' sizes first move to
        # the other factor.
        largest = np.abs(self.hi).max(axis=-2, keepdims=True, initial=0)
        column_sizes = np.ldexp(1.0, np.maximum(np.frexp(largest)[1], _LEAST_EXPONENT))
        a = _slice_rows(self.scaled(1 / column_sizes))

        def multiply(other: DoubleDouble) -> DoubleDouble:
            other = other.scaled(column_sizes.mT)
            b = _slice_rows(other.mT)
            return _add_by_size(
                a.first @ b.first.mT,
                a.first @ b.second.mT + a.second @ b.first.mT,
                a.first @ b.third.mT + a.second @ b.second.mT + a.third @ b.first.mT,
                a.first @ b.after_third.mT
                + a.second @ b.after_second.mT
                + a.third @ b.after_first.mT
                + a.after_third @ other.hi,
            )

        return multiply

    def gram(self) -> DoubleDouble:
        """Return `self @ self.T` for one matrix, with half the work of a general product."""
        a = _slice_rows(self)
        crossed = a.first @ a.second.T
        middle = crossed + crossed.T
        crossed = a.first @ a.third.T
        small = crossed + crossed.T + a.second @ a.second.T
        crossed = a.first @ a.after_third.T + a.second @ a.after_second.T
        smallest = crossed + crossed.T + a.after_second @ a.after_second.T
        return _add_by_size(a.first @ a.first.T, middle, small, smallest)


class _Slices(NamedTuple):
    """A matrix as first + second + third + after_third, each about 20 bits below the one before."""

    first: Floats
    second: Floats
    third: Floats
    after_first: Floats  # what remains without the first slice, rounded
    after_second: Floats
    after_third: Floats


def _slice_rows(matrix: DoubleDouble) -> _Slices:
    """Cut each row so finely that the products of its slices, summed along the row, are exact.

    One bit is left over, so that products of the same size add exactly too.
    """
    bits = (_FLOAT_BITS - 1 - (matrix.shape[-1] - 1).bit_length()) // 2
    largest = np.maximum.reduce(np.abs(matrix.hi), axis=-1, keepdims=True, initial=0)
    anchor = np.ldexp(1.5 * 2.0 ** (_FLOAT_BITS - 1 - bits), np.frexp(largest)[1])

    first = round_to_grid(matrix.hi, anchor)
    rest = matrix.hi - first
    after_first = rest + matrix.lo

    second = round_to_grid(rest, anchor * 2.0**-bits)
    # The third slice reaches below the last bit of hi, so lo joins in here.
    after_second, low = two_sum(rest - second, matrix.lo)

    third = round_to_grid(after_second, anchor * 4.0**-bits)
    return _Slices(first, second, third, after_first, after_second, (after_second - third) + low)


def _add_by_size(large: Floats, middle: Floats, small: Floats, smallest: Floats) -> DoubleDouble:
    """Add four arrays of falling size, reusing the memory of the first two."""
    flat = [part.reshape(-1) for part in (large, middle, small, smallest)]
    for start in range(0, large.size, _CACHED_FLOATS):
        a, b, c, d = (part[start : start + _CACHED_FLOATS] for part in flat)
        top, top_error = two_sum(a, b)
        top, next_error = two_sum(top, c)
        a[:], b[:] = two_sum(top, (top_error + next_error) + d)
    return DoubleDouble(flat[0].reshape(large.shape), flat[1].reshape(large.shape))


def from_lower_triangles(triangles: DoubleDouble, size: int) -> DoubleDouble:
    """Return symmetric matrices, given their lower triangles row by row on the last axis."""
    index = np.arange(size)
    row = np.maximum(index, index[:, None])
    column = np.minimum(index, index[:, None])
    places = row * (row + 1) // 2 + column
    return DoubleDouble(triangles.hi.take(places, axis=-1), triangles.lo.take(places, axis=-1))
