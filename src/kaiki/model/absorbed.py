"""What the absorbed levels of a solution add to each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from kaiki.data import Batch
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary


class AbsorbedLevels:
    """Methods take `levels`: for each absorbed category, the position of each row's level.

    The effects here add up to 0 over the fitted rows, and the solution has an intercept. So the
    solution by itself predicts for a row with the average effects.
    """

    def __init__(self, summary: Summary, solution: Solution) -> None:
        assert summary.projection is not None
        self.projection = summary.projection
        self.names = [column.name for column in summary.design.absorbed]
        self.levels = self.projection.level_sums.levels
        self._solution = solution
        # The last list of labels that each column had, and the position of each.
        self._recodings: dict[str, tuple[Sequence[str], Ints]] = {}

    def level_finder(self, batch: Batch) -> Callable[[slice | Ints], list[Ints]]:
        """Return a function that gives the `levels` of some of a batch's rows, or -1 if unseen."""
        columns = [batch.labels[name] for name in self.names]
        tables = [self._recode(i, column.names) for i, column in enumerate(columns)]

        def find_levels(rows: slice | Ints) -> list[Ints]:
            pairs = zip(tables, columns, strict=True)
            return [table.take(column.codes[rows]) for table, column in pairs]

        return find_levels

    @cached_property
    def effects(self) -> list[Floats]:
        """For each category, what each level adds to a prediction, in the user's units."""
        unit = 1 / self._solution.basis.scaling.scale[-1]
        return [-offsets[:, -1] * unit for offsets in self._offsets]

    def effect(self, levels: Sequence[Ints]) -> Floats:
        """Return what each row's levels add to its prediction."""
        return _add_up(self.effects, levels)

    def offset(self, levels: Sequence[Ints]) -> Floats:
        """Return what to subtract from each row's q and then its fitted value, in scaled units.

        The result is (rows, terms + 1).
        """
        return _add_up(self._offsets, levels)

    def leverage(self, levels: Sequence[Ints]) -> Floats:
        """Return what the levels add to each row's |q|², in scaled units."""
        return self.projection.leverage(levels)

    def are_connected(self, levels: Sequence[Ints]) -> Mask:
        return self.projection.are_connected(levels)

    @cached_property
    def _offsets(self) -> list[Floats]:
        solution = self._solution
        term_count = len(solution.basis.terms)
        # This turns the working features and the target into q, and the residual's negative.
        axes = np.zeros((term_count + 1, term_count + 1))
        axes[:-1, :-1] = solution.inverse_cholesky[0]
        axes[-1] = np.append(solution.working[0], -1)
        offsets = []
        for effects in self.projection.effects:
            working = solution.basis.working_from_summary(effects).apply(effects[None])[0]
            offsets.append(working.T @ axes.T)
        return offsets

    def _recode(self, category: int, labels: Sequence[str]) -> Ints:
        """Batches may share one list of labels that only grows. Each is then looked up once."""
        name = self.names[category]
        known_labels, table = self._recodings.get(name, (None, np.array([-1])))
        known = table[:-1] if labels is known_labels else table[:0]
        if labels is known_labels and len(known) == len(labels):
            return table
        position_of = self.projection.level_sums.positions[category]
        new = np.fromiter(map(position_of.get, labels[len(known) :], repeat(-1)), np.intp)
        table = np.concatenate([known, new, [-1]])
        self._recodings[name] = (labels, table)
        return table


def _add_up(tables: Sequence[Floats], levels: Sequence[Ints]) -> Floats:
    first, *others = (table.take(own, axis=0) for table, own in zip(tables, levels, strict=True))
    for more in others:
        first += more
    return first
