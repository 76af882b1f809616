"""The same rows in another scaling, found from the summary alone."""

from dataclasses import replace

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import Gram, Summary

_MOST_GROWTH = 500  # in powers of two. Only a column of zeros can grow more, and it would overflow.


def rescale(summary: Summary, scaling: Scaling) -> Summary:
    """Return the summary that the rows would have given in another scaling.

    A new exponent multiplies a feature by a power of two. A new centre turns z into z + d, and the
    binomial theorem writes the new features in terms of the old.
    """
    old = summary.scaling
    if scaling is old:
        return summary
    features = list(summary.layout.index)
    gram = summary.gram

    growth = old.feature_exponents(features) - scaling.feature_exponents(features)
    growth += old.weight_exponent - scaling.weight_exponent
    if growth.any():
        factor = np.ldexp(1.0, np.minimum(growth, _MOST_GROWTH))
        factors = np.outer(factor, factor)
        gram = Gram(gram.values.scaled(factors), gram.error * factors)

    has_rows = summary.stats.count[:, None] > 0
    old_centre = np.where(has_rows, old.centre, scaling.centre)
    offsets = DoubleDouble.sum_of(old_centre, -scaling.centre).scaled(scaling.scale)
    if offsets.hi.any():
        moving = set(np.flatnonzero(offsets.hi.any(axis=0)).tolist())
        shifted = [
            tuple([(variable, power) for variable, power in feature.powers if variable in moving])
            for feature in features
        ]
        gram = gram.transform(BasisChange.shifting(features, shifted, summary.layout, offsets.mT))
    return replace(summary, scaling=scaling, stored_gram=gram)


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
