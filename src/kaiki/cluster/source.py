"""A `Source` whose partitions are read by Dask's workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from kaiki.cluster.agreement import (
    PartitionConflict,
    PartitionsRead,
    Styles,
    join_neighbours,
    read_in_order,
)
from kaiki.cluster.scheduler import Delayed, compute, task, tree
from kaiki.data.style import ReadingRules
from kaiki.data.table import Batch, Column, EmptyTableError, Kind, Progress, Result
from kaiki.data.tables import Tables
from kaiki.errors import KaikiError

Work: TypeAlias = Callable[[Callable[[], Iterable[Batch]], int], Result]


class Partition(NamedTuple):
    """On a worker, `open` takes the rules and the values of the `inputs`, and gives a table."""

    open: Callable[..., Tables]
    inputs: Sequence[Delayed] = ()


class Judgement(NamedTuple):
    """What a column's first cells show, as a worker sends it back."""

    kind: Kind
    identifies_rows: bool
    is_empty: bool
    holds_data: bool
    declared_levels: Sequence[Any]

    @staticmethod
    def of(table: Tables, name: str) -> Judgement:
        return Judgement(
            kind=table.kind(name),
            identifies_rows=table.identifies_rows(name),
            is_empty=table.is_empty(name),
            holds_data=table.holds_data(name),
            declared_levels=table.declared_levels(name),
        )


class Partitioned(ABC):
    """Columns are judged when asked about: the `wanted` ones together, then all the others."""

    replayable = True

    def __init__(
        self, rules: ReadingRules, wanted: Sequence[str], address: str | None = None
    ) -> None:
        self._rules = rules
        self._wanted = wanted
        self._address = address
        self.na = rules.na
        self._judged: dict[str, Judgement] = {}
        self._types: dict[str, str] = {}  # which only the workers see

    @property
    @abstractmethod
    def _outline(self) -> Tables:
        """The table with its header and no rows."""

    @abstractmethod
    def _judge(self, names: Sequence[str]) -> dict[str, Judgement]:
        """Ask the workers about some columns."""

    @abstractmethod
    def _partitions(self, names: Sequence[str]) -> Sequence[Partition]:
        """In order, each with at least these columns."""

    @property
    def names(self) -> Sequence[str]:
        return self._outline.names

    @property
    def notes(self) -> Sequence[str]:
        return list(self._rules.notes)

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        conventions = self._outline.conventions
        for name, stored in self._types.items():
            conventions.setdefault(name, {})["type"] = stored
        return conventions

    def find(self, name: str) -> str:
        return self._outline.find(name)

    def kind(self, name: str) -> Kind:
        return self._judgement(self.find(name)).kind

    def identifies_rows(self, name: str) -> bool:
        return self._judgement(self.find(name)).identifies_rows

    def is_empty(self, name: str) -> bool:
        return self._judgement(self.find(name)).is_empty

    def holds_data(self, name: str) -> bool:
        return self._judgement(self.find(name)).holds_data

    def holds_booleans(self, name: str) -> bool:
        return self._outline.holds_booleans(name)

    def declared_levels(self, name: str) -> Sequence[Any]:
        return self._judgement(self.find(name)).declared_levels

    def spread(
        self,
        columns: Sequence[Column],
        progress: Progress,
        work: Work[Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        partitions = self._partitions([self.find(name) for name, _ in columns])

        def read(numbers: range, styles: Styles) -> PartitionsRead:
            def report(share: float | None) -> None:
                done = numbers.start + (share or 0) * len(numbers)
                progress(done / len(partitions))

            parts = []
            for number in numbers:
                partition = partitions[number]
                summarise = task(
                    _summarise, work, columns, self._rules, styles, number, partition.open
                )
                parts.append(summarise(*partition.inputs))
            joined = tree(partial(join_neighbours, combine), parts)
            whole: PartitionsRead = compute(joined, self._address, steps=parts, progress=report)
            return whole

        reading = read_in_order(len(partitions), read, combine)
        progress(1.0)
        self._rules.note(*reading.notes)
        self._types.update(reading.types)
        for name, style in reading.styles.items():
            self._outline.column(name).style = style
        result: Result = reading.result
        return result

    def _judgement(self, name: str) -> Judgement:
        if name not in self._judged:
            wanted = self._find_wanted()
            names = wanted if name in wanted else self.names
            unjudged = [each for each in dict.fromkeys(names) if each not in self._judged]
            self._judged |= self._judge(unjudged)
        return self._judged[name]

    def _find_wanted(self) -> list[str]:
        """Give those of the wanted columns that the table has, as it spells them."""
        found = []
        for name in self._wanted:
            with suppress(KaikiError):
                found.append(self.find(name))
        return found


def _summarise(
    work: Work[Any],
    columns: Sequence[Column],
    rules: ReadingRules,
    styles: Styles,
    number: int,
    open_table: Callable[..., Tables],
    *inputs: Any,
) -> PartitionsRead:
    """On a worker, do the work on one partition, beginning from the given styles."""

    def batches() -> Iterator[Batch]:
        with suppress(EmptyTableError):
            yield from table.batches(columns, fitting=True)

    try:
        table = open_table(replace(rules, notes={}), *inputs)
        for name, style in styles.items():
            table.column(name).style = deepcopy(style)
        result = work(batches, number)
        shown = {name: table.column(name).style for name, _ in columns}
        return PartitionsRead(
            start=number,
            result=result,
            styles=shown,
            types={name: own["type"] for name, own in table.conventions.items() if "type" in own},
            notes=tuple(table.notes),
        )
    except KaikiError as error:
        raise PartitionConflict(number, error) from None
