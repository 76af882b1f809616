"""A sparse matrix T that writes one set of polynomial features in terms of another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.formula.design import Feature, Powers
from kaiki.numerics.arrays import Decimals, Floats, Ints, all_of
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real, concatenate, in_precision_of, submatrix, sum_runs, to_floats
from kaiki.summary.layout import Layout
from kaiki.summary.monomials import expand_shift

# Past both so many entries in a row of T and so many floats to gather, a dense product is quicker.
_CROWDED_ROW = 8
_MANY_FLOATS = 2**22


class Entry(NamedTuple):
    """T[row, column] is `factor` times a monomial in the offsets between two centres."""

    row: int
    column: int
    factor: int
    monomial: Powers


@dataclass(frozen=True, kw_only=True)
class BasisChange:
    """The entries of T, in order of row. Every row has at least one, and repeated entries add.

    T has its own values for each key. They must be in the precision that it is applied in, or in
    double-double for use on floats, or be floats that are exact.
    """

    rows: Ints
    columns: Ints
    values: Floats | DoubleDouble | Decimals | None  # (keys, entries, 1), or None if all are 1

    @property
    def row_count(self) -> int:
        return int(self.rows[-1]) + 1

    def transpose(self) -> tuple[BasisChange, Ints]:
        """Return Tᵀ with a row for each column of T that has an entry, and those columns."""
        order = np.argsort(self.columns, kind="stable")
        used, rows = np.unique(self.columns[order], return_inverse=True)
        values = None if self.values is None else self.values[:, order]
        return BasisChange(rows=rows, columns=self.rows[order], values=values), used

    def without_constant(self) -> BasisChange:
        """Return T in floats, with 0 in its first column."""
        values = 1.0 if self.values is None else to_floats(self.values)
        is_kept = self.columns[None, :, None] > 0
        return BasisChange(
            rows=self.rows, columns=self.columns, values=np.where(is_kept, values, 0)
        )

    def apply(self, matrix: Real) -> Real:
        """Return T·M for M of shape (keys, columns of T, any)."""
        if self._is_identity_for(matrix.shape[-2]):
            return matrix
        if self._is_crowded and len(self.rows) * matrix.shape[-1] > _MANY_FLOATS:
            product: Real = self._dense(matrix) @ matrix
            return product
        gathered = matrix.take(self.columns, axis=-2)
        if isinstance(gathered, DoubleDouble) and self.values is not None:
            gathered = gathered * self.values
        elif self.values is not None:
            gathered = gathered * self._values_for(matrix)
        return self._sum_by_row(gathered)

    def apply_to_vector(self, vector: DoubleDouble) -> Floats:
        """For one key: return the floats nearest to T·v. On few entries, `apply` is far slower."""
        products = vector.take(self.columns, axis=0)
        if self.values is not None:
            products = products * self.values[0, :, 0]
        by_row: list[list[float]] = [[] for _ in range(self.row_count)]
        halves = zip(products.hi.tolist(), products.lo.tolist(), strict=True)
        for row, both in zip(self.rows.tolist(), halves, strict=True):
            by_row[row] += both
        return np.array(list(map(math.fsum, by_row)))

    def sandwich(self, matrix: Real) -> Real:
        """Return T·M·Tᵀ for symmetric M: the Gram matrix of the new features, given the old."""
        if self._is_identity_for(matrix.shape[-1]):
            return matrix
        if self._only_selects:
            return submatrix(matrix, self.columns)
        return self.apply(self.apply(matrix).mT)

    def sandwich_diagonal(self, matrix: Real) -> Real:
        """Return the diagonal of `sandwich`, as (keys, rows of T)."""
        values = self._values_for(matrix)
        if self._is_crowded:
            products = self.apply(matrix)[:, self.rows, self.columns, None] * values
            diagonal: Real = self._sum_by_row(products)[:, :, 0]
            return diagonal

        # Entry i of the diagonal is the sum of T[i, a]·M[a, b]·T[i, b] over the pairs in row i.
        lengths = np.bincount(self.rows)
        partners = lengths[self.rows]
        first = np.arange(len(self.rows)).repeat(partners)
        place_among_partners = np.arange(len(first)) - (partners.cumsum() - partners)[first]
        second = (lengths.cumsum() - lengths)[self.rows[first]] + place_among_partners
        picked = matrix[:, self.columns[first], self.columns[second], None]
        products = picked * (values[:, first] * values[:, second])
        sums: Real = sum_runs(products, (lengths**2).cumsum() - lengths**2)[:, :, 0]
        return sums

    @property
    def _is_crowded(self) -> bool:
        return len(self.rows) > _CROWDED_ROW * self.row_count

    @property
    def _only_selects(self) -> bool:
        return self.values is None and len(self.rows) == self.row_count

    def _is_identity_for(self, size: int) -> bool:
        if not self._only_selects or size != len(self.rows):
            return False
        return all_of(self.columns == self.rows)

    def _values_for(self, matrix: Real) -> Real:
        values = np.ones((1, len(self.rows), 1)) if self.values is None else self.values
        if isinstance(matrix, DoubleDouble):
            if isinstance(values, DoubleDouble):
                return values
        elif matrix.dtype == object and isinstance(values, np.ndarray) and values.dtype == object:
            return np.asarray(values, matrix.dtype)
        return in_precision_of(matrix, to_floats(values))

    def _sum_by_row(self, entries: Real) -> Real:
        if len(self.rows) == self.row_count:
            return entries
        return sum_runs(entries, self.rows.searchsorted(np.arange(self.row_count)))

    def _dense(self, matrix: Real) -> Real:
        """Return T as (keys, rows, columns), ready to multiply `matrix`."""
        values = self._values_for(matrix)
        width = matrix.shape[-2]
        places = self.rows * width + self.columns
        order = np.argsort(places, kind="stable")
        distinct, starts = np.unique(places[order], return_index=True)
        dense = in_precision_of(matrix, np.zeros((values.shape[0], self.row_count * width)))
        dense[:, distinct] = sum_runs(values[:, order], starts)[:, :, 0]
        return dense.reshape(-1, self.row_count, width)


@dataclass(frozen=True, kw_only=True)
class Expansion:
    """A change of basis for any offsets between two centres. It depends on no row."""

    layout: Layout
    unit: BasisChange  # the places of the entries, with the value 1 in each
    factors: Floats | None  # (entries, 1), or None if all are 1
    monomials: Ints | None  # (entries,): positions in the layout, or None if every value is 1

    @staticmethod
    def of(entries: Sequence[Entry], layout: Layout) -> Expansion:
        rows, columns, factors, monomials = zip(*entries, strict=True)
        has_factors = set(factors) != {1}
        positions = None
        if has_factors or any(monomials):
            positions = np.array([layout.monomials[powers] for powers in monomials])
        return Expansion(
            layout=layout,
            unit=BasisChange(rows=np.array(rows), columns=np.array(columns), values=None),
            factors=np.array(factors, np.float64)[:, None] if has_factors else None,
            monomials=positions,
        )

    @staticmethod
    def shifting(
        features: Sequence[Feature], shifted: Sequence[Powers], layout: Layout
    ) -> Expansion:
        """Write features in terms of a layout's, after z + offset is put for z in `shifted`.

        `shifted` has one factor of each feature. For z² shifted wholly by d, the row of T says
        (z + d)² = 1·z² + 2d·z + d²·1.
        """
        index = layout.index
        entries = []
        for row, (feature, factor) in enumerate(zip(features, shifted, strict=True)):
            if feature not in index:  # its cell is empty, so it is 0 on every row
                entries.append(Entry(row, column=0, factor=0, monomial=()))
                continue
            for kept, monomial, count in expand_shift(feature.powers, factor):
                entries.append(Entry(row, index[Feature(kept, feature.cell)], count, monomial))
        return Expansion.of(entries, layout)

    def at(self, offsets: Real) -> BasisChange:
        """Return T for offsets of shape (variables, keys), in their precision."""
        if self.monomials is None:
            return self.unit
        ones = in_precision_of(offsets, np.ones((1, offsets.shape[1])))
        every_monomial = self.layout.evaluate_monomials(concatenate([ones, offsets]))
        values = every_monomial.take(self.monomials, axis=0)
        if self.factors is not None:
            values = values * in_precision_of(offsets, self.factors)
        return BasisChange(
            rows=self.unit.rows, columns=self.unit.columns, values=values.mT[..., None]
        )
