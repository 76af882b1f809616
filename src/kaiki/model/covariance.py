"""The covariance of a fit's coefficients, and the standard errors and Wald tests that follow.

A covariance is held on orthonormal axes: those on which the weighted terms have XᵀX = I. There the
classical covariance is sigma² times the identity, and any other kind is sigma² times its `meat`.
"""

from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.solve.solution import Solution

# A unit direction with more than this share on rows of leverage 1 has no HC3 variance.
_UNDEFINED_SHARE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """HC3 (MacKinnon and White, 1985). Both matrices have a row and a column for each fitted term.

    With q a row's weighted terms on the orthonormal axes, e its residual over sigma, and h its
    leverage, `meat` is Σ q·qᵀ·e²/(1 − h)². `undefined` is Σ q·qᵀ over the rows where h is 1.
    """

    meat: Floats
    undefined: Floats

    def variance_ratios(self, directions: Floats) -> Floats:
        """Return how many times the classical variance each row of `directions` has."""
        lengths = np.vecdot(directions, directions)
        ratios = np.abs(np.vecdot(directions @ self.meat, directions)) / lengths
        shares = np.vecdot(directions @ self.undefined, directions) / lengths
        return np.where(shares > _UNDEFINED_SHARE, np.nan, ratios)

    def wald(self, effects: Floats, directions: Floats) -> float:
        """Return the F statistic for the hypothesis that `directions @ effects` is 0.

        `effects` are the coefficients on the orthonormal axes, over sigma. The rows of `directions`
        are orthonormal. F = dᵀ V⁻¹ d / rows, with d = directions @ effects and V its covariance.
        """
        if not len(directions) or np.isnan(self.variance_ratios(directions)).any():
            return np.nan
        variances, axes = np.linalg.eigh(directions @ self.meat @ directions.T)
        if not variances[0] > len(variances) * np.finfo(np.float64).eps * variances[-1]:
            return np.nan
        return float(np.mean((directions @ effects @ axes) ** 2 / variances))


def standard_errors(solution: Solution, covariance: Covariance, df_resid: float) -> Floats:
    """Return one for each of the design's terms, in the user's units. An aliased term has NaN."""
    basis = solution.basis
    whitening = np.pad(solution.whitening.T, ((0, 1), (0, 0)))[None]
    directions = basis.to_raw(whitening).apply(whitening)[0, :-1]
    directions /= np.abs(directions).max(axis=1, keepdims=True, initial=0)
    classical = solution.unit_stderr * np.sqrt(solution.residual / df_resid if df_resid else np.nan)
    result = np.full(len(basis.kept), np.nan)
    result[basis.kept] = classical * np.sqrt(covariance.variance_ratios(directions))
    return result


def effects(solution: Solution, df_resid: float) -> Floats:
    """Return the optimum's coefficients on the orthonormal axes, over sigma."""
    working = solution.working if solution.gap is None else solution.working - solution.gap
    found = np.linalg.solve(solution.whitening.T, solution.basis.uncentred(working))
    over_sigma: Floats = found * np.sqrt(np.divide(df_resid, solution.residual))
    return over_sigma
