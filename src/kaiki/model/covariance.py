"""The covariance of a fit's coefficients, and the standard errors and tests that follow from it.

Every kind of covariance is a sandwich, (XᵀWX)⁻¹ · M · (XᵀWX)⁻¹, and kinds differ only in the *meat*
M. It is held on *orthonormal axes*, where each row x becomes q = R·x for the solution's
`inverse_cholesky` R. There XᵀWX is the identity, so the covariance is just sigma² times the meat,
and the classical meat is the identity too. This also keeps the digits that centring saved.

A linear combination of the coefficients is a *direction* on those axes. `standard_errors` sums the
meat of each kind. Errors, tests and confidence intervals read only this class.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from kaiki.errors import counted, quoted, series
from kaiki.numerics.arrays import Floats, Mask
from kaiki.solve.solution import Solution

# A direction with more than this share of its length on rows of leverage 1 has no robust variance.
_UNDEFINED_SHARE = 1e-9
# A variance below this share of the meat's largest is rounding error, and measures nothing.
_ROUNDING_SHARE = 1e-13


class CovarianceKind(StrEnum):
    CLASSICAL = "classical"
    HC0 = "hc0"
    HC1 = "hc1"
    HC2 = "hc2"
    HC3 = "hc3"
    HAC = "hac"
    CLUSTER = "cluster"

    @property
    def label(self) -> str:
        """Its name as it stands before "errors" in a sentence."""
        words = {CovarianceKind.CLASSICAL: "classical", CovarianceKind.CLUSTER: "clustered"}
        return words.get(self, self.upper())

    @property
    def heading(self) -> str:
        """The same, to begin a sentence or a column."""
        return self.label[0].upper() + self.label[1:]


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """Any kind but the classical one is for a solution of one key. Matrices are (terms, terms)."""

    kind: CovarianceKind
    meat: Floats | None = None  # in units of sigma²; None stands for the identity
    # HC2 and HC3: Σ w·q·qᵀ over the rows of leverage 1, which say nothing of their own variance.
    undefined: Floats | None = None
    lags: int | None = None  # of HAC
    clusters: Mapping[str, int] = field(default_factory=dict)  # how many each column has
    # Files of format 3 and earlier hold only the robust standard errors: one for each fitted term.
    saved_stderr: Floats | None = None

    @property
    def description(self) -> str:
        """Such as 'HC1', or 'clustered by "firm" (500 clusters)'."""
        if self.lags is not None:
            return f"HAC (Newey-West, {counted(self.lags, 'lag')})"
        if self.clusters:
            ways = [f"{quoted(name)} ({count:,} clusters)" for name, count in self.clusters.items()]
            return f"clustered by {series(ways)}"
        return self.kind.label

    @property
    def least_variance(self) -> float:
        """What a direction of length 1 must exceed to count as measured, in units of sigma²."""
        largest = 1.0 if self.meat is None else self.meat.diagonal().max(initial=1.0)
        return _ROUNDING_SHARE * float(largest)

    def degrees_of_freedom(self, df_resid: Floats) -> Floats:
        """Return those of t, and of the denominator of F, for each key."""
        if not self.clusters:
            return df_resid
        return np.where(df_resid > 0, min(self.clusters.values()) - 1.0, df_resid)

    def standard_errors(self, solution: Solution, mean_square: Floats) -> Floats:
        """Return (keys, terms), in the user's units. `mean_square` is each key's `rss`/df."""
        if self.saved_stderr is not None:
            return self.saved_stderr[None]
        classical = solution.unit_stderr * np.sqrt(mean_square)[:, None]
        if self.meat is None or not mean_square[0]:
            return classical
        return classical * np.sqrt(self.variance_ratios(coefficient_directions(solution)))

    @np.errstate(all="ignore")
    def variance_ratios(self, directions: Floats) -> Floats:
        """Return each direction's variance over its classical one, or NaN if it is not measured.

        `directions` is (count, terms), and its rows may have any length.
        """
        if self.meat is None:
            return np.ones(len(directions))
        lengths = np.abs(directions).max(axis=1, initial=0)
        directions = directions / lengths[:, None]
        ratios = _rayleigh_quotients(self.meat, directions)
        is_measured = (ratios > self.least_variance) & ~self._is_undefined(directions)
        # A direction of length 0 is a constant, with no error of any kind.
        return np.select([lengths == 0, is_measured], [1.0, ratios], np.nan)

    def between(self, directions: Floats) -> Floats:
        """Return D·M·Dᵀ for the directions D, with NaN for those that are not measured."""
        if self.meat is None:
            return directions @ directions.T
        product = directions @ self.meat @ directions.T
        is_unknown = np.isnan(self.variance_ratios(directions))
        return np.where(is_unknown | is_unknown[:, None], np.nan, (product + product.T) / 2)

    def wald_f(self, solution: Solution, df_resid: float, directions: Floats) -> float:
        """Return `f_statistic` for the hypothesis that the coefficients are 0 in the directions."""
        distances = directions @ _orthonormal_coefficients(solution, df_resid)
        return self.f_statistic(directions, distances)

    def f_statistic(self, directions: Floats, distances: Floats) -> float:
        """Return Wald's F = dᵀV⁻¹d / hypotheses, or NaN if V has no inverse.

        `directions` is (hypotheses, terms), with orthonormal rows, and V is the meat within them.
        The `distances` d of the estimates from the hypotheses are in units of sigma.
        """
        # The scores of G clusters add up to 0, so they span G − 1 directions at most.
        has_too_few_clusters = any(count <= len(directions) for count in self.clusters.values())
        if not len(directions) or has_too_few_clusters:
            return np.nan
        within = self.between(directions)
        if not np.isfinite(within).all():
            return np.nan
        variances, axes = np.linalg.eigh(within)
        if not variances[0] > self.least_variance:
            return np.nan
        return float(np.mean((distances @ axes) ** 2 / variances))

    def _is_undefined(self, directions: Floats) -> Mask:
        if self.undefined is None:
            return np.zeros(len(directions), bool)
        return _rayleigh_quotients(self.undefined, directions) > _UNDEFINED_SHARE


CLASSICAL = Covariance(kind=CovarianceKind.CLASSICAL)


def coefficient_directions(solution: Solution) -> Floats:
    """Return (terms, terms): row j is the direction of written coefficient j, in scaled units."""
    axes = np.pad(solution.inverse_cholesky.mT, ((0, 0), (0, 1), (0, 0)))
    directions: Floats = solution.basis.to_written(axes).apply(axes)[0, :-1]
    return directions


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
