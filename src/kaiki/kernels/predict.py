"""A linear equation's values, from columns that are read where they lie."""

import numpy as np

from kaiki.kernels.buffer import BLOCK, PITCH, add_combination, fill, set_column
from kaiki.kernels.simd import LANES, compiled, inlined, load, store
from kaiki.numerics.arrays import Floats, Ints, Mask


@compiled()
def combine(
    columns: Ints,
    start: int,
    stop: int,
    scaling: Floats,
    coefficients: Floats,
    ranges: Floats,
    out: Floats,
    suspect: Mask,
) -> None:
    """Set out = c₀ + Σⱼ cⱼ·(xⱼ − centreⱼ)·scaleⱼ, for rows `start` to `stop`: at least BLOCK.

    columns, scaling: as `buffer.fill` takes them.
    ranges: (variables, 2) flattened, the least and the greatest value that is expected of each.
    suspect: unless it is empty, it is set for all rows of a block with a value outside its range.
    """
    result_column = len(coefficients)
    buffer = np.ones((result_column + 1) * PITCH)
    expected = ranges.repeat(LANES)
    seen = expected.copy()
    for block in range(start, stop, BLOCK):
        first = min(block, stop - BLOCK)  # the last block steps back to stay in the range
        fill(buffer, columns, first, scaling, seen, False)
        if len(suspect) and _restore_ranges(seen, expected):
            for row in range(first, first + BLOCK):
                suspect[row] = True
        set_column(buffer, result_column, 0.0)
        add_combination(buffer, result_column, coefficients)
        for row in range(0, BLOCK, LANES):
            store(out, first + row, load(buffer, result_column * PITCH + row))


@inlined
def _restore_ranges(seen: Floats, expected: Floats) -> bool:
    """Set `seen` back to `expected`, and return whether a block had widened it."""
    widened = False
    for j in range(len(seen)):
        widened |= seen[j] != expected[j]
        seen[j] = expected[j]
    return widened
