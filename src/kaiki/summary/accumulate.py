"""The one pass over a table that gives its summary, on this machine or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Protocol

from kaiki.data import Batch
from kaiki.data.passes import Table
from kaiki.data.table import EmptyTableError
from kaiki.errors import DataError, counted, quoted
from kaiki.formula.design import Design
from kaiki.formula.matrix import read_as_matrix
from kaiki.summary.combine import add_optional
from kaiki.summary.layout import Layout, find_layout
from kaiki.summary.summary import Summary

# With fewer columns, or a greater share of non-zeros, a sparse matrix is summed faster as dense.
_FEW_COLUMNS = 100
_FEW_NONZEROS = 0.1


class Accumulator(Protocol):
    """A running summary. One kind sums groups, and one chooses a precision for each batch."""

    @property
    def layout(self) -> Layout | None:
        """That of the rows so far, or None if there are none."""

    def add(self, batch: Batch, layout: Layout) -> None:
        """Add a batch, whose own levels are those of `layout`."""

    def result(self) -> Summary | None:
        """Return the summary of the rows so far."""

    def for_partition(self, number: int) -> Accumulator:
        """Return an empty accumulator of the same kind, for one partition on a cluster."""


def accumulate(
    table: Table, design: Design, accumulator: Accumulator, *, stop_if_wide: bool = False
) -> Summary | None:
    """Add every row of a table to an accumulator, and return its summary.

    Levels may turn out too many for a Gram matrix. That is a LimitError, or with `stop_if_wide`
    the result None.
    """
    if table.spread is not None:
        work = partial(_accumulate_partition, design, accumulator.for_partition)
        return require_rows(add_optional(accumulator.result(), table.spread(work, add_optional)))

    if _is_very_sparse(table):
        table = read_as_matrix(design, table)
    try:
        for batch in table.batches():
            layout = find_layout(design, batch)
            if stop_if_wide and design.categories:
                grown = layout.union(accumulator.layout or layout)
                if grown.is_wide:
                    return None
                if accumulator.layout is None or grown.size > accumulator.layout.size:
                    table.keep_longer()  # while new levels come, they may yet be too many
            accumulator.add(batch, layout)
    except EmptyTableError:
        if accumulator.layout is None:  # an update may add no rows, but a fit needs some
            raise
    return require_rows(accumulator.result())


def require_rows(summary: Summary | None) -> Summary:
    """Return a summary that has rows, or say why there are none."""
    if summary is not None and summary.row_count:
        return summary
    if summary is None or not summary.stats.dropped:
        raise DataError("The table has no rows.")
    name, count = summary.stats.dropped.most_common(1)[0]
    cause = "a weight of 0" if name is None else f"no value in column {quoted(name)}"
    raise DataError(f"No rows are left to fit: {counted(count, 'row')} had {cause}.")


def _accumulate_partition(
    design: Design,
    start: Callable[[int], Accumulator],
    batches: Callable[[], Iterable[Batch]],
    number: int,
) -> Summary | None:
    accumulator = start(number)
    with suppress(EmptyTableError):
        for batch in batches():
            accumulator.add(batch, find_layout(design, batch))
    return accumulator.result()


def _is_very_sparse(table: Table) -> bool:
    matrix = table.sparse
    if matrix is None or matrix.width <= _FEW_COLUMNS:
        return False
    return bool(matrix.entries < _FEW_NONZEROS * matrix.rows * matrix.width)
