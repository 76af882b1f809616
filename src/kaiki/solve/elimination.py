"""Gram-Schmidt on a matrix of cross-products, in the features' own order."""

from typing import NamedTuple

import numpy as np

from kaiki.summary.extended import Floats, Reals, joined, like, rounded

_PANEL = 32


class Elimination(NamedTuple):
    """W G W' = diag(pivots), with W unit lower triangular.

    Row k of W is feature k less its fit on the earlier ones, and its pivot is that fit's residual sum of squares.
    So the last row holds the coefficients, negated.
    """

    residuals: Reals
    pivots: Reals
    aliased: list[int]


def cholesky(products: Floats) -> Elimination | None:
    """By LAPACK, in floats. None if some feature, the target included, has no residual left."""
    try:
        upper = np.linalg.cholesky(products, upper=True)
    except np.linalg.LinAlgError:
        return None
    roots = upper.diagonal()
    return Elimination((np.linalg.inv(upper) * roots).T, roots * roots, [])


def eliminate(products: Reals, negligible: Floats) -> Elimination:
    """In any precision. A feature whose pivot is at most w'·negligible·w is aliased, and explains nothing later."""
    size = products.shape[0]
    # Matrix products are accurate relative to their largest entries, so bring the diagonal near 1 first.
    scale = np.ldexp(1.0, -(np.frexp(rounded(products).diagonal())[1] // 2))
    products = products * like(products, np.outer(scale, scale))
    negligible = negligible * np.outer(scale, scale)
    ceiling = np.sqrt(np.abs(negligible.diagonal()))
    residuals, pivots = like(products, np.eye(size)), like(products, np.zeros(size))
    divisors = like(products, np.ones(size))
    kept = np.ones(size, dtype=bool)
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        panel = products[start:stop, start:stop]
        if (earlier := np.flatnonzero(kept[:start])).size:
            done = residuals[earlier, :start]
            overlap = done @ products[:start, start:stop]
            slopes = (overlap / divisors[earlier, None]).mT
            panel = panel - slopes @ overlap
            residuals[start:stop, :start] = -(slopes @ done)
        work = joined([panel, residuals[start:stop, :stop]], axis=1)
        width = stop - start
        for i in range(width):
            pivots[start + i] = work[i, i]
            pivot, row = rounded(work[i, i]), rounded(work[i, width:])
            if pivot <= (np.abs(row) @ ceiling[:stop]) ** 2 and pivot <= abs(row @ negligible[:stop, :stop] @ row):
                kept[start + i] = False
            elif start + i + 1 < size:
                divisors[start + i] = work[i, i]
                work[i + 1 :] -= (work[i + 1 :, i : i + 1] / work[i, i]) * work[i : i + 1]
        residuals[start:stop, :stop] = work[:, width:]
    residuals = residuals * like(products, np.outer(1 / scale, scale))
    return Elimination(residuals, pivots * like(products, scale**-2), np.flatnonzero(~kept[:-1]).tolist())
