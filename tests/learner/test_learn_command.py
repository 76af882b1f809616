"""`kaiki learn`, in a process of its own."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import kaiki

PROGRAM = [sys.executable, "-m", "kaiki", "learn"]
pytestmark = pytest.mark.slow


def lines(count, seed=0):
    x = np.random.default_rng(seed).uniform(0, 9, count).round(3)
    return "".join(f"{value},g{i % 3},{3 + 2 * value + i % 3:.3f}\n" for i, value in enumerate(x))


def learn(*arguments, **options):
    return subprocess.run([*PROGRAM, *arguments], capture_output=True, text=True, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("x,g,y\n" + lines(3000))
    return tmp_path


def test_a_pipe_and_then_a_file_are_one_stream(folder):
    piped = (folder / "rows.csv").read_text()
    assert learn("-", "y ~ x + g", "--save", "m.json", input=piped).returncode == 0
    done = learn("rows.csv", "--resume", "m.json")
    model = kaiki.load("m.json")
    want = kaiki.Learner("y ~ x + g").learn("rows.csv").learn("rows.csv")
    np.testing.assert_array_equal(model.coef, want.model().coef)
    np.testing.assert_allclose(model.coef, [3, 2, 1, 2], atol=0.01)
    assert "6,000 rows" in done.stdout
    assert f"running RMSE is {want.rmse:.6g}" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_open_pipe_is_saved_as_it_goes_and_at_a_signal(name):
    command = [*PROGRAM, "-", "--save", "m.json", "--save-every", "100"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write("x,g,y\n" + lines(100))
        process.stdin.flush()
        assert "after 100 rows" in process.stderr.readline()
        assert kaiki.load("m.json").n == 100
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == 128 + getattr(signal, name)
        assert "Traceback" not in process.stderr.read()
    assert kaiki.Learner.resume(kaiki.load("m.json")).n == 100


def test_a_bad_file_leaves_the_model_as_it_was(folder):
    kaiki.Learner("y ~ x + g").learn("rows.csv").model().save("m.json")
    before = (folder / "m.json").read_text()
    (folder / "bad.csv").write_text("x,g,y\n" + lines(10) + "oops,g1,3\n")
    done = learn("rows.csv", "bad.csv", "--resume", "m.json")
    assert done.returncode == 1
    assert "bad.csv, line 12" in done.stderr
    assert (folder / "m.json").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--save-every", "10"], "needs --save"),
        (["--save", "rows.csv"], "is an input"),
        (["--save", "nowhere/m.json"], "Cannot write"),
        (["--resume", "m.json", "--rate", "0.1"], "Leave out --rate"),
    ],
)
def test_mistakes_are_named_before_any_row_is_read(arguments, message):
    done = learn("rows.csv", *arguments)
    assert done.returncode != 0
    assert message in done.stderr


def test_a_condition_that_no_row_meets_is_named_as_the_cause():
    done = learn("rows.csv", "y ~ x", "--where", "x > 100")
    assert done.returncode != 0
    assert "x > 100" in done.stderr
