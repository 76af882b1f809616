"""A model's predictions for made-up rows, and differences between them with their intervals.

Charts and words describe a model through these alone, so they serve any kind of term.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.sample import Sample, select_rows
from kaiki.data import Batch, Labels
from kaiki.formula.rows import evaluate_variables, level_codes
from kaiki.model.combinations import Combinations
from kaiki.model.equations import Predicted
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.prediction import Predictor
from kaiki.numerics.arrays import Floats, Ints
from kaiki.summary.summary import Summary

_CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A number with the ends of its 95% interval. They are NaN if the fit has no errors."""

    value: float
    low: float
    high: float


def make_rows(sample: Sample, cells: Mapping[str, ArrayLike]) -> Batch:
    """Return rows with these cells, and with typical values in the other columns.

    Each entry of `cells` is a column of numbers or levels, or one value for all the rows.
    """
    size = np.broadcast(*cells.values()).size
    numbers = {}
    labels = {}
    for name, typical in sample.typical.items():
        values = cells.get(name, typical)
        if name in sample.rows.labels:
            levels, codes = np.unique(np.array(values, object), return_inverse=True)
            labels[name] = Labels(np.broadcast_to(codes, size), levels.tolist())
        else:
            numbers[name] = np.broadcast_to(np.asarray(values, np.float64), size)

    # In x + C(x), a column is read both ways. Its number then follows its level.
    for name in labels.keys() & sample.rows.numbers.keys():
        number_of = dict(zip(sample.cells(name), sample.rows.numbers[name], strict=True))
        by_level = np.array([number_of.get(level, np.nan) for level in labels[name].names])
        numbers[name] = by_level[labels[name].codes]
    return Batch(size, numbers, labels, str)


def find_defined(model: Fit, rows: Batch) -> Ints:
    """Return the rows at which every variable has a value. For log(x), they have x > 0."""
    values = evaluate_variables(model.design.variables[:-1], rows.numbers, rows.size)
    return np.flatnonzero(np.isfinite(values).all(axis=0))


def predict_rows(model: Fit, rows: Batch, interval: str | None = None) -> Predicted:
    """Predict on the model's own scale. What is undefined or cannot be estimated is NaN.

    Absorbed levels are given their average effect.
    """
    defined = find_defined(model, rows)
    predictor = Predictor(model, Interval(interval, _CONFIDENCE) if interval else None)
    usable = select_rows(rows, defined)
    found = predictor.predict(usable, may_compile=False)
    mean, half_width = np.full((2, rows.size), np.nan)
    mean[defined] = found.mean
    if absorbed := model.absorbed:
        mean[defined] -= absorbed.effect(absorbed.level_finder(usable)(slice(None)))
    if interval:
        half_width[defined] = found.half_width
    return found._replace(mean=mean, half_width=half_width)


def has_errors(model: Fit) -> bool:
    """Whether the model knows the covariance of its coefficients."""
    is_whole = model.covariance.saved_stderr is None
    return model.solution.is_optimum and is_whole and model.results.sigma > 0


def encode_rows(model: Fit, rows: Batch) -> Floats:
    """Return the working features, (rows, terms), of rows that the model can predict."""
    values, codes = encode_inputs(model.summary, rows)
    return model.solution.encoder.encode(values, codes).dense(len(model.solution.basis.terms)).T


def encode_inputs(summary: Summary, rows: Batch) -> tuple[Floats, list[Ints]]:
    """Return what a `RowEncoder` takes: the variables' values, and each category's codes."""
    design = summary.design
    recodings = level_codes(design, summary.layout.levels, rows)
    codes = [
        recoding[rows.labels[column.name].codes]
        for recoding, column in zip(recodings, design.categories, strict=True)
    ]
    return evaluate_variables(design.variables[:-1], rows.numbers, rows.size), codes


def find_half_widths(model: Fit, features: Floats) -> Floats:
    """Return half the 95% interval of each combination of working features, (count, terms)."""
    if not has_errors(model):
        return np.full(len(features), np.nan)
    combinations = Combinations.of_rows(model, features)
    error = combinations.stderr()
    solution = model.solution
    if solution.gap is not None:  # a descent's distance from the optimum is a further error
        error = np.hypot(error, features @ solution.gap[0] / solution.basis.scaling.scale[-1])
    return error * Interval("confidence", _CONFIDENCE).quantile(combinations.df)


def estimate_contrasts(model: Fit, rows: Batch, weights: Floats) -> list[Estimate]:
    """Estimate weighted sums of the rows' predictions, which must all exist.

    `weights` is (contrasts, rows), and each contrast's weights add up to 0.
    """
    mean = predict_rows(model, rows).mean
    values = weights @ (mean - mean[0])
    half_widths = find_half_widths(model, weights @ encode_rows(model, rows))
    return [
        Estimate(value, low=value - half_width, high=value + half_width)
        for value, half_width in zip(values.tolist(), half_widths.tolist(), strict=True)
    ]
