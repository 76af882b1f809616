"""The kernel for one category of few levels: a column of 1 and 0 for each level, summed as dense.

That takes more products than summing by cell, but they are done many at a time.
"""

from typing import Any

import numpy as np

from kaiki.formula.rows import level_codes
from kaiki.numerics.arrays import Ints
from kaiki.numerics.reals import submatrix
from kaiki.summary import rounding
from kaiki.summary.in_place import has_plain_rows, sum_columns
from kaiki.summary.layout import Layout
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import Gram, Summary
from kaiki.summary.task import Task

_MOST_CELL_FEATURES = 12  # with more, summing by cell is as fast


def can_sum_with_dummies(task: Task) -> bool:
    layout = task.layout
    if task.precision is not Precision.FLOAT or len(layout.blocks) != 2 or len(layout.levels) != 1:
        return False
    return layout.size - len(layout.monomials) <= _MOST_CELL_FEATURES and has_plain_rows(task)


def sum_with_dummies(task: Task) -> Summary | None:
    """Return the batch's summary, or None if some row must be dropped."""
    from kaiki.kernels.gram import Job

    design = task.layout.design
    codes = task.batch.labels[design.categories[0].name].codes
    (level_of_code,) = level_codes(design, task.layout.levels, task.batch)
    level_count = len(task.layout.levels[0])
    code_of_level = np.argsort(level_of_code)[-level_count:].astype(codes.dtype)

    factors, features = _plan_products(task.layout)
    centres = np.append(task.scaling.centre[0], np.zeros(level_count))
    scales = np.append(task.scaling.scale, np.ones(level_count))
    job = Job(np.array([centres, scales]), factors, pilot=np.empty(0), precise=False)

    def make_dummies(span: slice) -> Any:
        return (codes[span] == code_of_level[:, None]).view(np.uint8)

    sums = sum_columns(task, job, make_dummies)
    if sums is None:
        return None
    values, stats = sums
    gram = Gram.with_rounding(submatrix(values[None], features), rounding.COMPILED[Precision.FLOAT])
    return task.finish(stats, gram)


def _plan_products(layout: Layout) -> tuple[Ints, Ints]:
    """Return the kernel's `factors`, and which of its columns each of the layout's features is.

    Its columns are 1, the variables, the dummies, the higher monomials, and then their products.
    """
    _, block = layout.blocks
    first_dummy = 1 + len(layout.design.variables)
    first_product = first_dummy + block.cell_count
    dummies = range(first_dummy, first_product)
    features = [*range(first_dummy), *range(first_product, first_product + len(layout.factors))]
    factors = [(features[first], features[second]) for first, second in layout.factors]
    for monomial in block.monomials:
        for dummy in dummies:
            if monomial == 0:
                features.append(dummy)
            else:
                features.append(first_product + len(factors))
                factors.append((features[monomial], dummy))
    return np.array(factors, np.intp).reshape(-1, 2), np.array(features)
