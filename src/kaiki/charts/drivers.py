"""A model's drivers: the columns that move its predictions, and which of them interact."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kaiki.formula.expression import Name, names
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.standardise import moments_from_sums


class Driver(NamedTuple):
    column: str
    is_category: bool
    partners: tuple[str, ...]  # the columns that share a term with it, the strongest first


def find_drivers(model: Fit) -> list[Driver]:
    """Return the columns with a coefficient that is not 0, the strongest first.

    A column's strength is the sum of the squares of its terms' standardised effects.
    """
    design = model.design
    strengths: dict[str, float] = defaultdict(float)
    shared: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    effects = standardised_effects(model).tolist()
    for (powers, cell), effect in zip(model.solution.basis.features, effects, strict=False):
        if not effect:
            continue
        columns = names(*(design.variables[variable] for variable, _ in powers))
        columns += [design.categories[category].name for category, _ in cell]
        for column in columns:
            strengths[column] += effect**2
            for other in columns:
                if other != column:
                    shared[column][other] += effect**2

    categories = {category.name for category in design.categories}
    return [
        Driver(column, column in categories, partners=tuple(_rank(shared[column])))
        for column in _rank(strengths)
    ]


def standardised_effects(model: Fit) -> Floats:
    """Return each working coefficient times its feature's standard deviation, in scaled units."""
    effects: Floats = model.solution.working[0] * feature_deviations(model)
    return effects


def feature_deviations(model: Fit) -> Floats:
    """Return the standard deviation of each working feature."""
    gram = model.summary.gram.values
    expansion = model.solution.basis.working_from_summary(gram)
    sums = expansion.apply(gram[:, :, :1])[0, :-1, 0]
    diagonal = np.arange(len(model.solution.working[0]))
    squares = expansion.sandwich(gram)[0, diagonal, diagonal]
    return moments_from_sums(sums, squares, gram[0, 0, 0]).std


def numeric_columns(model: Fit) -> list[str]:
    """Return the inputs that are read as numbers and not also as levels."""
    design = model.design
    labels = {column.name for column in design.labels}
    return [name for name in names(*design.variables[:-1]) if name not in labels]


def is_linear_in(model: Fit, column: str) -> bool:
    """Whether the terms hold this column only as it is, with no power or function of it."""
    design = model.design
    for term in design.terms:
        for variable, power in term.powers:
            node = design.variables[variable]
            if column in names(node) and not (isinstance(node, Name) and power == 1):
                return False
    return True


def levels_of(model: Fit, column: str) -> list[str]:
    """Return a category's levels, in the model's order."""
    return list(model.summary.layout.levels[_find_category(model, column)])


def baseline_of(model: Fit, column: str) -> str | None:
    """Return the level that a category's coefficients are measured from, if there is one."""
    category = _find_category(model, column)
    levels = levels_of(model, column)
    used = [pair for _, cell in model.summary.layout.terms for pair in cell]
    has_fewer_terms = used.count((category, levels[0])) < used.count((category, levels[-1]))
    return levels[0] if has_fewer_terms else None


def _find_category(model: Fit, column: str) -> int:
    return [category.name for category in model.design.categories].index(column)


def _rank(strengths: dict[str, float]) -> list[str]:
    return sorted(strengths, key=lambda name: -strengths[name])
