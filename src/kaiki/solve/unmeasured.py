"""A solution that no Gram matrix stands behind: it has coefficients and R², and nothing else."""

import math

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.solve.accuracy import Accuracy, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.solution import Solution


def unmeasured_solution(
    basis: Basis, *, working: Floats, written: Floats, mean_square: float, target_square: float
) -> Solution:
    """The coefficients are in the user's units: those of the terms, and then of any matrix.

    The mean squares of the residuals and of the target are used only as a ratio.
    """
    size = len(basis.terms)
    scaled = working[:size]
    if basis.scaling.exponent.any():
        scaled = np.ldexp(scaled, -basis.unit_exponents)
    return Solution(
        keys=np.arange(1),
        basis=basis,
        accuracy=Accuracy.of_verdict(Verdict.WITHIN_TOLERANCE),
        coef=written[None, :size],
        working=scaled[None],
        inverse_cholesky=np.empty((1, 0, 0)),
        unit_stderr=np.empty((1, 0)),
        rss=np.array([mean_square]),
        explained=np.array([target_square - mean_square]),
        parameters=math.nan,
        is_optimum=False,
        matrix_coef=written[size:],
    )
