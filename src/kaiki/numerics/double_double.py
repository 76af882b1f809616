"""Double-double arrays: each number is the unevaluated sum of two floats, about 32 digits.

Sums and products follow Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump (2012):
each factor is cut into slices of so few bits that BLAS multiplies them without rounding.
"""

from __future__ import annotations

import math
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
_LEAST_SIZE = 2.0**-900  # of a row or a column, so that its reciprocal is far from overflowing
_FEW_FLOATS = 160  # Python adds so few exactly in less time than NumPy's calls take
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
    """Return large + small. It is exact if `large` is a multiple of the last bit of `small`."""
    total = large + small
    return DoubleDouble(total, small - (total - large))


def round_to_grid(values: Floats, anchor: Floats | float) -> Floats:
    """Round each value to a multiple of the last bit of `anchor`, which is 1.5 times a power of 2.

    Values on one such grid add without error, as long as their sum is smaller than the anchor.
    """
    rounded = values + anchor
    rounded -= anchor
    return rounded


def cut_along_grid(tail: Floats, low: Floats, anchor: Floats | float) -> tuple[Floats, Floats]:
    """Return tail + low on a grid, and what remains. `tail` is overwritten with the latter.

    `tail` is the last bits of a high half. The grid may reach below those, into the low half. What
    it leaves of the tail is then about as small as the low half, so only the last addition rounds.
    """
    on_grid = round_to_grid(tail + low, anchor)
    tail -= on_grid
    tail += low
    return on_grid, tail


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
        fine, rest = cut_along_grid(self.hi - coarse, self.lo, fine_anchor)
        top = _normalise(np.add.reduce(coarse, axis), np.add.reduce(fine, axis))
        return _normalise(top.hi, top.lo + np.add.reduce(rest, axis))

    def rounded_sum(self) -> Floats:
        """Return the floats nearest to the sums of a matrix's rows."""
        if self.hi.size > _FEW_FLOATS:
            return self.sum(axis=1).hi
        return np.array(list(map(math.fsum, np.concatenate([self.hi, self.lo], 1).tolist())))

    def take(self, positions: Ints, axis: int) -> DoubleDouble:
        return DoubleDouble(self.hi.take(positions, axis), self.lo.take(positions, axis))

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
        column_sizes = _find_sizes(self.hi, axis=-2)
        a = _slice_rows(self.scaled(1 / column_sizes))

        def multiply(other: DoubleDouble) -> DoubleDouble:
            b = _slice_rows(other.mT.scaled(column_sizes))
            return _add_by_size(
                a.first @ b.first.mT,
                a.first @ b.second.mT + a.second @ b.first.mT,
                a.first @ b.third.mT + a.second @ b.second.mT + a.third @ b.first.mT,
                a.first @ b.after_third.mT
                + a.second @ b.after_second.mT
                + a.third @ (b.second + b.after_second).mT
                + a.after_third @ b.whole.mT,
                unit=a.sizes * b.sizes.mT,
            )

        return multiply

    def gram(self) -> DoubleDouble:
        """Return `self @ self.T` for one matrix, with half the work of a general product."""
        a = _slice_rows(self)
        crossed = a.first @ a.second.T
        middle = crossed + crossed.T
        crossed = a.first @ a.third.T
        small = crossed + crossed.T + a.second @ a.second.T
        # With its transpose, this takes in the square of what follows the second slice.
        crossed = a.first @ a.after_third.T + (a.second + 0.5 * a.after_second) @ a.after_second.T
        smallest = crossed + crossed.T
        return _add_by_size(a.first @ a.first.T, middle, small, smallest, unit=a.sizes * a.sizes.T)


class _Slices(NamedTuple):
    """A matrix as sizes·(first + second + third + after_third), each 20 bits below the last."""

    sizes: Floats  # a power of two for each row
    whole: Floats  # the sum of the slices, rounded
    first: Floats
    second: Floats
    third: Floats
    after_second: Floats  # what remains without the first two slices, rounded
    after_third: Floats


def _find_sizes(values: Floats, axis: int) -> Floats:
    """Return the least power of two that is above all the magnitudes along an axis."""
    largest = np.maximum.reduce(np.abs(values), axis, keepdims=True, initial=_LEAST_SIZE)
    sizes: Floats = np.ldexp(1.0, np.frexp(largest)[1])
    return sizes


def _slice_rows(matrix: DoubleDouble) -> _Slices:
    """Cut each row so finely that the products of its slices, summed along the row, are exact.

    One bit is left over, so that products of the same size add exactly too.
    """
    bits = (_FLOAT_BITS - 1 - (matrix.shape[-1] - 1).bit_length()) // 2
    anchor = 1.5 * 2.0 ** (_FLOAT_BITS - 1 - bits)
    sizes = _find_sizes(matrix.hi, axis=-1)
    scaled = matrix.scaled(np.reciprocal(sizes))

    first = round_to_grid(scaled.hi, anchor)
    rest = scaled.hi - first
    second = round_to_grid(rest, anchor * 2.0**-bits)
    rest -= second
    third, after_third = cut_along_grid(rest, scaled.lo, anchor * 4.0**-bits)
    return _Slices(sizes, scaled.hi, first, second, third, third + after_third, after_third)


def _add_by_size(
    large: Floats, middle: Floats, small: Floats, smallest: Floats, *, unit: Floats
) -> DoubleDouble:
    """Return `unit` times the sum of four arrays, reusing the memory of the first two.

    Each of the first three lies on a grid that is coarser than the last bit of the next.
    """
    rows = len(large)
    if large.size > _CACHED_FLOATS and rows > 1:
        for half in (slice(rows // 2), slice(rows // 2, rows)):
            _add_by_size(large[half], middle[half], small[half], smallest[half], unit=unit[half])
    else:
        top = _normalise(large, middle)
        lower = _normalise(top.hi, small)
        total = _normalise(lower.hi, (top.lo + lower.lo) + smallest)
        np.multiply(total.hi, unit, out=large)
        np.multiply(total.lo, unit, out=middle)
    return DoubleDouble(large, middle)


def from_lower_triangles(triangles: DoubleDouble, size: int) -> DoubleDouble:
    """Return symmetric matrices, given their lower triangles row by row on the last axis."""
    index = np.arange(size)
    row = np.maximum(index, index[:, None])
    column = np.minimum(index, index[:, None])
    places = row * (row + 1) // 2 + column
    return DoubleDouble(triangles.hi.take(places, axis=-1), triangles.lo.take(places, axis=-1))
