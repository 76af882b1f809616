"""What the scikit-learn estimator adds to a fit, and its predictions beside LinearRegression's.

The data is synthetic.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LinearRegression
from timing import heading, row, warm

import kaiki
from kaiki.sklearn import Regressor

RANDOM = np.random.default_rng(0)


def dense(rows, columns, dtype=np.float64):
    return RANDOM.standard_normal((rows, columns), dtype)


def frame(rows, columns):
    return pd.DataFrame(dense(rows, columns)).add_prefix("c")


def scattered(rows, columns, each, form="csr"):
    return sparse.random_array((rows, columns), density=each / columns, format=form, rng=RANDOM)


TABLES = {
    "Array, 5,000,000 × 10": lambda: dense(5_000_000, 10),
    "The same in float32": lambda: dense(5_000_000, 10, np.float32),
    "The same as a pandas frame": lambda: frame(5_000_000, 10),
    "Array, 200,000 × 200": lambda: dense(200_000, 200),
    "Frame, 200,000 × 200": lambda: frame(200_000, 200),
    "CSR, 500,000 × 1,000, 10 a row": lambda: scattered(500_000, 1_000, 10),
    "CSC, 500,000 × 1,000, 10 a row": lambda: scattered(500_000, 1_000, 10, "csc"),
    "CSR, 200,000 × 20,000, 10 a row": lambda: scattered(200_000, 20_000, 10),
    "Array, 1,000,000 × 10, 5 targets": lambda: dense(1_000_000, 10),
    "Array, 100 × 10": lambda: dense(100, 10),
    "Frame, 100 × 10": lambda: frame(100, 10),
}


def in_turn(*functions, seconds=1.0):
    """The best times, taken alternately. A few percent would be lost in the noise of a median."""
    times = []
    while len(times) < 15 or sum(map(sum, times[1:])) < seconds:
        times.append([])
        for function in functions:
            began = time.perf_counter()
            function()
            times[-1].append(time.perf_counter() - began)
    return map(min, zip(*times, strict=True))


def compare(title, X):
    targets = (5,) if "5 targets" in title else ()
    y = np.asarray(
        X @ RANDOM.standard_normal((X.shape[1], *targets))
        + RANDOM.standard_normal((X.shape[0], *targets))
    )
    ours = Regressor()
    few = min(X.shape[0], 1_000)
    bare, wrapped = in_turn(
        lambda: [kaiki.fit(X, one) for one in np.atleast_2d(y.T)], lambda: ours.fit(X, y)
    )
    theirs = LinearRegression().fit(
        X[:few], y[:few]
    )  # its coefficients have no bearing on its speed
    times = [
        warm(lambda estimator=estimator: estimator.predict(X))[0] for estimator in (ours, theirs)
    ]
    cells = [
        f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1}f} ms" for seconds in (bare, wrapped, *times)
    ]
    row(title, *cells[:2], f"{wrapped / bare - 1:+.0%}", *cells[2:])


if __name__ == "__main__":
    heading("The scikit-learn estimator", "scikit-learn", "pandas")
    row(
        "X",
        "kaiki.fit",
        "Regressor.fit",
        "Added",
        "Regressor.predict",
        "LinearRegression.predict",
        header=True,
    )
    for number, (title, make) in enumerate(TABLES.items(), 1):
        if str(number) in sys.argv[1:] or not sys.argv[1:]:  # the arguments pick rows
            compare(title, make())
