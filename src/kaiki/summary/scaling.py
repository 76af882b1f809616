"""The centring and scaling that a summary's variables are given before they are summed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.formula.design import Feature
from kaiki.formula.rows import Rows
from kaiki.numerics.arrays import Floats, Ints

_LEAST_EXPONENT = -1000  # so that 2^-exponent is finite


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """A variable x enters as z = (x − centre) / 2^exponent, and a weight as w / 4^weight_exponent.

    Centring keeps digits that a large mean would take. It need not be at the mean exactly. Scaling
    by a power of two rounds nothing, and keeps high powers from overflowing. The last variable is
    the target. Anything "in scaled units" is in terms of z and the scaled weights.
    """

    centre: Floats  # (keys, variables)
    exponent: Ints  # (variables,)
    weight_exponent: int

    @staticmethod
    def covering(low: Floats, high: Floats, *, centre: Floats, weight_exponent: int) -> Scaling:
        """Return the scaling about `centre` that brings each variable's range within 1 of zero."""
        farthest = np.maximum.reduce(np.maximum(high - centre, centre - low), axis=0, initial=0.0)
        exponent = np.maximum(np.frexp(farthest)[1], _LEAST_EXPONENT, dtype=np.intp)
        return Scaling(centre=centre, exponent=exponent, weight_exponent=weight_exponent)

    @cached_property
    def scale(self) -> Floats:
        """What each centred variable is multiplied by: 2^-exponent."""
        return np.ldexp(1.0, -self.exponent)

    @property
    def variable_count(self) -> int:
        return len(self.exponent)

    @property
    def residual_exponent(self) -> int:
        """The power of two that turns a weighted residual, or sigma, into the user's units."""
        return int(self.exponent[-1]) + self.weight_exponent

    def feature_exponents(self, features: Iterable[Feature]) -> Ints:
        """Return the power of two that each feature is divided by."""
        exponent = self.exponent.tolist()
        totals = []
        for feature in features:
            total = 0
            for variable, power in feature.powers:
                total += exponent[variable] * power
            totals.append(total)
        return np.array(totals, np.intp)

    def scale_weights(self, weights: Floats | None) -> Floats:
        """Return weights in scaled units, or for no weights the empty array that kernels take."""
        return np.empty(0) if weights is None else np.ldexp(weights, -2 * self.weight_exponent)


def weight_exponent_for(largest_weight: float) -> int:
    """Return the exponent that brings the largest weight near 1."""
    return math.frexp(largest_weight)[1] // 2


@np.errstate(all="ignore")
def guess_scaling(
    sample: Rows, variable_count: int, *, key_count: int = 1, preferred: Floats | None = None
) -> Scaling:
    """Return a scaling that suits a sample of the rows, with one centre for all the keys."""
    values = sample.values[:variable_count]
    row_count = values.shape[1]
    if not row_count:
        return Scaling(
            centre=np.zeros((key_count, variable_count)),
            exponent=np.zeros(variable_count, np.intp),
            weight_exponent=0,
        )

    if sample.weights is None:
        largest_weight = 1.0
        shares = np.full(row_count, 1 / row_count)
    else:
        largest_weight = float(sample.weights.max())
        shares = sample.weights / largest_weight
        shares /= shares.sum()

    low = sample.extremes[0, :variable_count]
    high = sample.extremes[1, :variable_count]
    mean = np.minimum(np.maximum(values @ shares, low), high)  # exact for a constant column
    mean_deviation = np.abs(values - mean[:, None]) @ shares
    centre = choose_centre(mean, mean_deviation, preferred)
    return Scaling.covering(
        low,
        high,
        centre=centre[None].repeat(key_count, axis=0),
        weight_exponent=weight_exponent_for(largest_weight),
    )


def choose_centre(mean: Floats, deviation: Floats, preferred: Floats | None = None) -> Floats:
    """Return a centre within half a `deviation` of the mean.

    That is the preferred one if it is near enough. Otherwise it is a round number, since exported
    equations show it.
    """
    tolerance = deviation / 2
    step = 10.0 ** np.floor(np.log10(tolerance))
    centre = np.rint(mean / step) * step + 0.0  # the addition turns -0 into 0
    centre = np.where(np.isfinite(centre), centre, mean)
    if preferred is None:
        return centre
    return np.where(np.abs(preferred - mean) <= tolerance, preferred, centre)
