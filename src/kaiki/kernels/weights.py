"""All that the dense kernel needs of the weights, in one pass over them."""

import math

import numpy as np

from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats

_FRACTION_BITS = 52
_FRACTION = 2**_FRACTION_BITS - 1
_BIAS = 1023  # of a float's exponent
_BLOCK = 1000  # so many numbers from 1 to 2 can be multiplied with no overflow


@compiled(fastmath={"reassoc"}, error_model="numpy")
def take_roots(weights: Floats, scale: float, roots: Floats) -> float:
    """Set roots = √weights·scale, and return Σ log w. That is NaN unless every weight is positive.

    A logarithm is slow. So each root is split as m·2^e with 1 ≤ m < 2, and a block takes just one:
    Σ log w = 2·(log Π m + log 2·Σ e).
    """
    logs = 0.0
    exponents = 0
    are_positive = True
    for start in range(0, len(weights), _BLOCK):
        block = weights[start : start + _BLOCK]
        out = roots[start : start + _BLOCK]
        product = 1.0
        for row in range(len(block)):
            root = np.float64(math.sqrt(block[row]))
            out[row] = root * scale
            are_positive &= block[row] > 0
            bits = root.view(np.int64)
            exponents += int(bits >> _FRACTION_BITS) - _BIAS
            product *= np.int64(bits & _FRACTION | _BIAS << _FRACTION_BITS).view(np.float64)
        mantissa, exponent = math.frexp(product)
        logs += math.log(2 * mantissa)
        exponents += exponent - 1
    return 2 * (logs + math.log(2) * exponents) if are_positive else math.nan
