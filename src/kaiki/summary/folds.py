"""Which fold of a cross-validation each row belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Labels
from kaiki.numerics.arrays import Floats

MAX_FOLDS = 1_000
ROWS_PER_PARTITION = 2**40  # partitions do not know one another's sizes, so each gets this many

# The constants of the SplitMix64 hash (Steele, Lea and Flood, 2014).
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


@dataclass(frozen=True)
class RandomFolds:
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

    def labels(self, batch: Batch, first_row: int) -> Labels:
        """Return the folds of a batch's rows as the keys of a summary."""
        return Labels(self.of(first_row, first_row + batch.size), _key_names(self.count))


@dataclass(frozen=True, kw_only=True)
class ClusterFolds:
    """All the rows of a cluster are in one fold."""

    column: str
    count: int
    fold_of: Mapping[str, int]  # by the cluster's name, which is "" where the cell is missing

    def labels(self, batch: Batch, first_row: int) -> Labels:
        clusters = batch.labels[self.column]
        # A cluster that has no fold has no row that the fit uses.
        folds = [self.fold_of.get(name, 0) for name in (*clusters.names, "")]
        return Labels(np.array(folds, np.int16)[clusters.codes], _key_names(self.count))


@dataclass(frozen=True, kw_only=True)
class TimeBlocks:
    """Key 0 has the earliest rows, and each start begins another. The last has those of no time."""

    column: str | None  # as `read_times` takes it
    starts: Floats

    def labels(self, batch: Batch, first_row: int) -> Labels:
        times = read_times(batch, self.column, first_row)
        blocks = self.starts.searchsorted(times, "right").astype(np.int16)
        last = len(self.starts) + 1
        blocks[~np.isfinite(times)] = last
        return Labels(blocks, _key_names(last + 1))


Folds: TypeAlias = RandomFolds | ClusterFolds | TimeBlocks


def read_times(batch: Batch, column: str | None, first_row: int) -> Floats:
    """Return a column, or without one each row's position in the table."""
    if column is None:
        return np.arange(first_row, first_row + batch.size, dtype=np.float64)
    return batch.numbers[column].astype(np.float64, copy=False)


def _key_names(count: int) -> list[str]:
    return [str(key) for key in range(count)]
