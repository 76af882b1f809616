"""Inverting a model for readings of any form, batch by batch, with notes on those that fail."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.analysis.calibration.fitted import FittedCurve, expand
from kaiki.analysis.calibration.inverse import InverseCurve, Status, Statuses
from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.memory import column_names
from kaiki.errors import KaikiWarning, UsageError, counted, listed, quoted
from kaiki.formula import expression
from kaiki.formula.design import Design
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import EXTREMES, Call, Comparison, Expression, Name, Not, names, walk
from kaiki.formula.prepare import prepare_source
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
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
        parts = [calibrator.invert_nothing()]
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
        (unknown,) = design.input_order
        self.unknown: Column = Column(unknown, design.numbers[unknown])
        self.measured: Column = Column(target, design.numbers[target])

        new_weights = NewWeights.of(design, weights)
        self._fit: Fit = fit
        self._extra_columns: dict[str, Any] = new_weights.beside
        self._counts: Counter[int] = Counter()  # of each status
        self._curve: FittedCurve = FittedCurve(
            fit=fit,
            interval=interval,
            replicates=float(replicates),
            weights=_weight_expression(design, new_weights.source),
        )
        with np.errstate(all="ignore"):
            self._inverse: InverseCurve = InverseCurve(self._curve)

    def open(self, data: Any) -> Source:
        """Open the readings: one, several, or a table with the target's column."""
        design = self._fit.design
        name = self.measured.name
        if isinstance(data, Number | date) or getattr(data, "shape", None) == ():
            data = [data]
        elif len(getattr(data, "shape", ())) == 1 and hasattr(data, "name"):
            data = {name: data}  # a series serves whatever its own name is
        source = open_source(
            data,
            [name],
            na=design.na,
            extra=self._extra_columns,
            positional=[name],
            conventions=self._fit.conventions,
        )
        return prepare_source(source, replace(design, where=None), self._fit.conventions)

    def batches(
        self, source: Source, *, keep_cells: bool = False
    ) -> Iterator[tuple[Batch, Inversion]]:
        """Yield each batch with its results. A status is given as its position in STATUSES."""
        columns = [self.measured]
        for name in self._curve.weight_columns:
            columns.append(find_weight_column(self._fit.design, source, name, [self.measured]))
        for batch in source.batches(list(dict.fromkeys(columns)), keep_cells=keep_cells):
            yield batch, self.invert(batch.numbers)

    def invert(self, numbers: Mapping[str, NDArray[Any]]) -> Inversion:
        """Invert the readings among some columns, which also have whatever the weights need."""
        readings = numbers[self.measured.name]
        found = np.full((3, len(readings)), np.nan)
        status = np.empty(len(readings), np.uint8)

        @np.errstate(all="ignore")
        def invert_range(rows: slice) -> None:
            for chunk in split_into_chunks(rows, _FLOATS_PER_READING):
                columns = {name: values[chunk] for name, values in numbers.items()}
                found[:, chunk], status[chunk] = self._solve(columns)

        map_threads(invert_range, len(readings), _LEAST_READINGS_PER_THREAD)
        status[np.isnan(readings)] = Status.MISSING
        self._counts.update(dict(enumerate(np.bincount(status).tolist())))
        self._mark_intervals(found, status)
        x, low, high = map(as_microseconds, found) if self.unknown.kind is Kind.DATE else found
        return Inversion(x, low, high, status)

    def invert_nothing(self) -> Inversion:
        """Return empty results, of the right types."""
        columns = [self.measured.name, *self._curve.weight_columns]
        return self.invert(dict.fromkeys(columns, np.empty(0)))

    def _solve(self, columns: Mapping[str, NDArray[Any]]) -> tuple[Floats, Statuses]:
        """Return the estimates, the low ends and the high ends as (3, n), and the statuses."""
        y = evaluate(self._fit.design.variables[-1], columns)
        order = np.argsort(y)  # so that the tables are read in order
        found = np.empty((3, len(y)))
        status = np.empty(len(y), np.uint8)
        x, status[order] = self._inverse.estimate(y[order])
        found[0, order] = x

        weights = None
        if self._curve.has_own_weights:
            weights = evaluate(self._curve.weights, {**columns, self.unknown.name: found[0]})[order]
        found[1:, order] = self._inverse.find_intervals(y[order], x, weights)
        return found, status

    def _mark_intervals(self, found: Floats, status: Statuses) -> None:
        """Count the estimates that lack a finite interval. Those that were "ok" get that status."""
        faults = {
            Status.NO_INTERVAL: np.isnan(found[1]) & ~np.isnan(found[0]),
            Status.UNBOUNDED: np.isinf(found).any(axis=0),
        }
        for fault, has_fault in faults.items():
            self._counts[fault] += int(np.count_nonzero(has_fault))
            status[has_fault & (status == Status.OK.value)] = fault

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
        for status in (Status.BELOW, Status.ABOVE):
            if self._counts[status]:
                yield (
                    f"The estimate for {self._rows(status)} is {STATUSES[status]} the fitted range "
                    f"of {quoted(self.unknown.name)}, where no standard has tested the curve."
                )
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


def _weight_expression(design: Design, given: float | str | None) -> Expression:
    """Return the weight of one measurement, given the caller's number or column, if any."""
    weights = given or design.weights or 1.0
    return expand(Name(weights), design) if isinstance(weights, str) else expression.Number(weights)


def _check_arithmetic(design: Design) -> None:
    """The curve must have a value at any x, and the target must tell one reading from another."""
    *terms, target = design.variables
    labels = [column.name for column in design.categories]
    numbers = names(*[expand(term, design) for term in terms])
    for name in [*numbers, *labels]:
        is_only_derived_from = name not in labels and name not in design.numbers  # it has no range
        if name in design.derived or is_only_derived_from:
            derived = name if name in design.derived else next(iter(design.derived))
            raise UsageError(
                f"Inverting needs a curve along one column, which {quoted(derived)} does not give."
            )
    for part in walk(target):
        is_extreme = isinstance(part, Call) and part.function in EXTREMES
        is_derived = isinstance(part, Name) and part.name in design.derived
        if is_extreme or is_derived or isinstance(part, Comparison | Not):
            raise UsageError(
                f"Inverting needs a target that follows each reading, which {quoted(part.text)} "
                "does not."
            )


def _check_invertible(fit: Fit) -> None:
    design = fit.design
    if design.absorbed:
        raise UsageError("Inverting needs a model without absorbed effects. Fit one curve alone.")
    _check_arithmetic(design)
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


def as_microseconds(days: NDArray[Any]) -> NDArray[np.datetime64]:
    """Turn days since 1970-01-01 into datetime64[us]. NaN, and a day too far off, is NaT."""
    microseconds = np.rint(np.clip(days, -_MOST_DAYS, _MOST_DAYS) * _MICROSECONDS_PER_DAY)
    return np.where(np.abs(days) < _MOST_DAYS, microseconds, np.nan).astype("M8[us]")
