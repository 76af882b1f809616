"""The one pass that gives a summary with the sums of its absorbed levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress

import numpy as np

from kaiki.data import Batch
from kaiki.data.label_coder import LabelCoder
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.numerics.arrays import Ints, Mask
from kaiki.numerics.compiling import worth_compiling
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.summary.absorbed.bins import Bins
from kaiki.summary.absorbed.level_sums import (
    LevelSums,
    has_one_large,
    require_one_large,
    require_room,
)
from kaiki.summary.absorbed.pairs import PairAccumulator
from kaiki.summary.batch import summarise_batch
from kaiki.summary.combine import add_optional
from kaiki.summary.layout import Layout
from kaiki.summary.rearrange import feature_positions, move_sums, rearrange
from kaiki.summary.rescale import Rescaling
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import WHOLE_TABLE, Summary
from kaiki.summary.task import precise_monomials

# Each further thread needs a table of all the levels. It repays that with this many rows for each.
_THREAD_ROWS_PER_LEVEL = 4
_LEAST_THREAD_ROWS = 2**15
_FLOATS_PER_MONOMIAL = 2  # the halves of a double-double
_PAIRED_ROWS_AT_ONCE = 2**17


class AbsorbingAccumulator:
    """Sums always in double-double, because the levels may explain nearly all of a feature."""

    def __init__(self, earlier: Summary | None = None) -> None:
        self._earlier = earlier
        self._pooled: Summary | None = None  # the tables of sums follow its layout and scaling
        self._coders: list[LabelCoder] = []
        self._tables: list[Bins] = []  # for each category, (levels or more, features)
        self._pairs: dict[tuple[int, int], PairAccumulator] = {}
        self._rows_read = 0

    @property
    def layout(self) -> Layout | None:
        latest = self._pooled or self._earlier
        return None if latest is None else latest.layout

    @np.errstate(all="ignore")
    def add(self, batch: Batch, layout: Layout) -> None:
        self._rows_read += batch.size
        compiled = worth_compiling(self._rows_read, layout.size)
        pooled = self._add_to_pooled(batch, layout, compiled=compiled)
        columns = [batch.labels[column.name] for column in layout.design.absorbed]
        codes = [coder.recode(own).codes for coder, own in zip(self._coders, columns, strict=True)]
        observed = self._add_to_tables(pooled, batch, codes, compiled=compiled)
        if not self._pairs:
            return

        self._require_one_large(layout)
        for start in range(0, batch.size, _PAIRED_ROWS_AT_ONCE):
            span = slice(start, start + _PAIRED_ROWS_AT_ONCE)
            rows = span if observed[span].all() else start + np.flatnonzero(observed[span])
            weights = None
            if layout.design.weights is not None:
                given = batch.numbers[layout.design.weights][rows]
                weights = pooled.scaling.scale_weights(given.astype(np.float64, copy=False))
            for (a, b), pairs in self._pairs.items():
                shape = (len(self._coders[a].names), len(self._coders[b].names))
                pairs.add(codes[a][rows], codes[b][rows], weights, shape=shape, compiled=compiled)

    def result(self) -> Summary | None:
        if self._pooled is None:
            return self._earlier
        own = replace(self._pooled, level_sums=self._collect())
        return add_optional(self._earlier, own)

    def for_partition(self, number: int) -> AbsorbingAccumulator:
        return AbsorbingAccumulator()

    def _add_to_pooled(self, batch: Batch, layout: Layout, *, compiled: bool) -> Summary:
        """Add a batch to the summary that ignores the levels, and bring the tables into line."""
        before = self._pooled
        part = summarise_batch(
            batch,
            layout,
            Precision.DOUBLE_DOUBLE,
            earlier=before,
            may_compile=compiled,
        )
        after = add_optional(before, part)
        assert after is not None
        self._pooled = after
        if before is None:
            count = len(layout.design.absorbed)
            self._coders = [LabelCoder() for _ in range(count)]
            self._tables = [Bins.zeros(0, after.layout.size) for _ in range(count)]
            self._pairs = {among: PairAccumulator() for among in combinations(range(count), 2)}
            return after

        rescaling = Rescaling.of(rearrange(before, after.layout, WHOLE_TABLE), after.scaling)
        if after.layout is before.layout and rescaling.changes_nothing:
            return after
        positions = feature_positions(before.layout, after.layout)
        self._tables = [
            Bins.of(rescaling.apply_to_sums(move_sums(table.sums.mT, positions)).mT)
            for table in self._tables
        ]
        for pairs in self._pairs.values():
            pairs.scale(rescaling.weight_factor)
        return after

    def _add_to_tables(
        self, pooled: Summary, batch: Batch, codes: Sequence[Ints], *, compiled: bool
    ) -> Mask:
        """Add a batch's features to its levels' sums. Return which rows are observations."""
        layout = pooled.layout
        counts = [len(coder.names) for coder in self._coders]
        require_room(layout, counts)
        self._tables = [
            table.with_room(count, layout.size)
            for table, count in zip(self._tables, counts, strict=True)
        ]
        recodings = level_codes(layout.design, layout.levels, batch)
        observed = np.zeros(batch.size, bool)

        @np.errstate(all="ignore")
        def sum_range(whole: slice) -> list[Bins]:
            tables = self._tables
            if whole.start:
                tables = [Bins.zeros(count, layout.size) for count in counts]
            for span in split_into_chunks(whole, _FLOATS_PER_MONOMIAL * len(layout.monomials)):
                rows = observations(layout.design, batch, span)
                observed[rows.positions] = True
                _add_rows(tables, pooled, rows, rows.recode(recodings), codes, compiled=compiled)
            return tables

        least_rows = max(_LEAST_THREAD_ROWS, _THREAD_ROWS_PER_LEVEL * sum(counts))
        _, *of_other_threads = map_threads(sum_range, batch.size, least_rows)
        for tables in of_other_threads:
            for total, part in zip(self._tables, tables, strict=True):
                total.add_table(part)
        return observed

    def _require_one_large(self, layout: Layout) -> None:
        """Labels that only dropped rows have are no levels, but take time to tell apart."""
        if not has_one_large([len(coder.names) for coder in self._coders]):
            counts = [int(np.count_nonzero(table.sums.hi[:, 0])) for table in self._tables]
            require_one_large(layout, counts)

    def _collect(self) -> LevelSums:
        """Leave out the labels that only dropped rows had."""
        is_used = [table.sums.hi[:, 0] > 0 for table in self._tables]
        new_codes = [np.cumsum(used) - 1 for used in is_used]
        has_gaps = [not used[: used.sum()].all() for used in is_used]
        pairs = {among: own.result() for among, own in self._pairs.items()}
        for (a, b), own in pairs.items():
            if has_gaps[a] or has_gaps[b]:
                pairs[a, b] = own.renumber(new_codes[a], new_codes[b])
        return LevelSums(
            levels=[
                list(compress(coder.names, used.tolist()))
                for coder, used in zip(self._coders, is_used, strict=True)
            ],
            sums=[table.sums[used].mT for table, used in zip(self._tables, is_used, strict=True)],
            pairs=pairs,
        )


def _add_rows(
    tables: Sequence[Bins],
    pooled: Summary,
    rows: Rows,
    category_codes: Sequence[Ints],
    absorbed_codes: Sequence[Ints],
    *,
    compiled: bool,
) -> None:
    """`category_codes` are those of these rows, and `absorbed_codes` those of the whole batch."""
    layout = pooled.layout
    scaling = pooled.scaling
    weights = None if rows.weights is None else scaling.scale_weights(rows.weights)
    monomials = precise_monomials(layout, scaling, replace(rows, weights=None), scaling.centre.T)
    for table, codes in zip(tables, absorbed_codes, strict=True):
        starts = np.multiply(codes[rows.positions], layout.size, dtype=np.intp)
        table.add(starts, np.arange(len(layout.monomials)), monomials, weights, compiled=compiled)
        for block in layout.blocks[1:] if len(starts) else ():
            places = starts + layout.cell_codes(block.categories, category_codes)
            values = monomials[list(block.monomials)]
            table.add(places, block.positions()[:, 0], values, weights, compiled=compiled)
