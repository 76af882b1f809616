"""The expression tree: its nodes, their text, and their value."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FUNCTIONS: Mapping[str, np.ufunc] = {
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
_OPERATORS: Mapping[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
}

# How tightly each operator binds.
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "^": 5}
SIGN = 4  # of a leading minus: -x^2 is -(x^2), and -a*b is (-a)*b
_ATOM = 6  # of a name, a number or a call, which never needs brackets

_BARE_NAME = re.compile(r"[^\W\d][\w.]*")  # any other name is written in backticks


@dataclass(frozen=True)
class Expression:
    """A node of the tree. Its `text` parses back to it, and nodes with the same text are equal."""

    text: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", self._spell())

    def _spell(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float

    def _spell(self) -> str:
        return repr(float(self.value)).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str

    def _spell(self) -> str:
        if _BARE_NAME.fullmatch(self.name):
            return self.name
        return "`" + self.name.replace("`", "``") + "`"


@dataclass(frozen=True, eq=False)
class Dot(Expression):
    """All other columns."""

    def _spell(self) -> str:
        return "."


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]

    def _spell(self) -> str:
        arguments = ", ".join(argument.text for argument in self.arguments)
        return f"{self.function}({arguments})"


@dataclass(frozen=True, eq=False)
class Negative(Expression):
    operand: Expression

    def _spell(self) -> str:
        return "-" + enclosed(self.operand, SIGN)


@dataclass(frozen=True, eq=False)
class Power(Expression):
    base: Expression
    exponent: Expression

    def _spell(self) -> str:
        return f"{enclosed(self.base)}^{enclosed(self.exponent, SIGN)}"


@dataclass(frozen=True, eq=False)
class Chain(Expression):
    """Operators of one precedence, applied from the left. A long sum stays one level deep."""

    first: Expression
    rest: tuple[tuple[str, Expression], ...]  # each operator, with the operand to its right

    @property
    def precedence(self) -> int:
        operator, _ = self.rest[0]
        return PRECEDENCE[operator]

    @property
    def is_sum(self) -> bool:
        """Whether the operators are + and -."""
        return self.precedence == PRECEDENCE["+"]

    def _spell(self) -> str:
        tighter = self.precedence + 1
        space = " " if self.is_sum else ""
        parts = [enclosed(self.first, tighter)]
        for operator, operand in self.rest:
            parts += [operator, enclosed(operand, tighter)]
        return space.join(parts)


def enclosed(node: Expression, precedence: int = _ATOM) -> str:
    """Return the node's text, in brackets if it binds less tightly than `precedence`."""
    if _precedence(node) < precedence:
        return f"({node.text})"
    return node.text


def _precedence(node: Expression) -> int:
    if isinstance(node, Chain):
        return node.precedence
    if isinstance(node, Power):
        return PRECEDENCE["^"]
    return SIGN if node.text.startswith("-") else _ATOM


def operands(node: Expression) -> tuple[Expression, ...]:
    """Return the node's children, from left to right."""
    match node:
        case Name() | Dot() | Number():
            return ()
        case Call(_, arguments):
            return arguments
        case Negative(operand):
            return (operand,)
        case Power(base, exponent):
            return base, exponent
        case Chain(first, rest):
            return first, *(operand for _, operand in rest)
    raise AssertionError(f"{node!r} is no kind of node")


def walk(root: Expression) -> Iterator[Expression]:
    """Yield every node, from left to right, parents first."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(operands(node))


def names(*roots: Expression) -> list[str]:
    """Return the distinct names that the expressions mention, in order."""
    found: dict[str, None] = {}
    for root in roots:
        if isinstance(root, Name):  # most are, and starting a walk would slow small fits
            found[root.name] = None
            continue
        for node in walk(root):
            if isinstance(node, Name):
                found[node.name] = None
    return list(found)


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
        case Call(function, (argument,)):
            return FUNCTIONS[function](evaluate(argument, values))
        case Chain(first, rest):
            result = evaluate(first, values)
            for operator, operand in rest:
                result = _OPERATORS[operator](result, evaluate(operand, values))
            return result
    raise AssertionError(f"{node.text} is not arithmetic")
