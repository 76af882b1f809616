"""The settings of a fit, each checked by itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from kaiki.descent.settings import Settings, solver_settings
from kaiki.errors import UsageError, require_flags, short_repr
from kaiki.model.covariance import CovarianceKind
from kaiki.model.standard_errors.sandwich import ErrorSettings
from kaiki.plan.error_settings import check_error_settings
from kaiki.solve.selection.fold_errors import Strength
from kaiki.solve.selection.schemes import FoldOptions, SchemeName
from kaiki.summary.folds import MAX_FOLDS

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
    folds: FoldOptions | None
    held_out: object  # the table as the user gave it, or None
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
        cv_scheme: object = None,
        cv_by: object = None,
        validate: object = None,
        seed: object = 0,
        errors: object = None,
        lags: object = None,
        cluster: object = None,
        robust: object = False,
        follow_ups: tuple[str, ...] = (),
    ) -> Options:
        require_flags(intercept=intercept, standardize=standardize, robust=robust)
        if validate is not None and (cv or cv_scheme or cv_by):
            raise UsageError(
                "A held-out table takes the place of cross-validation, so give only one of them. "
                "To choose by folds and then test on a table, save the model and score that table."
            )
        chooses = _is_auto(degree) or _is_auto(ridge) or _is_auto(lasso)
        return Options(
            descent=solver_settings(solver),
            ridge=_check_strength("ridge", ridge),
            lasso=_check_strength("lasso", lasso),
            degree=_check_degree(degree),
            folds=_check_folds(cv, cv_scheme, cv_by, seed, needed=chooses),
            held_out=validate,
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


def _check_degree(degree: object) -> int | Literal["auto"]:
    if _is_auto(degree):
        return "auto"
    if isinstance(degree, int | Integral) and int(degree) >= 1:
        return int(degree)
    raise UsageError(
        f'The degree is a whole number, 1 or more, or "auto"; {short_repr(degree)} is not.'
    )


def _check_strength(name: str, value: object) -> Strength:
    if _is_auto(value):
        return "auto"
    if isinstance(value, int | float | Real) and 0 <= float(value) < math.inf:
        return float(value)
    raise UsageError(f'The {name} is a number, 0 or more, or "auto"; {short_repr(value)} is not.')


def _check_folds(
    cv: object, scheme: object, by: object, seed: object, *, needed: bool
) -> FoldOptions | None:
    if not (isinstance(seed, int | Integral) and int(seed) >= 0):
        raise UsageError(f"The seed is a whole number, 0 or more; {short_repr(seed)} is not.")
    name = _check_scheme(scheme)
    if not isinstance(by, str | None):
        raise UsageError("cv_by takes a column's name. Put the times or clusters in the table.")
    if name == "random" and by is not None:
        raise UsageError('Random folds go by no column. Choose the scheme "forward" or "cluster".')
    if cv is None or isinstance(cv, bool):
        if not (cv or needed or name or by is not None):
            return None
        cv = _DEFAULT_FOLDS
    if isinstance(cv, int | Integral) and 2 <= int(cv) <= MAX_FOLDS:
        return FoldOptions(count=int(cv), seed=int(seed), scheme=name, by=by)
    raise UsageError(f"Cross-validation takes from 2 to {MAX_FOLDS:,} folds, not {short_repr(cv)}.")


def _check_scheme(scheme: object) -> SchemeName | None:
    if scheme is None:
        return None
    names: tuple[SchemeName, ...] = get_args(SchemeName)
    for name in names:
        if isinstance(scheme, str) and scheme == name:
            return name
    raise UsageError(f'cv_scheme is "random", "forward" or "cluster"; {short_repr(scheme)} is not.')
