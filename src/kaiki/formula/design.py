"""A formula bound to a table: which columns it reads, and which terms it makes of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

from kaiki.data import Column, Kind
from kaiki.data.memory import column_names
from kaiki.formula.expression import Call, Derived, Expression, Name, Power, Spline, enclosed, names
from kaiki.formula.levels import require_baseline, sort_levels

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
    absorbed: tuple[Column, ...] = ()  # the categories after the bar, which get no terms
    clusters: tuple[Column, ...] = ()  # the columns within whose levels errors may be correlated
    where: Expression | None = None  # the condition that a row meets if it is to be fitted
    # Any column that is named above may be derived, as month(d) is. This has the definitions.
    derived: Mapping[str, Expression] = field(default_factory=dict)
    # What the table's own columns hold, for those that the definitions and the condition read.
    raw: Mapping[str, Kind] = field(default_factory=dict)
    # By column: the levels that come first, in order, and the baseline if the formula names one.
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.terms)

    @cached_property
    def intercept(self) -> bool:
        return INTERCEPT in self.terms[:1]

    @cached_property
    def target(self) -> Feature:
        last_variable = len(self.variables) - 1
        return Feature(((last_variable, 1),))

    @property
    def where_cause(self) -> str:
        """What the rows that fail `where` are counted under, beside the columns that rows lack."""
        return "" if self.where is None else f"where {self.where.text}"

    @cached_property
    def tracked(self) -> tuple[Expression, ...]:
        """The variables, then the columns that appear only inside them.

        Each must be finite on the rows of a fit, and the fit records its range.
        """
        computed = [node for node in self.variables if not isinstance(node, Name)]
        inside = [Name(name) for name in names(*computed)]
        return (*self.variables, *[node for node in inside if node not in self.variables])

    @cached_property
    def labels(self) -> list[Column]:
        """The columns that fitting reads as labels. A row that lacks one is dropped."""
        return list(dict.fromkeys(self.categories + self.by + self.absorbed + self.clusters))

    @cached_property
    def columns(self) -> list[Column]:
        """What fitting reads."""
        numbers = [Column(name, kind) for name, kind in self.numbers.items()]
        return [*numbers, *self.labels]

    @cached_property
    def inputs(self) -> list[Column]:
        """What predicting reads."""
        if self.matrix_width:
            return [Column(name, Kind.NUMBER) for name in column_names(self.matrix_width)]
        numbers = [Column(name, self.numbers[name]) for name in names(*self.variables[:-1])]
        return [*numbers, *dict.fromkeys(self.categories + self.by + self.absorbed)]

    def table_columns(self, columns: Iterable[str]) -> list[str]:
        """Return the table's own columns that some columns are, or are derived from."""
        return trace_columns(columns, self.derived)

    def number_kind(self, name: str) -> Kind:
        """Return how to read a column that a definition or the condition does arithmetic on."""
        return Kind.DATE if self.raw.get(name) is Kind.DATE else Kind.NUMBER

    def order_levels(self, column: Column, levels: Iterable[str]) -> tuple[str, ...]:
        """Return a category's levels in order. The first is the baseline."""
        first = self.orders.get(column.name, ())
        if reference := self.references.get(column.name):
            first = tuple(dict.fromkeys([reference, *first]))
        return sort_levels(levels, column.kind, first)

    def require_references(self, levels: Levels) -> None:
        """Refuse a baseline that the formula names, and that no row has."""
        for (name, _), found in zip(self.categories, levels, strict=True):
            if name in self.references:
                require_baseline(name, self.references[name], found)

    def baselines(self, levels: Levels) -> dict[str, str]:
        """Return, by column, the level that has no coefficient. The others are set against it."""
        if not self.categories:
            return {}
        with_baseline = {i for _, without in self._code_terms() for i in without}
        return {
            column.name: levels[i][0]
            for i, column in enumerate(self.categories)
            if i in with_baseline and len(levels[i]) > 1
        }

    def features(self, levels: Levels) -> list[Feature]:
        """Return one feature for each coefficient, by R's treatment coding."""
        features = []
        for (powers, categories), without_first in self._code_terms():
            if not categories:
                features.append(Feature(powers))
                continue
            choices = []
            for category in categories:
                kept = levels[category][1:] if category in without_first else levels[category]
                choices.append([(category, level) for level in kept])
            features += [Feature(powers, cell) for cell in cells(choices)]
        return features

    def _code_terms(self) -> Iterator[tuple[Term, list[int]]]:
        """Yield each term, with those of its categories that drop their first level.

        A category does so where the model already spans the term's *margin*: the same term without
        that category.
        """
        spanned = set(self.terms)
        for term in self.terms:
            without_first = []
            for category in term.categories:
                others = tuple(other for other in term.categories if other != category)
                if Term(term.powers, others) in spanned:
                    without_first.append(category)
            if len(term.categories) == 1:
                spanned.add(Term(term.powers))  # the features of all its levels add up to this
            yield term, without_first

    def category_name(self, category: int) -> str:
        name, kind = self.categories[category]
        return f"C({name})" if kind is Kind.LEVEL else name

    @cached_property
    def _category_names(self) -> list[str]:
        return list(map(self.category_name, range(len(self.categories))))

    @cached_property
    def splines(self) -> dict[str, Spline]:
        """The first column of each spline, by the shortest names that tell them apart."""
        firsts = [node for node in self.variables if isinstance(node, Spline) and node.term == 1]
        by_argument = {f"spline({node.argument.text})": node for node in firsts}
        by_size = {f"spline({node.argument.text}, {len(node.knots) - 1})": node for node in firsts}
        distinct = (named for named in (by_argument, by_size) if len(named) == len(firsts))
        return next(distinct, {node.call: node for node in firsts})

    def spline_of(self, variable: int) -> str | None:
        """Return the name of the spline that a variable is a column of, if it is."""
        node = self.variables[variable]
        if not isinstance(node, Spline):
            return None
        first = Spline(node.argument, node.knots, term=1)
        return next((name for name, own in self.splines.items() if own == first), node.call)

    def variable_name(self, variable: int) -> str:
        node = self.variables[variable]
        if isinstance(node, Spline):
            return f"{self.spline_of(variable)}[{node.term}]"
        if isinstance(node, Derived):
            node = node.definition
        if isinstance(node, Name):
            return node.name
        return node.text if isinstance(node, Call | Power) else f"I({node.text})"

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
        if not isinstance(node, Call | Power):  # a name or I(...) needs no brackets
            return f"{self.variable_name(variable)}^{power}"
        return f"{enclosed(node)}^{power}"


def trace_columns(columns: Iterable[str], derived: Mapping[str, Expression]) -> list[str]:
    """Return the columns, with each derived one replaced by the table's own that it reads."""
    found: dict[str, None] = {}
    for name in columns:
        if name in derived:
            found |= dict.fromkeys(trace_columns(names(derived[name]), derived))
        else:
            found[name] = None
    return list(found)


def cells(choices: Sequence[Sequence[tuple[int, str]]]) -> list[Cell]:
    """Return every combination of levels, the first category varying fastest, as in R."""
    return [cell[::-1] for cell in product(*reversed(choices))]
