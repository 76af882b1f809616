"""Sums over the non-zeros of a matrix in compressed sparse row (CSR) form."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.double_double import plus_product, times, two_sum
from kaiki.kernels.simd import compiled, inlined
from kaiki.numerics.arrays import Floats, Ints

# Where each row's entries start, then the column and the value of each entry.
_Csr: TypeAlias = tuple[Ints, Ints, Floats]
# The centre and the scale of each column and last the target, then the columns whose centre is
# not 0, in order.
_Scaling: TypeAlias = tuple[Floats, Floats, Ints]

_NONZEROS, _SUM, _SQUARES, LEAST, GREATEST = range(5)


class _Features(NamedTuple):
    """The features of one row that may not be 0, in order. The first is always the constant 1."""

    high: Floats
    low: Floats
    positions: NDArray[np.uintp]  # in the Gram matrix


@compiled()
def add_sparse(
    sums: Floats,
    keys: Ints,
    rows: _Csr,
    target: Floats,
    weights: Floats,
    scaling: _Scaling,
    span: tuple[int, int],
) -> None:
    """Add w·z·zᵀ of each row in `span` to the sums of its key, in double-double.

    z is the row's features: 1, then (x − centre)·scale for each column, and last the target.

    sums: (keys, entries, 2), the halves of a lower triangle, row after row.
    target: (2, rows), its halves, already centred and scaled.
    weights: (rows,), or empty if there are none.
    """
    _, scale, _ = scaling
    target_position = len(scale)
    most = target_position + 1
    z = _Features(high=np.ones(most), low=np.zeros(most), positions=np.zeros(most, np.uintp))
    start, stop = span
    for row in range(start, stop):
        last = _read_row(z, rows, row, scaling)
        z.high[last] = target[0, row]
        z.low[last] = target[1, row]
        z.positions[last] = target_position
        _add_products(sums, np.uintp(keys[row]), z, last + 1, weights, row)


@inlined
def _read_row(z: _Features, rows: _Csr, row: int, scaling: _Scaling) -> int:
    """Put a row's columns in `z`, after the constant. Return how many features `z` then has.

    A centred column is not 0 even where the row stores nothing. So this merges two sorted lists:
    the stored columns, and the centred ones.
    """
    starts, columns, values = rows
    centre, scale, centred = scaling
    past_all_columns = len(scale)
    entry = np.intp(starts[row])
    stop = np.intp(starts[row + 1])
    next_centred = 0
    count = 1
    while entry < stop or next_centred < len(centred):
        stored = np.intp(columns[entry]) if entry < stop else past_all_columns
        column = min(stored, centred[next_centred]) if next_centred < len(centred) else stored
        x = 0.0
        if column == stored:
            x = values[entry]
            entry += 1
        if centre[column] != 0:
            next_centred += 1
        difference, error = two_sum(x, -centre[column])
        z.high[count] = difference * scale[column]
        z.low[count] = error * scale[column]
        z.positions[count] = column + 1
        count += 1
    return count


@inlined
def _add_products(
    sums: Floats, key: np.uintp, z: _Features, count: int, weights: Floats, row: int
) -> None:
    """Add the weighted products of the first `count` features."""
    one = np.uintp(1)
    for a in range(count):
        x = z.high[a]
        x_low = z.low[a]
        if len(weights):
            x, x_low = times(x, x_low, weights[row], 0.0)
        triangle_row = (z.positions[a] * (z.positions[a] + one)) >> one
        for b in range(np.uintp(a + 1)):
            at = triangle_row + z.positions[b]
            high, low = plus_product(
                sums[key, at, 0], sums[key, at, 1], x, x_low, z.high[b], z.low[b]
            )
            sums[key, at, 0] = high
            sums[key, at, 1] = low


@compiled()
def add_moments(out: Floats, rows: _Csr, weights: Floats, start: int, stop: int) -> None:
    """Add the stored values of rows `start` to `stop` to each column's statistics.

    out: (columns, 5), the count of non-zeros, Σ w·x, Σ w·x², the least x and the greatest x.
    weights: (rows,), or empty if there are none.
    """
    starts, columns, values = rows
    for row in range(start, stop):
        weight = weights[row] if len(weights) else 1.0
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            x = values[entry]
            out[column, _NONZEROS] += 1.0 if x != 0 else 0.0
            out[column, _SUM] += weight * x
            out[column, _SQUARES] += weight * x * x
            out[column, LEAST] = min(out[column, LEAST], x)
            out[column, GREATEST] = max(out[column, GREATEST], x)
