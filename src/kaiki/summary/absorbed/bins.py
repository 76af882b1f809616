"""Running sums in double-double, to which rows add in any order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, grown_size
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.sums_by_code import sum_by_code
from kaiki.numerics.threads import split_into_chunks


@dataclass(frozen=True)
class Bins:
    """A table of sums. The two halves of each lie side by side, so a row touches little memory."""

    halves: Floats  # (rows of the table, columns, 2)

    @staticmethod
    def zeros(height: int, width: int) -> Bins:
        return Bins(np.zeros((height, width, 2)))

    @staticmethod
    def of(sums: DoubleDouble) -> Bins:
        return Bins(np.stack([sums.hi, sums.lo], axis=-1, out=np.empty((*sums.shape, 2))))

    @property
    def sums(self) -> DoubleDouble:
        """A view of the table, which can be assigned to."""
        return DoubleDouble(self.halves[..., 0], self.halves[..., 1])

    def with_room(self, least_height: int, least_width: int) -> Bins:
        """Return this table, or a larger copy. A side that grows does so by half at least."""
        height, width = self.sums.shape
        if least_height <= height and least_width <= width:
            return self
        larger = Bins.zeros(grown_size(height, least_height), grown_size(width, least_width))
        larger.halves[:height, :width] = self.halves
        return larger

    def add_table(self, other: Bins) -> None:
        """Add a table that is no taller than this one."""
        height, width, _ = other.halves.shape
        for span in split_into_chunks(slice(0, height), 2 * width):
            self.sums[span] = self.sums[span] + other.sums[span]

    def add(
        self,
        places: Ints,
        offsets: Ints,
        values: DoubleDouble,
        weights: Floats | None,
        *,
        compiled: bool,
    ) -> None:
        """Add weights[i]·values[j, i] at places[i] + offsets[j] of the flattened table."""
        if compiled:
            from kaiki.kernels.by_bin import add_by_bin

            high = np.ascontiguousarray(values.hi)
            low = np.ascontiguousarray(values.lo)
            weights = np.empty(0) if weights is None else weights
            add_by_bin(self.halves.reshape(-1, 2), places, offsets, high, low, weights)
            return

        if weights is not None:
            values = values * weights
        sums = self.sums
        codes = places + offsets[:, None]
        more = sum_by_code(codes.ravel(), sums.hi.size, values.reshape(-1))
        sums[:] = sums + more.reshape(*sums.shape)
