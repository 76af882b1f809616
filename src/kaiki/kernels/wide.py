"""Compiled passes over rows in CSR form. Importing this module loads Numba."""

import numpy as np

from kaiki.kernels.simd import compiled, fma, inlined, prefetch
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import two_sum

# The columns of a walk's `state`, which has one row for each slope. Each term's numbers share a cache line.
THETA, STEP, PULL, DRAG = range(4)
_AHEAD = 4
_two_sum = inlined(two_sum)


@compiled(fastmath={"reassoc", "contract"})
def add_gradient(
    out: Floats,
    rows: tuple[Ints, Ints, Floats],
    target: Floats,
    weights: Floats,
    span: tuple[int, int],
    slopes: Floats,
    constant: float,
    aim: float,
) -> tuple[float, float]:
    """With r = constant + x·slopes − aim·y: add Σw·r·x to `out`, and return Σw·r and Σw·r²."""
    starts, columns, cells = rows
    total = squares = 0.0
    for row in range(span[0], span[1]):
        fitted = 0.0
        for entry in range(starts[row], starts[row + 1]):
            fitted += cells[entry] * slopes[columns[entry]]
        residual = fitted + (constant - aim * target[row])
        push = residual * weights[row] if len(weights) else residual
        for entry in range(starts[row], starts[row + 1]):
            out[columns[entry]] += push * cells[entry]
        total, squares = total + push, squares + push * residual
    return total, squares


@compiled()
def add_precise_gradient(
    out: Floats,
    rows: tuple[Ints, Ints, Floats],
    target: Floats,
    weights: Floats,
    span: tuple[int, int],
    slopes: Floats,
    constant: float,
) -> None:
    """With r = constant + x·slopes − y: add Σw·r·x, and then Σw·r, to `out` in double-double.

    `out` has shape (slopes + 1, 2). Rounding w·r is harmless, as it only moves that row's y a
    little. Rounding the sums is not: it would hide the light rows behind the heavy ones.
    """
    starts, columns, cells = rows
    for row in range(span[0], span[1]):
        residual = constant - target[row]
        for entry in range(starts[row], starts[row + 1]):
            residual += cells[entry] * slopes[columns[entry]]
        weighted = residual * weights[row] if len(weights) else residual
        for entry in range(starts[row], starts[row + 1]):
            _add_product(out, columns[entry], weighted, cells[entry])
        _add_product(out, len(slopes), weighted, 1.0)


@inlined
def _add_product(out: Floats, place: int, a: float, b: float) -> None:
    product = a * b
    total, error = _two_sum(out[place, 0], product)
    error += out[place, 1] + fma(a, b, -product)
    out[place, 0], out[place, 1] = _two_sum(total, error)


@compiled(fastmath={"reassoc", "contract"})
def walk(
    state: Floats,
    constant: Floats,
    rows: tuple[Ints, Ints, Floats],
    target: Floats,
    weights: Floats,
    order: Ints,
    rule: tuple[float, float, int, int, float, float, bool],
) -> float:
    """Stochastic updates that touch only each row's non-zeros. Returns the greatest w·|x|² met, in units of STEP.

    A row stands for its share of the linear term PULL·θ and of the ridge DRAG·θ²/2 of the terms that it has (Mania
    et al., 2017). `constant` is the intercept and its STEP. The rule is the rate, its decay, the updates so far,
    the rows in a batch, what the weights and the target are multiplied by, and whether each update is implicit,
    which no long row can throw (Toulis and Airoldi, 2017).
    """
    starts, columns, cells = rows
    rate, decay, updates, batch_size, unit, aim, implicit = rule
    pushes, longest = np.empty(batch_size), 0.0
    for first in range(0, len(order), batch_size):
        size = min(batch_size, len(order) - first)
        now = rate / (1 + decay * (updates + first // batch_size)) / size
        for k in range(size):
            coming = order[min(first + k + _AHEAD, len(order) - 1)]
            prefetch(
                starts.ctypes.data
                + order[min(first + k + 2 * _AHEAD, len(order) - 1)] * starts.itemsize
            )
            prefetch(target.ctypes.data + coming * 8)
            for entry in range(
                np.intp(starts[coming]),
                min(np.intp(starts[coming + 1]), np.intp(starts[coming]) + 64),
                8,
            ):
                prefetch(cells.ctypes.data + entry * 8)
                prefetch(columns.ctypes.data + entry * columns.itemsize)

            row = order[first + k]
            fitted, length = constant[0] - aim * target[row], constant[1]
            for entry in range(starts[row], starts[row + 1]):
                j, x = columns[entry], cells[entry]
                step = now * state[j, STEP] * (x != 0)
                state[j, THETA] = (state[j, THETA] + step * state[j, PULL]) / (
                    1 + step * state[j, DRAG]
                )
                fitted += x * state[j, THETA]
                length += x * x * state[j, STEP]
            weight = weights[row] * unit if len(weights) else 1.0
            longest = max(longest, weight * length)
            pushes[k] = now * weight * fitted / (1 + implicit * now * weight * length)
        for k in range(size):
            row = order[first + k]
            constant[0] -= pushes[k] * constant[1]
            for entry in range(starts[row], starts[row + 1]):
                j = columns[entry]
                state[j, THETA] -= pushes[k] * cells[entry] * state[j, STEP]
    return longest
