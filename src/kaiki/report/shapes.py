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
_LEAST_STRAIGHT_SHARE = 0.95  # of a grid. Each joint between two pieces takes a little of it


class Piece(NamedTuple):
    """A straight stretch of an even grid, by the positions of its ends."""

    start: int
    end: int
    slope: float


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


def find_pieces(x: Floats, y: Floats) -> list[Piece]:
    """Return the straight pieces of y on an even grid x, or none unless they make up all of it."""
    is_straight = np.abs(np.diff(y, 2)) <= _tolerance(y)  # one for each three points in a row
    pieces = []
    start = 0
    for straight, run in groupby(is_straight.tolist()):
        length = len(list(run))
        if straight:
            end = start + length + 1
            rise = y[end] - y[start] if abs(y[end] - y[start]) > _tolerance(y) else 0.0
            pieces.append(Piece(start, end, slope=rise / (x[end] - x[start])))
        start += length
    if is_straight.mean() < _LEAST_STRAIGHT_SHARE or not 2 <= len(pieces) <= _MOST_PIECES:
        return []
    return pieces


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
