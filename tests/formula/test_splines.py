"""Natural cubic splines, against R's `ns` and against exact fractions."""

import datetime as dt
import json
from fractions import Fraction

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import kaiki

RANDOM = np.random.default_rng(0)
X = RANDOM.lognormal(size=200)
TABLE = {
    "x": X,
    "z": RANDOM.normal(size=200),
    "g": ["a", "b"] * 100,
    "y": np.log(X) + RANDOM.normal(0, 0.1, 200),
}
NEW = {"x": [-1, 0.3, 1, 2.5, 40], "z": [0, 1, 2, 1, 0], "g": list("ababa")}


def cardinal_basis(x, knots):
    """SciPy's natural splines that are 1 at one knot and 0 at the others, continued straight."""
    curves = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    return curves(inside) + (np.asarray(x) - inside)[:, None] * curves(inside, 1)


def by_hand(knots, x=X, y=TABLE["y"], new=NEW["x"]):
    coef, *_ = np.linalg.lstsq(cardinal_basis(x, knots), y)
    return cardinal_basis(new, knots) @ coef


def knots_of(model):
    (knots,) = model.knots.values()
    return knots


@pytest.mark.parametrize(
    ("arguments", "knots"),
    [
        ("1", [X.min(), X.max()]),
        ("2", np.quantile(X, [0, 0.5, 1])),
        ("5", np.quantile(X, np.linspace(0, 1, 6))),
        ("knots=[2, 0.5]", [X.min(), 0.5, 2, X.max()]),
        ("knots=[1], ends=[0.5, 3]", [0.5, 1, 3]),
        ("2, ends=[0.5, 3]", [0.5, np.median(X[(X >= 0.5) & (X <= 3)]), 3]),
    ],
)
def test_the_curve_is_the_natural_spline_on_its_knots(arguments, knots, tmp_path):
    model = kaiki.fit(TABLE, f"y ~ spline(x, {arguments})")
    np.testing.assert_allclose(knots_of(model), knots, rtol=1e-14)
    np.testing.assert_allclose(model.predict(NEW), by_hand(knots), rtol=1e-10)
    assert list(model.terms) == ["Intercept", *(f"spline(x)[{i}]" for i in range(1, len(knots)))]
    model.save(tmp_path / "m.json")
    loaded = kaiki.load(tmp_path / "m.json")
    assert (str(loaded), loaded.knots) == (str(model), model.knots)
    np.testing.assert_array_equal(loaded.predict(NEW), model.predict(NEW))


def test_as_in_r_a_row_without_y_counts_for_the_knots():
    """The numbers are from lm(y ~ ns(x, 3), weights = w)."""
    table = {
        "x": [1, 2, 4, 5, 7, 8, 11, 15, None, 30],
        "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, None],
        "w": [0, 1, 1, 2, 1, 1, 3, 1, 1, 1],
    }
    model = kaiki.fit(table, "y ~ spline(x, 3)", weights="w")
    np.testing.assert_allclose(knots_of(model), [1, 14 / 3, 9, 30])
    expected = [-2.469225513105, 3.77791253975, 9.200319521575]
    np.testing.assert_allclose(model.predict({"x": [0, 6, 20]}), expected, rtol=1e-10)


def test_an_infinite_x_in_a_dropped_row_does_not_count():
    table = {"x": [0, 1, 2, 4, 8, 16], "y": [None, 3, 1, 4, 1, 5]}
    np.testing.assert_allclose(knots_of(kaiki.fit(table, "y ~ spline(log2(x), 2)")), [0, 2, 4])


def test_rows_that_where_leaves_out_do_not_count():
    model = kaiki.fit(TABLE, "y ~ spline(log(x), 2)", where="z > 0")
    np.testing.assert_allclose(knots_of(model), np.quantile(np.log(X[TABLE["z"] > 0]), [0, 0.5, 1]))


def test_the_coefficients_are_slopes_and_the_knots_are_printed():
    line = kaiki.fit({"x": range(9), "y": [3 + 2 * x for x in range(9)]}, "y ~ spline(x, 4)")
    np.testing.assert_allclose(line.coef, [3, 2, 2, 2, 2])
    assert str(line).startswith("y ~ spline(x, 4)\n")
    assert "The knots of spline(x) are 0, 2, 4, 6 and 8." in str(line)


@pytest.mark.parametrize("order", ["shuffled", "sorted", "periodic", "tied"])
def test_quantiles_of_many_rows_are_exact(order):
    """These rows are more than are kept at once, and enough for the compiled kernel."""
    x = np.random.default_rng(1).normal(size=600_000)
    x = {"sorted": np.sort(x), "periodic": x + np.arange(len(x)) % 4 * 9, "tied": x.round(1)}.get(
        order, x
    )
    model = kaiki.fit({"x": x, "y": np.sin(x)}, "y ~ spline(x, 3)")
    np.testing.assert_allclose(knots_of(model), np.quantile(x, [0, 1 / 3, 2 / 3, 1]), rtol=1e-13)
    residuals = np.sin(x) - model.predict({"x": x})
    assert abs(residuals @ cardinal_basis(x, knots_of(model))).max() < 1e-6


def test_streams_files_and_dask_give_the_same_fit(tmp_path):
    import dask.dataframe as dd
    import pandas as pd

    frame = pd.DataFrame(TABLE)
    frame.to_parquet(tmp_path / "t.parquet")
    stream = (frame[start : start + 30] for start in range(0, 200, 30))
    whole = kaiki.fit(frame, "y ~ spline(x, 4) + g")
    for data in (stream, tmp_path / "t.parquet", dd.from_pandas(frame, npartitions=3)):
        model = kaiki.fit(data, "y ~ spline(x, 4) + g")
        assert model.knots == whole.knots
        np.testing.assert_allclose(model.coef, whole.coef, rtol=1e-10)


def test_no_digits_are_lost_far_from_zero_or_with_many_knots():
    """y is a natural spline on these knots, worked out in fractions. So the fit must be perfect."""
    x = [10**9 + Fraction(i, 1024) for i in range(211)]
    knots = x[::10]

    def curve(value):
        cubes = [max(value - knot, 0) ** 3 for knot in knots]
        bends = [a - 2 * b + c for a, b, c in zip(cubes, cubes[1:], cubes[2:], strict=False)]
        return float(sum((-1) ** i * (1 + i % 3) * bend for i, bend in enumerate(bends)) * 10**6)

    model = kaiki.fit({"x": np.array(x, float), "y": list(map(curve, x))}, "y ~ spline(x, 21)")
    between = [value + Fraction(1, 4096) for value in x]
    expected = np.array(list(map(curve, between)))
    found = model.predict({"x": np.array(between, float)})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14 * abs(expected).max())


def test_knots_may_be_dates():
    days = [dt.date(2024, 1, 1) + dt.timedelta(i) for i in range(200)]
    model = kaiki.fit({"d": days, "y": TABLE["y"]}, 'y ~ spline(d, knots=["2024-03-01"])')
    assert "The knots of spline(d) are 2024-01-01, 2024-03-01 and 2024-07-18." in str(model)
    expected = by_hand([0, 60, 199], np.arange(200), new=np.arange(200))
    np.testing.assert_allclose(model.predict({"d": days}), expected, rtol=1e-9)


def test_knots_that_fall_together_count_once():
    x = np.where(X < 1.2, 0, X)
    model = kaiki.fit({"x": x, "y": TABLE["y"]}, "y ~ spline(x, 4)")
    assert "spline(x, 4) has only 2 terms" in model.notes[0]
    knots = np.quantile(x, [0, 0.75, 1])
    np.testing.assert_allclose(model.predict(NEW), by_hand(knots, x), rtol=1e-10)


def test_each_level_and_each_group_may_have_its_curve():
    crossed = kaiki.fit(TABLE, "y ~ spline(x, 3)*g")
    groups = kaiki.fit_groups(TABLE, "y ~ spline(x, 3)", by="g")
    curves = [by_hand(knots_of(crossed), X[i::2], TABLE["y"][i::2]) for i in (0, 1)]
    expected = [curves[row % 2][row] for row in range(5)]
    for model in (crossed, groups):
        np.testing.assert_allclose(model.predict(NEW), expected, rtol=1e-9)


def test_a_ridge_flattens_the_curve_whichever_way_x_runs():
    mirrored = kaiki.fit(TABLE | {"x": -X}, "y ~ spline(x, 5)", ridge=0.3)
    model = kaiki.fit(TABLE, "y ~ spline(x, 5)", ridge=0.3)
    np.testing.assert_allclose(model.coef[1:], -mirrored.coef[:0:-1], rtol=1e-9)
    flat = kaiki.fit(TABLE, "y ~ spline(x, 5)", ridge=1e9)
    np.testing.assert_allclose(flat.predict(NEW), TABLE["y"].mean(), atol=1e-6)


def test_a_descent_reaches_the_same_curve_and_a_degree_leaves_it_alone():
    exact = kaiki.fit(TABLE, "y ~ spline(x, 4)")
    descent = kaiki.fit(TABLE, "y ~ spline(x, 4)", solver="gd")
    np.testing.assert_allclose(descent.coef, exact.coef, rtol=1e-6)
    assert kaiki.fit(TABLE, "y ~ spline(x, 4)", degree="auto").terms == exact.terms
    assert kaiki.fit(TABLE, "y ~ spline(x, 4) + z", degree=2).terms == (*exact.terms, "z", "z^2")


def test_cross_validation_is_that_of_the_same_columns_built_by_hand():
    model = kaiki.fit(TABLE, "y ~ spline(x, 4)", cv=5)
    columns = kaiki.fit(cardinal_basis(X, knots_of(model))[:, 1:], TABLE["y"], cv=5)
    assert model.validation.held_out_mse == pytest.approx(columns.validation.held_out_mse, rel=1e-9)


def test_two_splines_of_one_column_have_different_names():
    terms = kaiki.fit(TABLE, "y ~ spline(x, 2) + spline(x, 1):z").terms
    assert terms[1:] == ("spline(x, 2)[1]", "spline(x, 2)[2]", "spline(x, 1)[1]:z")


def test_the_knots_stay_on_update_and_must_agree_to_merge():
    first, second = ({name: cells[i::2] for name, cells in TABLE.items()} for i in (0, 1))
    model = kaiki.fit(first, "y ~ spline(x, 3)")
    expected = by_hand(knots_of(model))
    np.testing.assert_allclose(model.update(second).predict(NEW), expected, rtol=1e-10)
    with pytest.raises(kaiki.UsageError, match='different knots for "x"') as refusal:
        kaiki.merge([model, kaiki.fit(second, "y ~ spline(x, 3)")])
    advised = str(refusal.value).partition("Fit each with ")[2].partition(", or fit")[0]
    merged = kaiki.merge([model, kaiki.fit(second, f"y ~ {advised}")])
    np.testing.assert_allclose(merged.predict(NEW), expected, rtol=1e-10)


def test_a_learner_needs_all_the_knots():
    with pytest.raises(kaiki.UsageError, match=r"cannot place the knots of spline\(x, 4\)"):
        kaiki.Learner("y ~ spline(x, 4)").learn(TABLE)
    learner = kaiki.Learner("y ~ spline(x, knots=[0.5, 1, 2], ends=[0, 9])")
    for _ in range(10):
        learner.learn(TABLE)
    assert learner.model().score(TABLE).r_squared > 0.9


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("spline(x)", "give a whole number of terms, or the knots"),
        ("spline(x, 2.5)", "give a whole number"),
        ("spline(x, 3, knots=[1])", "give a whole number"),
        ("spline(x, knots=1)", "takes a list"),
        ('spline(x, knots=["soon"])', "no number, and no date"),
        ("spline(x, 3, ends=[1])", "two different values"),
        ("spline(4, 4)", "name a column first"),
        ("spline(x, 101)", "at most 100 terms"),
        ("spline(x, knots=[900])", "the knot 900 is outside the range"),
        ("spline(0*x, 3)", "is always 0"),
        ("spline(x, 3, ends=[-2, -1])", "has no value between the ends"),
        ("spline(x, 3):spline(x, 3)", "multiplied by itself"),
        ("log(spline(x, 3))", "only stand among"),
        ("spline(g, 3)", "not a number"),
    ],
)
def test_bad_splines_are_refused(terms, message):
    with pytest.raises(kaiki.KaikiError, match=message):
        kaiki.fit(TABLE, f"y ~ {terms}")


@pytest.mark.parametrize(("old", "new"), [("term=2", "term=3"), ("[1]", "[10]"), (", term=2", "")])
def test_damaged_knots_are_refused(old, new, tmp_path):
    path = tmp_path / "m.json"
    kaiki.fit(TABLE, "y ~ spline(x, knots=[1], ends=[0, 9])").save(path)
    saved = json.loads(path.read_text())
    saved["design"]["variables"] = [text.replace(old, new) for text in saved["design"]["variables"]]
    path.write_text(json.dumps(saved))
    with pytest.raises(kaiki.KaikiError, match="damaged"):
        kaiki.load(path)


def test_a_date_knot_outside_the_range_is_reported_in_dates():
    table = {"d": np.arange("2024-01-01", "2024-01-11", dtype="M8[D]"), "y": np.arange(10) % 3}
    with pytest.raises(kaiki.DataError, match=r"2025-01-01 is .* from 2024-01-01 to 2024-01-10"):
        kaiki.fit(table, 'y ~ spline(d, knots=["2025-01-01"])')
