"""Models with no summary, against closed forms and direct solutions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.sparse.linalg import lsqr

import kaiki
from kaiki.formula import table as opening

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
    random, store = np.random.default_rng(1), np.repeat(np.arange(6_000), 5)
    year = random.uniform(2000, 2020, 30_000)
    y = (
        random.standard_normal(6_000)[store] * 10
        + np.sin(year / 4)
        + random.standard_normal(30_000)
    )
    return pd.DataFrame({"store": [f"s{number:04}" for number in store], "year": year, "y": y})


def within(stores, degree):
    """The fitted values, by the Frisch-Waugh-Lovell theorem."""
    powers = pd.DataFrame(np.vander((stores.year - 2010) / 10, degree + 1)[:, :-1]).assign(
        y=stores.y
    )
    centred = (powers - powers.groupby(stores.store).transform("mean")).to_numpy()
    return (
        stores.y
        - centred[:, -1]
        + centred[:, :-1] @ np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
    )


def cost(model, S, y):
    return np.mean((model.predict(S) - y) ** 2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("ridge", "standardize"), [(0, True), (0.05, True), (0.001, False)])
def test_conjugate_gradients_reach_the_minimum(intercept, ridge, standardize, matrix):
    S, y, w = matrix
    model = kaiki.fit(S, y, weights=w, intercept=intercept, ridge=ridge, standardize=standardize)
    spread = (
        np.sqrt(S.power(2).T @ w / w.sum() - (S.T @ w / w.sum()) ** 2)
        if standardize
        else np.ones(WIDTH)
    )
    rows = sparse.diags_array(np.sqrt(w)) @ sparse.hstack([np.ones((len(y), int(intercept))), S])
    penalty = sparse.diags_array(np.sqrt(ridge * w.sum()) * np.r_[[0.0] * intercept, spread])
    want = lsqr(
        sparse.vstack([rows, penalty]),
        np.r_[np.sqrt(w) * y, np.zeros(len(model.coef))],
        atol=0,
        btol=0,
    )[0]
    np.testing.assert_allclose(model.coef, want, atol=1e-9)
    left = np.average((y - model.predict(S)) ** 2, weights=w)
    assert model.r_squared == pytest.approx(
        1 - left / np.average((y - intercept * np.average(y, weights=w)) ** 2, weights=w)
    )


@pytest.mark.parametrize("solver", ["exact", "sgd", kaiki.SGD(0.01)])
def test_dense_and_sparse_predict_alike_even_with_more_terms_than_rows(solver, matrix):
    X, y = matrix[0][:700].toarray(), matrix[1][:700]
    X[:, 0] = 1.7e9 + np.arange(700) if isinstance(solver, str) else 0
    forms = [X, sparse.csc_array(X), *[pd.DataFrame(X).add_prefix("c")] * (solver == "exact")]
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
    model = kaiki.fit(table, "y ~ store * year", solver="gd")
    assert model.descent.steps < 100
    for name in ("s0000", "s4321"):
        own = table[table.store == name]
        np.testing.assert_allclose(
            model.predict(own),
            np.polynomial.Polynomial.fit(own.year, own.y, 1)(own.year),
            atol=1e-4,
        )


def test_aliased_terms_do_not_stop_it(stores):
    table = stores.assign(
        twice=2 * stores.year, region=stores.store.str[:3], size=stores.store.str[3:].astype(int)
    )
    model = kaiki.fit(table, "y ~ year + twice + store + region + size")
    np.testing.assert_allclose(model.predict(table), within(stores, 1), atol=1e-8)


def test_a_ridge_means_the_same_on_either_side_of_the_limit(stores, monkeypatch):
    few = stores[:400]
    direct = kaiki.fit(few, "y ~ poly(year, 3) + store", ridge=0.01)
    monkeypatch.setattr("kaiki.fitting.by_summary", lambda *arguments: None)
    np.testing.assert_allclose(
        kaiki.fit(few, "y ~ poly(year, 3) + store", ridge=0.01).coef, direct.coef, rtol=1e-8
    )


def test_files_and_streams_restart_on_the_rows(stores, tmp_path, monkeypatch):
    def stream():
        table = pa.Table.from_pandas(stores)
        return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(1_000))

    paths = [tmp_path / "few.csv", tmp_path / "rest.csv"]
    stores[:500].to_csv(paths[0], index=False)
    stores[500:].to_csv(paths[1], index=False)
    monkeypatch.setattr("kaiki.data.streams.SAMPLE_ROWS", 500)
    for data in (paths, stream()):
        np.testing.assert_allclose(
            kaiki.fit(data, "y ~ year + store").predict(stores), within(stores, 1), atol=1e-8
        )
    monkeypatch.setattr(opening, "_KEPT_FOR_RESTART", 1_000)
    with pytest.raises(kaiki.LimitError, match="write it to a Parquet file"):
        kaiki.fit(stream(), "y ~ year + store")


@pytest.mark.parametrize("solver", ["gd", "sgd", kaiki.SGD(batch_size=16, sampling="replace")])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_untuned_descents_reach_the_least_cost(solver, ridge, matrix, stores):
    S, y, _ = matrix
    for data, target in ((S, y), (stores, "y ~ poly(year, 3) + store")):
        run, best = (
            kaiki.fit(data, target, solver=each, ridge=ridge).descent for each in (solver, "gd")
        )
        assert run.status == "converged"
        assert best.cost[-1] * (1 - 1e-9) <= run.cost[-1] <= best.cost[-1] * 1.001


def test_the_classroom_rule_is_the_textbook_loop(matrix):
    S, y = matrix[0][:300], matrix[1][:300]
    X, theta, random = (
        np.c_[np.ones(300), S.toarray()],
        np.zeros(WIDTH + 1),
        np.random.default_rng(4),
    )
    for i in np.r_[random.permutation(300), random.permutation(300)]:
        theta -= 0.05 * (X[i] @ theta - y[i]) * X[i]
    model = kaiki.fit(S, y, solver=kaiki.SGD(0.05, epochs=2, seed=4))
    np.testing.assert_allclose(model.coef, theta, atol=1e-12)
    np.testing.assert_allclose(
        model.descent.cost[[0, -1]], [np.mean(y**2) / 2, cost(model, S, y) / 2]
    )
    with pytest.raises(kaiki.DivergenceError, match="Rates below"):
        kaiki.fit(S, y, solver=kaiki.SGD(3))


def test_a_run_that_cannot_converge_says_so(matrix, monkeypatch):
    monkeypatch.setattr("kaiki.wide.solver.MOST_PASSES", 3)
    with pytest.raises(kaiki.ConvergenceError, match="Add a little ridge"):
        kaiki.fit(*matrix[:2])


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
        for use in (lambda m: kaiki.merge([m, m]), lambda m: m.predict_interval(data)):  # noqa: B023
            with pytest.raises(kaiki.UsageError, match="need a summary"):
                use(loaded)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lasso": 0.1}, "The lasso"),
        ({"ridge": "auto"}, "Cross-validation"),
        ({"robust": True}, "Robust"),
        ({"degree": 2}, "degree above 1"),
        ({"solver": kaiki.GradientDescent(0.1)}, "with a rate"),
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
    random, g = np.random.default_rng(0), np.arange(4200).repeat(6)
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
