"""Double-double arithmetic inside kernels, on floats or on vectors.

A number is a high half and a low half, whose exact sum is its value (Dekker, 1971).
"""

from collections.abc import Callable
from typing import Any, cast

from kaiki.kernels.simd import Real, fma, inlined
from kaiki.numerics import double_double

# two_sum(a, b): a + b rounded, and the exact error of that rounding.
two_sum: Callable[[Real, Real], tuple[Real, Real]] = cast(Any, inlined(double_double.two_sum))


@inlined
def product_error(x: Real, x_low: Real, y: Real, y_low: Real, product: Real) -> Real:
    """Return (x + x_low)·(y + y_low) − product, where `product` is x·y rounded."""
    return fma(x, y_low, fma(x_low, y, fma(x, y, -product)))


@inlined
def times(x: Real, x_low: Real, y: Real, y_low: Real) -> tuple[Real, Real]:
    """Return the halves of (x + x_low)·(y + y_low)."""
    product = x * y
    error = product_error(x, x_low, y, y_low, product)
    high = product + error
    return high, error - (high - product)


@inlined
def plus(x: Real, x_low: Real, y: Real, y_low: Real) -> tuple[Real, Real]:
    """Return the halves of (x + x_low) + (y + y_low). A low half may be as large as a high one."""
    total, error = two_sum(x, y)
    return two_sum(total, error + (x_low + y_low))


@inlined
def fast_plus(x: Real, x_low: Real, y: Real, y_low: Real) -> tuple[Real, Real]:
    """As `plus`, in three operations fewer, for low halves that are only rounding errors."""
    total, error = two_sum(x, y)
    error = error + (x_low + y_low)
    high = total + error
    return high, error - (high - total)


@inlined
def plus_product(
    high: float, low: float, x: float, x_low: float, y: float, y_low: float
) -> tuple[float, float]:
    """Return the halves of (high + low) + (x + x_low)·(y + y_low)."""
    product = x * y
    return fast_plus(high, low, product, product_error(x, x_low, y, y_low, product))
