"""Sums over the non-zeros of a matrix: each column's moments, and the whole summary. Importing this loads Numba."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Design
from kaiki.formula.rows import Rows, observations
from kaiki.kernels.by_key import RUN, run_rounding
from kaiki.kernels.sparse import add_moments, add_sparse
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, symmetric, two_sum
from kaiki.numerics.threads import map_threads, split_range
from kaiki.summary.accumulate import finite, guess_frame
from kaiki.summary.folds import Folds
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, check_keys
from kaiki.summary.summary import Summary, added, rounding
from kaiki.summary.sums import Sums


class Piece(NamedTuple):
    """Some observations, in the units of a frame."""

    matrix: Any  # in CSR form
    target: Floats
    weights: Floats  # empty if there are none

    @staticmethod
    def of(matrix: Any, target: Floats, rows: Rows, frame: Frame) -> Piece:
        weights = (
            np.empty(0)
            if rows.weights is None
            else np.ldexp(rows.weights, -2 * frame.weight_exponent)
        )
        return Piece(matrix, target, weights)

    @property
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        """Each row's start, then the columns and the numbers. Unsigned indices spare the kernels a check."""
        starts, columns = (
            x.view(f"u{x.itemsize}") for x in (self.matrix.indptr, self.matrix.indices)
        )
        return starts, columns, self.matrix.data

    @property
    def least_rows(self) -> int:
        """That are worth a thread."""
        return 1 + 2**17 * len(self.target) // (1 + int(self.matrix.nnz))


class ColumnSums(NamedTuple):
    """For each column: how many of its numbers are not 0, their Σw·x and Σw·x², and their least and greatest."""

    nonzero: Floats
    sums: Floats
    squares: Floats
    low: Floats
    high: Floats

    @staticmethod
    def of(pieces: Iterable[Piece], width: int) -> ColumnSums:
        """The ranges include the zeros."""
        total, rows = _no_sums(width), 0

        def span_sums(span: slice) -> Floats:
            out = total if span.start == 0 else _no_sums(width)
            add_moments(out, piece.arrays, piece.weights, span.start, span.stop)
            return out

        for piece in pieces:
            rows += len(piece.target)
            for part in map_threads(span_sums, len(piece.target), piece.least_rows)[1:]:
                total[:, :3] += part[:, :3]
                total[:, 3], total[:, 4] = (
                    np.minimum(total[:, 3], part[:, 3]),
                    np.maximum(total[:, 4], part[:, 4]),
                )
        nonzero, sums, squares, low, high = total.T.copy()
        gaps = nonzero < rows
        return ColumnSums(
            nonzero,
            sums,
            squares,
            np.where(gaps, np.minimum(low, 0), low),
            np.where(gaps, np.maximum(high, 0), high),
        )

    def shift(self, weight: float) -> Floats:
        """The mean of each column that is mostly far from 0, and so has few zeros to lose; and 0 for the others."""
        mean = np.where(self.low == self.high, self.low, self.sums / weight)
        return np.where(2 * mean**2 > self.squares / weight, mean, 0.0)


def _no_sums(width: int) -> Floats:
    return np.tile([0, 0, 0, np.inf, -np.inf], (width, 1))


def kept_rows(batch: Batch, rows: Rows) -> Any:
    """The part of a batch's matrix that holds these observations."""
    return batch.matrix if rows.values.shape[1] == batch.size else batch.matrix[rows.positions]


@np.errstate(all="ignore")
def summarise_sparse(
    design: Design, block: Design, batches: Iterable[Batch], folds: Folds | None
) -> Summary | None:
    """In double-double, and centred only where that leaves the zeros costing nothing."""
    layout, total, position = Layout.of(design, []), None, 0
    check_keys(folds.count if folds else 1, layout)
    for batch in batches:
        keys = folds.labels(position, position + batch.size) if folds else None
        rows, position = observations(block, batch, slice(0, batch.size)), position + batch.size
        own = (
            np.zeros(rows.values.shape[1], np.intp)
            if keys is None
            else keys.codes[rows.positions].astype(np.intp)
        )
        total = added(
            total,
            _summary(
                layout, kept_rows(batch, rows), rows, own, ("",) if keys is None else keys.names
            ),
        )
    return total


def _summary(layout: Layout, matrix: Any, rows: Rows, keys: Ints, names: Iterable[str]) -> Summary:
    names, aim = (
        tuple(names),
        guess_frame(rows.select(np.arange(0, len(keys), 1 + len(keys) // 1024)), 1),
    )
    piece = Piece.of(matrix, rows.values[0], rows, aim)
    columns, sums = (
        ColumnSums.of([piece], matrix.shape[1]),
        Sums.of([], rows, keys if len(names) > 1 else None, len(names)),
    )
    low = np.column_stack([np.tile(columns.low, (len(names), 1)), sums.low])
    high = np.column_stack([np.tile(columns.high, (len(names), 1)), sums.high])
    shift = columns.shift(piece.weights.sum() or len(keys))
    centre = np.tile(np.append(shift, aim.centre), (len(names), 1))
    frame = Frame.around(centre, low, high, aim.weight_exponent)
    target = np.array(two_sum(piece.target, -aim.centre[0])) * frame.scale[-1]

    def run_sums(span: slice) -> DoubleDouble:
        out = np.zeros((len(names), layout.size * (layout.size + 1) // 2, 2))
        add_sparse(
            out,
            keys,
            piece.arrays,
            target,
            piece.weights,
            (centre[0], frame.scale, np.flatnonzero(shift)),
            (span.start, span.stop),
        )
        return DoubleDouble(out[..., 0], out[..., 1])

    def range_sums(span: slice) -> DoubleDouble:
        return reduce(
            DoubleDouble.__add__,
            map(run_sums, split_range(span.start, span.stop, 1 + (span.stop - span.start) // RUN)),
        )

    # A thread's sums take memory, and time to add, so it needs as many products to sum.
    least = 1 + len(keys) * max(len(names) * layout.size**2, 2**17) // (
        1 + matrix.nnz**2 // max(len(keys), 1)
    )
    products = symmetric(
        reduce(DoubleDouble.__add__, map_threads(range_sums, len(keys), least)), layout.size
    )
    # A column's rounding grows only with its own non-zeros.
    error = rounding(
        products,
        run_rounding(np.r_[len(keys), np.where(shift, len(keys), columns.nonzero), len(keys)]),
    )
    return finite(
        Summary(
            layout,
            names,
            frame,
            products,
            error,
            sums.count,
            sums.log_weights,
            low,
            high,
            rows.dropped,
        )
    )
