"""The parts of a Gram matrix that involve categories, summed by cell with no dummy columns.

The matrix is built from one *tile* for each pair of the layout's blocks. A row is in just one cell
of each block, so it adds to only a few entries of a tile.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, permutations
from typing import TypeAlias, TypeVar

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import concatenate
from kaiki.numerics.sums_by_code import sum_by_code
from kaiki.summary import rounding
from kaiki.summary.layout import Block, Layout
from kaiki.summary.summary import Gram

BlockPair: TypeAlias = tuple[Block, Block]
Monomials = TypeVar("Monomials", Floats, DoubleDouble)

_PRODUCTS_AT_ONCE = 2**13  # on few rows, several pairs of monomials share each NumPy call


def block_pairs(layout: Layout) -> list[BlockPair]:
    """Return the pairs that have a tile. The first is the monomials with themselves."""
    return list(combinations_with_replacement(layout.blocks, 2))


def find_bins(
    layout: Layout, pair: BlockPair, codes: Sequence[Ints], keys: Ints | None, key_count: int
) -> tuple[Ints, int]:
    """Return each row's bin in a tile, and the number of bins: one for each key and pair of cells.

    There must be keys, or a category in one of the blocks.
    """
    left, right = pair
    bins = keys
    bin_count = key_count
    for block in [left] if left is right else [left, right]:
        if block.categories:
            cells = layout.cell_codes(block.categories, codes)
            bins = cells if bins is None else bins * block.cell_count + cells
            bin_count *= block.cell_count
    assert bins is not None
    return bins, bin_count


def sum_tile(
    pair: BlockPair,
    monomials: Monomials,
    bins: Ints,
    bin_count: int,
    *,
    weighted: bool,
    compiled: bool,
) -> DoubleDouble:
    """Return a tile, as (pairs of monomials, bins). `monomials` is (monomials, rows)."""
    left, right = pair
    wanted = [(min(a, b), max(a, b)) for a in left.monomials for b in right.monomials]
    if compiled:
        return _sum_by_kernel(monomials, np.array(wanted), bins, bin_count)

    position_of = {factors: i for i, factors in enumerate(dict.fromkeys(wanted))}
    distinct = np.array(list(position_of))
    at_once = max(1, _PRODUCTS_AT_ONCE // max(len(bins), 1))
    parts = []
    for start in range(0, len(distinct), at_once):
        firsts, seconds = distinct[start : start + at_once].T
        products = monomials.take(seconds, axis=0)
        if weighted or firsts.any():  # or else the first factor is the constant 1
            products = products * monomials.take(firsts, axis=0)
        codes = bins + bin_count * np.arange(len(firsts))[:, None]
        sums = sum_by_code(codes.ravel(), len(firsts) * bin_count, products.reshape(-1))
        parts.append(sums.reshape(len(firsts), bin_count))
    return concatenate(parts).take(np.array([position_of[factors] for factors in wanted]), axis=0)


def _sum_by_kernel(
    monomials: Floats | DoubleDouble, pairs: Ints, bins: Ints, bin_count: int
) -> DoubleDouble:
    from kaiki.kernels.by_cell import add_by_cell, add_precisely_by_cell

    if isinstance(monomials, np.ndarray):
        halves = np.zeros((bin_count, len(pairs), 2))
        add_by_cell(halves, bins, monomials, pairs)
        return DoubleDouble.sum_of(*halves.T)
    parts = np.zeros((bin_count, len(pairs), 3))
    add_precisely_by_cell(parts, bins, monomials.hi, monomials.lo, pairs)
    high, middle, low = parts.T
    return DoubleDouble.sum_of(high, middle) + low


def assemble(layout: Layout, tiles: Sequence[DoubleDouble], key_count: int) -> DoubleDouble:
    """Return the Gram matrices, (keys, features, features), given a tile for each `block_pairs`."""
    if len(tiles) == key_count == 1:
        return tiles[0].reshape(1, layout.size, layout.size)

    gram = DoubleDouble.of(np.zeros((key_count, layout.size, layout.size)))
    # A tile's five axes are the left monomial, the right monomial, the key, and the two cells.
    keys = np.arange(key_count)[:, None, None]
    for (left, right), tile in zip(block_pairs(layout), tiles, strict=True):
        rows = left.positions()[:, None, None, :, None]
        columns = right.positions()[None, :, None, None, :]
        if left is right:  # two cells of one block share no row, so there is just one cell axis
            columns = columns.swapaxes(-1, -2)
        values = tile.reshape(*np.broadcast_shapes(keys.shape, rows.shape, columns.shape))
        gram[keys, rows, columns] = values
        gram[keys, columns, rows] = values
    return gram


def bound_float_sums(layout: Layout, values: DoubleDouble, relative: float) -> Gram:
    """Return a Gram matrix that was summed in floats, with its error bound.

    `relative` is the error of the first tile, whose entries this may overwrite.

    A monomial that is also summed by cell takes its totals from those cells. Each row's rounding is
    then the same in the total and in its cell, so it cancels wherever they do: as between the
    intercept and a level that only far-off rows have. The bound says so, by treating that rounding
    as an error in the row's weight: B = CELL_PRODUCT · G among the features of one monomial.
    """
    relative_by_feature = np.full(layout.size, relative)
    plain = slice(len(layout.monomials))
    features_of: dict[int, list[slice]] = {}
    for block in layout.blocks[1:]:
        if not block.cell_count:
            continue
        for monomial, positions in zip(block.monomials, block.positions(), strict=True):
            cells = slice(positions[0], positions[-1] + 1)
            totals = values[:, cells, plain].sum(axis=1)
            values[:, monomial, plain] = totals
            values[:, plain, monomial] = totals
            features_of.setdefault(monomial, [slice(monomial, monomial + 1)]).append(cells)

    for features in features_of.values():
        for some in features:
            relative_by_feature[some] = rounding.CELL_PRODUCT + rounding.CELL_SUM
    gram = Gram.with_rounding(values, relative_by_feature)
    for features in features_of.values():
        for rows, columns in permutations(features, 2):
            gram.error[:, rows, columns] = rounding.CELL_PRODUCT * values.hi[:, rows, columns]
    return gram
