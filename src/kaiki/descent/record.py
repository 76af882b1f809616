"""What a descent leaves behind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from kaiki.errors import KaikiError
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record

Status: TypeAlias = Literal["converged", "stopped", "diverged", "cycling"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Descent(Record):
    """The path of a run, and its diagnosis. What does not apply to a run is None."""

    method: str
    status: Status  # "converged" means that the stopping rule was met, wherever that happened
    steps: int
    rate: float | None
    momentum: float = 0.0
    tuned: bool = False  # whether batch descent chose its own rate and momentum
    names: tuple[str, ...]  # of theta's columns
    step: Ints  # which step each row of the history follows; a very long run is thinned
    theta: Floats  # in the user's units; row 0 is the start
    cost: Floats
    diagnosis: tuple[str, ...] = ()  # in plain words
    max_stable_rate: float | None = None
    best_rate: float | None = None
    optimum: Floats | None = None
    optimal_cost: float | None = None
    # The root mean square gap between the predictions reached and the best ones.
    distance: float | None = None
    scaled_theta: Floats | None = None  # with `scale`, the path on the standardised columns
    scaled_steps: int | None = None  # for a slow run, the steps needed on standardised columns
    runs: tuple[Descent, ...] = ()  # from `minimize` with several starts, one for each

    def __str__(self) -> str:
        return "\n".join(self.diagnosis)

    def __repr__(self) -> str:
        return f"<Descent: {self.method}, {self.status} at step {self.steps:,}>"


class DescentError(KaikiError):
    """A descent that failed. `descent` holds its path so far.

    From `fit`, `model` is the exact fit with that run as its `descent`, if the exact fit is known.
    Its `plot` and `report` show what went wrong.
    """

    optimum: Any = None  # the `Optimum` that `model` is made from, where SGD had a yardstick
    model: Any = None  # a `Model`, which comes in a later stage

    def __init__(self, message: str, descent: Descent) -> None:
        super().__init__(message, descent)
        self.descent = descent

    def __str__(self) -> str:
        return str(self.args[0])


class DivergenceError(DescentError):
    """A run whose steps grow instead of shrinking. The message says what works."""


class ConvergenceError(DescentError):
    """A run with default settings that could not reach the optimum."""
