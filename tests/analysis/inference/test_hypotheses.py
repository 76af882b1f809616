from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import kaiki


def wald(model, matrix, values):
    matrix = np.array(matrix, float)
    distances = matrix @ model.coef - values
    return distances @ np.linalg.solve(matrix @ model.cov @ matrix.T, distances) / len(matrix)


def test_the_covariance_is_the_textbook_one(trial):
    model = kaiki.fit(trial, "y ~ x + z + both + x^2", weights="w")
    X = np.column_stack([np.ones(120), trial["x"], trial["z"], trial["x"] ** 2])
    expected = model.sigma**2 * np.linalg.inv(X.T * trial["w"] @ X)
    kept = [0, 1, 2, 4]
    assert model.cov[np.ix_(kept, kept)] == pytest.approx(expected, rel=1e-9)
    assert np.isnan(model.cov[3]).all()
    assert np.isnan(model.cov[:, 3]).all()


@pytest.mark.parametrize(
    ("options", "df"),
    [({}, 115), ({"weights": "w", "errors": "hc2"}, 115), ({"cluster": "firm"}, 16)],
    ids=["classical", "hc2", "clustered"],
)
def test_joint_and_single_tests_use_the_models_errors(trial, options, df, tmp_path):
    kaiki.fit(trial, "y ~ x + z + a", **options).save(tmp_path / "m.json")
    model = kaiki.load(tmp_path / "m.json")
    assert np.sqrt(model.cov.diagonal()) == pytest.approx(model.stderr)
    joint = model.test("2*x - z/4 = 1", "a[q] = a[r] + Intercept")
    expected = wald(model, [[0, 2, -0.25, 0, 0], [-1, 0, 0, 1, -1]], [1, 0])
    assert (joint.f_statistic, joint.df, joint.df_resid) == (pytest.approx(expected), 2, df)
    assert joint.p == pytest.approx(stats.f.sf(expected, 2, df))
    assert joint.to_dict()["estimate"] is None

    single = model.test("3*x = z + 2")
    weights = np.array([0, 3, -1, 0, 0])
    assert single.estimate == pytest.approx(weights @ model.coef - 2)
    assert single.stderr == pytest.approx(np.sqrt(weights @ model.cov @ weights))


@pytest.mark.parametrize(
    "text",
    ["x=z", "x - z", "-z == -x", "(x + z)/2 = z", "2*(x - z)*3 = 0", "`x` ＝ z", "x − 1e0*z = 0."],
)
def test_spellings_of_one_hypothesis(trial, text):
    model = kaiki.fit(trial, "y ~ x + z")
    assert model.test(text).f_statistic == pytest.approx(wald(model, [[0, 1, -1]], [0]))


def test_every_printed_name_can_be_written(trial):
    labels = ["a", "b = c", "x] + [", "-1, 2", "東京", "`", "\x1b[2J", "b"]
    table = trial | {"g": np.resize(labels, 120), "k": np.arange(120) % 7 - 3.5}
    table |= {name: np.sin(np.arange(120) * k) for k, name in enumerate(["x - z", "x^2", "x 2"], 1)}
    formula = "y ~ x + z + x^2 + `x - z` + `x^2` + `x 2` + I(x/z - 1) + log(x)*g + C(k) + x:z"
    model = kaiki.fit(table, formula)
    printed = [line.split("  ")[0] for line in str(model.coefficients()).splitlines()[4:]]
    for name, shown, coef, t in zip(model.terms, printed, model.coef, model.t, strict=True):
        assert model.test(f"{name} = 0").f_statistic == pytest.approx(t**2)
        assert model.test(f"1-2*{shown}=1").estimate == pytest.approx(-2 * coef)
        assert model.coefficient(name).coef == coef


def test_a_whole_terms_name_tests_all_its_coefficients(trial):
    model = kaiki.fit(trial, "y ~ x*a + b", errors="hc1")
    result = model.test("x:a", "b")
    assert result.hypotheses == ("x:a[q] = 0", "x:a[r] = 0", "b[t] = 0", "b[u] = 0")
    assert result.f_statistic == pytest.approx(wald(model, np.eye(8)[4:], np.zeros(4)))


def test_a_whole_term_is_found_by_its_columns_in_any_order(trial):
    model = kaiki.fit(trial, 'y ~ x*C(a, ref="r")')
    assert model.test("a").hypotheses == ("C(a)[p] = 0", "C(a)[q] = 0")
    assert model.test("a:x").hypotheses == ("x:C(a)[p] = 0", "x:C(a)[q] = 0")


def test_a_name_that_is_a_number_takes_backticks(trial):
    model = kaiki.fit({"2020": trial["x"], "y": trial["y"]}, "y")
    assert model.test("`2020` = 2020").estimate == pytest.approx(model.coef[1] - 2020)
    with pytest.raises(kaiki.UsageError, match="backticks"):
        model.test("2020 = 0")


def test_a_redundant_hypothesis_adds_nothing(trial):
    model = kaiki.fit(trial, "y ~ x + z + a")
    result = model.test("x = z = 0.1", "3*x = 0.3, x + z = 0.2")
    assert result.df == 2
    assert result.f_statistic == pytest.approx(model.test("x = 0.1", "z = 0.1").f_statistic)
    assert len(result.notes) == 2


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x = 1", "z = 1", "x = z + 1e-30"], "contradicts"),
        (["x = x"], "says nothing"),
        (["xx = 0"], 'no term "xx". Did you mean "x"'),
        (["a[w] = 0"], r'no term "a\[w\]"'),
        (["x^2"], r'no term "x\^2"'),
        (["a[p] = a[q]"], "is the baseline"),
        (["a = 0"], "is a category"),
        (["x*z = 0"], "not linear"),
        (["1/x = 2"], "not linear"),
        (["x/0 = 2"], "divides by 0"),
        (["x > 0"], "expected"),
        (["2 x"], "expected"),
        ([""], "expected a term"),
        (["(x = 1"], "closing bracket"),
        (["x = 1e999"], "range of float64"),
        (["__import__('os').getcwd() = 0"], "no term"),
        ([], "one or more"),
        ([["x = 0"]], "not text"),
    ],
)
def test_a_bad_hypothesis_is_named(trial, texts, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(trial, "y ~ x + z + a").test(*texts)


def test_deep_nesting_is_refused(trial):
    with pytest.raises(kaiki.LimitError):
        kaiki.fit(trial, "y ~ x").test("(" * 5000 + "x")


def test_only_estimable_hypotheses_are_tested(trial):
    model = kaiki.fit(trial, "y ~ x + z + both + a*e")
    plain = kaiki.fit(trial, "y ~ x + z + a*e")
    result = model.test("x + 2*both = 1", "z + both = 0", "a[r]:e[t]")
    assert result.f_statistic == pytest.approx(plain.test("x = 1", "z", "a[r]:e[t]").f_statistic)
    assert model.test("Intercept").f_statistic == pytest.approx(plain.t[0] ** 2)
    for text in ["x", "both", "x + 2.000001*both", "a[q]:e[t]", "a[r] = 1e-20*a[q]:e[t]"]:
        with pytest.raises(kaiki.UsageError, match="cannot be estimated"):
            model.test(text)


def test_tests_keep_their_digits_far_from_zero(trial):
    """Moving x and y changes the coefficients, but not what is true of the curve."""
    shift = 2**26
    near = {"x": np.round(trial["x"] * 64) / 64, "y": np.round(trial["y"] * 64) / 64}
    far = {"x": near["x"] + shift, "y": near["y"] + shift**1.5}
    formula = "y ~ x*a + x^2 + x^3"
    near_model = kaiki.fit(trial | near, formula)
    far_model = kaiki.fit(trial | far, formula)

    def ask(model, x, y):
        height = f"Intercept + {x}*x + {x**2}*x^2 + {x**3}*x^3 = {y}"
        slope = f"x + {2 * x}*x^2 + {3 * x**2}*x^3 = {Fraction(9, 8)}"
        tests = [[height], [slope], [height, slope], ["a[q]", "x:a[q]"], ["x", "x^2", "x^3"]]
        return [model.test(*texts).f_statistic for texts in tests]

    expected = ask(near_model, 4, 5)
    assert ask(far_model, 4 + shift, 5 + 2**39) == pytest.approx(expected, rel=1e-10)


def test_too_few_clusters_leave_f_undefined(trial):
    result = kaiki.fit(trial, "y ~ x + z + a", cluster="b").test("x", "z", "a[q]")
    assert np.isnan(result.p)
    assert "too few" in str(result)


def test_intervals_at_any_level(trial):
    model = kaiki.fit(trial, "y ~ x + z + both", cluster="firm")
    table = model.coefficients("z", "both", level=0.8)
    half_width = stats.t.ppf(0.9, 16) * model.stderr[2]
    assert table.ci_low[0] == pytest.approx(model.coef[2] - half_width)
    assert model.coefficient("z", 0.8).ci_high == pytest.approx(model.coef[2] + half_width)
    assert "80% low" in str(table)
    assert "aliased" in str(table)
    assert model.coefficients().table() == model.table()
    with pytest.raises(kaiki.UsageError, match="between 0 and 1"):
        model.coefficients(level=95)
