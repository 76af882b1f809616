"""Predictions of a transformed target, in its column's own units."""

import numpy as np
import pytest
from scipy import integrate, stats

import kaiki

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 1, 60)
TABLE = {
    "x": X,
    "area": RANDOM.uniform(1, 1.2, 60),
    "g": ["a", "b", "c"] * 20,
    "y": 0.3 + 0.3 * X + RANDOM.normal(0, 0.02, 60) * ([1, 2, 0.5] * 20),
}
NEW = {name: TABLE[name][:9] for name in ("x", "area", "g")}
AREA = NEW["area"]
# Each target, and its inverse as one would write it by hand.
TARGETS = {
    "y": lambda v: v,
    "log(y)": np.exp,
    "log10(y)": lambda v: 10**v,
    "log2(y)": lambda v: 2**v,
    "log1p(y)": np.expm1,
    "log(y + 1)": lambda v: np.exp(v) - 1,
    "log(2 - y)": lambda v: 2 - np.exp(v),
    "100*log(y/area)": lambda v: np.exp(v / 100) * AREA,
    "sqrt(y)": np.square,
    "y^(1/3)": lambda v: v**3,
    "(y^0.25 - 1)/0.25": lambda v: (v / 4 + 1) ** 4,
    "y/1000": lambda v: v * 1000,
    "I(x - y)": lambda v: X[:9] - v,
    "-log(y)": lambda v: np.exp(-v),
}
WITHOUT_A_MEAN = {
    "1/y": lambda v: 1 / v,
    "5/(y + 2)/3": lambda v: 5 / 3 / v - 2,
    "y^-0.5": lambda v: v**-2.0,
    "(y - 0.45)^3": lambda v: np.cbrt(v) + 0.45,
    "2^y": np.log2,
    "exp(y)": np.log,
    "expm1(y)": np.log1p,
    "asin(sqrt(y))": lambda v: np.sin(v) ** 2,
    "acos(y)": np.cos,
    "atan(y)": np.tan,
    "tanh(y)": np.arctanh,
    "sinh(y - 0.45)": lambda v: np.arcsinh(v) + 0.45,
    "log(-log(y))": lambda v: np.exp(-np.exp(v)),
}


@pytest.mark.parametrize("target", TARGETS | WITHOUT_A_MEAN)
def test_the_median_its_intervals_and_its_score(target):
    undo = (TARGETS | WITHOUT_A_MEAN)[target]
    model = kaiki.fit(TABLE, f"{target} ~ x")
    median = model.predict(NEW, scale="original")
    np.testing.assert_allclose(median, undo(model.predict(NEW)), rtol=1e-12)
    for kind in ("prediction", "confidence"):
        low, high = model.predict_interval(NEW, kind, scale="original")
        ends = np.sort([undo(end) for end in model.predict_interval(NEW, kind)], axis=0)
        np.testing.assert_allclose([low, high], ends, rtol=1e-12)
        assert np.all((low < median) & (median < high))

    y = TABLE["y"][:9]
    score = model.score(NEW | {"y": y}, scale="original")
    assert score.rmse == pytest.approx(np.sqrt(np.mean((y - median) ** 2)))
    assert score.mae == pytest.approx(np.mean(abs(y - median)))
    assert score.r_squared == pytest.approx(1 - np.mean((y - median) ** 2) / y.var())


@pytest.mark.parametrize("target", TARGETS)
def test_the_mean_is_the_integral_over_normal_errors(target):
    model = kaiki.fit(TABLE, f"{target} ~ x")
    fitted = model.predict(NEW)
    z = np.linspace(-10, 10, 201)
    values = [TARGETS[target](fitted + model.sigma * each) * stats.norm.pdf(each) for each in z]
    expected = integrate.trapezoid(values, z, axis=0)
    np.testing.assert_allclose(
        model.predict(NEW, scale="original", mean=True), expected, rtol=1e-11
    )


@pytest.mark.parametrize("target", WITHOUT_A_MEAN)
def test_other_means_are_refused(target):
    with pytest.raises(kaiki.UsageError, match='The mean of "y" cannot be found'):
        kaiki.fit(TABLE, f"{target} ~ x").predict(NEW, scale="original", mean=True)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("y^2", "can give the same y\\^2"),
        ("log(abs(y))", "can give the same abs"),
        ("sin(y)", "can give the same sin"),
        ("max(y, 0.4)", "can give the same max"),
        ("I(y > 0.4)", "can give the same y > 0.4"),
        ("y*0", "can give the same"),
        ("y^area", "can give the same"),
        ("y + log(y)", '"y" more than once'),
    ],
)
def test_a_target_without_an_inverse_is_refused(target, reason):
    with pytest.raises(kaiki.UsageError, match=reason):
        kaiki.fit(TABLE, f"{target} ~ x").predict(NEW, scale="original")


def test_an_interval_stops_where_the_transform_does():
    table = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1.5, 1.6, 4, 3, 30]}
    low, high = kaiki.fit(table, "1/y ~ x").predict_interval({"x": [6]}, scale="original")
    assert 0 < low[0] < 30
    assert high[0] == np.inf

    root = kaiki.fit(table, "sqrt(y) ~ x")
    low, high = root.predict_interval({"x": [1]}, scale="original")
    assert low[0] == 0 < high[0]
    assert root.predict({"x": [-10]}, scale="original")[0] == 0


def test_rows_without_a_value_are_blank():
    model = kaiki.fit(TABLE, "log(y/area) ~ x")
    rows = {"x": [0.5, None, 0.5, 1e9], "area": [1, 1, None, 1]}
    with pytest.warns(kaiki.KaikiWarning, match='1 row where the fit gives no finite value of "y"'):
        assert np.isnan(model.predict(rows, scale="original")).tolist() == [False, True, True, True]
    with pytest.raises(kaiki.DataError, match='"area"'):
        model.predict({"x": [0.5]}, scale="original")


@pytest.mark.parametrize("mean", [False, True])
def test_each_group_has_its_own_sigma(mean):
    groups = kaiki.fit_groups(TABLE, "log(y/area) ~ x", by="g")
    found = groups.predict(NEW, scale="original", mean=mean)
    for i, key in enumerate(NEW["g"]):
        own = groups[key].predict(NEW, scale="original", mean=mean)
        assert found[i] == pytest.approx(own[i], rel=1e-12)
    ends = groups.predict_interval(NEW, scale="original")
    np.testing.assert_allclose(ends, np.exp(groups.predict_interval(NEW)) * AREA)


def test_a_learner_gives_the_median():
    learner = kaiki.Learner("log(y) ~ x").learn(TABLE)
    np.testing.assert_allclose(learner.predict(NEW, scale="original"), np.exp(learner.predict(NEW)))
    for model in (learner, learner.model()):
        with pytest.raises(kaiki.UsageError, match="has no sigma"):
            model.predict(NEW, scale="original", mean=True)
    with pytest.raises(kaiki.UsageError, match="has several columns"):
        kaiki.Learner("log(y/area) ~ x").learn(TABLE).predict(NEW, scale="original")


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (None, {"scale": "log"}, '"fitted" or "original", not'),
        (None, {"mean": True}, 'needs scale="original"'),
        (None, {"scale": "original", "mean": "no"}, "True or False"),
        ("area", {"scale": "original", "mean": True}, "after a weighted fit"),
    ],
)
def test_bad_options_are_refused(weights, options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(TABLE, "log(y) ~ x", weights=weights).predict(NEW, **options)


def test_a_score_keeps_to_the_rows_that_where_chooses():
    score = kaiki.fit(TABLE, "log(y) ~ x", where='g != "a"').score(TABLE, scale="original")
    assert score.n == 40
    assert "Left out 20 of 60 rows" in score.notes[-1]
