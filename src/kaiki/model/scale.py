"""Predictions on the scale that the user asks for: the target's as fitted, or its column's own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.data import Batch, Column, Source
from kaiki.data.spelling import free_name
from kaiki.errors import (
    KaikiWarning,
    UsageError,
    counted,
    printable,
    quoted,
    require_flags,
    short_repr,
)
from kaiki.formula.design import Design
from kaiki.formula.expression import Expression, Name, Number
from kaiki.formula.rows import count_missing
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.inverse import Inverse
from kaiki.model.prediction import Predictor
from kaiki.numerics.arrays import Floats, Mask
from kaiki.summary.groups import group_keys

_SCALES = ("fitted", "original")


@dataclass(frozen=True)
class Scale:
    """The arguments `scale` and `mean`, checked."""

    name: str = "fitted"
    mean: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name in _SCALES):
            raise UsageError(f'The scale is "fitted" or "original", not {short_repr(self.name)}.')
        require_flags(mean=self.mean)
        if self.mean and self.name != "original":
            raise UsageError(
                'mean=True (--mean) needs scale="original". On the fitted scale, each prediction '
                "is a mean already."
            )

    def inverse(self, design: Design) -> Inverse | None:
        """Return the way from the target to its column's median, or None if nothing changes."""
        if self.name == "fitted":
            return None
        inverse = Inverse.of(design)
        return inverse if inverse.steps else None

    def target(self, design: Design) -> Expression:
        """Return what is predicted on this scale."""
        inverse = self.inverse(design)
        return design.variables[-1] if inverse is None else inverse.column

    def corrects(self, fit: Fit) -> bool:
        """Whether the mean is wanted, and differs from the median. Refuse if it cannot be found."""
        inverse = self.inverse(fit.design)
        if not self.mean or inverse is None or inverse.is_linear:
            return False
        if fit.design.weights is not None:
            raise _no_mean(inverse, "after a weighted fit each row has a variance of its own")
        if not fit.is_grouped and np.isnan(fit.results.sigma):
            raise _no_mean(inverse, "this model has no sigma")
        return True

    def steps_of(self, fit: Fit) -> Inverse | None:
        """Return the way to the median or the mean, as was asked, for a single model."""
        inverse = self.inverse(fit.design)
        if inverse is not None and self.corrects(fit):
            return inverse.for_mean(Number(fit.results.sigma))
        return inverse

    def convert_for_learner(self, design: Design, predictions: Floats) -> Floats:
        """A learner has no sigma, and reads no columns but those of its terms."""
        inverse = self.inverse(design)
        if inverse is None:
            return predictions
        if self.mean and not inverse.is_linear:
            raise _no_mean(inverse, "a learner has no sigma")
        if inverse.others:
            raise UsageError(
                f"A learner cannot undo {printable(inverse.target.text)}, which has several "
                'columns. Use learner.model().predict(rows, scale="original").'
            )
        values = inverse.apply(predictions, {})
        return np.where(np.isfinite(values), values, np.nan)

    def describe(self, fit: Fit) -> Iterator[str]:
        """Yield a note on what the predictions are, unless the target is a plain column."""
        design = fit.design
        target = design.variables[-1]
        inverse = self.inverse(design)
        if inverse is not None and inverse.is_linear:
            yield f"The predictions are of {printable(inverse.column.name)}."
        elif inverse is not None:
            kind = "means" if self.mean else "medians"
            yield f"The predictions are {kind} of {printable(inverse.column.name)}."
        elif not isinstance(target, Name):
            note = f"The predictions are of {printable(design.feature_name(design.target))}."
            try:
                column = Inverse.of(design).column.name
            except UsageError:
                yield note
            else:
                yield f"{note} For {printable(column)}, add --scale original."


FITTED = Scale()


def _no_mean(inverse: Inverse, reason: str) -> UsageError:
    return UsageError(
        f"The mean of {quoted(inverse.column.name)} needs the variance of the errors, and "
        f"{reason}. Ask for the median, which is the default."
    )


class Estimates(NamedTuple):
    """One entry for each row. An array that was not wanted is empty."""

    value: Floats
    low: Floats
    high: Floats
    outside: Mask


class ScaledPredictor:
    """A `Predictor` whose results are on a chosen scale."""

    def __init__(
        self,
        fit: Fit,
        scale: Scale,
        interval: Interval | None = None,
        *,
        check_range: bool = False,
    ) -> None:
        self._fit = fit
        self._predictor = Predictor(fit, interval, check_range=check_range)
        self.tally = self._predictor.tally
        self._median = scale.inverse(fit.design)
        self._mean = None
        self._sigma_name = free_name("sigma", fit.design.numbers)
        self._undefined = 0  # rows that have a prediction only on the fitted scale
        if self._median is not None and scale.corrects(fit):
            if interval is not None and interval.kind == "confidence":
                raise UsageError(
                    "On the original scale, a confidence interval is for the median. Leave out "
                    "--mean, or ask for a prediction interval."
                )
            self._mean = self._median.for_mean(Name(self._sigma_name))

    def columns(self, source: Source) -> Sequence[Column]:
        """Return what to ask the source for."""
        columns = self._predictor.columns(source)
        if self._median is None or not self._median.others:
            return columns
        design = self._fit.design
        others = [Column(node.name, design.numbers[node.name]) for node in self._median.others]
        return list(dict.fromkeys([*(columns or design.inputs), *others]))

    def predict_all(self, source: Source) -> Estimates:
        """For a caller who is not shown the notes, and so is warned of unexpected NaNs."""
        parts = [
            self.predict(batch, may_compile=not source.files)
            for batch in source.batches(self.columns(source))
        ]
        for text in (*self.tally.warnings(), *self._note_undefined("No prediction")):
            warnings.warn(text, KaikiWarning, stacklevel=3)
        if len(parts) == 1:
            return parts[0]
        no_rows = Estimates(np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool))
        return Estimates(*map(np.concatenate, zip(no_rows, *parts, strict=True)))

    def notes(self, lead: str = "No prediction") -> list[str]:
        return [*self.tally.notes(lead), *self._note_undefined(lead)]

    def predict(self, batch: Batch, *, may_compile: bool) -> Estimates:
        fitted, half_width, outside = self._predictor.predict(batch, may_compile=may_compile)
        middle = fitted[: len(half_width)]  # no rows, if no interval is wanted
        if self._median is None:
            return Estimates(fitted, middle - half_width, middle + half_width, outside)

        if self._mean is None:
            value = self._median.apply(fitted, batch.numbers)
        else:
            sigma = {self._sigma_name: self._sigma_of_rows(batch)}
            value = self._mean.apply(fitted, {**batch.numbers, **sigma})
        lost = np.flatnonzero(~np.isfinite(value) & ~np.isnan(fitted))
        value[lost] = np.nan
        missing, undefined = count_missing(batch, lost)
        self.tally.missing += missing
        self._undefined += len(undefined)
        if not len(half_width):
            return Estimates(value, half_width, half_width, outside)
        low, high = self._median.apply_to_interval(fitted, half_width, batch.numbers)
        return Estimates(value, low, high, outside)

    def _sigma_of_rows(self, batch: Batch) -> Floats:
        """Return the sigma of each row's group, or for a single model just one value."""
        fit = self._fit
        sigma = np.full(len(fit.summary.keys) + 1, np.nan)  # the last is for an unknown group
        for solution, statistics in zip(fit.solutions, fit.statistics, strict=True):
            sigma[solution.keys] = statistics.sigma
        if not fit.is_grouped:
            return sigma[:1]
        labels = group_keys(fit.design, batch)
        keys = [fit.key_positions.get(name, -1) for name in labels.names]
        return sigma.take([*keys, -1]).take(labels.codes)

    def _note_undefined(self, lead: str) -> Iterator[str]:
        if self._median is not None and self._undefined:
            column = quoted(self._median.column.name)
            rows = counted(self._undefined, "row")
            yield f"{lead} for {rows} where the fit gives no finite value of {column}."
