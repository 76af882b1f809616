"""A summary with one key for each group of a table's rows."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.formula.design import Design
from kaiki.numerics.arrays import Ints
from kaiki.numerics.compiling import worth_compiling
from kaiki.summary.batch import sample_rows, summarise_batch
from kaiki.summary.combine import add_optional
from kaiki.summary.layout import Layout
from kaiki.summary.rounding import Precision
from kaiki.summary.scaling import guess_scaling
from kaiki.summary.summary import Summary

if TYPE_CHECKING:
    from kaiki.summary.by_key import SumsByKey

_NO_GROUP = ""  # stands in for the keys of a batch in which no row has a group
_SORT_IF_SPARSER = 4  # with more possible codes than this for each row, sorting beats a table
_ROWS_TO_MEET_ALL = 20  # so many rows for each code usually have all the codes among them


class GroupAccumulator:
    """Sums always in double-double, because among many groups some are sure to need it."""

    def __init__(self, earlier: Summary | None = None) -> None:
        self._finished = earlier
        self._running: SumsByKey | None = None
        self._rows_read = 0

    @property
    def layout(self) -> Layout | None:
        latest = self._running or self._finished
        return None if latest is None else latest.layout

    def add(self, batch: Batch, layout: Layout) -> None:
        design = layout.design
        keys = group_keys(design, batch)
        self._rows_read += batch.size
        if not worth_compiling(self._rows_read, len(design.terms) + 1):
            part = summarise_batch(batch, layout, Precision.DOUBLE_DOUBLE, keys=keys)
            self._finished = add_optional(self._finished, part)
            return

        from kaiki.summary.by_key import SumsByKey

        if self._running is not None:
            layout = self._running.layout.union(layout)
        if self._running is None or not layout.has_same_cells(self._running.layout):
            self._finish_running()
            scaling = guess_scaling(sample_rows(design, batch), len(design.variables))
            self._running = SumsByKey(layout, scaling)
        self._running.add(batch, keys)

    def result(self) -> Summary | None:
        self._finish_running()
        summary = self._finished
        if summary is None or _NO_GROUP not in summary.keys or not summary.row_count:
            return summary
        groups = summary.select(np.flatnonzero([key != _NO_GROUP for key in summary.keys]))
        return replace(groups, stats=replace(groups.stats, dropped=summary.stats.dropped))

    def for_partition(self, number: int) -> GroupAccumulator:
        return GroupAccumulator()

    def _finish_running(self) -> None:
        if self._running is not None:
            self._finished = add_optional(self._finished, self._running.summary())
            self._running = None


def group_keys(design: Design, batch: Batch) -> Labels:
    """Return each row's group, with only the names that occur.

    Where several columns make the groups, a name is the JSON list of their labels.
    """
    first, *others = (batch.labels[column.name] for column in design.by)
    codes, used = _renumber(first.codes, len(first.names))
    names = first.names
    if len(used) < len(names):
        names = [names[i] for i in used.tolist()]
    if not others:
        return Labels(codes, names or [_NO_GROUP])

    combinations = [[name] for name in names]
    for labels in others:
        size = len(labels.names)
        is_missing = (codes < 0) | (labels.codes < 0)
        pairs = np.where(is_missing, -1, codes.astype(np.int64) * size + labels.codes)
        codes, used = _renumber(pairs, len(combinations) * size)
        combinations = [
            [*combinations[pair // size], labels.names[pair % size]] for pair in used.tolist()
        ]
    return Labels(codes, [*map(json.dumps, combinations)] or [_NO_GROUP])


def split_keys(design: Design, keys: Sequence[str]) -> list[Sequence[str]]:
    """Undo `group_keys`: return, for each column that makes the groups, its label in each key."""
    if len(design.by) < 2:
        return [keys for _ in design.by]
    combinations = json.loads(f"[{','.join(keys)}]")
    return list(zip(*combinations, strict=True))


def _renumber(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Number the codes that occur from 0 without gaps, and return the old code of each too.

    The codes are below `size`. The code -1, for a missing label, stays.
    """
    if size > _SORT_IF_SPARSER * len(codes):
        used, renumbered = np.unique(np.append(codes, -1), return_inverse=True)
        return renumbered[:-1] - 1, used[1:]

    present = np.zeros(size + 1, dtype=bool)  # the last is for -1
    present[codes[: _ROWS_TO_MEET_ALL * size]] = True
    if not present[:-1].all():
        present[codes] = True
    used = np.flatnonzero(present[:-1])
    if len(used) == size:
        return codes, used
    new_codes = np.append(present[:-1].cumsum() - 1, -1)
    return new_codes[codes], used
