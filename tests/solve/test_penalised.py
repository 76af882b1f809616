from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Ridge

import kaiki

RANDOM = np.random.default_rng(0)
A, B, C, NOISE = RANDOM.standard_normal((4, 80))
A, B, W, G = (
    5 + 2 * A,
    100 * (B + A / 2),
    RANDOM.uniform(0.2, 3, 80),
    np.resize(["u", "v", "w"], 80),
)
TABLE = {
    "a": A,
    "b": B,
    "c": C,
    "g": G,
    "w": W,
    "y": 50 + A + 0.1 * A**2 - B / 50 + (G == "v") + NOISE,
}
V = G == "v"
U = G == "w"


def penalised_columns(formula, a, b):
    """`a` and `b` are centred, or not."""
    return np.column_stack(
        {
            "a + b + c": [a, b, C],
            "poly(a, b, 2)": [a, b, a * a, a * b, b * b],
            "a*g": [a, V, U, a * V, a * U],
            "a^2 + a^3 + c": [A**2, A**3, C],
            "0 + a + g": [A, G == "u", V, U],
            "a + I(2*a) + b": [a, 2 * a, b],
        }[formula]
    ).astype(float)


@pytest.mark.parametrize(
    "formula", ["a + b + c", "poly(a, b, 2)", "a*g", "a^2 + a^3 + c", "0 + a + g", "a + I(2*a) + b"]
)
@pytest.mark.parametrize(("ridge", "lasso"), [(0.3, 0), (0, 0.1), (0.05, 0.02)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("weights", [None, W])
def test_against_scikit_learn(formula, ridge, lasso, standardize, weights):
    w = np.ones(80) if weights is None else weights
    intercept = not formula.startswith("0")
    mean = lambda x: np.average(x, axis=0, weights=w)  # noqa: E731
    X = penalised_columns(formula, *((A - mean(A), B - mean(B)) if standardize else (A, B)))
    scale = np.sqrt(mean((X - mean(X)) ** 2)) if standardize else 1
    peer = Ridge(ridge * w.sum(), fit_intercept=intercept, solver="svd")
    if lasso:
        peer = ElasticNet(
            ridge + lasso,
            l1_ratio=lasso / (ridge + lasso),
            fit_intercept=intercept,
            tol=1e-14,
            max_iter=10**6,
        )
    peer.fit(X / scale, TABLE["y"], sample_weight=w)
    model = kaiki.fit(
        TABLE, f"y ~ {formula}", weights=weights, ridge=ridge, lasso=lasso, standardize=standardize
    )
    np.testing.assert_allclose(model.predict(TABLE), peer.predict(X / scale), rtol=1e-8)
    np.testing.assert_allclose(
        penalised_columns(formula, A, B) @ model.coef[intercept:] + intercept * model.coef[0],
        model.predict(TABLE),
    )
    if formula == "a + b + c":
        np.testing.assert_allclose(model.coef[1:], peer.coef_ / scale, rtol=1e-8)
    residuals = TABLE["y"] - model.predict(TABLE)
    assert model.sigma**2 * model.df_resid == pytest.approx(w @ residuals**2)
    assert np.isnan([*model.stderr, *model.p, model.f_statistic]).all()
    with pytest.raises(kaiki.UsageError, match="penalised"):
        model.predict_interval(TABLE)


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.integers(3, 30),
    st.integers(1, 25),
    st.sampled_from([1, 0.1, 1e-3, 1e-5]),
    st.sampled_from([0, 1, 100]),
)
def test_the_lasso_meets_its_optimality_conditions(seed, rows, columns, lasso, correlation):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns)) + correlation * random.standard_normal((rows, 1))
    y = random.standard_normal(rows)
    X[:, -1] = X[:, 0]
    model = kaiki.fit(X, y, lasso=lasso)
    pull = (y - model.predict(X)) @ (X - X.mean(axis=0)) / X.std(axis=0) / rows
    slopes = model.coef[1:]
    assert np.abs(pull).max() <= lasso + 1e-9
    np.testing.assert_allclose(pull[slopes != 0], lasso * np.sign(slopes[slopes != 0]), atol=1e-9)
    assert model.df_resid == rows - 1 - np.count_nonzero(slopes)


@pytest.mark.parametrize(
    "penalty", [{"ridge": 0.01}, {"lasso": 0.01}, {"ridge": "auto", "lasso": "auto"}]
)
def test_a_penalised_polynomial_does_not_depend_on_where_zero_lies(penalty):
    moved = TABLE | {"a": A + 2000}
    here, there = (
        kaiki.fit(table, "y ~ a*g", degree=6, **penalty).predict(table) for table in (TABLE, moved)
    )
    np.testing.assert_allclose(here, there, rtol=1e-10)


def test_effective_parameters_are_the_trace_of_the_hat_matrix():
    X = np.column_stack([A, B, C])
    values = np.linalg.eigvalsh(np.corrcoef(X.T))
    assert 80 - kaiki.fit(X, TABLE["y"], ridge=0.5).df_resid == pytest.approx(
        1 + (values / (values + 0.5)).sum()
    )


def test_a_constant_column_gets_no_coefficient():
    model = kaiki.fit(TABLE | {"k": np.resize([0.3, 0.1 + 0.2], 80)}, "y ~ a + k", ridge=0.1)
    assert model.aliased == ("k",)
    np.testing.assert_allclose(model.coef[:2], kaiki.fit(TABLE, "y ~ a", ridge=0.1).coef)


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ poly(a, 3) + a*g", "y ~ 0 + a + I(2*a)"])
@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_with_every_solver(formula, standardize):
    fit = partial(kaiki.fit, TABLE, formula, weights="w", ridge=0.2, standardize=standardize)
    exact = fit(solver="exact")
    batch = fit(solver="gd")
    stochastic = fit(solver="sgd")
    np.testing.assert_allclose(batch.coef, exact.coef, rtol=1e-10)
    np.testing.assert_allclose(stochastic.predict(TABLE), exact.predict(TABLE), rtol=5e-3)
    assert stochastic.sigma**2 * exact.df_resid == pytest.approx(
        W @ (TABLE["y"] - stochastic.predict(TABLE)) ** 2
    )


@pytest.mark.parametrize("powers", [1, 2])
def test_textbook_steps_follow_the_penalised_gradient(powers):
    x = C + 1
    y = TABLE["y"]
    X = np.vander(x, powers + 1, increasing=True)
    m = x.mean()
    # The slopes of x - m and (x - m)², as functions of θ, each times its standard deviation.
    slopes = (
        np.array([[0, 1, 2 * m], [0, 0, 1]])[:powers, : powers + 1]
        * np.std([x - m, (x - m) ** 2], axis=1)[:powers, None]
    )
    batch = stochastic = np.zeros(powers + 1)
    for i in np.random.default_rng(0).permutation(80):
        batch = batch - 0.005 * ((X @ batch - y) @ X / 80 + 0.4 * slopes.T @ slopes @ batch)
        stochastic = stochastic - 0.005 * (
            (X[i] @ stochastic - y[i]) * X[i] + 0.4 * slopes.T @ slopes @ stochastic
        )
    for theta, solver in (
        (batch, kaiki.GradientDescent(0.005, steps=80)),
        (stochastic, kaiki.SGD(0.005, epochs=1)),
    ):
        run = kaiki.fit(x, y, degree=powers, ridge=0.4, solver=solver).descent
        np.testing.assert_allclose(run.theta[-1], theta, rtol=1e-11)
        assert run.cost[-1] == pytest.approx(
            np.mean((X @ theta - y) ** 2) / 2 + 0.2 * np.sum((slopes @ theta) ** 2)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lasso": 0.1, "solver": "gd"}, "lasso cannot be combined with the gd solver"),
        ({"lasso": "auto", "solver": kaiki.SGD()}, "lasso cannot be combined with the sgd solver"),
        ({"ridge": 1, "robust": True}, "Robust standard errors cannot"),
        ({"ridge": -1}, "ridge is a number"),
        ({"lasso": "best"}, "lasso is a number"),
        ({"cv": 1}, "folds"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(TABLE, "y ~ a", **options)
