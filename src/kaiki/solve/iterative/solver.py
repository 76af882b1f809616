"""From a table to the optimum of a wide model."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from kaiki.data import Progress
from kaiki.data.passes import Table
from kaiki.formula.design import Design
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import serial_blas
from kaiki.solve.iterative.conjugate import FLAT, conjugate_gradients
from kaiki.solve.iterative.system import System, open_system
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

_MOST_STEPS = 20_000


class Iterations(NamedTuple):
    slopes: Floats  # the last ones, in the system's units
    costs: Floats  # at the start and after each step, in the user's units
    has_converged: bool


@np.errstate(all="ignore")
def solve_iteratively(
    design: Design, table: Table, penalty: Penalty
) -> tuple[Summary, Solution, Iterations]:
    """The table must be replayable. Check `has_converged` before using the solution."""
    with open_system(design, table, penalty, as_written=False) as system, serial_blas():
        iterations = find_minimum(system, table.progress)
        solution = system.solution(iterations.slopes, system.constant(iterations.slopes))
        return system.summary, solution, iterations


def find_minimum(system: System, progress: Progress) -> Iterations:
    costs = []
    for point in islice(conjugate_gradients(system), _MOST_STEPS + 1):
        progress(None)
        costs.append(point.cost)
        if point.gradient_norm <= FLAT:
            break
    return Iterations(
        slopes=point.slopes,
        costs=np.array(costs) / system.target_scale**2,
        has_converged=point.gradient_norm <= FLAT,
    )
