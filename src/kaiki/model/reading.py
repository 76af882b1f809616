"""Opening a table for a fit that exists, so that it is read as the fitted table was.

The target, the weights and the groups may be given beside the table. They then take the place of
their column, so that column must have no other use.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np

from kaiki.data import Column, Kind, Source
from kaiki.data.matrix import Matrix, is_matrix
from kaiki.data.memory import column_names
from kaiki.data.pairing import find_own_column
from kaiki.data.plain_arrays import PlainArrays, are_plain_arrays
from kaiki.data.spelling import free_name
from kaiki.data.style import Conventions
from kaiki.errors import DataError, FormulaError, UsageError, counted, listed, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import names
from kaiki.formula.parser import parse_expression
from kaiki.formula.prepare import define_weights, prepare_source
from kaiki.sources import open_source

_NEVER_WIDE = 2**62  # no dense array has so many columns, so only a sparse one is a matrix


class Bound(Protocol):
    """A formula that has been bound to a table: a fit's, or a learner's."""

    @property
    def design(self) -> Design: ...

    @property
    def conventions(self) -> Conventions: ...


class NewWeights(NamedTuple):
    """The weights of new observations."""

    source: float | str | None  # one for all rows, or their column, or None for the model's column
    beside: dict[str, Any]  # that column, if it stands beside the table

    @staticmethod
    def of(design: Design, weights: Any) -> NewWeights:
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
            name = free_name("weights=", [column.name for column in design.columns])
            return NewWeights(name, {name: weights})
        if not 0 < float(weights) < math.inf:
            raise UsageError(f"A weight is a number above 0; {quoted(str(weights))} is not.")
        return NewWeights(float(weights), {})


def open_new_rows(
    fit: Bound, data: Any, weights: NewWeights | None = None, *, by: Any = None
) -> Source:
    """Open a table to predict for."""
    beside = {} if weights is None else dict(weights.beside)
    if by is not None:
        beside |= _place_values(fit.design, data, "by", by)
    source = _open(fit, data, beside, target=(), by_position=True, certain=False)
    design = fit.design if fit.design.where is None else replace(fit.design, where=None)
    if weights is not None and isinstance(weights.source, str):
        design = define_weights(design, source, weights.source)
    return prepare_source(source, design, fit.conventions)


def open_known_rows(
    fit: Bound,
    data: Any,
    y: Any = None,
    weights: Any = None,
    *,
    by: Any = None,
    certain: bool = False,
) -> Source:
    """Open a table whose target is known, given as it would be to `fit`.

    `certain` refuses a workbook in which several sheets might be the table. An update sets it,
    because the wrong rows could not be taken out again.
    """
    beside: dict[str, Any] = {}
    for argument, values in {"y": y, "weights": weights, "by": by}.items():
        if values is not None:
            beside |= _place_values(fit.design, data, argument, values)
    design = fit.design
    conditions = [] if design.where is None else [design.where]
    known = design.table_columns(names(design.variables[-1], *conditions))
    # Columns with no names can go by position only if the target is not among them.
    source = _open(fit, data, beside, target=known, by_position=y is not None, certain=certain)
    return prepare_source(source, design, fit.conventions)


def find_weight_column(design: Design, source: Source, name: str, others: list[Column]) -> Column:
    """Return the table's column of weights, which is read together with some `others`."""
    with suppress(DataError):
        found = source.find(name)
        # Names match loosely, and a term "W" must not pass for the weights "w".
        if found == name or all(found != other.name for other in others):
            return Column(name, design.numbers.get(name, Kind.NUMBER))
    needed = listed(design.table_columns([name]))
    raise UsageError(
        "After a weighted fit, this interval needs the weight of each new row. Give the table a "
        f"column {needed}, or give the weight itself with weights= or --weights."
    )


def _place_values(design: Design, data: Any, argument: str, values: Any) -> dict[str, Any]:
    """Return the values of y, weights or by under their column's name, or nothing if not needed."""
    roles = {
        "terms": [*names(*design.variables[:-1]), *(column.name for column in design.categories)],
        "y": names(design.variables[-1]),
        "weights": [] if design.weights is None else [design.weights],
        "by": [column.name for column in design.by],
        "labels": [column.name for column in design.absorbed + design.clusters],
    }
    columns = roles.pop(argument)
    if argument == "y":
        columns = design.table_columns(columns)
        del roles["weights"]  # weights such as 1/y are meant to follow the target
    if not columns:
        raise UsageError("This model was fitted without weights.")
    if argument == "weights" and isinstance(values, str) and columns[0] in design.derived:
        with suppress(FormulaError):
            values = parse_expression(values).text  # as the model spells it
    if _are_the_names(values, columns):
        return {}
    if isinstance(values, str) or len(columns) > 1:
        raise UsageError(
            f"This model reads {argument} from {listed(columns)}. Name the table's columns so."
        )

    (column,) = columns
    if all(column not in design.table_columns(others) for others in roles.values()):
        return {column: values}
    if find_own_column(data, values) == column:
        return {}
    raise UsageError(
        f"{argument}= cannot take the place of column {quoted(column)}, which the model has "
        f"another use for. Put the values in that column, and leave out {argument}=."
    )


def _are_the_names(values: Any, columns: Sequence[str]) -> bool:
    given = values if isinstance(values, list | tuple) else [values]
    if len(given) != len(columns):
        return False
    return all(isinstance(value, str) for value in given) and list(given) == list(columns)


def _open(
    fit: Bound,
    data: Any,
    beside: Mapping[str, Any],
    *,
    target: Sequence[str],
    by_position: bool,
    certain: bool,
) -> Source:
    design = fit.design
    inputs = [name for name in design.input_order if name not in beside]
    options: dict[str, Any] = {"na": design.na, "conventions": fit.conventions, "certain": certain}

    if is_matrix(data, 1 if design.matrix_width else _NEVER_WIDE):
        if design.matrix_width not in (0, data.shape[1]):
            raise DataError(
                f"The table has {counted(data.shape[1], 'column')}, but the model needs "
                f"{design.matrix_width:,}."
            )
        return Matrix(data, beside, positional=inputs if by_position else (), **options)

    if not (beside or target) and _is_like_fitted_array(fit, data):
        return PlainArrays(data, {})
    inputs = inputs or column_names(design.matrix_width)
    wanted = [*inputs, *(name for name in target if name not in beside)]
    return open_source(
        data, wanted, extra=beside, positional=inputs if by_position else (), **options
    )


def _is_like_fitted_array(fit: Bound, data: Any) -> bool:
    """Whether an array of numbers has just the model's columns, which need no reading either."""
    design = fit.design
    if fit.conventions or design.na or design.derived or not are_plain_arrays(data, {}):
        return False
    are_numbers = all(kind is Kind.NUMBER for _, kind in design.inputs)
    return are_numbers and list(design.input_order) == column_names(data.shape[1])
