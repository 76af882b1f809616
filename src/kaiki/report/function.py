"""The report of a run of `minimize`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiki.descent.record import DescentRecord
from kaiki.descent.words import format_point
from kaiki.minimization.diagnosis import ends_at_minimum
from kaiki.report.lesson import function_lesson
from kaiki.report.page import Page
from kaiki.report.rates import rate_section
from kaiki.view.html import tag


@np.errstate(all="ignore")
def report_minimization(
    function: str | Callable[..., Any], run: DescentRecord, path: str | os.PathLike[str]
) -> None:
    """Write the page for what `minimize(function, ...)` returned."""
    name = function if isinstance(function, str) else "a function"
    page = Page()
    body = [
        page.add(_state_result(run)),
        rate_section(page, run),
        page.section("The descent", function_lesson(function, run)),
    ]
    page.write(path, f"Minimising {name}", "Gradient descent", body)


def _state_result(run: DescentRecord) -> str:
    has_minimum = any(map(ends_at_minimum, run.runs or [run]))
    if not has_minimum and run.status != "stopped":
        return tag("p", " ".join(run.diagnosis), "lead warning")
    subject = f"The lowest of {len(run.runs)} descents" if run.runs else "The descent"
    names = run.names[0] if len(run.names) == 1 else f"({', '.join(run.names)})"
    place = f"{names} = {format_point(run.theta[-1])}"
    return tag("p", f"{subject} ended at {place}, where the value is {run.cost[-1]:.6g}.", "lead")
