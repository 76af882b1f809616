"""The solution of a ridge or a lasso, to the same accuracy as least squares.

A ridge adds to the diagonal of the Gram matrix. For a lasso, a path in floats first finds the sign
of each coefficient. With the signs fixed, the lasso only subtracts thresholds from XᵀWy. So both
become normal equations, which are solved and judged like any others.
"""

from dataclasses import replace

import numpy as np

from kaiki.numerics.arrays import Floats, Mask
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.accuracy import PROMISE, Accuracy, Tolerance, Verdict
from kaiki.solve.equations import NormalEquations, written_norms
from kaiki.solve.error_bounds import solve_factored
from kaiki.solve.factor import factor_revealing_rank
from kaiki.solve.least_squares import solve_equations_in_floats
from kaiki.solve.penalised.lasso import SLACK
from kaiki.solve.penalised.path import PenaltyPath
from kaiki.solve.penalised.terms import PenalisedTerms, Penalty
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

# The residual sum is found afterwards from the coefficients, so floats must leave digits to spare.
_FLOAT_TOLERANCE = Tolerance(margin=100)
_THRESHOLD_SLACK = 100 * SLACK  # the path's own slack, with room for the rounding of floats


@np.errstate(all="ignore")
def solve_penalised(summary: Summary, penalty: Penalty) -> Solution:
    """Solve a summary of one key. The solution's basis may have a scaling of its own."""
    terms = PenalisedTerms.of(summary, penalty.standardize)
    unpenalised = terms.equations.gram[0]
    shrinkage = terms.shrinkage(penalty.ridge)
    thresholds = terms.thresholds(penalty.lasso)

    signs = np.zeros(len(thresholds))
    is_active = np.ones(len(thresholds), bool)
    equations = terms.with_gram((unpenalised + np.diag(shrinkage))[None], terms.equations.error)
    if penalty.lasso:
        slopes = slice(terms.first_slope, -1)
        signs[slopes] = np.sign(PenaltyPath(terms).solve(penalty.ridge, [penalty.lasso])[0])
        is_active[slopes] = signs[slopes] != 0
        equations = _fix_signs(equations, signs * thresholds, is_active)

    solution = _solve(equations)
    if not solution.accuracy.is_usable[0]:
        return solution

    # v = (−b, 1) is the residual's coefficients, and G·v holds each term's Σw·x·residual.
    residual_coef = DoubleDouble.of(np.append(-solution.working[0], 1.0)[:, None])
    if solution.remainder is not None:
        residual_coef.lo[:-1, 0] = -solution.remainder[0]
    residual_products = unpenalised @ residual_coef
    if penalty.lasso:
        slack = _THRESHOLD_SLACK * np.sqrt(unpenalised.hi.diagonal() * unpenalised.hi[-1, -1])
        should_join = ~is_active & (np.abs(residual_products.hi[:, 0]) > thresholds + slack)
        has_wrong_sign = (signs * thresholds)[:-1] * solution.working[0] < 0
        if should_join.any() or has_wrong_sign.any():
            return replace(solution, accuracy=Accuracy.of_verdict(Verdict.LASSO_UNDECIDED))

    rss = np.maximum((residual_coef.mT @ residual_products).hi[0], 0.0)
    # The effective number of parameters is the trace of the hat matrix (Zou, Hastie and
    # Tibshirani, 2007). Each active term adds 1 − shrinkage·(its diagonal entry of the inverse).
    root = solution.inverse_cholesky[0]
    freedom = 1 - shrinkage[:-1] * np.einsum("ij,ij->j", root, root)
    parameters = float(freedom[is_active[:-1]].sum())
    return replace(
        solution,
        rss=rss,
        explained=written_norms(terms.summary, solution.basis)[:, -1] ** 2 - rss,
        parameters=parameters if penalty.ridge else round(parameters),
        is_optimum=False,
        shrinkage=shrinkage,
    )


def _fix_signs(
    equations: NormalEquations[DoubleDouble], signed_thresholds: Floats, is_active: Mask
) -> NormalEquations[DoubleDouble]:
    """Subtract the thresholds from XᵀWy, and cut each inactive term off so that it solves to 0."""
    size = len(is_active)
    border = np.zeros((size, size))
    border[-1] = signed_thresholds
    border[:, -1] = signed_thresholds
    is_coupled = np.outer(is_active, is_active) | np.eye(size, dtype=bool)
    gram = (equations.gram - border).scaled(is_coupled.astype(np.float64))
    return replace(equations, gram=gram, error=equations.error * is_coupled)


def _solve(equations: NormalEquations[DoubleDouble]) -> Solution:
    solution = solve_equations_in_floats(equations, _FLOAT_TOLERANCE, penalised=True)
    if solution.is_within_tolerance:
        return solution
    factors = factor_revealing_rank(equations.gram, negligible=equations.error)
    return solve_factored(equations, factors, PROMISE, penalised=True)
