"""Which features a model can make as sums and differences of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from kaiki.formula.design import Cell, Feature, Levels


class Signed(NamedTuple):
    position: int  # among the model's features
    sign: int


class Span:
    """A baseline level is the whole less the other levels, and the whole is all levels summed."""

    def __init__(self, features: Sequence[Feature], levels: Levels) -> None:
        self._levels = levels
        self._position = {feature: i for i, feature in enumerate(features)}

    def express(self, feature: Feature) -> list[Signed]:
        """Return the model's features that add up to this one, or nothing if none do."""
        if feature in self._position:
            return [Signed(self._position[feature], 1)]
        return self._as_baseline(feature) or self._as_sum_of_levels(feature)

    def _as_baseline(self, feature: Feature) -> list[Signed]:
        for category, level in feature.cell:
            baseline, *other_levels = self._levels[category]
            if level != baseline:
                continue
            rest = tuple(pair for pair in feature.cell if pair[0] != category)
            whole = self.express(Feature(feature.powers, rest))
            others = [
                self.express(Feature(feature.powers, _within(rest, category, other)))
                for other in other_levels
            ]
            if whole and all(others):
                subtracted = [Signed(position, -sign) for part in others for position, sign in part]
                return whole + subtracted
        return []

    def _as_sum_of_levels(self, feature: Feature) -> list[Signed]:
        for category, levels in enumerate(self._levels):
            parts = []
            for level in levels:
                part = Feature(feature.powers, _within(feature.cell, category, level))
                if part not in self._position:
                    break
                parts.append(Signed(self._position[part], 1))
            else:
                return parts
        return []


def _within(cell: Cell, category: int, level: str) -> Cell:
    """Return the part of a cell that also has one level of another category."""
    return tuple(sorted((*cell, (category, level))))
