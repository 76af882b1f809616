"""Values given beside a table, and columns that are no data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import kaiki
from kaiki.errors import DataError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": RNG.normal(size=30), "y": RNG.normal(size=30), "w": RNG.uniform(1, 3, 30)}
)
SORTED = FRAME.sort_values("x")
GROUPS = pd.Series(list("ab") * 15, name="g")


def line(x, y, weights=None):
    return np.polyfit(x, y, 1, w=None if weights is None else np.sqrt(weights))[::-1]


def fitted():
    return kaiki.fit(FRAME, "y ~ x", weights="w")


@pytest.mark.parametrize(
    "work",
    [
        lambda: kaiki.fit(SORTED[["x"]], FRAME.y),
        lambda: kaiki.fit(SORTED.x, FRAME[["y"]]),
        lambda: kaiki.fit(SORTED, "y ~ x", weights=FRAME.w),
        lambda: kaiki.fit({"x": SORTED.x, "y": FRAME.y}),
        lambda: kaiki.fit(FRAME[["x"]].to_numpy(), FRAME.y, weights=SORTED.w),
        lambda: kaiki.fit(sparse.csr_array(FRAME[["x"]]), FRAME.y, weights=SORTED.w),
        lambda: kaiki.fit(SORTED.x.rename(str), FRAME.y.rename(str)),
        lambda: kaiki.fit_groups(SORTED, "y ~ x", by=GROUPS),
        lambda: kaiki.fit_groups(FRAME, "y ~ x", by=GROUPS).predict(SORTED, by=GROUPS),
        lambda: fitted().predict({"x": SORTED.x, "w": FRAME.w}),
        lambda: fitted().predict_interval(SORTED, weights=FRAME.w),
        lambda: fitted().score(SORTED, FRAME.y),
        lambda: fitted().update(SORTED, FRAME.y),
        lambda: fitted().diagnose(SORTED, FRAME.y),
        lambda: fitted().plot(SORTED, FRAME.y),
    ],
)
def test_the_same_labels_in_another_order_are_refused(work):
    with pytest.raises(DataError, match=r"same index labels.*\.loc\[.*to_numpy"):
        work()


def test_both_remedies_work():
    X = SORTED[["x"]]
    assert kaiki.fit(X, FRAME.y.loc[X.index]).coef == pytest.approx(line(FRAME.x, FRAME.y))
    assert kaiki.fit(X, FRAME.y.to_numpy()).coef == pytest.approx(line(SORTED.x, FRAME.y))


@pytest.mark.parametrize(
    "labels",
    [
        range(1, 31),
        [f"r{i}" for i in range(30)],
        pd.date_range("2024", periods=30),
        [GROUPS, FRAME.index],
    ],
)
def test_unrelated_labels_pair_by_position(labels):
    y = pd.Series(FRAME.y.to_numpy(), labels)
    assert kaiki.fit(SORTED[["x"]], y).coef == pytest.approx(line(SORTED.x, y))


def test_the_estimator_pairs_by_position_and_keeps_every_column():
    from kaiki.sklearn import Regressor

    estimator = Regressor().fit(SORTED[["x"]], FRAME.y, FRAME.w)
    assert estimator.coef_ == pytest.approx(line(SORTED.x, FRAME.y, FRAME.w)[1:])
    estimator = Regressor().fit(FRAME[["w"]], FRAME.y, FRAME.w)
    assert estimator.coef_ == pytest.approx(line(FRAME.w, FRAME.y, FRAME.w)[1:])


TABLES = {
    "pandas": FRAME,
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.table(FRAME),
    "arrays": {name: column.to_numpy() for name, column in FRAME.items()},
    "lists": FRAME.to_dict("list"),
    "records": FRAME.to_records(index=False),
    "dask": dd.from_pandas(FRAME, 2),
}


@pytest.mark.parametrize("target", [None, "y", "y ~ ."])
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_s_own_column_as_weights_is_its_name(kind, target):
    table = TABLES[kind]
    model = kaiki.fit(table, target, weights=table["w"])
    assert model.coef == pytest.approx(line(FRAME.x, FRAME.y, FRAME.w))
    assert model.update(table).n == model.update(table, weights=table["w"]).n == 60


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_a_view_of_a_column_is_that_column(kind):
    table = TABLES[kind]
    assert kaiki.fit(table, weights=table["w"].to_numpy()).coef == pytest.approx(fitted().coef)


@pytest.mark.parametrize("kind", [kind for kind in TABLES if kind != "records"])
def test_a_table_s_own_column_as_y_is_no_term(kind):
    table = TABLES[kind]
    assert list(kaiki.fit(table, table["y"]).terms) == ["Intercept", "x", "w"]


def test_a_frame_of_one_own_column():
    assert kaiki.fit(FRAME, FRAME[["y"]], weights=FRAME[["w"]]).coef == pytest.approx(fitted().coef)


def test_other_values_leave_the_column_a_term():
    assert "w" in kaiki.fit(FRAME, "y", weights=1 / FRAME.w).terms
    assert "w" in kaiki.fit(FRAME, "y ~ x + w", weights=FRAME.w).terms


def test_a_table_s_own_columns_in_groups():
    table = pa.table(FRAME.assign(g=GROUPS))
    groups = kaiki.fit_groups(table, by=table["g"], weights=table["w"])
    assert groups["a"].coef == pytest.approx(line(*FRAME[::2].to_numpy().T))


@pytest.mark.parametrize(
    "index",
    [
        SORTED.index,
        pd.Index([f"r{i}" for i in range(30)], name="site"),
        pd.date_range("2024", periods=30, name="day"),
        pd.MultiIndex.from_arrays([GROUPS, SORTED.index]),
    ],
)
def test_a_stored_index_is_neither_a_term_nor_the_target(tmp_path, index):
    frame = FRAME[["x", "y"]].set_axis(index)
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (tmp_path / "t.parquet", pa.table(frame), pa.table(frame).to_reader()):
        model = kaiki.fit(data)
        assert model.coef == pytest.approx(line(FRAME.x, FRAME.y))
        assert "only identifies rows" in model.notes[0]


def test_the_index_of_dask_s_files(tmp_path):
    dd.from_pandas(FRAME[["x", "y"]], 2).to_parquet(tmp_path)
    files = sorted(tmp_path.glob("*.parquet"))
    for data in (files, pl.read_parquet(files)):
        assert kaiki.fit(data).coef == pytest.approx(line(FRAME.x, FRAME.y))


@pytest.mark.parametrize(
    ("name", "values", "is_data"),
    [
        *(
            (name, range(1, 31), False)
            for name in ("id", "ID", "row.names", "No.", "#", "index", "番号")
        ),
        ("row.names", SORTED.index * 3, False),
        ("customer_id", range(1000, 1300, 10), False),
        ("PassengerId", range(30), False),
        ("id", [1, 2, 3] * 10, True),
        ("id", FRAME.w, True),
        ("index", range(100, 190, 3), True),
        ("day", range(1, 31), True),
        ("acid", range(1, 31), True),
    ],
)
def test_row_numbers_are_left_out(tmp_path, name, values, is_data):
    frame = FRAME[["x", "y"]].assign(**{name: values})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.csv", tmp_path / "t.parquet"):
        assert (name in kaiki.fit(data, "y").terms) == is_data
        assert kaiki.fit(data).target == (name if is_data else "y")
        assert name in kaiki.fit(data, f"y ~ x + `{name}`").terms


def test_other_weights_never_replace_a_term():
    model = kaiki.fit(FRAME, "y ~ w", weights="w")
    assert model.update(FRAME, weights=FRAME.w).coef == pytest.approx(model.coef)
    for method in (model.update, model.diagnose):
        with pytest.raises(kaiki.UsageError, match="weights"):
            method(FRAME, weights=np.ones(30))
