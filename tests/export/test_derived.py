"""Exports of conditions, calendar parts, lags, splines, absorbed effects and original scales."""

import datetime as dt
import warnings
from functools import cache

import numpy as np
import pytest
from export.conftest import in_duckdb, in_python, in_sqlite
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiki

ROWS = 120
RANDOM = np.random.default_rng(0)
START = dt.datetime(2023, 12, 29, 21, 30)
TABLE = {
    "position": list(range(ROWS)),
    "a": RANDOM.uniform(0.1, 0.9, ROWS).round(6).tolist(),
    "b": RANDOM.integers(-2, 3, ROWS).tolist(),
    "max": RANDOM.lognormal(size=ROWS).round(6).tolist(),
    "flag": (RANDOM.random(ROWS) < 0.5).tolist(),
    "g": RANDOM.choice(["p", "P", "it's"], ROWS).tolist(),
    "firm": RANDOM.integers(100, 104, ROWS).tolist(),
    "day": [START.date() + dt.timedelta(8 * i) for i in range(ROWS)],
    "time": [START + dt.timedelta(hours=17 * i) for i in range(ROWS)],
    "far": [1e9 + i / 64 for i in RANDOM.permutation(ROWS).tolist()],
    "y": RANDOM.uniform(0.2, 0.8, ROWS).round(6).tolist(),
}
TABLE["side"] = ["left" if firm < 102 else "right" for firm in TABLE["firm"]]
TABLE["shop"] = [f"{side} {i % 3}" for i, side in enumerate(TABLE["side"])]
TABLE["size"] = [firm % 3 for firm in TABLE["firm"]]
ORIGINAL = {"scale": "original"}
MEAN = {"scale": "original", "mean": True}
LAGS = {"order": "position"}
# Each formula, the columns that it reads, and the options of its export.
CASES = {
    "comparisons": ("y ~ I(a > 0.5) + I(b <= 0):a + I(b == 1) + I(b != flag)", "a b flag"),
    "extremes": ("y ~ max(a, 0.3) + min(a, b, max) + max(flag, a) + min(1, -b)", "a b max flag"),
    "logic": ("y ~ I(a > 0.5 or b > 0) + I(not (flag and b) or a < 0.2)", "a b flag"),
    "nested logic": ("y ~ I((b > 0 or flag) + a > 1 and not b == 2) + I(not b)", "a b flag"),
    "labels": ('y ~ I(g == "p") + I(g != "it\'s"):a + I(firm == "101")', "a g firm"),
    "labels in logic": ('y ~ I(g == "p" or b > 0) + I(flag == "true" and g != "P")', "b flag g"),
    "dates": ('y ~ I(day >= "2024-03-02") + I(time < "2024-01-02 10:30") + day', "day time"),
    "calendar": ("y ~ month(day) + weekday(time) + I(year(day) + hour(day))", "day time"),
    "seasons": ('y ~ quarter(day):a + hour(time) + I(weekday(day) == "Sun")', "a day time"),
    "years": ("y ~ C(year(day)) + I(month(day) > 6 or a > 0.5)", "a day"),
    "baseline": ('y ~ C(g, ref="p")/a + C(firm, ref=102)', "a g firm"),
    "spline": ("y ~ spline(max, 4) + spline(day, 3)", "max day"),
    "spline far from 0": ("y ~ spline(far, 21)", "far"),
    "splines crossed": ("y ~ spline(log(max), 2)*g + spline(a, 2):b", "a b max g"),
    "aliased spline": ("y ~ spline(b, 6)", "b"),
    "absorbed": ("y ~ a + flag | firm + g", "a flag g firm"),
    "absorbed and aliased": ("y ~ a + size | firm", "a firm size"),
    "absorbed and unlinked": ("y ~ a | firm + shop", "a firm shop"),
    "lags": ("y ~ lag(y) + diff(a, 2) + lag(diff(log(a))) + lag(flag)", "a flag y", LAGS),
    "lags by unit": ("y ~ lag(a, 2, by=g) + diff(b, by=firm)", "a b g firm", LAGS),
    "lags of conditions": ('y ~ lag(g == "p" or b > 0) + lag(month(day))', "b g day", LAGS),
    "log": ("log(y) ~ a + g", "a g", ORIGINAL),
    "mean of log": ("log1p(y) ~ a + g", "a g", MEAN),
    "mean of root": ("sqrt(y) ~ a + g", "a g", MEAN),
    "per area": ("log10(y/max) ~ a", "a max", MEAN),
    "reciprocal": ("1/y ~ g", "g", ORIGINAL),
    "arcsine": ("asin(sqrt(y)) ~ a + g", "a g", ORIGINAL),
    "growth": ("log(y/lag(y)) ~ a", "a y", ORIGINAL | LAGS),
}  # fmt: skip
UNUSUAL = {"g": "new", "firm": 103, "max": 99.0, "b": 7, "shop": "left 0", "size": 5}


class Exported:
    """A model whose methods are given some options."""

    def __init__(self, formula, options=(), table=TABLE):
        self.model = kaiki.fit(table, formula)
        self.options = dict(options)
        self.order = self.options.pop("order", None)

    def export(self, kind, **more):
        order = self.order if kind == "sql" else None
        return self.model.export(kind, order=order, **self.options, **more)

    def predict(self, table):
        with warnings.catch_warnings(action="ignore", category=kaiki.KaikiWarning):
            return self.model.predict(table, **self.options)


def rows_with_gaps(columns):
    """Some fitted rows, then more with each cell missing in turn, and with each unusual."""
    rows = [{name: TABLE[name][i] for name in columns} for i in range(16 + 4 * len(columns))]
    for i, row in enumerate(rows[16:]):
        name = columns[i % len(columns)]
        row[name] = None if i < 3 * len(columns) else UNUSUAL.get(name, row[name])
    return {name: [row[name] for row in rows] for name in columns} | {
        "position": TABLE["position"][: len(rows)]
    }


@cache
def case(name):
    formula, columns, *options = CASES[name]
    return Exported(formula, *options), rows_with_gaps(columns.split())


def assert_agrees(found, model, table):
    expected = model.predict(table)
    assert np.isfinite(expected).sum() >= 5
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_programs_agree_with_predict(name, engine):
    assert_agrees(engine(*case(name)), *case(name))


@pytest.mark.slow
def test_spreadsheets_agree_with_predict(in_spreadsheet):
    for name, found in zip(CASES, in_spreadsheet(map(case, CASES)), strict=True):
        model, table = case(name)
        np.testing.assert_allclose(found, model.predict(table), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("operator", ["<", "<=", ">", ">=", "==", "!="])
def test_a_float32_cell_is_compared_as_the_number_that_it_shows(operator):
    cells = np.resize(np.float32([0.05, 0.1, 0.7, 0.9]), ROWS)
    formula = f"y ~ I(v {operator} 0.1) + I(a*(0.7 {operator} v))"
    model = Exported(formula, table=TABLE | {"v": cells})
    expected = model.predict(TABLE | {"v": cells})
    for values in (cells.tolist(), cells.astype(float).round(2).tolist()):
        found = in_python(model, {"a": TABLE["a"], "v": values})
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_rows_with_a_blank_unit_have_no_lag(engine):
    table = {"a": TABLE["a"], "g": ["p", "", "q"] * (ROWS // 3), "position": TABLE["position"]}
    model = Exported("y ~ lag(a, by=g)", LAGS, table=TABLE | table)
    expected = model.predict(table)
    assert np.isnan(expected[1::3]).all()
    np.testing.assert_allclose(engine(model, table), expected, rtol=1e-9)


def conditions(inner):
    return st.one_of(
        st.builds(
            "({}) {} ({})".format, inner, st.sampled_from(["and", "or", "<", "==", "+"]), inner
        ),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        inner.map("not ({})".format),
        inner.map("lag({})".format),
    )


LEAVES = ["a > 0.5", "b", "flag == 1", 'g != "p"', "weekday(day) >= 4", 'day < "2024-05-01"']


@settings(max_examples=25)
@given(st.recursive(st.sampled_from(LEAVES), conditions, max_leaves=6))
def test_any_condition_agrees_with_predict(condition):
    options = LAGS if "lag(" in condition else {}
    model = Exported(f"y ~ I(max + ({condition}))", options)
    used = {"a": "a >", "b": "b", "max": "", "flag": "flag", "g": "g !=", "day": "day"}
    table = rows_with_gaps([name for name, text in used.items() if text in condition])
    for engine in (in_python, in_sqlite, in_duckdb):
        assert_agrees(engine(model, table), model, table)


def test_the_calendar_follows_the_clock_as_written(in_postgres):
    """The server's zone is Tokyo."""
    tokyo = dt.timezone(dt.timedelta(hours=9))
    table = {"time": [time.replace(tzinfo=tokyo) for time in TABLE["time"]]}
    terms = 'weekday(time) + time + I(time < "2024-01-02 10:30") + I(time > "2024-02-01T00:00Z")'
    model = Exported(f"y ~ {terms} + I(hour(time))", table=table | {"y": TABLE["y"]})
    for engine in (in_python, in_sqlite, in_postgres):
        assert_agrees(engine(model, table), model, table)


@pytest.mark.parametrize(
    ("formula", "kind", "options", "message"),
    [
        ("y ~ diff(a)", "sql", {}, 'A lag or a diff of "a" .* --order date'),
        ("y ~ a", "sql", {"order": "position"}, "only for a model with lag"),
        ("y ~ lag(a)", "python", {"order": "position"}, "only for an export to sql"),
        ("y ~ lag(a)", "excel", {"cells": {"a": "[@a]"}}, "written like B2"),
        ("y ~ lag(lag(a, by=g))", "python", {}, "inside a lag that has another by="),
        ("y ~ month(day)", "sql", {}, "Give a dialect"),
        ("diff(y) ~ a", "python", ORIGINAL, r"as in I\(y - lag\(y\)\)"),
        ("abs(y) ~ a", "latex", ORIGINAL, "cannot be turned back"),
    ],
)
def test_what_cannot_be_written_is_refused(formula, kind, options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(TABLE, formula).export(kind, **options)


@pytest.mark.slow
def test_too_many_absorbed_levels_are_refused():
    def fit(level_count):
        firms = np.arange(2 * level_count) // 2
        x, y = np.random.default_rng(0).normal(size=(2, len(firms)))
        return kaiki.fit({"x": x, "firm": firms, "y": y}, "y ~ x | firm")

    with pytest.raises(kaiki.LimitError, match="cell holds 8,192"):
        fit(500).export("excel")
    with pytest.raises(kaiki.LimitError, match="100,001 absorbed levels"):
        fit(100_001).export("sql")
