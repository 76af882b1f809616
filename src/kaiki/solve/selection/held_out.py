"""Splits whose held-out rows are a table of their own, and not folds of the training rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.errors import DataError
from kaiki.formula.design import Design
from kaiki.formula.rows import level_codes
from kaiki.solve.selection.splits import Split
from kaiki.summary.batch import summarise_batch
from kaiki.summary.combine import add_optional
from kaiki.summary.layout import Layout, find_layout
from kaiki.summary.rearrange import rearrange
from kaiki.summary.rescale import rescale
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import WHOLE_TABLE, Summary

NO_HELD_OUT_ROWS = "The held-out table has no row that the model can predict."


def held_out_design(design: Design) -> Design:
    """A held-out table needs no clusters, which serve only the standard errors."""
    return replace(design, clusters=())


def summarise_held_out(layout: Layout, batches: Iterable[Batch], *, part_count: int) -> Summary:
    """Return the summary of a held-out table in the training rows' layout, with a key to a part.

    The rows go to the parts in turn. Those with a level that the layout lacks cannot be predicted,
    and are left out.
    """
    design = held_out_design(layout.design)
    names = [str(part) for part in range(part_count)]
    summary = None
    count = 0
    for batch in batches:
        known = _select_known_levels(layout, batch)
        if known.size:
            keys = Labels(np.arange(count, count + known.size) % part_count, names)
            own_layout = find_layout(design, known)
            added = summarise_batch(known, own_layout, Precision.DOUBLE_DOUBLE, keys=keys)
            summary = add_optional(summary, added)
            count += known.size
    if summary is None or not summary.row_count:
        raise DataError(NO_HELD_OUT_ROWS)
    return rearrange(summary, layout, summary.keys)


def split_off(training: Summary, held_out: Summary) -> list[Split]:
    """Return a split for each key of `held_out` that has rows. All have the same training rows."""
    splits = []
    for key in np.flatnonzero(held_out.stats.count):
        part = replace(held_out.select(np.array([key])), keys=WHOLE_TABLE)
        part = rescale(part, training.scaling)
        splits.append(Split(training=training, held_out=part, reference=training))
    return splits


def _select_known_levels(layout: Layout, batch: Batch) -> Batch:
    is_known = np.ones(batch.size, bool)
    recodings = level_codes(layout.design, layout.levels, batch)
    for (name, _), recoding in zip(layout.design.categories, recodings, strict=True):
        is_known &= recoding[batch.labels[name].codes] >= 0
    return batch if is_known.all() else batch.picked(np.flatnonzero(is_known))
