"""Every kind of input and feature in memory, beside the faster of scikit-learn and statsmodels.

Kaiki's fits give coefficients, as scikit-learn's do. They work out their statistics on first use.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from timing import heading, ms, row, warm

import kaiki


def fastest(X, y, weights=None):
    """scikit-learn's quickest least squares. It gives no statistics."""
    return Ridge(alpha=1e-9, solver="cholesky").fit(X, y, weights)


def encoded(frame, y, *columns):
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), list(columns)), remainder="passthrough"
    )
    return make_pipeline(encoder, LinearRegression()).fit(frame, y)


def jobs(rows, columns):
    """Each job's name, Kaiki's way and the peer's."""
    random = np.random.default_rng(rows)
    X = random.standard_normal((rows, columns))
    y = X.sum(axis=1) + random.standard_normal(rows)
    w = random.uniform(0.5, 2, rows)
    names = [f"c{i}" for i in range(columns)]
    frame = pd.DataFrame(X, columns=names)
    forms = {
        "float64": X,
        "float32": X.astype(np.float32),
        "column-major": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "int16": (X * 100).astype(np.int16),
        "pandas": frame,
        "pandas, nullable": frame.astype("Float64"),
        "Polars": pl.DataFrame(X, names),
        "Arrow, in chunks": pa.Table.from_batches(pa.table(frame).to_batches(65_536)),
    }
    for name, data in forms.items():
        yield name, lambda data=data: kaiki.fit(data, y), lambda data=data: fastest(data, y)
    yield "weights", lambda: kaiki.fit(X, y, weights=w), lambda: fastest(X, y, w)

    gappy = frame.assign(y=y).mask(random.random((rows, columns + 1)) < 0.002)
    yield (
        "missing cells",
        lambda: kaiki.fit(gappy, "y"),
        lambda: fastest((kept := gappy.dropna())[names], kept.y),
    )
    close = X[:, :1] + 1e-6 * X * (np.arange(columns) > 0)
    yield "nearly collinear", lambda: kaiki.fit(close, y), lambda: LinearRegression().fit(close, y)
    twin = np.c_[X, X[:, 0]]
    yield "an aliased column", lambda: kaiki.fit(twin, y), lambda: LinearRegression().fit(twin, y)
    exact = X.sum(axis=1)
    yield "a perfect fit", lambda: kaiki.fit(X, exact), lambda: fastest(X, exact)

    three = frame[names[:3]].assign(y=y)
    products = PolynomialFeatures(2, include_bias=False)
    yield (
        "squares and products of 3",
        lambda: kaiki.fit(three, "y ~ poly(c0, c1, c2, 2)"),
        lambda: fastest(products.fit_transform(X[:, :3]), y),
    )
    yield (
        "transforms",
        lambda: kaiki.fit(three, "y ~ exp(c0) + log(abs(c1)) + c2"),
        lambda: fastest(np.c_[np.exp(X[:, 0]), np.log(np.abs(X[:, 1])), X[:, 2]], y),
    )
    for levels in (5, min(1_000, rows // 10)):
        text = frame.assign(
            g=np.array([f"level {i}" for i in range(levels)], object)[
                random.integers(levels, size=rows)
            ]
        )
        yield (
            f"text, {levels:,} levels",
            lambda text=text: kaiki.fit(text, y),
            lambda text=text: encoded(text, y, "g"),
        )
    crossed = three.assign(g=pd.Categorical(random.integers(8, size=rows).astype(str)))
    yield (
        "a slope for each of 8 levels",
        lambda: kaiki.fit(crossed, "y ~ c0*g + c1"),
        lambda: fastest(
            np.c_[(d := pd.get_dummies(crossed.g).to_numpy()), d * X[:, :1], X[:, 1]], y
        ),
    )
    thin = sparse.random_array(
        (rows, min(40 * columns, rows // 10)), density=0.02, rng=random, format="csr"
    )
    yield "sparse, 2% full", lambda: kaiki.fit(thin, y), lambda: LinearRegression().fit(thin, y)

    yield "ridge", lambda: kaiki.fit(X, y, ridge=0.1), lambda: fastest(X, y)
    yield "lasso", lambda: kaiki.fit(X, y, lasso=0.1), lambda: Lasso(0.1, precompute=True).fit(X, y)
    ones = sm.add_constant(X)
    yield (
        "robust errors",
        lambda: kaiki.fit(X, y, robust=True).stderr,
        lambda: sm.OLS(y, ones).fit(cov_type="HC3").bse,
    )

    model = kaiki.fit(frame, y)
    peer = fastest(X, y)
    full = sm.OLS(y, ones).fit()
    for name in ("float64", "float32", "column-major", "pandas"):
        other = peer if name != "pandas" else fastest(frame, y)
        yield (
            f"predict, {name}",
            lambda x=forms[name]: model.predict(x),
            lambda x=forms[name], m=other: m.predict(x),
        )
    yield (
        "intervals",
        lambda: model.predict_interval(X),
        lambda: full.get_prediction(ones).conf_int(obs=True),
    )
    yield "score", lambda: model.score(X, y), lambda: peer.score(X, y)
    yield (
        "diagnose",
        lambda: model.diagnose(X, y),
        lambda: sm.OLS(y, ones).fit().get_influence().cooks_distance,
    )


def hard_jobs():
    """The cases where every digit, or the inverse that standard errors need, costs the most."""
    random = np.random.default_rng(0)
    X = random.standard_normal((10_000, 20))
    yield "No noise and no intercept, 10,000 × 20", X, X @ random.standard_normal(20)
    for levels in (200, 700):
        X = OneHotEncoder().fit_transform(random.integers(levels, size=(50_000, 3)))
        yield (
            f"Sparse one-hot with every level, 50,000 × {3 * levels:,}",
            X,
            random.standard_normal(50_000),
        )
    yield (
        "More columns than rows, 200 × 1,000",
        random.standard_normal((200, 1_000)),
        random.standard_normal(200),
    )


if __name__ == "__main__":
    heading("Every path, warm", "scikit-learn", "statsmodels", "pandas")
    shapes = [tuple(map(int, shape.split("x"))) for shape in sys.argv[1:]] or [
        (300, 4),
        (20_000, 7),
        (1_500_000, 13),
    ]
    row("Job", *(f"{rows:,} × {columns}" for rows, columns in shapes), header=True)
    for found in zip(*(jobs(*shape) for shape in shapes), strict=True):
        times = [(warm(ours, 0.2)[0], warm(theirs, 0.2)[0]) for _, ours, theirs in found]
        row(found[-1][0], *(f"{ms(ours)}, {theirs / ours:.1f}x" for ours, theirs in times))
    heading("The hardest paths, warm", "scikit-learn")
    row("Job", "Kaiki", "`LinearRegression`", header=True)
    for name, X, y in hard_jobs():
        row(name, *(ms(warm(partial(fit, X, y))[0]) for fit in (kaiki.fit, LinearRegression().fit)))
