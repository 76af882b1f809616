"""The scikit-learn estimator, and what docs/other-tools.md says of scikit-learn and NumPy."""

import pickle
import subprocess
import sys
import tracemalloc
from fractions import Fraction
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks

import kaiki
from kaiki.sklearn import Regressor

N = 60
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((N, 3)) * [1, 3, 0.5] + [0, 2, -1]
Y = X @ RANDOM.standard_normal((3, 2)) + RANDOM.standard_normal((N, 2)) + 5
y = Y[:, 0]
W = RANDOM.uniform(0.2, 3, N)
NAMES = ["a", "b", "c"]


def frame(values, names=NAMES):
    return pd.DataFrame(values, columns=names)


FORMS = {
    "array": np.asarray,
    "lists": np.ndarray.tolist,
    "objects": lambda values: values.astype(object),
    "pandas": frame,
    "nullable": lambda values: frame(values).astype("Float64"),
    "object frame": lambda values: frame(values).astype(object),
    "numbered frame": pd.DataFrame,
    "polars": lambda values: pl.DataFrame(values, schema=NAMES, orient="row"),
    "arrow": lambda values: pa.table(dict(zip(NAMES, values.T, strict=True))),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def assert_alike(ours, theirs, rtol=1e-9):
    for name in ("coef_", "intercept_"):
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=rtol, atol=1e-12, strict=True
        )


@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2}, {"ridge": 0.01}, {"lasso": 0.01}, {"solver": "gd"}, {"solver": "sgd"}],
    ids=str,
)
def test_scikit_learns_own_checks(options):
    results = estimator_checks.check_estimator(Regressor(**options), on_skip=None)
    assert {x["check_name"] for x in results if x["status"] != "passed"} <= {
        "check_array_api_input"
    }
    estimator_checks.check_dataframe_column_names_consistency("Regressor", Regressor(**options))


@every_form
@pytest.mark.parametrize("target", [y, Y[:, :1], Y], ids=["flat", "column", "two"])
@pytest.mark.parametrize(
    ("intercept", "weights"), [(True, None), (False, W), (True, 2.5), (True, W * (W > 1))]
)
def test_it_stands_in_for_linear_regression(form, target, intercept, weights):
    options = {"fit_intercept": intercept, "copy_X": False, "n_jobs": -1, "positive": False}
    ours = Regressor(tol=1e-9, **options).fit(form(X), target, weights)
    theirs = LinearRegression(**options).fit(X.copy(), target.copy(), weights)
    assert_alike(ours, theirs)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), rtol=1e-9, strict=True)
    assert ours.score(form(X), target) == pytest.approx(theirs.score(X, target))
    assert (ours.rank_, ours.n_features_in_) == (theirs.rank_, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, bool])
def test_narrow_types_are_fitted_in_float64(dtype):
    narrow = X.round().astype(dtype) if dtype in (np.int8, bool) else X.astype(dtype)
    ours = Regressor().fit(narrow, y)
    theirs = LinearRegression().fit(narrow.astype(float), y)
    assert_alike(ours, theirs)
    assert_allclose(
        ours.predict(narrow), theirs.predict(narrow.astype(float)), rtol=1e-10, strict=True
    )


@pytest.mark.parametrize(
    "names",
    [
        ["y", "weights", "y_"],
        ["Unnamed: 0", "__index_level_0__", "pi"],
        ["a b", "`", "A  b"],
        ["a ", "a", " a"],
        ["0", "1", "x^2"],
        ["0", "1", "2"],
    ],
    ids=str,
)
def test_any_name_is_a_term(names):
    table = frame(X, names)
    ours = (
        Regressor()
        .fit(table[:30], pd.Series(y[:30], name=names[0]))
        .partial_fit(table[30:], y[30:], W[30:])
    )
    assert ours.model_.terms == ("Intercept", *names)
    assert_alike(ours, LinearRegression().fit(X, y, np.r_[np.ones(30), W[30:]]))
    assert_array_equal(ours.predict(table), ours.model_.predict(table))


def test_blank_and_padded_names_are_tidied():
    table = frame(X, ["", " a", "A"])
    ours = Regressor().fit(table, pd.Series(y, name=" "))
    assert ours.model_.formula == "y ~ column1 + a + A"
    assert_allclose(ours.predict(table), LinearRegression().fit(X, y).predict(X))


def test_models_have_the_names_of_columns_and_targets():
    ours = Regressor().fit(frame(X).astype({"b": object}), frame(Y, ["price", "rent"]))
    assert [model.formula for model in ours.model_] == ["price ~ a + b + c", "rent ~ a + b + c"]
    assert_array_equal(ours.model_[1].stderr, kaiki.fit(X, Y[:, 1]).stderr)


@pytest.mark.parametrize(
    ("first", "later"), [(frame, np.asarray), (np.asarray, frame), (frame, sparse.csr_array)]
)
def test_columns_without_names_go_by_position(first, later):
    ours = Regressor().fit(first(X[:30]), y[:30])
    theirs = LinearRegression().fit(X, y)
    with pytest.warns(UserWarning, match="feature names"):
        predictions = ours.partial_fit(later(X[30:]), y[30:]).predict(later(X))
    assert_allclose(predictions, theirs.predict(X))


def test_an_aliased_column_gets_its_share():
    twice = np.c_[X, X[:, 0]]
    ours = Regressor().fit(twice, y)
    theirs = LinearRegression().fit(twice, y)
    assert_allclose(ours.coef_, theirs.coef_)
    assert ours.model_.coef[-1] == 0
    assert_allclose(ours.predict(twice), theirs.predict(twice))
    assert ours.rank_ == theirs.rank_ == 3
    assert not hasattr(Regressor(ridge=1).fit(twice, y), "rank_")


def test_a_small_ridge_cures_near_repeats():
    rounded = np.c_[X, X[:, 0] + X[:, 1]].astype(np.float32)
    powers = np.vander(np.linspace(0, 1, N), 25)
    assert abs(Regressor().fit(rounded, y).coef_).max() > 1e4
    assert abs(Regressor(ridge=1e-6).fit(rounded, y).coef_).max() < 10
    with pytest.raises(kaiki.PrecisionError):
        Regressor(robust=True).fit(powers, y)
    assert Regressor(ridge=1e-6).fit(powers, y).score(powers, y) > 0


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_fewer_rows_than_coefficients(rows):
    ours = Regressor().fit(X[:rows], y[:rows])
    assert_allclose(ours.predict(X), LinearRegression().fit(X[:rows], y[:rows]).predict(X))
    assert ours.rank_ == rows - 1


def least_norm(columns, target, weights, intercept):
    """The intercept and slopes in exact fractions. The slopes are G z, where G G z = X'Wy."""
    columns, target, weights = map(np.frompyfunc(Fraction, 1, 1), (columns, target, weights))
    means = weights @ columns / weights.sum() * int(intercept)
    level = weights @ target / weights.sum() * int(intercept)
    weighted = (columns - means).T * weights
    gram = weighted @ (columns - means)
    system = np.column_stack([gram @ gram, weighted @ (target - level)])
    for k in range(len(gram)):
        if system[k, k]:
            row = system[k] / system[k, k]
            system -= np.outer(system[:, k], row)
            system[k] = row
    slopes = gram @ system[:, -1]
    return level - means @ slopes, slopes


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_the_slopes_of_a_rank_deficient_fit_have_the_least_norm(seed, intercept):
    random = np.random.default_rng(seed)
    rank = random.integers(2, 6)
    mixed = random.integers(-9, 9, (12, rank)) @ random.integers(-3, 4, (rank, 6))
    offsets = random.choice([0, 10**6 * intercept], 6)
    units = 2.0 ** random.integers(-20, 20, 6)
    columns = (mixed + offsets) * units
    new = (random.integers(-9, 9, (4, 6)) + offsets) * units
    target = random.normal(size=12)
    weights = random.uniform(0.1, 10, 12)
    constant, slopes = least_norm(columns, target, weights, intercept)
    want = (np.frompyfunc(Fraction, 1, 1)(new) @ slopes + constant).astype(float)

    at_once = Regressor(fit_intercept=intercept).fit(columns, target, weights)
    in_parts = Regressor(fit_intercept=intercept)
    for part in np.split(np.arange(12), [1, 3]):
        in_parts.partial_fit(columns[part], target[part], weights[part])
    for ours in (at_once, pickle.loads(pickle.dumps(in_parts))):
        assert_allclose(ours.coef_, slopes.astype(float), atol=1e-8 * float(abs(slopes).max()))
        assert_allclose(ours.intercept_, float(constant), rtol=1e-7)
        assert_allclose(ours.predict(new), want, rtol=1e-7)
        assert_allclose(ours.predict(columns), ours.model_.predict(columns), atol=1e-11)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("degree", [1, 2])
def test_more_columns_than_rows_and_two_targets(form, degree):
    random = np.random.default_rng(0)
    columns = random.normal(size=(30, 40))
    targets = random.normal(size=(20, 2))
    powers = (columns[:, :, None] ** np.arange(1, degree + 1)).reshape(30, -1)
    ours = Regressor(degree=degree).fit(form(columns[:20]), targets)
    theirs = LinearRegression().fit(powers[:20], targets)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    assert_allclose(ours.predict(form(columns)), theirs.predict(powers), atol=1e-11)


def test_scales_and_offsets_cost_no_digits():
    far = np.c_[np.arange(N) + 2.0**40, np.arange(N) ** 2 * 2.0**-40]
    target = np.arange(N) / 3 + np.arange(N) ** 2
    ours = Regressor().fit(far, target)
    assert_allclose(ours.predict(far), target, atol=1e-11)
    assert ours.rank_ == 2


@pytest.mark.parametrize(
    "form", [sparse.csc_array, lambda x: pd.DataFrame(x.toarray()).add_prefix("c")]
)
def test_a_table_too_wide_for_a_summary(form):
    wide = sparse.random_array((N, 4_100), density=0.01, rng=1)
    ours = Regressor(ridge=0.1, standardize=False).fit(form(wide), y)
    theirs = Ridge(alpha=N * 0.1).fit(wide.toarray(), y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.predict(form(wide)), theirs.predict(wide))
    with pytest.raises(kaiki.UsageError, match="Updates need a summary"):
        ours.partial_fit(form(wide), y)


@every_form
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_gaps_are_refused_and_change_nothing(form, bad, word):
    def spoiled(values):
        values = values.copy()
        values.flat[-1] = bad
        return values

    ours = Regressor().fit(form(X), Y)
    before = ours.coef_
    cases = {
        "X": (spoiled(X), Y, None),
        "y": (X, spoiled(Y), None),
        "sample_weight": (X, Y, spoiled(W)),
    }
    for name, (table, target, weights) in cases.items():
        for method in (Regressor().fit, Regressor().partial_fit, ours.partial_fit):
            with pytest.raises(ValueError, match=f"Input {name} contains {word}"):
                method(form(table), target, weights)
    assert_array_equal(ours.coef_, before)
    with pytest.raises(ValueError, match=f"Input X contains {word}"):
        ours.predict(form(spoiled(X)))


@pytest.mark.parametrize("rows", [N, 200_000])
@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"lasso": 100}], ids=str)
def test_a_gap_is_found_in_a_column_whose_slope_is_0(rows, options):
    table = np.c_[np.random.default_rng(1).standard_normal((rows, 2)), np.ones(rows)]
    ours = Regressor(**options).fit(table, table[:, 0])
    table[rows // 2, 2] = np.nan
    for work in (lambda: ours.predict(table), lambda: ours.fit(table, table[:, 0])):
        with pytest.raises(ValueError, match="X contains NaN"):
            work()
    with pytest.raises(NotFittedError):
        ours.predict(X)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: Regressor(positive=True).fit(X, y), "use LinearRegression"),
        (lambda: Regressor(ridge=-1).fit(X, y), "The ridge is a number"),
        (lambda: Regressor().fit(X, y, -W), "is negative"),
        (lambda: Regressor().fit(X, y, 0), "Every sample weight is zero"),
        (lambda: Regressor().fit(X, y, W[1:]), "one value for each"),
        (lambda: Regressor().fit(frame(X), y[1:]), "inconsistent numbers of samples"),
        (lambda: Regressor().fit(frame(X).assign(c="word"), y), "could not convert string"),
        (lambda: Regressor().fit(frame(X)[:0], y[:0]), "0 sample"),
        (lambda: Regressor().fit(X, Y).partial_fit(X, y), "y has 1 column, but earlier it had 2"),
    ],
)
def test_refusals(work, message):
    with pytest.raises(ValueError, match=message):
        work()


@settings(max_examples=80)
@given(
    cuts=st.sets(st.integers(1, N - 1), max_size=4),
    kinds=st.lists(st.sampled_from([None, 0, 1, 1e4]), min_size=5, max_size=5),
    form=st.sampled_from([np.asarray, frame, sparse.csr_array]),
    options=st.sampled_from(
        [{}, {"degree": 2}, {"fit_intercept": False}, {"ridge": 0.1}, {"lasso": 0.1}]
    ),
    target=st.sampled_from([y, Y]),
    begin_with_fit=st.booleans(),
)
def test_partial_fit_is_one_fit_in_any_split(cuts, kinds, form, options, target, begin_with_fit):
    ours = Regressor(**options)
    weights = np.ones(N)
    for (start, stop), kind in zip(pairwise([0, *sorted(cuts), N]), kinds, strict=False):
        rows = slice(start, stop)
        if kind is not None:
            weights[rows] = W[rows] * kind
        method = ours.fit if begin_with_fit and start == 0 and kind != 0 else ours.partial_fit
        method(form(X[rows]), target[rows], None if kind is None else weights[rows])
    if weights.any():
        assert_alike(ours, Regressor(**options).fit(X, target, weights))
    else:
        assert not hasattr(ours, "coef_")


def test_statistics_survive_late_weights_and_saving(tmp_path):
    Regressor().fit(X[:30], y[:30]).partial_fit(X[30:], y[30:], W[30:] * 100).model_.save(
        tmp_path / "model.json"
    )
    model = kaiki.load(tmp_path / "model.json")
    whole = kaiki.fit(X, y, weights=np.r_[np.ones(30), W[30:] * 100])
    assert_allclose([*model.stderr, model.aic, model.n], [*whole.stderr, whole.aic, N], rtol=1e-12)


@pytest.mark.slow
def test_partial_fit_keeps_what_auto_chose_and_needs_no_batch_descent():
    curved = y + X[:, 1] ** 2
    ours = Regressor(degree="auto", ridge="auto", solver="gd").partial_fit(X[:40], curved[:40])
    first = ours.model_
    assert (first.degree, first.descent) == (2, None)
    assert_alike(
        ours.partial_fit(X[40:], curved[40:]), Regressor(degree=2, ridge=first.ridge).fit(X, curved)
    )


def test_coefficients_of_powers_line_up_with_the_terms():
    ours = Regressor(degree=2).fit(frame(X), y)
    powers = (X[:, :, None] ** [1, 2]).reshape(N, -1)
    assert ours.model_.terms[1:] == ("a", "a^2", "b", "b^2", "c", "c^2")
    assert_alike(ours, LinearRegression().fit(powers, y))

    both = Regressor(degree="auto").fit(X, np.c_[y, y + X[:, 1] ** 2])
    assert [model.degree for model in both.model_] == [1, 2]
    for form in (np.asarray, sparse.csc_array):
        assert_allclose(both.predict(form(X)), powers @ both.coef_.T + both.intercept_)


def test_options_reach_the_fit():
    ours = Regressor(folds=4, random_state=7, robust=True).fit(X, y).model_
    same = kaiki.fit(X, y, cv=4, seed=7, robust=True)
    assert_array_equal(
        [*ours.stderr, *ours.validation.fold_mse], [*same.stderr, *same.validation.fold_mse]
    )
    states = [1, 1, 2, None, np.random.RandomState(0)]
    assert (
        len({Regressor(solver="sgd", random_state=state).fit(X, y).coef_[0] for state in states})
        == 4
    )


@pytest.mark.slow
def test_pipelines_searches_clones_and_pickles():
    curved = y + X[:, 1] ** 2
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), Regressor())
    grid = {
        "regressor__degree": [1, 2],
        "regressor__solver": ["exact", kaiki.GradientDescent(steps=0)],
    }
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise")
    best = search.fit(frame(X), curved, regressor__sample_weight=W).best_estimator_
    assert search.best_params_ == {"regressor__degree": 2, "regressor__solver": "exact"}
    assert_allclose(best.predict(frame(X)), kaiki.fit(X, curved, degree=2, weights=W).predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(frame(X)), best.predict(frame(X)))
    assert not hasattr(clone(best)[-1], "model_")
    assert "Regressor" in best._repr_html_()


def test_one_hot_columns_give_the_groups_means():
    groups = np.arange(N)[:, None] % 4
    predictions = make_pipeline(OneHotEncoder(), Regressor()).fit(groups, y).predict(groups[:4])
    assert_allclose(predictions, y.reshape(-1, 4).mean(axis=0))


@pytest.mark.parametrize(
    "form", [lambda x: x.astype(np.float32), lambda x: frame(x).astype({"a": int, "b": "f4"})]
)
def test_a_large_table_is_not_copied(form):
    table = form(np.random.default_rng(2).standard_normal((1_000_000, 3)) * 9)
    target = np.random.default_rng(3).standard_normal(len(table))
    Regressor().fit(table, target)
    tracemalloc.start()
    Regressor().fit(table, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < target.nbytes


@pytest.mark.slow
def test_scikit_learn_loads_on_first_use_and_its_absence_is_explained():
    script = """
import sys, kaiki
from kaiki import *
fit([1, 2, 3], [1, 2, 4])
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
try:
    kaiki.sklearn
except ImportError as error:
    print(error)
del sys.modules["sklearn"]
print(kaiki.sklearn.Regressor(degree=2))
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.endswith('run: pip install ".[sklearn]"\nRegressor(degree=2)\n')


@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("intercept", [True, False])
def test_penalties_in_scikit_learns_terms(weights, intercept):
    total = N if weights is None else W.sum()
    tight = {"tol": 1e-14, "max_iter": 100_000}
    pairs = [
        (Ridge(alpha=7), {"ridge": 7 / total}),
        (Lasso(alpha=0.3, **tight), {"lasso": 0.3}),
        (ElasticNet(alpha=0.4, l1_ratio=0.25, **tight), {"lasso": 0.4 * 0.25, "ridge": 0.4 * 0.75}),
    ]
    for theirs, options in pairs:
        ours = Regressor(fit_intercept=intercept, standardize=False, **options).fit(X, y, weights)
        assert_alike(ours, theirs.set_params(fit_intercept=intercept).fit(X, y, weights))
        if intercept:
            scaled = StandardScaler().fit_transform(X, sample_weight=weights)
            ours = Regressor(**options).fit(X, y, weights)
            assert_allclose(
                ours.predict(X), theirs.fit(scaled, y, weights).predict(scaled), rtol=1e-9
            )


def test_sgd_in_scikit_learns_terms():
    theirs = SGDRegressor(
        penalty=None, learning_rate="constant", eta0=0.01, max_iter=1, tol=None, shuffle=False
    )
    ours = Regressor(solver=kaiki.SGD(rate=0.01, epochs=1)).fit(X[:4], y[:4]).predict(X)
    in_each_order = [
        theirs.fit(X[[*order]], y[[*order]]).predict(X) for order in permutations(range(4))
    ]
    assert sum(np.allclose(ours, one, rtol=1e-12, atol=0) for one in in_each_order) == 1

    settled = SGDRegressor(alpha=0.5, max_iter=20_000, tol=None, random_state=0).fit(X, y)
    assert_allclose(
        Regressor(ridge=0.5, standardize=False).fit(X, y).coef_, settled.coef_, atol=0.01
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(a, b, c, 3)", {"degree": 3}),
        ("y ~ a + b + c + a:b + a:c + b:c", {"interaction_only": True}),
    ],
)
def test_polynomial_features_as_a_formula(formula, options):
    features = PolynomialFeatures(**options).fit(frame(X))
    model = kaiki.fit(frame(X).assign(y=y), formula)
    assert [term.replace(":", " ") for term in model.terms[1:]] == list(
        features.get_feature_names_out()[1:]
    )
    assert_allclose(model.coef, np.linalg.lstsq(features.transform(frame(X)), y)[0], rtol=1e-8)


def test_polyfit_runs_the_other_way_and_weights_the_residuals():
    coef, covariance = np.polyfit(X[:, 0], y, 3, w=W, cov=True)
    model = kaiki.fit(X[:, 0], y, degree=3, weights=W**2)
    assert_allclose(
        [model.coef[::-1], model.stderr[::-1]], [coef, np.sqrt(covariance.diagonal())], rtol=1e-10
    )
    assert_allclose(model.predict(X[:, 0]), np.polyval(coef, X[:, 0]))
    assert_allclose(model.coef, np.polynomial.Polynomial.fit(X[:, 0], y, 3, w=W).convert().coef)
    unscaled = np.polyfit(X[:, 0], y, 3, w=W, cov="unscaled")[1]
    assert_allclose(model.stderr[::-1] / model.sigma, np.sqrt(unscaled.diagonal()))


def wavy(features, rows, start, span):
    x = np.linspace(start, start + span, rows)[:, None]
    return features.fit_transform(x), np.sin(x[:, 0]) + np.random.default_rng(0).normal(
        size=rows
    ) / 10


def test_columns_too_alike_for_the_exact_solver_get_a_faint_ridge():
    columns, target = wavy(RBFSampler(random_state=0), 200, 0, 10)
    with pytest.warns(kaiki.KaikiWarning, match="ridge=1e-14"):
        ours = Regressor().fit(columns, target)
    theirs = LinearRegression().fit(columns, target)
    assert ours.score(columns, target) == pytest.approx(theirs.score(columns, target), abs=0.005)


def test_raw_powers_of_years_need_no_ridge():
    columns, target = wavy(PolynomialFeatures(6), 15_000, 1990, 35)
    ours = Regressor().fit(columns, target)
    assert ours.model_.ridge == 0
    assert ours.score(columns, target) >= LinearRegression().fit(columns, target).score(
        columns, target
    )


@pytest.mark.parametrize("kind", ["m8[ns]", "M8[s]"])
def test_times_count_in_their_own_unit(kind):
    times = (np.arange(30) * 10**6).astype(kind)[:, None]
    values = np.arange(30.0) ** 2
    for inputs, target in ((times, values), (values[:, None], times[:, 0])):
        ours, theirs = (each().fit(inputs, target) for each in (Regressor, LinearRegression))
        np.testing.assert_allclose(
            ours.predict(inputs), theirs.predict(inputs.astype(float)), rtol=1e-9
        )
