"""Which level of a category has no coefficient."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kaiki

ORDER = ["placebo", "unused", "low", "high"]
ARMS = ["high", "low", "placebo"] * 4
Y = np.array([5.0, 2, 0] * 4) + np.repeat([9, 11, 9.5, 10.5], 3)


def effects(model):
    return {term: round(coef, 6) for term, coef in zip(model.terms, model.coef, strict=True)}


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_ref_names_the_baseline(solver):
    model = kaiki.fit({"arm": ARMS, "y": Y}, 'y ~ C(arm, ref="placebo")', solver=solver)
    assert effects(model) == {"Intercept": 10, "C(arm)[high]": 5, "C(arm)[low]": 2}
    assert 'Baseline: arm = "placebo"' in str(model)


@pytest.mark.parametrize("reference", ["-2", "-2.0", '"-2"'])
def test_a_number_may_be_the_baseline(reference):
    model = kaiki.fit({"dose": [10, -9.5, -2] * 4, "y": Y}, f"y ~ C(dose, ref={reference})")
    assert list(effects(model).items())[1:] == [("C(dose)[-9.5]", 2), ("C(dose)[10]", 5)]


def _parquet(frame, folder):
    frame.write_parquet(folder / "rows.parquet")
    return folder / "rows.parquet"


ENUM = pl.DataFrame({"arm": pl.Series(ARMS, dtype=pl.Enum(ORDER)), "y": Y})
TABLES = {
    "pandas": lambda _: pd.DataFrame({"arm": pd.Categorical(ARMS, ORDER), "y": Y}),
    "polars": lambda _: ENUM,
    "lazy": lambda _: ENUM.lazy(),
    "arrow": lambda _: pa.table({"arm": pd.Categorical(ARMS, ORDER, ordered=True), "y": Y}),
    "parquet": lambda folder: _parquet(ENUM, folder),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_declared_order_is_kept(kind, tmp_path):
    model = kaiki.fit(TABLES[kind](tmp_path), "y ~ arm")
    assert list(effects(model).items()) == [("Intercept", 10), ("arm[low]", 2), ("arm[high]", 5)]
    model = kaiki.fit(TABLES[kind](tmp_path), 'y ~ C(arm, ref="high")')
    assert model.terms[1:] == ("C(arm)[placebo]", "C(arm)[low]")


def test_a_dictionary_that_is_only_an_encoding_has_no_order():
    for arms in (
        pa.array(ARMS[::-1]).dictionary_encode(),
        pl.Series(ARMS[::-1]).cast(pl.Categorical),
    ):
        assert kaiki.fit({"arm": arms, "y": Y}, "y ~ arm").terms[1:] == ("arm[low]", "arm[placebo]")


def test_the_first_model_keeps_its_order_when_rows_are_added(tmp_path):
    kaiki.fit(ENUM, "y ~ arm").save(tmp_path / "model.json")
    first = kaiki.load(tmp_path / "model.json")
    more = {"arm": ["extra", "unused", "high"], "y": [11, 13, 15]}
    expected = [("arm[unused]", 3), ("arm[low]", 2), ("arm[high]", 5), ("arm[extra]", 1)]
    for model in (first.update(more), kaiki.merge([first, kaiki.fit(more, "y ~ arm")])):
        assert list(effects(model).items())[1:] == expected
    plain = kaiki.fit({"arm": ARMS, "y": Y}, "y ~ arm")
    assert plain.update(ENUM).terms == plain.terms


def test_a_learner_takes_the_baseline_once_it_comes():
    learner = kaiki.Learner('y ~ C(arm, ref="placebo")').learn({"arm": ARMS[:2], "y": Y[:2]})
    learner = kaiki.Learner.resume(learner.model()).learn({"arm": ARMS, "y": Y})
    model = learner.model()
    assert model.terms[1:] == ("C(arm)[high]", "C(arm)[low]")
    np.testing.assert_allclose(model.predict({"arm": ARMS}), learner.predict({"arm": ARMS}))


def test_a_wide_model_takes_the_baseline():
    levels = np.arange(4_100).repeat(2)
    model = kaiki.fit({"g": levels, "y": levels * 1.0}, "y ~ C(g, ref=7)")
    np.testing.assert_allclose(model.coef[:3], [7, -7, -6], atol=1e-3)


def test_a_category_with_all_its_levels_has_no_baseline():
    assert "Baseline" not in str(kaiki.fit(ENUM, "y ~ 0 + arm"))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ('C(arm, ref="Placebo")', 'Did you mean "placebo"'),
        ("C(arm, ref=placebo)", "in quotes"),
        ('C(arm, ref="low") + y:C(arm, ref="high")', "two baselines"),
    ],
)
def test_a_wrong_baseline_is_refused(terms, message):
    with pytest.raises(kaiki.KaikiError, match=message):
        kaiki.fit(ENUM, f"y ~ {terms}")


@pytest.mark.parametrize(
    "levels",
    [
        [10, 2, 1],
        pd.interval_range(0, 15, 3),
        pd.Index([(2, 1), (1, 2), (1, 1)], tupleize_cols=False),
    ],
    ids=["numbers", "intervals", "pairs"],
)
def test_the_levels_of_a_categorical_may_be_of_any_type(levels):
    frame = pd.DataFrame({"g": pd.Categorical.from_codes([2, 1, 0] * 4, levels), "y": Y})
    model = kaiki.fit(frame, "y ~ g")
    assert model.baselines == {"g": str(levels[0])}
    np.testing.assert_allclose(model.coef, [10, 2, 5])


def test_a_duckdb_enum_gives_the_order_of_its_levels():
    import duckdb

    rows = "values ('mid', 1), ('low', 2), (null, 4), ('high', 3), ('low', 5)"
    query = f"select g::enum('low', 'mid', 'high') as g, y from ({rows}) as rows(g, y)"
    assert list(kaiki.fit(duckdb.sql(query), "y ~ g").terms) == ["Intercept", "g[mid]", "g[high]"]
