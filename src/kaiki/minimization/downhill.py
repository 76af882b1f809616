"""The steps of gradient descent on any function, and how a run of them ended."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from kaiki.descent.diagnosis import point
from kaiki.descent.loop import BLOW_UP, Path, Stretch, descend, starting
from kaiki.descent.settings import COUNT, NOT_NEGATIVE, POSITIVE, SHARE, check_settings
from kaiki.errors import UsageError
from kaiki.minimization.function import Objective
from kaiki.numerics.arrays import Floats

_STEPS, _NOISY_STEPS = 10_000, 1_000
# With no `tol`, a run has converged when its gradient is below this, and below this share of its first.
_FLAT = 1e-9
_LONGEST_CYCLE = 32


@dataclass(frozen=True)
class Controls:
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


def downhill(
    target: Objective, start: Floats, settings: Controls, random: np.random.Generator
) -> Path:
    value, slope = target.evaluate(start)
    if not np.isfinite(value + slope.sum()):
        raise UsageError(
            f"The function or its slope has no finite value at {point(start)}. Choose another start."
        )
    open_ended = settings.steps is None and not settings.noise
    path = descend(
        _stretches(target, start, settings, random),
        steps=(_NOISY_STEPS if settings.noise else _STEPS)
        if settings.steps is None
        else settings.steps,
        tol=settings.tol if settings.tol is not None else _FLAT if open_ended else 0.0,
        ceiling=BLOW_UP * (1 + abs(value) + float(np.abs(slope).max())),
    )
    if path.status != "stopped" or settings.noise:
        return path
    if cycle(path) is not None:
        return path._replace(status="cycling")
    strides = np.abs(np.diff(path.theta[-4:], axis=0)).max(axis=1, initial=0)
    rising = (np.diff(path.cost[-4:]) > 0).all() and (np.diff(strides) > 0).all()
    if len(strides) > 1 and rising and path.cost[-1] > path.cost[0]:
        return path._replace(status="diverged")
    if settings.tol is None and _ends_flat(target, path):
        return path._replace(status="converged")
    return path


def _ends_flat(target: Objective, path: Path) -> bool:
    """Whether the slope has all but gone. Less is asked of a run that floats can no longer move."""
    start = path.theta[0]
    end = path.theta[-1]
    scale = np.abs(target.evaluate(start)[1]).max()
    if target.has_kink(start) or target.has_kink(end):
        scale = min(scale, 1.0)  # an edge may be so steep that any slope is small beside it
    share = _FLAT**0.5 if stalled(path) else _FLAT
    return bool(np.abs(target.evaluate(end)[1]).max() <= share * scale)


def stalled(path: Path) -> bool:
    return len(path.theta) > 1 and bool((path.theta[-1] == path.theta[-2]).all())


def _stretches(
    target: Objective, x: Floats, settings: Controls, random: np.random.Generator
) -> Iterator[Stretch]:
    value, slope = target.evaluate(x)
    steepness = first = float(np.abs(slope).max())
    rate, velocity = (
        settings.rate or 0.01 * (1 + np.abs(x).max()) / (first or 1.0),
        np.zeros(len(x)),
    )
    yield starting(x, value)
    for step in count(1):
        before, slope_before, steepness_before = value, slope, steepness
        push = slope + settings.noise * random.standard_normal(len(x)) if settings.noise else slope
        velocity = settings.momentum * velocity - rate * push
        value, slope = target.evaluate(x + velocity)
        if settings.rate is None:
            # Armijo's rule, and no step far past the lowest point of its line.
            while np.any(x + velocity != x) and not (
                value <= before + 1e-4 * (push @ velocity) + 1e-15 * abs(before)
                and slope @ push >= -0.5 * (push @ push)
            ):
                rate, velocity = rate / 2, velocity / 2
                value, slope = target.evaluate(x + velocity)
            rate *= 1.25
        moved, x, steepness = np.any(x + velocity != x), x + velocity, float(np.abs(slope).max())
        if settings.tol is None:
            change = (
                max(steepness, steepness_before * bool(settings.momentum)) / min(first, 1.0)
                if first
                else 0.0
            )
        else:  # a bounce from one wall to the other leaves the cost unchanged, but has not converged
            bounced = slope @ slope_before < 0 and steepness > 0.999 * steepness_before
            change = np.inf if bounced else abs(value - before)
        yield Stretch(
            np.array([step]),
            x[None],
            np.array([value if np.isfinite(steepness) else np.nan]),
            np.array([change]),
        )
        if not moved and settings.steps is None:
            return


def cycle(path: Path) -> Floats | None:
    """The points that the end of a path keeps returning to, if it does."""
    for period in range(2, min(_LONGEST_CYCLE, len(path.step) - 1) + 1):
        if path.step[-1] - path.step[-1 - period] != period:
            break
        points = path.theta[-period:]
        width = np.ptp(points, axis=0).max()
        returned = np.abs(path.theta[-1] - path.theta[-1 - period]).max() <= 1e-7 * width
        if returned and width > 1e-7 * np.abs(path.theta).max():
            return points
    return None
