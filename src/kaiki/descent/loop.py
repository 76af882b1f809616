"""The one loop that every descent runs in. It owns stopping, divergence and the history."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kaiki.descent.record import Status
from kaiki.numerics.arrays import Floats, Ints

# A history is complete up to this many steps and this many numbers. A longer one keeps its first steps, its last,
# and evenly spaced ones between.
MOST_STEPS, _MOST_NUMBERS = 100_000, 2**21
_FIRST_KEPT, _SPACED_KEPT = 100, 2_000
# A cost that has grown this much will not come back.
BLOW_UP = 1e12
NO_CEILING = float(np.finfo(np.float64).max)  # only an overflow passes it


class Stretch(NamedTuple):
    """Some consecutive points of a run. A run's first stretch begins with its start, as step 0."""

    step: Ints
    theta: Floats
    cost: Floats
    change: Floats  # what the stopping rule compares with its tolerance; infinite where it does not apply


class Path(NamedTuple):
    status: Status
    step: Ints
    theta: Floats
    cost: Floats

    @property
    def steps(self) -> int:
        return int(self.step[-1])


def starting(theta: Floats, cost: float) -> Stretch:
    return Stretch(np.zeros(1, np.intp), theta[None].copy(), np.array([cost]), np.array([np.inf]))


@np.errstate(all="ignore")
def descend(
    stretches: Iterable[Stretch], *, steps: int | None, tol: float, ceiling: float = NO_CEILING
) -> Path:
    """Follow a run until a change is below `tol`, its cost passes `ceiling`, it has taken `steps`, or it ends."""
    kept: list[tuple[Ints, Floats, Floats]] = []
    held, status = 0, None
    for step, theta, cost, change in stretches:
        diverged, converged = ~(np.abs(cost) <= ceiling), change < tol
        ends = diverged | converged if steps is None else diverged | converged | (step >= steps)
        count = len(step)
        if ends.any():
            last = int(ends.argmax())
            count, status = (
                last + 1,
                "diverged" if diverged[last] else "converged" if converged[last] else "stopped",
            )
        kept.append((step[:count], theta[:count], cost[:count]))
        held += count
        if status is not None:
            break
        if held > 2 * _SPACED_KEPT + _FIRST_KEPT + _complete(theta.shape[1]):
            kept = [_thinned(kept)]
            held = len(kept[0][0])
    return Path(status or "stopped", *_thinned(kept))  # type: ignore[arg-type]


def worth_recording(after: int, last: int, width: int) -> Ints:
    """Which of the steps after one and up to another a history may keep."""
    stride = _stride(last, width)
    spaced = np.arange(after // stride * stride + stride, last, stride)
    return np.unique(
        np.concatenate([np.arange(after + 1, min(last, _FIRST_KEPT + 1)), spaced, [last]])
    )


def _complete(width: int) -> int:
    return min(MOST_STEPS, max(_SPACED_KEPT, _MOST_NUMBERS // max(width, 1)))


def _stride(last: int, width: int) -> int:
    """A power of two, so that what a short run drops, a longer one would too."""
    return 1 if last <= _complete(width) else 1 << (last // _SPACED_KEPT).bit_length()


def _thinned(kept: list[tuple[Ints, Floats, Floats]]) -> tuple[Ints, Floats, Floats]:
    step, theta, cost = map(np.concatenate, zip(*kept, strict=True))
    keep = (step <= _FIRST_KEPT) | (step % _stride(int(step[-1]), theta.shape[1]) == 0)
    keep[-1] = True
    return step[keep], theta[keep], cost[keep]
