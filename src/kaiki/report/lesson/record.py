"""The user's own run, as the page takes it."""

import numpy as np

from kaiki.charts.axis import Json
from kaiki.charts.descents.paths import thin
from kaiki.descent.record import DescentRecord
from kaiki.errors import printable
from kaiki.numerics.arrays import Floats

_MOST_NUMBERS = 6_000  # in all of a run's paths, which is about 120 kB of the page
_MOST_POINTS = 1_000  # on one path
_LEAST_POINTS = 8


def describe_run(run: DescentRecord, paths: list[Floats], columns: str) -> Json:
    """`paths` has the history from each start, (points, coefficients), on the named columns."""
    count = _MOST_NUMBERS // (len(paths) * (paths[0].shape[1] + 2))
    count = max(_LEAST_POINTS, min(count, _MOST_POINTS))
    starts = zip(run.runs or [run], paths, strict=True)
    # The remarks on standard errors are about the table of coefficients, not about the path.
    diagnosis = [text for text in run.diagnosis if "standard errors" not in text.lower()]
    return {
        "method": "stochastic" if "stochastic" in run.method else "batch",
        "columns": columns,
        "rate": run.rate,
        "momentum": run.momentum,
        "limit": run.max_stable_rate,
        "best": run.best_rate,
        "diagnosis": printable(" ".join(diagnosis)),
        "paths": [_describe_path(each, points, count) for each, points in starts],
    }


def _describe_path(run: DescentRecord, points: Floats, count: int) -> Json:
    finite = np.flatnonzero(np.isfinite(points).all(axis=1) & np.isfinite(run.cost))
    kept = finite[thin(len(finite), count)]
    return {
        "status": run.status,
        "steps": run.step[kept].tolist(),
        "points": points[kept].tolist(),
        "costs": run.cost[kept].tolist(),
    }
