"""Wild rows in a fit that is not the least-squares optimum, such as a ridge or a lasso.

Such a fit has no leverage and no Cook's distance, so its rows are judged by their residuals.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.checks import WARNING_LEVEL, Standardised
from kaiki.analysis.diagnostics.influence import (
    LEAST_RESIDUAL_SHARE,
    LISTED_ROWS,
    ExtremeValue,
    InfluentialRow,
    Observation,
    find_extreme_values,
    find_lone_values,
)
from kaiki.data import Batch
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.numerics.arrays import Floats

_TESTED_ROWS = 20  # up to this many outliers cannot hide one another
_MOST_OUTLIER_SHARE = 0.2  # of the rows. The scatter of a smaller remainder means little
_ROUNDING_SHARE = 1e-14  # of a sum of squares: what subtracting its largest parts may lose


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    root_weight: float
    error: float  # the residual times `root_weight`, in scaled units
    observation: Observation

    @property
    def moments(self) -> Floats:
        return np.array([self.root_weight**2, self.root_weight * self.error, self.error**2])


@dataclass(frozen=True, kw_only=True)
class _Sums:
    moments: Floats  # Σw, Σw·r and Σw·r², for the residuals r
    candidates: list[_Candidate]  # by falling size of error
    extremes: list[ExtremeValue]

    def __add__(self, later: _Sums) -> _Sums:
        moments = self.moments + later.moments
        candidates = sorted(self.candidates + later.candidates, key=lambda row: -abs(row.error))
        return _Sums(
            moments=moments,
            candidates=_drop_hopeless(candidates[:_TESTED_ROWS], moments),
            extremes=self.extremes + later.extremes,
        )


@np.errstate(all="ignore")
def find_gross_outliers(fit: Fit, batches: Iterable[Batch]) -> tuple[InfluentialRow, ...]:
    """Return the rows with a wild target or a wild input, and then the next largest residuals.

    The `batches` must be the rows that the model was fitted on.
    """
    sums = measure_residuals(fit, batches, lambda chunk: _measure(fit, chunk))
    outlier_count = _count_outliers(sums, rows=fit.results.n)
    by_residual = [row.observation for row in sums.candidates]
    wild = by_residual[:outlier_count]
    for rows in find_lone_values(fit, sums.extremes).values():
        wild += rows

    # A row that was found in two ways is listed once.
    found: dict[tuple[int, int], InfluentialRow] = {}
    for rank, row in enumerate(wild + by_residual):
        is_wild = rank < len(wild)
        key = (id(row.batch), row.position)
        if key not in found and (is_wild or len(found) < LISTED_ROWS):
            found[key] = row.report(fit, warns=is_wild)
    return tuple(found.values())


def _measure(fit: Fit, chunk: Chunk) -> _Sums:
    roots = chunk.roots
    errors = roots * chunk.residual * fit.solution.basis.scaling.scale[-1]
    count = min(_TESTED_ROWS, len(errors))
    largest = np.argpartition(-np.abs(errors), count - 1)[:count]
    candidates = [
        _Candidate(
            root_weight=roots[row],
            error=errors[row],
            observation=Observation.of(fit, chunk, row),
        )
        for row in sorted(largest.tolist(), key=lambda row: (-abs(errors[row]), row))
    ]
    return _Sums(
        moments=np.array([roots.dot(roots), roots.dot(errors), errors.dot(errors)]),
        candidates=candidates,
        extremes=find_extreme_values(fit, chunk, Standardised.of(fit, chunk)),
    )


def _drop_hopeless(candidates: list[_Candidate], moments: Floats) -> list[_Candidate]:
    """Each candidate keeps its batch in memory, so drop those that are too small to matter."""
    weight, total, squares = moments - sum(row.moments for row in candidates)
    mean = total / weight
    least = LEAST_RESIDUAL_SHARE * (squares - total * mean)
    return candidates[:LISTED_ROWS] + [
        row
        for row in candidates[LISTED_ROWS:]
        if not (row.error - row.root_weight * mean) ** 2 < least
    ]


def _count_outliers(sums: _Sums, *, rows: int) -> int:
    """Rosner's (1983) test for several outliers, which keeps one from hiding another.

    Remove the largest residuals one by one. After each removal, t is that residual's distance from
    the mean of the remaining ones, in their standard deviations. The outliers run to the last t
    that passes Bonferroni's test, and that is large enough to matter.
    """
    from scipy import special

    count = 0
    remaining = sums.moments.copy()
    rounding = _ROUNDING_SHARE * remaining[-1]
    tested = sums.candidates[: int(_MOST_OUTLIER_SHARE * rows)]
    for removed, row in enumerate(tested, start=1):
        remaining -= row.moments
        weight, total, squares = remaining
        mean = total / weight
        df = rows - removed - 1
        variance = max(squares - total * mean, rounding) / df
        t = (row.error - row.root_weight * mean) / np.sqrt(variance)
        p = 2 * special.stdtr(df, -abs(t))
        if p * rows < WARNING_LEVEL and t * t >= LEAST_RESIDUAL_SHARE * df:
            count = removed
    return count
