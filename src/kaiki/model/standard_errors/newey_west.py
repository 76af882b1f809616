"""HAC, the covariance that allows for correlation between nearby rows (Newey and West, 1987).

A row's *score* is s = q·e. With L lags and Bartlett's weights, the meat is

    Σᵢ Σⱼ max(1 − |i − j|/(L + 1), 0) · sᵢ·sⱼᵀ  =  Σ m·mᵀ / (L + 1),

where m is the sum of the scores in a window of L + 1 rows, at every place where it holds any row.
The two are equal because rows i and j share L + 1 − |i − j| windows. The second form costs the same
for any L.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch
from kaiki.errors import UsageError, counted
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.model.standard_errors.robust import rows_per_df
from kaiki.numerics.arrays import Floats


def estimate_hac(
    fit: Fit, batches: Iterable[Batch], lags: int | None
) -> tuple[Covariance, list[str]]:
    """Return the covariance, and a note if the series has gaps."""
    n = fit.results.n
    lags = _default_lags(n) if lags is None else lags
    if lags >= n:
        raise UsageError(
            f"HAC errors need fewer lags than rows, and the fit has {counted(n, 'row')}. Use far "
            f"fewer than {lags:,}, such as {_default_lags(n)}."
        )
    series = measure_residuals(fit, batches, lambda chunk: _Series.measure(chunk, lags))
    zeros = _Windows.of(np.zeros((len(series.windows.gram), lags)), lags)
    gram = (zeros + series.windows + zeros).gram
    meat = gram / (lags + 1) * rows_per_df(fit)

    notes = []
    if gaps := series.last_row - series.first_row + 1 - n:
        notes.append(
            f"The series lacks {counted(gaps, 'dropped row')} between its first row and its last. "
            "The HAC errors treat the rows on either side of a gap as neighbours."
        )
    return Covariance(kind=CovarianceKind.HAC, meat=meat, lags=lags), notes


def _default_lags(n: int) -> int:
    """The rule of Newey and West (1994): 4 lags for 100 rows, and 30 for a million."""
    return min(int(4 * (n / 100) ** (2 / 9)), n - 1)


@dataclass(frozen=True, kw_only=True)
class _Windows:
    """The windows that lie wholly within some consecutive rows."""

    lags: int
    gram: Floats  # (terms, terms): Σ m·mᵀ
    head: Floats  # (terms, at most `lags`): the first rows' scores
    tail: Floats  # likewise the last rows'

    @staticmethod
    def of(scores: Floats, lags: int) -> _Windows:
        """`scores` is (terms, rows)."""
        sums = _sum_windows(scores, lags + 1)
        return _Windows(
            lags=lags,
            gram=sums.dot(sums.T),
            head=scores[:, :lags].copy(),
            tail=_last(scores, lags).copy(),
        )

    def __add__(self, later: _Windows) -> _Windows:
        # A tail or a head is too short for a window, so each window here crosses the seam.
        seam = _sum_windows(np.hstack([self.tail, later.head]), self.lags + 1)
        return _Windows(
            lags=self.lags,
            gram=self.gram + later.gram + seam.dot(seam.T),
            head=np.hstack([self.head, later.head])[:, : self.lags],
            tail=_last(np.hstack([self.tail, later.tail]), self.lags),
        )


@dataclass(frozen=True)
class _Series:
    """Some consecutive observations, and where their ends stand in the table."""

    windows: _Windows
    first_row: int
    last_row: int

    @staticmethod
    def measure(chunk: Chunk, lags: int) -> _Series:
        ends = chunk.start + chunk.rows.positions_of(np.array([0, len(chunk.e) - 1]))
        return _Series(_Windows.of(chunk.q * chunk.e, lags), int(ends[0]), int(ends[1]))

    def __add__(self, later: _Series) -> _Series:
        return _Series(self.windows + later.windows, self.first_row, later.last_row)


def _sum_windows(scores: Floats, width: int) -> Floats:
    """Return the sum of each run of `width` columns, as a difference of two running sums."""
    running = np.empty((len(scores), scores.shape[1] + 1))
    running[:, 0] = 0
    np.cumsum(scores, axis=1, out=running[:, 1:])
    return running[:, width:] - running[:, :-width]


def _last(scores: Floats, count: int) -> Floats:
    return scores[:, max(scores.shape[1] - count, 0) :]
