"""The cost of a model that has no summary. Its gradient takes a pass over the rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from kaiki.data.passes import Table
from kaiki.formula.design import Design
from kaiki.formula.matrix import as_matrix_design, read_as_matrix
from kaiki.kernels.wide import add_gradient, add_precise_gradient
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.threads import map_threads
from kaiki.solve.accuracy import Accuracy, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.iterative.columns import PERFECT, require_squarable, subtract_centres
from kaiki.solve.iterative.pieces import Pieces, encode_pieces, hold
from kaiki.solve.penalised import Penalty
from kaiki.solve.penalised.terms import penalised_basis
from kaiki.solve.solution import Solution
from kaiki.summary.accumulate import require_rows
from kaiki.summary.sparse import ColumnSums, SparseRows
from kaiki.summary.summary import Summary
from kaiki.summary.wide import summarise_wide

_LEAST_THREAD_ROWS = 1024

Result = TypeVar("Result")


@contextmanager
def open_system(
    design: Design, table: Table, penalty: Penalty, *, as_written: bool
) -> Iterator[System]:
    """Unless the terms are wanted `as_written`, they are centred as far as that keeps the zeros."""
    if table.sparse is not None:
        design = as_matrix_design(design, table.sparse.width)
        table = read_as_matrix(design, table)
    summary = require_rows(summarise_wide(design, table.batches()))
    basis = _choose_basis(summary, penalty, as_written=as_written)
    width = len(basis.terms) - int(design.intercept) + design.matrix_width

    with ExitStack() as stack:
        encoded = encode_pieces(table.batches(), summary, basis)
        pieces = stack.enter_context(hold(encoded, in_memory=table.in_memory))
        columns = ColumnSums.of(pieces(), width)
        require_squarable(columns.low, columns.high)
        if design.matrix_width:
            summary = _add_ranges(summary, columns)
        weight = float(sum(piece.total_weight for piece in pieces()))

        shift: Floats = np.zeros(width)
        if design.intercept and not as_written:
            shift = columns.choose_centres(weight)
        if shift.any():
            centred = (
                piece._replace(matrix=subtract_centres(piece.matrix, shift)) for piece in pieces()
            )
            pieces = stack.enter_context(hold(centred, in_memory=table.in_memory))
            columns = ColumnSums.of(pieces(), width)
        yield System(
            summary=summary,
            basis=basis,
            penalty=penalty,
            pieces=pieces,
            columns=columns,
            shift=shift,
            weight=weight,
        )


def _choose_basis(summary: Summary, penalty: Penalty, *, as_written: bool) -> Basis:
    layout = summary.layout
    if penalty.applies or as_written:
        may_centre = penalty.standardize and not as_written
        return penalised_basis(layout, summary.scaling, layout.terms, may_centre)
    return Basis.of(layout, summary.scaling, layout.terms)


def _add_ranges(summary: Summary, columns: ColumnSums) -> Summary:
    low = np.append(summary.stats.low, columns.low)
    high = np.append(summary.stats.high, columns.high)
    return replace(summary, stats=replace(summary.stats, low=low[None], high=high[None]))


@dataclass(frozen=True, kw_only=True)
class System:
    """J(b) = Σw·(c + x·b − y)²/(2Σw) + Σ shrinkage·b²/2, for slopes b in scaled units.

    The constant c is not among the unknowns. With an intercept, it makes the residuals' mean 0.
    """

    summary: Summary
    basis: Basis
    penalty: Penalty
    pieces: Pieces
    columns: ColumnSums
    shift: Floats  # what was subtracted from each column of the pieces
    weight: float  # Σw

    @property
    def intercept(self) -> bool:
        return self.summary.design.intercept

    @property
    def first_slope(self) -> int:
        """The position of the first term that is not the intercept."""
        return int(self.intercept)

    @property
    def target_scale(self) -> float:
        """What turns the target from the user's units into scaled ones."""
        return float(self.summary.scaling.scale[-1])

    @cached_property
    def units(self) -> Floats:
        """What turns each slope into the user's units."""
        if self.summary.design.matrix_width:
            return np.full(len(self.shift), 1 / self.target_scale)
        return np.ldexp(1.0, self.basis.unit_exponents[self.first_slope :])

    @cached_property
    def mean(self) -> Floats:
        """What the intercept takes from each column."""
        if not self.intercept:
            return np.zeros(len(self.shift))
        return self.columns.sums / self.weight

    @cached_property
    def variance(self) -> Floats:
        mean = self.columns.sums / self.weight
        variance = np.maximum(self.columns.squares / self.weight - mean**2, 0)
        return np.where(self.columns.low < self.columns.high, variance, 0.0)

    @cached_property
    def mean_square(self) -> Floats:
        """Each column's, about its mean if there is an intercept."""
        return self.variance if self.intercept else self.columns.squares / self.weight

    @cached_property
    def shrinkage(self) -> Floats:
        if self.penalty.standardize:
            return self.penalty.ridge * self.variance
        return self.penalty.ridge * (self.units * self.target_scale) ** 2

    @cached_property
    def diagonal(self) -> Floats:
        """The cost's curvature along each slope. It is 0 for a term that can explain nothing."""
        return np.where(self.mean_square > 0, self.mean_square + self.shrinkage, 0.0)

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

    def gradient_norm(self, downhill: Floats) -> float:
        """The length of a gradient, on standardised columns."""
        return float(np.linalg.norm(downhill * self._scale))

    @cached_property
    def _scale(self) -> Floats:
        return np.sqrt(reciprocal_or_zero(self.diagonal))

    @cached_property
    def _target_sums(self) -> tuple[float, float]:
        """Σw·y and Σw·y²."""
        sums = [(y @ w, y**2 @ w) if len(w) else (y.sum(), y @ y) for _, y, w in self.pieces()]
        total, squares = np.sum(sums, axis=0).tolist()
        return total, squares

    def constant(self, slopes: Floats) -> float:
        """The best intercept for these slopes."""
        if not self.intercept:
            return 0.0
        return self._target_sums[0] / self.weight - float(self.mean @ slopes)

    def negative_gradient(self, slopes: Floats) -> tuple[Floats, float]:
        """Return the negative gradient, and the cost."""
        gradient, squares = self._pass(slopes, self.constant(slopes), target_factor=1.0)
        return -gradient, (squares / self.weight + float(self.shrinkage @ slopes**2)) / 2

    def hessian_times(self, direction: Floats, damping: float = 0.0) -> Floats:
        """Return (Hessian + damping·diagonal) times a direction."""
        product, _ = self._pass(direction, -float(self.mean @ direction), target_factor=0.0)
        if damping:
            product += damping * self.diagonal * direction
        return product

    def greatest_move(self, change: Floats) -> float:
        """How far a change in the slopes moves any row's fitted value."""
        offset = self.mean @ change
        return max(float(np.abs(piece.matrix @ change - offset).max()) for piece in self.pieces())

    def precise_negative_gradient(self, slopes: Floats) -> Floats:
        """The negative gradient, from sums in double-double. It costs a few passes."""
        constant = self.constant(slopes)

        def add(out: Floats, piece: SparseRows, span: tuple[int, int]) -> None:
            _, target, weights = piece
            add_precise_gradient(out, piece.arrays, target, weights, span, slopes, constant)

        outs, _ = self._sum_rows(add, shape=(len(slopes) + 1, 2))
        sums = reduce(DoubleDouble.__add__, [DoubleDouble(*out.T) for out in outs]).hi
        return -self._gradient(slopes, products=sums[:-1], total=sums[-1])

    def _pass(
        self, slopes: Floats, constant: float, *, target_factor: float
    ) -> tuple[Floats, float]:
        """Return the gradient and Σw·r², where r = constant + x·slopes − target_factor·y."""

        def add(out: Floats, piece: SparseRows, span: tuple[int, int]) -> tuple[float, float]:
            _, target, weights = piece
            return add_gradient(
                out, piece.arrays, target, weights, span, slopes, constant, target_factor
            )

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
            length = span.stop - span.start  # about the same for each thread
            thread = round(span.start / length) if span.start else 0
            if thread not in outs:
                outs[thread] = np.zeros(shape)
            return add(outs[thread], piece, (span.start, span.stop))

        results = []
        for piece in self.pieces():
            least_rows = max(piece.least_thread_rows, _LEAST_THREAD_ROWS)
            results += map_threads(add_span, len(piece.target), least_rows)
        return [outs[thread] for thread in sorted(outs)], results

    def solution(self, slopes: Floats, constant: float) -> Solution:
        _, rss = self._pass(slopes, constant, target_factor=1.0)
        total, squares = self._target_sums
        if rss <= PERFECT * squares:
            rss = 0.0
        if self.intercept:  # R² is about the mean
            squares -= total**2 / self.weight
        else:  # or else about zero, so the centre goes back in
            centre = self.basis.target_centre[0] * self.target_scale
            squares += centre * (2 * total + centre * self.weight)
        working = self._working(slopes, constant)
        return Solution(
            keys=np.arange(1),
            basis=self.basis,
            accuracy=Accuracy.of_verdict(Verdict.WITHIN_TOLERANCE),
            coef=self.basis.user_coefficients(DoubleDouble.of(working[None])),
            working=working[None],
            inverse_cholesky=np.empty((1, 0, 0)),
            unit_stderr=np.empty((1, 0)),
            rss=np.array([rss]),
            explained=np.array([squares - rss]),
            parameters=math.nan,
            is_optimum=False,
            matrix_coef=(slopes * self.units)[: self.summary.design.matrix_width],
        )

    def written_intercept(self, slopes: Floats) -> float:
        """Return the intercept in the user's units, for these slopes and a constant of 0."""
        working = DoubleDouble.of(self._working(slopes, constant=0.0)[None])
        return float(self.basis.user_coefficients(working)[0, 0])

    def _working(self, slopes: Floats, constant: float) -> Floats:
        """Return the coefficients of the basis, which has none of a matrix's columns."""
        if self.intercept:
            slopes = np.append(constant - self.shift @ slopes, slopes)
        return slopes[: len(self.basis.terms)]
