"""The basis of `numerics.splines` on many rows, with the same roundings and no temporary arrays."""

import numpy as np

from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats
from kaiki.numerics.splines import spline_cubics

_BLOCK = 512  # rows, which stay in the fastest cache while each interval is added


def fill_spline_basis(x: Floats, knots: tuple[float, ...], basis: Floats) -> None:
    """Set `basis`, which is (columns, rows), to the basis at x."""
    _fill(np.ascontiguousarray(x), np.array(knots), spline_cubics(knots), basis)


@compiled(error_model="numpy")
def _fill(x: Floats, knots: Floats, cubics: Floats, basis: Floats) -> None:
    count = len(cubics)
    first = knots[0]
    last = knots[-1]
    for block in range(0, len(x), _BLOCK):
        values = x[block : block + _BLOCK]
        for column in range(count):
            out = basis[column, block : block + _BLOCK]
            slope_before = 1.0 if column == 0 else 0.0
            slope_after = 1.0 if column == count - 1 else 0.0
            for row in range(len(values)):
                before = values[row] - first
                after = values[row] - last
                # Written so that a missing x gives a missing value.
                out[row] = slope_before * (0.0 if before > 0 else before)
                out[row] += slope_after * (0.0 if after < 0 else after)
            for interval in range(max(column - 1, 0), min(column + 2, count)):
                start = knots[interval]
                stretch = 1 / (knots[interval + 1] - start)
                linear, square, cube = cubics[column, interval]
                for row in range(len(values)):
                    t = min(max((values[row] - start) * stretch, 0.0), 1.0)
                    out[row] += t * (linear + t * (square + t * cube))
