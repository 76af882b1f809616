"""The gradient of an expression, also at a kink or an edge, such as abs(x) or sqrt(x) at 0."""

import math

import numpy as np

from kaiki.formula.derivative import differentiate, value_and_gradient
from kaiki.formula.expression import Expression
from kaiki.numerics.arrays import Floats

# How far beside a kink its slopes are taken, relative to the point: half the digits of a float.
_KINK_OFFSET = 2.0**-26


def has_kink(node: Expression, variables: tuple[str, ...], point: Floats) -> bool:
    """Whether some partial derivative is undefined at the point."""
    return bool(differentiate(node, variables, point).undefined)


def evaluate_expression(
    node: Expression,
    variables: tuple[str, ...],
    point: Floats,
) -> tuple[float, Floats]:
    """Return the value and the gradient.

    At a kink or an edge, some partial derivatives are undefined. In their place goes the steepest
    one-sided slope that leads downhill, so that a descent does not end there while it can go lower.
    """
    value, gradient, undefined = differentiate(node, variables, point)
    if not undefined or not math.isfinite(value):
        return value, gradient
    directions = _directions_from_kink(gradient, undefined)
    slopes = [_one_sided_slope(node, variables, point, direction) for direction in directions]
    steepest = int(np.argmin(slopes))
    if slopes[steepest] < 0:
        gradient[undefined] = slopes[steepest] * directions[steepest, undefined]
    elif len(undefined) == 1:
        # Neither side is lower. In several variables, a direction that was not tried may be.
        gradient[undefined] = 0.0
    return value, np.where(np.isfinite(gradient), gradient, 0.0)


def _directions_from_kink(gradient: Floats, undefined: list[int]) -> Floats:
    """Return unit rows in the undefined variables: ± each axis, the diagonal and the gradient."""
    axes = np.eye(len(gradient))[undefined]
    diagonal = axes.sum(axis=0)
    finite_part = np.where(np.isfinite(gradient), gradient, 0.0) * diagonal
    lines = np.vstack([axes, diagonal, finite_part])
    lines = lines[lines.any(axis=1)]
    lines /= np.hypot.reduce(lines, axis=1, keepdims=True, initial=0.0)
    return np.vstack([lines, -lines])


def _one_sided_slope(
    node: Expression,
    variables: tuple[str, ...],
    point: Floats,
    direction: Floats,
) -> float:
    """Return the slope along a direction, just beside the point, or inf outside the domain."""
    moved = direction != 0
    offset = _KINK_OFFSET * max(1.0, np.abs(point[moved]).max())
    value, gradient = value_and_gradient(node, variables, point + offset * direction)
    slope = float(gradient[moved] @ direction[moved])
    return slope if math.isfinite(value + slope) else math.inf
