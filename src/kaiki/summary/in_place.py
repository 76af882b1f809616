"""The fastest kernel: compiled code that reads plain columns where they lie, with no copy.

A variable such as log(x) is worked out for a part of the rows at a time.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from kaiki.data import Batch
from kaiki.data.chosen import ChosenNumbers
from kaiki.formula.expression import Expression, Name
from kaiki.formula.rows import Rows, evaluate_variables
from kaiki.formula.where import reads_plain_columns
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.compiling import LEAST_COMPILED_ROWS
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.summary import rounding
from kaiki.summary.pilot import fit_pilot, restore_target
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import ColumnStats, Gram, Summary, needs_totals
from kaiki.summary.task import Task, float_monomials, precise_weight_roots

if TYPE_CHECKING:
    from kaiki.kernels.gram import Job

_LEAST_THREAD_PRODUCTS = 2**20  # fewer take less time than waking a thread
_CHUNKS_AT_ONCE = 4  # a call of the kernel costs as much as summing some 20,000 rows


def column_addresses(variables: tuple[Expression, ...], batch: Batch) -> Ints | None:
    """Return where the variables lie, or None unless each is a column that a kernel can read."""
    from kaiki.kernels.buffer import addresses

    columns = _find_plain_columns(variables, batch)
    return None if columns is None else addresses(columns)


def _find_plain_columns(variables: tuple[Expression, ...], batch: Batch) -> list[Floats] | None:
    from kaiki.kernels.buffer import DTYPES

    columns = [batch.numbers[node.name] for node in variables if isinstance(node, Name)]
    is_plain = len(columns) == len(variables) and {each.dtype for each in columns} <= DTYPES.keys()
    return columns if is_plain else None


def can_sum_in_place(task: Task) -> bool:
    return not task.layout.design.categories and has_plain_rows(task)


def has_plain_rows(task: Task) -> bool:
    """Whether the kernel can read the columns, in which the sample met no row to drop."""
    design = task.layout.design
    if not task.compiled or task.keys is not None:
        return False
    if not isinstance(task.sample.positions, slice):
        return False
    if any(task.batch.labels[name].codes.min() < 0 for name, _ in design.labels):
        return False  # the kernel would not notice that a label is missing
    plain = tuple([node for node in design.variables if isinstance(node, Name)])
    return _find_plain_columns(plain, _unmask(task)[0]) is not None


def _unmask(task: Task) -> tuple[Batch, Mask]:
    """Return the batch for the kernel to read, and `Job.is_chosen` for it."""
    numbers = task.batch.numbers
    design = task.layout.design
    in_floats = task.precision is Precision.FLOAT
    if isinstance(numbers, ChosenNumbers) and in_floats and reads_plain_columns(design):
        return numbers.whole, numbers.is_chosen
    return task.batch, np.empty(0, np.bool_)


def sum_in_place(task: Task) -> Summary | None:
    """Return the batch's summary, or None if some row must be dropped."""
    pilot = None
    if task.piloted and task.precision is Precision.FLOAT and not task.layout.factors:
        centre = task.scaling.centre.T
        pilot = fit_pilot(float_monomials(task.layout, task.scaling, task.sample, centre))
    sums = sum_columns(task, _make_job(task, key=0, pilot=pilot))
    if sums is None:
        return None
    values, stats = sums
    gram = Gram.with_rounding(values[None], rounding.COMPILED[task.precision])
    return task.finish(stats, gram if pilot is None else restore_target(gram, pilot))


def sum_columns(
    task: Task, job: Job, make_columns: Callable[[slice], Any] | None = None
) -> tuple[DoubleDouble, ColumnStats] | None:
    """Run a job on the variables, and after them any columns that are made for each span of rows.

    The rows are not checked beforehand, which would take as long as summing them. A missing value
    or a weight of 0 leaves a sum that is not finite, and then the result is None.
    """
    from kaiki.kernels.buffer import addresses
    from kaiki.kernels.gram import cross_products

    design = task.layout.design
    batch, is_chosen = _unmask(task)
    variable_count = len(design.variables)
    computed = [node for node in design.variables if not isinstance(node, Name)]

    def sum_span(span: slice) -> tuple[DoubleDouble, ColumnStats]:
        size = span.stop - span.start
        numbers = {name: batch.numbers[name][span] for name in design.numbers}
        evaluated = iter(evaluate_variables(computed, numbers, size, compiled=True))
        tracked = [
            numbers[node.name] if isinstance(node, Name) else next(evaluated)
            for node in design.tracked
        ]
        columns = tracked[:variable_count]
        if make_columns is not None:
            columns += list(make_columns(span))
        weights = None if design.weights is None else numbers[design.weights]
        roots, log_weights = _weight_roots(task, weights)
        own_job = job._replace(is_chosen=is_chosen[span])
        values, low, high = cross_products(own_job, addresses(columns), slice(0, size), roots)

        low = low[:variable_count]
        high = high[:variable_count]
        if inner := tracked[variable_count:]:
            low = np.append(low, [column.min() for column in inner])
            high = np.append(high, [column.max() for column in inner])
        totals = None
        if needs_totals(design):
            totals = np.array([[column.sum(dtype=np.float64) for column in tracked]])
        stats = ColumnStats(
            count=np.array([np.count_nonzero(own_job.is_chosen) if len(is_chosen) else size]),
            forgotten=np.zeros(1),
            log_weights=np.array([log_weights]),
            low=low[None],
            high=high[None],
            totals=totals,
            dropped=Counter(),
        )
        return values, stats

    def sum_range(span: slice) -> tuple[DoubleDouble, ColumnStats]:
        if design.weights is None and make_columns is None and not computed:
            return sum_span(span)
        # Those columns and the roots of the weights take memory, so they are made a part at a time.
        first, *rest = split_into_chunks(span, width=len(computed), parts=_CHUNKS_AT_ONCE)
        total = sum_span(first)
        for part in rest:
            if _is_finite(*total):
                total = _add_pairs(total, sum_span(part))
        return total

    least_rows = max(_LEAST_THREAD_PRODUCTS // task.layout.size**2, LEAST_COMPILED_ROWS)
    values, stats = reduce(_add_pairs, map_threads(sum_range, batch.size, least_rows))
    return (values, stats) if _is_finite(values, stats) else None


def _is_finite(values: DoubleDouble, stats: ColumnStats) -> bool:
    """The ranges count too, since a column such as the x of I(x > 0) is in no sum."""
    extremes = stats.low.min() + stats.high.max() if stats.count[0] else 0.0
    return math.isfinite(values.hi.sum() + stats.log_weights[0] + extremes)


def sum_evaluated_rows(task: Task, rows: Rows, key: int) -> DoubleDouble:
    """Return the Gram matrix of the monomials by the same compiled code, for rows of one key."""
    from kaiki.kernels.buffer import addresses
    from kaiki.kernels.gram import cross_products

    # The columns are the rows of one array, so each address follows from the first.
    count = task.scaling.variable_count
    columns = addresses([rows.values[0]]).repeat(count, axis=0)
    columns[:, 0] += rows.values.strides[0] * np.arange(count)
    job = _make_job(task, key=key, pilot=None)
    span = slice(0, rows.values.shape[1])
    roots, _ = _weight_roots(task, rows.weights)
    values, _, _ = cross_products(job, columns, span, roots)
    return values


def _add_pairs(
    first: tuple[DoubleDouble, ColumnStats], second: tuple[DoubleDouble, ColumnStats]
) -> tuple[DoubleDouble, ColumnStats]:
    return add(first[0], second[0]), add(first[1], second[1])


def _make_job(task: Task, *, key: int, pilot: Floats | None) -> Job:
    from kaiki.kernels.gram import Job

    return Job(
        scaling=np.array([task.scaling.centre[key], task.scaling.scale]),
        factors=np.array(task.layout.factors, np.intp).reshape(-1, 2),
        pilot=np.empty(0) if pilot is None else pilot,
        precise=task.precision is Precision.DOUBLE_DOUBLE,
    )


def _weight_roots(task: Task, weights: Floats | None) -> tuple[Floats, float]:
    """Return √w as `cross_products` takes it, and Σ log w."""
    from kaiki.kernels.weights import take_roots

    if weights is None:
        return np.empty((2, 0)), 0.0
    if task.precision is Precision.FLOAT:
        roots = np.empty((1, len(weights)))
        scale = 2.0**-task.scaling.weight_exponent
        return roots, take_roots(np.ascontiguousarray(weights, np.float64), scale, roots[0])
    weights = weights.astype(np.float64, copy=False)
    halves = precise_weight_roots(task.scaling, weights)
    return np.array([halves.hi, halves.lo]), float(np.log(weights).sum())
