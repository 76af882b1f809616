"""The expression tree, its spelling and its value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "cos": np.cos,
    "cosh": np.cosh,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
_OPERATORS: Mapping[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
}

# How tightly each operator binds. A leading minus binds as SIGN: -x^2 is -(x^2), and -a*b is (-a)*b.
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "^": 5}
SIGN, _WHOLE = 4, 6
_BARE_NAME = re.compile(r"[^\W\d][\w.]*")


@dataclass(frozen=True)
class Expression:
    """A node of the tree. Two nodes are equal when they are spelled alike, and the spelling parses back."""

    text: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _spelled(self))


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str


@dataclass(frozen=True, eq=False)
class Dot(Expression):
    """All other columns."""


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Negative(Expression):
    operand: Expression


@dataclass(frozen=True, eq=False)
class Power(Expression):
    base: Expression
    exponent: Expression


@dataclass(frozen=True, eq=False)
class Chain(Expression):
    """Operators of one precedence, applied from the left. A long sum stays one level deep."""

    first: Expression
    rest: tuple[tuple[str, Expression], ...]


def enclosed(node: Expression, precedence: int = _WHOLE) -> str:
    """The node's text, in brackets if it binds less tightly than `precedence`."""
    match node:
        case Chain(_, rest):
            own = PRECEDENCE[rest[0][0]]
        case Power():
            own = PRECEDENCE["^"]
        case _:
            own = SIGN if node.text.startswith("-") else _WHOLE
    return node.text if own >= precedence else f"({node.text})"


def _spelled(node: Expression) -> str:
    match node:
        case Number(value):
            return repr(float(value)).removesuffix(".0")
        case Name(name):
            return name if _BARE_NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"
        case Call(function, arguments):
            return f"{function}({', '.join(argument.text for argument in arguments)})"
        case Negative(operand):
            return "-" + enclosed(operand, SIGN)
        case Power(base, exponent):
            return f"{enclosed(base)}^{enclosed(exponent, SIGN)}"
        case Chain(first, rest):
            tighter = PRECEDENCE[rest[0][0]] + 1
            parts = [
                (f" {sign} " if sign in "+-" else sign) + enclosed(operand, tighter)
                for sign, operand in rest
            ]
            return enclosed(first, tighter) + "".join(parts)
    return "."


def operands(node: Expression) -> tuple[Expression, ...]:
    match node:
        case Call(_, arguments):
            return arguments
        case Negative(operand):
            return (operand,)
        case Power(base, exponent):
            return base, exponent
        case Chain(first, rest):
            return first, *(operand for _, operand in rest)
    return ()


def walk(root: Expression) -> Iterator[Expression]:
    """Every node, from left to right, parents first."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(operands(node))


def names(*roots: Expression) -> list[str]:
    """The distinct names that the expressions mention, in order."""
    return list(
        dict.fromkeys(node.name for root in roots for node in walk(root) if isinstance(node, Name))
    )


def evaluate(node: Expression, values: Mapping[str, Any]) -> Any:
    """The value of plain arithmetic in float64. Outside a function's domain it is NaN or infinite, as in NumPy."""
    match node:
        case Number(value):
            return np.float64(value)
        case Name(name):
            value = values[name]
            return value.astype(np.float64, copy=False) if isinstance(value, np.ndarray) else value
        case Negative(operand):
            return np.negative(evaluate(operand, values))
        case Power(base, exponent):
            return np.power(evaluate(base, values), evaluate(exponent, values))
        case Call(function, (argument,)):
            return FUNCTIONS[function](evaluate(argument, values))
        case Chain(first, rest):
            result = evaluate(first, values)
            for sign, operand in rest:
                result = _OPERATORS[sign](result, evaluate(operand, values))
            return result
    raise AssertionError(f"{node.text} is not arithmetic")
