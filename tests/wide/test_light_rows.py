"""Rare and lightly weighted levels of a wide model are fitted as well as heavy ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kaiki

LEVELS = 4_200


def draw_table(decades, baseline, seed=0):
    """Each level has one weight, within 10^±decades. The first level's is 10^baseline."""
    random = np.random.default_rng(seed)
    g = np.tile(np.arange(LEVELS), 4)
    x = random.normal(size=len(g))
    weights = 10 ** random.uniform(-decades, decades, LEVELS)
    weights[0] = 10.0**baseline
    y = 2 * x + random.normal(size=LEVELS)[g] + random.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": y, "w": weights[g]})


def centre(table, values):
    """Less the weighted mean of each level."""
    means = np.bincount(table.g, table.w * values) / np.bincount(table.g, table.w)
    return values - means[table.g]


def fit_within(table, *columns):
    """The fitted values of the levels and some columns, by the Frisch-Waugh-Lovell theorem."""
    X = np.column_stack([centre(table, column) for column in columns])
    y = centre(table, table.y)
    root = np.sqrt(table.w.to_numpy())
    slopes = np.linalg.lstsq(X * root[:, None], y * root)[0]
    return table.y - y + X @ slopes


def one_hot(codes):
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def assert_fitted(model, data, want):
    np.testing.assert_allclose(model.predict(data), want, rtol=0, atol=1e-7)


WEIGHTS = pytest.mark.parametrize(
    ("decades", "baseline"),
    [(6, -6), (9, -9), (9, 0), (0, -14), (0, 14)],
)


@WEIGHTS
@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ 0 + C(g) + x"])
def test_levels(formula, decades, baseline):
    table = draw_table(decades, baseline)
    model = kaiki.fit(table, formula, weights="w")
    assert_fitted(model, table, fit_within(table, table.x))


def test_batch_descent_fits_light_levels_or_says_that_it_cannot():
    table = draw_table(9, -9)
    model = kaiki.fit(table, "y ~ 0 + C(g) + x", weights="w", solver="gd")
    assert_fitted(model, table, fit_within(table, table.x))
    with pytest.raises(kaiki.ConvergenceError, match="very small weights"):
        kaiki.fit(table, "y ~ x + C(g)", weights="w", solver="gd")


@WEIGHTS
@pytest.mark.parametrize("first", [0, 1])
def test_a_matrix_of_indicators(first, decades, baseline):
    table = draw_table(decades, baseline)
    X = sparse.hstack([one_hot(table.g)[:, first:], table[["x"]].to_numpy()])
    assert_fitted(kaiki.fit(X, table.y, weights=table.w), X, fit_within(table, table.x))


@WEIGHTS
def test_a_slope_for_each_level(decades, baseline):
    table = draw_table(decades, baseline)
    x = centre(table, table.x)
    y = centre(table, table.y)
    slopes = np.bincount(table.g, x * y) / np.bincount(table.g, x * x)
    model = kaiki.fit(table, "y ~ x * C(g)", weights="w")
    assert_fitted(model, table, table.y - y + slopes[table.g] * x)


@pytest.mark.parametrize("decades", [3, 7])
def test_two_categories(decades):
    table = draw_table(decades, -decades)
    table["h"] = np.random.default_rng(1).integers(6, size=len(table))
    want = fit_within(table, table.x, *(1.0 * (table.h == level) for level in range(1, 6)))
    assert_fitted(kaiki.fit(table, "y ~ x + C(g) + C(h)", weights="w"), table, want)


@pytest.mark.parametrize("formula", ["y ~ C(a):C(b)", "y ~ C(a) * C(b)"])
def test_an_interaction_gives_each_cell_its_mean(formula):
    table = draw_table(3, -3)
    table["a"], table["b"] = divmod(table.g, 60)
    table["w"] = 10.0 ** np.where(table.a == 0, -12, 0)
    model = kaiki.fit(table, formula, weights="w")
    assert_fitted(model, table, table.y - centre(table, table.y))


@pytest.mark.parametrize("as_matrix", [False, True])
def test_terms_that_are_aliased_to_within_rounding(as_matrix):
    table = draw_table(6, -6)
    table["tenth"] = 0.1 * table.x
    if as_matrix:
        data = sparse.hstack([one_hot(table.g)[:, 1:], table[["x", "tenth"]].to_numpy()])
        model = kaiki.fit(data, table.y, weights=table.w)
    else:
        data = table
        model = kaiki.fit(table, "y ~ x + tenth + C(g)", weights="w")
    assert_fitted(model, data, fit_within(table, table.x))
    assert np.abs(model.coef).max() < 1_000


@pytest.mark.parametrize("ridge", [1e-12, 1e-6, 0.1])
def test_a_ridge(ridge):
    """Each level is shrunk towards the intercept, which is their mean weighted by that pull."""
    table = draw_table(6, -6)
    weights = np.bincount(table.g, table.w)
    means = np.bincount(table.g, table.w * table.y) / weights
    kept = weights / (weights + ridge * weights.sum())
    intercept = np.average(means, weights=kept)
    X = one_hot(table.g)
    model = kaiki.fit(X, table.y, weights=table.w, ridge=ridge, standardize=False)
    assert_fitted(model, X, (intercept + kept * (means - intercept))[table.g])


def test_a_baseline_of_one_row_among_many():
    random = np.random.default_rng(0)
    g = np.append(0, random.zipf(1.2, 400_000) % LEVELS + 1)
    table = pd.DataFrame({"g": g, "w": 1.0, "x": random.normal(size=len(g))})
    table["y"] = table.x + np.sin(g) + random.normal(size=len(g))
    X = sparse.hstack([one_hot(g)[:, 1:], table[["x"]].to_numpy()])
    assert_fitted(kaiki.fit(X, table.y), X, fit_within(table, table.x))


def test_files(tmp_path):
    table = draw_table(6, -6)
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    table[:9_000].to_parquet(paths[0], index=False)
    table[9_000:].to_parquet(paths[1], index=False)
    assert_fitted(kaiki.fit(paths, "y ~ x + C(g)", weights="w"), table, fit_within(table, table.x))
