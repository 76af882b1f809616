"""A function to minimise, from an expression or a callable, with its gradient and its starts."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kaiki.descent.settings import finite_numbers
from kaiki.errors import FormulaError, LimitError, UsageError, counted, listed, quoted
from kaiki.formula.derivative import differentiate, value_and_gradient
from kaiki.formula.expression import Expression, Name, Number, names
from kaiki.formula.parser import arithmetic, parse_expression
from kaiki.numerics.arrays import Floats

MAX_VARIABLES = 100
_CONSTANTS = {"pi": math.pi, "e": math.e}
# How far beside a kink its slopes are taken, relative to the point: half the digits of a float.
_KINK_OFFSET = 2.0**-26


class Objective(NamedTuple):
    names: tuple[str, ...]
    starts: Floats  # one row for each
    evaluate: Callable[[Floats], tuple[float, Floats]]  # the value and the gradient
    # Whether a partial derivative is undefined at a point. Only an expression can tell.
    has_kink: Callable[[Floats], bool] = lambda point: False


def objective(
    function: str | Callable[..., Any], start: Any, gradient: Callable[..., Any] | None
) -> Objective:
    if isinstance(function, str):
        node = arithmetic(parse_expression(function), _variable)
        variables = tuple(sorted(names(node)))
        if not variables:
            raise FormulaError(f"{quoted(function)} has no variable to minimise over.")
        return Objective(
            names=variables,
            starts=_starts(start, variables),
            evaluate=partial(_evaluate_expression, node, variables),
            has_kink=lambda point: bool(differentiate(node, variables, point).undefined),
        )
    if not callable(function):
        raise UsageError('minimize takes an expression such as "(x - 1)^2", or a Python function.')

    variables, as_vector = _parameters(function), False
    named = isinstance(start[0] if isinstance(start, list | tuple) and start else start, Mapping)
    if len(variables) == 1 and not named and (given := finite_numbers(start)).ndim:
        first = np.atleast_2d(given)[0]
        if as_vector := _gives_one_number(function, first):
            variables = tuple(f"{variables[0]}[{i}]" for i in range(len(first)))

    starts = _starts(start, variables)

    def call(target: Callable[..., Any], point: Floats) -> Any:
        try:
            return target(point.copy()) if as_vector else target(*point)
        except OverflowError:
            return np.inf
        except (
            ValueError,
            ZeroDivisionError,
        ):  # as the math module says that a point is outside its domain
            if any((point == first).all() for first in starts):
                raise
            return np.nan

    def evaluate(point: Floats) -> tuple[float, Floats]:
        value = np.asarray(call(function, point), np.float64)
        if value.size != 1:
            raise UsageError(f"The function must return one number, not {value.size}.")
        if gradient is not None:
            slope = np.asarray(call(gradient, point), np.float64).ravel()
            if len(slope) != len(point) and np.isfinite(slope).all():
                raise UsageError(
                    f"The gradient must return {counted(len(point), 'number')}, not {len(slope)}."
                )
            return value.item(), np.resize(slope, point.shape)
        return value.item(), differences(partial(call, function), point).ravel()

    return Objective(variables, starts, evaluate)


def _evaluate_expression(
    node: Expression,
    variables: tuple[str, ...],
    point: Floats,
) -> tuple[float, Floats]:
    """Return the value and the gradient.

    At a kink or an edge, some partial derivatives are undefined. In their place goes the steepest
    one-sided slope that leads downhill, so that a descent does not end there while it can go lower.
    """
    value, gradient, undefined = differentiate(node, variables, point)
    if not undefined or not math.isfinite(value):
        return value, gradient
    directions = _directions_from_kink(gradient, undefined)
    slopes = [_one_sided_slope(node, variables, point, direction) for direction in directions]
    steepest = int(np.argmin(slopes))
    if slopes[steepest] < 0:
        gradient[undefined] = slopes[steepest] * directions[steepest, undefined]
    elif len(undefined) == 1:
        # Neither side is lower. In several variables, a direction that was not tried may be.
        gradient[undefined] = 0.0
    return value, np.where(np.isfinite(gradient), gradient, 0.0)


def _directions_from_kink(gradient: Floats, undefined: list[int]) -> Floats:
    """Unit rows in the undefined variables: ± each axis, the diagonal and the gradient."""
    axes = np.eye(len(gradient))[undefined]
    diagonal = axes.sum(axis=0)
    finite_part = np.where(np.isfinite(gradient), gradient, 0.0) * diagonal
    lines = np.vstack([axes, diagonal, finite_part])
    lines = lines[lines.any(axis=1)]
    lines /= np.hypot.reduce(lines, axis=1, keepdims=True, initial=0.0)
    return np.vstack([lines, -lines])


def _one_sided_slope(
    node: Expression,
    variables: tuple[str, ...],
    point: Floats,
    direction: Floats,
) -> float:
    """The slope along a direction, just beside the point. It is infinite outside the domain."""
    moved = direction != 0
    offset = _KINK_OFFSET * max(1.0, np.abs(point[moved]).max())
    value, gradient = value_and_gradient(node, variables, point + offset * direction)
    slope = float(gradient[moved] @ direction[moved])
    return slope if math.isfinite(value + slope) else math.inf


def differences(function: Callable[[Floats], Any], point: Floats) -> Floats:
    """Central differences along each axis, good to about ten digits."""
    for least in (
        1.0,
        1e-300,
    ):  # a step that leaves the function's domain is tried again at the point's own size
        steps = np.ldexp(1.0, np.frexp(np.maximum(np.abs(point), least))[1] - 18)
        rises = [
            np.subtract(function(point + move), function(point - move)) for move in np.diag(steps)
        ]
        slopes: Floats = (np.array(rises, np.float64).T / (2 * steps)).T
        if np.isfinite(slopes).all():
            break
    return slopes


def _variable(node: Name) -> Expression:
    if node.name in _CONSTANTS:
        return Number(_CONSTANTS[node.name])
    if not node.name.isidentifier():
        raise FormulaError(
            f"{quoted(node.name)} is not a variable. Write products and powers out, as in 3*x^2."
        )
    return node


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in with no signature
        return ("x",)
    return tuple(
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ) or ("x",)


def _gives_one_number(function: Callable[..., Any], vector: Floats) -> bool:
    """Whether a function of one argument takes a vector. If not, a list of numbers is several starts."""
    try:
        return np.ndim(function(vector.copy())) == 0
    except (TypeError, ValueError):
        return False


def _starts(start: Any, variables: tuple[str, ...]) -> Floats:
    if len(variables) > MAX_VARIABLES:
        raise LimitError(
            f"The function has {len(variables):,} variables; the limit is {MAX_VARIABLES}."
        )
    if isinstance(start, Mapping):
        start = [start]
    if (
        isinstance(start, list | tuple)
        and start
        and all(isinstance(point, Mapping) for point in start)
    ):
        if any(set(point) != set(variables) for point in start):
            raise UsageError(f"A start gives one number for each of {listed(variables)}.")
        start = [[point[name] for name in variables] for point in start]
    values = finite_numbers(start)
    if values.ndim == 0 or (values.ndim == 1 and len(variables) == 1):
        return values.reshape(-1, 1).repeat(len(variables), axis=1)
    if values.ndim > 2 or values.shape[-1] != len(variables):
        raise UsageError(
            f"A start has {counted(len(variables), 'number')}, for {listed(variables)}."
        )
    return np.atleast_2d(values)
