"""With SGD as its solver, the estimator's `partial_fit` is a learner."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import SGDRegressor

import kaiki
from kaiki.sklearn import Regressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(2, 1, (600, 3))
Y = 1 + X @ [1, -2, 3] + RANDOM.standard_normal(600)


@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_array, lambda X: pd.DataFrame(X).add_prefix("c")]
)
def test_a_rate_gives_scikit_learns_steps(form):
    ours = Regressor(solver=kaiki.SGD(0.01, epochs=3))
    theirs = SGDRegressor(penalty=None, learning_rate="constant", eta0=0.01, shuffle=False)
    for rows in np.array_split(np.arange(600), 4):
        ours.partial_fit(form(X[rows]), Y[rows])
        theirs.partial_fit(X[rows], Y[rows])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-10)
    np.testing.assert_allclose(ours.predict(form(X)), theirs.predict(X), rtol=1e-9)


def test_each_target_has_a_learner_and_weights_may_come_late():
    weights = np.append(np.ones(200), RANDOM.uniform(1, 2, 400))
    both = np.c_[Y, X[:, 0] ** 2]
    ours = Regressor(solver="sgd").partial_fit(X[:200], both[:200])
    ours.partial_fit(X[200:], both[200:], sample_weight=weights[200:])
    want = [kaiki.Learner().learn(X, y, weights=weights).model().coef[1:] for y in both.T]
    np.testing.assert_allclose(ours.coef_, want, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"fit_intercept": False}])
@pytest.mark.parametrize("solver", ["sgd", kaiki.SGD(1e-4)])
def test_it_goes_on_from_a_fit(options, solver):
    ours = Regressor(solver=solver, **options).fit(X[:590], Y[:590])
    before = ours.predict(X)
    change = np.abs(ours.partial_fit(X[590:], Y[590:]).predict(X) - before)
    assert 0 < change.mean() < 0.1


def test_a_gap_changes_nothing():
    ours = Regressor(solver="sgd").partial_fit(X, Y)
    before = ours.coef_
    with pytest.raises(ValueError, match="NaN"):
        ours.partial_fit(np.where(X > 4, np.nan, X), Y)
    np.testing.assert_array_equal(ours.coef_, before)
