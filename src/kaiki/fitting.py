"""`fit` and `fit_groups`. `_fit_table` shows the whole pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NoReturn

import numpy as np

from kaiki.api.descent_errors import wrap_error
from kaiki.api.groups import Groups
from kaiki.api.model import Model
from kaiki.data import Progress
from kaiki.data.passes import Table
from kaiki.descent.record import DescentRecord, RunError, attach_optimum
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import PrecisionError, UsageError
from kaiki.formula.where import count_left_out
from kaiki.model.building import Origin, build_fit, reading_notes
from kaiki.model.fit import Fit
from kaiki.model.held_out import measure_held_out
from kaiki.model.standard_errors.sandwich import estimate_errors
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import FEW_TERMS, serial_blas
from kaiki.plan import Options, Plan, Route, make_plan
from kaiki.solve.table import Optimum, solve_table


def fit(
    data: Any,
    target: Any = None,
    *,
    degree: int | Literal["auto"] = 1,
    intercept: bool = True,
    weights: Any = None,
    where: str | None = None,
    ridge: float | Literal["auto"] = 0,
    lasso: float | Literal["auto"] = 0,
    standardize: bool = True,
    solver: str | GradientDescent | SGD = "exact",
    cv: int | None = None,
    cv_scheme: Literal["random", "forward", "cluster"] | None = None,
    cv_by: str | None = None,
    seed: int = 0,
    validate: Any = None,
    errors: str | None = None,
    lags: int | None = None,
    cluster: Any = None,
    robust: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Fit a least-squares regression.

    data: a path or several, a `File`, a dict of columns, a pandas or Polars frame, Arrow data, an
        array, a sparse matrix, or a Dask frame or array.
    target: a formula such as "price ~ size + district", a column's name, or the values of y. With
        a name or values, the terms are all other columns. By default it is the last column.
    degree: adds the powers of each numeric column up to this one.
    weights: a column's name, an expression such as "1/x^2", or values. They are precision weights,
        and a row of weight 0 is not an observation.
    where: a condition such as "year >= 2008". Only the rows that meet it are fitted.
    ridge, lasso: the cost is (mean squared residual)/2 + ridge·‖b‖²/2 + lasso·‖b‖₁. Here b is the
        slopes of the standardised terms, or with `standardize=False` of the terms as written.
    solver: "exact", "gd", "sgd", or the settings `GradientDescent(...)` or `SGD(...)`.
    cv, seed: cross-validate over this many folds, drawn from this seed. Any "auto" is chosen that
        way, by default over 10.
    cv_scheme, cv_by: "random" folds, "forward" in time, or folds that keep a "cluster" together,
        and the column of times or clusters. A model with a date or a lag goes forwards by default.
    validate: a held-out table, or (X, y) or (X, y, weights). The model's error on it is its
        `validation`, and it chooses any "auto" in place of folds.
    errors: the kind of standard errors: "classical" by default, "hc0" to "hc3" for unequal
        variance, or "hac" for a time series. Any but the first reads the rows twice.
    lags: how many rows apart HAC errors may be correlated. By default 4·(n/100)^(2/9).
    cluster: one or two columns, by name or as values, within whose levels errors may be correlated.
    robust: the same as errors="hc3".
    progress: is called with the share of the current pass that is done, or None if unknown.
    """
    options = Options.check(
        degree=degree,
        intercept=intercept,
        ridge=ridge,
        lasso=lasso,
        standardize=standardize,
        solver=solver,
        cv=cv,
        cv_scheme=cv_scheme,
        cv_by=cv_by,
        validate=validate,
        seed=seed,
        errors=errors,
        lags=lags,
        cluster=cluster,
        robust=robust,
    )
    plan = make_plan(data, target, options, weights=weights, where=where)
    return Model(run_plan(plan, progress))


def fit_groups(
    data: Any,
    target: Any = None,
    *,
    by: Any,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    where: str | None = None,
    ridge: float = 0,
    lasso: float = 0,
    standardize: bool = True,
    progress: Progress | None = None,
) -> Groups:
    """Fit one model to each group of rows, exactly, in one pass. The rest is as for `fit`.

    by: a column's name, a list of names, or each row's group.
    """
    if by is None:
        raise UsageError("by takes a column's name, a list of names, or each row's group.")
    options = Options.check(
        degree=degree, intercept=intercept, ridge=ridge, lasso=lasso, standardize=standardize
    )
    plan = make_plan(data, target, options, weights=weights, where=where, by=by)
    return Groups(run_plan(plan, progress))


def run_plan(plan: Plan, progress: Progress | None) -> Fit:
    settings = plan.options.descent
    with plan.open_table(progress) as table:
        plan = plan.with_knots(table)
        try:
            if settings is not None and isinstance(settings.rate, Sequence):
                result = _fit_at_rates(plan, table, settings, settings.rate)
            else:
                result = _fit_table(plan, table)
        except RunError as error:
            raise wrap_error(error, _build_exact_fit(plan, error)) from None
    result.design.require_references(result.summary.layout.levels)
    return result if plan.held_out is None else measure_held_out(result, plan.held_out)


def _fit_at_rates(
    plan: Plan, table: Table, settings: GradientDescent | SGD, rates: Sequence[float]
) -> Fit:
    """Return the fit at the best rate. Its descent holds the run at each."""
    from kaiki.descent.rates import run_at_rates

    def attempt(rate: float) -> Fit:
        options = replace(plan.options, descent=replace(settings, rate=rate))
        return _fit_table(replace(plan, options=options), table)

    table.keep_all()
    best, descent = run_at_rates(attempt, rates, lambda result: result.descent)
    return replace(best, descent=descent)


def _fit_table(plan: Plan, table: Table) -> Fit:
    if plan.is_stochastic and not plan.options.needs_gram:
        return _fit_by_sgd(plan, table, None)
    if plan.route is Route.ROWS:
        return _fit_on_rows(plan, table)

    try:
        optimum = solve_table(table, plan.search, stop_if_wide=plan.may_widen)
    except PrecisionError:
        if not (plan.can_do_without_optimum and table.can_replay_now):
            raise
        optimum = None
    if optimum is None or plan.is_too_wide_to_descend(optimum.summary.layout):
        return _fit_on_rows(plan.widen(), table)

    if plan.is_stochastic:
        result = _fit_by_sgd(plan, table, optimum)
    elif plan.options.descent is not None:
        result = _fit_by_batch_descent(plan, optimum)
    else:
        result = build_fit(optimum, _origin(plan))
    if plan.options.robust and result.solution.is_optimum:
        result = estimate_errors(result, plan.options.errors, table.batches(), plan.source)
    return result


def _fit_by_sgd(plan: Plan, table: Table, exact: Optimum | None) -> Fit:
    from kaiki.descent.sgd.fitting import fit_by_sgd

    settings = plan.options.descent
    assert isinstance(settings, SGD)
    end, descent = fit_by_sgd(settings, plan.source, table, plan.search, exact)
    return build_fit(end, _origin(plan), descent=descent)


def _build_exact_fit(plan: Plan, error: RunError) -> Fit | None:
    """Return the exact fit with the failed run, whose pictures show what went wrong."""
    if error.optimum is None:
        return None
    return build_fit(error.optimum, _origin(plan), descent=error.descent)


def _origin(plan: Plan) -> Origin:
    """Call this after a pass, when the source's notes and conventions are complete."""
    return Origin(
        formula=plan.formula,
        chosen=plan.search.chosen,
        notes=reading_notes(plan.source, plan.notes),
        conventions=plan.source.conventions,
        files=plan.source.files,
        left_out=count_left_out(plan.source),
    )


def _fit_by_batch_descent(plan: Plan, optimum: Optimum) -> Fit:
    """The optimum serves to measure the run."""
    from kaiki.descent.batch import descend_on_summary
    from kaiki.descent.surface import Surface

    settings = plan.options.descent
    assert isinstance(settings, GradientDescent)
    surface = Surface.of(optimum.summary, *optimum.solutions)
    with attach_optimum(optimum), serial_blas(len(surface.features) <= FEW_TERMS):
        solution, descent = descend_on_summary(surface, settings)
    end = Optimum(surface.summary, [solution], optimum.choice)
    return build_fit(end, _origin(plan), descent=descent)


def _fit_on_rows(plan: Plan, table: Table) -> Fit:
    table.keep_all()
    design = plan.search.widest
    choice = plan.search.fixed_choice
    settings = plan.options.descent
    descent = None
    if isinstance(settings, GradientDescent):
        from kaiki.descent.on_rows import descend_on_rows

        summary, solution, descent = descend_on_rows(design, table, choice.penalty, settings)
    else:
        from kaiki.solve.iterative.solver import solve_iteratively

        summary, solution, iterations = solve_iteratively(design, table, choice.penalty)
        if not iterations.has_converged:
            _refuse_unfinished(iterations.costs)
    return build_fit(Optimum(summary, [solution], choice), _origin(plan), descent=descent)


def _refuse_unfinished(costs: Floats) -> NoReturn:
    steps = len(costs) - 1
    reason = (
        f"Conjugate gradients did not reach the optimum in {steps:,} steps, because the terms are "
        "nearly collinear. Add a little ridge, such as 1e-4, or use fewer terms."
    )
    record = DescentRecord(
        method="conjugate gradients",
        status="stopped",
        steps=steps,
        rate=None,
        names=(),
        step=np.arange(len(costs)),
        theta=np.empty((len(costs), 0)),
        cost=costs,
        diagnosis=(reason,),
    )
    raise RunError(reason, record)
