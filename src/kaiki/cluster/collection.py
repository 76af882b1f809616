"""A Dask frame, series or array, with any further columns beside it, paired by position."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import collections_to_expr
from dask.delayed import Delayed as Handle
from dask.highlevelgraph import HighLevelGraph

from kaiki.cluster.blocks import block_columns, join_pieces, slice_rows
from kaiki.cluster.samples import draw_samples
from kaiki.cluster.scheduler import Delayed, compute, task, tree
from kaiki.cluster.source import Judgement, Partition, Partitioned, Work
from kaiki.data.formats.columns import MemoryTable, as_column
from kaiki.data.identifiers import may_number_rows
from kaiki.data.memory import open_memory
from kaiki.data.raw import Cells, Locate, chunk_rows
from kaiki.data.reader import TableReader
from kaiki.data.style import ReadingRules
from kaiki.data.table import Batch, Column, Progress, Result
from kaiki.data.tables import Extra, Tables
from kaiki.errors import DataError, UsageError, counted, quoted

_TYPED_KINDS = "biufmM"  # NumPy's booleans, integers, floats, durations and times


class _BlockRows(NamedTuple):
    """Some rows of one of a collection's blocks."""

    block: int
    rows: slice = slice(None)


class _ColumnGroup(NamedTuple):
    """Some columns, and the collection that holds them."""

    names: list[str]
    collection: Any


class Misaligned(DataError):
    """Blocks that were taken to hold the same rows differ in length."""


class DaskCollection(Partitioned):
    """A partition is one of the table's blocks, with the same rows of each extra column."""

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
        self._data = _check_collection(data, "The table")
        collections = {name: _as_collection(values, name) for name, values in (extra or {}).items()}
        empty_table = _without_rows(self._data)
        own_columns = block_columns(empty_table)
        extra_columns = {
            name: _only_column(_without_rows(collection), name)
            for name, collection in collections.items()
        }
        self._dtypes = [column.dtype for column in [*own_columns, *extra_columns.values()]]
        table = open_memory(empty_table, inputs=positional)
        reader = TableReader(table, rules, positional=positional)
        self._empty = Tables(reader, rules, extra=extra_columns)

        extra_names = self.names[len(own_columns) :]
        self._extra = dict(zip(extra_names, collections.values(), strict=True))
        self._place = {name: place for place, name in enumerate(self.names)}
        self._samples: dict[str, Delayed] = {}  # for a column whose type does not tell its kind
        self._must_count_rows = False  # to line the blocks up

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
            self._must_count_rows = True
        return super().spread(columns, progress, work, combine)

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        def fetch(partition: Partition) -> TableReader:
            return partition.open(self._rules, *dask.compute(*partition.inputs)).first

        self._must_count_rows = True
        names = self.names if keep_cells else [self.find(name) for name, _ in columns]
        first, *later = (partial(fetch, partition) for partition in self._partitions(names))
        tables = Tables(first(), self._rules, later=later)
        return tables.batches(columns, keep_cells=keep_cells, fitting=fitting)

    def _judge(self, names: Sequence[str]) -> dict[str, Judgement]:
        """Columns of numbers or dates are judged by their type, unless they may be row numbers."""
        judged = {name: Judgement.of(self._empty, name) for name in names}
        untyped = [name for name in names if self._needs_sample(name)]
        for group in self._group_columns(untyped):
            (blocks,) = _list_blocks([group.collection])
            found, sample = draw_samples(group.names, blocks, self._picker(group), self._rules)
            self._samples |= dict.fromkeys(group.names, sample)
            for name, sampled in found.items():
                if name in self._extra:
                    judged[name] = judged[name]._replace(kind=sampled.kind)
                elif not judged[name].identifies_rows:
                    judged[name] = sampled
        return judged

    def _needs_sample(self, name: str) -> bool:
        return self._dtypes[self._place[name]].kind not in _TYPED_KINDS or may_number_rows(name)

    def _partitions(self, names: Sequence[str]) -> list[Partition]:
        if all(name in self._extra for name in names):  # the table's blocks are still needed
            names = [self.names[0], *names]
        names = list(dict.fromkeys(names))
        self._judged |= self._judge([name for name in names if name not in self._judged])

        groups = self._group_columns(names)
        header = [name for group in groups for name in group.names]
        pickers = [self._picker(group) for group in groups]
        blocks = _list_blocks([group.collection for group in groups])
        samples = self._sample_tasks(names)

        partitions = []
        for number, pieces_by_group in enumerate(self._line_up(groups, blocks)):
            inputs: list[Delayed] = []
            slices = []
            for group_blocks, pieces in zip(blocks, pieces_by_group, strict=True):
                inputs.extend(group_blocks[piece.block] for piece in pieces)
                slices.append([piece.rows for piece in pieces])
            open_table = partial(_open_partition, header, pickers, slices, number)
            partitions.append(Partition(open=open_table, inputs=[*inputs, *samples]))
        return partitions

    def _sample_tasks(self, names: Sequence[str]) -> list[Delayed]:
        """Give each task once, though it may hold the samples of several columns."""
        tasks = [self._samples[name] for name in names if name in self._samples]
        by_key = {each.key: each for each in tasks}
        return list(by_key.values())

    def _group_columns(self, names: Sequence[str]) -> list[_ColumnGroup]:
        """Group columns by their collections, the table first. A frame is cut down to them."""
        groups = []
        own = [name for name in names if name not in self._extra]
        if own:
            data = self._data
            if not isinstance(data, da.Array) and data.ndim == 2:
                data = data[[data.columns[self._place[name]] for name in own]]
            groups.append(_ColumnGroup(own, data))
        for name in names:
            if name in self._extra:
                groups.append(_ColumnGroup([name], self._extra[name]))
        return groups

    def _picker(self, group: _ColumnGroup) -> Callable[[Any], list[Any]]:
        """Make the function that takes a group's columns from a block of its collection."""
        if group.names[0] in self._extra or not isinstance(self._data, da.Array):
            return block_columns  # the block has no others
        return partial(block_columns, places=[self._place[name] for name in group.names])

    def _line_up(
        self, groups: Sequence[_ColumnGroup], blocks: Sequence[Sequence[Delayed]]
    ) -> list[list[list[_BlockRows]]]:
        """For each of the table's blocks, find the same rows in each group's blocks."""
        sizes = [_known_sizes(group.collection) for group in groups]
        count = len(blocks[0])
        # Counting rows takes a pass. Collections with as many blocks are nearly always cut alike.
        have_as_many_blocks = all(len(each) == count for each in blocks)
        seem_aligned = have_as_many_blocks and None in sizes and not self._must_count_rows
        if seem_aligned or len(groups) == 1:
            return [[[_BlockRows(number)] for _ in groups] for number in range(count)]

        table_bounds, *extra_bounds = map(_find_bounds, blocks, sizes)
        rows = table_bounds[-1]
        for group, bounds in zip(groups[1:], extra_bounds, strict=True):
            if bounds[-1] != rows:
                has = f"{quoted(group.names[0])} has {counted(bounds[-1], 'value')}"
                raise DataError(f"{has}, but the table has {counted(rows, 'row')}.")

        partitions = []
        for number, (start, stop) in enumerate(pairwise(table_bounds)):
            extra_rows = [_find_rows(bounds, start, stop) for bounds in extra_bounds]
            partitions.append([[_BlockRows(number)], *extra_rows])
        return partitions


class _PartitionTable(MemoryTable):
    """One partition. Its cells are read by the whole table's samples."""

    def __init__(
        self,
        header: Sequence[str],
        columns: Sequence[Any],
        number: int,
        samples: Mapping[str, Cells],
    ) -> None:
        super().__init__(header, columns.__getitem__)
        self._number = number
        self._samples = samples

    def sample(self, index: int) -> Cells:
        name = self.header[index]
        if name in self._samples:
            return self._samples[name]
        return super().sample(index)

    def rows_from(self, start: int) -> Locate:
        return lambda row: f"partition {self._number}, row {start + row + 1}"


def _open_partition(
    header: Sequence[str],
    pickers: Sequence[Callable[[Any], list[Any]]],
    slices: Sequence[Sequence[slice]],
    number: int,
    rules: ReadingRules,
    *inputs: Any,
) -> Tables:
    """Each group has a picker and some slices. The inputs are a block per slice, then samples."""
    remaining = iter(inputs)
    columns: list[Any] = []
    for pick, group_slices in zip(pickers, slices, strict=True):
        pieces = []
        for rows in group_slices:
            block = next(remaining)
            pieces.append([slice_rows(column, rows) for column in pick(block)])
        columns.extend(map(join_pieces, zip(*pieces, strict=True)))
    if len(set(map(len, columns))) > 1:
        raise Misaligned(
            f"The blocks of partition {number} do not have the lengths that were "
            "declared or counted."
        )
    samples = {name: cells for each in remaining for name, cells in each.items()}
    table = _PartitionTable(header, list(map(as_column, columns, header)), number, samples)
    return Tables(TableReader(table, rules, header), rules)


def _find_bounds(blocks: Sequence[Delayed], sizes: Sequence[int] | None) -> list[int]:
    """Give the row at which each block begins, and the end of the last. Count them if need be."""
    if not sizes:
        counts = [task(_count_rows)(block) for block in blocks]
        sizes = compute(tree(list.__add__, counts))
    return [0, *accumulate(sizes)]


def _find_rows(bounds: Sequence[int], start: int, stop: int) -> list[_BlockRows]:
    """Find a range of rows in the blocks with these bounds. An empty range still has a block."""
    last_block = len(bounds) - 2
    block = min(bisect_right(bounds, start) - 1, last_block)
    pieces = [_BlockRows(block, slice(start - bounds[block], stop - bounds[block]))]
    while bounds[block + 1] < stop:
        block += 1
        pieces.append(_BlockRows(block, slice(stop - bounds[block])))
    return pieces


def _list_blocks(collections: Sequence[Any]) -> list[list[Delayed]]:
    """Give each collection's blocks, as tasks."""
    frames = [each for each in collections if not isinstance(each, da.Array)]
    frame_blocks = iter(_list_frame_blocks(frames) if frames else ())
    blocks = []
    for collection in collections:
        if isinstance(collection, da.Array):
            blocks.append(list(collection.to_delayed().ravel()))
        else:
            blocks.append(next(frame_blocks))
    return blocks


def _list_frame_blocks(frames: Sequence[Any]) -> list[list[Delayed]]:
    """Optimise frames together, and give each one's blocks.

    Apart, each might repeat a shuffle that they share, and get another order. No documented call
    does this: `dask.optimize` would still read every column.
    """
    # Tuning would join partitions, and renumber them.
    with dask.config.set({"optimization.tune.active": False}):
        plan = collections_to_expr(frames).optimize()
    layer = f"kaiki-frames-{uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, plan.__dask_graph__())
    return [[Handle(key, graph, layer=layer) for key in keys] for keys in plan.__dask_keys__()]


def _count_rows(block: Any) -> list[int]:
    """The count is in a list, so that neighbours' counts can be joined."""
    return [block.shape[0]]


def _known_sizes(collection: Any) -> Sequence[int] | None:
    """Give the rows of each block, if Dask knows them."""
    if not isinstance(collection, da.Array) or np.isnan(collection.shape[0]):
        return None
    return list(collection.chunks[0])


def _check_collection(collection: Any, what: str) -> Any:
    """Give a frame, a series, or an array whose blocks hold whole rows. Refuse anything else."""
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
        return _check_collection(values, f"Column {quoted(name)}")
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
