"""The steps of a fit by stochastic descent, in order."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kaiki.data import Source
from kaiki.data.passes import Table
from kaiki.descent.record import DescentRecord, attach_optimum
from kaiki.descent.settings import SGD, standardises
from kaiki.descent.sgd import counting
from kaiki.descent.sgd.coordinates import Coordinates
from kaiki.descent.sgd.diagnosis import diagnose_with_optimum, diagnose_without_optimum
from kaiki.descent.sgd.encoding import open_rows
from kaiki.descent.sgd.fixed import count_epochs
from kaiki.descent.sgd.in_place import InPlace, find_in_place
from kaiki.descent.sgd.optimum import ALWAYS_SOLVED_TERMS, is_worth_solving, try_to_solve
from kaiki.descent.sgd.passes import Passes
from kaiki.descent.sgd.runs import Job, run_fixed, run_untuned
from kaiki.descent.sgd.scaling import find_ridge
from kaiki.descent.surface import Surface
from kaiki.formula.design import Design
from kaiki.formula.terms import MAX_FEATURES
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import FEW_TERMS, serial_blas
from kaiki.solve.iterative.columns import require_squarable
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice, Search
from kaiki.solve.table import Optimum
from kaiki.summary.monomials import has_products
from kaiki.summary.summary import Summary

_SHORT_RUN = 50_000  # rows times terms: plain Python is done with these before Numba has loaded
_SMALL_MATRIX = 2**22  # cells. A larger sparse matrix is treated as a wide model is
_USUAL_EPOCHS = 5  # of an untuned run


@dataclass(frozen=True, kw_only=True)
class _Setup:
    """What is known of a table before a run starts."""

    settings: SGD
    table: Table
    choice: Choice
    summary: Summary  # with no Gram matrix, unless the optimum is known
    optimum: Optimum | None
    in_place: InPlace | None


@np.errstate(all="ignore")
def fit_by_sgd(
    settings: SGD, source: Source, table: Table, search: Search, optimum: Optimum | None
) -> tuple[Optimum, DescentRecord]:
    """Return where the run ended, in the form of an optimum, and its record.

    `optimum` is given if another option has already needed it. The table must be replayable.
    """
    setup = _prepare(settings, source, table, search, optimum)
    with attach_optimum(setup.optimum):
        if setup.in_place is not None and not setup.summary.stats.dropped:
            with suppress(_NotFiniteError):
                return _run(setup)
        if setup.in_place is not None and setup.optimum is None:  # some rows must be left out
            setup = replace(setup, summary=counting.count_rows(setup.summary.design, table))
        return _run(replace(setup, in_place=None))


def _prepare(
    settings: SGD, source: Source, table: Table, search: Search, optimum: Optimum | None
) -> _Setup:
    """Count the rows, and find the optimum if that is cheap."""
    choice = search.fixed_choice if optimum is None else optimum.choice
    design = search.designs[choice.degree]
    in_place = find_in_place(design, source, table)

    summary = None
    if optimum is None:
        if len(design.terms) > ALWAYS_SOLVED_TERMS or design.categories or design.matrix_width:
            summary = _count(design, table, in_place)
        if summary is None or _is_cheap_to_solve(settings, summary, table):
            optimum = try_to_solve(table, search)
    if optimum is not None:
        summary = optimum.summary
    elif summary is None:
        summary = counting.count_rows(design, table)
    return _Setup(
        settings=settings,
        table=table,
        choice=choice,
        summary=summary,
        optimum=optimum,
        in_place=in_place,
    )


def _count(design: Design, table: Table, in_place: InPlace | None) -> Summary:
    if in_place is None:
        return counting.count_rows(design, table)
    return counting.count_targets(design, in_place)


class _NotFiniteError(Exception):
    """An array that was to be read in place has a cell that is not finite."""


def _run(setup: _Setup) -> tuple[Optimum, DescentRecord]:
    settings = setup.settings
    table = setup.table
    penalty = setup.choice.penalty
    summary = setup.summary
    surface = None
    if setup.optimum is not None:
        surface = Surface.of(summary, *setup.optimum.solutions)
        surface.require_terms()
        summary = surface.summary

    is_large = _is_large(summary, table)
    coordinates = _choose_coordinates(settings, summary, penalty, is_large=is_large)
    random = np.random.default_rng(settings.seed)
    with (
        open_rows(table, setup.in_place, coordinates, summary.row_count, random) as buffer,
        serial_blas(coordinates.width <= FEW_TERMS),
    ):
        ridge_matrix = None
        if settings.plain and not is_large:
            ridge_matrix = _find_ridge_matrix(summary, table, penalty)
        work_in_row = coordinates.width if ridge_matrix is None else ridge_matrix.size
        epochs = max(count_epochs(settings, summary.row_count, is_large=is_large), 1)
        is_short = settings.plain and epochs * summary.row_count * work_in_row <= _SHORT_RUN
        passes = Passes(buffer=buffer, width=coordinates.width, is_compiled=not is_short)

        require_squarable(summary.stats.low, summary.stats.high)
        # On the columns as given, the pass that measures the first epoch also describes them.
        if standardises(settings):
            _check_columns(setup, passes)
        job = Job(
            settings=settings,
            coordinates=coordinates,
            passes=passes,
            penalty=penalty,
            random=random,
            progress=table.progress,
            surface=surface,
            is_large=is_large,
        )
        outcome = run_fixed(job, ridge_matrix) if settings.plain else run_untuned(job)
        _check_columns(setup, passes)
        if surface is not None:
            solution, descent = diagnose_with_optimum(job, outcome, surface)
        else:
            summary = counting.complete(summary, passes, table)
            solution, descent = diagnose_without_optimum(job, outcome, summary)
    return Optimum(summary, [solution], setup.choice), descent


def _check_columns(setup: _Setup, passes: Passes) -> None:
    """Check what the summary could not show of the encoded columns."""
    is_unread = setup.optimum is None and setup.in_place is not None
    if is_unread and not np.isfinite(passes.columns.mean).all():
        raise _NotFiniteError
    if setup.optimum is None or has_products(setup.summary.design.terms):
        require_squarable(passes.columns.low, passes.columns.high)


def _is_cheap_to_solve(settings: SGD, summary: Summary, table: Table) -> bool:
    if _is_wide(summary):
        return False
    terms = summary.design.terms
    sparse_count = float(sum(bool(term.categories) for term in terms))
    dense_count = len(terms) - int(sparse_count)
    if table.sparse is not None:
        sparse_count = table.sparse.entries / table.sparse.rows
        dense_count = 1
    epochs = _USUAL_EPOCHS if settings.epochs is None else settings.epochs
    if settings.plain and settings.tol is None:
        epochs = count_epochs(settings, summary.row_count, is_large=_is_large(summary, table))
    return is_worth_solving(
        row_count=summary.row_count,
        term_count=len(summary.layout.terms),
        dense_count=dense_count,
        sparse_count=sparse_count,
        epochs=epochs,
    )


def _is_wide(summary: Summary) -> bool:
    """A descent has a coefficient for each cell of an interaction, filled or not."""
    return summary.layout.is_wide or len(summary.layout.terms) > MAX_FEATURES


def _is_large(summary: Summary, table: Table) -> bool:
    matrix = table.sparse
    return _is_wide(summary) or (matrix is not None and matrix.rows * matrix.width > _SMALL_MATRIX)


def _choose_coordinates(
    settings: SGD, summary: Summary, penalty: Penalty, *, is_large: bool
) -> Coordinates:
    if not settings.plain:
        centred = Coordinates.centred(summary, penalty)
        return centred if penalty.applies else centred.with_baselines()
    if standardises(settings) and is_large:
        return Coordinates.centred(summary, penalty)
    return Coordinates.as_written(summary)


def _find_ridge_matrix(summary: Summary, table: Table, penalty: Penalty) -> Floats | None:
    """Return the ridge's Hessian in the written terms, if the ridge is on other, centred ones."""
    if not (penalty.ridge and has_products(summary.design.terms)):
        return None
    centred = Coordinates.centred(summary, penalty)
    if not any(centred.basis.centred[:-1]):
        return None
    spare = np.random.default_rng(0)  # so that the run's own draws stay as they are
    with open_rows(table, None, centred, summary.row_count, spare) as buffer:
        is_compiled = summary.row_count * centred.width > _SHORT_RUN
        passes = Passes(buffer=buffer, width=centred.width, is_compiled=is_compiled)
        ridge = find_ridge(passes, penalty)[centred.positions]
    identity = np.eye(len(centred.basis.features))[None]
    change = centred.basis.from_written(identity).apply(identity)[0, :-1, :-1]
    matrix = np.zeros((centred.width, centred.width))
    matrix[np.ix_(centred.positions, centred.positions)] = change.T @ (ridge[:, None] * change)
    return matrix
