"""Arithmetic as text. A language says how it spells each thing, and this places the brackets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple, TypeVar

from kaiki.errors import LimitError
from kaiki.formula.expression import (
    EXTREMES,
    FUNCTIONS,
    Call,
    Chain,
    Comparison,
    Expression,
    Logical,
    Negative,
    Not,
    Number,
    Power,
    operands,
    walk,
)
from kaiki.model.inverse import Inverse

# An engine recurses once for each operator in a chain. SQLite stops at 1,000, and Python soon
# after. So a longer chain is bracketed in pieces of this length.
LONGEST_CHAIN = 64
# Some functions repeat their argument, so nesting them makes the text grow exponentially.
_MOST_CHARACTERS = 100_000_000
_LARGEST_INTEGER_EXPONENT = 1e9  # fits a 32-bit integer in any language

_T = TypeVar("_T")


class Binding(IntEnum):
    """How tightly some text holds together.

    A leading minus counts as a sum, since languages differ on -x^2.
    """

    SUM = 1
    PRODUCT = 2
    POWER = 3
    WHOLE = 4


class Text(NamedTuple):
    text: str
    binding: Binding = Binding.WHOLE
    test: str | None = None  # for the 1 or 0 of a condition, the condition itself
    is_constant: bool = False


Signed = tuple[str, Text]  # an operand, with the operator before it: + - * or /


class Syntax(ABC):
    """How a language writes arithmetic."""

    brackets = "({})"
    space = " "  # around an operator
    signs: ClassVar[Mapping[str, str]] = {}  # the comparisons that it spells unlike a formula

    @abstractmethod
    def number(self, value: float) -> str:
        """Write a number that is not negative."""

    @abstractmethod
    def leaf(self, node: Expression) -> Text:
        """Write a column, or whatever else is not made of operands here."""

    @abstractmethod
    def call(self, function: str, argument: Text) -> Text:
        """Write a call of one of the functions that formulas have."""

    @abstractmethod
    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        """Write a power. `integer` is the exponent, if that is a plain whole number."""

    @abstractmethod
    def extreme(self, function: str, arguments: Sequence[Text]) -> Text:
        """Write the "min" or the "max" of some values."""

    @abstractmethod
    def logic(self, operator: str, tests: Sequence[str]) -> str:
        """Write the test that joins some tests by "and" or "or", or that is "not" one."""

    @abstractmethod
    def one_if(self, test: str) -> str:
        """Write a number that is 1 where the test holds and 0 elsewhere. It needs no brackets."""

    def compare(self, left: Text, operator: str, right: Text) -> str:
        return self.space.join([left.text, self.signs.get(operator, operator), right.text])

    def condition(self, test: str) -> Text:
        return Text(self.one_if(test), test=test)

    def enclose(self, part: Text, binding: Binding = Binding.WHOLE) -> str:
        """Add brackets, unless the part holds together at least as tightly as `binding`."""
        return part.text if part.binding >= binding else self.brackets.format(part.text)

    def signed_number(self, value: float) -> Text:
        if value < 0:
            return Text("-" + self.number(-value), Binding.SUM)
        return Text(self.number(value))

    def negate(self, part: Text) -> Text:
        return Text("-" + self.enclose(part), Binding.SUM)

    def add(self, *parts: Text) -> Text:
        return self.chain([("+", part) for part in parts])

    def multiply(self, *parts: Text) -> Text:
        return self.chain([("*", part) for part in parts])

    def chain(self, parts: Sequence[Signed], gap: str | None = None) -> Text:
        """Write a sum or a product.

        The first part has an operator like the others. `gap` stands before each later operator.
        """
        first_operator, first = parts[0]
        is_sum = first_operator in "+-"
        if len(parts) > LONGEST_CHAIN:
            joiner = "+" if is_sum else "*"
            pieces = [self.chain(piece, gap) for piece in split_into_pieces(parts, LONGEST_CHAIN)]
            return self.chain([(joiner, piece) for piece in pieces], gap)

        rest = parts[1:]
        if first_operator == "/":
            first = self.signed_number(1)
            rest = parts
        elif first_operator == "-":
            first = self.negate(first)
        if not rest:
            return first

        binding = Binding.SUM if is_sum else Binding.PRODUCT
        tighter = Binding(binding + 1)
        texts = [self.enclose(first, binding)]
        texts += [operator + self.space + self.enclose(part, tighter) for operator, part in rest]
        return Text((self.space if gap is None else gap).join(texts), binding)

    def undo(self, inverse: Inverse | None, value: Text) -> Text:
        """Write a value of the target on its original scale."""
        if inverse is not None:
            for step in inverse.steps:
                value = self.arithmetic(step.expression, given={inverse.column: value})
        return value

    def arithmetic(self, root: Expression, given: Mapping[Expression, Text] | None = None) -> Text:
        """Write an expression from its leaves up. Recursion would overflow on the deepest.

        given: what to write for some leaves.
        """
        written: dict[int, Text] = {}
        for node in reversed(list(walk(root))):
            if given and node in given:
                written[id(node)] = given[node]
                continue
            text = self._write_node(node, [written[id(operand)] for operand in operands(node)])
            if len(text.text) > _MOST_CHARACTERS:
                raise LimitError(
                    f"The export would pass {_MOST_CHARACTERS:,} characters. Nest fewer functions."
                )
            written[id(node)] = text
        return written[id(root)]

    def _write_node(self, node: Expression, parts: Sequence[Text]) -> Text:
        match node:
            case Number(value):
                return self.signed_number(float(value))._replace(is_constant=True)
            case Negative():
                return self.negate(parts[0])
            case Comparison(_, operator):
                return self.condition(self.compare(parts[0], operator, parts[1]))
            case Logical(operator):
                return self.condition(self.logic(operator, [self.as_test(x) for x in parts]))
            case Not():
                return self.condition(self.logic("not", [self.as_test(parts[0])]))
            case Call(function) if function in EXTREMES:
                return self.extreme(function, parts)
            case Call(function) if function in FUNCTIONS:
                return self.call(function, parts[0])
            case Power(_, exponent):
                return self.power(parts[0], parts[1], _as_integer(exponent))
            case Chain(_, rest):
                operators = [operator for operator, _ in rest]
                leading = "+" if node.is_sum else "*"
                return self.chain(list(zip([leading, *operators], parts, strict=True)))
        return self.leaf(node)

    def as_test(self, part: Text) -> str:
        """Any number but 0 is true."""
        return part.test or self.compare(part, "!=", self.signed_number(0))


def _as_integer(exponent: Expression) -> int | None:
    if not isinstance(exponent, Number):
        return None
    value = float(exponent.value)
    if value.is_integer() and 0 <= value < _LARGEST_INTEGER_EXPONENT:
        return int(value)
    return None


def split_into_pieces(items: Sequence[_T], size: int) -> list[Sequence[_T]]:
    """Cut into pieces of this size. The last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def near_zero(function: str, x: str) -> tuple[str, str, str]:
    """Write log1p or expm1 for a language that lacks them, to within 2e-12 of the true value.

    Returns a test for a small x, the Taylor series to use there, and the plain form.
    """
    is_small = f"ABS({x})<1e-4"
    if function == "log1p":
        return is_small, f"{x}*(1-{x}*(3-2*{x})/6)", f"LN(1+{x})"
    return is_small, f"{x}*(1+{x}*(3+{x})/6)", f"EXP({x})-1"
