"""Sums of products, each added to its row's cell."""

import numpy as np

from kaiki.kernels.double_double import two_sum
from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats, Ints


@compiled()
def add_by_cell(sums: Floats, cells: Ints, rows: Floats, pairs: Ints) -> None:
    """Add each row's product of each pair of `rows` to its cell. `sums` is by cell, pair and half.

    The products are rounded, and the additions keep their errors (Ogita, Rump and Oishi, 2005).
    """
    for row in range(np.uintp(len(cells))):
        cell = np.uintp(cells[row])
        for k in range(np.uintp(len(pairs))):
            product = rows[np.uintp(pairs[k, 0]), row] * rows[np.uintp(pairs[k, 1]), row]
            sums[cell, k, 0], error = two_sum(sums[cell, k, 0], product)
            sums[cell, k, 1] += error
