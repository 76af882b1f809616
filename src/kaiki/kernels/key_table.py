"""A hash table that numbers distinct keys, by open addressing with linear probing.

A key is a row of 64-bit words. The table is (slots, 1 + words), with a power of two of slots. A
slot holds its key's number plus 1, or 0 if it is free, and then the key itself.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.kernels.simd import compiled, inlined
from kaiki.numerics.arrays import Ints

Words: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, whose multiples spread evenly (Knuth, 6.4)
_HALF_WORD = np.uint64(32)
_ONE = np.uint64(1)


@inlined
def _find_slot(table: Words, keys: Words, row: int) -> np.uint64:
    """Return the slot that holds a row's key, or else the free one where it belongs."""
    mixed = np.uint64(0)
    for word in range(keys.shape[1]):
        mixed ^= keys[row, word]
        mixed = (mixed ^ (mixed >> _HALF_WORD)) * _GOLDEN_RATIO
    slot = ((mixed >> _HALF_WORD) * np.uint64(len(table))) >> _HALF_WORD
    while table[slot, 0]:
        difference = np.uint64(0)
        for word in range(keys.shape[1]):
            difference |= table[slot, 1 + word] ^ keys[row, word]
        if not difference:
            break
        slot = (slot + _ONE) & np.uint64(len(table) - 1)
    return slot


@compiled(_nrt=False)
def find_keys(table: Words, keys: Words, numbers: Ints) -> None:
    """Set each row's number, or −1 if the table lacks its key. Threads may share the table."""
    for row in range(len(keys)):
        numbers[row] = np.int64(table[_find_slot(table, keys, row), 0]) - 1


@compiled(_nrt=False)
def add_keys(table: Words, count: int, keys: Words, numbers: Ints, new_rows: Ints) -> int:
    """Give a number to each row that has −1, in a table of `count` keys.

    Returns how many keys were new, and writes their first rows to `new_rows`. If that is full, the
    later rows keep their −1.
    """
    added = 0
    for row in range(len(keys)):
        if numbers[row] >= 0:
            continue
        slot = _find_slot(table, keys, row)
        if not table[slot, 0]:
            if added == len(new_rows):
                break
            new_rows[added] = row
            added += 1
            table[slot, 0] = count + added
            for word in range(keys.shape[1]):
                table[slot, 1 + word] = keys[row, word]
        numbers[row] = np.int64(table[slot, 0]) - 1
    return added


@compiled(_nrt=False)
def move_keys(old: Words, table: Words) -> None:
    """Put all the keys of one table into a larger one, with the numbers that they have."""
    keys = old[:, 1:]
    for row in range(len(old)):
        if old[row, 0]:
            slot = _find_slot(table, keys, row)
            for word in range(old.shape[1]):
                table[slot, word] = old[row, word]


@compiled(_nrt=False)
def copy_texts(data: Bytes, offsets: Ints, rows: Bytes) -> None:
    """Copy text i, data[offsets[i] : offsets[i + 1]], to the start of row i."""
    for row in range(len(rows)):
        start = np.uint64(offsets[row])
        for byte in range(np.uint64(offsets[row + 1]) - start):
            rows[row, byte] = data[start + byte]
