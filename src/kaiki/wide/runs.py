"""Stochastic descent on the non-zeros, each epoch at the cost of a pass or two."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from kaiki.descent.settings import SGD
from kaiki.kernels.wide import DRAG, PULL, STEP, THETA, walk
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.wide.conjugate import Point
from kaiki.wide.preconditioning import Preconditioner
from kaiki.wide.system import System


def stochastic_preconditioner(system: System, settings: SGD) -> Preconditioner:
    """An epoch of variance-reduced updates (Johnson and Zhang, 2013), as a guess at the way to the minimum."""
    n, width = int(system.summary.stats.count[0]), int(np.count_nonzero(system.diagonal)) + 1
    state, random = (
        _state(system, reciprocal_or_zero(system.diagonal)),
        np.random.default_rng(settings.seed),
    )
    batch_size = min(settings.batch_size or 1, n)
    rate = min(batch_size / (width + math.sqrt(n * width)), 0.5)

    def epoch(downhill: Floats) -> Floats:
        state[:, THETA], state[:, PULL] = (
            0.0,
            downhill * n * reciprocal_or_zero(system.columns.nonzero),
        )
        constant = np.array([0.0, system.intercept])
        for piece in system.pieces():
            rule = rate, 0.0, 0, batch_size, n / system.weight, 0.0, True
            walk(
                state,
                constant,
                piece.arrays,
                piece.target,
                piece.weights,
                _drawn(random, settings, piece.target),
                rule,
            )
        return state[:, THETA].copy()

    return epoch


def step_sizes(system: System, scaled: bool) -> Floats:
    """What the rate is multiplied by for each slope, on standardised columns or on the columns as given."""
    if scaled:
        return reciprocal_or_zero(
            system.variance if system.intercept else system.columns.squares / system.weight
        )
    return reciprocal_or_zero(system.units * system.summary.scaling.scale[-1]) ** 2


def classroom(
    system: System, settings: SGD, rate: float, steps: Floats, start: Point
) -> Iterator[Point]:
    """θ ← θ − rate·w·(f(x) − y)·x, with a point after each epoch."""
    n, random = int(system.summary.stats.count[0]), np.random.default_rng(settings.seed)
    state, constant = (
        _state(system, steps),
        np.array([start.constant, system.intercept], np.float64),
    )
    state[:, THETA], batch_size, updates, longest = (
        start.slopes,
        min(settings.batch_size or 1, n),
        0,
        0.0,
    )
    while True:
        slopes = state[:, THETA].copy()
        yield Point(
            updates,
            slopes,
            float(constant[0]),
            system.downhill(slopes, float(constant[0]))[1],
            longest=longest,
        )
        for piece in system.pieces():
            rule = rate, settings.decay, updates, batch_size, n / system.weight, 1.0, False
            order = _drawn(random, settings, piece.target)
            longest = max(
                longest,
                walk(state, constant, piece.arrays, piece.target, piece.weights, order, rule),
            )
            updates += -(-len(order) // batch_size)


def _state(system: System, steps: Floats) -> Floats:
    state = np.zeros((len(steps), 4))
    state[:, STEP], state[:, DRAG] = (
        steps,
        system.shrinkage
        * system.summary.stats.count[0]
        * reciprocal_or_zero(system.columns.nonzero),
    )
    return state


def _drawn(random: np.random.Generator, settings: SGD, rows: Floats) -> np.typing.NDArray[np.int64]:
    return (
        random.integers(len(rows), size=len(rows))
        if settings.sampling == "replace"
        else random.permutation(len(rows))
    )
