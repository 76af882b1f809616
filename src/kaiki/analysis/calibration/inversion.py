"""Calibration: the x that yields a measured y, with its inversion interval.

The interval holds every x at which the measurement lies in the model's prediction band,
|y - f(x)| <= t·sigma·sqrt(h(x) + 1/(m·w)), for the mean of m measurements of weight w. For a
straight line that is Fieller's interval.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cached_property, partial
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.analysis.calibration.bands import BandPoints, EndSearch
from kaiki.analysis.calibration.curves import NOISE, Tabulated, turns_of, with_breaks
from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.memory import column_names
from kaiki.errors import KaikiWarning, LimitError, UsageError, counted, listed, quoted
from kaiki.formula.expression import Name, evaluate, names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.equations import Equations, PointValues
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval, usable_weights
from kaiki.model.reading import NewWeights, find_weight_column
from kaiki.numerics.arrays import Floats, Mask
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.sources import open_source

STATUSES = ("ok", "missing", "none", "several", "unbounded", "no interval", "not estimable")
_OK, _MISSING, _NONE, _SEVERAL, _UNBOUNDED, _NO_INTERVAL, _NOT_ESTIMABLE = range(len(STATUSES))
_NODES = (2**12, 2**15, 2**18)  # across the fitted range; the first that is enough is used
_SIDES = (-1, 1)  # the band's lower edge and its upper
_TINY = float(np.finfo(np.float64).tiny)


class Inversion(NamedTuple):
    """One entry for each reading. What is undefined is NaN, or for a column of dates NaT."""

    x: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]
    status: NDArray[Any]  # one of STATUSES


def invert(
    model: Fit,
    readings: Any,
    level: float,
    replicates: float,
    weights: Any,
) -> Inversion:
    calibrator = Calibrator(model, level, replicates, weights)
    parts = [found for _, found in calibrator.batches(calibrator.open(readings))]
    parts = parts or [calibrator.invert(np.empty(0), np.empty(0))]
    for note in calibrator.warnings():
        warnings.warn(note, KaikiWarning, stacklevel=3)
    x, low, high, status = map(np.concatenate, zip(*parts, strict=True))
    return Inversion(x, low, high, np.array(STATUSES, object)[status])


class Calibrator:
    """Inverts batch after batch, and counts the readings that a user should hear about."""

    def __init__(
        self,
        model: Fit,
        level: float = 0.95,
        replicates: float = 1,
        weights: Any = None,
    ) -> None:
        design, self.model, self._interval = model.design, model, Interval("confidence", level)
        measured = names(design.variables[-1])
        if len(design.input_order) != 1 or design.categories:
            raise UsageError(
                "Inverting needs a model of one column of numbers or dates, and no categories. "
                f"This one reads {listed(design.input_order or column_names(design.matrix_width)) or 'no column'}."
            )
        if len(measured) > 1 or measured[0] in design.input_order:
            raise UsageError(
                f"Inverting needs a target made of one other column, which {quoted(model.results.target)} is not."
            )
        if not (isinstance(replicates, Real) and float(replicates) > 0):
            raise UsageError(
                f"The number of replicates must be above 0; {quoted(str(replicates))} is not."
            )
        self.unknown: Column = design.inputs[0]
        self.measured: Column = Column(measured[0], design.numbers[measured[0]])
        self._equations: Equations = model.equations[0]
        self._counts: Counter[int] = Counter()
        self._replicates: float = float(replicates)
        self._banded: bool = (
            model.solution.is_optimum
            and model.results.df_resid > 0
            and not (model.penalty.ridge or model.penalty.lasso)
        )
        given = NewWeights.of(design, weights)
        self._beside: dict[str, Any] = given.beside
        self._weights: float | str = given.source or design.weights or 1.0
        # Weights that are the unknown itself need not be given: each x that is tried has its own.
        self._weighted_by_unknown: bool = self._weights == self.unknown.name
        in_table = isinstance(self._weights, str) and not self._weighted_by_unknown
        self._reads_weights: bool = self._banded and in_table
        place = design.tracked.index(Name(self.unknown.name))
        with np.errstate(all="ignore"):
            self._tabulate(
                float(model.summary.stats.low[0, place]), float(model.summary.stats.high[0, place])
            )

    def open(self, data: Any) -> Source:
        """Readings: one, several, or a table with the target's column."""
        name, model = [self.measured.name], self.model
        data = (
            [data]
            if isinstance(data, Number | date) or getattr(data, "shape", None) == ()
            else data
        )
        data = (
            {name[0]: data}
            if len(getattr(data, "shape", ())) == 1 and hasattr(data, "name")
            else data
        )
        return open_source(
            data,
            name,
            na=model.design.na,
            extra=self._beside,
            positional=name,
            conventions=model.conventions,
        )

    def batches(
        self, source: Source, *, keep_cells: bool = False
    ) -> Iterator[tuple[Batch, Inversion]]:
        """The status is given by its place in STATUSES."""
        columns = [self.measured]
        if self._reads_weights:
            columns.append(
                find_weight_column(self.model.design, source, str(self._weights), columns)
            )
        for batch in source.batches(list(dict.fromkeys(columns)), keep_cells=keep_cells):
            weights = None
            if self._reads_weights:
                weights = usable_weights(batch.numbers[str(self._weights)])
            yield batch, self.invert(batch.numbers[self.measured.name], weights)

    def invert(self, readings: NDArray[Any], weights: Floats | None) -> Inversion:
        """`weights` has one for each reading, if they come from a column."""
        found, status = np.full((3, len(readings)), np.nan), np.empty(len(readings), np.uint8)

        @np.errstate(all="ignore")
        def invert_range(whole: slice) -> None:
            for span in split_into_chunks(whole, 4):
                y = evaluate(self.model.design.variables[-1], {self.measured.name: readings[span]})
                order = np.argsort(y)  # so that the tables are read in order
                own_weights = None if weights is None else weights[span][order]
                found[:, span][:, order], status[span][order] = self._invert(y[order], own_weights)

        map_threads(invert_range, len(readings), 2**14)
        status[np.isnan(readings)] = _MISSING
        self._counts.update(dict(enumerate(np.bincount(status).tolist())))
        x, low, high = map(as_moments, found) if self.unknown.kind is Kind.DATE else found
        return Inversion(x, low, high, status)

    def notes(self) -> Iterator[str]:
        x, y = quoted(self.unknown.name), quoted(self.measured.name)
        texts = {
            _MISSING: ("No estimate", f"with no value in {y}"),
            _NONE: (
                "No estimate",
                f"whose {y} the curve does not reach within the fitted range of {x}",
            ),
            _SEVERAL: (
                "No estimate",
                f"whose {y} the curve reaches more than once within the fitted range of {x}",
            ),
            _UNBOUNDED: ("An unbounded interval", "where the curve is too flat or too uncertain"),
        }
        if not self._banded:
            texts[_NO_INTERVAL] = ("No interval", "since this model has no standard errors")
        for status, (what, why) in texts.items():
            if self._counts[status]:
                yield f"{what} for {counted(self._counts[status], 'row')} {why}."
        yield from self.warnings()

    def warnings(self) -> Iterator[str]:
        """The notes on results that a caller would not expect."""
        if self._counts[_NOT_ESTIMABLE]:
            yield (
                f"No estimate for {counted(self._counts[_NOT_ESTIMABLE], 'row')}: some terms are "
                "aliased, so the fit cannot estimate the curve between the fitted values of "
                f"{quoted(self.unknown.name)}. Use fewer terms, or more distinct values."
            )
        if self._banded and self._counts[_NO_INTERVAL]:
            rows = counted(self._counts[_NO_INTERVAL], "row")
            yield f"No interval for {rows} whose weight is missing or negative."

    def _invert(self, y: Floats, weights: Floats | None) -> tuple[Floats, NDArray[np.uint8]]:
        """The estimates and both ends, (3, n), and the statuses, of n readings in rising order."""
        if not self._is_estimable:
            return np.full((3, len(y)), np.nan), np.full(len(y), _NOT_ESTIMABLE, np.uint8)
        found, status = self._estimate(y)
        if weights is not None:
            status[(status == _OK) & np.isnan(weights)] = _NO_INTERVAL
        rows = np.flatnonzero(status == _OK)
        if not len(rows):
            return found, status
        x = found[0, rows]
        if weights is None:
            low, high = (end.find(y[rows]) for end in self._ends)
        else:
            variance = 1 / (self._replicates * weights[rows])
            low, high = (search.find(y[rows], variance, x) for search in self._searches)
        # Without noise the band has no width, and rounding could put an end on the wrong side.
        # Where the fit cannot estimate the curve, nothing bounds the band.
        found[1, rows] = np.where(self._rejects(low), -np.inf, np.fmin(low, x))
        found[2, rows] = np.where(self._rejects(high), np.inf, np.fmax(high, x))
        status[np.isinf(found).any(axis=0)] = _UNBOUNDED
        return found, status

    def _estimate(self, y: Floats) -> tuple[Floats, NDArray[np.uint8]]:
        """As `_invert`, but with no ends yet."""
        found, count, spans = np.full((3, len(y)), np.nan), np.zeros(len(y), np.intp), []
        for stretch in self._stretches:
            least, most = stretch.y[0], stretch.y[-1]
            below, above = NOISE * (np.abs([least, most]) + stretch.size)
            spans.append(
                span := slice(y.searchsorted(least - below), y.searchsorted(most + above, "right"))
            )
            count[span] += 1 + (
                most - least <= above and stretch.x[0] != stretch.x[-1]
            )  # a flat one reaches it often
        for height in self._turning_heights:  # where two stretches share their last node
            doubt = NOISE * (abs(height) + self._size)
            count[y.searchsorted(height - doubt) : y.searchsorted(height + doubt, "right")] -= 1
        for stretch, span in zip(self._stretches, spans, strict=True):
            if len(rows := span.start + np.flatnonzero(count[span] == 1)):
                found[0, rows] = stretch.first_reaching(np.minimum(y[rows], stretch.y[-1]))
        status = np.array([_NONE, _OK if self._banded else _NO_INTERVAL, _SEVERAL], np.uint8)[
            np.minimum(count, 2)
        ]
        return found, status

    def _variables(self, x: Floats) -> Floats:
        return evaluate_variables(self.model.design.variables[:-1], {self.unknown.name: x}, len(x))

    def _rejects(self, x: Floats) -> Mask:
        """Where the fit cannot estimate the curve."""
        null_space = self._equations.null_space
        if null_space is None:
            return np.zeros(len(x), bool)
        return null_space.rejects(self._variables(x), [])

    def _variance(self, x: Floats) -> Floats | float:
        """That of a reading at x, as a multiple of sigma², unless each reading has its own."""
        weight = usable_weights(x) if self._weighted_by_unknown else float(self._weights)
        return 1 / (self._replicates * weight)

    def _band(self, x: Floats) -> BandPoints:
        values = self._variables(x)
        mean, leverage, gap = self._equations.at(values, [], with_errors=True)
        # A perfect fit has a band of no width, which the least unit gives without dividing by 0.
        sigma = max(self.model.results.sigma, _TINY)
        return BandPoints(
            mean=np.where(np.isfinite(values).all(axis=0), mean, np.nan),
            leverage=leverage + (gap / sigma) ** 2,
            unit=sigma * self._quantile,
        )

    @cached_property
    def _quantile(self) -> float:
        return float(self._interval.quantile(self.model.results.df_resid))

    def _curve(self, x: Floats, side: int = 0) -> Floats:
        """The prediction, or the band's upper (1) or lower (-1) edge. Outside the model's domain it is NaN."""
        values = self._variables(x)
        y, leverage, gap = self._equations.at(values, [], with_errors=bool(side))
        if side:
            found = PointValues(y, leverage + self._variance(x), gap)
            y += side * self._equations.half_width(self._interval, found)
        return np.where(np.isfinite(y) & np.isfinite(values).all(axis=0), y, np.nan)

    def _tabulate(self, low: float, high: float) -> None:
        self._is_estimable = not self._rejects(_across(low, high, _NODES[0])).any()
        if not self._is_estimable:
            return
        for count in _NODES:
            nodes = _across(low, high, count)
            y = self._curve(nodes)
            # Rounding errors go with the curve's usual size, which a pole must not sway.
            self._size = float(np.median(np.nan_to_num(np.abs(y))))
            if len(turns_of(y, self._size)[0]) < count / 64:
                break
        else:
            raise LimitError(
                f"The curve turns over {count // 64:,} times in the fitted range, too often to invert."
            )
        curve = Tabulated.of(self._curve, self._size, nodes)
        self._stretches, self._turning_heights = (
            list(curve.stretches()),
            self._curve(curve.turns).tolist(),
        )
        if not self._banded:
            return
        outward = {-1: self._outward(-1, low, high - low), 1: self._outward(1, high, high - low)}
        if self._reads_weights:
            self._searches = [
                EndSearch(self._band, inward=curve.x[::-way], outward=away, way=way, limit=limit)
                for way, (away, limit) in outward.items()
            ]
        else:
            within = [
                Tabulated.of(partial(self._edge, side, side), self._size, nodes) for side in _SIDES
            ]
            self._ends = [self._end(within, way, *path) for way, path in outward.items()]

    def _edge(self, side: int, sign: int, x: Floats) -> Floats:
        return sign * self._curve(x, side)

    def _outward(self, way: int, start: float, width: float) -> tuple[Floats, float]:
        """Nodes that lead away from one end of the fitted range, and where the domain ends."""
        nodes = _beyond(start, way * (width or abs(start) or 1.0))
        nodes = with_breaks(self._curve, self._size, nodes)[0][::way]
        # Where the model's domain ends, as a square root's does at 0, so does the interval.
        undefined = np.isnan(self._variables(nodes)).any(axis=0)
        if self._weighted_by_unknown:
            undefined |= nodes < 0
        if not undefined.any():
            return nodes, way * np.inf
        nodes = nodes[: undefined.argmax()]
        return nodes, float(nodes[-1])

    def _end(self, within: list[Tabulated], way: int, nodes: Floats, limit: float) -> _End:
        beyond = [
            Tabulated.of(partial(self._edge, side, -side), self._size, nodes) for side in _SIDES
        ]
        return _End(
            [table.going(-way) for table in within],
            [table.going(way) for table in beyond],
            way,
            limit,
        )


def as_moments(days: NDArray[Any]) -> NDArray[np.datetime64]:
    """Days since 1970-01-01 as dates with times. NaN, and a day past any calendar, is NaT."""
    return np.where(
        np.abs(days) < 1e8, np.rint(np.clip(days, -1e8, 1e8) * 86_400e6), np.nan
    ).astype("M8[us]")


class _End(NamedTuple):
    """Finds one end of the interval, starting from that end of the fitted range.

    The tables are for the band's two edges. Each is signed so that it rises to meet a reading that is signed alike.
    """

    inward: list[Tabulated]
    outward: list[Tabulated]
    way: int  # -1 for the low end, and 1 for the high
    limit: float

    def find(self, y: Floats) -> Floats:
        end, held = _first_held(self.inward, y)
        # Where the band holds the reading at the very end of the range, the interval goes on until it does not.
        exits = [
            table.first_reaching(-side * y[held])
            for side, table in zip(_SIDES, self.outward, strict=True)
        ]
        nearest = (np.fmin if self.way > 0 else np.fmax)(*exits)
        end[held] = np.where(np.isnan(nearest), self.limit, nearest)
        return end


def _first_held(edges: list[Tabulated], y: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The first x at which the band holds each reading, and whether that is where the tables begin."""
    end, held = np.full(len(y), edges[0].x[0]), np.ones(len(y), bool)
    for side, table in zip(_SIDES, edges, strict=True):
        past = side * y > table.y[0]
        end[past] = table.first_reaching(side * y[past])
        held &= ~past
    # At a pole the whole band may leap over a reading, and come back to it from the other side.
    breaks = np.concatenate([table.resumptions for table in edges])
    for start, rows in [
        (x, end == x) for x in np.unique(breaks[np.isin(breaks, end[~held])]).tolist()
    ]:
        end[rows & ~held] = _first_held([table.onward(start) for table in edges], y[rows & ~held])[
            0
        ]
    return end, held


def _across(low: float, high: float, count: int) -> Floats:
    """Nodes that crowd towards the ends, so that no period keeps step with them, and that cover every decade."""
    nodes = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2
    decades = np.geomspace(low, high, count // 4) if low > 0 or high < 0 else nodes[:0]
    return np.unique(np.clip([low, high, *nodes, *decades], low, high))


def _beyond(start: float, step: float) -> Floats:
    """Nodes from an end of the fitted range to 2^40 times its width away, with more on any way to 0."""
    nodes = [start], start + step * 2 ** np.arange(-20, 40, 1 / 32)
    to_zero = (
        np.append(start * 2.0 ** -np.arange(1, 1000), 0)
        if np.sign(start) == -np.sign(step)
        else np.empty(0)
    )
    every: Floats = np.concatenate([*nodes, to_zero])
    return every[np.isfinite(every)]
