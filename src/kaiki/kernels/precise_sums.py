"""Sums of the products of a buffer's columns, in double-double.

Every product and every addition keeps its rounding error (Dot2 of Ogita, Rump and Oishi, 2005).
`sums` holds the upper triangle of the Gram matrix, row after row. An entry is two vectors, the high
and the low halves, and its value is the sum over their lanes.
"""

from kaiki.kernels.buffer import BLOCK, PITCH
from kaiki.kernels.double_double import plus, product_error, two_sum
from kaiki.kernels.simd import LANES, Vector, inlined, load, splat, store
from kaiki.numerics.arrays import Floats

_ENTRY_SIZE = 2 * LANES


def count_floats(width: int) -> int:
    """Return the length of `sums` for a buffer of so many columns."""
    return width * (width + 1) // 2 * _ENTRY_SIZE


@inlined
def add_block(sums: Floats, buffer: Floats, low: Floats, width: int) -> None:
    """Add the products of the first `width` columns of `buffer`, whose low halves are in `low`."""
    at = 0
    for a in range(0, width * PITCH, PITCH):
        for b in range(a, width * PITCH, PITCH):
            total = splat(0.0)
            errors = splat(0.0)
            for row in range(0, BLOCK, LANES):
                x = load(buffer, a + row)
                y = load(buffer, b + row)
                product = x * y
                total, of_sum = two_sum(total, product)
                of_product = product_error(x, load(low, a + row), y, load(low, b + row), product)
                errors = errors + (of_sum + of_product)
            add_to_vector(sums, at, at + LANES, total, errors)
            at += _ENTRY_SIZE


@inlined
def unpack(sums: Floats, gram: Floats) -> None:
    """Add the sums to `gram`: (2, width, width), the high and the low halves."""
    width = gram.shape[1]
    at = 0
    for row in range(width):
        for column in range(row, width):
            for k in range(at, at + LANES):
                add_to_entry(gram, row, column, sums[k], sums[k + LANES])
            at += _ENTRY_SIZE


@inlined
def add_to_vector(sums: Floats, high_at: int, low_at: int, high: Vector, low: Vector) -> None:
    """Add to the vector of double-doubles whose halves are at these indices."""
    high, low = plus(load(sums, high_at), load(sums, low_at), high, low)
    store(sums, high_at, high)
    store(sums, low_at, low)


@inlined
def add_to_entry(gram: Floats, row: int, column: int, high: float, low: float) -> None:
    """Add to an entry of a symmetric matrix of double-doubles, and to its mirror image."""
    high, low = plus(gram[0, row, column], gram[1, row, column], high, low)
    gram[0, row, column] = high
    gram[0, column, row] = high
    gram[1, row, column] = low
    gram[1, column, row] = low
