"""Tests of unequal variance: do the terms explain the squared residuals?

Both are Koenker's (1981) form of the test of Breusch and Pagan (1979), which does not need normal
errors. Each regresses the squared weighted residuals on a constant and some columns, unweighted.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.checks import Check, Standardised, explained_squares, inverse_root
from kaiki.formula.design import Feature
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record

# The residuals of a level with fewer rows are tied to one another, which looks like a variance
# of its own. In a small table, a level with a quarter of the rows is large too.
_LARGE_LEVEL_ROWS = 20
_LARGE_LEVEL_SHARE = 0.25
# Variances whose standard deviation is a smaller share of their mean do standard errors no harm.
_LEAST_VARIATION = 0.25
# The model's terms are known to be independent, but very unequal weights bring their axes close.
_TERM_TOLERANCE = 1e-13
# A column whose centring leaves less than this share of its squares is constant but for rounding.
_CONSTANT_SHARE = 1e-13


@dataclass(frozen=True, kw_only=True)
class BreuschPagan(Record):
    """The usual test: n·R² on the model's terms. It is chi-squared on `df` degrees of freedom."""

    statistic: float = np.nan
    df: int = 0
    p: float = np.nan


@dataclass(frozen=True, kw_only=True)
class VarianceSums:
    """Gram matrices of a constant, some columns, and last the squared residuals."""

    usual: Floats  # all terms, and e²
    extended: Floats  # the terms of large levels, each |z|, and e²/(1 - leverage)

    @staticmethod
    def measure(chunk: Chunk, columns: Standardised, large_terms: Ints) -> VarianceSums:
        squares = chunk.e**2
        usual = np.empty((len(chunk.q) + 2, len(squares)))
        usual[0] = 1
        np.divide(chunk.q, chunk.roots, out=usual[1:-1])
        usual[-1] = squares

        terms = chunk.features.values
        if len(chunk.features.varying):
            terms = chunk.features.dense(len(chunk.q))[large_terms]
        extended = np.empty((len(terms) + len(columns.z) + 2, len(squares)))
        extended[0] = 1
        extended[1 : 1 + len(terms)] = terms
        np.abs(columns.z, out=extended[1 + len(terms) : -1])
        extended[-1] = squares / chunk.one_minus_leverage
        # A row with a coefficient to itself has no studentized residual.
        extended[:, np.flatnonzero(np.isinf(chunk.one_minus_leverage))] = 0
        return VarianceSums(usual=usual.dot(usual.T), extended=extended.dot(extended.T))

    def __add__(self, later: VarianceSums) -> VarianceSums:
        return VarianceSums(usual=self.usual + later.usual, extended=self.extended + later.extended)


def find_large_terms(fit: Fit) -> Ints:
    """Return the positions of the terms that do not belong to a small level."""
    summary = fit.summary
    squares = summary.gram.values.hi[0].diagonal()
    rows = squares / squares[0] * fit.results.n
    features = fit.solution.basis.features[:-1]
    indicators = [summary.layout.index[Feature((), feature.cell)] for feature in features]
    least_rows = min(_LARGE_LEVEL_ROWS, _LARGE_LEVEL_SHARE * fit.results.n)
    return np.flatnonzero(rows[indicators] >= least_rows)


def compute_breusch_pagan(sums: VarianceSums) -> BreuschPagan:
    from scipy import special

    centred = _centre(sums.usual)
    squares = sums.usual.diagonal()
    root = inverse_root(centred[:-1, :-1], squares[1:-1], tolerance=_TERM_TOLERANCE)
    df = len(root)
    if df == 0 or not _squares_differ(sums.usual):
        return BreuschPagan()
    rows = sums.usual[0, 0]
    statistic = float(rows * explained_squares(root, centred[:-1, -1]) / centred[-1, -1])
    return BreuschPagan(statistic=statistic, df=df, p=float(special.chdtrc(df, statistic)))


def check_variance(fit: Fit, sums: VarianceSums) -> Check:
    """The test that decides the warning.

    It differs from the usual one in three ways. Each variable's distance from its mean is a
    column too, which finds a spread that grows in both directions. The residuals are studentized
    and small levels are left out, which prevents false alarms. And the statistic is df_resid·R²,
    because the residuals hold only that many independent numbers.

    The size is the standard deviation of the variances so explained, over their mean.
    """
    from scipy import special

    centred = _centre(sums.extended)
    root = inverse_root(centred[:-1, :-1], sums.extended.diagonal()[1:-1])
    df = len(root)
    if not (0 < df < fit.results.df_resid and _squares_differ(sums.extended)):
        return Check()
    explained = explained_squares(root, centred[:-1, -1])
    statistic = fit.results.df_resid * explained / centred[-1, -1]

    beyond_chance = max(explained - df * centred[-1, -1] / fit.results.df_resid, 0)
    rows = sums.extended[0, 0]
    total = sums.extended[0, -1]
    return Check.judge(
        statistic=statistic,
        p=special.chdtrc(df, statistic),
        size=np.sqrt(beyond_chance * rows) / total,
        least_size=_LEAST_VARIATION,
    )


def _squares_differ(gram: Floats) -> bool:
    """Whether the squared residuals vary by more than rounding, so that R² is defined."""
    return bool(_centre(gram)[-1, -1] > _CONSTANT_SHARE * gram[-1, -1])


def _centre(gram: Floats) -> Floats:
    """From the Gram matrix of a constant and some columns, that of the columns less their means."""
    totals = gram[0, 1:]
    centred: Floats = gram[1:, 1:] - np.outer(totals, totals) / gram[0, 0]
    return centred
