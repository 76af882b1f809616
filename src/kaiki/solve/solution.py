"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kaiki.errors import PrecisionError, quoted
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.accuracy import Accuracy, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import RowEncoder
from kaiki.solve.predicting_form import PredictingForm, centre_wholly


@dataclass(frozen=True, kw_only=True)
class Solution:
    """The coefficients of one basis, for one or more keys of a summary.

    A single model has one solution with one key. Groups that fit the same terms share a solution.
    The first axis of each array runs over the keys, and "terms" are those of the basis.
    """

    keys: Ints  # their positions in the summary
    basis: Basis
    accuracy: Accuracy
    coef: Floats  # (keys, terms): of the written features, in the user's units
    working: Floats  # (keys, terms): of the working features, in scaled units
    # What rounding took from `working`. None unless uncentred features cancel, so that it matters.
    remainder: Floats | None = None
    # R with RᵀR = (XᵀWX)⁻¹ for the working features: (keys, terms, terms), lower triangular. It
    # turns a row x into q = R·x on orthonormal axes, where the row's leverage is w·|q|².
    inverse_cholesky: Floats
    unit_stderr: Floats  # (keys, terms): the classical standard errors, if `rss`/df were 1
    rss: Floats  # (keys,): the weighted residual sum of squares, in scaled units
    explained: Floats  # (keys,): likewise, about the mean, or about zero with no intercept
    parameters: float  # how many were fitted: the effective number under a ridge; NaN if unknown
    is_optimum: bool = True  # whether it is at the least-squares optimum, as standard errors need

    # After a penalised solve: what the ridge added to the diagonal of the working Gram matrix.
    shrinkage: Floats | None = None
    # After a descent: `working` less that of the optimum.
    gap: Floats | None = None
    # For a matrix that was fitted whole: its columns' coefficients, in the user's units.
    matrix_coef: Floats = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def failure(basis: Basis, accuracy: Accuracy) -> Solution:
        """Return a solution that has only its verdict."""
        key_count = len(accuracy.verdict)
        by_term = np.broadcast_to(np.nan, (key_count, len(basis.terms)))
        by_key = np.full(key_count, np.nan)
        return Solution(
            keys=np.arange(key_count),
            basis=basis,
            accuracy=accuracy,
            coef=by_term,
            working=by_term,
            inverse_cholesky=np.empty((key_count, 0, 0)),
            unit_stderr=by_term,
            rss=by_key,
            explained=by_key,
            parameters=len(basis.terms),
        )

    @property
    def is_within_tolerance(self) -> bool:
        return not np.count_nonzero(self.accuracy.verdict)  # the best verdict is 0

    @property
    def keeps_aliased_terms(self) -> bool:
        """Whether a descent ended with a share on aliased terms. XᵀWX then has no inverse."""
        return self.gap is not None and not self.inverse_cholesky.any()

    @cached_property
    def encoder(self) -> RowEncoder:
        """Turns rows into the working features."""
        return RowEncoder(self.basis)

    @cached_property
    def predicting_form(self) -> PredictingForm:
        if self.remainder is None:
            return PredictingForm(self.basis, self.working)
        return centre_wholly(self.basis, DoubleDouble(self.working, self.remainder))

    def select(self, positions: Ints) -> Solution:
        """Return the solution for some of the keys, given their positions here, in rising order."""
        if len(positions) == len(self.keys):
            return self
        scaling = replace(self.basis.scaling, centre=self.basis.scaling.centre[positions])
        return replace(
            self,
            keys=self.keys[positions],
            basis=replace(self.basis, scaling=scaling),
            accuracy=self.accuracy.select(positions),
            coef=self.coef[positions],
            working=self.working[positions],
            remainder=None if self.remainder is None else self.remainder[positions],
            inverse_cholesky=self.inverse_cholesky[positions],
            unit_stderr=self.unit_stderr[positions],
            rss=self.rss[positions],
            explained=self.explained[positions],
        )

    def renumber(self, keys: Ints) -> Solution:
        """Turn a solution of `summary.select(keys)` into one of `summary`."""
        return replace(self, keys=keys[self.keys])

    def coef_gap(self) -> Floats:
        """Return how far each coefficient is from the optimum's, in the user's units."""
        if self.gap is None:
            return np.zeros(self.coef.shape)
        columns = np.pad(self.gap, ((0, 0), (0, 1)))[:, :, None]  # the target's entry is 0
        written = self.basis.write_out(columns)[:, :-1, 0]
        gap: Floats = np.ldexp(written, self.basis.unit_exponents)
        return gap

    def require_usable(self) -> None:
        """For a single key: raise the PrecisionError that its verdict calls for, if any."""
        verdict = self.accuracy.first_verdict
        if verdict <= Verdict.NEGLIGIBLE_ERROR:
            return
        if verdict == Verdict.LASSO_UNDECIDED:
            raise PrecisionError(
                "The terms are so nearly collinear that this lasso cannot tell which to keep. "
                "Standardise them, raise the lasso, or add a little ridge."
            )
        culprit = self.basis.features[int(self.accuracy.culprit[0])]
        name = quoted(self.basis.layout.design.feature_name(culprit))
        if verdict == Verdict.OUT_OF_RANGE:
            raise PrecisionError(
                f"The coefficient of {name} is outside the range of float64. Change its units."
            )
        raise PrecisionError(
            f"The other terms determine {name} almost exactly, so its coefficient cannot be found "
            "to the promised accuracy. Leave it out, use a lower degree, or add a little ridge."
        )
