"""Exports are run, and must give what `predict` gives."""

import datetime as dt
import json
import re
import sqlite3
import warnings
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from export.conftest import in_duckdb, in_python
from hypothesis import given, settings
from hypothesis import strategies as st
from manual import FUNCTIONS, backticked, columns_read

import kaiki

ROWS = 48
RANDOM = np.random.default_rng(0)
TOKYO = dt.timezone(dt.timedelta(hours=9))
STEPS = RANDOM.permutation(ROWS).tolist()
AWKWARD_NAMES = [
    'it\'s "x"',
    "class",
    "m²",
    "m2",
    "math",
    "1st {0}",
    "float",
    "--x\n;",
    "面積",
    "_days",
]
AWKWARD_LABELS = [
    "O'Brien",
    'say "hi"',
    "a",
    "A",
    "a*",
    "?",
    "=1+1",
    "back\\slash {}",
    "港区",
    "two\nlines",
    'x"' * 140,
]


def cycle(*values):
    return [values[i % len(values)] for i in range(ROWS)]


def uniform(low, high):
    return RANDOM.uniform(low, high, ROWS).round(12).tolist()


COLUMNS = {
    "a": uniform(0.1, 0.9),
    "b": uniform(-3, 3),
    "tiny": (RANDOM.integers(-999, 999, ROWS) * 10.0 ** RANDOM.integers(-14, -11, ROWS)).tolist(),
    "year": [1978 + step for step in STEPS],
    "big": RANDOM.integers(2 * 10**9, 9 * 10**9, ROWS).tolist(),
    "count": RANDOM.integers(1, 9, ROWS).tolist(),
    "fixed": cycle(5),
    "flag": cycle(True, False, False, True, True),
    "g": cycle("p", "q", "r"),
    "h": cycle("u", "v", "w", "v", "u", "w"),  # never with all of g's levels
    "same": cycle("p", "q", "r"),
    "code": cycle(0, -4, 10, 7),
    "share": cycle(0.1, 2.5, 1e-7),
    "zip": cycle("01234", "98765"),
    "id": cycle("9007199254740993", "9007199254740992"),
    "answer": cycle("TRUE", "unsure", "False", "unsure", "later"),
    "day": [dt.date(2024, 1, 1) + dt.timedelta(9 * step) for step in STEPS],
    "month": cycle(dt.date(2024, 1, 1), dt.date(2024, 2, 1), dt.date(1969, 3, 1)),
    "moment": [dt.datetime(2024, 3, 1) + dt.timedelta(seconds=5432.125 * step) for step in STEPS],
    "zoned": [
        dt.datetime(2024, 3, 1, tzinfo=TOKYO) + dt.timedelta(hours=7 * step) for step in STEPS
    ],
    "clock": [dt.time(step // 2, step, step) for step in STEPS],
    "shift": cycle(dt.time(0), dt.time(8, 30), dt.time(16)),
    'la"bel': cycle(*AWKWARD_LABELS),
    **{name: uniform(-1, 1) for name in AWKWARD_NAMES},
    "y": uniform(50, 90),
    "wide": cycle("東京（本社）", "ｶﾅ", "a ", "Ａ１"),
    "period": cycle("2024-01", "Feb 2024", "2024-03"),
    "mixed": cycle("01234", "A1", "1.50"),
    "nanos": [1_700_000_000_000_000_001 + 10**15 * step for step in STEPS],
}
UNSEEN = {
    "g": "P",
    "h": "w",
    "same": "z",
    "code": 5,
    "month": dt.date(2024, 1, 2),
    'la"bel': "ab",
    "answer": "no",
}
FORMULAS = {
    "years": "y ~ poly(year, 6)",
    "integers": (
        "y ~ poly(big, 3) + big:year + I(count/year) + I(count^(1/2))"
        " + I(big*big*big/7) + I(2^-count)"
    ),
    "functions": "y ~ " + " + ".join(f"{name}(a):{name}(1/count/2)" for name in FUNCTIONS),
    "near zero": (
        "y ~ log1p(tiny) + expm1(-tiny):b + log1p(big) + expm1(-300*count) + exp(-300*count + 300)"
    ),
    "signs": (
        "y ~ I(-a^2) + I((-b)^3) + I(2^a^b) + I((2^a)^b)"
        " + I(a - (b - -a^3)/(a/-2)) + I(--b) + sin(pi*b)"
    ),
    "categories": "y ~ g*a + a^2 + h:b",
    "combinations": "y ~ g*h + a:g:h",
    "no intercept": "y ~ 0 + g + a + a^2",
    "uncentred": "y ~ 0 + poly(year, 3)",
    "no lower terms": "y ~ poly(year, 6):g",
    "no lower terms or intercept": "y ~ 0 + poly(year, 5) + year^6:g",
    "raw ridge": "y ~ poly(year, 6)",
    "aliased": "y ~ a + fixed + g + same",
    "only levels": "y ~ g",
    "only the mean": "y ~ 1",
    "numbers as levels": "y ~ C(code) + C(share):a + code:b",
    "codes": "y ~ C(zip) + a:C(id)",
    "tidied labels": "y ~ wide + C(period):a + C(mixed):b",
    "long integers": "y ~ nanos",
    "booleans": "y ~ flag*a + b:C(flag) + answer",
    "dates": "y ~ poly(day, 6) + C(month)",
    "times": "y ~ poly(moment, 2) + sin(2*pi*moment) + zoned:a + clock + C(shift)",
    "target": "log(y) ~ log(a) + I(a + b) + I(a + b)^2",
    "quotes": 'y ~ `la"bel` + ' + " + ".join(map(backticked, AWKWARD_NAMES)),
    "lasso": "y ~ a + b + g + flag + day",
}
OPTIONS = {"lasso": {"lasso": 100}, "raw ridge": {"ridge": 0.1, "standardize": False}}


@cache
def case(name):
    """A model and its rows: twelve fitted ones, then the first with each cell missing or unseen."""
    model = kaiki.fit(COLUMNS, FORMULAS[name], **OPTIONS.get(name, {}))
    columns = columns_read(model, COLUMNS) or ["a"]
    rows = [{column: COLUMNS[column][i] for column in columns} for i in range(12)]
    rows += [rows[0] | {column: None} for column in columns]
    rows += [rows[0] | {column: UNSEEN[column]} for column in columns if column in UNSEEN]
    return model, {column: [row[column] for row in rows] for column in columns}


def assert_predicts(found, model, table):
    with warnings.catch_warnings(action="ignore", category=kaiki.KaikiWarning):
        np.testing.assert_allclose(found, model.predict(table), rtol=1e-9)


@pytest.mark.parametrize("name", FORMULAS)
def test_programs_predict(name, engine):
    assert_predicts(engine(*case(name)), *case(name))


@pytest.fixture(scope="module")
def calculated(in_spreadsheet):
    return dict(zip(FORMULAS, in_spreadsheet([case(name) for name in FORMULAS]), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_predict(name, calculated):
    assert_predicts(calculated[name], *case(name))


@pytest.mark.slow
def test_durations_predict(in_postgres, in_spreadsheet):
    spans = {"took": [dt.timedelta(seconds=4321.5 * step) for step in STEPS]}
    spans["slot"] = cycle(dt.timedelta(minutes=20), dt.timedelta(hours=7), dt.timedelta(2))
    models = [
        kaiki.fit(holder(spans | {"y": COLUMNS["y"]}), "y ~ poly(took, 2) + C(slot)")
        for holder in (dict, pd.DataFrame, pa.table)
    ]
    sheets = in_spreadsheet([(model, spans) for model in models])
    for model, sheet in zip(models, sheets, strict=True):
        assert 'Durations in "took" count as days.' in model.notes
        assert_predicts(sheet, model, spans)
        for engine in (in_python, in_duckdb, in_postgres):
            assert_predicts(engine(model, spans), model, spans)
        with pytest.raises(kaiki.UsageError, match='no type for the durations in "took"'):
            model.export("sql", dialect="sqlite")


def test_a_word_is_not_taken_for_the_number_that_it_begins_with(engine):
    model = kaiki.fit({"rooms": cycle("1", "2", "3"), "y": COLUMNS["y"]}, "y ~ C(rooms)")
    table = {"rooms": ["3", "2.0", "3+", "2A", "1-2", "1.2.3", "2e", "many"]}
    assert_predicts(engine(model, table), model, table)


def test_dates_that_were_fitted_as_text_are_compared_as_text(engine):
    table = {"day": cycle("2024-01-05", "2024-02-07"), "slot": cycle("09:00", "12:30", "17:00")}
    model = kaiki.fit(table | {"y": COLUMNS["y"]}, "y ~ C(day) + C(slot)")
    assert_predicts(engine(model, table), model, table)


def test_sql_names_a_column_as_a_frame_did():
    frame = pd.DataFrame({"size ": COLUMNS["a"], " g": COLUMNS["g"], "y": COLUMNS["y"]})
    model = kaiki.fit(frame, "y")
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database)
        assert_predicts(
            np.ravel(database.execute(f"SELECT {model.export('sql')} FROM t").fetchall()),
            model,
            frame,
        )


def test_levels_held_as_float32_predict():
    table = {"dose": np.array(cycle(0.1, 0.3, 2), np.float32), "y": COLUMNS["y"]}
    model = kaiki.fit(table, "y ~ C(dose)")
    for engine in (in_python, in_duckdb):
        assert_predicts(engine(model, table), model, table)


def test_times_finer_than_an_export_holds_are_refused_only_if_they_would_join():
    def levels(apart):
        moments = cycle(*(dt.datetime(2024, 3, 1, 9, 30, 0, 123 + apart * i) for i in range(3)))
        return kaiki.fit({"t": moments, "y": COLUMNS["y"]}, "y ~ C(t)"), {"t": moments}

    assert_predicts(in_duckdb(*levels(5000)), *levels(5000))
    with pytest.raises(kaiki.LimitError, match='"t" has closer levels'):
        levels(1)[0].export("python")


@cache
def long_models():
    names = [f"x{i}" for i in range(1050)]
    wide = dict(zip([*names, "y"], RANDOM.normal(size=(1051, 20)).tolist(), strict=True))
    # Half the columns are booleans, so that PostgreSQL can hold a row.
    wide |= {name: (RANDOM.random(20) < 0.5).tolist() for name in names[550:]}
    inputs = {name: wide[name] for name in names}
    within = "".join(f"{'+-'[i % 2]}{x}" for i, x in enumerate(names))
    across = "".join(f"{'*/'[i % 2]}{names[i // 2]}" for i in range(1100))
    levels = {"g": [f"level {i}" for i in range(1100)], "y": RANDOM.normal(size=1100).tolist()}
    return [
        (kaiki.fit(wide, f"y ~ . + I(0{within}) + I(x0{across})", ridge=0.1), inputs),
        (kaiki.fit(levels, "y ~ g"), {"g": levels["g"][::50]}),
    ]


@pytest.mark.slow
def test_long_models_run(engine):
    for model, table in long_models():
        assert_predicts(engine(model, table), model, table)


def test_a_formula_too_long_or_deep_is_refused():
    for model, _ in long_models():
        with pytest.raises(kaiki.LimitError, match="cell holds 8,192"):
            model.export("excel")
    deep = kaiki.fit(COLUMNS, f"y ~ {'sin(' * 99}a{')' * 99}")
    with pytest.raises(kaiki.LimitError, match="64 functions"):
        deep.export("excel")
    assert_predicts([function(deep)(a) for a in COLUMNS["a"]], deep, COLUMNS)
    with pytest.raises(kaiki.LimitError, match="Nest fewer"):
        kaiki.fit(COLUMNS, f"y ~ {'log1p(' * 30}a{')' * 30}").export("sql")


def test_a_formula_has_no_number_past_15_digits():
    model, _ = case("uncentred")
    numbers = re.findall(r"\d[\d.]*", model.export("excel"))
    assert max(len(number.replace(".", "").strip("0")) for number in numbers) == 15


def function(model):
    module = {}
    exec(model.export("python"), module)
    return module["predict"]


def test_the_function_takes_columns_by_name_and_cells_from_pandas():
    model, table = case("quotes")
    assert function(model).__code__.co_varnames == (
        *(
            "la_bel",
            "it_s__x_",
            "class_",
            "m2_",
            "m2",
            "math_",
            "_1st__0_",
            "float_",
            "__x__",
            "面積",
            "_days_",
        ),
    )
    model, table = case("lasso")
    frame = pd.DataFrame(table).convert_dtypes().assign(day=pd.to_datetime(table["day"]))
    assert_predicts([function(model)(**row) for _, row in frame.iterrows()], model, table)


@pytest.mark.parametrize(("term", "text"), [("a", "0.5"), ("flag", "TRUE"), ("C(code)", "-4")])
def test_sqlite_takes_no_word_for_zero(term, text):
    """It imports a CSV file as text, blanks included."""
    model = kaiki.fit(COLUMNS, f"y ~ {term}")
    (name,) = columns_read(model, COLUMNS)
    cells = [text, "", "NA"]
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {model.export('sql')} FROM (SELECT ? AS {name})"
        found = [database.execute(query, [cell]).fetchone()[0] for cell in cells]
    assert_predicts(np.array(found, float), model, {name: cells})


def expressions(inner):
    signs = st.sampled_from(["+", "-", "*"])
    return st.one_of(
        st.builds("({}){}({})".format, inner, signs, inner),
        st.builds("{}{}{}".format, inner, signs, inner),
        st.builds("{}/(2 + cos({}))".format, inner, inner),
        inner.map("-{}".format),
        inner.map("-({})^2".format),
        inner.map("2^-tanh({})".format),
    )


@settings(max_examples=40)
@given(st.recursive(st.sampled_from(["a", "b", "count", "3", "0.5"]), expressions, max_leaves=8))
def test_brackets_keep_any_arithmetic(expression):
    model = kaiki.fit(COLUMNS, f"y ~ atan(year/1000 + ({expression}))")
    table = {name: COLUMNS[name] for name in columns_read(model, COLUMNS)}
    assert_predicts(list(map(function(model), *table.values())), model, table)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("word", {}, '"latex", not "word"'),
        ("sql", {}, 'as in "day". Give a dialect: sqlite, duckdb, postgres or mysql'),
        ("sql", {"dialect": "oracle"}, 'not "oracle"'),
        ("python", {"dialect": "sqlite"}, "only for an export to sql"),
        ("sql", {"cells": {}}, "only for an export to excel"),
        ("excel", {"cells": ["A1"]}, "by column"),
        ("excel", {"cells": {"size": "A1"}}, 'no column "size"'),
        ("excel", {"cells": {"day": "A1)+(1"}}, "is not a cell"),
        ("excel", {"cells": {"day": "$b$2"}}, "both be in B2"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        case("dates")[0].export(kind, **options)


def test_duckdb_may_read_yes_and_no_as_booleans(tmp_path):
    (path := tmp_path / "t.csv").write_text("g,y\nYes,1\nNo,4\nYes,2\n")
    query = f"SELECT {kaiki.fit(path).export('sql')} FROM read_csv(?)"
    assert duckdb.execute(query, [str(path)]).fetchall() == [(1.5,), (4,), (1.5,)]


@pytest.mark.slow
def test_a_spreadsheet_holds_a_percentage_as_a_fraction(in_spreadsheet):
    model = kaiki.fit({"rate": ["5%", "10%", "15%"], "y": [10, 21, 29]})
    (found,) = in_spreadsheet([(model, {"rate": [0.15, 1.5]})])
    np.testing.assert_allclose(found, model.predict({"rate": ["15%", "150%"]}))


def test_names_that_sql_cannot_tell_apart_are_refused():
    model = kaiki.fit({"t": [1, 2, 3, 5], "T": [3, 1, 4, 1], "y": [2, 7, 1, 8]})
    with pytest.raises(kaiki.UsageError, match='take "t" and "T" for one column'):
        model.export("sql")
    assert '"T"' in model.export("sql", dialect="postgres")


def test_a_dropped_rows_label_is_not_saved(tmp_path):
    model = kaiki.fit({"g": ["Ａ", "Ｂ", "Ｃ", "Ａ"], "y": [1, 2, None, 3]})
    model.save(tmp_path / "m.json")
    saved = json.loads((tmp_path / "m.json").read_text("utf-8"))
    assert saved["conventions"] == {"g": {"=Ａ": "A", "=Ｂ": "B"}}
