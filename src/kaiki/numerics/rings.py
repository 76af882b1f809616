"""The loop that gives each row an earlier value of its own unit.

It is plain Python, which serves a short table without loading Numba. `kernels/rings.py` has the
same loop compiled.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.numerics.arrays import Floats, Ints


def rotate_rings(
    rings: Floats, slots: Ints, units: NDArray[np.signedinteger[Any]], values: Floats, out: Floats
) -> None:
    """Take the oldest value out of each row's ring buffer, and put the row's own in its place.

    rings: (units, depth), the latest values of each unit, or NaN where it has had too few.
    slots: (units,), where each ring's oldest value is.
    units, values, out: (rows,). A row whose unit is -1 gets NaN, and leaves nothing behind.
    """
    depth = rings.shape[1]
    for row in range(len(units)):
        unit = units[row]
        if unit < 0:
            out[row] = np.nan
            continue
        slot = slots[unit]
        out[row] = rings[unit, slot]
        rings[unit, slot] = values[row]
        slots[unit] = slot + 1 if slot + 1 < depth else 0


def count_rows(counts: Ints, units: NDArray[np.signedinteger[Any]], out: Floats) -> None:
    """Number each row within its unit, going on from `counts`, which is (units,)."""
    for row in range(len(units)):
        unit = units[row]
        if unit < 0:
            out[row] = np.nan
            continue
        out[row] = counts[unit]
        counts[unit] += 1
