"""What every method that works on the rows themselves needs of their columns.

Conjugate gradients and both descents sum squares in plain floats, with no summary to scale them.
"""

from typing import Any

import numpy as np

from kaiki.errors import PrecisionError
from kaiki.numerics.arrays import Floats

PERFECT = 1e-22  # squared residuals below this share of the target's squares are only rounding
_LARGEST = 1e140  # sums of squares of larger numbers overflow, and those of 1/this underflow

UNSQUARABLE = (
    "Some columns of the design matrix are so large or so small that float64 cannot hold their "
    "squares. Change their units."
)


def require_squarable(low: Floats, high: Floats) -> None:
    """Refuse columns with these ranges if float64 cannot hold their squares."""
    sizes = np.maximum(-low, high)
    if not (sizes.max(initial=0) < _LARGEST and sizes[sizes > 0].min(initial=1) > 1 / _LARGEST):
        raise PrecisionError(UNSQUARABLE)


def subtract_centres(matrix: Any, centres: Floats) -> Any:
    """Return a CSR matrix less each column's centre. A centre that is not 0 fills its column."""
    from scipy import sparse

    row_count = matrix.shape[0]
    columns = np.flatnonzero(centres)
    starts = np.arange(row_count + 1) * len(columns)
    arrays = (np.tile(centres[columns], row_count), np.tile(columns, row_count), starts)
    return matrix - sparse.csr_array(arrays, matrix.shape)
