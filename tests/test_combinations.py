"""Features in combination, against the manual's cost. Each works, or is refused by name."""

import sqlite3
from contextlib import closing
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, Ridge

import kaiki

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": RANDOM.uniform(2000, 2020, 120), "g": RANDOM.choice(["a", "b's", "c"], 120)}
)
TABLE["w"] = RANDOM.uniform(0.5, 2, 120)
TABLE["y"] = np.sin(TABLE.x / 5) * 4 + (TABLE.g == "c") + RANDOM.standard_normal(120)


def predictions(weighted, levels, degree, ridge=0.0, lasso=0.0):
    w = TABLE.w.to_numpy() if weighted else np.ones(120)
    centred = TABLE.x - np.average(TABLE.x, weights=w)
    columns = [centred**power for power in range(1, degree + 1)]
    if levels:
        columns += [TABLE.g == "b's", TABLE.g == "c"]
    X = np.column_stack(columns)
    X = X - np.average(X, axis=0, weights=w)
    X /= np.sqrt(np.average(X**2, axis=0, weights=w))
    peer = (
        ElasticNet(ridge + lasso, l1_ratio=lasso / (ridge + lasso), tol=1e-14)
        if lasso
        else Ridge(ridge * w.sum())
    )
    return peer.fit(X, TABLE.y, w).predict(X)


def exported(model, columns):
    namespace = {}
    exec(model.export("python"), namespace)
    yield [namespace["predict"](**row) for row in TABLE[columns].to_dict("records")]
    with closing(sqlite3.connect(":memory:")) as database:
        TABLE.to_sql("t", database)
        yield [value for (value,) in database.execute(f"SELECT {model.export('sql')} FROM t")]


@pytest.mark.parametrize("solver", ["exact", "gd", "sgd"])
@pytest.mark.parametrize(
    "penalty", [{}, {"ridge": 0.1}, {"lasso": 0.05}, {"ridge": 0.1, "lasso": 0.05}], ids=str
)
def test_weights_categories_powers_updates_and_exports(penalty, solver, tmp_path):
    for weighted, levels, degree in product([False, True], [False, True], [1, 3]):
        columns = ["x", "g"] if levels else ["x"]
        formula = "y ~ " + " + ".join(columns)
        options = {
            "weights": "w" if weighted else None,
            "degree": degree,
            "solver": solver,
            **penalty,
        }
        if "lasso" in penalty and solver != "exact":
            with pytest.raises(
                kaiki.UsageError, match=f"lasso cannot be combined with the {solver} solver"
            ):
                kaiki.fit(TABLE, formula, **options)
            continue
        want = predictions(weighted, levels, degree, **penalty)
        whole = kaiki.fit(TABLE, formula, **options)
        assert np.std(whole.predict(TABLE) - want) < (0.05 if solver == "sgd" else 1e-7)
        kaiki.fit(TABLE[:50], formula, **options).save(tmp_path / "m.json")
        updated = kaiki.load(tmp_path / "m.json").update(TABLE[50:])
        np.testing.assert_allclose(updated.predict(TABLE), want, atol=1e-7)
        for model in (whole, updated):
            for values in exported(model, columns):
                np.testing.assert_allclose(values, model.predict(TABLE), atol=1e-9)
