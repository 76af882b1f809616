"""From text to expression trees.

The grammar is closed: it knows operators, numbers, names and a list of functions, and runs no code.

    formula    = expression "~" expression
    expression = operand { ("+" | "-" | "*" | "/" | ":") operand }
    operand    = ("+" | "-") operand | (call | primary) [ "^" operand ]
    call       = word "(" expression { "," expression } ")"
    primary    = number | word | `name` | "." | "(" expression ")"
"""

import difflib
import math
import re
import unicodedata
from collections import deque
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

MAX_NESTING = 100  # trees are read by recursion, and Python's stack is limited
MAX_LENGTH = 1_000_000

_TERM_FUNCTIONS = ("poly", "I", "C")  # these make terms, where `FUNCTIONS` make numbers
_USUAL_MISTAKES = {"ln": "log", "factor": "C"}
_BACKTICKS = "Put `backticks` around a name that has spaces or signs in it."

# A Japanese keyboard types the full-width signs, and a typeset page gives the Unicode minus.
_SIGNS = r"-+*/:^~(),＋－＊／：＾～（），〜−"
_TILDES = frozenset("~～〜")
_PLAIN_SIGNS = {"**": "^", "〜": "~", "−": "-"}  # Unicode's NFKC form gives the others
_WORD_CHARACTER = rf"""[^{_SIGNS}\s`'"=<>|&!;\[\]{{}}\\]"""
_TOKEN = re.compile(
    rf"""(?P<sign>\*\*|[{_SIGNS}])
       | (?P<number>(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+(?!{_WORD_CHARACTER}))
       | (?P<word>{_WORD_CHARACTER}+)
       | `(?P<name>(?:[^`]|``)*+)`
       | (?P<other>\S)""",
    re.VERBOSE,
)


def parse_formula(text: str) -> tuple[Expression, Expression]:
    """Return the two sides of "target ~ terms". A column's name alone means "name ~ ."."""
    if _TILDES.isdisjoint(text):
        return Name(text), Dot()
    parser = _Parser(text)
    left = parser.parse_expression(depth=0)
    if isinstance(left, Name) and parser.accept("end"):  # the ~ was inside backticks
        return left, Dot()
    parser.expect("~", "~ after the target")
    right = parser.parse_expression(depth=0)
    parser.expect("end", "+ between terms")
    return left, right


def parse_expression(text: str) -> Expression:
    parser = _Parser(text)
    node = parser.parse_expression(depth=0)
    parser.expect("end", "an operator such as + or *")
    return node


def arithmetic(node: Expression, resolve: Callable[[Name], Expression]) -> Expression:
    """Return the node as plain arithmetic, with I() removed and each name resolved."""
    if isinstance(node, Name):
        return resolve(node)
    parts = []
    for operand in operands(node):  # a comprehension would double the depth of the stack
        parts.append(arithmetic(operand, resolve))
    match node:
        case Number():
            return node
        case Negative():
            return Negative(*parts)
        case Power():
            return Power(*parts)
        case Call("I"):
            return parts[0]
        case Call(function) if function in FUNCTIONS:
            return Call(function, tuple(parts))
        case Chain(_, rest) if node.precedence != PRECEDENCE[":"]:
            operators = [operator for operator, _ in rest]
            return Chain(parts[0], tuple(zip(operators, parts[1:], strict=True)))
    raise FormulaError(
        f"{printable(node.text[:60])} can only stand among a formula's terms, "
        "not inside arithmetic."
    )


class _Token(NamedTuple):
    kind: str  # a sign in its plain form, the name of another group of `_TOKEN`, or "end"
    text: str
    position: int


def _tokenize(text: str) -> list[_Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "other"
        spelling = match[kind]
        if kind == "sign":
            kind = _PLAIN_SIGNS.get(spelling) or unicodedata.normalize("NFKC", spelling)
        tokens.append(_Token(kind, spelling, match.start()))
    tokens.append(_Token("end", "", len(text)))
    return tokens


class _Parser:
    """Precedence climbing over the tokens of one text. `depth` is how deeply a part is nested."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise LimitError(
                f"The formula is longer than {MAX_LENGTH:,} characters. "
                "Write . for all other columns."
            )
        self._text = text
        self._unread = deque(_tokenize(text))

    def accept(self, kind: str) -> bool:
        """Read the next token if it is of this kind, and say whether it was."""
        if self._unread[0].kind != kind:
            return False
        self._unread.popleft()
        return True

    def expect(self, kind: str, description: str) -> None:
        if not self.accept(kind):
            raise self._unexpected_token(description)

    def parse_expression(self, depth: int, least_precedence: int = 1) -> Expression:
        """Read operands for as long as the operators between them bind tightly enough."""
        node = self._parse_operand(depth)
        while (precedence := self._next_precedence()) >= least_precedence:
            rest = []
            while self._next_precedence() == precedence:
                operator = self._unread.popleft().kind
                rest.append((operator, self.parse_expression(depth, precedence + 1)))
            node = Chain(node, tuple(rest))
        return node

    def _next_precedence(self) -> int:
        """Return the next token's precedence, or 0 if it is not an operator."""
        return PRECEDENCE.get(self._unread[0].kind, 0)

    def _parse_operand(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise LimitError(f"The formula is nested more than {MAX_NESTING} levels deep.")
        if self.accept("-"):
            return Negative(self._parse_operand(depth + 1))
        if self.accept("+"):
            return self._parse_operand(depth + 1)
        is_call = self._unread[0].kind == "word" and self._unread[1].kind == "("
        base = self._parse_call(depth) if is_call else self._parse_primary(depth)
        if self.accept("^"):
            return Power(base, self.parse_expression(depth + 1, SIGN))
        return base

    def _parse_primary(self, depth: int) -> Expression:
        if self.accept("("):
            node = self.parse_expression(depth + 1)
            self.expect(")", "a closing bracket")
            return node
        text = self._unread[0].text
        if self.accept("number"):
            if math.isinf(float(text)):
                raise FormulaError(f"The number {quoted(text)} is too large. {_BACKTICKS}")
            return Number(float(text))
        if self.accept("name"):
            return Name(text.replace("``", "`"))
        if self.accept("word"):
            return Dot() if text == "." else Name(text)
        raise self._unexpected_token("a column, a number or a bracket")

    def _parse_call(self, depth: int) -> Expression:
        function = self._unread.popleft().text
        if function not in FUNCTIONS and function not in _TERM_FUNCTIONS:
            raise _unknown_function(function)
        self.expect("(", "an opening bracket")
        arguments = [self.parse_expression(depth + 1)]
        while self.accept(","):
            arguments.append(self.parse_expression(depth + 1))
        self.expect(")", "a closing bracket")
        if len(arguments) > 1 and function != "poly":
            raise FormulaError(f"In {quoted(self._text)}: {function}() takes one argument.")
        return Call(function, tuple(arguments))

    def _unexpected_token(self, expected: str) -> FormulaError:
        token = self._unread[0]
        if token.kind == "end":
            found = "the end"
        else:
            found = f"{quoted(token.text)} at character {token.position + 1}"
        message = f"In {quoted(self._text)}: expected {expected}, but found {found}."
        if token.kind in ("word", "number", "other"):
            message += f" {_BACKTICKS}"
        return FormulaError(message)


def _unknown_function(name: str) -> FormulaError:
    known = [*FUNCTIONS, *_TERM_FUNCTIONS]
    _, _, without_module = name.rpartition(".")
    if without_module in _USUAL_MISTAKES:
        advice = f"Did you mean {_USUAL_MISTAKES[without_module]}?"
    elif near := difflib.get_close_matches(name[:40].lower(), known, n=1):
        advice = f"Did you mean {near[0]}?"
    else:
        advice = f"The functions are {', '.join(known)}."
    return FormulaError(f"{quoted(name)} is not a function. {advice} {_BACKTICKS}")
