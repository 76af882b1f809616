"""The centres, step sizes and ridge of a run, all from each column's own mean and variance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kaiki.descent.sgd.encoding import subtract_from_sparse
from kaiki.descent.sgd.passes import Passes
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.solve.penalised import Penalty


@dataclass(frozen=True, kw_only=True)
class Centring:
    """A run's θ goes with the columns less `total`, which is subtracted in up to three places."""

    passes: Passes  # over rows that may have had some of it taken from their sparse columns
    centre: Floats  # what the update takes from the dense columns
    offsets: Floats  # what it takes from the sparse ones, at the cost of all of θ; or empty
    total: Floats

    @staticmethod
    def none(passes: Passes) -> Centring:
        zeros = np.zeros(passes.width)
        return Centring(passes=passes, centre=zeros, offsets=np.empty(0), total=zeros)

    @staticmethod
    def of_all(passes: Passes) -> Centring:
        means = passes.columns.mean.copy()
        means[0] = 0
        centre, offsets = _split(passes, means)
        return Centring(
            passes=passes,
            centre=centre,
            offsets=offsets if offsets.any() else np.empty(0),
            total=means,
        )

    @staticmethod
    def of_far_columns(passes: Passes, *, has_levels: bool) -> Centring:
        """Centre the columns that are mostly far from 0, so that sparse rows stay sparse.

        The columns of levels are left as they are.
        """
        centre, shift = _split(passes, passes.columns.far_centres)
        if has_levels or not shift.any():
            return Centring(passes=passes, centre=centre, offsets=np.empty(0), total=centre)
        buffer = passes.buffer.map(lambda rows: subtract_from_sparse(rows, shift[1:]))
        shifted = replace(passes, buffer=buffer)
        return Centring(passes=shifted, centre=centre, offsets=np.empty(0), total=shift)

    def apply(self, theta: Floats) -> Floats:
        result = theta.copy()
        result[..., 0] += np.sum(theta * self.total, axis=-1)
        return result

    def undo(self, theta: Floats) -> Floats:
        result = theta.copy()
        result[..., 0] -= np.sum(theta * self.total, axis=-1)
        return result


def find_steps(passes: Passes, intercept: bool) -> Floats:
    """Return the step sizes that standardise the columns, or with no intercept divide them."""
    columns = passes.columns
    steps = reciprocal_or_zero(columns.variance if intercept else columns.mean_square(0.0))
    steps[0] = intercept
    return steps


def find_ridge(passes: Passes, penalty: Penalty) -> Floats:
    """Return each λ in the penalty Σ λ·θ²/2."""
    if not penalty.ridge:
        return np.zeros(passes.width)
    sizes = passes.columns.variance if penalty.standardize else np.ones(passes.width)
    ridge = penalty.ridge * sizes
    ridge[0] = 0
    return ridge


def _split(passes: Passes, values: Floats) -> tuple[Floats, Floats]:
    """Return the values of the dense columns and those of the sparse ones, each with zeros."""
    is_dense = np.arange(passes.width) <= passes.buffer.load(0).dense_count
    return values * is_dense, values * ~is_dense
