"""A given rate means the classroom rule, step for step."""

import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kaiki
from kaiki import SGD, GradientDescent

RANDOM = np.random.default_rng(0)
A, B, W = RANDOM.uniform(0.5, 2, (3, 23))
G = np.resize(["u", "v", "w"], 23)
TABLE = {"a": A, "b": B, "g": G, "w": W, "y": 1 + A - B**2 + RANDOM.standard_normal(23)}
ONE = np.ones(23)
Y = TABLE["y"]
DESIGNS = {
    "y ~ a": [ONE, A],
    "y ~ 0 + a + a^2": [A, A**2],
    "y ~ g + a + a:g + b^2": [ONE, G == "v", G == "w", A, A * (G == "v"), A * (G == "w"), B**2],
    "y ~ a + I(2*a)": [ONE, A, 2 * A],
}
each_design = pytest.mark.parametrize("formula", DESIGNS)
each_weighting = pytest.mark.parametrize("weights", [None, "w"])
each_scaling = pytest.mark.parametrize("scale", [False, True])


def columns(formula, weights, scale):
    X = np.column_stack(DESIGNS[formula]).astype(float)
    w = W if weights else ONE
    if scale:
        if "0 +" not in formula:
            X[:, 1:] -= np.average(X[:, 1:], axis=0, weights=w)
        X /= np.sqrt(np.average(X**2, axis=0, weights=w))
    return X, w


@each_design
@each_weighting
@each_scaling
@pytest.mark.parametrize(("momentum", "cost"), [(0, "mean"), (0.8, "mean"), (0, "sum")])
def test_batch_steps_equal_a_literal_loop(formula, weights, scale, momentum, cost):
    X, w = columns(formula, weights, scale)
    rate = 0.05 if cost == "mean" else 0.002
    m = w.sum() if cost == "mean" else 1
    theta = [np.zeros(X.shape[1])]
    velocity = 0
    for _ in range(300):
        gradient = sum(w[i] * (theta[-1] @ X[i] - Y[i]) * X[i] for i in range(23)) / m
        velocity = momentum * velocity - rate * gradient
        theta.append(theta[-1] + velocity)
    settings = GradientDescent(rate, steps=300, momentum=momentum, cost=cost, scale=scale)
    model = kaiki.fit(TABLE, formula, weights=weights, solver=settings)
    residuals = np.array(theta) @ X.T - Y
    np.testing.assert_allclose(
        model.descent.scaled_theta if scale else model.descent.theta, theta, atol=1e-12
    )
    np.testing.assert_allclose(model.descent.cost, residuals**2 @ w / (2 * m), rtol=1e-12)
    np.testing.assert_allclose(model.predict(TABLE), X @ theta[-1], atol=1e-12)
    np.testing.assert_allclose(
        np.column_stack(DESIGNS[formula]) @ model.coef, X @ theta[-1], atol=1e-12
    )
    assert model.sigma == pytest.approx(np.sqrt(residuals[-1] ** 2 @ w / model.df_resid), rel=1e-12)


@each_design
@each_weighting
@each_scaling
@pytest.mark.parametrize("options", [{}, {"sampling": "replace"}, {"batch_size": 5, "decay": 0.1}])
@pytest.mark.parametrize("epochs", [6, 1_500], ids=["short", "long enough to be compiled"])
def test_stochastic_steps_equal_a_literal_loop(formula, weights, scale, options, epochs):
    X, w = columns(formula, weights, scale)
    random = np.random.default_rng(7)
    size = options.get("batch_size", 1)
    theta = [np.zeros(X.shape[1])]
    for _ in range(6):
        order = random.integers(23, size=23) if "sampling" in options else random.permutation(23)
        for start in range(0, 23, size):
            gradients = [
                w[i] / w.mean() * (theta[-1] @ X[i] - Y[i]) * X[i]
                for i in order[start : start + size]
            ]
            rate = 0.02 / (1 + options.get("decay", 0) * (len(theta) - 1))
            theta.append(theta[-1] - rate * np.mean(gradients, axis=0))
    costs = (np.array(theta) @ X.T - Y) ** 2 @ w / (2 * w.sum())

    settings = SGD(0.02, epochs=epochs, seed=7, scale=scale, **options)
    run = kaiki.fit(TABLE, formula, weights=weights, solver=settings).descent
    history = run.scaled_theta if scale else run.theta
    assert len(history) == 1 + epochs * len(range(0, 23, size))
    np.testing.assert_allclose(history[: len(theta)], theta, atol=1e-12)
    np.testing.assert_allclose(run.cost[: len(theta)], costs, rtol=1e-11)


@each_scaling
def test_an_array_read_in_place_takes_the_same_steps_as_a_copy(scale):
    wide = np.random.default_rng(1).uniform(0, 2, (500, 6))
    fits = [
        kaiki.fit(X, wide[:, 5], weights=wide[:, 0], solver=SGD(0.01, epochs=2, scale=scale))
        for X in (wide[:, 1:4], wide[:, 1:4].copy("F"))
    ]
    np.testing.assert_allclose(fits[0].descent.theta, fits[1].descent.theta, atol=1e-13)


def test_the_five_points(points):
    model = kaiki.fit(points, solver=GradientDescent(rate=0.1, tol=1e-6))
    run = model.descent
    assert (run.status, run.steps, run.scaled_steps) == ("converged", 314, 1)
    np.testing.assert_allclose(
        run.theta[[1, 30, 314]],
        [[0.702, 2.29], [2.0295845, 1.5377893], [4.2423994, 0.9248751]],
        1e-7,
    )
    np.testing.assert_allclose(
        [run.max_stable_rate, run.best_rate], [6 - 34**0.5, 1 / 6], rtol=1e-13
    )
    assert model.coef.tolist() == run.theta[-1].tolist()
    assert "The optimum is (4.26, 0.92)." in str(run)
    assert np.isfinite(model.stderr).all()


@pytest.mark.parametrize(
    "settings",
    [
        GradientDescent(0.01, steps=3, start=[1, 2]),
        GradientDescent(start=[1, 2]),
        SGD(0.01, start=[1, 2], scale=True),
        SGD(start=[1, 2]),
    ],
)
def test_a_run_begins_at_its_start(settings, points):
    np.testing.assert_allclose(
        kaiki.fit(points, solver=settings).descent.theta[0], [1, 2], rtol=1e-13
    )


def test_an_unfinished_run_describes_where_it_is_and_infers_nothing(points):
    model = kaiki.fit(points, solver=GradientDescent(0.01, steps=5))
    residuals = np.array(points["y"]) - model.predict(points)
    assert model.descent.status == "stopped"
    assert model.r_squared == pytest.approx(1 - residuals @ residuals / (5 * np.var(points["y"])))
    assert np.isnan(
        [*model.stderr, *model.p, model.f_statistic, *model.predict_interval([1])[0]]
    ).all()
    more = int(re.search(r"a further ([\d,]+) steps", str(model.descent))[1].replace(",", ""))
    arrived = [
        kaiki.fit(points, solver=GradientDescent(0.01, steps=5 + more + extra)).stderr[0] > 0
        for extra in (-1, 0)
    ]
    assert arrived == [False, True]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (GradientDescent, {"rate": 0.1691, "tol": 1e3}),
        (GradientDescent, {"rate": 0.2, "steps": 3}),
        (GradientDescent, {"rate": 1e300}),
        (SGD, {"rate": 0.5}),
        (SGD, {"rate": 0.3, "epochs": 2}),
    ],
)
def test_divergence_names_a_rate_that_works_and_keeps_the_path(kind, options, points):
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.fit(points, solver=kind(**options))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.descent.status, error.descent.theta[0].tolist()) == ("diverged", [0, 0])
    assert len(error.descent.cost) == error.descent.steps + 1
    rate = float(re.search(r"Try a rate of ([\d.e-]+)", str(error))[1])
    np.testing.assert_allclose(kaiki.fit(points, solver=kind(rate)).coef, [4.26, 0.92], rtol=0.1)


def test_the_stable_rate_is_sharp_with_momentum(points):
    limit = kaiki.fit(points, solver=GradientDescent(0.1, momentum=0.5)).descent.max_stable_rate
    assert (
        kaiki.fit(points, solver=GradientDescent(0.99 * limit, momentum=0.5)).descent.status
        == "converged"
    )
    with pytest.raises(kaiki.DivergenceError, match="the cost grew"):
        kaiki.fit(points, solver=GradientDescent(1.01 * limit, momentum=0.5))


@pytest.mark.parametrize("kind", [GradientDescent, SGD])
def test_a_very_long_history_is_thinned(kind, points):
    long, short = (
        {"steps": n} if kind is GradientDescent else {"epochs": n // 5} for n in (250_005, 4100)
    )
    run, whole = (
        kaiki.fit(points, solver=kind(1e-5, **length)).descent for length in (long, short)
    )
    assert (run.steps, run.step[-1], len(whole.theta)) == (250_005, 250_005, 4101)
    assert len(run.theta) < 3000
    early = run.step <= 4100
    np.testing.assert_allclose(run.theta[early], whole.theta[run.step[early]], rtol=1e-13)


def test_sgd_stops_when_an_epoch_changes_little(points):
    run = kaiki.fit(points, solver=SGD(0.01, tol=1e-3)).descent
    changes = np.abs(np.diff(run.cost[::5]))
    assert (run.status, run.steps % 5) == ("converged", 0)
    assert changes[-1] < 1e-3 <= changes[:-1].min()


def test_seeds_repeat_and_differ(points):
    ends = [
        kaiki.fit(points, solver=SGD(0.01, epochs=3, seed=seed)).coef.tolist() for seed in (1, 1, 2)
    ]
    assert ends[0] == ends[1] != ends[2]


@pytest.mark.parametrize(
    "solver", [SGD(), SGD(0.002, epochs=2), SGD(0.02, epochs=3, batch_size=7, sampling="replace")]
)
@pytest.mark.parametrize("source", ["file", "stream"])
def test_sorted_rows_beyond_memory_do_not_bend_the_answer(source, solver, tmp_path):
    x = np.linspace(-1, 1, 3_000_000)  # several times the 32 MB that SGD shuffles in memory
    table = pa.table({"x": x, "y": x**2})
    if source == "file":
        data = tmp_path / "t.parquet"
        pq.write_table(table, data, use_dictionary=False)
    else:
        data = table.to_reader(9000)
    np.testing.assert_allclose(kaiki.fit(data, solver=solver).coef, [1 / 3, 0], atol=0.04)


@pytest.mark.parametrize(
    "make",
    [
        lambda: GradientDescent(rate=0),
        lambda: GradientDescent(rate=float("nan")),
        lambda: GradientDescent(steps=2.5),
        lambda: GradientDescent(momentum=1),
        lambda: GradientDescent(cost="total"),
        lambda: GradientDescent(start="one"),
        lambda: SGD(batch_size=0),
        lambda: SGD(decay=None),
        lambda: SGD(start=[1, 2, 3]),
    ],
)
def test_bad_settings(make, points):
    with pytest.raises(kaiki.UsageError):
        kaiki.fit(points, solver=make())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (SGD(0.02, decay=0.1), "the decay has cut the rate"),
        (SGD(0.1), "wanders"),
        (GradientDescent(1e-5, steps=3000), "far below the best"),
        (GradientDescent(0.169, steps=500), "so near the limit"),
    ],
)
def test_a_slow_run_names_its_cause(settings, cause, points):
    assert cause in str(kaiki.fit(points, solver=settings).descent)


def test_a_batch_of_all_rows_is_batch_descent(points):
    assert kaiki.fit(points, solver=SGD(0.1, batch_size=5)).descent.best_rate == pytest.approx(
        1 / 6
    )
    with pytest.raises(kaiki.DivergenceError):
        kaiki.fit(points, solver=SGD(0.17, batch_size=5, epochs=100))


def test_a_wandering_run_below_the_suggested_rate_is_not_told_to_lower_it(houses):
    low, high = (
        kaiki.fit(houses, "price ~ size", solver=SGD(x, epochs=1, scale=True)).descent
        for x in (0.05, 0.1)
    )
    assert low.rate < low.best_rate < high.rate
    assert "The rate must fall" in str(low)
    assert "a lower rate" in str(high)
    assert "lower rate" not in str(low)
    assert "the best" not in str(low) + str(high)


@pytest.mark.parametrize("solver", [GradientDescent(0.1), SGD(0.05)])
@pytest.mark.parametrize(("constant", "slope"), [(5, 0), (1, 2)])
def test_a_run_that_reaches_a_perfect_fit_reads_like_the_exact_one(constant, slope, solver):
    table = {"x": np.arange(1.0, 6), "y": constant + slope * np.arange(1.0, 6)}
    model = kaiki.fit(table, solver=solver)
    exact = kaiki.fit(table)
    for name in ("sigma", "r_squared", "stderr", "f_statistic", "aic"):
        np.testing.assert_array_equal(getattr(model, name), getattr(exact, name))
    assert not re.search("(?i)standard errors|Std. error|F\\(", str(model))


def test_a_runs_shortfall_from_a_perfect_fit_is_not_taken_for_noise():
    x = np.arange(1.0, 6)
    model = kaiki.fit({"x": x, "y": 1 + 2 * x}, solver=GradientDescent(0.1, tol=1e-9))
    assert model.sigma == pytest.approx(
        np.linalg.norm(model.predict({"x": x}) - 1 - 2 * x) / np.sqrt(3)
    )
    assert 0 < model.sigma < 1e-3
    assert np.isnan([*model.t, model.f_statistic]).all()


@pytest.mark.parametrize(("sizes", "shared"), [(1, 0), (1e6, 0), (1, 1e3)])
def test_the_rates_and_costs_of_many_terms(sizes, shared):
    random = np.random.default_rng(1)
    X = (
        random.standard_normal((700, 220)) + shared * random.standard_normal((700, 1))
    ) * np.geomspace(1, sizes, 220)
    y = X[:, 0] + random.standard_normal(700)
    design = np.c_[np.ones(700), X]
    greatest, *_, least = np.linalg.svd(design, compute_uv=False) ** 2 / 700
    run = kaiki.fit(X, y, solver=GradientDescent(0.5 / greatest, steps=3)).descent
    assert run.max_stable_rate == pytest.approx(2 / greatest, rel=1e-12, abs=0)
    assert run.best_rate == pytest.approx(2 / (greatest + least), rel=1e-11, abs=0)
    np.testing.assert_allclose(
        run.cost, np.mean((run.theta @ design.T - y) ** 2, axis=1) / 2, rtol=1e-10
    )
    if sizes > 1 or shared:
        assert f"condition number {greatest / least:.1e}" in str(run)
