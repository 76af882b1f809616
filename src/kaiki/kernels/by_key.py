"""Compiled: each row's products, added in double-double to wherever they belong. Importing this module loads Numba.

The sums are the lower triangle of a matrix, row after row.
"""

from typing import Any

import numpy as np

from kaiki.kernels.double_double import plus_product, times, two_sum
from kaiki.kernels.simd import (
    LANES,
    aligned_zeros,
    compiled,
    gather,
    greater,
    inlined,
    load,
    prefetch,
    splat,
    store,
)
from kaiki.numerics.arrays import Floats, Ints

# A key's record begins with two counts: all its rows, and those since its sums were last carried away.
ROWS, PENDING, CENTRE = range(3)
BLOCK, PITCH = 32, 40
# These sums take one row at a time. Their callers carry them away after about this many, which bounds their rounding.
RUN = 2**18


def run_rounding(rows: Ints) -> Floats:
    """As `products.ROUNDING`, for sums of so many rows."""
    return 2.0**-100 + 2.0**-108 * np.minimum(rows, 2 * RUN)


@compiled(_nrt=False)
def add_by_key(
    records: Floats,
    parts: tuple[int, int, int],
    keys: Ints,
    values: Floats,
    weights: Floats,
    scale: Floats,
    factors: Ints,
    cells: tuple[Ints, Ints],
    turn: tuple[int, int],
    mine: Ints,
    buffer: Floats,
) -> None:
    """Add the rows of the keys that fall to thread `turn[0]` of `turn[1]`, so that threads share no record.

    A record's centre is its first row. Its further `parts`, each of whole vectors, begin at the given places: the
    greatest of each value and then of each negated value; the sums' high halves; and their low halves.
    A row's features are the monomials, then those listed first in `cells`, each at its place there for that row.
    `mine` and `buffer` are the `room` to work in.
    """
    (ends, highs, lows), (members, places), count, tracked = parts, cells, len(scale), len(values)
    dense = 1 + count + len(factors)
    pairs = dense * (dense + 1) // 2
    # A block of rows has a line of PITCH for each monomial and the weight, or each pair, and as many for low halves.
    half, padded = (dense + 1) * PITCH, -(-pairs // LANES) * LANES * PITCH
    z, weighted = buffer, buffer[2 * half * (len(weights) > 0) :]
    products, signed = buffer[4 * half :], buffer[4 * half + 2 * padded :]
    total = 0
    for row in range(len(keys)):
        mine[0, total], mine[1, total] = row, keys[row]
        total += (keys[row] * 40503 & 0xFFFF) * turn[1] >> 16 == turn[
            0
        ]  # Fibonacci hashing, with no division

    for first in range(0, total, BLOCK):
        size, rows, owners = np.uintp(min(BLOCK, total - first)), mine[0, first:], mine[1, first:]
        for i in range(size):
            record = records[owners[i]]
            if record[ROWS] == 0:
                for j in range(count):
                    record[CENTRE + j] = values[j, rows[i]]
                for j in range(ends, highs):
                    record[j] = -np.inf
            record[ROWS] += 1
            record[PENDING] += 1
            z[i], z[np.uintp(dense * PITCH) + i] = 1.0, weights[rows[i]] if len(weights) else 1.0
        for j in range(tracked):
            line, column = signed[j * PITCH :], values[j]
            for i in range(size):
                line[i] = column[rows[i]]
        for j in range(count):
            line = z[(j + 1) * PITCH :]
            for i in range(size):
                line[i] = records[owners[i], np.uintp(CENTRE + j)]

        for at in range(0, np.intp(size), LANES):
            for j in range(tracked):
                store(signed, (tracked + j) * PITCH + at, -load(signed, j * PITCH + at))
            for j in range(count):
                value, error = two_sum(load(signed, j * PITCH + at), -load(z, (j + 1) * PITCH + at))
                store(z, (j + 1) * PITCH + at, value * splat(scale[j]))
                store(z, (j + 1) * PITCH + at + half, error * splat(scale[j]))
            for j in range(len(factors)):
                a, b = factors[j, 0] * PITCH + at, factors[j, 1] * PITCH + at
                _multiply(z, (count + 1 + j) * PITCH + at, half, z, a, z, b, half)
            for j in range(dense if len(weights) else 0):
                _multiply(
                    weighted, j * PITCH + at, half, z, j * PITCH + at, z, dense * PITCH + at, half
                )
            pair = at
            for a in range(dense):
                for b in range(a + 1):
                    _multiply(
                        products, pair, padded, weighted, a * PITCH + at, z, b * PITCH + at, half
                    )
                    pair += PITCH

        for k in range(np.intp(size)):
            coming = (
                records.ctypes.data
                + np.intp(owners[min(k + BLOCK, total - first - 1)]) * records.strides[0]
            )
            for offset in range(0, min(records.strides[0], 1024), 64):
                prefetch(coming + offset)
            record = records[owners[k]]
            for j in range(0, highs - ends, LANES):
                store(
                    record,
                    ends + j,
                    greater(load(record, ends + j), _across(signed, j * PITCH + k)),
                )
            for j in range(0, pairs, LANES):
                high, low = two_sum(load(record, highs + j), _across(products, j * PITCH + k))
                low = low + (load(record, lows + j) + _across(products, padded + j * PITCH + k))
                store(record, highs + j, high + low)
                store(record, lows + j, low - ((high + low) - high))
            for slot in range(len(members)):
                a, place = members[slot] * PITCH + k, places[slot, rows[k]]
                for other in range(dense + slot + 1):
                    b, j = (
                        (other, other)
                        if other < dense
                        else (members[other - dense], places[other - dense, rows[k]])
                    )
                    b, j = b * PITCH + k, j + place * (place + 1) // 2
                    record[highs + j], record[lows + j] = plus_product(
                        record[highs + j],
                        record[lows + j],
                        weighted[a],
                        weighted[half + a],
                        z[b],
                        z[half + b],
                    )


@inlined
def _across(lines: Floats, at: int) -> Any:
    """One row's entry from each of some lines."""
    return gather(lines.ctypes.data + 8 * at, 8 * PITCH, 0.0)


@inlined
def _multiply(
    out: Floats, at: int, out_half: int, x: Floats, a: int, y: Floats, b: int, half: int
) -> None:
    """Some lanes of double-doubles, whose low halves lie so much further on."""
    high, low = times(load(x, a), load(x, half + a), load(y, b), load(y, half + b))
    store(out, at, high)
    store(out, out_half + at, low)


def make_scratch(rows: int, monomials: int, tracked: int) -> tuple[Ints, Floats]:
    """For one thread of `add_by_key`."""
    lines = 4 * (monomials + 1) + monomials * (monomials + 1) + 2 * tracked + 32
    return np.zeros((2, rows + 1), np.uint32), aligned_zeros(lines * PITCH)
