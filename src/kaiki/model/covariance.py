"""The covariance of a fit's coefficients, and the standard errors and tests that follow from it.

Every kind of covariance is a sandwich, (XᵀWX)⁻¹ · M · (XᵀWX)⁻¹, and kinds differ only in the *meat*
M. It is held on *orthonormal axes*, where each row x becomes q = R·x for the solution's
`inverse_cholesky` R. There XᵀWX is the identity, so the covariance is just sigma² times the meat,
and the classical meat is the identity too. This also keeps the digits that centring saved.

Standard errors, F and comparisons read only this class. Intervals for predictions stay classical.
To add a kind:

1. Name it in `CovarianceKind`, and sum its meat as `robust` does for HC3.
2. Ask for it in `plan.options` and `cli.fit`, and call it at the end of `fitting.run_plan`.
3. Save its name in `storage.fits`, with a new version of the file.
4. Name it where `results`, `comparison`, `updating` and `view.text` say "HC3".
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.solve.solution import Solution

# A direction with more than this share of its length on rows of leverage 1 has no robust variance.
_UNDEFINED_SHARE = 1e-9


class CovarianceKind(StrEnum):
    CLASSICAL = "classical"
    HC3 = "hc3"


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """Any kind but the classical one is for a solution of one key. Matrices are (terms, terms)."""

    kind: CovarianceKind
    meat: Floats | None = None  # in units of sigma²; None stands for the identity
    # Σ w·q·qᵀ over the rows that say nothing of their own variance, because their leverage is 1.
    undefined: Floats | None = None
    # Files of format 3 and earlier hold only the robust standard errors: one for each fitted term.
    saved_stderr: Floats | None = None

    def standard_errors(self, solution: Solution, mean_square: Floats) -> Floats:
        """Return (keys, terms), in the user's units. `mean_square` is each key's `rss`/df."""
        if self.saved_stderr is not None:
            return self.saved_stderr[None]
        classical = solution.unit_stderr * np.sqrt(mean_square)[:, None]
        if self.meat is None:
            return classical

        # Row j is the written coefficient j, as a combination of those on the orthonormal axes.
        axes = np.pad(solution.inverse_cholesky.mT, ((0, 0), (0, 1), (0, 0)))
        directions = solution.basis.to_written(axes).apply(axes)[0, :-1]
        directions = directions / np.abs(directions).max(axis=1, keepdims=True, initial=0)
        ratios = np.abs(_rayleigh_quotients(self.meat, directions))
        return classical * np.sqrt(np.where(self._is_undefined(directions), np.nan, ratios))

    def wald_f(self, solution: Solution, df_resid: float, directions: Floats) -> float:
        """Return the F statistic for the hypothesis that the coefficients are 0 in some directions.

        `directions` is (hypotheses, terms), with orthonormal rows, on the orthonormal axes. With
        d the coefficients in those directions and V their covariance, F = dᵀV⁻¹d / hypotheses.
        """
        if not len(directions) or self._is_undefined(directions).any():
            return np.nan
        meat = np.eye(directions.shape[1]) if self.meat is None else self.meat
        variances, axes = np.linalg.eigh(directions @ meat @ directions.T)
        if not variances[0] > len(variances) * np.finfo(np.float64).eps * variances[-1]:
            return np.nan
        distances = directions @ _orthonormal_coefficients(solution, df_resid) @ axes
        return float(np.mean(distances**2 / variances))

    def _is_undefined(self, directions: Floats) -> np.typing.NDArray[np.bool_]:
        if self.undefined is None:
            return np.zeros(len(directions), bool)
        return _rayleigh_quotients(self.undefined, directions) > _UNDEFINED_SHARE


CLASSICAL = Covariance(kind=CovarianceKind.CLASSICAL)


def _rayleigh_quotients(matrix: Floats, rows: Floats) -> Floats:
    """Return uᵀMu / uᵀu for each row u."""
    quotients: Floats = np.vecdot(rows @ matrix, rows) / np.vecdot(rows, rows)
    return quotients


def _orthonormal_coefficients(solution: Solution, df_resid: float) -> Floats:
    """Return the optimum's coefficients on the orthonormal axes, in units of sigma."""
    working = solution.working if solution.gap is None else solution.working - solution.gap
    uncentred = solution.basis.restore_target_centre(working[0])
    coefficients = np.linalg.solve(solution.inverse_cholesky[0].T, uncentred)
    in_sigmas: Floats = coefficients * np.sqrt(df_resid / solution.rss[0])
    return in_sigmas
