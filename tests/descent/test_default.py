"""With no rate, both descents reach the optimum on their own."""

import numpy as np
import pytest

import kaiki


def hard_tables(rows):
    random = np.random.default_rng(rows)
    a, b, noise = random.standard_normal((3, rows))
    year = np.linspace(1990, 2025, rows)
    wild = np.where(np.arange(rows) == rows // 3, 1e4, 1)
    return {
        "unscaled": (
            {"a": 2000 + 700 * a, "b": 1e-6 * b, "y": 3e5 + 1e5 * (a + b + noise)},
            "y ~ a + b",
        ),
        "correlated": ({"a": a, "b": a + 2e-3 * b, "y": a + b + noise}, "y ~ a + b"),
        "perfect": ({"a": a, "b": b, "y": 3 + 2 * a - b}, "y ~ a + b"),
        "nearly perfect": ({"a": a, "y": 2 * a + 1e-8 * noise}, "y ~ a"),
        "heavy tails": ({"a": a / b, "y": a / b + random.standard_cauchy(rows)}, "y ~ a"),
        "one wild row": ({"a": a * wild, "b": b, "y": b + noise * wild[::-1]}, "y ~ a + b"),
        "heavy weights": ({"a": a, "y": a**2 + noise, "w": np.exp(5 * b)}, "y ~ a"),
        "years": (
            {"year": year, "y": np.sin(year / 4) + 0.1 * noise},
            f"y ~ poly(year, {min(rows - 2, 7)})",
        ),
        "categories": (
            {"a": a, "g": np.sort(np.minimum(np.arange(rows), 1 + rows % 2) * 1.0), "y": noise},
            "y ~ C(g) + a",
        ),
        "aliased": ({"a": a, "b": 2 * a, "y": a + noise}, "y ~ 0 + a + b"),
    }


@pytest.mark.parametrize("case", hard_tables(5))
@pytest.mark.parametrize("rows", [5, 300, 300_001])
def test_default_runs_reach_the_optimum(case, rows):
    table, formula = hard_tables(rows)[case]
    weights = table.get("w")
    last = "gd" if case == "correlated" else "sgd"  # SGD cannot tell such terms apart, and says so
    exact, batch, stochastic = (
        kaiki.fit(table, formula, weights=weights, solver=solver)
        for solver in ("exact", "gd", last)
    )
    # Two columns that are the same once standardised take equal shares.
    want = exact.coef[0] * np.array([1 / 2, 1 / 4]) if case == "aliased" else exact.coef
    np.testing.assert_allclose(batch.coef, want, rtol=1e-9, atol=1e-12)
    least, reached = (
        np.average((model.predict(table) - table["y"]) ** 2, weights=weights)
        for model in (exact, stochastic)
    )
    assert reached <= (1e-6 * np.var(table["y"]) if case == "perfect" else 1.001 * least)
    for model in (batch, stochastic):
        assert model.descent.status == "converged"
        assert model.descent.cost[-1] <= model.descent.cost[0]


def test_many_correlated_columns():
    random = np.random.default_rng(0)
    X = (
        random.standard_t(3, (200_000, 40)) + 5 * random.standard_normal((200_000, 1))
    ) * np.geomspace(1e-3, 1e3, 40)
    y = X @ np.geomspace(1e3, 1e-3, 40) + random.standard_normal(200_000)
    exact, batch, stochastic = (kaiki.fit(X, y, solver=solver) for solver in ("exact", "gd", "sgd"))
    np.testing.assert_allclose(batch.coef[1:], exact.coef[1:], rtol=1e-10)
    assert 1 <= (stochastic.sigma / exact.sigma) ** 2 < 1.001
    assert stochastic.sigma == pytest.approx(
        np.linalg.norm(stochastic.predict(X) - y) / np.sqrt(exact.df_resid)
    )


def test_default_runs_descend_rather_than_solve(houses):
    one_step = kaiki.fit(houses, solver=kaiki.GradientDescent(steps=1)).descent
    assert (one_step.status, one_step.steps) == ("stopped", 1)
    assert one_step.cost[0] > one_step.cost[1] > 1.5 * one_step.optimal_cost
    first, second = (kaiki.fit(houses, solver=kaiki.SGD(seed=seed)).coef for seed in (1, 2))
    assert 1e-8 < np.abs(first / second - 1).max() < 0.05


@pytest.mark.parametrize(
    "settings",
    [
        kaiki.GradientDescent(momentum=0.5),
        kaiki.GradientDescent(scale=False),
        kaiki.GradientDescent(tol=1e-9),
        kaiki.SGD(batch_size=1),
        kaiki.SGD(sampling="replace"),
        kaiki.SGD(decay=0.01),
        kaiki.SGD(epochs=200),
    ],
)
def test_other_settings_work_without_a_rate(settings, points):
    np.testing.assert_allclose(kaiki.fit(points, solver=settings).coef, [4.26, 0.92], rtol=0.02)


def test_a_run_that_cannot_arrive_says_why():
    a, b, c, noise = np.random.default_rng(0).standard_normal((4, 12))
    table = {"a": a, "b": a + 1e-13 * b, "c": a + 1e-13 * (b + c), "y": noise}
    with pytest.raises(kaiki.ConvergenceError, match="collinear") as caught:
        kaiki.fit(table, solver="gd")
    assert caught.value.descent.status == "stopped"


@pytest.mark.parametrize("seed", range(3))
def test_sgd_on_many_rows_claims_no_more_than_it_knows(seed):
    x, noise = np.random.default_rng(0).standard_normal((2, 2_000_000))
    solvers = ("exact", kaiki.SGD(1e-4, epochs=1, seed=seed))
    exact, model = (kaiki.fit(x, x + noise, solver=solver) for solver in solvers)
    assert np.max(np.abs(model.coef - exact.coef) / exact.stderr) > 2
    assert model.p[0] > 0.05
    assert ((model.ci_low < exact.coef) & (exact.coef < model.ci_high)).all()
    low, high = model.predict_interval([0, 2], "confidence")
    assert ((low < exact.predict([0, 2])) & (exact.predict([0, 2]) < high)).all()
    assert "standard errors from the optimum" in str(model.descent)


@pytest.mark.parametrize(("name", "kind"), [("gd", kaiki.GradientDescent), ("sgd", kaiki.SGD)])
def test_a_default_runs_best_rate_works_as_a_plain_rate(name, kind, points):
    rate = kaiki.fit(points, solver=name).descent.best_rate
    np.testing.assert_allclose(
        kaiki.fit(points, solver=kind(rate, scale=name == "gd")).coef, [4.26, 0.92], rtol=0.1
    )


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_units_whose_squares_overflow_are_refused(unit, points):
    with pytest.raises(kaiki.PrecisionError, match="units"):
        kaiki.fit(points["x"], np.array(points["y"]) * unit, solver="sgd")
