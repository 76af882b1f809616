"""Which fold of a cross-validation each row belongs to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Labels

MAX_FOLDS = 1_000

# The constants of the SplitMix64 hash (Steele, Lea and Flood, 2014).
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


@dataclass(frozen=True)
class Folds:
    """Each run of `count` rows goes to the folds in turn, beginning at a random one.

    So every fold spans a sorted table evenly, and no period in the rows lines up with a fold. The
    first fold of a run is a hash of the seed and the run's number. A row's fold therefore depends
    on nothing but its position.
    """

    count: int
    seed: int

    def of(self, start: int, stop: int) -> NDArray[np.int16]:
        """Return the folds of the rows from `start` up to `stop`."""
        runs = np.arange(start // self.count, -(-stop // self.count), dtype=np.uint64)
        salt = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        hashes = runs * np.uint64(_GOLDEN_GAMMA) + salt
        for shift, factor in _MIXING_ROUNDS:
            hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
        firsts = ((hashes >> np.uint64(32)) % np.uint64(self.count)).astype(np.int16)

        folds = (firsts[:, None] + np.arange(self.count, dtype=np.int16)) % np.int16(self.count)
        skipped = start % self.count
        return np.asarray(folds.ravel()[skipped : skipped + stop - start], np.int16)

    def labels(self, start: int, stop: int) -> Labels:
        """Return the same as the keys of a summary."""
        return Labels(self.of(start, stop), [str(fold) for fold in range(self.count)])
