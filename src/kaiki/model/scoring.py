"""How well a model predicts rows whose target is known."""

from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch, Column, Progress, Source
from kaiki.errors import DataError, counted
from kaiki.formula.expression import Expression, names
from kaiki.formula.rows import bad_value_error, count_missing, evaluate_variables
from kaiki.formula.where import count_left_out, describe_left_out
from kaiki.model.fit import Fit
from kaiki.model.scale import FITTED, Scale, ScaledPredictor
from kaiki.model.tally import Tally
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import split_into_chunks
from kaiki.record import Record

_FLOATS_PER_ROW = 4


@dataclass(frozen=True, kw_only=True)
class Score(Record):
    """Every row counts alike. R² compares with the mean of these rows, so it may be negative."""

    n: int
    rmse: float
    mae: float
    r_squared: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        errors = f"RMSE {self.rmse:.6g}, MAE {self.mae:.6g}"
        return f"{errors}, R² {self.r_squared:.4f}, {counted(self.n, 'row')}"


@np.errstate(all="ignore")
def score(fit: Fit, source: Source, progress: Progress | None, scale: Scale = FITTED) -> Score:
    design = fit.design
    target = scale.target(design)
    predictor = ScaledPredictor(fit, scale, check_range=True)
    target_columns = [Column(name, design.numbers[name]) for name in names(target)]
    columns = list(dict.fromkeys([*predictor.columns(source), *target_columns]))

    # The sums are in scaled units, so that their squares cannot overflow.
    centre, factor = _choose_units(fit, target)
    sums = _ErrorSums()
    chosen = 0
    for batch in source.batches(columns, fitting=True):
        chosen += batch.size
        predicted = predictor.predict(batch, may_compile=not source.files).value
        for span in split_into_chunks(slice(0, batch.size), _FLOATS_PER_ROW):
            actual, errors = _compare(target, batch, span, predicted[span], predictor.tally)
            sums.add((actual - centre) * factor, errors * factor)
        if progress is not None:
            progress(batch.progress)

    notes = (*source.notes, *predictor.notes(lead="No score"))
    if fit.design.where is not None and (left_out := count_left_out(source)):
        notes += (describe_left_out(fit.design.where, left_out, left_out + chosen),)
    if not sums.count:
        raise DataError(" ".join(["No row can be scored.", *notes]))
    return Score(
        n=sums.count,
        rmse=float(np.sqrt(sums.squared_errors / sums.count) / factor),
        mae=float(sums.absolute_errors / sums.count / factor),
        r_squared=1 - sums.squared_errors / sums.total_squares if sums.total_squares else np.nan,
        notes=notes,
    )


def _choose_units(fit: Fit, target: Expression) -> tuple[float, float]:
    """Return a centre and a power of two that bring the fitted values of the target near 1."""
    if target == fit.design.variables[-1]:
        return fit.summary.scaling.centre[0, -1], fit.summary.scaling.scale[-1]
    position = fit.design.tracked.index(target)
    low = fit.summary.stats.low[0, position]
    high = fit.summary.stats.high[0, position]
    _, exponent = np.frexp(high - low)
    return low, np.ldexp(1.0, -exponent)


def _compare(
    target: Expression, batch: Batch, span: slice, predicted: Floats, tally: Tally
) -> tuple[Floats, Floats]:
    """Return the targets and the errors of those rows of a span that have both."""
    numbers = {name: batch.numbers[name][span] for name in names(target)}
    (actual,) = evaluate_variables([target], numbers, len(predicted))
    errors = actual - predicted
    is_known = np.isfinite(errors)
    if is_known.all():
        return actual, errors

    lacks_target = ~np.isfinite(actual) & ~np.isnan(predicted)
    missing, complete = count_missing(batch, span.start + np.flatnonzero(lacks_target))
    if len(complete):
        raise bad_value_error([target], None, batch, int(complete[0]))
    tally.missing += missing
    return actual[is_known], errors[is_known]


class _ErrorSums:
    def __init__(self) -> None:
        self.count = 0
        self.squared_errors = 0.0
        self.absolute_errors = 0.0
        self.total_squares = 0.0  # of the targets about their mean
        self._mean = 0.0

    def add(self, targets: Floats, errors: Floats) -> None:
        """Means and sums of squares are pooled as by Chan, Golub and LeVeque (1979)."""
        added = len(errors)
        if not added:
            return
        earlier = self.count
        self.count += added
        shift = targets.mean() - self._mean
        self._mean += float(shift * added / self.count)
        self.total_squares += float(targets.var() * added + shift**2 * added * earlier / self.count)
        self.squared_errors += float(np.einsum("i,i", errors, errors))
        self.absolute_errors += float(np.abs(errors).sum())
