"""Making a `Fit` from a solved summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kaiki.data import Source
from kaiki.data.style import Conventions
from kaiki.model.date_levels import require_one_level_for_each_date
from kaiki.model.fit import Fit, conventions_in_use
from kaiki.model.notes import Note, NoteKind, describe_fit, suggest_absorbing
from kaiki.solve.least_squares import ReadRows
from kaiki.solve.selection import Choice
from kaiki.solve.solver import solve, solve_groups
from kaiki.solve.table import Optimum
from kaiki.summary.rescale import rescale
from kaiki.summary.summary import Summary

if TYPE_CHECKING:
    from kaiki.descent.record import DescentRecord


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a fit came from: what it keeps beside its numbers."""

    formula: str
    chosen: tuple[str, ...] = ()
    notes: Sequence[Note] = ()
    conventions: Conventions
    files: tuple[str, ...] = ()
    left_out: int = 0  # the rows that failed the condition `where`, and that no summary has seen


def reading_notes(source: Source, more: Iterable[str] = ()) -> list[Note]:
    """Return a source's notes, which are complete once a pass has ended."""
    return [Note(NoteKind.READING, text) for text in (*source.notes, *more)]


def fit_summary(
    summary: Summary, choice: Choice, origin: Origin, read_rows: ReadRows | None = None
) -> Fit:
    """Solve a summary that is already at hand, of one model or of groups."""
    if summary.design.by:
        solutions = solve_groups(summary, choice.penalty)
    else:
        solutions = solve(summary, choice.penalty, read_rows)
        solutions[0].require_usable()
    return build_fit(Optimum(summary, solutions, choice), origin)


def build_fit(optimum: Optimum, origin: Origin, *, descent: DescentRecord | None = None) -> Fit:
    """Add the notes that follow from the numbers to those of the origin."""
    summary, solutions, choice = optimum
    require_one_level_for_each_date(summary.layout)
    if origin.left_out:
        dropped = summary.stats.dropped + Counter({summary.design.where_cause: origin.left_out})
        summary = replace(summary, stats=replace(summary.stats, dropped=dropped))
    if not summary.design.by:
        # A penalised solution has centres of its own, and a saved model holds just one scaling.
        summary = rescale(summary, solutions[0].basis.scaling)
    notes = [*origin.notes, *describe_fit(summary, solutions, choice, origin.chosen)]
    is_plain_least_squares = not (descent or choice.penalty.applies or choice.validation)
    if summary.design.categories and is_plain_least_squares and not summary.design.by:
        notes += suggest_absorbing(summary)
    return Fit(
        formula=origin.formula,
        degree=choice.degree,
        penalty=choice.penalty,
        chosen=origin.chosen,
        summary=summary,
        solutions=solutions,
        descent=descent,
        validation=choice.validation,
        notes=tuple(notes),
        conventions=conventions_in_use(origin.conventions, summary),
        files=origin.files,
    )
