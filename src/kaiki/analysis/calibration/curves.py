"""Where a curve of one variable reaches given heights.

It is tabulated once, with its turning points among the nodes. Between two nodes it is then monotonic, so a search of
the table brackets each answer, and a few secant steps finish it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kaiki.numerics.arrays import Floats, Ints

NOISE = 1e-13  # a change of less than this share of a curve's values may be rounding
_EPSILON = float(np.finfo(np.float64).eps)

Curve = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Tabulated:
    """A curve at some nodes, between which it is monotonic. A NaN marks a break."""

    curve: Curve
    size: float
    x: Floats
    y: Floats
    turns: Floats  # the nodes at which it changes direction

    @staticmethod
    def of(curve: Curve, size: float, nodes: Floats) -> Tabulated:
        """With nodes added on both sides of each break, and at each turn."""
        x, jumps = with_breaks(curve, size, nodes)
        x, y = (
            np.insert(x, at := x.searchsorted(jumps, "right"), jumps),
            np.insert(curve(x), at, np.nan),
        )
        before, after, signs = turns_of(y, size)
        turns = np.sort(_peaks(curve, x[before], x[after], signs))
        at = x.searchsorted(new := np.setdiff1d(turns, x))
        return Tabulated(curve, size, np.insert(x, at, new), np.insert(y, at, curve(new)), turns)

    def going(self, way: int) -> Tabulated:
        return replace(self, x=self.x[::way], y=self.y[::way])

    def onward(self, start: float) -> Tabulated:
        """From the first node, in the table's order, that is not before `start` and is no break."""
        later = ((self.x - start) * (self.x[-1] - self.x[0]) >= 0) & ~np.isnan(self.y)
        first = int(later.argmax()) if later.any() else len(self.x) - 1
        return replace(self, x=self.x[first:], y=self.y[first:])

    @property
    def resumptions(self) -> Floats:
        """The node after each break."""
        return self.x[1:][np.isnan(self.y[:-1]) & ~np.isnan(self.y[1:])]

    def stretches(self) -> Iterator[Tabulated]:
        """The parts between breaks and turns, each in the order in which it rises."""
        gaps = np.isnan(self.y)
        cuts = [0, *np.flatnonzero(gaps | np.isin(self.x, self.turns)).tolist(), len(gaps) - 1]
        for first, last in pairwise(cuts):
            span = slice(first + gaps[first], last + 1 - gaps[last])
            if span.start < span.stop:
                part = replace(self, x=self.x[span], y=self.y[span])
                yield part.going(1 if part.y[0] <= part.y[-1] else -1)

    @cached_property
    def _highest(self) -> Floats:
        return np.maximum.accumulate(np.where(np.isnan(self.y), -np.inf, self.y))

    def first_reaching(self, y: Floats) -> Floats:
        """For each y, the first x in the table's order at which the curve is that high. NaN if there is none."""
        after = self._highest.searchsorted(y)
        found: Floats = np.append(self.x, np.nan)[after]
        rows = np.flatnonzero(~np.isnan(np.append(np.nan, self.y)[after] + found))
        a, b, y = after[rows] - 1, after[rows], y[rows]
        found[rows] = _solve(
            self.curve, y, self.x[a], self.y[a] - y, self.x[b], self.y[b] - y, self.size
        )
        return found


def turns_of(y: Floats, size: float) -> tuple[Ints, Ints, Floats]:
    """The nodes before and after each change of direction, and 1 for a peak or -1 for a trough."""
    steps = np.diff(y)
    moves = np.flatnonzero(~(np.abs(steps) <= NOISE * (np.abs(y[1:]) + size)))
    signs = np.sign(steps[moves])
    at = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    return moves[at], moves[at + 1] + 1, signs[at]


def _peaks(curve: Curve, a: Floats, b: Floats, signs: Floats) -> Floats:
    """Where the signed curve is highest between each a and b, by looking ever closer."""
    for _ in range(12 * bool(len(a))):
        x = np.linspace(a, b, 33)
        best = np.nan_to_num(signs * curve(x.ravel()).reshape(x.shape), nan=-np.inf).argmax(axis=0)
        a, b = np.take_along_axis(x, np.clip([best - 1, best + 1], 0, len(x) - 1), axis=0)
    return a


def with_breaks(curve: Curve, size: float, nodes: Floats) -> tuple[Floats, Floats]:
    """Nodes in order, with both sides of each break among them, and the one before each break."""
    x, before = np.unique(nodes), np.empty(0)
    for _ in range(2):  # a step may hold both sides of a hole
        a, b = _breaks(curve, size, x)
        x, before = np.unique(np.r_[x, a, b]), np.union1d(before, a)
    return x, before


def _breaks(curve: Curve, size: float, x: Floats) -> tuple[Floats, Floats]:
    """Points just before and after each jump, pole and edge of the domain: where halving a step leaves it whole."""

    def change(u: Floats, v: Floats) -> Floats:
        return np.where(np.isnan(u) != np.isnan(v), np.inf, np.nan_to_num(np.abs(u - v)))

    y = curve(x)
    steps = np.array([x[:-1], y[:-1], x[1:], y[1:], change(y[:-1], y[1:])])
    noise = 1e3 * NOISE * (np.nan_to_num(np.abs(y[1:])) + size)
    steps = steps[:, (steps[4] > noise) & (np.diff(x) > 64 * np.abs(np.spacing(x[1:])))]
    for _ in range(60):
        a, at_a, b, at_b, whole = steps
        middle = a / 2 + b / 2
        at_middle = curve(middle)
        left = change(at_a, at_middle) >= change(at_middle, at_b)
        steps = np.where(
            left, [a, at_a, middle, at_middle, whole], [middle, at_middle, b, at_b, whole]
        )
        if not (steps := steps[:, change(steps[1], steps[3]) >= 0.6 * whole]).size:
            break
    return steps[0], steps[2]


def _solve(
    curve: Curve, y: Floats, a: Floats, at_a: Floats, b: Floats, at_b: Floats, size: float
) -> Floats:
    """Where the curve equals y between a and b, at which it differs from y by `at_a` and `at_b`, of opposite signs.

    This is Anderson and Björck's false position, with every other step a halving once it has proved slow.
    """
    found = np.empty(len(y))
    rows: Ints = np.arange(len(y))
    for step in range(200):
        if not len(rows):
            break
        x = b + (a - b) * (0.5 if step > 4 and step % 2 else at_b / (at_b - at_a))
        found[rows], at_x = x, curve(x) - y
        crossed, shrink = (at_x > 0) != (at_b > 0), 1 - at_x / at_b
        a, at_a = (
            np.where(crossed, b, a),
            np.where(crossed, at_b, at_a * np.where(shrink > 0, shrink, 0.5)),
        )
        going = (np.abs(at_x) > 2 * _EPSILON * (np.abs(y) + size)) & (
            np.abs(x - a) > 2 * _EPSILON * np.abs(x)
        )
        rows, y, a, at_a, b, at_b = (
            rows[going],
            y[going],
            a[going],
            at_a[going],
            x[going],
            at_x[going],
        )
    return found
