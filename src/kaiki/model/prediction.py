"""Predictions for a table, by a single model or by each row's own group."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaiki.data import Batch, Column, Source
from kaiki.data.matrix import as_matrix
from kaiki.errors import UsageError, listed, quoted
from kaiki.formula.expression import Name
from kaiki.formula.matrix import is_whole_matrix
from kaiki.formula.rows import bad_value_error, count_missing, level_codes
from kaiki.model.absorbed import AbsorbedLevels
from kaiki.model.equations import Equations, Predicted, Wanted
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.reading import find_weight_column
from kaiki.model.tally import Tally
from kaiki.numerics.arrays import Ints, Mask, any_of
from kaiki.summary.groups import group_keys


class Predictor:
    """Predicts batch after batch. Its `tally` counts the rows that have no prediction, and why."""

    def __init__(
        self, fit: Fit, interval: Interval | None = None, *, check_range: bool = False
    ) -> None:
        if interval is not None:
            if fit.penalty.applies:
                raise UsageError(
                    "Intervals cannot be given for a penalised fit: ridge and lasso have no "
                    "standard errors."
                )
            fit.summary.require_gram("Intervals")
            if interval.kind == "confidence":
                _require_errors_of_levels(fit)
                interval = replace(interval, weights=None)
            elif interval.weights is None:
                interval = replace(interval, weights=fit.design.weights)
        self.fit = fit
        self.wanted = Wanted(interval, check_range)
        self.tally = Tally()

    def columns(self, source: Source) -> Sequence[Column]:
        """Return what to ask the source for. Asking a `Matrix` for none gives its rows whole."""
        design = self.fit.design
        interval = self.wanted.interval
        if interval is None:
            return [] if is_whole_matrix(design, source) else design.inputs
        if not isinstance(interval.weights, str):
            return design.inputs
        weights = find_weight_column(design, source, interval.weights, design.inputs)
        return list(dict.fromkeys([*design.inputs, weights]))

    @np.errstate(all="ignore")
    def predict(self, batch: Batch, *, may_compile: bool) -> Predicted:
        design = self.fit.design
        if self.fit.is_grouped:
            return self._predict_groups(batch)
        if design.matrix_width and batch.matrix is None:
            columns = [batch.numbers[column.name] for column in design.inputs]
            batch = replace(batch, matrix=as_matrix(columns))
        (equations,) = self.fit.equations
        slope_count = len(self.fit.coef) - int(design.intercept)
        if batch.matrix is not None and batch.matrix.shape[1] == slope_count:
            return self._predict_matrix(equations, batch)
        return self._predict_columns(equations, batch, keys=None, may_compile=may_compile)

    def _predict_groups(self, batch: Batch) -> Predicted:
        """Sort the rows by the solution that has their group, and predict each solution's."""
        fit = self.fit
        labels = group_keys(fit.design, batch)
        known = [fit.key_positions.get(name, -1) for name in labels.names]
        keys = np.array([*known, -1])[labels.codes]
        solution_of, position_of = fit.key_places
        solutions = np.append(solution_of, -1)[keys]
        small_type = np.min_scalar_type(-len(fit.solutions) - 1)  # which NumPy sorts by counting
        order = np.argsort(solutions.astype(small_type), kind="stable")
        unfitted, *fitted = np.split(order, np.bincount(solutions + 1).cumsum()[:-1])

        missing, unfitted = count_missing(batch, unfitted)
        self.tally.missing += missing
        by = [column.name for column in fit.design.by]
        columns = [batch.labels[name] for name in by]
        is_new = keys[unfitted] < 0
        self.tally.count_unseen(f"an unseen group of {listed(by)}", columns, unfitted[is_new])
        self.tally.count_unseen("a group that has no fit", columns, unfitted[~is_new])

        result = Predicted.allocate(batch.size, self.wanted)
        result.mean[:] = np.nan
        result.half_width[:] = np.nan
        for equations, rows in zip(fit.equations, fitted, strict=False):
            if not len(rows):
                continue
            own_keys = position_of[keys[rows]]
            found = self._predict_columns(
                equations, batch.picked(rows), own_keys, may_compile=False
            )
            for whole, part in zip(result, found, strict=True):
                if len(part):
                    whole[rows] = part
        return result

    def _predict_columns(
        self, equations: Equations, batch: Batch, keys: Ints | None, *, may_compile: bool
    ) -> Predicted:
        recodings = level_codes(self.fit.design, equations.layout.levels, batch)
        result, rejected = equations.predict_columns(
            batch, recodings, keys, self.wanted, may_compile=may_compile
        )
        self._explain_blanks(equations, batch, result, recodings)

        (suspects,) = result.outside.nonzero()
        if len(suspects):
            result.outside[suspects] = False
            suspects = suspects[~np.isnan(result.mean[suspects])]
        self._reject(result, rejected)
        if equations.absorbed is not None:
            self._reject_unconnected(equations.absorbed, batch, result)
        if len(suspects):
            self._mark_outside(equations, batch, result, suspects, keys)

        interval = self.wanted.interval
        if interval is not None and isinstance(interval.weights, str):
            lacks_weight = np.isnan(interval.weights_in(batch, slice(None)))
            self.tally.without_weight += int(np.sum(lacks_weight & ~np.isnan(result.mean)))
        return result

    def _predict_matrix(self, equations: Equations, batch: Batch) -> Predicted:
        result, rejected = equations.predict_matrix(batch.matrix, self.fit.coef, self.wanted)
        self._explain_blanks(equations, batch, result, recodings=[])
        if self.wanted.check_range:
            result.outside[np.isnan(result.mean)] = False
        self._reject(result, rejected)
        if self.wanted.check_range:
            extrapolated = np.sum(result.outside & ~np.isnan(result.mean))
            self.tally.outside[f"x1 to x{batch.matrix.shape[1]}"] += int(extrapolated)
        return result

    def _reject(self, result: Predicted, rejected: Mask) -> None:
        """Blank the rows that the fit cannot estimate."""
        if any_of(rejected):
            self._blank(result, rejected)
            self.tally.not_estimable += int(np.count_nonzero(rejected))

    def _reject_unconnected(
        self, absorbed: AbsorbedLevels, batch: Batch, result: Predicted
    ) -> None:
        """Blank the rows whose absorbed levels are known, but not the sum of their effects."""
        if len(absorbed.names) == 1:
            return
        columns = [batch.labels[name] for name in absorbed.names]
        levels = absorbed.level_finder(batch)(slice(None))
        rows = np.flatnonzero(~absorbed.are_connected(levels) & ~np.isnan(result.mean))
        self._blank(result, rows)
        what = f"levels of {listed(absorbed.names)} that the fitted rows do not link"
        self.tally.count_unseen(what, columns, rows)

    def _blank(self, result: Predicted, rows: Mask | Ints) -> None:
        result.mean[rows] = np.nan
        if self.wanted.interval is not None:
            result.half_width[rows] = np.nan

    def _mark_outside(
        self, equations: Equations, batch: Batch, result: Predicted, rows: Ints, keys: Ints | None
    ) -> None:
        """Mark those of some rows that are outside a column's range, and count extrapolations."""
        design = self.fit.design
        own_keys = 0 if keys is None else keys[rows]
        inputs = {column.name for column in design.inputs}
        position_of = {node: i for i, node in enumerate(design.tracked)}
        for node, i in position_of.items():
            if not isinstance(node, Name) or node.name not in inputs:
                continue
            values = batch.numbers[node.name][rows]
            is_beyond = (values < equations.low[own_keys, i]) | (
                values > equations.high[own_keys, i]
            )
            beyond = rows[is_beyond]
            result.outside[beyond] = True
            self.tally.outside[node.name] += int(np.sum(~np.isnan(result.mean[beyond])))

    def _explain_blanks(
        self, equations: Equations, batch: Batch, result: Predicted, recodings: Sequence[Ints]
    ) -> None:
        """Count each blank row under its first cause. One with no cause has an unusable value."""
        if math.isfinite(np.add.reduce(result.mean)):
            return
        missing, blank = count_missing(batch, np.flatnonzero(~np.isfinite(result.mean)))
        self.tally.missing += missing

        design = self.fit.design
        names = [column.name for column in design.categories]
        labels = [batch.labels[name] for name in names]
        single_categories = [(i,) for i in range(len(recodings))]
        for among in [*single_categories, *equations.seen_cells]:
            codes = [r[column.codes[blank]] for r, column in zip(recodings, labels, strict=True)]
            cells = equations.layout.cell_codes(among, codes)
            is_new = cells < 0 if len(among) == 1 else ~equations.seen_cells[among][cells]
            what = f"an unseen level of {quoted(':'.join(names[i] for i in among))}"
            self.tally.count_unseen(what, [labels[i] for i in among], blank[is_new])
            blank = blank[~is_new]
        if equations.absorbed is not None:
            find_levels = equations.absorbed.level_finder(batch)
            for category, name in enumerate(equations.absorbed.names):
                is_new = find_levels(blank)[category] < 0
                what = f"an unseen level of {quoted(name)}"
                self.tally.count_unseen(what, [batch.labels[name]], blank[is_new])
                blank = blank[~is_new]
        if len(blank):
            raise bad_value_error(design.variables[:-1], None, batch, int(blank[0]))


def _require_errors_of_levels(fit: Fit) -> None:
    if fit.design.absorbed and fit.results.robust:
        raise UsageError(
            "Confidence intervals cannot be given with absorbed effects and "
            f"{fit.covariance.kind.label} errors, which do not measure the error of a level's "
            "effect. Ask for a prediction interval, or fit with classical errors."
        )
