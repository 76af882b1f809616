"""A table's cost on each kind of column that a descent can step on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kaiki.charts.contrasts import encode_inputs
from kaiki.data import Batch
from kaiki.descent.columns import Columns
from kaiki.descent.quadratic import Quadratic
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import RowEncoder


@dataclass(frozen=True, kw_only=True)
class Space:
    """The p coefficients θ of one kind of column. Raw columns are the terms as written."""

    objective: Quadratic
    to_raw: Floats  # (p, p): θ times this is the coefficients of the raw columns
    from_raw: Floats  # (p, p): the other way
    encode: Callable[[Batch], Floats]  # gives the design matrix of some rows: (rows, p)


def raw_space(surface: Surface) -> Space:
    identity = np.eye(len(surface.names))
    return Space(
        objective=surface.raw,
        to_raw=identity,
        from_raw=identity,
        encode=partial(_encode_raw, surface),
    )


def scaled_space(surface: Surface) -> Space:
    identity = np.eye(len(surface.names))
    mean, scale = surface.standardising()
    return Space(
        objective=surface.scaled,
        to_raw=surface.from_scaled(identity),
        from_raw=np.array([surface.to_scaled(unit) for unit in identity]),
        encode=lambda rows: (_encode_raw(surface, rows) - mean) * scale,
    )


def orthogonal_space(surface: Surface) -> Space:
    columns = Columns.orthogonal(surface)
    return Space(
        objective=columns.objective,
        to_raw=columns.to_written,
        from_raw=np.linalg.lstsq(columns.objective.root, surface.raw.root)[0].T,
        encode=lambda rows: _encode(surface, columns.basis, rows) @ columns.change.T,
    )


def ridge_hessian(surface: Surface, space: Space) -> Floats | None:
    """Return P, (p, p), where a ridge adds θᵀPθ/2 to the mean cost."""
    products = surface.ridge_products(as_written=True)
    if products is None:
        return None
    raw = surface.quadratic(products, _sizes(surface)).hessian
    return space.to_raw @ raw @ space.to_raw.T


def nearest_optimum(objective: Quadratic, start: Floats) -> Floats:
    """Return the optimum. Where aliased terms make many, it is the one that `start` leads to."""
    root = objective.root
    sizes = np.ones(len(start))
    if len(root) == len(start):  # the one optimum is then found best on columns of one size
        sizes = np.linalg.norm(root, axis=0)
    move: Floats = np.linalg.lstsq(root / sizes, objective.gap(start))[0] / sizes
    return start - move


def _encode_raw(surface: Surface, rows: Batch) -> Floats:
    return _encode(surface, surface.basis, rows) * _sizes(surface)[:-1]


def _encode(surface: Surface, basis: Basis, rows: Batch) -> Floats:
    """Return the features of a basis, in scaled units: (rows, p)."""
    values, codes = encode_inputs(surface.summary, rows)
    return RowEncoder(basis).encode(values, codes).dense(len(surface.names)).T


def _sizes(surface: Surface) -> Floats:
    """Return what turns each term, and then the target, from scaled units into the user's."""
    return np.ldexp(1.0, surface.summary.scaling.feature_exponents(surface.basis.features))
