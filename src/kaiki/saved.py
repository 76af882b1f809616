"""What is done with whole models and groups: opening and merging them."""

import os
from collections.abc import Iterable
from typing import Any, TypeVar

from kaiki.errors import UsageError, printable
from kaiki.grouping import Groups
from kaiki.model import merging
from kaiki.result import Model

Merged = TypeVar("Merged", Model, Groups)


def load(path: str | os.PathLike[str]) -> Any:
    """Open the `Model` or `Groups` that `save` or `kaiki fit --save` wrote."""
    from kaiki.model import storage

    return storage.load(Model, Groups, path)


def load_model(path: str) -> Model:
    """For a job that groups cannot do."""
    model = load(path)
    if not isinstance(model, Model):
        raise UsageError(
            f"{printable(path)} holds one model for each group, and this needs a single model. In Python, "
            "kaiki.load(path)[key] gives a group's."
        )
    return model


def merge(models: Iterable[Merged]) -> Merged:
    """One fit on the rows of all these models, which have one formula. No rows are read. Groups merge too."""
    parts = list(models) if isinstance(models, Iterable) and not isinstance(models, Groups) else []
    if not parts or {type(part) for part in parts} not in ({Model}, {Groups}):
        if parts and all(isinstance(part, Model | Groups) for part in parts):
            raise UsageError("A single model cannot be merged with a set of groups.")
        raise UsageError(
            "merge takes a list of one or more models. Open a saved one with kaiki.load."
        )
    return merging.merge_groups(parts) if isinstance(parts[0], Groups) else merging.merge(parts)
