"""Prediction profiles: how the prediction moves with one column while the others are held."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.axis import Axis, Scale
from kaiki.charts.chart import SERIES
from kaiki.charts.contrasts import find_defined, make_rows, predict_rows
from kaiki.charts.drivers import levels_of, numeric_columns
from kaiki.charts.sample import Sample, select_rows
from kaiki.data import Batch, Kind
from kaiki.data.grammar.dates import as_iso
from kaiki.numerics.arrays import Floats, Ints
from kaiki.view.layout import number

_LOW_AND_HIGH = (0.1, 0.9)  # the quantiles at which a second column of numbers is held
_FEW_VALUES = 3  # a column with no more than these is held at each of them


@dataclass(frozen=True)
class Split:
    """A few values of a second column. Each has a curve of its own."""

    column: str
    values: Sequence[float | str]
    nearest: Ints  # for each row of the sample: which value is its own or the nearest, or -1

    @staticmethod
    def of(sample: Sample, column: str, along: str) -> Split:
        """Choose the values of `column` for the curves along another column."""
        cells = sample.cells(column)
        if column in sample.rows.labels:
            levels = _choose_levels(sample, column, along)
            position_of = {level: i for i, level in enumerate(levels)}
            return Split(column, levels, np.array([position_of.get(cell, -1) for cell in cells]))

        values = np.unique(sample.numbers(column))
        low, high = np.quantile(cells, _LOW_AND_HIGH, method="nearest")
        if len(values) > _FEW_VALUES:
            values = np.array([low, high]) if low < high else values[[0, -1]]
        return Split(column, values.tolist(), np.abs(cells[:, None] - values).argmin(axis=1))

    def cells_along(self, sample: Sample, along: str, series: int) -> Floats:
        """Return the values of `along` in the rows of one curve, or in all if those do not vary."""
        own = sample.cells(along)[self.nearest == series]
        return own if len(own) and np.ptp(own) else sample.numbers(along)


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Made-up rows that take one column from its least value to its greatest."""

    sample: Sample
    column: str
    rows: Batch
    series: Ints  # which curve each of the rows is on
    split: Split | None

    @staticmethod
    def of(
        sample: Sample,
        column: str,
        points: int = 100,
        *,
        by_level: bool = True,
        partner: str | None = None,
    ) -> Profile:
        """Make one curve, or one for each of a few values of a `partner` column.

        With `by_level`, a model's only other column is the partner if it is a small category.
        """
        categories = sample.model.design.categories
        if by_level and categories and only_column(sample) == column:
            partner = categories[0].name

        split = None
        ranges = [sample.numbers(column)]
        held = {}
        if partner is not None:
            split = Split.of(sample, partner, along=column)
            ranges = [split.cells_along(sample, column, i) for i in range(len(split.values))]
            held = {partner: np.array(split.values, object).repeat(points)}
        x = np.concatenate([np.linspace(cells.min(), cells.max(), points) for cells in ranges])
        rows = make_rows(sample, {column: x} | held)
        defined = find_defined(sample.model, rows)
        return Profile(
            sample=sample,
            column=column,
            rows=select_rows(rows, defined),
            series=defined // points,
            split=split,
        )

    @property
    def x(self) -> Floats:
        return self.rows.numbers[self.column]

    @property
    def category(self) -> str | None:
        """The column whose values have a curve each."""
        return self.split.column if self.split else None

    @property
    def is_whole(self) -> bool:
        """Whether the curves show the whole model, so that no column is held."""
        if self.split and self.split.column not in self.sample.rows.labels:
            return False
        return all(name in (self.column, self.category) for name in self.sample.typical)

    @property
    def is_estimable(self) -> bool:
        """False if part of a curve breaks a relation between the terms."""
        return not np.isnan(predict_rows(self.sample.model, self.rows).mean).any()

    @property
    def axis(self) -> Axis:
        is_date = self.sample.model.design.numbers[self.column] is Kind.DATE
        scale: Scale = "date" if is_date else "linear"
        return Axis.around(self.column, self.sample.numbers(self.column), scale=scale)

    def adjusted_targets(self) -> Floats:
        """Return each sampled row's residual plus the height of its curve: a partial residual."""
        sample = self.sample
        if self.is_whole:
            return sample.actual
        cells: dict[str, ArrayLike] = {self.column: sample.cells(self.column)}
        if self.split:
            cells[self.split.column] = np.array(self.split.values, object)[self.split.nearest]
        heights = predict_rows(sample.model, make_rows(sample, cells)).mean
        if self.split:
            heights[self.split.nearest < 0] = np.nan
        return heights + sample.residual


def only_column(sample: Sample) -> str | None:
    """Return the model's one column of numbers, if it has no more beside one small category."""
    columns = numeric_columns(sample.model)
    levels = sample.model.summary.layout.levels
    has_few_levels = len(levels) <= 1 and sum(map(len, levels)) <= len(SERIES)
    others = len(sample.typical) - len(levels) - 1
    return columns[0] if len(columns) == 1 and has_few_levels and others <= 0 else None


def format_cell(sample: Sample, column: str, value: float | str) -> str:
    """Write a value with the digits that place it within its column, such as all four of a year."""
    if isinstance(value, str):
        return value
    span = float(np.ptp(sample.numbers(column))) or 1.0
    if sample.model.design.numbers[column] is Kind.DATE:
        return as_iso(round(value) if span > 7 else value)  # within a week, the hour matters
    digits = 3 + int(math.log10(max(abs(value) / span, 1)))
    rounded = float(f"{value:.{digits}g}") if abs(value) < 10**digits else value
    return f"{rounded:,.0f}" if 1e4 <= abs(value) < 1e12 and span > 10 else number(rounded, digits)


def _choose_levels(sample: Sample, column: str, along: str) -> list[str]:
    """Return all of a few levels. Of many, return the first, and the two that differ most."""
    levels = levels_of(sample.model, column)
    if len(levels) <= len(SERIES):
        return levels
    cells = sample.numbers(along)
    start, end = (
        predict_rows(sample.model, make_rows(sample, {column: levels, along: value})).mean
        for value in (cells.min(), cells.max())
    )
    known = np.flatnonzero(np.isfinite(end - start))
    by_rise = known[np.argsort((end - start)[known])].tolist()
    return [levels[i] for i in dict.fromkeys([0, *by_rise[:1], *by_rise[-1:]])]
