"""One run of gradient descent from one start, and how it ended."""

from collections.abc import Iterator

import numpy as np

from kaiki.descent.loop import BLOW_UP, Path, Stretch, descend
from kaiki.descent.words import format_point
from kaiki.errors import UsageError
from kaiki.minimization.function import Objective
from kaiki.minimization.steps import Iterate, Settings, evaluate_at, take_steps
from kaiki.numerics.arrays import Floats

_DEFAULT_STEPS = 10_000
_DEFAULT_NOISY_STEPS = 1_000  # a noisy run never converges, so it takes all its steps
# With no `tol`, a run has converged when its gradient is below this, and below this share of its
# first gradient.
_FLAT = 1e-9
_DIVERGING_POINTS = 4  # how many of its last points show that a run is diverging
_LONGEST_CYCLE = 32
_SAME_POINT = 1e-7  # a relative distance below this may be only rounding


def run_downhill(
    objective: Objective, x: Floats, settings: Settings, random: np.random.Generator
) -> Path:
    """Return the path from x. Its status is "converged", "stopped", "cycling" or "diverged"."""
    start = evaluate_at(objective, x)
    if not np.isfinite(start.value + start.gradient.sum()):
        raise UsageError(
            f"The function or its gradient has no finite value at {format_point(x)}. "
            "Choose another start."
        )
    path = descend(
        _as_stretches(start, take_steps(objective, start, settings, random)),
        steps=_step_limit(settings),
        tol=_tolerance(settings),
        ceiling=BLOW_UP * (1 + abs(start.value) + start.gradient_size),
    )
    if path.status != "stopped" or settings.noise:
        return path
    if find_cycle(path) is not None:
        return path._replace(status="cycling")
    if _is_diverging(path):
        return path._replace(status="diverged")
    if settings.tol is None and _ends_flat(objective, start, path):
        return path._replace(status="converged")
    return path


def find_cycle(path: Path) -> Floats | None:
    """Return the points that the end of a path keeps returning to, if it does."""
    longest = min(_LONGEST_CYCLE, len(path.step) - 1)
    for period in range(2, longest + 1):
        if path.step[-1] - path.step[-1 - period] != period:
            break  # the history is thinned from here back
        points = path.theta[-period:]
        width = np.ptp(points, axis=0).max()
        gap = np.abs(path.theta[-1] - path.theta[-1 - period]).max()
        if gap <= _SAME_POINT * width and width > _SAME_POINT * np.abs(path.theta).max():
            return points
    return None


def has_stalled(path: Path) -> bool:
    """Whether the last step was too small to change the point."""
    return len(path.theta) > 1 and bool((path.theta[-1] == path.theta[-2]).all())


def _step_limit(settings: Settings) -> int:
    if settings.steps is not None:
        return settings.steps
    return _DEFAULT_NOISY_STEPS if settings.noise else _DEFAULT_STEPS


def _tolerance(settings: Settings) -> float:
    if settings.tol is not None:
        return settings.tol
    takes_all_steps = settings.steps is not None or settings.noise
    return 0.0 if takes_all_steps else _FLAT


def _as_stretches(start: Iterate, steps: Iterator[tuple[Iterate, float]]) -> Iterator[Stretch]:
    """Yield the run as `descend` takes it. A point with no finite gradient has a cost of NaN."""
    yield Stretch.at_start(start.x, start.value)
    for step, (current, change) in enumerate(steps, start=1):
        cost = current.value if np.isfinite(current.gradient_size) else np.nan
        yield Stretch(
            step=np.array([step]),
            theta=current.x[None],
            cost=np.array([cost]),
            change=np.array([change]),
        )


def _is_diverging(path: Path) -> bool:
    """Whether the last steps grow longer and climb, to above the start."""
    moves = np.diff(path.theta[-_DIVERGING_POINTS:], axis=0)
    if len(moves) < 2:
        return False
    lengths = np.abs(moves).max(axis=1, initial=0)
    grows = (np.diff(lengths) > 0).all()
    climbs = (np.diff(path.cost[-_DIVERGING_POINTS:]) > 0).all()
    return bool(grows and climbs and path.cost[-1] > path.cost[0])


def _ends_flat(objective: Objective, start: Iterate, path: Path) -> bool:
    """Whether the gradient is nearly 0. A run that floats can no longer move is asked for less."""
    end = evaluate_at(objective, path.theta[-1])
    scale = start.gradient_size
    if objective.has_kink(start.x) or objective.has_kink(end.x):
        scale = min(scale, 1.0)  # an edge may be so steep that any slope is small beside it
    share = _FLAT**0.5 if has_stalled(path) else _FLAT
    return bool(end.gradient_size <= share * scale)
