"""The second pass that gives a fit its chosen kind of standard errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kaiki.data import Batch, Source
from kaiki.data.date_order import find_unordered_dates
from kaiki.errors import quoted
from kaiki.model.covariance import Covariance, CovarianceKind, coefficient_directions
from kaiki.model.fit import Fit
from kaiki.model.notes import Note, NoteKind
from kaiki.model.standard_errors.clustered import estimate_clustered
from kaiki.model.standard_errors.newey_west import estimate_hac
from kaiki.model.standard_errors.robust import estimate_hc
from kaiki.numerics.arrays import Floats

_LEAST_SIZE = 1e-60  # of one coefficient's error beside another's, so that no product underflows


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
        covariance, more_notes = _check_meat(fit, covariance)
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


def _check_meat(fit: Fit, covariance: Covariance) -> tuple[Covariance, list[str]]:
    """Return a covariance with no negative variance, and a note if it has no inverse."""
    assert covariance.meat is not None
    first = 1 if fit.design.absorbed else 0  # beside absorbed levels, the intercept has no scores
    meat = covariance.meat[first:, first:]
    least = np.linalg.eigvalsh(meat).min(initial=np.inf)
    if least > covariance.least_variance:
        return covariance, []
    if least < -covariance.least_variance:
        exponents = fit.solution.basis.unit_exponents[first:, None]
        directions = coefficient_directions(fit.solution)[first:, first:]
        meat = _remove_negative_variance(meat, np.ldexp(directions, exponents - exponents.max()))
        note = (
            "Clustering two ways gave a negative variance to some combination of the coefficients. "
            "It was raised to 0, so there may be no F. The errors are only approximate."
        )
        return replace(covariance, meat=np.pad(meat, (first, 0))), [note]

    cause = "a term depends on a single row, or on rows that are fitted exactly"
    if covariance.clusters:
        cause = "a term depends on a single cluster, or there are too few clusters for the terms"
    note = (
        f"The {covariance.kind.label} errors cannot measure some combinations of the coefficients, "
        f"as when {cause}. The errors of such terms are blank or too small, and there may be no F."
    )
    return covariance, [note]


def _remove_negative_variance(meat: Floats, directions: Floats) -> Floats:
    """Return the meat M for which the coefficients' covariance D·M·Dᵀ has no negative eigenvalue.

    Those become 0, as in fixest (Cameron, Gelbach and Miller, 2011, section 2.3). With D = U·S·Aᵀ,
    they are the eigenvalues of S·(AᵀMA)·S. Its entries fall in size from the first to the last, and
    the QR algorithm then finds the small eigenvalues too.
    """
    from scipy import linalg

    _, sizes, axes = np.linalg.svd(directions)
    sizes = np.maximum(sizes / sizes[0], _LEAST_SIZE)[:, None]
    variances, vectors = linalg.eigh(sizes * (axes @ meat @ axes.T) * sizes.T, driver="ev")
    is_negative = variances < 0
    lack = axes.T @ (vectors[:, is_negative] * np.sqrt(-variances[is_negative]) / sizes)
    repaired: Floats = meat + lack @ lack.T
    return repaired
