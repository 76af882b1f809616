import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pictured import TABLE, columns

import kaiki


def curves(figure):
    training, held_out = columns(figure.rows[0][0], "line")
    return training["x"], training["y"], held_out["y"]


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 0.3, "degree": 2}, {"lasso": 0.1, "weights": "w"}]
)
def test_the_last_point_is_the_models_own(options):
    first, rest = ({name: x[part] for name, x in TABLE.items()} for part in np.s_[:40, 40:])
    model = kaiki.fit(first, "y ~ x + z + g", **options)
    rows, training, held_out = curves(model.plot(first, kind="learning", validate=rest))
    assert rows[-1] == 40
    for table, error in [(first, training[-1]), (rest, held_out[-1])]:
        weights = table.get(options.get("weights"))
        expected = np.average((model.predict(table) - table["y"]) ** 2, weights=weights)
        assert error == pytest.approx(expected)


def test_every_point_is_a_fit_to_that_many_rows():
    """Each row has a level of its own, so a fit to k rows knows just k of the targets."""
    table = {"g": list("abcdefgh"), "y": [3.0] * 8}
    model = kaiki.fit(table, "y ~ 0 + g")
    rows, training, held_out = curves(model.plot(table, kind="learning", validate=table))
    assert rows.tolist() == list(range(1, 9))
    assert_allclose([training, held_out], [np.zeros(8), 9 * (8 - rows) / 8], atol=1e-9)


def test_a_sorted_stream_is_read_once_and_follows_the_theory():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 20))
    y = X.sum(axis=1) + random.normal(size=len(X))
    order = np.argsort(y)
    table = pa.table({f"x{i}": X[order, i] for i in range(20)} | {"y": y[order]})
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(3_000))
    rows, training, held_out = curves(kaiki.fit(table).plot(stream, kind="learning"))
    assert (rows[0], rows[-1]) == (42, 16_000)
    is_steady = rows > 200
    assert_allclose(training[is_steady], 1 - 21 / rows[is_steady], rtol=0.2)
    assert_allclose(held_out[is_steady], 1 + 21 / (rows[is_steady] - 22), rtol=0.1)


@pytest.mark.parametrize("part", [slice(30), slice(None)])
def test_other_rows_are_refused(part):
    other = {"x": TABLE["x"][part], "y": TABLE["y"][part] + 1}
    with pytest.raises(kaiki.DataError, match="not the rows"):
        kaiki.fit(TABLE, "y ~ x").plot(other, kind="learning")
