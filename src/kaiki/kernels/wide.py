"""Compiled passes over rows in CSR form. Importing this module loads Numba."""

from kaiki.kernels.double_double import two_sum
from kaiki.kernels.simd import compiled, fma, inlined
from kaiki.numerics.arrays import Floats, Ints


@compiled(fastmath={"reassoc", "contract"})
def add_gradient(
    out: Floats,
    rows: tuple[Ints, Ints, Floats],
    target: Floats,
    weights: Floats,
    span: tuple[int, int],
    slopes: Floats,
    constant: float,
    target_factor: float,
) -> tuple[float, float]:
    """Add Σw·r·x to `out`, and return Σw·r and Σw·r².

    Here r = constant + x·slopes − target_factor·y.
    """
    starts, columns, cells = rows
    total = 0.0
    squares = 0.0
    for row in range(span[0], span[1]):
        fitted = 0.0
        for entry in range(starts[row], starts[row + 1]):
            fitted += cells[entry] * slopes[columns[entry]]
        residual = fitted + (constant - target_factor * target[row])
        weighted = residual * weights[row] if len(weights) else residual
        for entry in range(starts[row], starts[row + 1]):
            out[columns[entry]] += weighted * cells[entry]
        total += weighted
        squares += weighted * residual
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
    total, error = two_sum(out[place, 0], product)
    error += out[place, 1] + fma(a, b, -product)
    out[place, 0], out[place, 1] = two_sum(total, error)
