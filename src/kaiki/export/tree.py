"""A fit as arithmetic on a row's cells, in the centred form that predicts.

SQL, Excel and Python are all written from this one description.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np

from kaiki.data.memory import column_names
from kaiki.errors import LimitError
from kaiki.export.inputs import Category, Input, Key
from kaiki.export.leaves import LeafReader, inputs_of, leaves
from kaiki.export.splines import collect_pieces
from kaiki.formula.design import Cell, Powers
from kaiki.formula.expression import Call, Chain, Expression, Name, Number, Power, names
from kaiki.model.fit import Fit
from kaiki.model.inverse import Inverse
from kaiki.model.scale import Scale
from kaiki.numerics.arrays import Floats
from kaiki.solve.aliasing.estimability import Condition
from kaiki.view.equation import Part, centred_parts, target_scale

# How far shortening numbers may move a prediction, as a share of the target's spread.
_TOLERANCE = 1e-12
ROUNDING = 1e-11  # relative; some destinations compute a function only to 2e-12
_LEAST_SPREAD_FOR_EXP = 1e-3  # from here up, the rounding of exp(v) is within the tolerance
# The signatures of absorbed levels add up to 0 where they are linked, and otherwise to about 1.
_SAME_SIGNATURE = 1e-4
_SIGNATURE_DECIMALS = 7
_MOST_CONSTRAINT_PARTS = 100_000  # each is about as long as a term, and terms have this limit too

Factors: TypeAlias = tuple[Expression, ...]
_Positions: TypeAlias = tuple[int, ...]  # of some categories, among all those of the design


@dataclass(frozen=True)
class Addend:
    """Some factors, times a coefficient that is looked up by the levels of some categories."""

    factors: Factors
    categories: tuple[Input, ...]
    coefficients: Mapping[tuple[Key, ...], float]  # for just the combinations that the fit saw
    slack: float  # how far a coefficient may be rounded
    sparse: bool = False  # whether the coefficients leave out combinations for which they are 0


@dataclass(frozen=True)
class Constraint:
    """A dependence between the terms, which a row must share for the model to estimate it.

    It holds if |sum(parts)| <= tolerance + ROUNDING * sum(|parts|).
    """

    parts: tuple[Addend, ...]
    tolerance: float


@dataclass(frozen=True)
class Tree:
    """The prediction is the sum of the addends.

    There is none if a cell is missing, a look-up finds nothing, or a constraint does not hold.
    """

    target: str
    columns: tuple[str, ...]  # in the order of the fitted table
    required: tuple[Name, ...]  # the leaves in the factors, and others that must have a value
    categories: tuple[Input, ...]
    addends: tuple[Addend, ...]
    headings: Mapping[str, str]  # where a typed table's own name for a column has stray spaces
    constraints: tuple[Constraint, ...]
    inverse: Inverse | None  # from the sum to the original scale, if that is wanted

    @property
    def inputs(self) -> list[Input]:
        """All that is read."""
        return list(dict.fromkeys([*inputs_of(*self.required), *self.categories]))


def build_tree(fit: Fit, scale: Scale) -> Tree:
    design = fit.design
    reader = LeafReader(fit)
    all_levels = fit.solution.basis.layout.levels
    categories = list(map(reader.category, design.categories, all_levels))
    absorbed = []
    if fit.absorbed is not None:
        absorbed = list(map(reader.category, design.absorbed, map(tuple, fit.absorbed.levels)))

    inverse = _simplify(scale.steps_of(fit), fit)
    further = [] if inverse is None else inverse.others  # such as area, for log(price/area)
    matrix = column_names(design.matrix_width)
    numbers = [*design.variables[:-1], *map(Name, matrix), *further]
    columns = [*design.input_order, *matrix, *design.table_columns(names(*further))]
    addends = [*_build_addends(fit, categories), *_look_up_effects(fit, absorbed)]
    constraints = [*_build_constraints(fit, categories, absorbed), *_link_levels(fit, absorbed)]
    return Tree(
        target=fit.results.target if inverse is None else inverse.column.name,
        columns=tuple(dict.fromkeys(columns)),
        required=tuple(leaves(*map(reader.expand, leaves(*numbers)))),
        categories=tuple(dict.fromkeys(category.column for category in categories + absorbed)),
        addends=_expand_factors(addends, reader),
        headings={
            name: conventions["heading"]
            for name, conventions in fit.conventions.items()
            if "heading" in conventions
        },
        constraints=tuple(
            replace(constraint, parts=_expand_factors(constraint.parts, reader))
            for constraint in constraints
        ),
        inverse=inverse and inverse.replace({node: reader.expand(node) for node in further}),
    )


def _expand_factors(addends: Sequence[Addend], reader: LeafReader) -> tuple[Addend, ...]:
    return tuple(
        replace(addend, factors=tuple(map(reader.expand, addend.factors))) for addend in addends
    )


def _look_up_effects(fit: Fit, absorbed: Sequence[Category]) -> list[Addend]:
    if fit.absorbed is None:
        return []
    return _look_up_levels(absorbed, fit.absorbed.effects, slack=_TOLERANCE * target_scale(fit))


def _link_levels(fit: Fit, absorbed: Sequence[Category]) -> list[Constraint]:
    """Test that the fitted rows link a row's absorbed levels, unless they link all."""
    small = None if fit.absorbed is None else fit.absorbed.projection.small
    if small is None or sum(map(np.ptp, small.signatures)) < _SAME_SIGNATURE:
        return []
    rounded = [values.round(_SIGNATURE_DECIMALS) for values in small.signatures]
    parts = _look_up_levels(absorbed, rounded, slack=_SAME_SIGNATURE / 100)
    return [Constraint(tuple(parts), tolerance=_SAME_SIGNATURE)]


def _look_up_levels(
    absorbed: Sequence[Category], tables: Sequence[Floats], *, slack: float
) -> list[Addend]:
    """Each table has a value for each level of one absorbed category."""
    addends = []
    for (column, keys), values in zip(absorbed, tables, strict=True):
        by_level = zip(keys.values(), values.tolist(), strict=True)
        coefficients = sorted(((key,), value) for own, value in by_level for key in own)
        addends.append(Addend((), (column,), dict(coefficients), slack))
    return addends


def _simplify(inverse: Inverse | None, fit: Fit) -> Inverse | None:
    """Write expm1(v) as exp(v) - 1 where that loses nothing, since expm1 repeats the whole sum."""
    if inverse is None or target_scale(fit) < _LEAST_SPREAD_FOR_EXP:
        return inverse
    steps = []
    for step in inverse.steps:
        match step.expression:
            case Call("expm1", arguments):
                plain = Chain(Call("exp", arguments), (("-", Number(1)),))
                steps.append(step._replace(expression=plain))
            case _:
                steps.append(step)
    return replace(inverse, steps=tuple(steps))


def _build_addends(fit: Fit, categories: Sequence[Category]) -> Iterator[Addend]:
    tolerance = _TOLERANCE * target_scale(fit)
    groups = _group_parts(fit)
    seen = {positions: _seen_cells(fit, positions) for _, positions in groups}
    for (factors, positions), parts in groups.items():
        values = {part.cell: part.value for part in parts}
        coefficients = {
            keys: values.get(cell, 0.0)
            for cell in seen[positions]
            for keys in _keys_of(cell, categories)
        }
        size = parts[0].size if parts else 0.0
        yield Addend(
            factors=factors,
            categories=tuple(categories[position].column for position in positions),
            coefficients=coefficients,
            slack=tolerance / size if size else 0.0,
        )


def _group_parts(fit: Fit) -> dict[tuple[Factors, _Positions], list[Part]]:
    """Group the nonzero parts that differ only in their levels. Each group is one look-up."""
    groups: dict[tuple[Factors, _Positions], list[Part]] = {}
    for part in collect_pieces(centred_parts(fit, _TOLERANCE)):
        if part.value:
            groups.setdefault((part.factors, _positions_of(part.cell)), []).append(part)

    # A category with no coefficient left must still tell known levels from unknown ones.
    in_terms = {term.categories for term in fit.design.terms if term.categories}
    in_groups = {positions for _, positions in groups}
    for positions in sorted(in_terms - in_groups):
        groups[(), positions] = []
    return groups


def _positions_of(cell: Cell) -> _Positions:
    return tuple(position for position, _ in cell)


def _keys_of(cell: Cell, categories: Sequence[Category]) -> Iterator[tuple[Key, ...]]:
    """Yield each way in which a row can spell a combination of levels."""
    return product(*(categories[position].keys[level] for position, level in cell))


def _seen_cells(fit: Fit, positions: _Positions) -> list[Cell]:
    """Return the combinations of some categories' levels that the fit had rows for."""
    layout = fit.solution.basis.layout
    combinations = product(*(layout.levels[position] for position in positions))
    cells = [tuple(zip(positions, levels, strict=True)) for levels in combinations]
    if len(positions) < 2:
        return cells
    filled = {feature.cell for feature, index in layout.index.items() if fit.summary.filled[index]}
    return [cell for cell in cells if cell in filled]


def _build_constraints(
    fit: Fit, categories: Sequence[Category], absorbed: Sequence[Category]
) -> list[Constraint]:
    null_space = fit.equations[0].null_space
    if not null_space:
        return []
    conditions = [
        (number, condition)
        for number, condition in enumerate(null_space.conditions())
        if condition.features
    ]
    level_count = sum(len(category.keys) for category in absorbed)
    if sum(len(own.features) + level_count for _, own in conditions) > _MOST_CONSTRAINT_PARTS:
        raise LimitError(
            f"Other terms determine {len(conditions):,} of the model's terms. That is too many "
            "for an export to tell which rows it can estimate. "
            "Fit fewer terms, or use a ridge penalty."
        )
    constraints = []
    for number, condition in conditions:
        own = _build_constraint(fit, condition, categories)
        offsets = [-values[:, number] for values in null_space.level_offsets]
        of_levels = _look_up_levels(absorbed, offsets, slack=0.0)
        constraints.append(replace(own, parts=(*own.parts, *of_levels)))
    return constraints


def _build_constraint(fit: Fit, condition: Condition, categories: Sequence[Category]) -> Constraint:
    """Features that differ only in their levels share one look-up.

    A part that is only rounding beside the largest is left out, and the tolerance takes it up.
    """
    terms = list(zip(condition.features, condition.coefficients, strict=True))
    sizes = [
        abs(value) * _largest_value(fit, feature.powers, condition.centre)
        for feature, value in terms
    ]
    negligible = ROUNDING * max(sizes)
    tolerance = condition.tolerance
    lookups: dict[tuple[Powers, _Positions], dict[tuple[Key, ...], float]] = {}
    for (feature, value), size in zip(terms, sizes, strict=True):
        if 0 < size < negligible:  # a feature that was 0 in every fitted row need not be in others
            tolerance += size
            continue
        coefficients = lookups.setdefault((feature.powers, _positions_of(feature.cell)), {})
        coefficients.update(dict.fromkeys(_keys_of(feature.cell, categories), value))

    parts = tuple(
        Addend(
            factors=_centred_factors(fit, powers, condition.centre),
            categories=tuple(categories[position].column for position in positions),
            coefficients=coefficients,
            slack=0.0,
            sparse=True,
        )
        for (powers, positions), coefficients in lookups.items()
    )
    return Constraint(parts, tolerance=float(f"{tolerance:.2g}"))


def _largest_value(fit: Fit, powers: Powers, centre: Sequence[float]) -> float:
    """The largest size of a centred feature, within the ranges of the fitted rows."""
    size = 1.0
    for variable, power in powers:
        above = fit.summary.stats.high[0, variable] - centre[variable]
        below = centre[variable] - fit.summary.stats.low[0, variable]
        size *= float(max(above, below)) ** power
    return size


def _centred_factors(fit: Fit, powers: Powers, centre: Sequence[float]) -> Factors:
    """Return (variable - centre)^power for each variable of a feature."""
    factors = []
    for variable, power in powers:
        base = fit.design.variables[variable]
        if centre[variable]:
            base = Chain(base, (("-", Number(centre[variable])),))
        factors.append(base if power == 1 else Power(base, Number(power)))
    return tuple(factors)
