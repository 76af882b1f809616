"""Solving a summary: for a single model, or for each of many groups."""

from collections.abc import Iterator

import numpy as np

from kaiki.numerics.arrays import Ints, Mask, diagonal, group_equal_rows
from kaiki.numerics.threads import map_threads
from kaiki.solve.accuracy import PROMISE, Tolerance, is_small
from kaiki.solve.equations import filled_terms
from kaiki.solve.least_squares import ReadRows, solve_least_squares
from kaiki.solve.penalised import Penalty
from kaiki.solve.penalised.solver import solve_penalised
from kaiki.solve.solution import Solution
from kaiki.summary.rearrange import trim
from kaiki.summary.summary import Summary

_EVERY_DIGIT = Tolerance(every_digit=True)
_GRAM_ENTRIES_AT_ONCE = 2**17  # so that the arrays of a step stay in the processor's cache
# In each task. Smaller tasks are mostly Python, which threads cannot share.
_LEAST_THREAD_KEYS = 100
_UNDERFLOW = 1e-240  # below this, a double-double loses its low digits


def solve(summary: Summary, penalty: Penalty, read_rows: ReadRows | None = None) -> list[Solution]:
    """Return solutions that cover each key once, good or bad. A single key gives a single solution.

    All the keys must have rows in the same cells, and under a penalty there must be just one.
    `read_rows` gives the summary's rows again, which a small table needs to get every digit.
    """
    if penalty.applies:
        return [solve_penalised(summary, penalty)]
    if is_small(summary) and not summary.design.by:
        solutions = solve_least_squares(summary, _EVERY_DIGIT, read_rows)
        # Without its rows, a small table is owed no more than the general promise.
        if read_rows is not None or solutions[0].is_within_tolerance:
            return solutions
    return solve_least_squares(summary, PROMISE, read_rows)


def solve_groups(summary: Summary, penalty: Penalty) -> list[Solution]:
    """Return the usable solutions of any summary's keys. Some keys may have none."""
    is_solvable = ~has_too_few_rows(summary, penalty) & ~_has_underflowed(summary)
    keys_at_once = 1 if penalty.applies else max(1, _GRAM_ENTRIES_AT_ONCE // summary.layout.size**2)
    tasks: list[Ints] = []
    for alike in _group_by_cells(summary):
        keys = alike[is_solvable[alike]]
        if len(keys):
            tasks += np.array_split(keys, -(-len(keys) // keys_at_once))

    def solve_task(keys: Ints) -> Iterator[Solution]:
        for solution in solve(trim(summary.select(keys)), penalty):
            usable = np.flatnonzero(solution.accuracy.is_usable)
            if len(usable):
                yield solution.select(usable).renumber(keys)

    def solve_tasks(span: slice) -> list[Solution]:
        return [solution for keys in tasks[span] for solution in solve_task(keys)]

    is_worth_threads = _LEAST_THREAD_KEYS * len(tasks) < len(summary.keys)
    parts = map_threads(solve_tasks, len(tasks), least=1, serial=not is_worth_threads)
    return [solution for part in parts for solution in part]


def has_too_few_rows(summary: Summary, penalty: Penalty) -> Mask:
    """For each key: whether it has no rows or, with no penalty, fewer than it has terms."""
    count = summary.stats.count
    too_few: Mask = count == 0
    if penalty.applies:
        return too_few
    for keys in _group_by_cells(summary):
        example = keys[count[keys] > 0][:1]
        if len(example):
            too_few[keys] |= count[keys] < len(filled_terms(summary.select(example)))
    return too_few


def _group_by_cells(summary: Summary) -> list[Ints]:
    """Return each set of keys that have rows in the same cells, and so have the same terms."""
    cell_features = slice(len(summary.layout.monomials), None)
    return group_equal_rows(diagonal(summary.gram.values.hi)[:, cell_features] > 0)


def _has_underflowed(summary: Summary) -> Mask:
    """All keys share one scale, in which a group of far smaller numbers may have lost its sums."""
    stats = summary.stats
    varies = (stats.low < stats.high)[:, : summary.scaling.variable_count]
    linear = np.vstack([stats.count > 0, varies.T]).astype(np.float64)
    should_be_positive = summary.layout.evaluate_monomials(linear).T > 0
    squares = diagonal(summary.gram.values.hi)[:, : len(summary.layout.monomials)]
    underflowed: Mask = np.any(should_be_positive & (squares < _UNDERFLOW), axis=1)
    return underflowed
