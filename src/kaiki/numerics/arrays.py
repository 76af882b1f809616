"""Names for the kinds of NumPy array, and small operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]  # always float64
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Decimals: TypeAlias = NDArray[np.object_]  # of decimal.Decimal


def diagonal(matrices: Floats) -> Floats:
    """Return the diagonals of matrices: (..., n, n) to (..., n)."""
    return matrices.diagonal(0, -2, -1)


def add_to_diagonal(matrices: Floats, values: Floats) -> Floats:
    """Return a copy of (..., n, n) matrices with (..., n) values added to their diagonals."""
    result = matrices.copy()
    diagonals = writable_diagonal(result)
    diagonals += values
    return result


def diagonal_matrices(values: Floats) -> Floats:
    """Return the matrices that have these diagonals: (..., n) to (..., n, n)."""
    result = np.zeros((*values.shape, values.shape[-1]))
    writable_diagonal(result)[:] = values
    return result


def writable_diagonal(matrices: Floats) -> Floats:
    diagonals = diagonal(matrices)
    diagonals.setflags(write=True)
    return diagonals


def any_of(mask: Mask) -> bool:
    """Return `mask.any()`, in a fifth of the time on a short array."""
    return bool(np.count_nonzero(mask))


def all_of(mask: Mask) -> bool:
    """Return `mask.all()`, in a fifth of the time on a short array."""
    return bool(np.count_nonzero(mask) == mask.size)


def grown_size(size: int, needed: int) -> int:
    """Return the size for a table that must hold more. Growing by half keeps the copying short."""
    return size if needed <= size else max(needed, size + size // 2)


def reciprocal_or_zero(values: Floats) -> Floats:
    """Return 1/value for each positive value, and 0 for the others."""
    result: Floats = np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
    return result


def group_equal_rows(rows: Mask) -> list[Ints]:
    """Return the positions of each set of equal rows."""
    if (rows == rows[0]).all():
        return [np.arange(len(rows))]
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    one_value_a_row = packed.view(f"V{packed.shape[1]}").ravel()
    kinds = np.unique(one_value_a_row, return_inverse=True)[1]
    ends = np.bincount(kinds).cumsum()
    return np.split(np.argsort(kinds, kind="stable"), ends[:-1])


def balancing_scale(matrices: Floats) -> Floats:
    """Return the powers of two that, applied on both sides, bring each diagonal near 1.

    A product of matrices is accurate beside its largest entries, so they should be alike.
    """
    scale: Floats = np.ldexp(1.0, -(np.frexp(diagonal(matrices))[1] // 2))
    return scale
