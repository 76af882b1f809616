"""What a descent must know of its rows before it starts: their number, levels and centres."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.sgd.in_place import InPlace, is_linear, target_design
from kaiki.descent.sgd.passes import Passes
from kaiki.formula.design import Design
from kaiki.formula.matrix import as_matrix_design, read_as_matrix
from kaiki.formula.rows import level_codes
from kaiki.summary.accumulate import require_rows
from kaiki.summary.layout import Layout
from kaiki.summary.summary import Summary
from kaiki.summary.wide import iterate_observations, summarise_wide


def count_rows(design: Design, table: Table) -> Summary:
    """Return a summary with no Gram matrix. A matrix's columns are yet to get their ranges."""
    if table.sparse is None:
        return require_rows(summarise_wide(design, table.batches()))
    whole = as_matrix_design(design, table.sparse.width)
    found = require_rows(summarise_wide(whole, read_as_matrix(design, table).batches()))
    return _with_design(found, design)


def count_targets(design: Design, in_place: InPlace) -> Summary:
    """The same from the targets alone, as if all the terms were finite."""
    found = require_rows(summarise_wide(target_design(design), in_place.batches))
    return _with_design(found, design)


def _with_design(of_target: Summary, design: Design) -> Summary:
    """Put a linear design's variables, uncentred and with no ranges, before the target."""
    before = (len(design.variables) - 1, 0)
    layout = Layout.of(design, [])
    scaling = of_target.scaling
    stats = of_target.stats
    return replace(
        of_target,
        layout=layout,
        scaling=replace(
            scaling,
            centre=np.pad(scaling.centre, ((0, 0), before)),
            exponent=np.pad(scaling.exponent, before),
        ),
        stats=replace(
            stats,
            low=np.pad(stats.low, ((0, 0), before)),
            high=np.pad(stats.high, ((0, 0), before)),
        ),
        stored_filled=np.zeros(layout.size, bool),
    )


def complete(summary: Summary, passes: Passes, table: Table) -> Summary:
    """Add what only the encoded rows show: the ranges of plain columns, and the filled cells."""
    design = summary.design
    layout = summary.layout
    low = summary.stats.low
    high = summary.stats.high
    if design.matrix_width:
        low = np.append(low, passes.columns.low[1:])[None]
        high = np.append(high, passes.columns.high[1:])[None]
    elif is_linear(design):
        low = np.append(passes.columns.low[1:], low[0, -1])[None]
        high = np.append(passes.columns.high[1:], high[0, -1])[None]

    filled = np.ones(layout.size, bool)  # a level is known only from a row that has it
    crossed = [block for block in layout.blocks if len(block.categories) > 1]
    for block in crossed:
        filled[block.start : block.stop] = False
    for batch, rows in iterate_observations(design, table.batches() if crossed else ()):
        codes = rows.recode(level_codes(design, layout.levels, batch))
        for block in crossed:
            filled[block.positions()[:, layout.cell_codes(block.categories, codes)]] = True
    stats = replace(summary.stats, low=low, high=high)
    return replace(summary, stats=stats, stored_filled=filled)
