"""Confidence and prediction intervals."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from kaiki.data import Batch
from kaiki.errors import UsageError, quoted
from kaiki.numerics.arrays import Floats


@dataclass(frozen=True)
class Interval:
    """For the mean at a row ("confidence"), or for one new observation there ("prediction")."""

    kind: str
    level: float
    # Of the new observations: one for all, or their column, or None for the model's own column.
    weights: float | str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("prediction", "confidence"):
            raise UsageError(
                f'The interval is "prediction" or "confidence", not {quoted(str(self.kind))}.'
            )
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise UsageError(
                f"The level lies between 0 and 1, such as 0.95; {quoted(str(self.level))} does not."
            )

    def weights_in(self, batch: Batch, span: slice) -> Floats | float:
        """Return the weights of some rows. One that is missing or negative is NaN."""
        if isinstance(self.weights, str):
            return usable_weights(batch.numbers[self.weights][span])
        return 1.0 if self.weights is None else self.weights

    def quantile(self, df_resid: Floats | float) -> Floats:
        """Return how many standard errors half the interval is, by Student's t."""
        from scipy import special

        distinct, which = np.unique(df_resid, return_inverse=True)
        quantile: Floats = -special.stdtrit(distinct, (1 - self.level) / 2)[which]
        return quantile

    def error(
        self,
        sigma: Floats | float,
        leverage: Floats,
        gap: Floats | float,
        weight: Floats | float = 1.0,
    ) -> Floats:
        """Return sigma·√h for the mean, or sigma·√(h + 1/weight) for a new observation.

        Here h is xᵀ(XᵀWX)⁻¹x. After a descent, its `gap` to the optimum's prediction is added as a
        further, independent error.
        """
        variance = leverage + 1 / weight if self.kind == "prediction" else leverage
        error: Floats = sigma * np.sqrt(variance)
        return np.hypot(error, gap) if np.any(gap) else error


def usable_weights(cells: Floats) -> Floats:
    """Return weights as floats, with NaN for a negative one, and 0 for −0."""
    return np.where(cells < 0, np.nan, np.abs(cells, dtype=np.float64))
