from itertools import product

import numpy as np
import pytest

import kaiki


def columns(table, term):
    """Every level gets a column, so the span does not depend on any baseline."""
    choices = []
    for factor in term.split(":"):
        name, _, power = factor.partition("^")
        values = table[name]
        if values.dtype.kind == "U":
            choices.append([values == level for level in np.unique(values)])
        else:
            choices.append([values ** int(power or 1)])
    return [np.prod(parts, axis=0) for parts in product(*choices)]


def refit(table, terms, *, intercept):
    """Return the rank and the weighted residual sum of squares."""
    parts = [column for term in terms for column in columns(table, term)]
    root = np.sqrt(table["w"])
    X = np.column_stack([np.full(120, float(intercept)), *parts]) * root[:, None]
    coef, _, rank, _ = np.linalg.lstsq(X, table["y"] * root, rcond=1e-10)
    return rank, np.sum((table["y"] * root - X @ coef) ** 2)


@pytest.mark.parametrize(
    "right",
    [
        "a*b*c",
        "x*a + x^2 + x^2:a + z",
        "x*z + a",
        "a*e + x",
        "a*h*x",
        "a*x + z + both",
        "a + a:x",
        "0 + a + x",
        "0 + x*z",
    ],
)
def test_each_line_compares_two_models(trial, right):
    model = kaiki.fit(trial, f"y ~ {right}", weights="w")
    anova = model.anova()
    *terms, last = anova.term
    intercept = not right.startswith("0")
    for term, df, sum_sq, f in zip(terms, anova.df, anova.sum_sq, anova.f, strict=False):
        others = [other for other in terms if not {*term.split(":")} <= {*other.split(":")}]
        small_rank, small_rss = refit(trial, others, intercept=intercept)
        large_rank, large_rss = refit(trial, [*others, term], intercept=intercept)
        assert df == large_rank - small_rank, term
        assert sum_sq == pytest.approx(small_rss - large_rss, rel=1e-8, abs=1e-9), term
        assert f == pytest.approx(sum_sq / df / model.sigma**2 if df else np.nan, nan_ok=True)
    assert (last, anova.df[-1]) == ("Residuals", model.df_resid)
    assert anova.sum_sq[-1] == pytest.approx(refit(trial, terms, intercept=intercept)[1])


def test_the_table_is_in_the_formulas_order(trial):
    table = kaiki.fit(trial, "y ~ x:a + z + a + x").anova().table()
    assert table.column_names == ["term", "df", "sum_sq", "f", "p"]
    assert table["term"].to_pylist() == ["x:a", "z", "a", "x", "Residuals"]
    assert table["p"][-1].as_py() is None


def test_a_splines_columns_are_one_term(trial):
    model = kaiki.fit(trial, "y ~ spline(x, 3)*a + z")
    anova = model.anova()
    assert anova.term == ("spline(x)", "a", "spline(x):a", "z", "Residuals")
    assert anova.df[:4].tolist() == [3, 2, 6, 1]
    additive = kaiki.fit(trial, "y ~ spline(x, 3) + a + z")
    assert anova.f[2] == pytest.approx(kaiki.compare(additive, model).f_statistic)
    assert anova.sum_sq[0] == pytest.approx(additive.anova().sum_sq[0])
    assert model.test("spline(x):a").f_statistic == pytest.approx(anova.f[2])
    assert model.test("spline(x)[2] = 0").p == pytest.approx(model.p[2])


def test_clustered_errors_agree_with_car(trial):
    """Anova(m, vcov. = vcovCL(m, ~firm)) in R, on these synthetic rows."""
    anova = kaiki.fit(trial, "y ~ x*a + b", cluster="firm").anova()
    assert anova.f[:-1] == pytest.approx(
        [257.28522861, 5.7542056081, 0.80235456443, 2.332318903], rel=1e-9
    )
    assert anova.df_resid == 16


def test_the_analysis_keeps_its_digits_far_from_zero(trial):
    near = {name: np.round(trial[name] * 64) / 64 for name in "xzy"}
    far = {name: values + 2**40 for name, values in near.items()}
    expected = kaiki.fit(trial | near, "y ~ x*z*a + a*e").anova()
    found = kaiki.fit(trial | far, "y ~ x*z*a + a*e").anova()
    assert found.df.tolist() == expected.df.tolist()
    assert found.sum_sq == pytest.approx(expected.sum_sq, rel=1e-9)
