"""What a kernel is asked to sum, and the steps that the kernels share."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.formula.rows import Rows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.layout import Layout
from kaiki.summary.rounding import Precision
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Gram, Summary

LEAST_KERNEL_ROWS = 256  # the dense kernel reads so many at a time
LEAST_COMPILED_ROWS = 1024
# With fewer rows times features NumPy takes about a millisecond, so loading Numba would not pay.
_LEAST_COMPILED_CELLS = 400_000
_LEAST_KERNEL_CELLS = 4_000  # with fewer, NumPy is as fast as the kernel, even in double-double
_CELLS_TO_REPAY = 50_000_000  # in double-double, the kernel saves about 10 ns on each

_cells_without_kernel = 0


def worth_compiling(rows: int, width: int) -> bool:
    return rows >= LEAST_COMPILED_ROWS and rows * width >= _LEAST_COMPILED_CELLS


def has_earned_compiling(rows: int, width: int) -> bool:
    """Whether the dense kernel is loaded, or small tables would by now have paid for loading it.

    This counts one more such table. So a short process never waits for Numba, and a long one loses
    no more time than loading it takes.
    """
    global _cells_without_kernel
    if rows < LEAST_KERNEL_ROWS or rows * width < _LEAST_KERNEL_CELLS:
        return False
    _cells_without_kernel += rows * width
    return _cells_without_kernel > _CELLS_TO_REPAY or "kaiki.kernels.gram" in sys.modules


@dataclass(frozen=True, kw_only=True)
class Task:
    """One batch to be summed."""

    batch: Batch
    keys: Labels | None  # each row's fold or group, or None if the rows are not divided
    layout: Layout
    scaling: Scaling
    precision: Precision
    compiled: bool  # whether Numba may be loaded, which takes half a second
    piloted: bool = True  # whether a pilot may be fitted to the sample
    sample: Rows  # a few hundred of the batch's observations

    @property
    def key_names(self) -> tuple[str, ...]:
        return WHOLE_TABLE if self.keys is None else tuple(self.keys.names)

    def keys_of(self, rows: Rows) -> Ints | None:
        """Return the position of each row's key."""
        return None if self.keys is None else self.keys.codes[rows.positions].astype(np.intp)

    def finish(self, stats: ColumnStats, gram: Gram) -> Summary:
        return Summary(
            layout=self.layout,
            keys=self.key_names,
            scaling=self.scaling,
            stats=stats,
            stored_gram=gram,
        )


def float_monomials(layout: Layout, scaling: Scaling, rows: Rows, centre: Floats) -> Floats:
    """Return √w times each monomial in scaled units, as (monomials, rows).

    `centre` is (variables, 1), or (variables, rows) where the rows have different keys.
    """
    count = scaling.variable_count
    linear = np.empty((1 + count, rows.values.shape[1]))
    linear[0] = 1
    np.subtract(rows.values[:count], centre, out=linear[1:])
    linear[1:] *= scaling.scale[:, None]
    monomials = layout.evaluate_monomials(linear)
    if rows.weights is None:
        return monomials
    return monomials * float_weight_roots(scaling, rows.weights)


def precise_monomials(layout: Layout, scaling: Scaling, rows: Rows, centre: Floats) -> DoubleDouble:
    """As `float_monomials`, in double-double. The centring is then exact."""
    count = scaling.variable_count
    linear = DoubleDouble.of(np.empty((1 + count, rows.values.shape[1])))
    linear.hi[0] = 1
    linear[1:] = DoubleDouble.sum_of(rows.values[:count], -centre).scaled(scaling.scale[:, None])
    monomials = layout.evaluate_monomials(linear)
    if rows.weights is None:
        return monomials
    return monomials * precise_weight_roots(scaling, rows.weights)


def float_weight_roots(scaling: Scaling, weights: Floats) -> Floats:
    return np.sqrt(weights) * 2.0**-scaling.weight_exponent


def precise_weight_roots(scaling: Scaling, weights: Floats) -> DoubleDouble:
    return DoubleDouble.of(weights).sqrt().scaled(np.array(2.0**-scaling.weight_exponent))
