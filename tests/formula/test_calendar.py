"""The parts of a date."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import kaiki

RANDOM = np.random.default_rng(0)
HOURS = np.sort(RANDOM.integers(0, 4 * 365 * 24, 400))
# They lie on both sides of 1970, and on whole hours, where rounding would show.
TIMES = pd.Series(pd.Timestamp("1968-01-01") + pd.to_timedelta(HOURS, "h"))
Y = RANDOM.normal(size=len(TIMES))
NUMBERS = {
    "year": TIMES.dt.year,
    "quarter": TIMES.dt.quarter,
    "month": TIMES.dt.month,
    "weekday": TIMES.dt.day_of_week + 1,
    "hour": TIMES.dt.hour,
}


@pytest.mark.parametrize(
    ("part", "levels"),
    [
        ("quarter", "Q2 Q3 Q4"),
        ("month", "Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"),
        ("weekday", "Tue Wed Thu Fri Sat Sun"),
        ("hour", " ".join(map(str, range(1, 24)))),
    ],
)
def test_a_part_is_a_category_in_calendar_order(part, levels, tmp_path):
    table = pd.DataFrame({"d": TIMES, "y": Y})
    kaiki.fit(table[50:60], f"y ~ {part}(d)").save(tmp_path / "model.json")
    model = kaiki.load(tmp_path / "model.json").update(table[:50]).update(table[60:])
    assert model.terms[1:] == tuple(f"{part}(d)[{level}]" for level in levels.split())
    means = table.y.groupby(NUMBERS[part]).transform("mean")
    np.testing.assert_allclose(model.predict(table[["d"]]), means)


def _in_two_zones():
    return [
        f"{time:%Y-%m-%dT%H:%M}{'+09:00' if i % 2 else '-0330'}" for i, time in enumerate(TIMES)
    ]


SPELLINGS = {
    "datetime64": TIMES.to_numpy,
    "seconds": lambda: TIMES.to_numpy("M8[s]"),
    "text": lambda: TIMES.dt.strftime("%d %b %Y %I:%M %p"),
    "pandas zone": lambda: TIMES.dt.tz_localize("Asia/Tokyo"),
    "polars zone": lambda: pl.Series(TIMES.to_numpy("M8[us]")).dt.replace_time_zone("Asia/Tokyo"),
    "offsets in a list": _in_two_zones,
    "offsets in Arrow": lambda: pl.Series(_in_two_zones()),
    "objects": lambda: [pd.Timestamp(text).to_pydatetime() for text in _in_two_zones()],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_parts_follow_the_clock_as_written(spelling):
    is_late = TIMES.ge(TIMES[200])
    table = {"d": SPELLINGS[spelling](), "y": sum(NUMBERS.values()) + is_late}
    parts = " + ".join(f"I({part}(d))" for part in NUMBERS)
    model = kaiki.fit(table, f'y ~ {parts} + I(d >= "{TIMES[200]}")')
    np.testing.assert_allclose(model.coef, [0, 1, 1, 1, 1, 1, 1], atol=1e-9)


def test_the_clock_follows_summer_time_while_the_trend_stays_in_utc():
    times = pd.date_range("2021-03-13", periods=96, freq="h", tz="America/New_York")
    table = {"d": pd.Series(times), "y": times.hour + np.arange(96) / 24}
    np.testing.assert_allclose(kaiki.fit(table, "y ~ d + I(hour(d))").coef[1:], [1, 1])
    assert kaiki.fit(table, "y ~ 1", where='d < "2021-03-13 12:00"').n == 12
    assert kaiki.fit(table, "y ~ 1", where='d < "2021-03-13 12:00Z"').n == 7


def test_a_missing_date_has_no_part(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("d,y\n2020-01-31,1\n,9\n2021-02-01,3\n2021-02-28,5\n")
    for term in ("month(d)", "year(d)", "C(year(d))"):
        model = kaiki.fit(path, f"y ~ {term}")
        np.testing.assert_allclose(model.predict(path), [1, np.nan, 4, 4])


def test_only_dates_have_parts():
    with pytest.raises(kaiki.DataError, match='column "n": "3" is not a date'):
        kaiki.fit({"n": [3, 4, 5], "y": [1, 2, 4]}, "y ~ month(n)")


def test_derived_columns_and_the_condition_on_dask():
    order = ["z", "m", "a"]
    frame = pd.DataFrame({"d": TIMES, "y": Y, "x": RANDOM.uniform(1, 2, len(Y))})
    frame["g"] = pd.Categorical(RANDOM.choice(order, len(Y)), order)
    formula = 'y ~ quarter(d) + g + x:I(g == "m")'
    options = {"where": 'd >= "1969-06-01"', "weights": "1/x^2"}
    expected = kaiki.fit(frame, formula, **options)
    model = kaiki.fit(dd.from_pandas(frame, npartitions=4), formula, **options)
    assert model.terms == expected.terms
    assert model.notes == expected.notes
    np.testing.assert_allclose(model.coef, expected.coef)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_a_date_may_be_finer_or_farther_than_the_column_can_hold(unit):
    table = {"d": np.array(["2020-01-01", "2020-01-02", "NaT"], f"M8[{unit}]"), "y": [1, 2, 3]}
    assert kaiki.fit(table, "y ~ 1", where='d < "9999-12-31" and d > "1500-01-01"').n == 2
    assert kaiki.fit(table, "y ~ 1", where='d < "2020-01-01 00:00:00.5"').n == 1
