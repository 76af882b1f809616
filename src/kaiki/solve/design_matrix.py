"""The working features of some rows: the design matrix, held without dummy columns.

The features that differ only in their cell, such as x:g[b] and x:g[c], share one *slot*. A row is
in just one cell, so it needs one value for each slot, and the position of that value's feature.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaiki.formula.design import Powers
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.basis import Basis
from kaiki.summary.layout import Categories
from kaiki.summary.monomials import divide


class DesignMatrix(NamedTuple):
    """The slots with no category come first. Position −1 stands for a cell with no feature."""

    values: Floats  # (slots, rows)
    fixed: Ints  # (slots with no category,): each one's position among the features
    varying: Ints  # (other slots, rows): the position in each row

    def dot(self, coefficients: Floats) -> Floats:
        """Return X·b. `coefficients` is (features,) or (features, columns)."""
        plain_count = len(self.fixed)
        total: Floats = self.values[:plain_count].T @ coefficients[self.fixed]
        if len(self.varying):
            padded = np.concatenate([coefficients, np.zeros_like(coefficients[:1])])
            for values, positions in zip(self.values[plain_count:], self.varying, strict=True):
                total += (padded[positions].T * values).T
        return total

    def dot_by_key(self, coefficients: Floats, keys: Ints | int) -> Floats:
        """As `dot`, where `coefficients` has a first axis of keys, and each row has its own key."""
        if isinstance(keys, int):
            return self.dot(coefficients[keys])
        total = np.zeros((len(keys), *coefficients.shape[2:]))
        for values, positions in zip(self.values, [*self.fixed, *self.varying], strict=True):
            total += (coefficients[keys, positions].T * np.where(positions < 0, 0.0, values)).T
        return total

    def dense(self, feature_count: int) -> Floats:
        """Return Xᵀ with its dummy columns: (features, rows)."""
        plain_count = len(self.fixed)
        row_count = self.values.shape[1]
        result = np.zeros((feature_count + 1, row_count))  # the last row takes position −1
        result[self.fixed] = self.values[:plain_count]
        result[self.varying, np.arange(row_count)] = self.values[plain_count:]
        return result[:feature_count]


class _Slot(NamedTuple):
    centred: Powers
    uncentred: Powers
    categories: Categories


class RowEncoder:
    """Turns the variables and levels of rows into the design matrix of one basis."""

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        self._positions = _find_slots(basis)

    def encode(self, values: Floats, codes: Sequence[Ints], keys: Ints | int = 0) -> DesignMatrix:
        """`values` is (variables, rows). `codes` has each row's level in each category."""
        basis = self._basis
        row_count = values.shape[1]
        if basis.is_linear and len(basis.scaling.centre) == 1:
            return self._encode_linear(values)

        centre = basis.scaling.centre[keys].T
        scale = basis.scaling.scale
        result = np.ones((len(self._positions), row_count))
        fixed = []
        varying = []
        for product, (slot, positions) in zip(result, self._positions.items(), strict=True):
            for variable, power in slot.centred:
                _multiply(product, (values[variable] - centre[variable]) * scale[variable], power)
            for variable, power in slot.uncentred:
                _multiply(product, values[variable] * scale[variable], power)
            if slot.categories:
                varying.append(positions[basis.layout.cell_codes(slot.categories, codes)])
            else:
                fixed.append(positions[0])
        return DesignMatrix(
            values=result,
            fixed=np.array(fixed, np.intp),
            varying=np.array(varying, np.intp).reshape(len(varying), row_count),
        )

    def positions_by_cell(self) -> list[Ints]:
        """For each set of categories, return its features' positions as (slots, cells), or −1."""
        found: dict[Categories, list[Ints]] = {}
        for slot, positions in self._positions.items():
            if slot.categories:
                found.setdefault(slot.categories, []).append(positions[:-1])
        return [np.array(slots) for slots in found.values()]

    def _encode_linear(self, values: Floats) -> DesignMatrix:
        """The same, with one NumPy call for all the variables."""
        centre, scale, positions = self._linear_parts
        first = len(positions) - len(centre)
        result = np.empty((len(positions), values.shape[1]))
        result[:first] = 1
        np.subtract(values[: len(centre)], centre, out=result[first:])
        result[first:] *= scale
        no_categories = np.empty((0, values.shape[1]), np.intp)
        return DesignMatrix(result, positions, no_categories)

    @cached_property
    def _linear_parts(self) -> tuple[Floats, Floats, Ints]:
        """The centres and the scales, as columns, and the position of each term."""
        centre, scale = self._basis.linear_shift[:, :-1, None]
        return centre, scale, np.arange(len(self._basis.terms))


def _find_slots(basis: Basis) -> dict[_Slot, Ints]:
    """Return each slot's feature position in each cell. A last entry, −1, serves unknown cells."""
    layout = basis.layout
    block_of = {block.categories: block for block in layout.blocks}
    slots: dict[_Slot, Ints] = {}
    for position, (feature, centred) in enumerate(zip(basis.terms, basis.centred, strict=False)):
        block = block_of[tuple([category for category, _ in feature.cell])]
        slot = _Slot(centred, divide(feature.powers, centred), block.categories)
        if slot not in slots:
            slots[slot] = np.full(block.cell_count + 1, -1)
        if feature in layout.index:
            cell = (layout.index[feature] - block.start) % block.cell_count
            slots[slot][cell] = position
    return dict(sorted(slots.items(), key=lambda item: bool(item[0].categories)))


def _multiply(product: Floats, factor: Floats, power: int) -> None:
    for _ in range(power):
        product *= factor
