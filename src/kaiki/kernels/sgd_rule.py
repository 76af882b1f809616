"""The update of stochastic gradient descent, and the passes that measure its rows.

This is plain Python, which a short run uses as it stands. `kaiki.kernels.sgd` compiles it.

θ has the intercept first, then one entry for each dense column, then those of the sparse columns.
A model with no intercept has that entry too, with a step size of 0. An empty array stands for a
feature that is not in use.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.numerics.arrays import Floats, Ints

_CELLS_AHEAD = 128  # a shuffled row waits on memory unless it is asked for this many cells early
_MOST_ROWS_AHEAD = 12
_TILE_ROWS = 8
_TILE_COLUMNS = 512

# The rows of the array that `add_moments` fills.
NONZERO, SUM, SQUARES, LOW, HIGH = range(5)


class EncodedRows(NamedTuple):
    """Rows of the design matrix: some dense columns, and the others in CSR form."""

    cells: Floats  # row i has the dense values cells[i·pitch : i·pitch + dense_count]
    pitch: int
    dense_count: int
    starts: Ints  # row i has the sparse entries starts[i] to starts[i + 1]; empty if there are none
    columns: NDArray[np.uint32]  # counted from the first sparse column
    values: Floats
    target: Floats
    weights: Floats  # over their mean; empty if all are equal


class Coefficients(NamedTuple):
    """The state of a descent. Each array has one entry for each coefficient."""

    theta: Floats
    centre: Floats  # subtracted from each dense column
    step: Floats  # multiplies the rate. 1/variance is the same as standardising the column
    # A row adds w·x²·(pull + drag·θ) to the gradient of each coefficient that it has. So a term of
    # the cost that belongs to no row is shared among the rows, and touches only their non-zeros.
    pull: Floats
    drag: Floats
    lag: Floats  # Σ t·Δθ over the updates t = 0, 1, ..., T − 1. The mean θ is θ − lag/T
    is_raw: bool  # whether all dense centres are 0 and steps 1. Wide rows then need half the cache


class Extras(NamedTuple):
    """What only the rule with a fixed rate needs. The last two cost more than the non-zeros."""

    shrinkage: Floats  # a row first divides each θ that it has by 1 + rate·step·shrinkage
    offsets: Floats  # subtracted from each sparse column, zeros and all
    penalty: Floats  # the ridge's Hessian, or one row that is its diagonal


class Rule(NamedTuple):
    rate: float
    decay: float
    batch_size: int
    epoch_size: int  # a batch also ends after every so many rows
    target_factor: float  # 0 when θ is a correction to an earlier θ, whose gradient is in `pull`
    is_capped: bool  # whether a step that would overshoot its own row is shortened


def update(
    rows: EncodedRows,
    order: Ints,
    state: Coefficients,
    extras: Extras,
    rule: Rule,
    updates: int,
    marks: Ints,
    history: Floats,
    scratch: Floats,
) -> float:
    """θ ← θ − rate/(1 + decay·t) · step · the mean of w·(x·θ − y)·x over each batch of `order`.

    t counts on from `updates`. When it reaches each of `marks`, θ is copied to a row of `history`.
    `scratch` is (3, at least the batch size and θ's length). Returns the greatest w·Σ step·x² that
    it met, which bounds the stable rate.
    """
    gains = scratch[0]
    residuals = scratch[1]
    ahead = min(_MOST_ROWS_AHEAD, 1 + _CELLS_AHEAD * 8 // (1 + rows.dense_count))
    longest = 0.0
    recorded = 0
    first = 0
    epoch_end = rule.epoch_size
    while first < len(order):
        if first == epoch_end:
            epoch_end += rule.epoch_size
        size = min(rule.batch_size, len(order) - first, epoch_end - first)
        rate = rule.rate / (1 + rule.decay * updates) if rule.decay else rule.rate
        row_rate = rate / size if size > 1 else rate

        for k in range(size):
            fetch_row(rows, order, first + k, ahead)
            row = order[first + k]
            if len(extras.shrinkage):
                shrink(rows, row, state, extras.shrinkage, row_rate)
            fitted, length = evaluate(rows, row, state)
            if len(extras.offsets):
                fitted, length = allow_for_offsets(rows, row, state, extras.offsets, fitted, length)
            weight = rows.weights[row] if len(rows.weights) else 1.0
            longest = max(longest, weight * length)
            gain = row_rate * weight
            gains[k] = cap(gain, length * size) if rule.is_capped else gain
            residuals[k] = fitted - rule.target_factor * rows.target[row]

        if len(extras.penalty):
            apply_penalty(state, extras.penalty, rate, scratch[2])
        for k in range(size):
            move(rows, order[first + k], state, gains[k], residuals[k], float(updates))
            for j in range(len(extras.offsets)):
                state.theta[j] += gains[k] * residuals[k] * state.step[j] * extras.offsets[j]

        first += size
        updates += 1
        if recorded < len(marks) and marks[recorded] == updates:
            for j in range(len(state.theta)):
                history[recorded, j] = state.theta[j]
            recorded += 1
    return longest


def evaluate(rows: EncodedRows, row: int, state: Coefficients) -> tuple[float, float]:
    """Return x·θ, and the row's squared length Σ step·x²."""
    cells = rows.cells[row * rows.pitch :]
    theta = state.theta[1:]
    centre = state.centre[1:]
    step = state.step[1:]
    fitted = 0.0
    length = 0.0
    if state.is_raw:
        for j in range(rows.dense_count):
            fitted += theta[j] * cells[j]
            length += cells[j] * cells[j]
    else:
        for j in range(rows.dense_count):
            x = centred(cells[j], centre[j])
            fitted += theta[j] * x
            length += step[j] * x * x
    for entry in sparse_entries(rows, row):
        j = sparse_position(rows, entry)
        x = rows.values[entry]
        fitted += state.theta[j] * x
        length += state.step[j] * x * x
    return fitted + state.theta[0], length + state.step[0]


def cap(gain: float, length: float) -> float:
    """Shorten a step that would go past the θ that fits its row, so no long row throws a run."""
    return gain if gain * length <= 1 else 1 / length


def move(
    rows: EncodedRows, row: int, state: Coefficients, gain: float, residual: float, time: float
) -> None:
    """θ ← θ − gain·step·x·(residual + x·(pull + drag·θ)), on the row's non-zeros."""
    cells = rows.cells[row * rows.pitch :]
    theta = state.theta[1:]
    centre = state.centre[1:]
    step = state.step[1:]
    if len(state.pull):
        pull = state.pull[1:]
        drag = state.drag[1:]
        lag = state.lag[1:]
        for j in range(rows.dense_count):
            x = centred(cells[j], centre[j])
            change = gain * step[j] * x * (residual + x * (pull[j] + drag[j] * theta[j]))
            theta[j] -= change
            lag[j] -= time * change
        move_one(state, 0, 1.0, gain, residual, time)
        for entry in sparse_entries(rows, row):
            move_one(state, sparse_position(rows, entry), rows.values[entry], gain, residual, time)
        return

    push = gain * residual
    if state.is_raw:
        for j in range(rows.dense_count):
            theta[j] -= push * cells[j]
    else:
        for j in range(rows.dense_count):
            theta[j] -= push * step[j] * centred(cells[j], centre[j])
    state.theta[0] -= push * state.step[0]
    for entry in sparse_entries(rows, row):
        j = sparse_position(rows, entry)
        state.theta[j] -= push * state.step[j] * rows.values[entry]


def move_one(
    state: Coefficients, j: int, x: float, gain: float, residual: float, time: float
) -> None:
    shared = state.pull[j] + state.drag[j] * state.theta[j]
    change = gain * state.step[j] * x * (residual + x * shared)
    state.theta[j] -= change
    state.lag[j] -= time * change


def shrink(
    rows: EncodedRows, row: int, state: Coefficients, shrinkage: Floats, rate: float
) -> None:
    """A row carries the ridge of the terms that it has (Mania et al., 2017)."""
    cells = rows.cells[row * rows.pitch :]
    for j in range(1, 1 + rows.dense_count):
        if cells[j - 1] != state.centre[j]:
            state.theta[j] /= 1 + rate * state.step[j] * shrinkage[j]
    for entry in sparse_entries(rows, row):
        j = sparse_position(rows, entry)
        if rows.values[entry]:
            state.theta[j] /= 1 + rate * state.step[j] * shrinkage[j]


def allow_for_offsets(
    rows: EncodedRows, row: int, state: Coefficients, offsets: Floats, fitted: float, length: float
) -> tuple[float, float]:
    for j in range(len(offsets)):
        fitted -= offsets[j] * state.theta[j]
        length += state.step[j] * offsets[j] * offsets[j]
    for entry in sparse_entries(rows, row):
        j = sparse_position(rows, entry)
        length -= 2 * state.step[j] * offsets[j] * rows.values[entry]
    return fitted, length


def apply_penalty(state: Coefficients, penalty: Floats, rate: float, gradient: Floats) -> None:
    theta = state.theta
    if len(penalty) == 1:
        for j in range(len(theta)):
            theta[j] -= rate * state.step[j] * penalty[0, j] * theta[j]
        return
    for j in range(len(theta)):
        total = 0.0
        for k in range(len(theta)):
            total += penalty[j, k] * theta[k]
        gradient[j] = total
    for j in range(len(theta)):
        theta[j] -= rate * state.step[j] * gradient[j]


def add_gradient(
    rows: EncodedRows, start: int, stop: int, theta: Floats, centre: Floats, gradient: Floats
) -> float:
    """With r = x·θ − y: return Σw·r² over some rows, and add Σw·r·x to any `gradient`."""
    slopes = theta[1:]
    centres = centre[1:]
    sums = gradient[1:]
    squares = 0.0
    for row in range(start, stop):
        cells = rows.cells[row * rows.pitch :]
        fitted = 0.0
        for j in range(rows.dense_count):
            fitted += slopes[j] * centred(cells[j], centres[j])
        for entry in sparse_entries(rows, row):
            fitted += theta[sparse_position(rows, entry)] * rows.values[entry]
        residual = centred(fitted + theta[0], rows.target[row])
        push = residual * rows.weights[row] if len(rows.weights) else residual
        squares += push * residual
        if len(gradient):
            gradient[0] += push
            for j in range(rows.dense_count):
                sums[j] += push * centred(cells[j], centres[j])
            for entry in sparse_entries(rows, row):
                gradient[sparse_position(rows, entry)] += push * rows.values[entry]
    return squares


def measure_lengths(rows: EncodedRows, state: Coefficients, out: Floats) -> None:
    """Fill `out` with each row's w·Σ step·x²."""
    for row in range(len(out)):
        _, length = evaluate(rows, row, state)
        out[row] = length * rows.weights[row] if len(rows.weights) else length


def add_moments(
    rows: EncodedRows,
    start: int,
    stop: int,
    origin: Floats,
    out: Floats,
    theta: Floats,
    centre: Floats,
) -> float:
    """Add some rows to `out`, which is (5, coefficients). Its sums are of w·(x − origin).

    The ranges of sparse columns are those of their non-zeros. If `theta` is not empty, this also
    returns what `add_gradient` would, and so spares a second trip through memory.
    """
    squares = 0.0
    for first in range(start, stop, _TILE_ROWS):
        last = min(first + _TILE_ROWS, stop)
        if len(theta):
            squares += add_gradient(rows, first, last, theta, centre, theta[:0])
        for column in range(0, rows.dense_count, _TILE_COLUMNS):
            add_dense_moments(rows, first, last, column, origin, out)
        for row in range(first, last):
            weight = rows.weights[row] if len(rows.weights) else 1.0
            for entry in sparse_entries(rows, row):
                j = sparse_position(rows, entry)
                x = rows.values[entry]
                if x:
                    out[NONZERO, j] += 1.0
                    out[SUM, j] += weight * x
                    out[SQUARES, j] += weight * x * x
                    out[LOW, j] = min(out[LOW, j], x)
                    out[HIGH, j] = max(out[HIGH, j], x)
    return squares


def add_dense_moments(
    rows: EncodedRows, start: int, stop: int, column: int, origin: Floats, out: Floats
) -> None:
    """Add one tile, whose sums stay in the fastest cache."""
    origins = origin[1 + column :]
    nonzero = out[NONZERO][1 + column :]
    sums = out[SUM][1 + column :]
    squares = out[SQUARES][1 + column :]
    low = out[LOW][1 + column :]
    high = out[HIGH][1 + column :]
    for row in range(start, stop, 2):
        # Two rows at a time halve the stores. An odd one out goes with itself, counted as nothing.
        other = min(row + 1, stop - 1)
        other_count = float(other - row)
        cells = rows.cells[row * rows.pitch + column :]
        other_cells = rows.cells[other * rows.pitch + column :]
        weight = rows.weights[row] if len(rows.weights) else 1.0
        other_weight = other_count * (rows.weights[other] if len(rows.weights) else 1.0)
        for j in range(min(_TILE_COLUMNS, rows.dense_count - column)):
            a = cells[j]
            b = other_cells[j]
            x = centred(a, origins[j])
            z = centred(b, origins[j])
            nonzero[j] += (1.0 if a else 0.0) + (other_count if b else 0.0)
            sums[j] += weight * x + other_weight * z
            squares[j] += weight * x * x + other_weight * z * z
            lesser = a if a < b else b
            greater = a if a > b else b
            low[j] = lesser if lesser < low[j] else low[j]
            high[j] = greater if greater > high[j] else high[j]


def sparse_entries(rows: EncodedRows, row: int) -> range:
    has_entries = len(rows.starts) > 0
    start = rows.starts[row] if has_entries else 0
    stop = rows.starts[row + 1] if has_entries else 0
    return range(start, stop)


def sparse_position(rows: EncodedRows, entry: int) -> int:
    """Return where a sparse entry's coefficient stands in θ."""
    return 1 + rows.dense_count + np.intp(rows.columns[entry])  # type: ignore[return-value]


def centred(value: float, centre: float) -> float:
    """Kept from the caller's reordering, which would lose the digits that centring keeps."""
    return value - centre


def fetch_row(rows: EncodedRows, order: Ints, position: int, ahead: int) -> None:
    """Ask the processor for a row that is soon to be used."""
    last = len(order) - 1
    row = order[min(position + ahead, last)]
    fetch(rows.cells, row * rows.pitch, min(rows.dense_count, _CELLS_AHEAD))
    fetch(rows.target, row, 1)
    if len(rows.weights):
        fetch(rows.weights, row, 1)
    if len(rows.starts):
        fetch(rows.starts, order[min(position + 2 * ahead, last)], 2)
        count = min(rows.starts[row + 1] - rows.starts[row], _CELLS_AHEAD)
        fetch(rows.values, rows.starts[row], count)
        fetch(rows.columns, rows.starts[row], count)


def fetch(array: NDArray[Any], start: int, count: int) -> None:
    """Ask for some entries to be cached. It does nothing until it is compiled."""
