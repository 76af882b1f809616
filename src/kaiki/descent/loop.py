"""The one loop that every descent runs in. It owns stopping, divergence and the history."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kaiki.descent.record import Status
from kaiki.numerics.arrays import Floats, Ints

# A history is complete up to this many steps and this many numbers. A longer one keeps its first
# steps, its last, and evenly spaced ones between.
MOST_STEPS = 100_000
_MOST_NUMBERS = 2**21
_FIRST_KEPT = 100
_SPACED_KEPT = 2_000

BLOW_UP = 1e12  # a cost that has grown this much will not come back
_NO_CEILING = float(np.finfo(np.float64).max)  # only an overflow passes it


class Stretch(NamedTuple):
    """Some consecutive points of a run. A run's first stretch begins with its start, as step 0."""

    step: Ints
    theta: Floats
    cost: Floats
    # What the stopping rule compares with its tolerance. It is infinite where no rule applies.
    change: Floats

    @staticmethod
    def at_start(theta: Floats, cost: float) -> Stretch:
        return Stretch(
            step=np.zeros(1, np.intp),
            theta=theta[None].copy(),
            cost=np.array([cost]),
            change=np.array([np.inf]),
        )


class Path(NamedTuple):
    status: Status
    step: Ints
    theta: Floats
    cost: Floats

    @property
    def steps(self) -> int:
        return int(self.step[-1])


class _History(NamedTuple):
    step: Ints
    theta: Floats
    cost: Floats


@np.errstate(all="ignore")
def descend(
    stretches: Iterable[Stretch], *, steps: int | None, tol: float, ceiling: float = _NO_CEILING
) -> Path:
    """Follow a run until a change is below `tol`, its cost passes `ceiling`, or its steps end."""
    parts: list[_History] = []
    held = 0
    for stretch in stretches:
        count, status = _find_end(stretch, steps=steps, tol=tol, ceiling=ceiling)
        parts.append(_History(stretch.step[:count], stretch.theta[:count], stretch.cost[:count]))
        if status is not None:
            return Path(status, *_thin(parts))
        held += count
        if held > 2 * _SPACED_KEPT + _FIRST_KEPT + _longest_complete(stretch.theta.shape[1]):
            parts = [_thin(parts)]
            held = len(parts[0].step)
    return Path("stopped", *_thin(parts))


def descend_unstably(stretches: Iterable[Stretch], *, steps: int, first_cost: float) -> Path:
    """Follow a run whose rate is past the stable limit.

    Its cost may pause before it grows, so no stopping rule applies.
    """
    path = descend(stretches, steps=steps, tol=0.0, ceiling=min(BLOW_UP * first_cost, _NO_CEILING))
    return path._replace(status="diverged")


def worth_recording(after: int, last: int, width: int) -> Ints:
    """Return the steps after one, and up to another, that a history may keep."""
    stride = _stride(last, width)
    first = np.arange(after + 1, min(last, _FIRST_KEPT + 1))
    spaced = np.arange(after // stride * stride + stride, last, stride)
    return np.unique(np.concatenate([first, spaced, [last]]))


def _find_end(
    stretch: Stretch, *, steps: int | None, tol: float, ceiling: float
) -> tuple[int, Status | None]:
    """Return how many of a stretch's points belong to the run, and its status if it ends there."""
    has_diverged = ~(np.abs(stretch.cost) <= ceiling)
    has_converged = stretch.change < tol
    ends = has_diverged | has_converged
    if steps is not None:
        ends |= stretch.step >= steps
    if not ends.any():
        return len(ends), None
    last = int(ends.argmax())
    if has_diverged[last]:
        return last + 1, "diverged"
    return last + 1, "converged" if has_converged[last] else "stopped"


def _longest_complete(width: int) -> int:
    return min(MOST_STEPS, max(_SPACED_KEPT, _MOST_NUMBERS // max(width, 1)))


def _stride(last: int, width: int) -> int:
    """A power of two, so that what a short run drops, a longer one would too."""
    if last <= _longest_complete(width):
        return 1
    return 1 << (last // _SPACED_KEPT).bit_length()


def _thin(parts: list[_History]) -> _History:
    step, theta, cost = map(np.concatenate, zip(*parts, strict=True))
    stride = _stride(int(step[-1]), theta.shape[1])
    keep = (step <= _FIRST_KEPT) | (step % stride == 0)
    keep[-1] = True
    return _History(step[keep], theta[keep], cost[keep])
