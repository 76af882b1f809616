"""What cross-validation found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kaiki.errors import UsageError
from kaiki.numerics.arrays import Floats, Ints
from kaiki.record import Record
from kaiki.solve.selection.schemes import SchemeName
from kaiki.summary.folds import RandomFolds


@dataclass(frozen=True, eq=False, kw_only=True)
class Trials(Record):
    """Settings that were tried, one entry each, with their weighted mean squared errors."""

    degree: Ints
    ridge: Floats
    lasso: Floats
    training_mse: Floats
    held_out_mse: Floats
    standard_error: Floats  # of the held-out error, from how much the folds differ
    coef: Floats | None = None  # (settings, terms), along a path of strengths


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(Record):
    """The model's error on rows that it was not fitted to, beside its error on its own rows."""

    scheme: Literal[SchemeName, "table"] = "random"  # "table" is one given with `validate`
    held_out_rows: int | None = None  # of that table
    by: str | None = None  # the column of times or clusters
    starts: Floats | None = None  # going forwards, the first time of each block that is held out
    folds: int
    leave_one_out: bool
    seed: int
    training_mse: float
    held_out_mse: float
    standard_error: float
    fold_mse: Floats  # one for each fold that has rows
    by_degree: Trials | None = None  # if the degree was chosen; each with its best strengths
    path: Trials | None = None  # if a strength was chosen; at the model's degree

    def fold_of_rows(self, count: int) -> Ints:
        """Return the fold of each of a table's `count` rows, dropped ones included."""
        if self.scheme != "random":
            raise UsageError(
                f"These folds are of the {self.scheme} scheme, so a row's position does not tell "
                'its fold. See `by` and `starts`, or fit with cv_scheme="random".'
            )
        if self.leave_one_out:
            return np.arange(count)
        return RandomFolds(count=self.folds, seed=self.seed).of(0, count).astype(np.intp)
