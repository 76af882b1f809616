"""Adding rows to the totals of their codes."""

import numpy as np

from kaiki.kernels.simd import compiled, prefetch
from kaiki.numerics.arrays import Floats, Ints

_ROWS_AHEAD = 32  # the totals of shuffled codes are seldom in the cache, unless asked for early


@compiled(_nrt=False)
def add_by_code(totals: Floats, codes: Ints, values: Floats, factors: Floats) -> None:
    """Do totals[codes[i]] += values[:, i]·factors[i] for each row i. Nothing checks the codes."""
    for row in range(len(codes)):
        coming = codes[min(row + _ROWS_AHEAD, len(codes) - 1)]
        prefetch(np.int64(totals.ctypes.data) + coming * totals.strides[0])
        code = np.uint64(codes[row])  # which spares the test for a negative index
        factor = factors[row]
        for column in range(len(values)):
            totals[code, column] += values[column, row] * factor
