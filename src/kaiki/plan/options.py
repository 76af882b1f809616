"""The settings of a fit, each checked by itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from kaiki.descent.settings import Settings, solver_settings
from kaiki.errors import UsageError, printable, require_flags
from kaiki.model.covariance import CovarianceKind
from kaiki.model.sandwich import ErrorSettings
from kaiki.plan.error_settings import check_error_settings
from kaiki.solve.selection.fold_errors import Strength
from kaiki.summary.folds import MAX_FOLDS, Folds

_DEFAULT_FOLDS = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    """Make one with `check`, whose arguments are those of `kaiki.fit`."""

    degree: int | Literal["auto"]
    intercept: bool
    ridge: Strength
    lasso: Strength
    standardize: bool
    descent: Settings  # None for the exact solver
    folds: Folds | None
    errors: ErrorSettings
    # What the command line will do with the model afterwards: "diagnose", "plot" or "report".
    follow_ups: tuple[str, ...]

    @staticmethod
    def check(
        *,
        degree: object = 1,
        intercept: object = True,
        ridge: object = 0,
        lasso: object = 0,
        standardize: object = True,
        solver: object = "exact",
        cv: object = None,
        seed: object = 0,
        errors: object = None,
        lags: object = None,
        cluster: object = None,
        robust: object = False,
        follow_ups: tuple[str, ...] = (),
    ) -> Options:
        require_flags(intercept=intercept, standardize=standardize, robust=robust)
        chooses = _is_auto(degree) or _is_auto(ridge) or _is_auto(lasso)
        return Options(
            descent=solver_settings(solver),
            ridge=_check_strength("ridge", ridge),
            lasso=_check_strength("lasso", lasso),
            degree=_check_degree(degree),
            folds=_check_folds(cv, seed, needed=chooses),
            intercept=bool(intercept),
            standardize=bool(standardize),
            errors=check_error_settings(
                errors=errors, lags=lags, cluster=cluster, robust=bool(robust)
            ),
            follow_ups=follow_ups,
        )

    @property
    def is_penalised(self) -> bool:
        return bool(self.ridge or self.lasso)

    @property
    def robust(self) -> bool:
        """Whether the standard errors are of any kind but the classical, and so need the rows."""
        return self.errors.kind is not CovarianceKind.CLASSICAL

    @property
    def needs_gram(self) -> bool:
        """Whether some option needs the exact summary, whatever the solver."""
        return self.robust or self.folds is not None or bool(self.follow_ups)

    @property
    def has_auto(self) -> bool:
        return "auto" in (self.degree, self.ridge, self.lasso)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _show(value: object) -> str:
    return printable(repr(value))


def _check_degree(degree: object) -> int | Literal["auto"]:
    if _is_auto(degree):
        return "auto"
    if isinstance(degree, int | Integral) and int(degree) >= 1:
        return int(degree)
    raise UsageError(f'The degree is a whole number, 1 or more, or "auto"; {_show(degree)} is not.')


def _check_strength(name: str, value: object) -> Strength:
    if _is_auto(value):
        return "auto"
    if isinstance(value, int | float | Real) and 0 <= float(value) < math.inf:
        return float(value)
    raise UsageError(f'The {name} is a number, 0 or more, or "auto"; {_show(value)} is not.')


def _check_folds(cv: object, seed: object, *, needed: bool) -> Folds | None:
    if not (isinstance(seed, int | Integral) and int(seed) >= 0):
        raise UsageError(f"The seed is a whole number, 0 or more; {_show(seed)} is not.")
    if cv is None or isinstance(cv, bool):
        return Folds(_DEFAULT_FOLDS, int(seed)) if cv or needed else None
    if isinstance(cv, Integral) and 2 <= int(cv) <= MAX_FOLDS:
        return Folds(int(cv), int(seed))
    raise UsageError(f"Cross-validation takes from 2 to {MAX_FOLDS:,} folds, not {_show(cv)}.")
