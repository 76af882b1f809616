"""`minimize`: gradient descent on any function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiki.api.descent import Descent, wrap_descent
from kaiki.api.descent_errors import wrap_error
from kaiki.descent.rates import run_at_rates
from kaiki.descent.record import DescentRecord, RunError
from kaiki.descent.settings import check_rates
from kaiki.minimization.function import objective
from kaiki.minimization.minimizing import run_from_each_start
from kaiki.minimization.steps import Settings


@np.errstate(all="ignore")
def minimize(
    function: str | Callable[..., Any],
    start: Any = 0.0,
    rate: float | Sequence[float] | None = None,
    steps: int | None = None,
    *,
    tol: float | None = None,
    momentum: float = 0.0,
    noise: float = 0.0,
    seed: int | None = 0,
    gradient: Callable[..., Any] | None = None,
) -> Descent:
    """Descend x ← x − rate·∇f(x). Without a rate, each step is shortened until it goes downhill.

    function: an expression such as "x^4 - 3*x^2 + x", which is differentiated exactly, or a Python
        function of numbers or of one vector, which is differenced unless its `gradient` is given.
    start: a point, or a list of points. An expression's variables are in alphabetical order; a dict
        may name them. With several starts, the result is the run that ends lowest, and its `runs`
        holds them all.
    rate, steps, tol, momentum: as for `GradientDescent`.
    noise: the standard deviation of a random amount added to each entry of each gradient, drawn
        from `seed`.
    """
    rates = check_rates(rate)
    problem = objective(function, start, gradient)

    def attempt(rate: float | None) -> DescentRecord:
        settings = Settings(
            rate=rate, steps=steps, tol=tol, momentum=momentum, noise=noise, seed=seed
        )
        return run_from_each_start(problem, settings)

    try:
        if isinstance(rates, tuple):
            _, best = run_at_rates(attempt, rates, lambda run: run)
        else:
            best = attempt(rates)
    except RunError as error:
        raise wrap_error(error, function) from None
    return wrap_descent(best, function)
