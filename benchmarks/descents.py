"""Kaiki's descents beside a NumPy loop and scikit-learn's `SGDRegressor`, on synthetic data."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import heading, ms, row, warm

import kaiki


def table(rows, columns, *, raw=False):
    """With `raw`, the columns are correlated, off centre, and of sizes from 0.01 to 1,000."""
    random = np.random.default_rng(columns)
    X = random.standard_normal((rows, columns))
    if raw:
        X += 2 * random.standard_normal((rows, 1))
    y = 3 + X @ random.standard_normal(columns) + random.standard_normal(rows)
    return ((X + 5) * np.geomspace(0.01, 1000, columns) if raw else X), y


def report(work, ours, peer, theirs):
    row(work, ms(ours), f"{peer}: {ms(theirs)}", f"{theirs / ours:.1f}x")


def batch_steps():
    X, y = table(200_000, 40)
    design = np.column_stack([np.ones(len(y)), X])

    def loop():
        theta = np.zeros(41)
        for _ in range(1000):
            theta -= 0.002 * (design @ theta - y) @ design / len(y)
        return theta

    theirs, theta = warm(loop)
    ours, model = warm(
        lambda: kaiki.fit(X, y, solver=kaiki.GradientDescent(rate=0.002, steps=1000))
    )
    np.testing.assert_allclose(model.coef, theta, atol=1e-11)
    report("1,000 batch steps, 200,000 × 40", ours, "a NumPy loop", theirs)


def one_epoch(rows, columns):
    X, y = table(rows, columns)
    peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, max_iter=1, tol=None)
    theirs, _ = warm(lambda: peer.fit(X, y))
    whole, model = warm(lambda: kaiki.fit(X, y, solver=kaiki.SGD(rate=1e-4, epochs=1)))
    np.testing.assert_allclose(model.coef[1:], peer.coef_, atol=0.1)
    three, _ = warm(lambda: kaiki.fit(X, y, solver=kaiki.SGD(rate=1e-4, epochs=3)))
    alone = (three - whole) / 2
    report(f"One shuffled epoch, {rows:,} × {columns}", alone, "`SGDRegressor`", theirs)
    report("The same, as a whole `fit`", whole, "`SGDRegressor`", theirs)


def wide_epoch(rows, columns):
    X, y = table(rows, columns)
    peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, max_iter=1, tol=None)
    theirs, _ = warm(lambda: peer.fit(X, y))
    ours, model = warm(lambda: kaiki.fit(X, y, solver=kaiki.SGD(rate=1e-4, epochs=1)))
    assert model.r_squared > peer.score(X, y) - 1e-3
    report(f"One epoch as a whole `fit`, {rows:,} × {columns:,}", ours, "`SGDRegressor`", theirs)


def default_run(rows, columns):
    X, y = table(rows, columns, raw=True)
    least = np.mean((kaiki.fit(X, y).predict(X) - y) ** 2)
    theirs, peer = warm(
        lambda: make_pipeline(StandardScaler(), SGDRegressor(random_state=0)).fit(X, y)
    )
    ours, model = warm(lambda: kaiki.fit(X, y, solver="sgd"))
    our_gap, their_gap = (
        np.mean((fitted.predict(X) - y) ** 2) / least - 1 for fitted in (model, peer)
    )
    assert our_gap <= 1e-3
    work = f"Default SGD on raw, correlated columns, {rows:,} × {columns}"
    work += f" (ends {our_gap:.2%} above the optimum)"
    report(work, ours, f"`StandardScaler` + `SGDRegressor` ({their_gap:.2%} above)", theirs)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    heading("Descents, warm", "scikit-learn")
    row("Work", "Kaiki", "Peer", "Lead", header=True)
    batch_steps()
    for benchmark in (one_epoch, default_run):
        benchmark(2_000_000, 10)
        benchmark(500_000, 100)
    wide_epoch(60_000, 3_000)
