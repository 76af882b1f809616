"""What is done with whole models: opening, merging, comparing and tabulating them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from kaiki.api.groups import Groups
from kaiki.api.model import Model
from kaiki.errors import UsageError
from kaiki.model import comparison, merging
from kaiki.model.fit import Fit

if TYPE_CHECKING:
    from kaiki.view.side_by_side import SideBySide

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
    from kaiki.view.comparison import Comparison

    return Comparison(**vars(comparison.compare(unwrap(first), unwrap(second))))


def side_by_side(
    models: Iterable[Model] | Mapping[Any, Model],
    *,
    terms: Sequence[str] | None = None,
    digits: int = 4,
    stars: bool = False,
) -> SideBySide:
    """Return a table for a paper, with a column for each model.

    models: a list, or a mapping from each column's heading to its model, such as `Groups`.
    terms: those to show, in order. By default all.
    digits: how many significant digits are shown.
    stars: whether to mark p below 0.05, 0.01 and 0.001.
    """
    from kaiki.view.side_by_side import SideBySide

    named: dict[str, Any] = {}
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, Iterable):
        named = {f"Model {number}": model for number, model in enumerate(models, 1)}
    if not named or not all(isinstance(model, Model) for model in named.values()):
        raise UsageError(
            "side_by_side takes a list of one or more single models, or a dict of them by heading. "
            "Open a saved one with kaiki.load."
        )
    fits = {name: unwrap(model) for name, model in named.items()}
    return SideBySide(fits, terms=terms, digits=digits, stars=stars)


def wrap(fit: Fit) -> Model | Groups:
    """Return a fit as users hold it."""
    return Groups(fit) if fit.is_grouped else Model(fit)


def unwrap(model: Model | Groups) -> Fit:
    """Return the fit inside, for the command line and the estimator."""
    return model._fit
