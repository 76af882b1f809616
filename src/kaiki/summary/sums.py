"""What a range of rows adds to a summary."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from operator import add

import numpy as np

from kaiki.formula.rows import Rows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, joined


@dataclass(frozen=True)
class Sums:
    """In one frame and layout, so that they simply add. The fields are as in `Summary`."""

    pieces: list[DoubleDouble]  # of the products
    count: Ints
    log_weights: Floats
    low: Floats
    high: Floats
    dropped: Counter[str | None]

    @staticmethod
    def of(pieces: list[DoubleDouble], rows: Rows, key: Ints | None, key_count: int) -> Sums:
        logs = None if rows.weights is None else np.log(rows.weights)
        if key is None:
            low, high = (
                rows.values.min(axis=1, initial=np.inf),
                rows.values.max(axis=1, initial=-np.inf),
            )
            count, total = (
                np.array([rows.values.shape[1]]),
                np.array([0.0 if logs is None else logs.sum()]),
            )
            return Sums(pieces, count, total, low[None], high[None], rows.dropped)
        low, high = (np.full((len(rows.values), key_count), end) for end in (np.inf, -np.inf))
        for least, greatest, values in zip(low, high, rows.values, strict=True):
            np.minimum.at(least, key, values)
            np.maximum.at(greatest, key, values)
        total = (
            np.zeros(key_count)
            if logs is None
            else np.bincount(key, logs, key_count).astype(np.float64)
        )
        return Sums(
            pieces, np.bincount(key, minlength=key_count), total, low.T, high.T, rows.dropped
        )

    @staticmethod
    def stacked(parts: list[Sums], pairs: list[int], dropped: Counter[str | None]) -> Sums:
        """One key from each part. `pairs` is the number of pairs of monomials in each piece."""
        pieces = [
            joined([part.pieces[i].reshape(count, 1, -1) for part in parts], axis=1)
            for i, count in enumerate(pairs)
        ]
        by_key = zip(
            *((part.count, part.log_weights, part.low, part.high) for part in parts), strict=True
        )
        count, log_weights, low, high = map(np.concatenate, by_key)
        return Sums(pieces, count, log_weights, low, high, dropped)

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            list(map(add, self.pieces, other.pieces)),
            self.count + other.count,
            self.log_weights + other.log_weights,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.dropped + other.dropped,
        )
