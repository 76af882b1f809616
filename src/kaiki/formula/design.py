"""A formula bound to a table: which columns it reads, and which terms it makes of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

from kaiki.data import Column, Kind, Source
from kaiki.data.memory import column_names
from kaiki.errors import FormulaError, UsageError, quoted
from kaiki.formula.booleans import note_booleans
from kaiki.formula.expression import Call, Chain, Expression, Name, Negative, enclosed, names
from kaiki.formula.scope import Scope
from kaiki.formula.terms import Expander, Product, add_powers, check_degree

# A variable is a position in `Design.variables`, and a category one in `Design.categories`.

# A monomial: (variable, power) pairs, in order of variable. The constant 1 has none.
Powers: TypeAlias = tuple[tuple[int, int], ...]
# A combination of levels: (category, level) pairs, in order of category.
Cell: TypeAlias = tuple[tuple[int, str], ...]
# The levels of each category, in order.
Levels: TypeAlias = Sequence[Sequence[str]]


class Term(NamedTuple):
    """A monomial, fitted separately for each combination of levels of some categories."""

    powers: Powers
    categories: tuple[int, ...] = ()


class Feature(NamedTuple):
    """One column of the design matrix: a monomial on the rows of one cell, and 0 elsewhere."""

    powers: Powers
    cell: Cell = ()


INTERCEPT = Term(())


@dataclass(frozen=True)
class Design:
    """What a model computes from a row.

    In "y ~ log(x)*g", the variables are log(x) and y, and g is a category. The terms are 1, log(x),
    g and log(x):g. Once the levels of g are known, each term gives its features.
    """

    variables: tuple[Expression, ...]  # the numbers that terms are made of, and last the target
    categories: tuple[Column, ...]
    terms: tuple[Term, ...]
    weights: str | None
    numbers: Mapping[str, Kind]  # the columns that the variables and weights read
    input_order: tuple[str, ...]  # the columns that predicting reads, as the table had them
    na: tuple[str, ...]  # the user's marks for a missing value
    by: tuple[Column, ...] = ()  # the columns that put each row in a group
    # Further terms: all the columns of a matrix, which are too many to describe one by one.
    matrix_width: int = 0

    @property
    def intercept(self) -> bool:
        return INTERCEPT in self.terms[:1]

    @property
    def target(self) -> Feature:
        last_variable = len(self.variables) - 1
        return Feature(((last_variable, 1),))

    @cached_property
    def tracked(self) -> tuple[Expression, ...]:
        """The variables, then the columns that appear only inside them.

        Each must be finite on the rows of a fit, and the fit records its range.
        """
        computed = [node for node in self.variables if not isinstance(node, Name)]
        inside = [Name(name) for name in names(*computed)]
        return (*self.variables, *[node for node in inside if node not in self.variables])

    @cached_property
    def columns(self) -> list[Column]:
        """What fitting reads."""
        numbers = [Column(name, kind) for name, kind in self.numbers.items()]
        return [*numbers, *dict.fromkeys(self.categories + self.by)]

    @cached_property
    def inputs(self) -> list[Column]:
        """What predicting reads."""
        if self.matrix_width:
            return [Column(name, Kind.NUMBER) for name in column_names(self.matrix_width)]
        numbers = [Column(name, self.numbers[name]) for name in names(*self.variables[:-1])]
        return [*numbers, *dict.fromkeys(self.categories + self.by)]

    def features(self, levels: Levels) -> list[Feature]:
        """Return one feature for each coefficient, by R's treatment coding.

        A category drops its first level where the model already spans the term's *margin*: the
        same term without that category.
        """
        spanned = set(self.terms)
        features = []
        for powers, categories in self.terms:
            if not categories:
                features.append(Feature(powers))
                continue
            choices = []
            for category in categories:
                margin = Term(powers, tuple(other for other in categories if other != category))
                kept = levels[category][1:] if margin in spanned else levels[category]
                choices.append([(category, level) for level in kept])
            if len(categories) == 1:
                spanned.add(Term(powers))  # the features of all its levels add up to this
            features += [Feature(powers, cell) for cell in cells(choices)]
        return features

    def category_name(self, category: int) -> str:
        name, kind = self.categories[category]
        return f"C({name})" if kind is Kind.LEVEL else name

    @cached_property
    def _category_names(self) -> list[str]:
        return list(map(self.category_name, range(len(self.categories))))

    def variable_name(self, variable: int) -> str:
        node = self.variables[variable]
        if isinstance(node, Name):
            return node.name
        return f"I({node.text})" if isinstance(node, Chain | Negative) else node.text

    def feature_name(self, feature: Feature) -> str:
        factors = []
        for variable, power in feature.powers:
            factors.append(self._power_name(variable, power))
        for category, level in feature.cell:
            factors.append(f"{self._category_names[category]}[{level}]")
        return ":".join(factors) if factors else "Intercept"

    def names(self, features: Sequence[Feature]) -> list[str]:
        """Return distinct names. A column called "Intercept" or "x^2" may need backticks."""
        plain_names = [self.feature_name(feature) for feature in features]
        if len(set(plain_names)) == len(plain_names):
            return plain_names
        uses = Counter(plain_names)
        feature_of_column = {
            node.name: Feature(((variable, 1),))
            for variable, node in enumerate(self.variables)
            if isinstance(node, Name)
        }
        distinct = []
        for name, feature in zip(plain_names, features, strict=True):
            is_column = feature_of_column.get(name) == feature
            distinct.append(f"`{name}`" if is_column and uses[name] > 1 else name)
        return distinct

    def _power_name(self, variable: int, power: int) -> str:
        if power == 1:
            return self.variable_name(variable)
        node = self.variables[variable]
        if isinstance(node, Name | Chain | Negative):  # a name or I(...) needs no brackets
            return f"{self.variable_name(variable)}^{power}"
        return f"{enclosed(node)}^{power}"


def cells(choices: Sequence[Sequence[tuple[int, str]]]) -> list[Cell]:
    """Return every combination of levels, the first category varying fastest, as in R."""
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
    """Return the design of a parsed formula on a table, and notes on how its columns were taken."""
    _, right_side = sides
    scope = Scope(source, sides, weights=weights, by=by)
    expander = Expander(scope)
    products = expander.expand(right_side, intercept=intercept)
    category_columns = _find_categories(expander.factors, scope)
    if degree > 1:
        _require_a_variable(products, category_columns, degree)
        products = add_powers(products, degree, category_columns)
    _check_sides(scope.target, products, expander)

    predictors, categories, terms = _make_terms(products, expander.factors, category_columns)
    variables = (*predictors, scope.target)
    inputs = {*names(*predictors), *[column.name for column in categories], *scope.by}
    design = Design(
        variables=variables,
        categories=tuple(categories),
        terms=tuple(terms),
        weights=scope.weights,
        numbers=_number_columns(variables, scope),
        input_order=tuple([name for name in source.names if name in inputs]),
        na=source.na,
        by=_group_columns(categories, scope),
    )
    return design, scope.notes + note_booleans(terms, variables, right_side, source)


def _find_categories(factors: Sequence[Expression], scope: Scope) -> dict[int, Column]:
    """Return the column of each factor that is a category: a column of text, or one in C()."""
    columns = {}
    for factor, node in enumerate(factors):
        match node:
            case Name():
                if scope.kind(node.name) is Kind.TEXT:
                    columns[factor] = Column(node.name, Kind.TEXT)
            case Call("C", (Name(name),)):
                columns[factor] = Column(name, Kind.LEVEL)
    return columns


def _require_a_variable(
    products: Sequence[Product], category_columns: Mapping[int, Column], degree: int
) -> None:
    if all(factor in category_columns for term in products for factor, _ in term):
        raise UsageError(
            f"Degree {degree} needs a column of numbers among the terms, and there is none."
        )


def _check_sides(target: Expression, products: Sequence[Product], expander: Expander) -> None:
    if not products:
        raise FormulaError("The model has no terms, and no intercept. Name a column after the ~.")
    if not names(target):
        raise FormulaError(
            f"The target {quoted(target.text)} uses no column. "
            "Put `backticks` around a column's name."
        )
    if expander.is_term(target, products):
        raise FormulaError(f"{quoted(target.text)} is the target, so it cannot be a term too.")


def _make_terms(
    products: Sequence[Product],
    factors: Sequence[Expression],
    category_columns: Mapping[int, Column],
) -> tuple[list[Expression], list[Column], list[Term]]:
    """Sort the factors in use into variables and categories, and write the terms with those."""
    variables: list[Expression] = []
    categories: list[Column] = []
    position_of = {}  # of each factor, in one of those two lists
    for factor in sorted({factor for term in products for factor, _ in term}):
        if factor in category_columns:
            position_of[factor] = len(categories)
            categories.append(category_columns[factor])
        else:
            position_of[factor] = len(variables)
            variables.append(factors[factor])

    terms: dict[Term, None] = {}
    for term in products:
        powers = []
        own_categories = []
        degree = 0
        for factor, power in term:
            if factor not in category_columns:
                powers.append((position_of[factor], power))
                degree += power
            elif power > 1 and len(term) == 1:
                name = quoted(factors[factor].text)
                raise FormulaError(f"{name} is a category, so it has no powers.")
            else:
                own_categories.append(position_of[factor])
        check_degree(degree)
        terms[Term(tuple(powers), tuple(own_categories))] = None
    return variables, categories, list(terms)


def _number_columns(variables: Sequence[Expression], scope: Scope) -> dict[str, Kind]:
    """Return how to read each column that the variables and the weights use.

    Text is read as numbers too, so that the reader reports its first bad cell.
    """
    used = names(*variables)
    if scope.weights is not None:
        used.append(scope.weights)
    return {name: Kind.DATE if scope.kind(name) is Kind.DATE else Kind.NUMBER for name in used}


def _group_columns(categories: Sequence[Column], scope: Scope) -> tuple[Column, ...]:
    """Return how to read the columns that give the groups. One that is a category is read as it."""
    kind_of_category = dict(categories)
    columns = []
    for name in scope.by:
        kind = Kind.TEXT if scope.kind(name) is Kind.TEXT else Kind.LEVEL
        columns.append(Column(name, kind_of_category.get(name, kind)))
    return tuple(columns)
