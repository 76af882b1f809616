"""From text to expression trees.

The grammar is closed: it knows operators, numbers, text, names and a list of functions, and runs no
code. `PRECEDENCE` says which operators bind first.

    formula    = expression "~" expression [ "|" expression ]
    expression = operand { ("or" | "and" | comparison | "+" | "-" | "*" | "/" | ":") operand }
    operand    = ("not" | "+" | "-") operand | (call | primary) [ "^" operand ]
    call       = word "(" argument { "," argument } ")"
    argument   = expression | word "=" (expression | "[" operand { "," operand } "]")
    primary    = number | "text" | word | `name` | "." | "(" expression ")"
"""

import math
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kaiki.errors import FormulaError, LimitError, printable, quoted
from kaiki.formula.expression import (
    COMPARISON,
    COMPARISONS,
    FUNCTIONS,
    NOT,
    PRECEDENCE,
    SIGN,
    Absorbing,
    Call,
    Chain,
    Comparison,
    Dot,
    Expression,
    Logical,
    Name,
    Negative,
    Not,
    Number,
    Power,
    Text,
    Values,
    operands,
    with_operands,
)
from kaiki.formula.functions import BACKTICKS, check_arguments, check_function, hint_for_sign

MAX_NESTING = 100  # trees are read by recursion, and Python's stack is limited
MAX_LENGTH = 1_000_000

# A Japanese keyboard types the full-width signs, and a typeset page gives the Unicode minus.
_SIGNS = r"-+*/:^~(),<>=|\[\]＋－＊／：＾～（），＜＞＝｜［］〜−≦≧≤≥≠"
_TILDES = frozenset("~～〜")
# Unicode's NFKC form gives the plain form of the other signs.
_PLAIN_SIGNS = {
    "**": "^",
    "〜": "~",
    "−": "-",
    "≦": "<=",
    "≤": "<=",
    "≧": ">=",
    "≥": ">=",
    "≠": "!=",
}
_WORD_CHARACTER = rf"""[^{_SIGNS}\s`'"＂“”&!！;{{}}\\]"""
_TOKEN = re.compile(
    rf"""(?P<sign>\*\*|[<>=!＜＞＝！][=＝]|[{_SIGNS}])
       | (?P<number>(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+(?!{_WORD_CHARACTER}))
       | (?P<word>{_WORD_CHARACTER}+)
       | `(?P<name>(?:[^`]|``)*+)`
       | (?P<text>"(?:[^"]|"")*+"|'(?:[^']|'')*+'|[＂“”][^＂“”]*+[＂“”])
       | (?P<other>\S)""",
    re.VERBOSE,
)
_OPERAND_STARTS = ("word", "name", "number", "text", "(")


@lru_cache(maxsize=16)  # a loop of small fits would spend a tenth of its time here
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
    if parser.accept("|"):
        right = Absorbing(right, parser.parse_expression(depth=0))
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
    return rebuild_arithmetic(node, parts)


def rebuild_arithmetic(node: Expression, parts: Sequence[Expression]) -> Expression:
    """Return one step of arithmetic over other operands, and refuse any other kind of node."""
    match node:
        case Call("I"):
            return parts[0]
        case Call(function) if function in FUNCTIONS:
            return with_operands(node, parts)
        case Number() | Negative() | Power():
            return with_operands(node, parts)
        case Chain() if node.precedence != PRECEDENCE[":"]:
            return with_operands(node, parts)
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


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"The formula is nested more than {MAX_NESTING} levels deep.")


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
        _check_depth(depth)
        if least_precedence <= NOT and self._accept_not():
            node: Expression = Not(self.parse_expression(depth + 1, NOT))
        else:
            node = self._parse_operand(depth)
        while (precedence := self._next_precedence()) >= least_precedence:
            rest = []
            while self._next_precedence() == precedence:
                token = self._unread.popleft()
                operator = token.text if token.kind == "word" else token.kind
                rest.append((operator, self.parse_expression(depth, precedence + 1)))
            node = self._join(node, rest)
        return node

    def _accept_not(self) -> bool:
        """A column may be called "not", so that is an operator only before an operand."""
        token = self._unread[0]
        is_not = token.kind == "word" and token.text == "not"
        return is_not and self._unread[1].kind in _OPERAND_STARTS and self.accept("word")

    def _next_precedence(self) -> int:
        """Return the next token's precedence, or 0 if it is not an operator."""
        token = self._unread[0]
        if token.kind in COMPARISONS:
            return COMPARISON
        return PRECEDENCE.get(token.text if token.kind == "word" else token.kind, 0)

    def _join(self, first: Expression, rest: list[tuple[str, Expression]]) -> Expression:
        """Return the node for operands with operators of one precedence between them."""
        operator, second = rest[0]
        if operator in ("and", "or"):
            return Logical(operator, (first, *(operand for _, operand in rest)))
        if operator not in COMPARISONS:
            return Chain(first, tuple(rest))
        if len(rest) > 1:
            raise FormulaError(
                f"In {quoted(self._text)}: a comparison has two sides. Join comparisons with and, "
                "as in 1 < x and x < 5."
            )
        return Comparison(first, operator, second)

    def _parse_operand(self, depth: int) -> Expression:
        _check_depth(depth)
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
                raise FormulaError(f"The number {quoted(text)} is too large. {BACKTICKS}")
            return Number(float(text))
        if self.accept("text"):
            quote = text[0]
            return Text(text[1:-1].replace(quote * 2, quote))
        if self.accept("name"):
            return Name(text.replace("``", "`"))
        if self.accept("word"):
            return Dot() if text == "." else Name(text)
        raise self._unexpected_token("a column, a number or a bracket")

    def _parse_call(self, depth: int) -> Expression:
        function = self._unread.popleft().text
        check_function(function)
        self.expect("(", "an opening bracket")
        arguments = []
        keywords = []
        while True:
            if self._unread[0].kind == "word" and self._unread[1].kind == "=":
                keywords.append(self._parse_keyword(depth))
            else:
                arguments.append(self.parse_expression(depth + 1))
            if not self.accept(","):
                break
        self.expect(")", "a closing bracket")
        call = Call(function, tuple(arguments), tuple(keywords))
        check_arguments(call, self._text)
        return call

    def _parse_keyword(self, depth: int) -> tuple[str, Expression]:
        keyword = self._unread.popleft().text
        self.expect("=", "an equals sign")
        if not self.accept("["):
            return keyword, self.parse_expression(depth + 1)
        items = [self._parse_constant(depth)]
        while self.accept(","):
            items.append(self._parse_constant(depth))
        self.expect("]", "a comma or ]")
        return keyword, Values(tuple(items))

    def _parse_constant(self, depth: int) -> Expression:
        match self._parse_operand(depth + 1):
            case Negative(Number(value)):
                return Number(-value)
            case Number() | Text() as constant:
                return constant
        raise FormulaError(
            f"In {quoted(self._text)}: a list holds only numbers or dates in quotes."
        )

    def _unexpected_token(self, expected: str) -> FormulaError:
        token = self._unread[0]
        if token.kind == "end":
            found = "the end"
        else:
            found = f"{quoted(token.text)} at character {token.position + 1}"
        message = f"In {quoted(self._text)}: expected {expected}, but found {found}."
        if hint := hint_for_sign(token.text):
            message += f" {hint}"
        if token.kind in ("word", "number", "other", "text", "=", "[", "]"):
            message += f" {BACKTICKS}"
        return FormulaError(message)
