"""Sums over the non-zeros of a matrix in CSR form."""

import numpy as np

from kaiki.kernels.double_double import plus_product, times, two_sum
from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats, Ints


@compiled()
def add_sparse(
    sums: Floats,
    keys: Ints,
    rows: tuple[Ints, Ints, Floats],
    target: Floats,
    weights: Floats,
    frame: tuple[Floats, Floats, Ints],
    span: tuple[int, int],
) -> None:
    """For features 1, the columns of some CSR `rows`, and the target, whose two halves are in the frame already.

    `sums` is by key, place and half. The `frame` is each variable's centre and scale, and those not centred at 0.
    """
    (starts, columns, cells), (centre, scale, centred) = rows, frame
    z, low, places = (
        np.ones(len(scale) + 1),
        np.zeros(len(scale) + 1),
        np.zeros(len(scale) + 1, np.uintp),
    )
    for row in range(span[0], span[1]):
        size, key, entry, stop, coming = (
            1,
            np.uintp(keys[row]),
            np.intp(starts[row]),
            np.intp(starts[row + 1]),
            0,
        )
        while entry < stop or coming < len(centred):
            stored = np.intp(columns[entry]) if entry < stop else len(scale)
            j = min(stored, centred[coming]) if coming < len(centred) else stored
            value, error = two_sum(cells[entry] if j == stored else 0.0, -centre[j])
            z[size], low[size], places[size] = value * scale[j], error * scale[j], j + 1
            size, entry, coming = size + 1, entry + (j == stored), coming + (centre[j] != 0)
        z[size], low[size], places[size] = target[0, row], target[1, row], len(scale)
        for a in range(size + 1):
            x, x_low = times(z[a], low[a], weights[row], 0.0) if len(weights) else (z[a], low[a])
            first = places[a] * (places[a] + np.uintp(1)) >> np.uintp(1)
            for b in range(np.uintp(a + 1)):
                at = first + places[b]
                high, rest = plus_product(
                    sums[key, at, 0], sums[key, at, 1], x, x_low, z[b], low[b]
                )
                sums[key, at, 0], sums[key, at, 1] = high, rest


@compiled()
def add_moments(
    out: Floats, rows: tuple[Ints, Ints, Floats], weights: Floats, start: int, stop: int
) -> None:
    """Each row of `out` gathers a column's `sparse.ColumnSums`."""
    starts, columns, cells = rows
    for row in range(start, stop):
        weight = weights[row] if len(weights) else 1.0
        for entry in range(starts[row], starts[row + 1]):
            j, x = columns[entry], cells[entry]
            out[j, 0] += x != 0
            out[j, 1] += weight * x
            out[j, 2] += weight * x * x
            out[j, 3], out[j, 4] = min(out[j, 3], x), max(out[j, 4], x)
