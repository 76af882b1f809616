"""From a parsed formula and a table to a `Design`."""

from collections.abc import Collection, Mapping, Sequence

from kaiki.data import Column, Kind, Source
from kaiki.errors import FormulaError, UsageError, quoted
from kaiki.formula import calendar
from kaiki.formula.booleans import note_booleans
from kaiki.formula.design import Design, Term, trace_columns
from kaiki.formula.expression import Call, Expression, is_condition, names
from kaiki.formula.levels import find_declared_order
from kaiki.formula.scope import Scope
from kaiki.formula.splines import is_spline_call
from kaiki.formula.terms import Expander, Product, add_powers, check_degree


def bind(
    sides: tuple[Expression, Expression],
    source: Source,
    *,
    degree: int,
    intercept: bool,
    weights: str | None,
    where: Expression | None = None,
    by: Sequence[str] = (),
    clusters: Sequence[str] = (),
) -> tuple[Design, list[str]]:
    """Return the design of a parsed formula on a table, and notes on how its columns were taken."""
    scope = Scope(source, sides, weights=weights, where=where, by=by, clusters=clusters)
    right_side = scope.terms
    expander = Expander(scope)
    products = expander.expand(right_side, intercept=intercept)
    category_columns = _find_categories(expander)
    if degree > 1:
        without_powers = {
            factor
            for factor, node in enumerate(expander.factors)
            if factor in category_columns or is_spline_call(node) or is_condition(node)
        }
        _require_a_variable(products, without_powers, degree)
        products = add_powers(products, degree, without_powers)
    _check_sides(scope.target, products, expander)

    predictors, categories, terms = _make_terms(products, expander.factors, category_columns)
    variables = (*predictors, scope.target)
    labels = [*[column.name for column in categories], *scope.by, *scope.absorbed]
    columns = labels if scope.weights is None else [*labels, scope.weights]
    derived, raw = scope.trace(variables, columns, scope.where)
    inputs = set(trace_columns([*names(*predictors), *labels], derived))
    design = Design(
        variables=variables,
        categories=tuple(categories),
        terms=tuple(terms),
        weights=scope.weights,
        numbers=_number_columns(variables, scope),
        input_order=tuple([name for name in source.names if name in inputs]),
        na=source.na,
        by=_label_columns(scope.by, categories, scope),
        absorbed=_label_columns(scope.absorbed, categories, scope),
        clusters=_label_columns(scope.clusters, categories, scope),
        where=scope.where,
        derived=derived,
        raw=raw,
        orders=_find_orders(categories, derived, source),
        references={
            name: expander.references[name] for name, _ in categories if name in expander.references
        },
    )
    return design, scope.notes + note_booleans(terms, variables, right_side, source)


def _find_categories(expander: Expander) -> dict[int, Column]:
    """Return the column of each factor that is a category."""
    columns = map(expander.category_of, range(len(expander.factors)))
    return {factor: column for factor, column in enumerate(columns) if column is not None}


def _find_orders(
    categories: Sequence[Column], derived: Mapping[str, Expression], source: Source
) -> dict[str, tuple[str, ...]]:
    """Return each order of levels that the calendar or a column's type gives."""
    orders = {}
    for name, kind in categories:
        definition = derived.get(name)
        if isinstance(definition, Call):
            levels = calendar.LEVELS.get(definition.function, ())
        else:
            levels = find_declared_order(source.declared_levels(name), kind)
        if levels:
            orders[name] = levels
    return orders


def _require_a_variable(
    products: Sequence[Product], without_powers: Collection[int], degree: int
) -> None:
    if all(factor in without_powers for term in products for factor, _ in term):
        raise UsageError(
            f"Degree {degree} needs a column of numbers among the terms, and there is none. "
            "Categories, conditions and splines get no powers."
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


def _label_columns(
    wanted: Sequence[str], categories: Sequence[Column], scope: Scope
) -> tuple[Column, ...]:
    """Return how to read some columns as labels. One that is a category is read as it."""
    kind_of_category = dict(categories)
    columns = []
    for name in wanted:
        kind = Kind.TEXT if scope.kind(name) is Kind.TEXT else Kind.LEVEL
        columns.append(Column(name, kind_of_category.get(name, kind)))
    return tuple(columns)
