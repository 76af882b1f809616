"""Where adjusted means are taken: the value of each variable, and the share of each level."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from kaiki.analysis.inference.estimands import shown_features
from kaiki.data import Kind
from kaiki.data.grammar.dates import read_date
from kaiki.errors import LimitError, UsageError, listed, printable, quoted, series, short_repr
from kaiki.formula.design import Design
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import Expression, Name, names
from kaiki.formula.terms import MAX_FEATURES
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.solve.basis import Basis
from kaiki.summary.monomials import divide
from kaiki.summary.summary import Summary, needs_totals

_MOST_NAMES = 8  # that a note lists


@dataclass(frozen=True, kw_only=True)
class Grid:
    """One point for each level that is compared, or for each combination of levels."""

    of: tuple[str, ...]  # the columns whose levels are compared
    labels: tuple[str, ...]  # of the points
    centred: Floats  # (variables but the target,): each one's value less its centre
    # For each (category, level), its share of each point. One that is absent has none.
    shares: Mapping[tuple[int, str], Floats | float]
    notes: tuple[str, ...]

    def rows(self, basis: Basis) -> Floats:
        """Return the points' features, (points, terms of the basis), in scaled units."""
        scale = basis.scaling.scale[:-1]
        centred = self.centred * scale
        whole = centred + basis.scaling.centre[0, :-1] * scale
        rows = np.empty((len(basis.terms), len(self.labels)))
        for row, (powers, cell), factor in zip(rows, basis.terms, basis.centred, strict=False):
            parts = [centred[variable] ** power for variable, power in factor]
            parts += [whole[variable] ** power for variable, power in divide(powers, factor)]
            parts += [self.shares.get(level, 0.0) for level in cell]
            row[:] = math.prod(parts)
        return rows.T


def make_grid(fit: Fit, columns: Sequence[str], at: Mapping[str, Any]) -> Grid:
    """Compare the levels of `columns`, with the columns in `at` held where it says."""
    design = fit.design
    levels = fit.summary.present_levels()
    compared = list(dict.fromkeys(_find_category(fit, name) for name in columns))
    point_count = math.prod(len(levels[category]) for category in compared)
    if point_count > MAX_FEATURES:
        raise LimitError(
            f"{listed(columns)} have {point_count:,} combinations of levels, and the limit for "
            f"means is {MAX_FEATURES:,}. Name fewer categories."
        )
    points = list(product(*[levels[category] for category in compared]))
    _require_known_columns(fit, at, compared)
    _require_only_categories(design, compared)

    shares: dict[tuple[int, str], Floats | float] = {}
    held = []
    averaged = []
    for category, (name, _) in enumerate(design.categories):
        if category in compared:
            own = np.array([point[compared.index(category)] for point in points], object)
            shares |= {(category, level): 1.0 * (own == level) for level in levels[category]}
        elif name in at:
            level = _find_level(name, at[name], levels[category])
            shares[category, level] = 1.0
            held.append(f"{printable(name)} = {quoted(level)}")
        else:
            shares |= {(category, level): 1 / len(levels[category]) for level in levels[category]}
            averaged.append(design.category_name(category))

    centred, numbers_held = _hold_variables(fit, at)
    held = numbers_held + held
    if len(held) > _MOST_NAMES:
        held[_MOST_NAMES:] = [f"{len(held) - _MOST_NAMES:,} more"]
    notes = [f"The means are at {series(held)}."] if held else []
    if design.absorbed:
        notes.append("The absorbed effects are at their average over the rows.")
    if averaged:
        notes.append(f"The levels of {listed(averaged, _MOST_NAMES)} count equally.")
    return Grid(
        of=tuple(design.category_name(category) for category in compared),
        labels=tuple(", ".join(point) for point in points),
        centred=centred,
        shares=shares,
        notes=tuple(notes),
    )


def _find_category(fit: Fit, name: str) -> int:
    """Find a category by its printed name, or else by its column's."""
    design = fit.design
    shown = sorted({category for _, cell in shown_features(fit) for category, _ in cell})
    printed = {design.category_name(category): category for category in shown}
    by_column = {design.categories[category].name: category for category in shown}
    known = by_column | printed
    if name in known:
        return known[name]
    if name in [column.name for column in design.absorbed]:
        raise UsageError(
            f"{quoted(name)} is absorbed, so its levels have no errors to compare them by. Fit it "
            "as a category before the bar."
        )
    if name in names(*design.variables[:-1]):
        raise UsageError(
            f"Means compare the levels of a category, and the model has {quoted(name)} as a "
            f"number. Fit it as C({printable(Name(name).text)})."
        )
    advice = f"Its categories are {listed(list(printed))}." if printed else "It has none."
    raise UsageError(f"The model has no category {quoted(name)}. {advice}")


def _require_known_columns(fit: Fit, at: Mapping[str, Any], compared: Sequence[int]) -> None:
    categories = fit.design.categories
    others = [column.name for i, column in enumerate(categories) if i not in compared]
    known = [*names(*fit.design.variables[:-1]), *others]
    for name in at:
        if name not in known:
            advice = f"It can hold {listed(known)}." if known else "The model has no other column."
            raise UsageError(f"at cannot hold {quoted(str(name))}. {advice}")


def _require_only_categories(design: Design, compared: Sequence[int]) -> None:
    """A variable has one value for all the points, so it must not depend on their levels."""
    for node in design.variables[:-1]:
        for name in (design.categories[category].name for category in compared):
            if name in design.table_columns(names(node)):
                raise UsageError(
                    f"Means cannot compare the levels of {quoted(name)}, because the model also "
                    f"has {quoted(node.text)} as a number. Use it only as a category, or predict "
                    "a row for each level."
                )


def _find_level(column: str, value: Any, levels: Sequence[str]) -> str:
    text = str(value)
    if isinstance(value, float):
        text = text.removesuffix(".0")
    if text not in levels:
        raise UsageError(
            f"{quoted(column)} has no level {quoted(text)}. Its levels are {listed(levels)}."
        )
    return text


def _hold_variables(fit: Fit, at: Mapping[str, Any]) -> tuple[Floats, list[str]]:
    """Return each variable's value less its centre, and where that is, in words.

    A variable is computed from its columns, each at its plain mean or where `at` says. A file of
    format 3 or earlier has no such means, only each variable's own weighted one.
    """
    design = fit.design
    variables = design.variables[:-1]
    scaling = fit.summary.scaling
    sums = fit.summary.pooled_gram.values.hi[0, 0]
    centre = scaling.centre[0, :-1]
    centred = sums[1 : len(variables) + 1] / sums[0] / scaling.scale[:-1]
    own_means = centre + centred

    given = {name: _to_number(design, name, at[name]) for name in names(*variables) if name in at}
    chosen = _plain_means(fit.summary) | given
    values = _by_column(variables, own_means) | chosen
    held = [
        _describe_value(design, name, values[name]) for name in names(*variables) if name in values
    ]
    for variable, node in enumerate(variables):
        needed = names(node)
        if isinstance(node, Name) and node.name not in chosen:
            continue  # its mean has more digits before the centre is added
        if lacking := [name for name in needed if name not in values]:
            if not given.keys().isdisjoint(needed):
                raise UsageError(f"To compute {quoted(node.text)}, at needs {listed(lacking)} too.")
            name = design.variable_name(variable)
            held.append(_describe_value(design, name, own_means[variable]))
            continue
        centred[variable] = evaluate(node, values) - centre[variable]
        if not np.isfinite(centred[variable]):
            raise UsageError(
                f"{quoted(node.text)} has no finite value where the means are taken. Hold "
                f"{listed(needed)} at another value, with at= or --at."
            )
    return centred, held


def _plain_means(summary: Summary) -> dict[str, float]:
    """Return the columns' means with no weights, where the Gram matrix does not give them."""
    stats = summary.stats
    if not needs_totals(summary.design) or stats.totals is None:
        return {}
    return _by_column(summary.design.tracked, stats.totals[0] / stats.effective_count[0])


def _by_column(nodes: Sequence[Expression], values: Floats) -> dict[str, float]:
    pairs = zip(nodes, values.tolist(), strict=True)
    return {node.name: value for node, value in pairs if isinstance(node, Name)}


def _describe_value(design: Design, name: str, value: float) -> str:
    if design.numbers.get(name) is Kind.DATE:
        return f"{printable(name)} = {value:.7g} days"
    return f"{printable(name)} = {value:.6g}"


def _to_number(design: Design, column: str, value: Any) -> float:
    """Text is taken too, since the command line gives nothing else."""
    if design.numbers.get(column) is Kind.DATE and (date := read_date(value)):
        readings = set(date.values.values())  # 01/02/2024 has two
        value = readings.pop() if len(readings) == 1 else value
    try:
        number = float(value) if isinstance(value, str | Real) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(
            f"at holds {quoted(column)} at one number, or one date such as 2024-03-01; "
            f"{short_repr(value)} is neither."
        )
    return number
