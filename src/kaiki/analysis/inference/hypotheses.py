"""From the text of a hypothesis to linear equations in the coefficients. No code is run.

    hypotheses = equation { "," equation }
    equation   = sum { "=" sum }
    sum        = product { ("+" | "-") product }
    product    = factor { ("*" | "/") factor }
    factor     = ("+" | "-") factor | number | term | `term` | "(" sum ")"

A term's name can hold any sign, as `I(a - b):g[1,2]` does. So the text is not split at signs:
it is matched against the model's own names, the longest first. Numbers are exact fractions, so
that "a = 0.1" and "3*a = 0.3" are the same hypothesis.
"""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from kaiki.errors import LimitError, UsageError, listed, printable, quoted
from kaiki.formula.parser import MAX_NESTING

# A sum of multiples of coefficients, by their positions, and of 1. No multiple is 0.
Linear: TypeAlias = dict[int, Fraction]
ONE = -1  # the position that stands for the number 1

_SPACES = re.compile(r"\s*")
# The digits are bounded, because the value is held exactly.
_NUMBER = re.compile(r"(?:\d{1,400}\.?\d{0,400}|\.\d{1,400})(?:[eE][-+]?\d{1,3})?(?![\w.])")
_IN_BACKTICKS = re.compile(r"`((?:[^`]|``)*+)`")
_NAME_GOES_ON = re.compile(r"[\w.:^\[(]|\*\*")
# What was probably meant as a name: words, and brackets with anything in them.
_UNKNOWN_NAME = re.compile(r"[\w.](?:[\w.:^]|\*\*|\[[^\]]*+\]?|\([^)]*+\)*+)*+")


class Hypothesis(NamedTuple):
    text: str
    linear: Linear  # the left side less the right, which is supposed to be 0


def add_multiple(first: Linear, second: Linear, factor: Fraction) -> Linear:
    """Return first + factor·second."""
    total = dict(first)
    for position, value in second.items():
        total[position] = total.get(position, 0) + factor * value
    return {position: value for position, value in total.items() if value}


class TermNames:
    """The names of a model's coefficients. `hints` explains other names that a user may try."""

    def __init__(self, terms: Sequence[str], hints: Mapping[str, str]) -> None:
        self._terms = terms
        self._hints = hints
        as_printed = {printable(name): position for position, name in enumerate(terms)}
        self._position = as_printed | {name: position for position, name in enumerate(terms)}
        self._lengths = sorted({len(name) for name in [*self._position, *hints]}, reverse=True)

    def longest_at(self, text: str, start: int) -> str:
        """Return the longest name that stands whole at this place in the text, or ""."""
        for length in self._lengths:
            name = text[start : start + length]
            is_known = name in self._position or name in self._hints
            if is_known and not _NAME_GOES_ON.match(text, start + length):
                return name
        return ""

    def position(self, name: str) -> int:
        if name in self._position:
            return self._position[name]
        if name in self._hints:
            raise UsageError(f"{quoted(name)} {self._hints[name]}")
        if near := difflib.get_close_matches(name[:100], self._terms, n=1):
            advice = f"Did you mean {quoted(near[0])}?"
        else:
            advice = f"Its terms are {listed(self._terms)}."
        raise UsageError(f"The model has no term {quoted(name)}. {advice}")


def parse_hypotheses(text: str, names: TermNames) -> list[Hypothesis]:
    """Return the equations in a text. "a = b = c" is two, and "a" alone means "a = 0"."""
    return _Parser(text, names).parse()


class _Parser:
    """Recursive descent, with a method for each line of the grammar."""

    def __init__(self, text: str, names: TermNames) -> None:
        self._text = text
        self._names = names
        self._at = 0

    def parse(self) -> list[Hypothesis]:
        hypotheses = self._parse_equation()
        while self._accept(","):
            hypotheses += self._parse_equation()
        if self._at < len(self._text):
            raise self._unexpected("+, -, *, / or =")
        for text, linear in hypotheses:
            if _is_number(linear):
                raise UsageError(
                    f"{quoted(text)} says nothing of any coefficient. If a term's name is a "
                    "number, put `backticks` around it."
                )
        return hypotheses

    def _parse_equation(self) -> list[Hypothesis]:
        sides = [self._parse_side()]
        while self._accept("="):
            self._accept("=")  # as in a == b
            sides.append(self._parse_side())
        if len(sides) == 1:
            sides.append(Hypothesis("0", {}))

        hypotheses = []
        for left, right in pairwise(sides):
            linear = add_multiple(left.linear, right.linear, Fraction(-1))
            hypotheses.append(Hypothesis(f"{left.text} = {right.text}", linear))
        return hypotheses

    def _parse_side(self) -> Hypothesis:
        start = self._at
        linear = self._parse_sum(depth=0)
        return Hypothesis(self._text[start : self._at].strip(), linear)

    def _parse_sum(self, depth: int) -> Linear:
        total = self._parse_product(depth)
        while sign := self._accept("+", "-"):
            total = add_multiple(total, self._parse_product(depth), Fraction(f"{sign}1"))
        return total

    def _parse_product(self, depth: int) -> Linear:
        product = self._parse_factor(depth)
        while sign := self._accept("*", "/"):
            factor = self._parse_factor(depth)
            if sign == "*" and _is_number(product):
                product, factor = factor, product
            if not _is_number(factor):
                raise UsageError(
                    f"{quoted(self._text)} is not linear: a term can be multiplied or divided "
                    "only by a number. For a/b = 2, write a = 2*b. An interaction is a:b."
                )
            number = factor.get(ONE, Fraction(0))
            if sign == "/" and not number:
                raise UsageError(f"{quoted(self._text)} divides by 0.")
            product = add_multiple({}, product, number if sign == "*" else 1 / number)
        return product

    def _parse_factor(self, depth: int) -> Linear:
        if depth > MAX_NESTING:
            raise LimitError(f"The hypothesis is nested more than {MAX_NESTING} levels deep.")
        self._skip_spaces()
        name = self._names.longest_at(self._text, self._at)
        number = _NUMBER.match(self._text, self._at)
        if number and len(number[0]) >= len(name):
            self._at = number.end()
            return add_multiple({}, {ONE: Fraction(1)}, Fraction(number[0]))
        if name:
            self._at += len(name)
            return self._term(name)
        if match := _IN_BACKTICKS.match(self._text, self._at):
            self._at = match.end()
            return self._term(match[1].replace("``", "`"))
        if sign := self._accept("+", "-"):
            return add_multiple({}, self._parse_factor(depth + 1), Fraction(f"{sign}1"))
        if self._accept("("):
            inside = self._parse_sum(depth + 1)
            if not self._accept(")"):
                raise self._unexpected("a closing bracket")
            return inside
        if match := _UNKNOWN_NAME.match(self._text, self._at):
            self._at = match.end()
            return self._term(match[0])
        raise self._unexpected("a term or a number")

    def _term(self, name: str) -> Linear:
        return {self._names.position(name): Fraction(1)}

    def _skip_spaces(self) -> None:
        spaces = _SPACES.match(self._text, self._at)
        assert spaces is not None
        self._at = spaces.end()

    def _accept(self, *signs: str) -> str:
        """Read and return the next sign if it is one of these. A full-width sign counts too."""
        self._skip_spaces()
        character = self._text[self._at : self._at + 1]
        sign = unicodedata.normalize("NFKC", character).replace("−", "-")
        if sign not in signs:
            return ""
        self._at += 1
        return sign

    def _unexpected(self, expected: str) -> UsageError:
        rest = self._text[self._at :]
        found = f"{quoted(rest)} at character {self._at + 1}" if rest else "the end"
        return UsageError(
            f"In {quoted(self._text)}: expected {expected}, but found {found}. A hypothesis is an "
            'equation, such as "2*a + b = 1".'
        )


def _is_number(linear: Linear) -> bool:
    return linear.keys() <= {ONE}
