"""Sums of products for each *cell*: a combination of levels of some categories."""

import numpy as np

from kaiki.kernels.double_double import two_sum
from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats, Ints


@compiled()
def add_by_cell(sums: Floats, cells: Ints, monomials: Floats, pairs: Ints) -> None:
    """Add each row's product of each pair of monomials to the sums of the row's cell.

    sums: (cells, pairs, 2), the high and the low halves.
    cells: (rows,), the cell of each row.
    monomials: (monomials, rows).
    pairs: (pairs, 2), the monomials to multiply.

    The products are rounded, and the additions keep their errors (Sum2 of Ogita, Rump and Oishi,
    2005).
    """
    for row in range(np.uintp(len(cells))):
        cell = np.uintp(cells[row])
        for pair in range(np.uintp(len(pairs))):
            x = monomials[np.uintp(pairs[pair, 0]), row]
            y = monomials[np.uintp(pairs[pair, 1]), row]
            total, error = two_sum(sums[cell, pair, 0], x * y)
            sums[cell, pair, 0] = total
            sums[cell, pair, 1] += error
