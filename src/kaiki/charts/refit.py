"""Solving a summary again, for the curves and contours that a model does not keep."""

from functools import partial

from kaiki.data import Batch
from kaiki.descent.surface import Surface
from kaiki.solve.exact import is_small, solve
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Promise
from kaiki.summary.summary import Summary


def cost_surface(summary: Summary, penalty: Penalty, rows: Batch) -> Surface:
    """If `rows` are all of the summary's, they serve for the last digits."""
    if is_small(summary) and rows.size == summary.count[0]:
        return Surface.of(
            summary, penalty, partial(solve, promise=Promise(every_digit=True), rows=lambda: [rows])
        )
    return Surface.of(summary, penalty, solve)
