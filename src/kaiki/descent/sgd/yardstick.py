"""The exact optimum beside a stochastic descent. It measures and explains, and takes no step."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.surface import Surface
from kaiki.errors import PrecisionError
from kaiki.numerics.arrays import Floats
from kaiki.solve.selection import Search
from kaiki.solve.table import Optimum, solve_table
from kaiki.summary.rescale import rescale

# Rough times in nanoseconds. Only their ratios matter, and they never change a run's numbers.
_PRODUCT = 0.008  # one product of two cells, in a dense summary
_SPARSE_PRODUCT = 2.0
_SOLVING = 0.5  # for the cube of the terms, with the diagnosis
_CELL = 1.0  # in an update
_ROW = 30.0
_UNNOTICED = 3e8
# Up to this many terms, a summary takes about as long as one epoch, however many the rows are.
FEW_TERMS = int(_CELL / _PRODUCT)


def is_worth_solving(
    *, row_count: int, term_count: int, dense_count: int, sparse_count: float, epochs: int
) -> bool:
    """Whether the optimum takes no longer than the run, or is quick anyway.

    The last two counts are those of the cells in a row.
    """
    cells = dense_count + sparse_count
    row_summary = _PRODUCT * dense_count**2 + _SPARSE_PRODUCT * sparse_count * cells
    exact = row_count * row_summary + _SOLVING * term_count**3
    return exact <= max(epochs * row_count * (_ROW + _CELL * cells), _UNNOTICED)


def try_to_solve(table: Table, search: Search) -> Optimum | None:
    """Return None where the optimum cannot be found exactly. The descent does not need it."""
    try:
        return solve_table(table, search, stop_if_wide=True)
    except PrecisionError:
        return None


@dataclass(frozen=True)
class Yardstick:
    """`scaled` says whether the columns are standardised, or as written."""

    optimum: Optimum
    surface: Surface

    @staticmethod
    def of(optimum: Optimum) -> Yardstick:
        (solution,) = optimum.solutions
        summary = rescale(optimum.summary, solution.basis.scaling)
        return Yardstick(optimum._replace(summary=summary), Surface(summary, solution))

    @property
    def least(self) -> float:
        return self.surface.least

    def excess(self, thetas: Floats, *, scaled: bool) -> Floats:
        """Return how far the cost of each row of `thetas` is above the least."""
        return self.surface.objective(scaled).excess(thetas)

    def batch_rates(self, *, scaled: bool) -> tuple[float, float]:
        return self.surface.objective(scaled).curvature.rates()

    def steepest(self, *, scaled: bool) -> float:
        return self.surface.objective(scaled).curvature.steepest

    def mean_length(self, *, scaled: bool) -> float:
        """Return a row's mean squared length."""
        return float(self.surface.objective(scaled).hessian.trace())

    @property
    def longest_possible_row(self) -> float:
        """The squared length of a row that had every variable at its farthest from zero."""
        summary = self.optimum.summary
        farthest = np.maximum(-summary.stats.low[0], summary.stats.high[0])
        return float(
            sum(
                math.prod(farthest[variable] ** (2 * power) for variable, power in powers)
                for powers, _ in summary.design.terms
            )
        )
