"""Opening a table that holds a model's target as well as its inputs."""

from typing import Any

from kaiki.data import Source, open_source
from kaiki.errors import UsageError, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import names


def open_labelled(design: Design, data: Any, y: Any = None, weights: Any = None) -> Source:
    """The values of y and of the weights may be given apart from the table, as they may to `fit`."""
    extra, target = {}, names(design.variables[-1])
    if y is not None:
        if len(target) > 1:
            raise UsageError(
                f"The target {quoted(design.variables[-1].text)} needs several columns. Put them in the table."
            )
        extra[target[0]] = y
    if weights is not None:
        if design.weights is None:
            raise UsageError("This model was fitted without weights.")
        extra[design.weights] = weights
    wanted = [name for name in (*design.input_order, *target) if name not in extra]
    return open_source(data, wanted, na=design.na, extra=extra, positional=design.input_order if y is not None else ())
