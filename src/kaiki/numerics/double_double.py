"""Double-double arrays: each number is the unevaluated sum of two floats, about 32 digits.

The operators broadcast like NumPy's, so one routine can run on floats, on these, or on arrays of `Decimal`.
Sums and products follow Dekker (1971); matrix products follow Ozaki, Ogita, Oishi and Rump (2012).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.numerics.arrays import Floats, Ints

# An array of floats, an DoubleDouble, or an array of Decimal. A routine's inputs are all of one of these types.
Reals: TypeAlias = Any

# What one stage of double-double work (a product of matrices, a merge, a solve) may lose, relatively.
EXTENDED_ROUNDING = 2.0**-102
# Three slices leave a remainder so small that its float rounding is below the double-double's own.
ALL_SLICES = 3
_CACHED_FLOATS = 2**14


_decimals = np.frompyfunc(Decimal, 1, 1)


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """a + b rounded, and the exact error of that rounding."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    spread = a * (2.0**27 + 1)
    top = spread - (spread - a)
    return top, a - top


def _two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _normalised(large: Floats, small: Floats) -> DoubleDouble:
    total = large + small
    return DoubleDouble(total, small - (total - large))


@dataclass(slots=True, eq=False)
class DoubleDouble:
    """An array of the numbers hi + lo, where hi is the nearest float."""

    hi: Floats
    lo: Floats
    __array_ufunc__ = None  # makes `array * extended` defer to this class

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def mT(self) -> DoubleDouble:
        return DoubleDouble(self.hi.mT, self.lo.mT)

    def reshape(self, *shape: int) -> DoubleDouble:
        return DoubleDouble(self.hi.reshape(shape), self.lo.reshape(shape))

    def scaled(self, power_of_two: Floats) -> DoubleDouble:
        return DoubleDouble(self.hi * power_of_two, self.lo * power_of_two)

    def sqrt(self) -> DoubleDouble:
        root = np.sqrt(self.hi)
        return _normalised(root, (self - DoubleDouble(*_two_product(root, root))).hi / (2 * root))

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: DoubleDouble) -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.hi, -self.lo)

    def __add__(self, other: DoubleDouble | Floats) -> DoubleDouble:
        high, low = (
            (other.hi, other.lo + self.lo) if isinstance(other, DoubleDouble) else (other, self.lo)
        )
        total, error = two_sum(self.hi, high)
        return _normalised(total, error + low)

    def __sub__(self, other: DoubleDouble | Floats) -> DoubleDouble:
        return self + -other

    def __mul__(self, other: DoubleDouble) -> DoubleDouble:
        product, error = _two_product(self.hi, other.hi)
        return _normalised(product, error + (self.hi * other.lo + self.lo * other.hi))

    def __truediv__(self, other: DoubleDouble) -> DoubleDouble:
        first = self.hi / other.hi
        product, error = _two_product(first, other.hi)
        return _normalised(
            first, ((self.hi - product) - error + self.lo - first * other.lo) / other.hi
        )

    def __matmul__(self, other: DoubleDouble) -> DoubleDouble:
        return self.multiplier()(other)

    def multiplier(self) -> Callable[[DoubleDouble], DoubleDouble]:
        """The function `self @ other`, with this matrix sliced once for any number of calls."""
        # A slice is accurate beside its row's largest entry, so first move the columns' sizes to the other side.
        sizes = np.ldexp(
            1.0, np.frexp(np.abs(self.hi).max(axis=-2, keepdims=True, initial=0))[1].clip(-900)
        )
        left, left_rest = _slices(self.scaled(1 / sizes), ALL_SLICES)

        def multiply(other: DoubleDouble) -> DoubleDouble:
            other = other.scaled(sizes.mT)
            right, right_rest = _slices(other.mT, ALL_SLICES)
            total = extended(left_rest[ALL_SLICES] @ other.hi)
            for i in reversed(range(ALL_SLICES)):
                for part in (right_rest[ALL_SLICES - i], *right[: ALL_SLICES - i]):
                    total += left[i] @ part.mT
            return total

        return multiply


def _slices(matrix: DoubleDouble, count: int) -> tuple[list[Floats], list[Floats]]:
    """Cut each row into slices of so few bits that BLAS multiplies them exactly.

    Returns the slices, and what remains of the matrix after 0, 1, ..., `count` of them.
    """
    bits = (53 - (matrix.shape[-1] - 1).bit_length()) // 2
    _, exponent = np.frexp(np.abs(matrix.hi).max(axis=-1, keepdims=True, initial=0))
    slices, rests, high, low = [], [matrix.hi], matrix.hi, matrix.lo
    for i in range(1, count + 1):
        rounder = np.ldexp(1.5, exponent + 52 - bits * i)
        slices.append((high + rounder) - rounder)
        high = high - slices[-1]
        if i == count - 1:  # the last slice reaches below hi's last bit
            high, low = two_sum(high, low)
        rests.append(high + low)
    return slices, rests


def gram(rows: DoubleDouble, count: int) -> DoubleDouble:
    """rows @ rows.T. Each of the `count` slices adds about 21 correct bits to a float's 53."""
    slices, rests = _slices(rows, count)
    middle = (count + 1) // 2
    half = extended(0.5 * (rests[middle] @ rests[middle].mT))
    for i in reversed(range(middle)):
        for part in (rests[count - i], *slices[i + 1 : count - i]):
            _add_in_place(half, slices[i] @ part.mT)
        _add_in_place(half, 0.5 * (slices[i] @ slices[i].mT))
    total = DoubleDouble(half.hi.T.copy(), half.lo.T.copy())
    _add_in_place(total, half)
    return total


def _add_in_place(total: DoubleDouble, more: DoubleDouble | Floats) -> None:
    """A few rows at a time, so that the temporary arrays of the addition stay in the cache."""
    rows, columns = total.shape
    step = max(1, _CACHED_FLOATS // columns)
    for start in range(0, rows, step):
        total[start : start + step] += more[start : start + step]


def sum_by(codes: Ints, size: int, values: Reals, count: int) -> DoubleDouble:
    """The sum of the values that carry each code. Each of the `count` slices adds over 30 correct bits.

    A slice is cut so that no partial sum of it rounds (Rump, Ogita and Oishi, 2008).
    """
    rest, low = (values.hi, values.lo) if isinstance(values, DoubleDouble) else (values, None)
    rounder = np.ldexp(1.5, np.frexp(np.bincount(codes, np.abs(rest), size))[1] + 1)[codes]
    total = extended(np.zeros(size))
    for i in range(count):
        part = (rest + rounder) - rounder
        total += np.bincount(codes, part, size).astype(np.float64)
        rest = rest - part
        if low is not None:
            rest, low = two_sum(rest, low)
        if i < count - 1:
            rounder = rounder * 2.0 ** (len(codes).bit_length() - 50)
    return total + np.bincount(codes, rest, size).astype(np.float64)


def sum_runs(values: Reals, starts: Ints) -> Reals:
    """Add up the rows of a matrix in runs that begin at `starts`."""
    stops = [*starts[1:].tolist(), values.shape[-2]]
    long = [
        (run, start, stop)
        for run, (start, stop) in enumerate(zip(starts.tolist(), stops, strict=True))
        if stop > start + 1
    ]
    result, longest = (
        values[..., starts, :],
        max([stop - start for _, start, stop in long], default=1),
    )
    if len(long) * longest.bit_length() < longest:
        for run, start, stop in long:
            result[..., run, :] = _total(values[..., start:stop, :])
        return result
    for step in range(1, longest):
        runs, rows = np.array(
            [(run, start + step) for run, start, stop in long if start + step < stop]
        ).T
        result[..., runs, :] += values[..., rows, :]
    return result


def _total(rows: Reals) -> Reals:
    """By halves, so that rounding hardly grows with their number."""
    while (half := rows.shape[-2] // 2) and isinstance(rows, DoubleDouble):
        pairs = rows[..., :half, :] + rows[..., half : 2 * half, :]
        rows = joined([pairs, rows[..., -1:, :]], axis=-2) if rows.shape[-2] % 2 else pairs
    return rows[..., 0, :] if isinstance(rows, DoubleDouble) else rows.sum(axis=-2)


def taken(matrices: Reals, features: Ints) -> Reals:
    """Some rows of square matrices, and the same columns."""
    if isinstance(matrices, DoubleDouble):
        return DoubleDouble(taken(matrices.hi, features), taken(matrices.lo, features))
    return matrices.take(features, axis=-2).take(features, axis=-1)


def extended(values: Floats) -> DoubleDouble:
    return DoubleDouble(values, np.zeros(values.shape))


def like(example: Reals, values: Floats) -> Reals:
    """Floats, exactly, as the type of `example`."""
    if isinstance(example, DoubleDouble):
        return extended(values)
    return _decimals(values) if example.dtype == object else values


def rounded(values: Reals) -> Floats:
    """The nearest floats."""
    return values.hi if isinstance(values, DoubleDouble) else np.asarray(values, dtype=np.float64)


def scaled(values: Reals, power_of_two: Floats) -> Reals:
    return (
        values.scaled(power_of_two)
        if isinstance(values, DoubleDouble)
        else values * like(values, power_of_two)
    )


def replaced(values: Reals, where: NDArray[np.bool_], value: float) -> Reals:
    if not where.any():
        return values
    if isinstance(values, DoubleDouble):
        return DoubleDouble(np.where(where, value, values.hi), np.where(where, 0.0, values.lo))
    return np.where(where, like(values, np.array([value])), values)


def symmetric(triangles: DoubleDouble, size: int) -> DoubleDouble:
    """Matrices from their lower triangles, which run row after row along the last axis."""
    index = np.arange(size)
    longer = np.maximum(index, index[:, None])
    places = longer * (longer + 1) // 2 + np.minimum(index, index[:, None])
    return DoubleDouble(triangles.hi.take(places, axis=-1), triangles.lo.take(places, axis=-1))


def joined(parts: Sequence[Reals], axis: int = 0) -> Reals:
    if isinstance(parts[0], DoubleDouble):
        return DoubleDouble(
            np.concatenate([p.hi for p in parts], axis), np.concatenate([p.lo for p in parts], axis)
        )
    return np.concatenate(parts, axis)
