"""The one further pass that charts need: a sample of the rows, taken while the diagnostics read them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.run import Diagnostics, diagnose
from kaiki.data import Batch, Labels, Source
from kaiki.data.passes import release_read_buffers
from kaiki.formula.rows import evaluate_variables, observed_batch
from kaiki.model.fitted import Fitted
from kaiki.model.residuals import Residuals
from kaiki.numerics.arrays import Floats, Ints

SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Study:
    """A model with the rows to draw: all that it was fitted on, or a random sample. Arrays have an entry for each."""

    model: Fitted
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

    def remark(self, shown: int | None = None) -> str:
        """The sentence that ends the caption of a chart that shows only some rows."""
        shown = self.rows.size if shown is None else shown
        return (
            f" Shows a random sample of {shown:,} of the {self.model.n:,} rows."
            if shown < self.model.n
            else ""
        )


@np.errstate(all="ignore")
def examine(
    model: Fitted, source: Source, progress: Callable[[float | None], None] = lambda share: None
) -> Study:
    """Raises DataError if these are not the rows that the model was fitted on."""
    design, kept = model.design, list[Batch]()
    batches = _sampling(model, source.batches(design.columns, fitting=True), kept, progress)
    checkable = model.solution.optimal and model.df_resid > 0
    diagnostics = diagnose(model, batches, per_row=False) if checkable else None
    if diagnostics is None:
        Residuals(model, per_row=False).over(batches)
    if source.files:
        release_read_buffers()
    rows = observed_batch(design, kept)
    _, residual, leverage, _, studentized, cooks = (
        Residuals(model, per_row=True).over([rows], whole=False).by_row()
    )
    (actual,) = evaluate_variables(design.variables[-1:], rows.numbers, rows.size)
    return Study(model, source, diagnostics, rows, actual, residual, leverage, studentized, cooks)


def picked(batch: Batch, rows: Ints) -> Batch:
    labels = {
        name: Labels(column.codes[rows], column.names) for name, column in batch.labels.items()
    }
    return Batch(
        len(rows), {name: column[rows] for name, column in batch.numbers.items()}, labels, str
    )


def _sampling(
    model: Fitted,
    batches: Iterable[Batch],
    kept: list[Batch],
    progress: Callable[[float | None], None],
) -> Iterator[Batch]:
    """Pass the batches on, and keep each row with the same chance. The seed is fixed, so pictures repeat."""
    random, chance, held = np.random.default_rng(0), min(SAMPLE_ROWS / model.n, 1.0), 0
    for batch in batches:
        yield batch
        progress(batch.progress)
        if (
            held < 2 * SAMPLE_ROWS
        ):  # only some other, larger table gives more, and it is refused at its end
            rows = np.sort(
                random.choice(batch.size, random.binomial(batch.size, chance), replace=False)
            )
            kept.append(observed_batch(model.design, [picked(batch, rows)]))
            held += kept[-1].size
