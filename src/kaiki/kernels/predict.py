"""A linear equation's values, from columns that are read where they lie."""

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.buffer import BLOCK, PITCH, add_combination, fill
from kaiki.kernels.simd import LANES, compiled, load, splat, store
from kaiki.numerics.arrays import Floats, Ints


@compiled()
def combine(
    columns: Ints,
    start: int,
    stop: int,
    frame: Floats,
    coefficients: Floats,
    ranges: Floats,
    out: Floats,
    suspect: NDArray[np.bool_],
) -> None:
    """out = the first coefficient, plus the others times the shifted columns, over at least BLOCK rows.

    Unless it is empty, `suspect` marks each block of rows that reaches outside the columns' `ranges`.
    """
    result, limits = len(coefficients), ranges.repeat(LANES)
    z, ends = np.ones((result + 1) * PITCH), limits.copy()
    for block in range(start, stop, BLOCK):
        first = min(block, stop - BLOCK)
        fill(z, columns, first, frame, ends)
        moved = False
        for j in range(len(ends) if len(suspect) else 0):
            moved |= ends[j] != limits[j]
            ends[j] = limits[j]
        for row in range(first, first + BLOCK * moved):
            suspect[row] = True
        for row in range(0, BLOCK, LANES):
            store(z, result * PITCH + row, splat(0.0))
        add_combination(z, result, coefficients)
        for row in range(0, BLOCK, LANES):
            store(out, first + row, load(z, result * PITCH + row))
