"""The rows that charts draw: a sample, taken in the same pass as the diagnostics."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.analysis.diagnostics.by_row import ByRow
from kaiki.analysis.diagnostics.gross_outliers import find_gross_outliers
from kaiki.analysis.diagnostics.influence import InfluentialRow
from kaiki.analysis.diagnostics.run import Diagnostics, diagnose
from kaiki.data import Batch, Source
from kaiki.data.passes import release_read_buffers
from kaiki.formula.expression import Name
from kaiki.formula.rows import evaluate_variables, observations, observed_batch
from kaiki.model.building import Origin, fit_summary
from kaiki.model.fit import Fit
from kaiki.model.residuals import measure_residuals
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice
from kaiki.summary.summary import Summary

SAMPLE_ROWS = 2_000
# Finding a row's line means reading the text above it again, which is slow in a larger table.
_MOST_LOCATED_CELLS = 1_000_000
_MOST_LOCATED_BYTES = 16_000_000


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A model with all the rows that it was fitted on, or about `SAMPLE_ROWS` random ones.

    Each array has one entry for each of the `rows`, and `rows.locate` says where one stands.
    A chart numbers its points from 0: first the `rows`, and then the `suspects`.
    """

    model: Fit
    source: Source
    diagnostics: Diagnostics | None  # None away from the optimum, or with no row to spare
    suspects: tuple[InfluentialRow, ...]  # from the whole table, the most suspicious first
    rows: Batch
    actual: Floats
    residual: Floats
    leverage: Floats
    studentized: Floats  # externally
    cooks_distance: Floats

    @property
    def predicted(self) -> Floats:
        return self.actual - self.residual

    @property
    def outliers(self) -> list[InfluentialRow]:
        """The suspects that deserve a warning."""
        return [row for row in self.suspects if row.warns]

    @property
    def is_outlier(self) -> Mask:
        """Which of the `rows` are among the `outliers`."""
        found = np.zeros(self.rows.size, bool)
        for row in self.outliers:
            has_residual = np.isclose(self.residual, row.actual - row.predicted, atol=0)
            found |= has_residual & np.isclose(self.actual, row.actual, atol=0)
        return found

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.model.files, *self.source.files)

    @cached_property
    def typical(self) -> dict[str, float | str]:
        """Each input's median, or its level in the commonest combination of levels."""
        cells = {name: self.cells(name) for name, _ in self.model.design.inputs}
        typical: dict[str, float | str] = {}
        labels = [name for name in cells if name in self.rows.labels]
        if labels:  # taken together, because the model may not know every combination
            codes = [self.rows.labels[name].codes for name in labels]
            _, rows, counts = np.unique(codes, axis=1, return_index=True, return_counts=True)
            typical = {name: cells[name][rows[counts.argmax()]] for name in labels}
        for name in cells.keys() - typical.keys():
            typical[name] = float(np.quantile(cells[name], 0.5, method="lower"))
        if self.model.results.aliased:
            # Medians may break a relation between the columns, such as a + b = c. No row does.
            middle = np.argsort(self.predicted)[self.rows.size // 2]
            return {name: column.tolist()[middle] for name, column in cells.items()}
        return typical

    def cells(self, column: str) -> NDArray[Any]:
        """Return a column's numbers, or its levels as strings."""
        if column in self.rows.labels:
            labels = self.rows.labels[column]
            levels: NDArray[Any] = np.array(labels.names, object)[labels.codes]
            return levels
        return self.rows.numbers[column].astype(np.float64)

    def numbers(self, column: str) -> Floats:
        """Return values that show a column's spread: the sample's, unless those are all the same.

        A sample may miss every 1 of a rare indicator. The table's extremes are then added.
        """
        cells = self.cells(column)
        if np.ptp(cells):
            return cells
        names = [node.name if isinstance(node, Name) else "" for node in self.model.design.tracked]
        position = names.index(column)
        stats = self.model.summary.stats
        return np.append(cells, [stats.low[0, position], stats.high[0, position]])

    def note(self, shown: int | None = None) -> str:
        """Return the sentence that ends a caption, if its chart shows only some of the rows."""
        if shown is None:
            shown = self.rows.size
        if shown >= self.model.results.n:
            return ""
        return f" Shows a random sample of {shown:,} of the {self.model.results.n:,} rows."


@np.errstate(all="ignore")
def take_sample(
    model: Fit,
    source: Source,
    progress: Callable[[float | None], None] = lambda share: None,
) -> Sample:
    """Read the table once. Raise DataError if it is not the one that the model was fitted on."""
    design = model.design
    sampler = _Sampler(model, source)
    batches = sampler.watch(source.batches(design.columns, fitting=True), progress)
    diagnostics = None
    if model.solution.is_optimum and model.results.df_resid > 0:
        diagnostics = diagnose(model, batches, per_row=False)
        suspects = diagnostics.influential
    else:
        suspects = find_gross_outliers(model, batches)
    if source.files:
        release_read_buffers()

    rows = replace(observed_batch(design, sampler.batches), locate=sampler.places.__getitem__)
    parts = measure_residuals(
        model, [rows], lambda chunk: [ByRow.of(model, chunk)], whole_table=False
    )
    by_row = ByRow.join(parts)
    (actual,) = evaluate_variables(design.variables[-1:], rows.numbers, rows.size)
    return Sample(
        model=model,
        source=source,
        diagnostics=diagnostics,
        suspects=suspects,
        rows=rows,
        actual=actual,
        residual=by_row.residuals,
        leverage=by_row.leverage,
        studentized=by_row.studentized_external,
        cooks_distance=by_row.cooks_distance,
    )


def refit(model: Fit, summary: Summary, penalty: Penalty, rows: Batch) -> Fit:
    """Solve a summary again. If `rows` are all of its rows, they serve for the last digits."""
    choice = Choice(degree=1, penalty=penalty, validation=None)
    origin = Origin(formula=model.formula, conventions={})
    is_whole = rows.size == summary.row_count
    return fit_summary(summary, choice, origin, (lambda: [rows]) if is_whole else None)


def select_rows(batch: Batch, rows: Ints) -> Batch:
    """Return a copy of some rows that does not keep the whole batch in memory."""
    return replace(batch.picked(rows), locate=str)


def _is_small(model: Fit, source: Source) -> bool:
    """Both measures count, because cells may be long, and files may be compressed."""
    row_count = model.results.n + model.summary.stats.dropped.total()
    size = sum(os.path.getsize(name) for name in source.files if os.path.isfile(name))
    return row_count * len(source.names) <= _MOST_LOCATED_CELLS and size <= _MOST_LOCATED_BYTES


class _Sampler:
    """Keeps each fitted row with the same chance. The seed is fixed, so that pictures repeat."""

    def __init__(self, model: Fit, source: Source) -> None:
        self.batches: list[Batch] = []
        self.places: list[str] = []
        self._design = model.design
        self._chance = min(SAMPLE_ROWS / model.results.n, 1.0)
        self._finds_lines = _is_small(model, source)
        self._random = np.random.default_rng(0)

    def watch(
        self, batches: Iterable[Batch], progress: Callable[[float | None], None]
    ) -> Iterator[Batch]:
        """Pass the batches on, and sample each."""
        rows_before = 0
        for batch in batches:
            yield batch
            progress(batch.progress)
            # Only some other, larger table gives so many rows, and it is refused at its end.
            if len(self.places) < 2 * SAMPLE_ROWS:
                self._keep_rows(batch, rows_before)
            rows_before += batch.size

    def _keep_rows(self, batch: Batch, rows_before: int) -> None:
        count = self._random.binomial(batch.size, self._chance)
        drawn = np.sort(self._random.choice(batch.size, count, replace=False))
        kept = drawn[observations(self._design, batch.picked(drawn), slice(None)).positions]
        self.batches.append(observed_batch(self._design, [select_rows(batch, kept)]))
        if self._finds_lines:
            self.places += map(batch.locate, kept.tolist())
        else:
            among = "the data" if self._design.where is None else "those chosen"
            self.places += [f"row {rows_before + row + 1} of {among}" for row in kept.tolist()]
