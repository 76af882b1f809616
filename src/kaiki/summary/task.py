"""What a kernel is asked to sum, and the steps that the kernels share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.formula.rows import Rows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, two_sum
from kaiki.summary.layout import Layout
from kaiki.summary.rounding import Precision
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Gram, Summary


@dataclass(frozen=True, kw_only=True)
class Task:
    """One batch to be summed."""

    batch: Batch
    keys: Labels | None  # each row's fold or group, or None if the rows are not divided
    layout: Layout
    scaling: Scaling
    precision: Precision
    compiled: bool  # whether Numba may be loaded, which takes about 0.2 s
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
    high, low = two_sum(rows.values[:count], -centre)
    linear = np.empty((2, 1 + count, rows.values.shape[1]))
    linear[0, 0] = 1
    linear[1, 0] = 0
    scale = scaling.scale[:, None]
    np.multiply(high, scale, out=linear[0, 1:])
    np.multiply(low, scale, out=linear[1, 1:])
    monomials = layout.evaluate_monomials(DoubleDouble(linear[0], linear[1]))
    if rows.weights is None:
        return monomials
    return monomials * precise_weight_roots(scaling, rows.weights)


def float_weight_roots(scaling: Scaling, weights: Floats) -> Floats:
    return np.sqrt(weights) * 2.0**-scaling.weight_exponent


def precise_weight_roots(scaling: Scaling, weights: Floats) -> DoubleDouble:
    return DoubleDouble.of(weights).sqrt().scaled(np.array(2.0**-scaling.weight_exponent))
