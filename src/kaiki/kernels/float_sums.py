"""Sums of the products of a buffer's columns, in floats.

The upper triangle of the Gram matrix is cut into *tiles* of 4 × 2 entries, whose sums stay in
registers over a block of rows (as in Goto and van de Geijn, 2008).

`sums` has three equal parts: the recent sums, then the high and the low halves of the older ones.
Each part holds the tiles row after row. A tile is two vectors, one for each of its columns. In
such a vector, each of the four entries has a quarter of the lanes.
"""

from typing import TypeAlias

from kaiki.kernels.buffer import BLOCK, PITCH
from kaiki.kernels.precise_sums import add_to_entry, add_to_vector
from kaiki.kernels.simd import LANES, Vector, add_neighbours, fma, inlined, load, splat, store
from kaiki.numerics.arrays import Floats

_TILE_HEIGHT = 4
_TILE_WIDTH = 2
_TILE_SIZE = _TILE_WIDTH * LANES
_LANES_PER_ENTRY = LANES // _TILE_HEIGHT
# AVX-512 has registers for two tiles, one above the other. That halves what is read from the
# further caches.
_TWO_TILES_AT_ONCE = LANES == 8

# The last tiles read this many columns past the buffer's last. They must be there, and hold zeros.
PADDING_COLUMNS = _TILE_HEIGHT - 1

# The running sums of one column of a tile.
_TileColumn: TypeAlias = tuple[Vector, Vector, Vector, Vector]


def count_floats(width: int) -> int:
    """Return the length of `sums` for a buffer of so many columns."""
    tiles = sum(len(range(i, width, _TILE_WIDTH)) for i in range(0, width, _TILE_HEIGHT))
    return 3 * tiles * _TILE_SIZE


@inlined
def add_block(sums: Floats, buffer: Floats, width: int) -> None:
    """Add the products of the buffer's first `width` columns to the recent sums."""
    at = 0
    for i in range(0, width, _TILE_HEIGHT):
        next_i = i + _TILE_HEIGHT
        to_tile_below = _TILE_SIZE * len(range(next_i, width, _TILE_WIDTH))
        is_upper_of_two = i % (2 * _TILE_HEIGHT) == 0
        for j in range(i, width, _TILE_WIDTH):
            if _TWO_TILES_AT_ONCE and is_upper_of_two and j >= next_i:
                _add_two_tiles(sums, at, at + to_tile_below, buffer, i * PITCH, j * PITCH)
            elif is_upper_of_two or not _TWO_TILES_AT_ONCE:
                _add_tile(sums, at, buffer, i * PITCH, j * PITCH)
            at += _TILE_SIZE


@inlined
def carry(sums: Floats) -> None:
    """Move the recent sums into the older ones, so that their rounding stops growing."""
    part = len(sums) // 3
    for at in range(0, part, LANES):
        add_to_vector(sums, part + at, 2 * part + at, load(sums, at), splat(0.0))
        store(sums, at, splat(0.0))


@inlined
def unpack(sums: Floats, gram: Floats) -> None:
    """Add the older sums to `gram`: (2, width, width), the high and the low halves."""
    width = gram.shape[1]
    part = len(sums) // 3
    at = part
    for i in range(0, width, _TILE_HEIGHT):
        for j in range(i, width, _TILE_WIDTH):
            for k in range(_TILE_SIZE):
                row = i + k % LANES // _LANES_PER_ENTRY
                column = j + k // LANES
                if row <= column < width:
                    add_to_entry(gram, row, column, sums[at + k], sums[at + part + k])
            at += _TILE_SIZE


@inlined
def _add_tile(sums: Floats, at: int, buffer: Floats, a: int, b: int) -> None:
    """Add the products of four columns from index a on with two columns from index b on."""
    zeros = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    left = zeros
    right = zeros
    for row in range(0, BLOCK, LANES):
        left = _add_products(left, buffer, a + row, b + row)
        right = _add_products(right, buffer, a + row, b + PITCH + row)
    _store_tile(sums, at, left, right)


@inlined
def _add_two_tiles(sums: Floats, at: int, lower_at: int, buffer: Floats, a: int, b: int) -> None:
    """As `_add_tile`, for a tile and the one below it."""
    lower_a = a + _TILE_HEIGHT * PITCH
    zeros = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    left = zeros
    right = zeros
    lower_left = zeros
    lower_right = zeros
    for row in range(0, BLOCK, LANES):
        left = _add_products(left, buffer, a + row, b + row)
        right = _add_products(right, buffer, a + row, b + PITCH + row)
        lower_left = _add_products(lower_left, buffer, lower_a + row, b + row)
        lower_right = _add_products(lower_right, buffer, lower_a + row, b + PITCH + row)
    _store_tile(sums, at, left, right)
    _store_tile(sums, lower_at, lower_left, lower_right)


@inlined
def _add_products(totals: _TileColumn, buffer: Floats, a: int, b: int) -> _TileColumn:
    """Add the products of four neighbouring columns with another, over one vector of rows."""
    x = load(buffer, b)
    return (
        fma(load(buffer, a), x, totals[0]),
        fma(load(buffer, a + PITCH), x, totals[1]),
        fma(load(buffer, a + 2 * PITCH), x, totals[2]),
        fma(load(buffer, a + 3 * PITCH), x, totals[3]),
    )


@inlined
def _store_tile(sums: Floats, at: int, left: _TileColumn, right: _TileColumn) -> None:
    """Pack each column's four vectors into one, and add it to the recent sums."""
    packed = add_neighbours(add_neighbours(left[0], left[1]), add_neighbours(left[2], left[3]))
    store(sums, at, load(sums, at) + packed)
    packed = add_neighbours(add_neighbours(right[0], right[1]), add_neighbours(right[2], right[3]))
    store(sums, at + LANES, load(sums, at + LANES) + packed)
