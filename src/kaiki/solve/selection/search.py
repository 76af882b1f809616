"""Cross-validation, and choosing the degree and the penalties by it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.errors import DataError
from kaiki.formula.design import Design
from kaiki.formula.rows import observed_batch
from kaiki.solve.least_squares import ReadRows
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection.degree import simplest_adequate, supported_designs
from kaiki.solve.selection.fold_errors import (
    FoldErrors,
    Strength,
    least_squares_errors,
    penalised_errors,
)
from kaiki.solve.selection.held_out import split_off, summarise_held_out
from kaiki.solve.selection.schemes import Scheme
from kaiki.solve.selection.splits import Split, split_folds, split_forwards
from kaiki.solve.selection.trials import FoldSizes, trials_by_degree, trials_by_strength
from kaiki.solve.selection.validation import Validation
from kaiki.summary.batch import summarise_batch
from kaiki.summary.folds import Folds, RandomFolds, TimeBlocks
from kaiki.summary.layout import find_layout
from kaiki.summary.rounding import Precision
from kaiki.summary.summary import Summary

# Up to both of these, leaving out one row at a time is cheap, and no row can be spared.
_FEW_ROWS = 50
_FEW_FEATURES = 100
_HELD_OUT_PARTS = 10  # of a held-out table, whose differences give a standard error
# Residuals below this share of the target's standard deviation are rounding error.
_ROUNDING_SHARE = 1e-13


@dataclass(frozen=True, kw_only=True)
class Search:
    """What to try."""

    designs: Mapping[int, Design]  # by degree, in rising order
    ridge: Strength
    lasso: Strength
    standardize: bool
    scheme: Scheme | None  # of the cross-validation, if there is one
    read_held_out: ReadRows | None = None  # a table that takes the place of folds

    @staticmethod
    def fixed(design: Design, degree: int, penalty: Penalty) -> Search:
        """Return the search that leaves nothing to choose."""
        return Search(designs={degree: design}, scheme=None, **penalty._asdict())

    @property
    def fixed_choice(self) -> Choice:
        """Only where nothing is "auto"."""
        return Choice(degree=min(self.designs), penalty=self.penalty, validation=None)

    @property
    def widest(self) -> Design:
        return self.designs[max(self.designs)]

    @property
    def penalty(self) -> Penalty:
        """Only where neither strength is "auto"."""
        ridge = float(self.ridge)
        lasso = float(self.lasso)
        return Penalty(ridge=ridge, lasso=lasso, standardize=self.standardize)

    @property
    def chosen(self) -> tuple[str, ...]:
        """The names of the settings that are left to cross-validation."""
        is_open = {
            "degree": len(self.designs) > 1,
            "ridge": self.ridge == "auto",
            "lasso": self.lasso == "auto",
        }
        return tuple(name for name in is_open if is_open[name])


class Choice(NamedTuple):
    degree: int
    penalty: Penalty
    validation: Validation | None


@np.errstate(all="ignore")
def choose(
    search: Search,
    folds: Folds | None,
    by_fold: Summary,
    total: Summary,
    read_rows: ReadRows | None,
) -> Choice:
    """Give each degree its best strengths, and take the lowest that is about as good as any.

    `total` is the sum of `by_fold`. Given the rows, a tiny table leaves out one row at a time
    in place of random folds.
    """
    if search.read_held_out is not None:
        parts = summarise_held_out(total.layout, search.read_held_out(), part_count=_HELD_OUT_PARTS)
        splits = split_off(total, parts)
        if len(splits) < 2:
            raise DataError('Choosing an "auto" setting needs at least 2 held-out rows.')
        describe = partial(Validation, scheme="table", folds=1, leave_one_out=False, seed=0)
        return _choose_on_splits(search, total, splits, describe)
    if search.scheme is None or folds is None:
        return search.fixed_choice
    leave_one_out = False
    if read_rows is not None and isinstance(folds, RandomFolds) and _has_few_rows(total, folds):
        by_fold = _summarise_each_row(total.design, read_rows())
        leave_one_out = True
    if np.count_nonzero(by_fold.stats.count) < 2:
        raise DataError("Cross-validation needs at least 2 rows, in different folds.")

    split = split_forwards if isinstance(folds, TimeBlocks) else split_folds
    splits = list(split(by_fold, total))
    is_random = isinstance(folds, RandomFolds)  # which may stand in for the scheme that was planned
    describe = partial(
        Validation,
        scheme="random" if is_random else search.scheme.name,
        by=None if isinstance(folds, RandomFolds) else folds.column,
        starts=folds.starts if isinstance(folds, TimeBlocks) else None,
        folds=search.scheme.count if is_random and not leave_one_out else len(splits),
        leave_one_out=leave_one_out,
        seed=search.scheme.seed,
    )
    return _choose_on_splits(search, total, splits, describe)


def _choose_on_splits(
    search: Search, total: Summary, splits: Sequence[Split], describe: Callable[..., Validation]
) -> Choice:
    """`describe` makes the record from the errors. It knows how the splits were made."""
    sizes = FoldSizes.of(total, splits)
    errors = _cross_validate(search, total, splits)
    # The choice is made in scaled units, because the errors could overflow in the user's.
    squares = np.array([each.held_out[:, each.best] for each in errors])
    rows = int(sizes.rows.sum())
    chosen = simplest_adequate(squares, rows=rows, negligible=_rounding_squares(total, sizes))

    by_degree = trials_by_degree(errors, sizes)
    has_path = "auto" in (search.ridge, search.lasso)
    validation = describe(
        training_mse=float(by_degree.training_mse[chosen]),
        held_out_mse=float(by_degree.held_out_mse[chosen]),
        standard_error=float(by_degree.standard_error[chosen]),
        fold_mse=sizes.mean_by_fold(squares[chosen]),
        by_degree=by_degree if "degree" in search.chosen else None,
        path=trials_by_strength(errors[chosen], sizes) if has_path else None,
    )
    penalty = Penalty(
        ridge=float(by_degree.ridge[chosen]),
        lasso=float(by_degree.lasso[chosen]),
        standardize=search.standardize,
    )
    return Choice(degree=errors[chosen].degree, penalty=penalty, validation=validation)


def _has_few_rows(total: Summary, folds: RandomFolds) -> bool:
    rows = int(total.stats.count[0])
    is_small = rows <= _FEW_ROWS and len(total.layout.index) <= _FEW_FEATURES
    return is_small or rows <= folds.count


def _summarise_each_row(design: Design, batches: Iterable[Batch]) -> Summary:
    observed = [observed_batch(design, [batch]) for batch in batches]
    batch = observed_batch(design, observed)
    keys = Labels(np.arange(batch.size), [str(row) for row in range(batch.size)])
    return summarise_batch(batch, find_layout(design, batch), Precision.DOUBLE_DOUBLE, keys=keys)


def _cross_validate(search: Search, total: Summary, splits: Sequence[Split]) -> list[FoldErrors]:
    """Return the errors of each degree that the rows support."""
    training_rows = min(int(split.training.stats.count[0]) for split in splits)
    designs = supported_designs(search.designs, total, training_rows=training_rows)
    if not (search.ridge or search.lasso):
        return least_squares_errors(designs, total, splits)
    return [
        penalised_errors(
            design,
            total,
            splits,
            degree=degree,
            ridge=search.ridge,
            lasso=search.lasso,
            standardize=search.standardize,
        )
        for degree, design in designs.items()
    ]


def _rounding_squares(total: Summary, sizes: FoldSizes) -> float:
    """Return the Σw·e², in scaled units, that rounding alone could leave of a perfect fit."""
    _, deviations = total.moments
    residual = _ROUNDING_SHARE * deviations[0, -1] * total.scaling.scale[-1]
    return float(residual**2 * sizes.weights.sum())
