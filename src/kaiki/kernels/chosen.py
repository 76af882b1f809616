"""Copying the rows that a condition chooses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Mask


@compiled()
def copy_chosen(values: NDArray[Any], is_chosen: Mask, out: NDArray[Any]) -> None:
    """Set out = values[is_chosen]. `out` must have just that length.

    Every row is written, and one that is not chosen is overwritten by the next. So the loop has no
    branch that depends on the data.
    """
    row = np.uintp(0)
    filled = np.uintp(0)
    while filled < np.uintp(len(out)):
        out[filled] = values[row]
        filled += np.uintp(is_chosen[row])
        row += np.uintp(1)
