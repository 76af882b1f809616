"""Predictions for a table, with a count of the rows that a user should hear about."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.data import Batch, Column, Labels, Source
from kaiki.data.matrix import as_matrix
from kaiki.errors import KaikiWarning, UsageError, counted, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import Name
from kaiki.formula.rows import bad_value_error, count_missing, level_codes
from kaiki.formula.table import reads_whole
from kaiki.model.equations import Equations, Interval, Predicted
from kaiki.model.fitted import Fitted
from kaiki.model.supplied import weight_column
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.solve.penalised import Penalty

_EXAMPLES = 3


class Predicting(ABC):
    """Predicts batch after batch."""

    def __init__(
        self, design: Design, penalty: Penalty, interval: Interval | None, check_range: bool
    ) -> None:
        if interval and penalty.applies:
            raise UsageError(
                "Intervals cannot be given for a penalised fit: ridge and lasso have no standard errors."
            )
        if interval and interval.kind == "confidence":
            interval = replace(interval, weights=None)
        elif interval and interval.weights is None:
            interval = replace(interval, weights=design.weights)
        self.design = design
        self.interval = interval
        self.check_range = check_range
        self.not_estimable = 0
        self.without_weight = 0
        self.missing: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()  # by the words for what was unseen
        self.outside: Counter[str] = Counter()
        self.examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    @abstractmethod
    def predict(self, batch: Batch, *, compiled: bool) -> Predicted: ...

    def columns(self, source: Source) -> Sequence[Column]:
        """The terms' columns, and the weights' if an interval needs them."""
        inputs = self.design.inputs
        if self.interval is None or not isinstance(self.interval.weights, str):
            return inputs
        weights = weight_column(self.design, source, self.interval.weights, inputs)
        return list(dict.fromkeys([*inputs, weights]))

    def batches(
        self, source: Source, *, keep_cells: bool = False
    ) -> Iterator[tuple[Batch, Predicted]]:
        for batch in source.batches(self.columns(source), keep_cells=keep_cells):
            yield batch, self.predict(batch, compiled=not source.files)

    def whole(self, source: Source) -> Predicted:
        """For a caller who is not shown the notes, and so is warned of unexpected NaNs."""
        parts = [predicted for _, predicted in self.batches(source)]
        for note in self._warnings():
            warnings.warn(note, KaikiWarning, stacklevel=3)
        if len(parts) == 1:
            return parts[0]
        return Predicted(
            *map(np.concatenate, zip(Predicted.blank(0, False, False), *parts, strict=True))
        )

    def _warnings(self, lead: str = "No prediction") -> Iterator[str]:
        for what, count in (+self.unseen).items():
            labels = list(self.examples[what])
            examples = ", ".join(map(quoted, labels[:_EXAMPLES])) + " and more" * (
                len(labels) > _EXAMPLES
            )
            yield f"{lead} for {counted(count, 'row')} with {what}: {examples}."
        if self.not_estimable:
            yield (
                f"{lead} for {counted(self.not_estimable, 'row')} that the fit cannot estimate. "
                "Some terms are aliased, and a new row must keep the relation that they had in the "
                "fitted rows."
            )
        if self.without_weight:
            rows = counted(self.without_weight, "row")
            yield f"No interval for {rows} whose weight is missing or negative."

    def notes(self, lead: str = "No prediction") -> Iterator[str]:
        for name, count in (+self.missing).items():
            yield f"{lead} for {counted(count, 'row')} with no value in {quoted(name)}."
        yield from self._warnings(lead)
        for name, count in (+self.outside).items():
            yield f"Extrapolated for {counted(count, 'row')} with {quoted(name)} outside the fitted range."

    @np.errstate(all="ignore")
    def _predicted(
        self, equations: Equations, batch: Batch, keys: Ints | None, compiled: bool
    ) -> Predicted:
        recode = level_codes(self.design, equations.basis.layout.levels, batch)
        result, rejected = equations.values(
            batch, recode, self.interval, keys, ranges=self.check_range, compiled=compiled
        )
        if not np.isfinite(result.mean.sum()):
            self._explain(equations, batch, np.flatnonzero(~np.isfinite(result.mean)), recode)
        suspects = np.flatnonzero(result.outside)
        result.outside[suspects] = False
        suspects = suspects[~np.isnan(result.mean[suspects])]
        if rejected.any():
            self._reject(result.mean, rejected)
            if self.interval:
                result.reach[rejected] = np.nan
        if len(suspects):
            self._mark_outside(equations, batch, result, suspects, keys)
        if self.interval and isinstance(self.interval.weights, str):
            weightless = np.isnan(self.interval.weights_in(batch, slice(None)))
            self.without_weight += int(np.count_nonzero(weightless & ~np.isnan(result.mean)))
        return result

    def _reject(self, mean: Floats, rejected: Mask) -> None:
        mean[rejected] = np.nan
        self.not_estimable += int(np.count_nonzero(rejected))

    def _mark_outside(
        self, equations: Equations, batch: Batch, result: Predicted, rows: Ints, keys: Ints | None
    ) -> None:
        """Mark those of some rows that are outside a column's range, and count them."""
        key = 0 if keys is None else keys[rows]
        inputs = {name for name, _ in self.design.inputs}
        for node, i in {node: i for i, node in enumerate(self.design.tracked)}.items():
            if isinstance(node, Name) and node.name in inputs:
                values = batch.numbers[node.name][rows]
                beyond = rows[(values < equations.low[key, i]) | (values > equations.high[key, i])]
                self.outside[node.name] += int(np.count_nonzero(~np.isnan(result.mean[beyond])))
                result.outside[beyond] = True

    def _explain(self, equations: Equations, batch: Batch, blank: Ints, recode: list[Ints]) -> None:
        """Count each blank row under its first cause. One with no cause has a value that cannot be used."""
        counts, blank = count_missing(batch, blank)
        self.missing += counts
        columns = [name for name, _ in self.design.categories]
        for among in [*((i,) for i in range(len(recode))), *equations.seen]:
            codes = [
                place[batch.labels[name].codes[blank]]
                for place, name in zip(recode, columns, strict=True)
            ]
            cell = equations.basis.layout.cell_codes(among, codes)
            new = cell < 0 if len(among) == 1 else ~equations.seen[among][cell]
            what = f"an unseen level of {quoted(':'.join(columns[i] for i in among))}"
            self._count_unseen(what, [batch.labels[columns[i]] for i in among], blank[new])
            blank = blank[~new]
        if len(blank):
            raise bad_value_error(self.design.variables[:-1], None, batch, int(blank[0]))

    def _count_unseen(self, what: str, columns: Sequence[Labels], rows: Ints) -> None:
        self.unseen[what] += len(rows)
        while len(rows) and len(self.examples[what]) <= _EXAMPLES:
            self.examples[what][
                ":".join(labels.names[labels.codes[rows[0]]] for labels in columns)
            ] = None
            rows = rows[
                np.any([labels.codes[rows] != labels.codes[rows[0]] for labels in columns], axis=0)
            ]


class Predictor(Predicting):
    def __init__(
        self, model: Fitted, interval: Interval | None = None, *, check_range: bool = False
    ) -> None:
        super().__init__(model.design, model.penalty, interval, check_range)
        if interval:
            model.require_summary("Intervals")
        self.model, self._equations = model, Equations.of(model)

    def columns(self, source: Source) -> Sequence[Column]:
        """None, where the terms are the columns of a matrix that can be read as a whole."""
        return (
            []
            if not self.interval and reads_whole(self.design, source)
            else super().columns(source)
        )

    def predict(self, batch: Batch, *, compiled: bool) -> Predicted:
        if self.design.matrix_width and batch.matrix is None:
            batch = replace(
                batch, matrix=as_matrix([batch.numbers[name] for name, _ in self.design.inputs])
            )
        if batch.matrix is None or batch.matrix.shape[1] + self.design.intercept != len(
            self.model.coef
        ):
            return self._predicted(self._equations, batch, None, compiled)
        first, coef = int(self.design.intercept), self.model.coef
        mean = batch.matrix @ coef[first:] + coef[:first].sum()
        if not np.isfinite(mean).all():
            self._explain(self._equations, batch, np.flatnonzero(~np.isfinite(mean)), [])
        outside = self._outside(batch.matrix, mean) if self.check_range else np.empty(0, bool)
        if self._equations.null_space is not None:
            rejected = self._equations.null_space.rejects_sparse(batch.matrix)
            self._reject(mean, rejected & ~np.isnan(mean))
        if self.check_range:
            extrapolated = np.count_nonzero(outside & ~np.isnan(mean))
            self.outside[f"x1 to x{batch.matrix.shape[1]}"] += int(extrapolated)
        return Predicted(mean, np.empty(0), outside)

    def _outside(self, matrix: Any, mean: Floats) -> Mask:
        """The cells that a sparse row leaves out are 0, which may itself be outside a column's range."""
        census, width = self.model.census, matrix.shape[1]
        low, high = (
            ends[0, -width:] if self.design.matrix_width else ends[0, :width]
            for ends in (census.low, census.high)
        )
        never_zero, row = (
            (low > 0) | (high < 0),
            np.arange(len(mean)).repeat(np.diff(matrix.indptr)),
        )
        beyond = (matrix.data < low[matrix.indices]) | (matrix.data > high[matrix.indices])
        outside: Mask = (
            np.bincount(row[never_zero[matrix.indices]], minlength=len(mean)) < never_zero.sum()
        )
        outside[row[beyond]] = True
        outside &= ~np.isnan(mean)
        return outside
