"""A Dask frame, series or array, with any further columns beside it, paired by position."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import collections_to_expr
from dask.delayed import Delayed as Handle
from dask.highlevelgraph import HighLevelGraph

from kaiki.cluster import samples
from kaiki.cluster.blocks import block_columns, cut, joined
from kaiki.cluster.scheduler import Delayed, compute, task, tree
from kaiki.cluster.source import Judgement, Partition, Partitioned, Work
from kaiki.data.formats.columns import MemoryTable, as_column
from kaiki.data.identifiers import may_number_rows
from kaiki.data.memory import open_memory
from kaiki.data.raw import Cells, Locate, chunk_rows
from kaiki.data.reader import TableReader
from kaiki.data.source import Extra, Tables
from kaiki.data.style import ReadingRules
from kaiki.data.table import Batch, Column, Progress, Result
from kaiki.errors import DataError, UsageError, counted, quoted

# For the table and then each further column: the rows of some blocks that make up one partition.
Cuts = Sequence[Sequence[slice]]


class Misaligned(DataError):
    """Blocks that were taken to hold the same rows differ in length."""


class DaskCollection(Partitioned):
    files = ()

    def __init__(
        self,
        data: Any,
        rules: ReadingRules,
        wanted: Sequence[str],
        extra: Extra,
        positional: Sequence[str],
    ) -> None:
        super().__init__(rules, wanted)
        self._data = _checked(data, "The table")
        beside = {name: _as_collection(values, name) for name, values in (extra or {}).items()}
        empty = _without_rows(self._data)
        self._dtypes = [column.dtype for column in block_columns(empty)]
        self._own = len(self._dtypes)
        more = {name: _only_column(_without_rows(values), name) for name, values in beside.items()}
        self._dtypes += [column.dtype for column in more.values()]
        self._empty = Tables(
            TableReader(open_memory(empty, inputs=positional), rules, positional=positional),
            rules,
            extra=more,
        )
        self._beside = dict(zip(self.names[self._own :], beside.values(), strict=True))
        self._place = {name: place for place, name in enumerate(self.names)}
        self._samples: dict[str, Delayed] = {}  # for a column whose type does not tell its kind
        self._count = False  # whether rows must be counted to line the blocks up

    @property
    def _outline(self) -> Tables:
        return self._empty

    def spread(
        self,
        columns: Sequence[Column],
        progress: Progress,
        work: Work[Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        try:
            return super().spread(columns, progress, work, combine)
        except Misaligned:
            self._count = True
        return super().spread(columns, progress, work, combine)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        def fetch(partition: Partition) -> TableReader:
            return partition.open(self._rules, *dask.compute(*partition.inputs)).first

        self._count = True
        names = self.names if keep_cells else [self.find(name) for name, _ in columns]
        first, *later = (partial(fetch, partition) for partition in self._partitions(names))
        return Tables(first(), self._rules, later=later).batches(
            columns, keep_cells=keep_cells, fitting=fitting
        )

    def _judge(self, names: Sequence[str]) -> dict[str, Judgement]:
        """Columns of numbers or dates are judged by their type, unless they may be row numbers."""
        judged = {name: Judgement.of(self._empty, name) for name in names}
        untyped = [name for name in names if self._needs_sample(name)]
        for group, collection in self._collections(untyped):
            found, sample = samples.draw(
                group, _blocks([collection])[0], self._columns(group), self._rules
            )
            self._samples |= dict.fromkeys(group, sample)
            for name, sampled in found.items():
                if name in self._beside:
                    judged[name] = judged[name]._replace(kind=sampled.kind)
                elif not judged[name].identifies_rows:
                    judged[name] = sampled
        return judged

    def _needs_sample(self, name: str) -> bool:
        return self._dtypes[self._place[name]].kind not in "biufmM" or may_number_rows(name)

    def _partitions(self, names: Sequence[str]) -> list[Partition]:
        names = list(
            dict.fromkeys(names if set(names) - set(self._beside) else [self.names[0], *names])
        )
        self._judged |= self._judge([name for name in names if name not in self._judged])
        groups, collections = zip(*self._collections(names), strict=True)
        header = [name for group in groups for name in group]
        blocks = _blocks(collections)
        pickers = [self._columns(group) for group in groups]
        drawn = list(
            {
                self._samples[name].key: self._samples[name]
                for name in names
                if name in self._samples
            }.values()
        )
        return [
            Partition(
                partial(
                    _open, header, pickers, [[rows for _, rows in each] for each in pieces], number
                ),
                [*(blocks[i][block] for i, each in enumerate(pieces) for block, _ in each), *drawn],
            )
            for number, pieces in enumerate(self._lined_up(groups, collections, blocks))
        ]

    def _collections(self, names: Sequence[str]) -> list[tuple[list[str], Any]]:
        """The collections that hold some columns, the table first. A frame is cut down to those."""
        own = [name for name in names if name not in self._beside]
        data = self._data
        if own and not isinstance(data, da.Array) and data.ndim == 2:
            data = data[[data.columns[self._place[name]] for name in own]]
        beside = [([name], self._beside[name]) for name in names if name in self._beside]
        return [(own, data), *beside] if own else beside

    def _columns(self, group: Sequence[str]) -> Callable[[Any], list[Any]]:
        """What takes these columns from a block of their collection."""
        whole = group[0] in self._beside or not isinstance(self._data, da.Array)
        return partial(
            block_columns, places=None if whole else [self._place[name] for name in group]
        )

    def _lined_up(
        self,
        groups: Sequence[Sequence[str]],
        collections: Sequence[Any],
        blocks: Sequence[Sequence[Delayed]],
    ) -> list[list[list[tuple[int, slice]]]]:
        """For each of the table's blocks, find the same rows in each collection's blocks."""
        sizes = [_known_sizes(collection) for collection in collections]
        alike = len({len(each) for each in blocks}) == 1 and None in sizes and not self._count
        if alike or len(blocks) == 1:
            return [[[(number, slice(None))]] * len(blocks) for number in range(len(blocks[0]))]
        ends = [
            [
                0,
                *accumulate(
                    known or compute(tree(list.__add__, [task(_size)(block) for block in each]))
                ),
            ]
            for known, each in zip(sizes, blocks, strict=True)
        ]
        for (name, *_), (*_, size) in zip(groups, ends, strict=True):
            if size != ends[0][-1]:
                has = f"{quoted(name)} has {counted(size, 'value')}"
                raise DataError(f"{has}, but the table has {counted(ends[0][-1], 'row')}.")
        return [
            [[(number, slice(None))], *(_pieces(each, start, stop) for each in ends[1:])]
            for number, (start, stop) in enumerate(pairwise(ends[0]))
        ]


class _PartitionTable(MemoryTable):
    """One partition. Its cells are read by the whole table's samples."""

    def __init__(
        self, header: Sequence[str], columns: Sequence[Any], number: int, drawn: Mapping[str, Cells]
    ) -> None:
        super().__init__(header, columns.__getitem__)
        self._number = number
        self._drawn = drawn

    def sample(self, index: int) -> Cells:
        return (
            self._drawn[self.header[index]]
            if self.header[index] in self._drawn
            else super().sample(index)
        )

    def rows_from(self, start: int) -> Locate:
        return lambda row: f"partition {self._number}, row {start + row + 1}"


def _open(
    header: Sequence[str],
    pickers: Sequence[Callable[[Any], list[Any]]],
    cuts: Cuts,
    number: int,
    rules: ReadingRules,
    *inputs: Any,
) -> Tables:
    """The inputs are a block for each cut, and then the samples."""
    rest = iter(inputs)
    columns = list[Any]()
    for pick, slices in zip(pickers, cuts, strict=True):
        pieces = [[cut(column, rows) for column in pick(next(rest))] for rows in slices]
        columns += map(joined, zip(*pieces, strict=True))
    if len(set(map(len, columns))) > 1:
        raise Misaligned(
            f"The blocks of partition {number} do not have the lengths that were "
            "declared or counted."
        )
    drawn = {name: cells for each in rest for name, cells in each.items()}
    table = _PartitionTable(header, list(map(as_column, columns, header)), number, drawn)
    return Tables(TableReader(table, rules, header), rules)


def _pieces(ends: Sequence[int], start: int, stop: int) -> list[tuple[int, slice]]:
    """Find a range of rows in the blocks that end at `ends`. An empty one still has a block."""
    block = min(bisect_right(ends, start), len(ends) - 1) - 1
    pieces = [(block, slice(start - ends[block], stop - ends[block]))]
    while ends[block := block + 1] < stop:
        pieces.append((block, slice(stop - ends[block])))
    return pieces


def _blocks(collections: Sequence[Any]) -> list[list[Delayed]]:
    """Each collection's blocks, as tasks.

    Frames are optimised together. Apart, each might repeat a shuffle that they share, and get
    another order. No documented call does that: `dask.optimize` would still read every column.
    """
    frames = [each for each in collections if not isinstance(each, da.Array)]
    keys: Iterator[Any] = iter(())
    if frames:
        with dask.config.set(
            {"optimization.tune.active": False}
        ):  # which would join partitions, and renumber them
            plan = collections_to_expr(frames).optimize()
        layer = f"kaiki-frames-{uuid4().hex}"
        graph = HighLevelGraph.from_collections(layer, plan.__dask_graph__())
        keys = iter(plan.__dask_keys__())
    return [
        list(each.to_delayed().ravel())
        if isinstance(each, da.Array)
        else [Handle(key, graph, layer=layer) for key in next(keys)]
        for each in collections
    ]


def _size(block: Any) -> list[int]:
    return [block.shape[0]]


def _known_sizes(collection: Any) -> Sequence[int] | None:
    return (
        collection.chunks[0]
        if isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
        else None
    )


def _checked(collection: Any, what: str) -> Any:
    """A frame, a series, or an array whose blocks hold whole rows."""
    if not isinstance(collection, da.Array):
        import dask.dataframe as dd

        if not isinstance(collection, dd.DataFrame | dd.Series):
            raise UsageError(
                f"{what} is a Dask {type(collection).__name__}, which cannot be read. "
                "Give a Dask frame, series or array."
            )
        return collection
    if collection.ndim not in (1, 2):
        raise DataError(f"{what} must have rows and columns, but its shape is {collection.shape}.")
    if collection.ndim == 1:
        return collection
    if np.isnan(collection.shape[1]):
        collection = collection.copy().compute_chunk_sizes()
    return collection.rechunk({1: -1})


def _as_collection(values: Any, name: str) -> Any:
    if dask.is_dask_collection(values):
        return _checked(values, f"Column {quoted(name)}")
    column = as_column(values, name)
    array = np.array(column, object) if isinstance(column, list | tuple) else np.asanyarray(column)
    return da.from_array(array, chunks=chunk_rows(1), name=False)


def _without_rows(collection: Any) -> Any:
    if not isinstance(collection, da.Array):
        from dask.dataframe.utils import make_meta

        return make_meta(collection)
    block_columns(meta_from_array(collection))  # which refuses sparse blocks
    return np.empty((0, *collection.shape[1:]), collection.dtype)


def _only_column(block: Any, name: str) -> Any:
    columns = block_columns(block)
    if len(columns) != 1:
        raise DataError(
            f"Column {quoted(name)} must have one value per row, but it has {len(columns):,}."
        )
    return columns[0]
