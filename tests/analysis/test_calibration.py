"""Inversion against closed forms, and against a brute-force search of a band from NumPy."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import kaiki

X = np.linspace(1, 10, 12)
NOISE = np.random.default_rng(0).normal(size=12)


def fieller(x, y, readings, level=0.95, replicates=1):
    """The estimate, and the roots of a quadratic whose sign says if the band holds the reading."""
    n = len(x)
    squares = np.sum((x - x.mean()) ** 2)
    slope, intercept = np.polyfit(x, y, 1)
    k = (
        stats.t.isf((1 - level) / 2, n - 2) ** 2
        * np.sum((y - intercept - slope * x) ** 2)
        / (n - 2)
    )
    rise = readings - y.mean()
    a = slope**2 - k / squares
    root = np.sqrt(k * (a * (1 / replicates + 1 / n) + rise**2 / squares))
    return x.mean() + np.array([rise / slope, (slope * rise - root) / a, (slope * rise + root) / a])


@settings(max_examples=25)
@given(
    slope=st.sampled_from([-1e-9, -3, 2, 1e12]),
    offset=st.sampled_from([0, -5.5, 2000, 1e7]),
    noise=st.floats(1e-6, 1.5),
    level=st.sampled_from([0.5, 0.95, 0.99]),
    replicates=st.sampled_from([1, 3, 0.5, np.inf]),
)
def test_a_line_gives_fiellers_interval(slope, offset, noise, level, replicates):
    x = np.arange(12.0)
    y = slope * (x + noise * NOISE)
    model = kaiki.fit(x + offset, y)
    readings = model.predict(np.array([-20, -1, 0, 3, 5.5, 9, 11, 11.01, 40]) + offset)
    found = model.invert(readings, level, replicates=replicates)
    assert list(found.status) == ["below"] * 2 + ["ok"] * 5 + ["above"] * 2
    expected = fieller(x, y, readings, level, replicates) + offset
    np.testing.assert_allclose(found[:3], expected, rtol=1e-15, atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "features", "scale", "y"),
    [
        ("y ~ poly(x, 3)", lambda x: [x**0, x, x**2, x**3], np.positive, 20 + X**2 + 0.3 * NOISE),
        ("log(y) ~ log(x)", lambda x: [x**0, np.log(x)], np.log, X**-1.5 * np.exp(0.1 * NOISE)),
        (
            "I(1/y) ~ I(1/x)",
            lambda x: [x**0, 1 / x],
            np.reciprocal,
            1 / (1 + 3 / X + 0.005 * NOISE),
        ),
        (
            "y ~ 0 + x + sin(x)",
            lambda x: [x, np.sin(x)],
            np.positive,
            2 * X + np.sin(X) + 0.1 * NOISE,
        ),
    ],
)
def test_curves_agree_with_a_search_of_the_band(formula, features, scale, y):
    weights = np.resize([1, 2, 0.5], 12)
    design = np.transpose(features(X)) * weights[:, None] ** 0.5
    coef, (residual,), rank, _ = np.linalg.lstsq(design, scale(y) * weights**0.5)
    inverse = np.linalg.inv(design.T @ design)
    quantile = stats.t.ppf(0.975, 12 - rank)

    def miss(x, reading, width=1):
        row = np.array(features(x))
        reach = quantile * np.sqrt(residual / (12 - rank) * (row @ inverse @ row + 1 / 2))
        return abs(row @ coef - scale(reading)) - reach if width else row @ coef - scale(reading)

    readings = np.quantile(y, [0.02, 0.3, 0.5, 0.7, 0.98])
    model = kaiki.fit({"x": X, "y": y}, formula, weights=weights)
    found = model.invert(readings, replicates=2, weights=1)
    for reading, *answer, status in zip(readings, *found, strict=True):
        x = optimize.brentq(miss, 1, 10, (reading, 0), xtol=1e-14)
        ends = [optimize.brentq(miss, x, far, (reading,), xtol=1e-14) for far in (0.3, 13)]
        assert (answer, status) == (pytest.approx([x, *ends], rel=1e-9), "ok")


def test_none_and_several():
    model = kaiki.fit({"x": X, "y": (X - 4) ** 2}, "y ~ poly(x, 2)")
    found = model.invert([-1e-9, 1e-9, 8.99, 9.01, 16, 36, 36.001, np.inf, None])
    assert " ".join(found.status) == "none several several ok ok ok above none missing"
    expected = [np.nan] * 3 + [4 + 9.01**0.5, 8, 10, 4 + 36.001**0.5] + [np.nan] * 2
    np.testing.assert_allclose(found[:3], [expected] * 3, rtol=1e-12)
    assert model.invert(64).status == ["several"]  # at -4 and at 12
    assert kaiki.fit({"x": X, "y": X}, "log(y) ~ x").invert(-1).status == ["none"]
    assert list(kaiki.fit(X, X * 0 + 3).invert([3, 4]).status) == ["several", "none"]


def test_the_interval_covers_another_branch_that_the_band_allows():
    model = kaiki.fit({"x": X, "y": (X - 4) ** 2 + NOISE}, "y ~ poly(x, 2)")
    reading = model.predict([1])[0] + 0.1
    (x,), (low,), (high,), _ = model.invert(reading)
    assert low < 1 < 6 < x < high
    np.testing.assert_allclose(model.predict_interval([low, high])[0], reading)


@pytest.mark.parametrize(
    ("term", "curve", "x"),
    [
        ("I(1/x)", np.reciprocal, [-3, -1e-7, 1e-9, 0.5]),
        ("I(1/(x - 0.3))", lambda x: 1 / (x - 0.3), [-3, 0.29999, 0.30001, 2]),
        ("I(x + x/abs(x))", lambda x: x + np.sign(x), [-2, -1e-6, 1e-6, 4]),
        (
            "I(x + x*sqrt(x^2 - 1))",
            lambda x: x + x * np.sqrt(x * x - 1),
            [-2, -1.000001, 1.000001, 4],
        ),
    ],
)
def test_a_pole_a_jump_or_a_hole_is_no_crossing(term, curve, x):
    fitted = np.array([-4, -3, -2, 2, 3, 4.0])
    found = kaiki.fit({"x": fitted, "y": curve(fitted)}, f"y ~ {term}").invert(
        [*curve(np.array(x)), 0.01]
    )
    np.testing.assert_allclose(found.x[:-1], x, rtol=1e-9)
    assert found.status[-1] == ("above" if term.startswith("I(1/") else "none")


def test_many_decades_and_many_turns():
    x = np.logspace(-12, 6, 10)
    found = kaiki.fit({"x": x, "y": np.log(x)}, "y ~ log(x)").invert(np.log(x))
    np.testing.assert_allclose(found.x, x, rtol=1e-12)
    x = np.linspace(0, 4095, 1001)
    daily = kaiki.fit({"x": x, "y": x + np.sin(2 * np.pi * x)}, "y ~ x + sin(2*pi*x)")
    with pytest.raises(kaiki.LimitError, match="too often"):
        daily.invert(5)
    assert kaiki.fit({"x": x, "y": x + 5 * np.sin(x)}, "y ~ x + sin(x)").invert(2000).status == [
        "several"
    ]


def test_a_slope_that_may_be_zero_gives_an_unbounded_interval():
    table = {"x": X, "y": 0.05 * X + NOISE - np.polyval(np.polyfit(X, NOISE, 1), X)}
    x, low, high, status = kaiki.fit(table).invert(0.25)
    assert (x, low, high, status) == (pytest.approx(5), -np.inf, np.inf, "unbounded")
    for formula in ("y ~ log(x)", "y ~ sqrt(x)"):  # the domain ends at 0
        assert tuple(kaiki.fit(table, formula).invert(0.25))[1:] == (0, np.inf, "unbounded")
    model = kaiki.fit({"x": X - 1, "y": np.sqrt(X - 1) + 0.1 * NOISE}, "y ~ sqrt(x)")
    _, low, _, status = model.invert(model.predict([1e-4]))
    assert (low, status) == (0, "ok")


@pytest.mark.parametrize(
    "options",
    [{"ridge": 0.1}, {"solver": kaiki.GradientDescent(rate=0.01, steps=30)}, {"degree": 2}],
)
def test_without_standard_errors_there_is_only_the_estimate(options):
    model = kaiki.fit([1, 2, 4], [1, 3, 6], **options)
    x, low, high, status = model.invert(model.predict([3]))
    assert (x, status) == (pytest.approx(3), "no interval")
    assert np.isnan([low, high]).all()


def test_dates_on_either_side():
    days = [dt.date(2024, 1, 1) + dt.timedelta(10 * i) for i in range(12)]
    table = {"day": days, "y": np.arange(12) + 0.2 * NOISE}
    found = kaiki.fit(table).invert([5, None])
    expected = fieller(10.0 * np.arange(12), table["y"], np.array([5]))[:, 0]
    since = (np.array(found[:3]) - np.datetime64("2024-01-01")) / np.timedelta64(1, "D")
    np.testing.assert_allclose(since, np.c_[expected, [np.nan] * 3], rtol=1e-10)
    for reading in (
        {"day": ["2024-02-20"]},
        dt.date(2024, 2, 20),
        {"day": [days[5]], "other": [1]},
    ):
        assert kaiki.fit({"n": range(12), "day": days}).invert(reading).x == pytest.approx([5])


def test_many_readings_keep_their_order():
    x = np.random.default_rng(1).uniform(1, 10, 100_000)
    model = kaiki.fit({"x": X, "y": X**2 + 0.1 * NOISE}, "y", degree=3)
    found = model.invert(model.predict(x))
    np.testing.assert_allclose(found.x, x, rtol=1e-13)
    np.testing.assert_allclose(model.predict_interval(found.low)[1], model.predict(x), rtol=1e-12)
    assert [len(values) for values in model.invert([])] == [0] * 4


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + z", {}, 'reads "x" and "z"'),
        ("y ~ C(z)", {}, "no categories"),
        ("y ~ 1", {}, "no column"),
        ("I(y/x) ~ x", {}, "one other column"),
        ("y ~ x", {"level": 95}, "between 0 and 1"),
        ("y ~ x", {"replicates": 0}, "above 0"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit({"x": X, "z": np.resize([1, 2], 12), "y": NOISE}, formula).invert(1, **options)


@pytest.mark.parametrize(
    ("formula", "readings"), [("y ~ I(1/(x - 5))", [0.5, -0.5, 0.9]), ("y ~ tan(x/3)", [1, -1])]
)
def test_a_pole_is_no_end_of_an_interval(formula, readings):
    x = np.array([1, 2, 3, 4, 6, 7, 8, 9.0])
    y = (np.tan(x / 3) if "tan" in formula else 1 / (x - 5)) + np.array(
        [1, -1, 2, 0, -2, 1, 0, -1]
    ) / 100
    model = kaiki.fit({"x": x, "y": y}, formula)
    grid = np.linspace(1, 9, 80_002)
    (low, high) = model.predict_interval({"x": grid})
    found = model.invert(readings)
    for reading, *ends in zip(readings, found.low, found.high, strict=True):
        np.testing.assert_allclose(
            ends, grid[(low <= reading) & (reading <= high)][[0, -1]], atol=2e-4
        )


def test_a_turning_point_is_reached_once_and_a_series_is_readings():
    x = np.arange(11.0)
    model = kaiki.fit({"x": x, "y": abs(x - 5) + np.cos(9 * x) / 50}, "y ~ abs(x - 5)")
    found = model.invert(pd.Series([*model.predict({"x": [5]}), 2], name="signal"))
    assert (found.x[0], list(found.status)) == (pytest.approx(5), ["ok", "several"])


def test_a_flat_tail_leaves_the_interval_open():
    x = np.arange(11.0)
    model = kaiki.fit(
        {"x": x, "y": np.maximum(x - 5, 0) + np.cos(9 * x) / 9}, "y ~ I((abs(x - 5) + x - 5)/2)"
    )
    found = model.invert(model.coef[0] + 0.01)
    assert (found.low[0], found.status[0]) == (-np.inf, "unbounded")


@pytest.mark.parametrize("sign", [1, -1])
def test_every_standard_gets_an_estimate_from_its_own_reading(sign):
    y = sign * (X + 0.02 * X**2 + 0.1 * np.resize([-1, 1, 1, -1, -1, 1], 12))
    model = kaiki.fit({"x": X, "y": y}, "y ~ poly(x, 2)")
    found = model.invert(y)
    assert list(found.status) == ["below"] + ["ok"] * 10 + ["above"]
    np.testing.assert_allclose(model.predict(found.x), y, rtol=1e-13)
    lower_edge, upper_edge = (model.predict_interval(found.high), model.predict_interval(found.low))
    np.testing.assert_allclose([lower_edge[::sign][0], upper_edge[::sign][1]], [y, y], rtol=1e-11)


def test_outside_the_range_the_curve_is_followed_only_while_it_is_monotone():
    cubic = kaiki.fit({"x": X, "y": X**3 / 3 - 16 * X**2 + 240 * X}, "y ~ poly(x, 3)")
    peak = 12**3 / 3 - 16 * 12**2 + 240 * 12  # it falls from 12 to 20, and then rises for ever
    found = cubic.invert([peak - 1, peak + 1, -300])
    assert list(found.status) == ["above", "none", "below"]
    assert 10 < found.x[0] < 12
    saturating = kaiki.fit({"x": X, "y": 2 - 1 / X}, "y ~ I(1/x)").invert([1.99, 2.01, -98])
    np.testing.assert_allclose(saturating.x, [100, np.nan, 0.01], rtol=1e-9)
    root = kaiki.fit({"x": X, "y": np.sqrt(X)}, "y ~ sqrt(x)").invert([0.1, -0.1])
    assert (root.x[0], *root.status) == (pytest.approx(0.01), "below", "none")


def test_outside_the_range_an_interval_may_be_open_or_absent():
    table = {"x": X, "y": 0.05 * X + NOISE - np.polyval(np.polyfit(X, NOISE, 1), X)}
    assert tuple(kaiki.fit(table).invert(1)) == (pytest.approx(20), -np.inf, np.inf, "above")
    x, low, _, status = kaiki.fit([1, 2], [2, 4]).invert(1)
    assert (x, np.isnan(low), status) == (pytest.approx(0.5), True, "below")


def assay(seed=0):
    """Synthetic standards, whose noise is 5% of the concentration."""
    conc = np.repeat([1.0, 2, 5, 10, 50, 100], 2)
    noise = np.random.default_rng(seed).normal(size=len(conc))
    return {"conc": conc, "area": 0.3 + 2 * conc + 0.1 * conc * noise, "n": np.resize([1, 3], 12)}


def test_weights_that_follow_x_give_the_band_at_each_x(tmp_path):
    table = assay()
    kaiki.fit(table, "area ~ conc", weights="1/conc^2").save(tmp_path / "model.json")
    readings = np.array([1.5, 3, 40, 190, 300])
    found = kaiki.load(tmp_path / "model.json").invert(readings, replicates=2)
    assert list(found.status) == ["below", "ok", "ok", "ok", "above"]

    design = np.column_stack([1 / table["conc"], np.ones(12)])
    (a, b), (residual,), _, _ = np.linalg.lstsq(design, table["area"] / table["conc"])
    (v0, v1), (_, v2) = np.linalg.inv(design.T @ design)
    k = stats.t.ppf(0.975, 10) ** 2 * residual / 10
    for y, low, high in zip(readings, found.low, found.high, strict=True):
        # (y - a - b·x)² = k·(v0 + 2·v1·x + v2·x² + x²/2)
        quadratic = [b * b - k * (v2 + 1 / 2), -2 * (b * (y - a) + k * v1), (y - a) ** 2 - k * v0]
        np.testing.assert_allclose([low, high], np.sort(np.roots(quadratic)), rtol=1e-10)


def test_weights_may_also_follow_the_reading_or_other_columns():
    readings = {"area": np.array([3.0, 40, 300]), "n": np.array([1, 2, 4])}
    model = kaiki.fit(assay(), "area ~ conc", weights="1/area^2")
    want = model.invert(readings["area"], weights=readings["area"] ** -2)
    np.testing.assert_allclose(model.invert(readings["area"])[:3], want[:3])

    model = kaiki.fit(assay(), "area ~ conc", weights="n/conc^2")
    found = model.invert(readings)
    want = model.invert(readings["area"], weights=readings["n"] / found.x**2)
    np.testing.assert_allclose(found[:3], want[:3])
    with pytest.raises(kaiki.UsageError, match='"n"'):
        model.invert(3)


def test_an_estimate_whose_weight_would_be_negative_has_no_interval():
    with pytest.warns(kaiki.KaikiWarning, match="negative"):
        x, low, _, status = kaiki.fit(assay(), "area ~ conc", weights="1/conc").invert(-5)
    assert (x < 0, np.isnan(low), status) == (True, True, "below")


@pytest.mark.parametrize(
    "terms",
    ["x + max(x - 4, 0)", "x + min(x, 6)", "x + I(x > 5)", "x + I((x > 3 and x < 99)*(x - 3))"],
)
def test_kinks_and_steps_are_inverted(terms):
    model = kaiki.fit({"x": X, "y": X**1.5 + 0.1 * NOISE}, f"y ~ {terms}")
    x = np.array([-3, 1.5, 3.7, 7, 9.9, 14])
    readings = model.predict({"x": x})
    found = model.invert(readings)
    np.testing.assert_allclose(found.x, x, rtol=1e-12)
    np.testing.assert_allclose(model.predict_interval({"x": found.high})[0], readings, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("y ~ lag(x)", "lag"),
        ("diff(y) ~ x", "diff"),
        ("max(y, 0) ~ x", "max"),
        ("I(y > 0) ~ x", "y > 0"),
        ("y ~ I(x > 3 and x < 5)", "x > 3 and"),
        ("y ~ day + year(day)", "year"),
        ("y ~ day + month(day)", "month"),
    ],
)
def test_what_is_no_curve_is_refused_by_name(formula, name):
    table = {"x": X, "y": NOISE, "day": np.datetime64("2020-01-01") + 200 * np.arange(12)}
    with pytest.raises(kaiki.UsageError, match=f"Inverting needs .*{name}"):
        kaiki.fit(table, formula).invert(1)


def test_a_model_with_absorbed_effects_is_not_inverted():
    table = {"x": [1, 2, 3, 1, 2, 3], "run": list("aaabbb"), "y": [1, 2.1, 3, 2, 3.2, 4]}
    with pytest.raises(kaiki.UsageError, match="Inverting needs"):
        kaiki.fit(table, "y ~ x | run").invert([2.5])
