"""The public model: what a fit knows, with the things that a user does with it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kaiki.analysis.calibration.inversion import Inversion, invert
from kaiki.analysis.diagnostics.run import Diagnostics, diagnose
from kaiki.data import Progress
from kaiki.errors import counted, printable
from kaiki.model.equations import Interval
from kaiki.model.fitted import Fitted
from kaiki.model.prediction import Predictor
from kaiki.model.reading import open_for
from kaiki.model.scoring import Score, score
from kaiki.model.supplied import NewWeights, open_known_rows, open_new_rows
from kaiki.model.updating import update
from kaiki.numerics.arrays import Floats
from kaiki.output import checked_path, refuse_to_overwrite

if TYPE_CHECKING:
    import pyarrow as pa

    from kaiki.charts import Figure


class Model(Fitted):
    """A fitted regression. It is immutable; `print` it for the equation, the coefficient table and the notes.

    `terms`, `coef`, `stderr`, `t`, `p`, `ci_low` and `ci_high` have one entry for each term, in the user's units.
    """

    def predict(self, data: Any) -> Floats:
        """One prediction for each row, in order. Columns are matched by name, or by position if they have none.

        A row with a missing cell gets NaN. So does, with a warning, one with a level that the fit
        never saw, or one that the fit cannot estimate because some terms are aliased.
        """
        return Predictor(self).whole(open_for(self, data)).mean

    def predict_interval(
        self, data: Any, kind: str = "prediction", level: float = 0.95, *, weights: Any = None
    ) -> tuple[Floats, Floats]:
        """The low and high ends, for a new observation ("prediction") or for the mean ("confidence").

        weights: after a weighted fit, those of the new observations: one number, one for each row,
            or a column's name. By default they are in the column that the fit took them from.
        """
        given = NewWeights.of(self.design, weights)
        predictor = Predictor(self, Interval(kind, level, given.source))
        mean, reach, _ = predictor.whole(open_new_rows(self, data, given))
        return mean - reach, mean + reach

    def outside_range(self, data: Any) -> np.typing.NDArray[np.bool_]:
        """For each row, whether one of its numbers lies outside the range that the fit saw."""
        return Predictor(self, check_range=True).whole(open_for(self, data)).outside

    def invert(
        self,
        y: Any,
        level: float = 0.95,
        *,
        replicates: float = 1,
        weights: Any = None,
    ) -> Inversion:
        """For a model of one column: the `x` that yields each measured y, its interval `low` to `high`, and a `status`.

        y: one reading, several, or a table that has the target's column. It is in that column's own units.
        replicates: how many measurements each reading is the mean of.
        weights: after a weighted fit, the weight of one such measurement, as in `predict_interval`.
        """
        return invert(self, y, level, replicates, weights)

    def score(self, data: Any, y: Any = None, *, progress: Progress | None = None) -> Score:
        """RMSE, MAE and R² on rows whose target is known. Its values may be given apart, as `y`."""
        return score(self, open_known_rows(self, data, y), progress or (lambda share: None))

    def update(
        self, data: Any, y: Any = None, *, weights: Any = None, progress: Progress | None = None
    ) -> Self:
        """A new model: the fit on this one's rows and these, which are given as they were to `fit`."""
        return update(self, open_known_rows(self, data, y, weights, certain=True), progress)

    def diagnose(
        self, data: Any, y: Any = None, *, weights: Any = None, per_row: bool = True
    ) -> Diagnostics:
        """Check the fit against the rows that it was made from, given as they were to `fit`.

        With `per_row=False`, the arrays with one entry for each row are not kept, and memory stays flat.
        """
        batches = open_known_rows(self, data, y, weights).batches(self.design.columns, fitting=True)
        return diagnose(self, batches, per_row=per_row)

    def plot(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        kind: str | None = None,
        steps: Sequence[int] | None = None,
    ) -> Figure:
        """A picture, which a notebook shows and `save` writes. Give the rows as they were given to `fit`.

        kind: "fit", "residuals", "descent" or "all". By default the descent if there was one, and otherwise the fit.
        steps: the steps of a descent to draw, one row for each.
        """
        from kaiki.charts.plot import Picture
        from kaiki.charts.study import examine

        picture = Picture.of(kind, steps, descends=self.descent is not None)
        return picture.figure(examine(self, open_known_rows(self, data, y, weights)))

    def report(
        self, data: Any, path: str | os.PathLike[str], *, y: Any = None, weights: Any = None
    ) -> None:
        """Write one HTML file that works offline: the answer, charts, coefficients, diagnostics and any descent."""
        from kaiki.charts.study import examine
        from kaiki.report.model import write_report

        source = open_known_rows(self, data, y, weights)
        refuse_to_overwrite(checked_path(path), [*self.files, *source.files])
        write_report(examine(self, source), path)

    def table(self) -> pa.Table:
        """One row for each term: term, coef, stderr, t, p, ci_low and ci_high. What is undefined is null."""
        from kaiki.view.table import coefficient_table

        return coefficient_table(self)

    def export(
        self, kind: str, *, dialect: str | None = None, cells: Mapping[str, str] | None = None
    ) -> str:
        """The model as an expression in "sql", a formula for "excel", a function in "python", or in "latex".

        dialect: "sqlite", "duckdb", "postgres" or "mysql". MySQL needs it, and so does a model that
            uses a date.
        cells: where the formula finds each column, as in {"size": "B2"}. By default they stand side by side from A2.
        """
        from kaiki.export.destinations import export

        return export(self, kind, dialect, cells)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. The file holds sums over the rows, and no rows."""
        from kaiki.model import storage

        storage.save(self, path)

    def __str__(self) -> str:
        from kaiki.view.text import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from kaiki.view.html import notebook

        return notebook(self)

    def __repr__(self) -> str:
        return (
            f"<Model: {printable(self.formula)}, {counted(self.n, 'row')}, R² {self.r_squared:.4g}>"
        )
