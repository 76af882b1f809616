"""What the page and the charts say is true of the model."""

import numpy as np
import pytest
from pictured import charts

import kaiki
from kaiki.charts import plot_minimization
from kaiki.report import report_minimization

X = np.linspace(0, 10, 90)
TABLE = {"x": X, "g": np.repeat(["a", "b", "c"], 30), "y": 10 + X + np.sin(7 * X)}


@pytest.fixture
def page(tmp_path):
    def text(table, *formula, **options):
        kaiki.fit(table, *formula, **options).report(table, tmp_path / "r.html")
        return (tmp_path / "r.html").read_text("utf-8")

    return text


def test_levels_without_an_intercept_show_their_own_means():
    chart = charts(kaiki.fit(TABLE, "y ~ 0 + g").plot(TABLE))["The effect of each term"]
    np.testing.assert_allclose(
        chart.layers[-1].columns["x"], TABLE["y"].reshape(3, 30).mean(axis=1)
    )
    assert "baseline" not in chart.caption


def test_tied_predictions_make_no_pattern():
    model = kaiki.fit(TABLE, "y ~ g")
    against_predictions, *_ = charts(model.plot(TABLE, kind="residuals")).values()
    average = against_predictions.layers[-1]
    np.testing.assert_allclose(average.columns["y"], 0, atol=1e-12)


def test_unfinished_runs_say_so(page):
    slow = kaiki.GradientDescent(rate=1e-4, steps=3)
    assert "not yet the best" in page(TABLE, "y ~ x", ridge=0.01, solver=slow)
    assert "not yet the best" not in page(TABLE, "y ~ x", ridge=0.01, solver="gd")
    assert "passes exactly" not in page({"x": [1, 2], "y": [5, 9]}, solver=slow)


def test_a_curve_is_described_turn_by_turn(page):
    whole = page({"x": X, "y": (X - 2) * (X - 5) * (X - 8)}, degree=3)
    said = whole.partition("follows a curve")[2].partition("<")[0]
    directions = [word for word in said.split() if word in ("rises", "falls")]
    assert directions == ["rises", "falls", "rises"]


def test_a_python_function_and_a_saddle(tmp_path):
    function = lambda x: (x - 1) ** 2  # noqa: E731
    curve, _ = charts(plot_minimization(function, kaiki.minimize(function, 2, 0.1))).values()
    assert "From 2" in [key.label for key in curve.key]
    report_minimization("x^2 - y^2", kaiki.minimize("x^2 - y^2", [1, 0], 0.1), tmp_path / "r.html")
    assert 'class="lead warning"' in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("sign", "direction", "fall", "rise"), [(1, "fall", 2.17, 1.17), (-1, "rise", 1.17, 2.17)]
)
def test_an_interval_across_zero_names_the_direction_of_each_end(sign, direction, fall, rise, page):
    # By hand: the slope is -0.5, its standard error is sqrt(8.3 / 30), and t(3) is 3.182.
    said = page({"x": [1, 2, 3, 4, 5], "y": sign * np.array([4, 5, 1, 4, 2])})
    assert f"a {direction} of 0.5" in said
    assert f"from a fall of {fall} to a rise of {rise}" in said


@pytest.mark.parametrize(
    "options",
    [{"degree": 2}, {"degree": "auto"}],
)
def test_no_curve_is_drawn_for_a_column_that_cannot_change_alone(options, page):
    table = {"c": X, "f": 1.8 * X + 32, "y": X**2 + np.sin(7 * X)}
    said = page(table, "y", **options)
    assert "do not determine how y changes with c alone" in said
    assert "y against c" not in said
    assert "Too simple" not in said


def test_a_descent_claims_no_effect_for_terms_that_repeat_others(page):
    said = page({"c": X, "f": 1.8 * X + 32, "y": X**2 + np.sin(7 * X)}, "y", degree=2, solver="gd")
    assert "do not determine their separate effects" in said
    assert "not yet the best" not in said
    assert "is not at the least-squares optimum" not in said


def test_a_curve_through_two_values_is_left_out(page):
    said = page({"x": X // 6, "y": TABLE["y"]}, degree=2)
    assert "The curve is left out" in said
    assert "follows a curve" not in said
