"""From a solver's settings to its run on the rows, and what that came to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.diagnosis import Run, concluded, diagnosed
from kaiki.descent.loop import BLOW_UP, Stretch, descend
from kaiki.descent.record import ConvergenceError, Descent
from kaiki.descent.settings import SGD, GradientDescent, Settings, standardises
from kaiki.descent.surface import NEAR, NEAR_PERFECT, Surface
from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.threads import serial_blas
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary
from kaiki.wide.conjugate import FLAT, Point, conjugate, conjugate_refined
from kaiki.wide.preconditioning import by_level
from kaiki.wide.runs import classroom, step_sizes, stochastic_preconditioner
from kaiki.wide.system import System, posed

MOST_PASSES = 20_000
_EPOCHS = 5  # of the classroom rule, by default; twenty times as many with a `tol`


@np.errstate(all="ignore")
def solve_wide(
    design: Design, table: Table, penalty: Penalty, settings: Settings
) -> tuple[Summary, Solution, Descent | None]:
    """With no `settings`, by conjugate gradients run to convergence. The record of a descent holds only its costs."""
    with (
        posed(design, table, penalty, as_written=_is_raw(settings)) as system,
        serial_blas(True),
    ):
        run, end = _run(system, settings, table, history=False)
        descent = concluded(run, _unit(system))
        if run.path.status == "stopped" and _is_open_ended(settings):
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


@np.errstate(all="ignore")
def sparse_sgd(
    surface: Surface, table: Table, penalty: Penalty, settings: SGD
) -> tuple[Solution, Descent]:
    """The same steps, for a matrix whose summary is there to measure them."""
    with (
        posed(surface.summary.design, table, penalty, as_written=_is_raw(settings)) as system,
        serial_blas(True),
    ):
        run, _ = _run(system, settings, table, history=True)
    working = np.array([*map(surface.to_working, run.path.theta)])
    path = run.path._replace(cost=surface.working.excess(working))
    return diagnosed(surface, replace(run, path=path, working=DoubleDouble.of(working)))


def _run(system: System, settings: Settings, table: Table, *, history: bool) -> tuple[Run, Point]:
    """The run, and its last point."""
    start, tol = _start(system, settings), (settings and settings.tol) or 0.0
    course = (
        _stochastic(system, settings, start)
        if isinstance(settings, SGD)
        else _conjugate(system, settings, start)
    )
    last = start

    def stretches() -> Iterator[Stretch]:
        nonlocal last
        for point in islice(course.points, course.passes + 1):
            change = (
                abs(last.cost - point.cost) * _unit(system) * course.factor
                if point.step
                else np.inf
            )
            last, done = (
                point,
                point.steepness <= FLAT or point.cost < course.enough or change < tol,
            )
            theta = system.coefficients(point.slopes, point.constant) if history else np.empty(0)
            table.progress(None)
            yield Stretch(
                np.array([point.step]),
                theta[None],
                np.array([point.cost]),
                np.array([not done], np.float64),
            )

    usual = (
        start.cost + system.downhill(0 * start.slopes)[1] if course.rate else np.inf
    )  # only a rate can overshoot
    path = descend(
        stretches(), steps=None, tol=1.0, ceiling=min(BLOW_UP * usual, np.finfo(np.float64).max)
    )
    limit = 2 / last.longest if last.longest else np.nan
    if course.rate and course.rate >= limit and last.cost > 10 * usual:
        path = path._replace(status="diverged")
    rule = (
        f"a pass changed the cost by less than {tol:g}"
        if tol and last.steepness > FLAT
        else course.rule
    )
    best = min(course.good_rate, limit / 2)
    return Run(
        course.method,
        path,
        course.rate,
        limit,
        best,
        factor=course.factor,
        rule=rule,
        stochastic=True,
    ), last


class _Course(NamedTuple):
    """A run that has yet to be followed."""

    method: str
    points: Iterator[Point]
    passes: int
    rule: str | None = None
    enough: float = 0.0  # a cost that meets the rule
    rate: float | None = None
    good_rate: float = np.nan
    factor: float = 1.0  # as in `Run`


def _conjugate(system: System, settings: GradientDescent | None, start: Point) -> _Course:
    settings = settings or GradientDescent()
    points = conjugate_refined(system, start.slopes, by_level(system))
    factor = (
        math.ldexp(system.weight, 2 * system.summary.scaling.weight_exponent)
        if settings.cost == "sum"
        else 1.0
    )
    passes = MOST_PASSES if settings.steps is None else settings.steps
    return _Course(
        "conjugate gradient descent", points, passes, "the gradient vanished", factor=factor
    )


def _stochastic(system: System, settings: SGD, start: Point) -> _Course:
    if settings.plain:
        steps = step_sizes(system, not _is_raw(settings))
        good = 1 / (4 * (float(steps @ system.columns.squares) / system.weight + 1))
        rate = settings.rate or good
        epochs = (
            _EPOCHS * (20 if settings.tol else 1) if settings.epochs is None else settings.epochs
        )
        points = classroom(system, settings, rate, steps, start)
        return _Course("stochastic gradient descent", points, epochs, rate=rate, good_rate=good)

    points = conjugate(system, start.slopes, stochastic_preconditioner(system, settings))
    method = "variance-reduced stochastic gradient descent"
    if settings.epochs is not None or settings.tol:
        return _Course(method, points, MOST_PASSES if settings.epochs is None else settings.epochs)
    return _Course(
        method,
        points,
        MOST_PASSES,
        f"the cost was within {NEAR:.1%} of the least",
        _near_least(system),
    )


def _near_least(system: System) -> float:
    """The cost that counts as having reached the optimum, by a rough run of conjugate gradients."""
    costs = []
    for point in islice(conjugate(system, 0 * system.shift, by_level(system)), MOST_PASSES):
        costs.append(point.cost)
        slack = max(
            NEAR * point.cost, NEAR_PERFECT * costs[0] * (point.cost < NEAR_PERFECT * costs[0])
        )
        if point.steepness < 1e-9 or (
            point.step > 100 and costs[point.step // 2] - point.cost < slack / 10
        ):
            break
    return costs[-1] + 0.8 * slack


def _start(system: System, settings: Settings) -> Point:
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
    plain = (
        isinstance(settings, SGD) and settings.plain
    )  # the other runs find their own intercept and cost
    return Point(
        0,
        slopes,
        constant * first,
        system.downhill(slopes, constant * first)[1] if plain else np.nan,
    )


def _is_raw(settings: Settings) -> bool:
    return isinstance(settings, SGD) and settings.plain and not standardises(settings)


def _is_open_ended(settings: Settings) -> bool:
    if isinstance(settings, SGD):
        return not settings.plain and settings.epochs is None
    return settings is None or settings.steps is None


def _unit(system: System) -> float:
    """What turns a cost into the user's units."""
    return float(system.summary.scaling.scale[-1] ** -2)
