"""The loop of stochastic updates. A short run takes it as it stands, and a long one has Numba compile it."""

import numpy as np

from kaiki.numerics.arrays import Floats, Ints

_AHEAD = 12  # shuffled rows wait on memory unless they are asked for this many rows early

# The entries of `counters`, which carry a run from one call to the next.
UPDATES, SEEN, PENDING = range(3)


def update(
    cells: Floats,
    shape: tuple[int, int, int, int],
    shift: Floats,
    target: Floats,
    weights: Floats,
    order: Ints,
    rule: tuple[float, float, int, int],
    whitening: Floats,
    penalty: Floats,
    offsets: Floats,
    theta: Floats,
    gradient: Floats,
    counters: Ints,
    marks: Ints,
    history: Floats,
) -> float:
    """θ ← θ − rate/(1 + decay·t) · W'W · mean of w·(f(x) − y)·x over each batch of the rows in `order`.

    A `penalty` matrix, or the one row that is its diagonal, adds its product with θ to that mean.
    A row is `dense` numbers, then `sparse` pairs of a number and its place in θ; rows are `pitch` cells apart.
    Any `offsets` are subtracted from every row.
    θ begins with `constant` (0 or 1) intercepts. A batch also ends with each epoch. After each update in `marks`,
    θ goes into `history`. Returns the greatest w·|x|² met, which bounds the stable rate.
    """
    pitch, constant, dense, sparse = shape
    rate, decay, batch_size, epoch = rule
    updates, seen, pending = counters[UPDATES], counters[SEEN], counters[PENDING]
    at_once = batch_size == 1 and not len(whitening) and not len(penalty)
    changed = theta if at_once else gradient
    slopes, changed_slopes = theta[constant:], changed[constant:]
    centre, scale, x = shift[0], shift[1], np.empty(dense)
    recorded, longest = 0, 0.0
    for position in range(len(order)):
        coming = order[min(position + _AHEAD, len(order) - 1)]
        fetch(cells, coming * pitch, dense + 2 * sparse)
        fetch(target, coming, 1)
        fetch(weights, coming, 1)

        i = order[position]
        row = cells[i * pitch :]
        fitted, length = 0.0, 0.0
        for j in range(dense):
            x[j] = shifted(row[j], centre[j], scale[j])
            fitted += slopes[j] * x[j]
            length += x[j] * x[j]
        for j in range(dense, dense + 2 * sparse, 2):
            fitted += theta[int(row[j + 1])] * row[j]
            length += row[j] * row[j]
        if len(offsets):
            for j in range(len(theta)):
                fitted -= offsets[j] * theta[j]
                length += offsets[j] * offsets[j]
            for j in range(dense, dense + 2 * sparse, 2):
                length -= 2 * offsets[int(row[j + 1])] * row[j]
        longest = max(longest, weights[i] * (length + constant))
        now = rate / (1 + decay * updates) if decay else rate
        push = (
            fitted + constant * theta[0] - shifted(target[i], centre[dense], scale[dense])
        ) * weights[i]
        push *= now if at_once else -1.0
        changed[0] -= push * constant
        for j in range(dense):
            changed_slopes[j] -= push * x[j]
        for j in range(dense, dense + 2 * sparse, 2):
            changed[int(row[j + 1])] -= push * row[j]
        for j in range(len(offsets)):
            changed[j] += push * offsets[j]

        pending, seen = pending + 1, seen + 1 if seen + 1 < epoch else 0
        if pending < batch_size and seen:
            continue
        if not at_once:
            for j in range(len(theta) if len(penalty) else 0):
                pull = penalty[0, j] * theta[j]
                if len(penalty) > 1:
                    pull = 0.0
                    for k in range(len(theta)):
                        pull += penalty[j, k] * theta[k]
                gradient[j] += pending * pull
            if len(whitening):
                precondition(gradient, whitening)
            for j in range(len(theta)):
                theta[j] -= now / pending * gradient[j]
            for j in range(len(theta)):
                gradient[j] = 0.0
        updates, pending = updates + 1, 0
        if recorded < len(marks) and marks[recorded] == updates:
            for j in range(len(theta)):
                history[recorded, j] = theta[j]
            recorded += 1
    counters[UPDATES], counters[SEEN], counters[PENDING] = updates, seen, pending
    return longest


def precondition(gradient: Floats, whitening: Floats) -> None:
    """In two steps, because the product W'W would lose twice the digits."""
    result = np.zeros(len(gradient))
    for row in whitening:
        along = 0.0
        for k in range(len(gradient)):
            along += row[k] * gradient[k]
        for k in range(len(gradient)):
            result[k] += along * row[k]
    for k in range(len(gradient)):
        gradient[k] = result[k]


def shifted(value: float, centre: float, scale: float) -> float:
    """Kept from the caller's reordering, which would lose the digits that centring is there to keep."""
    return (value - centre) * scale


def fetch(array: Floats, start: int, count: int) -> None:
    """Ask for some entries to be cached. It does nothing until it is compiled."""
