"""Cross-products of a few thousand rows at a time, in NumPy, for any design and precision."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import combinations_with_replacement, permutations
from typing import TypeAlias

import numpy as np

from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import (
    ALL_SLICES,
    EXTENDED_ROUNDING,
    DoubleDouble,
    Reals,
    extended,
    gram,
    joined,
    sum_by,
    sum_runs,
    two_sum,
)
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Block, Layout
from kaiki.summary.summary import rounding

# Each row's key, or None if there is just one, and how many keys there are.
Keys: TypeAlias = tuple[Ints | None, int]


class Precision(IntEnum):
    """How carefully a batch is summed. The value is the number of exact slices; each step costs about 3 times more."""

    FAST = 0
    FINE = 1
    FULL = ALL_SLICES


# The relative error of a product at each precision. Rounding errors do not average out on data with few distinct
# values, so these are measured on such data, with a margin.
ROUNDING = {Precision.FAST: 2.0**-45, Precision.FINE: 2.0**-64, Precision.FULL: EXTENDED_ROUNDING}
# Sums by cell are always compensated. So each product is rounded, if it is a float, and their sum hardly at all.
_PRODUCT_ROUNDING, _CELL_SUM_ROUNDING = 2.0**-51, 2.0**-86


def monomials(
    layout: Layout,
    frame: Frame,
    values: Floats,
    weights: Floats | None,
    keys: Ints | None,
    precision: Precision,
) -> Reals:
    """One row for each of the layout's monomials, in the frame, times the root of the weight."""
    count = len(frame.exponent)
    centre = frame.centre.T if keys is None else frame.centre.T[:, keys]
    linear: Reals = np.empty((count + 1, values.shape[1]))
    linear[0] = 1
    if precision is Precision.FAST:
        np.subtract(values[:count], centre, out=linear[1:])
        linear[1:] *= frame.scale[:, None]
    else:
        linear = extended(linear)
        linear[1:] = DoubleDouble(*two_sum(values[:count], -centre)).scaled(frame.scale[:, None])
    rows = layout.raised(linear)
    return rows if weights is None else rows * weight_roots(frame, weights, precision)


def weight_roots(frame: Frame, weights: Floats, precision: Precision) -> Reals:
    unit = 2.0**-frame.weight_exponent
    return (
        np.sqrt(weights) * unit
        if precision is Precision.FAST
        else extended(weights).sqrt().scaled(np.array(unit))
    )


def block_pairs(layout: Layout) -> list[tuple[Block, Block]]:
    """The first pair is the monomials with themselves."""
    return list(combinations_with_replacement(layout.blocks, 2))


def dense_piece(rows: Reals, precision: Precision) -> DoubleDouble:
    """The products of the monomials, for rows of one key."""
    return extended(rows @ rows.T) if precision is Precision.FAST else gram(rows, precision)


def piece_by_cell(
    layout: Layout,
    pair: tuple[Block, Block],
    rows: Reals,
    codes: Sequence[Ints],
    keys: Keys,
    precision: Precision,
    compiled: bool,
) -> DoubleDouble:
    """The sums for a pair of blocks, by monomial, monomial, key and joint cell. No dummy column is built."""
    (left, right), (cell, size) = pair, keys
    for block in (right,) if left is right else pair:
        if block.categories:
            own = layout.cell_codes(block.categories, codes)
            cell, size = own if cell is None else cell * block.cells + own, size * block.cells
    assert cell is not None
    slices = 2 if precision is Precision.FULL else 1
    wanted = [(min(a, b), max(a, b)) for a in left.monomials for b in right.monomials]
    if compiled and precision is Precision.FAST:
        from kaiki.kernels.by_cell import add_by_cell

        halves = np.zeros((size, len(wanted), 2))
        add_by_cell(halves, cell, rows, np.array(wanted))
        return DoubleDouble(*two_sum(*halves.T)).reshape(-1)
    sums = {(a, b): sum_by(cell, size, rows[a] * rows[b], slices) for a, b in set(wanted)}
    piece: DoubleDouble = joined([sums[monomials] for monomials in wanted])
    return piece


def assembled(layout: Layout, parts: Sequence[DoubleDouble], key_count: int) -> DoubleDouble:
    """The matrix of products, by key, from its pieces."""
    size = len(layout.index)
    if len(parts) == key_count == 1:
        return parts[0].reshape(1, size, size)
    products = extended(np.zeros((key_count, size, size)))
    key = np.arange(key_count)[:, None, None]
    for (left, right), part in zip(block_pairs(layout), parts, strict=True):
        rows = left.positions()[:, None, None, :, None]
        columns = right.positions()[None, :, None, None, :]
        if left is right:  # two different cells of one block have no row in common
            columns = columns.swapaxes(-1, -2)
        values = part.reshape(*np.broadcast_shapes(key.shape, rows.shape, columns.shape))
        products[key, rows, columns] = products[key, columns, rows] = values
    return products


def with_error(
    layout: Layout, products: DoubleDouble, relative: float, precision: Precision
) -> tuple[DoubleDouble, Floats]:
    """The products, and the bound on their error. `relative` is that of the monomials' own.

    A monomial that is also summed by cell takes its totals from the cells. Each row's rounding is then the same in
    both, so it cancels wherever they do: as between the constant and a level that only far-off rows have.
    """
    each, dense = np.full(layout.size, relative), slice(len(layout.monomials))
    shared, members = _PRODUCT_ROUNDING * (precision is Precision.FAST), dict[int, list[slice]]()
    for block in (
        layout.blocks[1:] if precision is not Precision.FULL and all(layout.levels) else ()
    ):
        for monomial, first in zip(block.monomials, block.positions()[:, 0].tolist(), strict=True):
            cells = slice(first, first + block.cells)
            total = sum_runs(products[:, cells, dense], np.zeros(1, np.intp))[:, 0]
            products[:, monomial, dense] = products[:, dense, monomial] = total
            members.setdefault(monomial, [slice(monomial, monomial + 1)]).append(cells)
            each[monomial] = each[cells] = shared + _CELL_SUM_ROUNDING
    error = rounding(products, each)
    for features in members.values():
        for rows, columns in permutations(features, 2):
            error[:, rows, columns] = shared * products.hi[:, rows, columns]
    return products, error
