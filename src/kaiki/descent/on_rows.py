"""Batch descent with no summary. The rule is that of `batch`, and each step takes a pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from kaiki.data import Progress
from kaiki.data.memory import column_names
from kaiki.data.passes import Table
from kaiki.descent.advice import refuse_shortfall
from kaiki.descent.columns import find_families, orthogonalising
from kaiki.descent.diagnosis import diagnose_unmeasured
from kaiki.descent.loop import Path, Stretch, descend, descend_unstably
from kaiki.descent.record import DescentRecord, RunError
from kaiki.descent.run import describe_batch
from kaiki.descent.settings import GradientDescent, read_start, standardises
from kaiki.descent.tuning import Curvature, Rule, choose_rule, expected_steps
from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.numerics.arrays import Floats, Ints, reciprocal_or_zero
from kaiki.numerics.threads import serial_blas
from kaiki.solve.accuracy import COEFFICIENT_TOLERANCE
from kaiki.solve.iterative.preconditioning import measure_levels
from kaiki.solve.iterative.solver import find_minimum
from kaiki.solve.iterative.system import System, open_system
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.monomials import has_products
from kaiki.summary.summary import Summary

_MOST_PASSES = 20_000
_FEW_PASSES = 200  # a run that would need more than the most shows only its beginning
_AIM = COEFFICIENT_TOLERANCE / 10
_NOISE = 1e-14  # of λmax·|θ|: a pass in floats cannot tell a smaller gradient from 0
_MOST_PROBES = 5_000  # passes that measure the curvature
_FEW_PROBES = 100  # enough for λmax, which is all that a given rate needs
_PROBED = 1e-11  # the share of the probe that may be left unexplored
_ROW_TOLERANCE = 1e-7  # of the target's spread: how far a fitted value may be from the optimum's


@np.errstate(all="ignore")
def descend_on_rows(
    design: Design, table: Table, penalty: Penalty, settings: GradientDescent
) -> tuple[Summary, Solution, DescentRecord]:
    """The record holds the costs, but no θ."""
    multiplies = has_products(design.terms)
    is_orthogonal = bool(settings.orthogonal)
    if settings.orthogonal is None:
        is_orthogonal = multiplies and not settings.plain
    can_centre = standardises(settings) and design.intercept and not multiplies
    as_written = not (is_orthogonal or can_centre)
    if as_written and multiplies and penalty.ridge and penalty.standardize:
        raise UsageError(
            "In a model with no summary, a ridge on powers or interactions needs centred "
            "variables. Add --orthogonal, or orthogonal=True."
        )

    with open_system(design, table, penalty, as_written=as_written) as system, serial_blas():
        columns = _Columns.of(system, is_scaled=standardises(settings), is_orthogonal=is_orthogonal)
        most_probes = _MOST_PROBES if settings.rate is None else _FEW_PROBES
        curvature = _estimate_curvature(columns, most_probes)
        weight = math.ldexp(system.weight, 2 * system.summary.scaling.weight_exponent)
        rule = choose_rule(settings, curvature, weight)
        ball = _HeavyBall(columns, rule, curvature, theta=columns.read_start(settings))

        path = ball.descend(settings, table.progress)
        run = replace(describe_batch(settings, rule, path), is_orthogonal=is_orthogonal)
        descent = diagnose_unmeasured(run, system.summary)
        slopes, constant = columns.to_system(ball.theta)
        if not settings.plain and settings.steps is None and not settings.tol:
            if expected_steps(curvature) > _MOST_PASSES and path.status != "converged":
                refuse_shortfall(descent, curvature)
            _require_arrival(system, slopes, descent, table.progress)
        return system.summary, system.solution(slopes, constant), descent


def _limit_steps(settings: GradientDescent, curvature: Curvature) -> int:
    if settings.steps is not None:
        return settings.steps
    if settings.plain:
        return _MOST_PASSES
    expected = expected_steps(curvature)
    return _FEW_PASSES if expected > _MOST_PASSES else _FEW_PASSES + int(2 * expected)


@dataclass(frozen=True, kw_only=True)
class _Columns:
    """The columns that a run descends on. θ is the intercept, 0 if none, and then the slopes.

    A system's slopes are B·θ[1:] times `scale`, where B is symmetric and is the identity outside
    `blocks`. The mean prediction is θ[0] + `mean`·(those slopes). All is in the system's units.
    """

    system: System
    scale: Floats
    mean: Floats  # what is left of each column's mean
    blocks: list[tuple[Ints, Floats]]  # members (sets, k), and matrices (sets, k, k)

    @staticmethod
    def of(system: System, *, is_scaled: bool, is_orthogonal: bool) -> _Columns:
        if not is_scaled:
            scale = 1 / (system.units * system.target_scale)
            return _Columns(system=system, scale=scale, mean=system.mean, blocks=[])
        scale = np.sqrt(reciprocal_or_zero(system.mean_square))
        blocks = []
        if is_orthogonal:
            for members, products in [*measure_levels(system), *_measure_powers(system)]:
                correlations = products * scale[members][:, None] * scale[members][:, :, None]
                blocks.append((members, orthogonalising(correlations, may_be_aliased=True)))
        return _Columns(system=system, scale=scale, mean=np.zeros(len(scale)), blocks=blocks)

    def to_system(self, theta: Floats) -> tuple[Floats, float]:
        """Return the system's slopes and constant."""
        slopes = self._mix(theta[1:]) * self.scale
        constant = theta[0] + (self.mean - self.system.mean) @ slopes - self._target_centre
        return slopes, float(constant)

    def read_start(self, settings: GradientDescent) -> Floats:
        system = self.system
        theta = np.zeros(len(self.scale) + 1)
        if not np.any(settings.start or 0.0):
            return theta
        design = system.summary.design
        if has_products(design.terms) or settings.orthogonal:
            raise UsageError(
                "In a model with no summary, start cannot be used with powers or interactions. "
                "Leave it out."
            )
        names = [*design.names(system.summary.layout.terms), *column_names(design.matrix_width)]
        given = read_start(settings.start, names)
        slopes = given[system.first_slope :] / system.units
        theta[1:] = slopes * reciprocal_or_zero(self.scale)
        if system.intercept:
            constant = (given[0] - system.written_intercept(slopes)) * system.target_scale
            theta[0] = constant - self.to_system(theta)[1]
        return theta

    def measure(self, theta: Floats) -> tuple[Floats, float]:
        """Return the gradient, and the cost in the user's units."""
        slopes, constant = self.to_system(theta)
        downhill, cost = self.system.negative_gradient(slopes)
        mean_residual = constant - self.system.constant(slopes) if self.system.intercept else 0.0
        cost += mean_residual**2 / 2
        return self._to_gradient(mean_residual, -downhill), cost / self.system.target_scale**2

    def hessian_times(self, direction: Floats) -> Floats:
        """Return the Hessian times a direction."""
        slopes = self._mix(direction[1:]) * self.scale
        level = float(direction[0] + self.mean @ slopes) if self.system.intercept else 0.0
        return self._to_gradient(level, self.system.hessian_times(slopes))

    def _to_gradient(self, by_level: float, by_slopes: Floats) -> Floats:
        return np.append(by_level, self._mix((by_slopes + by_level * self.mean) * self.scale))

    def _mix(self, vector: Floats) -> Floats:
        if self.blocks:
            vector = vector.copy()
        for members, matrices in self.blocks:
            vector[members] = np.matvec(matrices, vector[members])
        return vector

    @cached_property
    def _target_centre(self) -> float:
        return float(self.system.basis.target_centre[0]) * self.system.target_scale


@dataclass
class _HeavyBall:
    """A run of the rule in `tuning`. `theta` is the last point that it has reported."""

    columns: _Columns
    rule: Rule
    curvature: Curvature
    theta: Floats

    def descend(self, settings: GradientDescent, progress: Progress) -> Path:
        stretches = self._stretches(progress, by_change=bool(settings.tol))
        steps = _limit_steps(settings, self.curvature)
        if not self.rule.is_stable:
            _, first_cost = self.columns.measure(self.theta)
            return descend_unstably(stretches, steps=steps, first_cost=first_cost)
        if settings.tol:
            return descend(stretches, steps=steps, tol=settings.tol / self.rule.cost_factor)
        takes_every_step = settings.plain and settings.steps is not None
        return descend(stretches, steps=steps, tol=0.0 if takes_every_step else 1.0)

    def _stretches(self, progress: Progress, *, by_change: bool) -> Iterator[Stretch]:
        """The stopping rule looks at the change in the cost, or else at |∇J| over its goal."""
        velocity = np.zeros(len(self.theta))
        before = math.inf
        for step in count():
            gradient, cost = self.columns.measure(self.theta)
            change = abs(before - cost) if by_change else np.linalg.norm(gradient) / self._goal()
            progress(None)
            yield Stretch(np.array([step]), np.empty((1, 0)), np.array([cost]), np.array([change]))
            velocity = self.rule.momentum * velocity - self.rule.mean_rate * gradient
            self.theta = self.theta + velocity
            before = cost

    def _goal(self) -> float:
        """θ is within |∇J|/λmin of an optimum."""
        largest = np.abs(self.theta[1:]).max(initial=self.columns.system.target_spread)
        noise = _NOISE * self.curvature.steepest * np.linalg.norm(self.theta)
        return float(max(_AIM * self.curvature.flattest * largest, noise, math.ulp(0)))


def _measure_powers(system: System) -> Iterator[tuple[Ints, Floats]]:
    """Yield each family of powers that all rows have, with its block of the curvature."""
    terms = system.basis.terms[system.first_slope :]
    shared = [position for position, term in enumerate(terms) if not term.cell]
    for family in find_families([terms[position] for position in shared]):
        members = np.array(shared)[family]
        positions = np.arange(len(system.shift))
        axes = (np.where(positions == own, 1.0, 0.0) for own in members)
        products = [system.hessian_times(axis)[members] for axis in axes]
        yield members[None], np.array([products])


def _estimate_curvature(columns: _Columns, most_passes: int) -> Curvature:
    """Estimate the extreme eigenvalues by Lanczos's method (Golub and Van Loan, 2013, §10.1).

    The probe starts as the Hessian times a seeded random vector, so it never sees the target, and
    has no part in an aliased direction. It ends when its Krylov space holds nearly all of it, as
    the pivots of the tridiagonal matrix show.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    vector = columns.hessian_times(np.random.default_rng(0).standard_normal(len(columns.scale) + 1))
    if not vector.any():
        return Curvature(flattest=1.0, steepest=1.0)
    vector /= np.linalg.norm(vector)
    previous: Floats = np.zeros(len(vector))
    diagonal: list[float] = []
    beside = [0.0]
    pivot = 1.0
    unexplored = 1.0
    while unexplored > _PROBED and len(diagonal) < most_passes:
        image = columns.hessian_times(vector) - beside[-1] * previous
        diagonal.append(float(vector @ image))
        pivot = diagonal[-1] - beside[-1] ** 2 / pivot
        if not pivot > 0:  # the Hessian is singular to within rounding
            break
        image -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(image)))
        unexplored *= beside[-1] / pivot
        previous = vector
        vector = image / beside[-1]
    values = eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[1 : len(diagonal)]))
    steepest = float(values[-1])
    return Curvature(flattest=max(float(values[0]), math.ulp(steepest)), steepest=steepest)


def _require_arrival(
    system: System, slopes: Floats, descent: DescentRecord, progress: Progress
) -> None:
    """Measure the end against the optimum, which takes fewer passes to find than the run took.

    Neither Lanczos's method nor the gradient shows a direction that is almost flat.
    """
    if descent.status == "converged":
        best = find_minimum(system, progress)
        tolerance = _ROW_TOLERANCE * (system.target_spread or 1.0)
        if system.greatest_move(best.slopes - slopes) <= tolerance:
            return
    reason = (
        "Batch descent cannot reach the optimum, because the cost is almost flat in some "
        "direction. Some terms are nearly collinear, or some rows have very small weights. Use "
        "the exact solver, or add a little ridge."
    )
    raise RunError(reason, replace(descent, status="stopped", diagnosis=(reason,)))
