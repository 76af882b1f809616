"""A function to minimise, from an expression or a callable, with its gradient and its starts."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kaiki.descent.settings import finite_numbers
from kaiki.errors import FormulaError, UsageError, counted, listed, quoted
from kaiki.formula.derivative import value_and_gradient
from kaiki.formula.expression import Expression, Name, Number, names
from kaiki.formula.parser import arithmetic, parse_expression
from kaiki.summary.extended import Floats

_CONSTANTS = {"pi": math.pi, "e": math.e}


class Objective(NamedTuple):
    names: tuple[str, ...]
    starts: Floats  # one row for each
    evaluate: Callable[[Floats], tuple[float, Floats]]  # the value and the gradient


def objective(function: str | Callable[..., Any], start: Any, gradient: Callable[..., Any] | None) -> Objective:
    if isinstance(function, str):
        node = arithmetic(parse_expression(function), _variable)
        variables = tuple(sorted(names(node)))
        if not variables:
            raise FormulaError(f"{quoted(function)} has no variable to minimise over.")
        return Objective(variables, _starts(start, variables), partial(value_and_gradient, node, variables))
    if not callable(function):
        raise UsageError('minimize takes an expression such as "(x - 1)^2", or a Python function.')

    variables, as_vector = _parameters(function), False
    if len(variables) == 1 and not isinstance(start, Mapping) and (given := finite_numbers(start)).ndim:
        first = np.atleast_2d(given)[0]
        if as_vector := _gives_one_number(function, first):
            variables = tuple(f"{variables[0]}[{i}]" for i in range(len(first)))

    def call(target: Callable[..., Any], point: Floats) -> Any:
        try:
            return target(point.copy()) if as_vector else target(*point)
        except OverflowError:
            return np.inf

    def evaluate(point: Floats) -> tuple[float, Floats]:
        value = np.asarray(call(function, point), np.float64)
        if value.size != 1:
            raise UsageError(f"The function must return one number, not {value.size}.")
        if gradient is not None:
            return value.item(), np.broadcast_to(np.asarray(call(gradient, point), np.float64), point.shape)
        return value.item(), differences(partial(call, function), point).ravel()

    return Objective(variables, _starts(start, variables), evaluate)


def differences(function: Callable[[Floats], Any], point: Floats) -> Floats:
    """Central differences along each axis, good to about ten digits."""
    steps = np.ldexp(1.0, np.frexp(np.maximum(np.abs(point), 1.0))[1] - 18)
    rises = [np.subtract(function(point + move), function(point - move)) for move in np.diag(steps)]
    slopes: Floats = (np.array(rises, np.float64).T / (2 * steps)).T
    return slopes


def _variable(node: Name) -> Expression:
    if node.name in _CONSTANTS:
        return Number(_CONSTANTS[node.name])
    if not node.name.isidentifier():
        raise FormulaError(f"{quoted(node.name)} is not a variable. Write products and powers out, as in 3*x^2.")
    return node


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in with no signature
        return ("x",)
    return tuple(p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) or ("x",)


def _gives_one_number(function: Callable[..., Any], vector: Floats) -> bool:
    """Whether a function of one argument takes a vector. If not, a list of numbers is several starts."""
    try:
        return np.ndim(function(vector.copy())) == 0
    except (TypeError, ValueError):
        return False


def _starts(start: Any, variables: tuple[str, ...]) -> Floats:
    if isinstance(start, Mapping):
        start = [start]
    if isinstance(start, list | tuple) and start and all(isinstance(point, Mapping) for point in start):
        if any(set(point) != set(variables) for point in start):
            raise UsageError(f"A start gives one number for each of {listed(variables)}.")
        start = [[point[name] for name in variables] for point in start]
    values = finite_numbers(start)
    if values.ndim == 0 or (values.ndim == 1 and len(variables) == 1):
        return values.reshape(-1, 1).repeat(len(variables), axis=1)
    if values.ndim > 2 or values.shape[-1] != len(variables):
        raise UsageError(f"A start has {counted(len(variables), 'number')}, for {listed(variables)}.")
    return np.atleast_2d(values)
