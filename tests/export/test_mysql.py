"""The ways in which MySQL differs. `test_programs.py` runs every kind of model there too."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiki

LABELS = ["cafe", "café", "Cafe", "a\\", "a\\n", "\\' OR 1 -- ", "ハハ", "パパ", "🍣", "🍺"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g", "y ~ x + g", "y ~ C(x)"])
@pytest.mark.parametrize("mode", ["", "ANSI"])
def test_the_default_is_an_error_that_names_the_dialect(formula, mode, mysql):
    model = kaiki.fit({"x": [1, 2, 4, 4], "g": ["a", "b", "a", "b"], "y": [2, 3, 7, 8]}, formula)
    table = "(SELECT 2 AS x, 'a' AS g) AS t"
    done = mysql(f"SET sql_mode = '{mode}'; SELECT {model.export('sql')} FROM {table};")
    assert done.stdout == ""
    assert "--dialect mysql" in done.stderr.partition("ERROR 1064")[2]


@pytest.mark.parametrize(
    "setup",
    ["", "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL';", "SET NAMES latin1;"],
)
@pytest.mark.parametrize("kind", ["TEXT COLLATE utf8mb4_unicode_ci", "TEXT CHARACTER SET utf16"])
def test_labels_are_compared_exactly(setup, kind, in_mysql):
    model = kaiki.fit({"g`\\": LABELS * 2, "y": [*range(1, 11)] * 2})
    table = {"g`\\": [*LABELS, "CAFE", "cafe ", "cafè"]}
    found = in_mysql(model, table, types={"g`\\": kind}, setup=setup)
    assert_allclose(found, [*range(1, 11), np.nan, np.nan, np.nan])


def test_labels_in_a_latin1_column(in_mysql):
    table = {"g": ["cafe", "café"]}
    model = kaiki.fit(table | {"y": [1, 2]}, "y ~ C(g)")
    assert_allclose(in_mysql(model, table, types={"g": "CHAR(9) CHARACTER SET latin1"}), [1, 2])


@pytest.mark.parametrize("kind", ["INT UNSIGNED", "DECIMAL(9,2)", "FLOAT", "ENUM('1234567','3')"])
def test_numbers_of_any_type_are_floats(kind, in_mysql):
    model = kaiki.fit({"x": [1, 2, 4], "y": [6, 3, 1.5]}, "y ~ 0 + I(1/x)")
    found = in_mysql(model, {"x": ["3", "1234567"]}, types={"x": kind})
    assert_allclose(found, [2, 6 / 1234567], rtol=1e-12)


def test_no_word_is_taken_for_zero(in_mysql):
    model = kaiki.fit({"x": [1, 2, 4], "y": [3, 5, 9]})
    found = in_mysql(model, {"x": ["-.5", "1e2", "", "NA", "3 kg"]})
    assert_allclose(found, [0, 201, np.nan, np.nan, np.nan], atol=1e-12)


def test_durations_may_be_negative_or_longer_than_a_day(in_mysql):
    seconds = [-90_000.25, -0.5, 12.125, 400_000]
    table = {"took": [dt.timedelta(seconds=each) for each in seconds]}
    assert_allclose(in_mysql(kaiki.fit(table | {"y": seconds}), table), seconds, rtol=1e-9)


@pytest.mark.parametrize(("name", "largest"), [("sinh", 30), ("cosh", 30), ("tanh", 1e4)])
def test_hyperbolic_functions_from_tiny_to_large(name, largest, in_mysql):
    x = np.outer([-1, 1], np.geomspace(1e-12, largest, 40)).ravel()
    y = getattr(np, name)(x)
    model = kaiki.fit({"x": x, "y": y}, f"y ~ 0 + {name}(x)")
    assert_allclose(in_mysql(model, {"x": x.tolist()}), y, rtol=1e-11)


def test_names_that_differ_only_in_case_are_refused():
    model = kaiki.fit({"é": [1, 2, 3, 5], "É": [3, 1, 4, 1], "y": [2, 7, 1, 8]})
    with pytest.raises(kaiki.UsageError, match="for one column"):
        model.export("sql", dialect="mysql")
