"""Made-up rows along one column, on which a model's curve is drawn."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, SERIES, SHAPES, Key, Layer, dots
from kaiki.charts.sample import Sample, select_rows
from kaiki.data import Batch, Kind, Labels
from kaiki.formula.expression import Name, names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.equations import Predicted
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.prediction import Predictor
from kaiki.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Profile:
    """One column from its least to its greatest, with the others typical.

    A lone category gets a curve per level.
    """

    sample: Sample
    column: str
    rows: Batch
    series: Ints  # which curve each of the rows belongs to
    category: str | None
    whole: bool  # whether the model reads nothing else

    @staticmethod
    def of(sample: Sample, column: str, points: int = 100, *, by_level: bool = True) -> Profile:
        design, values = sample.model.design, sample.rows.numbers[column]
        grid = np.linspace(float(values.min()), float(values.max()), points)
        lone = only_column(sample) == column
        category = design.categories[0].name if lone and by_level and design.categories else None
        count = len(sample.rows.labels[category].names) if category else 1
        rows, series = (
            _typical(sample, column, np.tile(grid, count)),
            np.arange(count).repeat(len(grid)),
        )
        if category:
            rows = replace(
                rows, labels={category: Labels(series, sample.rows.labels[category].names)}
            )
        defined = np.flatnonzero(
            np.isfinite(evaluate_variables(design.variables[:-1], rows.numbers, rows.size)).all(
                axis=0
            )
        )
        whole = lone and bool(category or not design.categories)
        return Profile(sample, column, select_rows(rows, defined), series[defined], category, whole)

    @property
    def x(self) -> Floats:
        return self.rows.numbers[self.column]

    @property
    def is_estimable(self) -> bool:
        """False if part of the curve breaks a dependence between the terms."""
        return not np.isnan(predict_rows(self.sample.model, self.rows).mean).any()

    @property
    def axis(self) -> Axis:
        dated = self.sample.model.design.numbers[self.column] is Kind.DATE
        return Axis.around(
            self.column, self.sample.rows.numbers[self.column], scale="date" if dated else "linear"
        )

    @property
    def heights(self) -> Floats:
        """The sample's targets.

        If other columns are held, what they would be at those columns' typical values.
        """
        sample = self.sample
        if self.whole:
            return sample.actual
        held = _typical(sample, self.column, sample.rows.numbers[self.column])
        defined = np.isfinite(
            evaluate_variables(sample.model.design.variables[:-1], held.numbers, held.size)
        ).all(axis=0)
        heights = np.full(held.size, np.nan)
        heights[defined] = predict_rows(
            sample.model, select_rows(held, np.flatnonzero(defined))
        ).mean
        heights += sample.residual
        return heights

    def scatter(self, colour: str = BLUE) -> tuple[list[Layer], list[Key]]:
        """The sample's rows, with a colour and a shape for each level."""
        x, y = self.sample.rows.numbers[self.column], self.heights
        if self.category is None:
            return [dots(x, y, colour)], []
        levels = self.sample.rows.labels[self.category]
        key = [
            Key(f"{self.category}: {level}", SERIES[i], SHAPES[i])
            for i, level in enumerate(levels.names)
        ]
        among = [levels.codes == i for i in range(len(key))]
        layers = [
            dots(x[i], y[i], k.colour, crowd=len(x), shape=k.shape)
            for i, k in zip(among, key, strict=True)
        ]
        return layers, key


def numeric_columns(model: Fit) -> list[str]:
    return names(*model.design.variables[:-1])


def only_column(sample: Sample) -> str | None:
    """The column along which the whole model can be drawn: its only numbers, beside at most one
    small category.
    """
    columns, levels = numeric_columns(sample.model), sample.model.summary.layout.levels
    return (
        columns[0]
        if len(columns) == 1 and len(levels) <= 1 and sum(map(len, levels)) <= len(SERIES)
        else None
    )


def is_linear_in(model: Fit, column: str) -> bool:
    """Whether the prediction is a straight line in this column."""
    design = model.design
    uses = {i for i, node in enumerate(design.variables[:-1]) if column in names(node)}
    plain = all(isinstance(design.variables[i], Name) for i in uses)
    return plain and all(
        power == 1 for term in design.terms for i, power in term.powers if i in uses
    )


def predict_rows(model: Fit, rows: Batch, kind: str | None = None) -> Predicted:
    return Predictor(model, Interval(kind, 0.95) if kind else None).predict(rows, may_compile=False)


def _typical(sample: Sample, column: str, values: Floats) -> Batch:
    """Rows with these values of one column, the median of each other number, and the commonest
    levels.
    """
    size, rows = len(values), sample.rows
    numbers = {
        name: np.full(size, np.median(rows.numbers[name].astype(float)))
        for name in numeric_columns(sample.model)
    }
    labels = {}
    if rows.labels:  # taken together, because the model may not know every combination
        cells, counts = np.unique(
            [x.codes for x in rows.labels.values()], axis=1, return_counts=True
        )
        for (name, found), code in zip(rows.labels.items(), cells[:, counts.argmax()], strict=True):
            labels[name] = Labels(np.full(size, code), found.names)
    return Batch(size, numbers | {column: values}, labels, str)
