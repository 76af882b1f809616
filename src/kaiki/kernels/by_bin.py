"""Weighted sums in double-double, where each row adds to the sums of one bin."""

import numpy as np

from kaiki.kernels.double_double import fast_plus, plus_product
from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats, Ints


@compiled(_nrt=False)
def add_by_bin(
    halves: Floats, bins: Ints, offsets: Ints, high: Floats, low: Floats, weights: Floats
) -> None:
    """Add weights[i]·(high[j, i] + low[j, i]) to the sum at bins[i] + offsets[j].

    halves: (sums, 2), the high and the low half of each sum.
    high, low: (values, rows).
    weights: (rows,), or empty if all are 1.
    """
    for row in range(np.uintp(len(bins))):
        for j in range(np.uintp(len(offsets))):
            place = np.uintp(bins[row] + offsets[j])
            total = halves[place, 0]
            total_low = halves[place, 1]
            if len(weights):
                result = plus_product(
                    total, total_low, high[j, row], low[j, row], weights[row], 0.0
                )
            else:
                result = fast_plus(total, total_low, high[j, row], low[j, row])
            halves[place, 0] = result[0]
            halves[place, 1] = result[1]
