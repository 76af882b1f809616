from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import kaiki

TABLE = {
    "a": [1, 2, 3, 4, 5, 6],
    "g": list("uuvvuv"),
    "b": [30, 10, 50, 20, 40, 5],
    "y": [41, 31, 181, 161, 91, 166],
}


@pytest.fixture
def model():
    return kaiki.fit(TABLE, "y ~ b + a + g")  # y = 1 + 10a + b + 100[v]


def test_columns_match_by_name_or_in_the_tables_order(model):
    assert model.predict({"g": ["v"], "extra": ["x"], "b": [7], "A": [2]}) == pytest.approx([128])
    assert model.predict([[2, "v", 7]]) == pytest.approx([128])
    assert model.predict({"a": [], "b": [], "g": []}).shape == (0,)


def test_gaps_and_unseen_levels_keep_their_place(model):
    with pytest.warns(kaiki.KaikiWarning, match='1 row with an unseen level of "g": "w"'):
        got = model.predict(
            {"a": [1, None, 1, 1, 2], "b": [0] * 5, "g": ["u", "u", "w", None, "u"]}
        )
    np.testing.assert_allclose(got, [11, np.nan, np.nan, np.nan, 21])


def test_a_gap_in_a_large_array():
    X = np.random.default_rng(0).standard_normal((200_003, 3))
    model = kaiki.fit(X, X @ [1, 2, 3], intercept=False)
    X[-1, 1] = np.nan
    np.testing.assert_allclose(model.predict(X), X @ [1, 2, 3], atol=1e-14)
    X[5, 2] = np.inf
    with pytest.raises(kaiki.DataError, match='row 6, column "x3"'):
        model.predict(X)


def test_the_range_is_that_of_the_columns_not_their_transforms():
    model = kaiki.fit(TABLE, "y ~ sin(a) + b")
    assert model.outside_range({"a": [1, 6, 7, 3], "b": [5, 50, 20, 4]}).tolist() == [
        False,
        False,
        True,
        True,
    ]


def test_a_value_outside_a_functions_domain_is_located():
    with pytest.raises(kaiki.DataError, match=r'row 2, column "a": log\(a\)'):
        kaiki.fit(TABLE, "y ~ log(a)").predict({"a": [1, -1]})


def test_high_powers_of_dates_predict_well():
    day = 45_000 + np.arange(40.0)
    y = ((day - 45_020) / 20) ** 6
    np.testing.assert_allclose(kaiki.fit(day, y, degree=6).predict(day), y, atol=1e-14)


def test_intervals_follow_the_textbook_formula(points):
    low, high = kaiki.fit(points).predict_interval([10], "confidence", level=0.9)
    half = (
        2.353363434801823 * (0.868 * (1 / 5 + 49 / 10)) ** 0.5
    )  # t(0.95, 3) · sigma · sqrt(1/n + (x - mean)²/Sxx)
    np.testing.assert_allclose([*low, *high], [13.46 - half, 13.46 + half], rtol=1e-12)
    for arguments in (("tolerance", 0.9), ("prediction", 95)):
        with pytest.raises(kaiki.UsageError):
            kaiki.fit(points).predict_interval([10], *arguments)


def test_the_models_missing_marks_are_reused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\nunknown,3\n3,6\n4,8\n")
    kaiki.fit(kaiki.File(tmp_path / "t.csv", na="unknown")).save(tmp_path / "m.json")
    np.testing.assert_allclose(
        kaiki.load(tmp_path / "m.json").predict(tmp_path / "t.csv"), [2, np.nan, 6, 8]
    )


@pytest.mark.parametrize("formula", ["y ~ g*h", "y ~ g:h", "y ~ 0 + g:h"])
def test_a_combination_that_the_fit_never_saw_has_no_prediction(formula):
    model = kaiki.fit(
        {"g": list("aaaabb"), "h": list("uuvvuu"), "y": [101, 102, 105, 106, 110, 111]}, formula
    )
    with pytest.warns(kaiki.KaikiWarning, match='unseen level of "g:h": "b:v"'):
        np.testing.assert_allclose(
            model.predict({"g": ["b", "b"], "h": ["u", "v"]}), [110.5, np.nan]
        )


def test_the_models_decimal_mark_and_date_order_are_reused(tmp_path):
    (tmp_path / "t.csv").write_text(
        "x;day;y\n1.000,5;13/01/2024;1\n2.000,5;13/01/2024;2\n1.000,5;13/02/2024;32\n"
    )
    (tmp_path / "new.csv").write_text("x;day\n3.000;01/02/2024\n")
    kaiki.fit(tmp_path / "t.csv").save(tmp_path / "m.json")
    assert kaiki.load(tmp_path / "m.json").predict(tmp_path / "new.csv") == pytest.approx([21.9995])


def test_a_prediction_interval_is_for_the_rows_own_weight():
    random = np.random.default_rng(0)
    x = random.uniform(1, 100, 4000)
    table = {"x": x, "y": 10 * x + 0.3 * x * random.standard_normal(4000), "w": x**-2}
    model = kaiki.fit(table, "y ~ x", weights="w")
    low, high = bounds = model.predict_interval(table)
    assert np.mean((low < table["y"]) & (table["y"] < high)) == pytest.approx(0.95, abs=0.01)
    np.testing.assert_array_equal(model.predict_interval({"x": x}, weights=x**-2), bounds)
    of_weight_one = model.predict_interval(table | {"w": x**0})
    np.testing.assert_array_equal(model.predict_interval({"x": x}, weights=1), of_weight_one)
    assert '4,000 rows weighted by "w"' in str(model)


def cancelling():
    """A table whose terms are 1e13 times their sum, and its exact fitted values."""
    year = np.arange(1995, 2025)
    level = np.arange(30) % 2
    y = 5 + np.sin(year / 3)
    rows = [
        [1, *(int(t) ** k * (g == own) for k in range(1, 7) for own in (0, 1))]
        for t, g in zip(year, level.tolist(), strict=True)
    ]
    X = np.array(rows, object) * Fraction(1)
    residual = np.array(list(map(Fraction, y)))
    for i, column in enumerate(X.T):  # Gram-Schmidt
        residual = residual - column * (column @ residual / (column @ column))
        X[:, i + 1 :] -= np.outer(column, column @ X[:, i + 1 :] / (column @ column))
    return {"year": year, "g": np.array(["a", "b"])[level], "y": y}, y - residual.astype(float)


def test_predictions_keep_their_digits_where_uncentred_terms_cancel(tmp_path):
    table, exact = cancelling()
    model = kaiki.fit(table, "y ~ poly(year, 6):g")
    model.save(tmp_path / "m.json")
    np.testing.assert_allclose(kaiki.load(tmp_path / "m.json").predict(table), exact, rtol=1e-12)
    np.testing.assert_allclose(np.mean(model.predict_interval(table), axis=0), exact, rtol=1e-12)
    np.testing.assert_allclose(model.diagnose(table).residuals, table["y"] - exact, atol=1e-12)


def test_so_do_those_of_groups_and_of_a_raw_ridge():
    year = np.arange(1995, 2025)
    table = {"year": year, "y": 5 + np.sin(year / 3), "shop": np.arange(30) % 2}
    options = {"ridge": 0.1, "standardize": False}
    model = kaiki.fit(table, "y ~ poly(year, 6)", **options)
    residuals = table["y"] - model.predict(table)
    assert abs(residuals.sum()) < 1e-12  # since the intercept is free
    assert model.sigma**2 * model.df_resid == pytest.approx(residuals @ residuals, rel=1e-10)
    for formula, given in (("y ~ poly(year, 6)", options), ("y ~ poly(year, 5) - year", {})):
        left = table["y"] - kaiki.fit_groups(table, formula, by="shop", **given).predict(table)
        assert abs(np.bincount(table["shop"], left)).max() < 1e-11


def test_a_frame_with_numbered_columns_is_predicted_as_it_was_fitted():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)))
    model = kaiki.fit(frame)
    np.testing.assert_array_equal(model.predict(frame), model.predict(frame.to_numpy()[:, :2]))
