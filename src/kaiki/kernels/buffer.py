"""Compiled: a block of rows, read where they lie in memory, as shifted columns in a cache-sized buffer.

Column j of the buffer begins at j * PITCH. Column 0 is the constant, then come the variables, then their products.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.simd import (
    LANES,
    compiled,
    fma,
    gather,
    greater,
    inlined,
    lesser,
    load,
    prefetch,
    splat,
    store,
)
from kaiki.numerics.arrays import Floats, Ints

DTYPES = {
    np.dtype(kind): code for code, kind in enumerate((np.float64, np.float32, np.int64, np.int32))
}
BLOCK = 256
PITCH = (
    BLOCK + 8
)  # an odd number of cache lines, so that the columns do not compete for the same cache sets
_RUN = 32  # rows copied before turning to the next column; longer runs thrash the cache on strides like 1,024 bytes


def addresses(columns: Sequence[NDArray[Any]]) -> Ints:
    """Where each column lies, its stride and its dtype. The caller keeps the columns alive."""
    return np.array(
        [(x.__array_interface__["data"][0], x.strides[0], DTYPES[x.dtype]) for x in columns],
        np.intp,
    )


@inlined
def _copy(
    z: Floats,
    j: int,
    start: int,
    address: int,
    stride: int,
    example: Any,
    frame: Floats,
    ends: Floats,
) -> None:
    centre, scale = splat(frame[0, j]), splat(frame[1, j])
    low, high = load(ends, 2 * j * LANES), load(ends, (2 * j + 1) * LANES)
    # Columns that share cache lines ask for different rows of the next block, so that between them they cover it.
    ahead = (BLOCK + j * 3 % LANES) * stride
    for step in range(0, _RUN, LANES):
        row = start + step
        x = gather(address + row * stride, stride, example)
        prefetch(address + row * stride + ahead)
        low, high = lesser(low, x), greater(high, x)
        store(z, (j + 1) * PITCH + row, (x - centre) * scale)
    store(ends, 2 * j * LANES, low)
    store(ends, (2 * j + 1) * LANES, high)


@compiled()
def fill(z: Floats, columns: Ints, first: int, frame: Floats, ends: Floats) -> None:
    """Each variable's (x - centre) * scale, from row `first` on. `ends` gathers its least and greatest, by lane."""
    for start in range(0, BLOCK, _RUN):
        for j in range(len(columns)):
            stride, dtype = columns[j, 1], columns[j, 2]
            address = columns[j, 0] + first * stride
            if dtype == 0 and stride == 8:
                _copy(z, j, start, address, 8, np.float64(0), frame, ends)
            elif dtype == 0:
                _copy(z, j, start, address, stride, np.float64(0), frame, ends)
            elif dtype == 1:
                _copy(z, j, start, address, stride, np.float32(0), frame, ends)
            elif dtype == 2:
                _copy(z, j, start, address, stride, np.int64(0), frame, ends)
            else:
                _copy(z, j, start, address, stride, np.int32(0), frame, ends)


@inlined
def multiply(z: Floats, low: Floats, into: int, a: int, b: int) -> None:
    """One column becomes the product of two. Unless it is empty, `low` holds their double-double low halves."""
    for row in range(0, BLOCK, LANES):
        x, y = load(z, a * PITCH + row), load(z, b * PITCH + row)
        product = x * y
        if len(low):
            error = product_error(
                x, load(low, a * PITCH + row), y, load(low, b * PITCH + row), product
            )
            rounded, product = product, product + error
            store(low, into * PITCH + row, error - (product - rounded))
        store(z, into * PITCH + row, product)


@inlined
def product_error(x: Any, x_low: Any, y: Any, y_low: Any, product: Any) -> Any:
    """What the rounded x * y lacks of the product of two double-doubles."""
    return fma(x, y_low, fma(x_low, y, fma(x, y, -product)))


@inlined
def add_combination(z: Floats, into: int, coefficients: Floats) -> None:
    """Add to one column the first columns, each times its coefficient."""
    for row in range(0, BLOCK, LANES):
        total = load(z, into * PITCH + row)
        for j in range(len(coefficients)):
            total = fma(splat(coefficients[j]), load(z, j * PITCH + row), total)
        store(z, into * PITCH + row, total)
