"""Solving curve(x) = y for many y at once, each within a bracket of its own."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.numerics.arrays import Floats, Ints

_TOLERANCE = 2 * float(np.finfo(np.float64).eps)  # relative, in y or in x
_QUICK_STEPS = 5  # a smooth curve needs no more; after these, every other step is a bisection
_MOST_STEPS = 200  # half of them bisect, which is more often than a float has bits

Curve: TypeAlias = Callable[[Floats], Floats]


class Points(NamedTuple):
    x: Floats
    y: Floats


def find_roots(curve: Curve, y: Floats, *, start: Points, end: Points, size: float) -> Floats:
    """Return the x between `start` and `end` at which the curve equals y. All arrays are (n,).

    The method is false position, as modified by Anderson and Björck (1973). Of each bracket, b is
    the newest point and a is the last one on the other side of the root. While a stays, its
    residual is scaled down, so that the steps do not all fall on one side.

    size: the curve's usual size, which sets the rounding error of its values.
    """
    roots = np.empty(len(y))
    rows: Ints = np.arange(len(y))  # those still unsolved
    a = start.x
    b = end.x
    residual_a = start.y - y
    residual_b = end.y - y
    for step in range(_MOST_STEPS):
        if not len(rows):
            break
        bisects = step >= _QUICK_STEPS and step % 2 == 1
        share = 0.5 if bisects else residual_b / (residual_b - residual_a)
        x = b + (a - b) * share
        residual = curve(x) - y
        roots[rows] = x

        crossed = (residual > 0) != (residual_b > 0)
        scale = 1 - residual / residual_b
        scale = np.where(scale > 0, scale, 0.5)
        a = np.where(crossed, b, a)
        residual_a = np.where(crossed, residual_b, residual_a * scale)

        misses = np.abs(residual) > _TOLERANCE * (np.abs(y) + size)
        has_room = np.abs(x - a) > _TOLERANCE * np.abs(x)
        unsolved = misses & has_room
        rows = rows[unsolved]
        y = y[unsolved]
        a = a[unsolved]
        b = x[unsolved]
        residual_a = residual_a[unsolved]
        residual_b = residual[unsolved]
    return roots
