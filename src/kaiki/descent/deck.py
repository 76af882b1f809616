"""The rows of a stochastic descent, dealt in random order however large the table is."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import BinaryIO

import numpy as np

from kaiki.data.passes import release_read_buffers
from kaiki.descent.hand import Hand
from kaiki.errors import OutputError
from kaiki.numerics.arrays import Ints
from kaiki.numerics.threads import split_range

# A file's rows are held in memory up to this size. Past it they go to a temporary file, in hands of a quarter of it.
MEMORY_BYTES = 2**25
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Deck:
    """All the rows of a run: one hand in memory, or several on disk that are each a random sample of them all."""

    example: Hand
    size: int
    file: BinaryIO | None = None
    piles: tuple[
        tuple[int, int], ...
    ] = ()  # the first row and the size of each shuffled stretch of the file
    count: int = 1

    def hand(self, number: int) -> Hand:
        if self.file is None:
            return self.example
        parts = [
            split_range(start, start + size, self.count)[(number + i) % self.count]
            for i, (start, size) in enumerate(self.piles)
        ]
        rows = np.empty(
            (sum(part.stop - part.start for part in parts), self.example.cells.shape[1] + 2)
        )
        filled = 0
        for part in parts:
            self.file.seek(part.start * rows.shape[1] * 8)
            into = rows[filled : filled + part.stop - part.start]
            read = self.file.readinto(into)  # type: ignore[attr-defined]
            filled += read // (rows.shape[1] * 8)
        return self.example.unpacked(rows)


def draws(
    deck: Deck, random: np.random.Generator, sampling: str, epochs: int | None
) -> Iterator[tuple[Hand, Ints]]:
    """Rows in the order that they are used. In memory, an epoch is `random.permutation(n)` or `random.integers`."""
    together = max(1, _ROWS_AT_ONCE // deck.size)
    for done in count(0, together):
        repeats = together if epochs is None else min(together, epochs - done)
        if repeats <= 0:
            return
        for number in random.permutation(deck.count):
            hand = deck.hand(number)
            if sampling == "replace":
                yield hand, random.integers(len(hand), size=repeats * len(hand))
            elif repeats == 1:
                yield hand, random.permutation(len(hand))
            else:
                yield (
                    hand,
                    random.permuted(np.tile(np.arange(len(hand)), (repeats, 1)), axis=1).ravel(),
                )


@contextmanager
def stacked(
    hands: Iterable[Hand], expected: int, random: np.random.Generator, *, in_memory: bool
) -> Iterator[Deck]:
    """Gather about `expected` rows. Each memory-load is shuffled onto disk, and a hand takes a share of every load."""
    hands = iter(hands)
    first = next(hands)
    if first.in_place and in_memory:
        yield Deck(first, len(first))
        return
    width = first.cells.shape[1] + 2
    room = expected if in_memory else min(expected, MEMORY_BYTES // (8 * width))
    rows, held, size = np.empty((room, width)), 0, 0
    piles: list[tuple[int, int]] = []
    with ExitStack() as stack:
        file: BinaryIO | None = None

        def spill() -> BinaryIO:
            try:
                opened = file or stack.enter_context(tempfile.TemporaryFile())
                for part in np.array_split(random.permutation(held), 8):
                    opened.write(rows.take(part, axis=0).data.cast("B") if len(part) else b"")
                opened.flush()
            except OSError as error:
                raise OutputError(
                    f"Cannot keep the shuffled rows in {tempfile.gettempdir()}: {error.strerror}."
                ) from None
            piles.append((size - held, held))
            return opened

        for hand in chain([first], hands):
            if (
                held + len(hand) > len(rows)
                and not in_memory
                and 8 * width * (held + len(hand)) > MEMORY_BYTES
            ):
                file, held = spill(), 0
            if held + len(hand) > len(rows):
                rows = np.concatenate([rows[:held], np.empty((len(hand) + held // 4, width))])
            hand.pack(rows[held : held + len(hand)])
            held, size = held + len(hand), size + len(hand)
        if not in_memory:
            release_read_buffers()
        if file is None:
            yield Deck(first.unpacked(rows[:held]), size)
            return
        spill()
        rows = np.empty((0, width))
        yield Deck(
            first.unpacked(rows), size, file, tuple(piles), 1 + 4 * 8 * width * size // MEMORY_BYTES
        )
