"""Text to expression trees. The grammar is closed: it knows operators, numbers, names and a list of functions."""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from kaiki.errors import FormulaError, LimitError, printable, quoted
from kaiki.formula.expression import (
    FUNCTIONS,
    PRECEDENCE,
    SIGN,
    Call,
    Chain,
    Dot,
    Expression,
    Name,
    Negative,
    Number,
    Power,
    operands,
)

MAX_NESTING = 100
MAX_LENGTH = 1_000_000

# A Japanese keyboard types the full-width signs, and a typeset page gives the Unicode minus.
_SIGNS = r"-+*/:^~(),＋－＊／：＾～（），〜−"
_PLAIN = {"**": "^", "〜": "~", "−": "-"}
_WORD = rf"""[^{_SIGNS}\s`'"=<>|&!;\[\]{{}}\\]"""
_TOKEN = re.compile(
    rf"""(?P<sign>\*\*|[{_SIGNS}])
       | (?P<number>(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+(?!{_WORD}))
       | (?P<word>{_WORD}+)
       | `(?P<name>(?:[^`]|``)*+)`
       | (?P<other>\S)""",
    re.VERBOSE,
)
_BACKTICKS = "Put `backticks` around a name that has spaces or signs in it."


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


class _Parser:
    """Precedence climbing over the tokens of one text."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise LimitError(
                f"The formula is longer than {MAX_LENGTH:,} characters. Write . for all other columns."
            )
        self.text = text
        self.tokens = [_Token("end", "", len(text))]
        for match in reversed(list(_TOKEN.finditer(text))):
            kind = match.lastgroup or "other"
            spelling = match[kind]
            if kind == "sign":
                kind = _PLAIN.get(spelling) or unicodedata.normalize("NFKC", spelling)
            self.tokens.append(_Token(kind, spelling, match.start()))

    def accept(self, kind: str) -> bool:
        return self.tokens[-1].kind == kind and bool(self.tokens.pop())

    def expect(self, kind: str, description: str) -> None:
        if not self.accept(kind):
            raise self.unexpected(description)

    def unexpected(self, description: str) -> FormulaError:
        token = self.tokens[-1]
        found = (
            "the end"
            if token.kind == "end"
            else f"{quoted(token.text)} at character {token.position + 1}"
        )
        hint = f" {_BACKTICKS}" if token.kind in ("word", "number", "other") else ""
        return FormulaError(
            f"In {quoted(self.text)}: expected {description}, but found {found}.{hint}"
        )

    def expression(self, depth: int, precedence: int = 1) -> Expression:
        node = self.operand(depth)
        while (level := PRECEDENCE.get(self.tokens[-1].kind, 0)) >= precedence:
            rest = []
            while PRECEDENCE.get(self.tokens[-1].kind) == level:
                rest.append((self.tokens.pop().kind, self.expression(depth, level + 1)))
            node = Chain(node, tuple(rest))
        return node

    def operand(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise LimitError(f"The formula is nested more than {MAX_NESTING} levels deep.")
        if self.accept("-"):
            return Negative(self.operand(depth + 1))
        if self.accept("+"):
            return self.operand(depth + 1)
        base = self.primary(depth)
        return Power(base, self.expression(depth + 1, SIGN)) if self.accept("^") else base

    def primary(self, depth: int) -> Expression:
        kind, text, _ = self.tokens[-1]
        if kind not in ("(", "number", "name", "word"):
            raise self.unexpected("a column, a number or a bracket")
        self.tokens.pop()
        if kind == "(":
            node = self.expression(depth + 1)
            self.expect(")", "a closing bracket")
            return node
        if kind == "number":
            if math.isinf(float(text)):
                raise FormulaError(f"The number {quoted(text)} is too large. {_BACKTICKS}")
            return Number(float(text))
        if kind == "name":
            return Name(text.replace("``", "`"))
        if not self.accept("("):
            return Dot() if text == "." else Name(text)
        if text not in FUNCTIONS and text not in ("I", "C", "poly"):
            raise _unknown_function(text)
        arguments = [self.expression(depth + 1)]
        while self.accept(","):
            arguments.append(self.expression(depth + 1))
        self.expect(")", "a closing bracket")
        if len(arguments) > 1 and text != "poly":
            raise FormulaError(f"In {quoted(self.text)}: {text}() takes one argument.")
        return Call(text, tuple(arguments))


def _unknown_function(name: str) -> FormulaError:
    known = [*FUNCTIONS, "poly", "I", "C"]
    meant = {"ln": "log", "factor": "C"}.get(name.rpartition(".")[2])
    near = [meant] if meant else difflib.get_close_matches(name[:40].lower(), known, 1)
    advice = f"Did you mean {near[0]}?" if near else f"The functions are {', '.join(known)}."
    return FormulaError(f"{quoted(name)} is not a function. {advice} {_BACKTICKS}")


def parse_formula(text: str) -> tuple[Expression, Expression]:
    """The two sides of `target ~ terms`. Text with no ~ is a column's name, fitted on all the others."""
    if not any(tilde in text for tilde in "~～〜"):
        return Name(text), Dot()
    parser = _Parser(text)
    left = parser.expression(0)
    if len(parser.tokens) == 1 and isinstance(left, Name):
        return left, Dot()
    parser.expect("~", "~ after the target")
    right = parser.expression(0)
    parser.expect("end", "+ between terms")
    return left, right


def parse_expression(text: str) -> Expression:
    parser = _Parser(text)
    node = parser.expression(0)
    parser.expect("end", "an operator such as + or *")
    return node


def arithmetic(node: Expression, resolve: Callable[[Name], Expression]) -> Expression:
    """The node as plain arithmetic, with I() removed and each name resolved."""
    parts = []
    for operand in operands(node):  # a loop keeps the stack shallow at the limit of nesting
        parts.append(arithmetic(operand, resolve))
    match node:
        case Number():
            return node
        case Name():
            return resolve(node)
        case Negative():
            return Negative(*parts)
        case Power():
            return Power(*parts)
        case Call("I"):
            return parts[0]
        case Call(function) if function in FUNCTIONS:
            return Call(function, tuple(parts))
        case Chain(_, rest) if rest[0][0] != ":":
            return Chain(
                parts[0],
                tuple((sign, part) for (sign, _), part in zip(rest, parts[1:], strict=True)),
            )
    raise FormulaError(
        f"{printable(node.text[:60])} can only stand among a formula's terms, not inside arithmetic."
    )
