"""Weights, targets and groups that a caller gives beside a table, kept apart from its columns."""

import math
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from kaiki.data import Column, Kind, Source
from kaiki.data.pairing import find_own_column
from kaiki.data.spelling import free_name
from kaiki.data.style import Conventions
from kaiki.errors import DataError, UsageError, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import names
from kaiki.model.reading import Reader, open_for


class NewWeights(NamedTuple):
    """The weights of new observations."""

    source: float | str | None  # one for all rows, or their column, or None for the model's column
    beside: dict[str, Any]  # that column, if it stands beside the table

    @staticmethod
    def of(design: Design, weights: Any) -> "NewWeights":
        """From a `weights` argument: None, a column's name, a number, or a number for each row."""
        if weights is None:
            return NewWeights(None, {})
        if design.weights is None:
            raise UsageError("This model was fitted without weights, so new rows have none either.")
        if isinstance(weights, str):
            return NewWeights(weights, {})
        if isinstance(weights, np.ndarray) and weights.ndim == 0:
            weights = weights.item()
        if not isinstance(weights, Real):
            name = free_name("weights=", [name for name, _ in design.columns])
            return NewWeights(name, {name: weights})
        if not 0 < float(weights) < math.inf:
            raise UsageError(f"A weight is a number above 0; {quoted(str(weights))} is not.")
        return NewWeights(float(weights), {})


class _Reader(NamedTuple):
    design: Design
    conventions: Conventions


def open_new_rows(
    model: Reader, data: Any, weights: NewWeights | None = None, *, by: Any = None
) -> Source:
    """A table to predict for, with any weights in a column of their own."""
    _refuse_shared_columns(model.design, data, by=by)
    if weights is None or not weights.beside:
        return open_for(model, data, by=by)
    ((name, values),) = weights.beside.items()
    reader = _Reader(replace(model.design, weights=name), model.conventions)
    return open_for(reader, data, weights=values, by=by)


def open_known_rows(
    model: Reader,
    data: Any,
    y: Any,
    weights: Any = None,
    *,
    by: Any = None,
    certain: bool = False,
) -> Source:
    """A table whose target is known, given as to `fit`. `certain` is as in `open_for`."""
    _refuse_shared_columns(model.design, data, y=y, by=by)
    return open_for(model, data, y, weights, by=by, labelled=True, certain=certain)


def weight_column(design: Design, source: Source, name: str, others: list[Column]) -> Column:
    """The table's column of weights, which is read together with some `others`."""
    with suppress(DataError):
        found = source.find(name)
        # Names match loosely, and a term "W" must not pass for the weights "w".
        if found == name or all(found != other.name for other in others):
            return Column(name, design.numbers.get(name, Kind.NUMBER))
    raise UsageError(
        "After a weighted fit, this interval needs the weight of each new row. Give the table a "
        f"column {quoted(name)}, or give the weight itself with weights= or --weights."
    )


def _refuse_shared_columns(design: Design, data: Any, *, y: Any = None, by: Any = None) -> None:
    """Values take the place of their column, so that column must have no other use.

    `open_for` sees to this for weights.
    """
    terms = {*names(*design.variables[:-1]), *(name for name, _ in design.categories)}
    target = names(design.variables[-1])
    groups = [name for name, _ in design.by]
    arguments = (
        ("y", y, target, {*terms, *groups}),
        ("by", by, groups, {*terms, *target, design.weights}),
    )
    for argument, values, columns, other_uses in arguments:
        if values is None or _are_names(values, columns):
            continue
        shared = [name for name in columns if name in other_uses]
        if shared and find_own_column(data, values) != shared[0]:
            raise UsageError(
                f"{argument}= cannot take the place of column {quoted(shared[0])}, which the model "
                f"has another use for. Put the values in that column, and leave out {argument}=."
            )


def _are_names(values: Any, columns: list[str]) -> bool:
    if isinstance(values, list | tuple):
        return all(isinstance(value, str) for value in values) and list(values) == columns
    return isinstance(values, str)
