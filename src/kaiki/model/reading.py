"""Opening a table for a model, to be read as the fitted one was."""

from typing import Any

from kaiki.data import Source, open_source
from kaiki.errors import UsageError, quoted
from kaiki.formula.expression import names
from kaiki.model.fitted import Fitted


def open_for(model: Fitted, data: Any, y: Any = None, weights: Any = None, *, labelled: bool = False) -> Source:
    """If the table is `labelled` with the target, then `y` and `weights` may be given apart from it, as to `fit`."""
    design, extra = model.design, {}
    target = names(design.variables[-1]) if labelled else []
    if y is not None:
        if len(target) > 1:
            raise UsageError(f"The target {quoted(model.target)} needs several columns. Put them in the table.")
        extra[target[0]] = y
    if weights is not None:
        if design.weights is None:
            raise UsageError("This model was fitted without weights.")
        extra[design.weights] = weights
    wanted = [name for name in (*design.input_order, *target) if name not in extra]
    positional = () if labelled and y is None else design.input_order
    return open_source(data, wanted, na=design.na, extra=extra, positional=positional, conventions=model.conventions)
