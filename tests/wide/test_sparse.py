"""Sparse matrices that fit in a summary give what the same numbers give dense."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_promise, least_squares
from scipy import sparse

import kaiki

FORMATS = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix]


def problem(rows, columns, density, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns)) * (random.random((rows, columns)) < density)
    return (
        X,
        5 + X @ random.standard_normal(columns) + random.standard_normal(rows),
        random.uniform(0.5, 2, rows),
    )


def assert_same(model, dense):
    assert (model.terms, model.aliased, model.n, model.notes) == (
        dense.terms,
        dense.aliased,
        dense.n,
        dense.notes,
    )
    for name in ("coef", "stderr", "sigma", "r_squared", "aic"):
        np.testing.assert_allclose(
            getattr(model, name), getattr(dense, name), rtol=1e-8, atol=1e-12, err_msg=name
        )


@settings(max_examples=30)
@given(
    st.sampled_from(FORMATS),
    st.sampled_from([3, 120]),
    st.sampled_from(
        [
            {},
            {"intercept": False},
            {"ridge": 0.1},
            {"lasso": 0.01},
            {"cv": 3},
            {"robust": True},
            {"solver": "gd"},
            {"solver": "sgd"},
        ]
    ),
    st.booleans(),
    st.integers(0, 9),
)
def test_dense_and_sparse_agree(form, columns, options, weighted, seed):
    X, y, w = problem(600, columns, 0.05, seed)
    X[:, 1] = 2000 + np.arange(600) % 7
    X[5, 2] = np.nan
    y[7] = np.nan
    w[9] = 0
    options = options | ({"weights": w} if weighted else {})
    model = kaiki.fit(form(X), y, **options)
    dense = kaiki.fit(X, y, **options)
    assert_same(model, dense)
    new = X * 1.01
    np.testing.assert_allclose(model.predict(form(new)), dense.predict(new), rtol=1e-8, atol=1e-9)
    np.testing.assert_array_equal(
        model.outside_range(form(X[:50] * (X[:50] < 2005))),
        dense.outside_range(X[:50] * (X[:50] < 2005)),
    )


@pytest.mark.slow
def test_the_promise_holds_with_offsets_units_and_aliased_columns():
    X, y, w = problem(300, 104, 0.04)
    X[:, 8:] = 0
    X[:, 0] = 1.7e9 + np.arange(300) % 50
    X[:, 1] *= 1e-12
    X[:, 3] = X[:, 2] * 4
    X[:, 5] = X[:, 4] + 1e-7 * X[:, 5]
    answer = least_squares(list(X.T), y, w, repeats=1000)
    assert_promise(
        kaiki.fit(
            sparse.vstack([sparse.csr_array(X)] * 1000), np.tile(y, 1000), weights=np.tile(w, 1000)
        ),
        answer,
    )


def test_the_rest_of_a_model_takes_sparse_rows():
    X, y, _ = problem(900, 120, 0.05)
    S = sparse.csr_array(X)
    dense = kaiki.fit(X, y)
    model = kaiki.fit(S[:400], y[:400]).update(S[400:], y[400:])
    assert_same(model, dense)
    np.testing.assert_allclose(model.predict_interval(S), dense.predict_interval(X), rtol=1e-9)
    np.testing.assert_allclose(
        model.diagnose(S, y).leverage, dense.diagnose(X, y).leverage, rtol=1e-9
    )
    assert model.score(S, y).rmse == pytest.approx(dense.score(X, y).rmse)
    assert_same(kaiki.fit(S, "x3 ~ x1 + x2^2"), kaiki.fit(X, "x3 ~ x1 + x2^2"))
    assert_same(
        kaiki.fit_groups(S[:, :4], y, by=np.arange(900) % 2)[1], kaiki.fit(X[1::2, :4], y[1::2])
    )


def test_repeated_and_unsorted_entries_add_up_and_the_matrix_is_left_alone():
    X, y, _ = problem(500, 110, 0.05)
    S = sparse.csr_array(X)
    order = np.concatenate(
        [np.tile(np.arange(a, b)[::-1], 2) for a, b in zip(S.indptr, S.indptr[1:], strict=False)]
    )
    doubled = sparse.csr_array((S.data[order] / 2, S.indices[order], S.indptr * 2), S.shape)
    assert_same(kaiki.fit(doubled, y), kaiki.fit(X, y))
    assert doubled.nnz == 2 * S.nnz


@pytest.mark.parametrize("solver", ["exact", "sgd", kaiki.SGD(0.01, epochs=1)])
def test_it_is_never_made_dense(solver):
    S = sparse.random_array((200_000, 300), density=0.005, rng=0, format="csr")
    y = S @ np.arange(300.0) + np.random.default_rng(0).standard_normal(200_000)
    kaiki.fit(S, y, solver=solver)  # so that compiling is not counted
    tracemalloc.start()
    kaiki.fit(S, y, solver=solver).predict(S)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 300 * 8 / 10


def test_sgd_on_the_non_zeros_takes_the_dense_steps():
    X, y, w = problem(22_000, 200, 0.03)
    S = sparse.csr_array(X)
    for settings_ in (
        kaiki.SGD(0.01, epochs=2, decay=1e-4, start=0.5),
        kaiki.SGD(0.05, epochs=2, batch_size=7),
    ):
        model, dense = (kaiki.fit(data, y, weights=w, solver=settings_) for data in (S, X))
        np.testing.assert_allclose(model.coef, dense.coef, rtol=1e-7)
        assert model.descent.steps == dense.descent.steps
    untuned = kaiki.fit(S, y, solver="sgd")
    exact = kaiki.fit(S, y)
    assert untuned.descent.status == "converged"
    assert exact.sigma <= untuned.sigma < 1.0005 * exact.sigma
    assert np.isfinite(untuned.stderr).all()
    with pytest.raises(kaiki.DivergenceError, match="Try a rate"):
        kaiki.fit(S, y, solver=kaiki.SGD(5))


@pytest.mark.parametrize("columns", [3, 200, 5000])
def test_bad_input_is_named(columns):
    S = sparse.eye_array(50, columns, format="csr")
    with pytest.raises(kaiki.DataError, match="49 values, but the table has"):
        kaiki.fit(S, np.ones(49))
    with pytest.raises(kaiki.DataError, match="Only real numbers"):
        kaiki.fit(S * 1j, np.ones(50))
    model = kaiki.fit(S, np.arange(50), ridge=1)
    with pytest.raises(kaiki.DataError, match="2 columns"):
        model.predict(S[:, :2])
    S.data[2] = np.inf
    for use in (model.predict, lambda S: kaiki.fit(S, np.ones(50))):
        with pytest.raises(kaiki.DataError, match='row 3, column "x3": the value is infinite'):
            use(S)


@pytest.mark.parametrize("case", ["constant", "one row", "durations", "sum", "far"])
def test_columns_far_from_zero_are_judged_as_when_dense(case):
    X, y, w = problem(1 if case == "one row" else 30_000, 120, 0.04)
    whole = np.random.default_rng(0).integers(1000, size=(len(y), 2))
    X[:, :3] = {
        "durations": np.c_[1.7e9 + whole[:, 0], 1.7e9 + whole.sum(axis=1), whole[:, 1]],
        "sum": np.c_[
            2000.1 + whole[:, 0] / 99, whole[:, 1] / 7, 2000.1 + whole[:, 0] / 99 + whole[:, 1] / 7
        ],
        "far": np.c_[1e12 + whole, X[:, 2]],
    }.get(case, [1, 0.1, 0])
    assert_same(kaiki.fit(sparse.csr_array(X), y, weights=w), kaiki.fit(X, y, weights=w))


def test_an_update_names_what_it_lacks():
    X, y, w = problem(500, 120, 0.04)
    model = kaiki.fit(sparse.csr_array(X), y, weights=w)
    with pytest.raises(kaiki.DataError, match='no column "y"'):
        model.update(sparse.csr_array(X), weights=w)
    with pytest.raises(kaiki.DataError, match='no column "weights"'):
        model.update(sparse.csr_array(X), y)
