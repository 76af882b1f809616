"""What a user must know about a fit, beyond its numbers."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from kaiki.data import Kind
from kaiki.errors import counted, listed, quoted
from kaiki.model.precision import precision_notes
from kaiki.solve.dependence import Dependence, aliased_terms
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice
from kaiki.solve.solution import Solution
from kaiki.summary.census import Census
from kaiki.summary.summary import Summary

_CAUSES = 12
# A note on dependences looks at this many aliased terms, and stops after about this many names.
_MOST_DEPENDENCES = 12
_MOST_NAMES = 30


def table_notes(summary: Summary | Census) -> Iterator[str]:
    design, levels = summary.layout.design, summary.layout.levels
    if dropped := summary.dropped.total():
        causes = [
            f"{count:,} with {'a weight of 0' if name is None else f'no value in {quoted(name)}'}"
            for name, count in summary.dropped.most_common(_CAUSES)
        ]
        rows, more = (
            counted(int(summary.count.sum()) + dropped, "row"),
            ", and others" * (len(summary.dropped) > _CAUSES),
        )
        yield f"Dropped {dropped:,} of {rows}: {', '.join(causes)}{more}."
    for (name, _), found in zip(design.categories, levels, strict=True):
        if len(found) == 1:
            yield f"Column {quoted(name)} has only the level {quoted(found[0])}, so it explains nothing."
    if dates := [name for name, kind in design.numbers.items() if kind is Kind.DATE]:
        yield f"Dates in {listed(dates)} count as days since 1970-01-01."
    if not design.intercept:
        yield "With no intercept, R² and F are uncentred: they compare the fit with zero, not with the mean."


def fit_notes(summary: Summary | Census, solution: Solution) -> Iterator[str]:
    design, n = summary.layout.design, int(summary.count[0])
    yield from table_notes(summary)
    if not solution.basis.kept.all():
        names = design.names(summary.layout.terms)
        yield _aliased(
            [name for name, kept in zip(names, solution.basis.kept, strict=True) if not kept]
        )
        if isinstance(summary, Summary) and _is_least_squares(solution):
            yield from _dependence_notes(summary, solution, names)
    if isinstance(summary, Census):
        yield (
            f"With {len(solution.coef) + design.matrix_width:,} terms, this model was fitted on the rows alone, with no "
            "summary. Aliased terms are not detected, so it has no standard errors, t, p, intervals, sigma, adjusted "
            "R², F, AIC or BIC, and cannot be updated, merged, diagnosed or drawn."
        )
    if n == solution.parameters and solution.residual == 0:
        yield "There are as many coefficients as rows, so the fit passes through every row and its error is unknown."
    elif design.intercept and not summary.varies()[0]:
        yield f"{quoted(design.feature_name(design.target))} never varies, so R² is undefined."
    elif solution.residual == 0 and not solution.sigma_bound:
        yield "The fit is perfect: every residual is 0."
    yield from precision_notes(solution.digits, solution.sigma_bound)


def penalty_notes(penalty: Penalty) -> Iterator[str]:
    if penalty.applies:
        yield "A penalty pulls the coefficients toward 0, so classical standard errors and p-values do not apply."


def selection_notes(choice: Choice) -> Iterator[str]:
    validation = choice.validation
    yield from penalty_notes(choice.penalty)
    tried = validation and validation.by_degree
    if tried and choice.degree == tried.degree[-1] >= 5:
        yield (
            f"Degree {choice.degree} is the highest that was tried. A transform such as log(x) may suit the data "
            "better."
        )


def _is_least_squares(solution: Solution) -> bool:
    """Whether it is the unpenalised optimum, or the end of a descent towards that."""
    has_full_freedom = solution.parameters == len(solution.coef)  # a ridge has fewer
    return has_full_freedom and (solution.optimal or solution.gap is not None)


def _dependence_notes(summary: Summary, solution: Solution, names: Sequence[str]) -> Iterator[str]:
    """Names the terms that determine each aliased one. `names` are those of all the terms."""
    aliased = aliased_terms(summary, solution.basis)
    if not aliased:
        return
    examined = aliased[:_MOST_DEPENDENCES]
    with np.errstate(all="ignore"):
        involved = Dependence.as_written(summary, solution, examined).involved(solution)
    name_of = dict(zip(summary.layout.terms, names, strict=True))
    kept_names = list(compress(names, solution.basis.kept))
    determined: dict[tuple[str, ...], list[str]] = {}
    for term, needs in zip(examined, involved.T, strict=True):
        determined.setdefault(tuple(compress(kept_names, needs)), []).append(name_of[term])

    clauses = []
    untold = len(aliased)
    room = _MOST_NAMES
    for causes, terms in determined.items():
        clauses.append(_dependence(terms, causes))
        untold -= len(terms)
        room -= len(terms) + len(causes)
        if room <= 0:
            break
    if untold:
        clauses.append(f"and so on for {counted(untold, 'more term')}")
    yield (
        f"In the fitted rows, {'; '.join(clauses)}. The effects of these terms cannot be found "
        "separately, and a new row that breaks such a relation gets no prediction."
    )


def _dependence(terms: Sequence[str], causes: Sequence[str]) -> str:
    subject = f"{listed(terms)} {'is' if len(terms) == 1 else 'are'}"
    if not causes:
        return f"{subject} always 0"
    return f"{subject} determined by {listed(causes, _MOST_NAMES)}"


def _aliased(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"{listed(names)} is aliased: earlier terms determine it, so its coefficient is set to 0."
    return f"{listed(names)} are aliased: earlier terms determine them, so their coefficients are set to 0."
