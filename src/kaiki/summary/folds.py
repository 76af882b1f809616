"""Which fold of a cross-validation each row belongs to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Labels

MAX_FOLDS = 1_000


@dataclass(frozen=True)
class Folds:
    """Each run of `count` rows is dealt to the folds in turn, beginning at a random one.

    So every fold spans a sorted table evenly, and no period in the rows lines up with a fold. The beginning is a
    hash of the seed and the run's number, so a row's fold depends on nothing but its position.
    """

    count: int
    seed: int

    def of(self, start: int, stop: int) -> NDArray[np.int16]:
        """The folds of the rows from `start` up to `stop`."""
        runs = np.arange(start // self.count, -(-stop // self.count), dtype=np.uint64)
        mixed = runs * np.uint64(0x9E3779B97F4A7C15) + np.random.SeedSequence(
            self.seed
        ).generate_state(1, np.uint64)
        for shift, factor in (
            (30, 0xBF58476D1CE4E5B9),
            (27, 0x94D049BB133111EB),
        ):  # the constants of SplitMix64
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
        first = ((mixed >> np.uint64(32)) % np.uint64(self.count)).astype(np.int16)
        folds: Any = (first[:, None] + np.arange(self.count, dtype=np.int16)) % np.int16(self.count)
        return np.asarray(folds.ravel()[start % self.count :][: stop - start], np.int16)

    def labels(self, start: int, stop: int) -> Labels:
        return Labels(self.of(start, stop), [str(fold) for fold in range(self.count)])
