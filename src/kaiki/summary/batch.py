"""The summary of one batch of rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.data.chosen import ChosenNumbers
from kaiki.errors import PrecisionError
from kaiki.formula.design import Design
from kaiki.formula.matrix import as_matrix_design
from kaiki.formula.rows import Rows, observations
from kaiki.numerics.arrays import all_of, any_of, diagonal
from kaiki.numerics.compiling import worth_compiling
from kaiki.summary.chunked import sum_in_chunks
from kaiki.summary.dummies import can_sum_with_dummies, sum_with_dummies
from kaiki.summary.in_place import can_sum_in_place, sum_in_place
from kaiki.summary.layout import Layout
from kaiki.summary.rearrange import trim
from kaiki.summary.rounding import Precision
from kaiki.summary.scaling import Scaling, choose_centre, guess_scaling
from kaiki.summary.summary import Summary
from kaiki.summary.task import Task

_SAMPLE_ROWS = 256
_SAMPLE_ROWS_PER_VARIABLE = 3  # so that a pilot can be fitted to the sample
_FEW_CELLS = 2**14  # a batch with no more is its own sample, which spares a second look at it
_SMALL_ADDITION = 1 / 8  # of the earlier rows' weight
# NumPy broadcasts over rows shorter than its buffer by copying, which takes twice as long.
_BUFFER_FLOATS = 512
_FAR_CENTRE = 4  # in ranges: a centre farther than this from a key's rows costs them digits
_NEAR_EXPONENTS = 2  # the ranges of two samples of the same rows may differ by so many doublings
_MOST_SCALE_ERROR = 200  # in powers of two: a feature scaled worse than this may soon overflow


@np.errstate(all="ignore")
def summarise_batch(
    batch: Batch,
    layout: Layout,
    precision: Precision,
    *,
    keys: Labels | None = None,
    earlier: Summary | None = None,
    may_compile: bool = False,
    must_compile: bool = False,
    piloted: bool = True,
) -> Summary:
    """Return the summary of a batch, with an entry for each of the `keys` that label its rows.

    `layout` must have the batch's levels. The scaling of an `earlier` summary is kept as far as it
    suits, which makes it cheap to add the two.
    """
    np.setbufsize(_BUFFER_FLOATS)  # until the end of `errstate`
    key_count = 1 if keys is None else len(keys.names)
    layout.require_room(key_count)
    design = layout.design
    if batch.matrix is not None:
        design = as_matrix_design(design, batch.matrix.shape[1])
        earlier = None

    step = _sample_step(design, batch, piloted=piloted)
    sample = _take_sample(design, batch, step)
    scaling_is_a_guess = keys is not None or step > 1
    if earlier is not None and not scaling_is_a_guess and _is_small_addition(sample, earlier):
        scaling = earlier.scaling
    else:
        centre = None if earlier is None else earlier.scaling.centre[0]
        scaling = guess_scaling(
            sample, len(design.variables), key_count=key_count, preferred=centre
        )
        if earlier is not None and scaling_is_a_guess and _is_near(scaling, earlier.scaling):
            scaling = earlier.scaling
    is_worth_compiling = may_compile and worth_compiling(batch.size, len(layout.monomials))
    task = Task(
        batch=batch,
        keys=keys,
        layout=layout,
        scaling=scaling,
        precision=precision,
        compiled=must_compile or is_worth_compiling,
        piloted=piloted,
        sample=sample,
    )
    kernel = choose_kernel(task)
    summary = kernel(task)

    if scaling_is_a_guess and batch.matrix is None:
        better = _correct_scaling(summary)
        if better is not None:
            summary = kernel(replace(task, scaling=better))
    require_finite(summary)
    return trim(summary)


def choose_kernel(task: Task) -> Callable[[Task], Summary]:
    """Return the fastest way to sum a batch. Many groups have a fifth: see `by_key`."""
    if task.batch.matrix is not None:
        from kaiki.summary.sparse import sum_sparse

        return sum_sparse
    if can_sum_in_place(task):
        return _sum_in_place_unless_gaps
    if can_sum_with_dummies(task):
        return _sum_with_dummies_unless_gaps
    return sum_in_chunks


def sample_rows(design: Design, batch: Batch) -> Rows:
    """Return a few hundred observations, evenly spaced through a batch."""
    return _take_sample(design, batch, _sample_step(design, batch, piloted=False))


def _take_sample(design: Design, batch: Batch, step: int) -> Rows:
    if step > 1 and isinstance(batch.numbers, ChosenNumbers):  # which spares copying them all
        return observations(design, batch.numbers.sample(step), slice(None), strict=False)
    return observations(design, batch, slice(0, batch.size, step), strict=False)


def require_finite(summary: Summary) -> None:
    if not all_of(np.isfinite(diagonal(summary.gram.values.hi))):  # which bounds the other entries
        raise PrecisionError(
            "The values or weights span too wide a range for float64. Rescale the largest of them."
        )


def _sum_in_place_unless_gaps(task: Task) -> Summary:
    return sum_in_place(task) or sum_in_chunks(task)


def _sum_with_dummies_unless_gaps(task: Task) -> Summary:
    return sum_with_dummies(task) or sum_in_chunks(task)


def _sample_step(design: Design, batch: Batch, *, piloted: bool) -> int:
    if batch.size * len(design.variables) <= _FEW_CELLS:
        return 1
    for_pilot = _SAMPLE_ROWS_PER_VARIABLE * len(design.variables) if piloted else 0
    return max(1, batch.size // max(_SAMPLE_ROWS, for_pilot))


def _is_small_addition(rows: Rows, earlier: Summary) -> bool:
    """Whether some rows lie within a summary's scale, and weigh too little to move its mean far.

    Summing them in its scaling then costs no digits.
    """
    scaling = earlier.scaling
    count = scaling.variable_count
    if len(earlier.keys) > 1 or not all_of((earlier.stats.low < earlier.stats.high)[:, :count]):
        return False
    weight = rows.values.shape[1] if rows.weights is None else rows.weights.sum()
    scaled_weight = np.ldexp(float(weight), -2 * scaling.weight_exponent)
    if scaled_weight > _SMALL_ADDITION * earlier.pooled_gram.total_weight[0]:
        return False
    return all_of(np.abs(rows.values[:count].T - scaling.centre) * scaling.scale < 1)


def _is_near(guess: Scaling, earlier: Scaling) -> bool:
    """Whether two scalings differ only by small powers of two, which round nothing."""
    if not np.array_equal(guess.centre, earlier.centre):
        return False
    if abs(guess.weight_exponent - earlier.weight_exponent) > _NEAR_EXPONENTS:
        return False
    return all_of(np.abs(guess.exponent - earlier.exponent) <= _NEAR_EXPONENTS)


def _correct_scaling(summary: Summary) -> Scaling | None:
    """Return a better scaling if the sample misled, now that the true ranges are known."""
    scaling = summary.scaling
    low = summary.stats.low[:, : scaling.variable_count]
    high = summary.stats.high[:, : scaling.variable_count]

    centre = scaling.centre
    distance = np.maximum(high - centre, centre - low)
    is_far = (low <= high) & (distance > _FAR_CENTRE * (high - low))
    if any_of(is_far):
        midrange = choose_centre(low / 2 + high / 2, deviation=high / 4 - low / 4)
        centre = np.where(is_far, np.where(low == high, low, midrange), centre)
    better = Scaling.covering(low, high, centre=centre, weight_exponent=scaling.weight_exponent)

    highest_degree = summary.layout.highest_degree
    scale_error = np.abs(better.exponent - scaling.exponent).max() * highest_degree
    return better if any_of(is_far) or scale_error > _MOST_SCALE_ERROR else None
