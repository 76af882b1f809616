import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kaiki


def test_every_kind_of_input_gives_the_same_model(houses, tmp_path):
    frame = pd.read_csv(houses)
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "h.parquet")
    want = kaiki.fit(houses).to_dict()
    columns = {name: frame[name].to_numpy() for name in frame}
    for data in (
        frame,
        pl.read_csv(houses),
        pa.table(frame),
        pa.table(frame).to_reader(),
        columns,
        tmp_path / "h.parquet",
    ):
        assert kaiki.fit(data, "price").to_dict() == want
    assert kaiki.fit(frame.drop(columns="price"), frame["price"]).to_dict() == want


def test_every_row_is_accounted_for():
    table = {
        "a": [1, None, None, 4, 5, 6, 7, 8],
        "g": [*"uuv", None, *"vuzv"],
        "w": [1, 1, 1, 1, 1, 2, 0, 1],
        "y": range(8),
    }
    model = kaiki.fit(table, "y", weights="w")
    assert model.n == 4
    assert model.terms == ("Intercept", "a", "g[v]")
    causes = '2 with no value in "a", 1 with no value in "g", 1 with a weight of 0'
    assert model.notes[0] == f"Dropped 4 of 8 rows: {causes}."


@pytest.mark.parametrize("spoil", [np.nan, 0.0])
def test_a_gap_in_a_large_array_drops_only_its_row(spoil):
    random = np.random.default_rng(0)
    X = random.standard_normal((150_001, 3))
    y = random.standard_normal(150_001)
    w = random.uniform(1, 2, 150_001)
    X[77_777] = 99
    w[77_777] = spoil
    rest = np.arange(len(y)) != 77_777
    model = kaiki.fit(X, y, weights=w)
    want = kaiki.fit(X[rest], y[rest], weights=w[rest])
    assert model.n == 150_000
    np.testing.assert_allclose([*model.coef, model.aic], [*want.coef, want.aic], rtol=1e-11)
    assert model.outside_range([[50, 0, 0]]).all()


def test_a_level_that_first_appears_in_a_late_batch():
    g = np.repeat(["m", "z", "a"], [300_000, 300_000, 2])
    model = kaiki.fit(
        {"g": g, "y": (g == "m") * 5.0 + (g == "z") * 7.0 + np.resize([0.0, 2.0], len(g))}
    )
    assert model.terms == ("Intercept", "g[m]", "g[z]")
    np.testing.assert_allclose(model.coef, [1, 5, 7], rtol=1e-10)


def test_many_levels_over_many_batches():
    random = np.random.default_rng(1)
    g = random.integers(0, 250, 800_000)
    y = random.standard_normal(800_000)
    means = np.bincount(g, y) / np.bincount(g)
    np.testing.assert_allclose(kaiki.fit({"g": g, "y": y}, "y ~ 0 + C(g)").coef, means, atol=1e-13)


def test_identifying_columns_are_left_out_of_the_dot_only(tmp_path):
    (tmp_path / "t.csv").write_text(",name,x,y\n0,ash,1,2\n1,elm,3,3\n2,fir,4,7\n3,oak,9,8\n")
    model = kaiki.fit(tmp_path / "t.csv")
    assert model.terms == ("Intercept", "x")
    assert sum("only identifies rows" in note for note in model.notes) == 2
    assert len(kaiki.fit(tmp_path / "t.csv", "y ~ name").terms) == 4
    assert not any("name" in note for note in kaiki.fit(tmp_path / "t.csv", "y ~ . - name").notes)


def test_dates_are_days():
    model = kaiki.fit(
        {"day": np.array(["2024-03-01", "2024-03-02", "2024-03-11"], "M8[D]"), "y": [100, 102, 120]}
    )
    assert model.coef.tolist() == [-39466, 2]
    assert model.predict({"day": ["2024-03-03 12:00"]}) == [105]


@pytest.mark.parametrize("rows", [6, 300_000])
@pytest.mark.parametrize(
    ("formula", "column", "value", "message"),
    [
        ("y ~ x", "x", np.inf, 'column "x": the value is infinite'),
        ("y ~ exp(-x)", "x", np.inf, 'column "x": the value is infinite'),
        ("y ~ x", "w", -2, 'column "w": the weight -2 is negative'),
        ("log(y) ~ x", "y", 0, r'column "y": log\(y\) has no finite value at y = 0'),
        ("y ~ I(1 + sqrt(x))", "x", -4, r'column "x": sqrt\(x\) has no finite value at x = -4'),
    ],
)
def test_a_bad_value_is_located(rows, formula, column, value, message):
    table = {name: np.linspace(1, 2, rows) ** k for k, name in enumerate("wxy")}
    table[column][rows - 2] = value
    with pytest.raises(kaiki.DataError, match=f"row {rows - 1}, {message}"):
        kaiki.fit(table, formula, weights="w")


def test_other_refusals(points, houses):
    with pytest.raises(kaiki.DataError, match='"size"'):
        kaiki.fit(houses, "price ~ sise")
    with pytest.raises(kaiki.DataError, match='2 rows had no value in column "x"'):
        kaiki.fit({"x": [None, None], "y": [1, 2]}, "y ~ x")
    for options in ({"degree": 0}, {"degree": 1.5}, {"solver": "newton"}):
        with pytest.raises(kaiki.UsageError):
            kaiki.fit(points, **options)
    with pytest.raises(kaiki.LimitError, match="25"):
        kaiki.fit(points, degree=26)


def test_undefined_statistics_are_null():
    results = lambda x, y: json.loads(json.dumps(kaiki.fit(x, y).to_dict(), allow_nan=False))  # noqa: E731
    flat = results([1, 2, 3], [0.1] * 3)
    full = results([1, 2], [5, 3])
    perfect = results([1, 2, 3], [2, 4, 6])
    assert (flat["coef"], flat["r_squared"], flat["sigma"]) == ([0.1, 0], None, 0)
    assert (full["df_resid"], full["r_squared"], full["sigma"], full["stderr"]) == (
        0,
        1,
        None,
        [None, None],
    )
    assert (perfect["coef"], perfect["stderr"], perfect["f_statistic"], perfect["aic"]) == (
        [0, 2],
        [0, 0],
        None,
        None,
    )


def test_a_model_is_immutable_and_pickles(points):
    model = kaiki.fit(points, solver="gd")
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.n = 3
    for array in (model.coef, model.descent.theta):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    assert pickle.loads(pickle.dumps(model)).to_dict() == model.to_dict()


def test_a_small_fit_loads_no_heavy_library(houses):
    script = """if True:
        import kaiki, sys
        str(kaiki.fit(sys.argv[1]))
        print({"numba", "pandas"} & set(sys.modules))
    """
    loaded = subprocess.check_output([sys.executable, "-c", script, houses], text=True)
    assert loaded.strip() == "set()"


@pytest.mark.slow
def test_a_fit_works_in_a_forked_child_and_after_the_main_thread_has_ended():
    script = """if True:
        import os, threading, numpy as np, kaiki
        def rows():
            model = kaiki.fit(np.random.rand(200_000, 2), "x2 ~ sin(x1)", intercept=np.True_)
            print(model.n, flush=True)
        rows()
        if os.fork() == 0:
            rows()
            os._exit(0)
        os.wait()
        threading.Thread(target=lambda: (threading.main_thread().join(), rows())).start()
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=100)
    assert printed.split() == ["200000"] * 3


def test_slips_get_advice_that_leads_somewhere(houses, points):
    with pytest.raises(kaiki.DataError, match="the target is the last column unless you name one"):
        kaiki.fit(houses, "district ~ size")
    with pytest.raises(kaiki.UsageError, match="The table comes first"):
        kaiki.fit("y ~ x", points)
