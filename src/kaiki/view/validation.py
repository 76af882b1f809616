"""Penalties and cross-validation as text."""

import math
from collections.abc import Iterator

from kaiki.errors import counted
from kaiki.model.fitted import Fitted
from kaiki.view.layout import aligned, number, paragraphs


def validation_sections(model: Fitted, width: int) -> Iterator[str]:
    found, sentences = model.validation, []
    if model.ridge or model.lasso:
        strengths = " and ".join(
            f"{name} {value:.4g}" for name, value in (("ridge", model.ridge), ("lasso", model.lasso)) if value
        )
        chosen = f", the best of {len(found.path.ridge)} tried" if found and found.path else ""
        left = "" if math.isnan(model.df_resid) else f", leaving {model.n - model.df_resid:.3g} effective coefficients"
        sentences.append(f"Penalised by {strengths}{chosen}{left}.")
    if found is not None:
        method = "Leaving out one row at a time" if found.leave_one_out else f"Over {counted(found.folds, 'fold')}"
        method += " and at the optimum" * bool(model.descent and model.descent.status != "converged")
        held_out = f"{number(found.held_out_mse, 4)} ± {number(found.standard_error, 2)}"
        sentences.append(
            f"{method}, the held-out mean squared error is {held_out} (RMSE "
            f"{number(abs(found.held_out_mse) ** 0.5, 4)}), "
            f"against {number(found.training_mse, 4)} on the training rows."
        )
    if sentences:
        yield paragraphs(sentences, width)
    if found is not None and (tried := found.by_degree) is not None:
        series = {
            "Training MSE": tried.training_mse,
            "Held-out MSE": tried.held_out_mse,
            "Std. error": tried.standard_error,
        }
        if found.path is not None:
            series = {
                name: values for name, values in (("Ridge", tried.ridge), ("Lasso", tried.lasso)) if values.any()
            } | series
        columns = [
            ["Degree", *map(str, tried.degree)],
            *([name, *(number(x, 4) for x in values)] for name, values in series.items()),
        ]
        lines = aligned(columns).split("\n")
        marks = ["", "", *("  <- chosen" * bool(degree == model.degree) for degree in tried.degree)]
        reason = f"Degree {model.degree} is the lowest whose held-out error is not clearly above the least."
        yield "\n".join([*map(str.__add__, lines, marks), paragraphs([reason], width)])
