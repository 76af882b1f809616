"""Cheap approximations to the inverse Hessian of a wide model's cost."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, diagonal, reciprocal_or_zero
from kaiki.solve.design_matrix import RowEncoder
from kaiki.solve.iterative.system import System

# Turns the negative gradient into a direction to step in.
Preconditioner: TypeAlias = Callable[[Floats], Floats]

_MOST_DIRECTIONS = 200  # each costs a pass
_FLAT_CURVATURE = 1e-13  # on standardised columns; a smaller one may be only rounding


def measure_levels(system: System) -> Iterator[tuple[Ints, Floats]]:
    """Yield the products among the k terms of each level, such as its constant and its slope.

    Each item has the slopes' positions, (levels, k), and their mean products, (levels, k, k).
    """
    mean = system.mean
    for slots in RowEncoder(system.basis).positions_by_cell():
        columns = slots[:, slots.min(axis=0) >= 0] - system.first_slope
        if not 1 < len(columns) <= _MOST_DIRECTIONS or system.shift[columns].any():
            continue
        products = []
        for own in columns:
            # No row has two levels, so one pass along all the levels of a term serves each.
            direction = _along(system, own)
            between_levels = mean[columns] * (mean @ direction - mean[own])
            products.append(system.hessian_times(direction)[columns] + between_levels)
        yield columns.T, np.transpose(products, (2, 0, 1))


def precondition_by_level(system: System) -> Preconditioner:
    """Divide by the diagonal, but invert the terms of one level together (block Jacobi)."""
    scale = reciprocal_or_zero(system.diagonal)
    blocks = [
        (members, _invert(products, system.diagonal[members]))
        for members, products in measure_levels(system)
    ]

    def precondition(downhill: Floats) -> Floats:
        result = downhill * scale
        for members, inverses in blocks:
            result[members] = np.matvec(inverses, downhill[members])
        return result

    return precondition


class SharedTerms:
    """The exact step within a few directions.

    Those are each term that every row has, and all the levels of a term at once. The cost is
    flattest among them: along nearly equal powers, and where only a baseline's rows move.
    """

    def __init__(self, system: System) -> None:
        features = system.basis.features[system.first_slope : -1]
        dense = [np.array([i]) for i, (_, cell) in enumerate(features) if not cell]
        if len(dense) > _MOST_DIRECTIONS:
            dense = []
        slots = [slot for slots in RowEncoder(system.basis).positions_by_cell() for slot in slots]
        levels = [slot[slot >= 0] - system.first_slope for slot in slots]
        self._system = system
        self._sets = (levels + dense)[: 2 * _MOST_DIRECTIONS]
        self._is_active = system.diagonal > 0
        self._sizes = self._gather(system.diagonal)
        self._products = self._measure(np.eye(len(self._sets)))

    def improve(self, precondition: Preconditioner, damping: float = 0.0) -> Preconditioner:
        """Add that step to a preconditioner.

        With `damping`, as in `System.hessian_times`, the directions that rounding left flat are
        measured again on their own, and get their step too.
        """
        if not self._sets:
            return precondition
        (values,), (vectors,) = _decompose(self._products[None], self._sizes[None])
        is_flat = values <= _FLAT_CURVATURE
        values[is_flat] = 1.0
        if damping and is_flat.any():
            flat = vectors[:, is_flat]
            curvatures, rotation = np.linalg.eigh(self._measure(flat, damping))
            vectors[:, is_flat] = flat @ rotation
            values[is_flat] = np.maximum(curvatures, damping)

        def precondition_and_step(downhill: Floats) -> Floats:
            # In two products, because their matrix would lose the steep directions in the flat.
            steps = vectors @ (self._gather(downhill) @ vectors / values)
            return precondition(downhill) + self._spread(steps)

        return precondition_and_step

    def _measure(self, directions: Floats, damping: float = 0.0) -> Floats:
        """Vᵀ·Hessian·V, for V of shape (sets, directions). Each direction takes a pass."""
        multiply = self._system.hessian_times
        sums = [self._gather(multiply(self._spread(steps), damping)) for steps in directions.T]
        products: Floats = np.array(sums) @ directions
        return products

    def _gather(self, vector: Floats) -> Floats:
        """From a number for each slope to their sum for each set."""
        return np.array([vector[members].sum() for members in self._sets])

    def _spread(self, steps: Floats) -> Floats:
        """From a number for each set to that number for each of its slopes."""
        direction = np.zeros(len(self._is_active))
        for members, step in zip(self._sets, steps, strict=True):
            direction[members] = step
        return direction * self._is_active


def _along(system: System, columns: Ints) -> Floats:
    direction = np.zeros(len(system.shift))
    direction[columns] = system.diagonal[columns] > 0
    return direction


def _invert(matrices: Floats, sizes: Floats) -> Floats:
    """A direction that is flat to within rounding may be aliased, so it is not stretched."""
    values, vectors = _decompose(matrices, sizes)
    values[values <= _FLAT_CURVATURE] = 1.0
    inverses: Floats = (vectors / values[:, None]) @ vectors.mT
    return inverses


def _decompose(matrices: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of each standardised matrix, and its eigenvectors in the original units."""
    scale = np.sqrt(reciprocal_or_zero(np.maximum(sizes, diagonal(matrices))))
    values, vectors = np.linalg.eigh(matrices * scale[:, None] * scale[:, :, None])
    return values, vectors * scale[:, :, None]
