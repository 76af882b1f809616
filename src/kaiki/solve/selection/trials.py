"""From the folds' sums of squares to the mean squared errors that users see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.selection.fold_errors import FoldErrors
from kaiki.solve.selection.splits import Split
from kaiki.solve.selection.validation import Trials
from kaiki.summary.summary import Summary


@dataclass(frozen=True, kw_only=True)
class FoldSizes:
    """What turns the folds' sums, which are in scaled units, into means in the user's units."""

    rows: Ints  # (folds,)
    weights: Floats  # (folds,), each fold's Σw
    table_weight: float  # which is more than the folds' where some rows are never held out
    unit: float  # of the squared target

    @staticmethod
    def of(table: Summary, splits: Sequence[Split]) -> FoldSizes:
        return FoldSizes(
            rows=np.array([split.held_out.stats.count[0] for split in splits]),
            weights=np.array([split.held_out.gram.total_weight[0] for split in splits]),
            table_weight=float(table.gram.total_weight[0]),
            unit=table.scaling.scale[-1] ** -2,
        )

    def mean_by_fold(self, squares: Floats) -> Floats:
        return squares / self.weights * self.unit

    def mean(self, total: Floats) -> Floats:
        return total / float(self.weights.sum()) * self.unit


def trials_by_strength(errors: FoldErrors, sizes: FoldSizes) -> Trials:
    """Return an entry for each setting of one degree."""
    return Trials(
        degree=np.full(len(errors.ridge), errors.degree),
        ridge=errors.ridge,
        lasso=errors.lasso,
        training_mse=errors.training / sizes.table_weight * sizes.unit,
        held_out_mse=sizes.mean(errors.held_out.sum(axis=0)),
        standard_error=sizes.mean(_standard_error_of_total(errors.held_out, sizes.rows)),
        coef=errors.coef,
    )


def trials_by_degree(errors: Sequence[FoldErrors], sizes: FoldSizes) -> Trials:
    """Return an entry for each degree, at its best setting."""
    paths = [(trials_by_strength(each, sizes), each.best) for each in errors]
    return Trials(
        degree=np.array([each.degree for each in errors]),
        ridge=np.array([path.ridge[best] for path, best in paths]),
        lasso=np.array([path.lasso[best] for path, best in paths]),
        training_mse=np.array([path.training_mse[best] for path, best in paths]),
        held_out_mse=np.array([path.held_out_mse[best] for path, best in paths]),
        standard_error=np.array([path.standard_error[best] for path, best in paths]),
    )


def _standard_error_of_total(squares: Floats, rows: Ints) -> Floats:
    """Return the standard error of each column's total S. `squares` is (folds, settings).

    Under precision weights every row's w·e² has the same mean, whatever its weight. So fold k is
    expected to hold the share n[k]/n of S. With K folds as clusters (Cochran, 1977, chapter 9A),

        variance of S = K/(K - 1) · Σ (S[k] - S·n[k]/n)².
    """
    folds = len(rows)
    expected = np.outer(rows / rows.sum(), squares.sum(axis=0))
    length = np.hypot.reduce(squares - expected, axis=0)  # squaring could overflow
    standard_error: Floats = length * (folds / (folds - 1)) ** 0.5
    return standard_error
