"""Standardised columns whose products keep all their digits, for a descent to the last one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaiki.descent.quadratic import Quadratic
from kaiki.descent.surface import Coefficients, Products, Surface
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.monomials import has_products

_ROUNDING = 1e-15  # of a standardised eigenvalue in floats
_ROUNDS = 2  # high powers are so alike that floats leave them correlated after the first


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The p columns z = T·f, where f are the features of a basis that has every term.

    Each has a mean square of 1, and a mean of 0 if there is an intercept. So their coefficients θ
    are in the target's units.
    """

    surface: Surface
    basis: Basis
    change: Floats  # T: (p, p)
    products: Products  # of z, with any ridge

    @staticmethod
    def standardised(surface: Surface) -> Columns:
        """The terms as written, standardised."""
        # Standardising a plain variable removes any centre, so its centred form can serve.
        as_written = not surface.summary.design.intercept or has_products(surface.features)
        return _standardise(surface, as_written=as_written, families=[])

    @staticmethod
    def orthogonal(surface: Surface) -> Columns:
        """The same, with variables centred before they are multiplied, and powers orthogonal."""
        kept = np.flatnonzero(surface.kept)
        families = [kept[members].tolist() for members in find_families(surface.exact.basis.terms)]
        return _standardise(surface, as_written=False, families=families)

    @cached_property
    def objective(self) -> Quadratic:
        sizes = np.append(np.ones(len(self.change)), self.surface.unit)
        return self.surface.quadratic(self.products, sizes)

    @cached_property
    def to_written(self) -> Floats:
        """(p, p): θ times this is the coefficients of the written terms, in the user's units."""
        return self.basis.user_coefficients(DoubleDouble.of(self.change / self.surface.unit))

    def from_written(self, written: Floats) -> Floats:
        """Return the least θ that predicts as some coefficients of the written terms do."""
        if not written.any():
            return written
        return np.linalg.lstsq(self.objective.root, self.surface.raw.root @ written)[0]

    def coefficients(self, theta: DoubleDouble) -> Coefficients:
        """Return a θ of shape (p,) as coefficients of the basis."""
        scaled = theta.scaled(np.array(1 / self.surface.unit))[None, :, None]
        return Coefficients(self.basis, _sparse(self.change.T).apply(scaled)[:, :, 0])

    def gradient(self, theta: DoubleDouble) -> Floats:
        """Return ∇J for a θ of shape (p,). It cancels in double-double, and is then rounded."""
        correlations = self.products.own[0, :-1, -1:].scaled(np.array(self.surface.unit))
        total = self._multiply(theta[:, None]) - correlations
        return total.hi[:, 0] / self.surface.scaled_weight

    @cached_property
    def _multiply(self) -> Callable[[DoubleDouble], DoubleDouble]:
        return self.products.own[0, :-1, :-1].multiplier()


def find_families(terms: Sequence[Feature]) -> list[list[int]]:
    """Return the positions of each set of several terms that differ only in their powers."""
    families: dict[object, list[int]] = {}
    for position, (powers, cell) in enumerate(terms):
        variables = tuple(variable for variable, _ in powers)
        families.setdefault((variables, cell), []).append(position)
    return [members for members in families.values() if len(members) > 1]


def orthogonalising(correlations: Floats, *, may_be_aliased: bool) -> Floats:
    """Return C^(−1/2): of all the ways to make columns orthonormal, it changes them least."""
    values, vectors = np.linalg.eigh(correlations)
    values[values < _ROUNDING] = 1.0 if may_be_aliased else _ROUNDING
    inverse_root: Floats = (vectors / np.sqrt(values)[..., None, :]) @ vectors.mT
    return inverse_root


def _standardise(surface: Surface, *, as_written: bool, families: list[list[int]]) -> Columns:
    basis = surface.basis
    if not as_written:
        exact = surface.exact.basis
        factors = dict(zip(exact.terms, exact.centred, strict=False))
        basis = replace(basis, centred=[*(factors.get(term, ()) for term in basis.terms), ()])
    products = surface.products(basis)
    mean, scale = surface.find_standardising(products)
    change = np.diag(scale)
    change[:, 0] -= mean * scale

    products = products.plus(surface.ridge_products(as_written=as_written))
    for _ in range(_ROUNDS if families else 0):
        correlations = _with_target(change).sandwich(products.own).hi[0] / surface.scaled_weight
        for members in families:
            block = correlations[np.ix_(members, members)]
            change[members] = orthogonalising(block, may_be_aliased=False) @ change[members]

    products = products.transform(_with_target(change))
    return Columns(surface=surface, basis=basis, change=change, products=products)


def _with_target(change: Floats) -> BasisChange:
    padded = np.pad(change, (0, 1))
    padded[-1, -1] = 1.0
    return _sparse(padded)


def _sparse(matrix: Floats) -> BasisChange:
    rows, columns = np.nonzero((matrix != 0) | np.eye(len(matrix), dtype=bool))
    return BasisChange(rows=rows, columns=columns, values=matrix[rows, columns].reshape(1, -1, 1))
