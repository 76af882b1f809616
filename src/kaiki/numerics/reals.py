"""Operations that serve all three precisions, so that one routine can run in any of them.

The precisions are floats (16 digits), double-doubles (32) and arrays of `Decimal` (any number).
A function that takes a `Real` gives its result in the same precision.
"""

from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from kaiki.numerics.arrays import Decimals, Floats, Ints, Mask, any_of
from kaiki.numerics.double_double import DoubleDouble

Real = TypeVar("Real", Floats, DoubleDouble, Decimals)

_FEW_VALUES = 2**11  # `reduceat` is one call, but slow for each value
_LONG_RUN = 50  # on average. Copying blocks so wide is quicker than picking each entry
_to_decimals = np.frompyfunc(Decimal, 1, 1)


def in_precision_of(example: Real, values: Floats) -> Real:
    """Return floats, exactly, in the precision of `example`."""
    if isinstance(example, DoubleDouble):
        return DoubleDouble.of(values)
    if example.dtype == object:
        return np.asarray(_to_decimals(values))
    return np.asarray(values, example.dtype)


def to_floats(values: Floats | DoubleDouble | Decimals) -> Floats:
    """Return the nearest floats."""
    if isinstance(values, DoubleDouble):
        return values.hi
    return np.asarray(values, dtype=np.float64)


def scale_exactly(values: Real, factors: Floats) -> Real:
    """Multiply by factors that round nothing: powers of two, or 0."""
    if isinstance(values, DoubleDouble):
        return values.scaled(factors)
    scaled: Real = values * in_precision_of(values, factors)
    return scaled


def fill_where(values: Real, where: Mask, filler: float) -> Real:
    """Return the values, with `filler` in the places that `where` marks."""
    if not any_of(where):
        return values
    if isinstance(values, DoubleDouble):
        return DoubleDouble(np.where(where, filler, values.hi), np.where(where, 0.0, values.lo))
    return np.where(where, in_precision_of(values, np.array([filler])), values)


def submatrix(matrices: Real, chosen: Ints) -> Real:
    """Return some rows of square matrices, and the same columns."""
    if isinstance(matrices, DoubleDouble):
        return DoubleDouble(submatrix(matrices.hi, chosen), submatrix(matrices.lo, chosen))
    runs = _find_long_runs(chosen)
    if runs is None:
        return matrices.take(chosen, axis=-2).take(chosen, axis=-1)
    result: Real = np.empty((*matrices.shape[:-2], len(chosen), len(chosen)), matrices.dtype)
    for (old_rows, rows), (old_columns, columns) in product(runs, repeat=2):
        result[..., rows, columns] = matrices[..., old_rows, old_columns]
    return result


def _find_long_runs(positions: Ints) -> list[tuple[slice, slice]] | None:
    """Return each run of consecutive positions and its place among them, unless they are short."""
    if len(positions) < _LONG_RUN:
        return None
    edges = [0, *np.flatnonzero(np.diff(positions) != 1) + 1, len(positions)]
    if len(positions) < _LONG_RUN * (len(edges) - 1):
        return None
    return [
        (slice(positions[start], positions[stop - 1] + 1), slice(start, stop))
        for start, stop in pairwise(edges)
    ]


def concatenate(parts: Sequence[Real], axis: int = 0) -> Real:
    if isinstance(parts[0], DoubleDouble):
        high = np.concatenate([part.hi for part in parts], axis)
        low = np.concatenate([part.lo for part in parts], axis)
        return DoubleDouble(high, low)
    return np.concatenate(parts, axis)


def sum_runs(values: Real, starts: Ints) -> Real:
    """Add up consecutive rows: (..., rows, columns) to (..., runs, columns).

    Run i begins at row `starts[i]`, and ends where the next begins. No run is empty.
    """
    if not isinstance(values, DoubleDouble) and values.size <= _FEW_VALUES:
        return np.add.reduceat(values, starts, axis=-2)
    firsts: list[int] = starts.tolist()
    stops = [*firsts[1:], values.shape[-2]]
    long_runs = [run for run, first in enumerate(firsts) if stops[run] > first + 1]
    longest = max([stops[run] - firsts[run] for run in long_runs], default=1)
    result = values.take(starts, axis=-2)

    # Take the fewer NumPy calls: one sum for each long run, or one addition for each of its rows.
    if 2 * len(long_runs) < longest:
        for run in long_runs:
            result[..., run, :] = values[..., firsts[run] : stops[run], :].sum(axis=-2)
        return result
    for step in range(1, longest):
        runs = np.array([run for run in long_runs if firsts[run] + step < stops[run]])
        result[..., runs, :] += values[..., starts[runs] + step, :]
    return result
