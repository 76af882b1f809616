"""How well a model predicts rows whose target is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kaiki.data import Column, Source
from kaiki.errors import DataError, counted
from kaiki.formula.expression import names
from kaiki.formula.rows import bad_value_error, count_missing, evaluate_variables
from kaiki.model.fitted import Fitted
from kaiki.model.prediction import Predictor
from kaiki.numerics.threads import split_into_chunks
from kaiki.record import Record


@dataclass(frozen=True)
class Score(Record):
    """Every row counts alike. R² compares the predictions with the mean of these rows, so it may be negative."""

    n: int
    rmse: float
    mae: float
    r_squared: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return f"RMSE {self.rmse:.6g}, MAE {self.mae:.6g}, R² {self.r_squared:.4f}, {counted(self.n, 'row')}"


@np.errstate(all="ignore")
def score(model: Fitted, source: Source, progress: Callable[[float | None], None]) -> Score:
    design, predictor = model.design, Predictor(model, check_range=True)
    target, scale = design.variables[-1], model.census.frame.scale[-1]
    read = names(target)
    columns = dict.fromkeys(
        [*predictor.columns(source), *(Column(name, design.numbers[name]) for name in read)]
    )
    n, mean, spread, squares, sizes = 0, 0.0, np.float64(0), 0.0, 0.0
    for batch in source.batches(list(columns), fitting=True):
        predicted = predictor.predict(batch, compiled=not source.files).mean
        for span in split_into_chunks(slice(0, batch.size), 4):
            (actual,) = evaluate_variables(
                [target], {name: batch.numbers[name][span] for name in read}, span.stop - span.start
            )
            errors = (actual - predicted[span]) * scale
            if not (known := np.isfinite(errors)).all():
                missing, complete = count_missing(
                    batch,
                    span.start + np.flatnonzero(~np.isfinite(actual) & ~np.isnan(predicted[span])),
                )
                if len(complete):
                    raise bad_value_error([target], None, batch, int(complete[0]))
                predictor.missing += missing
                actual, errors = actual[known], errors[known]
            if count := len(errors):
                y = (actual - model.census.frame.centre[0, -1]) * scale
                gap, n = y.mean() - mean, n + count
                mean += gap * count / n
                spread += (
                    y.var() * count + gap**2 * count * (n - count) / n
                )  # Chan, Golub and LeVeque (1979)
                squares, sizes = (
                    squares + np.einsum("i,i", errors, errors),
                    sizes + np.abs(errors).sum(),
                )
        progress(batch.progress)
    notes = (*source.notes, *predictor.notes(lead="No score"))
    if not n:
        raise DataError(" ".join(["No row can be scored.", *notes]))
    r_squared = float(1 - squares / spread) if spread else np.nan
    return Score(n, float(np.sqrt(squares / n) / scale), float(sizes / n / scale), r_squared, notes)
