"""The inverse of a fitted curve: tabulated once, and then looked up for each reading.

The inversion interval holds every x at which the reading lies in the model's prediction band,
|y - f(x)| <= t·sigma·sqrt(h(x) + 1/(m·w)), for the mean of m measurements of weight w. For a
straight line that is Fieller's interval.
"""

from enum import IntEnum
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.analysis.calibration.bands import EndSearch
from kaiki.analysis.calibration.curves import NOISE, Tabulated, add_breaks, bracket_turns, tabulate
from kaiki.analysis.calibration.ends import SIDES, EndTables
from kaiki.analysis.calibration.fitted import FittedCurve
from kaiki.errors import LimitError
from kaiki.numerics.arrays import Floats

# Across the fitted range. The first count that gives each turn enough nodes is used.
_NODE_COUNTS = (2**12, 2**15, 2**18)
_NODES_PER_TURN = 64
# Beyond the range, nodes stand at these multiples of its width: 32 to each doubling.
_DISTANCES = 2 ** np.arange(-20, 40, 1 / 32)
# On a way that leads to 0, where many functions have a pole, they also halve the distance to it.
_HALVINGS = 2.0 ** -np.arange(1, 1000)
_DIRECTIONS = (-1, 1)  # to the interval's low end, and to its high
# A U-shaped curve reaches a high reading on both sides of the range. One side is taken only if the
# other is this many times farther from the range, as it is for a reading just past a standard.
_CLEARLY_FARTHER = 10

Statuses: TypeAlias = NDArray[np.uint8]


class Status(IntEnum):
    """What became of a reading. Users see the name, in lower case."""

    OK = 0
    MISSING = 1
    NONE = 2
    SEVERAL = 3
    UNBOUNDED = 4
    NO_INTERVAL = 5
    NOT_ESTIMABLE = 6
    BELOW = 7
    ABOVE = 8


class InverseCurve:
    def __init__(self, curve: FittedCurve) -> None:
        self._curve = curve
        first_nodes = _nodes_across(*curve.fitted_range, _NODE_COUNTS[0])
        self._is_estimable = not curve.is_not_estimable(first_nodes).any()
        if not self._is_estimable:
            return

        nodes, self._size = _choose_nodes(curve)
        table = tabulate(curve.mean, self._size, nodes)
        self._pieces = list(table.monotonic_pieces())
        self._turning_heights = curve.mean(table.turns).tolist()
        self._nodes = table.x
        if curve.has_band and not curve.has_own_weights:
            edges = [self._tabulate_edge(nodes, side=side, sign=side) for side in SIDES]
            self._ends = [self._tabulate_end(edges, direction) for direction in _DIRECTIONS]

    def estimate(self, y: Floats) -> tuple[Floats, Statuses]:
        """Return the x of each reading, or NaN and the reason. The readings are in rising order."""
        if not self._is_estimable:
            return np.full(len(y), np.nan), np.full(len(y), Status.NOT_ESTIMABLE, np.uint8)
        x, status = self._estimate_within(y)
        rows = np.flatnonzero((status == Status.NONE.value) & np.isfinite(y))
        if len(rows):
            x[rows], status[rows] = self._estimate_beyond(y[rows])
        return x, status

    def find_intervals(self, y: Floats, x: Floats, weights: Floats | None) -> Floats:
        """Return the low and the high ends as (2, n), given what `estimate` was given and found.

        `weights` has one for each reading, if they have their own. A NaN gives NaN ends.
        """
        curve = self._curve
        ends = np.full((2, len(y)), np.nan)
        if not (curve.has_band and self._is_estimable):
            return ends
        variance = np.zeros(len(y)) if weights is None else curve.reading_variance(weights)
        is_known = ~np.isnan(x + variance + curve.shared_variance(x))
        low, high = curve.fitted_range
        is_tabulated = (low <= x) & (x <= high) & (weights is None)

        rows = np.flatnonzero(is_known & is_tabulated)
        if len(rows):
            ends[:, rows] = [end.find(y[rows]) for end in self._ends]
        rows = np.flatnonzero(is_known & ~is_tabulated)
        if len(rows):
            ends[:, rows] = [end.find(y[rows], variance[rows], x[rows]) for end in self._searches]

        # Without noise the band has no width, and rounding could put an end on the wrong side.
        # Where the fit cannot estimate the curve, nothing bounds the band.
        lows = np.where(curve.is_not_estimable(ends[0]), -np.inf, np.fmin(ends[0], x))
        highs = np.where(curve.is_not_estimable(ends[1]), np.inf, np.fmax(ends[1], x))
        return np.where(is_known, [lows, highs], np.nan)

    def _estimate_within(self, y: Floats) -> tuple[Floats, Statuses]:
        """Solve for each reading that the curve reaches exactly once in the fitted range."""
        crossings = np.zeros(len(y), np.intp)
        spans = [self._readings_between(y, piece.y[0], piece.y[-1]) for piece in self._pieces]
        for piece, span in zip(self._pieces, spans, strict=True):
            crossings[span] += 2 if _is_flat(piece) else 1
        for height in self._turning_heights:  # two pieces share this node, and both counted it
            crossings[self._readings_between(y, height, height)] -= 1

        x = np.full(len(y), np.nan)
        for piece, span in zip(self._pieces, spans, strict=True):
            rows = span.start + np.flatnonzero(crossings[span] == 1)
            if len(rows):
                x[rows] = piece.first_reaching(np.minimum(y[rows], piece.y[-1]))

        by_crossings = np.array([Status.NONE, Status.OK, Status.SEVERAL], np.uint8)
        return x, by_crossings[np.minimum(crossings, 2)]

    def _estimate_beyond(self, y: Floats) -> tuple[Floats, Statuses]:
        """Solve on the curve outside the fitted range, as far as its first turn or break."""
        below, above = (self._solve_on(piece, y) for piece in self._outer_pieces)
        low, high = self._curve.fitted_range
        distance_below = np.where(np.isnan(below), np.inf, low - below)
        distance_above = np.where(np.isnan(above), np.inf, above - high)
        sides = [
            _CLEARLY_FARTHER * distance_below < distance_above,
            _CLEARLY_FARTHER * distance_above < distance_below,
        ]
        unsolved = np.where(np.isnan(below), Status.NONE, Status.SEVERAL)
        status = np.select(sides, [Status.BELOW, Status.ABOVE], unsolved).astype(np.uint8)
        return np.select(sides, [below, above], np.nan), status

    def _solve_on(self, piece: Tabulated | None, y: Floats) -> Floats:
        x = np.full(len(y), np.nan)
        if piece is not None and not _is_flat(piece):
            rows = (piece.y[0] <= y) & (y <= piece.y[-1])
            x[rows] = piece.first_reaching(y[rows])
        return np.where(self._curve.is_not_estimable(x), np.nan, x)

    @cached_property
    def _outer_pieces(self) -> list[Tabulated | None]:
        """The monotonic part of the curve that leads away from each end of the fitted range."""
        pieces = []
        for direction in _DIRECTIONS:
            nodes = self._nodes_leaving(direction)
            table = tabulate(self._curve.mean, self._size, nodes)
            touching = (piece for piece in table.monotonic_pieces() if nodes[0] in piece.x)
            pieces.append(next(touching, None))
        return pieces

    def _readings_between(self, y: Floats, low: float, high: float) -> slice:
        """Find the sorted readings from low to high, or within rounding of those."""
        start = y.searchsorted(low - NOISE * (abs(low) + self._size))
        stop = y.searchsorted(high + NOISE * (abs(high) + self._size), "right")
        return slice(start, stop)

    @cached_property
    def _searches(self) -> list[EndSearch]:
        searches = []
        for direction in _DIRECTIONS:
            outward, limit = self._outward_nodes(direction)
            far_side, _ = self._outward_nodes(-direction)
            inward = np.concatenate([self._nodes[::-direction], far_side])
            searches.append(
                EndSearch(
                    self._curve.band,
                    inward=inward,
                    outward=outward,
                    direction=direction,
                    limit=limit,
                )
            )
        return searches

    def _tabulate_end(self, edges: list[Tabulated], direction: int) -> EndTables:
        nodes, limit = self._outward_nodes(direction)
        beyond = [self._tabulate_edge(nodes, side=side, sign=-side) for side in SIDES]
        return EndTables(
            inward=[edge.in_direction(-direction) for edge in edges],
            outward=[edge.in_direction(direction) for edge in beyond],
            direction=direction,
            limit=limit,
        )

    def _tabulate_edge(self, nodes: Floats, *, side: int, sign: int) -> Tabulated:
        curve = self._curve
        return tabulate(lambda x: sign * curve.edge(x, side=side), self._size, nodes)

    def _outward_nodes(self, direction: int) -> tuple[Floats, float]:
        """Return nodes that lead away from one end of the fitted range, and the domain's end."""
        nodes, _ = add_breaks(self._curve.mean, self._size, self._nodes_leaving(direction))
        nodes = nodes[::direction]
        # Where the model's domain ends, as a square root's does at 0, so does the interval.
        is_outside = self._curve.is_outside_domain(nodes)
        if not is_outside.any():
            return nodes, direction * np.inf
        nodes = nodes[: is_outside.argmax()]
        return nodes, float(nodes[-1])

    def _nodes_leaving(self, direction: int) -> Floats:
        """The first is the end of the fitted range, and the others are in no order."""
        low, high = self._curve.fitted_range
        start = high if direction > 0 else low
        width = (high - low) or abs(start) or 1.0
        return _nodes_beyond(start, direction * width)


def _is_flat(piece: Tabulated) -> bool:
    """Whether it stays at one height, and so reaches that height at many x."""
    rounding = NOISE * (abs(piece.y[-1]) + piece.size)
    return bool(piece.y[-1] - piece.y[0] <= rounding and piece.x[0] != piece.x[-1])


def _choose_nodes(curve: FittedCurve) -> tuple[Floats, float]:
    """Return enough nodes across the fitted range, and the curve's usual size there."""
    for count in _NODE_COUNTS:
        nodes = _nodes_across(*curve.fitted_range, count)
        y = curve.mean(nodes)
        size = float(np.median(np.nan_to_num(np.abs(y))))  # a median, which no pole sways
        most_turns = count // _NODES_PER_TURN
        if len(bracket_turns(y, size).signs) < most_turns:
            return nodes, size
    raise LimitError(
        f"The curve turns over {most_turns:,} times in the fitted range, too often to invert."
    )


def _nodes_across(low: float, high: float, count: int) -> Floats:
    """Return Chebyshev nodes, with which no period keeps step, and others in every decade."""
    chebyshev = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2
    nodes = [np.array([low, high]), chebyshev]
    if low > 0 or high < 0:
        nodes.append(np.geomspace(low, high, count // 4))
    return np.unique(np.clip(np.concatenate(nodes), low, high))


def _nodes_beyond(start: float, step: float) -> Floats:
    """Return nodes from an end of the fitted range, on the side to which `step` points."""
    parts = [np.array([start]), start + step * _DISTANCES]
    if np.sign(start) == -np.sign(step):
        parts += [start * _HALVINGS, np.zeros(1)]
    nodes: Floats = np.concatenate(parts)
    return nodes[np.isfinite(nodes)]
