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
from kaiki.data.passes import ReadBatches, Table
from kaiki.errors import DataError, UsageError, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import names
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
    is_default: bool = False  # so that random folds may stand in, if the table has too few times


def choose_scheme(options: FoldOptions, design: Design, source: Source) -> Scheme:
    """Validate forwards where a trend is a date, and otherwise keep any clusters together."""
    by = None if options.by is None else source.find(options.by)
    trend = _find_trend(design)
    name = options.scheme
    if name is None and by is not None:
        name = "forward" if source.kind(by) is Kind.DATE else "cluster"
    elif name is None and trend is not None:
        name = "forward"
    elif name is None:
        name = "cluster" if design.clusters else "random"

    column = None
    if name == "forward":
        column = trend if by is None else _time_column(by, source)
    elif name == "cluster":
        column = _cluster_column(by, design, source)
    return Scheme(
        name=name,
        count=options.count,
        seed=options.seed,
        column=column,
        is_default=options.scheme is None and by is None,
    )


def _find_trend(design: Design) -> Column | None:
    """Return the first date that a variable follows. One made of two dates is a duration."""
    for variable in design.variables[:-1]:
        dates = [name for name in names(variable) if design.numbers[name] is Kind.DATE]
        if len(dates) == 1:
            return Column(dates[0], Kind.DATE)
    return None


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


def make_folds(scheme: Scheme, table: Table, design: Design) -> Folds:
    """Return the rule that gives each of a table's rows its fold."""
    if scheme.name == "random":
        return RandomFolds(count=scheme.count, seed=scheme.seed)
    table.keep_all()
    if scheme.name == "forward":
        return _cut_into_blocks(scheme, table, design)
    return _deal_clusters(scheme, table, design)


def _cut_into_blocks(scheme: Scheme, table: Table, design: Design) -> Folds:
    column = None if scheme.column is None else scheme.column.name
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
