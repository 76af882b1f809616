"""Which degrees to try, and the rule that picks one from each fold's held-out errors."""

from collections.abc import Mapping

import numpy as np

from kaiki.formula.design import Design
from kaiki.numerics.arrays import Floats
from kaiki.solve.selection.holdout import NestedDesigns
from kaiki.summary.summary import Summary

# Some of a design's terms may be aliased, but hardly half of them. So one with this many terms for
# each row, and some more, cannot leave a row to spare, and its rank need not be found.
_MOST_TERMS_PER_ROW = 2
_EXTRA_TERMS = 10
# A degree is clearly worse than the best if it is behind by more than this many standard errors.
_STANDARD_ERRORS = 2.0
# A standard error from very few folds is itself unsure. These quantiles of Student's t, by the
# number of folds, leave the same tail as 2 does with ten folds. From five on, 2 is near enough.
_STANDARD_ERRORS_WITH_FEW_FOLDS = {2: 8.3, 3: 3.4, 4: 2.7}
# Few rows or few folds can prove no difference. But normal errors give a mean square of n rows a
# relative standard error of √(2/n), so an excess of 6/√n, about four of those, is too much anyway.
_LARGEST_EXCESS = 6.0
# The paired test misses most terms whose own t is 4. A needless term seldom lowers the held-out sum
# of squares by 10 times the errors' variance, so where one does, this share of the margin will do.
_NOTABLE_GAIN = 10.0
_MARGIN_AFTER_NOTABLE_GAIN = 0.25


def supported_designs(
    designs: Mapping[int, Design],
    total: Summary,
    *,
    training_rows: int,
) -> dict[int, Design]:
    """Return the designs, by degree, up to the last that adds a term and leaves a row to spare."""
    levels = total.layout.levels
    term_limit = _MOST_TERMS_PER_ROW * training_rows + _EXTRA_TERMS
    lowest, *higher = designs
    degrees = [lowest]
    for degree in higher:
        terms = [term for term in designs[degree].features(levels) if term in total.layout.index]
        if len(terms) < term_limit:
            degrees.append(degree)

    # A degree may add nothing because the formula has that power already, so only the end is cut.
    last = 0
    if len(degrees) > 1:
        nested = NestedDesigns(total, [designs[degree] for degree in degrees], levels)
        ranks = nested.ranks(total)
        for position in range(1, len(ranks)):
            if ranks[position - 1] < ranks[position] < training_rows:
                last = position
    return {degree: designs[degree] for degree in degrees[: last + 1]}


def simplest_adequate(squares: Floats, *, rows: int, negligible: float) -> int:
    """Return the position of the first degree that is not clearly worse than the best.

    `squares` is (degrees, folds): the held-out sums of squares S. The best degree b has the least
    total. A degree d is compared with it fold by fold, as in a paired t-test (Dietterich, 1998),
    on the relative differences

        r[k] = (S[d, k] - S[b, k]) / (S[d, k] + S[b, k]).

    Pairing removes the noise that the degrees share. Dividing keeps one fold from drowning the
    others, as it would if it held an outlier or the far end of a skewed column. Totals that differ
    by at most `negligible` are equal but for rounding.
    """
    folds = squares.shape[1]
    totals = squares.sum(axis=1)
    best = totals.argmin()

    both = squares + squares[best]
    differences = (squares - squares[best]) / np.where(both > 0, both, 1.0)
    standard_error = differences.std(axis=1, ddof=1) / np.sqrt(folds)
    margin = _STANDARD_ERRORS_WITH_FEW_FOLDS.get(folds, _STANDARD_ERRORS)
    is_gain_notable = totals > (1 + _NOTABLE_GAIN / rows) * totals[best]
    allowed = np.where(is_gain_notable, _MARGIN_AFTER_NOTABLE_GAIN * margin, margin)

    is_within_chance = differences.mean(axis=1) <= allowed * standard_error
    is_near = totals <= (1 + _LARGEST_EXCESS / np.sqrt(rows)) * totals[best]
    is_equal = totals <= totals[best] + negligible
    return int(np.argmax(is_equal | (is_within_chance & is_near)))
