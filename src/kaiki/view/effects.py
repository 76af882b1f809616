"""The effect of each absorbed level, as users hold it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.errors import UsageError, listed, short_repr
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats
from kaiki.record import Record
from kaiki.view.tabular import Column, Tabular, rounded_column, text_column

_DIGITS = 6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Effects(Tabular, Record):
    """One entry for each level. A prediction is the terms' sum, plus one effect of each category.

    The first category's effects hold the constant. In each other one, the first level has 0.
    """

    category: tuple[str, ...]
    level: tuple[str, ...]
    effect: Floats
    notes: tuple[str, ...]

    _most_rows_shown = 40

    def _title(self) -> str:
        return "Absorbed effects"

    def _columns(self) -> list[Column]:
        return [
            text_column("category", "Category", self.category),
            text_column("level", "Level", self.level),
            rounded_column("effect", "Effect", self.effect, _DIGITS),
        ]


def list_effects(fit: Fit, name: str | None) -> Effects:
    """Return the effects of one absorbed category, or of all."""
    absorbed = fit.absorbed
    if absorbed is None:
        raise UsageError(
            'This model absorbs no category. Name some after a bar, as in "y ~ x | firm + year".'
        )
    if name is not None and name not in absorbed.names:
        raise UsageError(
            f"{short_repr(name)} is not absorbed. This model absorbs {listed(absorbed.names)}."
        )

    levels = []
    effects = []
    for category, column in enumerate(fit.design.absorbed):
        position_of = absorbed.projection.level_sums.positions[category]
        in_order = fit.design.order_levels(column, absorbed.levels[category])
        positions = [position_of[level] for level in in_order]
        levels.append(in_order)
        effects.append(absorbed.effects[category][positions])

    # Move the constant, and each later category's first effect, into the first category.
    effects[0] += fit.results.coef[0]
    for own in effects[1:]:
        effects[0] += own[0]
        own -= own[0]

    chosen = [i for i, own in enumerate(absorbed.names) if name in (None, own)]
    return Effects(
        category=tuple(absorbed.names[i] for i in chosen for _ in levels[i]),
        level=tuple(level for i in chosen for level in levels[i]),
        effect=np.concatenate([effects[i] for i in chosen]),
        notes=_describe_ambiguity(fit),
    )


def _describe_ambiguity(fit: Fit) -> tuple[str, ...]:
    results = fit.results
    free = sum(count - 1 for count in results.n_levels) - fit.summary.absorbed_parameters
    if not free:
        return ()
    return (
        f"The levels of {listed(results.absorbed)} fall into sets that share no rows, or one "
        "category lies within another. Only effects within one such set can be compared.",
    )
