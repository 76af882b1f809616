"""The exact least-squares solution, in the cheapest arithmetic that keeps the accuracy promise."""

import decimal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from kaiki.errors import PrecisionError
from kaiki.formula.design import Feature
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination, cholesky, eliminate
from kaiki.solve.solution import SMALL_ROWS, SMALL_TERMS, Problem, Promise, Solution, solution, too_collinear
from kaiki.summary.extended import EXTENDED_ROUNDING, Floats, Ints, decimals, rounded
from kaiki.summary.layout import times
from kaiki.summary.summary import Summary, rounding

_LAPACK_ROUNDING = 2.0**-50
_DECIMAL_DIGITS = 120


class Observations(NamedTuple):
    """All the rows of a small table."""

    values: Floats
    codes: Sequence[Ints]  # places among the summary's levels
    weights: Floats


def is_small(summary: Summary) -> bool:
    layout = summary.layout
    return int(summary.count[0]) <= SMALL_ROWS and len(layout.design.features(layout.levels)) <= SMALL_TERMS


@np.errstate(all="ignore")
def solve(summary: Summary, *, rows: Callable[[], Observations] | None = None, margin: float = 1.0) -> Solution:
    """Solve in floats, else in double-double, else from `rows` in 120 digits. Aliased terms are left out.

    Given `rows`, every digit of every coefficient is right. Raises PrecisionError where the summary is too coarse.
    """
    layout = summary.layout
    filled = summary.products.hi[0].diagonal()
    terms = [
        f for f in layout.design.features(layout.levels) if not f.cell or filled[layout.index[Feature((), f.cell)]]
    ]
    promise = Promise(rows is not None, margin)
    noise = _input_noise(summary)
    # Where the inputs' own rounding is a visible share of their spread, only `eliminate` can tell what is aliased.
    if not is_small(summary) and (noise <= 1e-9 * summary.moments()[1][0]).all():
        basis, products, error = _from_summary(summary, Basis.of(layout, summary.frame, terms))
        if (elimination := cholesky(products.hi)) is not None:
            with suppress(PrecisionError):
                widened = error + rounding(products, _LAPACK_ROUNDING)
                return solution(summary, Problem(basis, products.hi, widened), elimination, promise)
            solution(summary, Problem(basis, products.hi, error), elimination, promise)  # raises if no solver can help
    try:
        return _carefully(summary, terms, partial(_from_summary, summary), noise, promise)
    except PrecisionError:
        if rows is None:
            raise
    with decimal.localcontext(decimal.Context(prec=_DECIMAL_DIGITS)):
        return _carefully(summary, terms, partial(_from_rows, rows()), noise, promise)


def _from_summary(summary: Summary, basis: Basis) -> Problem:
    expansion = basis.from_summary(summary.products)
    products = expansion.sandwich(summary.products)[0]
    return Problem(basis, products, expansion.sandwich(summary.error)[0] + rounding(products, EXTENDED_ROUNDING))


def _from_rows(rows: Observations, basis: Basis) -> Problem:
    values = decimals(rows.values)
    target = (values[-1:] - decimal.Decimal(basis.target_centre)) * decimal.Decimal(basis.frame.scale[-1])
    columns = np.concatenate([basis.rows(values, rows.codes).dense(len(basis.features) - 1), target])
    products = (columns * decimals(np.ldexp(rows.weights, -2 * basis.frame.weight_exponent))) @ columns.T
    return Problem(basis, products, rounding(rounded(products), 10.0 ** (6 - _DECIMAL_DIGITS)))


def _carefully(
    summary: Summary, terms: list[Feature], pose: Callable[[Basis], Problem], noise: Floats, promise: Promise
) -> Solution:
    """Find the aliased terms, and solve for the rest."""
    blur = _blur(summary, noise)

    def attempt(basis: Basis) -> tuple[Problem, Elimination]:
        problem = pose(basis)
        inputs = basis.from_summary(blur).sandwich(blur)[0]
        elimination = eliminate(problem.products, problem.error + inputs)
        # A small pivot proves nothing unless the summary is at least as sharp as the inputs.
        sharp = inputs + rounding(rounded(problem.products), 1e-26)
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


def _input_noise(summary: Summary) -> Floats:
    """How far each variable's values may be from what was meant.

    Spreadsheets and R write 15 digits, which leaves an error of 3e-15 of a value's size. Where that is a visible
    share of the spread, as for timestamps, the values are trusted to their last bit.
    """
    (mean,), (spread,) = summary.moments()
    size = np.hypot(mean, spread)
    noise: Floats = np.minimum(np.maximum(1e-7 * spread, 2.0**-52 * size), 3e-15 * size)
    return noise


def _blur(summary: Summary, noise: Floats) -> Floats:
    """N such that v'Nv is the sum of squares by which the inputs' noise moves the combination v of features."""
    index = summary.layout.index
    derivatives: dict[int, list[tuple[int, int, int]]] = {}
    for (powers, cell), position in index.items():
        for variable, power in powers:
            lower = index[Feature(times(powers, ((variable, 1),), -1), cell)]
            derivatives.setdefault(variable, []).append((position, lower, power))
    blur = np.zeros_like(summary.error)
    scaled = noise * summary.frame.scale
    for variable, found in derivatives.items():
        positions, lowers, factors = np.array(found).T
        slopes = factors * min(scaled[variable], 1e100)
        blur[0, positions[:, None], positions] += (
            np.outer(slopes, slopes) * summary.products.hi[0, lowers[:, None], lowers]
        )
    return blur
