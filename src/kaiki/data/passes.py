"""A table's rows, ready for one pass or for several."""

from __future__ import annotations

import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, Generic, TypeAlias, TypeVar

from kaiki.data.matrix import Matrix
from kaiki.data.table import Batch, Column, Progress, Source
from kaiki.errors import LimitError, OutputError

Item = TypeVar("Item")
ReadBatches: TypeAlias = Callable[[], Iterable[Batch]]
# `Source.spread`, with the columns and the progress given: it takes the work for each partition,
# and the function that combines two results.
Spread: TypeAlias = Callable[[Callable[[ReadBatches, int], Any], Callable[[Any, Any], Any]], Any]

# A table in memory with no more batches keeps them, which spares coding its labels in each pass.
_MOST_KEPT_BATCHES = 2
_BYTES_IN_MEMORY = 2**23  # this much of any stream is kept, so a small one can be read again
_MOST_BYTES_IN_CASE = 2**30  # of a stream that may, or may not, have to be read again


def _no_progress(share: float | None) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Table:
    """The batches of a source, with the columns that one design reads."""

    batches: ReadBatches
    in_memory: bool = False
    progress: Progress = _no_progress
    spread: Spread | None = None  # a table on a cluster is read through this
    sparse: Matrix | None = None  # the same rows, if the terms are just this matrix's columns
    recording: Recording[Batch] | None = None  # of a stream, which can itself be read only once

    @property
    def replayable(self) -> bool:
        """Whether `batches` is sure to serve again, however long the table is."""
        return self.recording is None or self.recording.most_bytes == math.inf

    @property
    def can_replay_now(self) -> bool:
        """Whether `batches` can give again all the rows that it has given so far."""
        return self.recording is None or self.recording.is_complete

    def keep_longer(self) -> None:
        """Let the copy of a stream grow to twice its size, in case it must be read again."""
        if self.recording is not None:
            wanted = min(2 * self.recording.bytes_seen + _BYTES_IN_MEMORY, _MOST_BYTES_IN_CASE)
            self.recording.most_bytes = max(self.recording.most_bytes, wanted)

    def keep_all(self) -> None:
        """Make the table `replayable`, or refuse if a stream's first rows are gone."""
        if self.recording is None:
            return
        if not self.recording.is_complete:
            raise LimitError(
                "Many new levels came late in the stream, so this fit must read its rows again, "
                "and the first of them are gone. Collect the stream into a table, or write it to "
                "a file."
            )
        self.recording.most_bytes = math.inf


@contextmanager
def open_table(
    source: Source, columns: Sequence[Column], progress: Progress | None
) -> Iterator[Table]:
    """Only the start of a stream is kept, until `keep_longer` or `keep_all` asks for more."""
    report = progress or _no_progress
    spread = None if source.spread is None else partial(source.spread, columns, report)

    kept: list[Batch] = []

    def batches() -> Iterator[Batch]:
        room = _MOST_KEPT_BATCHES if source.replayable and not source.files else 0
        so_far: list[Batch] = []
        for count, batch in enumerate(kept or source.batches(columns, fitting=True), 1):
            so_far = [*so_far, batch] if count <= room else []
            yield batch
            report(batch.progress)
        kept[:] = so_far

    if source.replayable:
        yield Table(batches=batches, in_memory=not source.files, progress=report, spread=spread)
        return
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        recording = Recording(batches(), file, prepare=_BatchPreparer())
        recording.most_bytes = _BYTES_IN_MEMORY
        yield Table(batches=recording.read, progress=report, spread=spread, recording=recording)


@contextmanager
def recorded(items: Iterable[Item]) -> Iterator[Callable[[], Iterator[Item]]]:
    """Yield a function that gives all the items each time, from a temporary file of our own."""
    with tempfile.TemporaryFile() as file:
        yield Recording(items, file, prepare=lambda item: (item, 0)).read


class Recording(Generic[Item]):
    """Items that come only once, copied to a file as they pass.

    The latest item stays in memory until the next one comes. So a single item is never copied.
    """

    def __init__(
        self, items: Iterable[Item], file: IO[bytes], prepare: Callable[[Item], tuple[Item, int]]
    ) -> None:
        """`prepare` returns the form of an item to keep, and about how many bytes that takes."""
        self.most_bytes = math.inf
        self.bytes_seen = 0
        self.is_complete = True
        self._unread = iter(items)
        self._file = file
        self._prepare = prepare
        self._latest: list[Item] = []  # none or one

    def read(self) -> Iterator[Item]:
        assert self.is_complete
        end = self._file.seek(0, 2)
        self._file.seek(0)
        while self._file.tell() < end:
            yield pickle.load(self._file)
        yield from self._latest
        for item in self._unread:
            self._keep(item)
            yield item

    def _keep(self, item: Item) -> None:
        self.is_complete &= self.bytes_seen <= self.most_bytes
        if not self.is_complete:
            self._latest = []
            return
        try:
            for earlier in self._latest:
                pickle.dump(earlier, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"Cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}."
            ) from None
        prepared, size = self._prepare(item)
        self._latest = [prepared]
        self.bytes_seen += size


def release_read_buffers() -> None:
    """Arrow keeps what it read a file with, some 50 MB, which would add to the next peak."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


class _BatchPreparer:
    """Names each row by its number, since a batch's own way of naming rows cannot be pickled."""

    def __init__(self) -> None:
        self._rows_before = 0

    def __call__(self, batch: Batch) -> tuple[Batch, int]:
        numbered = replace(batch, locate=partial(_name_row, self._rows_before))
        self._rows_before += batch.size
        return numbered, 8 * batch.size * (len(batch.numbers) + len(batch.labels))


def _name_row(rows_before: int, row: int) -> str:
    return f"row {rows_before + row + 1}"
