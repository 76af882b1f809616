"""Rows that sway a fit: by a wild target, alone or in a crowd, or by a wild value in a column."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from kaiki.analysis.diagnostics.by_row import ByRow
from kaiki.analysis.diagnostics.checks import WARNING_LEVEL, Standardised
from kaiki.data import Batch, Kind
from kaiki.data.grammar.dates import as_iso
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk
from kaiki.record import Record

LISTED_ROWS = 5
# An outlier matters if it moves the coefficients this far, or holds about this share of the
# residual sum of squares.
_LEAST_COOKS_DISTANCE = 0.1
LEAST_RESIDUAL_SHARE = 0.05
# Normal errors put a tenth of the residual sum of squares beyond this many sigmas.
_FAR_SIGMAS = 2.5
# Far rows that hold this share inflate sigma so much that none of them stands out alone.
_CROWD_SHARE = 0.7
# A value whose weighted z is past this holds a sixth of its variable's variance.
_EXTREME_Z = 0.4
# Extreme values are lone if they are in at most this share of the rows, and the other rows have
# less than this share of the variance.
_MOST_LONE_ROWS = 0.1
_MOST_VARIANCE_LEFT = 0.005
# Other rows with less than this share are constant but for rounding.
_CONSTANT_VARIANCE = 1e-14
# Extreme values that differ by more than this factor are not the 1s of a rare indicator.
_WIDEST_INDICATOR_RATIO = 1e3


@dataclass(frozen=True)
class InfluentialRow(Record):
    place: str  # the file and line, or the row
    actual: float
    predicted: float
    inputs: dict[str, float | str] = field(hash=False)  # the cells that the prediction reads
    cooks_distance: float
    studentized: float
    leverage: float
    warns: bool  # it is an outlier even among this many rows, and it moves the fit or its sigma


@dataclass(frozen=True, kw_only=True)
class Outliers:
    """What stands out among all the rows."""

    rows: tuple[InfluentialRow, ...] = ()  # those with the greatest Cook's distance
    far_rows: int = 0
    far_share: float = 0.0  # of the residual sum of squares
    share_without_worst: float = 1.0  # of it, left by a refit without the worst of `rows`
    is_crowd: bool = False
    # For each variable whose variance comes almost wholly from a few rows, where they stand.
    lone_values: dict[int, list[str]] = field(default_factory=dict)

    @property
    def swaying(self) -> list[InfluentialRow]:
        return [row for row in self.rows if row.warns]


@dataclass(frozen=True, kw_only=True)
class Observation:
    """One row of a batch. Finding its place is slow, so that waits until the row is reported."""

    batch: Batch
    position: int
    actual: float
    residual: float

    @staticmethod
    def of(fit: Fit, chunk: Chunk, row: int) -> Observation:
        target = len(fit.design.variables) - 1
        return Observation(
            batch=chunk.batch,
            position=int(chunk.rows.positions_of(np.array(row))),
            actual=float(chunk.rows.values[target, row]),
            residual=float(chunk.residual[row]),
        )

    def locate(self) -> str:
        return self.batch.locate(self.position)

    def report(
        self,
        fit: Fit,
        *,
        warns: bool,
        cooks_distance: float = np.nan,
        studentized: float = np.nan,
        leverage: float = np.nan,
    ) -> InfluentialRow:
        return InfluentialRow(
            place=self.locate(),
            actual=self.actual,
            predicted=self.actual - self.residual,
            inputs={name: self._read_cell(name, kind) for name, kind in fit.design.inputs},
            cooks_distance=cooks_distance,
            studentized=studentized,
            leverage=leverage,
            warns=warns,
        )

    def _read_cell(self, name: str, kind: Kind) -> float | str:
        if name in self.batch.labels:
            labels = self.batch.labels[name]
            return labels.names[int(labels.codes[self.position])]
        value = float(self.batch.numbers[name][self.position])
        return as_iso(value) if kind is Kind.DATE else value


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    cooks_distance: float
    studentized: float
    leverage: float
    observation: Observation


@dataclass(frozen=True, kw_only=True)
class ExtremeValue:
    variable: int
    root_weight: float
    z: float
    observation: Observation


@dataclass(frozen=True, kw_only=True)
class InfluenceSums:
    """What stands out among some consecutive rows."""

    candidates: list[_Candidate]  # by falling Cook's distance
    far_rows: int
    far_squares: float  # in units of sigma²
    extremes: list[ExtremeValue]

    @staticmethod
    def measure(fit: Fit, chunk: Chunk, columns: Standardised) -> InfluenceSums:
        far = chunk.e[np.abs(chunk.e) > _FAR_SIGMAS]
        return InfluenceSums(
            candidates=_most_influential(fit, chunk),
            far_rows=len(far),
            far_squares=float(far @ far),
            extremes=find_extreme_values(fit, chunk, columns),
        )

    def __add__(self, later: InfluenceSums) -> InfluenceSums:
        candidates = sorted(self.candidates + later.candidates, key=lambda row: -row.cooks_distance)
        return InfluenceSums(
            candidates=candidates[:LISTED_ROWS],
            far_rows=self.far_rows + later.far_rows,
            far_squares=self.far_squares + later.far_squares,
            extremes=self.extremes + later.extremes,
        )


def find_outliers(fit: Fit, sums: InfluenceSums) -> Outliers:
    far_share = sums.far_squares / fit.results.df_resid
    is_crowd = sums.far_rows > 1 and far_share >= _CROWD_SHARE
    lone_values = {
        variable: [row.locate() for row in rows]
        for variable, rows in find_lone_values(fit, sums.extremes).items()
    }
    # Leaving out a row with studentized residual t divides the sum of squares by 1 + t²/(df - 1).
    worst = max((abs(row.studentized) for row in sums.candidates), default=0.0)
    return Outliers(
        rows=tuple(_judge_row(fit, row, is_crowd=is_crowd) for row in sums.candidates),
        far_rows=sums.far_rows,
        far_share=far_share,
        share_without_worst=1 / (1 + worst * worst / (fit.results.df_resid - 1)),
        is_crowd=is_crowd,
        lone_values=lone_values,
    )


def find_lone_values(fit: Fit, extremes: list[ExtremeValue]) -> dict[int, list[Observation]]:
    """For each variable whose variance comes almost wholly from a few rows, return those rows."""
    lone = {}
    for variable in sorted({value.variable for value in extremes}):
        values = [value for value in extremes if value.variable == variable]
        if _are_lone(values, rows=fit.results.n):
            lone[variable] = [value.observation for value in values]
    return lone


def _most_influential(fit: Fit, chunk: Chunk) -> list[_Candidate]:
    by_row = ByRow.of(fit, chunk)
    distances = by_row.cooks_distance
    last = min(LISTED_ROWS, len(distances)) - 1
    cutoff = -np.partition(-distances, last)[last]
    # The cutoff is NaN if too few rows have a distance. Then no row is below it.
    rows = np.flatnonzero((distances > 0) & ~(distances < cutoff))
    order = np.argsort(-distances[rows], kind="stable")
    return [
        _Candidate(
            cooks_distance=float(distances[row]),
            studentized=float(by_row.studentized_external[row]),
            leverage=float(by_row.leverage[row]),
            observation=Observation.of(fit, chunk, row),
        )
        for row in rows[order[:LISTED_ROWS]].tolist()
    ]


def find_extreme_values(fit: Fit, chunk: Chunk, columns: Standardised) -> list[ExtremeValue]:
    weighted = columns.weighted[:-1]
    may_have_one = np.vecdot(weighted, weighted) > _EXTREME_Z**2
    return [
        ExtremeValue(
            variable=variable,
            root_weight=columns.root_weights[row],
            z=columns.z[variable, row],
            observation=Observation.of(fit, chunk, row),
        )
        for variable in np.flatnonzero(may_have_one).tolist()
        for row in np.flatnonzero(np.abs(weighted[variable]) > _EXTREME_Z).tolist()
    ]


def _judge_row(fit: Fit, row: _Candidate, *, is_crowd: bool) -> InfluentialRow:
    """Bonferroni's outlier test, on the studentized residual t (Cook and Weisberg, 1982)."""
    from scipy import special

    t = row.studentized
    p = 2 * special.stdtr(fit.results.df_resid - 1, -abs(t))
    is_outlier = p * fit.results.n < WARNING_LEVEL
    moves_fit = row.cooks_distance >= _LEAST_COOKS_DISTANCE
    moves_sigma = t * t >= LEAST_RESIDUAL_SHARE * fit.results.df_resid
    is_in_crowd = is_crowd and abs(t) > _FAR_SIGMAS
    return row.observation.report(
        fit,
        cooks_distance=row.cooks_distance,
        studentized=t,
        leverage=row.leverage,
        warns=bool((is_outlier and (moves_fit or moves_sigma)) or is_in_crowd),
    )


def _are_lone(values: list[ExtremeValue], *, rows: int) -> bool:
    """Whether these few values of one variable make nearly all of its variance.

    Over the table, Σw = 1, Σwz = 0 and Σwz² = 1. So with sums over these values alone, the other
    rows' sum of squares about their own mean is 1 - Σwz² - (Σwz)²/(1 - Σw).
    """
    if len(values) > _MOST_LONE_ROWS * rows:
        return False
    weights = np.array([value.root_weight for value in values]) ** 2
    z = np.array([value.z for value in values])
    variance_left = 1 - weights @ z**2 - (weights @ z) ** 2 / (1 - weights.sum())

    are_alike = np.abs(z).max() <= _WIDEST_INDICATOR_RATIO * np.abs(z).min()
    is_rare_indicator = len(values) > 1 and are_alike and variance_left <= _CONSTANT_VARIANCE
    return bool(variance_left < _MOST_VARIANCE_LEFT and not is_rare_indicator)
