"""The lasso, by an active-set method on the Gram matrix (Osborne, Presnell and Turlach, 2000).

The *active* terms are those whose coefficients are not 0. With their signs fixed the cost is a
quadratic. So each step goes to its minimum, or stops where a coefficient reaches 0 and leaves. At
the minimum, the term whose gradient most exceeds its threshold joins. Every step lowers the cost,
however correlated the terms are.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from kaiki.numerics.arrays import Floats

# Added to the diagonal to keep the active terms independent. A term that they determine then gets a
# huge step, which ends where another leaves.
JITTER = 1e-13
# How far an inactive term's gradient may pass its threshold, as a share of the largest gradient.
SLACK = 1e-11

_MOST_INFLATION = 1e4  # past this, updating the inverse would cancel too many digits
_STEPS_PER_TERM = 10
_SPARE_STEPS = 50
# A copy of an active term is at its threshold, give or take this many times their error.
_COPY_MARGIN = 10


def lasso_path(hessian: Floats, xty: Floats, thresholds: Iterable[Floats]) -> Iterator[Floats]:
    """For each t in turn, yield the b that minimises bᵀHb/2 − xtyᵀb + tᵀ|b|.

    H is (terms, terms), with a diagonal of about 1. Each solution starts from the one before.
    """
    size = len(xty)
    coef = np.zeros(size)
    active = _ActiveSet(hessian)
    slack = SLACK * np.abs(xty).max(initial=0)
    for threshold in thresholds:
        # A run that uses up its steps is circling within rounding of the minimum.
        for _ in range(_STEPS_PER_TERM * size + _SPARE_STEPS):
            step = active.inverse @ (xty - hessian @ coef - threshold * active.signs)
            crossing = np.flatnonzero((coef + step) * active.signs < 0)
            if len(crossing):
                shares = -coef[crossing] / step[crossing]
                leaving = int(crossing[shares.argmin()])
                coef += shares.min() * step
                coef[leaving] = 0
                active.remove(leaving)
                continue

            coef += step
            negative_gradient = xty - hessian @ coef
            is_active = active.signs != 0
            excess = np.where(is_active, 0, np.abs(negative_gradient) - threshold)
            error = np.abs(negative_gradient * active.signs - threshold)[is_active].max(initial=0)
            if excess.max(initial=0) <= slack + _COPY_MARGIN * error:
                break
            joining = int(excess.argmax())
            active.add(joining, np.sign(negative_gradient[joining]))
        yield coef.copy()


class _ActiveSet:
    """The signs of the active terms, and the inverse of their part of the Hessian.

    Both are 0 for the other terms. A change of one term is a rank-one update of the inverse.
    """

    def __init__(self, hessian: Floats) -> None:
        self._hessian = hessian
        self.signs = np.zeros(len(hessian))
        self.inverse = np.zeros(hessian.shape)

    def add(self, term: int, sign: float) -> None:
        self.signs[term] = sign
        column = self._hessian[term]
        residual = self.inverse @ column
        pivot = column[term] - residual @ column
        if pivot <= 1 / _MOST_INFLATION:
            self._invert_again()
            return
        residual[term] = -1
        self.inverse += np.outer(residual, residual / pivot)

    def remove(self, term: int) -> None:
        self.signs[term] = 0
        row = self.inverse[term]
        if row[term] >= _MOST_INFLATION:
            self._invert_again()
            return
        self.inverse -= np.outer(row, row / row[term])
        self.inverse[term] = 0
        self.inverse[:, term] = 0

    def _invert_again(self) -> None:
        terms = np.flatnonzero(self.signs)
        block = np.ix_(terms, terms)
        self.inverse = np.zeros(self._hessian.shape)
        self.inverse[block] = np.linalg.inv(self._hessian[block] + JITTER * np.eye(len(terms)))
