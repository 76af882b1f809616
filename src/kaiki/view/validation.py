"""Penalties and cross-validation as text."""

import math
from collections.abc import Iterator

from kaiki.errors import counted, quoted
from kaiki.model.fit import Fit
from kaiki.solve.selection.validation import Trials, Validation
from kaiki.view.layout import aligned, number, paragraphs

_HEADING_LINES = 2  # of a table: the names, and the rule under them


def validation_sections(fit: Fit, width: int) -> Iterator[str]:
    """Yield the sentences on the penalty and the held-out error, and then any table of degrees."""
    validation = fit.validation
    sentences = []
    if fit.penalty.ridge or fit.penalty.lasso:
        sentences.append(_describe_penalty(fit))
    if validation is not None:
        sentences.append(_describe_errors(fit, validation))
    if validation is not None and validation.scheme == "table" and fit.chosen:
        sentences.append(
            f"That table chose the {' and the '.join(fit.chosen)}, so the error on new rows may be "
            "a little higher."
        )
    if sentences:
        yield paragraphs(sentences, width)

    if validation is not None and validation.by_degree is not None:
        with_strengths = validation.path is not None
        table = _degree_table(validation.by_degree, fit.degree, with_strengths=with_strengths)
        rule = "the lowest whose held-out error is not clearly worse than the best"
        yield table + "\n" + paragraphs([f"Degree {fit.degree} is {rule}."], width)


def _describe_penalty(fit: Fit) -> str:
    strengths = {"ridge": fit.penalty.ridge, "lasso": fit.penalty.lasso}
    used = " and ".join(f"{name} {value:.4g}" for name, value in strengths.items() if value)
    clauses = [f"Penalised by {used}"]
    if fit.validation and fit.validation.path:
        clauses.append(f"the best of {len(fit.validation.path.ridge)} tried")
    if not math.isnan(fit.results.df_resid):
        clauses.append(f"leaving {fit.solution.parameters:.3g} effective coefficients")
    return ", ".join(clauses) + "."


def _describe_scheme(validation: Validation) -> str:
    folds = counted(validation.folds, "fold")
    if validation.scheme == "table":
        return f"On the validation table's {counted(validation.held_out_rows or 0, 'row')}"
    if validation.scheme == "forward":
        order = (
            "in the order of the rows" if validation.by is None else f"by {quoted(validation.by)}"
        )
        blocks = f"{validation.folds:,} blocks"
        return f"Validating forwards {order}, with each of {blocks} predicted from the earlier rows"
    if validation.scheme == "cluster":
        return f"Over {folds} that keep each cluster of {quoted(str(validation.by))} together"
    if validation.leave_one_out:
        return "Leaving out one row at a time"
    return f"Over {folds} drawn at random"


def _describe_errors(fit: Fit, validation: Validation) -> str:
    method = _describe_scheme(validation)
    if fit.descent and fit.descent.status != "converged" and validation.scheme != "table":
        method += " and at the optimum"
    held_out = number(validation.held_out_mse, digits=4)
    standard_error = number(validation.standard_error, digits=2)
    rmse = number(abs(validation.held_out_mse) ** 0.5, digits=4)
    training = number(validation.training_mse, digits=4)
    error = f"{held_out} ± {standard_error} (RMSE {rmse})"
    if not math.isfinite(validation.held_out_mse):
        error = "too large to compute"
    comparison = f"against {training} on the training rows"
    return f"{method}, the held-out mean squared error is {error}, {comparison}."


def _degree_table(tried: Trials, chosen: int, *, with_strengths: bool) -> str:
    series = {}
    if with_strengths and tried.ridge.any():
        series["Ridge"] = tried.ridge
    if with_strengths and tried.lasso.any():
        series["Lasso"] = tried.lasso
    series["Training MSE"] = tried.training_mse
    series["Held-out MSE"] = tried.held_out_mse
    series["Std. error"] = tried.standard_error

    columns = [["Degree", *map(str, tried.degree)]]
    for name, values in series.items():
        columns.append([name, *(number(value, digits=4) for value in values)])
    lines = aligned(columns).split("\n")
    for line, degree in enumerate(tried.degree, start=_HEADING_LINES):
        if degree == chosen:
            lines[line] += "  <- chosen"
    return "\n".join(lines)
