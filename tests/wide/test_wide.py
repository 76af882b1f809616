"""Models with no summary, against closed forms and direct solutions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.polynomial import Polynomial
from scipy import sparse
from scipy.sparse.linalg import lsqr

import kaiki

WIDTH = 4_200


@pytest.fixture(scope="module")
def matrix():
    random = np.random.default_rng(0)
    S = sparse.random_array((30_000, WIDTH), density=0.003, rng=random, format="csr")
    y = 7 + S @ random.standard_normal(WIDTH) + random.standard_normal(30_000)
    return S, y, random.uniform(0.5, 2, 30_000)


@pytest.fixture(scope="module")
def stores():
    """Sorted by store, so that the levels pass the limit only late in the pass."""
    random = np.random.default_rng(1)
    store = np.repeat(np.arange(6_000), 5)
    year = random.uniform(2000, 2020, 30_000)
    y = (
        random.standard_normal(6_000)[store] * 10
        + np.sin(year / 4)
        + random.standard_normal(30_000)
    )
    return pd.DataFrame({"store": [f"s{number:04}" for number in store], "year": year, "y": y})


def within(stores, degree):
    """The fitted values, by the Frisch-Waugh-Lovell theorem."""
    powers = np.vander((stores.year - 2010) / 10, degree + 1)[:, :-1]
    columns = pd.DataFrame(powers).assign(y=stores.y)
    centred = (columns - columns.groupby(stores.store).transform("mean")).to_numpy()
    X = centred[:, :-1]
    y = centred[:, -1]
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    return stores.y - residuals


def cubic_and_stores(stores):
    """The terms of "poly(year, 3) + store", with the year centred as a penalty centres it."""
    powers = np.vander(stores.year - stores.year.mean(), 4, increasing=True)[:, 1:]
    codes, levels = pd.factorize(stores.store, sort=True)
    indicators = sparse.eye_array(len(levels), format="csr")[codes]
    return sparse.hstack([powers, indicators[:, 1:]], format="csr")


def ridge_by_lsqr(S, y, ridge):
    """Minimise the manual's cost with SciPy. Return the intercept and slopes, and that cost."""
    n, width = S.shape
    spreads = np.sqrt(S.power(2).mean(axis=0) - S.mean(axis=0) ** 2)
    rows = sparse.hstack([np.ones((n, 1)), S @ sparse.diags_array(1 / spreads)])
    penalty = np.sqrt(ridge * n) * sparse.eye_array(width, width + 1, k=1)
    system = sparse.vstack([rows, penalty], format="csr")
    target = np.r_[y, np.zeros(width)]
    standardised = lsqr(system, target, atol=0, btol=0)[0]
    least_cost = np.sum((system @ standardised - target) ** 2) / (2 * n)
    return standardised / np.r_[1, spreads], least_cost


def as_stream(frame):
    return pa.Table.from_pandas(frame).to_reader(1_000)


def cost(model, S, y):
    return np.mean((model.predict(S) - y) ** 2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("ridge", "standardize"), [(0, True), (0.05, True), (0.001, False)])
def test_conjugate_gradients_reach_the_minimum(intercept, ridge, standardize, matrix):
    S, y, w = matrix
    model = kaiki.fit(S, y, weights=w, intercept=intercept, ridge=ridge, standardize=standardize)
    spread = np.ones(WIDTH)
    if standardize:
        spread = np.sqrt(S.power(2).T @ w / w.sum() - (S.T @ w / w.sum()) ** 2)
    terms = S
    baseline = 0.0
    if intercept:
        terms = sparse.hstack([np.ones((len(y), 1)), S])
        spread = np.r_[0.0, spread]  # the intercept takes no penalty
        baseline = np.average(y, weights=w)
    rows = sparse.diags_array(np.sqrt(w)) @ terms
    penalty = sparse.diags_array(np.sqrt(ridge * w.sum()) * spread)
    target = np.r_[np.sqrt(w) * y, np.zeros(len(spread))]
    want = lsqr(sparse.vstack([rows, penalty]), target, atol=0, btol=0)[0]
    np.testing.assert_allclose(model.coef, want, atol=1e-9)
    unexplained = np.average((y - model.predict(S)) ** 2, weights=w)
    total = np.average((y - baseline) ** 2, weights=w)
    assert model.r_squared == pytest.approx(1 - unexplained / total)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["exact", "sgd", kaiki.SGD(0.01)])
def test_dense_and_sparse_predict_alike_even_with_more_terms_than_rows(solver, matrix):
    X = matrix[0][:700].toarray()
    y = matrix[1][:700]
    X[:, 0] = 1.7e9 + np.arange(700) if isinstance(solver, str) else 0
    forms = [X, sparse.csc_array(X)]
    if solver == "exact":
        forms.append(pd.DataFrame(X).add_prefix("c"))
    first, *rest = (kaiki.fit(form[:600], y[:600], solver=solver) for form in forms)
    for model in rest:
        for form in forms[:2]:
            np.testing.assert_allclose(model.predict(form), first.predict(X), atol=1e-6)
    if solver == "exact":
        np.testing.assert_allclose(first.predict(X[:600]), y[:600], atol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ poly(year, 5) + store", "y ~ 0 + store + poly(year, 5)"])
def test_thousands_of_levels(formula, stores):
    model = kaiki.fit(stores, formula)
    np.testing.assert_allclose(model.predict(stores), within(stores, 5), atol=1e-8)
    assert (len(model.terms), model.n, model.descent, model.aliased) == (6_005, 30_000, None, ())


@pytest.mark.parametrize("window", [20, 0.01])
def test_a_slope_for_each_level_takes_few_steps_wherever_its_rows_lie(window, stores):
    number = stores.store.str[1:].astype(int)
    table = stores.assign(year=2000 + number / 300 + (stores.year - 2000) * window / 20)[:-4]
    reports = []  # there is one for each step
    model = kaiki.fit(table, "y ~ store * year", progress=reports.append)
    assert len(reports) < 100
    for name in ("s0000", "s4321"):
        own = table[table.store == name]
        np.testing.assert_allclose(
            model.predict(own),
            Polynomial.fit(own.year, own.y, 1)(own.year),
            atol=1e-4,
        )


def test_aliased_terms_do_not_stop_it(stores):
    table = stores.assign(
        twice=2 * stores.year, region=stores.store.str[:3], size=stores.store.str[3:].astype(int)
    )
    model = kaiki.fit(table, "y ~ year + twice + store + region + size")
    np.testing.assert_allclose(model.predict(table), within(stores, 1), atol=1e-8)


@pytest.mark.parametrize(("levels", "wide"), [(80, False), (6_000, True)])
def test_a_ridge_means_the_same_on_either_side_of_the_limit(levels, wide, stores):
    table = stores[: 5 * levels]
    model = kaiki.fit(table, "y ~ poly(year, 3) + store", ridge=0.01)
    assert np.isnan(model.sigma) == wide
    centred, _ = ridge_by_lsqr(cubic_and_stores(table), table.y, ridge=0.01)
    cubic = Polynomial(centred[:4])(Polynomial([-table.year.mean(), 1]))
    np.testing.assert_allclose(model.coef, np.r_[cubic.coef, centred[4:]], rtol=1e-8)


def test_files_and_streams_restart_on_the_rows(stores, tmp_path):
    paths = [tmp_path / "few.csv", tmp_path / "rest.csv"]
    stores[:500].to_csv(paths[0], index=False)
    stores[500:].to_csv(paths[1], index=False)
    for data in (paths, as_stream(stores)):
        model = kaiki.fit(data, "y ~ year + store")
        np.testing.assert_allclose(model.predict(stores), within(stores, 1), atol=1e-8)


def test_a_stream_whose_levels_come_after_its_first_rows_are_gone():
    store = np.concatenate([np.zeros(3_000_000, int), np.arange(5_000)])
    table = pa.table({"store": store, "y": np.random.default_rng(0).normal(size=len(store))})
    with pytest.raises(kaiki.LimitError, match="levels came late"):
        kaiki.fit(table.to_reader(max_chunksize=100_000), "y ~ C(store)")


@pytest.mark.parametrize("solver", ["gd", "sgd", kaiki.SGD(batch_size=16, sampling="replace")])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_untuned_descents_reach_the_least_cost(solver, ridge, matrix, stores):
    S, y, _ = matrix
    on_matrix = kaiki.fit(S, y, solver=solver, ridge=ridge)
    on_table = kaiki.fit(stores, "y ~ poly(year, 3) + store", solver=solver, ridge=ridge)
    for model, terms, target in ((on_matrix, S, y), (on_table, cubic_and_stores(stores), stores.y)):
        _, least = ridge_by_lsqr(terms, target, ridge)
        excess = 1e-9 if solver == "gd" else 1e-3
        assert model.descent.status == "converged"
        assert least * (1 - 1e-9) <= model.descent.cost[-1] <= least * (1 + excess)


def test_the_classroom_rule_is_the_textbook_loop(matrix):
    S = matrix[0][:300]
    y = matrix[1][:300]
    X = np.c_[np.ones(300), S.toarray()]
    theta = np.zeros(WIDTH + 1)
    random = np.random.default_rng(4)
    for i in np.r_[random.permutation(300), random.permutation(300)]:
        theta -= 0.05 * (X[i] @ theta - y[i]) * X[i]
    model = kaiki.fit(S, y, solver=kaiki.SGD(0.05, epochs=2, seed=4))
    np.testing.assert_allclose(model.coef, theta, atol=1e-12)
    np.testing.assert_allclose(
        model.descent.cost[[0, -1]], [np.mean(y**2) / 2, cost(model, S, y) / 2]
    )
    with pytest.raises(kaiki.DivergenceError, match="rates below"):
        kaiki.fit(S, y, solver=kaiki.SGD(3))


@pytest.mark.slow
def test_a_run_that_cannot_converge_says_so():
    # Second differences have a condition number near WIDTH², which scaling does not mend.
    S = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, -1, -2], shape=(WIDTH + 2, WIDTH))
    y = np.random.default_rng(0).standard_normal(WIDTH + 2)
    with pytest.raises(kaiki.ConvergenceError, match="Add a little ridge"):
        kaiki.fit(S, y, intercept=False)


def test_it_says_what_it_cannot_give_and_saves_whole(matrix, stores, tmp_path):
    S, y, _ = matrix
    for data, target in ((S, y), (stores, "y ~ year + store")):
        model = kaiki.fit(data, target, solver="gd")
        assert np.isnan(
            [*model.stderr, *model.p, model.sigma, model.aic, model.df_resid, model.adj_r_squared]
        ).all()
        assert "no standard errors" in model.notes[-1]
        assert len(str(model).splitlines()) < 40
        model.save(tmp_path / "m.json")
        loaded = kaiki.load(tmp_path / "m.json")
        assert loaded.to_dict() == model.to_dict()
        np.testing.assert_array_equal(loaded.predict(data), model.predict(data))
        assert not loaded.outside_range(data).any()
        labels = () if isinstance(target, str) else (y,)
        assert loaded.score(data, *labels).r_squared == pytest.approx(model.r_squared)
        for use in (loaded.update, loaded.diagnose, loaded.plot):
            with pytest.raises(kaiki.UsageError, match="need a summary"):
                use(data, *labels)
        with pytest.raises(kaiki.UsageError, match="need a summary"):
            kaiki.merge([loaded, loaded])
        with pytest.raises(kaiki.UsageError, match="need a summary"):
            loaded.predict_interval(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lasso": 0.1}, "The lasso"),
        ({"ridge": "auto"}, "Cross-validation"),
        ({"robust": True}, "Robust"),
        ({"degree": 2}, "degree above 1"),
    ],
)
def test_what_needs_a_summary_is_refused_by_name(options, message, matrix):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(*matrix[:2], **options)


def test_limits(stores):
    with pytest.raises(kaiki.LimitError, match="the limit is 2,000,000"):
        kaiki.fit(sparse.eye_array(5, 3_000_000, format="csr"), np.arange(5))
    with pytest.raises(kaiki.LimitError, match="the limit is 2,000,000"):
        kaiki.fit(stores.assign(other=stores.store), "y ~ store:other")
    with pytest.raises(kaiki.LimitError, match=r'limit for updates.*"store" has at least'):
        kaiki.fit(stores[:100], "y ~ store").update(stores)


@pytest.mark.parametrize("session", [600, 60, 0.5])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_column_that_the_levels_nearly_determine_is_solved(session, as_matrix):
    random = np.random.default_rng(0)
    g = np.arange(4200).repeat(6)
    x = random.uniform(0, 3e7, 4200)[g] + random.uniform(0, session, len(g))
    y = x + random.normal(size=4200)[g] + 0.1 * random.normal(size=len(g))
    within_x, within_y = (v - (np.bincount(g, v) / 6)[g] for v in (x, y))
    slope = within_x @ within_y / (within_x @ within_x)
    data = (
        sparse.hstack([x[:, None], sparse.eye_array(4200).tocsr()[g]])
        if as_matrix
        else {"x": x, "g": g}
    )
    model = kaiki.fit(data, y) if as_matrix else kaiki.fit(data | {"y": y}, "y ~ x + C(g)")
    assert model.coef[1] == pytest.approx(slope, rel=1e-6)
    np.testing.assert_allclose(y - model.predict(data), within_y - slope * within_x, atol=1e-5)
