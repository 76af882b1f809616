"""The same sums under another layout or other keys. Nothing here rounds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from kaiki.formula.design import Design, Feature
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import submatrix
from kaiki.summary.layout import Categories, Combination, Layout, interactions
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import ColumnStats, Gram, Summary

if TYPE_CHECKING:
    from kaiki.summary.absorbed.level_sums import LevelSums

Array = TypeVar("Array", Floats, Ints)


def rearrange(summary: Summary, layout: Layout, keys: tuple[str, ...]) -> Summary:
    """Move the sums to another layout and other keys. What the summary lacks has no rows."""
    old = summary.layout
    same_features = layout.has_same_cells(old) and layout.design.terms == old.design.terms
    if same_features and keys == summary.keys:
        return summary

    # Position -1 picks the padding that is added at the end of each axis.
    position_of = {key: i for i, key in enumerate(summary.keys)}
    key_positions = np.array([position_of.get(key, -1) for key in keys])
    features = feature_positions(old, layout)

    def move_keys(values: Array, absent: float) -> Array:
        moved: Array = np.concatenate([values, np.full_like(values[:1], absent)])[key_positions]
        return moved

    def move_matrices(matrices: Floats) -> Floats:
        moved: Floats = np.pad(matrices, (0, 1))[np.ix_(key_positions, features, features)]
        return moved

    stats = summary.stats
    values, error = summary.pooled_gram
    return Summary(
        layout=layout,
        keys=keys,
        scaling=replace(summary.scaling, centre=move_keys(summary.scaling.centre, 0)),
        stats=ColumnStats(
            count=move_keys(stats.count, 0),
            forgotten=move_keys(stats.forgotten, 0),
            log_weights=move_keys(stats.log_weights, 0),
            low=move_keys(stats.low, np.inf),
            high=move_keys(stats.high, -np.inf),
            totals=None if stats.totals is None else move_keys(stats.totals, 0),
            dropped=stats.dropped,
        ),
        stored_gram=Gram(
            DoubleDouble(move_matrices(values.hi), move_matrices(values.lo)), move_matrices(error)
        ),
        level_sums=_move_level_sums(summary, features),
    )


def feature_positions(old: Layout, new: Layout) -> Ints:
    """Return where each feature of the new layout stands in the old, or -1."""
    return np.array([old.index.get(feature, -1) for feature in new.index])


def move_sums(sums: DoubleDouble, positions: Ints) -> DoubleDouble:
    """Pick from the first axis. Position -1 gives zeros."""
    return sums[positions].scaled(np.where(positions < 0, 0.0, 1.0)[:, None])


def _move_level_sums(summary: Summary, positions: Ints) -> LevelSums | None:
    if summary.level_sums is None:
        return None
    return summary.level_sums.change_features(partial(move_sums, positions=positions))


def restrict(summary: Summary, design: Design) -> Summary:
    """Return the summary for a design with the same variables and fewer terms."""
    if design is summary.design or design == summary.design:
        return summary
    layout = Layout.of(design, summary.layout.levels, summary.layout.combinations)
    return rearrange(summary, layout, summary.keys)


def trim(summary: Summary) -> Summary:
    """Remove the levels, and the combinations of levels, that no row has."""
    if not summary.layout.levels:
        return summary
    levels = summary.present_levels()
    combinations: dict[Categories, list[Combination]] = {
        among: [] for among in interactions(summary.design)
    }
    if levels == summary.layout.levels and not combinations:
        return summary
    for feature in compress(summary.layout.index, summary.filled):
        if len(feature.cell) > 1:
            among, combination = zip(*feature.cell, strict=True)
            combinations[among].append(combination)
    return rearrange(summary, Layout.of(summary.design, levels, combinations), summary.keys)


def reorder(summary: Summary, design: Design) -> Summary:
    """Return the summary for a design with the same terms, written in another order."""
    old = summary.design
    # For each variable, category and tracked column of the new design: its position in the old.
    variables = [old.variables.index(node) for node in design.variables[:-1]]
    variables.append(len(old.variables) - 1)
    categories = [old.categories.index(column) for column in design.categories]
    tracked = variables + [old.tracked.index(node) for node in design.tracked[len(variables) :]]

    layout = _reorder_layout(summary.layout, design, categories)
    positions = []
    for feature in layout.index:
        powers = sorted((variables[variable], power) for variable, power in feature.powers)
        cell = sorted((categories[category], level) for category, level in feature.cell)
        positions.append(summary.layout.index[Feature(tuple(powers), tuple(cell))])
    order = np.array(positions)

    level_sums = _move_level_sums(summary, order)
    if level_sums is not None:
        level_sums = level_sums.select([old.absorbed.index(column) for column in design.absorbed])
    values, error = summary.pooled_gram
    stats = summary.stats
    totals = None if stats.totals is None else stats.totals[:, tracked]
    return Summary(
        layout=layout,
        keys=summary.keys,
        scaling=Scaling(
            centre=summary.scaling.centre[:, variables],
            exponent=summary.scaling.exponent[variables],
            weight_exponent=summary.scaling.weight_exponent,
        ),
        stats=replace(stats, low=stats.low[:, tracked], high=stats.high[:, tracked], totals=totals),
        stored_gram=Gram(submatrix(values, order), submatrix(error, order)),
        level_sums=level_sums,
    )


def _reorder_layout(old: Layout, design: Design, categories: list[int]) -> Layout:
    """`categories` gives the old position of each of the design's categories."""
    combinations = {}
    for among in interactions(design):
        old_among = tuple(sorted(categories[i] for i in among))
        order = [old_among.index(categories[i]) for i in among]
        combinations[among] = [tuple(cell[i] for i in order) for cell in old.cells_of(old_among)]
    return Layout.of(design, [old.levels[i] for i in categories], combinations)
