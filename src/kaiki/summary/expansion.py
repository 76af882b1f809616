"""Sparse changes of basis between sets of polynomial features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from kaiki.formula.design import Feature, Powers
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import (
    DoubleDouble,
    Reals,
    extended,
    joined,
    like,
    rounded,
    sum_runs,
    taken,
)
from kaiki.summary.layout import Layout, binomials, times

# An entry of the matrix: its row, its column, and its value as a whole number times a monomial in the offsets.
Entry: TypeAlias = tuple[int, int, int, Powers]

# Past both so many entries a row and so many floats in all, a dense product is the quicker.
_CROWDED = 8
_MANY_FLOATS = 2**22


@dataclass(frozen=True)
class Expansion:
    """A sparse matrix with at least one entry in every row and its entries in order of row."""

    rows: Ints
    columns: Ints
    weights: Reals | None  # (..., entries, 1), or None when all are 1

    @staticmethod
    def of(entries: Sequence[Entry], layout: Layout, offsets: Reals) -> Expansion:
        """`offsets` holds one row for each variable, and one column for each key."""
        rows, columns, counts, monomials = zip(*entries, strict=True)
        weights = None
        if any(monomials) or set(counts) != {1}:
            powers = layout.raised(joined([like(offsets, np.ones((1, offsets.shape[1]))), offsets]))
            weights = powers[[layout.monomials[monomial] for monomial in monomials]]
            if set(counts) != {1}:
                weights = weights * like(offsets, np.array(counts, np.float64)[:, None])
            weights = weights.mT[..., None]
        return Expansion(np.array(rows), np.array(columns), weights)

    @staticmethod
    def shift(
        features: Sequence[Feature], moved: Sequence[Powers], layout: Layout, offsets: Reals
    ) -> Expansion:
        """Each feature in terms of the layout's, after z + offset is put for z in its `moved` powers."""
        index = layout.index
        entries: list[Entry] = []
        for row, ((powers, cell), part) in enumerate(zip(features, moved, strict=True)):
            if (powers, cell) not in index:  # no row is in this cell
                entries.append((row, 0, 0, ()))
                continue
            for kept, lost, count in binomials(part):
                lower = kept if part == powers else times(powers, lost, -1)
                entries.append((row, index[Feature(lower, cell)], count, lost))
        return Expansion.of(entries, layout, offsets)

    def transposed(self) -> tuple[Expansion, Ints]:
        """With a row for each column that has an entry, and which columns those are."""
        order = np.argsort(self.columns, kind="stable")
        used, rows = np.unique(self.columns[order], return_inverse=True)
        return Expansion(
            rows, self.rows[order], None if self.weights is None else self.weights[:, order]
        ), used

    @cached_property
    def _identity(self) -> int:
        """Its size if it is an identity matrix, and otherwise 0."""
        plain = self.weights is None and self.columns.tolist() == self.rows.tolist() == [
            *range(len(self.rows))
        ]
        return len(self.rows) * plain

    def apply(self, matrix: Reals) -> Reals:
        """This matrix times another, in that one's precision. Both have a leading axis."""
        if self._identity == matrix.shape[-2]:
            return matrix
        is_float = isinstance(matrix, np.ndarray) and matrix.dtype != object
        if self._is_crowded(matrix):
            dense = self._dense(matrix.shape[-2])
            return (dense.hi if is_float else dense) @ matrix
        picked = matrix[..., self.columns, :]
        if self.weights is not None:
            picked = picked * (rounded(self.weights) if is_float else self.weights)
        return self._row_sums(picked)

    def sandwich_diagonal(self, matrix: Floats) -> Floats:
        """The diagonal of T M T' for a symmetric M."""
        picked = self.apply(matrix)[:, self.rows, self.columns, None]
        if self.weights is not None:
            picked = picked * rounded(self.weights)
        diagonal: Floats = self._row_sums(picked)[:, :, 0]
        return diagonal

    def _row_sums(self, entries: Reals) -> Reals:
        if len(self.rows) == self.rows[-1] + 1:
            return entries
        return sum_runs(entries, self.rows.searchsorted(np.arange(self.rows[-1] + 1)))

    def _is_crowded(self, matrix: Reals) -> bool:
        """Whether a copy of the matrix's row for each entry would be far larger than the matrix."""
        copied = len(self.rows) * matrix.shape[-1]
        return bool(len(self.rows) > _CROWDED * (self.rows[-1] + 1) and copied > _MANY_FLOATS)

    def _dense(self, width: int) -> DoubleDouble:
        weights = np.ones((1, len(self.rows), 1)) if self.weights is None else self.weights
        weights = weights if isinstance(weights, DoubleDouble) else extended(weights)
        places = self.rows * width + self.columns
        order = np.argsort(places, kind="stable")
        distinct, starts = np.unique(places[order], return_index=True)
        dense = extended(np.zeros((weights.shape[0], (self.rows[-1] + 1) * width)))
        dense[:, distinct] = sum_runs(weights[:, order], starts)[:, :, 0]
        return dense.reshape(weights.shape[0], -1, width)

    def pairs(self) -> tuple[Ints, Ints, Ints, Floats | float]:
        """What the diagonal of a `sandwich` needs: each pair of columns within a row, where each row's pairs begin,
        and the products of their weights.
        """
        length = np.bincount(self.rows)
        partners = length[self.rows]
        one = np.arange(len(self.rows)).repeat(partners)
        other = (
            np.arange(len(one))
            - (partners.cumsum() - partners - (length.cumsum() - length)[self.rows])[one]
        )
        weights = (
            1.0 if self.weights is None else self.weights[..., one, 0] * self.weights[..., other, 0]
        )
        return self.columns[one], self.columns[other], (length**2).cumsum() - length**2, weights

    def sandwich(self, matrix: Reals) -> Reals:
        """T M T' for a symmetric M."""
        if self._identity == matrix.shape[-1]:
            return matrix
        if self.weights is None and len(self.rows) == self.rows[-1] + 1:
            return taken(matrix, self.columns)
        return self.apply(self.apply(matrix).mT)
