"""Phrases and numbers that every diagnosis shares."""

import math
from collections.abc import Sequence

from kaiki.descent.record import DescentRecord
from kaiki.errors import counted
from kaiki.numerics.arrays import Floats

_ENDINGS = {
    "stopped": "stopped after",
    "diverged": "diverged within",
    "cycling": "was cycling after",
}


def name_run(descent: DescentRecord) -> str:
    name = descent.method[0].upper() + descent.method[1:]
    if descent.rate is not None:
        name += f" at rate {descent.rate:.6g}"
    if descent.momentum:
        name += f" with momentum {descent.momentum}"
    return name


def describe_outcome(descent: DescentRecord, stopping_rule: str | None) -> str:
    """Return the first sentence of a diagnosis."""
    if descent.status != "converged":
        return f"{name_run(descent)} {_ENDINGS[descent.status]} {counted(descent.steps, 'step')}."
    reason = f": {stopping_rule}" if stopping_rule else ""
    return f"{name_run(descent)} converged at step {descent.steps:,}{reason}."


def format_point(values: Sequence[float] | Floats) -> str:
    text = ", ".join(f"{value + 0.0:.6g}" for value in values)
    return text if len(values) == 1 else f"({text})"


def round_down(rate: float, digits: int = 2) -> float:
    """Shorten a rate, and keep it on the safe side."""
    nearest = float(f"{rate:.{digits}g}")
    if nearest <= rate or math.isclose(nearest, rate, rel_tol=1e-14):
        return nearest
    unit = 10.0 ** (math.floor(math.log10(rate)) + 1 - digits)
    return float(f"{nearest - unit:.{digits}g}")
