"""The notes on aliased terms, and on the terms that determine them."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from kaiki.errors import counted, listed
from kaiki.solve.aliasing.dependence import Dependence, aliased_terms
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

# The note on dependences looks at this many aliased terms, and stops after about this many names.
_MOST_DEPENDENCES = 12
_MOST_NAMES = 30


def describe_aliased(summary: Summary, solution: Solution, *, penalised: bool) -> Iterator[str]:
    kept = solution.basis.kept
    if kept.all():
        return
    names = summary.design.names(summary.layout.terms)
    aliased = list(compress(names, ~kept))
    if len(aliased) == 1:
        yield (
            f"{listed(aliased)} is aliased: earlier terms determine it, so its coefficient is set "
            "to 0."
        )
    else:
        yield (
            f"{listed(aliased)} are aliased: earlier terms determine them, so their coefficients "
            "are set to 0."
        )
    if not penalised and not summary.is_wide:
        yield from _describe_dependences(summary, solution, names)


def _describe_dependences(
    summary: Summary, solution: Solution, names: Sequence[str]
) -> Iterator[str]:
    """Name the terms that determine each aliased one. `names` are those of all the terms."""
    aliased = aliased_terms(summary, solution.basis)
    if not aliased:
        return
    examined = aliased[:_MOST_DEPENDENCES]
    with np.errstate(all="ignore"):
        involved = Dependence.as_written(summary, solution, examined).involved(solution)
    name_of = dict(zip(summary.layout.terms, names, strict=True))
    kept_names = list(compress(names, solution.basis.kept))
    determined_by: dict[tuple[str, ...], list[str]] = {}
    for term, needs in zip(examined, involved.T, strict=True):
        determined_by.setdefault(tuple(compress(kept_names, needs)), []).append(name_of[term])

    clauses = []
    terms_left = len(aliased)
    names_shown = 0
    for causes, terms in determined_by.items():
        clauses.append(_describe_dependence(terms, causes))
        terms_left -= len(terms)
        names_shown += len(terms) + len(causes)
        if names_shown >= _MOST_NAMES:
            break
    if terms_left:
        clauses.append(f"and so on for {counted(terms_left, 'more term')}")
    yield (
        f"In the fitted rows, {'; '.join(clauses)}. The effects of these terms cannot be found "
        "separately, and a new row that breaks such a relation gets no prediction."
    )


def _describe_dependence(terms: Sequence[str], causes: Sequence[str]) -> str:
    verb = "is" if len(terms) == 1 else "are"
    if not causes:
        return f"{listed(terms)} {verb} always 0"
    return f"{listed(terms)} {verb} determined by {listed(causes, _MOST_NAMES)}"
