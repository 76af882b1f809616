"""From a descent's settings to its run."""

import numpy as np

from kaiki.descent.batch import plain_descent
from kaiki.descent.conjugate import conjugate_descent
from kaiki.descent.record import Descent
from kaiki.descent.settings import GradientDescent
from kaiki.descent.surface import Surface
from kaiki.errors import DataError, PrecisionError
from kaiki.solve.solution import Solution


@np.errstate(all="ignore")
def run_descent(settings: GradientDescent, surface: Surface) -> tuple[Solution, Descent]:
    if not len(surface.exact.coef[0]):
        raise DataError(
            "Every term is 0 on every row, so the cost is flat and there is nothing to descend."
        )
    if np.abs(surface.summary.scaling.feature_exponents(surface.basis.features)).max() > 450:
        raise PrecisionError(
            "The squares of these columns are beyond float64. Change their units, or solve exactly."
        )
    return (plain_descent if settings.plain else conjugate_descent)(surface, settings)
