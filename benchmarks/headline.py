"""The main jobs beside the fastest peer at each, with peak memory, on synthetic data."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from files import PEER, written
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression, Ridge
from timing import Cost, fit_with_statistics, heading, peak_bytes, process, row, warm

import kaiki

STATSMODELS = """
import sys, pandas as pd, statsmodels.api as sm
frame = pd.read_csv(sys.argv[1])
print(sm.OLS(frame.pop("y"), sm.add_constant(frame)).fit().summary())
"""


def show(work, ours, name, theirs):
    row(work, ours, name, theirs, f"{theirs.seconds / ours.seconds:.1f}x")


def files(folder):
    for work, name, rows, peer, script in [
        ("`kaiki fit`, CSV of 5,000,000 × 11", "table.csv", 5_000_000, "Polars + polars-ds", PEER),
        ("The same as Parquet", "table.parquet", 5_000_000, "Polars + polars-ds", PEER),
        ("`kaiki fit`, CSV of 50 rows", "small.csv", 50, "pandas + statsmodels", STATSMODELS),
    ]:
        path = written(Path(folder, name), rows)
        show(
            work,
            process("-m", "kaiki", "fit", path, runs=5),
            peer,
            process("-c", script, path, runs=5),
        )


def race(work, ours, name, theirs, answers):
    """`answers` turns the two results into numbers that must agree."""
    (our_time, model) = warm(ours)
    (their_time, peer) = warm(theirs)
    np.testing.assert_allclose(*answers(model, peer), atol=1e-4)
    show(work, Cost(our_time, peak_bytes(ours)), name, Cost(their_time, peak_bytes(theirs)))


def table(random, rows, columns):
    X = random.standard_normal((rows, columns))
    return X, 3 + X @ random.standard_normal(columns) + random.standard_normal(rows)


def slopes(model, peer):
    return model.coef[1:], peer.coef_


def in_memory(random):
    X, y = table(random, 100, 3)
    race(
        "`kaiki.fit`, 100 × 3",
        lambda: fit_with_statistics(X, y),
        "`LinearRegression`",
        lambda: LinearRegression().fit(X, y),
        slopes,
    )

    x = random.uniform(0, 10, 2_000_000)
    y = np.sin(x) + random.standard_normal(len(x))
    race(
        "Degree 8, 2,000,000 rows",
        lambda: fit_with_statistics(x, y, degree=8),
        "`numpy.polynomial`",
        lambda: np.polynomial.Polynomial.fit(x, y, 8),
        lambda model, peer: (model.predict(x[:99]), peer(x[:99])),
    )

    X, y = table(random, 1_000_000, 3)
    level = random.integers(200, size=len(y))
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(g=pd.Categorical(level.astype(str)))
    y += random.standard_normal(200)[level]
    race(
        "1,000,000 rows, 3 numbers and 200 levels",
        lambda: fit_with_statistics(frame, y),
        "glum",
        lambda: GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True).fit(frame, y),
        lambda model, peer: (model.predict(frame[:99]), peer.predict(frame[:99])),
    )

    X, y = table(random, 100_000, 1_000)
    race(
        "100,000 × 1,000",
        lambda: fit_with_statistics(X, y),
        "`Ridge`, Cholesky",
        lambda: Ridge(0, solver="cholesky").fit(X, y),
        slopes,
    )

    X, y = table(random, 4_000_000, 12)
    model = kaiki.fit(X, y)
    peer = Ridge(0, solver="cholesky").fit(X, y)
    race(
        "`predict`, 4,000,000 × 12",
        lambda: model.predict(X),
        "scikit-learn",
        lambda: peer.predict(X),
        lambda *both: both,
    )


if __name__ == "__main__":
    heading("The main jobs", "pyarrow", "polars-ds", "scikit-learn", "statsmodels", "glum")
    row("Work", "Kaiki", "Fastest peer", "Its cost", "Lead", header=True)
    with tempfile.TemporaryDirectory() as folder:
        files(folder)
    in_memory(np.random.default_rng(0))
