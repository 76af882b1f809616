"""The rows of a stochastic descent, ready to be drawn in random order however many they are."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from kaiki.data.passes import release_read_buffers
from kaiki.errors import OutputError
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats
from kaiki.numerics.threads import split_range

# A file's rows stay in memory up to this size. Past it they go to a temporary file.
_MEMORY_BYTES = 2**25
_SHARDS_IN_MEMORY = 4  # a shard is read while the last is still held, and is then unpacked


@dataclass(frozen=True, kw_only=True)
class ShuffleBuffer:
    """All the rows: one shard in memory, or several on disk that are each a random sample."""

    row_count: int
    shard_count: int
    load: Callable[[int], EncodedRows]

    @staticmethod
    def of(rows: EncodedRows) -> ShuffleBuffer:
        return ShuffleBuffer(row_count=len(rows.target), shard_count=1, load=lambda _: rows)

    def __iter__(self) -> Iterator[EncodedRows]:
        return map(self.load, range(self.shard_count))

    def map(self, change: Callable[[EncodedRows], EncodedRows]) -> ShuffleBuffer:
        if self.shard_count == 1:
            return ShuffleBuffer.of(change(self.load(0)))
        return ShuffleBuffer(
            row_count=self.row_count,
            shard_count=self.shard_count,
            load=lambda number: change(self.load(number)),
        )


@contextmanager
def fill_buffer(
    blocks: Iterable[Floats],
    shape: tuple[int, int],
    unpack: Callable[[Floats], EncodedRows],
    random: np.random.Generator,
    *,
    in_memory: bool,
) -> Iterator[ShuffleBuffer]:
    """Gather blocks of packed rows, which together have this `shape`.

    Rows that outgrow the memory are written in *runs*, each shuffled by itself. A shard takes an
    equal part of every run. So it is a random sample, even of a sorted file.
    """
    row_count, width = shape
    room = row_count if in_memory else min(row_count, _MEMORY_BYTES // (8 * width))
    held: Floats = np.empty((room, width))
    filled = 0
    with ExitStack() as stack:
        spill: _Spill | None = None
        for block in blocks:
            if filled + len(block) > len(held):
                spill = spill or _Spill(stack, width)
                spill.write(held[:filled], random)
                filled = 0
            if len(block) > len(held):
                held = np.empty(block.shape)
            held[filled : filled + len(block)] = block
            filled += len(block)
        if not in_memory:
            release_read_buffers()
        if spill is None:
            yield ShuffleBuffer.of(unpack(held[:filled]))
            return

        spill.write(held[:filled], random)
        del held
        shard_count = 1 + _SHARDS_IN_MEMORY * 8 * width * row_count // _MEMORY_BYTES
        read = spill.read
        yield ShuffleBuffer(
            row_count=row_count,
            shard_count=shard_count,
            load=lambda number: unpack(read(number, shard_count)),
        )


class _Spill:
    """Shuffled runs of packed rows in a temporary file, which closes with `stack`."""

    _WRITES_IN_RUN = 8  # so that shuffling needs no second copy of the run

    def __init__(self, stack: ExitStack, width: int) -> None:
        with _explain_failure():
            self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._width = width
        self._edges = [0]  # the first row of each run, and the end of the last

    def write(self, rows: Floats, random: np.random.Generator) -> None:
        with _explain_failure():
            for part in np.array_split(random.permutation(len(rows)), self._WRITES_IN_RUN):
                self._file.write(rows.take(part, axis=0).ravel().data)
            self._file.flush()
        self._edges.append(self._edges[-1] + len(rows))

    def read(self, shard: int, shard_count: int) -> Floats:
        runs = enumerate(zip(self._edges, self._edges[1:], strict=False))
        parts = [
            split_range(start, stop, shard_count)[(shard + run) % shard_count]
            for run, (start, stop) in runs
        ]
        rows = np.empty((sum(part.stop - part.start for part in parts), self._width))
        filled = 0
        for part in parts:
            size = part.stop - part.start
            self._file.seek(part.start * self._width * rows.itemsize)
            self._file.readinto(rows[filled : filled + size].ravel().data)
            filled += size
        return rows


@contextmanager
def _explain_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot keep the shuffled rows in {tempfile.gettempdir()}: {error.strerror}. Make "
            "room there, or set TMPDIR to another folder."
        ) from None
