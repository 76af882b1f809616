"""The expression tree: its nodes, their text, and ways to walk it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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
EXTREMES: Mapping[str, np.ufunc] = {"min": np.minimum, "max": np.maximum}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# The same comparison with its sides exchanged.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

# How tightly each operator binds.
PRECEDENCE = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 7, "^": 9}
NOT = 3  # not a > b is not (a > b)
COMPARISON = 4
SIGN = 8  # of a leading minus: -x^2 is -(x^2), and -a*b is (-a)*b
_ATOM = 10  # of a name, a number or a call, which never needs brackets

_BARE_NAME = re.compile(r"[^\W\d][\w.]*")  # any other name is written in backticks
_KEYWORDS = ("and", "or", "not")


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
class Values(Expression):
    """A list of numbers or texts, which only a function's keyword takes: knots=[80, 120]."""

    items: tuple[Expression, ...]

    def _spell(self) -> str:
        return "[" + ", ".join(item.text for item in self.items) + "]"


@dataclass(frozen=True, eq=False)
class Text(Expression):
    """A level or a date, in quotes."""

    value: str

    def _spell(self) -> str:
        return '"' + self.value.replace('"', '""') + '"'


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str

    def _spell(self) -> str:
        if _BARE_NAME.fullmatch(self.name) and self.name not in _KEYWORDS:
            return self.name
        return "`" + self.name.replace("`", "``") + "`"


@dataclass(frozen=True, eq=False)
class Pi(Number):
    """What the name pi means where the table has no such column."""

    value: float = np.pi

    def _spell(self) -> str:
        return "pi"


@dataclass(frozen=True, eq=False)
class Derived(Name):
    """A column that is worked out while the table is read, such as year(d) or g == "a".

    Arithmetic cannot give it, so to all later stages it is a column, named by its definition.
    """

    definition: Expression

    @staticmethod
    def of(definition: Expression) -> Derived:
        return Derived(definition.text, definition)

    def _spell(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Dot(Expression):
    """All other columns."""

    def _spell(self) -> str:
        return "."


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()

    def keyword(self, name: str) -> Expression | None:
        return dict(self.keywords).get(name)

    def _spell(self) -> str:
        parts = [argument.text for argument in self.arguments]
        parts += [f"{name}={value.text}" for name, value in self.keywords]
        return f"{self.function}({', '.join(parts)})"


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


@dataclass(frozen=True, eq=False)
class Comparison(Expression):
    """1 where it holds and 0 where it does not. It is missing where either side is."""

    left: Expression
    operator: str
    right: Expression

    def _spell(self) -> str:
        tighter = COMPARISON + 1
        return f"{enclosed(self.left, tighter)} {self.operator} {enclosed(self.right, tighter)}"


@dataclass(frozen=True, eq=False)
class Logical(Expression):
    """Conditions joined by "and", or by "or". Any number but 0 is true.

    A missing part makes the result missing only if the other parts leave it open, as in R and SQL.
    """

    operator: str
    parts: tuple[Expression, ...]

    def _spell(self) -> str:
        tighter = PRECEDENCE[self.operator] + 1
        return f" {self.operator} ".join(enclosed(part, tighter) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Not(Expression):
    operand: Expression

    def _spell(self) -> str:
        return "not " + enclosed(self.operand)


@dataclass(frozen=True, eq=False)
class Spline(Expression):
    """One column of the basis of a natural cubic spline, whose knots have been placed."""

    argument: Expression
    knots: tuple[float, ...]  # in order, with both ends
    term: int  # from 1 to the number of intervals between knots

    @property
    def call(self) -> str:
        """The text that asks for the whole spline, with these very knots."""
        low, *inner, high = (Number(knot).text for knot in self.knots)
        size = f"knots=[{', '.join(inner)}]" if inner else "1"
        return f"spline({self.argument.text}, {size}, ends=[{low}, {high}])"

    def _spell(self) -> str:
        return f"{self.call.removesuffix(')')}, term={self.term})"


@dataclass(frozen=True, eq=False)
class Absorbing(Expression):
    """A formula's whole right side, where it has a bar: terms | firm + year."""

    terms: Expression
    absorbed: Expression

    def _spell(self) -> str:
        return f"{self.terms.text} | {self.absorbed.text}"


def enclosed(node: Expression, precedence: int = _ATOM) -> str:
    """Return the node's text, in brackets if it binds less tightly than `precedence`."""
    if _precedence(node) < precedence:
        return f"({node.text})"
    return node.text


def _precedence(node: Expression) -> int:
    match node:
        case Derived(_, definition):
            return _precedence(definition)
        case Chain():
            return node.precedence
        case Power():
            return PRECEDENCE["^"]
        case Comparison():
            return COMPARISON
        case Logical(operator):
            return PRECEDENCE[operator]
        case Not():
            return NOT
    return SIGN if node.text.startswith("-") else _ATOM


def operands(node: Expression) -> tuple[Expression, ...]:
    """Return the node's children, from left to right."""
    match node:
        case Name() | Dot() | Number() | Values() | Text():
            return ()
        case Call(_, arguments, keywords):
            return *arguments, *(value for _, value in keywords)
        case Negative(operand) | Not(operand) | Spline(operand):
            return (operand,)
        case Comparison(left, _, right) | Absorbing(left, right):
            return left, right
        case Logical(_, parts):
            return parts
        case Power(base, exponent):
            return base, exponent
        case Chain(first, rest):
            return first, *(operand for _, operand in rest)
    raise AssertionError(f"{node!r} is no kind of node")


def with_operands(node: Expression, parts: Sequence[Expression]) -> Expression:
    """Return the same node over other children, given as `operands` gives them."""
    match node:
        case Call(function, arguments, keywords):
            count = len(arguments)
            keys = [key for key, _ in keywords]
            return Call(
                function, tuple(parts[:count]), tuple(zip(keys, parts[count:], strict=True))
            )
        case Negative() | Not() | Power() | Absorbing():
            return type(node)(*parts)
        case Spline(_, knots, term):
            return Spline(parts[0], knots, term)
        case Comparison(_, operator):
            return Comparison(parts[0], operator, parts[1])
        case Logical(operator):
            return Logical(operator, tuple(parts))
        case Chain(_, rest):
            operators = [operator for operator, _ in rest]
            return Chain(parts[0], tuple(zip(operators, parts[1:], strict=True)))
    return node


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


def is_lag(node: Expression) -> bool:
    """Whether the node is a call that reads earlier rows."""
    return isinstance(node, Call) and node.function in ("lag", "diff")


def is_condition(node: Expression) -> bool:
    """Whether the node can only be 1, 0 or missing."""
    if isinstance(node, Derived):
        return is_condition(node.definition)
    if isinstance(node, Call) and node.function == "lag":
        return is_condition(node.arguments[0])
    return isinstance(node, Comparison | Logical | Not)


def definitions(*roots: Expression) -> dict[str, Expression]:
    """Return the definition of each derived column that the expressions need, by its name."""
    found: dict[str, Expression] = {}
    pending = [root for root in roots if type(root) is not Name]  # most are, as in `names`
    while pending:
        for node in walk(pending.pop(0)):
            if isinstance(node, Derived) and node.name not in found:
                found[node.name] = node.definition
                pending.append(node.definition)
    return found
