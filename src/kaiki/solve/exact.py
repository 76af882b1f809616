"""The exact least-squares solution, in the cheapest arithmetic that keeps the accuracy promise."""

import decimal
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import compress

import numpy as np

from kaiki.data import Batch
from kaiki.errors import PrecisionError
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.double_double import EXTENDED_ROUNDING, rounded
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination, cholesky, eliminate, evident_aliases
from kaiki.solve.limbs import precise_products
from kaiki.solve.solution import (
    SMALL_ROWS,
    SMALL_TERMS,
    Problem,
    Promise,
    Solution,
    Solutions,
    solutions,
)
from kaiki.summary.layout import times
from kaiki.summary.summary import Summary, rounding, widened

_FLOAT_ROUNDING = 2.0**-50
_DECIMAL_DIGITS = 120
_MOST_DECIMAL_TERMS = 50  # with more, summing and solving in that precision would take too long
FINAL = Promise(final=True)
# A summary that resolves this share of a sum of squares is as fine as any. Sums by cell do.
_SHARP = 1e-24
_SLOW_TO_ELIMINATE = 50  # terms, in double-double


def is_small(summary: Summary) -> bool:
    return int(summary.count.sum()) <= SMALL_ROWS and len(summary.layout.terms) <= SMALL_TERMS


def filled_terms(summary: Summary) -> list[Feature]:
    """The model's features, but for those of cells that no row is in."""
    layout = summary.layout
    if not layout.levels:
        return layout.terms
    filled = {cell for _, cell in compress(layout.index, summary.filled)}
    return [
        term
        for term in layout.design.features(summary.present_levels())
        if not term.cell or term.cell in filled
    ]


@np.errstate(all="ignore")
def solve(
    summary: Summary, promise: Promise = FINAL, rows: Callable[[], Iterable[Batch]] | None = None
) -> Solution:
    """Solve in floats, else in double-double, else from `rows` in 120 digits. Aliased terms are left out.

    Raises PrecisionError where the summary is too coarse. Unless the promise is final, it does so as soon as that
    seems likely, since the caller can sum the rows again.
    """
    terms, strict = filled_terms(summary), promise._replace(final=False)
    if not is_small(summary) and _clear_of_noise(summary)[0]:
        problem = posed(summary, Basis.of(summary.layout, summary.frame, terms))
        with suppress(PrecisionError) if promise.final else nullcontext():
            if (solved := in_floats(summary, problem, strict)) is not None:
                return solved
    if rows is None or len(terms) > _MOST_DECIMAL_TERMS:
        return next(_carefully(summary, terms, posed, promise))[1].only()
    with suppress(PrecisionError):
        return next(_carefully(summary, terms, posed, strict))[1].only()
    with decimal.localcontext(decimal.Context(prec=_DECIMAL_DIGITS)):
        return next(_carefully(summary, terms, lambda _, basis: _from_rows(rows(), basis), strict))[
            1
        ].only()


def solve_each(summary: Summary) -> Iterator[tuple[Ints, Solutions]]:
    """For keys that all have rows in the same cells: some keys at a time, with their solutions.

    A key whose solution in floats is not sound comes again, solved in double-double.
    """
    terms, promise = filled_terms(summary), Promise()
    solved = _roughly(summary, Basis.of(summary.layout, summary.frame, terms), promise)
    yield np.arange(len(summary.keys)), solved
    if len(left := np.flatnonzero(~solved.sound)):
        for keys, solved in _carefully(summary.picked(left), terms, posed, FINAL):
            yield left[keys], solved


def _roughly(summary: Summary, basis: Basis, promise: Promise) -> Solutions:
    """In floats. LAPACK would take a call for each key, and stop at the first that has no solution."""
    _, products, error = posed(summary, basis)
    elimination = (len(summary.keys) == 1 and cholesky(products.hi)) or eliminate(
        products.hi, np.zeros(error.shape)
    )
    problem = Problem(basis, products.hi, widened(error, products, _FLOAT_ROUNDING))
    used = sorted({variable for powers, _ in basis.features for variable, _ in powers})
    doubted = elimination.aliased | ~_clear_of_noise(summary, used)[:, None]
    return _doubting(solutions(summary, problem, elimination, promise), doubted)


def in_floats(summary: Summary, problem: Problem, promise: Promise) -> Solution | None:
    """The solution by LAPACK, or None if that is too coarse. Raises PrecisionError if the summary itself is."""
    basis, products, error = problem
    if (elimination := cholesky(products.hi)) is not None:
        with suppress(PrecisionError):
            return solutions(
                summary,
                Problem(basis, products.hi, widened(error, products, _FLOAT_ROUNDING)),
                elimination,
                promise,
            ).only()
        solutions(summary, Problem(basis, products.hi, error), elimination, promise).only()
    return None


def posed(summary: Summary, basis: Basis) -> Problem:
    expansion = basis.from_summary(summary.products)
    products, error = expansion.sandwich(summary.products), expansion.sandwich(summary.error)
    return Problem(basis, products, widened(error, products, EXTENDED_ROUNDING))


def _clear_of_noise(summary: Summary, variables: list[int] | slice = slice(None)) -> Mask:
    """Where the inputs' own rounding is a visible share of their spread, floats cannot tell what is aliased."""
    clear: Mask = np.all(
        (input_noise(summary) <= 1e-9 * summary.moments()[1])[:, variables], axis=1
    )
    return clear


def _from_rows(batches: Iterable[Batch], basis: Basis) -> Problem:
    products = precise_products(batches, basis)[None]
    return Problem(basis, products, rounding(rounded(products), 10.0 ** (6 - _DECIMAL_DIGITS)))


def _carefully(
    summary: Summary,
    terms: list[Feature],
    pose: Callable[[Summary, Basis], Problem],
    promise: Promise,
) -> Iterator[tuple[Ints, Solutions]]:
    """Find the aliased terms and solve for the rest, for each set of keys that have the same ones.

    A key whose aliased terms cannot be proven is not sound, or is passed over.
    """

    def attempt(part: Summary, basis: Basis) -> tuple[Problem, Elimination, Mask]:
        """With the terms that seem aliased, but are not proven to be."""
        problem, blurred = pose(part, basis), blur(part)
        inputs = basis.from_summary(blurred).sandwich(blurred)
        negligible, is_slow = (
            problem.error + inputs,
            len(basis.features) > _SLOW_TO_ELIMINATE and len(part.keys) == 1,
        )
        elimination = (is_slow and evident_aliases(problem.products, negligible)) or eliminate(
            problem.products, negligible
        )
        if not elimination.aliased.any():
            return problem, elimination, elimination.aliased
        # A small pivot proves nothing unless the summary is at least as sharp as the inputs.
        del blurred, negligible
        excess = problem.error - widened(inputs, rounded(problem.products), _SHARP)
        return problem, elimination, elimination.aliased_squares(excess) > 0

    basis = Basis.of(summary.layout, summary.frame, terms)
    problem, elimination, doubted = attempt(summary, basis)
    aliased = elimination.aliased
    if not aliased.any():
        yield np.arange(len(aliased)), solutions(summary, problem, elimination, promise)
        return
    # Centring against a later term changes which of several dependent terms comes last.
    in_order = Basis.of(summary.layout, summary.frame, terms, in_order=True)
    if in_order.shifted != basis.shifted and not doubted.any(axis=1).all():
        _, again, unproven = attempt(summary, in_order)
        some, differs = aliased.sum(axis=1) > 0, again.aliased.sum(axis=1) != aliased.sum(axis=1)
        doubted = doubted | (unproven & some[:, None]) | (aliased & differs[:, None])
        aliased = again.aliased & some[:, None]
    failed: Mask = np.any(doubted, axis=1)
    if failed.all():
        yield (
            np.arange(len(failed)),
            _doubting(solutions(summary, problem, elimination, promise), doubted),
        )
    for keys in alike(aliased):
        if len(keys := keys[~failed[keys]]):
            part = summary if len(keys) == len(summary.keys) else summary.picked(keys)
            kept = list(compress(terms, ~aliased[keys[0]]))
            basis = Basis.of(part.layout, part.frame, kept)
            if (
                len(kept) > _SLOW_TO_ELIMINATE
                and (solved := _roughly(part, basis, promise._replace(final=False))).sound.all()
            ):
                yield keys, solved
                continue
            problem, elimination, _ = attempt(part, basis)
            yield (
                keys,
                _doubting(solutions(part, problem, elimination, promise), elimination.aliased),
            )


def _doubting(solved: Solutions, doubted: Mask) -> Solutions:
    """Keys with a doubted feature are not sound."""
    if not doubted.any():
        return solved
    return solved._replace(
        collinear=np.where(doubted.any(axis=1), doubted.argmax(axis=1), solved.collinear)
    )


def alike(rows: Mask) -> list[Ints]:
    """The positions of each set of equal rows."""
    if (rows == rows[0]).all():
        return [np.arange(len(rows))]
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    return np.split(np.argsort(kinds, kind="stable"), np.bincount(kinds).cumsum()[:-1])


def input_noise(summary: Summary) -> Floats:
    """By key, how far each variable's values may be from what was meant.

    Spreadsheets and R write 15 digits, which leaves an error of 3e-15 of a value's size. Where that is a visible
    share of the spread, as for timestamps, the values are trusted to their last bit.
    """
    mean, spread = summary.moments()
    size = np.hypot(mean, spread)
    noise: Floats = np.minimum(np.maximum(1e-7 * spread, 2.0**-52 * size), 3e-15 * size)
    return noise


def blur(summary: Summary) -> Floats:
    """N such that v'Nv is the sum of squares by which the inputs' noise moves the combination v of features."""
    index = summary.layout.index
    derivatives: dict[int, list[tuple[int, int, int]]] = {}
    for (powers, cell), position in index.items():
        for variable, power in powers:
            lower = index[Feature(times(powers, ((variable, 1),), -1), cell)]
            derivatives.setdefault(variable, []).append((position, lower, power))
    result = np.zeros_like(summary.error)
    scaled = np.minimum(input_noise(summary) * summary.frame.scale, 1e100)
    for variable, found in derivatives.items():
        positions, lowers, factors = np.array(found).T
        slopes = factors * scaled[:, variable, None]
        lower_products = summary.products.hi[:, lowers[:, None], lowers]
        result[:, positions[:, None], positions] += (
            slopes[:, :, None] * slopes[:, None] * lower_products
        )
    return result
