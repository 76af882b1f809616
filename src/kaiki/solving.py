"""Which solver serves a table, and the combinations that none does."""

from functools import partial
from typing import NamedTuple

from kaiki.data.passes import Table
from kaiki.descent.record import Descent, DescentError
from kaiki.descent.settings import SGD, GradientDescent, Settings
from kaiki.descent.surface import Surface
from kaiki.errors import UsageError
from kaiki.formula.terms import MAX_FEATURES
from kaiki.numerics.threads import serial_blas
from kaiki.solve.selection import Choice, Search, choose
from kaiki.solve.solution import Solution
from kaiki.solve.streaming import Summarised, one_pass
from kaiki.summary.census import Census
from kaiki.summary.layout import Layout, TooWideError
from kaiki.summary.summary import Summary

_NARROW = 300  # up to this many terms, solving is too short a job for BLAS to share between threads
# SGD goes by the non-zeros of a sparse matrix of more than this many cells. With more than this many columns it
# also does without the summary, whose solving would dwarf the run.
_SMALL_MATRIX, _SUMMARY_FOR_SGD = 2**22, 1_000


class Answer(NamedTuple):
    census: Summary | Census
    solution: Solution
    choice: Choice
    descent: Descent | None = None
    failure: DescentError | None = None  # then the solution is the exact one


def refuse_combinations(
    search: Search, settings: Settings, robust: bool, *, on_cluster: bool
) -> None:
    if on_cluster and (robust or isinstance(settings, SGD)):
        raise UsageError(
            f"{'Robust standard errors' if robust else 'SGD'} cannot be used on a Dask cluster, whose workers send "
            "only summaries. Use the exact solver or gd there, or fit on one machine."
        )
    if search.lasso and settings is not None:
        name = "sgd" if isinstance(settings, SGD) else "gd"
        raise UsageError(
            f"The lasso cannot be combined with the {name} solver: its cost has no gradient at 0. Use the exact "
            "solver, or ridge."
        )
    if robust and (search.ridge or search.lasso):
        raise UsageError(
            "Robust standard errors cannot be combined with ridge or lasso: a penalised fit has no standard errors."
        )


def by_summary(table: Table, search: Search, settings: Settings, robust: bool) -> Answer | None:
    """None if the model turns out to be too wide for a summary."""
    matrix, widest = table.sparse, search.widest
    by_non_zeros = (
        isinstance(settings, SGD)
        and matrix is not None
        and matrix.rows * matrix.width > _SMALL_MATRIX
    )
    if by_non_zeros and len(widest.terms) > _SUMMARY_FOR_SGD and not (robust or search.folds):
        return None
    try:
        Layout.of(widest, [[""]] * len(widest.categories))
    except TooWideError:  # whatever the levels, so no row need be read to find out
        if table.spread is not None:
            raise
        return None
    with serial_blas(len(widest.terms) <= _NARROW and not widest.categories):
        try:
            choice, surface = one_pass(widest, table, search.folds, partial(_minimum, search))
        except TooWideError:
            if table.spread is not None:
                raise
            return None
        try:
            if settings is None:
                return Answer(surface.summary, surface.exact, choice)
            if len(surface.features) > MAX_FEATURES and table.spread is None:
                return None  # a descent has a coordinate for each cell, filled or not
            if by_non_zeros and isinstance(settings, SGD):
                from kaiki.wide.solver import sparse_sgd

                solution, descent = sparse_sgd(surface, table, choice.penalty, settings)
            else:
                from kaiki.descent.solver import run_descent

                solution, descent = run_descent(settings, surface, table)
        except DescentError as error:
            return Answer(surface.summary, surface.exact, choice, error.descent, error)
    return Answer(surface.summary, solution, choice, descent)


def by_rows(table: Table, search: Search, settings: Settings, robust: bool) -> Answer:
    needs = {
        'Cross-validation and "auto"': search.folds,
        "The lasso": search.lasso,
        "Robust standard errors": robust,
        "Batch descent with a rate, momentum or scale": isinstance(settings, GradientDescent)
        and settings.plain,
    }
    if what := next((what for what, needed in needs.items() if needed), None):
        raise UsageError(
            f"{what} cannot be combined with more than {MAX_FEATURES:,} columns of numbers, counting each level of a "
            "category. Use fewer terms, or the exact solver with a ridge that you choose."
        )
    from kaiki.wide.solver import solve_wide

    choice = Choice(min(search.designs), search.penalty, None)
    census, solution, descent = solve_wide(search.widest, table, choice.penalty, settings)
    return Answer(census, solution, choice, descent)


def _minimum(search: Search, table: Summarised) -> tuple[Choice, Surface]:
    """Choose the degree and the penalty, and find that cost's minimum."""
    choice = choose(search, table)
    summary = table.total.restricted(search.designs[choice.degree])
    return choice, Surface.of(summary, choice.penalty, table.least_squares, final=table.final)
