"""Small tables in memory beside scikit-learn, with every answer checked against the peer's.

A fit's time includes reading its `coef`. Its statistics are worked out when one is first read, so
they have a row of their own. Each table is timed in two new processes: one where Numba has not been
loaded, as in a short script, and one where it has, as after a large fit or some hundreds of small
ones. A job that loads Numba by itself is marked.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from timing import heading, row

import kaiki
from kaiki.sklearn import Regressor

# Few enough that the calls do not, between them, earn the loading of Numba.
CALLS = 60
MOST_SECONDS = 3.0


class Job(NamedTuple):
    """Both functions return the same numbers, to the tolerance."""

    name: str
    ours: Callable
    peer: str
    theirs: Callable
    tolerance: float = 1e-9


def draw(rows, columns):
    random = np.random.default_rng(rows + columns)
    X = random.normal(3, 1, (rows, columns))
    return X, X @ random.standard_normal(columns) + random.standard_normal(rows)


def fit_job(name, X, y):
    return Job(
        name,
        lambda: kaiki.fit(X, y).coef[1:],
        "`LinearRegression`",
        lambda: LinearRegression().fit(X, y).coef_,
    )


def jobs():
    for rows, columns in [(100, 3), (1_000, 10), (10_000, 10), (30_000, 10)]:
        yield fit_job(f"`fit`, {rows:,} × {columns}", *draw(rows, columns))
    close, target = draw(1_000, 10)
    yield fit_job("`fit`, 1,000 × 10, correlated at 0.99", close + 10 * close[:, :1], target)

    X, y = draw(100, 3)
    yield Job(
        "`fit` and its p-values, 100 × 3",
        lambda: kaiki.fit(X, y).p,
        "statsmodels",
        lambda: sm.OLS(y, sm.add_constant(X)).fit().pvalues,
    )
    yield Job(
        "`Regressor.fit`, 100 × 3",
        lambda: Regressor().fit(X, y).coef_,
        "`LinearRegression`",
        lambda: LinearRegression().fit(X, y).coef_,
    )
    model = kaiki.fit(X[:-1], y[:-1])
    peer = LinearRegression().fit(X[:-1], y[:-1])
    yield Job(
        "`predict`, one row",
        lambda: model.predict(X[-1:]),
        "`LinearRegression`",
        lambda: peer.predict(X[-1:]),
    )
    yield Job(
        "`update`, one row",
        lambda: model.update(X[-1:], y[-1:]).coef[1:],
        "`LinearRegression` on all 100",
        lambda: LinearRegression().fit(X, y).coef_,
    )
    yield levels_job()
    wide, wide_target = draw(5_000, 1_000)
    yield Job(
        "`fit`, 5,000 × 1,000",
        lambda: kaiki.fit(wide, wide_target).coef[1:],
        "`Ridge`",
        lambda: Ridge(alpha=1e-9, solver="cholesky").fit(wide, wide_target).coef_,
    )


def levels_job():
    """The peer stops iterating early, so only the numeric slopes are compared, and loosely."""
    X, y = draw(20_000, 7)
    levels = np.array([f"level {i}" for i in range(1_000)], object)
    frame = (
        pd.DataFrame(X).add_prefix("c").assign(g=np.random.default_rng(0).choice(levels, len(y)))
    )

    def encode_and_fit():
        encoder = make_column_transformer(
            (OneHotEncoder(drop="first"), ["g"]), remainder="passthrough"
        )
        return make_pipeline(encoder, LinearRegression()).fit(frame, y)[-1].coef_[-7:]

    return Job(
        "`fit`, 1,000 levels on 20,000 rows",
        lambda: kaiki.fit(frame, y).coef[1:8],
        "`OneHotEncoder` and `LinearRegression`",
        encode_and_fit,
        tolerance=1e-3,
    )


def time_calls(function):
    """Return the median seconds of warm calls, and the result."""
    result = function()
    time.sleep(0.2)  # the previous contender's threads spin for a while after their last task
    times = []
    while len(times) < 3 or (len(times) < CALLS and sum(times) < MOST_SECONDS):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def time_jobs(*, with_numba):
    """Yield each job's names and times, and whether Numba is loaded after it."""
    if with_numba:
        kaiki.fit(*draw(100_000, 10))
    for job in jobs():
        ours, found = time_calls(job.ours)
        theirs, expected = time_calls(job.theirs)
        np.testing.assert_allclose(found, expected, rtol=job.tolerance, atol=job.tolerance)
        yield job.name, job.peer, ours, theirs, "numba" in sys.modules


def time_in_new_process(state):
    return json.loads(subprocess.check_output([sys.executable, __file__, state]))


def show(seconds):
    return f"{seconds * 1e3:,.{3 if seconds < 0.002 else 1}f} ms"


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(list(time_jobs(with_numba=sys.argv[1] == "loaded"))))
        sys.exit()
    heading("Small tables, warm", "scikit-learn", "statsmodels")
    row("Job", "Without Numba", "With Numba loaded", "Peer", header=True)
    for fresh, loaded in zip(*map(time_in_new_process, ["fresh", "loaded"]), strict=True):
        name, peer, _, peer_seconds, loads_numba = fresh
        cells = [f"{show(ours)}, {theirs / ours:.2f}x" for _, _, ours, theirs, _ in (fresh, loaded)]
        without = "It loads Numba" if loads_numba else cells[0]
        row(name, without, cells[1], f"{peer}, {show(peer_seconds)}")
