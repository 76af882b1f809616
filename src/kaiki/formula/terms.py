"""The algebra of a formula's right side: from its tree to a list of terms.

A *factor* is something that terms multiply: a column, C(column), or arithmetic such as log(x). The
operators are those of Wilkinson and Rogers (1973), as in R, except that x^2 is the square of x.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, combinations_with_replacement
from typing import TypeAlias

from kaiki.data import Column, Kind
from kaiki.errors import FormulaError, LimitError, printable, quoted
from kaiki.formula import calendar
from kaiki.formula.expression import (
    Call,
    Chain,
    Comparison,
    Derived,
    Dot,
    Expression,
    Logical,
    Name,
    Negative,
    Not,
    Number,
    Power,
    Text,
    names,
    operands,
    walk,
)
from kaiki.formula.levels import spell_levels
from kaiki.formula.scope import MAX_WRITTEN_TERMS, Scope
from kaiki.formula.splines import resolve_spline

MAX_DEGREE = 25
# Limits on the columns of the design matrix, where each level of a category counts.
MAX_FEATURES = 4_000  # for a fit that keeps a Gram matrix
MAX_WIDTH = 2_000_000  # for any fit

# A term as written: (factor, power) pairs, where a factor is a position in `Expander.factors`. The
# pairs are sorted, so that equal terms compare equal. The intercept has none.
Product: TypeAlias = tuple[tuple[int, int], ...]
# A part of a sum, after its sign: "+" or "-".
_Summand: TypeAlias = tuple[str, Expression]


class Expander:
    """Expands one formula, and numbers its factors in the order that they appear."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._position_of: dict[str, int] = {}  # by the factor's text
        self.factors: list[Expression] = []
        self.references: dict[str, str] = {}  # the baseline that ref= names, by column

    def expand(self, right_side: Expression, *, intercept: bool) -> list[Product]:
        """Return the terms in the order written, after the intercept if there is one.

        There is one if both `intercept` and the formula allow it.
        """
        _refuse_loose_condition(right_side)
        _check_count(self._count(right_side))
        keeps_intercept = True
        summands = []
        for sign, part in _split_sum(right_side):
            match part:
                case Number(0 | 1 as value):  # + 1 and - 0 keep it; + 0 and - 1 remove it
                    keeps_intercept = (sign, value) in (("+", 1), ("-", 0))
                case _:
                    summands.append((sign, part))
        terms = self._expand_sum(summands)
        return [(), *terms] if intercept and keeps_intercept else terms

    def is_term(self, node: Expression, terms: Sequence[Product]) -> bool:
        """Whether the node, by itself, is one of the terms."""
        factor = self._position_of.get(node.text)
        return factor is not None and ((factor, 1),) in terms

    def category_of(self, factor: int) -> Column | None:
        """Return a factor's column if it is a category: a column of text, or one in C()."""
        match self.factors[factor]:
            case Name(name) if self._scope.kind(name) is Kind.TEXT:
                return Column(name, Kind.TEXT)
            case Call("C", (Derived(name, Call(part)),)) if part in calendar.LEVELS:
                return Column(name, Kind.TEXT)
            case Call("C", (Name(name),)):
                return Column(name, Kind.LEVEL)
        return None

    def _count(self, node: Expression) -> int:
        """Return a bound on the number of terms, to refuse a huge formula before expanding it."""
        match node:
            case Dot():
                return len(self._scope.dot_columns())
            case Chain(first, rest):
                count = self._count(first)
                for operator, operand in rest:
                    count = _count_combined(count, operator, self._count(operand))
                    _check_count(count)
                return count
            case Call("poly", (*variables, last)):
                degree = _whole_number(last)
                check_degree(degree)
                variable_count = sum(map(self._count, variables))
                count = math.comb(variable_count + degree, degree) - 1
                _check_count(count)
                return count
        return 1

    def _expand(self, node: Expression) -> list[Product]:
        match node:
            case Dot():
                return [self._single_factor(column) for column in self._scope.dot_columns()]
            case Name():
                return [self._single_factor(self._scope.resolve_column(node))]
            case Call("C"):
                return [self._expand_category(node)]
            case Call(part) if part in calendar.LEVELS:
                return [self._expand_category(Call("C", (node,)))]
            case Call("spline"):
                return [self._single_factor(resolve_spline(node, self._scope.resolve))]
            case Call("poly"):
                return self._expand_polynomial(node)
            case Power(Chain() | Dot() | Call("poly" | "C")):
                raise FormulaError(
                    f"{quoted(node.text)} is ambiguous. Write I((a + b)^2) for the square of a "
                    "sum, poly(a, b, 2) for all squares and products, or a*b for a, b and their "
                    "product."
                )
            case Call() | Power() | Comparison() | Logical() | Not():
                return [self._monomial(self._scope.resolve(node))]
            case Chain(first, rest) if node.is_sum:
                return self._expand_sum([("+", first), *rest])
            case Chain() if all(map(_may_be_term, operands(node))):
                return self._expand_interaction(node)
            case Text():
                raise FormulaError(
                    f"The text {printable(node.text[:60])} is not a term. Put `backticks` around a "
                    "column's name."
                )
        raise FormulaError(
            f"{quoted(node.text)} is not a term. Put arithmetic inside I(), as in I(2*x) or I(a/b)."
        )

    def _expand_sum(self, summands: Iterable[_Summand]) -> list[Product]:
        """A plus adds terms, and a minus removes them."""
        terms: dict[Product, None] = {}
        after_dot = False
        for sign, part in summands:
            after_dot = after_dot or isinstance(part, Dot)
            may_be_absent = after_dot and isinstance(part, Name)  # the dot leaves some columns out
            for term in self._expand(part):
                if sign == "+":
                    terms[term] = None
                elif term in terms:
                    del terms[term]
                elif not may_be_absent:
                    raise FormulaError(
                        f"A minus removes a term, but {quoted(part.text)} is not among the terms "
                        "before it. For a difference, write I(a - b)."
                    )
        return list(terms)

    def _expand_interaction(self, node: Chain) -> list[Product]:
        """a:b is the product of a and b, a*b is a + b + a:b, and a/b is a + a:b."""
        terms = self._expand(node.first)
        for operator, operand in node.rest:
            others = self._expand(operand)
            if operator == "/":
                combined = terms + self._nest(node, outer=terms, inner=others)
            else:
                products = [_multiply([term, other]) for other in others for term in terms]
                combined = terms + others + products if operator == "*" else products
            terms = list(dict.fromkeys(combined))
        return sorted(terms, key=len)

    def _nest(self, node: Chain, *, outer: list[Product], inner: list[Product]) -> list[Product]:
        """Return each inner term within all the outer factors at once, as R does."""
        factors = sorted({factor for term in outer for factor, _ in term})
        if not any(map(self.category_of, factors)):  # a ratio is more likely meant
            raise FormulaError(
                f"{quoted(node.text)} is not a term, since only a category can have terms nested "
                "in it. Put arithmetic inside I(), as in I(a/b), or write C(a)/b to nest b in a."
            )
        within = tuple((factor, 1) for factor in factors)
        return [_multiply([within, term]) for term in inner]

    def _expand_category(self, node: Call) -> Product:
        (argument,) = node.arguments
        column = self._scope.resolve_labels(argument)
        if column is None:
            raise FormulaError(f"In {quoted(node.text)}: C() takes the name of one column.")
        if (reference := node.keyword("ref")) is not None:
            level = _spell_reference(node, reference)
            if self.references.setdefault(column.name, level) != level:
                raise FormulaError(f"{quoted(column.name)} is given two baselines. Keep one ref=.")
        return self._single_factor(Call("C", (column,)))

    def _expand_polynomial(self, node: Call) -> list[Product]:
        """poly(a, b, d) is every product of 1 to d of its variables, with repeats."""
        *variables, last = node.arguments
        degree = _whole_number(last)
        if not variables or degree == 0:
            raise FormulaError(
                f"In {quoted(node.text)}: poly() takes columns and then a degree, as in poly(x, 3)."
            )
        bases = []
        for variable in variables:
            if isinstance(variable, Dot):
                bases += self._expand(variable)
            else:
                bases.append(self._monomial(self._scope.resolve(variable)))
        terms = (
            _multiply(chosen)
            for count in range(1, degree + 1)
            for chosen in combinations_with_replacement(bases, count)
        )
        return list(dict.fromkeys(terms))

    def _monomial(self, node: Expression) -> Product:
        """Return arithmetic as one term.

        Whole powers and products are split into their factors, so that the fit can multiply them
        without rounding. Any other arithmetic is one factor.
        """
        if not names(node):
            raise FormulaError(f"{quoted(node.text)} is not a term: it uses no column.")
        match node:
            case Power(base, exponent) if outer_power := _whole_number(exponent):
                check_degree(outer_power)
                inner = self._monomial(base)
                return tuple((factor, power * outer_power) for factor, power in inner)
            case Chain() if _is_product_of_columns(node):
                return _multiply([self._monomial(part) for part in operands(node)])
        return self._single_factor(node)

    def _single_factor(self, node: Expression) -> Product:
        """Return the term that is just this factor, which gets a position if it is new."""
        if node.text not in self._position_of:
            self._position_of[node.text] = len(self.factors)
            self.factors.append(node)
        return ((self._position_of[node.text], 1),)


def add_powers(terms: Sequence[Product], degree: int, exempt: Collection[int]) -> list[Product]:
    """Return the terms, with the powers 2 to `degree` of each factor that is not `exempt`.

    They follow the factor's own term, or if it has none, the first term that holds it.
    """
    check_degree(degree)
    written = set(terms)
    result: dict[Product, None] = {}
    for term in terms:
        result[term] = None
        for factor, _ in term:
            own_term = ((factor, 1),)
            if factor not in exempt and (term == own_term or own_term not in written):
                result.update({((factor, power),): None for power in range(2, degree + 1)})
        _check_count(len(result))
    return list(result)


def check_degree(degree: float) -> None:
    if degree > MAX_DEGREE:
        raise LimitError(
            f"Degree {degree:g} is past the limit of {MAX_DEGREE}. Use a lower degree."
        )


def _refuse_loose_condition(right_side: Expression) -> None:
    """A comparison binds less tightly than a plus, so x + age > 40 would be one term."""
    is_condition = isinstance(right_side, Comparison | Logical | Not)
    if is_condition and any(isinstance(node, Chain) for node in walk(right_side)):
        raise FormulaError(
            f"In {quoted(right_side.text)}: it is not clear where the condition ends. Put it "
            "inside I(), as in x + I(age > 40)."
        )


def _spell_reference(node: Call, reference: Expression) -> str:
    """Return the label of the level that ref= names."""
    levels = []
    match reference:
        case Text(value) | Number(value):
            levels = spell_levels([value], Kind.LEVEL)
        case Negative(Number(value)):
            levels = spell_levels([-value], Kind.LEVEL)
    if not levels:
        raise FormulaError(
            f'In {quoted(node.text)}: ref= takes a number, or a level in quotes: ref="placebo".'
        )
    return levels[0]


def _may_be_term(node: Expression) -> bool:
    return not isinstance(node, Number | Negative)


def _check_count(count: int) -> None:
    if count > MAX_WRITTEN_TERMS:
        raise LimitError(
            f"The formula expands to more than {MAX_WRITTEN_TERMS:,} terms. Use fewer interactions."
        )


def _count_combined(left: int, operator: str, right: int) -> int:
    """Return the most terms that an operator makes from so many on each side."""
    if operator == ":":
        return left * right
    if operator == "*":
        return left + right + left * right
    return left + right


def _split_sum(node: Expression) -> list[_Summand]:
    """Return the parts of a sum. A number's own minus goes into its sign, as in -1 + x."""
    summands = [("+", node)]
    if isinstance(node, Chain) and node.is_sum:
        summands = [("+", node.first), *node.rest]
    for i, (sign, part) in enumerate(summands):
        if isinstance(part, Negative) and isinstance(part.operand, Number):
            opposite = "-" if sign == "+" else "+"
            summands[i] = (opposite, part.operand)
    return summands


def _multiply(terms: Iterable[Product]) -> Product:
    powers: dict[int, int] = {}
    for factor, power in chain.from_iterable(terms):
        powers[factor] = powers.get(factor, 0) + power
    return tuple(sorted(powers.items()))


def _is_product_of_columns(node: Chain) -> bool:
    """Whether the chain only multiplies, and each operand uses a column."""
    only_multiplies = all(operator == "*" for operator, _ in node.rest)
    return only_multiplies and all(map(names, operands(node)))


def _whole_number(node: Expression) -> int:
    """Return the node's value if it is a positive whole number, and otherwise 0."""
    if isinstance(node, Number) and node.value.is_integer():
        return int(node.value)
    return 0
