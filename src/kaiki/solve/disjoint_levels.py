"""Factoring the Gram matrix of a model that is mostly one category, in far fewer steps.

No row is in two levels, so the levels' own block is a diagonal D. Let A be the block of the few
other features, and C their sums by level. Sweeping the levels out leaves A − CᵀD⁻¹C (Frisch and
Waugh, 1933). So each row of L⁻¹ takes only a solve among those few features.
"""

import numpy as np

from kaiki.numerics.arrays import Floats, all_of
from kaiki.solve.factor import Factors, factor_in_floats

_LEAST_LEVELS = 150  # with fewer, LAPACK on the whole matrix is as fast


def find_levels(gram: Floats) -> slice | None:
    """Return a run of terms with a diagonal block, if there is one key and it is worth using."""
    key_count, size, _ = gram.shape
    if key_count > 1 or size < _LEAST_LEVELS:
        return None
    terms = gram[0, :-1, :-1]
    meets_previous = np.flatnonzero(terms.diagonal(1)) + 1
    edges = np.array([0, *meets_previous, len(terms)])
    longest = np.diff(edges).argmax()
    levels = slice(int(edges[longest]), int(edges[longest + 1]))

    block = terms[levels, levels]
    if len(block) < max(_LEAST_LEVELS, levels.start**2, size // 2):
        return None
    is_diagonal = all_of(block.diagonal() > 0) and np.count_nonzero(block != 0) == len(block)
    return levels if is_diagonal else None


def factor_around_levels(gram: Floats, levels: slice) -> Factors[Floats] | None:
    """Do what `factor_in_floats` does, given the run that `find_levels` found."""
    matrix = gram[0]
    first, stop = levels.start, levels.stop
    others = np.r_[:first, stop : len(matrix)]
    sizes = matrix.diagonal()[levels]
    sums = matrix[levels, others]
    means = sums / sizes[:, None]
    swept = matrix[np.ix_(others, others)] - means.T @ sums

    # The features before the levels do not involve them. Those after are fitted within them.
    before = factor_in_floats(matrix[None, : first + 1, : first + 1])
    after = factor_in_floats(swept[None])
    if before is None or after is None:
        return None
    columns = np.zeros(matrix.shape)  # L⁻ᵀ
    pivots = np.empty(len(matrix))
    columns[:first, :first] = before.inverse[0, :first, :first].T
    pivots[:first] = before.pivots[0, :first]
    columns[others, stop:] = after.inverse[0, first:].T
    columns[levels, stop:] = -means @ columns[others, stop:]
    pivots[stop:] = after.pivots[0, first:]

    earlier_means = means[:, :first]
    try:
        slopes, pivots[levels] = _fit_each_level(swept[:first, :first], earlier_means, sizes)
    except np.linalg.LinAlgError:
        return None
    columns[:first, levels] = -slopes.T
    among_levels = columns[levels, levels]
    np.matmul(earlier_means, slopes.T, out=among_levels)
    np.copyto(among_levels, 0.0, where=np.tri(len(sizes), dtype=bool))
    np.fill_diagonal(among_levels, 1.0)

    explained = ((matrix[-1] @ columns) ** 2 / pivots)[None, :-1]
    return Factors(
        inverse=columns.T[None],
        pivots=pivots[None],
        aliased=np.zeros(explained.shape, bool),
        explained=explained,
    )


def _fit_each_level(swept: Floats, means: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Regress each level on the features before the run, and on the earlier levels.

    Return its slopes on those features, as (levels, features), and its pivot. Let S be their Gram
    matrix with this level and the earlier ones swept out. For a level of size d and means m, the
    pivot is d / (1 + d·mᵀS⁻¹m), and the slopes are S⁻¹m times that (Sherman and Morrison, 1950).
    """
    parts = sizes[:, None, None] * means[:, :, None] * means[:, None]
    later_parts = np.zeros(parts.shape)
    later_parts[:-1] = parts[:0:-1].cumsum(axis=0)[::-1]
    solved = np.linalg.solve(swept + later_parts, means[:, :, None])[:, :, 0]
    pivots = sizes / (1 + sizes * np.vecdot(means, solved))
    return solved * pivots[:, None], pivots
