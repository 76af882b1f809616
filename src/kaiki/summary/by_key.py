"""The kernel for very many groups: running sums that stay in place from batch to batch.

Adding two summaries takes time for each key, so with many keys it cannot be done for each batch.
Importing this module loads Numba.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Labels
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.kernels.by_key import CENTRE, PENDING, ROWS, add_by_key, make_scratch
from kaiki.kernels.simd import aligned_zeros
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, from_lower_triangles
from kaiki.numerics.threads import map_threads, split_range, thread_count
from kaiki.summary import rounding
from kaiki.summary.batch import require_finite
from kaiki.summary.layout import Layout
from kaiki.summary.rearrange import trim
from kaiki.summary.rescale import recentre
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import ColumnStats, Gram, Summary, needs_totals

_CACHE_LINE = 8  # floats
_CELLS_AT_ONCE = 2**20  # of the rows that are evaluated before the kernel runs
_LEAST_ROWS_AT_ONCE = 1024
_LEAST_THREAD_ROWS = 2**13


class _Encoded(NamedTuple):
    """Some observations, as the kernel takes them."""

    rows: Rows
    records: NDArray[np.signedinteger[Any]]  # each row's record
    weights: Floats
    features: Ints  # (monomials of the category blocks, rows): the feature that each row adds to


class SumsByKey:
    """One *record* of floats for each key, laid out as `kernels.by_key.add_by_key` describes.

    All keys share a layout and a scale. Each is centred on its own first row.
    """

    def __init__(self, layout: Layout, scaling: Scaling) -> None:
        layout.require_room(key_count=1)
        self.layout = layout
        self._scaling = scaling

        range_size = 2 * len(layout.design.tracked)
        triangle_size = layout.size * (layout.size + 1) // 2
        sizes = [CENTRE + scaling.variable_count, range_size, triangle_size, triangle_size]
        ranges, gram_hi, gram_lo, width = accumulate(map(_whole_cache_lines, sizes))
        self._starts = (ranges, gram_hi, gram_lo)
        self._centre = slice(CENTRE, CENTRE + scaling.variable_count)
        self._ranges = slice(ranges, ranges + range_size)
        self._gram_hi = slice(gram_hi, gram_lo)
        self._gram_lo = slice(gram_lo, width)

        self._records = np.zeros((0, width))
        self._log_weights = np.zeros(0)
        self._totals = (
            np.zeros((0, len(layout.design.tracked))) if needs_totals(layout.design) else None
        )
        self._record_of: dict[str, int] = {}
        self._carried: dict[int, DoubleDouble] = {}  # sums that were moved out of their records
        self._most_pending = 0  # no record holds the sums of more rows than this
        self._dropped: Counter[str | None] = Counter()

    def add(self, batch: Batch, keys: Labels) -> None:
        layout = self.layout
        tracked = len(layout.design.tracked)
        rows_at_once = max(_LEAST_ROWS_AT_ONCE, _CELLS_AT_ONCE // tracked)
        rows_at_once = min(rows_at_once, rounding.ROWS_PER_CARRY)
        scratch = [
            make_scratch(rows_at_once, len(layout.monomials), tracked)
            for _ in range(thread_count())
        ]
        recodings = level_codes(layout.design, layout.levels, batch)
        encode = partial(self._encode, batch, keys, self._find_records(keys.names), recodings)

        for span in split_range(0, batch.size, -(-batch.size // rows_at_once)):
            size = span.stop - span.start
            parts = map_threads(partial(encode, span.start), size, _LEAST_THREAD_ROWS)
            map_threads(partial(self._add_share, parts, scratch), len(scratch), least=1)
            for part in parts:
                self._dropped += part.rows.dropped
                if part.rows.weights is not None:
                    np.add.at(self._log_weights, part.records, np.log(part.rows.weights))
                if self._totals is not None:
                    for total, values in zip(self._totals.T, part.rows.values, strict=True):
                        np.add.at(total, part.records, values)
            self._most_pending += size
            if self._most_pending > rounding.ROWS_PER_CARRY:
                self._carry()

    @np.errstate(all="ignore")
    def summary(self) -> Summary:
        """Return the summary of the rows so far. No more may be added afterwards."""
        records = self._records[: len(self._record_of)]
        count = records[:, ROWS].astype(np.intp)
        triangles = DoubleDouble(records[:, self._gram_hi], records[:, self._gram_lo])
        for record, carried in self._carried.items():
            triangles[record] += carried
        values = from_lower_triangles(triangles, self.layout.size)

        ranges = np.where(count[:, None] > 0, records[:, self._ranges], -np.inf)
        high, negated_low = np.split(ranges, 2, axis=1)
        summary = Summary(
            layout=self.layout,
            keys=tuple(self._record_of),
            scaling=replace(self._scaling, centre=records[:, self._centre].copy()),
            stats=ColumnStats(
                count=count,
                forgotten=np.zeros(len(count)),
                log_weights=self._log_weights[: len(count)],
                low=-negated_low,
                high=high,
                totals=None if self._totals is None else self._totals[: len(count)],
                dropped=self._dropped,
            ),
            stored_gram=Gram.with_rounding(values, rounding.row_by_row(count)[:, None]),
        )
        if self.layout.factors:  # powers about a first row are far more alike than about the mean
            summary = recentre(summary, summary.moments.mean)
        require_finite(summary)
        return trim(summary)

    @np.errstate(all="ignore")
    def _encode(
        self,
        batch: Batch,
        keys: Labels,
        records: NDArray[np.int32] | None,
        recodings: Sequence[Ints],
        start: int,
        span: slice,
    ) -> _Encoded:
        layout = self.layout
        rows = observations(layout.design, batch, slice(start + span.start, start + span.stop))
        own = keys.codes[rows.positions]
        codes = rows.recode(recodings)
        features = [
            by_cell[layout.cell_codes(block.categories, codes)]
            for block in layout.blocks[1:]
            for by_cell in block.positions()
        ]
        return _Encoded(
            rows=rows,
            records=own.astype(np.int32, copy=False) if records is None else records.take(own),
            weights=self._scaling.scale_weights(rows.weights),
            features=np.array(features, np.intp).reshape(len(features), len(own)),
        )

    def _add_share(
        self, parts: list[_Encoded], scratch: list[tuple[Ints, Floats]], threads: slice
    ) -> None:
        """Add the rows of the keys that belong to one thread, so that threads share no record."""
        layout = self.layout
        factors = np.array(layout.factors, np.intp).reshape(-1, 2)
        monomials = [monomial for block in layout.blocks[1:] for monomial in block.monomials]
        for thread in range(threads.start, threads.stop):
            for part in parts:
                add_by_key(
                    self._records,
                    self._starts,
                    part.records,
                    part.rows.values,
                    part.weights,
                    self._scaling.scale,
                    factors,
                    (np.array(monomials, np.intp), part.features),
                    (thread, len(scratch)),
                    *scratch[thread],
                )

    def _carry(self) -> None:
        """Move aside the sums of the keys that have had many rows, which bounds their rounding."""
        pending = self._records[:, PENDING]
        least = rounding.ROWS_PER_CARRY / 4  # well under the limit, so the next scan is far off
        for key in np.flatnonzero(pending > least).tolist():
            record = self._records[key]
            sums = DoubleDouble(record[self._gram_hi].copy(), record[self._gram_lo].copy())
            self._carried[key] = sums + self._carried[key] if key in self._carried else sums
            record[self._gram_hi] = 0
            record[self._gram_lo] = 0
            record[PENDING] = 0
        self._most_pending = int(pending.max())

    def _find_records(self, names: Sequence[str]) -> NDArray[np.int32] | None:
        """Return each key's record, adding one for a new key. None means key i has record i."""
        known = self._record_of
        records = np.fromiter(map(known.get, names, repeat(-1)), np.int32, len(names))
        new = np.flatnonzero(records < 0)
        records[new] = np.arange(len(known), len(known) + len(new))
        new_names = map(names.__getitem__, new.tolist())
        known.update(zip(new_names, records[new].tolist(), strict=True))
        if len(known) > len(self._records):
            self._grow(len(known))
        return None if np.array_equal(records, np.arange(len(records))) else records

    def _grow(self, key_count: int) -> None:
        self.layout.require_room(key_count)
        held, width = self._records.shape
        capacity = max(key_count, held * 3 // 2)
        records = aligned_zeros(capacity * width).reshape(capacity, width)
        records[:held] = self._records
        self._records = records
        self._log_weights = np.pad(self._log_weights, (0, capacity - held))
        if self._totals is not None:
            self._totals = np.pad(self._totals, ((0, capacity - held), (0, 0)))


def _whole_cache_lines(floats: int) -> int:
    return -(-floats // _CACHE_LINE) * _CACHE_LINE
