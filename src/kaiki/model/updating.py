"""One fit on more rows, from the summary that a model holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from kaiki.data import Progress, Source
from kaiki.data.style import Conventions, joined_conventions
from kaiki.descent.surface import Surface
from kaiki.errors import PrecisionError, series
from kaiki.formula.table import table_for
from kaiki.model.fitted import Fitted
from kaiki.model.notes import fit_notes, penalty_notes
from kaiki.solve.streaming import Summarised, one_pass

Updated = TypeVar("Updated", bound=Fitted)
_CARRIED_NOTES = 20  # or a model that is updated daily would gather a note on each day's file


def update(model: Updated, source: Source, progress: Progress | None) -> Updated:
    def minimum(table: Summarised) -> Surface:
        return Surface.of(table.total, model.penalty, table.least_squares, final=table.final)

    before = model.require_summary("Updates")
    with table_for(model.design, source, progress, again=False) as table, without_old_rows():
        surface = one_pass(model.design, table, None, minimum, before=before)
    updated = refitted([model], model, surface, source.notes, source.conventions, source.files)
    if updated.n == model.n:
        return replace(updated, notes=("The new table has no rows to add.", *updated.notes))
    return updated


@contextmanager
def without_old_rows() -> Iterator[None]:
    try:
        yield
    except PrecisionError as error:
        raise PrecisionError(f"{error} One fit on all the rows may still succeed.") from None


def carried_notes(earlier: Sequence[str], new: Sequence[str]) -> list[str]:
    return [
        *list(dict.fromkeys(note for note in earlier if note not in new))[-_CARRIED_NOTES:],
        *new,
    ]


def refitted(
    models: Sequence[Updated],
    lead: Updated,
    surface: Surface,
    notes: Sequence[str],
    conventions: Conventions,
    files: Sequence[str],
) -> Updated:
    """With the degree and the penalty of the `lead`."""
    earlier = [note for model in models for note in model.lasting_notes]
    if any(model.descent for model in models):
        earlier.append(
            "The rows were added exactly, so this is the optimum and not the descent's end."
        )
    if any(model.robust for model in models):
        earlier.append(
            "The standard errors are classical, not HC3: robust errors need all the rows at once."
        )
    lasting = carried_notes(earlier, notes)
    notes = [*lasting, *fit_notes(surface.summary, surface.exact), *_choice_notes(lead)]
    return lead.of(
        surface.summary,
        surface.exact,
        formula=models[0].formula,
        degree=models[0].degree,
        penalty=lead.penalty,
        chosen=lead.chosen,
        notes=list(dict.fromkeys(notes)),
        lasting_notes=lasting,
        conventions=joined_conventions(*(model.conventions for model in models), conventions),
        files=[*dict.fromkeys([*(path for model in models for path in model.files), *files])],
    )


def _choice_notes(model: Fitted) -> Iterator[str]:
    yield from penalty_notes(model.penalty)
    if model.chosen:
        values = series([f"{name} {getattr(model, name):.4g}" for name in model.chosen])
        yield f"Kept {values}, which cross-validation chose on earlier rows. To choose afresh, fit all the rows."
