"""Each group's model is the exact fit on that group's rows."""

import datetime
import json
import pickle
import uuid
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Exact, assert_promise, least_squares, noted_sigma_bound
from problems import answer_for, problems

import kaiki


def rows(table, chosen):
    return {name: np.asarray(column)[chosen] for name, column in table.items()}


def from_table(groups, key):
    """A group's rows of the tidy table, as much of a model as `assert_promise` reads."""
    table = groups.table().to_pandas()
    own = table[table.iloc[:, 0] == key]
    coef = own.coef.to_numpy()
    stderr = own.stderr.to_numpy()
    terms = list(own.term)
    aliased = [
        term
        for term, value, error in zip(terms, coef, stderr, strict=True)
        if value == 0 and np.isnan(error)
    ]
    return SimpleNamespace(
        coef=coef, stderr=stderr, terms=terms, aliased=aliased, sigma=own.sigma.iloc[0]
    )


# Small tables are summed by NumPy, and large ones by a compiled kernel.
small_and_large = pytest.mark.parametrize("padding", [0, 150_000], ids=["small", "large"])


def padded(shops, padding, shop):
    """Put `padding` rows of one shop before the table's own."""
    random = np.random.default_rng(1)
    extra = {name: random.uniform(1, 9, padding) for name in ("x", "z", "y")}
    extra["shop"] = np.full(padding, shop)
    extra["kind"] = random.choice(["a", "b", "c"], padding)
    return {name: np.append(extra[name], shops[name]) for name in shops}


@pytest.fixture
def shops():
    random = np.random.default_rng(0)
    shop = np.repeat([30, 4, 200, 7, 8, 9], [40, 40, 40, 2, 5, 3])
    x = random.uniform(1, 9, 130)
    z = random.standard_normal(130)
    kind = random.choice(["a", "b", "c"], 130)
    z[shop == 4] = 1.5
    kind[(shop == 200) & (kind == "a")] = "b"
    y = np.where(
        shop == 9, np.nan, shop + x * np.log(shop) + z + (kind == "b") + random.standard_normal(130)
    )
    return rows({"shop": shop, "x": x, "z": z, "kind": kind, "y": y}, random.permutation(130))


@pytest.mark.slow
@settings(max_examples=40)
@given(
    problems(rows=40),
    st.integers(0, 99),
    st.sampled_from([1, 700]),
    st.integers(1, 4),
    st.integers(1, 3),
)
def test_any_order_and_batches_give_each_groups_exact_fit(problem, seed, repeats, batches, threads):
    (table, formula, _) = problem
    random = np.random.default_rng(seed)
    other = rows(table, random.integers(40, size=25))
    other["a"] = other["a"] * 1e3 + other["a"].max() * 1e5
    both = {
        name: np.append(np.tile(table[name], repeats), np.tile(other[name], repeats * 4))
        for name in table
    }
    both["key"] = np.repeat([1, 2], [40 * repeats, 100 * repeats])
    arrow = pa.table(rows(both, random.permutation(140 * repeats)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAIKI_THREADS", str(threads))
        data = pa.Table.from_batches(arrow.to_batches(1 + len(arrow) // batches))
        groups = kaiki.fit_groups(data, formula, by="key", weights="w")
    answer = answer_for(*problem, repeats=repeats)
    bound = noted_sigma_bound(groups[1])
    assert_promise(groups[1], answer, sigma_bound=bound)
    assert_promise(from_table(groups, 1), answer, sigma_bound=bound)


def test_a_long_group_among_short_ones_keeps_its_digits_and_its_aliased_term():
    x = np.array([0.1, 0.7, 1.3, 2.9, 3.3])
    y = np.array([0.3, 0.2, 0.9, 1.7, 1.1])
    table = {
        "x": np.tile(x, 200_001),
        "y": np.tile(y, 200_001),
        "key": np.repeat([0, 1], [1_000_000, 5]),
    }
    groups = kaiki.fit_groups(table | {"twice": 2 * table["x"]}, "y ~ x + twice", by="key")
    for key, repeats in ((0, 200_000), (1, 1)):
        assert_promise(
            from_table(groups, key), least_squares([x, Exact.of(2 * x)], y, repeats=repeats)
        )


@small_and_large
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2, "weights": "x"}, {"intercept": False}, {"ridge": 0.2, "lasso": 0.01}],
)
def test_models_table_and_predictions_are_those_of_separate_fits(options, shops, padding):
    everything = padded(shops, padding, shop=1_000)
    groups = kaiki.fit_groups(everything, "y ~ x + z + kind", by="shop", **options)
    table = groups.table().to_pandas()
    shown = rows(shops, np.isin(shops["shop"], [4, 30, 200]))
    predicted = groups.predict(shown)
    for key in (4, 30, 200):
        own = rows(shops, shops["shop"] == key)
        alone = kaiki.fit(own, "y ~ x + z + kind", **options)
        part = table[table.shop == key]
        assert groups[key].terms == alone.terms == tuple(part.term)
        assert groups[key].aliased == alone.aliased
        for name in ("coef", "stderr", "t", "p", "n", "r_squared", "sigma"):
            np.testing.assert_allclose(getattr(groups[key], name), getattr(alone, name), rtol=1e-9)
            np.testing.assert_allclose(part[name], getattr(alone, name), rtol=1e-8)
        np.testing.assert_allclose(predicted[shown["shop"] == key], alone.predict(own), rtol=1e-10)
        if "ridge" not in options:
            bounds = np.array(groups.predict_interval(shown, "confidence"))[:, shown["shop"] == key]
            np.testing.assert_allclose(bounds, alone.predict_interval(own, "confidence"), rtol=1e-9)


@small_and_large
def test_small_groups_get_a_status_and_stop_nothing(shops, padding):
    table = padded(rows(shops, shops["shop"] != 200), padding, shop=30)
    groups = kaiki.fit_groups(table, "y ~ x + z + x^2 + x^3", by="shop")
    assert dict(groups.status) == {
        4: "aliased terms",
        7: "too few rows",
        8: "no residual",
        9: "too few rows",
        30: "ok",
    }
    assert (list(groups), len(groups), 7 in groups, groups.get(7)) == ([4, 8, 30], 3, False, None)
    assert groups.table().to_pylist()[5] == dict.fromkeys(groups.table().column_names) | {
        "shop": 7, "n": 2, "status": "too few rows",
    }  # fmt: skip
    assert groups.notes == (f'Dropped 3 of {90 + padding:,} rows: 3 with no value in "y".',)
    statuses = "1 ok, 1 aliased terms, 1 no residual, 2 too few rows"
    assert f"5 groups of {87 + padding:,} rows: {statuses}" in " ".join(str(groups).split())
    with pytest.raises(kaiki.GroupError, match="7, of 2 rows, has no model: too few rows"):
        groups[7]
    with pytest.raises(KeyError, match="no group 'north'"):
        groups["north"]


def test_rows_with_no_model_are_blank_and_named(shops):
    groups = kaiki.fit_groups(shops, "y ~ x + z + kind", by="shop")
    new = {"shop": [30, 7, 99, None, 200], "x": [1] * 5, "z": [0] * 5, "kind": ["a"] * 5}
    with pytest.warns(kaiki.KaikiWarning) as caught:
        assert np.isnan(groups.predict(new)).tolist() == [False, True, True, True, True]
    assert [
        str(warning.message).removeprefix("No prediction for 1 row with ") for warning in caught
    ] == [
        'an unseen group of "shop": "99".',
        'a group that has no fit: "7".',
        'an unseen level of "kind": "a".',
    ]


@small_and_large
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_keys_keep_their_kind_and_a_missing_one_drops_its_row(frame, padding):
    day = datetime.date(2024, 3, 1)
    table = {
        "x": [1.0, 2, 4, 1, 2, 4, 9],
        "y": [1.0, 2, 3, 2, 4, 7, 0],
        "n": [2.5] * 3 + [10.0] * 3 + [None],
        "on": [True] * 3 + [False] * 4,
    }
    table |= {"day": [day] * 7, "name": ['a"b'] * 3 + ["007x"] * 4}
    table = {name: cells[:1] * padding + cells for name, cells in table.items()}
    groups = kaiki.fit_groups(frame(table), "y ~ x", by=["n", "on", "day", "name"])
    assert list(groups) == [(2.5, True, "2024-03-01", 'a"b'), (10.0, False, "2024-03-01", "007x")]
    assert groups[10, False, day, "007x"].n == 3
    assert groups.table().column_names[:5] == ["n", "on", "day", "name", "term"]
    assert groups.table()["n_"].to_pylist() == [3 + padding, 3 + padding, 3, 3]
    assert groups.notes == (f'Dropped 1 of {7 + padding:,} rows: 1 with no value in "n".',)


def test_the_dot_leaves_out_the_key_and_groups_may_be_values(shops):
    X = np.c_[shops["x"], shops["z"]]
    y = shops["y"]
    key = shops["shop"]
    named = kaiki.fit_groups({"x1": X[:, 0], "x2": X[:, 1], "y": y, "shop": key}, by="shop")
    bare = kaiki.fit_groups(X, y, by=key)
    assert named[30].terms == bare[30].terms == ("Intercept", "x1", "x2")
    np.testing.assert_allclose(
        bare.predict(X[key == 30], by=key[key == 30]), named["30"].predict(X[key == 30])
    )


@small_and_large
def test_groups_save_update_and_merge(shops, padding, tmp_path):
    order = np.argsort(shops["kind"], kind="stable")
    early = padded(rows(shops, order[:30]), padding, shop=1_000)
    late = padded(rows(shops, order[30:]), padding, shop=1_000)
    both = {name: np.append(early[name], late[name]) for name in shops}
    first = kaiki.fit_groups(early, "y ~ x + kind", by="shop")
    second = kaiki.fit_groups(late, "y ~ x + kind", by="shop")
    whole = kaiki.fit_groups(both, "y ~ x + kind", by="shop")
    first.save(tmp_path / "g.json")
    loaded = kaiki.load(tmp_path / "g.json")
    unpickled = pickle.loads(pickle.dumps(first))
    assert loaded.to_dict() == first.to_dict() == json.loads(json.dumps(unpickled.to_dict()))
    for result in (loaded.update(late), kaiki.merge([second, loaded])):
        pd.testing.assert_frame_equal(
            result.table().to_pandas(), whole.table().to_pandas(), rtol=1e-9
        )
        assert result.notes == whole.notes
    with pytest.raises(kaiki.UsageError, match='by "shop" in model 1, and by "z"'):
        kaiki.merge([whole, kaiki.fit_groups(shops, "y ~ x + kind", by="z")])


def test_many_groups_of_every_kind_at_once():
    random = np.random.default_rng(3)
    key = np.arange(120_000) % 12_000
    x = np.where(key % 3 == 0, 5, random.integers(0, 1000, len(key)))
    y = key + 2 * x + (key % 3 == 2) * random.standard_normal(len(key))
    table = kaiki.fit_groups({"x": x, "y": y, "key": key}, "y", by="key").table().to_pandas()
    slopes = table[table.term == "x"].set_index("key")
    assert (slopes.status == np.where(slopes.index % 3, "ok", "aliased terms")).all()
    assert ((slopes.coef[1::3] - 2).abs().max() < 1e-14, slopes.sigma[1::3].max()) == (True, 0)
    for k in (2, 5003, 11_999):
        np.testing.assert_allclose(
            slopes.coef[k], np.polyfit(x[key == k], y[key == k], 1)[0], rtol=1e-9
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"by": "shop", "degree": "auto"}, kaiki.UsageError, '"auto"'),
        ({"by": None}, kaiki.UsageError, "by takes"),
        ({"by": "shopp"}, kaiki.DataError, 'Did you mean "shop"'),
        ({"by": [None] * 130}, kaiki.DataError, "No rows are left"),
    ],
)
def test_refusals(options, error, message, shops):
    with pytest.raises(error, match=message):
        kaiki.fit_groups(shops, "y ~ x", **options)


def test_too_many_groups_for_their_width_are_refused():
    with pytest.raises(kaiki.LimitError, match="6,000 groups of 102 columns"):
        kaiki.fit_groups(np.ones((6000, 100)), np.ones(6000), by=np.arange(6000))


def test_an_update_cannot_pass_that_limit():
    groups = kaiki.fit_groups(
        {"key": np.arange(20_000), "c": ["a"] * 20_000, "y": np.ones(20_000)}, "y ~ c", by="key"
    )
    with pytest.raises(kaiki.LimitError, match="20,000 groups of"):
        groups.update({"key": [0] * 1000, "c": [f"c{i}" for i in range(1000)], "y": np.ones(1000)})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_own_series_and_names_are_its_columns(frame, shops):
    table = frame(shops)
    groups = kaiki.fit_groups(table, "y ~ x", by=[table["shop"], table["kind"]])
    assert groups.to_dict()["by"] == ["shop", "kind"]
    assert kaiki.fit_groups(table, "y", by=table["shop"])[30].terms[1] == "x"
    assert groups.update(table, by=["shop", "kind"])[30, "a"].n == 2 * groups[30, "a"].n
    assert dict(groups.status) == dict(pickle.loads(pickle.dumps(groups)).status)


@pytest.mark.parametrize("tiny", ["x", "y"])
def test_a_group_that_underflows_beside_the_others_is_imprecise(tiny):
    table = {
        "x": np.tile([1.0, 2, 4, 5], 2),
        "y": np.tile([1.0, 3, 2, 6], 2),
        "key": np.repeat([0, 1], 4),
    }
    table[tiny][4:] *= 1e-170
    assert dict(kaiki.fit_groups(table, "y ~ x", by="key").status) == {0: "ok", 1: "imprecise"}


@pytest.mark.parametrize("step", ["1ns", "1us", "999us"])
@pytest.mark.parametrize("held", ["moments", "text", "objects", "durations"])
def test_keys_less_than_a_millisecond_apart_are_groups_of_their_own(step, held):
    spans = pd.to_timedelta(np.arange(4).repeat(3) * pd.Timedelta(step).value, "ns")
    moments = pd.Timestamp("2024-02-29 23:59:59.999") + spans
    keys = {
        "moments": moments,
        "text": list(moments.astype(str)),
        "objects": list(moments),
        "durations": list(spans),
    }[held]
    table = {"t": keys, "x": [0, 1, 2] * 4, "y": np.arange(4).repeat(3) * np.tile([0, 1, 2], 4)}
    groups = kaiki.fit_groups(table, "y ~ x", by="t")
    assert [groups[key].coef[1] for key in keys[::3]] == [0, 1, 2, 3]
    assert held == "durations" or list(map(pd.Timestamp, groups)) == list(moments[::3])


def test_keys_that_are_objects_or_periods():
    x = np.arange(12.0)
    which = np.arange(12) % 2
    ids = [uuid.UUID(int=i) for i in which.tolist()]
    months = pd.period_range("2024-01", periods=2, freq="M")[which]
    for frame, keys in ((pl.DataFrame, ids), (pd.DataFrame, months)):
        groups = kaiki.fit_groups(frame({"k": keys, "x": x, "y": x * (1 + which)}), "y ~ x", by="k")
        assert (len(groups), [groups[key].coef[1] for key in keys[:2]]) == (2, [1, 2])


def test_groups_merge_when_one_parts_keys_happen_to_be_digits():
    def part(*keys):
        table = {"k": keys * 3, "x": np.arange(3 * len(keys)), "y": np.arange(3 * len(keys)) ** 2}
        return kaiki.fit_groups(table, "y ~ x", by="k")

    merged = kaiki.merge([part("101", "102"), part("A7", "B2", "101")])
    assert {key: model.n for key, model in merged.items()} == {"101": 6, "102": 3, "A7": 3, "B2": 3}
    with pytest.raises(kaiki.UsageError, match='"k" is read as level'):
        kaiki.merge([part("007", "102"), part("A7", "B2", "007")])
