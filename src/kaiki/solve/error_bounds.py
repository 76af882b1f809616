"""From factored normal equations to a solution, with a bound on the error of each of its numbers.

Let v = (−b, 1) be the residual's coefficients, and g the row of (XᵀWX)⁻¹ that gives one written
coefficient. To first order, an error E in the Gram matrix moves

    that coefficient by gᵀEv,   its variance by gᵀEg,   and the residual sum of squares by vᵀEv.

The bound B on E (see `summary.Gram`) turns these into √(gᵀBg · vᵀBv), gᵀBg and vᵀBv.

Each g is a combination of the rows rᵢ of the inverse Cholesky factor, whose squared weights add up
to the coefficient's variance. So gᵀBg is also at most that variance times Σ rᵢᵀBrᵢ.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from kaiki.numerics.arrays import Decimals, Floats, any_of, diagonal
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real, in_precision_of, to_floats
from kaiki.solve.accuracy import Estimates, Tolerance, Verdict, judge
from kaiki.solve.basis import Basis
from kaiki.solve.equations import NormalEquations, written_norms
from kaiki.solve.factor import CHOLESKY_ROUNDING, Factors
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

FactorReal = TypeVar("FactorReal", Floats, DoubleDouble, Decimals)

# Past this ratio of the terms' squares to the target's, predictions lose 4 digits.
_CANCELLING = 1e8
_FEW_ENTRIES = 2**12  # a whole product of so few takes less time than finding their zeros
_LEAST_FLOAT = float(np.finfo(np.float64).tiny)


def solve_factored(
    equations: NormalEquations[Real],
    factors: Factors[FactorReal],
    tolerance: Tolerance,
    *,
    penalised: bool = False,
    roughly: bool = False,
) -> Solution:
    """Read the solution from the factors, and judge it.

    With `penalised`, the residual sum is kept even where there are no more rows than terms.
    `roughly` gives wider bounds, and spares the product of two matrices that finds each g.
    """
    summary = equations.summary
    basis = equations.basis
    read = _read_factors(basis, factors, roughly=roughly)
    coef = read.coef
    variance = read.variance
    squares = diagonal(to_floats(equations.gram))
    forms = _measure_directions(read.directions, equations.error, squares, factors)
    if roughly:
        forms[:, :, :-1] = variance * forms[:, :, :-1].sum(axis=-1, keepdims=True)
    coef_error, variance_error, rss_error = _bound_errors(forms)

    coef[np.abs(coef) <= coef_error] = 0.0
    parameters = 0 if penalised else len(basis.terms) + summary.absorbed_parameters
    df_resid = summary.stats.count - parameters
    rss = factors.pivots[:, -1]
    estimates = Estimates(
        coef=coef,
        coef_error=coef_error,
        variance=variance,
        variance_error=variance_error,
        rss=np.where((rss > rss_error) & (df_resid != 0), rss, 0.0),
        rss_error=rss_error,
        df_resid=df_resid,
        norms=written_norms(summary, basis),
        independence=factors.pivots[:, :-1] / squares[:, :-1],
        residual_exponent=summary.scaling.residual_exponent,
    )

    user_coef = np.ldexp(coef, basis.unit_exponents)
    accuracy = judge(estimates, tolerance)
    size = np.abs(user_coef)
    is_out_of_range = (size < _LEAST_FLOAT) | np.isinf(size)
    if any_of(is_out_of_range):
        is_out_of_range &= (coef != 0) & accuracy.is_usable[:, None]
        accuracy = accuracy.overrule(Verdict.OUT_OF_RANGE, is_out_of_range)
    accuracy = accuracy.overrule(Verdict.RANK_UNCERTAIN, factors.aliased)

    if not basis.is_wholly_centred:
        cancelled = np.vecdot(read.directions[:, -1] ** 2, squares)
        needs_remainder = (cancelled > _CANCELLING * estimates.norms[:, -1] ** 2).any()
    else:
        needs_remainder = False
    return Solution(
        keys=np.arange(len(coef)),
        basis=basis,
        accuracy=accuracy,
        coef=user_coef,
        working=read.working,
        remainder=read.remainder if needs_remainder else None,
        inverse_cholesky=read.inverse_cholesky,
        unit_stderr=np.ldexp(np.sqrt(variance), basis.unit_exponents),
        rss=estimates.rss,
        explained=_explained_squares(summary, basis, factors.explained),
        parameters=len(basis.terms),
    )


class _Reading(NamedTuple):
    """What the factors give, in scaled units. The fields are as in `Solution` and `Estimates`."""

    coef: Floats
    variance: Floats
    working: Floats
    remainder: Floats
    inverse_cholesky: Floats
    directions: Floats  # its rows are each g, or `roughly` the rows that make those, and then v


def _read_factors(basis: Basis, factors: Factors[Real], *, roughly: bool) -> _Reading:
    """Multiplying out the centres cancels digits, so it is done before anything is rounded."""
    inverse = to_floats(factors.inverse)
    roots = np.sqrt(factors.pivots)
    roots[:, -1] = 1.0  # so that v stays as it is
    directions = inverse / roots[:, :, None]
    if _is_in_floats(factors):
        written = basis.write_out(directions.mT)
    else:
        precise = basis.to_written(factors.inverse).apply(factors.inverse.mT)
        written = to_floats(precise) / roots[:, None]
    written_cholesky = written[:, :-1, :-1]
    variance = np.vecdot(written_cholesky, written_cholesky)

    if factors.correction is None:
        coef = -written[:, :-1, -1]
        working, remainder = _split_at_floats(-factors.inverse[:, -1, :-1])
    else:  # there is one key, and only its last row has been refined
        refined = DoubleDouble.sum_of(-inverse[:, -1], -factors.correction)
        coef = basis.write_out_precisely(refined)[:, :-1]
        working, remainder = _split_at_floats(refined[:, :-1])

    inverse_cholesky = directions[:, :-1, :-1]
    if not roughly:
        inverse_cholesky = inverse_cholesky.copy(order="K")
        directions[:, :-1, :-1] = written_cholesky @ inverse_cholesky
    return _Reading(coef, variance, working, remainder, inverse_cholesky, directions)


def _is_in_floats(factors: Factors[Real]) -> bool:
    return isinstance(factors.inverse, np.ndarray) and factors.inverse.dtype == np.float64


def _split_at_floats(values: Real) -> tuple[Floats, Floats]:
    """Return the nearest floats, and what they leave."""
    if isinstance(values, DoubleDouble):
        return values.hi, values.lo
    nearest = to_floats(values)
    return nearest, to_floats(values - in_precision_of(values, nearest))


def _measure_directions(
    directions: Floats, bound: Floats, squares: Floats, factors: Factors[Real]
) -> Floats:
    """Return uᵀBu for each direction u and each cause of error: (causes, keys, directions).

    `squares` is the diagonal of the Gram matrix.
    """
    squared_directions = np.square(directions)
    from_sums = _quadratic_forms(directions, squared_directions, bound)
    if not _is_in_floats(factors):
        return from_sums[None]  # the bound covers the factoring

    # Factoring in floats acts as a further error in the Gram matrix. After refinement it acts on
    # the correction alone, and no longer on all of v.
    if factors.correction is not None:
        squared_directions[:, -1] = np.square(factors.correction)
    from_factors = np.matvec(squared_directions, CHOLESKY_ROUNDING * np.abs(squares))
    return np.array([from_sums, from_factors])


def _bound_errors(forms: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the errors of the coefficients, of their variances, and of the residual sum."""
    roots = np.sqrt(forms)
    coef_error = np.add.reduce(roots[:, :, :-1] * roots[:, :, -1:])
    total = np.add.reduce(forms)
    return coef_error, total[:, :-1], total[:, -1]


def _quadratic_forms(rows: Floats, squared_rows: Floats, matrices: Floats) -> Floats:
    """Return |uᵀMu| for each row u, as (keys, rows), where M is symmetric.

    Above its diagonal an error bound is often 0 in all its rows, or in all but the first. In a
    large one, only the others are multiplied.
    """
    if matrices.size <= _FEW_ENTRIES:
        total = np.vecdot(rows @ matrices, rows)
    else:
        total = np.matvec(squared_rows, diagonal(matrices).copy())
        is_filled = matrices != 0
        if np.count_nonzero(is_filled) > np.count_nonzero(diagonal(matrices)):
            is_above = is_filled.any(axis=0) & ~np.tri(matrices.shape[-1], dtype=bool)
            used = np.flatnonzero(is_above.any(axis=1))
            crossed = rows @ (matrices[:, used] * is_above[used]).mT
            total += 2 * np.einsum("kij,kij->ki", crossed, rows[:, :, used])
    magnitudes: Floats = np.abs(total)
    return magnitudes


def _explained_squares(summary: Summary, basis: Basis, by_term: Floats) -> Floats:
    """Add up what the terms explain. The total less the residual would lose a small R²'s digits."""
    if summary.design.intercept:
        explained: Floats = np.add.reduce(by_term[:, 1:], axis=1)
        return explained

    # With no intercept the sum is about zero. So add what centring took: Σw·(z + c)² − Σw·z².
    centre = basis.target_centre * summary.scaling.scale[-1]
    centred_sum = summary.gram.values.hi[:, 0, summary.scaling.variable_count]
    restored: Floats = centre * (2 * centred_sum + centre * summary.gram.total_weight)
    return np.asarray(by_term.sum(axis=1) + restored)
