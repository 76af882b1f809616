"""A run of descent, with the things that a user does with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from kaiki.descent.record import DescentRecord
from kaiki.model.fit import Fit

if TYPE_CHECKING:
    import pyarrow as pa

    from kaiki.charts import Figure

# What was descended: a model, or what was given to `minimize`. A plot needs it for the contours.
Subject: TypeAlias = Fit | str | Callable[..., Any] | None


class Descent(DescentRecord):
    """The path of a run, and its diagnosis. What does not apply to a run is None."""

    runs: tuple[Descent, ...]
    by_rate: tuple[Descent, ...]
    _subject: Subject = None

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


def wrap_descent(record: DescentRecord, subject: Subject) -> Descent:
    """Return a record, and the runs within it, as a user holds them."""
    run = Descent.__new__(Descent)
    vars(run).update(
        vars(record),
        _subject=subject,
        runs=tuple(wrap_descent(each, subject) for each in record.runs),
        by_rate=tuple(wrap_descent(each, subject) for each in record.by_rate),
    )
    return run
