"""From a table to its optimum: one pass over the rows, a choice of model, and a solve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kaiki.data.passes import Table
from kaiki.numerics.threads import serial_blas
from kaiki.solve.accuracy import is_small
from kaiki.solve.precision import AdaptiveAccumulator, Reading
from kaiki.solve.selection import Choice, Search, choose
from kaiki.solve.solution import Solution
from kaiki.solve.solver import solve, solve_groups
from kaiki.summary.accumulate import accumulate
from kaiki.summary.combine import pool_keys
from kaiki.summary.groups import GroupAccumulator
from kaiki.summary.rearrange import restrict
from kaiki.summary.summary import Summary

_FEW_TERMS = 300  # up to this many, a solve is too short for BLAS to share between threads


class Optimum(NamedTuple):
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

    reading = Reading(folds=search.folds, in_memory=table.in_memory, replayable=table.replayable)
    with serial_blas(len(design.terms) <= _FEW_TERMS and not design.categories):
        while True:
            accumulator = AdaptiveAccumulator(reading, earlier)
            by_fold = accumulate(table, design, accumulator, stop_if_wide=stop_if_wide)
            if by_fold is None:
                return None
            used_floats = accumulator.used_floats or table.spread is not None
            can_sum_finer = reading.allow_floats and used_floats and table.can_replay_now

            # The rows can stand in for the summary only if it holds no others.
            has_rows = table.can_replay_now and table.spread is None and earlier is None
            read_rows = table.batches if has_rows else None
            total = pool_keys(by_fold)
            choice = choose(search, by_fold, total, read_rows)
            summary = restrict(total, search.designs[choice.degree])

            solution = accumulator.solution
            if solution is None or summary is not total or choice.penalty.applies:
                # A second pass in double-double is far cheaper than one in decimals.
                is_too_soon = can_sum_finer and not is_small(summary)
                (solution,) = solve(summary, choice.penalty, None if is_too_soon else read_rows)
            if solution.is_within_tolerance or not can_sum_finer:
                solution.require_usable()
                return Optimum(summary, [solution], choice)
            reading = replace(reading, allow_floats=False)
