"""Long tables with one category of few levels, which are summed as dense columns."""

import numpy as np
import polars as pl
import pytest

import kaiki

ROWS = 200_000
RANDOM = np.random.default_rng(0)
LEVELS = ["c", "unused", "a", "b"]
CODES = RANDOM.choice([0, 2, 3], ROWS, p=[0.6, 0.399, 0.001])
X = RANDOM.normal(50, 3, ROWS)
FLAG = RANDOM.random(ROWS) < 0.3
Y = X * CODES + FLAG + RANDOM.normal(size=ROWS)
WEIGHTS = RANDOM.uniform(0.5, 2, ROWS)
A = CODES == 2
B = CODES == 3


@pytest.mark.parametrize("gap", [None, "x", "g"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("terms", "columns"),
    [("g + x + flag", [A, B, X, FLAG]), ("g*x + x^2", [A, B, X, X * A, X * B, X**2])],
    ids=["sum", "products"],
)
def test_the_fit_is_that_of_the_dummy_columns(terms, columns, weights, gap):
    g = pl.Series(LEVELS, dtype=pl.Enum(LEVELS)).gather(CODES)
    frame = pl.DataFrame({"g": g, "x": X, "flag": FLAG, "w": WEIGHTS, "y": Y})
    kept = np.ones(ROWS, bool)
    if gap is not None:
        frame[7, gap] = None
        kept[7] = False
    model = kaiki.fit(frame, f"y ~ {terms}", weights=weights)

    roots = np.sqrt(WEIGHTS if weights else np.ones(ROWS))
    matrix = np.column_stack([np.ones(ROWS), *columns]) * roots[:, None]
    coef, (squares,), *_ = np.linalg.lstsq(matrix[kept], (Y * roots)[kept])
    assert model.n == kept.sum()
    np.testing.assert_allclose(model.coef, coef, rtol=1e-7, atol=1e-9)
    assert model.sigma**2 * model.df_resid == pytest.approx(squares, rel=1e-10)
