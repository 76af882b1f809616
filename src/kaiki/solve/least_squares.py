"""Least squares from a summary, in the cheapest arithmetic that keeps the accuracy promise.

The methods are tried in this order, and a key keeps the first solution that is within tolerance:

1. Floats, by Cholesky. This serves nearly every large table.
2. The same, with one step of refinement: of the coefficients or, where the terms of a small table
   are correlated, of the whole factor. This serves nearly every small table.
3. Double-double. This also finds the aliased terms, which are then left out.
4. Decimals of 120 digits, summed again from the rows, if those can be read and the terms are few.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Ints, Mask, add_to_diagonal, all_of, group_equal_rows
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real
from kaiki.solve.accuracy import Accuracy, Tolerance, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.decimal_gram import DECIMAL_DIGITS
from kaiki.solve.disjoint_levels import factor_around_levels, find_levels
from kaiki.solve.equations import (
    NormalEquations,
    equations_from_rows,
    equations_from_summary,
    filled_terms,
)
from kaiki.solve.error_bounds import solve_factored
from kaiki.solve.factor import (
    factor_in_floats,
    factor_revealing_rank,
    find_plain_aliases,
    largest_inflation,
    refine,
    refine_all_rows,
)
from kaiki.solve.input_noise import has_faint_noise, noise_covariance
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

ReadRows: TypeAlias = Callable[[], Iterable[Batch]]
# Gives each key of a summary one solution, good or bad.
Method: TypeAlias = Callable[[Summary], list[Solution]]

_MANY_TERMS = 50  # with more, double-double is slow enough to be worth avoiding
# Past the first, a small table's standard errors need refining too. Past the second, one step of
# that cannot give every digit.
_MILD_INFLATION = 6.0
_SEVERE_INFLATION = 1e9
_MOST_CLOSELY_BOUNDED = 300  # with more, close error bounds take as long as the factorisation
_MOST_DECIMAL_TERMS = 50  # with more, decimals would take minutes
# A zero pivot shows aliasing only if the summary resolves the inputs' noise, or this share of the
# squares that cancel in it. Double-double sums do, and so do sums by cell.
_FINE_RESOLUTION = 1e-24


@np.errstate(all="ignore")
def solve_least_squares(
    summary: Summary, tolerance: Tolerance, read_rows: ReadRows | None = None
) -> list[Solution]:
    """Return solutions that cover each key once. Check their verdicts before using them.

    All the keys must have rows in the same cells. `read_rows` is for a summary of one key.
    """
    terms = filled_terms(summary)
    methods: list[Method] = [
        partial(solve_in_floats, terms=terms, tolerance=tolerance),
        partial(solve_in_double_double, terms=terms, tolerance=tolerance),
    ]
    if read_rows is not None and len(terms) <= _MOST_DECIMAL_TERMS:
        methods.append(partial(_solve_in_decimals, read_rows, terms=terms, tolerance=tolerance))
    return _try_in_turn(summary, methods)


def solve_in_floats(
    summary: Summary, *, terms: Sequence[Feature], tolerance: Tolerance
) -> list[Solution]:
    """Methods 1 and 2. They take no term to be aliased: where one may be, the rank is uncertain."""
    basis = Basis.of(summary.layout, summary.scaling, terms)
    solution = solve_equations_in_floats(equations_from_summary(summary, basis), tolerance)
    is_faint = has_faint_noise(summary, basis)
    if not all_of(is_faint):
        accuracy = solution.accuracy.overrule(Verdict.RANK_UNCERTAIN, ~is_faint[:, None])
        solution = replace(solution, accuracy=accuracy)
    return [solution]


def solve_equations_in_floats(
    equations: NormalEquations[DoubleDouble], tolerance: Tolerance, *, penalised: bool = False
) -> Solution:
    gram = equations.gram.hi
    levels = find_levels(gram)
    factors = factor_in_floats(gram) if levels is None else factor_around_levels(gram, levels)
    if factors is None:
        return Solution.failure(equations.basis, Accuracy.of_verdict(Verdict.RANK_UNCERTAIN))
    if len(equations.basis.features) > _MOST_CLOSELY_BOUNDED:
        solution = solve_factored(equations, factors, tolerance, penalised=penalised, roughly=True)
        if solution.is_within_tolerance:
            return solution
    if not tolerance.every_digit:  # which floats alone never give
        solution = solve_factored(equations, factors, tolerance, penalised=penalised)
        # Refining cannot settle a rank. Among many keys, the few that fail are cheaper to redo.
        may_help = solution.accuracy.first_verdict in (Verdict.NEGLIGIBLE_ERROR, Verdict.INACCURATE)
        if len(solution.keys) > 1 or not may_help:
            return solution
    elif _MILD_INFLATION < largest_inflation(factors, gram) < _SEVERE_INFLATION:
        precise, error = refine_all_rows(factors, equations.gram)
        equations = replace(equations, error=equations.error + error)
        return solve_factored(equations, precise, tolerance, penalised=penalised)
    refined = refine(factors, equations.gram)
    return solve_factored(equations, refined, tolerance, penalised=penalised)


def solve_in_double_double(
    summary: Summary, *, terms: Sequence[Feature], tolerance: Tolerance
) -> list[Solution]:
    """Method 3."""
    return _solve_without_aliased(summary, terms, tolerance, equations_from_summary)


def _solve_in_decimals(
    read_rows: ReadRows, summary: Summary, *, terms: Sequence[Feature], tolerance: Tolerance
) -> list[Solution]:
    """Method 4."""
    with decimal.localcontext(decimal.Context(prec=DECIMAL_DIGITS)):
        return _solve_without_aliased(
            summary, terms, tolerance, lambda *given: equations_from_rows(read_rows(), *given)
        )


def _try_in_turn(summary: Summary, methods: Sequence[Method]) -> list[Solution]:
    """Give each key the first solution that is within tolerance, or else the last method's."""
    first, *others = methods
    solutions = first(summary)
    if not others or all(solution.is_within_tolerance for solution in solutions):
        return solutions

    accepted = []
    failed_keys = []
    for solution in solutions:
        is_good = solution.accuracy.is_within_tolerance
        failed_keys.append(solution.keys[~is_good])
        if is_good.any():
            accepted.append(solution.select(np.flatnonzero(is_good)))
    failed = np.sort(np.concatenate(failed_keys))
    retried = _try_in_turn(_select(summary, failed), others)
    return accepted + [solution.renumber(failed) for solution in retried]


class _Rank(NamedTuple):
    """Which terms are aliased. Both arrays are (keys, terms)."""

    aliased: Mask
    unproven: Mask  # those that only seem so, because the sums are too coarse to tell
    solution: Solution | None  # for all the terms, if none is aliased


def _solve_without_aliased(
    summary: Summary,
    terms: Sequence[Feature],
    tolerance: Tolerance,
    find_equations: Callable[[Summary, Basis], NormalEquations[Real]],
) -> list[Solution]:
    """Find each key's aliased terms, and solve together the keys that have the same ones."""

    def find_rank(part: Summary, basis: Basis) -> _Rank:
        return _find_rank(find_equations(part, basis), tolerance)

    def solve_kept(part: Summary, kept: Sequence[Feature]) -> list[Solution]:
        basis = Basis.of(part.layout, part.scaling, kept)
        rank = find_rank(part, basis)
        return [rank.solution or _rank_uncertain(basis, rank.aliased)]

    basis = Basis.of(summary.layout, summary.scaling, terms)
    rank = find_rank(summary, basis)
    if rank.solution is not None:
        return [rank.solution]

    # Of several dependent terms the last is the aliased one. Centring against a later term can
    # change which that is, so look again in a basis that does not.
    in_order = Basis.of(summary.layout, summary.scaling, terms, in_order=True)
    is_hopeless = rank.unproven.any(axis=1).all()
    if in_order.centred != basis.centred and not is_hopeless:
        rank = _reconcile(rank, in_order=find_rank(summary, in_order))
    aliased, unproven, _ = rank

    solutions = []
    for keys in group_equal_rows(np.column_stack([aliased, unproven])):
        part = _select(summary, keys)
        kept = list(compress(terms, ~aliased[keys[0]]))
        if unproven[keys[0]].any():
            found = [_rank_uncertain(replace(basis, scaling=part.scaling), unproven[keys])]
        elif len(kept) > _MANY_TERMS or tolerance.every_digit:
            in_floats = partial(solve_in_floats, terms=kept, tolerance=tolerance)
            found = _try_in_turn(part, [in_floats, partial(solve_kept, kept=kept)])
        else:
            found = solve_kept(part, kept)
        solutions += [solution.renumber(keys) for solution in found]
    return solutions


def _reconcile(first: _Rank, *, in_order: _Rank) -> _Rank:
    """The first basis tells whether a key has aliased terms, and the second tells which.

    Where the two disagree on how many there are, none is proven.
    """
    has_aliased = first.aliased.any(axis=1, keepdims=True)
    counts_differ = first.aliased.sum(axis=1) != in_order.aliased.sum(axis=1)
    disputed = first.aliased & counts_differ[:, None]
    return _Rank(
        aliased=in_order.aliased & has_aliased,
        unproven=first.unproven | (in_order.unproven & has_aliased) | disputed,
        solution=None,
    )


def _find_rank(equations: NormalEquations[Real], tolerance: Tolerance) -> _Rank:
    """A term is aliased if its pivot is within the inputs' noise and the sums' error."""
    noise = noise_covariance(equations.summary, equations.basis)
    negligible = equations.error + noise

    def coarseness() -> np.typing.NDArray[np.floating]:
        """Return the matrix M with vᵀMv > 0 where the sums are too coarse along v."""
        resolution = _FINE_RESOLUTION * equations.pooled_squares()
        return equations.error - add_to_diagonal(noise, resolution)

    key_count, size, _ = equations.gram.shape
    if isinstance(equations.gram, DoubleDouble) and key_count == 1 and size > _MANY_TERMS:
        quick = find_plain_aliases(equations.gram, negligible)
        if quick is not None:
            return _Rank(quick.aliased, quick.aliased_squares(coarseness()) > 0, solution=None)

    factors = factor_revealing_rank(equations.gram, negligible)
    if factors.aliased.any():
        return _Rank(factors.aliased, factors.aliased_squares(coarseness()) > 0, solution=None)
    solution = solve_factored(equations, factors, tolerance)
    return _Rank(factors.aliased, unproven=factors.aliased, solution=solution)


def _rank_uncertain(basis: Basis, doubtful: Mask) -> Solution:
    accuracy = Accuracy.of_verdict(Verdict.RANK_UNCERTAIN, len(doubtful))
    return Solution.failure(basis, accuracy.overrule(Verdict.RANK_UNCERTAIN, doubtful))


def _select(summary: Summary, keys: Ints) -> Summary:
    """Return the summary of some keys in rising order, with no copy if that is all of them."""
    return summary if len(keys) == len(summary.keys) else summary.select(keys)
