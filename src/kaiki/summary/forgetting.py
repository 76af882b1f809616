"""Discounting the rows of a summary, so that later rows count for more."""

from dataclasses import replace

import numpy as np

from kaiki.formula.design import Feature
from kaiki.numerics.arrays import diagonal
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.rearrange import trim
from kaiki.summary.summary import Gram, Summary

_FADED = 1e-40  # a cell with this share of the weight is lost in the rounding of every other sum


@np.errstate(under="ignore")
def forget_rows(summary: Summary, factor: float) -> Summary:
    """Return the summary in which each row counts as `factor` of a row, between 0 and 1.

    The sums are those of weights multiplied by the factor. The count of rows is discounted with
    them, or sigma would fall towards 0 over many updates (West and Harrison, 1997, section 10.8).
    """
    if factor == 1:
        return summary
    summary = _drop_faded_cells(summary)
    values, error = summary.gram
    gram = Gram(values * DoubleDouble.of(np.array(factor)), error * factor).add_rounding()
    totals = summary.stats.totals
    stats = replace(
        summary.stats,
        forgotten=summary.stats.count - factor * summary.stats.effective_count,
        log_weights=factor * summary.stats.log_weights,
        totals=None if totals is None else factor * totals,
    )
    return replace(summary, stats=stats, stored_gram=gram)


def _drop_faded_cells(summary: Summary) -> Summary:
    """Remove the levels that stopped occurring long ago, before their sums underflow."""
    index = summary.layout.index
    values, error = summary.gram
    indicators = [index[Feature((), feature.cell)] for feature in index]
    cell_weights = diagonal(values.hi)[:, indicators]
    has_faded = (cell_weights > 0) & (cell_weights < _FADED * summary.gram.total_weight[:, None])
    if not has_faded.any():
        return summary
    stays = np.where(has_faded[:, :, None] | has_faded[:, None, :], 0.0, 1.0)
    return trim(replace(summary, stored_gram=Gram(values.scaled(stays), error * stays)))
