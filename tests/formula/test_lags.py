"""Lags and differences, against columns that are shifted by hand. All the data is synthetic."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiki

FIRST_DAY = np.datetime64("2020-01-01")


def panel(rows=120, firms=4, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(1, 3, rows)
    x[random.integers(0, rows, 3)] = np.nan
    return {
        "day": FIRST_DAY + np.arange(rows) // 2,
        "firm": np.char.add("f", random.integers(0, firms, rows).astype(str)),
        "x": x,
        "y": random.standard_normal(rows),
    }


def shift(values, rows=1, units=None):
    earlier = np.full(len(values), np.nan)
    order = np.arange(len(values)) if units is None else np.argsort(units, kind="stable")
    later, before = order[rows:], order[:-rows]
    same = slice(None) if units is None else units[later] == units[before]
    earlier[later[same]] = values[before[same]]
    return earlier


def solve(y, *columns, keep=True, weights=1.0):
    """The coefficients, and how many rows are complete."""
    table = np.column_stack([np.ones(len(y)), *columns, y]) * np.sqrt(weights * np.ones((1, 1))).T
    table = table[np.isfinite(table).all(axis=1) & keep]
    return np.linalg.lstsq(table[:, :-1], table[:, -1])[0], len(table)


def assert_fits(model, want):
    coef, rows = want
    assert model.n == rows
    np.testing.assert_allclose(model.coef, coef, rtol=1e-8, atol=1e-12)


def take(table, rows):
    return {name: column[rows] for name, column in table.items()}


TABLE = panel()
X, Y, FIRM = TABLE["x"], TABLE["y"], TABLE["firm"]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ x + lag(x) + lag(y, 12)", [Y, X, shift(X), shift(Y, 12)]),
        ("diff(y, 3) ~ diff(log(x))", [Y - shift(Y, 3), np.log(X / shift(X))]),
        ("y ~ lag(x*y, 2, by=firm)", [Y, shift(X * Y, 2, FIRM)]),
        ("y ~ lag(diff(x, by=firm), 2)", [Y, shift(X - shift(X, 1, FIRM), 2)]),
        ("I(y/lag(x)) ~ poly(lag(y), 2)", [Y / shift(X), shift(Y), shift(Y) ** 2]),
        ('y ~ lag(firm == "f1")', [Y, shift(1.0 * (FIRM == "f1"))]),
        ("y ~ diff(day)", [Y, np.append(np.nan, np.diff(TABLE["day"]).astype(float))]),
    ],
)
def test_lags_are_the_earlier_rows(formula, columns):
    assert_fits(kaiki.fit(TABLE, formula), solve(*columns))


def test_lags_are_taken_before_where_and_weights_leave_rows_out():
    model = kaiki.fit(TABLE, "y ~ lag(y)", where="x > 1.5 and diff(x) < 1", weights="1/lag(x)^2")
    keep = (X > 1.5) & (X - shift(X) < 1)
    assert_fits(model, solve(Y, shift(Y), keep=keep, weights=shift(X) ** -2))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    cuts=st.sets(st.integers(1, 119), max_size=8),
    rows=st.integers(1, 15),
    as_files=st.booleans(),
)
def test_batches_and_files_do_not_change_a_lag(tmp_path_factory, cuts, rows, as_files):
    whole = pa.table({name: pa.array(column, from_pandas=True) for name, column in TABLE.items()})
    bounds = [0, *sorted(cuts), len(whole)]
    parts = [whole[start:stop] for start, stop in pairwise(bounds)]
    folder = tmp_path_factory.mktemp("parts")
    paths = [folder / f"{number}.csv" for number in range(len(parts))]
    for part, path in zip(parts, paths, strict=True):
        pyarrow.csv.write_csv(part, path)

    model = kaiki.fit(
        paths if as_files else iter(parts), f"y ~ lag(x, {rows}) + diff(y, {rows}, by=firm)"
    )
    columns = [shift(X, rows), Y - shift(Y, rows, FIRM)]
    assert_fits(model, solve(Y, *columns))
    want = model.coef[0] + model.coef[1:] @ columns
    np.testing.assert_allclose(model.predict(paths if as_files else iter(parts)), want, atol=1e-12)


@pytest.mark.slow
def test_a_long_table_of_many_units_is_shifted_in_pieces():
    random = np.random.default_rng(1)
    firm = random.integers(0, 5_000, 150_000)
    y = random.standard_normal(len(firm))
    model = kaiki.fit({"firm": firm, "y": y}, "y ~ lag(y, 2, by=firm) + lag(y, 7)")
    assert_fits(model, solve(y, shift(y, 2, firm), shift(y, 7)))


def test_a_long_column_in_memory_is_shifted_where_it_lies():
    x, y = np.random.default_rng(2).standard_normal((2, 140_000))
    model = kaiki.fit({"x": x, "y": y}, "y ~ lag(y) + diff(x, 12) + lag(x, 5000)")
    assert_fits(model, solve(y, shift(y), x - shift(x, 12), shift(x, 5000)))


def test_a_row_with_no_unit_has_no_lag_and_is_no_earlier_row():
    table = {"firm": ["a", None, "a", None, "a", "a"], "y": [1, 50, 2, 60, 4, 7]}
    model = kaiki.fit(table, "y ~ lag(y, by=firm)")
    assert_fits(model, solve(np.array([2, 4, 7]), [1, 2, 4]))


def test_an_undefined_lag_is_an_error_only_where_it_is_used():
    table = {"x": np.array([-1, 2, 3, 5, 4, 7, 0]), "y": Y[:7]}
    with pytest.raises(kaiki.DataError, match=r"lag\(log\(x\)\)"):
        kaiki.fit(table, "y ~ lag(log(x))")
    model = kaiki.fit(table, "y ~ lag(log(x))", where="lag(x) > 0")
    assert_fits(model, solve(Y[2:7], np.log(table["x"][1:6])))


def test_rows_out_of_order_are_refused_with_their_line(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("day,y\n2020-01-01,1\n2020-01-03,2\n,4\n2020-01-02,3\n2020-01-05,9\n")
    message = 'line 5, column "day": 2020-01-02 comes after 2020-01-03, but lag.*Sort the rows'
    with pytest.raises(kaiki.DataError, match=message):
        kaiki.fit(path, "y ~ lag(y)")
    model = kaiki.fit(TABLE, "diff(y) ~ lag(x)")
    newest_first = take(TABLE, slice(None, None, -1))
    for use in (model.predict, model.score, model.update, model.diagnose):
        with pytest.raises(kaiki.DataError, match="oldest first"):
            use(newest_first)
    with pytest.raises(kaiki.DataError, match="oldest first"):  # across the seam of two batches
        kaiki.fit(iter([take(TABLE, slice(60, None)), take(TABLE, slice(60))]), "y ~ lag(y)")


def test_order_is_judged_within_each_unit():
    by_firm = take(TABLE, np.argsort(FIRM, kind="stable"))
    assert_fits(kaiki.fit(by_firm, "y ~ lag(y, by=firm)"), solve(Y, shift(Y, 1, FIRM)))
    with pytest.raises(kaiki.DataError, match="by=firm"):
        kaiki.fit(by_firm, "y ~ lag(y)")
    with pytest.raises(kaiki.DataError, match='for firm "f3"'):
        kaiki.fit(take(by_firm, slice(None, None, -1)), "y ~ lag(y, by=firm)")


def test_stored_times_are_compared_as_moments():
    hours = pd.date_range("2020-10-25", periods=120, freq="20min", tz="Europe/Paris")
    assert_fits(kaiki.fit({"t": hours, "y": Y}, "y ~ lag(y)"), solve(Y, shift(Y)))  # clocks go back
    days = np.array(["NaT", "2020-01-05", "NaT", "2020-01-04", "2020-01-06"], "M8[D]")
    with pytest.raises(kaiki.DataError, match="2020-01-04 comes after 2020-01-05"):
        kaiki.fit({"day": days, "y": Y[:5]}, "y ~ lag(y)")


def test_dates_in_a_pandas_index_are_checked_too():
    frame = pd.DataFrame(TABLE).set_index("day")
    panel_frame = frame.set_index("firm", drop=False, append=True).swaplevel()
    for indexed in (frame, frame.tz_localize("UTC"), frame.to_period("M"), panel_frame):
        assert_fits(kaiki.fit(indexed, "y ~ lag(y)"), solve(Y, shift(Y)))
        with pytest.raises(kaiki.DataError, match='Sort the rows by "day"'):
            kaiki.fit(indexed[::-1], "y ~ lag(y)")


def test_one_rising_date_is_enough_but_a_constant_one_is_not():
    shuffled = np.random.default_rng(0).permutation(TABLE["day"])
    assert_fits(kaiki.fit({"born": shuffled} | TABLE, "y ~ lag(y)"), solve(Y, shift(Y)))
    with pytest.raises(kaiki.DataError, match='column "day"'):
        kaiki.fit(TABLE | {"day": shuffled, "printed": np.full(120, FIRST_DAY)}, "y ~ lag(y)")


def test_a_saved_model_forecasts_from_the_table_that_it_is_given(tmp_path):
    kaiki.fit(TABLE, "y ~ lag(y, 2) + lag(y, by=firm)").save(tmp_path / "model.json")
    model = kaiki.load(tmp_path / "model.json")
    found = model.predict({"firm": ["a", "b", "b"], "y": [3, 5, None]})
    np.testing.assert_allclose(found, [np.nan, np.nan, model.coef @ [1, 3, 5]])
    assert model.score(TABLE).rmse == pytest.approx(
        np.nanmean((model.predict(TABLE) - Y) ** 2) ** 0.5
    )


def test_an_update_and_a_merge_say_that_a_lag_stops_at_the_seam():
    whole = kaiki.fit(TABLE, "y ~ lag(y, 2)")
    first = kaiki.fit(take(TABLE, slice(60)), "y ~ lag(y, 2)")
    overlapping = take(TABLE, slice(58, None))
    merged = kaiki.merge([first, kaiki.fit(overlapping, "y ~ lag(y, 2)")])
    for model in (first.update(overlapping), merged):
        assert_fits(model, (whole.coef, whole.n))
    later = first.update(take(TABLE, slice(60, None)))
    assert_fits(later, solve(Y, shift(Y, 2), keep=~np.isin(np.arange(120), [60, 61])))
    for model in (later, merged):
        assert any("does not reach back" in note for note in model.notes)


def test_groups_must_say_whose_rows_are_meant():
    with pytest.raises(kaiki.UsageError, match=r"as in lag\(y, 2, by=firm\)"):
        kaiki.fit_groups(TABLE, "y ~ lag(y, 2)", by="firm")
    groups = kaiki.fit_groups(TABLE, "y ~ lag(y, by=firm)", by="firm")
    own = FIRM == "f2"
    assert_fits(groups["f2"], solve(Y[own], shift(Y[own])))
    np.testing.assert_allclose(groups.predict(TABLE)[own], groups["f2"].predict(take(TABLE, own)))


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_descent_sees_the_same_lags(solver):
    table = TABLE | {"y": 3 * shift(X, 1, FIRM) + Y / 100}
    model = kaiki.fit(table, "y ~ lag(x, by=firm)", solver=solver)
    assert model.coef[1] == pytest.approx(3, abs=0.01)


def test_a_learner_refuses_a_lag():
    with pytest.raises(kaiki.UsageError, match=r"lag\(y\) cannot be used in a learner"):
        kaiki.Learner("y ~ lag(y)").learn(TABLE)


@pytest.mark.slow
def test_dask_refuses_to_fit_a_lag_and_predicts_with_one():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pa.table(TABLE).to_pandas(date_as_object=False), 3)
    model = kaiki.fit(TABLE, "y ~ lag(y)")
    with pytest.raises(kaiki.UsageError, match=r"lag\(y\) cannot be used on a Dask"):
        kaiki.fit(frame, "y ~ lag(y)")
    with pytest.raises(kaiki.UsageError, match="Dask"):
        model.update(frame)
    np.testing.assert_allclose(model.predict(frame), model.predict(TABLE))


@pytest.mark.parametrize(
    ("formula", "has_date", "by"),
    [
        ("y ~ lag(y)", False, None),
        ("y ~ lag(y, by=firm)", False, "row within firm"),
        ("y ~ lag(y, by=firm)", True, "day"),
    ],
)
def test_a_model_with_lags_is_validated_forwards(formula, has_date, by):
    table = take(TABLE, np.argsort(FIRM, kind="stable"))
    y, firm = table["y"], table["firm"]
    times = {
        None: np.arange(120),
        "row within firm": np.arange(120) - np.searchsorted(firm, firm),
        "day": table["day"].astype(float),
    }[by]
    if not has_date:
        del table["day"]
    found = kaiki.fit(table, formula, cv=2).validation
    assert (found.scheme, found.by) == ("forward", by)

    earlier = shift(y, 1, None if by is None else firm)
    (intercept, slope), _ = solve(y, earlier, keep=times < found.starts[-1])
    errors = (y - intercept - slope * earlier)[times >= found.starts[-1]]
    assert found.fold_mse[-1] == pytest.approx(np.nanmean(errors**2))


@pytest.mark.parametrize(
    ("terms", "scheme"), [("year(day)", "forward"), ("x + weekday(day)", "random")]
)
def test_a_year_is_a_trend_and_a_season_is_not(terms, scheme):
    table = TABLE | {"day": FIRST_DAY + 10 * np.arange(120)}
    assert kaiki.fit(table, f"y ~ {terms}", cv=3).validation.scheme == scheme
