"""Accurate sums of the values that share a code: `np.bincount` with more digits."""

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, cut_along_grid, round_to_grid


def sum_by_code(codes: Ints, size: int, values: Floats | DoubleDouble) -> DoubleDouble:
    """Return, for each code below `size`, the sum of its values.

    The values are cut along grids on which no partial sum rounds (Rump, Ogita and Oishi, 2008).
    Each grid adds over 30 correct bits to a float's 53. Floats get one, and double-doubles two.
    """

    def add(parts: Floats) -> Floats:
        return np.bincount(codes, parts, size).astype(np.float64)

    high = values.hi if isinstance(values, DoubleDouble) else values
    anchor = np.ldexp(3.0, np.frexp(add(np.abs(high)))[1])[codes]
    coarse = round_to_grid(high, anchor)
    total = DoubleDouble.of(add(coarse))
    rest: Floats = high - coarse

    if isinstance(values, DoubleDouble):
        fine_anchor = anchor * 2.0 ** (len(codes).bit_length() - 50)
        fine, rest = cut_along_grid(rest, values.lo, fine_anchor)
        total += add(fine)
    return total + add(rest)
