"""The Gram matrix of dense columns and their products, in floats or in double-double.

Each block of rows is read into the `buffer`, and `float_sums` or `precise_sums` adds its products.
"""

from typing import NamedTuple

import numpy as np

from kaiki.kernels import float_sums, precise_sums
from kaiki.kernels.buffer import (
    BLOCK,
    PITCH,
    add_combination,
    fill,
    multiply_columns,
    set_column,
    set_mask,
)
from kaiki.kernels.double_double import two_sum
from kaiki.kernels.float_sums import PADDING_COLUMNS
from kaiki.kernels.simd import LANES, aligned_zeros, compiled, inlined, load, splat, store
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.double_double import DoubleDouble

# How long a sum stays in plain floats. The bound on this kernel's rounding depends on it.
_BLOCKS_PER_CARRY = 16


class Job(NamedTuple):
    """What to sum, over any range of rows."""

    scaling: Floats  # (2, variables): the centres, then the scales
    factors: Ints  # (higher monomials, 2): the two earlier monomials whose product each one is
    pilot: Floats  # unless empty, the last variable becomes its residual from these coefficients
    precise: bool  # whether to sum in double-double
    # Unless empty, it marks the only rows to sum. It is contiguous, and the job is not `precise`.
    is_chosen: Mask = np.empty(0, np.bool_)


class _Workspace(NamedTuple):
    buffer: Floats  # the monomials, the padding, and last the roots of the weights
    low: Floats  # the buffer's low halves. In floats it is empty.
    ranges: Floats  # as `fill` keeps them
    sums: Floats  # as `float_sums` or `precise_sums` keeps them


def cross_products(
    job: Job, columns: Ints, span: slice, roots: Floats
) -> tuple[DoubleDouble, Floats, Floats]:
    """Return Σ w·z·zᵀ over the rows of `span`, and each variable's least and greatest value.

    z is a row's monomials: 1, then (x − centre)·scale for each variable, then the higher ones.

    columns: the variables, as `buffer.addresses` gives them.
    span: at least BLOCK rows.
    roots: √w for the rows of the span. It is (1, rows) in floats, (2, rows) for the halves in
        double-double, and (2, 0) if there are no weights.
    """
    width = 1 + len(columns) + len(job.factors)
    workspace = _allocate(len(columns), width, precise=job.precise)
    ranges = workspace.ranges.reshape(-1, 2, LANES)
    least = ranges[:, 0]
    greatest = ranges[:, 1]
    least.fill(np.inf)
    greatest.fill(-np.inf)

    fill_scaling = job.scaling.copy()
    if job.precise:
        fill_scaling[0] = 0.0  # `fill` would round the differences, so `_centre` takes them
    gram = np.zeros((2, width, width))
    _accumulate(
        gram, job, columns, span.start, span.stop, roots, fill_scaling, -job.pilot, workspace
    )
    return DoubleDouble(gram[0], gram[1]), least.min(axis=1), greatest.max(axis=1)


def _allocate(variable_count: int, width: int, *, precise: bool) -> _Workspace:
    """Return zeros for each part of the workspace, side by side in memory."""
    buffer_size = (width + PADDING_COLUMNS + 1) * PITCH
    if precise:
        sums_size = precise_sums.count_floats(width)
        low_size = buffer_size
    else:
        sums_size = float_sums.count_floats(width)
        low_size = 0
    sums_start = buffer_size + variable_count * 2 * LANES
    low_start = sums_start + sums_size
    memory = aligned_zeros(low_start + low_size)
    return _Workspace(
        buffer=memory[:buffer_size],
        ranges=memory[buffer_size:sums_start],
        sums=memory[sums_start:low_start],
        low=memory[low_start:],
    )


@compiled(_nrt=False)
def _accumulate(
    gram: Floats,
    job: Job,
    columns: Ints,
    start: int,
    stop: int,
    roots: Floats,
    fill_scaling: Floats,
    negated_pilot: Floats,
    workspace: _Workspace,
) -> None:
    """Add the products of rows `start` to `stop` to `gram`: (2, width, width)."""
    buffer, low, ranges, sums = workspace
    last_variable = len(columns)
    width = gram.shape[1]
    is_masked = len(job.is_chosen) > 0
    for block in range(start, stop, BLOCK):
        # The last block steps back to stay in the range. The rows that it repeats get no weight.
        first = min(block, stop - BLOCK)
        repeated = block - first
        is_weighted = roots.shape[1] > 0 or repeated > 0

        if is_masked:
            set_mask(buffer, job.is_chosen, first)
        elif block == start or is_weighted:  # weighing overwrites the constant
            set_column(buffer, 0, 1.0)
            if job.precise:
                set_column(low, 0, 0.0)
        fill(buffer, columns, first, fill_scaling, ranges, is_masked)
        if job.precise:
            _centre(buffer, low, job.scaling)
        for k in range(len(job.factors)):
            into = last_variable + 1 + k
            multiply_columns(buffer, low, into, job.factors[k, 0], job.factors[k, 1])
        if len(negated_pilot):
            add_combination(buffer, last_variable, negated_pilot)
        if is_weighted:
            _weigh(buffer, low, width, roots, first - start, repeated)

        if job.precise:
            precise_sums.add_block(sums, buffer, low, width)
        else:
            float_sums.add_block(sums, buffer, width)
            is_last = block + BLOCK >= stop
            if is_last or (block // BLOCK + 1) % _BLOCKS_PER_CARRY == 0:
                float_sums.carry(sums)

    if job.precise:
        precise_sums.unpack(sums, gram)
    else:
        float_sums.unpack(sums, gram)


@inlined
def _centre(buffer: Floats, low: Floats, scaling: Floats) -> None:
    """Subtract centre·scale from each variable, exactly. A scale is a power of 2."""
    for variable in range(scaling.shape[1]):
        shift = splat(-scaling[0, variable] * scaling[1, variable])
        column_start = (variable + 1) * PITCH
        for at in range(column_start, column_start + BLOCK, LANES):
            value, error = two_sum(load(buffer, at), shift)
            store(buffer, at, value)
            store(low, at, error)


@inlined
def _weigh(
    buffer: Floats, low: Floats, width: int, roots: Floats, offset: int, repeated: int
) -> None:
    """Multiply the block's rows by `roots` from `offset` on, and its first `repeated` rows by 0."""
    roots_column = width + PADDING_COLUMNS
    at = roots_column * PITCH
    _put_roots(buffer[at:], roots[0, offset:], 1.0, repeated)
    if len(low):
        _put_roots(low[at:], roots[1, offset:], 0.0, repeated)
    for column in range(width):
        multiply_columns(buffer, low, column, column, roots_column)


@inlined
def _put_roots(column: Floats, roots: Floats, default: float, repeated: int) -> None:
    for row in range(0, BLOCK, LANES):
        store(column, row, load(roots, row) if len(roots) else splat(default))
    for row in range(repeated):
        column[row] = 0.0
