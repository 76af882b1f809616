"""A basis of the natural cubic splines, whose coefficients are the slopes of the curve.

The slope of a natural cubic spline is a quadratic spline that is level beyond the end knots. The
quadratic B-splines are a basis for such slopes, once the first two and the last two are added
together (de Boor, A Practical Guide to Splines, chapter 9). Column j here is the integral of the
j-th of those, from the first knot. There is one for each interval between knots.

It spans the same curves as R's `ns`. Each column only rises, and only in its own interval and the
two next to it, so no digits cancel however the knots lie. The columns add up to x − knots[0].
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from kaiki.numerics.arrays import Floats

_CUBE = np.array([0.0, 0.0, 1.0])  # t³, as the coefficients of t, t² and t³
_MIRRORED_CUBE = np.array([3.0, -3.0, 1.0])  # 1 − (1 − t)³


@lru_cache(maxsize=32)
def spline_cubics(knots: tuple[float, ...]) -> Floats:
    """Return how each column rises in each interval: (columns, intervals, 3).

    The last axis has the coefficients of t, t² and t³, where t runs from 0 to 1 in the interval.
    Begin with a broken line, whose column j rises with slope 1 in interval j alone. Then round each
    corner, by handing the slope over from one column to the next across the two intervals there.
    """
    widths = np.diff(knots)
    cubics = np.zeros((len(widths), len(widths), 3))
    for interval, width in enumerate(widths):
        cubics[interval, interval, 0] = width
    for left in range(len(widths) - 1):
        right = left + 1
        span = 3 * (widths[left] + widths[right])
        early = widths[left] * (widths[left] / span) * _CUBE
        late = widths[right] * (widths[right] / span) * _MIRRORED_CUBE
        cubics[left, left] -= early
        cubics[right, left] += early
        cubics[left, right] += late
        cubics[right, right] -= late
    return cubics


def spline_basis(x: Floats, knots: tuple[float, ...]) -> Floats:
    """Return the basis at x: (columns, *x.shape). Beyond the end knots it goes straight on."""
    cubics = spline_cubics(knots)
    count = len(cubics)
    basis = np.zeros((count, *np.shape(x)))
    basis[0] += np.minimum(x - knots[0], 0.0)
    basis[-1] += np.maximum(x - knots[-1], 0.0)
    for interval, (start, end) in enumerate(pairwise(knots)):
        t = np.clip((x - start) * (1 / (end - start)), 0.0, 1.0)
        for column in range(max(interval - 1, 0), min(interval + 2, count)):
            linear, square, cube = cubics[column, interval]
            basis[column] += t * (linear + t * (square + t * cube))
    return basis
