"""The training rows and the held-out rows of each fold, from one summary for each fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kaiki.formula.design import Design
from kaiki.numerics.arrays import Mask, diagonal
from kaiki.summary.combine import add_summaries, pool_keys
from kaiki.summary.rescale import recentre, rescale
from kaiki.summary.summary import Gram, Summary

# The table's sums less a fold's serve as training sums if this share of each sum of squares is
# left. The subtraction then costs two digits at most.
_LEAST_SHARE_LEFT = 0.01
# A term that is 2^450 times larger in one fold than in all others has squares 2^900 times larger.
# The other folds' squares then underflow, and that fold's error is near the largest float.
_WIDEST_EXPONENT_GAP = 450


@dataclass(frozen=True, kw_only=True)
class Split:
    """Summaries of the rows to fit and the rows to predict, with the same centres and scales."""

    training: Summary
    held_out: Summary
    # The summary that those centres, scales and rounding bounds come from: the whole table's, or
    # `training` itself.
    reference: Summary

    def overflows(self, design: Design, total: Summary) -> bool:
        """Whether a held-out term is so far beyond the training rows that its error overflows."""
        if self.reference is total:
            return False
        features = design.features(total.layout.levels)
        gaps = total.scaling.feature_exponents(features) - self.reference.scaling.feature_exponents(
            features
        )
        return bool((gaps > _WIDEST_EXPONENT_GAP).any())


def split_folds(by_fold: Summary, total: Summary) -> Iterator[Split]:
    """Yield a split for each fold that has rows. `total` is the sum of `by_fold`.

    The training sums are usually the table's less the fold's. Where a fold holds a wild value or
    weight, that difference would cancel to nothing, so the other folds are added up instead.
    """
    centres = total.scaling.centre.repeat(len(by_fold.keys), axis=0)
    folds = rescale(by_fold, replace(total.scaling, centre=centres))
    has_feature = diagonal(folds.gram.values.hi) > 0  # (folds, features)
    folds_with_feature = has_feature.sum(axis=0)

    for fold in np.flatnonzero(folds.stats.count).tolist():
        own = slice(fold, fold + 1)
        held_out = replace(
            total,
            stats=replace(total.stats, count=folds.stats.count[own]),
            stored_gram=Gram(folds.gram.values[own], folds.gram.error[own]),
        )
        in_training = folds_with_feature > has_feature[fold]
        training = _subtract(total, held_out, in_training)
        if _has_cancelled(training, total, in_training):
            yield _add_other_folds(by_fold, fold, total)
        else:
            yield Split(training=training, held_out=held_out, reference=total)


def split_forwards(by_block: Summary, total: Summary) -> Iterator[Split]:
    """Yield a split for each block but the first, with all the earlier blocks as training rows.

    The keys are those of `TimeBlocks`, so the last takes no part.
    """
    blocks = [by_block.select(np.array([key])) for key in range(len(by_block.keys) - 1)]
    earlier = pool_keys(blocks[0])
    for block in blocks[1:]:
        yield _split_in_own_scaling(earlier, block, total)
        earlier = add_summaries(earlier, pool_keys(block))


def _subtract(total: Summary, held_out: Summary, in_training: Mask) -> Summary:
    values = total.gram.values - held_out.gram.values
    if not in_training.all():
        # A level that only the held-out rows have must come out as exactly 0.
        values = values.scaled(np.outer(in_training, in_training).astype(np.float64))
    return replace(
        total,
        stats=replace(total.stats, count=total.stats.count - held_out.stats.count),
        stored_gram=Gram(values, total.gram.error),
    )


def _has_cancelled(training: Summary, total: Summary, in_training: Mask) -> bool:
    """Whether the fold held nearly all of a feature's sum of squares, or a variable's variance."""
    squares_left = diagonal(training.gram.values.hi)[0, in_training]
    squares = diagonal(total.gram.values.hi)[0, in_training]
    if (squares_left < _LEAST_SHARE_LEFT * squares).any():
        return True
    _, deviation_left = training.moments
    _, deviation = total.moments
    return bool((deviation_left < _LEAST_SHARE_LEFT**0.5 * deviation).any())


def _add_other_folds(by_fold: Summary, fold: int, total: Summary) -> Split:
    filled = np.flatnonzero(by_fold.stats.count)
    others = pool_keys(by_fold.select(filled[filled != fold]))
    return _split_in_own_scaling(others, by_fold.select(np.array([fold])), total)


def _split_in_own_scaling(others: Summary, fold: Summary, total: Summary) -> Split:
    """Split with centres and scales that suit the training rows, `others`, alone."""
    others = recentre(others, others.scaling.centre)

    # A variable that is constant in the training rows has no scale of its own.
    variables = len(total.scaling.exponent)
    varies = others.stats.low[0, :variables] < others.stats.high[0, :variables]
    exponent = np.where(varies, others.scaling.exponent, total.scaling.exponent)
    exponent[-1] = total.scaling.exponent[-1]  # so that all folds' errors are in the same units
    scaling = replace(others.scaling, exponent=exponent)

    training = rescale(others, scaling)
    held_out = rescale(fold, scaling)
    return Split(training=training, held_out=held_out, reference=training)
