"""The schemes of cross-validation: which one suits a model, and the folds that it gives a table.

Random folds follow from each row's position. The other two schemes first read the table once, to
count the rows at each time or to list the clusters.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add, or_
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.label_coder import LabelCoder
from kaiki.data.passes import ReadBatches, Table
from kaiki.errors import DataError, UsageError, quoted
from kaiki.formula import calendar
from kaiki.formula.design import Design
from kaiki.formula.expression import Call, Expression, names
from kaiki.formula.lags.calls import find_lags
from kaiki.formula.lags.history import RowCounter
from kaiki.formula.lags.order import find_dates
from kaiki.formula.rows import observations
from kaiki.numerics.arrays import Ints
from kaiki.numerics.threads import split_into_chunks
from kaiki.solve.selection.timeline import Timeline
from kaiki.summary.folds import (
    ROWS_PER_PARTITION,
    ClusterFolds,
    Folds,
    RandomFolds,
    TimeBlocks,
    read_times,
)

SchemeName: TypeAlias = Literal["random", "forward", "cluster"]
Found = TypeVar("Found")

_LEAST_FOLDS = 2  # a standard error needs two


@dataclass(frozen=True, kw_only=True)
class FoldOptions:
    """What the user asked for. None leaves the choice to `choose_scheme`."""

    count: int
    seed: int
    scheme: SchemeName | None
    by: str | None


@dataclass(frozen=True, kw_only=True)
class Scheme:
    name: SchemeName
    count: int
    seed: int
    column: Column | None = None  # of times or clusters. Without one, time is the row's position
    units: Column | None = None  # within which that position is counted, if not in the table
    is_default: bool = False  # so that random folds may stand in, if the table has too few times

    @property
    def columns(self) -> list[Column]:
        """What it reads from the table."""
        return [column for column in (self.column, self.units) if column is not None]

    @property
    def by(self) -> str | None:
        """The name in a batch of the times or clusters, once `number_rows` has been called."""
        if self.units is not None:
            return f"row within {self.units.name}"
        return None if self.column is None else self.column.name


def choose_scheme(options: FoldOptions, design: Design, source: Source) -> Scheme:
    """Validate forwards where a model has a trend or a lag, and otherwise by any clusters."""
    by = None if options.by is None else source.find(options.by)
    trend = _find_trend(design)
    lags = find_lags(design)
    name = options.scheme
    if name is None and by is not None:
        name = "forward" if source.kind(by) is Kind.DATE else "cluster"
    elif name is None and (trend is not None or lags):
        name = "forward"
    elif name is None:
        name = "cluster" if design.clusters else "random"

    column = None
    units = None
    if name == "forward" and by is not None:
        column = _time_column(by, source)
    elif name == "forward":
        column = trend or (_find_only_date(source) if lags else None)
        if column is None:
            units = next(filter(None, [lag.unit_column(design) for lag in lags]), None)
    elif name == "cluster":
        column = _cluster_column(by, design, source)
    return Scheme(
        name=name,
        count=options.count,
        seed=options.seed,
        column=column,
        units=units,
        is_default=options.scheme is None and by is None,
    )


def _find_trend(design: Design) -> Column | None:
    """Return the first date that a variable follows. One made of two dates is a duration."""
    for variable in design.variables[:-1]:
        dates = set(_find_dates_followed(variable, design))
        if len(dates) == 1:
            return Column(dates.pop(), Kind.DATE)
    return None


def _find_dates_followed(node: Expression, design: Design) -> Iterator[str]:
    """Yield the dates that an expression reads, except for a season, which comes round again."""
    for name in names(node):
        match design.derived.get(name):
            case None if Kind.DATE in (design.numbers.get(name), design.raw.get(name)):
                yield name
            case Call(part) if part in calendar.LEVELS:
                pass
            case Expression() as definition:
                yield from _find_dates_followed(definition, design)


def _find_only_date(source: Source) -> Column | None:
    dates = find_dates(source)
    return Column(dates[0], Kind.DATE) if len(dates) == 1 else None


def _time_column(name: str, source: Source) -> Column:
    kind = source.kind(name)
    if kind is Kind.TEXT:
        raise UsageError(
            f"Validating forwards needs dates or numbers, and column {quoted(name)} holds text."
        )
    return Column(name, kind)


def _cluster_column(name: str | None, design: Design, source: Source) -> Column:
    if name is None and design.clusters:
        return design.clusters[0]
    if name is None:
        raise UsageError(
            "Folds that keep a cluster together need its column. Name it with cv_by= or --cv-by."
        )
    kind = Kind.TEXT if source.kind(name) is Kind.TEXT else Kind.LEVEL
    return Column(name, dict(design.labels).get(name, kind))


def number_rows(table: Table, scheme: Scheme | None) -> Table:
    """Return the table with each row's position within its unit, if the scheme goes by that."""
    if scheme is None or scheme.units is None:
        return table
    units = scheme.units.name
    name = str(scheme.by)

    def batches() -> Iterator[Batch]:
        coder = LabelCoder()
        counter = RowCounter()
        for batch in table.batches():
            positions = counter.number(coder.recode(batch.labels[units]))
            yield replace(batch, numbers={**batch.numbers, name: positions})

    return replace(table, batches=batches)


def make_folds(scheme: Scheme, table: Table, design: Design) -> Folds:
    """Return the rule that gives each of a table's rows its fold."""
    if scheme.name == "random":
        return RandomFolds(count=scheme.count, seed=scheme.seed)
    table.keep_all()
    if scheme.name == "forward":
        return _cut_into_blocks(scheme, table, design)
    return _deal_clusters(scheme, table, design)


def _cut_into_blocks(scheme: Scheme, table: Table, design: Design) -> Folds:
    column = scheme.by
    timeline = _survey(table, partial(_count_times, design, column), add)
    starts = timeline.block_starts(scheme.count)
    if len(starts) >= _LEAST_FOLDS:
        return TimeBlocks(column=column, starts=starts)
    if scheme.is_default:
        return make_folds(replace(scheme, name="random"), table, design)
    times = "rows" if column is None else f"different values of {quoted(column)}"
    raise DataError(f"Validating forwards needs at least {_LEAST_FOLDS + 1} {times}.")


def _deal_clusters(scheme: Scheme, table: Table, design: Design) -> Folds:
    assert scheme.column is not None
    column = scheme.column.name
    clusters = sorted(_survey(table, partial(_list_clusters, design, column), or_))
    if not clusters:  # no row can be fitted, and the next pass says why
        return RandomFolds(count=scheme.count, seed=scheme.seed)
    if len(clusters) < _LEAST_FOLDS:
        raise DataError(
            f"Folds that keep a cluster together need at least {_LEAST_FOLDS} different values of "
            f"{quoted(column)}."
        )
    count = min(scheme.count, len(clusters))
    folds = np.random.default_rng(scheme.seed).permutation(len(clusters)) % count
    fold_of = dict(zip(clusters, folds.tolist(), strict=True))
    return ClusterFolds(column=column, count=count, fold_of=fold_of)


def _survey(
    table: Table,
    work: Callable[[ReadBatches, int], Found],
    combine: Callable[[Found, Found], Found],
) -> Found:
    """Do some work on the table here, or on each partition where it lies."""
    if table.spread is None:
        return work(table.batches, 0)
    found: Found = table.spread(work, combine)
    return found


def _count_times(
    design: Design, column: str | None, batches: ReadBatches, partition: int
) -> Timeline:
    timeline = Timeline.empty()
    first_row = partition * ROWS_PER_PARTITION
    for batch in batches():
        times = read_times(batch, column, first_row)
        for rows in _find_observations(design, batch):
            timeline = timeline.with_times(times[rows])
        first_row += batch.size
    return timeline


def _list_clusters(design: Design, column: str, batches: ReadBatches, partition: int) -> set[str]:
    """The rows that lack a cluster are one more, named ""."""
    clusters: set[str] = set()
    for batch in batches():
        labels = batch.labels[column]
        known = np.array([*labels.names, ""], object)
        is_used = np.zeros(len(known), bool)
        for rows in _find_observations(design, batch):
            is_used[labels.codes[rows]] = True
        clusters.update(known[is_used])
    return clusters


def _find_observations(design: Design, batch: Batch) -> Iterator[slice | Ints]:
    """Yield where the rows that the fit uses stand, a chunk at a time."""
    for span in split_into_chunks(slice(0, batch.size), len(design.tracked)):
        yield observations(design, batch, span).positions
