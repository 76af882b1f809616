"""A table with only the rows that meet a condition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kaiki.data import Batch, Column, Progress, Source
from kaiki.data.chosen import choose_rows
from kaiki.data.table import EmptyTableError, Result, Spread, Wrapper
from kaiki.errors import counted, printable
from kaiki.formula.derivation import MOST_MASK_ROWS, compute_in_chunks
from kaiki.formula.design import Design
from kaiki.formula.evaluation import decide
from kaiki.formula.expression import Comparison, Derived, Expression, Name, Text, names
from kaiki.numerics.arrays import Mask

_MOST_COPIED_ROWS = 2**19  # of a batch. Longer copies would each need fresh memory, which is slow


class NoRowChosenError(EmptyTableError):
    """Every row of a table fails the condition."""


def with_condition(source: Source, design: Design) -> Source:
    """Return the rows that the design's `where` chooses. The source has its derived columns."""
    if design.where is None:
        return source
    columns = [Column(name, design.number_kind(name)) for name in names(design.where)]
    chooser = _Filter(
        condition=design.where,
        columns=columns,
        most_rows=MOST_MASK_ROWS if reads_plain_columns(design) else _MOST_COPIED_ROWS,
        may_compile=not source.files,
    )
    return ChosenRows(source, chooser)


def reads_plain_columns(design: Design) -> bool:
    """Whether the fit can read the chosen rows where they lie, so that none need be copied."""
    if design.labels or design.weights is not None:
        return False
    return all(isinstance(node, Name) for node in design.variables)


def count_left_out(source: Source) -> int:
    """Return how many rows did not meet the condition, in the latest whole pass."""
    return getattr(source, "left_out", 0)


def describe_left_out(condition: Expression, left_out: int, total: int) -> str:
    rows = counted(total, "row")
    if not left_out:
        return f"Every row meets {printable(condition.text)}."
    return f"Left out {left_out:,} of {rows}, which do not meet {printable(condition.text)}."


def spell_complete_rows(designs: Sequence[Design]) -> str:
    """Return the condition that a row has the columns which only some of the designs use."""
    used = [design.columns for design in designs]
    conditions: dict[str, None] = {}
    for design, columns in zip(designs, used, strict=True):
        for column in columns:
            if all(column in others for others in used):
                continue
            definition = design.derived.get(column.name)
            node = Name(column.name) if definition is None else Derived.of(definition)
            if definition is None and column in design.labels:
                conditions[Comparison(node, "!=", Text("")).text] = None
            else:
                conditions[Comparison(node, "==", node).text] = None
    return " and ".join(conditions)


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


@dataclass(frozen=True, kw_only=True)
class _Filter:
    """It holds no table, so a worker can be sent it."""

    condition: Expression
    columns: Sequence[Column]  # those that the condition reads
    most_rows: int  # in a batch, before any is left out
    may_compile: bool  # a file's time goes on parsing, so loading Numba would not pay

    def inputs(self, columns: Sequence[Column]) -> list[Column]:
        return list(dict.fromkeys([*columns, *self.columns]))

    def apply(
        self, batches: Iterable[Batch], columns: Sequence[Column], counts: _Counts
    ) -> Iterator[Batch]:
        """Turn batches of the `inputs` into the chosen rows of just these columns."""
        for whole in batches:
            for batch in whole.split(self.most_rows):
                is_chosen = self._choose(batch)
                chosen = choose_rows(batch.only(columns), is_chosen, may_compile=self.may_compile)
                counts.chosen += chosen.size
                counts.left_out += batch.size - chosen.size
                if chosen.size:
                    yield chosen

    def _choose(self, batch: Batch) -> Mask:
        """Mark the rows in which the condition is true, and so neither 0 nor missing."""

        def choose(rows: slice) -> Any:
            numbers = {name: batch.numbers[name][rows] for name, _ in self.columns}
            return decide(self.condition, numbers).true

        return compute_in_chunks(choose, batch.size, np.bool_)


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
