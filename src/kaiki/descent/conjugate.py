"""Batch descent that needs no tuning: conjugate directions on centred, scaled and orthogonalised powers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from kaiki.descent.diagnosis import Run, cost_rule, diagnosed
from kaiki.descent.loop import Stretch, descend, starting
from kaiki.descent.record import ConvergenceError, Descent
from kaiki.descent.settings import GradientDescent
from kaiki.descent.surface import Surface
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.accuracy import COEFFICIENT_TOLERANCE
from kaiki.solve.equations import written_norms
from kaiki.solve.solution import Solution

# The run ends when the gradient is this small beside the target, which is all that double-double can resolve.
_FLAT = 1e-30


def conjugate_descent(surface: Surface, settings: GradientDescent) -> tuple[Solution, Descent]:
    size, start = len(surface.exact.coef[0]), surface.working_start(settings.start)
    factor = surface.weight if settings.cost == "sum" else 1.0
    path = descend(
        _steps(surface, start, by_change=bool(settings.tol)),
        steps=10 * size + 20 if settings.steps is None else settings.steps,
        tol=settings.tol / factor if settings.tol else _FLAT,
    )
    # The history carries both halves of each double-double, because high powers' coefficients need them.
    theta = DoubleDouble(path.theta[:, :size], path.theta[:, size:])
    limit, best = (rate / factor for rate in surface.raw.rates())
    rule = cost_rule(settings.tol) if settings.tol else "the gradient vanished"
    if unbounded := settings.steps is None and not settings.tol:
        # A run that has used up its steps is circling in its last digits, which is as far as it can go.
        path = path._replace(status="converged")
    run = Run(
        "conjugate gradient descent",
        path,
        None,
        limit,
        best,
        working=theta,
        factor=factor,
        rule=rule,
    )
    solution, descent = diagnosed(surface, run)
    if unbounded and not _agrees(surface, solution):
        raise ConvergenceError(
            "Batch descent cannot reach the optimum, because the terms are so nearly collinear that rounding hides "
            "the way down. Use the exact solver, or leave out a term that nearly repeats others.",
            replace(descent, status="stopped"),
        )
    return solution, descent


def _agrees(surface: Surface, reached: Solution) -> bool:
    (spread,) = written_norms(surface.summary, surface.exact.basis)
    largest = (np.abs(surface.exact.coef[0]) * spread[:-1]).max(initial=spread[-1])
    return bool(
        (
            np.abs(reached.coef[0] - surface.exact.coef[0]) * spread[:-1]
            <= COEFFICIENT_TOLERANCE * largest
        ).all()
    )


def _steps(surface: Surface, start: Floats, *, by_change: bool) -> Iterator[Stretch]:
    """Each step goes to the lowest point along the gradient, made conjugate to the directions before it."""
    products, bowl, size = surface.working_products[0], surface.working, len(start)
    curve, precondition = products[:-1, :-1].multiplier(), _preconditioner(surface)
    theta = DoubleDouble.of(start[:, None])
    downhill = products[:-1, -1:] - curve(theta)
    target = np.sqrt(products.hi[-1, -1]) or 1.0
    directions, curved = np.zeros((size, size)), np.zeros((size, size))
    cost = float(bowl.excess(start))
    yield starting(np.append(start, np.zeros(size)), cost)
    for step in count():
        held = step % max(
            size, 1
        )  # once the directions span everything, start afresh on what rounding has left
        direction = (precondition @ downhill.hi[:, 0]) @ precondition
        for _ in range(2):
            direction = direction - (curved[:held] @ direction) @ directions[:held]
        along = DoubleDouble.of(direction[:, None])
        bend = curve(along)
        if (curvature := direction @ bend.hi[:, 0]) > 0:
            directions[held], curved[held] = direction, bend.hi[:, 0] / curvature
            length = DoubleDouble.of(np.array(direction @ downhill.hi[:, 0] / curvature))
            theta, downhill = theta + along * length, downhill - bend * length
        before, cost = cost, float(bowl.excess(theta.hi[:, 0]))
        change = (
            abs(before - cost) if by_change else np.linalg.norm(precondition @ downhill.hi) / target
        )
        yield Stretch(
            np.array([step + 1]),
            np.append(theta.hi, theta.lo)[None],
            np.array([cost]),
            np.array([change]),
        )


def _preconditioner(surface: Surface) -> Floats:
    """Rows that centre and scale each term, and make the powers of one variable orthogonal to one another."""
    exact = surface.working_products[0, :-1, :-1]
    products, result = exact.hi, np.eye(exact.shape[0])
    if surface.summary.design.intercept:
        means = exact[:1] / exact[0, 0]
        products, result[1:, 0] = (exact - means.mT * exact[:1]).hi, -means.hi[0, 1:]
        products[0, 0] = exact.hi[0, 0]
    families: dict[object, list[int]] = {}
    for position, (powers, cell) in enumerate(surface.exact.basis.features[:-1]):
        families.setdefault((tuple([variable for variable, _ in powers]), cell), []).append(
            position
        )
    for members in families.values():
        block = products[np.ix_(members, members)]
        scale = np.maximum(block.diagonal(), 1e-300) ** -0.5
        values, vectors = np.linalg.eigh(block * scale * scale[:, None])
        result[members] = (
            vectors * scale[:, None] / np.sqrt(np.maximum(values, 1e-15))
        ).T @ result[members]
    return result
