"""What a learner reads after a descent."""

import json
import re
import subprocess
import sys

import pytest

import kaiki
from kaiki import SGD, GradientDescent

POINTS = "x,y\n1,4.2\n2,7.1\n3,7.3\n4,8.3\n5,8.2\n"


def run(*arguments):
    command = [sys.executable, "-m", "kaiki", *arguments]
    return subprocess.run(command, input=POINTS, capture_output=True, encoding="utf-8", check=False)


def test_a_run_at_a_rate_leads_with_the_descent(points):
    text = str(kaiki.fit(points, solver=GradientDescent(0.1, tol=1e-6)))
    assert text.startswith("Batch gradient descent at rate 0.1 converged at step 314")
    assert "cost J = 0.260428" in text
    assert "below 0.169 are stable, and the best is 0.167." in text
    assert not re.search(r"AIC|BIC|Std\. error|\bp\b", text)
    assert "AIC" in str(kaiki.fit(points, solver="gd"))


def test_the_scaled_coefficients_are_printed(points):
    text = str(kaiki.fit(points, solver=GradientDescent(1, steps=1, scale=True)))
    assert re.search(r"Scaled θ\n.*\nIntercept +4.26 +7.02\nx +0.92 +1.30108\n", text)


@pytest.mark.parametrize("kind", [GradientDescent, SGD])
def test_a_divergence_on_unscaled_columns_advises_what_works(kind, houses):
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.fit(houses, "price ~ size + age", solver=kind(0.1))
    cause, remedy, *_ = caught.value.descent.diagnosis
    assert "not scaled" in cause
    rate = float(re.search(r"--scale.*rate of ([\d.]+)", remedy)[1])
    model = kaiki.fit(houses, "price ~ size + age", solver=kind(rate, scale=True))
    assert model.descent.cost[-1] < 1.5 * model.descent.optimal_cost


def test_several_rates_are_compared_and_the_best_is_shown():
    rates = ["--rate", "0.01", "--rate", "0.1", "--rate", "0.5"]
    done = run("fit", "-", "--solver", "gd", "--steps", "1", *rates)
    assert re.search(r"0.01 +stopped +1 .*\n0.1 +stopped +1 +2.28965\n0.5 +diverged", done.stdout)
    assert "y = 0.702 + 2.29*x" in done.stdout
    done = run("fit", "-", "--solver", "gd", "--steps", "1", "--json", *rates)
    assert json.loads(done.stdout)["descent"]["rate"] == 0.1


def test_the_run_at_each_rate_is_saved(points, tmp_path):
    model = kaiki.fit(points, solver=GradientDescent([0.1, 0.01, 0.1, 0.5], steps=3))
    path = tmp_path / "model.json"
    model.save(path)
    loaded = kaiki.load(path).descent
    assert [each.rate for each in loaded.by_rate] == [0.1, 0.01, 0.5]
    assert loaded.table() == model.descent.table()

    saved = json.loads(path.read_text("utf-8"))
    saved["descent"]["by_rate"][0]["status"] = "lost"
    path.write_text(json.dumps(saved), "utf-8")
    with pytest.raises(kaiki.ModelFileError):
        kaiki.load(path)


def test_rates_that_all_diverge_are_an_error():
    done = run("fit", "-", "--solver", "gd", "--rate", "3", "--rate", "1")
    assert done.returncode
    assert done.stdout.count("diverged") == 2
    assert "at rate 1 diverged" in done.stderr


def test_minimize_compares_rates_too():
    done = run("minimize", "(x - 1)^2", "--start", "3", "--steps", "1", "--rate=0.1", "--rate=0.25")
    assert re.search(r"0.1 +stopped +1 +2.56\n0.25 +stopped +1 +1\n", done.stdout)


def test_a_learner_refuses_several_rates():
    assert "one rate" in run("learn", "-", "--rate", "0.1", "--rate", "0.2").stderr


def test_the_report_says_who_chose_the_rate(points, tmp_path):
    kaiki.fit(points, solver="gd").report(points, tmp_path / "page.html")
    assert "Kaiki chose the rate" in (tmp_path / "page.html").read_text("utf-8")
