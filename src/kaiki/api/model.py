"""A fitted model, with the things that a user does with it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kaiki.api.descent import Descent, wrap_descent
from kaiki.data import Progress
from kaiki.errors import counted, printable
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.reading import NewWeights, open_known_rows, open_new_rows
from kaiki.model.results import Results
from kaiki.model.scale import Scale, ScaledPredictor
from kaiki.model.scoring import Score, score
from kaiki.model.updating import update
from kaiki.numerics.arrays import Floats, Mask
from kaiki.output import checked_path, refuse_to_overwrite

if TYPE_CHECKING:
    import pyarrow as pa

    from kaiki.analysis.calibration import Inversion
    from kaiki.analysis.diagnostics import Diagnostics
    from kaiki.charts import Figure
    from kaiki.view import inference
    from kaiki.view.effects import Effects


class Model(Results):
    """A fitted regression. It is immutable. `print` it for the equation, the table and the notes.

    `terms`, `coef`, `stderr`, `t`, `p`, `ci_low` and `ci_high` have one entry for each term, in the
    user's units. Make one with `kaiki.fit` or `kaiki.load`.
    """

    descent: Descent | None
    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        descent = None if fit.descent is None else wrap_descent(fit.descent, fit)
        coef = fit.coef[fit.shown_terms]
        vars(self).update(_fit=fit, coef=coef, degree=fit.degree, descent=descent)

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name):
            """Work out the statistics when one is first read. They take time, and load SciPy."""
            if name not in Results.__dataclass_fields__:
                raise AttributeError(f"'Model' object has no attribute {name!r}")
            vars(self).update(vars(self._fit.shown) | vars(self))
            return vars(self)[name]

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *Results.__dataclass_fields__}

    @property
    def knots(self) -> dict[str, tuple[float, ...]]:
        """The knots of each spline, with both ends. A date is its days since 1970-01-01."""
        return {name: spline.knots for name, spline in self._fit.design.splines.items()}

    def summary(self) -> str:
        """Return what `print` shows: the equation, the coefficients, the statistics and notes."""
        return _Text(self)

    def predict(self, data: Any, *, scale: str = "fitted", mean: bool = False) -> Floats:
        """Return one prediction for each row. Columns go by name, or by position if they have none.

        A row with a missing cell gets NaN. So does a row with a level that the fit never saw, or
        one that it cannot estimate, and those bring a warning.

        scale: "original" undoes a target such as log(price), and gives the median price.
        mean: on the original scale, give the mean instead. It assumes normal errors.
        """
        predictor = ScaledPredictor(self._fit, Scale(scale, mean))
        return predictor.predict_all(open_new_rows(self._fit, data)).value

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        weights: Any = None,
        scale: str = "fitted",
    ) -> tuple[Floats, Floats]:
        """Return the low and high ends, for a new observation or for the mean ("confidence").

        weights: after a weighted fit, those of the new observations: one number, one for each row,
            or a column's name. By default they are in the table, under the model's name for them.
        scale: as for `predict`. On the original scale, a confidence interval is for the median.
        """
        given = NewWeights.of(self._fit.design, weights)
        predictor = ScaledPredictor(self._fit, Scale(scale), Interval(kind, level, given.source))
        estimates = predictor.predict_all(open_new_rows(self._fit, data, given))
        return estimates.low, estimates.high

    def outside_range(self, data: Any) -> Mask:
        """Return, for each row, whether one of its numbers lies outside the fitted range."""
        predictor = ScaledPredictor(self._fit, Scale(), check_range=True)
        return predictor.predict_all(open_new_rows(self._fit, data)).outside

    def invert(
        self, y: Any, level: float = 0.95, *, replicates: float = 1, weights: Any = None
    ) -> Inversion:
        """For a model of one column: return the `x` that yields each measured y, with its interval.

        y: one reading, several, or a table that has the target's column, in that column's units.
        replicates: how many measurements each reading is the mean of.
        weights: after a weighted fit, those of the measurements, as for `predict_interval`.
        """
        from kaiki.analysis.calibration import invert

        return invert(self._fit, y, level, replicates, weights)

    def score(
        self,
        data: Any,
        y: Any = None,
        *,
        scale: str = "fitted",
        mean: bool = False,
        progress: Progress | None = None,
    ) -> Score:
        """Return RMSE, MAE and R² on rows whose target is known. It may be given apart, as `y`.

        scale, mean: as for `predict`.
        """
        return score(self._fit, open_known_rows(self._fit, data, y), progress, Scale(scale, mean))

    def residuals(self, data: Any, y: Any = None) -> inference.Residuals:
        """Return the `actual`, `fitted` and `residual` of each row. The target may be in `y`."""
        from kaiki.model.fitted_values import find_residuals
        from kaiki.view.inference import Residuals

        return Residuals(**vars(find_residuals(self._fit, open_known_rows(self._fit, data, y))))

    def coefficient(self, term: str, level: float = 0.95) -> inference.Coefficient:
        """Return one term's `coef`, `stderr`, `t`, `p`, `ci_low` and `ci_high`, by its name."""
        from kaiki.analysis.inference.coefficients import select_coefficient
        from kaiki.view.inference import Coefficient

        return Coefficient(**vars(select_coefficient(self._fit, term, level)))

    def coefficients(self, *terms: str, level: float = 0.95) -> inference.Coefficients:
        """Return the table of these terms, or of all, with confidence intervals at this level."""
        from kaiki.analysis.inference.coefficients import select_coefficients
        from kaiki.view.inference import Coefficients

        return Coefficients(**vars(select_coefficients(self._fit, terms, level)))

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the coefficients, in the order of `terms`. Aliased terms have NaN."""
        from kaiki.analysis.inference.coefficients import covariance_matrix

        return covariance_matrix(self._fit)

    def test(self, *hypotheses: str) -> inference.WaldTest:
        """Test equations in the terms together, as in `test("educ = exper", "2*a + b = 1")`."""
        from kaiki.analysis.inference.wald import wald_test
        from kaiki.view.inference import WaldTest

        return WaldTest(**vars(wald_test(self._fit, hypotheses)))

    def anova(self) -> inference.Anova:
        """Test each term after all those that do not contain it: type II analysis of variance."""
        from kaiki.analysis.inference.anova import analyse_variance
        from kaiki.view.inference import Anova

        return Anova(**vars(analyse_variance(self._fit)))

    def means(
        self, *categories: str, at: Mapping[str, Any] | None = None, level: float = 0.95
    ) -> inference.Means:
        """Return the adjusted mean of each level. Their `pairs` has the differences.

        at: a number or a level for some other columns. By default, numbers are held at their
            means, and the levels of other categories count equally.
        """
        from kaiki.analysis.inference.means import adjust_means
        from kaiki.view.inference import Means

        return Means(**vars(adjust_means(self._fit, categories, at, level)))

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        forget: float = 1,
        progress: Progress | None = None,
    ) -> Model:
        """Return the fit on this model's rows and these, which are given as they were to `fit`.

        forget: multiplies the weights of the earlier rows, so that the model follows a drift.
        """
        source = open_known_rows(self._fit, data, y, weights, certain=True)
        return Model(update(self._fit, source, progress, forget=forget))

    def diagnose(
        self, data: Any, y: Any = None, *, weights: Any = None, per_row: bool = True
    ) -> Diagnostics:
        """Check the fit against the rows that it was made from, given as they were to `fit`.

        With `per_row=False`, the arrays with an entry for each row are not kept, so memory is flat.
        """
        from kaiki.analysis.diagnostics import diagnose
        from kaiki.view.diagnostics import Diagnostics

        source = open_known_rows(self._fit, data, y, weights)
        batches = source.batches(self._fit.design.columns, fitting=True)
        return Diagnostics(**vars(diagnose(self._fit, batches, per_row=per_row)))

    def plot(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        kind: str | None = None,
        steps: Sequence[int] | None = None,
        validate: Any = None,
    ) -> Figure:
        """Return a picture, which a notebook shows and `save` writes. Give the rows as to `fit`.

        kind: "fit", "residuals", "descent", "surface", "learning" or "all". By default it is the
            descent if there was one, and otherwise the fit.
        steps: the steps of a descent to draw, one row for each.
        validate: for "learning", a held-out table as `fit` takes it, or else a fifth of the rows.
        """
        from kaiki.charts.plot import Picture

        picture = Picture.of(kind, steps, descends=self.descent is not None)
        source = open_known_rows(self._fit, data, y, weights)
        return picture.draw_model(self._fit, source, validate=validate)

    def report(
        self, data: Any, path: str | os.PathLike[str], *, y: Any = None, weights: Any = None
    ) -> None:
        """Write one offline HTML file: the answer, charts, diagnostics and any descent."""
        from kaiki.charts.sample import take_sample
        from kaiki.report.model import write_report

        source = open_known_rows(self._fit, data, y, weights)
        refuse_to_overwrite(checked_path(path), [*self._fit.files, *source.files])
        write_report(take_sample(self._fit, source), path)

    def effects(self, category: str | None = None) -> Effects:
        """Return the effect of each level of one absorbed category, or of all of them."""
        from kaiki.view.effects import list_effects

        return list_effects(self._fit, category)

    def table(self) -> pa.Table:
        """Return a row for each term: term, coef, stderr, t, p, ci_low and ci_high, or null."""
        from kaiki.view.table import coefficient_table

        return coefficient_table(self._fit)

    def export(
        self,
        kind: str,
        *,
        dialect: str | None = None,
        cells: Mapping[str, str] | None = None,
        order: str | None = None,
        scale: str = "fitted",
        mean: bool = False,
    ) -> str:
        """Return the model as "sql", a formula for "excel", a function in "python", or "latex".

        dialect: "sqlite", "duckdb", "postgres" or "mysql". MySQL needs it, and so does a model that
            uses a date.
        cells: where the formula finds each column, as in {"size": "B2"}. By default they stand side
            by side from A2.
        order: for SQL with lags, the column that puts the rows in order.
        scale, mean: as for `predict`.
        """
        from kaiki.export.destinations import export

        return export(self._fit, kind, dialect, cells, order=order, scale=Scale(scale, mean))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. The file holds sums, and no rows."""
        from kaiki.model import storage

        storage.save(self._fit, path)

    def __str__(self) -> str:
        from kaiki.view.text import describe

        return describe(self._fit)

    def _repr_html_(self) -> str:
        from kaiki.view.html import notebook

        return notebook(self._fit)

    def __repr__(self) -> str:
        rows = counted(self.n, "row")
        return f"<Model: {printable(self.formula)}, {rows}, R² {self.r_squared:.4g}>"


class _Text(str):
    """A string that a prompt or a notebook shows as it is, with no quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self[:]
