"""Several `--rate` options: how each run did, and which one to show in full."""

import sys
from collections.abc import Sequence
from typing import TypeVar

from kaiki.descent.record import Descent, DescentError
from kaiki.model.fit import Fit
from kaiki.view.rates import compare_rates

Result = TypeVar("Result", Fit, Descent)

_NOTHING = 1e-12  # of the first cost. Runs that end nearer to 0 than this are equally perfect


def report_rates(outcomes: Sequence[Result | DescentError], form: str, *, cost_name: str) -> Result:
    """Print the comparison and return the best run. If all fail, raise the lowest rate's error."""
    stream = sys.stdout if form == "text" else sys.stderr  # which keeps JSON and CSV whole
    runs = [_record(outcome) for outcome in outcomes]
    print(compare_rates(runs, cost_name=cost_name), file=stream, flush=True)

    results = [outcome for outcome in outcomes if not isinstance(outcome, DescentError)]
    if not results:
        errors = [outcome for outcome in outcomes if isinstance(outcome, DescentError)]
        raise min(errors, key=lambda error: error.descent.rate or 0.0)
    best = min(results, key=lambda result: _rank(_record(result)))
    print(f"\nThe best of these rates is {_record(best).rate:g}.\n", file=stream)
    return best


def _record(outcome: Fit | Descent | DescentError) -> Descent:
    run = outcome if isinstance(outcome, Descent) else outcome.descent
    assert run is not None
    return run


def _rank(run: Descent) -> tuple[float, int]:
    """The lowest cost, as it is printed, and then the fewest steps."""
    if abs(run.cost[-1]) < _NOTHING * abs(run.cost[0]):
        return 0.0, run.steps
    return float(f"{run.cost[-1]:.6g}"), run.steps
