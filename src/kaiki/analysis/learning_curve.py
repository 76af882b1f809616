"""Training and held-out error against the number of rows, from one pass in flat memory.

The rows are put in a random order, and cut into bands at a few sizes. Each band has a summary, and
the first bands add up to the summary of the first rows. So every size is solved without the rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch, Labels, Progress, Source
from kaiki.errors import DataError, UsageError
from kaiki.formula.rows import observations
from kaiki.model.fit import Fit
from kaiki.model.held_out import read_held_out
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.selection.fold_errors import least_squares_errors, penalised_errors
from kaiki.solve.selection.held_out import split_off, summarise_held_out
from kaiki.solve.selection.trials import FoldSizes
from kaiki.summary.batch import summarise_batch
from kaiki.summary.combine import add_optional, pool_keys
from kaiki.summary.layout import find_layout
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import Summary

_HELD_OUT_SHARE = 0.2  # of the rows, where there is no held-out table
_LEAST_ROWS = 3
_MOST_SIZES = 14
_GRAM_ENTRIES = 8_000_000  # in all the bands of one order, which limits a wide model's sizes
_LEAST_SIZES = 3
# Few rows give a noisy curve, so it is averaged over several orders: as many as cost about as much
# as summing this many numbers.
_MOST_ORDERS = 10
_CHEAP_ENTRIES = 200_000
_SAME_TARGET = 1e-6  # of its standard deviation: how nearly the rows' mean must match the model's


@dataclass(frozen=True, kw_only=True)
class LearningCurve:
    """Each array has an entry for each size. The errors are Σw·e²/Σw, without any penalty."""

    rows: Ints
    training_mse: Floats
    held_out_mse: Floats
    held_out_rows: int
    has_own_table: bool  # whether the held-out rows are a table of their own
    orders: int  # how many random orders were averaged


def find_learning_curve(
    fit: Fit, source: Source, held_out: Source | None, progress: Progress | None
) -> LearningCurve:
    """Refit the model's terms, degree and penalty on more and more of its rows, in `source`."""
    fit.summary.require_gram("Learning curves")
    if fit.design.absorbed:
        raise UsageError(
            "Learning curves cannot be drawn with absorbed effects. Write those categories before "
            "the |."
        )
    total = fit.summary.row_count
    if total < _LEAST_ROWS:
        raise UsageError(f"Learning curves need at least {_LEAST_ROWS} rows.")
    set_aside = 0 if held_out is not None else max(1, round(_HELD_OUT_SHARE * total))
    sizes = _choose_sizes(fit, total - set_aside)
    band_rows = np.append(np.diff(sizes, prepend=0), set_aside)
    width = fit.summary.layout.size
    order_count = np.clip(_CHEAP_ENTRIES // (width * max(total, width)), 1, _MOST_ORDERS)
    orders = [_Order(band_rows, seed) for seed in range(order_count)]

    for batch in source.batches(fit.design.columns, fitting=True):
        for order in orders:
            order.add(fit, batch)
        if progress is not None:
            progress(batch.progress)
    summaries = [order.finish(fit) for order in orders]

    table = None
    if held_out is not None:
        batches = read_held_out(fit.design, held_out)
        table = summarise_held_out(fit.summary.layout, batches, part_count=1)
    errors = np.mean([_measure_sizes(fit, bands, table) for bands in summaries], axis=0)
    return LearningCurve(
        rows=sizes,
        training_mse=errors[:, 0],
        held_out_mse=errors[:, 1],
        held_out_rows=set_aside if table is None else table.row_count,
        has_own_table=table is not None,
        orders=len(orders),
    )


def _choose_sizes(fit: Fit, most: int) -> Ints:
    """Return every size of a tiny table, and otherwise sizes in equal ratios.

    Those begin at twice the number of terms, since a fit with no rows to spare is wildly wrong.
    """
    count = np.clip(_GRAM_ENTRIES // fit.summary.layout.size**2, _LEAST_SIZES, _MOST_SIZES)
    if most <= count:
        return np.arange(1, most + 1)
    first = max(1, min(2 * len(fit.results.terms), most // 4))
    return np.unique(np.geomspace(first, most, count).round().astype(np.intp))


class _Order:
    """Assigns rows to bands of given sizes as they come. Every assignment is equally likely."""

    def __init__(self, band_rows: Ints, seed: int) -> None:
        self._room = band_rows.copy()  # how many more rows each band takes
        self._random = np.random.default_rng(seed)
        self._summary: Summary | None = None

    def add(self, fit: Fit, batch: Batch) -> None:
        rows = observations(fit.design, batch, slice(0, batch.size))
        count = rows.values.shape[1]
        if count > self._room.sum():
            raise _other_rows_error()
        if not count:
            return
        counts = self._random.multivariate_hypergeometric(self._room, count)
        self._room -= counts
        bands = np.zeros(batch.size, np.intp)  # a dropped row counts in no band
        bands[rows.positions] = self._random.permutation(np.arange(len(counts)).repeat(counts))

        keys = Labels(bands, [str(band) for band in range(len(counts))])
        layout = find_layout(fit.design, batch)
        part = summarise_batch(batch, layout, Precision.DOUBLE_DOUBLE, keys=keys, may_compile=True)
        self._summary = add_optional(self._summary, part)

    def finish(self, fit: Fit) -> Summary:
        """Return the summary, with a key for each band. The last band is the rows set aside."""
        if self._summary is None or self._room.any():
            raise _other_rows_error()
        mean, spread = fit.summary.moments
        gap = abs(pool_keys(self._summary).moments.mean[0, -1] - mean[0, -1])
        if gap > _SAME_TARGET * (spread[0, -1] or abs(mean[0, -1])):
            raise _other_rows_error()
        return self._summary


def _other_rows_error() -> DataError:
    return DataError(
        "These are not the rows that the model was fitted on. Give those, and give a held-out "
        "table with validate=."
    )


def _measure_sizes(fit: Fit, bands: Summary, table: Summary | None) -> list[tuple[float, float]]:
    """Return the training and the held-out error of each size."""
    last = len(bands.keys) - 1
    held_out = bands.select(np.array([last])) if table is None else table
    errors = []
    for band in range(last):
        training = pool_keys(bands.select(np.arange(band + 1)))
        errors.append(_measure(fit, training, held_out))
    return errors


def _measure(fit: Fit, training: Summary, held_out: Summary) -> tuple[float, float]:
    """As in cross-validation, a term that the training rows do not determine counts as 0."""
    splits = split_off(training, held_out)
    design = fit.design
    if fit.penalty.applies:
        strengths = fit.penalty._asdict()
        errors = penalised_errors(design, training, splits, degree=fit.degree, **strengths)
    else:
        (errors,) = least_squares_errors({fit.degree: design}, training, splits)
    sizes = FoldSizes.of(training, splits)
    training_mse = errors.training[0] / training.gram.total_weight[0] * sizes.unit
    return float(training_mse), float(sizes.mean(errors.held_out[0])[0])
