"""The centre and scale in which a summary is kept."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Frame:
    """A variable x enters as z = (x - centre) / 2^exponent, and a weight w as w / 4^weight_exponent.

    Centring keeps digits. Scaling by a power of two rounds nothing, and keeps high powers from overflowing.
    """

    centre: Floats  # by key and variable
    exponent: Ints  # by variable
    weight_exponent: int

    @staticmethod
    def around(centre: Floats, low: Floats, high: Floats, weight_exponent: int) -> Frame:
        """The frame that brings every value between `low` and `high` within 1 of zero."""
        reach = np.maximum(high - centre, centre - low).max(axis=0, initial=0.0)
        return Frame(centre, np.maximum(np.frexp(reach)[1], -1000).astype(np.intp), weight_exponent)

    @cached_property
    def scale(self) -> Floats:
        """What a shifted value is multiplied by."""
        return np.ldexp(1.0, -self.exponent)

    def exponents(self, features: Iterable[Feature]) -> Ints:
        """The power of two that each feature is divided by."""
        exponent = self.exponent.tolist()
        return np.array(
            [sum([exponent[v] * power for v, power in powers]) for powers, _ in features], np.intp
        )


def round_centre(mean: Floats, spread: Floats, preferred: Floats | None = None) -> Floats:
    """A centre near the mean: the preferred one if it will do, and otherwise one that is short to write."""
    step = 10.0 ** np.floor(np.log10(spread / 2))
    centre = np.rint(mean / step) * step + 0.0
    centre = np.where(np.isfinite(centre), centre, mean)
    return (
        centre
        if preferred is None
        else np.where(np.abs(preferred - mean) <= spread / 2, preferred, centre)
    )
