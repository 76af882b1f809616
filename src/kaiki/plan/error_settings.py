"""Checking `errors`, `lags`, `cluster` and `robust`, which choose the standard errors together."""

from numbers import Integral

from kaiki.errors import UsageError, listed, short_repr
from kaiki.model.covariance import CovarianceKind
from kaiki.model.standard_errors.sandwich import ErrorSettings


def check_error_settings(
    *, errors: object, lags: object, cluster: object, robust: bool
) -> ErrorSettings:
    is_clustered = cluster is not None
    asked = {}  # the kind that each given option stands for
    if errors is not None:
        asked["errors"] = _check_kind(errors)
    if robust:
        asked["robust"] = CovarianceKind.HC3
    if is_clustered:
        asked["cluster"] = CovarianceKind.CLUSTER
    if len(set(asked.values())) > 1:
        wishes = [f"{option} asks for {kind.label} errors" for option, kind in asked.items()]
        hint = " Clustered errors allow for unequal variance too." if is_clustered else ""
        raise UsageError(f"Choose one kind of standard errors: {', and '.join(wishes)}.{hint}")

    kind = next(iter(asked.values()), CovarianceKind.CLASSICAL)
    if kind is CovarianceKind.CLUSTER and not is_clustered:
        raise UsageError('Clustered errors need a column: give cluster="firm" or --cluster firm.')
    return ErrorSettings(kind=kind, lags=_check_lags(lags, kind), cluster=cluster)


def _check_kind(errors: object) -> CovarianceKind:
    kinds = [kind.value for kind in CovarianceKind]
    if isinstance(errors, str) and errors.lower() in kinds:
        return CovarianceKind(errors.lower())
    raise UsageError(f"The kinds of errors are {listed(kinds)}; {short_repr(errors)} is not one.")


def _check_lags(lags: object, kind: CovarianceKind) -> int | None:
    if lags is None:
        return None
    if kind is not CovarianceKind.HAC:
        raise UsageError('Only HAC errors have lags. Add errors="hac" or --errors hac.')
    if isinstance(lags, bool) or not (isinstance(lags, Integral) and int(lags) >= 0):
        raise UsageError(f"The lags are a whole number, 0 or more; {short_repr(lags)} is not.")
    return int(lags)
