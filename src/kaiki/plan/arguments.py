"""From the data, target, weights and groups that a user gives, to a source and a formula.

Each of the last three may be a column's name, or values. Values stand *beside* the table as further
columns, unless they are one of its own columns.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaiki.data import Kind, Source
from kaiki.data.matrix import Matrix, is_matrix
from kaiki.data.pairing import find_own_column
from kaiki.data.plain_arrays import PlainArrays, are_plain_arrays
from kaiki.errors import DataError, FormulaError, UsageError, quoted
from kaiki.formula.design import INTERCEPT, Design
from kaiki.formula.expression import Dot, Expression, Name, names, walk
from kaiki.formula.parser import parse_expression, parse_formula
from kaiki.formula.recall import bind_or_recall
from kaiki.formula.terms import MAX_FEATURES
from kaiki.sources import open_source
from kaiki.summary.layout import require_width

# With the constant and the target, this many columns are too many for a Gram matrix.
_WIDE_MATRIX = MAX_FEATURES - 1
_MOST_GROUP_COLUMNS = 20  # a longer list of texts is taken as each row's group


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A table, and the roles of its columns."""

    source: Source
    target: Expression
    terms: Expression
    weights: str | None
    where: Expression | None = None
    by: Sequence[str] = ()
    clusters: Sequence[str] = ()
    matrix_width: int = 0  # of a matrix that is too wide to name its columns one by one

    @property
    def formula(self) -> str:
        return f"{self.target.text} ~ {self.terms.text}"

    def make_design(self, degree: int, intercept: bool) -> tuple[Design, list[str]]:
        """Return the design at one degree, and notes on the columns that it leaves out."""
        if self.matrix_width:
            return self._make_matrix_design(degree, intercept), []
        return bind_or_recall(
            (self.target, self.terms),
            self.source,
            degree=degree,
            intercept=intercept,
            weights=self.weights,
            where=self.where,
            by=tuple(self.by),
            clusters=tuple(self.clusters),
        )

    def _make_matrix_design(self, degree: int, intercept: bool) -> Design:
        if degree > 1:
            raise UsageError(
                f"A matrix of {self.matrix_width:,} columns cannot be combined with a degree "
                "above 1."
            )
        assert isinstance(self.source, Matrix)
        assert self.source.beside is not None
        kinds = {name: self.source.beside.kind(name) for name in self.source.extra}
        return Design(
            variables=(self.target,),
            categories=(),
            terms=(INTERCEPT,) if intercept else (),
            weights=self.weights,
            numbers={
                name: Kind.DATE if kinds[name] is Kind.DATE else Kind.NUMBER for name in kinds
            },
            input_order=(),
            na=(),
            matrix_width=self.matrix_width,
        )


def open_problem(
    data: Any, target: Any, weights: Any, by: Any, *, cluster: Any = None, where: Any = None
) -> Problem:
    _refuse_swapped_arguments(data, target)
    sides = parse_formula(target) if isinstance(target, str) else None
    condition = parse_where(where)
    own_target = _find_own_target(data, target)
    if own_target is not None:
        target = own_target
        sides = (Name(own_target), Dot())
    mentioned = [] if sides is None else names(*sides)
    weights = _name_own_weights(data, weights, mentioned)
    groups = [] if by is None else _find_group_columns(data, by)
    clusters = _list_clusters(data, cluster)

    # The order of these is the order in which they follow the table's own columns.
    given = {**clusters, "group": None if groups else by, "weights": weights, "y": target}
    values = {role: value for role, value in given.items() if not isinstance(value, str | None)}
    beside = _name_values(values)

    has_options = by is not None or clusters or where is not None or isinstance(weights, str)
    is_plain = "y" in values and not has_options

    source: Source
    if is_matrix(data, _WIDE_MATRIX):
        source = Matrix(data, beside)
        if source.width >= _WIDE_MATRIX:
            if is_plain:
                return _whole_matrix_problem(source, roles=list(values))
            if source.is_sparse and (sides is None or Dot() in walk(sides[1])):
                raise UsageError(
                    f"A sparse matrix of {source.width:,} columns is fitted as a whole, without "
                    "groups, clusters, where or a formula. Give y and any weights as values: "
                    "fit(X, y)."
                )
    elif is_plain and are_plain_arrays(data, beside):
        source = PlainArrays(data, beside)
    else:
        wanted = mentioned + groups + _guess_weight_columns(weights)
        wanted += [name for name in clusters.values() if isinstance(name, str)]
        wanted += [] if condition is None else names(condition)
        source = open_source(data, [name for name in wanted if name != "pi"], extra=beside)

    column_of = dict(zip(values, source.names[len(source.names) - len(values) :], strict=True))
    weights = column_of.get("weights", weights)
    if "group" in column_of:
        groups = [column_of["group"]]
    cluster_columns = [column_of.get(role, name) for role, name in clusters.items()]
    if sides is None:
        taken = set(map(source.find, [*groups, *cluster_columns]))
        if weights is not None:
            with suppress(DataError):  # an expression, or a mistake that binding reports
                taken.add(source.find(weights))
        sides = (Name(_default_target(source, taken)), Dot())
    return Problem(
        source=source,
        target=sides[0],
        terms=sides[1],
        weights=weights,
        where=condition,
        by=groups,
        clusters=cluster_columns,
    )


def parse_where(where: Any) -> Expression | None:
    if not isinstance(where, str | None):
        raise UsageError(
            'where takes a condition as text, such as where="year >= 2008". To choose rows by '
            "your own values, put them in a column and give its name."
        )
    return None if where is None else parse_expression(where)


def _guess_weight_columns(weights: Any) -> list[str]:
    """Return the columns that the weights seem to read, before the table has been opened."""
    if not isinstance(weights, str):
        return []
    try:
        return names(parse_expression(weights))
    except FormulaError:
        return [weights]


def _refuse_swapped_arguments(data: Any, target: Any) -> None:
    if not (isinstance(data, str) and "~" in data[1:]) or os.path.exists(data):
        return
    is_table = os.path.isfile(target) if isinstance(target, str) else target is not None
    if is_table:
        raise UsageError(f"The table comes first: fit(table, {quoted(data)}).")


def _name_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Name each role's values. A series keeps its own name, unless it is the weights."""
    named: dict[str, Any] = {}
    for role, column in values.items():
        name = None if role == "weights" else getattr(column, "name", None)
        if not isinstance(name, str) or not name or name in named or name in values:
            name = role
        named[name] = column
    return named


def _whole_matrix_problem(source: Matrix, roles: Sequence[str]) -> Problem:
    require_width(source.width + 2)
    column_of = dict(zip(roles, source.extra, strict=True))
    return Problem(
        source=source,
        target=Name(column_of["y"]),
        terms=Dot(),
        weights=column_of.get("weights"),
        matrix_width=source.width,
    )


def _default_target(source: Source, taken: set[str]) -> str:
    """Return the last column that holds data and has no other role."""
    for name in reversed(source.names):
        if name not in taken and source.holds_data(name):
            return name
    return source.names[-1]


def _find_own_target(data: Any, target: Any) -> str | None:
    """Return the table's column that was given as the values of y. An only column is the term."""
    if target is None or isinstance(target, str):
        return None
    if isinstance(target, np.ndarray) and not isinstance(data, Mapping):
        return None  # the usual fit(X, y), which is spared a search through the columns
    name = find_own_column(data, target)
    if name is None or len(getattr(data, "columns", data)) == 1:
        return None
    return name


def _name_own_weights(data: Any, weights: Any, mentioned: Sequence[str]) -> Any:
    """Return the name of the table's column that was given as the weights, or else the weights."""
    if weights is None or isinstance(weights, str):
        return weights
    name = find_own_column(data, weights)
    # A plain array that is also a written term stays apart, so later rows may have other weights.
    if name is None or (name in mentioned and isinstance(weights, np.ndarray)):
        return weights
    return name


def _list_clusters(data: Any, cluster: Any) -> dict[str, Any]:
    """Return each clustering, as a column's name or as values, under a name for its role."""
    if cluster is None:
        return {}
    items = [cluster]
    if isinstance(cluster, list | tuple) and len(cluster) <= 2:
        items = list(cluster)
    elif columns := _find_group_columns(data, cluster):
        items = columns
    if not 1 <= len(items) <= 2:
        raise UsageError("cluster takes one or two columns, by name or as each row's values.")
    clusters = {}
    for role, item in zip(("cluster", "cluster2"), items, strict=False):
        clusters[role] = item if isinstance(item, str) else find_own_column(data, item) or item
    return clusters


def _find_group_columns(data: Any, by: Any) -> list[str]:
    """Return the columns that `by` means, or none if it is each row's group."""
    items = [by]
    if isinstance(by, list | tuple):
        has_one_for_each_row = is_matrix(data, 1) and len(by) == data.shape[0]
        if len(by) > _MOST_GROUP_COLUMNS or has_one_for_each_row:
            return []
        items = list(by)

    columns = []
    for item in items:
        name = item if isinstance(item, str | None) else find_own_column(data, item)
        if name is None or name in columns:
            return []
        columns.append(name)
    return columns
