"""Weighted sums in double-double, where each row adds to the sums of one bin."""

import numpy as np

from kaiki.kernels.double_double import fast_plus, plus_product
from kaiki.kernels.simd import FLOAT_BYTES, compiled, prefetch
from kaiki.numerics.arrays import Floats, Ints

_SUM_BYTES = 2 * FLOAT_BYTES
_ROWS_AHEAD = 32  # the bins come in no order, so each is fetched before it is needed


@compiled(_nrt=False)
def add_by_bin(
    halves: Floats, bins: Ints, offsets: Ints, high: Floats, low: Floats, weights: Floats
) -> None:
    """Add weights[i]·(high[j, i] + low[j, i]) to the sum at bins[i] + offsets[j].

    halves: (sums, 2), the high and the low half of each sum.
    high, low: (values, rows).
    weights: (rows,), or empty if all are 1.
    """
    address = np.intp(halves.ctypes.data)
    for row in range(np.uintp(len(bins))):
        ahead = bins[min(row + np.uintp(_ROWS_AHEAD), np.uintp(len(bins) - 1))]
        prefetch(address + _SUM_BYTES * (ahead + offsets[0]))
        prefetch(address + _SUM_BYTES * (ahead + offsets[-1]))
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
