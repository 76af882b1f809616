"""The exact least-squares solution, in the cheapest arithmetic that keeps the accuracy promise."""

import decimal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from kaiki.data import Batch
from kaiki.errors import PrecisionError
from kaiki.formula.design import Feature
from kaiki.formula.rows import observations, observed_batch, places
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination, cholesky, eliminate
from kaiki.solve.solution import SHARP, SMALL_ROWS, SMALL_TERMS, Problem, Promise, Solution, solution, too_collinear
from kaiki.summary.extended import EXTENDED_ROUNDING, Floats, decimals, rounded
from kaiki.summary.layout import times
from kaiki.summary.summary import Summary, rounding

_LAPACK_ROUNDING = 2.0**-50
_DECIMAL_DIGITS = 120


def is_small(summary: Summary) -> bool:
    return int(summary.count.sum()) <= SMALL_ROWS and len(summary.layout.terms) <= SMALL_TERMS


def filled_terms(summary: Summary) -> list[Feature]:
    """The model's features, but for those of cells that no row is in."""
    layout, filled = summary.layout, summary.products.hi[0].diagonal()
    terms = layout.design.features(summary.present_levels()) if layout.levels else layout.terms
    return [f for f in terms if not f.cell or filled[layout.index[Feature((), f.cell)]]]


@np.errstate(all="ignore")
def solve(summary: Summary, *, rows: Sequence[Batch] | None = None, margin: float = 1.0) -> Solution:
    """Solve in floats, else in double-double, else from `rows` in 120 digits. Aliased terms are left out.

    Given `rows`, every digit of every coefficient is right. Raises PrecisionError where the summary is too coarse.
    """
    terms, promise, noise = filled_terms(summary), Promise(rows is not None, margin=margin), input_noise(summary)
    # Where the inputs' own rounding is a visible share of their spread, only `eliminate` can tell what is aliased.
    if not is_small(summary) and (noise <= 1e-9 * summary.moments()[1][0]).all():
        problem = posed(summary, Basis.of(summary.layout, summary.frame, terms))
        if (solved := in_floats(summary, problem, promise)) is not None:
            return solved
    try:
        return _carefully(summary, terms, partial(posed, summary), noise, promise)
    except PrecisionError:
        if rows is None:
            raise
    with decimal.localcontext(decimal.Context(prec=_DECIMAL_DIGITS)):
        batch = observed_batch(summary.layout.design, rows)
        return _carefully(summary, terms, partial(_from_rows, batch), noise, promise)


def in_floats(summary: Summary, problem: Problem, promise: Promise) -> Solution | None:
    """The solution by LAPACK, or None if that is too coarse. Raises PrecisionError if the summary itself is."""
    basis, products, error = problem
    if (elimination := cholesky(products.hi)) is not None:
        with suppress(PrecisionError):
            widened = error + rounding(products, _LAPACK_ROUNDING)
            return solution(summary, Problem(basis, products.hi, widened), elimination, promise)
        solution(summary, Problem(basis, products.hi, error), elimination, promise)
    return None


def posed(summary: Summary, basis: Basis) -> Problem:
    expansion = basis.from_summary(summary.products)
    products = expansion.sandwich(summary.products)[0]
    return Problem(basis, products, expansion.sandwich(summary.error)[0] + rounding(products, EXTENDED_ROUNDING))


def _from_rows(batch: Batch, basis: Basis) -> Problem:
    design = basis.layout.design
    rows = observations(design, batch, slice(None))
    values = decimals(rows.values[: len(design.variables)])
    codes = rows.placed(places(design, basis.layout.levels, batch))
    target = (values[-1:] - decimal.Decimal(basis.target_centre)) * decimal.Decimal(basis.frame.scale[-1])
    columns = np.concatenate([basis.rows(values, codes).dense(len(basis.features) - 1), target])
    weights = np.ldexp(np.ones(1) if rows.weights is None else rows.weights, -2 * basis.frame.weight_exponent)
    products = (columns * decimals(weights)) @ columns.T
    return Problem(basis, products, rounding(rounded(products), 10.0 ** (6 - _DECIMAL_DIGITS)))


def _carefully(
    summary: Summary, terms: list[Feature], pose: Callable[[Basis], Problem], noise: Floats, promise: Promise
) -> Solution:
    """Find the aliased terms, and solve for the rest."""
    blurred = blur(summary, noise)

    def attempt(basis: Basis) -> tuple[Problem, Elimination]:
        problem = pose(basis)
        inputs = basis.from_summary(blurred).sandwich(blurred)[0]
        elimination = eliminate(problem.products, problem.error + inputs)
        # A small pivot proves nothing unless the summary is at least as sharp as the inputs.
        sharp = inputs + rounding(rounded(problem.products), SHARP)
        null = rounded(elimination.residuals)[elimination.aliased]
        if (unproven := np.einsum("ij,ij->i", null @ (problem.error - sharp), null) > 0).any():
            raise too_collinear(basis, elimination.aliased[int(unproven.argmax())])
        return problem, elimination

    basis = Basis.of(summary.layout, summary.frame, terms)
    problem, elimination = attempt(basis)
    if aliased := elimination.aliased:
        # Centring against a later term changes which of several dependent terms comes last.
        in_order = Basis.of(summary.layout, summary.frame, terms, in_order=True)
        if in_order.shifted != basis.shifted:
            aliased = attempt(in_order)[1].aliased
        if len(aliased) != len(elimination.aliased):
            raise too_collinear(basis, elimination.aliased[0])
        gone = set(aliased)
        basis = Basis.of(summary.layout, summary.frame, [term for i, term in enumerate(terms) if i not in gone])
        problem, elimination = attempt(basis)
        if elimination.aliased:
            raise too_collinear(basis, elimination.aliased[0])
    return solution(summary, problem, elimination, promise)


def input_noise(summary: Summary) -> Floats:
    """How far each variable's values may be from what was meant.

    Spreadsheets and R write 15 digits, which leaves an error of 3e-15 of a value's size. Where that is a visible
    share of the spread, as for timestamps, the values are trusted to their last bit.
    """
    (mean,), (spread,) = summary.moments()
    size = np.hypot(mean, spread)
    noise: Floats = np.minimum(np.maximum(1e-7 * spread, 2.0**-52 * size), 3e-15 * size)
    return noise


def blur(summary: Summary, noise: Floats) -> Floats:
    """N such that v'Nv is the sum of squares by which the inputs' noise moves the combination v of features."""
    index = summary.layout.index
    derivatives: dict[int, list[tuple[int, int, int]]] = {}
    for (powers, cell), position in index.items():
        for variable, power in powers:
            lower = index[Feature(times(powers, ((variable, 1),), -1), cell)]
            derivatives.setdefault(variable, []).append((position, lower, power))
    result = np.zeros_like(summary.error)
    scaled = noise * summary.frame.scale
    for variable, found in derivatives.items():
        positions, lowers, factors = np.array(found).T
        slopes = factors * min(scaled[variable], 1e100)
        result[0, positions[:, None], positions] += (
            np.outer(slopes, slopes) * summary.products.hi[0, lowers[:, None], lowers]
        )
    return result
