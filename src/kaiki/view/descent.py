"""A descent as text and tables: its steps, and its runs at several rates side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiki.data.spelling import free_names
from kaiki.descent.record import DescentRecord
from kaiki.errors import printable
from kaiki.numerics.arrays import Floats
from kaiki.view.layout import aligned, number, paragraphs

# A short table has this many first and last steps. It shows θ only up to this many coefficients.
_FIRST_STEPS = 11
_LAST_STEPS = 3
_MOST_COEFFICIENTS = 8
_DIGITS = 8


def describe_minimization(run: DescentRecord, width: int, *, trace: bool = False) -> str:
    """Write the diagnosis, then the first and last steps. With `trace`, write every step."""
    sections = [paragraphs(run.diagnosis, width)]
    if run.by_rate:
        sections.insert(0, compare_rates(run))
    if trace:
        sections.append(describe_steps(run))
    elif not run.runs:
        sections.append(aligned(short_step_columns(run)))
    return "\n\n".join(sections)


def compare_rates(run: DescentRecord) -> str:
    return "\n".join([aligned(rate_columns(run)), *describe_best_rate(run)])


def rate_columns(run: DescentRecord) -> list[list[str]]:
    runs = run.by_rate
    return [
        ["Rate", *(f"{each.rate:g}" for each in runs)],
        ["Status", *(each.status for each in runs)],
        ["Steps", *(f"{each.steps:,}" for each in runs)],
        [run.cost_name, *(number(each.cost[-1], 6) for each in runs)],
    ]


def describe_best_rate(run: DescentRecord) -> list[str]:
    sentences = []
    if run.optimal_cost is not None:
        sentences.append(f"The minimum is {run.optimal_cost:.6g}.")
    if run.status != "diverged":
        sentences.append(f"The best of these rates is {run.rate:g}.")
    return sentences


def describe_steps(run: DescentRecord) -> str:
    """Write every step of the history, as `step_table` has them."""
    names, columns = _step_series(run)
    headings = [name.capitalize() for name in names[: names.index("step") + 1]]
    headings += [*names[len(headings) : -1], run.cost_name]
    return aligned([_format_column(*pair) for pair in zip(headings, columns, strict=True)])


def short_step_columns(run: DescentRecord) -> list[list[str]]:
    """Return the first and last steps of one run, with dots between them."""
    series: list[tuple[str, Any]] = [("Step", run.step)]
    if len(run.names) <= _MOST_COEFFICIENTS or run.is_of_function:
        series += zip(run.names, run.theta.T, strict=False)
    series.append((run.cost_name, run.cost))
    if len(run.step) <= _FIRST_STEPS + 1 + _LAST_STEPS:
        return [_format_column(name, values) for name, values in series]
    return [
        _format_column(name, values[:_FIRST_STEPS]) + _format_column("...", values[-_LAST_STEPS:])
        for name, values in series
    ]


def step_table(run: DescentRecord) -> Any:
    """Return an Arrow table with a row for each step of the history."""
    import pyarrow as pa

    from kaiki.view.table import as_arrow

    names, columns = _step_series(run)
    return pa.Table.from_arrays([as_arrow(values) for values in columns], names)


def _step_series(run: DescentRecord) -> tuple[list[str], list[Any]]:
    """Return the names and the columns. Several runs follow one another, under a first column."""
    runs = run.by_rate or run.runs or (run,)
    lengths = [len(each.step) for each in runs]
    keys: dict[str, Any] = {}
    if run.by_rate:
        keys["rate"] = np.repeat([each.rate for each in runs], lengths)
    elif run.runs:
        keys["start"] = np.repeat(np.arange(1, len(runs) + 1), lengths)
    keys["step"] = np.concatenate([each.step for each in runs])

    theta = np.concatenate([_coefficients(each) for each in runs])
    scaled_names = [f"{name} (scaled)" for name in run.names]
    coefficients = [*run.names, *scaled_names][: theta.shape[1]]
    # A variable that is itself named "step" or "cost" gets an underscore.
    coefficients = free_names([*keys, "cost"], coefficients)[len(keys) + 1 :]
    cost = np.concatenate([each.cost for each in runs])
    return [*keys, *coefficients, "cost"], [*keys.values(), *theta.T[: len(coefficients)], cost]


def _coefficients(run: DescentRecord) -> Floats:
    """Whoever standardises the columns and gives a rate follows the steps in the scaled θ too."""
    if run.scaled_theta is None or run.tuned:
        return run.theta
    return np.hstack([run.theta, run.scaled_theta])


def _format_column(heading: str, values: Sequence[float]) -> list[str]:
    return [printable(heading), *(number(value, _DIGITS) for value in values)]
