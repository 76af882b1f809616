"""The record of a descent, and the errors that carry one."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from kaiki.errors import KaikiError
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record

if TYPE_CHECKING:
    import pyarrow as pa

    from kaiki.api.model import Model
    from kaiki.charts import Figure

BATCH_METHOD = "batch gradient descent"
FUNCTION_METHOD = "gradient descent"  # that of `minimize`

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
    by_rate: tuple[Descent, ...] = ()  # with several rates, a run at each

    # What was descended, for `plot`: a model's `Fit`, or the function given to `minimize`.
    _subject: ClassVar[Any] = None

    @property
    def is_of_function(self) -> bool:
        return self.method == FUNCTION_METHOD

    @property
    def cost_name(self) -> str:
        return "Value" if self.is_of_function else "Cost"

    def table(self) -> pa.Table:
        """Return a row for each step of the history: step, each coefficient, and cost.

        With several rates or starts it holds every run, and begins with a column "rate" or "start".
        """
        from kaiki.view.descent import step_table

        return step_table(self)

    def plot(
        self,
        data: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        kind: str = "descent",
        steps: Sequence[int] | None = None,
    ) -> Figure:
        """Return a picture of the path and of the cost by step.

        data, y, weights: the rows as they were given to `fit`, to draw the line through them too.
        kind: "descent" shows the cost as contours, and "surface" in three dimensions.
        steps: the steps to draw, one row for each.
        """
        from kaiki.charts.plot import DESCENT_KINDS, Picture

        picture = Picture.of(kind, steps, descends=True, kinds=DESCENT_KINDS)
        return picture.draw_descent(self, self._subject, data, y, weights)

    def _repr_html_(self) -> str:
        from kaiki.view.html import descent_in_notebook

        return descent_in_notebook(self)

    def __getstate__(self) -> dict[str, Any]:
        """A Python function is left behind, because many cannot be pickled."""
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def __str__(self) -> str:
        return "\n".join(self.diagnosis)

    def __repr__(self) -> str:
        return f"<Descent: {self.method}, {self.status} at step {self.steps:,}>"


def attach_subject(run: Descent, subject: object) -> Descent:
    """Return a copy that knows what it descended, and so do the runs within it."""
    attached = copy(run)
    vars(attached).update(
        _subject=subject,
        runs=tuple(attach_subject(each, subject) for each in run.runs),
        by_rate=tuple(attach_subject(each, subject) for each in run.by_rate),
    )
    return attached


class DescentError(KaikiError):
    """A descent that failed. `descent` holds its path so far.

    From `fit`, `model` is the exact fit with that run as its `descent`, if the exact fit is known.
    Its `plot` and `report` show what went wrong.
    """

    model: Model | None = None

    def __init__(self, message: str, descent: Descent) -> None:
        super().__init__(message, descent)
        self.descent = descent

    def __str__(self) -> str:
        return str(self.args[0])


class DivergenceError(DescentError):
    """A run whose steps grow instead of shrinking. The message says what works."""


class ConvergenceError(DescentError):
    """A run with default settings that could not reach the optimum."""
