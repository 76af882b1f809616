"""The end of a stochastic descent: its solution, and its record with a diagnosis."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kaiki.descent.diagnosis import diagnose, diagnose_unmeasured
from kaiki.descent.record import DescentRecord
from kaiki.descent.run import Run
from kaiki.descent.settings import standardises
from kaiki.descent.sgd.runs import Job, Outcome
from kaiki.descent.surface import NEAR, Surface
from kaiki.errors import warn
from kaiki.numerics.arrays import Floats
from kaiki.solve.basis import Basis
from kaiki.solve.iterative.columns import PERFECT
from kaiki.solve.solution import Solution
from kaiki.solve.unmeasured import unmeasured_solution
from kaiki.summary.summary import Summary

_METHOD = "stochastic gradient descent"
_MOST_HISTORY = 2**21  # numbers, in the record of a run whose optimum is unknown


def diagnose_with_optimum(
    job: Job, outcome: Outcome, surface: Surface
) -> tuple[Solution, DescentRecord]:
    """Measure a run against the optimum."""
    path = outcome.path
    written = job.coordinates.to_written(path.theta)
    written[0] = job.settings.start or 0.0
    run = _describe(job, outcome, written)
    if outcome.scaled_theta is not None:
        path = path._replace(theta=outcome.scaled_theta)
        run = replace(run, path=path, objective=surface.scaled, scaled_theta=path.theta)
    elif job.settings.plain and not job.is_large:
        run = replace(run, path=path._replace(theta=written), objective=surface.raw)
    else:
        working = _in_working_basis(job.coordinates.basis, path.theta, written, surface)
        path = path._replace(cost=surface.working.excess(working))
        if not job.settings.plain and not job.settings.tol:
            path = path._replace(status="converged" if path.cost[-1] <= surface.near else "stopped")
        run = replace(run, path=path, working_end=working[-1])

    solution, descent = diagnose(surface, run)
    return solution, _explain_shortfall(job, outcome, descent)


def diagnose_without_optimum(
    job: Job, outcome: Outcome, summary: Summary
) -> tuple[Solution, DescentRecord]:
    """Say what a run measured itself, and no more."""
    coordinates = job.coordinates
    path = outcome.path
    is_short = path.theta.size <= _MOST_HISTORY and not summary.layout.is_wide
    written = coordinates.to_written(path.theta if is_short else path.theta[-1:])
    if is_short:
        written[0] = job.settings.start or 0.0
    history = written if is_short else np.empty((len(path.step), 0))
    descent = diagnose_unmeasured(_describe(job, outcome, history), summary)
    if is_short:
        descent = replace(descent, names=tuple(summary.design.names(summary.layout.terms)))

    mean, total = job.passes.target_moments
    if not summary.design.intercept:
        total += (mean + float(coordinates.basis.target_centre[0])) ** 2
    mean_square = outcome.mean_square if outcome.mean_square > PERFECT * total else 0.0
    solution = unmeasured_solution(
        replace(coordinates.basis, scaling=summary.scaling),
        working=path.theta[-1],
        written=written[-1],
        mean_square=mean_square,
        target_square=total,
    )
    return solution, _explain_shortfall(job, outcome, descent)


def _describe(job: Job, outcome: Outcome, theta: Floats) -> Run:
    settings = job.settings
    rule = "a round of updates no longer lowered the cost"
    if settings.tol:
        unit = "an epoch" if settings.plain else "a round of updates"
        rule = f"{unit} changed the cost by less than {settings.tol:g}"
    return Run(
        method=_METHOD if settings.plain else f"averaged {_METHOD}",
        path=outcome.path,
        rate=outcome.rate,
        max_stable_rate=outcome.max_stable_rate,
        best_rate=outcome.best_rate,
        theta=theta,
        stopping_rule=rule,
        is_stochastic=True,
        is_scaled=standardises(settings),
        decay=settings.decay,
    )


def _in_working_basis(own: Basis, theta: Floats, written: Floats, surface: Surface) -> Floats:
    """The written coefficients of high powers cancel, so they serve only where they must."""
    exact = surface.exact.basis
    if exact.kept.all() and list(exact.centred) == list(own.centred):
        return np.ldexp(theta, -exact.unit_exponents)
    return np.array([surface.to_working(point) for point in written])


def _explain_shortfall(job: Job, outcome: Outcome, descent: DescentRecord) -> DescentRecord:
    """An untuned run that was given no limit must say so if it did not arrive."""
    settings = job.settings
    if settings.plain or settings.epochs is not None or descent.status == "converged":
        return descent
    if outcome.path.status == "converged":
        seen = "the cost had almost stopped falling"
    else:
        seen = f"the cost was still falling after {math.ceil(outcome.epochs):,} epochs"
    claim = "may not be" if job.surface is None else "is not"
    text = (
        f"The result {claim} within {NEAR:.1%} of the minimum cost: {seen}. Some terms are so "
        "nearly collinear that descent is very slow. Use the exact solver, add a little ridge, or "
        "leave out such terms."
    )
    warn(text)
    return replace(descent, diagnosis=(*descent.diagnosis, text))
