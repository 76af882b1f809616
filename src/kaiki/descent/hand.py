"""A table's rows, laid out as the loop of stochastic updates reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kaiki.data import Batch
from kaiki.formula.expression import Name
from kaiki.formula.rows import level_codes, observations
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import split_into_chunks
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import RowEncoder
from kaiki.summary.summary import Summary


@dataclass(frozen=True)
class Hand:
    """Rows as `updates.update` reads them. θ is ordered with the intercept first and the categories' terms last."""

    cells: Floats  # a row's cells are adjacent
    constant: int  # 1 if there is an intercept, which has no cell
    dense: int
    sparse: int
    shift: Floats  # the centre and scale of each dense cell, and last of the target
    target: Floats
    weights: Floats
    in_place: bool = False  # whether this is the whole table, in the caller's own array
    picks: Ints | None = None  # the rows in play, if not each of them once

    def __len__(self) -> int:
        return len(self.target if self.picks is None else self.picks)

    def pack(self, rows: Floats) -> Floats:
        """Fill `rows` with those in play, each followed by its target and weight."""
        chosen = slice(None) if self.picks is None else self.picks
        rows[:, :-2], rows[:, -2], rows[:, -1] = (
            self.cells[chosen],
            self.target[chosen],
            self.weights[chosen],
        )
        return rows

    def unpacked(self, rows: Floats) -> Hand:
        return replace(
            self, cells=rows[:, :-2], target=rows[:, -2], weights=rows[:, -1], picks=None
        )

    def times(self, matrix: Floats, span: slice) -> Floats:
        """Some rows times a matrix that has one row for each entry of θ. An offset column loses a few digits."""
        slopes = matrix[self.constant : self.constant + self.dense] * self.shift[1, :-1, None]
        cells = self.cells[span]
        result: Floats = cells[:, : self.dense] @ slopes
        result += self.constant * matrix[0] - self.shift[0, :-1] @ slopes
        for j in range(self.dense, self.dense + 2 * self.sparse, 2):
            result += cells[:, j, None] * matrix[cells[:, j + 1].astype(np.intp)]
        return result


@dataclass
class Dealer:
    """Turns batches into hands of a basis's features, with weights that average 1."""

    summary: Summary
    basis: Basis
    mean_weight: float
    standardising: tuple[Floats, Floats] | None = (
        None  # what to subtract from each feature, and to multiply it by
    )
    heaviest: float = 1.0  # the greatest weight dealt so far

    @cached_property
    def _encoder(self) -> RowEncoder:
        return RowEncoder(self.basis)

    @property
    def order(self) -> Ints:
        """Which feature each entry of the kernel's θ belongs to."""
        sparse = [bool(cell) for _, cell in self.basis.features[:-1]]
        return np.argsort(sparse, kind="stable")

    @property
    def offsets(self) -> Floats:
        """What is still to be subtracted from each of the kernel's features: a level's term is stored uncentred."""
        if self.standardising is None or not self.basis.layout.levels:
            return np.empty(0)
        mean, scale = self.standardising
        return (mean * scale * [bool(cell) for _, cell in self.basis.features[:-1]])[self.order]

    def hands(self, batches: Iterable[Batch]) -> Iterator[Hand]:
        for batch in batches:
            if (hand := self._in_place(batch)) is not None:
                yield hand
                continue
            recode = level_codes(self.basis.layout.design, self.basis.layout.levels, batch)
            for span in split_into_chunks(
                slice(0, batch.size), len(self.basis.layout.design.terms)
            ):
                yield self._copied(batch, span, recode)

    def _in_place(self, batch: Batch) -> Hand | None:
        """The batch as it lies, if it is the whole table and its terms are adjacent floats in each row."""
        basis, design = self.basis, self.basis.layout.design
        constant, count = int(design.intercept), len(design.variables)
        names = [node.name for node in design.variables if isinstance(node, Name)]
        if (
            batch.size != self.summary.stats.count[0]
            or self.summary.stats.dropped
            or not 1 < len(names) == count
        ):
            return None
        if not basis.is_linear:
            return None
        *columns, target = (batch.numbers[name] for name in names)
        first, (stride,) = columns[0].ctypes.data, columns[0].strides
        if stride % 8 or stride <= 0 or first % 8:
            return None
        if any(
            (x.dtype, x.strides, x.ctypes.data) != (np.dtype(np.float64), (stride,), first + 8 * j)
            for j, x in enumerate(columns)
        ):
            return None
        shift = basis.linear_shift.copy()
        if self.standardising is not None:
            shift[:, :-1] = np.array(self.standardising)[:, constant:]
        weights = self._relative(
            None if design.weights is None else batch.numbers[design.weights], batch.size
        )
        cells = as_strided(columns[0], (batch.size, count - 1), (stride, 8), writeable=False)
        return Hand(
            cells,
            constant,
            count - 1,
            0,
            shift,
            target.astype(np.float64, copy=False),
            weights,
            True,
        )

    def _copied(self, batch: Batch, span: slice, recode: list[Ints]) -> Hand:
        basis, design = self.basis, self.basis.layout.design
        constant, rows = int(design.intercept), observations(design, batch, span)
        features = self._encoder.encode(rows.values, rows.recode(recode))
        (values, fixed, varying), count = features, len(features.fixed)
        if self.standardising is not None:
            mean, scale = self.standardising
            values[:count] = (values[:count] - mean[fixed, None]) * scale[fixed, None]
            values[count:] *= scale[varying]
        dense, sparse = count - constant, len(varying)
        cells = np.empty((values.shape[1], dense + 2 * sparse))
        cells[:, :dense] = values[constant:count].T
        cells[:, dense::2] = (values[count:] * (varying >= 0)).T
        cells[:, dense + 1 :: 2] = np.argsort(self.order)[varying].T
        target = (
            rows.values[len(design.variables) - 1] - basis.target_centre[0]
        ) * basis.scaling.scale[-1]
        unshifted = np.array([np.zeros(dense + 1), np.ones(dense + 1)])
        return Hand(
            cells,
            constant,
            dense,
            sparse,
            unshifted,
            target,
            self._relative(rows.weights, len(target)),
        )

    def _relative(self, weights: Floats | None, size: int) -> Floats:
        if weights is None:
            return np.broadcast_to(1.0, size)
        relative = weights.astype(np.float64) / self.mean_weight
        self.heaviest = float(relative.max(initial=self.heaviest))
        return relative
