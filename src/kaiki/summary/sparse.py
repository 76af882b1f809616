"""The kernel for a sparse matrix: it works in double-double, on the non-zeros alone.

Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kaiki.data import Batch
from kaiki.formula.matrix import as_matrix_design
from kaiki.formula.rows import Rows, observations
from kaiki.kernels.sparse import GREATEST, LEAST, add_moments, add_sparse
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, from_lower_triangles, two_sum
from kaiki.numerics.threads import map_threads, split_range
from kaiki.summary import rounding
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import ColumnStats, Gram, Summary
from kaiki.summary.task import Task

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_THREAD_WORK = 2**17  # in multiplications


class SparseRows(NamedTuple):
    """Some observations, as the sparse kernels take them."""

    matrix: csr_array
    target: Floats
    weights: Floats  # in scaled units, or empty if there are none

    @property
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        """Each row's start, then the columns and the values. Unsigned indices need no check."""
        starts = self.matrix.indptr
        columns = self.matrix.indices
        return (
            starts.view(f"u{starts.itemsize}"),
            columns.view(f"u{columns.itemsize}"),
            self.matrix.data,
        )

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else len(self.target)

    @property
    def least_thread_rows(self) -> int:
        """How many rows are worth a thread, for a pass over their non-zeros."""
        return 1 + _LEAST_THREAD_WORK * len(self.target) // (1 + int(self.matrix.nnz))


@dataclass(frozen=True, kw_only=True)
class ColumnSums:
    """One entry for each column of a sparse matrix. The ranges include its zeros."""

    nonzero: Floats  # how many values are not 0
    sums: Floats  # Σ w·x
    squares: Floats  # Σ w·x²
    low: Floats
    high: Floats

    @staticmethod
    def of(pieces: Iterable[SparseRows], width: int) -> ColumnSums:
        def blank() -> Floats:
            """One row for each column, with the five fields in order."""
            return np.tile([0, 0, 0, np.inf, -np.inf], (width, 1))

        def sum_span(piece: SparseRows, span: slice) -> Floats:
            out = total if span.start == 0 else blank()  # the first thread adds to the total itself
            add_moments(out, piece.arrays, piece.weights, span.start, span.stop)
            return out

        total = blank()
        row_count = 0
        for piece in pieces:
            size = len(piece.target)
            row_count += size
            _, *others = map_threads(partial(sum_span, piece), size, piece.least_thread_rows)
            for part in others:
                total[:, :LEAST] += part[:, :LEAST]
                total[:, LEAST] = np.minimum(total[:, LEAST], part[:, LEAST])
                total[:, GREATEST] = np.maximum(total[:, GREATEST], part[:, GREATEST])

        nonzero, sums, squares, low, high = total.T.copy()
        has_zeros = nonzero < row_count
        return ColumnSums(
            nonzero=nonzero,
            sums=sums,
            squares=squares,
            low=np.where(has_zeros, np.minimum(low, 0), low),
            high=np.where(has_zeros, np.maximum(high, 0), high),
        )

    def choose_centres(self, total_weight: float) -> Floats:
        """Return the mean of each column that is mostly far from 0, and 0 for the others.

        Centring fills a column's zeros. Only a column whose mean is larger than its standard
        deviation needs it, and such a column has few zeros to lose.
        """
        mean = np.where(self.low == self.high, self.low, self.sums / total_weight)
        return np.where(2 * mean**2 > self.squares / total_weight, mean, 0.0)


def observed_matrix(batch: Batch, rows: Rows) -> csr_array:
    """Return the rows of a batch's matrix that hold these observations."""
    matrix: csr_array = batch.matrix
    return matrix if rows.values.shape[1] == batch.size else matrix[rows.positions]


def sum_sparse(task: Task) -> Summary:
    """The task's scaling covers only the target. The columns get theirs from a quick pass."""
    design = as_matrix_design(task.layout.design, task.batch.matrix.shape[1])
    rows = observations(design, task.batch, slice(0, task.batch.size))
    row_count = rows.values.shape[1]
    weights = task.scaling.scale_weights(rows.weights)
    piece = SparseRows(observed_matrix(task.batch, rows), rows.values[0], weights)
    columns = ColumnSums.of([piece], piece.matrix.shape[1])

    key_count = len(task.key_names)
    keys = task.keys_of(rows)
    if keys is None:
        keys = np.zeros(row_count, np.intp)
        stats = ColumnStats.of(rows)
    else:
        stats = ColumnStats.by_key(rows, keys, key_count)
    stats = replace(
        stats,
        low=np.column_stack([np.tile(columns.low, (key_count, 1)), stats.low]),
        high=np.column_stack([np.tile(columns.high, (key_count, 1)), stats.high]),
    )

    centres = columns.choose_centres(piece.total_weight)
    scaling = Scaling.covering(
        stats.low,
        stats.high,
        centre=np.tile(np.append(centres, task.scaling.centre[0, -1]), (key_count, 1)),
        weight_exponent=task.scaling.weight_exponent,
    )
    values = _sum_products(piece, keys, scaling)

    # A feature's rounding grows only with the rows on which it is not 0.
    column_rows = np.where(centres == 0, columns.nonzero, row_count)
    feature_rows = np.concatenate([[row_count], column_rows, [row_count]])
    gram = Gram.with_rounding(values, rounding.row_by_row(feature_rows))
    return replace(task, scaling=scaling).finish(stats, gram)


def _sum_products(piece: SparseRows, keys: Ints, scaling: Scaling) -> DoubleDouble:
    """Return the Gram matrices of 1, the columns and the target: (keys, features, features)."""
    key_count = len(scaling.centre)
    size = 1 + scaling.variable_count
    centre = scaling.centre[0]
    target = np.array(two_sum(piece.target, -centre[-1])) * scaling.scale[-1]
    shifts = (centre, scaling.scale, np.flatnonzero(centre[:-1]))

    def sum_span(span: slice) -> DoubleDouble:
        halves = np.zeros((key_count, size * (size + 1) // 2, 2))
        bounds = (span.start, span.stop)
        add_sparse(halves, keys, piece.arrays, target, piece.weights, shifts, bounds)
        return DoubleDouble(halves[..., 0], halves[..., 1])

    def sum_range(span: slice) -> DoubleDouble:
        carries = 1 + (span.stop - span.start) // rounding.ROWS_PER_CARRY
        return reduce(add, map(sum_span, split_range(span.start, span.stop, carries)))

    # A thread's own sums take time to clear and to add, so it needs as many products to sum.
    row_count = len(keys)
    products = 1 + piece.matrix.nnz**2 // max(row_count, 1)
    least_rows = 1 + row_count * max(key_count * size**2, _LEAST_THREAD_WORK) // products
    return from_lower_triangles(reduce(add, map_threads(sum_range, row_count, least_rows)), size)
