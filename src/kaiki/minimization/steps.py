"""The steps of gradient descent: v ← momentum·v − rate·∇f(x), and then x ← x + v."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.descent.settings import COUNT, NOT_NEGATIVE, POSITIVE, SHARE, check_settings
from kaiki.errors import UsageError
from kaiki.minimization.function import Objective
from kaiki.numerics.arrays import Floats

# With no rate, a backtracking line search finds one (Nocedal and Wright, 2006, section 3.1).
_FIRST_STEP = 0.01  # as a share of the start's size
_RATE_GROWTH = 1.25  # after each step, so that a rate that was halved can recover
_SUFFICIENT_DECREASE = 1e-4  # Armijo's share of the fall that the gradient predicts
_VALUE_ROUNDING = 1e-15  # a relative rise this small may be only rounding
_MOST_OVERSHOOT = 0.5  # how steeply the line may rise at a step's end, beside its fall at the start

# A step bounces if it turns the gradient round, and leaves this share of its size.
_BOUNCE = 0.999


@dataclass(frozen=True, kw_only=True)
class Settings:
    """As `minimize` takes them."""

    rate: float | None = None
    steps: int | None = None
    tol: float | None = None
    momentum: float = 0.0
    noise: float = 0.0
    seed: int | None = 0

    def __post_init__(self) -> None:
        check_settings(
            self,
            rate=POSITIVE,
            steps=COUNT,
            tol=NOT_NEGATIVE,
            momentum=SHARE,
            noise=NOT_NEGATIVE,
            seed=COUNT,
        )
        if self.rate is None and (self.momentum or self.noise):
            raise UsageError("Momentum and noise need a rate. Try 0.01.")


class Iterate(NamedTuple):
    """A point of a run, with the function there."""

    x: Floats
    value: float
    gradient: Floats
    gradient_size: float  # the largest |entry| of the gradient


def evaluate_at(objective: Objective, x: Floats) -> Iterate:
    value, gradient = objective.evaluate(x)
    return Iterate(x=x, value=value, gradient=gradient, gradient_size=float(np.abs(gradient).max()))


def take_steps(
    objective: Objective, start: Iterate, settings: Settings, random: np.random.Generator
) -> Iterator[tuple[Iterate, float]]:
    """Yield each point after the start, and the change that the stopping rule looks at."""
    rate = settings.rate or _first_rate(start)
    velocity: Floats = np.zeros(len(start.x))
    current = start
    while True:
        previous = current
        gradient = previous.gradient
        if settings.noise:
            gradient = gradient + settings.noise * random.standard_normal(len(gradient))
        velocity = settings.momentum * velocity - rate * gradient
        current = evaluate_at(objective, previous.x + velocity)
        if settings.rate is None:
            while _has_moved(previous, current) and not _is_good_step(previous, current, velocity):
                rate = rate / 2
                velocity = velocity / 2
                current = evaluate_at(objective, previous.x + velocity)
            rate *= _RATE_GROWTH

        if settings.tol is None:
            yield current, _relative_gradient_size(start, previous, current, settings)
        else:
            yield current, _change_in_value(previous, current)
        if settings.steps is None and not _has_moved(previous, current):
            return


def _first_rate(start: Iterate) -> float:
    size = 1 + float(np.abs(start.x).max())
    return _FIRST_STEP * size / (start.gradient_size or 1.0)


def _has_moved(previous: Iterate, current: Iterate) -> bool:
    return bool(np.any(current.x != previous.x))


def _is_good_step(previous: Iterate, current: Iterate, step: Floats) -> bool:
    """Whether a step meets Armijo's rule, and does not go far past the lowest point of its line."""
    gradient = previous.gradient
    required = previous.value + _SUFFICIENT_DECREASE * (gradient @ step)
    if not current.value <= required + _VALUE_ROUNDING * abs(previous.value):  # NaN fails too
        return False
    return bool(current.gradient @ gradient >= -_MOST_OVERSHOOT * (gradient @ gradient))


def _relative_gradient_size(
    start: Iterate, previous: Iterate, current: Iterate, settings: Settings
) -> float:
    """Return the gradient's size, or its share of the first gradient's if that is more."""
    if start.gradient_size == 0:
        return 0.0
    gradient_size = current.gradient_size
    if settings.momentum:  # the run may only be passing through a flat point
        gradient_size = max(gradient_size, previous.gradient_size)
    return gradient_size / min(start.gradient_size, 1.0)


def _change_in_value(previous: Iterate, current: Iterate) -> float:
    """A bounce across a valley leaves the value unchanged, but is not convergence."""
    turned_round = current.gradient @ previous.gradient < 0
    if turned_round and current.gradient_size > _BOUNCE * previous.gradient_size:
        return np.inf
    return abs(current.value - previous.value)
