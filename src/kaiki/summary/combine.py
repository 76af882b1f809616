"""Adding summaries. Threads, batches, files, updates, merges and clusters all use this addition.

Gram matrices add once they have the same features, keys and scaling. So each part is first
rearranged to the levels and keys of all the parts, and rescaled to a centre that suits them all.
"""

from dataclasses import replace

import numpy as np

from kaiki.numerics import double_double
from kaiki.numerics.arrays import Floats, all_of
from kaiki.summary.rearrange import rearrange
from kaiki.summary.rescale import recentre, rescale
from kaiki.summary.scaling import Scaling, choose_centre
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Gram, Moments, Summary

_ADDITION_ROUNDING = double_double.ROUNDING / 4


@np.errstate(all="ignore")
def add_summaries(first: Summary, second: Summary) -> Summary:
    """Return the summary of both sets of rows. Rows with the same key are pooled."""
    layout = first.layout.union(second.layout)
    keys = tuple(dict.fromkeys(first.keys + second.keys))
    layout.require_room(len(keys))
    first = rearrange(first, layout, keys)
    second = rearrange(second, layout, keys)

    stats = first.stats + second.stats
    if first.scaling is second.scaling:
        total = _add_alike(first, second, stats)
        mean, std = total.moments
        if all_of(np.abs(total.scaling.centre - mean) <= std / 2):
            return total
    scaling = _common_scaling(first, second, stats)
    return _add_alike(rescale(first, scaling), rescale(second, scaling), stats)


def _add_alike(first: Summary, second: Summary, stats: ColumnStats) -> Summary:
    """Add summaries that have the same features, keys and scaling."""
    a = first.pooled_gram
    b = second.pooled_gram
    gram = Gram(a.values + b.values, a.error + b.error).add_rounding(_ADDITION_ROUNDING)
    level_sums = None
    if first.level_sums is not None and second.level_sums is not None:
        level_sums = first.level_sums.add(second.level_sums, first.layout)
    return replace(first, stats=stats, stored_gram=gram, level_sums=level_sums)


def add_optional(first: Summary | None, second: Summary | None) -> Summary | None:
    """Add two summaries, where None stands for no rows."""
    if first is None or second is None:
        return first or second
    return add_summaries(first, second)


@np.errstate(all="ignore")
def pool_keys(summary: Summary) -> Summary:
    """Return the summary of all the keys' rows together."""
    if summary.keys == WHOLE_TABLE:
        return summary
    totals = summary.stats.totals
    stats = ColumnStats(
        count=summary.stats.count.sum(keepdims=True),
        forgotten=summary.stats.forgotten.sum(keepdims=True),
        log_weights=summary.stats.log_weights.sum(keepdims=True),
        low=summary.stats.low.min(axis=0, keepdims=True),
        high=summary.stats.high.max(axis=0, keepdims=True),
        totals=None if totals is None else totals.sum(axis=0, keepdims=True),
        dropped=summary.stats.dropped,
    )
    centres = summary.scaling.centre
    if (centres != centres[0]).any():
        weights = summary.gram.total_weight[:, None]
        summary = recentre(summary, _pool_centre(weights, summary.moments, stats, centres[:1]))

    values, error = summary.gram
    gram = Gram(values.sum(axis=0)[None], error.sum(axis=0, keepdims=True)).add_rounding()
    return Summary(
        layout=summary.layout,
        keys=WHOLE_TABLE,
        scaling=replace(summary.scaling, centre=summary.scaling.centre[:1]),
        stats=stats,
        stored_gram=gram,
    )


def _common_scaling(first: Summary, second: Summary, stats: ColumnStats) -> Scaling:
    """Return a scaling for the rows of both, which keeps the first's centres where they suit."""
    parts = (first, second)
    exponents = [part.scaling.weight_exponent for part in parts if part.stats.count.any()]
    weight_exponent = max(exponents, default=0)
    weights = [
        np.ldexp(
            part.pooled_gram.total_weight, 2 * (part.scaling.weight_exponent - weight_exponent)
        )
        for part in parts
    ]
    moments = Moments(
        mean=np.array([part.moments.mean for part in parts]),
        std=np.array([part.moments.std for part in parts]),
    )
    centre = _pool_centre(np.array(weights)[..., None], moments, stats, first.scaling.centre)
    count = first.scaling.variable_count
    return Scaling.covering(
        stats.low[:, :count], stats.high[:, :count], centre=centre, weight_exponent=weight_exponent
    )


def _pool_centre(weights: Floats, parts: Moments, stats: ColumnStats, preferred: Floats) -> Floats:
    """Return a centre for some parts together. They run along the first axis.

    `stats` and `preferred` are for the whole, and have the shape of the result.
    """
    count = preferred.shape[-1]
    low = stats.low[:, :count]
    high = stats.high[:, :count]
    shares = np.nan_to_num(weights / weights.sum(axis=0))
    mean = np.where(low == high, low, (shares * parts.mean).sum(axis=0))
    deviation = (shares * (parts.std + np.abs(parts.mean - mean))).sum(axis=0)
    return choose_centre(mean, np.where(low < high, deviation, 0), preferred)
