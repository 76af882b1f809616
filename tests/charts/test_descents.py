"""Pictures of descents must not hide or contradict what happened."""

import pickle
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pictured import TABLE, charts, columns, survivor

import kaiki
from kaiki import GradientDescent

FOUR_HOUSES = {"size": [2104, 1416, 1534, 852], "price": [460, 232, 315, 178]}


def paths(chart):
    return [layer.columns for layer in chart.layers if "step" in layer.columns]


def position(chart, path):
    """Where the path is at the chart's step, as shares of the two axes."""
    row = np.flatnonzero(path["step"] <= chart.step)[-1]
    return shares(chart, path["x"][row], path["y"][row])


def shares(chart, x, y):
    return np.array([(x - chart.x.low) / chart.x.span, (y - chart.y.low) / chart.y.span])


def marked(chart, label):
    """The points that have the shape of this entry of the key."""
    (key,) = {key for key in chart.key if key.label == label}
    layers = [layer for layer in chart.layers if layer.mark.get("shape") == key.shape]
    return np.array([[layer.columns["x"][0], layer.columns["y"][0]] for layer in layers])


def test_unscaled_houses_are_told_the_cause_and_keep_a_readable_chart():
    figure = survivor(FOUR_HOUSES, "price", solver=GradientDescent(0.1)).plot(FOUR_HOUSES)
    assert "not scaled" in figure.heading
    assert "--scale" in figure.heading
    start, overshoot = (row[0] for row in figure.rows)
    assert start.y.high < 600
    assert overshoot.y.high > columns(overshoot, "line")[-1]["y"].max() > 1e7
    assert "look flat" in overshoot.caption


@pytest.mark.parametrize("excess", [1.0001, 1.01, 1.5])
def test_an_overshoot_past_the_limit_is_in_view(points, excess):
    X = np.c_[np.ones(5), points["x"]]
    limit = 2 / np.linalg.eigvalsh(X.T @ X / 5).max()
    figure = survivor(points, "y", solver=GradientDescent(limit * excess, steps=999)).plot(points)
    sides = []
    for line, contours, _ in figure.rows:
        best, reached = (layer["y"] for layer in columns(line, "line"))
        assert line.y.low < reached.min() <= reached.max() < line.y.high
        assert np.ptp(points["y"]) > 0.05 * line.y.span
        assert np.abs(position(contours, paths(contours)[0]) - 0.5).max() < 0.5
        sides.append(np.sign(reached[-1] - best[-1]))
    assert sorted(sides) == [-1, 1]


@pytest.mark.parametrize("rate", [5e-7, [4e-7, 5e-7]])
def test_a_bad_run_does_not_seem_to_sit_on_the_optimum(rate):
    solver = GradientDescent(rate, start=[300, 500], steps=5)
    run = kaiki.fit(FOUR_HOUSES, solver=solver).descent
    assert run.cost[-1] > 10 * run.optimal_cost
    contours = charts(run.plot())["The cost's contours"]
    optimum = shares(contours, *marked(contours, "Minimum")[0])
    for path in paths(contours):
        assert np.hypot(*position(contours, path) - optimum) > 0.05


def test_a_late_step_of_a_diverged_run_is_in_view(points):
    run = survivor(points, "y", solver=GradientDescent(0.2)).descent
    contours = run.plot(steps=[30]).rows[0][0]
    assert np.abs(shares(contours, *run.theta[30]) - 0.5).max() < 0.5


def test_every_rate_is_on_one_cost_chart(points):
    rates = [0.01, 0.1, 0.3]
    model = kaiki.fit(points, solver=GradientDescent(rates, steps=50))
    cost = charts(model.plot(points))["The cost by step"]
    assert [key.label for key in cost.key][:3] == ["Rate 0.01", "Rate 0.1", "Rate 0.3: diverged"]
    for rate, path in zip(rates, paths(cost), strict=True):
        alone = survivor(points, "y", solver=GradientDescent(rate, steps=50)).descent
        assert_allclose(path["y"], alone.cost)
    assert cost.y.high < 100 * model.descent.cost[0]
    ((step, height),) = marked(cost, "Rate 0.3: diverged")
    assert 0 < step < 3
    assert model.descent.cost[0] < height < cost.y.high


def test_rates_that_all_diverge_are_drawn(points):
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.fit(points, solver=GradientDescent([0.5, 0.3]))
    assert len(paths(caught.value.descent.plot(points).rows[0][-1])) == 2


def test_the_surface_is_a_parallel_projection_of_the_cost(points):
    run = kaiki.fit(points, solver=GradientDescent(0.15, steps=12)).descent
    (path,) = paths(charts(run.plot(kind="surface"))["The cost as a surface"])
    residuals = run.theta @ [np.ones(5), points["x"]] - points["y"]
    space = np.c_[np.ones(13), run.theta, (residuals**2).mean(axis=1) / 2]
    screen = np.c_[path["x"], path["y"]]
    projection = np.linalg.lstsq(space, screen)[0]
    assert_allclose(space @ projection, screen, atol=1e-9)
    sideways, upwards = projection[-1]
    assert abs(sideways) < 1e-9 < upwards


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z + g", "y ~ 0 + x", "y ~ x + twice"])
def test_an_exact_fit_has_a_surface_around_its_optimum(formula):
    model = kaiki.fit(TABLE, formula)
    flat = model.plot(TABLE, kind="surface").rows[0][-1]
    ((x, y),) = marked(flat, "Minimum")
    assert np.isclose(x, model.coef).any()
    assert np.abs(shares(flat, x, y) - 0.5).max() < 0.5


def test_minimize_marks_its_minima_and_a_diverged_start():
    run = kaiki.minimize("x^4 - 3*x^2 + x", [-1.5, 2, 3.2], 0.07)
    assert "a local minimum, and the lowest found" in run.diagnosis[0]
    assert "a local minimum, but not the lowest" in run.diagnosis[1]
    assert run.diagnosis[2].startswith("From 3.2 it diverged. Try a rate of")
    curve = run.plot().rows[0][0]
    lowest, _, local = np.sort(np.roots([4, 0, -6, 1]))
    assert_allclose(marked(curve, "Lowest minimum found")[:, 0], lowest)
    assert_allclose(marked(curve, "Local minimum")[:, 0], local)
    assert_allclose(marked(curve, "From 3.2: diverged")[:, 0], 3.2)


@pytest.mark.parametrize(
    ("function", "start", "steps"), [("x^4 - x^2", 0, None), ("x^3", 0, None), ("x^2", 5, 2)]
)
def test_a_peak_a_ledge_or_a_slope_is_not_called_a_minimum(function, start, steps):
    run = kaiki.minimize(function, start, 0.01, steps)
    assert "local minimum" not in str(run)
    assert [key.label for key in run.plot().rows[0][0].key] == [f"From {start}"]


def test_a_run_of_a_python_function_can_be_pickled():
    run = kaiki.minimize(lambda x: (x - 1) ** 2, [0, 3], 0.1)
    assert len(run.plot().rows[0]) == 2
    assert list(charts(pickle.loads(pickle.dumps(run)).plot())) == ["The value by step"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["descent", "surface", "learning"])
def test_long_names_are_written_whole(kind):
    names = ["最寄り駅からの徒歩の所要時間（分）の平均値", "annual_household_income_before_tax"]
    table = dict(zip(names, [TABLE["x"], TABLE["y"]], strict=True))
    svg = kaiki.fit(table, solver="gd").plot(table, kind=kind)._repr_svg_()
    text = "".join(ElementTree.fromstring(svg).itertext())
    assert "…" not in text
    assert names[0] in text
