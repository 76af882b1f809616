"""The ends of inversion intervals, for readings with bands of their own or outside the range."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask

_READINGS_AT_ONCE = 128  # each is compared with some thousand nodes
_HALVINGS = 64  # of the gap between two nodes: more than a float has bits


class BandPoints(NamedTuple):
    """The band at some points. It holds y where ((y - mean) / unit)² - leverage <= variance.

    The variance is the reading's, as a multiple of sigma². Outside the domain the mean is NaN.
    """

    mean: Floats
    leverage: Floats
    unit: float  # t times sigma

    def needed_variance(self, y: Floats) -> Floats:
        """The least variance at which the band holds each y."""
        return ((y - self.mean) / self.unit) ** 2 - self.leverage


@dataclass(frozen=True)
class EndSearch:
    """Finds one end of each interval: between two nodes by comparing, and then by halving."""

    band: Callable[[Floats], BandPoints]
    inward: Floats  # nodes from this end of the fitted range, across it and on beyond the other
    outward: Floats  # nodes from this end of it, away from it
    direction: int  # -1 for the low end, and 1 for the high
    limit: float  # where the model's domain ends

    def find(self, y: Floats, variance: Floats, estimate: Floats) -> Floats:
        """For readings in rising order, with their variances and their estimates of x."""
        # The band holds a reading at its estimate, even if it is too narrow to do so at any node.
        before_estimate = np.searchsorted(-self.direction * self.inward, -self.direction * estimate)
        first = np.minimum(self._first_holding(y, variance), before_estimate)
        inside = np.where(first < before_estimate, self.inward.take(first, mode="clip"), estimate)
        outside = self.inward[first - 1]

        # Where the band holds the reading at the end of the range or past it, go on until it stops.
        beyond = np.flatnonzero(first == 0)
        starts = np.searchsorted(self.direction * self.outward, self.direction * estimate[beyond])
        exits = self._first_leaving(y[beyond], variance[beyond], starts)
        inside[beyond] = np.where(exits > starts, self.outward[exits - 1], estimate[beyond])
        outside[beyond] = self.outward.take(exits, mode="clip")

        for _ in range(_HALVINGS):
            middle = inside / 2 + outside / 2
            holds = self.band(middle).needed_variance(y) <= variance
            inside = np.where(holds, middle, inside)
            outside = np.where(holds, outside, middle)
        inside[beyond[exits == len(self.outward)]] = self.limit
        return inside

    def _first_holding(self, y: Floats, variance: Floats) -> Ints:
        """For each reading, the first inward node at which the band holds it, or their count."""
        mean, leverage, unit = self._inward_band
        first = np.empty(len(y), np.intp)
        for start in range(0, len(y), _READINGS_AT_ONCE):
            rows = slice(start, start + _READINGS_AT_ONCE)
            closest = np.clip(mean, y[rows][0], y[rows][-1])
            least_needed = self._inward_band.needed_variance(closest)
            near = np.flatnonzero(least_needed <= variance[rows].max())  # no other can hold any
            needed = BandPoints(mean[near], leverage[near], unit).needed_variance(y[rows, None])
            holds = needed <= variance[rows, None]  # (readings, near nodes)
            first[rows] = np.append(near, len(mean))[_first_true(holds)]
        return first

    def _first_leaving(self, y: Floats, variance: Floats, starts: Ints) -> Ints:
        """For each reading, the first outward node from its start at which the band misses it.

        It is the count of the nodes if there is none.
        """
        mean, leverage, unit = self._outward_band
        first = np.full(len(y), len(mean))
        rows = np.arange(len(y))  # those that the band still holds
        for step in range(len(mean)):
            rows = rows[starts[rows] + step < len(mean)]
            if not len(rows):
                break
            nodes = starts[rows] + step
            needed = BandPoints(mean[nodes], leverage[nodes], unit).needed_variance(y[rows])
            misses = needed > variance[rows]
            first[rows[misses]] = nodes[misses]
            rows = rows[~misses]
        return first

    @cached_property
    def _inward_band(self) -> BandPoints:
        return self.band(self.inward)

    @cached_property
    def _outward_band(self) -> BandPoints:
        return self.band(self.outward)


def _first_true(rows: Mask) -> Ints:
    """The position of each row's first True, or the row's length."""
    first: Ints = np.pad(rows, ((0, 0), (0, 1)), constant_values=True).argmax(axis=1)
    return first
