"""The algebra of a formula's right side: from its tree to a list of terms."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TypeAlias

from kaiki.errors import FormulaError, LimitError, quoted
from kaiki.formula.expression import (
    Call,
    Chain,
    Dot,
    Expression,
    Name,
    Negative,
    Number,
    Power,
    names,
    operands,
)

MAX_DEGREE = 25
MAX_WRITTEN_TERMS = 100_000  # where a category counts as one
# In columns of numbers, where each level counts: the most that a summary holds, and the most that any fit does.
MAX_FEATURES, MAX_WIDTH = 4_000, 2_000_000

# A term as written: its factors with their powers. The intercept has none. A factor is named by its place in
# `Expander.factors`, and the pairs are sorted, so equal terms compare equal.
Product: TypeAlias = tuple[tuple[int, int], ...]


def check_degree(degree: float) -> None:
    if degree > MAX_DEGREE:
        raise LimitError(
            f"Degree {degree:g} is past the limit of {MAX_DEGREE}. Use a lower degree."
        )


def _check_count(count: int) -> None:
    if count > MAX_WRITTEN_TERMS:
        raise LimitError(
            f"The formula expands to more than {MAX_WRITTEN_TERMS:,} terms. Use fewer interactions."
        )


def _product(pairs: Iterable[tuple[int, int]]) -> Product:
    powers: dict[int, int] = {}
    for factor, power in pairs:
        powers[factor] = powers.get(factor, 0) + power
    return tuple(sorted(powers.items()))


def _whole(node: Expression) -> int:
    """The node's value if it is a positive whole number, and otherwise 0."""
    return int(node.value) if isinstance(node, Number) and node.value.is_integer() else 0


@dataclass(frozen=True)
class Expander:
    """Expands one formula, and numbers its factors in the order that they appear."""

    column: Callable[[Name], Name]  # the table's own spelling of a name
    arithmetic: Callable[[Expression], Expression]
    others: Callable[[], Sequence[Name]]  # what the dot stands for
    factors: dict[Expression, int]

    def terms(self, node: Expression, intercept: bool) -> list[Product]:
        """The terms in the order written, after the intercept if there is one."""
        _check_count(self._count(node))
        signed = [("+", node)]
        if isinstance(node, Chain) and node.rest[0][0] in "+-":
            signed = [("+", node.first), *node.rest]
        wanted, rest = intercept, []
        for sign, part in signed:
            if isinstance(part, Negative) and isinstance(part.operand, Number):
                sign, part = "-" if sign == "+" else "+", part.operand
            if isinstance(part, Number) and part.value in (0, 1):
                wanted = (sign == "+") == (part.value == 1)
            else:
                rest.append((sign, part))
        return [()] * (intercept and wanted) + self._sum(rest)

    def _count(self, node: Expression) -> int:
        """Refuse a formula that is too large before expanding any of it."""
        match node:
            case Dot():
                return len(self.others())
            case Chain(first, rest):
                count = self._count(first)
                for sign, operand in rest:
                    more = self._count(operand)
                    count = {"*": count * more + count + more, ":": count * more}.get(
                        sign, count + more
                    )
                    _check_count(count)
                return count
            case Call("poly", (*variables, last)):
                check_degree(_whole(last))
                count = math.comb(sum(map(self._count, variables)) + _whole(last), _whole(last)) - 1
                _check_count(count)
                return count
        return 1

    def _sum(self, signed: Iterable[tuple[str, Expression]]) -> list[Product]:
        terms: dict[Product, None] = {}
        dotted = False
        for sign, part in signed:
            dotted |= isinstance(part, Dot)
            for term in self._expand(part):
                if sign == "+":
                    terms[term] = None
                elif term in terms:
                    del terms[term]
                elif not (
                    dotted and isinstance(part, Name)
                ):  # the dot may have left that column out already
                    raise FormulaError(
                        f"A minus removes a term, but {quoted(part.text)} is not among the terms before it. "
                        "For a difference, write I(a - b)."
                    )
        return list(terms)

    def _expand(self, node: Expression) -> list[Product]:
        match node:
            case Dot():
                return [self._factor(name) for name in self.others()]
            case Name():
                return [self._factor(self.column(node))]
            case Call("C", (Name() as name,)):
                return [self._factor(Call("C", (self.column(name),)))]
            case Call("C"):
                raise FormulaError(f"In {quoted(node.text)}: C() takes the name of one column.")
            case Call("poly", arguments):
                return self._polynomial(node, arguments)
            case Power(Chain() | Dot() | Call("poly" | "C")):
                raise FormulaError(
                    f"{quoted(node.text)} is ambiguous. Write I((a + b)^2) for the square of a sum, "
                    "poly(a, b, 2) for all squares and products, or a*b for a, b and their product."
                )
            case Call() | Power():
                return [self._monomial(self.arithmetic(node))]
            case Chain(first, rest) if rest[0][0] in "+-":
                return self._sum([("+", first), *rest])
            case Chain(first, rest) if all(sign != "/" for sign, _ in rest):
                terms = self._expand(first)
                for sign, operand in rest:
                    more = self._expand(operand)
                    products = [_product(a + b) for b in more for a in terms]
                    terms = list(
                        dict.fromkeys(terms + more + products if sign == "*" else products)
                    )
                return sorted(terms, key=len)
        raise FormulaError(
            f"{quoted(node.text)} is not a term. Put arithmetic inside I(), as in I(2*x) or I(a/b)."
        )

    def _polynomial(self, node: Expression, arguments: Sequence[Expression]) -> list[Product]:
        *variables, last = arguments
        if not variables or not _whole(last):
            raise FormulaError(
                f"In {quoted(node.text)}: poly() takes columns and then a degree, as in poly(x, 3)."
            )
        bases = []
        for variable in variables:
            bases += (
                self._expand(variable)
                if isinstance(variable, Dot)
                else [self._monomial(self.arithmetic(variable))]
            )
        groups = (
            group
            for k in range(_whole(last))
            for group in combinations_with_replacement(bases, k + 1)
        )
        return list(
            dict.fromkeys(_product(pair for base in group for pair in base) for group in groups)
        )

    def _monomial(self, node: Expression) -> Product:
        """Whole powers and products are kept apart from their factors, so that they are never rounded."""
        if not names(node):
            raise FormulaError(f"{quoted(node.text)} is not a term: it uses no column.")
        match node:
            case Power(base, exponent) if power := _whole(exponent):
                check_degree(power)
                return tuple((factor, k * power) for factor, k in self._monomial(base))
            case Chain(_, rest) if all(sign == "*" for sign, _ in rest) and all(
                map(names, operands(node))
            ):
                return _product([pair for part in operands(node) for pair in self._monomial(part)])
        return self._factor(node)

    def _factor(self, node: Expression) -> Product:
        return ((self.factors.setdefault(node, len(self.factors)), 1),)


def with_powers(
    terms: Sequence[Product], degree: int, numeric: Callable[[int], bool]
) -> list[Product]:
    """Add the powers 2..degree of each numeric factor, after its own term or else its first."""
    check_degree(degree)
    written = set(terms)
    result: dict[Product, None] = {}
    for term in terms:
        result[term] = None
        for factor, _ in term:
            if numeric(factor) and (term == ((factor, 1),) or ((factor, 1),) not in written):
                result.update({((factor, power),): None for power in range(2, degree + 1)})
        _check_count(len(result))
    return list(result)
