"""Compiled: the cross-products of shifted columns and their powers, in floats or in double-double.

Importing this module loads Numba.
"""

from typing import Any, NamedTuple

import numpy as np

from kaiki.kernels.buffer import BLOCK, PITCH, add_combination, fill, multiply, product_error
from kaiki.kernels.simd import (
    LANES,
    aligned_zeros,
    compiled,
    fma,
    fold,
    inlined,
    load,
    splat,
    store,
)
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, two_sum

_BLOCKS_PER_CARRY = 16
_SHARE = LANES // 4  # the lanes that one sum of a tile is left in
_STACKED = (
    LANES == 8
)  # there are registers for two tiles at once, which halves what is read from the further caches
_two_sum = inlined(two_sum)


class Job(NamedTuple):
    """What to sum over any range of rows."""

    scaling: Floats  # each variable's centre, and its scale
    factors: Ints  # for each higher monomial, the two earlier columns that it is the product of
    pilot: Floats  # unless empty, the last variable is replaced by its residual from these coefficients
    precise: bool


def cross_products(
    job: Job, columns: Ints, span: slice, roots: Floats
) -> tuple[DoubleDouble, Floats, Floats]:
    """The products of all monomials over at least BLOCK rows, and each variable's least and greatest value.

    Unless they are empty, the two rows of `roots` add up to what the rows of the span are multiplied by.
    """
    width = len(columns) + 1 + len(job.factors)
    buffered, bounded = (width + 4) * PITCH, 2 * len(columns) * LANES
    if job.precise:
        summed = width * (width + 1) * LANES
    else:
        summed = 6 * LANES * sum(len(range(i, width, 2)) for i in range(0, width, 4))
    memory = aligned_zeros(buffered * (1 + job.precise) + bounded + summed)
    z, ends, sums = (
        memory[:buffered],
        memory[buffered : buffered + bounded],
        memory[buffered + bounded :][:summed],
    )
    low = memory[buffered + bounded + summed :][: buffered * job.precise]
    by_lane = ends.reshape(-1, 2, LANES)
    by_lane[:, 0], by_lane[:, 1] = np.inf, -np.inf
    out = np.zeros((2, width, width))
    _accumulate(
        columns,
        span.start,
        span.stop,
        job.scaling,
        job.factors,
        -job.pilot,
        roots,
        z,
        low,
        ends,
        sums,
        out,
    )
    return DoubleDouble(out[0], out[1]), by_lane[:, 0].min(axis=1), by_lane[:, 1].max(axis=1)


@compiled()
def _accumulate(
    columns: Ints,
    start: int,
    stop: int,
    frame: Floats,
    factors: Ints,
    pilot: Floats,
    roots: Floats,
    z: Floats,
    low: Floats,
    ends: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    count, width = len(columns), out.shape[1]
    spare, precise = (
        width + 3,
        len(low) > 0,
    )  # the tiles read up to three columns of zeros past the last
    first_shift = frame.copy()
    if precise:  # centring comes afterwards, where its rounding is kept
        first_shift[0, :] = 0.0
    for block in range(start, stop, BLOCK):
        # The last block steps back to stay inside the range, and gives the rows that it repeats no weight.
        first = min(block, stop - BLOCK)
        fill(z, columns, first, first_shift, ends)
        if precise:
            _centre(z, low, frame)
        weighted = roots.shape[1] > 0 or first < block
        if weighted or block == start:
            for row in range(BLOCK):
                z[row] = 1.0
        for k in range(len(factors)):
            multiply(z, low, count + 1 + k, factors[k, 0], factors[k, 1])
        if len(pilot):
            add_combination(z, count, pilot)
        if weighted:
            for row in range(BLOCK):
                given = roots[0, first + row - start] if roots.shape[1] else 1.0
                z[spare * PITCH + row] = given if first + row >= block else 0.0
                if precise:
                    given = roots[1, first + row - start] if roots.shape[1] else 0.0
                    low[row], low[spare * PITCH + row] = 0.0, given if first + row >= block else 0.0
            for j in range(width):
                multiply(z, low, j, j, spare)
        if precise:
            _add_precisely(z, low, width, sums)
        else:
            _add_tiles(
                z,
                width,
                sums,
                block + BLOCK >= stop or (block // BLOCK + 1) % _BLOCKS_PER_CARRY == 0,
            )
    if precise:
        _unpack_pairs(sums, out)
    else:
        _unpack_tiles(sums, out)


@inlined
def _four(totals: Any, z: Floats, a: int, b: int) -> Any:
    """Add the products of four neighbouring columns with another, over one vector of rows."""
    (s0, s1, s2, s3), x = totals, load(z, b)
    a0, a1, a2, a3 = load(z, a), load(z, a + PITCH), load(z, a + 2 * PITCH), load(z, a + 3 * PITCH)
    return fma(a0, x, s0), fma(a1, x, s1), fma(a2, x, s2), fma(a3, x, s3)


@inlined
def _put(sums: Floats, at: int, s: Any, t: Any) -> None:
    store(sums, at, load(sums, at) + fold(fold(s[0], s[1]), fold(s[2], s[3])))
    store(sums, at + LANES, load(sums, at + LANES) + fold(fold(t[0], t[1]), fold(t[2], t[3])))


@inlined
def _add_tiles(z: Floats, width: int, sums: Floats, carry: bool) -> None:
    """Tiles of 4 x 2 columns keep their sums in registers. `sums` has three parts: recent sums, and a double-double."""
    at = 0
    for i in range(0, width, 4):
        below = (
            2 * LANES * len(range(i + 4, width, 2))
        )  # how much further on the next row of tiles has the same j
        for j in range(i, width, 2):
            a, b = i * PITCH, j * PITCH
            s = t = u = v = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
            if _STACKED and i % 8 == 0 and j >= i + 4:
                for row in range(0, BLOCK, LANES):
                    s, t = _four(s, z, a + row, b + row), _four(t, z, a + row, b + PITCH + row)
                    u, v = (
                        _four(u, z, a + 4 * PITCH + row, b + row),
                        _four(v, z, a + 4 * PITCH + row, b + PITCH + row),
                    )
                _put(sums, at, s, t)
                _put(sums, at + below, u, v)
            elif not _STACKED or i % 8 == 0:
                for row in range(0, BLOCK, LANES):
                    s, t = _four(s, z, a + row, b + row), _four(t, z, a + row, b + PITCH + row)
                _put(sums, at, s, t)
            at += 2 * LANES
    for k in range(0, at if carry else 0, LANES):
        _carry(sums, at + k, 2 * at + k, load(sums, k), splat(0.0))
        store(sums, k, splat(0.0))


@inlined
def _centre(z: Floats, low: Floats, frame: Floats) -> None:
    for j in range(frame.shape[1]):
        shift = splat(-frame[0, j] * frame[1, j])
        for at in range((j + 1) * PITCH, (j + 1) * PITCH + BLOCK, LANES):
            value, error = _two_sum(load(z, at), shift)
            store(z, at, value)
            store(low, at, error)


@inlined
def _add_precisely(z: Floats, low: Floats, width: int, sums: Floats) -> None:
    """Every product and every addition keeps its rounding error (Ogita, Rump and Oishi, 2005)."""
    at = 0
    for i in range(0, width * PITCH, PITCH):
        for j in range(i, width * PITCH, PITCH):
            total = errors = splat(0.0)
            for row in range(0, BLOCK, LANES):
                x, y = load(z, i + row), load(z, j + row)
                product = x * y
                total, error = _two_sum(total, product)
                errors = errors + (
                    error + product_error(x, load(low, i + row), y, load(low, j + row), product)
                )
            _carry(sums, at, at + LANES, total, errors)
            at += 2 * LANES


@inlined
def _carry(sums: Floats, high_at: int, low_at: int, high: Any, low: Any) -> None:
    total, error = _two_sum(load(sums, high_at), high)
    total, error = _two_sum(total, error + (load(sums, low_at) + low))
    store(sums, high_at, total)
    store(sums, low_at, error)


@inlined
def _record(out: Floats, a: int, b: int, high: float, low: float) -> None:
    total, error = _two_sum(out[0, a, b], high)
    out[0, a, b], out[1, a, b] = out[0, b, a], out[1, b, a] = _two_sum(
        total, error + (out[1, a, b] + low)
    )


@inlined
def _unpack_tiles(sums: Floats, out: Floats) -> None:
    at = part = len(sums) // 3
    for i in range(0, out.shape[1], 4):
        for j in range(i, out.shape[1], 2):
            for k in range(2 * LANES):
                a, b = i + k % LANES // _SHARE, j + k // LANES
                if a <= b < out.shape[1]:
                    _record(out, a, b, sums[at + k], sums[at + part + k])
            at += 2 * LANES


@inlined
def _unpack_pairs(sums: Floats, out: Floats) -> None:
    at = 0
    for a in range(out.shape[1]):
        for b in range(a, out.shape[1]):
            for k in range(at, at + LANES):
                _record(out, a, b, sums[k], sums[k + LANES])
            at += 2 * LANES
