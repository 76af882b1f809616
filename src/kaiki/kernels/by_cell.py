"""Sums of products for each *cell*: a combination of levels of some categories."""

import numpy as np

from kaiki.kernels.double_double import product_error, two_sum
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


@compiled()
def add_precisely_by_cell(
    sums: Floats, cells: Ints, high: Floats, low: Floats, pairs: Ints
) -> None:
    """As `add_by_cell`, where `high` and `low` are the halves of monomials in double-double.

    sums: (cells, pairs, 3). With a third part, their rounding does not grow with the rows.
    """
    for row in range(np.uintp(len(cells))):
        cell = np.uintp(cells[row])
        for pair in range(np.uintp(len(pairs))):
            a = np.uintp(pairs[pair, 0])
            b = np.uintp(pairs[pair, 1])
            product = high[a, row] * high[b, row]
            of_product = product_error(
                high[a, row], low[a, row], high[b, row], low[b, row], product
            )
            total, of_total = two_sum(sums[cell, pair, 0], product)
            middle, of_first = two_sum(sums[cell, pair, 1], of_total)
            middle, of_second = two_sum(middle, of_product)
            sums[cell, pair, 0] = total
            sums[cell, pair, 1] = middle
            sums[cell, pair, 2] += of_first + of_second
