"""What a fit leaves. A single model is a set of groups with one key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kaiki.data.style import NA_IS_LABEL, RESPELLED, Conventions
from kaiki.formula.design import Design
from kaiki.model.absorbed import AbsorbedLevels
from kaiki.model.covariance import CLASSICAL, Covariance
from kaiki.model.equations import Equations
from kaiki.model.learner_state import LearnerState
from kaiki.model.notes import Note
from kaiki.model.results import (
    Results,
    assess_overall,
    list_coefficients,
    name_errors,
    tabulate_coefficients,
)
from kaiki.model.statistics import Statistics, compute_statistics
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.groups import split_keys
from kaiki.summary.summary import Summary

if TYPE_CHECKING:
    from kaiki.descent.record import DescentRecord
    from kaiki.solve.selection.validation import Validation


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit:
    """The public `Model` and `Groups` each hold one of these. `kaiki.model.building` makes them."""

    formula: str
    degree: int
    penalty: Penalty
    chosen: tuple[str, ...] = ()  # the settings that "auto" chose
    summary: Summary
    solutions: Sequence[Solution]  # each key is in one at most; a group that failed is in none
    covariance: Covariance = CLASSICAL
    confidence: float = 0.95  # of the coefficients' intervals. It is for showing, and is not saved
    descent: DescentRecord | None = None
    validation: Validation | None = None
    learner: LearnerState | None = None  # if the model came from a learner
    notes: tuple[Note, ...] = ()
    conventions: Conventions = field(default_factory=dict)  # how the table wrote its cells
    files: tuple[str, ...] = ()  # those that it was fitted on, which saving must not replace

    @property
    def design(self) -> Design:
        return self.summary.design

    @property
    def is_grouped(self) -> bool:
        return bool(self.design.by)

    @property
    def solution(self) -> Solution:
        """That of a single model."""
        (solution,) = self.solutions
        return solution

    @cached_property
    def statistics(self) -> list[Statistics]:
        """One for each solution."""
        return [
            compute_statistics(self.summary, solution, self.covariance)
            for solution in self.solutions
        ]

    @cached_property
    def equations(self) -> list[Equations]:
        """One for each solution."""
        return [
            Equations(self.summary, *pair, self.covariance, penalised=self.penalty.applies)
            for pair in zip(self.solutions, self.statistics, strict=True)
        ]

    @property
    def absorbed(self) -> AbsorbedLevels | None:
        return self.equations[0].absorbed if self.design.absorbed else None

    @cached_property
    def key_places(self) -> tuple[Ints, Ints]:
        """For each key: the solution that has it, or −1, and its position in that solution."""
        solution_of = np.full(len(self.summary.keys), -1)
        position_of = np.full(len(self.summary.keys), -1)
        for number, solution in enumerate(self.solutions):
            solution_of[solution.keys] = number
            position_of[solution.keys] = np.arange(len(solution.keys))
        return solution_of, position_of

    @cached_property
    def key_positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.summary.keys)}

    @cached_property
    def coef(self) -> Floats:
        """A single model's, for each of the layout's terms. They need none of the statistics."""
        return list_coefficients(self.solution)

    @property
    def shown_terms(self) -> slice:
        """The terms that a user sees. Absorbed levels stand in for the intercept."""
        return slice(1 if self.design.absorbed else 0, None)

    @cached_property
    @np.errstate(all="ignore")
    def results(self) -> Results:
        """Those of a single model, with an entry for each of the layout's terms."""
        (statistics,) = self.statistics
        table = tabulate_coefficients(self.solution, statistics, self.confidence)
        overall = assess_overall(self.summary, self.solution, statistics, self.covariance)
        return Results(
            formula=self.formula,
            target=self.design.feature_name(self.design.target),
            weights=self.design.weights,
            baselines=self.design.baselines(self.summary.layout.levels),
            degree=self.degree,
            notes=tuple(note.text for note in self.notes),
            descent=self.descent,
            validation=self.validation,
            **self.penalty._asdict(),
            **name_errors(self.covariance, statistics)._asdict(),
            **table._asdict(),
            **overall._asdict(),
        )

    @cached_property
    def shown(self) -> Results:
        """The results as a user sees them."""
        results = self.results
        if not self.design.absorbed:
            return results
        by_term = ("terms", "coef", "stderr", "t", "p", "ci_low", "ci_high")
        shown = {name: getattr(results, name)[self.shown_terms] for name in by_term}
        return replace(results, **shown)


def conventions_in_use(conventions: Conventions, summary: Summary) -> Conventions:
    """Forget how labels were spelled that are no level or key, and record where NA is one.

    Such labels come from dropped rows, whose text a saved model must not keep.
    """
    design = summary.design
    if not (conventions or design.labels):
        return {}
    labels: dict[str, set[str]] = {}
    for column, levels in zip(design.categories, summary.layout.levels, strict=True):
        labels.setdefault(column.name, set()).update(levels)
    if summary.level_sums is not None:
        for column, absorbed in zip(design.absorbed, summary.level_sums.levels, strict=True):
            labels.setdefault(column.name, set()).update(absorbed)
    for column, keys in zip(design.by, split_keys(design, summary.keys), strict=True):
        labels.setdefault(column.name, set()).update(keys)

    used = {}
    for name in {**conventions, **labels}:
        own_labels = labels.get(name, set())
        known = {
            key: value
            for key, value in conventions.get(name, {}).items()
            if not key.startswith(RESPELLED) or value in own_labels
        }
        if "NA" in own_labels:
            known |= NA_IS_LABEL
        if known:
            used[name] = known
    return used
