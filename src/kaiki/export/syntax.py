"""Arithmetic as text. A destination says how it spells each thing, and the brackets are placed here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from kaiki.errors import LimitError
from kaiki.export.tree import ROUNDING, Addend, Constraint
from kaiki.formula.expression import (
    Call,
    Chain,
    Expression,
    Name,
    Negative,
    Number,
    Power,
    operands,
    walk,
)

# Engines recurse once for each operator in a row: SQLite stops at 1,000 and Python soon after. So rows are kept short.
LONGEST_ROW = 64
_MAX_LENGTH = 100_000_000


class Binding(IntEnum):
    """How tightly some text holds together. A leading minus counts as a sum, since languages differ on -x^2."""

    SUM = 1
    PRODUCT = 2
    POWER = 3
    WHOLE = 4


class Text(NamedTuple):
    text: str
    binding: Binding = Binding.WHOLE


Signed = tuple[str, Text]


class Syntax(ABC):
    brackets = "({})"
    space = " "  # around an operator

    @abstractmethod
    def number(self, value: float) -> str:
        """One that is not negative."""

    @abstractmethod
    def column(self, name: str) -> Text:
        """A cell as a float."""

    @abstractmethod
    def call(self, function: str, argument: Text) -> Text: ...

    @abstractmethod
    def power(self, base: Text, exponent: Text, whole: int | None) -> Text:
        """`whole` is the exponent, if it is a plain whole number."""

    def enclosed(self, part: Text, binding: Binding = Binding.WHOLE) -> str:
        return part.text if part.binding >= binding else self.brackets.format(part.text)

    def signed(self, value: float) -> Text:
        return (
            Text("-" + self.number(-value), Binding.SUM) if value < 0 else Text(self.number(value))
        )

    def chain(self, parts: Sequence[Signed], gap: str | None = None) -> Text:
        """A sum or a product. The first part has a sign like the others, and `gap` stands before each later sign."""
        adds = parts[0][0] in "+-"
        if len(parts) > LONGEST_ROW:
            rows = [
                self.chain(parts[i : i + LONGEST_ROW], gap)
                for i in range(0, len(parts), LONGEST_ROW)
            ]
            return self.chain([("+" if adds else "*", row) for row in rows], gap)
        binding = Binding.SUM if adds else Binding.PRODUCT
        if parts[0][0] == "/":
            parts = [("*", self.signed(1)), *parts]
        (sign, first), *rest = parts
        if sign != "-" and not rest:
            return first
        head = self.negative(first).text if sign == "-" else self.enclosed(first, binding)
        gap, tighter = self.space if gap is None else gap, Binding(binding + 1)
        return Text(
            head
            + "".join([gap + x + self.space + self.enclosed(part, tighter) for x, part in rest]),
            binding,
        )

    def negative(self, part: Text) -> Text:
        return Text("-" + self.enclosed(part), Binding.SUM)

    def arithmetic(self, root: Expression) -> Text:
        done: dict[int, Text] = {}
        for node in reversed(
            list(walk(root))
        ):  # a loop keeps the stack shallow at the limit of nesting
            done[id(node)] = self._node(node, [done[id(operand)] for operand in operands(node)])
            if (
                len(done[id(node)].text) > _MAX_LENGTH
            ):  # as when a function that repeats its argument is nested
                raise LimitError(
                    f"The export would pass {_MAX_LENGTH:,} characters. Nest fewer functions."
                )
        return done[id(root)]

    def _node(self, node: Expression, parts: Sequence[Text]) -> Text:
        match node:
            case Number(value):
                return self.signed(float(value))
            case Name(name):
                return self.column(name)
            case Negative():
                return self.negative(parts[0])
            case Call(function):
                return self.call(function, parts[0])
            case Power(_, exponent):
                plain = (
                    isinstance(exponent, Number)
                    and float(exponent.value).is_integer()
                    and 0 <= exponent.value < 1e9
                )
                return self.power(parts[0], parts[1], int(float(exponent.text)) if plain else None)
            case Chain(_, rest):
                signs = ["+" if rest[0][0] in "+-" else "*", *(sign for sign, _ in rest)]
                return self.chain(list(zip(signs, parts, strict=True)))
        raise AssertionError(f"{node.text} is not arithmetic")


class Program(Syntax):
    """A language that computes the prediction."""

    @abstractmethod
    def lookup(self, addend: Addend) -> Text:
        """The coefficient for a row's levels."""

    def coefficient(self, value: float, slack: float) -> str:
        return self.number(value)

    def total(self, addends: Sequence[Addend], gap: str | None = None) -> Text:
        terms = []
        for addend in addends:
            value = 1.0 if addend.categories else addend.coefficients[()]
            first = (
                self.lookup(addend)
                if addend.categories
                else Text(self.coefficient(abs(value), addend.slack))
            )
            factors = [("*", part) for part in (first, *map(self.arithmetic, addend.factors))]
            terms.append(("-" if value < 0 else "+", self.chain(factors)))
        return self.chain(terms or [("+", self.signed(0))], gap)

    def holds(self, constraint: Constraint) -> str:
        """A comparison that is true for a row that meets the constraint."""
        parts = [self.total([part]) for part in constraint.parts]
        distance = self.call("abs", self.chain([("+", part) for part in parts]))
        size = self.chain([("+", self.call("abs", part)) for part in parts])
        rounding = self.chain([("*", self.signed(ROUNDING)), ("*", size)])
        bound = self.chain([("+", self.signed(constraint.tolerance)), ("+", rounding)])
        return f"{distance.text}{self.space}<={self.space}{bound.text}"


def near_zero(function: str, x: str) -> tuple[str, str, str]:
    """log1p or expm1 for a language that lacks them: a test, the series where it holds, and the plain form elsewhere.

    Both are within 2e-12 of the true value.
    """
    if function == "log1p":
        return f"ABS({x})<1e-4", f"{x}*(1-{x}*(3-2*{x})/6)", f"LN(1+{x})"
    return f"ABS({x})<1e-4", f"{x}*(1+{x}*(3+{x})/6)", f"EXP({x})-1"
