"""A boolean counts as 1 and 0. A note says so exactly where a category would give another fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kaiki

RNG = np.random.default_rng(0)
TABLE = {
    "b": RNG.random(60) < 0.5,
    "x": RNG.normal(size=60),
    "g": RNG.choice(["p", "q", "r"], 60),
    "y": RNG.normal(size=60),
}


def is_noted(model):
    return any("write C(b)" in note for note in model.notes)


@pytest.mark.parametrize(
    "terms",
    [
        "b",
        "b + x",
        "b*x",
        "x + b:x",
        "b + b:x",
        "b:x",
        "0 + b",
        "0 + b + g",
        "b:g",
        "b*g",
        "x:g + b:x",
    ],
)
def test_the_note_comes_only_where_the_fits_differ(terms):
    model = kaiki.fit(TABLE, f"y ~ {terms}")
    as_category = kaiki.fit(TABLE, f"y ~ {terms.replace('b', 'C(b)')}")
    assert is_noted(model) != np.allclose(model.predict(TABLE), as_category.predict(TABLE))
    assert not is_noted(as_category)


def test_numbers_and_arithmetic_get_no_note():
    assert not is_noted(kaiki.fit(TABLE, "y ~ I(b*x)"))
    assert not is_noted(kaiki.fit(TABLE | {"b": TABLE["b"].astype(int)}, "y ~ b + b:x"))


def test_booleans_are_known_in_every_source(tmp_path):
    import dask.dataframe as dd

    frame = pd.DataFrame(TABLE)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    tables = [
        frame,
        frame.convert_dtypes(),
        pl.DataFrame(TABLE),
        dd.from_pandas(frame, 2),
        frame.to_dict("list"),
    ]
    for table in [*tables, tmp_path / "t.csv", tmp_path / "t.parquet"]:
        assert is_noted(kaiki.fit(table, "y ~ b + b:x"))
    assert is_noted(kaiki.fit_groups(frame, "y ~ b + b:x", by="g"))
