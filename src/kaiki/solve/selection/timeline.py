"""How many rows there are at each time, and where that puts the blocks of a forward validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats

_MOST_BINS = 2**14  # 45 years of days keep a bin each
_LEAST_WIDTH = 2.0**-40  # of a day, this is less than a microsecond
# The earliest rows are only fitted. With fewer, a curve or a season that all the rows can support
# would be judged by fits that cannot yet see it.
_SHARE_ONLY_FITTED = 0.5


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """A histogram of times, in bounded memory.

    Its width is the least power of two that leaves few enough bins with rows in them. So it does
    not depend on the order of the rows, nor on how they were divided into batches.
    """

    width: float
    edges: Floats  # (bins,): the lower edge of each bin that has rows, rising
    counts: Floats  # (bins,)

    @staticmethod
    def empty() -> Timeline:
        return Timeline(width=_LEAST_WIDTH, edges=np.empty(0), counts=np.empty(0))

    def with_times(self, times: Floats) -> Timeline:
        """Count more rows. Those with no time are left out."""
        rounded = _round_down(times[np.isfinite(times)], self.width)
        edges, counts = np.unique(rounded, return_counts=True)
        return self + Timeline(width=self.width, edges=edges, counts=counts.astype(np.float64))

    def __add__(self, other: Timeline) -> Timeline:
        width = max(self.width, other.width)
        edges = np.concatenate([self.edges, other.edges])
        counts = np.concatenate([self.counts, other.counts])
        while True:
            edges, bins = np.unique(_round_down(edges, width), return_inverse=True)
            counts = np.bincount(bins, counts).astype(np.float64)
            if len(edges) <= _MOST_BINS:
                return Timeline(width=width, edges=edges, counts=counts)
            width *= 2

    def block_starts(self, count: int) -> Floats:
        """Return the first time of up to `count` blocks, which share the later rows evenly.

        Rows of one time stay together, so there may be fewer blocks. If there are three times or
        more, there are at least two blocks, and some rows before them.
        """
        bins = len(self.edges)
        if bins < 3:
            return np.empty(0)
        rows_through = self.counts.cumsum()
        shares = np.linspace(_SHARE_ONLY_FITTED, 1, count, endpoint=False)
        # A block starts with the first bin whose middle row is past the block's share of the rows.
        firsts = np.searchsorted(rows_through - self.counts / 2, shares * rows_through[-1])
        firsts[0] = np.clip(firsts[0], 1, bins - 2)
        firsts[1:] = np.clip(firsts[1:], firsts[0] + 1, bins - 1)
        starts: Floats = self.edges[np.unique(firsts)]
        return starts


def _round_down(times: Floats, width: float) -> Floats:
    rounded: Floats = np.floor(times / width) * width
    return rounded
