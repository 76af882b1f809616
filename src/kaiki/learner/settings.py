"""The settings of a learner."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from kaiki.descent.settings import SGD, Range, only_rate, solver_settings, standardises
from kaiki.errors import UsageError, short_repr
from kaiki.kernels import learner_fields as at
from kaiki.numerics.arrays import Floats
from kaiki.solve.penalised import Penalty

_HALF_LIVES = Range("a number of rows, 1 or more", Real, 1)


@dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    solver: SGD
    half_life: float | None
    degree: int
    intercept: bool
    penalty: Penalty

    def to_array(self) -> Floats:
        """Return them as the kernel reads them."""
        values = np.zeros(at.SETTING_COUNT)
        values[at.RATE] = self.solver.rate or 0.0
        values[at.DECAY] = self.solver.decay
        values[at.SCALES] = standardises(self.solver)
        values[at.INTERCEPT] = self.intercept
        values[at.RIDGE] = self.penalty.ridge
        values[at.STANDARDIZE] = self.penalty.standardize
        if self.half_life is not None:
            values[at.LOG_FADE] = -math.log(2) / self.half_life
        return values


def check_solver(solver: object) -> SGD:
    """Refuse the settings that have no meaning for rows that come once, one by one."""
    settings = solver_settings(solver)
    if not isinstance(settings, SGD):
        raise UsageError(
            'A learner\'s solver is "sgd" or SGD(...). To add rows exactly, use Model.update.'
        )
    is_given = {
        "epochs": settings.epochs is not None,
        "tol": settings.tol is not None,
        "batch_size": settings.batch_size not in (None, 1),
        "sampling": settings.sampling != "shuffle",
        "start": settings.start is not None,
    }
    for name, given in is_given.items():
        if given:
            raise UsageError(
                "A learner starts from zero, and makes one update for each row in the order "
                f"given. So it takes no {name}."
            )
    if only_rate(settings) is None and settings.plain:
        raise UsageError("A learner takes decay or scale=False only together with a rate.")
    return settings


def check_half_life(half_life: Any, solver: SGD) -> float | None:
    if half_life is None:
        return None
    if isinstance(half_life, bool) or not _HALF_LIVES.holds(half_life):
        shown = short_repr(half_life)
        raise UsageError(f"The half-life is {_HALF_LIVES.description}; {shown} is not.")
    if solver.rate is not None:
        raise UsageError(
            "A half-life cannot be combined with a rate, since a rate already sets how soon old "
            "rows are forgotten. Leave out one of them."
        )
    return float(half_life)
