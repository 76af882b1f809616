"""The same descent at several rates, and which of them did best."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from kaiki.descent.record import DescentRecord, RunError

Result = TypeVar("Result")

_NOTHING = 1e-12  # of the first cost. Runs that end nearer to 0 than this are equally perfect


def run_at_rates(
    attempt: Callable[[float], Result],
    rates: Sequence[float],
    descent_of: Callable[[Result], DescentRecord | None],
) -> tuple[Result, DescentRecord]:
    """Return the best attempt, and its descent with every run in `by_rate`.

    If all of them fail, raise the lowest rate's error, whose descent has `by_rate` too.
    """
    runs = []
    results: dict[DescentRecord, Result] = {}
    errors: dict[float, RunError] = {}
    for rate in rates:
        try:
            result = attempt(rate)
        except RunError as error:
            errors[rate] = error
            runs.append(error.descent)
        else:
            run = descent_of(result)
            assert run is not None
            results[run] = result
            runs.append(run)

    by_rate = tuple(replace(run, runs=()) for run in runs)
    if not results:
        lowest = errors[min(errors)]
        lowest.descent = replace(lowest.descent, by_rate=by_rate)
        raise lowest
    best = min(results, key=_rank)
    return results[best], replace(best, by_rate=by_rate)


def _rank(run: DescentRecord) -> tuple[float, int]:
    """The lowest cost, as it is printed, and then the fewest steps."""
    if abs(run.cost[-1]) < _NOTHING * abs(run.cost[0]):
        return 0.0, run.steps
    return float(f"{run.cost[-1]:.6g}"), run.steps
