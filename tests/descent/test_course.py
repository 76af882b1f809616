"""The tutorial's conversions to the conventions of Andrew Ng's exercises, on synthetic rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiki

_random = np.random.default_rng(5)
X, X_HELD_OUT = _random.uniform(-40, 40, (2, 12))
Y, Y_HELD_OUT = (0.01 * (x + 30) ** 2 + _random.normal(size=12) for x in (X, X_HELD_OUT))
ROWS = len(X)


def normalised_powers(x, degree):
    powers = np.vander(X, degree + 1, increasing=True)[:, 1:]
    own = np.vander(x, degree + 1, increasing=True)[:, 1:]
    return np.c_[np.ones(len(x)), (own - powers.mean(axis=0)) / powers.std(axis=0, ddof=1)]


def regularised(features, strength):
    penalty = np.diag([0, *[strength] * (features.shape[1] - 1)])
    return np.linalg.solve(features.T @ features + penalty, features.T @ Y)


def test_scaled_slopes_differ_by_the_divisor():
    solver = kaiki.GradientDescent(0.5, scale=True)
    run = kaiki.fit({"x": X, "y": Y}, degree=2, solver=solver).descent
    factor = np.sqrt(ROWS / (ROWS - 1))
    expected = regularised(normalised_powers(X, 2), 0)
    assert_allclose(run.scaled_theta[-1] * [1, factor, factor], expected, rtol=1e-6)


def test_lambda_on_normalised_features_is_a_ridge_times_one_row_less():
    training, held_out = (
        {f"x{power}": x**power for power in range(1, 9)} | {"y": y}
        for x, y in [(X, Y), (X_HELD_OUT, Y_HELD_OUT)]
    )
    model = kaiki.fit(training, ridge=3 / (ROWS - 1), validate=held_out)
    predicted = normalised_powers(X_HELD_OUT, 8) @ regularised(normalised_powers(X, 8), 3)
    assert_allclose(model.predict(held_out), predicted)
    cost = ((predicted - Y_HELD_OUT) ** 2).sum() / (2 * len(predicted))
    assert model.validation.held_out_mse / 2 == pytest.approx(cost)


def test_lambda_on_raw_features_is_a_ridge_times_the_rows():
    model = kaiki.fit({"x": X, "y": Y}, ridge=300 / ROWS, standardize=False)
    assert_allclose(model.coef, regularised(np.c_[np.ones(ROWS), X], 300))
