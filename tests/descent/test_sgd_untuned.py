"""With no rate, SGD reaches the least cost by itself, or says that it did not."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import kaiki


def correlated(random, rows, width, correlation):
    lags = np.abs(np.subtract.outer(range(width), range(width)))
    return random.normal(size=(rows, width)) @ np.linalg.cholesky(correlation**lags).T


def ordinary_tables(rows):
    """For each kind: X, y and the weights."""
    random = np.random.default_rng(rows)
    a, b, noise = random.standard_normal((3, rows))
    alike = correlated(random, rows, 3, 0.999)
    skewed = np.exp(2 * np.c_[a, a + b])
    mistyped = 2000 + a
    mistyped[rows // 2] = 1e7
    return {
        "unscaled": (np.c_[2000 + 700 * a, 1e-6 * b], 3e9 + 1e5 * (a + b + noise), None),
        "correlated": (alike + 50, alike @ [30, -60, 31] + noise, None),
        "sorted": (np.sort(a)[:, None], np.sort(a) ** 2, None),
        "heavy tails": (skewed, np.sqrt(skewed).sum(axis=1) + noise / b, None),
        "one wild row": (np.c_[mistyped, b], b + noise, None),
        "weighted": (np.c_[a, b], a**2 + noise, np.exp(6 * b)),
    }


def least_cost(X, y, weights=None):
    root = np.sqrt(np.ones(len(y)) if weights is None else weights / weights.mean())
    centred = X - np.average(X, axis=0, weights=weights)
    design = np.c_[np.ones(len(y)), centred / np.maximum(centred.std(axis=0), 1e-300)]
    target = (y - y.mean()) * root
    coef = np.linalg.lstsq(design * root[:, None], target)[0]
    return np.mean((design @ coef * root - target) ** 2)


def cost(model, data, y, weights=None):
    return np.average((model.predict(data) - y) ** 2, weights=weights)


@pytest.mark.parametrize("kind", ordinary_tables(5))
@pytest.mark.parametrize("rows", [5, 400, 100_000])
def test_ordinary_tables(kind, rows):
    X, y, weights = ordinary_tables(rows)[kind]
    model = kaiki.fit(X, y, weights=weights, solver="sgd")
    assert cost(model, X, y, weights) <= 1.001 * least_cost(X, y, weights)
    assert model.descent.status == "converged"
    assert not model.descent.theta[0].any()
    np.testing.assert_allclose(model.coef, model.descent.theta[-1], rtol=1e-12)


@pytest.mark.parametrize("degree", [3, 10, 15])
def test_powers_of_years(degree):
    year = np.linspace(1990, 2025, 500)
    y = np.sin(year / 2) + 0.1 * np.random.default_rng(0).standard_normal(500)
    best = np.polynomial.Chebyshev.fit(year, y, degree)(year)
    model = kaiki.fit(year, y, degree=degree, solver="sgd")
    assert cost(model, year, y) <= 1.001 * np.mean((best - y) ** 2)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x", "y ~ x*g", "y ~ x + g*h"])
@pytest.mark.parametrize("ridge", [0, 0.01])
def test_categories_with_a_rare_and_distant_baseline(formula, ridge):
    random = np.random.default_rng(1)
    g = np.append([0] * 6, random.integers(1, 30, 3000))
    x = 50 + random.standard_normal(len(g))
    table = {
        "x": x,
        "g": np.char.add("g", g.astype(str)),
        "h": ["u", "v"] * (len(g) // 2),
        "y": x + 40 * (g == 0) + np.sin(g) + random.standard_normal(len(g)),
    }
    run = kaiki.fit(table, formula, ridge=ridge, solver="sgd").descent
    assert run.status == "converged"
    assert run.cost[-1] <= 1.001 * run.optimal_cost


def test_a_run_that_cannot_arrive_says_so_and_why():
    a, b, noise = np.random.default_rng(0).standard_normal((3, 300))
    with pytest.warns(kaiki.KaikiWarning, match="not within 0.1%.*collinear") as caught:
        model = kaiki.fit(np.c_[a, a + 1e-7 * b], b + noise, solver="sgd")
    assert caught[0].filename == __file__
    assert model.descent.status == "stopped"
    assert "collinear" in str(model.descent)
    assert np.isnan(model.stderr).all()


def test_the_steps_do_not_depend_on_the_optimum_being_known():
    """Robust errors make Kaiki solve a model that it would otherwise only descend."""
    random = np.random.default_rng(2)
    X = random.standard_normal((1500, 900))
    y = X.sum(axis=1) + random.standard_normal(1500)
    alone = kaiki.fit(X, y, solver=kaiki.SGD(epochs=4))
    beside = kaiki.fit(X, y, solver=kaiki.SGD(epochs=4), robust=True)
    assert alone.descent.optimum is None
    assert beside.descent.optimum is not None
    np.testing.assert_allclose(alone.coef, beside.coef, atol=1e-10)


def test_a_model_with_no_yardstick_claims_only_what_it_measured(tmp_path):
    random = np.random.default_rng(3)
    X = sparse.random_array((20_000, 1500), density=0.004, rng=random, format="csr")
    y = X @ random.standard_normal(1500) + random.standard_normal(20_000)
    model = kaiki.fit(X, y, solver="sgd")
    reached = cost(model, X, y)
    assert reached <= 1.001 * cost(kaiki.fit(X, y), X, y)
    assert model.descent.optimal_cost is None
    assert model.descent.cost[[0, -1]] == pytest.approx([np.mean(y**2) / 2, reached / 2])
    assert model.r_squared == pytest.approx(1 - reached / y.var())
    assert np.isnan([*model.stderr, model.sigma]).all()
    model.save(tmp_path / "m.json")
    np.testing.assert_array_equal(kaiki.load(tmp_path / "m.json").predict(X), model.predict(X))


def test_epochs_are_a_limit():
    X, y, _ = ordinary_tables(400)["correlated"]
    for epochs in (0, 1, 3):
        run = kaiki.fit(X, y, solver=kaiki.SGD(epochs=epochs)).descent
        assert (run.status, run.steps) == ("stopped", 400 * epochs)


@pytest.mark.slow
def test_a_sorted_stream_beyond_memory_with_one_wild_row():
    random = np.random.default_rng(4)
    rows = 700_000
    x = np.linspace(1990, 2020, rows)
    z = 100 + random.standard_normal(rows)
    z[1234] = 1e6
    g = np.arange(rows) * 3 // rows
    y = (x - 2000) ** 2 + g + random.standard_normal(rows)
    weights = np.exp(3 * random.standard_normal(rows))
    table = pa.table({"x": x, "z": z, "g": g, "y": y, "w": weights})
    model = kaiki.fit(
        table.to_reader(50_000), "y ~ poly(x, 2) + z + C(g)", weights="w", solver="sgd"
    )
    X = np.c_[x, (x - 2005) ** 2, z, g == 1, g == 2]
    assert cost(model, table, y, weights) <= 1.001 * least_cost(X, y, weights)
