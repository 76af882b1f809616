"""With no rate, batch descent is the classroom rule at settings that it prints."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kaiki
from kaiki import GradientDescent


def correlated(correlation, width=4):
    random = np.random.default_rng(0)
    shared = np.sqrt(correlation) * random.standard_normal((200, 1))
    X = shared + np.sqrt(1 - correlation) * random.standard_normal((200, width))
    return (X + 3) * np.geomspace(0.01, 100, width), X.sum(axis=1) + random.standard_normal(200)


def printed_settings(run):
    options = str(run).partition("repeat the run: ")[2].splitlines()[0]
    values = dict(re.findall(r"--(\w+) ([\d.e-]*\d)", options))
    return GradientDescent(
        float(values["rate"]),
        momentum=float(values.get("momentum", 0)),
        steps=int(values["steps"]),
        **{options.split()[0].removeprefix("--"): True},
    )


@pytest.mark.parametrize(("correlation", "needs_momentum"), [(0.2, False), (0.999, True)])
def test_its_steps_are_those_of_a_literal_loop(correlation, needs_momentum):
    X, y = correlated(correlation)
    model = kaiki.fit(X, y, solver="gd")
    run = model.descent
    Z = np.c_[np.ones(200), (X - X.mean(axis=0)) / X.std(axis=0)]
    path = [np.zeros(5)]
    velocity = 0
    for _ in range(run.steps):
        velocity = run.momentum * velocity - run.rate * (Z @ path[-1] - y) @ Z / 200
        path.append(path[-1] + velocity)
    assert_allclose(run.scaled_theta, path, atol=1e-10)
    assert_allclose(model.coef, np.linalg.lstsq(np.c_[np.ones(200), X], y)[0], rtol=1e-9)
    assert (run.momentum > 0) == needs_momentum
    assert run.cost.max() == run.cost[0]
    assert run.rate < run.max_stable_rate


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ x + x^2", "y ~ poly(year, 6) + x", "y ~ year * g", "y ~ 0 + g + year"]
)
@pytest.mark.parametrize("ridge", [0, 0.01])
def test_the_printed_options_repeat_the_run(formula, ridge):
    x, noise = np.random.default_rng(1).standard_normal((2, 90))
    year = np.linspace(1990, 2025, 90)
    table = {"x": x, "year": year, "g": np.resize([*"abc"], 90), "y": np.sin(year) + x + noise}
    model = kaiki.fit(table, formula, ridge=ridge, solver="gd")
    again = kaiki.fit(table, formula, ridge=ridge, solver=printed_settings(model.descent))
    assert_allclose(again.descent.cost, model.descent.cost, rtol=1e-9)
    assert_allclose(again.predict(table), model.predict(table), atol=1e-9)
    assert_allclose(model.coef, kaiki.fit(table, formula, ridge=ridge).coef, rtol=1e-9)
    assert not model.descent.theta[0].any()


def test_columns_and_a_target_far_from_zero_cost_no_digits():
    X, y = correlated(0.9)
    exact, model = (kaiki.fit(X + 1e9, y + 1e9, solver=solver) for solver in ("exact", "gd"))
    assert_allclose(model.coef, exact.coef, rtol=1e-10)


def test_the_highest_degree_arrives():
    x = np.linspace(-1, 1, 200)
    y = np.sin(4 * x) + np.cos(90 * x)
    want = np.polynomial.Legendre.fit(x, y, 25)(x)
    assert_allclose(kaiki.fit(x, y, degree=25, solver="gd").predict(x), want, atol=1e-6)


def test_a_hopeless_valley_is_refused_early_with_the_reason():
    with pytest.raises(kaiki.ConvergenceError, match=r"collinear.*would need about") as caught:
        kaiki.fit(*correlated(1 - 1e-13), solver="gd")
    assert caught.value.descent.steps <= 2_000


def test_a_run_at_a_rate_needs_no_exact_solution():
    x = np.random.default_rng(0).uniform(0, 1, 200)
    X = x[:, None] ** np.arange(1, 61)
    y = np.sin(3 * x)
    design = np.c_[np.ones(200), X]
    theta = np.zeros(61)
    for _ in range(30):
        theta -= 0.1 * (design @ theta - y) @ design / 200
    with pytest.raises(kaiki.PrecisionError):
        kaiki.fit(X, y)
    assert_allclose(kaiki.fit(X, y, solver=GradientDescent(0.1, steps=30)).coef, theta, atol=1e-12)


@pytest.mark.parametrize("solver", ["gd", GradientDescent(0.1, steps=50), kaiki.SGD(0.01), "sgd"])
def test_aliased_terms_keep_what_they_learned(solver, tmp_path):
    X, new = np.random.default_rng(2).standard_normal((2, 20, 35))
    model = kaiki.fit(X, X.sum(axis=1), solver=solver)
    model.save(tmp_path / "m.json")
    theta = model.descent.theta[-1]
    for same in (model, kaiki.load(tmp_path / "m.json")):
        assert_allclose(same.coef, theta)
        assert_allclose(same.predict(new), theta[0] + new @ theta[1:], atol=1e-12)
        assert np.isnan(same.stderr).all()
    assert "many coefficients fit these rows equally well" in str(model)


def test_momentum_is_saved(tmp_path):
    model = kaiki.fit(*correlated(0.99), solver="gd")
    model.save(tmp_path / "m.json")
    assert kaiki.load(tmp_path / "m.json").descent.momentum == model.descent.momentum > 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_a_wide_model_takes_the_same_steps(scale, intercept):
    random = np.random.default_rng(3)
    S = sparse.random_array((150, 4_100), density=0.1, rng=random, format="csr")
    y = 50 + random.standard_normal(150)
    X = S.toarray()
    mean = X.mean(axis=0) if scale and intercept else np.zeros(4_100)
    spread = np.sqrt(np.mean((X - mean) ** 2, axis=0)) if scale else np.ones(4_100)
    Z = (X - mean) / spread
    theta = 0.5 * spread
    if intercept:
        Z = np.c_[np.ones(150), Z]
        theta = np.append(0.5 + 0.5 * mean.sum(), theta)
    velocity = 0
    for _ in range(25):
        velocity = 0.5 * velocity - 0.002 * (Z @ theta - y) @ Z / 150
        theta = theta + velocity
    settings = GradientDescent(0.002, momentum=0.5, steps=25, scale=scale, start=0.5)
    model = kaiki.fit(S, y, intercept=intercept, solver=settings)
    assert_allclose(model.predict(S), Z @ theta, rtol=1e-10)
    assert model.descent.cost[-1] == pytest.approx(np.mean((Z @ theta - y) ** 2) / 2)
    steepest = np.linalg.norm(Z, 2) ** 2 / 150
    assert model.descent.max_stable_rate == pytest.approx(3 / steepest, rel=1e-3)
    with pytest.raises(kaiki.DivergenceError):
        kaiki.fit(S, y, intercept=intercept, solver=GradientDescent(2.1 / steepest, scale=scale))


def test_a_wide_run_arrives_and_can_be_repeated():
    random = np.random.default_rng(4)
    x = random.uniform(1990, 2020, 13_000)
    table = {"g": np.arange(13_000) % 4_100, "x": x, "y": x + random.standard_normal(13_000)}
    model = kaiki.fit(table, "y ~ poly(x, 2) + C(g)", solver="gd")
    again = kaiki.fit(table, "y ~ poly(x, 2) + C(g)", solver=printed_settings(model.descent))
    assert_allclose(again.coef, model.coef, rtol=1e-12)
    exact = kaiki.fit(table, "y ~ poly(x, 2) + C(g)")
    assert_allclose(model.predict(table), exact.predict(table), rtol=0, atol=1e-8)
