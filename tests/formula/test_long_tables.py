"""Tables in memory that are long enough for compiled code, and for more than one batch."""

import numpy as np
import pytest

import kaiki

ROWS = 150_001


def make_table(rows=ROWS):
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, rows)
    z = random.integers(0, 50, rows)
    g = random.integers(0, 3, rows)
    return {"x": x, "z": z, "g": g, "y": x + z + g + random.standard_normal(rows)}


def assert_same_fit(model, expected):
    assert model.n == expected.n
    np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-10, atol=1e-11)
    np.testing.assert_allclose(model.stderr, expected.stderr, rtol=1e-10)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ poly(x, 3)", "y ~ x + C(g)", "y ~ log(x)"])
@pytest.mark.parametrize("gaps", ["left out", "chosen"])
def test_rows_that_are_left_out_may_hold_anything(formula, gaps):
    table = make_table()
    is_chosen = table["z"] > 10
    table["x"][~is_chosen] = np.resize([np.nan, np.inf, -1e300], (~is_chosen).sum())
    if gaps == "chosen":
        table["y"][np.flatnonzero(is_chosen)[-3]] = np.nan
    chosen = {name: column[is_chosen] for name, column in table.items()}
    assert_same_fit(kaiki.fit(table, formula, where="z > 10"), kaiki.fit(chosen, formula))


def test_the_fitted_range_is_that_of_the_chosen_rows():
    model = kaiki.fit(make_table(), "y ~ x + z", where="x < 3")
    assert model.outside_range({"x": [2.9, 3.1], "z": [5, 5]}).tolist() == [False, True]


def test_a_bad_chosen_row_is_named_by_its_place_in_the_table():
    table = make_table()
    table["x"][100_000] = np.inf
    with pytest.raises(kaiki.DataError, match=r"100,?00[01]"):
        kaiki.fit(table, "y ~ x + z", where="x > 2")


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_computed_weights_over_several_batches(size):
    table = make_table(2**20 + 70_000)
    model = kaiki.fit(table, "y ~ x", weights=f"{size}/x^2")
    roots = 1 / table["x"]
    matrix = np.column_stack([roots, table["x"] * roots])
    coef, (squares,), _, _ = np.linalg.lstsq(matrix, table["y"] * roots, rcond=None)
    likelihood = np.log(roots).sum() - model.n / 2 * (np.log(2 * np.pi * squares / model.n) + 1)
    np.testing.assert_allclose(model.coef, coef, rtol=1e-10)
    assert model.aic == pytest.approx(2 * 3 - 2 * likelihood, rel=1e-12)


def test_a_weight_of_zero_or_less_is_found_among_many():
    table = make_table(400_000)
    weights = np.ones(400_000)
    weights[123_457] = 0
    assert kaiki.fit(table, "y ~ x", weights=weights).n == 399_999
    weights[123_457] = -1
    with pytest.raises(kaiki.DataError, match="negative"):
        kaiki.fit(table, "y ~ x", weights=weights)


@pytest.mark.parametrize("others", ["", " + C(g)"])
def test_computed_terms_give_the_fit_and_the_ranges_of_their_columns(others):
    table = make_table()
    table["x"][140_001] = 7
    model = kaiki.fit(table, "y ~ log(x) + I(z > 9)" + others)
    columns = table | {"a": np.log(table["x"]), "b": table["z"] > 9}
    assert_same_fit(model, kaiki.fit(columns, "y ~ a + b" + others))
    new = {"x": [7, 7, 7.1], "z": [49, 50, 0], "g": [0, 0, 0]}
    assert model.outside_range(new).tolist() == [False, True, True]


def test_a_bad_cell_inside_a_condition_is_found_among_many():
    table = make_table()
    table["x"][140_001] = np.nan
    assert kaiki.fit(table, "y ~ z + I(x > 2)").n == ROWS - 1
    table["x"][140_001] = np.inf
    with pytest.raises(kaiki.DataError, match="infinite"):
        kaiki.fit(table, "y ~ z + I(x > 2)")
