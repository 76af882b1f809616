"""`validate=`: a second table, which measures a fit and takes no part in it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaiki.data import Batch, Source
from kaiki.data.style import Conventions
from kaiki.errors import DataError, UsageError, counted
from kaiki.formula.design import Design
from kaiki.formula.rows import observations
from kaiki.model.fit import Fit
from kaiki.model.notes import Note, NoteKind
from kaiki.model.prediction import Predictor
from kaiki.model.reading import open_known_rows
from kaiki.solve.selection.held_out import NO_HELD_OUT_ROWS, held_out_design
from kaiki.solve.selection.validation import Validation


@dataclass(frozen=True)
class HeldOutTable:
    """The table as a user gave it. It is opened for a design, and read as the training rows are."""

    data: Any
    y: Any = None
    weights: Any = None

    @staticmethod
    def of(validate: Any) -> HeldOutTable:
        """From a table, or from (X, y) or (X, y, weights). A tuple of paths is one table."""
        is_tuple = isinstance(validate, tuple) and len(validate) in (2, 3)
        if is_tuple and np.ndim(validate[1]) > 0:
            return HeldOutTable(*validate)
        return HeldOutTable(validate)

    def open(self, design: Design, conventions: Conventions) -> Source:
        """Raise an error if a column is missing. No rows are read yet."""
        design = held_out_design(design)
        source = open_known_rows(_Bound(design, conventions), self.data, self.y, self.weights)
        if not source.replayable:
            raise UsageError(
                "A held-out table may be read more than once, so it cannot be a stream. Collect "
                "it into a table, or write it to a file."
            )
        for column in design.columns:
            try:
                source.find(column.name)
            except DataError as error:
                raise DataError(
                    f"The held-out table needs every column that the fit reads. {error}"
                ) from None
        return source

    def batches(self, design: Design, conventions: Conventions) -> Iterator[Batch]:
        return read_held_out(design, self.open(design, conventions))


def read_held_out(design: Design, source: Source) -> Iterator[Batch]:
    return source.batches(held_out_design(design).columns, fitting=True)


@dataclass(frozen=True)
class _Bound:
    design: Design
    conventions: Conventions


@np.errstate(all="ignore")
def measure_held_out(fit: Fit, table: HeldOutTable) -> Fit:
    """Return the fit with its error on the table, as its `validation`.

    The error is Σw·e²/Σw, for the coefficients that the fit has, wherever a descent left them.
    Its standard error takes the rows' w·e² as independent draws.
    """
    source = table.open(fit.design, fit.conventions)
    predictor = Predictor(fit)
    sums = _sum_errors(predictor, source)
    notes = [*source.notes, *predictor.tally.warnings(lead="No score")]
    if not sums.count:
        raise DataError(" ".join([NO_HELD_OUT_ROWS, *notes]))
    if sums.dropped:
        notes.insert(0, f"Dropped {counted(sums.dropped, 'row')} with a missing cell or no weight.")

    unit = fit.summary.scaling.scale[-1] ** -2
    held_out_mse = float(sums.squares / sums.weight * unit)
    earlier = fit.validation  # from choosing an "auto" setting by this table
    validation = Validation(
        scheme="table",
        folds=1,
        leave_one_out=False,
        seed=0,
        held_out_rows=sums.count,
        training_mse=_training_mse(fit),
        held_out_mse=held_out_mse,
        standard_error=float(sums.standard_error / sums.weight * unit),
        fold_mse=np.array([held_out_mse]),
        by_degree=None if earlier is None else earlier.by_degree,
        path=None if earlier is None else earlier.path,
    )
    own_notes = [Note(NoteKind.FIT, f"Held-out table: {text}") for text in notes]
    return replace(
        fit,
        validation=validation,
        notes=(*fit.notes, *own_notes),
        files=(*fit.files, *source.files),
    )


@dataclass
class _ErrorSums:
    """Over the rows that have a prediction. The errors e are in scaled units."""

    count: int = 0
    dropped: int = 0
    weight: float = 0.0  # Σw
    squares: float = 0.0  # Σw·e²
    fourth_powers: float = 0.0  # Σ(w·e²)²

    @property
    def standard_error(self) -> float:
        """That of `squares`."""
        if self.count < 2:
            return math.nan
        deviations = self.fourth_powers - self.squares * self.squares / self.count
        return math.sqrt(max(deviations, 0.0) * self.count / (self.count - 1))


def _sum_errors(predictor: Predictor, source: Source) -> _ErrorSums:
    design = held_out_design(predictor.fit.design)
    scale = predictor.fit.summary.scaling.scale[-1]
    target = len(design.variables) - 1
    sums = _ErrorSums()
    for batch in read_held_out(design, source):
        rows = observations(design, batch, slice(0, batch.size))
        predicted = predictor.predict(batch, may_compile=False).mean[rows.positions]
        errors = (rows.values[target] - predicted) * scale
        weights = np.ones(len(errors)) if rows.weights is None else rows.weights
        is_known = ~np.isnan(errors)
        squares = weights[is_known] * errors[is_known] ** 2
        sums.count += len(squares)
        sums.dropped += rows.dropped.total()
        sums.weight += float(weights[is_known].sum())
        sums.squares += float(squares.sum())
        sums.fourth_powers += float(squares @ squares)
    return sums


def _training_mse(fit: Fit) -> float:
    """NaN for a weighted fit with no summary, which has not kept its Σw."""
    summary = fit.summary
    if not summary.is_wide:
        weight = summary.gram.total_weight[0]
    elif fit.design.weights is None:
        weight = summary.row_count * 4.0**-summary.scaling.weight_exponent
    else:
        return math.nan
    return float(fit.solution.rss[0] / weight * summary.scaling.scale[-1] ** -2)
