"""Cross-validation, and choosing the degree and the penalties by it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from kaiki.data import Labels
from kaiki.errors import DataError
from kaiki.formula.design import Design
from kaiki.formula.rows import observed_batch
from kaiki.solve.degree import simplest_adequate
from kaiki.solve.holdout import Nested
from kaiki.solve.penalised import Penalised, Penalty
from kaiki.solve.splits import Split, split_folds
from kaiki.solve.streaming import Summarised
from kaiki.solve.validation import Trials, Validation
from kaiki.summary.accumulate import summarise
from kaiki.summary.extended import Floats, Ints
from kaiki.summary.folds import Folds
from kaiki.summary.products import Precision
from kaiki.summary.summary import Summary

_FEW_ROWS, _FEW_FEATURES = 50, 100  # up to both, one row is left out at a time
_STRENGTHS, _RIDGES_WITH_LASSO = 50, 7

Splits = list[Split]


@dataclass(frozen=True)
class Search:
    """What to try."""

    designs: Mapping[int, Design]  # by degree, in rising order
    ridge: float | Literal["auto"]
    lasso: float | Literal["auto"]
    standardize: bool
    folds: Folds | None

    @property
    def widest(self) -> Design:
        return self.designs[max(self.designs)]

    @property
    def penalty(self) -> Penalty:
        """Where neither strength is "auto"."""
        return Penalty(float(self.ridge), float(self.lasso), self.standardize)

    @property
    def chosen(self) -> tuple[str, ...]:
        """The settings that are left to cross-validation."""
        left = {"degree": len(self.designs) > 1, "ridge": self.ridge == "auto", "lasso": self.lasso == "auto"}
        return tuple(name for name, is_left in left.items() if is_left)


class Choice(NamedTuple):
    degree: int
    penalty: Penalty
    validation: Validation | None


class _Scores(NamedTuple):
    """For one degree, and each pair of strengths: sums of squared residuals."""

    degree: int
    strengths: Floats  # ridge and lasso
    training: Floats
    held_out: Floats  # one row for each fold
    coef: Floats | None = None


@np.errstate(all="ignore")
def choose(search: Search, table: Summarised) -> Choice:
    """The strengths with the least held-out error, and the lowest degree that is not clearly worse than the best."""
    if search.folds is None:
        return Choice(min(search.designs), search.penalty, None)
    total, n = table.total, int(table.total.count[0])
    few = n <= search.folds.count or (n <= _FEW_ROWS and len(total.layout.index) <= _FEW_FEATURES)
    one_out = few and table.rows is not None
    by_fold = _by_row(table) if one_out else table.by_fold
    if np.count_nonzero(by_fold.count) < 2:
        raise DataError("Cross-validation needs at least 2 rows, in different folds.")
    pairs = list(split_folds(by_fold, total))
    if search.ridge or search.lasso:
        scores = [_penalised(search, degree, total, pairs) for degree in _supported(search, total, pairs)]
    else:
        scores = _least_squares(search, total, pairs)

    # Errors stay in the frame's units until the choice is made, because their squares could overflow in the user's.
    weights, unit = np.array([split.held_out.products.hi[0, 0, 0] for split in pairs]), total.frame.scale[-1] ** -2
    counts = by_fold.count[by_fold.count > 0]
    tables = [_trials(score, weights, counts) for score in scores]
    best = [int(np.nan_to_num(trials.held_out_mse, nan=np.inf).argmin()) for trials in tables]
    rows = [
        (t.degree[i], t.ridge[i], t.lasso[i], t.training_mse[i], t.held_out_mse[i], t.standard_error[i])
        for t, i in zip(tables, best, strict=True)
    ]
    degrees = Trials(*map(np.array, zip(*rows, strict=True)))
    rounding = (1e-13 * total.moments()[1][0, -1] * total.frame.scale[-1]) ** 2
    squares = np.array([score.held_out[:, i] for score, i in zip(scores, best, strict=True)])
    chosen = simplest_adequate(squares, negligible=rounding * weights.sum())
    degree, ridge, lasso, training, held_out, error = (value.item() for value in rows[chosen])
    validation = Validation(
        n if one_out else search.folds.count,
        one_out,
        search.folds.seed,
        float(training * unit),
        float(held_out * unit),
        float(error * unit),
        scores[chosen].held_out[:, best[chosen]] / weights * unit,
        _in_units(degrees, unit) if len(search.designs) > 1 else None,
        _in_units(tables[chosen], unit) if "auto" in (search.ridge, search.lasso) else None,
    )
    return Choice(degree, Penalty(ridge, lasso, search.standardize), validation)


def _by_row(table: Summarised) -> Summary:
    assert table.rows is not None
    batch = observed_batch(table.total.layout.design, table.rows)
    keys = Labels(np.arange(batch.size), [str(row) for row in range(batch.size)])
    return summarise(table.total.layout.design, batch, Precision.FULL, keys=keys)


def _trials(scores: _Scores, weights: Floats, counts: Ints) -> Trials:
    mean = scores.held_out.sum(axis=0) / weights.sum()
    error = _standard_error_of_total(scores.held_out, counts) / weights.sum()
    degree, (ridge, lasso) = np.full(len(mean), scores.degree), scores.strengths.T
    return Trials(degree, ridge, lasso, scores.training / weights.sum(), mean, error, scores.coef)


def _standard_error_of_total(squares: Floats, counts: Ints) -> Floats:
    """Return the standard error of each column's total S. `squares` is (folds, settings).

    Under precision weights every row's w·e² has the same mean, whatever its weight. So fold k is
    expected to hold the share n[k]/n of S, and with K folds

        variance of S = K/(K - 1) · Σ (S[k] - S·n[k]/n)².
    """
    folds = len(counts)
    expected = np.outer(counts / counts.sum(), squares.sum(axis=0))
    length: Floats = np.hypot.reduce(squares - expected, axis=0)  # squaring could overflow
    return length * (folds / (folds - 1)) ** 0.5


def _in_units(trials: Trials, unit: float) -> Trials:
    return replace(
        trials, **{name: getattr(trials, name) * unit for name in ("training_mse", "held_out_mse", "standard_error")}
    )


def _supported(search: Search, total: Summary, pairs: Splits) -> list[int]:
    """The degrees that add something, and that every training set has rows to spare for."""
    rows, levels = min(int(split.training.count[0]) for split in pairs), total.layout.levels
    # Some terms may be aliased, but hardly half of them.
    degrees = [
        d
        for d, design in search.designs.items()
        if d == min(search.designs) or len(design.features(levels)) < 2 * rows + 10
    ]
    if len(degrees) > 1:
        _, ranks = Nested(total, [search.designs[d] for d in degrees], levels).squared_errors(total, total)
        # A degree may add nothing because the formula has that power already, so only the end is cut.
        last = max((i for i in range(1, len(ranks)) if ranks[i - 1] < ranks[i] < rows), default=0)
        degrees = degrees[: last + 1]
    return degrees


def _least_squares(search: Search, total: Summary, pairs: Splits) -> list[_Scores]:
    """Each fold takes its baselines from its own training rows, as a refit on them would."""
    degrees = _supported(search, total, pairs)
    designs = [search.designs[degree] for degree in degrees]
    shared = cache(partial(Nested, total, designs))

    def errors_of(split: Split) -> Floats:
        levels = split.training.present_levels()
        nested = shared(levels) if split.reference is total else Nested(split.reference, designs, levels)
        squares, _ = nested.squared_errors(split.training, split.held_out)
        overflows = [split.overflows(design, total) for design in designs]
        return np.asarray(np.where(np.isnan(squares) | overflows, np.inf, squares))

    errors = np.array([errors_of(split) for split in [Split(training=total, held_out=total, reference=total), *pairs]])
    return [
        _Scores(degree, np.zeros((1, 2)), errors[0, i, None], errors[1:, i, None]) for i, degree in enumerate(degrees)
    ]


def _penalised(search: Search, degree: int, total: Summary, pairs: Splits) -> _Scores:
    """Each fold is standardised by its own training rows, as a refit on them would be."""
    design = search.designs[degree]
    whole = Penalised.of(total.restricted(design), search.standardize)
    ridges, lassos = [search.ridge], [search.lasso]
    if search.ridge == "auto":
        curvatures = whole.curvatures() if whole.size.any() else np.ones(1)
        count = _RIDGES_WITH_LASSO if search.lasso == "auto" else _STRENGTHS
        ridges = np.geomspace(1e3 * curvatures.max(), 1e-8 * curvatures.min(), count).tolist()
    if search.lasso == "auto":
        lassos = ((whole.strongest_lasso() or 1.0) * np.geomspace(1, 1e-5, _STRENGTHS)).tolist()

    def path(fitted: Penalised) -> Floats:
        return np.concatenate([fitted.path(float(ridge), list(map(float, lassos))) for ridge in ridges])

    held_out = []
    for split in pairs:
        fitted = Penalised.of(split.training.restricted(design), search.standardize)
        squares = fitted.squared_errors(path(fitted), split.held_out.restricted(design))
        held_out.append(np.where(np.isnan(squares) | split.overflows(design, total), np.inf, squares))
    strengths, best = np.array([(ridge, lasso) for ridge in ridges for lasso in lassos], np.float64), path(whole)
    return _Scores(
        degree,
        strengths,
        whole.squared_errors(best, total.restricted(design)),
        np.array(held_out),
        whole.coefficients(best),
    )
