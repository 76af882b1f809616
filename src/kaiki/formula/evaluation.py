"""The value of an expression, and the truth of a condition."""

from collections.abc import Mapping
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from kaiki.formula.expression import (
    EXTREMES,
    FUNCTIONS,
    Call,
    Chain,
    Comparison,
    Expression,
    Logical,
    Name,
    Negative,
    Not,
    Number,
    Power,
    Spline,
    names,
)
from kaiki.numerics.splines import spline_basis

# Each inequality, and its opposite.
_INEQUALITIES: Mapping[str, tuple[np.ufunc, np.ufunc]] = {
    "<": (np.less, np.greater_equal),
    "<=": (np.less_equal, np.greater),
    ">": (np.greater, np.less_equal),
    ">=": (np.greater_equal, np.less),
}
_OPERATORS: Mapping[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
}


def evaluate(node: Expression, values: Mapping[str, Any]) -> Any:
    """Return the value of plain arithmetic, in float64.

    `values` may hold whatever NumPy's functions take: numbers, arrays or dual numbers. Outside a
    function's domain the result is NaN or infinite, as in NumPy.
    """
    match node:
        case Number(number):
            return np.float64(number)
        case Name(name):
            value = values[name]
            return value.astype(np.float64, copy=False) if isinstance(value, np.ndarray) else value
        case Negative(operand):
            return np.negative(evaluate(operand, values))
        case Power(base, exponent):
            return np.power(evaluate(base, values), evaluate(exponent, values))
        case Call("min" | "max" as function, arguments):
            return reduce(EXTREMES[function], [evaluate(part, values) for part in arguments])
        case Comparison() | Not() | Logical():
            return as_numbers(decide(node, values))
        case Spline(argument, knots, term):
            return spline_basis(evaluate(argument, values), knots)[term - 1]
        case Call(function, (argument,)):
            return FUNCTIONS[function](evaluate(argument, values))
        case Chain(first, rest):
            result = evaluate(first, values)
            for operator, operand in rest:
                result = _OPERATORS[operator](result, evaluate(operand, values))
            return result
    raise AssertionError(f"{node.text} is not arithmetic")


class Truth(NamedTuple):
    """Where a condition is true, and where it is false. Where it is neither, it is missing."""

    true: Any
    false: Any


def decide(node: Expression, values: Mapping[str, Any]) -> Truth:
    """Return the truth of any expression, for values as `evaluate` takes them."""
    match node:
        case Comparison(left, operator, right):
            first = _evaluate_against(left, right, values)
            second = _evaluate_against(right, left, values)
            return compare(first, operator, second)
        case Not(operand):
            true, false = decide(operand, values)
            return Truth(false, true)
        case Logical(operator, parts):
            trues, falses = zip(*map(decide, parts, repeat(values)), strict=True)
            if operator == "and":
                return Truth(reduce(np.logical_and, trues), reduce(np.logical_or, falses))
            return Truth(reduce(np.logical_or, trues), reduce(np.logical_and, falses))
    return compare(values[node.name] if isinstance(node, Name) else evaluate(node, values), "!=", 0)


def _evaluate_against(side: Expression, other: Expression, values: Mapping[str, Any]) -> Any:
    """Return one side of a comparison. A constant is rounded as the column on the other side was.

    So a float32 cell that shows 0.1 equals 0.1.
    """
    value = evaluate(side, values)
    column = values[other.name] if isinstance(other, Name) else None
    if getattr(column, "dtype", None) == np.float32 and not names(side):
        return np.float64(np.float32(value))
    return value


def compare(left: Any, operator: str, right: Any) -> Truth:
    """Compare numbers or times. NaN and NaT are not less than, equal to or greater than any."""
    if operator in ("==", "!="):
        equal = np.equal(left, right)
        unequal = np.less(left, right) | np.greater(left, right)
        return Truth(equal, unequal) if operator == "==" else Truth(unequal, equal)
    holds, fails = _INEQUALITIES[operator]
    return Truth(holds(left, right), fails(left, right))


def as_numbers(truth: Truth) -> Any:
    """Return 1 for true, 0 for false and NaN for missing."""
    numbers = truth.true.astype(np.float64)
    is_known = truth.true | truth.false
    return numbers if is_known.all() else np.where(is_known, numbers, np.nan)[()]
