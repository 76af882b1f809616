"""What a descent leaves behind."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from kaiki.errors import KaikiError
from kaiki.summary.extended import Floats, Ints

Status: TypeAlias = Literal["converged", "stopped", "diverged", "cycling"]


@dataclass(frozen=True, eq=False, repr=False)
class Descent:
    """The path of a run, and its diagnosis. What does not apply to a run is None."""

    method: str
    status: Status  # "converged" means that the stopping rule was met, wherever that happened
    steps: int
    rate: float | None
    names: tuple[str, ...]  # of theta's columns
    step: Ints  # which step each row of the history follows; a very long run is thinned
    theta: Floats  # in the user's units; row 0 is the start
    cost: Floats
    diagnosis: tuple[str, ...] = ()  # in plain words
    max_stable_rate: float | None = None
    best_rate: float | None = None
    optimum: Floats | None = None
    optimal_cost: float | None = None
    distance: float | None = None  # the root mean square gap between the predictions reached and the best ones
    scaled_theta: Floats | None = None  # with `scale`, the path on the standardised columns
    scaled_steps: int | None = None  # for a slow run, the steps that standardised columns would need
    runs: tuple[Descent, ...] = ()  # from `minimize` with several starts, one for each

    def __post_init__(self) -> None:
        freeze(self)

    def to_dict(self) -> dict[str, Any]:
        """The same names as plain JSON values."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}

    def __str__(self) -> str:
        return "\n".join(self.diagnosis)

    def __repr__(self) -> str:
        return f"<Descent: {self.method}, {self.status} at step {self.steps:,}>"


class DescentError(KaikiError):
    """A descent that failed. `descent` holds its path so far."""

    def __init__(self, message: str, descent: Descent) -> None:
        super().__init__(message, descent)
        self.descent = descent

    def __str__(self) -> str:
        return str(self.args[0])


class DivergenceError(DescentError):
    """A run whose steps grow instead of shrinking. The message names a rate that works."""


class ConvergenceError(DescentError):
    """A run with default settings that could not reach the optimum."""


def freeze(record: Any) -> None:
    """Make a frozen record's arrays read-only too."""
    for value in vars(record).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def plain(value: Any) -> Any:
    """A value as JSON holds it. JSON has no NaN or infinity, so those are null."""
    if isinstance(value, np.ndarray | float):
        return np.where(np.isfinite(value), np.asarray(value).astype(object), np.array(None)).tolist()
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.to_dict() if isinstance(value, Descent) else value
