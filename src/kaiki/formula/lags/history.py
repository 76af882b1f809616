"""The latest values of a column, carried from each batch to the next."""

from __future__ import annotations

from types import ModuleType, SimpleNamespace

import numpy as np

from kaiki.data import Labels
from kaiki.errors import LimitError
from kaiki.numerics import rings
from kaiki.numerics.arrays import Floats, Ints, grown_size

_ROWS_WORTH_COMPILING = 50_000  # plain Python takes a tenth of the time to load Numba for these
_MOST_REMEMBERED = 250_000_000  # values of one lag, which take 2 GB


class History:
    """Shifts a column down by `depth` rows: in the whole table, or else within each unit.

    Memory is `depth` values for each unit. Every call must have units, or none may.
    """

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._tail: Floats = np.empty(0)  # without units: the last rows, oldest first
        self._latest: Floats = np.empty(0)  # the array that those came from
        self._rings: Floats = np.empty((0, min(depth, _MOST_REMEMBERED)))
        self._slots: Ints = np.empty(0, np.intp)
        self._row_count = 0

    def shift(self, values: Floats, units: Labels | None) -> Floats:
        """Return the value `depth` rows before each of the next rows, or NaN if there is none."""
        if units is None:
            return self._shift_table(values)
        self._make_room(len(units.names))
        self._row_count += len(values)
        earlier = np.empty(len(values))
        loops = _choose_loops(self._row_count)
        loops.rotate_rings(self._rings, self._slots, units.codes, values, earlier)
        return earlier

    def _shift_table(self, values: Floats) -> Floats:
        joined = _join_in_place(self._latest, values, self._tail)
        self._latest = values
        if joined is None or len(self._tail) < self._depth:
            lacking = min(self._depth - len(self._tail), len(values))
            joined = np.concatenate([np.full(lacking, np.nan), self._tail, values])
        self._tail = joined[len(values) :].copy()
        return joined[: len(values)]

    def _make_room(self, unit_count: int) -> None:
        if unit_count * self._depth > _MOST_REMEMBERED:
            raise LimitError(
                f"A lag of {self._depth:,} rows within {unit_count:,} units is past the limit: the "
                f"rows times the units may be {_MOST_REMEMBERED:,}. Use a shorter lag."
            )
        more = grown_size(len(self._slots), unit_count) - len(self._slots)
        if more:
            self._rings = np.concatenate([self._rings, np.full((more, self._depth), np.nan)])
            self._slots = np.pad(self._slots, (0, more))


class RowCounter:
    """Numbers the rows of each unit from 0."""

    def __init__(self) -> None:
        self._counts: Ints = np.empty(0, np.intp)
        self._row_count = 0

    def number(self, units: Labels) -> Floats:
        more = grown_size(len(self._counts), len(units.names)) - len(self._counts)
        self._counts = np.pad(self._counts, (0, more))
        self._row_count += len(units.codes)
        numbers = np.empty(len(units.codes))
        _choose_loops(self._row_count).count_rows(self._counts, units.codes, numbers)
        return numbers


def _join_in_place(first: Floats, second: Floats, tail: Floats) -> Floats | None:
    """Return `tail` and then `second` with no copy, if `first` ends so and `second` lies next.

    That holds for the batches of a column in memory, and copying would take as long as the fit.
    """
    end = first[len(first) - len(tail) :]
    are_contiguous = end.flags.c_contiguous and second.flags.c_contiguous
    if not (are_contiguous and end.ctypes.data + end.nbytes == second.ctypes.data):
        return None
    if not np.array_equal(end, tail, equal_nan=True):  # a stream may have written over it
        return None
    interface = end.__array_interface__ | {"shape": (len(end) + len(second),)}
    # The result's base holds both arrays, so that neither is freed before it.
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=(first, second)))


def _choose_loops(row_count: int) -> ModuleType:
    if row_count < _ROWS_WORTH_COMPILING:
        return rings
    from kaiki.kernels import rings as compiled_rings

    return compiled_rings
