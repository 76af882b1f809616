"""A Gram matrix for each of many keys, summed one row at a time in double-double.

Each key has one *record* of floats. Its parts after the first begin and end on whole vectors.

    counts and centre   at ROWS, PENDING and CENTRE. The centre is the key's first row.
    ranges              the greatest of each value, and then of each negated value
    high halves         of the lower triangle of the Gram matrix, row after row
    low halves          likewise

Rows are taken a block at a time. Their products are made in *lines*, each of which holds one
quantity for all rows of the block, so that a vector covers several rows. They are then added to the
records, where a vector covers several lines of one row.
"""

from typing import NamedTuple

import numpy as np

from kaiki.kernels.double_double import fast_plus, plus_product, times, two_sum
from kaiki.kernels.simd import (
    CACHE_LINE_BYTES,
    FLOAT_BYTES,
    LANES,
    Vector,
    aligned_zeros,
    compiled,
    gather,
    greater,
    inlined,
    load,
    prefetch,
    splat,
    store,
)
from kaiki.numerics.arrays import Floats, Ints

ROWS = 0  # how many rows the key has had
PENDING = 1  # how many of them since the caller last moved its sums away
CENTRE = 2

_BLOCK = 32
_PITCH = _BLOCK + 8  # from one line to the next: an odd number of cache lines, as in `buffer`
_SPARE_LINES = 32  # whole vectors reach past the last pair and the last value
_MOST_PREFETCHED_BYTES = 1024  # of a record. The processor itself follows a longer one.

# Fibonacci hashing (Knuth, 1973) shares the keys among the threads, with no division.
_HASH_BITS = 16
_HASH_MULTIPLIER = 40_503  # 2^16 over the golden ratio


class _Halves(NamedTuple):
    """Lines of double-doubles."""

    high: Floats
    low: Floats


class _Lines(NamedTuple):
    """The working memory for one block."""

    values: Floats  # each value, and then each negated value
    monomials: _Halves  # each monomial, and last the weight
    weighted: _Halves  # each monomial times the weight. With no weights, it is `monomials` itself.
    products: _Halves  # each pair of monomials, in the order of the lower triangle
    monomial_count: int
    pair_count: int


def make_scratch(rows: int, monomials: int, tracked: int) -> tuple[Ints, Floats]:
    """Return the last two arguments of `add_by_key`, for one thread and at most so many rows."""
    monomial_lines = 4 * (monomials + 1)  # two halves, plain and weighted
    product_lines = monomials * (monomials + 1)  # two halves of each pair
    lines = monomial_lines + product_lines + 2 * tracked + _SPARE_LINES
    return np.zeros((2, rows + 1), np.uint32), aligned_zeros(lines * _PITCH)


@compiled(_nrt=False)
def add_by_key(
    records: Floats,
    parts: tuple[int, int, int],
    keys: Ints,
    values: Floats,
    weights: Floats,
    scale: Floats,
    factors: Ints,
    cells: tuple[Ints, Ints],
    turn: tuple[int, int],
    selected: Ints,
    memory: Floats,
) -> None:
    """Add w·z·zᵀ of each row to the record of its key, for the keys that belong to one thread.

    z is the row's features. First come the monomials: 1, then (x − centre)·scale for each variable,
    then the higher ones. Then come those with a category, each a monomial in the row's own cell.

    records: (keys, floats).
    parts: where a record's ranges, high halves and low halves begin.
    keys: (rows,).
    values: (tracked, rows), with the variables first.
    weights: (rows,), or empty if there are none.
    scale: (variables,).
    factors: (higher monomials, 2), the two earlier monomials whose product each one is.
    cells: for each feature with a category, its monomial: (features,), and its position in the
        Gram matrix on each row: (features, rows).
    turn: this thread's number, and the number of threads. Threads share no record.
    selected, memory: from `make_scratch`.
    """
    ranges_start, highs_start, _ = parts
    lines = _divide_memory(memory, 1 + len(scale) + len(factors), len(weights) > 0)
    count = _select_rows(selected, keys, turn)
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        rows = selected[0, first : first + size]
        row_keys = selected[1, first : first + size]
        _count_rows(records, rows, row_keys, values, len(scale), ranges_start, highs_start)
        _read_block(lines, records, rows, row_keys, values, weights, len(scale))
        for at in range(0, size, LANES):
            _make_monomials(lines, at, len(values), scale, factors)
            _make_products(lines, at, len(weights) > 0)
        for i in range(size):
            in_next_block = min(first + i + _BLOCK, count - 1)
            _prefetch_record(records, selected[1, in_next_block])
            record = records[row_keys[i]]
            _add_monomials(record, parts, lines, i)
            _add_cells(record, parts, lines, i, cells, rows[i])


@inlined
def _divide_memory(memory: Floats, monomial_count: int, is_weighted: bool) -> _Lines:
    pair_count = monomial_count * (monomial_count + 1) // 2
    half = (monomial_count + 1) * _PITCH
    products_half = (pair_count + LANES - 1) // LANES * LANES * _PITCH
    weighted_start = 2 * half if is_weighted else 0
    products_start = 4 * half
    return _Lines(
        values=memory[products_start + 2 * products_half :],
        monomials=_Halves(memory, memory[half:]),
        weighted=_Halves(memory[weighted_start:], memory[weighted_start + half :]),
        products=_Halves(memory[products_start:], memory[products_start + products_half :]),
        monomial_count=monomial_count,
        pair_count=pair_count,
    )


@inlined
def _select_rows(selected: Ints, keys: Ints, turn: tuple[int, int]) -> int:
    """List this thread's rows in selected[0], and their keys in selected[1]. Return how many."""
    thread, thread_count = turn
    count = 0
    for row in range(len(keys)):
        hashed = (keys[row] * _HASH_MULTIPLIER) & ((1 << _HASH_BITS) - 1)
        owner = (hashed * thread_count) >> _HASH_BITS
        # Every row is written, and the next overwrites another thread's. A branch is slower.
        selected[0, count] = row
        selected[1, count] = keys[row]
        count += 1 if owner == thread else 0
    return count


@inlined
def _count_rows(
    records: Floats,
    rows: Ints,
    keys: Ints,
    values: Floats,
    variable_count: int,
    ranges_start: int,
    ranges_stop: int,
) -> None:
    """Count each row in its key's record. The first row of a key also begins the record."""
    for i in range(len(rows)):
        record = records[keys[i]]
        if record[ROWS] == 0:
            for j in range(variable_count):
                record[CENTRE + j] = values[j, rows[i]]
            for j in range(ranges_start, ranges_stop):
                record[j] = -np.inf
        record[ROWS] += 1
        record[PENDING] += 1


@inlined
def _read_block(
    lines: _Lines,
    records: Floats,
    rows: Ints,
    keys: Ints,
    values: Floats,
    weights: Floats,
    variable_count: int,
) -> None:
    """Put the rows' values, constants and weights in their lines. A variable's gets its centres."""
    size = np.uintp(len(rows))
    monomials = lines.monomials.high
    weight_line = monomials[lines.monomial_count * _PITCH :]
    for i in range(size):
        monomials[i] = 1.0
        weight_line[i] = weights[rows[i]] if len(weights) else 1.0
    for j in range(len(values)):
        line = lines.values[j * _PITCH :]
        column = values[j]
        for i in range(size):
            line[i] = column[rows[i]]
    for j in range(variable_count):
        line = monomials[(j + 1) * _PITCH :]
        for i in range(size):
            line[i] = records[keys[i], np.uintp(CENTRE + j)]


@inlined
def _make_monomials(lines: _Lines, at: int, value_count: int, scale: Floats, factors: Ints) -> None:
    """Make the negated values and the monomials, for the vector of rows from `at` on."""
    z = lines.monomials
    for j in range(value_count):
        negated = -load(lines.values, j * _PITCH + at)
        store(lines.values, (value_count + j) * _PITCH + at, negated)
    for j in range(len(scale)):
        into = (j + 1) * _PITCH + at
        centre = load(z.high, into)
        difference, error = two_sum(load(lines.values, j * _PITCH + at), -centre)
        store(z.high, into, difference * splat(scale[j]))
        store(z.low, into, error * splat(scale[j]))
    for k in range(len(factors)):
        _multiply(z, 1 + len(scale) + k, z, factors[k, 0], z, factors[k, 1], at)


@inlined
def _make_products(lines: _Lines, at: int, is_weighted: bool) -> None:
    """Make the weighted product of each pair of monomials, for the vector of rows from `at` on."""
    z = lines.monomials
    if is_weighted:
        weight_line = lines.monomial_count
        for a in range(lines.monomial_count):
            _multiply(lines.weighted, a, z, a, z, weight_line, at)
    pair = 0
    for a in range(lines.monomial_count):
        for b in range(a + 1):
            _multiply(lines.products, pair, lines.weighted, a, z, b, at)
            pair += 1


@inlined
def _multiply(out: _Halves, into: int, x: _Halves, a: int, y: _Halves, b: int, at: int) -> None:
    """Set out[into] = x[a]·y[b], where these are lines, for the vector of rows from `at` on."""
    x_at = a * _PITCH + at
    y_at = b * _PITCH + at
    high, low = times(load(x.high, x_at), load(x.low, x_at), load(y.high, y_at), load(y.low, y_at))
    store(out.high, into * _PITCH + at, high)
    store(out.low, into * _PITCH + at, low)


@inlined
def _prefetch_record(records: Floats, key: int) -> None:
    record_bytes = records.strides[0]
    address = records.ctypes.data + key * record_bytes
    for offset in range(0, min(record_bytes, _MOST_PREFETCHED_BYTES), CACHE_LINE_BYTES):
        prefetch(address + offset)


@inlined
def _add_monomials(record: Floats, parts: tuple[int, int, int], lines: _Lines, i: int) -> None:
    """Add row i of the block to a record: its ranges, and the products of its monomials."""
    ranges, highs, lows = parts
    for j in range(0, highs - ranges, LANES):
        widened = greater(load(record, ranges + j), _across_lines(lines.values, j, i))
        store(record, ranges + j, widened)
    for pair in range(0, lines.pair_count, LANES):
        high, low = fast_plus(
            load(record, highs + pair),
            load(record, lows + pair),
            _across_lines(lines.products.high, pair, i),
            _across_lines(lines.products.low, pair, i),
        )
        store(record, highs + pair, high)
        store(record, lows + pair, low)


@inlined
def _across_lines(lines: Floats, first_line: int, i: int) -> Vector:
    """Return row i's entries in LANES neighbouring lines."""
    address = lines.ctypes.data + FLOAT_BYTES * (first_line * _PITCH + i)
    return gather(address, FLOAT_BYTES * _PITCH, 0.0)


@inlined
def _add_cells(
    record: Floats,
    parts: tuple[int, int, int],
    lines: _Lines,
    i: int,
    cells: tuple[Ints, Ints],
    row: int,
) -> None:
    """Add to a record the products of row i of the block in which a feature has a category."""
    _, highs, lows = parts
    monomial_of, positions = cells
    for feature in range(len(monomial_of)):
        a = monomial_of[feature] * _PITCH + i
        position = positions[feature, row]
        triangle_row = position * (position + 1) // 2
        # It multiplies each monomial, and then each feature with a category up to itself.
        for other in range(lines.monomial_count + feature + 1):
            if other < lines.monomial_count:
                b = other * _PITCH + i
                at = triangle_row + other
            else:
                other_feature = other - lines.monomial_count
                b = monomial_of[other_feature] * _PITCH + i
                at = triangle_row + positions[other_feature, row]
            high, low = plus_product(
                record[highs + at],
                record[lows + at],
                lines.weighted.high[a],
                lines.weighted.low[a],
                lines.monomials.high[b],
                lines.monomials.low[b],
            )
            record[highs + at] = high
            record[lows + at] = low
