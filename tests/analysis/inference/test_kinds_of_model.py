"""Each kind of model gets the right answers, or is refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest

import kaiki

FORMULA = "y ~ x*a + z"
SAVED = Path(__file__).parents[2] / "model/saved"


def answers(model):
    means = model.means("a")
    test = model.test("x = z", "a[q] = 1")
    parts = [model.anova().f[:-1], means.mean, means.stderr, means.pairs.p, [test.f_statistic]]
    return np.concatenate([*parts, model.cov.ravel()])


def rows(table, chosen):
    return {name: values[chosen] for name, values in table.items()}


def test_updates_merges_groups_and_descents_agree_with_one_fit(trial):
    expected = pytest.approx(answers(kaiki.fit(trial, FORMULA)), rel=1e-7)
    first = rows(trial, trial["a"] != "p")
    rest = rows(trial, trial["a"] == "p")
    assert answers(kaiki.fit(first, FORMULA).update(rest)) == expected
    assert answers(kaiki.merge([kaiki.fit(rest, FORMULA), kaiki.fit(first, FORMULA)])) == expected
    assert answers(kaiki.fit(trial, FORMULA, solver="gd")) == expected


def test_a_group_that_lacks_the_baseline(trial):
    table = trial | {"site": np.where((trial["a"] == "p") | (trial["c"] == "m"), "one", "two")}
    group = kaiki.fit_groups(table, FORMULA, by="site")["two"]
    alone = kaiki.fit(rows(table, table["site"] == "two"), FORMULA)
    assert group.means("a").level == ("q", "r")
    assert group.means("a").stderr == pytest.approx(alone.means("a").stderr)
    assert group.anova().sum_sq == pytest.approx(alone.anova().sum_sq)


def test_forgetting_leaves_fractional_degrees_of_freedom(trial):
    model = kaiki.fit(trial, FORMULA).update(trial, forget=0.33)
    assert model.anova().df[-1] == model.df_resid
    assert model.test("z").p == pytest.approx(model.coefficient("z").p)


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}], ids=["classical", "hc1"])
def test_absorbed_effects_agree_with_categories(trial, options):
    absorbed = kaiki.fit(trial, f"{FORMULA} | firm + b", **options)
    written = kaiki.fit(trial, f"{FORMULA} + firm + b", **options)
    assert absorbed.cov == pytest.approx(written.cov[1:7, 1:7])
    assert absorbed.test("x = z").p == pytest.approx(written.test("x = z").p)
    assert absorbed.anova().term == ("x", "a", "x:a", "z", "Residuals")
    assert absorbed.anova().f[:4] == pytest.approx(written.anova().f[:4])
    assert absorbed.means("a").pairs.p == pytest.approx(written.means("a").pairs.p)
    everyone = trial | {name: np.full(120, trial[name].mean()) for name in "xz"}
    mean = written.predict(everyone | {"a": np.full(120, "q")}).mean()
    assert absorbed.means("a").mean[1] == pytest.approx(mean)
    assert np.isnan(absorbed.means("a").stderr).all() == absorbed.robust
    with pytest.raises(kaiki.UsageError, match="absorbed levels take its place"):
        absorbed.test("Intercept = 0")
    with pytest.raises(kaiki.UsageError, match='"firm" is absorbed'):
        absorbed.means("firm")


def test_a_term_that_is_constant_within_absorbed_levels_is_not_tested(trial):
    model = kaiki.fit(trial | {"age": np.arange(120) % 17 * 1.1}, "y ~ x + age | firm")
    assert model.test("x").p == pytest.approx(model.p[0])
    assert model.anova().df.tolist() == [1, 0, 102]
    with pytest.raises(kaiki.UsageError, match="cannot be estimated"):
        model.test("age")


def test_comparing_absorbed_and_clustered_models(trial):
    small = kaiki.fit(trial, "y ~ x")
    found = kaiki.compare(small, kaiki.fit(trial, "y ~ x | firm"))
    assert found.added == ("firm",)
    assert found.p == pytest.approx(kaiki.compare(small, kaiki.fit(trial, "y ~ x + firm")).p)
    with pytest.raises(kaiki.UsageError, match='absorbs "b"'):
        kaiki.compare(kaiki.fit(trial, "y ~ x | b"), kaiki.fit(trial, "y ~ x | firm"))

    large = kaiki.fit(trial, "y ~ x + a | firm", cluster="firm")
    found = kaiki.compare(kaiki.fit(trial, "y ~ x | firm"), large)
    assert (found.df_resid, found.p) == (16, pytest.approx(large.test("a[q]", "a[r]").p))
    assert "Robust (clustered) F(2, 16)" in found._repr_html_()
    with pytest.raises(kaiki.UsageError, match="no robust errors"):
        kaiki.compare(small, large)


MODELS_WITHOUT_ERRORS = {
    "penalised": lambda table: kaiki.fit(table, FORMULA, lasso=0.1),
    "stopped short": lambda table: kaiki.fit(
        table, FORMULA, solver=kaiki.GradientDescent(0.001, steps=3)
    ),
    "learner": lambda table: kaiki.Learner(FORMULA).learn(table).model(),
    "as many coefficients as rows": lambda table: kaiki.fit(rows(table, slice(2)), "y ~ x"),
}


@pytest.mark.parametrize("kind", MODELS_WITHOUT_ERRORS)
def test_a_model_without_errors_is_refused_by_name(trial, kind):
    model = MODELS_WITHOUT_ERRORS[kind](trial)
    questions = [
        lambda: model.cov,
        lambda: model.test("x"),
        model.anova,
        lambda: model.means("a"),
        lambda: model.coefficients(level=0.9),
    ]
    for ask in questions:
        with pytest.raises(kaiki.UsageError, match=kind):
            ask()
    assert model.coefficient("x").coef == model.coef[model.terms.index("x")]
    assert model.residuals(trial).fitted == pytest.approx(model.predict(trial))
    assert str(kaiki.side_by_side([model])).split()[-2:] == ["Errors", "none"]


def test_a_wide_model_is_refused_by_name():
    with pytest.raises(kaiki.UsageError, match="wide model"):
        kaiki.load(SAVED / "v2-block.model.json").anova()


def test_a_model_saved_by_the_first_version():
    model = kaiki.load(SAVED / "v1-exact.model.json")
    assert np.sqrt(model.cov.diagonal()) == pytest.approx(model.stderr, nan_ok=True)


def test_residuals_line_up_with_the_rows(trial):
    model = kaiki.fit(trial, "log(y) ~ x")
    found = model.residuals({"x": [1, None, 3, 4], "y": [2, 2, None, -1]})
    fitted = model.coef[0] + model.coef[1] * np.array([1, np.nan, 3, 4])
    assert found.fitted == pytest.approx(fitted, nan_ok=True)
    assert (
        found.table()["residual"].to_pylist() == [pytest.approx(np.log(2) - fitted[0])] + [None] * 3
    )

    X = np.column_stack([trial["x"], trial["z"]])
    by_position = kaiki.fit(X, trial["y"])
    residuals = by_position.residuals(X, trial["y"]).residual
    assert residuals == pytest.approx(trial["y"] - by_position.predict(X))


def test_every_result_prints_and_converts_with_its_text_inert(trial):
    label = "<b>\x1b[2J"
    table = trial | {"a": np.where(trial["a"] == "q", label, trial["a"]), label: trial["y"]}
    model = kaiki.fit(table, f"`{label}` ~ x + a", intercept=False)
    term = f"a[{label}]"
    means = model.means("a")
    results = [model.test(term), model.anova(), means, means.pairs, model.residuals(table)]
    for result in [*results, model.coefficient(term), model.coefficients()]:
        assert "<b>\\x1b[2J" in str(result)
        assert "&lt;b&gt;\\x1b[2J" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
        assert set(result.table().column_names) <= set(json.loads(json.dumps(result.to_dict())))
