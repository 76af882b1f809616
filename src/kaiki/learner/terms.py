"""A design's terms as the dense and sparse columns of a learner, with levels that may yet come.

θ has the intercept, then each term with no category, and then the cells in the order that they
came. Every level has a coefficient of its own, since any baseline might never come again. A *slot*
is a term with a category: each row has one value for it, in the column of that row's cell.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from kaiki.data import Labels
from kaiki.formula.design import Design, Powers, Term
from kaiki.kernels.sgd_rows import encode_rows
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.summary.layout import Categories, require_width
from kaiki.summary.monomials import expand_shift, has_products


@dataclass(frozen=True)
class CellIndex:
    """The cells of one set of categories. A cell has one column for each slot, side by side."""

    categories: Categories
    slots: list[Powers] = field(default_factory=list)
    # The first column of each cell. A key is a level, or for several categories a tuple of them.
    columns: dict[Hashable, int] = field(default_factory=dict)


class Terms:
    def __init__(self, design: Design, *, may_centre: bool) -> None:
        self.design = design
        self.dense = [powers for powers, among in design.terms if powers and not among]
        # A category has an index even if it makes no term alone, since the model lists its levels.
        self.indices: dict[Categories, CellIndex] = {
            (i,): CellIndex((i,)) for i in range(len(design.categories))
        }
        for powers, among in design.terms:
            if among:
                self.indices.setdefault(among, CellIndex(among)).slots.append(powers)
        self.slot_count = sum(len(index.slots) for index in self.indices.values())
        self.sparse_count = design.matrix_width
        # For a category whose batches share one list of names: that list, and each name's column.
        self._running: dict[Categories, tuple[Sequence[str], Ints]] = {}

        # What is subtracted from each variable before powers and products: the first row's values.
        # The update itself centres a term that is just a variable.
        self.centres_variables = may_centre and has_products(design.terms) and _can_centre(design)
        self.origin: Floats = np.zeros(len(design.variables))

    @property
    def width(self) -> int:
        return 1 + len(self.dense) + self.sparse_count

    def encode(
        self,
        values: Floats,
        labels: Sequence[Labels],
        target: Floats,
        weights: Floats | None,
        *,
        adds_cells: bool,
    ) -> EncodedRows:
        """`values` is (variables, rows). Without `adds_cells`, a new cell gets the value 0."""
        row_count = len(target)
        if self.centres_variables:
            count = len(self.origin) - 1
            values = values[:count] - self.origin[:count, None]
        dense = np.empty((row_count, len(self.dense)))
        for column, powers in zip(dense.T, self.dense, strict=True):
            column[:] = _multiply(values, powers)
        if not self.indices:
            return encode_rows(dense=dense, target=target, weights=weights)

        columns = np.empty((row_count, self.slot_count), np.uint32)
        entries = np.empty((row_count, self.slot_count))
        slot = 0
        for index in self.indices.values():
            first = self._look_up(index, labels, adds_cells=adds_cells)
            for offset, powers in enumerate(index.slots):
                columns[:, slot] = np.maximum(first, 0) + offset
                entries[:, slot] = np.where(first < 0, 0.0, _multiply(values, powers))
                slot += 1
        sparse = (np.arange(row_count + 1) * self.slot_count, columns.ravel(), entries.ravel())
        return encode_rows(dense=dense, sparse=sparse, target=target, weights=weights)

    def count_cells(self) -> list[int]:
        return [len(index.columns) for index in self.indices.values()]

    def forget_cells(self, counts: Sequence[int]) -> None:
        """Go back to the cells that there were when `count_cells` gave these counts."""
        self._running.clear()
        for index, count in zip(self.indices.values(), counts, strict=True):
            while len(index.columns) > count:
                index.columns.popitem()
        self.sparse_count = self.design.matrix_width + sum(
            len(index.columns) * len(index.slots) for index in self.indices.values()
        )

    def add_cells(self, index: CellIndex, keys: Sequence[Hashable]) -> Ints:
        """Give columns to cells that have none. Returns each one's first."""
        columns = self.sparse_count + len(index.slots) * np.arange(len(keys))
        index.columns.update(zip(keys, columns.tolist(), strict=True))
        self.sparse_count += len(index.slots) * len(keys)
        return columns

    def _look_up(self, index: CellIndex, labels: Sequence[Labels], *, adds_cells: bool) -> Ints:
        """Return each row's first column, or −1. Only the distinct cells meet the dictionary."""
        own = [labels[i] for i in index.categories]
        if not (adds_cells and len(own) == 1 and own[0].is_running):
            return self._look_up_all(index, own, adds_cells=adds_cells)

        codes = own[0].codes
        names, known = self._running.get(index.categories, (None, np.empty(0, np.intp)))
        if names is not own[0].names:
            names = own[0].names
            known = known[:0]
        known = np.append(known, np.full(len(names) - len(known), -1))
        new = np.unique(codes[known[codes] < 0])
        new_labels = Labels(np.arange(len(new)), [names[i] for i in new.tolist()])
        known[new] = self._look_up_all(index, [new_labels], adds_cells=True)
        self._running[index.categories] = (names, known)
        first: Ints = known[codes]
        return first

    def _look_up_all(self, index: CellIndex, labels: Sequence[Labels], *, adds_cells: bool) -> Ints:
        keys, cell_of_row = _find_cells(labels)
        columns = np.fromiter(map(index.columns.get, keys, repeat(-1)), np.intp, len(keys))
        new = np.flatnonzero(columns < 0)
        if adds_cells and len(new):
            columns[new] = self.add_cells(index, [keys[i] for i in new.tolist()])
            self._require_room()
        first: Ints = columns[cell_of_row]
        return first

    def _require_room(self) -> None:
        """A model counts every combination of levels, seen or not."""
        level_counts = [len(self.indices[i,].columns) for i in range(len(self.design.categories))]
        width = 0
        for powers, among in self.design.terms:
            cell_count = math.prod(level_counts[i] for i in among)
            width += cell_count * math.prod(power + 1 for _, power in powers)
        require_width(width + 1, "Leave out a category, or group its levels.")


def _find_cells(labels: Sequence[Labels]) -> tuple[list[Hashable], Ints]:
    """Return the distinct cells of some rows, and which of them each row is in."""
    if len(labels) == 1:
        (only,) = labels
        is_present = np.zeros(len(only.names), bool)
        is_present[only.codes] = True
        if is_present.all():
            return list(only.names), only.codes
        present = [only.names[i] for i in np.flatnonzero(is_present).tolist()]
        return list(present), (is_present.cumsum() - 1)[only.codes]

    cell_of_row = np.zeros(len(labels[0].codes), np.intp)
    for own in labels:
        combined = cell_of_row * len(own.names) + own.codes
        _, examples, cell_of_row = np.unique(combined, return_index=True, return_inverse=True)
    levels = [[own.names[code] for code in own.codes[examples].tolist()] for own in labels]
    return list(zip(*levels, strict=True)), cell_of_row


def _multiply(values: Floats, powers: Powers) -> Floats | float:
    if len(powers) == 1 and powers[0][1] == 1:
        own: Floats = values[powers[0][0]]
        return own
    product: Floats | float = 1.0
    for variable, power in powers:
        for _ in range(power):
            product = product * values[variable]
    return product


def _can_centre(design: Design) -> bool:
    """Whether the model has every lower power, so that centring leaves it the same model."""
    written = set(design.terms)
    return all(
        Term(lower.kept, among) in written
        for powers, among in design.terms
        for lower in expand_shift(powers, powers)
    )
