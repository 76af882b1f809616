"""Standardising columns, given only their cross-products."""

from typing import NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble, extended
from kaiki.summary.expansion import Expansion


class Moments(NamedTuple):
    """Each column's weighted mean, and its root mean square about that mean."""

    mean: Floats
    spread: Floats

    @staticmethod
    def of(sums: DoubleDouble, squares: DoubleDouble, weight: DoubleDouble) -> "Moments":
        """A spread below the rounding of the mean is 0."""
        means = sums / weight
        spread = np.sqrt(np.maximum((squares - means * sums).hi, 0) / weight.hi)
        return Moments(means.hi, np.where(spread > 1e-15 * np.abs(means.hi), spread, 0.0))


def affine(mean: Floats, scale: Floats) -> Expansion:
    """Each column becomes (column - mean·first column)·scale. The first is the constant, or else `mean` is 0."""
    size = len(mean)
    weights = np.stack([-mean * scale, scale], axis=1).reshape(1, -1, 1)
    columns = np.stack([np.zeros(size, np.intp), np.arange(size)], axis=1).ravel()
    return Expansion(np.arange(size).repeat(2), columns, extended(weights))
