"""Keeping the digits of a nearly perfect fit while summing in floats.

The residual sum of squares is a difference of large sums, so floats lose it when it is tiny. A
*pilot* is a rough fit b₀ to a sample. The kernel sums r = y − X·b₀ in place of y. Those sums are
small, so their rounding is small too. The sums for y = r + X·b₀ then follow in double-double.
"""

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.summary.summary import Gram

# A pilot is used if its residual sum of squares is below this share of the sums that cancel in it.
NEARLY_PERFECT = 1e-4
_UNIT_ROUNDOFF_SQUARED = 2.0**-106
_OTHER_ROUNDINGS = 4  # allowed to each residual for centring and weighting, beside its subtractions


def fit_pilot(sample: Floats) -> Floats | None:
    """Return the coefficients of a sample, if they fit it nearly perfectly.

    `sample` is (features, rows), and its last feature is the target.
    """
    gram = sample @ sample.T
    try:
        pilot = np.asarray(np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), np.float64)
    except np.linalg.LinAlgError:
        return None
    residual = gram[-1, -1] - pilot @ gram[:-1, -1]
    cancelled = gram[-1, -1] + pilot**2 @ gram.diagonal()[:-1]
    return pilot if residual < NEARLY_PERFECT * cancelled else None


def restore_target(gram: Gram, pilot: Floats) -> Gram:
    """Turn the last row and column from the pilot's residual into the target, in place."""
    values, error = gram
    last = len(pilot)
    # Each residual was rounded once for each feature, at the size of what was still to subtract.
    subtracted = pilot**2 @ values.hi[0].diagonal()[:last]
    error[0, last, last] += _UNIT_ROUNDOFF_SQUARED * (last + _OTHER_ROUNDINGS) * subtracted

    target = np.append(pilot, 1.0)  # y, as a combination of the features and r
    with_target = (values[0] * target).sum(axis=1)
    with_target[last] = (with_target * target).sum(axis=0)
    values[0, last] = with_target
    values[0, :, last] = with_target

    error_with_target = error[0] @ target
    error_with_target[last] = error_with_target @ target
    error[0, last] = error_with_target
    error[0, :, last] = error_with_target
    return Gram(values, error).add_rounding()
