"""A run of gradient descent from each start, and the best of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kaiki.descent.record import DescentRecord, RunError
from kaiki.minimization.diagnosis import compare_runs, describe_run
from kaiki.minimization.downhill import run_downhill
from kaiki.minimization.function import Objective
from kaiki.minimization.steps import Settings


@np.errstate(all="ignore")
def run_from_each_start(problem: Objective, settings: Settings) -> DescentRecord:
    """Return the run that ends lowest. Raise a `RunError` if all diverge."""
    random = np.random.default_rng(settings.seed)
    runs = []
    for x in problem.starts:
        path = run_downhill(problem, x, settings, random)
        runs.append(describe_run(problem, path, settings))
    best = min(runs, key=_final_value)
    if len(runs) > 1:
        best = replace(best, runs=tuple(runs), diagnosis=compare_runs(runs, best))
    if best.status == "diverged":
        raise RunError(" ".join(runs[0].diagnosis), best)
    return best


def _final_value(run: DescentRecord) -> float:
    return np.inf if run.status == "diverged" else float(run.cost[-1])
