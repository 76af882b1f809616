"""Adding rows to a fit, by adding to the summary that it holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real

from kaiki.data import Progress, Source
from kaiki.data.passes import open_table
from kaiki.data.style import joined_conventions
from kaiki.errors import PrecisionError, UsageError, short_repr
from kaiki.formula.lags.calls import describe_seams
from kaiki.formula.matrix import offer_sparse
from kaiki.formula.where import count_left_out
from kaiki.model.building import Origin, build_fit, reading_notes
from kaiki.model.covariance import CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.notes import Note, NoteKind
from kaiki.solve.selection import Search
from kaiki.solve.table import solve_table
from kaiki.summary.forgetting import forget_rows

_MOST_CARRIED_NOTES = 20  # or a model that is updated daily would gather a note on each day's file


def update(fit: Fit, source: Source, progress: Progress | None, *, forget: float) -> Fit:
    """Return the fit on the earlier rows and the source's, with the same degree and penalty.

    The earlier rows' weights are multiplied by `forget`.
    """
    if isinstance(forget, bool) or not (isinstance(forget, Real) and 0 < float(forget) <= 1):
        raise UsageError(
            "forget multiplies the earlier rows' weights, so it is above 0 and at most 1; "
            f"{short_repr(forget)} is not."
        )
    if fit.learner is not None:
        raise UsageError(
            "This model comes from a learner, which keeps no summary to update. To add rows, use "
            "kaiki learn FILE --resume MODEL, or Learner.resume in Python."
        )
    fit.summary.require_gram("Updates")
    require_independent_rows(fit, "updated")
    if fit.design.absorbed and forget != 1:
        raise UsageError(
            "forget cannot be combined with absorbed effects: each level keeps its degree of "
            "freedom as its rows fade. Fit the recent rows by themselves."
        )
    earlier = forget_rows(fit.summary, float(forget))
    search = Search.fixed(fit.design, fit.degree, fit.penalty)
    with open_table(source, fit.design.columns, progress) as table, mention_one_fit():
        table = offer_sparse(table, fit.design, source)
        optimum = solve_table(table, search, earlier=earlier)
    assert optimum is not None

    notes = carry_notes([fit], reading_notes(source))
    if optimum.summary.row_count == fit.summary.row_count:
        notes.insert(0, Note(NoteKind.FIT, "The new table has no rows to add."))
    origin = Origin(
        formula=fit.formula,
        chosen=fit.chosen,
        notes=notes,
        conventions=joined_conventions(fit.conventions, source.conventions),
        files=tuple(dict.fromkeys([*fit.files, *source.files])),
        left_out=count_left_out(source),
    )
    return build_fit(optimum, origin)


def require_independent_rows(fit: Fit, action: str) -> None:
    """Refuse a fit of correlated rows, whose errors would become classical and far too small."""
    if fit.design.clusters or fit.covariance.kind is CovarianceKind.HAC:
        kind = CovarianceKind.CLUSTER if fit.design.clusters else CovarianceKind.HAC
        raise UsageError(
            f"A model with {kind.label} standard errors cannot be {action}: they need all the rows "
            "at once. Give all the rows to one fit, which can take several files."
        )


def carry_notes(fits: Sequence[Fit], new: Sequence[Note] = ()) -> list[Note]:
    """Return the notes of some fits that stay true of their sum, and then the new notes."""
    earlier = [note for fit in fits for note in fit.notes if note.is_lasting]
    if any(fit.descent is not None for fit in fits):
        text = "The rows were added exactly, so this is the optimum and not the descent's end."
        earlier.append(Note(NoteKind.HISTORY, text))
    for kind in sorted({fit.covariance.kind for fit in fits} - {CovarianceKind.CLASSICAL}):
        text = (
            f"The standard errors are classical, not {kind.label}: robust errors need all the rows "
            "at once."
        )
        earlier.append(Note(NoteKind.HISTORY, text))
    if seams := describe_seams(fits[0].design):
        earlier.append(Note(NoteKind.HISTORY, seams))

    new_by_text = {note.text: note for note in new}
    carried = {note.text: note for note in earlier if note.text not in new_by_text}
    return [*list(carried.values())[-_MOST_CARRIED_NOTES:], *new_by_text.values()]


@contextmanager
def mention_one_fit() -> Iterator[None]:
    """Add to a PrecisionError that the earlier rows could have been summed more finely."""
    try:
        yield
    except PrecisionError as error:
        raise PrecisionError(f"{error} One fit on all the rows may still succeed.") from None
