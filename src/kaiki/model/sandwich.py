"""The second pass that gives a fit its chosen kind of standard errors.

Each kind sums its meat in a module of its own: `robust`, `newey_west` and `clustered`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kaiki.data import Batch, Source
from kaiki.data.date_order import find_unordered_dates
from kaiki.errors import quoted
from kaiki.model.clustered import estimate_clustered
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.newey_west import estimate_hac
from kaiki.model.notes import Note, NoteKind
from kaiki.model.robust import estimate_hc


@dataclass(frozen=True, kw_only=True)
class ErrorSettings:
    """The standard errors that were asked for."""

    kind: CovarianceKind = CovarianceKind.CLASSICAL
    lags: int | None = None  # of HAC; None leaves them to the number of rows
    cluster: object = None  # as the user gave it: one or two columns, by name or as values

    @property
    def name(self) -> str:
        """Such as "Clustered standard errors", to begin a sentence."""
        if self.kind is CovarianceKind.HC3:
            return "Robust standard errors"
        return f"{self.kind.heading} standard errors"

    @property
    def option(self) -> str:
        """The command's option that asks for these errors, without its dashes."""
        own_options = {CovarianceKind.HC3: "robust", CovarianceKind.CLUSTER: "cluster"}
        return own_options.get(self.kind, f"errors {self.kind}")


def estimate_errors(
    fit: Fit, settings: ErrorSettings, batches: Iterable[Batch], source: Source
) -> Fit:
    """Return a least-squares optimum with its covariance, given the rows that it was fitted on."""
    notes: list[str] = []
    if settings.kind is CovarianceKind.CLUSTER:
        covariance, notes = estimate_clustered(fit, batches)
    elif settings.kind is CovarianceKind.HAC:
        covariance, notes = estimate_hac(fit, batches, settings.lags)
        notes += _describe_order(source)
    else:
        covariance = estimate_hc(fit, batches, settings.kind)
    if fit.results.sigma > 0:
        covariance, more_notes = _check_meat(covariance, hides_intercept=bool(fit.design.absorbed))
        notes += more_notes
    return replace(
        fit,
        covariance=covariance,
        notes=(*fit.notes, *(Note(NoteKind.FIT, text) for text in notes)),
    )


def _describe_order(source: Source) -> Iterator[str]:
    if found := find_unordered_dates(source):
        name, place = found
        yield (
            f"HAC errors take the rows to be in order of time, but {quoted(name)} is out of order "
            f"at {place}. Sort the rows by time, or cluster them if they hold several series."
        )


def _check_meat(covariance: Covariance, *, hides_intercept: bool) -> tuple[Covariance, list[str]]:
    """Return a covariance with no negative variance, and a note if it has no inverse.

    Negative eigenvalues become 0 (Cameron, Gelbach and Miller, 2011, section 2.3). On orthonormal
    axes, that does not depend on the terms' units or baselines.
    """
    assert covariance.meat is not None
    first = int(hides_intercept)  # beside absorbed levels, its scores are all 0
    variances, axes = np.linalg.eigh(covariance.meat[first:, first:])
    if (variances > covariance.least_variance).all():
        return covariance, []
    if variances[0] < -covariance.least_variance:
        note = (
            "Clustering two ways gave a negative variance to some combination of the coefficients. "
            "It was raised to 0, so the errors are larger, and there may be no F."
        )
        meat = np.pad(axes * np.maximum(variances, 0) @ axes.T, (first, 0))
        return replace(covariance, meat=meat), [note]

    cause = "a term rests on a single row, or on rows that are fitted exactly"
    if covariance.clusters:
        cause = "a term rests on a single cluster, or there are too few clusters for the terms"
    note = (
        f"The {covariance.kind.label} errors cannot measure some combinations of the coefficients, "
        f"as when {cause}. The errors of such terms are blank or too small, and there may be no F."
    )
    return covariance, [note]
