"""Numbering the distinct cells of a long column, over all its batches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells.arrays import is_arrow
from kaiki.data.raw import Cells
from kaiki.kernels.key_table import Words, add_keys, copy_texts, find_keys, move_keys
from kaiki.numerics.arrays import Ints
from kaiki.numerics.threads import map_threads, split_into_chunks, split_range

_WORD_BYTES = 8
_MOST_WORDS = 16  # every key is as wide as the widest, so longer cells would waste memory
_NOT_UTF8 = 0xFF  # pads a text to the width of its key
_FIRST_SLOTS = 2**10
_SLOTS_PER_KEY = 2  # at least. In a fuller table, searches grow long
# Threads look up this many rows, and then one adds their new keys, for the next rows to find.
_BLOCK_ROWS = 2**19
_LEAST_THREAD_ROWS = 2**15
_SMALL_INTEGERS = 2**23  # their table takes 32 MB at most

# Each row's number, and the first row of each cell that is new.
Numbered: TypeAlias = tuple[Ints, Ints]


class Keys(NamedTuple):
    """Some cells as rows of 64-bit words, which are equal only where the cells are."""

    size: int
    width: int  # in words
    read: Callable[[slice, int], Words]  # gives some of the rows, at this width or a greater one

    @staticmethod
    def of(cells: Cells) -> Keys | None:
        """Return the keys of an array with no nulls, or None if it is not of numbers or text."""
        if is_arrow(cells) and str(cells.type) in ("string", "large_string"):
            return _keys_of_texts(cells)
        if type(cells) is np.ndarray and cells.dtype.kind in "iufSU":
            return _keys_of_items(cells)
        return None


def as_plain_array(cells: Cells) -> Cells:
    """Return Python's strings, and Arrow's coded or viewed ones, in a form that has `Keys`."""
    if type(cells) is np.ndarray and cells.dtype.kind != "O":
        return cells
    import pyarrow as pa

    if isinstance(cells, list | np.ndarray):
        try:
            return pa.array(cells, pa.large_string(), from_pandas=True)
        except (pa.ArrowException, UnicodeError):  # some cell is not text
            return cells
    if isinstance(cells, pa.DictionaryArray):
        cells = cells.dictionary_decode()
    if is_arrow(cells) and str(cells.type) == "string_view":
        return cells.cast(pa.large_string())
    return cells


def start_numbering(cells: Cells) -> Numbering | None:
    """Choose how to number such cells from 0, in the order in which they first come."""
    if _are_small_integers(cells):
        return IndexedNumbering()
    keys = Keys.of(cells)
    return None if keys is None else HashedNumbering(keys.width)


class IndexedNumbering:
    """For small whole numbers, each of which has its own place in a table."""

    def __init__(self) -> None:
        self._count = 0
        self._table = np.empty(0, np.int32)  # each integer's number, or −1

    def number(self, cells: Cells) -> Numbered | None:
        """Return None if some cell is not a small whole number."""
        if not _are_small_integers(cells):
            return None
        lacking = int(cells.max()) + 1 - len(self._table)
        if lacking > 0:
            self._table = np.pad(self._table, (0, lacking), constant_values=-1)
        numbers: NDArray[Any] = np.empty(len(cells), np.int32)
        new_rows = [np.empty(0, np.intp)]
        for span in split_into_chunks(slice(0, len(cells)), 1):
            integers = cells[span].astype(np.intp, copy=False)
            self._table.take(integers, out=numbers[span], mode="wrap")  # which needs no buffer
            unknown = np.flatnonzero(numbers[span] < 0)
            if len(unknown):
                new = integers[unknown]
                candidates = unknown[np.append(True, new[1:] != new[:-1])]  # few, in sorted rows
                _, firsts = np.unique(integers[candidates], return_index=True)
                rows = candidates[np.sort(firsts)]
                self._table[integers[rows]] = np.arange(self._count, self._count + len(rows))
                self._count += len(rows)
                numbers[span][unknown] = self._table.take(new)
                new_rows.append(span.start + rows)
        return numbers, np.concatenate(new_rows)


class HashedNumbering:
    """For any cells that have `Keys`, in compiled code."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._count = 0
        self._table: Words = np.zeros((_FIRST_SLOTS, 1 + width), np.uint64)

    def number(self, cells: Cells) -> Numbered | None:
        """Return None if some cell is too long for this table."""
        keys = Keys.of(cells)
        if keys is None or keys.width > self.width:
            return None
        numbers: NDArray[Any] = np.empty(keys.size, np.int32)
        new_rows = [np.empty(0, np.intp)]
        for block in split_range(0, keys.size, 1 + keys.size // _BLOCK_ROWS):
            find = partial(self._find, keys, numbers, block.start)
            for unfinished in map_threads(find, block.stop - block.start, _LEAST_THREAD_ROWS):
                for span, words in unfinished:
                    new_rows.append(span.start + self._add(words, numbers[span]))
        return numbers, np.concatenate(new_rows)

    def _find(
        self, keys: Keys, numbers: Ints, start: int, share: slice
    ) -> list[tuple[slice, Words]]:
        """Look up a share of the rows from `start`. Returns the chunks that have unknown keys."""
        unfinished = []
        for span in split_into_chunks(slice(start + share.start, start + share.stop), self.width):
            words = keys.read(span, self.width)
            find_keys(self._table, words, numbers[span])
            if numbers[span].min(initial=0) < 0:
                unfinished.append((span, words))
        return unfinished

    def _add(self, words: Words, numbers: Ints) -> Ints:
        """Number the rows that have −1, and return the first row of each new key."""
        new_rows = []
        while True:
            room = len(self._table) // _SLOTS_PER_KEY - self._count
            rows = np.empty(min(room, len(words)), np.intp)
            added = add_keys(self._table, self._count, words, numbers, rows)
            self._count += added
            new_rows.append(rows[:added])
            if added < room:
                return np.concatenate(new_rows)
            larger = np.zeros((2 * len(self._table), 1 + self.width), np.uint64)
            move_keys(self._table, larger)
            self._table = larger


Numbering: TypeAlias = IndexedNumbering | HashedNumbering


def _are_small_integers(cells: Cells) -> bool:
    if type(cells) is not np.ndarray or cells.dtype.kind not in "iu":
        return False
    return bool(cells.min() >= 0 and cells.max() < _SMALL_INTEGERS)


def _keys_of_items(cells: NDArray[Any]) -> Keys | None:
    least_width = -(-cells.itemsize // _WORD_BYTES)

    def read(span: slice, width: int) -> Words:
        items = np.ascontiguousarray(cells[span])
        if cells.dtype.kind in "iu":
            return items.astype(np.int64, copy=False).view(np.uint64)[:, None]
        padded = items.view(f"S{cells.itemsize}").astype(f"S{width * _WORD_BYTES}", copy=False)
        return padded.view(np.uint64).reshape(-1, width)

    return Keys(len(cells), least_width, read) if least_width <= _MOST_WORDS else None


def _keys_of_texts(cells: Any) -> Keys | None:
    _, offset_buffer, data_buffer = cells.buffers()
    offset_type = np.int32 if str(cells.type) == "string" else np.int64
    end = cells.offset + len(cells) + 1
    offsets: NDArray[Any] = np.frombuffer(offset_buffer, offset_type, end)[cells.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)
    longest = max(
        np.diff(offsets[span.start : span.stop + 1]).max(initial=1)
        for span in split_into_chunks(slice(0, len(cells)), 1)
    )
    least_width = -(-int(longest) // _WORD_BYTES)

    def read(span: slice, width: int) -> Words:
        rows = np.full((span.stop - span.start, width * _WORD_BYTES), _NOT_UTF8, np.uint8)
        copy_texts(data, offsets[span.start : span.stop + 1], rows)
        return rows.view(np.uint64)

    return Keys(len(cells), least_width, read) if least_width <= _MOST_WORDS else None
