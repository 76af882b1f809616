"""Exact quantiles of values that can be read again, in memory that does not grow with them.

This is the selection of Floyd and Rivest (1975). One pass draws a sample. The sample gives a narrow
window that almost surely holds the wanted value. The next pass counts the values below the window
and keeps those inside it, or if they are still too many, draws a sample of them in turn. Chance
affects only the number of passes, which is two for ten million values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.numerics.arrays import Floats

_MOST_KEPT = 2**18  # values in each window: 2 MB
_RATE_CUT = 4  # a sample that is full shrinks by this factor, so that it seldom has to
_MARGIN = 4.5  # standard deviations of a sample's rank. One window in 150,000 then misses


class Window(NamedTuple):
    """The values from `low` to `high`, both included."""

    low: float
    high: float


EVERYTHING = Window(-math.inf, math.inf)


class Census:
    """What one pass finds out about a window. Those of a table's parts can be merged."""

    def __init__(self, window: Window, *, wants_sample: bool = True) -> None:
        """Without a sample it gives counts and extremes, and cannot `locate`."""
        self.window = window
        self._wants_sample = wants_sample
        self.below = 0
        self.at_low = 0
        self.inside = 0  # the values strictly between the ends
        self.at_high = 0
        self.least = math.inf  # of those inside
        self.greatest = -math.inf
        self._rate = 1.0  # the share of those inside that the sample holds
        self._sample: list[Floats] = [np.empty(0)]
        self._sample_size = 0
        self._random = np.random.default_rng(0)

    def expect(self, count: int) -> None:
        """Prepare for about this many more values inside, so as to draw no more than will fit."""
        while self._sample_size + count * self._rate > _MOST_KEPT:
            self._lower_rate(self._rate / _RATE_CUT)

    def add(self, values: Floats) -> None:
        """Count some values. NaN is passed over."""
        is_whole = self.window == EVERYTHING
        inside = values if is_whole else self._count_outside(values)
        least, greatest = _find_extremes(inside)
        if is_whole and not math.isfinite(greatest - least):  # seldom, so it is not tested first
            inside = self._count_outside(values)
            least, greatest = _find_extremes(inside)
        self.inside += len(inside)
        self.least = min(self.least, least)
        self.greatest = max(self.greatest, greatest)
        if self._wants_sample:
            self._keep(inside, rate=1.0)

    def merge(self, other: Census) -> Census:
        """Add the other's values to this census, and return it."""
        self.below += other.below
        self.at_low += other.at_low
        self.inside += other.inside
        self.at_high += other.at_high
        self.least = min(self.least, other.least)
        self.greatest = max(self.greatest, other.greatest)
        self._lower_rate(other._rate)
        self._keep(np.concatenate(other._sample), rate=other._rate)
        return self

    def locate(self, rank: int) -> float | Window:
        """Return the value that has this many before it in order, or else where to look next."""
        low, high = self.window
        position = rank - self.below - self.at_low  # among the values inside
        if rank < self.below:
            return Window(-math.inf, low)
        if position < 0:
            return low
        if position >= self.inside + self.at_high:
            return Window(high, math.inf)
        if position >= self.inside:
            return high

        sample = self._sorted_sample
        if self._rate == 1:
            return float(sample[position])
        expected = position * len(sample) // self.inside
        reach = math.ceil(_MARGIN * math.sqrt(len(sample)) / 2)
        return Window(
            low=float(sample[expected - reach]) if expected >= reach else low,
            high=float(sample[expected + reach]) if expected + reach < len(sample) else high,
        )

    def _count_outside(self, values: Floats) -> Floats:
        """Count the values below the window and at its ends, and return those inside it."""
        low, high = self.window
        is_below = values < low
        self.below += int(np.count_nonzero(is_below))
        within = values.take(np.flatnonzero((values <= high) ^ is_below))
        above_low = within[within > low]
        inside = above_low[above_low < high]
        self.at_low += len(within) - len(above_low)
        self.at_high += len(above_low) - len(inside)
        return inside

    def _keep(self, values: Floats, *, rate: float) -> None:
        """Add to the sample from values that were themselves drawn at some rate."""
        self.expect(round(len(values) / rate))
        drawn = self._draw(values, self._rate / rate)
        self._sample.append(drawn)
        self._sample_size += len(drawn)

    def _lower_rate(self, rate: float) -> None:
        if rate < self._rate:
            self._sample = [self._draw(np.concatenate(self._sample), rate / self._rate)]
            self._sample_size = len(self._sample[0])
            self._rate = rate

    def _draw(self, values: Floats, share: float) -> Floats:
        """Return a copy of one value at random from each run of 1/share."""
        if share == 1:
            return values.copy()
        run = round(1 / share)
        starts = np.arange(0, len(values), run)
        positions = starts + self._random.integers(run, size=len(starts))
        return values.take(positions[positions < len(values)])

    @cached_property
    def _sorted_sample(self) -> Floats:
        """For use once the pass has ended."""
        return np.sort(np.concatenate(self._sample))


def _find_extremes(values: Floats) -> tuple[float, float]:
    return float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))


# Makes one pass over the values, and returns the census of each window.
TakeCensus: TypeAlias = Callable[[Sequence[Window]], Sequence[Census]]


def find_quantiles(whole: Census, parts: int, take_census: TakeCensus) -> list[float]:
    """Return the parts − 1 values that cut those inside the window of `whole` into equal parts.

    The quantile at p lies at position p·(n − 1) among the sorted values, by linear interpolation.
    That is type 7 of Hyndman and Fan (1996), R's default.
    """
    before = (whole.below + whole.at_low) * parts
    positions = [divmod(before + cut * (whole.inside - 1), parts) for cut in range(1, parts)]
    ranks = {rank for rank, _ in positions} | {rank + 1 for rank, rest in positions if rest}
    value_at = _select({rank: whole.locate(rank) for rank in ranks}, take_census)
    quantiles = []
    for rank, rest in positions:
        gap = value_at[rank + 1] - value_at[rank] if rest else 0.0
        quantiles.append(value_at[rank] + gap * (rest / parts))
    return quantiles


def _select(found: Mapping[int, float | Window], take_census: TakeCensus) -> dict[int, float]:
    """Make passes until each rank's window has become its value."""
    values = {rank: value for rank, value in found.items() if not isinstance(value, Window)}
    pending = {rank: window for rank, window in found.items() if isinstance(window, Window)}
    if not pending:
        return values
    windows = sorted(set(pending.values()))
    census_of = dict(zip(windows, take_census(windows), strict=True))
    narrowed = {rank: census_of[window].locate(rank) for rank, window in pending.items()}
    return values | _select(narrowed, take_census)
