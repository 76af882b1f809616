"""What makes small fits quick must change no answer."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_promise, least_squares

import kaiki

HISTORY = """
import sys
import numpy as np
import kaiki

random = np.random.default_rng(0)
X = random.normal(5, 1, (800, 6))
y = X @ random.normal(size=6)
noisy = y + random.normal(size=800)
tables = [(X, noisy), (X + 30 * X[:, :1], noisy), (X, y), (np.c_[X, X[:, 0]], noisy)]

first = kaiki.fit(X, noisy)
first.predict(X[:1])
assert not {"numba", "scipy"} & set(sys.modules)
before = [kaiki.fit(*table) for table in tables]
assert "numba" not in sys.modules

kaiki.fit(random.normal(size=(60_000, 8)))
assert "numba" in sys.modules
for earlier, table in zip(before, tables):
    later = kaiki.fit(*table)
    assert later.coef.tolist() == earlier.coef.tolist()
    assert later.stderr[:7].tolist() == earlier.stderr[:7].tolist()
"""


@pytest.mark.slow
def test_a_small_fit_loads_little_and_does_not_depend_on_earlier_fits():
    subprocess.run([sys.executable, "-c", HISTORY], check=True)


@pytest.mark.parametrize("closeness", [0, 3, 1e2, 1e4, 1e6])
@pytest.mark.parametrize("noise", [1, 1e-8])
def test_correlated_terms_keep_every_digit(closeness, noise):
    random = np.random.default_rng(1)
    X = random.normal(size=(40, 4)) + closeness * random.normal(size=(40, 1)) + 2000
    y = X @ [1, -1, 0, 2] + noise * random.normal(size=40)
    assert_promise(kaiki.fit(X, y), least_squares(X.T, y), every_digit=True)


def test_tables_with_the_same_names_are_each_taken_as_they_are():
    y = [1.0, 3.0, 2.0, 7.0, 4.0, 9.0]
    x = [1, 2, 4, 8, 9, 11]
    cases = [
        ([5, 1, 1, 2, 9, 3], ("id",)),
        (["a", "b", "a", "b", "a", "a"], ("id[b]",)),
        (pd.Categorical(["a", "b", "a", "b", "a", "a"], ["b", "a"]), ("id[a]",)),
        (["c", "b", "c", "b", "c", "b"], ("id[c]",)),
        ([1, 2, 3, 4, 5, 6], ()),
        ([np.nan] * 6, ()),
    ]
    for column, terms in cases * 2:
        model = kaiki.fit({"x": x, "id": column, "y": y})
        assert model.terms == ("Intercept", "x", *terms)
        assert any("Left out" in note for note in model.notes) == (not terms)


@pytest.mark.parametrize("drift", [0, 0.05, 1e3])
def test_rows_added_one_at_a_time_give_the_fit_on_all(drift):
    random = np.random.default_rng(2)
    x = 1e6 + random.normal(size=80) + drift * np.maximum(np.arange(80) - 30, 0)
    y = np.sin(x) + random.normal(size=80)
    weights = np.where(np.arange(80) == 60, 1e9, 1.0)
    model = kaiki.fit(x[:30], y[:30], weights=weights[:30])
    for row in range(30, 80):
        rows = slice(row, row + 1)
        model = model.update(x[rows], y[rows], weights=weights[rows])
    assert_promise(model, least_squares([x], y, weights))


def test_statistics_that_were_never_read_survive_a_copy():
    model = kaiki.fit([1, 2, 3, 4], [1, 3, 2, 4])
    assert "stderr" in dir(model)
    assert not hasattr(model, "standard_error")
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.coef, [0.5, 0.8])
    assert_allclose(copy.r_squared, 0.64)
    assert not copy.coef.flags.writeable
    assert not copy.stderr.flags.writeable


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 1e-4])
def test_a_wide_table_of_few_rows_keeps_the_promise(noise):
    random = np.random.default_rng(3)
    X = random.normal(size=(1_400, 320))
    y = X.sum(axis=1) + noise * random.normal(size=1_400)
    with_ones = np.c_[np.ones(1_400), X]
    coef = np.linalg.lstsq(with_ones, y)[0]
    model = kaiki.fit(X, y)
    assert_allclose(model.coef, coef, rtol=0, atol=1e-11)
    assert_allclose(model.sigma, np.linalg.norm(y - with_ones @ coef) / np.sqrt(1_079), rtol=1e-9)
    assert not model.notes


@pytest.mark.slow
def test_slopes_by_level_keep_the_promise_where_terms_nearly_repeat():
    """Each row comes many times, so the rounding of the sums by cell does not cancel."""
    random = np.random.default_rng(4)
    x = random.normal(size=24)
    z = x + 1e-9 * random.normal(size=24)
    is_b = np.arange(24) % 2
    y = random.normal(size=24)
    table = {"x": x, "z": z, "g": is_b, "y": y}
    repeated = {name: np.tile(column, 5_000) for name, column in table.items()}
    model = kaiki.fit(repeated, "y ~ (x + z) * C(g)")
    assert_promise(model, least_squares([x, z, is_b, x * is_b, z * is_b], y, repeats=5_000))
