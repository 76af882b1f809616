"""Runs that differ only in their rate, side by side."""

from collections.abc import Sequence

from kaiki.descent.record import Descent
from kaiki.view.layout import aligned, number


def compare_rates(runs: Sequence[Descent], *, cost_name: str) -> str:
    costs = [number(run.cost[-1], 6) for run in runs]
    table = aligned(
        [
            ["Rate", *(f"{run.rate:g}" for run in runs)],
            ["Status", *(run.status for run in runs)],
            ["Steps", *(f"{run.steps:,}" for run in runs)],
            [cost_name, *costs],
        ]
    )
    least = runs[0].optimal_cost
    return table if least is None else f"{table}\nThe minimum is {least:.6g}."
