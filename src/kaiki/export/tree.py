"""A model as arithmetic on a row's cells, in the centred form that predicts. Every destination writes this."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Column, Kind
from kaiki.data.grammar.numbers import BOOLEANS
from kaiki.data.memory import column_names
from kaiki.data.style import RESPELLED
from kaiki.errors import LimitError, quoted
from kaiki.formula.design import Powers
from kaiki.formula.expression import Chain, Expression, Name, Number, Power, names
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.aliasing.estimability import Condition
from kaiki.view.equation import Part, centred_parts, target_scale

MILLISECONDS = 86_400_000  # in a day
TIMED = ("date", "clock", "duration")  # the types that count in days
# How far shortening numbers may move a prediction, as a share of the target's spread.
_TOLERANCE = 1e-12
ROUNDING = 1e-11  # relative; some destinations compute a function only to 2e-12
_MOST_CONSTRAINT_PARTS = 100_000  # each is about as long as a term, and terms have this limit too
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e[-+]\d\d?)?", re.A)
_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{3,})?)?|\d\d:\d\d:\d\d(\.\d{3,})?", re.A
)
_READ_AS_BOOLEAN = {"yes": "true", "t": "true", "no": "false", "f": "false"}

# A level as a cell is compared with it: as text, as a number, or as a date's whole milliseconds.
Key: TypeAlias = str | float


class Input(NamedTuple):
    """A column, and what its cells are. A flag is a number that may be held as a boolean; a clock is a time of day.

    A percent was fitted in points, as 15 for 15%.
    """

    name: str
    type: Literal["number", "percent", "flag", "date", "clock", "duration", "text"]


# A category's column, and the keys that stand for each of its levels.
_Category: TypeAlias = tuple[Input, dict[str, Sequence[Key]]]


@dataclass(frozen=True)
class Addend:
    """Some factors, times a coefficient that is looked up by the levels of some categories."""

    factors: tuple[Expression, ...]
    categories: tuple[Input, ...]
    coefficients: Mapping[
        tuple[Key, ...], float
    ]  # for every combination that the fit saw, and no other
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
    columns: tuple[str, ...]  # as the fitted table had them
    numbers: Mapping[
        str, Input
    ]  # what the names in factors stand for, and any other column that must have a value
    categories: tuple[Input, ...]
    addends: tuple[Addend, ...]
    headings: Mapping[str, str]  # where a typed table's own name for a column has stray spaces
    constraints: tuple[Constraint, ...]


def tree_of(model: Fit) -> Tree:
    design, layout = model.design, model.solution.basis.layout
    read = [
        _category(column, levels, model.conventions.get(column.name, {}))
        for column, levels in zip(design.categories, layout.levels, strict=True)
    ]
    slots: dict[tuple[tuple[Expression, ...], tuple[int, ...]], list[Part]] = {}
    for part in centred_parts(model, _TOLERANCE):
        if part.value:
            slots.setdefault(
                (part.factors, tuple([category for category, _ in part.cell])), []
            ).append(part)
    # A category with no coefficient left must still tell the levels that it knows from those that it does not.
    for used in sorted(
        {term.categories for term in design.terms} - {used for _, used in slots} - {()}
    ):
        slots[(), used] = []

    seen = {used: _seen(model, used) for _, used in slots}
    tolerance, addends = _TOLERANCE * target_scale(model), []
    for (factors, used), parts in slots.items():
        values = {tuple([level for _, level in part.cell]): part.value for part in parts}
        coefficients = {
            keys: values.get(cell, 0.0)
            for cell in seen[used]
            for keys in product(
                *(read[category][1][level] for category, level in zip(used, cell, strict=True))
            )
        }
        slack = tolerance / parts[0].size if parts and parts[0].size else 0.0
        addends.append(
            Addend(factors, tuple([read[category][0] for category in used]), coefficients, slack)
        )
    categories = tuple([column for column, _ in read])
    columns = (*design.input_order, *column_names(design.matrix_width))
    headings = {
        name: known["heading"] for name, known in model.conventions.items() if "heading" in known
    }
    return Tree(
        target=model.results.target,
        columns=columns,
        numbers=_numbers(model),
        categories=categories,
        addends=tuple(addends),
        headings=headings,
        constraints=_constraints(model, read),
    )


def _constraints(model: Fit, read: Sequence[_Category]) -> tuple[Constraint, ...]:
    null_space = model.equations[0].null_space
    conditions = [each for each in null_space.conditions() if each.features] if null_space else []
    if sum(len(each.features) for each in conditions) > _MOST_CONSTRAINT_PARTS:
        raise LimitError(
            f"Other terms determine {len(conditions):,} of the model's terms. That is too many "
            "for an export to tell which rows it can estimate. "
            "Fit fewer terms, or use a ridge penalty."
        )
    return tuple(_constraint(model, each, read) for each in conditions)


def _constraint(model: Fit, condition: Condition, read: Sequence[_Category]) -> Constraint:
    """Features that differ only in their levels share one look-up.

    A part that is only rounding beside the largest is left out, and the tolerance takes it up.
    """
    terms = list(zip(condition.features, condition.coefficients, strict=True))
    sizes = [
        abs(value) * _largest_value(model, feature.powers, condition.centre)
        for feature, value in terms
    ]
    negligible = ROUNDING * max(sizes)
    tolerance = condition.tolerance
    lookups: dict[tuple[Powers, tuple[int, ...]], dict[tuple[Key, ...], float]] = {}
    for ((powers, cell), value), size in zip(terms, sizes, strict=True):
        if 0 < size < negligible:  # a feature that was 0 in every fitted row need not be in others
            tolerance += size
            continue
        used = tuple(category for category, _ in cell)
        spellings = [read[category][1][level] for category, level in cell]
        lookups.setdefault((powers, used), {}).update(dict.fromkeys(product(*spellings), value))
    parts = []
    for (powers, used), coefficients in lookups.items():
        factors = tuple(
            _centred_power(model.design.variables[variable], condition.centre[variable], power)
            for variable, power in powers
        )
        categories = tuple(read[category][0] for category in used)
        parts.append(Addend(factors, categories, coefficients, slack=0.0, sparse=True))
    return Constraint(tuple(parts), float(f"{tolerance:.2g}"))


def _largest_value(model: Fit, powers: Powers, centre: Sequence[float]) -> float:
    """The largest size of a centred feature, within the ranges of the fitted rows."""
    size = 1.0
    for variable, power in powers:
        above = model.summary.stats.high[0, variable] - centre[variable]
        below = centre[variable] - model.summary.stats.low[0, variable]
        size *= float(max(above, below)) ** power
    return size


def _centred_power(variable: Expression, centre: float, power: int) -> Expression:
    base = Chain(variable, (("-", Number(centre)),)) if centre else variable
    return base if power == 1 else Power(base, Number(power))


def _seen(model: Fit, categories: tuple[int, ...]) -> list[tuple[str, ...]]:
    """The combinations of some categories' levels that the fit had rows for."""
    layout = model.solution.basis.layout
    cells = list(product(*(layout.levels[category] for category in categories)))
    if len(categories) < 2:
        return cells
    with_rows = {feature.cell for feature, i in layout.index.items() if model.summary.filled[i]}
    return [cell for cell in cells if tuple(zip(categories, cell, strict=True)) in with_rows]


def _numbers(model: Fit) -> dict[str, Input]:
    design, summary, block = model.design, model.summary, column_names(model.design.matrix_width)
    place = {node: i for i, node in enumerate([*design.tracked, *map(Name, block)])}

    def typed(name: str) -> Input:
        i = place[Name(name)]
        low, high = summary.stats.low[0, i], summary.stats.high[0, i]
        if design.numbers.get(name) is Kind.DATE:
            return Input(name, "clock" if low >= 0 and high < 1 else "date")
        known = model.conventions.get(name, {})
        if known.get("sign") == "%":
            return Input(name, "percent")
        if known.get("type") == "duration":
            return Input(name, "duration")
        binary = {low, high} <= {0, 1}
        if binary and not summary.is_wide and i < len(design.variables):
            # Between 0 and 1, only a column of nothing else has the variance m(1 - m).
            mean, spread = (moment[0, i] for moment in summary.moments)
            binary = bool(np.isclose(spread**2, mean * (1 - mean), rtol=1e-6, atol=1e-12))
        return Input(name, "flag" if binary else "number")

    return {name: typed(name) for name in (*names(*design.variables[:-1]), *block)}


def _category(column: Column, levels: Sequence[str], known: Mapping[str, str]) -> _Category:
    """How a category's cells are compared, and the keys that stand for each level."""
    typed = {
        key.removeprefix(RESPELLED): level
        for key, level in known.items()
        if key.startswith(RESPELLED)
    }
    months = typed and all(
        level.endswith("-01") for level in levels
    )  # as in 2024-03, which no database calls a date
    if column.kind is Kind.LEVEL and all(map(_NUMBER.fullmatch, levels)):
        if known.get("type") == "duration":
            return Input(column.name, "duration"), _timed(
                column, levels, np.array(levels, float) * MILLISECONDS
            )
        held = (
            np.float32 if known.get("type") == "float32" else np.float64
        )  # in the first, 0.1 is 0.10000000149
        return Input(column.name, "number"), {x: sorted({float(x), float(held(x))}) for x in levels}
    if (
        column.kind is Kind.LEVEL
        and all(map(_MOMENT.fullmatch, levels))
        and not months
        and known.get("type") != "text"
    ):
        with suppress(ValueError):  # from a day that no calendar has
            moments = (
                np.array([x if "-" in x else f"1970-01-01 {x}" for x in levels], "M8[us]").view(
                    np.int64
                )
                / 1e3
            )
            clock = moments.min() >= 0 and moments.max() < MILLISECONDS
            return Input(column.name, "clock" if clock else "date"), _timed(column, levels, moments)
    answers = len({_READ_AS_BOOLEAN.get(level.lower()) for level in levels} - {None}) == len(levels)
    meanings = (
        {text: level for level in levels for text in _spellings(level, answers)}
        | typed
        | {x: x for x in levels}
    )
    texts: dict[str, list[Key]] = {level: [] for level in levels}
    for text, level in meanings.items():
        texts[level].append(text)
    return Input(column.name, "text"), {
        level: sorted(found, key=level.__ne__) for level, found in texts.items()
    }


def _timed(column: Column, levels: Sequence[str], milliseconds: Floats) -> dict[str, Sequence[Key]]:
    whole = np.rint(milliseconds).tolist()
    if len(set(whole)) < len(levels):
        raise LimitError(
            f"An export tells times apart to the millisecond, and {quoted(column.name)} has closer levels. Round them."
        )
    return {level: [key] for level, key in zip(levels, whole, strict=True)}


def _spellings(level: str, answers: bool) -> list[str]:
    """What else a cell of this level may come to as text. Some programs hold a boolean as 0 or 1.

    DuckDB reads a column as booleans if it holds only `answers` such as yes and no.
    """
    if level in BOOLEANS:
        return [level.title(), level.upper(), BOOLEANS[level]]
    if level.lower() in _READ_AS_BOOLEAN:
        return [_READ_AS_BOOLEAN[level.lower()]] * answers
    return [level + ".0"] if re.fullmatch(r"-?[0-9]{1,15}", level) else []
