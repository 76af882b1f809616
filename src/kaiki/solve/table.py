"""From a table to its optimum: one pass over the rows, a choice of model, and a solve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kaiki.data.passes import Table
from kaiki.numerics.threads import serial_blas
from kaiki.solve.accuracy import is_small
from kaiki.solve.precision import AdaptiveAccumulator, PrecisionPolicy, serial_blas_for
from kaiki.solve.selection import Choice, Search, choose, make_folds, number_rows
from kaiki.solve.solution import Solution
from kaiki.solve.solver import solve, solve_groups
from kaiki.summary.accumulate import accumulate
from kaiki.summary.combine import pool_keys
from kaiki.summary.groups import GroupAccumulator
from kaiki.summary.rearrange import restrict
from kaiki.summary.summary import Summary


class Optimum(NamedTuple):
    """What minimises the cost, with any penalty, and what it was found from."""

    summary: Summary
    solutions: Sequence[Solution]
    choice: Choice


def solve_table(
    table: Table, search: Search, *, earlier: Summary | None = None, stop_if_wide: bool = False
) -> Optimum | None:
    """Return the optimum for a table's rows and those of any `earlier` summary.

    The result is None only with `stop_if_wide`, where the levels prove too many for a summary.
    """
    design = search.widest
    if design.by:
        with serial_blas():
            summary = accumulate(table, design, GroupAccumulator(earlier))
        assert summary is not None
        return Optimum(summary, solve_groups(summary, search.penalty), search.fixed_choice)
    if design.absorbed:
        return _solve_within_levels(table, search, earlier)

    table = number_rows(table, search.scheme)
    folds = None if search.scheme is None else make_folds(search.scheme, table, design)
    policy = PrecisionPolicy(
        folds=folds,
        in_memory=table.in_memory,
        replayable=table.replayable,
        is_least_squares=folds is None and not (search.ridge or search.lasso),
    )
    return _sum_and_solve(table, search, policy, earlier, stop_if_wide=stop_if_wide)


def _solve_within_levels(table: Table, search: Search, earlier: Summary | None) -> Optimum:
    from kaiki.summary.absorbed.accumulator import AbsorbingAccumulator

    with serial_blas():
        summary = accumulate(table, search.widest, AbsorbingAccumulator(earlier))
    assert summary is not None
    (solution,) = solve(summary, search.penalty)
    solution.require_usable()
    return Optimum(summary, [solution], search.fixed_choice)


def _sum_and_solve(
    table: Table,
    search: Search,
    policy: PrecisionPolicy,
    earlier: Summary | None,
    *,
    stop_if_wide: bool,
) -> Optimum | None:
    """If sums in floats prove too coarse at the end, do it all again without them."""
    accumulator = AdaptiveAccumulator(policy, earlier)
    by_fold = accumulate(table, search.widest, accumulator, stop_if_wide=stop_if_wide)
    if by_fold is None:
        return None
    may_have_used_floats = accumulator.used_floats or table.spread is not None
    can_sum_finer = policy.allow_floats and may_have_used_floats and table.can_replay_now

    # The rows can stand in for the summary only if it holds no others.
    has_rows = table.can_replay_now and table.spread is None and earlier is None
    read_rows = table.batches if has_rows else None
    with serial_blas_for(by_fold.layout, rows=by_fold.layout.size):
        total = pool_keys(by_fold)
        choice = choose(search, policy.folds, by_fold, total, read_rows)
        summary = restrict(total, search.designs[choice.degree])

        # The last trial's solution serves, unless a lower degree was chosen or a penalty applies.
        solution = accumulator.solution
        if solution is None or summary is not total or choice.penalty.applies:
            if can_sum_finer and not is_small(summary):
                read_rows = None  # a pass in double-double is far cheaper than one in decimals
            (solution,) = solve(summary, choice.penalty, read_rows)
    if can_sum_finer and not solution.is_within_tolerance:
        finer = replace(policy, allow_floats=False)
        return _sum_and_solve(table, search, finer, earlier, stop_if_wide=stop_if_wide)
    solution.require_usable()
    return Optimum(summary, [solution], choice)
