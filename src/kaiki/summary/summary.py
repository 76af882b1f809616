"""The summary of some rows: all that a fit needs to know of them.

A summary can hold several sets of rows side by side: the folds of a cross-validation, or groups.
Each set is named by a *key*, and every array has a first axis with one entry for each key. A whole
table has the single key "".
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.formula.rows import Rows
from kaiki.numerics import double_double
from kaiki.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    add_to_diagonal,
    all_of,
    diagonal,
    diagonal_matrices,
    writable_diagonal,
)
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.basis_change import BasisChange
from kaiki.summary.layout import Layout
from kaiki.summary.scaling import Scaling

if TYPE_CHECKING:
    from kaiki.summary.absorbed.level_sums import LevelSums
    from kaiki.summary.absorbed.projection import Projection

WHOLE_TABLE = ("",)


@dataclass(frozen=True, kw_only=True)
class ColumnStats:
    """Counts and ranges, in the user's units."""

    count: Ints  # (keys,): the rows that were used
    forgotten: Floats  # (keys,): how many of them `forget_rows` has since discounted
    log_weights: Floats  # (keys,): the sum of log w, for the likelihood
    low: Floats  # (keys, columns): the least value of each of `Design.tracked`
    high: Floats
    dropped: Counter[str | None]  # the rows that were not used, by cause, as in `Rows`
    # (keys, columns): the sum of each, with no weights. It may be absent unless `needs_totals`.
    totals: Floats | None = None

    @staticmethod
    def of(rows: Rows, *, with_totals: bool = True) -> ColumnStats:
        """Return those of rows that all have one key."""
        log_weights = 0.0 if rows.weights is None else np.log(rows.weights).sum()
        return ColumnStats(
            count=np.array([rows.values.shape[1]]),
            forgotten=np.zeros(1),
            log_weights=np.array([log_weights]),
            low=rows.extremes[:1],
            high=rows.extremes[1:],
            totals=np.einsum("ij->i", rows.values)[None] if with_totals else None,
            dropped=rows.dropped,
        )

    @staticmethod
    def by_key(rows: Rows, keys: Ints, key_count: int, *, with_totals: bool = True) -> ColumnStats:
        """Return those of rows whose keys are given, one for each row."""
        low = np.full((len(rows.values), key_count), np.inf)
        high = -low
        for column, values in enumerate(rows.values):
            np.minimum.at(low[column], keys, values)
            np.maximum.at(high[column], keys, values)
        log_weights = np.zeros(key_count)
        if rows.weights is not None:
            log_weights += np.bincount(keys, np.log(rows.weights), key_count)
        totals = None
        if with_totals:
            by_column = [np.bincount(keys, values, key_count) for values in rows.values]
            totals = np.array(by_column, np.float64).T
        return ColumnStats(
            count=np.bincount(keys, minlength=key_count),
            forgotten=np.zeros(key_count),
            log_weights=log_weights,
            low=low.T,
            high=high.T,
            totals=totals,
            dropped=rows.dropped,
        )

    @property
    def effective_count(self) -> Floats:
        """How many rows each key's statistics rest on."""
        return self.count - self.forgotten

    def select(self, keys: Ints) -> ColumnStats:
        """Return those of some keys. Dropped rows have no key, so they are left out."""
        return ColumnStats(
            count=self.count[keys],
            forgotten=self.forgotten[keys],
            log_weights=self.log_weights[keys],
            low=self.low[keys],
            high=self.high[keys],
            totals=None if self.totals is None else self.totals[keys],
            dropped=Counter(),
        )

    def __add__(self, other: ColumnStats) -> ColumnStats:
        totals = None
        if self.totals is not None and other.totals is not None:
            totals = self.totals + other.totals
        return ColumnStats(
            count=self.count + other.count,
            forgotten=self.forgotten + other.forgotten,
            log_weights=self.log_weights + other.log_weights,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            totals=totals,
            dropped=self.dropped + other.dropped,
        )


def needs_totals(design: Design) -> bool:
    """Whether adjusted means need a column's plain mean that the Gram matrix does not give."""
    has_inner_columns = len(design.tracked) > len(design.variables)
    return bool(design.categories) and (design.weights is not None or has_inner_columns)


class Gram(NamedTuple):
    """The Gram matrix G, with G[i, j] = Σ w·fᵢ·fⱼ over the rows for features f, in scaled units.

    `error` is a matrix B that bounds the rounding error E in G: |uᵀEv| ≤ √(uᵀBu · vᵀBv) for all
    vectors u and v. Unlike a bound on each entry, it adds and changes basis just as G does. So it
    can follow G through merges, and then tell how far any coefficient may be wrong.
    It is not a proof: it takes the entries' errors as independent, at the sizes that `rounding`
    gives from measurements.
    """

    values: DoubleDouble  # (keys, features, features)
    error: Floats  # the same shape

    @staticmethod
    def with_rounding(values: DoubleDouble, relative: float | Floats) -> Gram:
        """Return the Gram matrix whose entries each have this relative error, independently."""
        return Gram(values, diagonal_matrices(relative * np.abs(diagonal(values.hi))))

    def add_rounding(self, relative: float = double_double.ROUNDING) -> Gram:
        """Widen the bound, after a step that rounded each entry again."""
        more = relative * np.abs(diagonal(self.values.hi))
        return Gram(self.values, add_to_diagonal(self.error, more))

    def transform(self, change: BasisChange) -> Gram:
        """Return the Gram matrix of other features."""
        values = change.sandwich(self.values)
        if values is self.values:
            return self.add_rounding()
        error = change.sandwich(self.error)  # a new array, so it need not be copied
        writable_diagonal(error)[:] += double_double.ROUNDING * np.abs(diagonal(values.hi))
        return Gram(values, error)

    @property
    def total_weight(self) -> Floats:
        """Σw for each key, since the first feature of a summary is the constant 1."""
        return self.values.hi[:, 0, 0]


class Moments(NamedTuple):
    """Weighted means, and root mean squares about those means."""

    mean: Floats
    std: Floats


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The Gram matrix, counts and ranges of each key's rows, and the scaling that they are in.

    A model that is too wide for a Gram matrix has a summary without one. `gram` then raises.
    """

    layout: Layout
    keys: tuple[str, ...]
    scaling: Scaling
    stats: ColumnStats
    stored_gram: Gram | None
    stored_filled: Mask | None = None  # `filled`, where there is no Gram matrix to tell it
    level_sums: LevelSums | None = None  # if the design absorbs categories. There is then one key

    @property
    def design(self) -> Design:
        return self.layout.design

    @property
    def is_wide(self) -> bool:
        return self.stored_gram is None

    @property
    def gram(self) -> Gram:
        """The Gram matrix to solve: that of what any absorbed categories leave of the features."""
        return self.pooled_gram if self.level_sums is None else self._within_gram

    @property
    def pooled_gram(self) -> Gram:
        """That of the features themselves. This is the one that adds."""
        return self.stored_gram or self.require_gram("Diagnostics, pictures and comparisons")

    @cached_property
    def projection(self) -> Projection | None:
        """The regression of each feature on the absorbed levels, if there are any."""
        if self.level_sums is None:
            return None
        from kaiki.summary.absorbed.projection import project

        return project(self.pooled_gram.values[0], self.level_sums, self.row_count)

    @property
    def absorbed_parameters(self) -> int:
        """How many degrees of freedom the absorbed levels take, beside the intercept's."""
        return 0 if self.projection is None else self.projection.parameters

    @property
    def absorbed_squares(self) -> float:
        """How much of the target's sum of squares the absorbed levels explain, in scaled units."""
        if self.level_sums is None:
            return 0.0
        target = self.scaling.variable_count
        explained = self.pooled_gram.values[0, target, target] - self.gram.values[0, target, target]
        return max(float(explained.hi), 0.0)

    @cached_property
    def _within_gram(self) -> Gram:
        assert self.projection is not None
        error = add_to_diagonal(self.pooled_gram.error, self.projection.error[None])
        return Gram(self.projection.gram[None], error)

    def require_gram(self, purpose: str) -> Gram:
        """Return the Gram matrix, or say that `purpose`, a plural noun, cannot do without it."""
        if self.stored_gram is None:
            terms = len(self.layout.terms) + self.design.matrix_width
            raise UsageError(
                f"{purpose} need a summary of the rows, and this model has none: its {terms:,} "
                "terms were fitted on the rows alone. Fit fewer terms with the exact solver."
            )
        return self.stored_gram

    @property
    def row_count(self) -> int:
        """How many rows were used, over all keys."""
        count = self.stats.count
        return int(count[0] if len(count) == 1 else count.sum())

    @property
    def filled(self) -> Mask:
        """For each feature, whether it is non-zero on some row."""
        if self.stored_filled is not None:
            return self.stored_filled
        filled: Mask = np.any(diagonal(self.pooled_gram.values.hi) > 0, axis=0)
        return filled

    @property
    def target_varies(self) -> Mask:
        """For each key, whether the target takes more than one value."""
        target = self.scaling.variable_count - 1
        return self.stats.low[:, target] < self.stats.high[:, target]

    @cached_property
    def moments(self) -> Moments:
        """Those of each variable in the user's units, as (keys, variables)."""
        gram = self.pooled_gram.values.hi
        variables = slice(1, self.scaling.variable_count + 1)
        weight = np.where(self.stats.count, gram[:, 0, 0], 1.0)[:, None]
        mean = gram[:, 0, variables] / weight
        variance = diagonal(gram)[:, variables] / weight - mean * mean
        return Moments(
            mean=self.scaling.centre + mean / self.scaling.scale,
            std=np.sqrt(np.maximum(variance, 0)) / self.scaling.scale,
        )

    @property
    def has_every_cell(self) -> bool:
        """Whether some row is in each level, and in each combination that a term has."""
        return not self.layout.levels or (not self.layout.combinations and all_of(self.filled))

    def present_levels(self) -> tuple[tuple[str, ...], ...]:
        """Return the levels of each category that some row has."""
        if self.has_every_cell:
            return self.layout.levels
        filled = compress(self.layout.index, self.filled)
        found = {pair for feature in filled for pair in feature.cell}
        return tuple(
            tuple(level for level in levels if (category, level) in found)
            for category, levels in enumerate(self.layout.levels)
        )

    def select(self, keys: Ints) -> Summary:
        """Return the summary of some keys, given their positions."""
        return Summary(
            layout=self.layout,
            keys=tuple(map(self.keys.__getitem__, keys.tolist())),
            scaling=replace(self.scaling, centre=self.scaling.centre[keys]),
            stats=self.stats.select(keys),
            stored_gram=Gram(self.gram.values[keys], self.gram.error[keys]),
        )
