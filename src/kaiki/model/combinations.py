"""Linear combinations of a fit's coefficients, with their errors of the fit's own kind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.errors import UsageError
from kaiki.model.covariance import coefficient_directions
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats


@dataclass(frozen=True)
class Combinations:
    """Some combinations of the coefficients of a single model at the least-squares optimum.

    `directions` D is (count, terms), on the orthonormal axes and in the user's units, so that the
    classical covariance is D·Dᵀ. "Terms" are those of the basis: aliased ones are left out.
    """

    fit: Fit
    directions: Floats

    def __post_init__(self) -> None:
        if self.fit.covariance.saved_stderr is not None:
            raise UsageError(
                "This model's file holds its HC3 standard errors, but not their covariance. Fit it "
                "again with robust=True or --robust."
            )

    @staticmethod
    def of_each_coefficient(fit: Fit) -> Combinations:
        directions = coefficient_directions(fit.solution) * _scaled_sigma(fit)
        return Combinations(fit, np.ldexp(directions, fit.solution.basis.unit_exponents[:, None]))

    @staticmethod
    def of_rows(fit: Fit, features: Floats) -> Combinations:
        """The predictions at rows of working features, (count, terms), or their differences."""
        sigma = _scaled_sigma(fit) / fit.solution.basis.scaling.scale[-1]
        return Combinations(fit, features @ fit.solution.inverse_cholesky[0].T * sigma)

    @property
    def df(self) -> float:
        """The degrees of freedom of t, and of the denominator of F."""
        return float(self.fit.statistics[0].df_t[0])

    def covariance(self) -> Floats:
        """Return (count, count), with NaN for a combination whose error is not measured."""
        return self.fit.covariance.between(self.directions)

    def stderr(self) -> Floats:
        classical = np.hypot.reduce(self.directions, axis=1, initial=0)
        stderr: Floats = classical * np.sqrt(self.fit.covariance.variance_ratios(self.directions))
        return stderr

    def wald_f(self, distances: Floats) -> float:
        """Return F for independent combinations, given each estimate less its supposed value.

        With Dᵀ = Q·T, the directions Qᵀ are orthonormal, and their distances are T⁻ᵀ·d.
        """
        axes, triangle = np.linalg.qr(self.directions.T)
        if not (np.isfinite(triangle).all() and triangle.diagonal().all()):
            return np.nan
        return self.fit.covariance.f_statistic(axes.T, np.linalg.solve(triangle.T, distances))


def _scaled_sigma(fit: Fit) -> float:
    return float(np.sqrt(fit.statistics[0].mean_square[0]))
