"""The one further pass that charts need: a sample of the rows, taken while the diagnostics read
them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.by_row import ByRow
from kaiki.analysis.diagnostics.run import Diagnostics, diagnose
from kaiki.data import Batch, Labels, Source
from kaiki.data.passes import release_read_buffers
from kaiki.formula.rows import evaluate_variables, observed_batch
from kaiki.model.building import Origin, fit_summary
from kaiki.model.fit import Fit
from kaiki.model.residuals import measure_residuals
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice
from kaiki.summary.summary import Summary

SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Sample:
    """A model with the rows to draw: all that it was fitted on, or a random sample.

    Arrays have an entry for each.
    """

    model: Fit
    source: Source
    diagnostics: (
        Diagnostics | None
    )  # of all the rows; None away from the optimum, or with no row to spare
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
    def files(self) -> tuple[str, ...]:
        return (*self.model.files, *self.source.files)

    def note(self, shown: int | None = None) -> str:
        """The sentence that ends the caption of a chart that shows only some rows."""
        shown = self.rows.size if shown is None else shown
        return (
            f" Shows a random sample of {shown:,} of the {self.model.results.n:,} rows."
            if shown < self.model.results.n
            else ""
        )

    remark = note


@np.errstate(all="ignore")
def take_sample(
    model: Fit, source: Source, progress: Callable[[float | None], None] = lambda share: None
) -> Sample:
    """Raises DataError if these are not the rows that the model was fitted on."""
    design, kept = model.design, list[Batch]()
    batches = _sampling(model, source.batches(design.columns, fitting=True), kept, progress)
    checkable = model.solution.is_optimum and model.results.df_resid > 0
    diagnostics = diagnose(model, batches, per_row=False) if checkable else None
    if diagnostics is None:
        measure_residuals(model, batches, lambda chunk: 0)  # which checks that they are its rows
    if source.files:
        release_read_buffers()
    rows = observed_batch(design, kept)
    parts = measure_residuals(
        model, [rows], lambda chunk: [ByRow.of(model, chunk)], whole_table=False
    )
    _, residual, leverage, _, studentized, cooks = ByRow.join(parts)
    (actual,) = evaluate_variables(design.variables[-1:], rows.numbers, rows.size)
    return Sample(model, source, diagnostics, rows, actual, residual, leverage, studentized, cooks)


def refit(model: Fit, summary: Summary, penalty: Penalty, rows: Batch) -> Fit:
    """Solve a summary again. If `rows` are all of its rows, they serve for the last digits."""
    choice = Choice(degree=1, penalty=penalty, validation=None)
    origin = Origin(formula=model.formula, conventions={})
    is_whole = rows.size == summary.row_count
    return fit_summary(summary, choice, origin, (lambda: [rows]) if is_whole else None)


def select_rows(batch: Batch, rows: Ints) -> Batch:
    labels = {
        name: Labels(column.codes[rows], column.names) for name, column in batch.labels.items()
    }
    return Batch(
        len(rows), {name: column[rows] for name, column in batch.numbers.items()}, labels, str
    )


def _sampling(
    model: Fit,
    batches: Iterable[Batch],
    kept: list[Batch],
    progress: Callable[[float | None], None],
) -> Iterator[Batch]:
    """Pass the batches on, and keep each row with the same chance.

    The seed is fixed, so pictures repeat.
    """
    random, chance, held = np.random.default_rng(0), min(SAMPLE_ROWS / model.results.n, 1.0), 0
    for batch in batches:
        yield batch
        progress(batch.progress)
        if (
            held < 2 * SAMPLE_ROWS
        ):  # only some other, larger table gives more, and it is refused at its end
            rows = np.sort(
                random.choice(batch.size, random.binomial(batch.size, chance), replace=False)
            )
            kept.append(observed_batch(model.design, [select_rows(batch, rows)]))
            held += kept[-1].size
