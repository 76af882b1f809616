"""`fit`: the stages, wired together."""

from functools import partial
from typing import Any, Literal

from kaiki.data import Progress
from kaiki.descent.settings import SGD, GradientDescent, solver_settings
from kaiki.errors import require_flags
from kaiki.formula.table import table_for
from kaiki.model.notes import fit_notes, selection_notes
from kaiki.model.residuals import Residuals
from kaiki.request import open_request, plan_search
from kaiki.result import Model
from kaiki.solving import by_rows, by_summary, refuse_combinations


def fit(
    data: Any,
    target: Any = None,
    *,
    degree: int | Literal["auto"] = 1,
    intercept: bool = True,
    weights: Any = None,
    ridge: float | Literal["auto"] = 0,
    lasso: float | Literal["auto"] = 0,
    standardize: bool = True,
    solver: str | GradientDescent | SGD = "exact",
    cv: int | None = None,
    seed: int = 0,
    robust: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Fit a least-squares regression.

    data: a path or several, a `File`, a dict of columns, a pandas or Polars frame, Arrow data, an array, a
        sparse matrix, or a Dask frame or array.
    target: a formula such as "price ~ size + district", a column's name, or the values of y. With a name or values,
        the terms are all other columns. By default the target is the last column.
    degree: adds the powers of each numeric column up to this one.
    weights: a column's name, or values. They are precision weights; a row of weight 0 is not an observation.
    ridge, lasso: the cost is (mean squared residual)/2 + ridge·‖b‖²/2 + lasso·‖b‖₁, where b is the slopes of the
        standardised terms, or with `standardize=False` of the terms as written.
    solver: "exact", "gd", "sgd", or the settings `GradientDescent(...)` or `SGD(...)`.
    cv, seed: cross-validate over this many folds, drawn from this seed. Any "auto" is chosen that way, over 10.
    robust: give HC3 standard errors, which allow for unequal variance. This reads the rows a second time.
    progress: called as the work goes on, with the share of the current pass that is done, or None if unknown.
    """
    require_flags(intercept=intercept, standardize=standardize, robust=robust)
    settings, request = solver_settings(solver), open_request(data, target, intercept, weights)
    search, left_out = plan_search(request, degree, ridge, lasso, standardize, cv, seed)
    source = request.source
    refuse_combinations(search, settings, robust, on_cluster=source.spread is not None)
    with table_for(
        search.widest, source, progress, again=robust or isinstance(settings, SGD) or None
    ) as table:
        answer = by_summary(table, search, settings, robust) or by_rows(
            table, search, settings, robust
        )
        census, solution, choice, descent, failure = answer
        lasting = [*source.notes, *left_out]
        notes = [*lasting, *fit_notes(census, solution), *selection_notes(choice)]
        model = partial(
            Model.of, census, solution, formula=request.formula, degree=choice.degree, penalty=choice.penalty,
            chosen=search.chosen, descent=descent, validation=choice.validation, conventions=source.conventions,
            files=source.files, notes=notes, lasting_notes=lasting,
        )  # fmt: skip
        if failure is not None:
            failure.model = model()
            raise failure
        if robust and solution.optimal:
            residuals = Residuals(model(), per_row=False).over(table.batches())
            return model(robust_stderr=residuals.robust_stderr(), covariance=residuals.covariance())
        return model()
