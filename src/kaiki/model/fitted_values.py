"""The fitted value and the residual of each row of a table."""

import warnings
from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch, Column, Source
from kaiki.errors import KaikiWarning
from kaiki.formula.expression import names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.fit import Fit
from kaiki.model.prediction import Predictor
from kaiki.numerics.arrays import Floats
from kaiki.record import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Residuals(Record):
    """One entry for each row of the table, in its order. What a row lacks is NaN."""

    target: str
    actual: Floats  # the target as the formula has it, such as log(y)
    fitted: Floats
    residual: Floats  # actual less fitted, not multiplied by any weight


def find_residuals(fit: Fit, source: Source) -> Residuals:
    predictor = Predictor(fit)
    columns = list(dict.fromkeys([*predictor.columns(source), *target_columns(fit)]))
    actual_parts: list[Floats] = [np.empty(0)]
    fitted_parts: list[Floats] = [np.empty(0)]
    for batch in source.batches(columns):
        actual_parts.append(target_values(fit, batch))
        fitted_parts.append(predictor.predict(batch, may_compile=not source.files).mean)
    for text in predictor.tally.warnings():
        warnings.warn(text, KaikiWarning, stacklevel=3)

    actual = np.concatenate(actual_parts)
    fitted = np.concatenate(fitted_parts)
    target = fit.design.feature_name(fit.design.target)
    return Residuals(target=target, actual=actual, fitted=fitted, residual=actual - fitted)


def target_columns(fit: Fit) -> list[Column]:
    return [Column(name, fit.design.numbers[name]) for name in names(fit.design.variables[-1])]


def target_values(fit: Fit, batch: Batch) -> Floats:
    """Return the target of each row, or NaN where it is missing or not finite."""
    (values,) = evaluate_variables(fit.design.variables[-1:], batch.numbers, batch.size)
    return np.where(np.isfinite(values), values, np.nan)
