"""How far the inputs may be from the numbers that were meant.

Fahrenheit that was computed from Celsius, and saved with 15 digits, is not an exact function of it.
It should still count as aliased. So a term is aliased when the earlier terms explain it to within
this noise.
"""

import numpy as np

from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Mask
from kaiki.solve.basis import Basis
from kaiki.summary.monomials import divide
from kaiki.summary.summary import Summary

_FIFTEEN_DIGITS = 3e-15  # the error of a number as spreadsheets and R write it, beside its size
_LAST_BIT = 2.0**-52
# Noise may be at most this share of a variable's standard deviation, unless its last bit is more.
# That keeps the digits of timestamps, which are large but exact.
_MOST_NOISE = 1e-7
# Noise below this share of the standard deviation is far under the rounding of a solve in floats.
_FAINT_NOISE = 1e-9
_MOST_SCALED_NOISE = 1e100  # for a constant column, whose scale is huge; its square must be finite


def noise_levels(summary: Summary) -> Floats:
    """Return the typical error of each variable's values, as (keys, variables), in user units."""
    mean, std = summary.moments
    size = np.hypot(mean, std)
    most = np.maximum(_MOST_NOISE * std, _LAST_BIT * size)
    noise: Floats = np.minimum(_FIFTEEN_DIGITS * size, most)
    return noise


def has_faint_noise(summary: Summary, basis: Basis) -> Mask:
    """For each key: whether any term that noise makes aliased would defeat a solve in floats."""
    if summary.level_sums is not None:  # the levels may leave nothing of a variable but its noise
        return np.zeros(1, bool)
    mean, std = summary.moments
    is_faint = np.abs(mean) <= _FAINT_NOISE / _FIFTEEN_DIGITS * std
    faint: Mask = np.logical_and.reduce(is_faint.take(basis.form.variables, axis=1), axis=1)
    return faint


def noise_covariance(summary: Summary, basis: Basis) -> Floats:
    """Return N such that vᵀNv is the sum of squares that noise adds to the combination v.

    N is (keys, features, features), for the working features. To first order, noise of size δ in
    variable z moves feature f by δ·∂f/∂z. So N[f, g] is the sum over the variables of
    δ²·Σ w·(∂f/∂z)·(∂g/∂z). Each derivative is a multiple of a lower feature of the summary, so
    that sum is in its Gram matrix.
    """
    index = summary.layout.index
    derivatives: dict[int, list[tuple[int, int, int]]] = {}
    for feature, position in index.items():
        for variable, power in feature.powers:
            lower = Feature(divide(feature.powers, ((variable, 1),)), feature.cell)
            derivatives.setdefault(variable, []).append((position, index[lower], power))

    gram = summary.pooled_gram.values.hi
    noise = np.minimum(noise_levels(summary) * summary.scaling.scale, _MOST_SCALED_NOISE)
    covariance = np.zeros(gram.shape)
    for variable, found in derivatives.items():
        positions, lowers, powers = np.array(found).T
        slopes = powers * noise[:, variable, None]
        products = slopes[:, :, None] * slopes[:, None] * gram[:, lowers[:, None], lowers]
        covariance[:, positions[:, None], positions] += products
    return basis.working_from_summary(covariance).sandwich(covariance)
