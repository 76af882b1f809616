"""Inverting a model for readings of any form, batch by batch, with notes on those that fail."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import date
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.analysis.calibration.fitted import FittedCurve
from kaiki.analysis.calibration.inverse import InverseCurve, Status
from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.memory import column_names
from kaiki.errors import KaikiWarning, UsageError, counted, listed, quoted
from kaiki.formula.expression import evaluate, names
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval, usable_weights
from kaiki.model.reading import NewWeights, find_weight_column
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.sources import open_source

STATUSES = tuple(status.name.lower().replace("_", " ") for status in Status)
_LEAST_READINGS_PER_THREAD = 2**14
_FLOATS_PER_READING = 4  # itself, its estimate and both ends
_MICROSECONDS_PER_DAY = 86_400e6
_MOST_DAYS = 1e8  # about all that 64 bits of microseconds hold


class Inversion(NamedTuple):
    """One entry for each reading. What is undefined is NaN, or for a column of dates NaT."""

    x: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]
    status: NDArray[Any]  # one of STATUSES


def invert(fit: Fit, readings: Any, level: float, replicates: float, weights: Any) -> Inversion:
    calibrator = Calibrator(fit, level, replicates, weights)
    parts = [inversion for _, inversion in calibrator.batches(calibrator.open(readings))]
    if not parts:
        parts = [calibrator.invert(np.empty(0), np.empty(0))]
    for note in calibrator.warnings():
        warnings.warn(note, KaikiWarning, stacklevel=3)
    x, low, high, codes = map(np.concatenate, zip(*parts, strict=True))
    return Inversion(x, low, high, status=np.array(STATUSES, object)[codes])


class Calibrator:
    """Inverts batch after batch, and counts the readings that a user should hear about."""

    def __init__(
        self, fit: Fit, level: float = 0.95, replicates: float = 1, weights: Any = None
    ) -> None:
        interval = Interval("confidence", level)
        _check_invertible(fit)
        if not (isinstance(replicates, Real) and float(replicates) > 0):
            raise UsageError(
                f"The number of replicates must be above 0; {quoted(str(replicates))} is not."
            )
        design = fit.design
        (target,) = names(design.variables[-1])
        self.unknown: Column = design.inputs[0]
        self.measured: Column = Column(target, design.numbers[target])

        new_weights = NewWeights.of(design, weights)
        self._fit: Fit = fit
        self._extra_columns: dict[str, Any] = new_weights.beside
        self._counts: Counter[int] = Counter()  # of each status
        self._curve: FittedCurve = FittedCurve(
            fit=fit,
            interval=interval,
            replicates=float(replicates),
            weights=new_weights.source or design.weights or 1.0,
        )
        with np.errstate(all="ignore"):
            self._inverse: InverseCurve = InverseCurve(self._curve)

    def open(self, data: Any) -> Source:
        """Open the readings: one, several, or a table with the target's column."""
        name = self.measured.name
        if isinstance(data, Number | date) or getattr(data, "shape", None) == ():
            data = [data]
        elif len(getattr(data, "shape", ())) == 1 and hasattr(data, "name"):
            data = {name: data}  # a series serves whatever its own name is
        return open_source(
            data,
            [name],
            na=self._fit.design.na,
            extra=self._extra_columns,
            positional=[name],
            conventions=self._fit.conventions,
        )

    def batches(
        self, source: Source, *, keep_cells: bool = False
    ) -> Iterator[tuple[Batch, Inversion]]:
        """Yield each batch with its results. A status is given as its position in STATUSES."""
        columns = [self.measured]
        weight_name = str(self._curve.weights)
        if self._curve.needs_weight_column:
            columns.append(find_weight_column(self._fit.design, source, weight_name, columns))
        for batch in source.batches(list(dict.fromkeys(columns)), keep_cells=keep_cells):
            weights = None
            if self._curve.needs_weight_column:
                weights = usable_weights(batch.numbers[weight_name])
            yield batch, self.invert(batch.numbers[self.measured.name], weights)

    def invert(self, readings: NDArray[Any], weights: Floats | None) -> Inversion:
        """`weights` has one for each reading, if they come from a column."""
        target = self._fit.design.variables[-1]
        found = np.full((3, len(readings)), np.nan)
        status = np.empty(len(readings), np.uint8)

        @np.errstate(all="ignore")
        def invert_range(rows: slice) -> None:
            for chunk in split_into_chunks(rows, _FLOATS_PER_READING):
                y = evaluate(target, {self.measured.name: readings[chunk]})
                order = np.argsort(y)  # so that the tables are read in order
                sorted_weights = None if weights is None else weights[chunk][order]
                sorted_found, sorted_status = self._inverse.solve(y[order], sorted_weights)
                found[:, chunk][:, order] = sorted_found
                status[chunk][order] = sorted_status

        map_threads(invert_range, len(readings), _LEAST_READINGS_PER_THREAD)
        status[np.isnan(readings)] = Status.MISSING
        self._counts.update(dict(enumerate(np.bincount(status).tolist())))
        x, low, high = map(as_moments, found) if self.unknown.kind is Kind.DATE else found
        return Inversion(x, low, high, status)

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each status but "ok" that has occurred."""
        y = quoted(self.measured.name)
        in_range = f"within the fitted range of {quoted(self.unknown.name)}"
        reasons = {
            Status.MISSING: f"with no value in {y}",
            Status.NONE: f"whose {y} the curve does not reach {in_range}",
            Status.SEVERAL: f"whose {y} the curve reaches more than once {in_range}",
        }
        for status, reason in reasons.items():
            if self._counts[status]:
                yield f"No estimate for {self._rows(status)} {reason}."
        if self._counts[Status.UNBOUNDED]:
            rows = self._rows(Status.UNBOUNDED)
            yield f"An unbounded interval for {rows} where the curve is too flat or too uncertain."
        if self._counts[Status.NO_INTERVAL] and not self._curve.has_band:
            rows = self._rows(Status.NO_INTERVAL)
            yield f"No interval for {rows} since this model has no standard errors."
        yield from self.warnings()

    def warnings(self) -> Iterator[str]:
        """Yield the notes on results that a caller would not expect."""
        if self._counts[Status.NOT_ESTIMABLE]:
            yield (
                f"No estimate for {self._rows(Status.NOT_ESTIMABLE)}: some terms are "
                "aliased, so the fit cannot estimate the curve between the fitted values of "
                f"{quoted(self.unknown.name)}. Use fewer terms, or more distinct values."
            )
        if self._counts[Status.NO_INTERVAL] and self._curve.has_band:
            rows = self._rows(Status.NO_INTERVAL)
            yield f"No interval for {rows} whose weight is missing or negative."

    def _rows(self, status: Status) -> str:
        return counted(self._counts[status], "row")


def _check_invertible(fit: Fit) -> None:
    design = fit.design
    if len(design.input_order) != 1 or design.categories:
        columns = design.input_order or column_names(design.matrix_width)
        raise UsageError(
            "Inverting needs a model of one column of numbers or dates, and no categories. "
            f"This one reads {listed(columns) or 'no column'}."
        )
    measured = names(design.variables[-1])
    if len(measured) > 1 or measured[0] in design.input_order:
        raise UsageError(
            "Inverting needs a target made of one other column, "
            f"which {quoted(fit.results.target)} is not."
        )


def as_moments(days: NDArray[Any]) -> NDArray[np.datetime64]:
    """Turn days since 1970-01-01 into dates with times. NaN, and a day too far off, is NaT."""
    microseconds = np.rint(np.clip(days, -_MOST_DAYS, _MOST_DAYS) * _MICROSECONDS_PER_DAY)
    return np.where(np.abs(days) < _MOST_DAYS, microseconds, np.nan).astype("M8[us]")
