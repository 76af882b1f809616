"""A formula bound to a table: which columns it reads, as what, and which terms it makes of them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

from kaiki.data import Column, Kind, Source
from kaiki.data.memory import column_names
from kaiki.data.source import holds_booleans
from kaiki.errors import FormulaError, LimitError, UsageError, printable, quoted
from kaiki.formula.expression import (
    Call,
    Chain,
    Dot,
    Expression,
    Name,
    Negative,
    Number,
    enclosed,
    names,
    operands,
)
from kaiki.formula.parser import arithmetic
from kaiki.formula.terms import MAX_WRITTEN_TERMS, Expander, check_degree, with_powers

# (variable, power) pairs in order of variable. The constant 1 has none.
Powers: TypeAlias = tuple[tuple[int, int], ...]
# (category, level) pairs in order of category.
Cell: TypeAlias = tuple[tuple[int, str], ...]
# The levels of each category, in order.
Levels: TypeAlias = Sequence[Sequence[str]]


class Term(NamedTuple):
    """A product of powers of variables, for each combination of levels of some categories."""

    powers: Powers
    categories: tuple[int, ...] = ()


class Feature(NamedTuple):
    """One column of numbers: a product of powers on the rows of one cell, and 0 elsewhere."""

    powers: Powers
    cell: Cell = ()


INTERCEPT = Term(())


@dataclass(frozen=True)
class Design:
    """What a model computes from a row."""

    variables: tuple[Expression, ...]  # the numbers that terms are made of, and last the target
    categories: tuple[Column, ...]
    terms: tuple[Term, ...]
    weights: str | None
    numbers: Mapping[str, Kind]  # the columns that the variables and weights read
    input_order: tuple[str, ...]  # the columns that predicting reads, as the table had them
    na: tuple[str, ...]
    by: tuple[Column, ...] = ()  # the columns that put each row in a group
    matrix_width: int = (
        0  # further terms: all the columns of a matrix, which are too many to describe one by one
    )

    @property
    def intercept(self) -> bool:
        return INTERCEPT in self.terms[:1]

    @property
    def target(self) -> Feature:
        return Feature(((len(self.variables) - 1, 1),))

    @cached_property
    def tracked(self) -> tuple[Expression, ...]:
        """The variables, then the columns that appear only inside them. Each must be finite, and has a range."""
        inside = names(*[node for node in self.variables if not isinstance(node, Name)])
        return (
            *self.variables,
            *[node for node in map(Name, inside) if node not in self.variables],
        )

    @cached_property
    def columns(self) -> list[Column]:
        """What fitting reads."""
        return [
            *(Column(*pair) for pair in self.numbers.items()),
            *dict.fromkeys(self.categories + self.by),
        ]

    @cached_property
    def inputs(self) -> list[Column]:
        """What predicting reads."""
        if self.matrix_width:
            return [Column(name, Kind.NUMBER) for name in column_names(self.matrix_width)]
        numbers = [Column(name, self.numbers[name]) for name in names(*self.variables[:-1])]
        return [*numbers, *dict.fromkeys(self.categories + self.by)]

    def features(self, levels: Levels) -> list[Feature]:
        """One feature for each coefficient. A category drops its first level where other terms cover it."""
        written, covered = set(self.terms), set()
        features = []
        for powers, categories in self.terms:
            choices = []
            for category in categories:
                margin = Term(powers, tuple(other for other in categories if other != category))
                choices.append(
                    [
                        (category, level)
                        for level in levels[category][margin in written or margin in covered :]
                    ]
                )
                if len(categories) == 1:
                    covered.add(margin)
            features += [Feature(powers, cell) for cell in cells(choices)]
        return features

    def category_name(self, category: int) -> str:
        name, kind = self.categories[category]
        return f"C({name})" if kind is Kind.LEVEL else name

    def variable_name(self, variable: int) -> str:
        node = self.variables[variable]
        if isinstance(node, Name):
            return node.name
        return f"I({node.text})" if isinstance(node, Chain | Negative) else node.text

    def names(self, features: Sequence[Feature]) -> list[str]:
        """Distinct names. A column called "Intercept" or "x^2" gets backticks where it would clash."""
        plain = [self.feature_name(feature) for feature in features]
        if len(set(plain)) == len(plain):
            return plain
        uses = Counter(plain)
        columns = {
            self.variable_name(i): Feature(((i, 1),))
            for i, x in enumerate(self.variables)
            if isinstance(x, Name)
        }
        return [
            f"`{x}`" if uses[x] > 1 and columns.get(x) == f else x
            for x, f in zip(plain, features, strict=True)
        ]

    def feature_name(self, feature: Feature) -> str:
        factors = []
        for variable, power in feature.powers:
            name = self.variable_name(variable)
            if power > 1 and not isinstance(self.variables[variable], Name | Chain | Negative):
                name = enclosed(self.variables[variable])
            factors.append(name if power == 1 else f"{name}^{power}")
        factors += [f"{self.category_name(category)}[{level}]" for category, level in feature.cell]
        return ":".join(factors) if factors else "Intercept"


def cells(choices: Sequence[Sequence[tuple[int, str]]]) -> list[Cell]:
    """Every combination of levels, the first category varying fastest, as in R."""
    return [cell[::-1] for cell in product(*reversed(choices))]


def bind(
    sides: tuple[Expression, Expression],
    source: Source,
    *,
    degree: int,
    intercept: bool,
    weights: str | None,
    by: Sequence[str] = (),
) -> tuple[Design, list[str]]:
    """The design of a formula on a table, and notes on how its columns were taken."""
    notes: list[str] = []
    kind = cache(source.kind)

    def number(node: Name) -> Expression:
        if node.name == "pi" and "pi" not in source.names:
            return Number(math.pi)
        return Name(source.find(node.name))

    @cache
    def others() -> list[Name]:
        if len(source.names) > MAX_WRITTEN_TERMS:  # before any of them is read
            raise LimitError(
                f"The table has {len(source.names):,} columns; the limit for a formula is {MAX_WRITTEN_TERMS:,}. Name "
                "fewer, or give a matrix and the values of y."
            )
        taken = {*names(target), weights, *by}
        mentioned = {
            column.name
            for column in map(number, map(Name, names(sides[1])))
            if isinstance(column, Name)
        }
        found = []
        for name in source.names:
            if name in taken:
                continue
            if not source.identifies_rows(name):
                found.append(Name(source.find(name)))
            elif name not in mentioned:
                notes.append(f"Left out column {quoted(name)}, which only identifies rows.")
        return found

    target = arithmetic(sides[0], number)
    weights = None if weights is None else source.find(weights)
    by = list(dict.fromkeys(map(source.find, by)))
    expander = Expander(
        lambda node: Name(source.find(node.name)), lambda node: arithmetic(node, number), others, {}
    )
    products = expander.terms(sides[1], intercept)
    categories = [
        _category(factor, kind(factor.name) if isinstance(factor, Name) else None)
        for factor in expander.factors
    ]
    if degree > 1:
        if all(categories[factor] for term in products for factor, _ in term):
            raise UsageError(
                f"Degree {degree} needs a column of numbers among the terms, and there is none."
            )
        products = with_powers(products, degree, lambda factor: not categories[factor])
    if not products:
        raise FormulaError("The model has no terms, and no intercept. Name a column after the ~.")
    if not names(target):
        raise FormulaError(
            f"The target {quoted(target.text)} uses no column. Put `backticks` around a column's name."
        )
    if ((expander.factors.get(target), 1),) in products:
        raise FormulaError(f"{quoted(target.text)} is the target, so it cannot be a term too.")

    factors = list(expander.factors)
    used = sorted({factor for term in products for factor, _ in term})
    variable_of = {
        factor: i for i, factor in enumerate(factor for factor in used if not categories[factor])
    }
    category_of = {
        factor: i for i, factor in enumerate(factor for factor in used if categories[factor])
    }
    terms = []
    for term in products:
        powers = tuple(
            [(variable_of[factor], power) for factor, power in term if factor in variable_of]
        )
        check_degree(sum([power for _, power in powers]))
        if len(term) == 1 and not powers and term[0][1] > 1:
            raise FormulaError(
                f"{quoted(factors[term[0][0]].text)} is a category, so it has no powers."
            )
        terms.append(
            Term(
                powers, tuple([category_of[factor] for factor, _ in term if factor in category_of])
            )
        )
    variables = (*(factors[factor] for factor in variable_of), target)
    read = names(*variables) + ([] if weights is None else [weights])
    # Text that arithmetic needs as a number is read as one, so that the reader reports its first bad cell.
    numbers = {name: Kind.DATE if kind(name) is Kind.DATE else Kind.NUMBER for name in read}
    chosen = tuple(column for factor in category_of if (column := categories[factor]))
    inputs = {*names(*variables[:-1]), *(name for name, _ in chosen), *by}
    order = tuple([name for name in source.names if name in inputs])
    kinds = {name: Kind.TEXT if kind(name) is Kind.TEXT else Kind.LEVEL for name in by} | dict(
        chosen
    )
    groups = tuple(Column(name, kinds[name]) for name in by)
    design = Design(
        variables=variables,
        categories=chosen,
        terms=tuple(dict.fromkeys(terms)),
        weights=weights,
        numbers=numbers,
        input_order=order,
        na=source.na,
        by=groups,
    )
    return design, [*notes, *_boolean_notes(design, sides[1], source)]


def _boolean_notes(design: Design, written: Expression, source: Source) -> Iterator[str]:
    """Say where a boolean gives another model than in R, which takes it as a category.

    The two agree unless a term with the boolean lacks its margin, the same term without it.
    """
    categories_by_powers: dict[Powers, list[set[int]]] = {}
    for powers, categories in design.terms:
        categories_by_powers.setdefault(powers, []).append(set(categories))
    lacking: dict[Expression, None] = {}
    for powers, categories in design.terms:
        for variable, _ in powers:
            margin = tuple(pair for pair in powers if pair[0] != variable)
            candidates = categories_by_powers.get(margin, ())
            if not any(other.issuperset(categories) for other in candidates):
                lacking[design.variables[variable]] = None
    if not lacking:
        return
    bare = list(_bare_factors(written))
    mentioned = {source.find(node.name) for node in bare if isinstance(node, Name)}
    dotted = Dot() in bare
    for node in lacking:
        if not isinstance(node, Name) or not (dotted or node.name in mentioned):
            continue
        if holds_booleans(source, node.name):
            yield (
                f"{quoted(node.name)} counts as 1 and 0, so a term with it is 0 where it is false. "
                f"To fit a coefficient for false too, as R does, write C({printable(node.text)})."
            )


def _bare_factors(node: Expression) -> Iterator[Expression]:
    """The operands of a formula's operators. What stands inside a function is a number in R too."""
    if isinstance(node, Chain):
        for operand in operands(node):
            yield from _bare_factors(operand)
    else:
        yield node


def _category(factor: Expression, kind: Kind | None) -> Column | None:
    match factor:
        case Call("C", (Name(name),)):
            return Column(name, Kind.LEVEL)
        case Name(name) if kind is Kind.TEXT:
            return Column(name, Kind.TEXT)
    return None
