"""The starting points of `minimize`, from the forms in which a user may give them."""

from collections.abc import Mapping

import numpy as np

from kaiki.descent.settings import finite_numbers
from kaiki.errors import LimitError, UsageError, counted, listed
from kaiki.numerics.arrays import Floats

MAX_VARIABLES = 100


def read_starts(start: object, variables: tuple[str, ...]) -> Floats:
    """Return the points: (starts, variables).

    A point is a list of numbers, a dict of them by name, or one number for all variables. `start`
    is a point or a list of points.
    """
    if len(variables) > MAX_VARIABLES:
        raise LimitError(
            f"The function has {len(variables):,} variables; the limit is {MAX_VARIABLES}."
        )
    points = _as_list(start)
    named = [point for point in points if isinstance(point, Mapping)]
    if len(named) == len(points):
        if any(set(point) != set(variables) for point in named):
            raise UsageError(f"A start gives one number for each of {listed(variables)}.")
        start = [[point[name] for name in variables] for point in named]

    values = finite_numbers(start)
    each_number_is_a_start = values.ndim == 0 or (values.ndim == 1 and len(variables) == 1)
    if each_number_is_a_start:
        return values.reshape(-1, 1).repeat(len(variables), axis=1)
    if values.ndim > 2 or values.shape[-1] != len(variables):
        raise UsageError(
            f"A start has {counted(len(variables), 'number')}, for {listed(variables)}."
        )
    return np.atleast_2d(values)


def first_vector(start: object) -> Floats | None:
    """Return the first list of numbers in `start`, or None if it is one number or has names."""
    if isinstance(_as_list(start)[0], Mapping):
        return None
    values = finite_numbers(start)
    return np.atleast_2d(values)[0] if values.ndim > 0 else None


def _as_list(start: object) -> list[object]:
    """Return the items of a list that has some. Anything else is one item."""
    if isinstance(start, list | tuple) and start:
        return list(start)
    return [start]
