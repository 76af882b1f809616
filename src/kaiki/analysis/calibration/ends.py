"""The ends of inversion intervals, where all readings share one prediction band."""

from dataclasses import dataclass

import numpy as np

from kaiki.analysis.calibration.curves import Tabulated
from kaiki.numerics.arrays import Floats, Mask

SIDES = (-1, 1)  # the band's lower edge and its upper


@dataclass(frozen=True, kw_only=True)
class EndTables:
    """Finds one end of each interval, starting from that end of the fitted range.

    Each list has a table for each of the band's `SIDES`. A table finds only where a curve rises to
    a height, so an edge that must fall to a reading is negated, and so is the reading.
    """

    inward: list[Tabulated]  # side·edge, across the fitted range
    outward: list[Tabulated]  # -side·edge, away from it
    direction: int  # -1 for the low end, and 1 for the high
    limit: float  # where the model's domain ends

    def find(self, y: Floats) -> Floats:
        ends, is_held = _first_holding(self.inward, y)
        # Where the band holds the reading at the end of the range, go on until it does not.
        exits = [
            edge.first_reaching(-side * y[is_held])
            for side, edge in zip(SIDES, self.outward, strict=True)
        ]
        nearest = np.fmin(*exits) if self.direction > 0 else np.fmax(*exits)
        ends[is_held] = np.where(np.isnan(nearest), self.limit, nearest)
        return ends


def _first_holding(edges: list[Tabulated], y: Floats) -> tuple[Floats, Mask]:
    """Return the first x at which the band holds each y, and whether that is the first node."""
    x = np.full(len(y), edges[0].x[0])
    is_held = np.ones(len(y), bool)
    for side, edge in zip(SIDES, edges, strict=True):
        is_outside = side * y > edge.y[0]
        x[is_outside] = edge.first_reaching(side * y[is_outside])
        is_held &= ~is_outside

    # At a pole the whole band may leap over a reading, and come back to it from the other side.
    after_breaks = np.concatenate([edge.nodes_after_breaks for edge in edges])
    restarts = np.unique(after_breaks[np.isin(after_breaks, x[~is_held])]).tolist()
    leapt_over = [(x == restart) & ~is_held for restart in restarts]
    for restart, rows in zip(restarts, leapt_over, strict=True):
        remaining = [edge.starting_at(restart) for edge in edges]
        x[rows], _ = _first_holding(remaining, y[rows])
    return x, is_held
