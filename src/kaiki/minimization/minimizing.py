"""`minimize`: a run of gradient descent from each start, and the best of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.descent.rates import run_at_rates
from kaiki.descent.record import Descent, DescentError, DivergenceError, attach_subject
from kaiki.descent.settings import check_rates
from kaiki.minimization.diagnosis import compare_runs, describe_run
from kaiki.minimization.downhill import run_downhill
from kaiki.minimization.function import Objective, objective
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

    def attempt(rate: float | None) -> Descent:
        settings = Settings(
            rate=rate, steps=steps, tol=tol, momentum=momentum, noise=noise, seed=seed
        )
        return _run_from_each_start(problem, settings)

    try:
        if isinstance(rates, tuple):
            _, best = run_at_rates(attempt, rates, lambda run: run)
        else:
            best = attempt(rates)
    except DescentError as error:
        error.descent = attach_subject(error.descent, function)
        raise
    return attach_subject(best, function)


def _run_from_each_start(problem: Objective, settings: Settings) -> Descent:
    random = np.random.default_rng(settings.seed)
    runs = []
    for x in problem.starts:
        path = run_downhill(problem, x, settings, random)
        runs.append(describe_run(problem, path, settings))
    best = min(runs, key=_final_value)
    if len(runs) > 1:
        best = replace(best, runs=tuple(runs), diagnosis=compare_runs(runs, best))
    if best.status == "diverged":
        raise DivergenceError(" ".join(runs[0].diagnosis), best)
    return best


def _final_value(run: Descent) -> float:
    return np.inf if run.status == "diverged" else float(run.cost[-1])
