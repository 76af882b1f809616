"""The lasso, by an active-set method on the cross-products."""

from collections.abc import Iterable, Iterator

import numpy as np

from kaiki.errors import PrecisionError
from kaiki.numerics.arrays import Floats

# Keeps the active columns independent. A column that they determine then gets a huge step, which ends where
# another leaves.
JITTER = 1e-13
_STEEP = 1e4  # past this, updating the inverse would cancel too many digits
SLACK = 1e-11  # of the largest pull: how far a zero coefficient's pull may pass its threshold


def lasso_path(curvature: Floats, pull: Floats, thresholds: Iterable[Floats]) -> Iterator[Floats]:
    """For each t in turn, the b that minimises b'Hb/2 - pull'b + t'|b|. H has a diagonal of about 1.

    With the signs of the non-zero coefficients fixed, the cost is a quadratic. Step to its minimum, or to where a
    coefficient reaches zero and leaves; at the minimum, let in the column that is pulled hardest past its
    threshold (Osborne, Presnell and Turlach, 2000). Every step lowers the cost, however correlated the columns.
    """
    size = len(pull)
    coef, signs = np.zeros(size), np.zeros(size)
    inverse: Floats = np.zeros((size, size))  # of the active columns' curvature, and 0 elsewhere
    slack = SLACK * np.abs(pull).max(initial=0)
    for threshold in thresholds:
        for _ in range(10 * size + 50):
            step = inverse @ (pull - curvature @ coef - threshold * signs)
            crossing = np.flatnonzero((coef + step) * signs < 0)
            if len(crossing):
                shares = -coef[crossing] / step[crossing]
                leaving = crossing[shares.argmin()]
                coef += shares.min() * step
                coef[leaving] = signs[leaving] = 0
                inverse = (
                    _without(inverse, leaving)
                    if inverse[leaving, leaving] < _STEEP
                    else _afresh(curvature, signs)
                )
                continue
            coef += step
            left = pull - curvature @ coef
            excess = np.where(signs == 0, np.abs(left) - threshold, 0)
            # A copy of an active column is pulled exactly to its threshold, give or take that one's own rounding.
            rounding = 10 * np.abs(left * signs - threshold)[signs != 0].max(initial=0)
            if not size or excess[joining := excess.argmax()] <= slack + rounding:
                break
            along = inverse @ curvature[joining]
            pivot = curvature[joining, joining] - along @ curvature[joining]
            along[joining], signs[joining] = -1, np.sign(left[joining])
            inverse = (
                inverse + np.outer(along, along / pivot)
                if pivot > 1 / _STEEP
                else _afresh(curvature, signs)
            )
        yield coef.copy()  # a run that used up its steps is circling within rounding of the minimum


def _without(inverse: Floats, leaving: int) -> Floats:
    inverse -= np.outer(inverse[leaving], inverse[leaving] / inverse[leaving, leaving])
    inverse[leaving] = inverse[:, leaving] = 0
    return inverse


def _afresh(curvature: Floats, signs: Floats) -> Floats:
    active, inverse = np.ix_(signs != 0, signs != 0), np.zeros(curvature.shape)
    inverse[active] = np.linalg.inv(
        curvature[active] + JITTER * np.eye(int(np.count_nonzero(signs)))
    )
    return inverse


def too_weak() -> PrecisionError:
    return PrecisionError(
        "The terms are so nearly collinear that this lasso cannot tell which to keep. "
        "Standardise them, raise the lasso, or add a little ridge."
    )
