"""The record of a descent, and the error that carries one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from kaiki.errors import KaikiError
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record

if TYPE_CHECKING:
    from kaiki.solve.table import Optimum

BATCH_METHOD = "batch gradient descent"
FUNCTION_METHOD = "gradient descent"  # that of `minimize`

Status: TypeAlias = Literal["converged", "stopped", "diverged", "cycling"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DescentRecord(Record):
    """The path of a run, and its diagnosis. Users hold it as a `Descent`, which can be drawn."""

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
    runs: tuple[DescentRecord, ...] = ()  # from `minimize` with several starts, one for each
    by_rate: tuple[DescentRecord, ...] = ()  # with several rates, a run at each

    @property
    def is_of_function(self) -> bool:
        return self.method == FUNCTION_METHOD

    @property
    def cost_name(self) -> str:
        return "Value" if self.is_of_function else "Cost"

    def __str__(self) -> str:
        return "\n".join(self.diagnosis)

    def __repr__(self) -> str:
        return f"<Descent: {self.method}, {self.status} at step {self.steps:,}>"


class RunError(KaikiError):
    """A run that diverged or could not reach the optimum. Users get it as a `DescentError`."""

    optimum: Optimum | None = None  # the exact fit, if it is known

    def __init__(self, message: str, descent: DescentRecord) -> None:
        super().__init__(message)
        self.descent = descent


@contextmanager
def attach_optimum(optimum: Optimum | None) -> Iterator[None]:
    """Give this optimum to the error of a run that fails within the block."""
    try:
        yield
    except RunError as error:
        error.optimum = optimum
        raise
