import math
import re

import numpy as np
import pytest

import kaiki

WELLS = "x^4 - 3*x^2 + x"


@pytest.mark.parametrize("function", ["(x - 1)^2", lambda x: (x - 1) ** 2])
def test_the_parabola(function):
    run = kaiki.minimize(function, start=3, rate=0.1, steps=4)
    np.testing.assert_allclose(run.theta.ravel(), [3, 2.6, 2.28, 2.024, 1.8192], rtol=1e-10)
    np.testing.assert_allclose(
        [run.cost[1], run.max_stable_rate, run.best_rate], [2.56, 1, 0.5], rtol=1e-4
    )
    assert run.status == "stopped"


@pytest.mark.parametrize("options", [{}, {"steps": 4}, {"tol": 1e-6, "steps": 50}])
def test_cycling_is_not_convergence(options):
    run = kaiki.minimize("(x - 1)^2", start=3, rate=1, **options)
    assert (run.status, run.theta[:4].ravel().tolist()) == ("cycling", [3, -1, 3, -1])
    assert "between 3 and -1" in str(run)


@pytest.mark.parametrize("rate", [0.01, None])
@pytest.mark.parametrize(
    "function", [WELLS, lambda x: x**4 - 3 * x**2 + x, lambda x: math.pow(x, 4) - 3 * x * x + x]
)
def test_several_starts_find_their_own_minima(function, rate):
    best = kaiki.minimize(function, start=[2, -2], rate=rate)
    np.testing.assert_allclose(
        [run.theta[-1, 0] for run in (*best.runs, best)], [1.13090, -1.30084, -1.30084], atol=1e-5
    )
    assert [run.status for run in best.runs] == ["converged"] * 2
    assert str(best).splitlines()[1].endswith("the lowest found.")


def test_noise_escapes_the_shallow_minimum():
    ends = [
        kaiki.minimize(WELLS, start=2, rate=0.02, noise=8, seed=seed).theta[-1, 0]
        for seed in (1, 1, 2, 3, 4)
    ]
    assert ends[0] == ends[1] != ends[2]
    assert sum(end < 0 for end in ends) >= 3


@pytest.mark.parametrize(
    ("function", "start"),
    [
        ("(y + 2)^2 + 3*(x - 1)^2", [0, 0]),
        ("(y + 2)^2 + 3*(x - 1)^2", {"y": 5, "x": 0}),
        (lambda x, y: (y + 2) ** 2 + 3 * (x - 1) ** 2, [[0, 0], [4, 4]]),
        (lambda v: (v[1] + 2) ** 2 + 3 * (v[0] - 1) ** 2, [0, 0]),
    ],
)
def test_two_variables(function, start):
    np.testing.assert_allclose(
        kaiki.minimize(function, start, 0.1, momentum=0.3).theta[-1], [1, -2], atol=1e-7
    )


def test_a_given_gradient_is_used():
    assert kaiki.minimize(abs, 1, 0.25, 2, gradient=lambda x: 2).theta.ravel().tolist() == [
        1,
        0.5,
        0,
    ]


@pytest.mark.parametrize(
    ("function", "start", "rate"), [("(x - 1)^2", 3, 1.1), (WELLS, 2, 0.5), ("x - log(x)", 9, 20)]
)
def test_divergence_names_a_rate_that_works(function, start, rate):
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.minimize(function, start, rate)
    assert caught.value.descent.theta[0] == [start]
    better = float(re.search(r"Try a rate of ([\d.e-]+)\.", str(caught.value))[1])
    assert kaiki.minimize(function, start, better).status == "converged"


def test_peaks_and_bottomless_functions():
    assert "not a minimum" in str(kaiki.minimize("cos(x)", 0, 0.1))
    for rate in (0.1, None):
        with pytest.raises(kaiki.DivergenceError, match="no minimum"):
            kaiki.minimize("-x^2", 1, rate)


@pytest.mark.parametrize(
    ("function", "start"),
    [("3x^2", 1), ("5", 1), ("log(x)", -1), ("x*y", [1, 2, 3]), (7, 1), ("x", {"z": 1})],
)
def test_refusals(function, start):
    with pytest.raises(kaiki.UsageError):
        kaiki.minimize(function, start, 0.1)


def test_a_short_run_that_grows_has_diverged():
    with pytest.raises(kaiki.DivergenceError, match="Try a rate"):
        kaiki.minimize("(x - 1)^2", 3, 1.1, 5)


@pytest.mark.parametrize(
    ("function", "start", "rate"),
    [("abs(x - y) + (x + y - 10)^2/100", [0, 0.3], None), ("(x - 1)^2", 3, 1e-20)],
)
def test_a_stuck_run_has_not_converged(function, start, rate):
    run = kaiki.minimize(function, start, rate)
    assert run.status == "stopped"
    assert "No step can move it further" in str(run)


@pytest.mark.parametrize(
    ("function", "start", "end"),
    [
        ("sqrt(x^2 + y^2)", [3, 4], 0),
        (lambda x: x - math.log(x), 1000, 1),
        (lambda x: 1e6 * x - np.log(x), 2e-6, 1e-6),
        (lambda x: (x - 1) ** 2 + 1e9, 3, 1),
    ],
)
def test_awkward_functions(function, start, end):
    run = kaiki.minimize(function, start)
    assert run.theta[-1, 0] == pytest.approx(end, rel=0.01, abs=1e-12)
    assert "not a minimum" not in str(run)


CONE_RADIUS = 1 - 0.5 / math.sqrt(34)  # the share of the way to (5, 3) at which the slopes balance


@pytest.mark.parametrize("rate", [None, 0.05])
@pytest.mark.parametrize(
    ("function", "minimum"),
    [
        ("(x - 5)^2 + (y - 3)^2 + sqrt(x^2 + y^2)", [5 * CONE_RADIUS, 3 * CONE_RADIUS]),
        ("x^2 + y^2 + sqrt(x^2 + y^2) - 0.8*(x + y)", [0.4 - 8**-0.5] * 2),  # both axes rise
        ("sqrt(x) + (y - 3)^2", [0, 3]),
        ("x - sqrt(x) + (y - 3)^2", [0.25, 3]),
        ("(x - 1)^2 + 5*abs(x) + (y - 3)^2", [0, 3]),
        ("x*sqrt(x) - x", [4 / 9]),
        ("x^2 - abs(x)", [0.5]),
        ("sqrt(x^2 + y^2)", [0, 0]),
    ],
)
def test_a_start_with_an_undefined_partial_derivative(function, minimum, rate):
    run = kaiki.minimize(function, 0, rate)
    assert run.status == "converged"
    np.testing.assert_allclose(np.abs(run.theta[-1]), minimum, atol=1e-7)


@pytest.mark.parametrize(
    ("function", "start", "least"),
    [
        ("10*abs(x - 2*y) - x + x^2", [0, 0], -0.25),
        ("asin(x) + (y - 1)^2", [1, 0], -math.pi / 2),
        ("sqrt(x) + (y - 3)^2", [1, 0], 0),
    ],
)
def test_a_run_held_by_a_kink_converges_only_at_the_minimum(function, start, least):
    run = kaiki.minimize(function, start)
    assert run.status == "stopped" or run.cost[-1] == pytest.approx(least, abs=1e-9)
