"""`minimize`: a run of gradient descent from each start, and the best of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.descent.record import Descent, DivergenceError
from kaiki.minimization.diagnosis import compare_runs, describe_run
from kaiki.minimization.downhill import run_downhill
from kaiki.minimization.function import objective
from kaiki.minimization.steps import Settings


@np.errstate(all="ignore")
def minimize(
    function: str | Callable[..., Any],
    start: Any = 0.0,
    rate: float | None = None,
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
    steps, tol, momentum: as for `GradientDescent`.
    noise: the standard deviation of a random amount added to each entry of each gradient, drawn
        from `seed`.
    """
    settings = Settings(rate=rate, steps=steps, tol=tol, momentum=momentum, noise=noise, seed=seed)
    problem = objective(function, start, gradient)
    random = np.random.default_rng(seed)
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
