"""The cost of a table with no summary. Its slopes are in a frame's units, and its gradient takes a pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from kaiki.data.passes import Table
from kaiki.errors import PrecisionError
from kaiki.formula.design import Design
from kaiki.formula.matrix import as_matrix_design, read_as_matrix
from kaiki.kernels.wide import add_gradient, add_precise_gradient
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.threads import map_threads
from kaiki.solve.accuracy import Accuracy, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.penalised import Penalty
from kaiki.solve.penalised.terms import penalised_basis
from kaiki.solve.solution import Solution
from kaiki.summary.accumulate import require_rows
from kaiki.summary.sparse import ColumnSums, SparseRows
from kaiki.summary.summary import Summary
from kaiki.summary.wide import summarise_wide
from kaiki.wide.pieces import Pieces, held, pieces_of, shifted

PERFECT = 1e-22  # residual squares below this share of the target's count as 0

Result = TypeVar("Result")


@contextmanager
def posed(design: Design, table: Table, penalty: Penalty, *, as_written: bool) -> Iterator[System]:
    """Unless the terms are wanted `as_written`, they are centred as far as that keeps the zeros."""
    with ExitStack() as stack:
        if table.sparse is not None:
            design = as_matrix_design(design, table.sparse.width)
            table = read_as_matrix(design, table)
        batches = table.batches
        summary = require_rows(summarise_wide(design, batches()))
        layout, scaling, width = (
            summary.layout,
            summary.scaling,
            len(summary.layout.terms) - design.intercept + design.matrix_width,
        )
        if penalty.applies or as_written:
            basis = penalised_basis(
                layout, scaling, layout.terms, penalty.standardize and not as_written
            )
        else:
            basis = Basis.of(layout, scaling, layout.terms)
        pieces = stack.enter_context(held(pieces_of(batches(), summary, basis), table.in_memory))
        columns = ColumnSums.of(pieces(), width)
        if design.matrix_width:
            low, high = (
                np.append(summary.stats.low, columns.low),
                np.append(summary.stats.high, columns.high),
            )
            summary = replace(summary, stats=replace(summary.stats, low=low[None], high=high[None]))
        weight = sum(piece.weights.sum() or len(piece.target) for piece in pieces())
        sizes = np.maximum(-columns.low, columns.high)
        if sizes.max() > 1e140 or sizes[sizes > 0].min(initial=1) < 1e-140:
            raise PrecisionError(
                "The squares of these columns are beyond float64. Change their units."
            )
        shift = columns.choose_centres(weight) * (design.intercept and not as_written)
        if shift.any():
            pieces = stack.enter_context(
                held((shifted(piece, shift) for piece in pieces()), table.in_memory)
            )
            columns = ColumnSums.of(pieces(), width)
        yield System(summary, basis, penalty, pieces, columns, shift, float(weight))


@dataclass(frozen=True)
class System:
    """An intercept is not among the unknowns: it is whatever makes the residuals' mean 0."""

    summary: Summary
    basis: Basis
    penalty: Penalty
    pieces: Pieces
    columns: ColumnSums
    shift: Floats  # what was subtracted from each column of the pieces
    weight: float

    @property
    def intercept(self) -> bool:
        return self.summary.design.intercept

    @cached_property
    def units(self) -> Floats:
        """What turns each slope into the user's units."""
        if self.summary.design.matrix_width:
            return np.full(len(self.shift), 1 / self.summary.scaling.scale[-1])
        return np.ldexp(1.0, self.basis.unit_exponents[self.intercept :])

    @cached_property
    def mean(self) -> Floats:
        """What the intercept takes from each column."""
        return self.columns.sums / self.weight * self.intercept

    @cached_property
    def variance(self) -> Floats:
        variance = np.maximum(
            self.columns.squares / self.weight - (self.columns.sums / self.weight) ** 2, 0
        )
        return np.where(self.columns.low < self.columns.high, variance, 0.0)

    @cached_property
    def shrinkage(self) -> Floats:
        ridge, _, standardize = self.penalty
        return ridge * (
            self.variance if standardize else (self.units * self.summary.scaling.scale[-1]) ** 2
        )

    @cached_property
    def diagonal(self) -> Floats:
        """The cost's curvature along each slope. It is 0 for a term that can explain nothing."""
        plain = self.variance if self.intercept else self.columns.squares / self.weight
        return np.where(plain > 0, plain + self.shrinkage, 0.0)

    @cached_property
    def least_share(self) -> float:
        """The lightest row's share of the total weight."""
        least = min(piece.weights.min() if len(piece.weights) else 1.0 for piece in self.pieces())
        return float(least) / self.weight

    @cached_property
    def least_ridge(self) -> float:
        """The least curvature that the ridge gives any slope, on standardised columns."""
        ridges = self.shrinkage * reciprocal_or_zero(self.diagonal)
        return float(ridges.min(where=self.diagonal > 0, initial=1.0))

    @cached_property
    def target_spread(self) -> float:
        """The target's weighted root mean square, about its mean if there is an intercept."""
        total, squares = self._target_sums
        variance = squares / self.weight
        if self.intercept:
            variance -= (total / self.weight) ** 2
        return math.sqrt(max(variance, 0.0))

    def steepness(self, downhill: Floats) -> float:
        """The length of a gradient, on standardised columns."""
        return float(np.linalg.norm(downhill * self._scale))

    @cached_property
    def _scale(self) -> Floats:
        return np.sqrt(reciprocal_or_zero(self.diagonal))

    @cached_property
    def _target_sums(self) -> tuple[float, float]:
        sums = [(y @ w, y**2 @ w) if len(w) else (y.sum(), y @ y) for _, y, w in self.pieces()]
        total, squares = np.sum(sums, axis=0).tolist()
        return total, squares

    def constant(self, slopes: Floats) -> float:
        """The best intercept for these slopes."""
        return self._target_sums[0] / self.weight * self.intercept - float(self.mean @ slopes)

    def downhill(self, slopes: Floats, constant: float | None = None) -> tuple[Floats, float]:
        """The negative gradient, and the cost."""
        gradient, squares = self._pass(
            slopes, self.constant(slopes) if constant is None else constant, 1.0
        )
        return -gradient, (squares / self.weight + float(self.shrinkage @ slopes**2)) / 2

    def curve(self, direction: Floats, damping: float = 0.0) -> Floats:
        """(curvature + damping·diagonal) times a direction."""
        bend = self._pass(direction, -float(self.mean @ direction), 0.0)[0]
        if damping:
            bend += damping * self.diagonal * direction
        return bend

    def greatest_move(self, change: Floats) -> float:
        """How far a change in the slopes moves any row's fitted value."""
        offset = self.mean @ change
        return max(float(np.abs(piece.matrix @ change - offset).max()) for piece in self.pieces())

    def precise_downhill(self, slopes: Floats) -> Floats:
        """The negative gradient, from sums in double-double. It costs a few passes."""
        constant = self.constant(slopes)

        def add(out: Floats, piece: SparseRows, span: tuple[int, int]) -> None:
            _, target, weights = piece
            add_precise_gradient(out, piece.arrays, target, weights, span, slopes, constant)

        outs, _ = self._sum_rows(add, shape=(len(slopes) + 1, 2))
        sums = reduce(DoubleDouble.__add__, [DoubleDouble(*out.T) for out in outs]).hi
        return -self._gradient(slopes, products=sums[:-1], total=sums[-1])

    def _pass(self, slopes: Floats, constant: float, aim: float) -> tuple[Floats, float]:
        def add(out: Floats, piece: SparseRows, span: tuple[int, int]) -> tuple[float, float]:
            _, target, weights = piece
            return add_gradient(out, piece.arrays, target, weights, span, slopes, constant, aim)

        outs, sums = self._sum_rows(add, shape=slopes.shape)
        total, squares = np.sum(sums, axis=0).tolist()
        return self._gradient(slopes, products=reduce(np.add, outs), total=total), squares

    def _gradient(self, slopes: Floats, products: Floats, total: float) -> Floats:
        """From each column's Σw·r·x, and Σw·r."""
        gradient = (products - total * self.mean) / self.weight + self.shrinkage * slopes
        return gradient * (self.diagonal > 0)

    def _sum_rows(
        self, add: Callable[[Floats, SparseRows, tuple[int, int]], Result], shape: tuple[int, ...]
    ) -> tuple[list[Floats], list[Result]]:
        """Call `add` on all spans of rows. Returns each thread's array, and what each call gave."""
        outs: dict[int, Floats] = {}

        def add_span(span: slice) -> Result:
            thread = 0 if span.start == 0 else round(span.start / (span.stop - span.start))
            if thread not in outs:
                outs[thread] = np.zeros(shape)
            return add(outs[thread], piece, (span.start, span.stop))

        results = []
        for piece in self.pieces():
            results += map_threads(add_span, len(piece.target), max(piece.least_thread_rows, 1024))
        return [outs[thread] for thread in sorted(outs)], results

    def solution(self, slopes: Floats, constant: float) -> Solution:
        squares, (total, all_squares) = self._pass(slopes, constant, 1.0)[1], self._target_sums
        centre = self.basis.target_centre[0] * self.summary.scaling.scale[-1]
        about = (
            -(total**2) / self.weight
            if self.intercept
            else centre * (2 * total + centre * self.weight)
        )
        squares = squares if squares > PERFECT * all_squares else 0.0
        working, block = self._working(slopes, constant), self.summary.design.matrix_width
        return Solution(
            keys=np.arange(1),
            basis=self.basis,
            accuracy=Accuracy.of_verdict(Verdict.WITHIN_TOLERANCE),
            coef=self.basis.user_coefficients(DoubleDouble.of(working[None])),
            working=working[None],
            inverse_cholesky=np.empty((1, 0, 0)),
            unit_stderr=np.empty((1, 0)),
            rss=np.array([squares]),
            explained=np.array([all_squares + about - squares]),
            parameters=math.nan,
            is_optimum=False,
            matrix_coef=(slopes * self.units)[:block],
        )

    def coefficients(self, slopes: Floats, constant: float) -> Floats:
        """Of a block, with any intercept, in the user's units."""
        first = (
            self._working(slopes, constant) / self.summary.scaling.scale[-1]
            + self.basis.target_centre[0]
        )
        return np.append(first, slopes * self.units)

    def _working(self, slopes: Floats, constant: float) -> Floats:
        return np.append([constant - self.shift @ slopes] * self.intercept, slopes)[
            : len(self.basis.features) - 1
        ]
