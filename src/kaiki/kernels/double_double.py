"""Double-double arithmetic inside kernels."""

from kaiki.kernels.buffer import product_error
from kaiki.kernels.simd import inlined
from kaiki.numerics import double_double

two_sum = inlined(double_double.two_sum)


@inlined
def times(x: float, x_low: float, y: float, y_low: float) -> tuple[float, float]:
    product = x * y
    error = product_error(x, x_low, y, y_low, product)
    return product + error, error - ((product + error) - product)


@inlined
def plus_product(
    high: float, low: float, x: float, x_low: float, y: float, y_low: float
) -> tuple[float, float]:
    product = x * y
    total, error = two_sum(high, product)
    error += low + product_error(x, x_low, y, y_low, product)
    return total + error, error - ((total + error) - total)
