"""Running sums for very many keys. Importing this module loads Numba."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, repeat
from typing import Any

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.kernels.by_key import CENTRE, PENDING, ROWS, RUN, add_by_key, make_scratch, run_rounding
from kaiki.kernels.simd import aligned_zeros
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, symmetric
from kaiki.numerics.threads import map_threads, split_range, thread_count
from kaiki.summary.accumulate import finite
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, check_keys
from kaiki.summary.summary import Summary, rounding


class Ledger:
    """Sums in one layout and scale: a record for each key, as `scatter.add_by_key` keeps it."""

    def __init__(self, layout: Layout, frame: Frame) -> None:
        self.layout, self._frame, size = layout, frame, len(layout.index)
        variables, tracked = len(frame.exponent), len(layout.design.tracked)
        sizes = CENTRE + variables, 2 * tracked, *[size * (size + 1) // 2] * 2
        ends, hi, lo, width = accumulate(-(-part // 8) * 8 for part in sizes)
        self._parts, self._hi, self._lo = (ends, hi, lo), slice(hi, lo), slice(lo, width)
        self._centre, self._ends = (
            slice(CENTRE, CENTRE + variables),
            slice(ends, ends + 2 * tracked),
        )
        self._records, self._log_weights = np.zeros((0, width)), np.zeros(0)
        self._numbers: dict[str, int] = {}
        self._carried: dict[int, DoubleDouble] = {}
        self._unchecked = 0  # no key has had more rows than this since its sums were carried
        self._dropped: Counter[str | None] = Counter()

    def add(self, batch: Batch, keys: Labels) -> None:
        layout, numbers = self.layout, self._numbered(keys.names)
        in_order = numbers[-1] == len(numbers) - 1 and (np.diff(numbers) == 1).all()
        recode, factors = (
            level_codes(layout.design, layout.levels, batch),
            np.array(layout.factors, np.intp).reshape(-1, 2),
        )
        members = np.array(
            [monomial for block in layout.blocks[1:] for monomial in block.monomials], np.intp
        )
        longest = min(RUN, max(1024, 2**20 // len(layout.design.tracked)))
        rooms = [
            make_scratch(longest, len(layout.monomials), len(layout.design.tracked))
            for _ in range(thread_count())
        ]

        @np.errstate(all="ignore")
        def prepared(span: slice) -> tuple[Rows, Any, Floats, Ints]:
            rows = observations(
                layout.design, batch, slice(run.start + span.start, run.start + span.stop)
            )
            own, codes = keys.codes[rows.positions], rows.recode(recode)
            own = own.astype(np.int32, copy=False) if in_order else numbers.take(own)
            where = [
                at[layout.cell_codes(b.categories, codes)]
                for b in layout.blocks[1:]
                for at in b.positions()
            ]
            weights = (
                np.empty(0)
                if rows.weights is None
                else np.ldexp(rows.weights, -2 * self._frame.weight_exponent)
            )
            return rows, own, weights, np.array(where, np.intp).reshape(len(members), len(own))

        def add_turn(turn: slice) -> None:
            for rows, own, weights, where in parts:
                add_by_key(
                    self._records, self._parts, own, rows.values, weights, self._frame.scale, factors, (members, where),
                    (turn.start, len(rooms)), *rooms[turn.start],
                )  # fmt: skip

        for run in split_range(0, batch.size, -(-batch.size // longest)):
            parts = map_threads(prepared, run.stop - run.start, 2**13)
            map_threads(add_turn, len(rooms), 1)
            for rows, own, _, _ in parts:
                self._dropped += rows.dropped
                if rows.weights is not None:
                    np.add.at(self._log_weights, own, np.log(rows.weights))
            self._unchecked += run.stop - run.start
            if self._unchecked > RUN:
                self._carry(self._records[:, PENDING])

    def _carry(self, pending: Floats) -> None:
        """Move aside the sums of the keys that have had many rows."""
        counts = pending.copy()
        for key in np.flatnonzero(counts > RUN / 4).tolist():
            record = self._records[key]
            sums = DoubleDouble(record[self._hi].copy(), record[self._lo].copy())
            self._carried[key] = sums + self._carried[key] if key in self._carried else sums
            record[self._hi] = record[self._lo] = pending[key] = counts[key] = 0
        self._unchecked = int(counts.max())

    def summary(self) -> Summary:
        records = self._records[: len(self._numbers)]
        sums, count = (
            DoubleDouble(records[:, self._hi], records[:, self._lo]),
            records[:, ROWS].astype(np.intp),
        )
        for key, carried in self._carried.items():
            sums[key] += carried
        products = symmetric(sums, self.layout.size)
        high, negated = np.split(
            np.where(count[:, None] > 0, records[:, self._ends], -np.inf), 2, axis=1
        )
        summary = Summary(
            self.layout, tuple(self._numbers), replace(self._frame, centre=records[:, self._centre].copy()), products,
            rounding(products, run_rounding(count)[:, None]), count, self._log_weights[: len(count)], -negated, high,
            self._dropped,
        )  # fmt: skip
        if (
            self.layout.factors
        ):  # powers about a first row are far more alike than powers about the mean
            summary = summary.recentred(summary.moments()[0])
        return finite(summary).trimmed()

    def _numbered(self, names: Sequence[str]) -> np.typing.NDArray[np.int32]:
        """Each key's record. A new key gets the next."""
        known = self._numbers
        numbers = np.fromiter(map(known.get, names, repeat(-1)), np.int32, len(names))
        new = np.flatnonzero(numbers < 0)
        numbers[new] = np.arange(len(known), len(known) + len(new))
        known.update(zip(map(names.__getitem__, new.tolist()), numbers[new].tolist(), strict=True))
        if len(known) > (held := len(self._records)):
            check_keys(len(known), self.layout)
            size, width = max(len(known), held * 3 // 2), self._records.shape[1]
            records = aligned_zeros(size * width).reshape(size, width)
            records[:held] = self._records
            self._records, self._log_weights = records, np.pad(self._log_weights, (0, size - held))
        return numbers
