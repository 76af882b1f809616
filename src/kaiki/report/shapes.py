"""The shape of some predictions along one column: a line, straight pieces, or a curve."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from kaiki.charts.contrasts import encode_rows, has_errors
from kaiki.data import Batch
from kaiki.model.combinations import Combinations
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

# Predictions are on a line if they miss it by less than these shares of their range and size.
_EXACT_SHARE = 1e-7
_ROUNDING_SHARE = 1e-14
# A bend that holds less than this share of the predictions' spread is too slight to see.
_LEAST_BEND_SHARE = 0.05
# A bend is believed below this p. It is strict, because a model may have many columns.
_BEND_LEVEL = 0.01
# For a fit without tests: the least sum of squares of a believed bend, in units of sigma².
_LEAST_BEND_SQUARES = 9
_MOST_PIECES = 5
_GRID_POINTS = 1_001  # enough to place a peak or a joint to three digits
_LEAST_GAP_SHARE = 1e-5  # of a grid's range. Closer points would hide a joint between them


class Piece(NamedTuple):
    """A straight stretch of a grid, by the positions of its ends."""

    start: int
    end: int
    is_flat: bool


def slope_weights(x: Floats) -> Floats:
    """Return w such that w·y is the least-squares slope of any y on x."""
    span = np.ptp(x)
    centred = (x - x.mean()) / span
    centred -= centred.mean()
    weights: Floats = centred / (centred @ centred) / span
    return weights


def is_line(x: Floats, y: Floats) -> bool:
    return bool(np.abs(_remove_line(x, y)).max() <= _tolerance(y))


def is_clearly_bent(model: Fit, rows: Batch, x: Floats, y: Floats) -> bool:
    """Whether the predictions y at these rows bend enough to see, and more than chance would."""
    from scipy import special

    bend = _remove_line(x, y)
    if bend.std() < _LEAST_BEND_SHARE * y.std():
        return False
    if not has_errors(model):
        is_noise = model.results.n * bend.var() < _LEAST_BEND_SQUARES * model.results.sigma**2
        return not is_noise

    # Wald's test of all the independent ways in which the terms can bend along x.
    features = encode_rows(model, rows)
    bends = Combinations.of_rows(model, _remove_line(x, features))
    contrasts, sizes, _ = np.linalg.svd(bends.directions, full_matrices=False)
    contrasts = contrasts[:, sizes > _EXACT_SHARE * sizes[0]].T
    f_statistic = Combinations(model, contrasts @ bends.directions).wald_f(contrasts @ bend)
    return not special.fdtrc(len(contrasts), bends.df, f_statistic) >= _BEND_LEVEL


def make_grid(values: Floats) -> Floats:
    """Return rising points that cover the range of some values, and are dense where those are."""
    even = np.linspace(values.min(), values.max(), _GRID_POINTS)
    distinct = np.unique(values)
    least_gap = _LEAST_GAP_SHARE * np.ptp(values)
    distinct = distinct[np.diff(distinct, prepend=-np.inf) > least_gap]
    is_apart = np.abs(even[:, None] - distinct).min(axis=1) > least_gap
    return np.union1d(distinct, even[is_apart])


def find_pieces(x: Floats, y: Floats) -> list[Piece]:
    """Return the straight pieces of y on a grid x, or none unless a few make up all of it.

    A point that lies on no piece, as 0 does for x > 0, is a piece by itself.
    """
    tolerance = _tolerance(y)
    shares = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    chords = y[:-2] + shares * (y[2:] - y[:-2])
    is_straight = np.abs(y[1:-1] - chords) <= tolerance  # one for each three points in a row
    pieces = []
    is_covered = np.zeros(len(x), bool)
    start = 0
    for straight, run in groupby(is_straight.tolist()):
        length = len(list(run))
        own = slice(start, start + length + 2)
        if straight and np.abs(_remove_line(x[own], y[own])).max() <= tolerance:
            is_covered[own] = True
            pieces.append(Piece(start, own.stop - 1, is_flat=bool(np.ptp(y[own]) <= tolerance)))
        start += length
    pieces += [Piece(point, point, is_flat=True) for point in np.flatnonzero(~is_covered).tolist()]
    return sorted(pieces) if 2 <= len(pieces) <= _MOST_PIECES else []


def find_turns(y: Floats) -> list[int]:
    """Return the positions of the two ends, and of each peak and trough between them."""
    steps = np.diff(y)
    moving = np.flatnonzero(np.abs(steps) > _tolerance(y))
    is_rising = steps[moving] > 0
    turns = moving[1:][is_rising[1:] != is_rising[:-1]]
    return [0, *turns.tolist(), len(y) - 1]


def roundest_between(low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` to `high`."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if low <= value <= high)


def _remove_line(x: Floats, y: Floats) -> Floats:
    """Subtract the least-squares line in x from y, which is (points,) or (points, columns)."""
    centred = y - y.mean(axis=0)
    offsets = x - x[0]
    line: Floats = np.multiply.outer(offsets - offsets.mean(), slope_weights(x) @ centred)
    rest: Floats = centred - line
    return rest


def _tolerance(y: Floats) -> float:
    return float(_EXACT_SHARE * np.ptp(y) + _ROUNDING_SHARE * np.abs(y).max())
