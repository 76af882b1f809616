"""What is done with whole models: opening, merging and comparing them."""

import os
from collections.abc import Iterable
from typing import Any, TypeVar

from kaiki.api.groups import Groups
from kaiki.api.model import Model
from kaiki.errors import UsageError
from kaiki.model import comparison, merging
from kaiki.model.fit import Fit

Fitted = TypeVar("Fitted", Model, Groups)


def load(path: str | os.PathLike[str]) -> Any:
    """Open the `Model` or `Groups` that `save` or `kaiki fit --save` wrote."""
    from kaiki.model import storage

    return wrap(storage.load(path))


def merge(models: Iterable[Fitted]) -> Fitted:
    """Return one fit on the rows of all these models, or groups, of one formula. No row is read."""
    is_list = isinstance(models, Iterable) and not isinstance(models, Groups)
    parts = list(models) if is_list else []
    if not parts or not all(isinstance(part, Model | Groups) for part in parts):
        raise UsageError(
            "merge takes a list of one or more models. Open a saved one with kaiki.load."
        )
    if len({type(part) for part in parts}) > 1:
        raise UsageError("A single model cannot be merged with a set of groups.")
    return type(parts[0])(merging.merge([unwrap(part) for part in parts]))


def compare(first: Model, second: Model) -> comparison.Comparison:
    """Test two least-squares fits on the same rows, where one has all that the other has."""
    if not (isinstance(first, Model) and isinstance(second, Model)):
        raise UsageError("compare takes two models. Open a saved one with kaiki.load.")
    return comparison.compare(unwrap(first), unwrap(second))


def wrap(fit: Fit) -> Model | Groups:
    """Return a fit as users hold it."""
    return Groups(fit) if fit.is_grouped else Model(fit)


def unwrap(model: Model | Groups) -> Fit:
    """Return the fit inside, for the command line and the estimator."""
    return model._fit
