"""The compiled pass: shifted cross-products of columns, read where they lie in memory.

A block of rows is copied into a cache-sized buffer, one column after another, and multiplied there in tiles of
4 x 2 columns whose sums stay in registers. Importing this module loads Numba.
"""

from collections.abc import Sequence
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from kaiki.summary.extended import Extended, Floats, Ints, two_sum
from kaiki.summary.lanes import LANES, Function, compiled, fold, gather, greater, lesser, load, prefetch, splat, store

DTYPES = {np.dtype(kind): code for code, kind in enumerate((np.float64, np.float32, np.int64, np.int32))}
BLOCK = 256
# An odd number of cache lines, so that the buffer's columns do not compete for the same cache sets.
_PITCH = BLOCK + 8
_RUN = 32  # rows copied before turning to the next column; longer runs thrash the cache on strides like 1,024 bytes
_BLOCKS_PER_CARRY = 16
_SHARE = LANES // 4  # the lanes that one sum of a tile is left in


def _inlined(function: Function) -> Function:
    return cast(Function, numba.njit(function, forceinline=True, _nrt=False, no_cpython_wrapper=True))


_two_sum = _inlined(two_sum)


@_inlined
def _copy(z: Floats, j: int, start: int, address: int, stride: int, example: Any, frame: Floats, ends: Floats) -> None:
    """A run of column j becomes (x - centre) * scale * column 0, which holds the weights' roots."""
    centre, scale = splat(frame[0, j - 1]), splat(frame[1, j - 1])
    low, high = load(ends, 2 * j * LANES), load(ends, (2 * j + 1) * LANES)
    # Columns that share cache lines ask for different rows of the next block, so that between them they cover it.
    ahead = (BLOCK + j * 3 % LANES) * stride
    for step in range(0, _RUN, LANES):
        row = start + step
        x = gather(address + row * stride, stride, example)
        prefetch(address + row * stride + ahead)
        low, high = lesser(low, x), greater(high, x)
        store(z, j * _PITCH + row, (x - centre) * scale * load(z, row))
    store(ends, 2 * j * LANES, low)
    store(ends, (2 * j + 1) * LANES, high)


@_inlined
def _fill(z: Floats, columns: Ints, first: int, frame: Floats, ends: Floats) -> None:
    for start in range(0, BLOCK, _RUN):
        for j in range(1, len(columns) + 1):
            stride, dtype = columns[j - 1, 1], columns[j - 1, 2]
            address = columns[j - 1, 0] + first * stride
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


@_inlined
def _tile(z: Floats, i: int, j: int, sums: Floats, at: int) -> None:
    """Add the products of columns i..i+3 with columns j and j+1."""
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0.0)
    for row in range(0, BLOCK, LANES):
        a = i * _PITCH + row
        a0, a1, a2, a3 = load(z, a), load(z, a + _PITCH), load(z, a + 2 * _PITCH), load(z, a + 3 * _PITCH)
        b, c = load(z, j * _PITCH + row), load(z, (j + 1) * _PITCH + row)
        s0, s1, s2, s3 = s0 + a0 * b, s1 + a1 * b, s2 + a2 * b, s3 + a3 * b
        t0, t1, t2, t3 = t0 + a0 * c, t1 + a1 * c, t2 + a2 * c, t3 + a3 * c
    store(sums, at, load(sums, at) + fold(fold(s0, s1), fold(s2, s3)))
    store(sums, at + LANES, load(sums, at + LANES) + fold(fold(t0, t1), fold(t2, t3)))


@_inlined
def _subtract_pilot(z: Floats, pilot: Floats) -> None:
    target = len(pilot) * _PITCH
    for row in range(0, BLOCK, LANES):
        residual = load(z, target + row)
        for j in range(len(pilot)):
            residual = residual - splat(pilot[j]) * load(z, j * _PITCH + row)
        store(z, target + row, residual)


@_inlined
def _unpack(sums: Floats, high: Floats, low: Floats) -> None:
    at = 0
    for i in range(0, len(high), 4):
        for j in range(i, len(high), 2):
            for k in range(2 * LANES):
                a, b = i + k % LANES // _SHARE, j + k // LANES
                if a <= b < len(high):
                    total, error = _two_sum(high[a, b], sums[1, at + k])
                    high[a, b], low[a, b] = _two_sum(total, low[a, b] + error + sums[2, at + k])
                    high[b, a], low[b, a] = high[a, b], low[a, b]
            at += 2 * LANES


@compiled()
def _accumulate(
    columns: Ints, start: int, stop: int, frame: Floats, roots: Floats, pilot: Floats, memory: Floats, out: Floats
) -> None:
    """Add each block's tiles to sums[0], and now and then carry those into the double-double sums[1] + sums[2]."""
    width = len(columns) + 1
    buffered, bounded = (width + 3) * _PITCH, (width + 3) * _PITCH + 2 * width * LANES
    z, ends = memory[:buffered], memory[buffered:bounded]
    sums = memory[bounded:].reshape(3, (len(memory) - bounded) // 3)
    for k in range(len(ends)):
        ends[k] = -np.inf if k // LANES % 2 else np.inf
    for block in range(start, stop, BLOCK):
        # The last block steps back to stay inside the range, and gives the rows that it repeats no weight.
        first = min(block, stop - BLOCK)
        if len(roots) or block == start or first < block:
            for row in range(BLOCK):
                z[row] = 0.0 if first + row < block else roots[first + row - start] if len(roots) else 1.0
        _fill(z, columns, first, frame, ends)
        if len(pilot):
            _subtract_pilot(z, pilot)
        at = 0
        for i in range(0, width, 4):
            for j in range(i, width, 2):
                _tile(z, i, j, sums, at)
                at += 2 * LANES
        if block + BLOCK >= stop or (block // BLOCK + 1) % _BLOCKS_PER_CARRY == 0:
            for k in range(at):
                sums[1, k], error = _two_sum(sums[1, k], sums[0, k])
                sums[2, k] += error
                sums[0, k] = 0.0
    _unpack(sums, out[0], out[1])
    for j in range(1, width):
        out[2, 0, j], out[2, 1, j] = ends[2 * j * LANES], ends[(2 * j + 1) * LANES]
        for lane in range(LANES):
            out[2, 0, j] = min(out[2, 0, j], ends[2 * j * LANES + lane])
            out[2, 1, j] = max(out[2, 1, j], ends[(2 * j + 1) * LANES + lane])


def addresses(columns: Sequence[NDArray[Any]]) -> Ints:
    """Where each column lies, its stride and its dtype. The caller keeps the columns alive."""
    return np.array([(x.__array_interface__["data"][0], x.strides[0], DTYPES[x.dtype]) for x in columns], np.intp)


def cross_products(
    columns: Ints, span: slice, frame: Floats, roots: Floats, pilot: Floats
) -> tuple[Extended, Floats, Floats]:
    """The products of 1 and the shifted columns over at least BLOCK rows, and each column's least and greatest value.

    `frame` holds the centres and scales. `roots`, unless empty, multiply the rows of the span. A `pilot`, unless
    empty, holds coefficients for 1 and all columns but the last, which is replaced by its residual.
    """
    width = len(columns) + 1
    tiles = sum(len(range(i, width, 2)) for i in range(0, width, 4))
    memory = np.zeros((width + 3) * _PITCH + (2 * width + 6 * tiles) * LANES + 8)
    aligned = -memory.__array_interface__["data"][0] % 64 // 8
    out = np.zeros((3, width, width))
    _accumulate(columns, span.start, span.stop, frame, roots, pilot, memory[aligned : aligned - 8], out)
    return Extended(out[0], out[1]), out[2, 0, 1:], out[2, 1, 1:]
