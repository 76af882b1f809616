"""Files that a cluster's workers open for themselves.

A partition is a file, or some row groups of a Parquet file.
"""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from kaiki.cluster.scheduler import compute, require_cluster, task
from kaiki.cluster.source import Judgement, Partition, Partitioned
from kaiki.data.file import File, is_pipe, list_locations, option_spelling
from kaiki.data.formats.arrow_files import ParquetTable
from kaiki.data.formats.columns import table_of
from kaiki.data.formats.detect import open_table
from kaiki.data.inputs import DiskFile
from kaiki.data.paths import FoundFile, find_files, partition_columns
from kaiki.data.raw import Cells, Locate, RawTable
from kaiki.data.reader import TableReader
from kaiki.data.source import join_files, open_local
from kaiki.data.style import ReadingRules
from kaiki.data.table import Batch, Column
from kaiki.data.tables import Extra, Tables
from kaiki.errors import DataError, UsageError, printable

LEAST_ROWS = 500_000  # row groups are joined up to this, so that a task is worth scheduling

_OWN_PATHS = ("/dev/stdin", "/dev/fd/", "/proc/self/")  # which mean something else on a worker


class ClusterFiles(Partitioned):
    """The workers judge the header and the columns. `batches` reads the files here instead."""

    def __init__(
        self,
        file: File,
        rules: ReadingRules,
        wanted: Sequence[str],
        extra: Extra,
        positional: Sequence[str],
    ) -> None:
        if extra:
            raise UsageError(
                "With a scheduler, the target and the weights must be columns of the files. Name "
                "them."
            )
        super().__init__(rules, wanted, file.scheduler)
        self.files = file.paths
        self._file = file
        self._positional = positional

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        here = open_local(self._file, self._rules, self._wanted, None, self._positional)
        return here.batches(columns, keep_cells=keep_cells, fitting=fitting)

    @cached_property
    def _opener(self) -> "_WorkerOpener":
        for location, name in zip(list_locations(self._file), self.files, strict=True):
            if is_pipe(location) or os.path.abspath(name).startswith(_OWN_PATHS):
                raise UsageError(
                    f"A cluster's workers cannot read "
                    f"{'standard input' if name == '-' else printable(name)}. Save it as a file "
                    f"that they all see, or leave out {option_spelling(self._file)('scheduler')}."
                )
        return _WorkerOpener(replace(self._file, path=self.files[0]), os.getcwd(), self._wanted)

    @cached_property
    def _found(self) -> list[FoundFile]:
        return [found for path in self.files for found in find_files(path)]

    @cached_property
    def _outline(self) -> Tables:
        reading = task(_read_header, self._opener, self._found[0], self._rules)()
        require_cluster(str(self._address))
        header = compute(reading, self._address)
        reader = TableReader(header, self._rules, self._file.names, self._positional)
        return Tables(reader, self._rules, partitions=partition_columns(self._found))

    def _judge(self, names: Sequence[str]) -> dict[str, Judgement]:
        judging = task(_judge, self._opener, self._found, self._rules, self._positional, names)
        judged: dict[str, Judgement] = compute(judging(), self._address)
        return judged

    def _partitions(self, names: Sequence[str]) -> list[Partition]:
        sharing = [task(_share_out, self._opener, found, LEAST_ROWS)() for found in self._found]
        runs_by_file = compute(task(_gather)(*sharing), self._address)
        folders = partition_columns(self._found)
        partitions = []
        for number, (found, runs) in enumerate(zip(self._found, runs_by_file, strict=True)):
            open_run = partial(
                _open_partition,
                opener=self._opener,
                found=found,
                number=number,
                folders=folders,
                positional=self._outline.first.names if number else self._positional,
                judged=() if number else [name for name in names if name in self._judged],
            )
            partitions += [Partition(partial(open_run, run=run)) for run in runs]
        return partitions


@dataclass(frozen=True)
class _WorkerOpener:
    options: File  # its paths do not matter
    folder: str  # the client's, at which relative paths start
    wanted: Sequence[str]

    def open_file(self, found: FoundFile) -> DiskFile:
        path = os.path.join(self.folder, str(found.location))
        try:
            file = DiskFile(path, printable(path))
        except DataError as error:
            raise DataError(
                f"On the worker's machine, {socket.gethostname()}: {error} Every worker must see "
                "the file at that path."
            ) from None
        file.title = printable(str(found.location))
        return file

    def open_table(
        self, found: FoundFile, rules: ReadingRules, positional: Sequence[str]
    ) -> RawTable:
        return open_table(self.open_file(found), self.options, self.wanted or positional, rules)

    def open_reader(
        self, rules: ReadingRules, found: FoundFile, positional: Sequence[str]
    ) -> TableReader:
        table = self.open_table(found, rules, positional)
        return TableReader(table, rules, self.options.names, positional)


class _RowGroupRun(NamedTuple):
    groups: range
    rows_above: int


class _RowGroups(ParquetTable):
    """Some row groups, whose cells are read by the whole file's samples."""

    def __init__(self, file: DiskFile, wanted: Sequence[str], run: _RowGroupRun) -> None:
        super().__init__(file, wanted, run.groups)
        self._whole = ParquetTable(file, wanted)
        self._rows_above = run.rows_above

    def sample(self, index: int) -> Cells:
        return self._whole.sample(index)

    def rows_from(self, start: int) -> Locate:
        return super().rows_from(self._rows_above + start)


def _read_header(opener: _WorkerOpener, found: FoundFile, rules: ReadingRules) -> RawTable:
    table = opener.open_table(found, rules, ())
    empty = table_of(table.header, [()] * len(table.header), named=table.named)
    empty.title = table.title
    empty.sep = table.sep
    empty.notes = table.notes
    return empty


def _judge(
    opener: _WorkerOpener,
    files: Sequence[FoundFile],
    rules: ReadingRules,
    positional: Sequence[str],
    names: Sequence[str],
) -> dict[str, Judgement]:
    quiet = replace(rules, notes={})
    table = join_files(files, partial(opener.open_reader, quiet), positional, quiet)
    return {name: Judgement.of(table, name) for name in names}


def _share_out(
    opener: _WorkerOpener, found: FoundFile, least_rows: int
) -> Sequence[_RowGroupRun | None]:
    """Cut a file into partitions. None stands for all of it."""
    file = opener.open_file(found)
    try:
        footer = ParquetTable(file, ()).metadata
    except DataError:  # another format, or a fault that reading it will report
        return [None]
    runs = []
    first = 0
    rows_above = 0
    rows = 0
    for group in range(footer.num_row_groups):
        rows += footer.row_group(group).num_rows
        if rows - rows_above >= least_rows or group == footer.num_row_groups - 1:
            runs.append(_RowGroupRun(range(first, group + 1), rows_above))
            first = group + 1
            rows_above = rows
    return runs if len(runs) > 1 else [None]


def _gather(*items: Any) -> tuple[Any, ...]:
    return items


def _open_partition(
    rules: ReadingRules,
    *,
    opener: _WorkerOpener,
    found: FoundFile,
    number: int,
    run: _RowGroupRun | None,
    folders: Mapping[str, Sequence[str | None]],
    positional: Sequence[str],
    judged: Sequence[str],
) -> Tables:
    if run is None:
        reader = opener.open_reader(rules, found, positional)
    else:
        groups = _RowGroups(opener.open_file(found), opener.wanted, run)
        reader = TableReader(groups, rules, opener.options.names, positional)
    table = Tables(reader, rules, partitions=folders, first_number=number)
    for name in judged:  # judging moves the first file's sample to where a column's values begin
        table.kind(name)
    return table
