"""Standardising features, given only their Gram matrix."""

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.summary import Moments

_MEAN_ROUNDING = 1e-15  # a standard deviation below this share of the mean counts as 0


def moments_from_sums(sums: DoubleDouble, squares: DoubleDouble, weight: DoubleDouble) -> Moments:
    """Return each feature's moments, given its Σw·f and Σw·f², and Σw."""
    mean = sums / weight
    centred_squares = np.maximum((squares - mean * sums).hi, 0)
    std = np.sqrt(centred_squares / weight.hi)
    return Moments(mean.hi, np.where(std > _MEAN_ROUNDING * np.abs(mean.hi), std, 0.0))


def standardising_change(mean: Floats, scale: Floats) -> BasisChange:
    """Return the change that turns each feature f into (f − mean·f₀)·scale.

    The first feature, f₀, must be the constant 1, unless every mean is 0.
    """
    size = len(mean)
    columns = np.stack([np.zeros(size, np.intp), np.arange(size)], axis=1)
    values = np.stack([-mean * scale, scale], axis=1)
    return BasisChange(
        rows=np.arange(size).repeat(2), columns=columns.ravel(), values=values.reshape(1, -1, 1)
    )
