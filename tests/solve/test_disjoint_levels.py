"""A model that is mostly one category, against NumPy's QR on its dummy columns."""

import numpy as np
import pytest

import kaiki

LEVELS = 170
ROWS = 1500


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    codes = random.permutation(np.arange(ROWS) % LEVELS)
    effects = random.normal(size=(2, LEVELS))
    x = 5 + effects[0, codes] + random.normal(size=ROWS)
    z = random.normal(size=ROWS)
    return {
        "x": x,
        "z": z,
        "of_level": effects[0, codes],
        "g": np.array([f"level {code:03}" for code in codes]),
        "h": random.choice(["a", "b", "c"], ROWS),
        "w": random.uniform(0.1, 10, ROWS),
        "y": x - z + effects[1, codes] + random.normal(size=ROWS),
    }


def column_of(name, table):
    if name == "Intercept":
        return np.ones(ROWS)
    if name.endswith("]"):
        category, level = name[:-1].split("[")
        return table[category] == level
    return table[name]


@pytest.mark.parametrize("terms", ["x + z + g", "g + x", "g - 1", "x + g + z - 1", "x + g + h"])
def test_coefficients_and_their_covariance(table, terms):
    model = kaiki.fit(table, f"y ~ {terms}", weights="w")
    roots = np.sqrt(table["w"])
    X = np.column_stack([column_of(name, table) * roots for name in model.terms])
    y = table["y"] * roots
    axes, triangle = np.linalg.qr(X)
    inverse = np.linalg.inv(triangle)
    coef = inverse @ (axes.T @ y)
    rss = np.sum((y - X @ coef) ** 2)
    variance = np.sum(inverse**2, axis=1) * rss / (ROWS - len(coef))
    about = 0 if "- 1" in terms else np.average(table["y"], weights=table["w"])

    np.testing.assert_allclose(model.coef, coef, atol=1e-10)
    np.testing.assert_allclose(model.stderr**2, variance, rtol=1e-10)
    assert model.r_squared == pytest.approx(1 - rss / np.sum((y - about * roots) ** 2), rel=1e-11)


def test_a_column_that_the_levels_determine_is_aliased(table):
    assert len(kaiki.fit(table, "y ~ x + of_level + g").aliased) == 1
    assert kaiki.fit(table, "y ~ x + g + of_level").aliased == ("of_level",)
