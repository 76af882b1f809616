"""`fit`'s arguments, checked and turned into a table to read and the models to try on it."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from kaiki.data import Kind, Source, open_source
from kaiki.data.matrix import Matrix, is_matrix
from kaiki.data.pairing import find_own_column
from kaiki.data.source import is_index
from kaiki.errors import UsageError, printable, quoted
from kaiki.formula.design import INTERCEPT, Design, bind
from kaiki.formula.expression import Dot, Name, names, walk
from kaiki.formula.parser import parse_formula
from kaiki.formula.terms import MAX_FEATURES, check_degree
from kaiki.solve.selection import Search
from kaiki.summary.folds import MAX_FOLDS, Folds
from kaiki.summary.layout import check_width

_FOLDS = 10
_WIDE = (
    MAX_FEATURES - 1
)  # with the constant and the target, this many columns are too many for a summary
_MOST_GROUP_COLUMNS = 20
_HIGHEST_DEGREE, _MOST_TERMS = 10, 1_000  # for a degree that is chosen


class Request(NamedTuple):
    source: Source
    formula: str
    at_degree: Callable[
        ..., tuple[Design, list[str]]
    ]  # the design, and notes on the columns left out


def open_request(data: Any, target: Any, intercept: bool, weights: Any, by: Any = None) -> Request:
    if (
        isinstance(data, str)
        and "~" in data[1:]
        and not isinstance(target, str | None)
        and not os.path.exists(data)
    ):
        raise UsageError(f"The table comes first: fit(table, {quoted(data)}).")
    sides = parse_formula(target) if isinstance(target, str) else None
    if (own_target := _own_target(data, target)) is not None:
        sides = Name(own_target), Dot()
        target = own_target
    weights = _own_weights(data, weights, mentioned=names(*sides or ()))
    groups = _group_names(by, data)
    # What is given as values stands beside the table's own columns, in this order.
    given = {"group": None if groups else by, "weights": weights, "y": target}
    given = {
        role: values
        for role, values in given.items()
        if not (values is None or isinstance(values, str))
    }
    extra: dict[str, Any] = {}
    for role, values in given.items():
        name = None if role == "weights" else getattr(values, "name", None)
        extra[name if isinstance(name, str) and name and name not in (*extra, *given) else role] = (
            values
        )

    if not is_matrix(data, _WIDE):
        wanted = [
            *(name for name in names(*sides or ()) if name != "pi"),
            *groups,
            *[weights] * isinstance(weights, str),
        ]
        source = open_source(data, wanted, extra=extra)
    else:
        source = matrix = Matrix(data, extra)
        if matrix.width >= _WIDE and "y" in given and by is None and not isinstance(weights, str):
            return _block_request(
                matrix, dict(zip(given, matrix.extra, strict=True)), bool(intercept)
            )
        if (
            matrix.width >= _WIDE
            and matrix.is_sparse
            and (sides is None or Dot() in walk(sides[1]))
        ):
            raise UsageError(
                f"A sparse matrix of {matrix.width:,} columns is fitted as a whole, without groups or a formula. Give "
                "y and any weights as values: fit(X, y)."
            )

    beside = dict(zip(given, source.names[len(source.names) - len(given) :], strict=True))
    weights, groups = (
        beside.get("weights", weights),
        [beside["group"]] if "group" in beside else groups,
    )
    if sides is None:
        taken = {source.find(name) for name in (weights, *groups) if name is not None}
        sides = Name(_default_target(source, taken)), Dot()
    formula = f"{sides[0].text} ~ {sides[1].text}"
    return Request(
        source,
        formula,
        partial(bind, sides, source, intercept=bool(intercept), weights=weights, by=groups),
    )


def _default_target(source: Source, taken: set[str]) -> str:
    """The last column that holds data and has no other role."""
    for name in reversed(source.names):
        if name not in taken and not is_index(source, name):
            return name
    return source.names[-1]


def _own_target(data: Any, target: Any) -> str | None:
    """The table's column that was given as the values of y. A table's only column is its term."""
    if target is None or isinstance(target, str):
        return None
    if isinstance(target, np.ndarray) and not isinstance(data, Mapping):
        return None  # the usual fit(X, y), which is spared a search through the columns
    name = find_own_column(data, target)
    if name is None or len(getattr(data, "columns", data)) == 1:
        return None
    return name


def _own_weights(data: Any, weights: Any, mentioned: Sequence[str]) -> Any:
    """The name of the table's column that was given as the weights, or else those as given."""
    if weights is None or isinstance(weights, str):
        return weights
    name = find_own_column(data, weights)
    # A plain array that is also a written term stays apart, so later rows may have other weights.
    if name is None or (name in mentioned and isinstance(weights, np.ndarray)):
        return weights
    return name


def _group_names(by: Any, data: Any) -> list[str]:
    """The columns that `by` means, or none if it is each row's group. A frame's own series stands for its column."""
    several = by if isinstance(by, list | tuple) else [by]
    if len(several) > _MOST_GROUP_COLUMNS or (
        several is by and is_matrix(data, 1) and len(by) == data.shape[0]
    ):
        return []
    found = [_name_if_own(data, item) for item in several]
    return (
        found
        if all(isinstance(name, str) for name in found) and len({*found}) == len(found)
        else []
    )


def _name_if_own(data: Any, item: Any) -> Any:
    if item is None or isinstance(item, str):
        return item
    return find_own_column(data, item) or item


def _block_request(source: Matrix, beside: dict[str, str], intercept: bool) -> Request:
    check_width(source.width + 2)

    def at_degree(degree: int) -> tuple[Design, list[str]]:
        if degree > 1:
            raise UsageError(
                f"A matrix of {source.width:,} columns cannot be combined with a degree above 1."
            )
        assert source.beside is not None
        numbers = {
            name: Kind.DATE if source.beside.kind(name) is Kind.DATE else Kind.NUMBER
            for name in source.extra
        }
        target, terms = Name(beside["y"]), (INTERCEPT,) * intercept
        return Design(
            (target,), (), terms, beside.get("weights"), numbers, (), (), matrix_width=source.width
        ), []

    return Request(source, f"{Name(beside['y']).text} ~ .", at_degree)


def plan_search(
    request: Request, degree: Any, ridge: Any, lasso: Any, standardize: bool, cv: Any, seed: Any
) -> tuple[Search, list[str]]:
    """What to try, and notes on the columns left out."""
    ridge, lasso, chosen = (
        _strength("ridge", ridge),
        _strength("lasso", lasso),
        isinstance(degree, str),
    )
    if (degree != "auto") if chosen else not (isinstance(degree, Integral) and int(degree) >= 1):
        raise UsageError(
            f'The degree is a whole number, 1 or more, or "auto"; {printable(repr(degree))} is not.'
        )
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise UsageError(f"The seed is a whole number, 0 or more; {printable(repr(seed))} is not.")
    if cv is True or (cv in (None, False) and (chosen or "auto" in (ridge, lasso))):
        cv = _FOLDS
    if (
        cv is not None
        and cv is not False
        and not (isinstance(cv, Integral) and 2 <= int(cv) <= MAX_FOLDS)
    ):
        raise UsageError(
            f"Cross-validation takes from 2 to {MAX_FOLDS:,} folds, not {printable(repr(cv))}."
        )

    first = 1 if chosen else int(degree)
    check_degree(first)
    design, notes = request.at_degree(degree=first)
    designs = {first: design}
    for higher in (
        range(2, _HIGHEST_DEGREE + 1)
        if chosen and len(design.variables) + design.matrix_width > 1
        else ()
    ):
        if higher > 2 and len(designs[higher - 1].terms) + len(design.variables) > _MOST_TERMS:
            break
        designs[higher] = request.at_degree(degree=higher)[0]
    return Search(
        designs, ridge, lasso, bool(standardize), Folds(int(cv), int(seed)) if cv else None
    ), notes


def _strength(name: str, value: Any) -> float | Literal["auto"]:
    if isinstance(value, str) and value == "auto":
        return "auto"
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise UsageError(
            f'The {name} is a number, 0 or more, or "auto"; {printable(repr(value))} is not.'
        )
    return float(value)
