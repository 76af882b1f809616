"""Tests on a robust fit use its HC3 covariance. The answers come from the sandwich formula."""

import numpy as np
import pytest
from scipy import stats

import kaiki


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    a, b, noise = random.standard_normal((3, 60))
    g = np.arange(60) % 3
    return {"a": a + 50, "b": b, "g": g, "w": np.exp(b), "y": 5 + a + g + noise * (1 + a * a)}


def wald(X, y, weights, restrictions):
    X = X * np.sqrt(weights)[:, None]
    y = y * np.sqrt(weights)
    inverse = np.linalg.pinv(X)
    scaled = inverse * (y - X @ inverse @ y) / (1 - np.diag(X @ inverse))
    distance = restrictions @ inverse @ y
    covariance = restrictions @ scaled @ scaled.T @ restrictions.T
    f = distance @ np.linalg.solve(covariance, distance) / len(distance)
    return f, stats.f.sf(f, len(distance), len(y) - X.shape[1])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_the_f_statistic_is_a_wald_test(table, weights, intercept, solver, tmp_path):
    options = {"weights": weights, "intercept": intercept, "solver": solver}
    # A descent that keeps an aliased term infers nothing.
    formula = "y ~ a*b + C(g) + I(2*b)" if solver == "exact" else "y ~ a*b + C(g)"
    kaiki.fit(table, formula, robust=True, **options).save(tmp_path / "m.json")
    model = kaiki.load(tmp_path / "m.json")
    (a, b, g) = map(table.get, "abg")
    X = np.column_stack([np.ones(60), a, b, a * b, g == 1, g == 2])
    want = wald(X, table["y"], table.get(weights, np.ones(60)), np.eye(6)[intercept:])
    np.testing.assert_allclose([model.f_statistic, model.f_p], want, rtol=1e-8)
    assert "HC3 F(" in str(model)


@pytest.mark.parametrize(
    ("smaller", "restrictions"),
    [
        ("a", np.eye(5)[2:]),
        ("a + b + g", [[0, 0, 0, 2, -1]]),
        ("0 + I(a + b) + g", [[1, 0, 0, 0, 0], [0, 1, -1, 0, 0], [0, 0, 0, 2, -1]]),
    ],
)
def test_compare_uses_the_larger_models_covariance(table, smaller, restrictions):
    large = kaiki.fit(table, "y ~ a + b + C(g) + I(2*a)", robust=True, weights="w")
    found = kaiki.compare(kaiki.fit(table, f"y ~ {smaller}", weights="w"), large)
    X = np.column_stack([np.ones(60), table["a"], table["b"], table["g"] == 1, table["g"] == 2])
    want = wald(X, table["y"], table["w"], np.array(restrictions))
    np.testing.assert_allclose([found.f_statistic, found.p], want, rtol=1e-8)
    assert str(found).startswith("Robust (HC3) F(")


def test_compare_refuses_a_robust_model_within_a_classical_one(table):
    with pytest.raises(kaiki.UsageError, match="robust=True"):
        kaiki.compare(kaiki.fit(table, "y ~ a", robust=True), kaiki.fit(table, "y ~ a + b"))


def test_a_level_of_one_row_leaves_no_robust_f(table):
    table["g"][0] = 7
    assert np.isnan(kaiki.fit(table, "y ~ a + C(g)", robust=True).f_statistic)


@pytest.mark.parametrize("name", ["robust", "intercept", "standardize"])
@pytest.mark.parametrize("value", ["no", "False", None, 2, [False], np.zeros(2)])
def test_a_flag_is_true_or_false(name, value, points):
    with pytest.raises(kaiki.UsageError, match=f"{name} is True or False"):
        kaiki.fit(points, **{name: value})
