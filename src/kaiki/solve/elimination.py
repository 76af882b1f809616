"""Gram-Schmidt on matrices of cross-products, one for each key, in the features' own order."""

from typing import NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask, diagonal
from kaiki.numerics.double_double import (
    DoubleDouble,
    Reals,
    extended,
    joined,
    like,
    replaced,
    rounded,
    scaled,
    sum_runs,
    taken,
)
from kaiki.summary.summary import widened

_PANEL = 32
_FLOAT_NOISE = 1e-13  # of the squares that cancel in a pivot, and well above what floats leave of one that is 0


class Elimination(NamedTuple):
    """W G W' = diag(pivots), with W unit lower triangular.

    Row k of W is feature k less its fit on the earlier ones, and its pivot is that fit's residual sum of squares.
    So the last row holds the coefficients, negated.
    """

    residuals: Reals
    pivots: Reals
    aliased: Mask  # for each feature but the target
    explained: (
        Floats  # likewise: what it takes from the target's sum of squares, after the earlier ones
    )

    def aliased_squares(self, matrix: Floats) -> Floats:
        """w'·matrix·w for each row w of W that belongs to an aliased feature, and 0 for the others.

        Such a row involves only its own feature and those that some key keeps.
        """
        rows = rounded(self.residuals)[:, :-1]
        some = np.flatnonzero(self.aliased.any(axis=0))
        kept = np.flatnonzero(~self.aliased.all(axis=0))
        others = rows[:, some[:, None], kept] * (some[:, None] != kept)
        crossed = others @ taken(matrix, kept) + 2 * matrix[:, some[:, None], kept]
        result = np.zeros(self.aliased.shape)
        result[:, some] = np.vecdot(crossed, others) + matrix[:, some, some]
        return result * self.aliased


def cholesky(products: Floats) -> Elimination | None:
    """By LAPACK, in floats. None if some feature, the target included, has no residual left."""
    try:
        upper = np.linalg.cholesky(products, upper=True)
    except np.linalg.LinAlgError:
        return None
    roots, effects = diagonal(upper), upper[:, :-1, -1]
    return Elimination(
        (_inverse(upper) * roots[:, None]).mT, roots**2, np.zeros(effects.shape, bool), effects**2
    )


def _inverse(upper: Floats) -> Floats:
    """Of triangular matrices, by halves. NumPy's routine for any matrix does six times the work."""
    half = upper.shape[-1] // 2
    if half < _PANEL:
        return np.linalg.inv(upper)
    result = np.zeros(upper.shape)
    first = result[:, :half, :half] = _inverse(upper[:, :half, :half])
    last = result[:, half:, half:] = _inverse(upper[:, half:, half:])
    result[:, :half, half:] = -(first @ upper[:, :half, half:]) @ last
    return result


def evident_aliases(products: DoubleDouble, negligible: Floats) -> Elimination | None:
    """For one key: an elimination in floats, if it finds aliased features and double-double confirms them all.

    For a float residual v and r = Gv, the true pivot is v'r less what the earlier features explain of r.
    """
    found = eliminate(products.hi, widened(negligible, products, _FLOAT_NOISE))
    aliased = np.flatnonzero(found.aliased[0])
    kept = np.flatnonzero(~found.aliased[0])
    if not len(aliased) or not len(kept):
        return None
    gram = products[0]
    null = extended(found.residuals[0][aliased[:, None], kept].T)
    crossed = gram[kept[:, None], aliased]
    left = taken(gram, kept) @ null + crossed
    squares = sum_runs((left + crossed) * null, np.zeros(1, np.intp))[0] + gram[aliased, aliased]
    effects = (taken(found.residuals[0], kept) @ left.hi) ** 2 / found.pivots[0, kept, None]
    explained = np.where(kept[:, None] < aliased, effects, 0).sum(axis=0)
    allowed = np.abs(found.aliased_squares(negligible)[0, aliased])
    return found if (np.abs(squares.hi - explained) <= allowed).all() else None


def eliminate(products: Reals, negligible: Floats) -> Elimination:
    """In any precision. A feature whose pivot is at most w'·negligible·w is aliased, and explains nothing later.

    Each panel of features is reduced by the earlier features that some key keeps, so the work
    is in proportion to the features times the square of the rank.
    """
    count, size, _ = products.shape
    # Matrix products are accurate relative to their largest entries, so bring the diagonal near 1 first.
    scale = np.ldexp(1.0, -(np.frexp(diagonal(rounded(products)))[1] // 2))

    def balanced(matrix: Reals, rows: Ints, columns: Ints) -> Reals:
        part = matrix if len(rows) == len(columns) == size else matrix[:, rows[:, None], columns]
        return scaled(part, scale[:, rows, None] * scale[:, None, columns])

    residuals = like(products, np.zeros((count, size, size)))
    pivots = like(products, np.zeros((count, size)))
    aliased, last_slopes = np.zeros((count, size), dtype=bool), np.zeros((count, size - 1))
    kept: Ints = np.arange(0)
    step = max(_PANEL, size // 16)
    for start in range(0, size, step):
        own = np.arange(start, min(start + step, size))
        width, involved = len(own), np.append(kept, own)
        panel = balanced(products, own, own)
        identity = like(products, np.eye(width)[None].repeat(count, axis=0))
        left = identity
        if len(kept):
            gone = aliased[:, kept, None]
            done = replaced(taken(residuals, kept), gone, 0.0)
            overlap = done @ balanced(products, kept, own)
            slopes = (overlap / replaced(pivots[:, kept, None], gone, 1.0)).mT
            panel, last_slopes[:, kept] = panel - slopes @ overlap, rounded(slopes[:, -1])
            left = joined([-(slopes @ done), identity], axis=2)
        noise = balanced(negligible, involved, involved)
        ceiling = np.sqrt(np.abs(diagonal(noise)))
        # Within the panel, W is first found in terms of the rows that the earlier panels have left.
        work = joined([panel, identity], axis=2)
        for i in range(width):
            pivots[:, start + i] = work[:, i, i]
            pivot, row = rounded(work[:, i, i]), rounded(work[:, i, width:])
            row = np.vecmat(row, rounded(left)) if len(kept) else row
            small = pivot <= np.einsum("ki,ki->k", np.abs(row), ceiling) ** 2
            if small.any():
                small &= pivot <= np.abs(np.vecdot(row, np.matvec(noise, row)))
                aliased[:, start + i] = small
            if small.all():
                last_slopes[:, start + i : start + i + 1] = 0
            elif i + 1 < width:
                gone, rest = small[:, None, None], slice(i + 1, width + i + 1)
                slopes = work[:, i + 1 :, i : i + 1] / replaced(
                    work[:, i : i + 1, i : i + 1], gone, 1.0
                )
                slopes = replaced(slopes, gone, 0.0)
                work[:, i + 1 :, rest] -= slopes * work[:, i : i + 1, rest]
                last_slopes[:, start + i] = rounded(slopes[:, -1, 0])
        if len(kept):
            residuals[:, own[:, None], kept] = work[:, :, width:] @ left[:, :, : len(kept)]
        residuals[:, start : start + width, start : start + width] = work[:, :, width:]
        kept = np.append(kept, own[~aliased[:, own].all(axis=0)])
    explained = (last_slopes / scale[:, -1:]) ** 2 * rounded(pivots)[:, :-1]
    for start in range(0, size, step):
        rows = slice(start, start + step)
        residuals[:, rows] = scaled(residuals[:, rows], scale[:, None] / scale[:, rows, None])
    return Elimination(residuals, scaled(pivots, scale**-2), aliased[:, :-1], explained)
