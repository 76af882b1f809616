"""Where a curve of one variable reaches given heights.

The curve is tabulated once, with its turning points among the nodes. Between two nodes it is then
monotonic, so a search of the table brackets each answer, and a few secant steps finish it.

A break is a jump, a pole, or an edge of the curve's domain. `size` is always the curve's usual
size, which sets the rounding error of its values.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kaiki.analysis.calibration.roots import Curve, Points, find_roots
from kaiki.numerics.arrays import Floats, Ints

NOISE = 1e-13  # a change of less than this share of a curve's values may be rounding

# Each round narrows the search for a turning point 16 times, so all of them by 2^48.
_TURN_ROUNDS = 12
_TURN_GRID_POINTS = 33

# Only a step that is well above rounding, in y and in x, is searched for a break.
_LEAST_JUMP = 1e3 * NOISE
_LEAST_STEP_ULPS = 64
# Bisection leaves a smooth step about half of its change, and a break all of it.
_BREAK_SHARE = 0.6
_BREAK_BISECTIONS = 60  # more than a float has bits


@dataclass(frozen=True)
class Tabulated:
    """A curve at some nodes, between which it is monotonic. A NaN in y marks a break."""

    curve: Curve
    size: float
    x: Floats
    y: Floats
    turns: Floats  # the nodes at which it changes direction

    def in_direction(self, direction: int) -> Tabulated:
        """Return the table as it is for 1, and reversed for -1."""
        return self._take(slice(None, None, direction))

    def starting_at(self, start: float) -> Tabulated:
        """Return the table from the first node that is not before `start`, and is no break."""
        is_later = (self.x - start) * (self.x[-1] - self.x[0]) >= 0
        usable = is_later & ~np.isnan(self.y)
        first = int(usable.argmax()) if usable.any() else len(self.x) - 1
        return self._take(slice(first, None))

    @property
    def nodes_after_breaks(self) -> Floats:
        is_break = np.isnan(self.y)
        return self.x[1:][is_break[:-1] & ~is_break[1:]]

    def monotonic_pieces(self) -> Iterator[Tabulated]:
        """Yield the parts between breaks and turns, each in the order in which it rises."""
        is_break = np.isnan(self.y)
        cuts = np.flatnonzero(is_break | np.isin(self.x, self.turns)).tolist()
        for first, last in pairwise([0, *cuts, len(self.x) - 1]):
            start = first + 1 if is_break[first] else first
            stop = last if is_break[last] else last + 1
            if start < stop:
                piece = self._take(slice(start, stop))
                yield piece.in_direction(1 if piece.y[0] <= piece.y[-1] else -1)

    def first_reaching(self, y: Floats) -> Floats:
        """Return the first x, in the table's order, at which the curve is as high as each y.

        It is NaN if there is none.
        """
        reached = self._highest_so_far.searchsorted(y)
        found: Floats = np.append(self.x, np.nan)[reached]
        # At the first node, or just after a break, that node is the answer.
        y_before = np.append(np.nan, self.y)[reached]
        bracketed = np.flatnonzero(~np.isnan(y_before + found))
        after = reached[bracketed]
        before = after - 1
        found[bracketed] = find_roots(
            self.curve,
            y[bracketed],
            start=Points(self.x[before], self.y[before]),
            end=Points(self.x[after], self.y[after]),
            size=self.size,
        )
        return found

    @cached_property
    def _highest_so_far(self) -> Floats:
        return np.maximum.accumulate(np.where(np.isnan(self.y), -np.inf, self.y))

    def _take(self, nodes: slice) -> Tabulated:
        return replace(self, x=self.x[nodes], y=self.y[nodes])


def tabulate(curve: Curve, size: float, nodes: Floats) -> Tabulated:
    """Tabulate a curve at these nodes, on both sides of each break, and at each turn."""
    x, before_breaks = add_breaks(curve, size, nodes)
    positions = x.searchsorted(before_breaks, "right")
    y = np.insert(curve(x), positions, np.nan)
    x = np.insert(x, positions, before_breaks)

    brackets = bracket_turns(y, size)
    turns = np.sort(_find_peaks(curve, x[brackets.before], x[brackets.after], brackets.signs))
    new_nodes = np.setdiff1d(turns, x)
    positions = x.searchsorted(new_nodes)
    return Tabulated(
        curve=curve,
        size=size,
        x=np.insert(x, positions, new_nodes),
        y=np.insert(y, positions, curve(new_nodes)),
        turns=turns,
    )


class TurnBrackets(NamedTuple):
    """The positions of the nodes before and after each change of direction."""

    before: Ints
    after: Ints
    signs: Floats  # 1 for a peak, and -1 for a trough


def bracket_turns(y: Floats, size: float) -> TurnBrackets:
    """Find where the values change direction by more than rounding."""
    steps = np.diff(y)
    is_flat = np.abs(steps) <= NOISE * (np.abs(y[1:]) + size)
    moves = np.flatnonzero(~is_flat)  # with the NaN steps, so that no turn spans a break
    signs = np.sign(steps[moves])
    turns = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    return TurnBrackets(before=moves[turns], after=moves[turns + 1] + 1, signs=signs[turns])


def _find_peaks(curve: Curve, low: Floats, high: Floats, signs: Floats) -> Floats:
    """Return where sign·curve is highest between each low and high, from ever finer grids."""
    if not len(low):
        return low
    peaks = np.arange(len(low))
    for _ in range(_TURN_ROUNDS):
        grid = np.linspace(low, high, _TURN_GRID_POINTS)  # (points, peaks)
        heights = signs * curve(grid.ravel()).reshape(grid.shape)
        best = np.nan_to_num(heights, nan=-np.inf).argmax(axis=0)
        low = grid[np.maximum(best - 1, 0), peaks]
        high = grid[np.minimum(best + 1, _TURN_GRID_POINTS - 1), peaks]
    return low


def add_breaks(curve: Curve, size: float, nodes: Floats) -> tuple[Floats, Floats]:
    """Return the sorted nodes with both sides of each break, and the node before each break."""
    x = np.unique(nodes)
    before_breaks = np.empty(0)
    for _ in range(2):  # one step may hold both edges of a hole in the domain
        before, after = _find_breaks(curve, size, x)
        x = np.unique(np.concatenate([x, before, after]))
        before_breaks = np.union1d(before_breaks, before)
    return x, before_breaks


def _find_breaks(curve: Curve, size: float, x: Floats) -> tuple[Floats, Floats]:
    """Return the points just before and just after each break.

    Each step between two nodes is bisected, keeping the half that changes more, for as long as that
    half has most of the step's first change.
    """
    y = curve(x)
    changes = _change(y[:-1], y[1:])
    is_steep = changes > _LEAST_JUMP * (np.nan_to_num(np.abs(y[1:])) + size)
    is_long = np.diff(x) > _LEAST_STEP_ULPS * np.abs(np.spacing(x[1:]))
    steps = np.flatnonzero(is_steep & is_long)
    changes = changes[steps]
    start = Points(x[steps], y[steps])
    end = Points(x[steps + 1], y[steps + 1])

    for _ in range(_BREAK_BISECTIONS):
        middle_x = start.x / 2 + end.x / 2
        middle_y = curve(middle_x)
        in_first_half = _change(start.y, middle_y) >= _change(middle_y, end.y)
        start = Points(*np.where(in_first_half, start, [middle_x, middle_y]))
        end = Points(*np.where(in_first_half, [middle_x, middle_y], end))

        persists = _change(start.y, end.y) >= _BREAK_SHARE * changes
        changes = changes[persists]
        start = Points(start.x[persists], start.y[persists])
        end = Points(end.x[persists], end.y[persists])
        if not len(changes):
            break
    return start.x, end.x


def _change(before: Floats, after: Floats) -> Floats:
    """The size of a step in y. One that enters or leaves the domain is infinite."""
    crosses_edge = np.isnan(before) != np.isnan(after)
    return np.where(crosses_edge, np.inf, np.nan_to_num(np.abs(before - after)))
