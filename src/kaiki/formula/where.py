"""A table with only the rows that meet a condition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Column, Kind, Progress, Source
from kaiki.data.table import EmptyTableError, Result, Spread, Wrapper
from kaiki.errors import counted, printable
from kaiki.formula.derivation import FLOATS_PER_ROW, LEAST_THREAD_ROWS, MOST_ROWS
from kaiki.formula.design import Design
from kaiki.formula.expression import Expression, decide, names
from kaiki.numerics.arrays import Ints
from kaiki.numerics.threads import map_threads, split_into_chunks


class NoRowChosenError(EmptyTableError):
    """Every row of a table fails the condition."""


def with_condition(source: Source, design: Design) -> Source:
    """Return the rows that the design's `where` chooses. The source has its derived columns."""
    if design.where is None:
        return source
    columns = [Column(name, design.number_kind(name)) for name in names(design.where)]
    return ChosenRows(source, _Filter(design.where, columns))


def count_left_out(source: Source) -> int:
    """Return how many rows did not meet the condition, in the latest whole pass."""
    return getattr(source, "left_out", 0)


def describe_left_out(condition: Expression, left_out: int, total: int) -> str:
    rows = counted(total, "row")
    return f"Left out {left_out:,} of {rows}, which do not meet {printable(condition.text)}."


class ChosenRows(Wrapper):
    """Only a pass that is `fitting` leaves rows out."""

    def __init__(self, inner: Source, chooser: _Filter) -> None:
        super().__init__(inner)
        self._filter = chooser
        self.left_out = 0

    @property
    def spread(self) -> Spread | None:
        return None if self.inner.spread is None else self._spread

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        if not fitting:
            yield from self.inner.batches(columns, keep_cells=keep_cells)
            return
        counts = _Counts()
        batches = self.inner.batches(self._filter.inputs(columns), fitting=True)
        for batch in self._filter.apply(batches, columns, counts):
            self.left_out = max(self.left_out, counts.left_out)  # an endless stream has no end
            yield batch
        self._finish(counts)

    def _spread(
        self,
        columns: Sequence[Column],
        progress: Progress,
        work: Callable[[Callable[[], Iterable[Batch]], int], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        assert self.inner.spread is not None
        result: Result
        result, counts = self.inner.spread(
            self._filter.inputs(columns),
            progress,
            partial(_work_on_chosen, work, self._filter, columns),
            partial(_combine_with_counts, combine),
        )
        self._finish(counts)
        return result

    def _finish(self, counts: _Counts) -> None:
        self.left_out = counts.left_out
        if counts.left_out and not counts.chosen:
            condition = printable(self._filter.condition.text)
            problem = f"None of the table's {counted(counts.left_out, 'row')} meets {condition}."
            raise NoRowChosenError(" ".join([problem, *self.notes]))


@dataclass
class _Counts:
    chosen: int = 0
    left_out: int = 0


@dataclass(frozen=True)
class _Filter:
    """It holds no table, so a worker can be sent it."""

    condition: Expression
    columns: Sequence[Column]  # those that the condition reads

    def inputs(self, columns: Sequence[Column]) -> list[Column]:
        return list(dict.fromkeys([*columns, *self.columns]))

    def apply(
        self, batches: Iterable[Batch], columns: Sequence[Column], counts: _Counts
    ) -> Iterator[Batch]:
        """Turn batches of the `inputs` into the chosen rows of just these columns."""
        for whole in batches:
            for batch in whole.split(MOST_ROWS):
                parts = map_threads(partial(self._choose, batch), batch.size, LEAST_THREAD_ROWS)
                rows = np.concatenate(parts)
                counts.chosen += len(rows)
                counts.left_out += batch.size - len(rows)
                if len(rows):
                    yield _pick(batch, columns, rows)

    @np.errstate(all="ignore")
    def _choose(self, batch: Batch, span: slice) -> Ints:
        """Return the rows in which the condition is true, and so neither 0 nor missing."""
        chosen = []
        for chunk in split_into_chunks(span, FLOATS_PER_ROW):
            numbers = {name: batch.numbers[name][chunk] for name, _ in self.columns}
            holds = decide(self.condition, numbers).true
            chosen.append(chunk.start + np.flatnonzero(holds))
        return np.concatenate(chosen)


def _pick(batch: Batch, columns: Sequence[Column], rows: Ints) -> Batch:
    """Copy some rows of some columns, on every core."""
    copies = []

    def reserve(values: NDArray[Any]) -> NDArray[Any]:
        copy = np.empty(len(rows), values.dtype)
        copies.append((values, copy))
        return copy

    def fill(span: slice) -> None:
        for values, copy in copies:
            _take(values, rows[span], out=copy[span])

    numbers = {}
    labels = {}
    clocks = {}
    for name, kind in columns:
        if kind in (Kind.TEXT, Kind.LEVEL):
            labels[name] = replace(batch.labels[name], codes=reserve(batch.labels[name].codes))
        elif kind is Kind.CLOCK:
            clocks[name] = reserve(batch.clocks[name])
        else:
            numbers[name] = reserve(batch.numbers[name])
    map_threads(fill, len(rows), LEAST_THREAD_ROWS)
    return Batch(
        size=len(rows),
        numbers=numbers,
        labels=labels,
        locate=lambda row: batch.locate(int(rows[row])),
        progress=batch.progress,
        clocks=clocks,
    )


def _take(values: NDArray[Any], rows: Ints, *, out: NDArray[Any]) -> None:
    if values.flags.c_contiguous:
        values.take(rows, out=out, mode="wrap")  # quicker than a check of the bounds
    else:  # `take` would first copy all of it
        out[:] = values[rows]


def _work_on_chosen(
    work: Callable[[Callable[[], Iterable[Batch]], int], Result],
    chooser: _Filter,
    columns: Sequence[Column],
    batches: Callable[[], Iterable[Batch]],
    number: int,
) -> tuple[Result, _Counts]:
    counts = _Counts()
    return work(lambda: chooser.apply(batches(), columns, counts), number), counts


def _combine_with_counts(
    combine: Callable[[Result, Result], Result],
    first: tuple[Result, _Counts],
    second: tuple[Result, _Counts],
) -> tuple[Result, _Counts]:
    counts = _Counts(first[1].chosen + second[1].chosen, first[1].left_out + second[1].left_out)
    return combine(first[0], second[0]), counts
