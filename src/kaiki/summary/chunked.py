"""The kernel that serves any batch: it evaluates and sums a cache-sized chunk of rows at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.compiling import LEAST_COMPILED_ROWS, LEAST_KERNEL_ROWS
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import concatenate
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.summary import rounding
from kaiki.summary.cells import assemble, block_pairs, bound_float_sums, find_bins, sum_tile
from kaiki.summary.in_place import sum_evaluated_rows
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import ColumnStats, Gram, Summary, needs_totals
from kaiki.summary.task import Task, float_monomials, precise_monomials

_SLICE_ARRAYS = 6  # a double-double product holds this many copies of its factor
_FEW_KEYS = 32  # up to this many, each key's rows are worth gathering and summing by themselves
_LEAST_THREAD_ROWS = 2048
# The least work for a thread. A file's reader has threads of its own, and light work would only
# take turns with them. So it is far higher for a file, where Numba is not used either.
_LEAST_THREAD_CELLS_IN_MEMORY = 2**17
_LEAST_THREAD_PRODUCTS_OF_FILE = 2**25


def sum_in_chunks(task: Task) -> Summary:
    """Give each thread a range of the rows, and add up the tiles of their chunks."""
    summer = _ChunkSummer(task)
    if task.compiled:
        least_rows = _LEAST_THREAD_CELLS_IN_MEMORY // summer.floats_per_row
    else:
        least_rows = _LEAST_THREAD_PRODUCTS_OF_FILE // summer.floats_per_row**2
    parts = map_threads(summer.sum_range, task.batch.size, max(least_rows, _LEAST_THREAD_ROWS))
    total = reduce(add, parts)

    values = assemble(task.layout, total.tiles, len(task.key_names))
    relative = rounding.BLAS[task.precision]
    if summer.uses_dense_kernel:
        relative = max(relative, rounding.COMPILED[task.precision])
    if task.precision is Precision.FLOAT:
        return task.finish(total.stats, bound_float_sums(task.layout, values, relative))
    return task.finish(total.stats, Gram.with_rounding(values, relative))


@dataclass(frozen=True)
class _ChunkSums:
    """Chunks share one layout and scaling, so their sums simply add."""

    tiles: list[DoubleDouble]  # as `cells.sum_tile` gives them
    stats: ColumnStats

    def __add__(self, other: _ChunkSums) -> _ChunkSums:
        return _ChunkSums(list(map(add, self.tiles, other.tiles)), self.stats + other.stats)


class _ChunkSummer:
    def __init__(self, task: Task) -> None:
        layout = task.layout
        self._task = task
        self._pairs = block_pairs(layout)
        self._recodings = level_codes(layout.design, layout.levels, task.batch)
        self._key_count = len(task.key_names)
        self._with_totals = needs_totals(layout.design)
        self.uses_dense_kernel = task.compiled and not layout.design.categories

        self.floats_per_row = len(layout.monomials)
        if self.uses_dense_kernel:  # it makes the powers itself, a few rows at a time
            self.floats_per_row = task.scaling.variable_count
        self._chunk_width = self.floats_per_row
        if task.precision is Precision.DOUBLE_DOUBLE and not self.uses_dense_kernel:
            self._chunk_width *= 2  # room for every slice would cost more in calls than it saves
            self.floats_per_row *= _SLICE_ARRAYS

        # Summing key by key takes a call for each key. Summing into bins by key takes one for
        # each pair of monomials, and is several times slower for each row.
        few_keys = min(_FEW_KEYS, task.batch.size // LEAST_COMPILED_ROWS)
        self._key_by_key = 1 < self._key_count <= max(few_keys, len(layout.monomials) ** 2 // 8)

    def sum_range(self, span: slice) -> _ChunkSums:
        parts = self._key_count if self._key_by_key else 1
        chunks = split_into_chunks(span, self._chunk_width, parts)
        return reduce(add, map(self._sum_chunk, chunks))

    def _sum_chunk(self, span: slice) -> _ChunkSums:
        task = self._task
        rows = task.sample
        if not span.stop - span.start == task.batch.size == rows.values.shape[1]:
            rows = observations(task.layout.design, task.batch, span, compiled=task.compiled)
        keys = task.keys_of(rows)
        if keys is None:
            return self._sum_one_key(rows, key=0)
        if self._key_by_key:
            return self._sum_each_key(rows, keys)

        monomials = self._monomials(rows, centre=task.scaling.centre.T[:, keys])
        tiles = self._sum_into_bins(rows, monomials, keys)
        stats = ColumnStats.by_key(rows, keys, self._key_count, with_totals=self._with_totals)
        return _ChunkSums(tiles, stats)

    def _sum_one_key(self, rows: Rows, key: int) -> _ChunkSums:
        task = self._task
        stats = ColumnStats.of(rows, with_totals=self._with_totals)
        if self.uses_dense_kernel and rows.values.shape[1] >= LEAST_KERNEL_ROWS:
            tiles = [sum_evaluated_rows(task, rows, key).reshape(-1, 1)]
            return _ChunkSums(tiles, stats)

        monomials = self._monomials(rows, centre=task.scaling.centre[key, :, None])
        if isinstance(monomials, DoubleDouble):
            plain = monomials.gram()
        else:
            plain = DoubleDouble.of(monomials @ monomials.T)
        tiles = [plain.reshape(-1, 1), *self._sum_into_bins(rows, monomials, keys=None)]
        return _ChunkSums(tiles, stats)

    def _sum_each_key(self, rows: Rows, keys: Ints) -> _ChunkSums:
        parts = [
            self._sum_one_key(rows.select(np.flatnonzero(keys == key)), key)
            for key in range(self._key_count)
        ]
        tiles = [
            concatenate([part.tiles[i] for part in parts], axis=1) for i in range(len(self._pairs))
        ]
        totals = [part.stats.totals for part in parts if part.stats.totals is not None]
        stats = ColumnStats(
            count=np.concatenate([part.stats.count for part in parts]),
            forgotten=np.zeros(len(parts)),
            log_weights=np.concatenate([part.stats.log_weights for part in parts]),
            low=np.concatenate([part.stats.low for part in parts]),
            high=np.concatenate([part.stats.high for part in parts]),
            totals=np.concatenate(totals) if totals else None,
            dropped=rows.dropped,
        )
        return _ChunkSums(tiles, stats)

    def _sum_into_bins(self, rows: Rows, monomials: Any, keys: Ints | None) -> list[DoubleDouble]:
        """Return the tiles that need bins. Without keys, that is all but the first."""
        task = self._task
        codes = rows.recode(self._recodings)
        pairs = self._pairs[1:] if keys is None else self._pairs
        key_count = 1 if keys is None else self._key_count
        is_weighted = rows.weights is not None
        tiles = []
        for pair in pairs:
            bins, bin_count = find_bins(task.layout, pair, codes, keys, key_count)
            tile = sum_tile(
                pair, monomials, bins, bin_count, weighted=is_weighted, compiled=task.compiled
            )
            tiles.append(tile)
        return tiles

    def _monomials(self, rows: Rows, centre: Floats) -> Floats | DoubleDouble:
        task = self._task
        if task.precision is Precision.FLOAT:
            return float_monomials(task.layout, task.scaling, rows, centre)
        return precise_monomials(task.layout, task.scaling, rows, centre)
