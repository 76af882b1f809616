"""A function to minimise, from an expression or a callable, with its gradient and its starts."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kaiki.errors import FormulaError, UsageError, counted, quoted
from kaiki.formula.expression import Expression, Name, Number, names
from kaiki.formula.parser import arithmetic, parse_expression
from kaiki.minimization.kinks import evaluate_expression, has_kink
from kaiki.minimization.starts import first_vector, read_starts
from kaiki.numerics.arrays import Floats

UserFunction: TypeAlias = Callable[..., ArrayLike]

_CONSTANTS = {"pi": math.pi, "e": math.e}
# A central difference is best with a step near the cube root of a float's precision.
_STEP_EXPONENT = -18
_LEAST_STEP_SCALE = 1e-300  # keeps the step at 0 from being 0


@dataclass(frozen=True, kw_only=True)
class Objective:
    names: tuple[str, ...]
    starts: Floats  # (starts, variables)
    evaluate: Callable[[Floats], tuple[float, Floats]]  # the value and the gradient at a point
    # Whether a partial derivative is undefined at a point. Only an expression can tell.
    has_kink: Callable[[Floats], bool]


def objective(
    function: str | UserFunction, start: object, gradient: UserFunction | None
) -> Objective:
    """Return the objective for these arguments of `minimize`."""
    if isinstance(function, str):
        return _from_expression(function, start)
    if callable(function):
        return _from_callable(function, start, gradient)
    raise UsageError('minimize takes an expression such as "(x - 1)^2", or a Python function.')


def parse_function(text: str) -> Expression:
    """Return an expression's tree, with numbers in place of `pi` and `e`."""
    return arithmetic(parse_expression(text), _resolve_name)


def _from_expression(text: str, start: object) -> Objective:
    node = parse_function(text)
    variables = tuple(sorted(names(node)))
    if not variables:
        raise FormulaError(f"{quoted(text)} has no variable to minimise over.")
    return Objective(
        names=variables,
        starts=read_starts(start, variables),
        evaluate=partial(evaluate_expression, node, variables),
        has_kink=partial(has_kink, node, variables),
    )


def _resolve_name(node: Name) -> Expression:
    if node.name in _CONSTANTS:
        return Number(_CONSTANTS[node.name])
    if not node.name.isidentifier():
        raise FormulaError(
            f"{quoted(node.name)} is not a variable. Write products and powers out, as in 3*x^2."
        )
    return node


def _from_callable(
    function: UserFunction, start: object, gradient: UserFunction | None
) -> Objective:
    variables = _required_parameters(function)
    vector = first_vector(start) if len(variables) == 1 else None
    takes_vector = False
    if vector is not None and _gives_one_number(function, vector):
        takes_vector = True
        variables = tuple(f"{variables[0]}[{i}]" for i in range(len(vector)))
    starts = read_starts(start, variables)
    caller = _Caller(function=function, gradient=gradient, takes_vector=takes_vector, starts=starts)
    return Objective(
        names=variables, starts=starts, evaluate=caller.evaluate, has_kink=lambda point: False
    )


def _required_parameters(function: UserFunction) -> tuple[str, ...]:
    """Return the names of the positional parameters that have no default, or else just x."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in with no signature
        return ("x",)
    required = []
    for parameter in parameters:
        is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if is_positional and parameter.default is parameter.empty:
            required.append(parameter.name)
    return tuple(required) or ("x",)


def _gives_one_number(function: UserFunction, vector: Floats) -> bool:
    """Whether a function of one argument takes a vector. If not, each number is a start."""
    try:
        return np.ndim(function(vector.copy())) == 0
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True, kw_only=True)
class _Caller:
    """Calls a user's Python function and its gradient, and checks what they return."""

    function: UserFunction
    gradient: UserFunction | None
    takes_vector: bool  # or else one argument for each variable
    starts: Floats

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        value = np.asarray(self._call(self.function, point), np.float64)
        if value.size != 1:
            raise UsageError(f"The function must return one number, not {value.size}.")
        return value.item(), self._gradient_at(point)

    def _gradient_at(self, point: Floats) -> Floats:
        if self.gradient is None:
            return central_differences(partial(self._call, self.function), point).ravel()
        gradient = np.asarray(self._call(self.gradient, point), np.float64).ravel()
        if len(gradient) != len(point) and np.isfinite(gradient).all():
            raise UsageError(
                f"The gradient must return {counted(len(point), 'number')}, not {len(gradient)}."
            )
        return np.resize(gradient, point.shape)  # a failed call gives one NaN or infinity

    def _call(self, function: UserFunction, point: Floats) -> ArrayLike:
        try:
            return function(point.copy()) if self.takes_vector else function(*point)
        except OverflowError:
            return np.inf
        except (ValueError, ZeroDivisionError):
            # This is how the math module says that a point is outside a function's domain. At a
            # start it is more likely a mistake, which the user must see.
            if any((point == start).all() for start in self.starts):
                raise
            return np.nan


def central_differences(function: Callable[[Floats], ArrayLike], point: Floats) -> Floats:
    """Return (f(x + h) − f(x − h)) / 2h along each axis, to about ten digits: (variables, ...).

    h is a power of 2 in proportion to max(|x|, 1). If that leaves the function's domain, it is
    taken in proportion to |x| alone.
    """
    slopes = _differences(function, point, least_scale=1.0)
    if np.isfinite(slopes).all():
        return slopes
    return _differences(function, point, least_scale=_LEAST_STEP_SCALE)


def _differences(
    function: Callable[[Floats], ArrayLike], point: Floats, *, least_scale: float
) -> Floats:
    _, exponents = np.frexp(np.maximum(np.abs(point), least_scale))
    steps = np.ldexp(1.0, exponents + _STEP_EXPONENT)
    rises = [np.subtract(function(point + move), function(point - move)) for move in np.diag(steps)]
    slopes: Floats = (np.array(rises, np.float64).T / (2 * steps)).T
    return slopes
