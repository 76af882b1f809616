"""The steps of a fit by stochastic descent, in order."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from kaiki.data import Source
from kaiki.data.passes import Table
from kaiki.descent.record import Descent
from kaiki.descent.settings import SGD, standardises
from kaiki.descent.sgd import census
from kaiki.descent.sgd.coordinates import Coordinates
from kaiki.descent.sgd.encoding import open_rows
from kaiki.descent.sgd.fixed import count_epochs
from kaiki.descent.sgd.in_place import InPlace, find_in_place
from kaiki.descent.sgd.passes import Passes
from kaiki.descent.sgd.report import conclude, judge
from kaiki.descent.sgd.runs import Job, run_fixed, run_untuned
from kaiki.descent.sgd.scaling import find_ridge, require_squarable
from kaiki.descent.sgd.yardstick import FEW_TERMS, Yardstick, is_worth_solving, try_to_solve
from kaiki.errors import DataError
from kaiki.formula.design import Design
from kaiki.formula.terms import MAX_FEATURES
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import serial_blas
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice, Search
from kaiki.solve.table import Optimum
from kaiki.summary.monomials import has_products
from kaiki.summary.summary import Summary

_SHORT_RUN = 50_000  # rows times terms: plain Python is done with these before Numba has loaded
_SMALL_MATRIX = 2**22  # cells. A larger sparse matrix is treated as a wide model is
_USUAL_EPOCHS = 5  # of an untuned run
_FEW_FOR_BLAS = 300  # up to this many terms, BLAS would only take the cores from our own threads


class Finished(NamedTuple):
    """Where a descent ended, in the form of an optimum, and its record."""

    end: Optimum
    descent: Descent


@np.errstate(all="ignore")
def fit_by_sgd(
    settings: SGD, source: Source, table: Table, search: Search, exact: Optimum | None = None
) -> Finished:
    """`exact` is the optimum, if another option needed it. The table must be replayable."""
    choice = search.fixed_choice if exact is None else exact.choice
    design = search.designs[choice.degree]
    array = find_in_place(design, source, table)

    summary = None
    if exact is None:
        if len(design.terms) > FEW_TERMS or design.categories or design.matrix_width:
            summary = _count(design, table, array)
        if summary is None or _is_cheap_to_solve(settings, summary, table):
            exact = try_to_solve(table, search)
    yardstick = None if exact is None else Yardstick.of(exact)
    if yardstick is not None and not yardstick.optimum.solutions[0].basis.terms:
        raise DataError(
            "Every term is 0 on every row, so the cost is flat and there is nothing to descend."
        )
    if yardstick is not None:
        summary = yardstick.optimum.summary
    elif summary is None:
        summary = census.count_rows(design, table)

    run = partial(_run, settings, table, choice, yardstick)
    if array is not None and not summary.stats.dropped:
        with suppress(_GapError):
            return run(summary, array)
    if array is not None and yardstick is None:
        summary = census.count_rows(design, table)
    return run(summary, None)


def _count(design: Design, table: Table, array: InPlace | None) -> Summary:
    if array is None:
        return census.count_rows(design, table)
    return census.count_targets(design, array)


class _GapError(Exception):
    """An array that was to be used where it lies has a cell that is not finite."""


def _run(
    settings: SGD,
    table: Table,
    choice: Choice,
    yardstick: Yardstick | None,
    summary: Summary,
    array: InPlace | None,
) -> Finished:
    is_large = _is_large(summary, table)
    coordinates = _choose_coordinates(settings, summary, choice.penalty, is_large=is_large)
    random = np.random.default_rng(settings.seed)
    with (
        open_rows(table, array, coordinates, summary.row_count, random) as buffer,
        serial_blas(coordinates.width <= _FEW_FOR_BLAS),
    ):
        ridge_matrix = None
        if settings.plain and not is_large:
            ridge_matrix = _find_ridge_matrix(summary, table, choice.penalty)
        work_in_row = coordinates.width if ridge_matrix is None else ridge_matrix.size
        epochs = max(count_epochs(settings, summary.row_count, is_large=is_large), 1)
        is_short = settings.plain and epochs * summary.row_count * work_in_row <= _SHORT_RUN
        passes = Passes(buffer=buffer, width=coordinates.width, is_compiled=not is_short)

        require_squarable(summary.stats.low, summary.stats.high)

        def check_columns() -> None:
            if (
                yardstick is None
                and not np.isfinite(passes.columns.mean).all()
                and array is not None
            ):
                raise _GapError
            if yardstick is None or has_products(summary.design.terms):
                require_squarable(passes.columns.low, passes.columns.high)

        # On the columns as given, the pass that measures the first epoch also describes them.
        if standardises(settings):
            check_columns()
        job = Job(
            settings=settings,
            coordinates=coordinates,
            passes=passes,
            penalty=choice.penalty,
            random=random,
            progress=table.progress,
            yardstick=yardstick,
            is_large=is_large,
        )
        outcome = run_fixed(job, ridge_matrix) if settings.plain else run_untuned(job)
        check_columns()
        if yardstick is not None:
            solution, descent = judge(job, outcome, yardstick)
        else:
            summary = census.complete(summary, passes, table)
            solution, descent = conclude(job, outcome, summary)
    return Finished(Optimum(summary, [solution], choice), descent)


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
    matrix = np.empty((centred.width, centred.width))
    matrix[np.ix_(centred.positions, centred.positions)] = change.T @ (ridge[:, None] * change)
    return matrix
