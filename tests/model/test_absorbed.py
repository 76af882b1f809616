"""Absorbed effects, against exact fractions and against the same model with indicator columns."""

import json
import warnings

import numpy as np
import pyarrow as pa
import pytest
from oracle import least_squares

import kaiki
from kaiki import KaikiWarning, LimitError, UsageError


def panel(seed=0, rows=240, firms=25, years=6):
    random = np.random.default_rng(seed)
    firm = random.integers(firms, size=rows)
    year = random.integers(years, size=rows)
    x = random.normal(size=rows) + random.normal(size=firms)[firm] + year / 3
    z = random.normal(size=rows) + 50
    g = random.choice(["a", "b", "c"], rows)
    y = 2 * x - z + (g == "b") + random.normal(size=firms)[firm] + random.normal(size=rows)
    return {
        "y": y,
        "x": x,
        "z": z,
        "g": g,
        "firm": firm,
        "year": 2000 + year,
        "plant": random.choice(["p", "q", "r", "s"], rows),
        "w": random.uniform(0.1, 5, rows),
    }


def indicators(*columns):
    return [1.0 * (column == level) for column in columns for level in np.unique(column)[1:]]


def rows_of(data, rows):
    return {name: column[rows] for name, column in data.items()}


def with_indicators(data, terms, absorbed, **options):
    categories = " + ".join(f"C({name})" for name in absorbed)
    return kaiki.fit(data, f"y ~ {categories} + {terms}", **options)


def assert_same_terms(model, other, rtol=1e-9):
    positions = [other.terms.index(term) for term in model.terms]
    np.testing.assert_allclose(model.coef, other.coef[positions], rtol=rtol)
    np.testing.assert_allclose(model.stderr, other.stderr[positions], rtol=rtol)


@pytest.mark.parametrize("absorbed", [["firm"], ["year", "firm"], ["firm", "year", "plant"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_every_digit_where_the_levels_explain_nearly_all(absorbed, weights):
    data = panel(rows=60, firms=7, years=4)
    data["x"] += 1e6 * data["firm"]
    data["y"] += 3e6 * data["firm"] ** 2
    model = kaiki.fit(data, f"y ~ x + z | {' + '.join(absorbed)}", weights=weights)
    columns = [*indicators(*(data[name] for name in absorbed)), data["x"], data["z"]]
    answer = least_squares(columns, data["y"], data["w"] if weights else None)
    assert model.terms == ("x", "z")
    np.testing.assert_allclose(model.coef, answer.coef[-2:], rtol=1e-13)
    np.testing.assert_allclose(model.stderr, answer.stderr[-2:], rtol=1e-12)


@pytest.mark.parametrize("terms", ["x + z", "x*g + z + z^2", "x:z"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_statistics_and_predictions_are_those_of_indicator_columns(terms, weights):
    data = panel()
    model = kaiki.fit(data, f"y ~ {terms} | firm + year", weights=weights)
    full = with_indicators(data, terms, ["firm", "year"], weights=weights)
    assert_same_terms(model, full)
    for name in ("df_resid", "sigma", "r_squared", "adj_r_squared", "aic", "bic"):
        assert getattr(model, name) == pytest.approx(getattr(full, name), rel=1e-10), name
    levels_alone = kaiki.fit(data, "y ~ C(firm) + C(year)", weights=weights)
    within = 1 - (1 - full.r_squared) / (1 - levels_alone.r_squared)
    assert model.within_r_squared == pytest.approx(within, rel=1e-10)

    new = panel(seed=1, rows=30)
    np.testing.assert_allclose(model.predict(new), full.predict(new), rtol=1e-10)
    for kind in ("prediction", "confidence"):
        np.testing.assert_allclose(
            model.predict_interval(new, kind), full.predict_interval(new, kind), rtol=1e-9
        )


@pytest.mark.parametrize("errors", ["hc1", "hc2", "hc3", "hac"])
def test_robust_errors_count_the_levels(errors):
    data = panel()
    model = kaiki.fit(data, "y ~ x + z | firm + year", errors=errors, weights="w")
    full = with_indicators(data, "x + z", ["firm", "year"], errors=errors, weights="w")
    assert_same_terms(model, full)
    with pytest.raises(UsageError, match="absorbed effects"):
        model.predict_interval(data, "confidence")


@pytest.mark.parametrize(("cluster", "nested"), [("firm", 24), ("region", 24), ("plant", 0)])
def test_levels_nested_in_clusters_take_no_degrees_of_freedom(cluster, nested):
    data = panel()
    data["region"] = data["firm"] // 3
    model = kaiki.fit(data, "y ~ x + z | firm + year", cluster=cluster)
    full = with_indicators(data, "x + z", ["firm", "year"], cluster=cluster)
    factor = np.sqrt(full.df_resid / (full.df_resid + nested))
    positions = [full.terms.index("x"), full.terms.index("z")]
    np.testing.assert_allclose(model.stderr, full.stderr[positions] * factor, rtol=1e-9)
    assert not any("cannot measure" in note for note in model.notes)


def test_diagnostics_have_an_entry_for_each_term():
    data = panel()
    found = kaiki.fit(data, "y ~ x + z | firm").diagnose(data)
    robust = with_indicators(data, "x + z", ["firm"], errors="hc3")
    expected = [robust.coefficient(term).stderr for term in ("x", "z")]
    np.testing.assert_allclose(found.robust_stderr, expected, rtol=1e-9)
    assert found.vif[0] == pytest.approx(found.vif[1])  # as with any two terms


def test_effects_are_the_coefficients_of_indicator_columns():
    data = panel()
    model = kaiki.fit(data, "y ~ x + z | firm + year")
    full = with_indicators(data, "x + z", ["firm", "year"])
    coef = dict(zip(full.terms, full.coef, strict=True))
    for row in model.effects().table().to_pylist():
        expected = coef.get(f"C({row['category']})[{row['level']}]", 0)
        expected += coef["Intercept"] * (row["category"] == "firm")
        assert row["effect"] == pytest.approx(expected, abs=1e-9)
    assert model.effects("year").level == tuple(map(str, range(2000, 2006)))
    with pytest.raises(UsageError, match='absorbs "firm" and "year"'):
        model.effects("plant")
    with pytest.raises(UsageError, match="absorbs no category"):
        full.effects()


def test_a_term_that_is_constant_within_levels_is_named():
    data = panel()
    data["size"] = np.sqrt(data["firm"] + 0.1)
    data["age"] = data["year"] - 1.5 * data["firm"]
    model = kaiki.fit(data, "y ~ size + x + year + age | firm + year")
    assert model.aliased == ("size", "year", "age")
    assert model.coef[1] == pytest.approx(kaiki.fit(data, "y ~ x | firm + year").coef[0], rel=1e-14)
    notes = " ".join(model.notes)
    assert '"size" does not vary within the levels of "firm"' in notes
    assert '"year" does not vary within the levels of "year"' in notes
    assert '"age" is determined by "| firm + year"' in notes

    new = rows_of(data, slice(3))
    new["size"] = new["size"] + [0, 0.001, 0]
    with pytest.warns(KaikiWarning, match="1 row that the fit cannot estimate"):
        assert np.isnan(model.predict(new)).tolist() == [False, True, False]
    assert np.isfinite(model.predict(data)).all()


def test_levels_in_sets_that_share_no_rows():
    data = panel()
    data["year"] = data["year"] + 100 * (data["firm"] >= 12)
    model = kaiki.fit(data, "y ~ x | firm + year")
    full = with_indicators(data, "x", ["firm", "year"])
    assert_same_terms(model, full)
    assert model.df_resid == full.df_resid
    assert "share no rows" in model.effects().notes[0]

    new = {"x": [0, 0, 0, 0], "firm": [0, 0, 20, 99], "year": [2001, 2101, 2101, 2001]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert np.isnan(model.predict(new)).tolist() == [False, True, False, True]
    said = " ".join(str(warning.message) for warning in caught)
    assert 'do not link: "0:2101"' in said
    assert 'unseen level of "firm": "99"' in said


def test_a_category_within_another_adds_nothing():
    data = panel()
    data["region"] = data["firm"] // 5
    alone = kaiki.fit(data, "y ~ x | firm")
    model = kaiki.fit(data, "y ~ x | region + firm")
    assert_same_terms(model, alone, rtol=1e-14)
    assert model.df_resid == alone.df_resid


@pytest.mark.parametrize("seed", range(4))
def test_batches_updates_and_merges_change_nothing(seed):
    """The parts differ in their levels, their centres and the size of their weights."""
    data = panel(seed)
    data = rows_of(data, np.argsort(data["g" if seed % 2 else "x"], kind="stable"))
    data["w"] *= np.geomspace(1, 1000, 240)
    data["firm"] = np.where(np.arange(240) % 37, data["firm"], np.nan)
    formula = "y ~ x + x^2 + g | firm + year"
    whole = kaiki.fit(data, formula, weights="w")
    cuts = [0, *sorted(np.random.default_rng(seed).choice(np.arange(60, 180), 2, False)), 240]
    parts = [rows_of(data, slice(cuts[i], cuts[i + 1])) for i in range(3)]

    streamed = kaiki.fit(map(pa.table, parts), formula, weights="w")
    updated = kaiki.fit(parts[0], formula, weights="w").update(parts[1]).update(parts[2])
    formulas = [formula, "y ~ g + x + x^2 | year + firm", formula]
    merged = kaiki.merge(
        [kaiki.fit(*pair, weights="w") for pair in zip(parts, formulas, strict=True)]
    )
    for model in (streamed, updated, merged):
        assert_same_terms(model, whole, rtol=1e-13)
        np.testing.assert_allclose(model.effects().effect, whole.effects().effect, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("years", [5, 600])
def test_a_large_panel_with_threads_and_compiled_sums(years):
    """The pairs of levels fill a grid with few years, and are sorted with many."""
    data = panel(rows=150_000, firms=5_000, years=years)
    model = kaiki.fit(data, "y ~ x + z | year + firm", weights="w")
    within = np.array([data["x"], data["z"], data["y"]])
    for _ in range(25):  # alternating projections
        for levels in (data["firm"], data["year"] - 2000):
            totals = np.bincount(levels, data["w"])
            within -= [(np.bincount(levels, data["w"] * own) / totals)[levels] for own in within]
    within *= np.sqrt(data["w"])
    coef, rss, *_ = np.linalg.lstsq(within[:2].T, within[2])
    np.testing.assert_allclose(model.coef, coef, rtol=1e-12)
    assert model.sigma**2 == pytest.approx(rss[0] / (150_000 - 5_000 - years - 1), rel=1e-12)


def test_a_ridge_leaves_the_effects_free():
    data = panel()
    data["size"] = np.sqrt(data["firm"] + 0.1)
    model = kaiki.fit(data, "y ~ x + z + size | firm", ridge=0.3)
    dummies = np.array([np.ones(240), *indicators(data["firm"])]).T
    columns = np.array([data["x"], data["z"], data["y"]]).T
    *X, y = (columns - dummies @ np.linalg.lstsq(dummies, columns)[0]).T
    X = np.array(X).T
    expected = np.linalg.solve(X.T @ X / 240 + 0.3 * np.diag(X.var(axis=0)), X.T @ y / 240)
    np.testing.assert_allclose(model.coef, [*expected, 0], rtol=1e-10)
    residuals = data["y"] - model.predict(data)
    np.testing.assert_allclose(np.bincount(data["firm"], residuals), 0, atol=1e-9)


def test_the_levels_hold_the_constant_in_any_case():
    data = panel()
    model = kaiki.fit(data, "y ~ x | firm")
    assert kaiki.fit(data, "y ~ x - 1 | firm").coef == model.coef
    alone = kaiki.fit(data, "y ~ 1 | firm")
    means = np.bincount(data["firm"], data["y"]) / np.bincount(data["firm"])
    assert alone.terms == ()
    np.testing.assert_allclose(alone.effects().effect, means, rtol=1e-13)
    assert 'Absorbed: "firm" (25 levels)' in str(alone)


def test_a_saved_model_is_whole(tmp_path):
    data = panel()
    model = kaiki.fit(data, "y ~ x + g | firm + year", weights="w")
    model.save(tmp_path / "model.json")
    loaded = kaiki.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert json.loads((tmp_path / "model.json").read_text())["terms"] == ["x", "g[b]", "g[c]"]
    np.testing.assert_allclose(loaded.predict_interval(data), model.predict_interval(data), 1e-14)
    more = panel(seed=5, firms=30)
    assert_same_terms(loaded.update(more), model.update(more), rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"solver": "gd"}, "a descent"), ({"solver": "sgd"}, "a descent"), ({"cv": 5}, "cross-valid")],
)
def test_what_cannot_be_combined_is_named(options, words):
    with pytest.raises(UsageError, match=f"Absorbed effects cannot be combined with {words}"):
        kaiki.fit(panel(), "y ~ x | firm", **options)


def test_groups_forgetting_and_unlike_merges_are_refused():
    data = panel()
    model = kaiki.fit(data, "y ~ x | firm")
    with pytest.raises(UsageError, match="combined with groups"):
        kaiki.fit_groups(data, "y ~ x | firm", by="g")
    with pytest.raises(UsageError, match="forget cannot be combined with absorbed"):
        model.update(data, forget=0.5)
    with pytest.raises(UsageError, match='absorbed categories are "firm" in model 1, and none'):
        kaiki.merge([model, kaiki.fit(data, "y ~ x")])


def test_two_huge_categories_are_refused_by_name():
    ids = np.arange(10_000)
    data = {"y": np.sin(ids), "x": np.cos(ids), "worker": ids // 2, "firm": ids % 4001}
    with pytest.raises(LimitError, match=r'"worker" has at least 5,000 and "firm" has at .* 4,001'):
        kaiki.fit(data, "y ~ x | worker + firm")


def test_a_category_with_many_levels_points_to_the_bar():
    data = panel(rows=600, firms=60)
    assert "| firm" in kaiki.fit(data, "y ~ x + C(firm)").notes[0]
    assert not kaiki.fit(data, "y ~ x + C(year)").notes
    assert not kaiki.fit(data, "y ~ x*C(firm)").notes
