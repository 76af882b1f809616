"""A table's rows, ready for one pass or for several."""

import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from kaiki.data.matrix import Matrix
from kaiki.data.table import Batch, Column, Progress, Source
from kaiki.errors import LimitError, OutputError

Item = TypeVar("Item")
# `Source.spread`, with the columns and the progress given.
Spreading: TypeAlias = Callable[[Callable[[Callable[[], Iterable[Batch]], int], Any], Callable[[Any, Any], Any]], Any]


@dataclass(frozen=True)
class Table:
    """`batches` may be called again if the table is `replayable`. One on a cluster is read through `spread`."""

    batches: Callable[[], Iterable[Batch]]
    replayable: bool = True
    in_memory: bool = False
    progress: Progress = lambda share: None
    spread: Spreading | None = None
    sparse: Matrix | None = None  # the same rows, if the terms are just the columns of this sparse matrix


@contextmanager
def passes(source: Source, columns: Sequence[Column], progress: Progress | None, *, keep: float = 0) -> Iterator[Table]:
    """A stream that can be read only once is recorded, for as long as it takes no more than `keep` bytes."""
    report = progress or (lambda share: None)

    def batches() -> Iterator[Batch]:
        read = source.batches(columns, fitting=True)
        for batch in read if source.replayable else _numbered(read):
            yield batch
            report(batch.progress)

    recording = keep and not source.replayable
    with recorded(batches(), keep) if recording else nullcontext(batches) as read:
        in_memory = source.replayable and not source.files
        spread = None if source.spread is None else partial(source.spread, columns, report)
        yield Table(read, source.replayable or keep == math.inf, in_memory, report, spread)


@contextmanager
def recorded(items: Iterable[Item], most: float = math.inf) -> Iterator[Callable[[], Iterator[Item]]]:
    """Each call gives all the items. Those that an earlier call took come from a temporary file of our own."""
    rest, end = iter(items), 0
    with tempfile.TemporaryFile() as file:

        def read() -> Iterator[Item]:
            nonlocal end
            if end > most:
                raise LimitError(
                    f"This fit must read its rows again, but the stream is past the {most / 2**30:g} GB that is kept "
                    "for that. Collect it into a table, or write it to a Parquet file."
                )
            file.seek(0)
            while file.tell() < end:
                yield pickle.load(file)
            for item in rest:
                if end <= most:
                    try:
                        pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
                    except OSError as error:
                        raise OutputError(
                            f"Cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}."
                        ) from None
                    end = file.tell()
                yield item

        yield read


def release_read_buffers() -> None:
    """Arrow keeps what it read a file with, some 50 MB, which would add to the peak of whatever is loaded next."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def _numbered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """With a way to name their rows that can be recorded."""
    start = 0
    for batch in batches:
        yield replace(batch, locate=partial(_row, start))
        start += batch.size


def _row(start: int, row: int) -> str:
    return f"row {start + row + 1}"
