"""What a summary holds of its absorbed categories."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from kaiki.errors import LimitError, quoted, series
from kaiki.formula.terms import MAX_FEATURES
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.absorbed.pairs import Pairs, add_pairs
from kaiki.summary.layout import Layout

_MOST_SUMS = 200_000_000  # levels times features; each takes 16 bytes


@dataclass(frozen=True, kw_only=True)
class LevelSums:
    """Sequences have an entry for each of `Design.absorbed`. Every level has some rows.

    The features and the scaling are those of the summary that holds this.
    """

    levels: Sequence[Sequence[str]]  # in no particular order
    sums: Sequence[DoubleDouble]  # (features, levels): Σ w·f. The first feature is 1, so it has Σw
    pairs: Mapping[tuple[int, int], Pairs]  # for each two categories, the earlier one first

    @cached_property
    def positions(self) -> list[dict[str, int]]:
        """For each category, the position of each level."""
        return [dict(zip(levels, range(len(levels)), strict=True)) for levels in self.levels]

    def weights(self, category: int) -> Floats:
        """Return each level's Σw."""
        return self.sums[category][0].hi

    def between(self, first: int, second: int) -> Pairs:
        if first < second:
            return self.pairs[first, second]
        return self.pairs[second, first].transpose()

    def change_features(
        self, change: Callable[[DoubleDouble], DoubleDouble], weight_factor: float = 1.0
    ) -> LevelSums:
        """Apply a change to each category's sums. It multiplies weights by `weight_factor`."""
        return replace(
            self,
            sums=[change(sums) for sums in self.sums],
            pairs={among: pairs.scale(weight_factor) for among, pairs in self.pairs.items()},
        )

    def select(self, categories: Sequence[int]) -> LevelSums:
        """Return those of some categories, in the order given."""
        return LevelSums(
            levels=[self.levels[i] for i in categories],
            sums=[self.sums[i] for i in categories],
            pairs={
                (a, b): self.between(categories[a], categories[b])
                for a, b in combinations(range(len(categories)), 2)
            },
        )

    def add(self, other: LevelSums, layout: Layout) -> LevelSums:
        """Return the sums of both sets of rows, which have the same layout and scaling."""
        levels = []
        recodings: list[Ints] = []
        for known, more in zip(self.positions, other.levels, strict=True):
            position_of = dict(known)
            positions = [position_of.setdefault(level, len(position_of)) for level in more]
            levels.append(list(position_of))
            recodings.append(np.array(positions, np.intp))
        counts = [len(found) for found in levels]
        require_one_large(layout, counts)
        require_room(layout, counts)

        sums = []
        for category, recoding in enumerate(recodings):
            total = DoubleDouble.of(np.zeros((layout.size, len(levels[category]))))
            total[:, : len(self.levels[category])] = self.sums[category]
            total[:, recoding] = total[:, recoding] + other.sums[category]
            sums.append(total)
        pairs = {
            (a, b): add_pairs([own, other.pairs[a, b].renumber(recodings[a], recodings[b])])
            for (a, b), own in self.pairs.items()
        }
        return LevelSums(levels=levels, sums=sums, pairs=pairs)


def has_one_large(level_counts: Sequence[int]) -> bool:
    return sum(level_counts) - max(level_counts) <= MAX_FEATURES


def require_one_large(layout: Layout, level_counts: Sequence[int]) -> None:
    """Refuse categories whose effects cannot be solved for."""
    if has_one_large(level_counts):
        return
    sizes = [
        f"{quoted(column.name)} has at least {count:,}"
        for column, count in zip(layout.design.absorbed, level_counts, strict=True)
    ]
    raise LimitError(
        f"Only one absorbed category can be huge. The others may have {MAX_FEATURES:,} levels in "
        f"all, but {series(sizes)}. Leave one out, or group its levels."
    )


def require_room(layout: Layout, level_counts: Sequence[int]) -> None:
    """Refuse more sums than a machine is likely to hold."""
    if sum(level_counts) * layout.size > _MOST_SUMS:
        raise LimitError(
            f"{sum(level_counts):,} absorbed levels and {layout.size:,} columns of the design "
            f"matrix are past the limit: their product may be {_MOST_SUMS:,}. Use fewer terms, "
            "or move a category among them to after the |."
        )
