"""The same rows in another scaling, found from the summary alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.basis_change import BasisChange, Expansion
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import Gram, Summary

_MOST_GROWTH = 500  # in powers of two. Only a column of zeros can grow more, and it would overflow.


@dataclass(frozen=True)
class Rescaling:
    """What a new scaling does to √w times each feature. A step that changes nothing is None.

    A new exponent multiplies a feature by a power of two. A new centre then turns z into z + d, and
    the binomial theorem writes the new features in terms of the old.
    """

    factors: Floats | None  # (features,)
    shift: BasisChange | None

    @staticmethod
    def of(summary: Summary, scaling: Scaling) -> Rescaling:
        old = summary.scaling
        features = list(summary.layout.index)
        growth = old.feature_exponents(features) - scaling.feature_exponents(features)
        growth += old.weight_exponent - scaling.weight_exponent
        factors = np.ldexp(1.0, np.minimum(growth, _MOST_GROWTH)) if growth.any() else None

        has_rows = summary.stats.count[:, None] > 0
        old_centre = np.where(has_rows, old.centre, scaling.centre)
        offsets = DoubleDouble.sum_of(old_centre, -scaling.centre).scaled(scaling.scale)
        if not offsets.hi.any():
            return Rescaling(factors, shift=None)
        moving = set(np.flatnonzero(offsets.hi.any(axis=0)).tolist())
        shifted = [
            tuple([(variable, power) for variable, power in feature.powers if variable in moving])
            for feature in features
        ]
        shift = Expansion.shifting(features, shifted, summary.layout).at(offsets.mT)
        return Rescaling(factors, shift)

    @property
    def changes_nothing(self) -> bool:
        return self.factors is None and self.shift is None

    @property
    def weight_factor(self) -> float:
        """What the weights are multiplied by."""
        return 1.0 if self.factors is None else float(self.factors[0] ** 2)

    def apply_to_gram(self, gram: Gram) -> Gram:
        if self.factors is not None:
            factors = np.outer(self.factors, self.factors)
            gram = Gram(gram.values.scaled(factors), gram.error * factors)
        return gram if self.shift is None else gram.transform(self.shift)

    def apply_to_sums(self, sums: DoubleDouble) -> DoubleDouble:
        """For one key: `sums` is Σ w·f over some sets of rows, as (features, sets)."""
        if self.factors is not None:
            sums = sums.scaled(self.factors[:, None] * self.factors[0])
        return sums if self.shift is None else self.shift.apply(sums[None])[0]


def rescale(summary: Summary, scaling: Scaling) -> Summary:
    """Return the summary that the rows would have given in another scaling."""
    if scaling is summary.scaling:
        return summary
    rescaling = Rescaling.of(summary, scaling)
    level_sums = summary.level_sums
    if level_sums is not None:
        level_sums = level_sums.change_features(rescaling.apply_to_sums, rescaling.weight_factor)
    gram = rescaling.apply_to_gram(summary.pooled_gram)
    return replace(summary, scaling=scaling, stored_gram=gram, level_sums=level_sums)


def recentre(summary: Summary, centre: Floats) -> Summary:
    """Return the summary about one centre for all keys, or about one for each."""
    count = summary.scaling.variable_count
    scaling = Scaling.covering(
        summary.stats.low[:, :count],
        summary.stats.high[:, :count],
        centre=np.broadcast_to(centre, (len(summary.keys), count)).copy(),
        weight_exponent=summary.scaling.weight_exponent,
    )
    return rescale(summary, scaling)
