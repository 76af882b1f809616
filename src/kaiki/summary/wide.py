"""The summary of a model that is too wide for a Gram matrix: its levels, counts and ranges."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Design
from kaiki.formula.rows import Rows, observations
from kaiki.formula.terms import MAX_WIDTH
from kaiki.numerics.threads import split_range
from kaiki.summary.layout import Layout
from kaiki.summary.scaling import Scaling, weight_exponent_for
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Summary

_CELLS_AT_ONCE = 2**20


def iterate_observations(design: Design, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Rows]]:
    """Evaluate a batch's rows a part at a time. A matrix is not copied, so needs no parts."""
    for batch in batches:
        parts = 1 if design.matrix_width else -(-batch.size * len(design.tracked) // _CELLS_AT_ONCE)
        for span in split_range(0, batch.size, max(parts, 1)):
            yield batch, observations(design, batch, span)


def summarise_wide(design: Design, batches: Iterable[Batch]) -> Summary:
    """Return a summary that is centred on the means.

    The pass that reads the terms must still mark its `filled` cells, and add a matrix's ranges.
    """
    variable_count = len(design.variables)
    levels: list[set[str]] = [set() for _ in design.categories]
    stats = ColumnStats(
        count=np.zeros(1, np.intp),
        forgotten=np.zeros(1),
        log_weights=np.zeros(1),
        low=np.full((1, len(design.tracked)), np.inf),
        high=np.full((1, len(design.tracked)), -np.inf),
        dropped=Counter(),
    )
    mean = np.zeros(variable_count)
    total_weight = 0.0
    largest_weight = 0.0

    for batch, rows in iterate_observations(design, batches):
        stats += ColumnStats.of(rows)
        values = rows.values[:variable_count]
        if not values.shape[1]:
            continue
        for found, column, codes in zip(levels, design.categories, rows.codes, strict=True):
            names = batch.labels[column.name].names
            found.update(map(names.__getitem__, np.flatnonzero(np.bincount(codes)).tolist()))
        if max(map(len, levels), default=0) > MAX_WIDTH:
            break  # the layout will refuse it

        weights = np.ones(values.shape[1]) if rows.weights is None else rows.weights
        if not total_weight:
            mean = values[:, 0]  # so that a constant column's mean is exact
        total_weight += weights.sum()
        largest_weight = max(largest_weight, weights.max())
        mean = mean + (values - mean[:, None]) @ (weights / total_weight)

    layout = Layout.of(design, [list(found) for found in levels])
    scaling = Scaling.covering(
        stats.low[:, :variable_count],
        stats.high[:, :variable_count],
        centre=mean[None],
        weight_exponent=weight_exponent_for(largest_weight),
    )
    return Summary(
        layout=layout,
        keys=WHOLE_TABLE,
        scaling=scaling,
        stats=stats,
        stored_gram=None,
        stored_filled=np.zeros(layout.size, bool),
    )
