"""`--trace` and `--validate`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_the_trace_is_the_rule_by_hand(run, points):
    line = "fit points.csv --solver gd --rate 0.1 --steps 30 --trace --format csv"
    code, out, _ = run(*line.split())
    names, *rows = csv.reader(out.splitlines())
    assert (code, names, len(rows)) == (0, ["step", "Intercept", "x", "cost"], 31)
    X = np.c_[np.ones(5), points["x"]]
    theta = np.zeros(2)
    for step, row in enumerate(rows):
        errors = X @ theta - points["y"]
        assert_allclose(np.array(row, float), [step, *theta, errors @ errors / 10])
        theta = theta - 0.1 * errors @ X / 5


def test_a_diverged_run_is_traced_before_its_error(run):
    line = "minimize x^2 --start 1 --rate 2 --trace"
    code, out, err = run(*line.split())
    assert (code, "diverged" in err) == (1, True)
    assert [row.split() for row in out.splitlines()[3:5]] == [["1", "-3", "9"], ["2", "9", "81"]]


def test_each_start_is_traced_and_a_variable_keeps_its_own_column(run):
    line = "minimize step^2 --start 1 --start 2 --rate 0.25 --steps 1 --trace"
    _, out, _ = run(*line.split())
    lines = [row.split() for row in out.splitlines()[-6:]]
    assert lines[0] == ["Start", "Step", "step_", "Value"]
    assert lines[-1] == ["2", "1", "1", "1"]


def test_a_held_out_file_is_scored_and_drawn(run):
    Path("held.csv").write_text("x,y\n0,5.26\n10,10.46\n")
    line = "fit points.csv --validate held.csv --json --plot p.svg --plot-kind learning"
    code, out, _ = run(*line.split())
    assert code == 0
    assert json.loads(out)["validation"]["held_out_mse"] == pytest.approx((1 + 9) / 2)
    assert "2 rows of the held-out table" in Path("p.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit points.csv --trace", "needs --solver"),
        ("fit points.csv --validate harvest.csv --save harvest.csv", "is an input"),
        ("fit houses.csv price~size --by district --validate houses.csv", "--by cannot"),
        ("minimize x^2 --plot p.svg --plot-kind learning", "descent, surface;"),
    ],
)
def test_refusals(run, line, message):
    code, out, err = run(*line.split())
    assert (code, out) == (2, "")
    assert message in err
