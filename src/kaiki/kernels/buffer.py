"""The buffer: BLOCK rows of some columns, centred and scaled, small enough to stay in the cache.

It is a flat array, in which column j begins at j·PITCH. Column 0 is the constant 1, then come the
variables, and then their products. In double-double, a second buffer holds the low halves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.double_double import times
from kaiki.kernels.simd import (
    FLOAT_BYTES,
    LANES,
    compiled,
    fma,
    gather,
    greater,
    inlined,
    lesser,
    load,
    prefetch,
    select,
    splat,
    store,
)
from kaiki.numerics.arrays import Floats, Ints, Mask

BLOCK = 256
# An odd number of cache lines, so that the columns do not compete for the same cache sets.
PITCH = BLOCK + 8
# Rows copied before turning to the next column. More would thrash the cache on strides such as
# 1,024 bytes.
_ROWS_PER_COPY = 32

_FLOAT64, _FLOAT32, _INT64, _INT32, _UINT8 = range(5)
# The types of column that `fill` can read, with their codes.
DTYPES: dict[np.dtype[Any], int] = {
    np.dtype(np.float64): _FLOAT64,
    np.dtype(np.float32): _FLOAT32,
    np.dtype(np.int64): _INT64,
    np.dtype(np.int32): _INT32,
    np.dtype(np.uint8): _UINT8,  # booleans, conditions and dummies
}


def addresses(columns: Sequence[NDArray[np.number[Any]]]) -> Ints:
    """Return each column's address, stride and dtype code: (columns, 3).

    A kernel then reads the columns where they lie. The caller must keep them alive.
    """
    described = []
    for column in columns:
        address, _ = column.__array_interface__["data"]
        described.append((address, column.strides[0], DTYPES[column.dtype]))
    return np.array(described, np.intp)


@compiled()
def fill(
    buffer: Floats, columns: Ints, first: int, scaling: Floats, ranges: Floats, masked: bool
) -> None:
    """Put (x − centre)·scale of each variable in the buffer, for the rows from `first` on.

    columns: as `addresses` gives them.
    scaling: (2, variables), the centres and then the scales.
    ranges: (variables, 2, LANES) flattened, each lane's least and greatest x. It is updated.
    masked: whether to pass over the rows that have 0 in column 0. All their values are then 0.
    """
    for start in range(0, BLOCK, _ROWS_PER_COPY):
        for j in range(len(columns)):
            stride = columns[j, 1]
            dtype = columns[j, 2]
            address = columns[j, 0] + first * stride
            place = (buffer, scaling, ranges, masked, j, start, address)
            # Each branch compiles to a loop of its own. The first loads whole vectors.
            if dtype == _FLOAT64 and stride == FLOAT_BYTES:
                _copy_rows(*place, FLOAT_BYTES, np.float64(0))
            elif dtype == _FLOAT64:
                _copy_rows(*place, stride, np.float64(0))
            elif dtype == _FLOAT32:
                _copy_rows(*place, stride, np.float32(0))
            elif dtype == _INT64:
                _copy_rows(*place, stride, np.int64(0))
            elif dtype == _INT32:
                _copy_rows(*place, stride, np.int32(0))
            elif stride == 1:
                _copy_rows(*place, 1, np.uint8(0))
            else:
                _copy_rows(*place, stride, np.uint8(0))


@inlined
def _copy_rows(
    buffer: Floats,
    scaling: Floats,
    ranges: Floats,
    masked: bool,
    variable: int,
    start: int,
    address: int,
    stride: int,
    example: np.number[Any],
) -> None:
    """Do the work of `fill` for some rows of one variable, which has the example's type."""
    centre = splat(scaling[0, variable])
    scale = splat(scaling[1, variable])
    least_at = 2 * variable * LANES
    greatest_at = least_at + LANES
    least = load(ranges, least_at)
    greatest = load(ranges, greatest_at)
    # Columns that share cache lines prefetch different rows of the next block, so that between
    # them they cover it.
    bytes_ahead = (BLOCK + variable * 3 % LANES) * stride
    for step in range(0, _ROWS_PER_COPY, LANES):
        row = start + step
        x = gather(address + row * stride, stride, example)
        prefetch(address + row * stride + bytes_ahead)
        value = (x - centre) * scale
        if masked:
            is_chosen = load(buffer, row)
            least = select(is_chosen, lesser(least, x), least)
            greatest = select(is_chosen, greater(greatest, x), greatest)
            value = select(is_chosen, value, splat(0.0))
        else:
            least = lesser(least, x)
            greatest = greater(greatest, x)
        store(buffer, (variable + 1) * PITCH + row, value)
    store(ranges, least_at, least)
    store(ranges, greatest_at, greatest)


@inlined
def set_column(buffer: Floats, column: int, value: float) -> None:
    for row in range(0, BLOCK, LANES):
        store(buffer, column * PITCH + row, splat(value))


@inlined
def set_mask(buffer: Floats, is_chosen: Mask, first: int) -> None:
    """Make column 0 a 1 for each chosen row from `first` on, and a 0 for the others."""
    address: Any = np.intp(is_chosen.ctypes.data) + first
    for row in range(0, BLOCK, LANES):
        store(buffer, row, gather(address + row, 1, np.uint8(0)))


@inlined
def multiply_columns(buffer: Floats, low: Floats, into: int, a: int, b: int) -> None:
    """Make column `into` the product of columns a and b. In floats, `low` is empty."""
    for row in range(0, BLOCK, LANES):
        x = load(buffer, a * PITCH + row)
        y = load(buffer, b * PITCH + row)
        if len(low):
            x_low = load(low, a * PITCH + row)
            y_low = load(low, b * PITCH + row)
            product, product_low = times(x, x_low, y, y_low)
            store(low, into * PITCH + row, product_low)
        else:
            product = x * y
        store(buffer, into * PITCH + row, product)


@inlined
def add_combination(buffer: Floats, into: int, coefficients: Floats) -> None:
    """Add Σⱼ coefficients[j]·(column j) to column `into`."""
    for row in range(0, BLOCK, LANES):
        total = load(buffer, into * PITCH + row)
        for j in range(len(coefficients)):
            total = fma(splat(coefficients[j]), load(buffer, j * PITCH + row), total)
        store(buffer, into * PITCH + row, total)
