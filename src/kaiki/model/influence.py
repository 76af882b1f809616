"""Rows that sway a fit: by a wild target, alone or in a crowd, or by a wild value in a column."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kaiki.model.checks import LEVEL
from kaiki.model.fitted import Fitted
from kaiki.model.residuals import Piece
from kaiki.record import Record

_LISTED = 5
_FAR = 2.5  # in sigmas. Normal errors put a tenth of the residual sum of squares beyond it.


@dataclass(frozen=True)
class InfluentialRow(Record):
    place: str  # the file and line, or the row
    cooks_distance: float
    studentized: float
    leverage: float
    warns: bool  # it is an outlier even among this many rows, and it moves the fit or its sigma


class Influence:
    def __init__(self, model: Fitted) -> None:
        self.model = model
        self.top: list[tuple[float, float, float, Callable[[], str]]] = []  # Cook's distance, t, leverage and place
        self.far_rows, self.far_squares = 0, 0.0
        # For each variable, the rows that hold much of its variance: their root weight, their z and their place.
        self.extremes: list[list[tuple[float, float, Callable[[], str]]]] = [[] for _ in model.design.variables[:-1]]

    def add(self, piece: Piece) -> None:
        cooks, far = piece.cooks_distance, piece.e[np.abs(piece.e) > _FAR]
        rivals = np.flatnonzero(cooks > (self.top[-1][0] if len(self.top) == _LISTED else 0))
        for i in rivals[np.argsort(-cooks[rivals], kind="stable")[:_LISTED]]:
            self.top.append((float(cooks[i]), float(piece.studentized[i]), float(1 - piece.room[i]), piece.place(i)))
        self.top = sorted(self.top, key=lambda row: -row[0])[:_LISTED]
        self.far_rows, self.far_squares = self.far_rows + len(far), self.far_squares + float(far @ far)
        for variable, i in np.argwhere(np.abs(piece.z[:-1]) * piece.roots > 0.4):
            self.extremes[variable].append((piece.roots[i], piece.z[variable, i], piece.place(i)))

    @property
    def far_share(self) -> float:
        return self.far_squares / max(self.model.df_resid, 1)

    @property
    def crowd(self) -> bool:
        """Whether several outliers inflate sigma so much that none of them stands out alone."""
        return self.far_rows > 1 and self.far_share >= 0.7

    def rows(self) -> tuple[InfluentialRow, ...]:
        """Those with the greatest Cook's distance."""
        from scipy import special

        df, rows = self.model.df_resid, []
        for distance, t, leverage, place in self.top:
            outlier = 2 * special.stdtr(df - 1, -abs(t)) * self.model.n < LEVEL
            warns = (outlier and (distance >= 0.1 or t * t >= 0.05 * df)) or (self.crowd and abs(t) > _FAR)
            rows.append(InfluentialRow(place(), distance, t, leverage, bool(warns)))
        return tuple(rows)

    def lone_values(self) -> Iterator[tuple[int, list[str]]]:
        """Each variable whose spread comes almost wholly from a few rows, and where they stand."""
        for variable, rows in enumerate(self.extremes):
            if not 0 < len(rows) <= self.model.n / 10:
                continue
            roots, z = np.array([row[:2] for row in rows]).T
            rest = 1 - roots**2 @ z**2 - (roots**2 @ z) ** 2 / (1 - roots @ roots)
            # Several rows that differ from a constant rest are just a rare indicator.
            if rest < 0.005 and (len(rows) == 1 or rest > 1e-14 or np.abs(z).max() > 1e3 * np.abs(z).min()):
                yield variable, [place() for _, _, place in rows]
