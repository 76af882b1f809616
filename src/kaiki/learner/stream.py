"""The state of a learner, and how rows change it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.data.matrix import as_matrix
from kaiki.descent.record import DescentRecord, RunError
from kaiki.descent.settings import only_rate
from kaiki.errors import DataError, KaikiError
from kaiki.formula.design import Design
from kaiki.formula.rows import (
    Rows,
    bad_value_error,
    count_missing,
    evaluate_variables,
    observations,
)
from kaiki.kernels import learner_fields as at
from kaiki.kernels.sgd_rows import encode_rows
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.learner.settings import LearnerSettings
from kaiki.learner.terms import Terms
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import split_into_chunks

_NO_RANGES = np.empty((0, 0))
_SINGLE_COST = 16  # how many columns can be copied in a run, in the time of picking out one
_GROWTH = 1.125  # of the table, when new levels need room


class Tally(NamedTuple):
    """Facts about the rows that the model reports, and that the update does not use."""

    ranges: Floats  # (2, columns): the least and the greatest of each tracked or matrix column
    dropped: Counter[str | None]


class Stream:
    """A design, with all that has been learned of it."""

    def __init__(self, design: Design, settings: LearnerSettings) -> None:
        self.design = design
        self.settings = settings
        self._kernel_settings = settings.to_array()
        self.terms = Terms(design, may_centre=settings.solver.rate is None)
        self.table = np.zeros((at.FIELD_COUNT, self.terms.width))  # it may have room to spare
        self._spare = np.empty((0, 0))
        # The other fields are 0 for every sparse column, and so take no memory until touched.
        self._sparse_fields = [at.THETA, at.STEP, at.AVERAGE, at.WEIGHT, at.SQUARES]
        if settings.penalty.ridge:
            self._sparse_fields += [at.DRAG, at.SUM]
        if settings.half_life:
            self._sparse_fields.append(at.SEEN_AT)
        self.totals: Floats = np.zeros(at.TOTAL_COUNT)
        self.slot_squares: Floats = np.zeros(self.terms.slot_count)
        ranges = np.zeros((2, len(design.tracked) + design.matrix_width))
        ranges[:, : len(design.tracked)] = [[np.inf], [-np.inf]]
        self.tally = Tally(ranges, Counter())

    @property
    def row_count(self) -> int:
        return int(self.totals[at.ROWS])

    @property
    def mean_square_error(self) -> float:
        """Of each row's prediction from before it was learned. The first row had none."""
        weight = self.totals[at.ERROR_WEIGHT]
        return float(self.totals[at.ERROR_SQUARES] / weight) if weight else math.nan

    def learn(self, batches: Iterable[Batch]) -> None:
        """Learn all the batches, or after any error none of them."""
        undo = Undo(self)
        try:
            for batch in batches:
                self._learn_batch(batch, undo)
        except BaseException:
            undo.restore()
            raise

    def try_rows(self, rows: EncodedRows) -> bool:
        """Learn rows whose dense columns are the variables, unless some number is not finite."""
        undo = Undo(self)
        undo.protect(rows)
        try:
            is_learned = self._run(rows, self.tally.ranges) < 0
        except BaseException:
            undo.restore()
            raise
        if not is_learned:
            undo.restore()
        return is_learned

    @np.errstate(all="ignore")
    def predict(self, batch: Batch) -> Floats:
        """A row with a missing cell gets NaN. A level that has not been seen has no effect."""
        design = self.design
        unused_target = np.zeros(batch.size)
        if design.matrix_width:
            batch = self._with_matrix(batch)
            rows = _encode_matrix(batch.matrix, unused_target, None)
            is_known = np.ones(batch.size, bool)
        else:
            values = evaluate_variables(design.variables[:-1], batch.numbers, batch.size)
            labels = [batch.labels[name] for name, _ in design.categories]
            is_known = np.logical_and.reduce([own.codes >= 0 for own in labels], initial=True)
            labels = [Labels(np.maximum(own.codes, 0), own.names or [""]) for own in labels]
            rows = self.terms.encode(values, labels, unused_target, None, adds_cells=False)
            is_known = is_known & np.isfinite(values).all(axis=0)
        predictions = np.where(is_known, self.predict_rows(rows), np.nan)
        _, unexplained = count_missing(batch, np.flatnonzero(~np.isfinite(predictions)))
        if len(unexplained):
            raise bad_value_error(design.variables[:-1], None, batch, int(unexplained[0]))
        return predictions

    def predict_rows(self, rows: EncodedRows) -> Floats:
        from kaiki.kernels.learner import predict

        predictions = np.empty(len(rows.target))
        predict(rows, self.table, predictions)
        return predictions

    @np.errstate(all="ignore")
    def _learn_batch(self, batch: Batch, undo: Undo) -> None:
        design = self.design
        spans = [slice(0, batch.size)]
        if design.matrix_width:
            batch = self._with_matrix(batch)
        elif not design.categories:  # otherwise each part would look up the batch's levels again
            spans = split_into_chunks(spans[0], len(design.terms))
        for span in spans:
            found = observations(design, batch, span)
            self.tally.dropped.update(found.dropped)
            if not found.values.shape[1]:
                continue
            target = found.values[len(design.variables) - 1]
            if design.matrix_width:
                is_whole = len(target) == batch.size
                matrix = batch.matrix if is_whole else batch.matrix[found.positions]
                rows = _encode_matrix(matrix, target, found.weights)
            else:
                rows = self._encode_terms(batch, found, target)
            self._make_room()
            undo.protect(rows)
            self._widen_ranges(found.values, rows)
            failed = self._run(rows, _NO_RANGES)
            if failed >= 0:
                (position,) = found.positions_of(np.array([failed])).tolist()
                raise self._overflow_error(batch.locate(position))

    def _encode_terms(self, batch: Batch, found: Rows, target: Floats) -> EncodedRows:
        design = self.design
        is_first = not (self.row_count or self.totals[at.EARLIER_ROWS])
        if is_first and self.terms.centres_variables:
            self.terms.origin[:-1] = found.values[: len(design.variables) - 1, 0]
        labels = [
            replace(batch.labels[column.name], codes=codes)
            for column, codes in zip(design.categories, found.codes, strict=True)
        ]
        return self.terms.encode(found.values, labels, target, found.weights, adds_cells=True)

    def copy_table(self, width: int) -> Floats:
        """Return a copy of the first columns, which is good until the next call."""
        if self._spare.shape != self.table.shape:  # fresh memory would take longer than copying
            self._spare = np.zeros(self.table.shape)
        self._copy_into(self._spare, width)
        return self._spare[:, :width]

    def reorder_table(self, order: Ints) -> Floats:
        """Return a copy of the table with its sparse columns in another order."""
        table = np.zeros((at.FIELD_COUNT, len(order)))
        first_sparse = 1 + len(self.terms.dense)
        table[:, :first_sparse] = self.table[:, :first_sparse]
        for field in self._sparse_fields:
            table[field] = self.table[field, order]
        return table

    def release_memory(self) -> None:
        """Give back what only speeds the next batch."""
        self._spare = np.empty((0, 0))

    def _copy_into(self, out: Floats, width: int) -> None:
        first_sparse = 1 + len(self.terms.dense)
        out[:, :first_sparse] = self.table[:, :first_sparse]
        if width > first_sparse:
            for field in self._sparse_fields:
                out[field, :width] = self.table[field, :width]

    def _with_matrix(self, batch: Batch) -> Batch:
        if batch.matrix is not None:
            return batch
        columns = [batch.numbers[column.name] for column in self.design.inputs]
        return replace(batch, matrix=as_matrix(columns))

    def _run(self, rows: EncodedRows, ranges: Floats) -> int:
        from kaiki.kernels.learner import learn

        settings = self._kernel_settings
        return learn(rows, self.table, self.totals, settings, self.slot_squares, ranges)

    def _make_room(self) -> None:
        capacity = self.table.shape[1]
        if self.terms.width > capacity:
            self.release_memory()
            larger = np.zeros((at.FIELD_COUNT, max(self.terms.width, int(_GROWTH * capacity))))
            self._copy_into(larger, capacity)
            self.table = larger

    def _widen_ranges(self, values: Floats, rows: EncodedRows) -> None:
        low, high = self.tally.ranges
        count = len(values)
        np.minimum(low[:count], values.min(axis=1), out=low[:count])
        np.maximum(high[:count], values.max(axis=1), out=high[:count])
        if self.design.matrix_width:
            np.minimum.at(low[count:], rows.columns, rows.values)
            np.maximum.at(high[count:], rows.columns, rows.values)

    def _overflow_error(self, place: str) -> KaikiError:
        rate = only_rate(self.settings.solver)
        undone = "No row of this batch was learned."
        if rate is None:
            return DataError(
                f"{place}: its numbers are so large that float64 cannot hold their squares. Check "
                f"their units. {undone}"
            )
        message = (
            f"{place}: the learner has diverged, because the rate {rate:g} is too large for these "
            f"columns. Give a lower rate, or give none and Kaiki will scale the columns. {undone}"
        )
        record = DescentRecord(
            method="stochastic gradient descent",
            status="diverged",
            steps=self.row_count,
            rate=rate,
            names=(),
            step=np.array([self.row_count]),
            theta=np.empty((1, 0)),
            cost=np.array([self.mean_square_error / 2]),
            diagnosis=(message,),
        )
        return RunError(message, record)


def _encode_matrix(matrix: Any, target: Floats, weights: Floats | None) -> EncodedRows:
    sparse = (matrix.indptr, matrix.indices, matrix.data)
    return encode_rows(sparse=sparse, target=target, weights=weights)


class Undo:
    """What it takes to put a stream back as it was. It costs no more than the rows that come."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._totals = stream.totals.copy()
        self._slot_squares = stream.slot_squares.copy()
        self._cell_counts = stream.terms.count_cells()
        self._width = stream.terms.width
        self._dropped = stream.tally.dropped.copy() if stream.tally.dropped else None
        self._ranges = stream.tally.ranges.copy()
        self._columns: list[tuple[Any, Floats]] = []  # which of the table's, and their values
        # How many more columns to keep one by one, before keeping them all is cheaper.
        self._budget = self._width // _SINGLE_COST
        self._has_all = False

    def protect(self, rows: EncodedRows) -> None:
        """Keep the columns of the table that these rows will change."""
        if self._has_all:
            return
        table = self._stream.table
        first_sparse = 1 + rows.dense_count
        self._budget -= first_sparse + len(rows.columns)
        if self._budget <= 0:
            self._has_all = True
            self._columns.append((slice(self._width), self._stream.copy_table(self._width)))
            return
        columns = np.append(np.arange(first_sparse), rows.columns.astype(np.intp) + first_sparse)
        self._columns.append((columns, table[:, columns]))

    def restore(self) -> None:
        stream = self._stream
        for columns, values in reversed(self._columns):
            stream.table[:, columns] = values
        stream.table[:, self._width :] = 0
        stream.terms.forget_cells(self._cell_counts)
        stream.totals[:] = self._totals
        stream.slot_squares[:] = self._slot_squares
        stream.tally = Tally(self._ranges, self._dropped or Counter())
