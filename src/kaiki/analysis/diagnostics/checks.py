"""What the checks of a fit's assumptions share: their result, and the columns that they test.

Each check has a record of sums. Its `measure` takes a chunk of the rows, `+` joins the sums of
consecutive chunks, and a function turns the total into a `Check`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.record import Record

# A check warns only below this p, so that all of them together seldom warn of a sound fit.
WARNING_LEVEL = 0.005
# The usual level of a single test. It is enough to mention a fault, or to confirm one.
USUAL_LEVEL = 0.05
# A combination of columns that keeps less than this share of their squares is rounding error.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Check(Record):
    """A test's result. It warns if the fault is both significant and large enough to matter."""

    statistic: float = np.nan
    p: float = np.nan
    size: float = np.nan
    warns: bool = False

    @staticmethod
    def judge(
        *,
        statistic: float,
        p: float,
        size: float,
        least_size: float,
        level: float = WARNING_LEVEL,
    ) -> Check:
        warns = bool(p < level and abs(size) >= least_size)
        return Check(statistic=float(statistic), p=float(p), size=float(size), warns=warns)


@dataclass(frozen=True, kw_only=True)
class Standardised:
    """A chunk's variables and, last, its fitted values: z = (value - mean)/standard deviation."""

    z: Floats  # (variables + 1, rows)
    root_weights: Floats  # (rows,), of weights that sum to 1 over the table
    weighted: Floats  # z times `root_weights`

    @staticmethod
    def of(fit: Fit, chunk: Chunk) -> Standardised:
        summary = fit.summary
        (mean,), (deviation,) = summary.moments
        fitted = chunk.fitted / summary.scaling.scale[-1] + fit.solution.basis.target_centre[0]

        z = chunk.rows.values[: len(mean)] - mean[:, None]
        z[-1] = fitted - mean[-1]
        z *= reciprocal_or_zero(deviation)[:, None]
        total_weight = summary.gram.values.hi[0, 0, 0]
        root_weights = chunk.roots / np.sqrt(total_weight)
        return Standardised(z=z, root_weights=root_weights, weighted=z * root_weights)


def inverse_root(gram: Floats, squares: Floats, *, tolerance: float = _RANK_TOLERANCE) -> Floats:
    """Return W, (rank, columns), such that W·gram·W' = I, from the eigenvectors of `gram`.

    If b holds the columns' products with a target, they explain ‖Wb‖² of its sum of squares.
    `squares` holds each column's sum of squares before anything was subtracted from it, which
    sets the scale of its rounding error.
    """
    if not np.isfinite(gram).all():
        return np.zeros((0, len(gram)))
    scale = np.where(squares > 0, squares, 1) ** -0.5
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > tolerance
    root: Floats = (vectors[:, kept] / np.sqrt(values[kept])).T * scale
    return root


def explained_squares(root: Floats, with_target: Floats) -> float:
    """Return ‖Wb‖², for a W from `inverse_root`."""
    effects = root @ with_target
    return float(effects @ effects)
