"""The notes on aliased terms, and on the terms that determine them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, filterfalse

import numpy as np

from kaiki.errors import counted, listed, quoted
from kaiki.numerics.arrays import all_of
from kaiki.solve.aliasing.dependence import Dependence, aliased_terms
from kaiki.solve.basis import CONSTANT, Basis
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

# The note on dependences looks at this many aliased terms, and stops after about this many names.
_MOST_DEPENDENCES = 12
_MOST_NAMES = 30
_MARGIN = 4.0  # the bound on what is left of a term allows for the same rounding as its noise does


def describe_aliased(summary: Summary, solution: Solution, *, penalised: bool) -> Iterator[str]:
    kept = solution.basis.kept
    if all_of(kept):
        return
    names = summary.design.names(summary.layout.terms)
    aliased = list(compress(names, ~kept))
    for category, column in enumerate(summary.design.absorbed):
        is_constant = _find_constant_within_levels(summary, solution, category).__contains__
        constant = list(filter(is_constant, aliased))
        if constant:
            verb = "does" if len(constant) == 1 else "do"
            yield (
                f"{listed(constant)} {verb} not vary within the levels of {quoted(column.name)}. "
                "The absorbed effects already hold the effect of such a term, so it is aliased, "
                "and its coefficient is set to 0."
            )
        aliased = list(filterfalse(is_constant, aliased))
    if not aliased:
        return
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
        yield from _describe_dependences(summary, solution, names, aliased)


@np.errstate(all="ignore")
def _find_constant_within_levels(summary: Summary, solution: Solution, category: int) -> set[str]:
    """Return the names of the aliased terms that one absorbed category determines by itself."""
    assert summary.level_sums is not None
    aliased = aliased_terms(summary, solution.basis)
    if not aliased:
        return set()
    alone = replace(summary, level_sums=summary.level_sums.select([category]))
    basis = Basis.of(summary.layout, summary.scaling, [CONSTANT])
    inverse_cholesky = 1 / np.sqrt(summary.pooled_gram.values.hi[:, :1, :1])
    on_levels = Dependence.of(alone, basis, inverse_cholesky, aliased, [()] * len(aliased))
    is_constant = on_levels.residual_norm() <= _MARGIN * on_levels.noise
    name_of = dict(
        zip(summary.layout.terms, summary.design.names(summary.layout.terms), strict=True)
    )
    return {name_of[term] for term in compress(aliased, is_constant[0])}


def _describe_dependences(
    summary: Summary, solution: Solution, names: Sequence[str], wanted: Sequence[str]
) -> Iterator[str]:
    """Name the terms that determine each `wanted` one. `names` are those of all the terms."""
    name_of = dict(zip(summary.layout.terms, names, strict=True))
    is_wanted = set(wanted).__contains__
    aliased = [term for term in aliased_terms(summary, solution.basis) if is_wanted(name_of[term])]
    if not aliased:
        return
    examined = aliased[:_MOST_DEPENDENCES]
    with np.errstate(all="ignore"):
        involved = Dependence.as_written(summary, solution, examined).involved(solution)
    kept_names = list(compress(names, solution.basis.kept))
    if summary.design.absorbed:  # whose levels stand in for the intercept
        kept_names[0] = "| " + " + ".join(column.name for column in summary.design.absorbed)
        involved[0] = True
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
