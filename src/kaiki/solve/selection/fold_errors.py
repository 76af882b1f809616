"""Each fold's error under each setting, as a refit on the other folds would give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from kaiki.formula.design import Design, Levels
from kaiki.numerics.arrays import Floats
from kaiki.solve.penalised.path import PenaltyPath
from kaiki.solve.penalised.terms import PenalisedTerms
from kaiki.solve.selection.holdout import NestedDesigns
from kaiki.solve.selection.splits import Split
from kaiki.summary.rearrange import restrict
from kaiki.summary.summary import Summary

Strength: TypeAlias = float | Literal["auto"]

_STRENGTHS = 50
# Each ridge needs a whole path of lassos, so fewer are tried when both are chosen.
_RIDGES_WITH_LASSO = 7
# As multiples of the ridge that would halve a coefficient: from nearly no slopes to no penalty.
_STRONGEST_RIDGE = 1e3
_WEAKEST_RIDGE = 1e-8
# As a share of the least lasso that makes every slope 0.
_WEAKEST_LASSO = 1e-5


@dataclass(frozen=True, kw_only=True)
class FoldErrors:
    """The sums Σw·e² of one degree, in scaled units. A setting is a ridge and a lasso."""

    degree: int
    ridge: Floats  # (settings,)
    lasso: Floats  # (settings,)
    training: Floats  # (settings,), of the fit to all rows
    held_out: Floats  # (folds, settings), infinite where it overflows
    coef: Floats | None = None  # (settings, terms), of a penalised fit to all rows

    @property
    def best(self) -> int:
        """The setting with the least held-out error."""
        return int(self.held_out.sum(axis=0).argmin())


def least_squares_errors(
    designs: Mapping[int, Design],
    total: Summary,
    splits: Sequence[Split],
) -> list[FoldErrors]:
    """Each fold takes its baseline levels from its own training rows."""
    in_order = list(designs.values())

    @cache
    def nested_in_table(levels: Levels) -> NestedDesigns:
        return NestedDesigns(total, in_order, levels)

    training = nested_in_table(total.present_levels()).squared_errors(total, total)
    held_out = np.empty((len(splits), len(designs)))
    for fold, split in enumerate(splits):
        levels = split.training.present_levels()
        if split.reference is total:
            nested = nested_in_table(levels)
        else:
            nested = NestedDesigns(split.reference, in_order, levels)
        held_out[fold] = nested.squared_errors(split.training, split.held_out)
        held_out[fold, [split.overflows(design, total) for design in in_order]] = np.inf
    held_out[np.isnan(held_out)] = np.inf

    return [
        FoldErrors(
            degree=degree,
            ridge=np.zeros(1),
            lasso=np.zeros(1),
            training=training[position, None],
            held_out=held_out[:, position, None],
        )
        for position, degree in enumerate(designs)
    ]


def penalised_errors(
    design: Design,
    total: Summary,
    splits: Sequence[Split],
    *,
    degree: int,
    ridge: Strength,
    lasso: Strength,
    standardize: bool,
) -> FoldErrors:
    """Each fold is standardised by its own training rows. Every ridge is tried with every lasso."""
    all_rows = restrict(total, design)
    whole = PenaltyPath(PenalisedTerms.of(all_rows, standardize))
    ridges = _ridge_grid(whole, with_lassos=lasso == "auto") if ridge == "auto" else [ridge]
    lassos = _lasso_grid(whole) if lasso == "auto" else [lasso]

    def solve_path(problem: PenaltyPath) -> Floats:
        return np.concatenate([problem.solve(strength, lassos) for strength in ridges])

    held_out = np.empty((len(splits), len(ridges) * len(lassos)))
    for fold, split in enumerate(splits):
        problem = PenaltyPath(PenalisedTerms.of(restrict(split.training, design), standardize))
        path = solve_path(problem)
        held_out[fold] = problem.squared_errors(path, restrict(split.held_out, design))
        if split.overflows(design, total):
            held_out[fold] = np.inf
    held_out[np.isnan(held_out)] = np.inf

    path = solve_path(whole)
    return FoldErrors(
        degree=degree,
        ridge=np.repeat(np.array(ridges, np.float64), len(lassos)),
        lasso=np.tile(np.array(lassos, np.float64), len(ridges)),
        training=whole.squared_errors(path, all_rows),
        held_out=held_out,
        coef=whole.user_coefficients(path),
    )


def _ridge_grid(whole: PenaltyPath, *, with_lassos: bool) -> list[float]:
    halving_ridges = whole.halving_ridges()
    if not len(halving_ridges):
        halving_ridges = np.ones(1)
    strongest = _STRONGEST_RIDGE * halving_ridges.max()
    weakest = _WEAKEST_RIDGE * halving_ridges.min()
    count = _RIDGES_WITH_LASSO if with_lassos else _STRENGTHS
    return [float(ridge) for ridge in np.geomspace(strongest, weakest, count)]


def _lasso_grid(whole: PenaltyPath) -> list[float]:
    strongest = whole.strongest_lasso() or 1.0
    return [float(strongest * share) for share in np.geomspace(1, _WEAKEST_LASSO, _STRENGTHS)]
