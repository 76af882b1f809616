"""From a solver's settings to its run on the rows, and what that came to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.diagnosis import Run, concluded
from kaiki.descent.loop import Stretch, descend
from kaiki.descent.record import ConvergenceError, Descent
from kaiki.descent.settings import GradientDescent
from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.numerics.threads import serial_blas
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary
from kaiki.wide.conjugate import FLAT, Point, conjugate_refined
from kaiki.wide.preconditioning import by_level
from kaiki.wide.system import System, posed

MOST_PASSES = 20_000


@np.errstate(all="ignore")
def solve_wide(
    design: Design, table: Table, penalty: Penalty, settings: GradientDescent | None
) -> tuple[Summary, Solution, Descent | None]:
    """With no `settings`, by conjugate gradients run to convergence. The record of a descent holds only its costs."""
    with (
        posed(design, table, penalty, as_written=False) as system,
        serial_blas(True),
    ):
        run, end = _run(system, settings or GradientDescent(), table)
        descent = concluded(run, _unit(system))
        if run.path.status == "stopped" and (settings is None or settings.steps is None):
            raise ConvergenceError(
                f"{descent.diagnosis[0]} The terms are too nearly collinear for that to reach the optimum. Add a "
                "little ridge, such as 1e-4, or use fewer terms.",
                descent,
            )
        return (
            system.summary,
            system.solution(end.slopes, end.constant),
            descent if settings else None,
        )


def _run(system: System, settings: GradientDescent, table: Table) -> tuple[Run, Point]:
    """The run, and its last point."""
    last = _start(system, settings)
    tol = settings.tol or 0.0
    points = conjugate_refined(system, last.slopes, by_level(system))
    passes = MOST_PASSES if settings.steps is None else settings.steps
    factor = 1.0
    if settings.cost == "sum":
        factor = math.ldexp(system.weight, 2 * system.summary.scaling.weight_exponent)

    def stretches() -> Iterator[Stretch]:
        nonlocal last
        for point in islice(points, passes + 1):
            change = abs(last.cost - point.cost) * _unit(system) * factor if point.step else np.inf
            last = point
            done = point.steepness <= FLAT or change < tol
            table.progress(None)
            yield Stretch(
                np.array([point.step]),
                np.empty((1, 0)),
                np.array([point.cost]),
                np.array([not done], np.float64),
            )

    path = descend(stretches(), steps=None, tol=1.0)
    rule = "the gradient vanished"
    if tol and last.steepness > FLAT:
        rule = f"a pass changed the cost by less than {tol:g}"
    run = Run("conjugate gradient descent", path, None, np.nan, np.nan, factor=factor, rule=rule)
    return run, last


def _start(system: System, settings: GradientDescent | None) -> Point:
    given, first = np.array((settings and settings.start) or []), int(system.intercept)
    slopes, constant = np.zeros(len(system.shift)), 0.0
    if len(given):
        if not system.summary.design.matrix_width or len(given) not in (
            1,
            first + len(slopes),
        ):
            raise UsageError(
                "With so many terms, start needs a matrix as the data, and one number or one for each term."
            )
        theta = np.broadcast_to(given, first + len(slopes))
        slopes, constant = theta[first:] / system.units, theta[0] * first
    constant = (constant - system.basis.target_centre[0]) * system.summary.scaling.scale[
        -1
    ] + system.shift @ slopes
    return Point(0, slopes, constant * first, np.nan)


def _unit(system: System) -> float:
    """What turns a cost into the user's units."""
    return float(system.summary.scaling.scale[-1] ** -2)
