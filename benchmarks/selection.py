"""Choosing the degree and the penalties, beside scikit-learn, on synthetic data."""

import numpy as np
from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from timing import heading, ms, row, warm

import kaiki


def race(work, X, y, options, name, peer):
    """Kaiki uses 10 folds. The peers use their defaults: 5, or leave-one-out for `RidgeCV`."""
    theirs, fitted = warm(lambda: peer.fit(X, y))
    ours, model = warm(lambda: kaiki.fit(X, y, **options))
    assert np.std(model.predict(X) - fitted.predict(X)) < 0.02 * y.std()
    row(work, ms(ours), f"{name}: {ms(theirs)}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    random = np.random.default_rng(0)
    heading("Selection, warm", "scikit-learn")
    row("Work", "Kaiki", "Peer", "Lead", header=True)
    x = random.uniform(-2, 2, (200_000, 1))
    y = x[:, 0] ** 3 - x[:, 0] + random.standard_normal(len(x))
    grid = GridSearchCV(
        make_pipeline(PolynomialFeatures(), LinearRegression()),
        {"polynomialfeatures__degree": range(1, 11)},
    )
    race(
        '`degree="auto"`, 200,000 rows',
        x,
        y,
        {"degree": "auto"},
        "`GridSearchCV`, degrees 1 to 10",
        grid,
    )
    X = random.standard_normal((500_000, 50))
    y = X[:, :10] @ random.standard_normal(10) + random.standard_normal(len(X))
    race(
        '`ridge="auto"`, 500,000 × 50',
        X,
        y,
        {"ridge": "auto"},
        "`RidgeCV`, 50 strengths",
        RidgeCV(np.geomspace(1e-3, 1e6, 50)),
    )
    race('`lasso="auto"`, 500,000 × 50', X, y, {"lasso": "auto"}, "`LassoCV`", LassoCV())
