"""Arrays take a shorter way than other tables, and must end in the same place."""

import numpy as np
import pytest

import kaiki


def draw(dtype="f8", columns=3):
    random = np.random.default_rng(0)
    X = random.uniform(0, 50, (40, columns)).astype(dtype)
    return X, random.normal(size=40), random.uniform(1, 2, 40)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("options", [{}, {"robust": True}, {"degree": "auto"}])
def test_arrays_and_lists_give_the_same_model(dtype, columns, options):
    X, y, weights = draw(dtype, columns)
    y[5] = np.nan
    from_arrays = kaiki.fit(X, y, weights=weights, **options)
    from_lists = kaiki.fit(X, y.tolist(), weights=weights.tolist(), **options)
    assert str(from_arrays) == str(from_lists)
    assert from_arrays.stderr.tolist() == from_lists.stderr.tolist()


def test_an_empty_column_is_left_out():
    X, y, _ = draw()
    X[:, 1] = np.nan
    assert kaiki.fit(X, y).terms == ("Intercept", "x1", "x3")


def test_a_bad_value_is_located():
    X, y, _ = draw()
    X[6, 1] = np.inf
    with pytest.raises(kaiki.DataError, match=r"(?i)row 7.*x2"):
        kaiki.fit(X, y)
