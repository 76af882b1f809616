"""SGD at a rate takes the textbook's steps, whether or not the optimum stands beside it."""

import numpy as np
import pytest
from scipy import sparse

import kaiki

ROWS = 40
WIDTH = 1200  # too many terms to be solved for so short a run


def textbook(X, y, rate, epochs, *, weights=None, ridge=0.0, batch_size=1):
    design = np.c_[np.ones(len(y)), X]
    shares = np.ones(len(y)) if weights is None else weights / weights.mean()
    theta = np.zeros(design.shape[1])
    random = np.random.default_rng(0)
    for _ in range(epochs):
        order = random.permutation(len(y))
        for start in range(0, len(y), batch_size):
            rows = order[start : start + batch_size]
            gradient = (shares[rows] * (design[rows] @ theta - y[rows])) @ design[rows] / len(rows)
            theta -= rate * (gradient + np.append(0, ridge * theta[1:]))
    return theta


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (ROWS, WIDTH)) * (random.random((ROWS, WIDTH)) < 0.3)
    return X, random.standard_normal(ROWS), random.uniform(0.5, 2, ROWS)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("ridge", "batch_size"), [(0, 1), (0.5, 1), (0.5, 7)])
def test_the_steps(form, ridge, batch_size, table):
    X, y, weights = table
    solver = kaiki.SGD(0.002, epochs=3, batch_size=batch_size)
    model = kaiki.fit(form(X), y, weights=weights, ridge=ridge, solver=solver)
    variance = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, 0, weights)
    theta = textbook(X, y, 0.002, 3, weights=weights, ridge=ridge * variance, batch_size=batch_size)
    np.testing.assert_allclose(model.coef, theta, atol=1e-13)

    residuals = theta[0] + X @ theta[1:] - y
    cost = np.average(residuals**2, weights=weights) + ridge * variance @ theta[1:] ** 2
    assert model.descent.optimum is None
    assert model.descent.cost[-1] == pytest.approx(cost / 2)
    np.testing.assert_allclose(model.predict(X) - y, residuals, atol=1e-12)
    assert not model.outside_range(X).any()
    assert model.outside_range(X + 1).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_scaled_steps(form, table):
    X, y, _ = table
    model = kaiki.fit(form(X), y, solver=kaiki.SGD(0.0005, epochs=2, scale=True))
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    theta = textbook(standard, y, 0.0005, 2)
    np.testing.assert_allclose(model.predict(X), theta[0] + standard @ theta[1:], atol=1e-12)


@pytest.mark.parametrize("scale", [False, True])
def test_gaps_in_an_array(scale, table):
    X, y, _ = table
    solver = kaiki.SGD(0.0005, epochs=2, scale=scale)
    want = kaiki.fit(X[1:], y[1:], solver=solver).coef
    X[0, 700] = np.nan
    model = kaiki.fit(X, y, solver=solver)
    assert model.n == ROWS - 1
    np.testing.assert_allclose(model.coef, want, atol=1e-13)
    X[0, 700] = np.inf
    with pytest.raises(kaiki.DataError, match=r"row 1.*x701.*infinite"):
        kaiki.fit(X, y, solver=solver)


def test_divergence_names_a_rate_that_works(table):
    X, y, _ = table
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.fit(X, y, solver=kaiki.SGD(0.5, epochs=2))
    rate = caught.value.descent.best_rate
    cost = kaiki.fit(X, y, solver=kaiki.SGD(rate, epochs=2)).descent.cost
    assert cost[-1] < cost[0]


def test_terms_that_cannot_be_solved_exactly_can_be_descended():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 200)
    y = np.sin(3 * x) + random.normal(0, 0.1, 200)
    for degree in range(12, 26, 3):
        X = x[:, None] ** np.arange(1, degree + 1)
        model = kaiki.fit(X, y, solver=kaiki.SGD(0.01, epochs=5))
        np.testing.assert_allclose(model.descent.theta[-1], textbook(X, y, 0.01, 5), atol=1e-12)


@pytest.mark.parametrize("solver", ["sgd", kaiki.SGD(0.1)])
def test_a_flat_cost_is_refused(solver):
    with pytest.raises(kaiki.DataError, match="nothing to descend"):
        kaiki.fit({"x": [0, 0, 0], "y": [1, 2, 3]}, "y ~ 0 + x", solver=solver)
