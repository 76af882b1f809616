"""Conditions in terms, `where`, nesting, and the hints for other tools' spellings."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import kaiki
from kaiki.__main__ import main

RANDOM = np.random.default_rng(0)
ROWS = 90
FRAME = pd.DataFrame(
    {
        "x": RANDOM.normal(size=ROWS),
        "z": RANDOM.normal(size=ROWS),
        "g": np.resize(["a", "b", 'say "c"'], ROWS),
        "flag": RANDOM.random(ROWS) < 0.5,
        "d": pd.date_range("2020-02-01", periods=ROWS),
        "y": RANDOM.normal(size=ROWS),
    }
)
X, Z, G, D = FRAME.x, FRAME.z, FRAME.g, FRAME.d


def least_squares(columns, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]).astype(float), y)[0]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(x > z)", X > Z),
        ("(x <= 0)", X <= 0),
        ("I(x > 0 and z < 1 or x < -1)", (X > 0) & (Z < 1) | (X < -1)),
        ("I(not x > 0 and flag)", (X <= 0) & FRAME.flag),
        ("I(z*(x >= 0) + 1)", Z * (X >= 0) + 1),
        ("max(x - 0.5, 0)", np.maximum(X - 0.5, 0)),
        ("min(x, z, 0)", np.minimum(np.minimum(X, Z), 0)),
        ('I(g == "a")', G == "a"),
        ("I('b' != g)", G != "b"),
        ('I(g == "say ""c""")', G == 'say "c"'),
        ('I(flag == "TRUE")', FRAME.flag),
        ('I(d >= "2020-03-01")', D >= "2020-03-01"),
        ('I("1 March 2020" > d)', D < "2020-03-01"),
        ('I(month(d) == "March")', D.dt.month == 3),
        ('z:I(g == "a" or weekday(d) >= 6)', Z * ((G == "a") | (D.dt.day_of_week >= 5))),
    ],
)
def test_a_condition_is_one_or_zero_in_fits_and_saved_models(term, values, tmp_path):
    model = kaiki.fit(FRAME, f"y ~ x + {term}")
    coef = least_squares([X, values], FRAME.y)
    np.testing.assert_allclose(model.coef, coef, rtol=1e-9)
    model.save(tmp_path / "model.json")
    loaded = kaiki.load(tmp_path / "model.json")
    assert loaded.terms == model.terms
    np.testing.assert_allclose(loaded.predict(FRAME), coef[0] + coef[1] * X + coef[2] * values)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("a > 0", [1, 1, 1, 0, 0, 0, None, None, None]),
        ("a != 0", [1, 1, 1, 0, 0, 0, None, None, None]),
        ("not a", [0, 0, 0, 1, 1, 1, None, None, None]),
        ("max(a, 0)", [1, 1, 1, 0, 0, 0, None, None, None]),
        ('b != "no"', [1, 0, None] * 3),
        ('a and b == "yes"', [1, 0, None, 0, 0, 0, None, 0, None]),
        ('a or b == "yes"', [1, 1, 1, 1, 0, None, 1, None, None]),
        ('not (a or b == "yes")', [0, 0, 0, 0, 1, None, 0, None, None]),
    ],
)
def test_a_missing_cell_follows_the_logic_of_three_values(condition, expected):
    values = np.array(expected, float)
    table = {"a": np.repeat([1, 0, np.nan], 3), "b": ["yes", "no", "NA"] * 3}
    table["y"] = np.nan_to_num(values, nan=7)
    model = kaiki.fit(table, f"y ~ I({condition})")
    assert model.n == np.isfinite(values).sum()
    np.testing.assert_allclose(model.predict(table), values, atol=1e-12)
    assert kaiki.fit(table, "y ~ 1", where=condition).n == np.sum(values == 1)


WHERE = 'g != "b" and x > -1'
CHOSEN = FRAME[(G != "b") & (X > -1)]
NOTE = f"Left out {ROWS - len(CHOSEN)} of {ROWS} rows, which do not meet {WHERE}."


@pytest.mark.parametrize(
    "options", [{}, {"solver": "gd"}, {"solver": "sgd"}, {"ridge": "auto"}, {"errors": "hc1"}]
)
def test_where_gives_the_fit_of_the_chosen_rows(options):
    formula = "y ~ log(x + 1) + g"  # which the other rows could not give
    model = kaiki.fit(FRAME, formula, where=WHERE, **options)
    expected = kaiki.fit(CHOSEN, formula, **options)
    assert model.terms == expected.terms
    np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-9)
    np.testing.assert_allclose(model.stderr, expected.stderr, rtol=1e-9)
    assert NOTE in model.notes


def test_the_condition_and_its_count_last_through_saving_updates_and_merges(tmp_path):
    first, second = (kaiki.fit(part, "y ~ z", where=WHERE) for part in (FRAME[:40], FRAME[40:]))
    first.save(tmp_path / "model.json")
    updated = kaiki.load(tmp_path / "model.json").update(FRAME[40:41]).update(FRAME[41:])
    for model in (updated, kaiki.merge([first, second])):
        np.testing.assert_allclose(model.coef, least_squares([CHOSEN.z], CHOSEN.y))
        assert model.notes == (NOTE,)
    with pytest.raises(kaiki.UsageError, match=r"rows are those where g .* and all in model 2"):
        kaiki.merge([first, kaiki.fit(FRAME, "y ~ z")])


def test_the_condition_applies_where_the_target_is_known_and_not_in_predict():
    model = kaiki.fit(FRAME, "y ~ z", where=WHERE)
    expected = kaiki.fit(CHOSEN, "y ~ z")
    assert model.score(FRAME).rmse == pytest.approx(expected.score(CHOSEN).rmse)
    assert NOTE in model.score(FRAME).notes
    assert model.diagnose(FRAME).durbin_watson == expected.diagnose(CHOSEN).durbin_watson
    np.testing.assert_allclose(model.predict(FRAME[["z"]]), expected.predict(FRAME))


def test_where_in_groups():
    groups = kaiki.fit_groups(FRAME, 'y ~ I(g == "a")', by="flag", where=WHERE)
    own = CHOSEN[CHOSEN.flag]
    coef = least_squares([own.g == "a"], own.y)
    np.testing.assert_allclose(groups[True].coef, coef)
    np.testing.assert_allclose(groups[True].predict([["a"]]), coef.sum())


def test_where_in_a_learner_that_is_resumed():
    learner = kaiki.Learner("y ~ z", where=WHERE).learn(FRAME[:80])
    learner = kaiki.Learner.resume(learner.model())
    for row in FRAME[80:].to_dict("records"):
        learner.learn(row)
    np.testing.assert_allclose(
        learner.model().coef, kaiki.Learner("y ~ z").learn(CHOSEN).model().coef
    )
    assert NOTE in learner.model().notes


def test_where_on_a_long_table_keeps_the_row_numbers_of_errors():
    x = np.arange(700_000.0) % 10
    table = {"x": x, "y": x**2}
    model = kaiki.fit(table, "y ~ x", where="x == 1 or x == 3")
    assert model.n == 140_000
    np.testing.assert_allclose(model.coef, [-3, 4])
    table["y"][650_003] = np.inf
    with pytest.raises(kaiki.DataError, match=r"row 650,?004"):
        kaiki.fit(table, "y ~ x", where="x == 1 or x == 3")


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_where_on_the_command_line(command, tmp_path, capsys, monkeypatch):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    saved = tmp_path / "model.json"
    arguments = [str(tmp_path / "rows.csv"), "y ~ z", "--where", WHERE, "--save", str(saved)]
    monkeypatch.setattr(sys, "argv", ["kaiki", command, *arguments])
    with pytest.raises(SystemExit):
        main()
    assert f"Left out {ROWS - len(CHOSEN)} of" in capsys.readouterr().out
    assert kaiki.load(saved).n == len(CHOSEN)


def test_a_level_that_no_row_has_is_pointed_out():
    hint = 'No row has "A" in column "g". Did you mean "a"?'
    assert hint in kaiki.fit(FRAME, "y ~ x", where='g != "A"').notes
    with pytest.raises(kaiki.DataError, match=f"None of the table's 90 rows meets .* {hint}"):
        kaiki.fit(FRAME, "y ~ x", where='g == "A"')


@pytest.mark.parametrize(
    ("nested", "written_out"),
    [
        ("g/x", "g + g:x"),
        ("g/(x + z)", "g + g:x + g:z"),
        ("g/C(flag)/x", "g + g:C(flag) + g:C(flag):x"),
        ("(g + C(flag))/x", "g + C(flag) + g:C(flag):x"),
    ],
)
def test_nesting(nested, written_out):
    assert kaiki.fit(FRAME, f"y ~ {nested}").terms == kaiki.fit(FRAME, f"y ~ {written_out}").terms


@pytest.mark.parametrize(
    ("terms", "hint"),
    [
        ("bs(x, df=4)", "spline(x, 4)"),
        ("splines.ns(x, 4)", "spline(x, 4)"),
        ('relevel(g, "b")', 'C(g, ref="a")'),
        ('C(g, Treatment("b"))', 'C(g, ref="a")'),
        ("as.factor(g)", "Did you mean C?"),
        ("np.log(x)", "Did you mean log?"),
        ("np.arctan(x)", "Did you mean atan?"),
        ("np.maximum(x, 0)", "max(a, b)"),
        ('I(g %in% c("a", "b"))', 'g == "a" or g == "b"'),
        ('I(g in ["a"])', 'g == "a" or g == "b"'),
        ("I(x > 0 & z > 0)", "the word and"),
        ("I(x > 0 | z > 0)", "the word or"),
        ("I(!flag)", "the word not"),
        ("I(x + z = 0)", "Write == to compare"),
        ("I(x = 0)", "Write == to compare"),
        ("I(0 < x < 1)", "1 < x and x < 5"),
        ("I(g == g)", "two columns of text"),
        ("I(x <> 0)", "== and !="),
        ("I(g == a)", 'put it in quotes: "a"'),
        ("I(flag == TRUE)", "1 for true"),
        ('I(g < "b")', "only by == or !="),
        ("I(d > 2020-03-01)", "a date in quotes"),
        ('I(d > "03/01/2020")', "not one certain date"),
        ('I(month(d) == "Marzipan")', "is no month"),
        ("x + z > 0", "inside I()"),
        ("x/z", "I(a/b)"),
        ('"x"', "backticks"),
        ("max(x)", "two or more"),
        ("x | log(z)", "cannot be absorbed"),
    ],
)
def test_a_mistake_gets_the_right_spelling(terms, hint):
    with pytest.raises(kaiki.KaikiError) as caught:
        kaiki.fit(FRAME, f"y ~ {terms}")
    assert hint in str(caught.value)


def test_pi_keeps_its_name_and_the_operators_may_be_columns():
    table = {"and": X, "or": Z, "not": X * Z, "y": FRAME.y}
    model = kaiki.fit(table, "y ~ and + or + not + sin(2*pi*or)")
    assert model.terms == ("Intercept", "and", "or", "not", "sin(2*pi*`or`)")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("where", "x >"),
        ("where", "unknown > 0"),
        ("where", 3),
        ("derived", []),
        ("derived", ["month(d)", 'g != "b"', "y"]),
        ("raw", [["d", "clock"], ["g", "text"], ["x", "number"]]),
        ("orders", [["month(d)", ["Jan", "Jan"]]]),
        ("references", [["unknown", "a"]]),
    ],
)
def test_a_damaged_design_is_refused(key, value, tmp_path):
    path = tmp_path / "model.json"
    kaiki.fit(FRAME, "y ~ month(d)", where=WHERE).save(path)
    saved = json.loads(path.read_text())
    saved["design"][key] = value
    path.write_text(json.dumps(saved))
    with pytest.raises(kaiki.KaikiError, match="damaged"):
        kaiki.load(path)


SIX_ROWS = {"x": [1, 2, 3, 4, 5, 6], "g": list("ababab"), "y": [2, 1, 5, 3, 9, 7]}


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    ("where", "count"), [("v == 0.1", 3), ("v <= 0.1", 3), ("0.1 < v", 2), ("v >= 7/10", 2)]
)
def test_a_float32_cell_equals_the_number_that_it_shows(dtype, where, count):
    table = pd.DataFrame(SIX_ROWS).assign(v=pd.array([0.1, 0.7, 0.1, 0.7, 0.1, None], dtype))
    assert kaiki.fit(table, "y ~ 1", where=where).n == count


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("x ＞ ２ and x ＜＝ 5", "x > 2 and x <= 5"),
        ("x≧2 and x≠4", "x >= 2 and x != 4"),
        ("g！＝＂a＂", 'g != "a"'),
        ("g ＝＝ ”b” or g == “c”", 'g == "b" or g == "c"'),
    ],
)
def test_full_width_signs_and_typeset_quotes(typed, plain):
    model = kaiki.fit(SIX_ROWS, "y ~ x", where=typed)
    assert model.notes == kaiki.fit(SIX_ROWS, "y ~ x", where=plain).notes


@pytest.mark.parametrize("term", ["log(x - 1)", "sqrt(x - 2)", "I(1/(x - 3))"])
def test_the_condition_that_an_error_advises_mends_the_fit(term):
    with pytest.raises(kaiki.DataError, match="--where") as error:
        kaiki.fit(SIX_ROWS, f"y ~ {term}")
    where = str(error.value).split('--where "')[1].removesuffix('".')
    assert kaiki.fit(SIX_ROWS, f"y ~ {term}", where=where).n == 5


def test_the_condition_that_compare_advises_gives_both_models_the_same_rows():
    table = {
        "x": [1, 2, None, 4, 5, 6, 7, 9, 8],
        "g": [*"abababa", None, "b"],
        "y": [2, 1, 5, 3, 9, 7, 4, 4, 6],
    }
    formulas = ["y ~ 1", "y ~ x + g + lag(y)"]
    with pytest.raises(kaiki.UsageError, match="same rows") as error:
        kaiki.compare(*(kaiki.fit(table, formula) for formula in formulas))
    where = str(error.value).split("no missing cell: ")[1]
    small, large = (kaiki.fit(table, formula, where=where) for formula in formulas)
    assert small.n == large.n == 6
    assert 0 < kaiki.compare(small, large).p < 1


def test_a_degree_adds_no_powers_of_a_condition():
    model = kaiki.fit(SIX_ROWS, 'y ~ x + I(x > 3) + I(g == "a")', degree=2)
    assert list(model.terms) == ["Intercept", "x", "x^2", "I(x > 3)", 'I(g == "a")']
