"""Adjusted means: the model's prediction for each level, with all else held the same.

They are the least-squares means of Searle, Speed and Milliken (1980), as R's emmeans gives them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from kaiki.analysis.inference.coefficients import require_text
from kaiki.analysis.inference.estimands import Estimability, Violations, require_errors
from kaiki.analysis.inference.grid import Grid, make_grid
from kaiki.analysis.inference.tukey import tukey_p
from kaiki.analysis.inference.wald import denominator_df
from kaiki.errors import LimitError, UsageError, counted, listed, short_repr
from kaiki.model.combinations import Combinations
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.record import Record

MAX_PAIRED_LEVELS = 1_000  # which have half a million pairs
_UNMEASURED = "A level with only one row or one cluster has no standard error."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Means(Record):
    """One entry for each level. A mean that cannot be estimated is NaN."""

    target: str
    of: tuple[str, ...]  # the categories
    level: tuple[str, ...]
    mean: Floats
    stderr: Floats
    ci_low: Floats
    ci_high: Floats
    confidence: float  # the level of the intervals
    df_resid: float  # of t. With clustered errors, the clusters less 1
    errors: str  # their kind, in words
    notes: tuple[str, ...]
    _fit: Fit
    _grid: Grid


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Pairs(Record):
    """One entry for each pair of levels: the first mean less the second, and Tukey's p."""

    first: tuple[str, ...]
    second: tuple[str, ...]
    difference: Floats
    stderr: Floats
    p: Floats
    df_resid: float
    errors: str
    notes: tuple[str, ...]


@np.errstate(all="ignore")
def adjust_means(
    fit: Fit, categories: Sequence[str], at: Mapping[str, Any] | None, level: float
) -> Means:
    require_errors(fit, "Adjusted means")
    interval = Interval("confidence", level)
    if not categories:
        raise UsageError('Name the category whose levels are compared, as in means("arm").')
    require_text(categories, 'Each category is an argument of its own, such as "arm"')
    if not isinstance(at, Mapping | None):
        raise UsageError(f'at is a dict, such as {{"age": 40}}; {short_repr(at)} is not.')
    grid = make_grid(fit, categories, at or {})

    estimability = Estimability(fit)
    rows = grid.rows(estimability.basis)
    is_estimable = estimability.violations(rows).is_estimable
    combinations = Combinations.of_rows(fit, rows[:, : estimability.fitted_count])
    centre = fit.solution.predicting_form.basis.target_centre[0]
    mean = np.where(is_estimable, _predict_centred(fit, grid) + centre, np.nan)
    stderr = np.where(is_estimable, combinations.stderr(), np.nan)

    notes = list(grid.notes)
    if fit.design.absorbed and fit.results.robust:
        stderr[:] = np.nan
        notes.append(
            f"These means have no {fit.covariance.kind.label} errors, because the absorbed effects "
            "have none. Their pairs do."
        )
    elif np.isnan(stderr[is_estimable]).any():
        notes.append(_UNMEASURED)
    half_width = interval.quantile(combinations.df) * stderr
    if unknown := list(compress(grid.labels, ~is_estimable)):
        notes.append(
            f"No mean can be estimated for {listed(unknown)}: it needs a combination of levels "
            "that has no rows, or terms that the rows do not tell apart."
        )
    return Means(
        target=fit.results.target,
        of=grid.of,
        level=grid.labels,
        mean=mean,
        stderr=stderr,
        ci_low=mean - half_width,
        ci_high=mean + half_width,
        confidence=float(level),
        df_resid=denominator_df(fit),
        errors=fit.covariance.description,
        notes=tuple(notes),
        _fit=fit,
        _grid=grid,
    )


@np.errstate(all="ignore")
def compare_pairs(means: Means) -> Pairs:
    """A difference may be estimable though its two means are not."""
    fit = means._fit
    grid = means._grid
    count = len(grid.labels)
    if count > MAX_PAIRED_LEVELS:
        raise LimitError(
            f"There are {count:,} means, and the limit for pairs is {MAX_PAIRED_LEVELS:,}. Test "
            "the pairs that you need as hypotheses."
        )
    first, second = np.triu_indices(count, 1)
    estimability = Estimability(fit)
    rows = grid.rows(estimability.basis)
    is_estimable = _find_estimable_pairs(estimability.violations(rows))
    values = _predict_centred(fit, grid)
    difference = np.where(is_estimable, values[first] - values[second], np.nan)
    stderr = _pair_errors(fit, rows[:, : estimability.fitted_count], first, second)
    stderr[~is_estimable] = np.nan

    compared_count = len(np.union1d(first[is_estimable], second[is_estimable]))
    notes = list(grid.notes)
    if unknown_count := int(np.sum(~is_estimable)):
        notes.append(f"{counted(unknown_count, 'difference')} cannot be estimated.")
    if np.isnan(stderr[is_estimable]).any():
        notes.append(_UNMEASURED)
    labels = np.array(grid.labels, object)
    return Pairs(
        first=tuple(labels[first]),
        second=tuple(labels[second]),
        difference=difference,
        stderr=stderr,
        p=tukey_p(
            difference / np.where(stderr > 0, stderr, np.nan), compared_count, means.df_resid
        ),
        df_resid=means.df_resid,
        errors=means.errors,
        notes=tuple(notes),
    )


def _predict_centred(fit: Fit, grid: Grid) -> Floats:
    """Return the optimum's predictions less the target's centre, in the user's units."""
    solution = fit.solution
    basis, coefficients = solution.predicting_form
    scaled = grid.rows(basis) @ coefficients[0]
    if solution.gap is not None:
        scaled -= grid.rows(solution.basis) @ solution.gap[0]
    values: Floats = scaled / basis.scaling.scale[-1]
    return values


def _find_estimable_pairs(violations: Violations) -> Mask:
    """Two means must break each relation by the same amount, so that it cancels."""
    is_broken = np.any(np.abs(violations.amount) > violations.tolerance, axis=0)
    amount = violations.amount[:, is_broken]
    tolerance = violations.tolerance[:, is_broken]
    with_later_means = [
        Violations(amount[i] - amount[i + 1 :], tolerance[i] + tolerance[i + 1 :]).is_estimable
        for i in range(len(amount))
    ]
    return np.concatenate(with_later_means)


def _pair_errors(fit: Fit, rows: Floats, first: Ints, second: Ints) -> Floats:
    """Return √(vᵢᵢ + vⱼⱼ − 2vᵢⱼ), from the covariance v of the means.

    An error that all the means share would cancel there, and take digits with it. So the best
    known mean is first subtracted from all.
    """
    own_errors = Combinations.of_rows(fit, rows).stderr()
    best_known = np.argmin(np.nan_to_num(own_errors, nan=np.inf))
    directions = Combinations.of_rows(fit, rows - rows[best_known]).directions
    unit = np.abs(directions).max(initial=0) or 1.0  # so that no square overflows
    covariance = Combinations(fit, directions / unit).covariance()
    variances = covariance.diagonal()
    stderr: Floats = np.sqrt(variances[first] + variances[second] - 2 * covariance[first, second])
    return stderr * unit
