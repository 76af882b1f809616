"""Drawing the rows of a shuffle buffer in random order."""

from collections.abc import Callable, Iterator

import numpy as np

from kaiki.descent.sgd.shuffle import ShuffleBuffer
from kaiki.kernels.sgd_rows import join_rows, row_weights, select_rows, with_arrays
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats, Ints

_ROWS_AT_ONCE = 2**14  # a small table's epochs are drawn together, up to this many rows


class Sampler:
    """In memory, an epoch is `random.permutation(n)` or `random.integers(n, size=n)`."""

    def __init__(self, buffer: ShuffleBuffer, random: np.random.Generator, sampling: str) -> None:
        self._buffer = buffer
        self._random = random
        self._with_replacement = sampling == "replace"
        self._draws = self._draw_epochs(lambda number: (buffer.load(number), None))
        self._left: tuple[EncodedRows, Ints] | None = None

    def take(self, wanted: int) -> Iterator[tuple[EncodedRows, Ints]]:
        """Yield the next `wanted` rows, as shards and positions in them."""
        while wanted > 0:
            rows, order = self._left or next(self._draws)
            self._left = (rows, order[wanted:]) if wanted < len(order) else None
            yield rows, order[:wanted]
            wanted -= len(order)

    def split_rows(self, count_copies: Callable[[EncodedRows], Ints]) -> None:
        """From here on, draw each row as some copies of itself, which share its weight."""
        self._left = None
        shard_count = self._buffer.shard_count
        if shard_count == 1:
            rows = self._buffer.load(0)
            whole = _split(rows, row_weights(rows), count_copies(rows))
            self._draws = self._draw_epochs(lambda _: whole)
            return

        # A row with enough copies for every shard is kept in memory, and joins each of them.
        parts = []
        for rows in self._buffer:
            parts.append(select_rows(rows, np.flatnonzero(count_copies(rows) >= shard_count)))
        shared = join_rows(parts)
        shared_copies = -(-count_copies(shared) // shard_count)

        def load(number: int) -> tuple[EncodedRows, Ints]:
            rows = self._buffer.load(number)
            copies = count_copies(rows)
            copies[copies >= shard_count] = 0
            weights = np.append(row_weights(rows), shared.weights / shard_count)
            return _split(join_rows([rows, shared]), weights, np.append(copies, shared_copies))

        self._draws = self._draw_epochs(load)

    def _draw_epochs(
        self, load: Callable[[int], tuple[EncodedRows, Ints | None]]
    ) -> Iterator[tuple[EncodedRows, Ints]]:
        """`load` gives a shard, and the positions to draw from if not each of them once."""
        buffer = self._buffer
        epochs = max(1, _ROWS_AT_ONCE // buffer.row_count) if buffer.shard_count == 1 else 1
        while True:
            for number in self._random.permutation(buffer.shard_count).tolist():
                rows, positions = load(number)
                if positions is None:
                    yield rows, self._draw(len(rows.target), epochs)
                else:
                    yield rows, positions[self._draw(len(positions), epochs)]

    def _draw(self, size: int, epochs: int) -> Ints:
        if self._with_replacement:
            return self._random.integers(size, size=epochs * size)
        if epochs == 1:
            return self._random.permutation(size)
        return self._random.permuted(np.tile(np.arange(size), (epochs, 1)), axis=1).ravel()


def _split(rows: EncodedRows, weights: Floats, copies: Ints) -> tuple[EncodedRows, Ints]:
    """Return the rows with the weights of their copies, which average 1, and each copy's row."""
    positions = np.arange(len(copies)).repeat(copies)
    growth = len(positions) / len(copies)
    return with_arrays(rows, weights=growth * weights / np.maximum(copies, 1)), positions
