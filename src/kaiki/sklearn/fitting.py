"""One column of y: fitting it, adding rows to it exactly, and adding them by a learner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.api.descent_errors import wrap_error
from kaiki.api.functions import unwrap
from kaiki.api.learner import Learner, session_of
from kaiki.api.model import Model
from kaiki.data import Kind
from kaiki.data.spelling import free_name
from kaiki.descent.record import RunError
from kaiki.descent.settings import SGD
from kaiki.errors import DataError
from kaiki.fitting import fit
from kaiki.learner.snapshot import start_from
from kaiki.sklearn.samples import Samples, explain_missing
from kaiki.summary.rearrange import reorder


def fit_target(rows: Samples, target: int, names: list[str], options: dict[str, Any]) -> Model:
    table, formula_or_y = rows.as_table(target, names)
    return _refuse_missing(rows, lambda: fit(table, formula_or_y, weights=rows.weights, **options))


def update_target(rows: Samples, target: int, model: Model) -> Model:
    unwrap(model).summary.require_gram("Updates")
    model, weights = _match_weights(rows, model)
    table = rows.features.table_for(model)
    return _refuse_missing(rows, lambda: model.update(table, rows.targets[target], weights=weights))


def start_learner(
    rows: Samples,
    target: int,
    names: list[str],
    solver: SGD,
    options: dict[str, Any],
    earlier: Model | None = None,
) -> Model:
    """Return the model of a new learner. It starts from an `earlier` fit's coefficients, if any.

    What the solver says of epochs, batches and sampling is for `fit` alone.
    """
    rule = SGD()
    if solver.rate is not None:
        rule = SGD(solver.rate, decay=solver.decay, scale=solver.scale)
    table, formula_or_y = rows.as_table(target, names)
    has_formula = isinstance(formula_or_y, str)
    learner = Learner(formula_or_y if has_formula else None, solver=rule, **options)
    feed = session_of(learner).open(table, None if has_formula else formula_or_y, rows.weights)
    if earlier is not None:
        start_from(feed.stream, unwrap(earlier))
    try:
        feed.learn(feed.batches())
    except RunError as error:
        raise wrap_error(error) from None
    return learner.model()


def learn_target(rows: Samples, target: int, names: list[str], solver: SGD, model: Model) -> Model:
    if unwrap(model).learner is None:
        options = {
            "degree": model.degree,
            "ridge": model.ridge,
            "standardize": model.standardize,
            "intercept": unwrap(model).design.intercept,
        }
        return start_learner(rows, target, names, solver, options, earlier=model)
    model, weights = _match_weights(rows, model)
    table = rows.features.table_for(model)
    return Learner.resume(model).learn(table, rows.targets[target], weights=weights).model()


def _match_weights(rows: Samples, model: Model) -> tuple[Model, Any]:
    """Rows that came with no weights, earlier or now, each have the weight 1."""
    earlier = unwrap(model)
    design = earlier.design
    if rows.weights is None:
        return model, None if design.weights is None else np.ones(len(rows.targets[0]))
    if design.weights is not None:
        return model, rows.weights

    name = free_name("weights", design.numbers)
    design = replace(design, weights=name, numbers={**design.numbers, name: Kind.NUMBER})
    if earlier.summary.is_wide:
        summary = replace(earlier.summary, layout=replace(earlier.summary.layout, design=design))
    else:
        summary = reorder(earlier.summary, design)
    return Model(replace(earlier, summary=summary)), rows.weights


def _refuse_missing(rows: Samples, make_model: Callable[[], Model]) -> Model:
    with explain_missing(rows.require_finite):
        model = make_model()
        causes = unwrap(model).summary.stats.dropped.keys()
        if causes - {None}:  # None counts the rows of weight 0
            raise DataError("X, y or sample_weight has missing values.")
    return model
