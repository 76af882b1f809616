"""The weights of new observations, in prediction intervals and in calibration."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import kaiki

X = np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 2)
TABLE = {"x": X, "y": 0.01 * X * np.random.default_rng(0).normal(1, 0.04, 16), "w": X**-2}


def band(weights, table=TABLE):
    """The prediction band of a weighted line, by the textbook formula in exact fractions."""
    x, y, w = (np.array([*map(Fraction, values)]) for values in (table["x"], table["y"], weights))
    x_mean = w @ x / w.sum()
    y_mean = w @ y / w.sum()
    squares = w @ (x - x_mean) ** 2
    slope = w @ ((x - x_mean) * y) / squares
    variance = w @ (y - y_mean - slope * (x - x_mean)) ** 2 / (len(x) - 2)

    def ends(at, weight):
        offset = Fraction(at) - x_mean
        spread = variance * (1 / Fraction(weight) + 1 / w.sum() + offset**2 / squares)
        reach = stats.t.ppf(0.975, len(x) - 2) * float(spread) ** 0.5
        return float(y_mean + slope * offset) + np.array([-reach, reach])

    return ends


def crossings(ends, reading, weight_at, bracket):
    """The low and high x at which a rising band's edges pass a reading."""
    return [
        optimize.brentq(lambda x, side=side: ends(x, weight_at(x))[side] - reading, *bracket)
        for side in (1, 0)
    ]


@pytest.fixture
def model():
    return kaiki.fit(TABLE, "y ~ x", weights="w")


def test_every_way_to_give_the_weights_of_new_rows(model):
    ends = band(TABLE["w"])
    want = np.transpose([ends(3, 0.25), ends(800, 0.25)])
    new = {"x": [3, 800]}
    for data, weights in (
        (new | {"w": [0.25, 0.25]}, None),
        (new | {"w": [9, 9]}, 0.25),
        (new | {"w": [9, 9]}, [0.25, 0.25]),
        (new | {"other": [0.25, 0.25]}, "other"),
        (pd.DataFrame(new), pd.Series([0.25, 0.25])),
        (np.array([3, 800]), np.full(2, 0.25)),
    ):
        assert_allclose(model.predict_interval(data, weights=weights), want, rtol=1e-11)


def test_only_intervals_for_new_observations_need_a_weight(model):
    with pytest.raises(kaiki.UsageError, match=r'needs the weight.*"w"'):
        model.predict_interval({"x": [800]})
    with pytest.raises(kaiki.UsageError, match=r'needs the weight.*"w"'):
        model.invert(8.0)
    assert np.isfinite(model.predict_interval({"x": [800]}, "confidence")).all()
    assert kaiki.fit(TABLE, "y ~ x", weights="w", ridge=1e-9).invert(8.0).status == "no interval"


@pytest.mark.parametrize("weights", [0, -1, np.nan, np.inf, [1, 2, 3], "absent"])
def test_weights_that_cannot_be_used_are_refused(model, weights):
    with pytest.raises(kaiki.KaikiError, match="weight"):
        model.predict_interval({"x": [1, 2]}, weights=weights)
    with pytest.raises(kaiki.KaikiError, match="weight"):
        model.invert([1, 2], weights=weights)


def test_an_unweighted_model_takes_no_weights():
    with pytest.raises(kaiki.UsageError, match="without weights"):
        kaiki.fit(TABLE, "y ~ x").invert(1, weights=2)


def test_a_row_with_no_usable_weight_has_no_interval(model):
    weights = [1, np.nan, -1, 0]
    with pytest.warns(kaiki.KaikiWarning, match="2 rows whose weight"):
        _, high = model.predict_interval({"x": [5] * 4, "w": weights})
    assert_array_equal(high[1:], [np.nan, np.nan, np.inf])
    with pytest.warns(kaiki.KaikiWarning, match="2 rows whose weight"):
        found = model.invert([1.0] * 4, weights=weights)
    assert list(found.status) == ["ok", "no interval", "no interval", "unbounded"]
    assert np.isfinite(found.x).all()


def test_a_term_whose_name_is_like_the_weights_is_not_taken_for_them():
    model = kaiki.fit({"W": X, "y": TABLE["y"], "w": TABLE["w"]}, "y ~ W", weights="w")
    with pytest.raises(kaiki.UsageError, match="needs the weight"):
        model.predict_interval({"W": [5]})


def test_each_reading_has_its_own_weight(model):
    ends = band(TABLE["w"])
    readings = np.array([8.0, 0.0105, 0.5, 9.5, 3.0])
    weights = (100 * readings) ** -2
    want = [
        crossings(ends, reading, lambda _, weight=weight: 3 * weight, (-10, 2000))
        for reading, weight in zip(readings, weights, strict=True)
    ]
    for found in (
        model.invert(readings, replicates=3, weights=weights),
        model.invert({"y": readings, "w": weights}, replicates=3),
    ):
        assert_allclose(np.transpose([found.low, found.high]), want, rtol=1e-10)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x", "y ~ poly(x, 3)", "y ~ sqrt(x)", "log(y) ~ log(x)", "y ~ x + I(1/(x - 4.6))"],
)
@pytest.mark.parametrize("weight", [1e-3, 1, 1e6])
def test_one_weight_for_all_is_the_same_as_one_for_each(formula, weight):
    x = np.arange(1.0, 11)
    y = 3 + np.sqrt(x) + np.random.default_rng(0).normal(0, 0.1, 10)
    model = kaiki.fit({"x": x, "y": y}, formula, weights=np.resize([1, 2], 10))
    readings = np.linspace(3.5, 6.5, 300)
    want = model.invert(readings, weights=weight)
    found = model.invert(readings, weights=np.full(300, weight))
    assert_array_equal(found.status, want.status)
    assert_allclose(found[:3], want[:3], rtol=1e-8, atol=1e-12)


def test_weights_that_are_also_the_term():
    table = {"x": np.arange(1.0, 17), "y": np.arange(16) + TABLE["y"] / X * 200}
    model = kaiki.fit(table, "y ~ x", weights="x")
    ends = band(table["x"], table)
    assert_allclose(np.ravel(model.predict_interval({"x": [2]})), ends(2, 2))
    assert_allclose(np.ravel(model.predict_interval({"x": [2]}, weights=[50])), ends(2, 50))
    assert_allclose(np.ravel(model.predict_interval([2], weights=[50])), ends(2, 50))
    assert_allclose(np.ravel(model.invert(9)[1:3]), crossings(ends, 9, lambda x: x, (1, 16)))
    want = crossings(ends, 9, lambda _: 50, (1, 16))
    assert_allclose(np.ravel(model.invert(9, weights=[50])[1:3]), want)


def test_a_reading_that_is_its_own_weight():
    model = kaiki.fit(TABLE, "y ~ x", weights="y")
    assert_allclose(model.invert(8.0)[:3], model.invert(8.0, weights=8)[:3])


def test_groups_take_weights_in_the_same_ways():
    table = TABLE | {"lab": np.arange(16) % 2}
    groups = kaiki.fit_groups(table, "y ~ x", by="lab", weights="w")
    own = {name: values[1::2] for name, values in TABLE.items()}
    want = band(own["w"], own)(800, 4)
    new = {"x": [800], "lab": [1]}
    assert_allclose(np.ravel(groups.predict_interval(new, weights=4)), want)
    assert_allclose(np.ravel(groups.predict_interval(new | {"w": [4]})), want)
    assert_allclose(np.ravel(groups.predict_interval({"x": [800]}, by=[1], weights=[4])), want)
    with pytest.raises(kaiki.UsageError, match="needs the weight"):
        groups.predict_interval(new)


def test_values_never_replace_a_column_that_has_another_use():
    table = TABLE | {"lab": np.arange(16) % 2}
    weighted = kaiki.fit(table, "y ~ x", weights="x")
    circular = kaiki.fit(table, "log(y) ~ I(x*y)")
    groups = kaiki.fit_groups(table, "y ~ x + x:lab", by="lab", weights="x")
    ones = np.ones(16)
    for attempt in (
        lambda: weighted.update(table, weights=ones),
        lambda: weighted.diagnose(table, weights=ones),
        lambda: weighted.plot(table, weights=ones),
        lambda: circular.score(table, ones),
        lambda: groups.update(table, weights=ones),
        lambda: groups.predict(table, by=ones),
    ):
        with pytest.raises(kaiki.UsageError, match="cannot take"):
            attempt()
    assert weighted.update(table, weights="x").n == 32
