import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import kaiki

PROGRAM = [sys.executable, "-m", "kaiki"]


def test_json_is_the_librarys_result(run):
    code, out, err = run(
        "fit",
        "houses.csv",
        "price ~ size + district",
        "--degree",
        "2",
        "--weights",
        "rooms",
        "--json",
    )
    assert (code, err) == (0, "")
    assert (
        json.loads(out)
        == kaiki.fit("houses.csv", "price ~ size + district", degree=2, weights="rooms").to_dict()
    )


def test_several_files_with_and_without_a_target(run):
    for target in ([], ["y"], ["y ~ x"]):
        assert json.loads(run("fit", "points.csv", "points.csv", *target, "--json")[1])["n"] == 10


def test_descent_options(run):
    assert (
        "converged at step 314"
        in run("fit", "points.csv", "--solver", "gd", "--rate", "0.1", "--tol", "1e-6")[1]
    )
    options = "--solver sgd --rate 0.01 --epochs 2 --start -1,2 --batch-size 2"
    options += " --decay 0.1 --seed 3 --scale --json"
    settings = kaiki.SGD(0.01, epochs=2, start=[-1, 2], batch_size=2, decay=0.1, seed=3, scale=True)
    assert (
        json.loads(run("fit", "points.csv", *options.split())[1])
        == kaiki.fit("points.csv", solver=settings).to_dict()
    )


def test_choosing_scoring_and_comparing(run):
    options = [
        "--degree",
        "auto",
        "--ridge",
        "auto",
        "--cv",
        "5",
        "--seed",
        "2",
        "--no-standardize",
        "--json",
    ]
    want = kaiki.fit(
        "houses.csv", "price ~ size", degree="auto", ridge="auto", cv=5, seed=2, standardize=False
    )
    assert json.loads(run("fit", "houses.csv", "price ~ size", *options)[1]) == want.to_dict()
    assert (
        json.loads(run("score", "m.json", "houses.csv", "--json")[1])
        == kaiki.load("m.json").score("houses.csv").to_dict()
    )
    run("fit", "houses.csv", "price ~ size + size^2 + age + district", "--save", "curve.json")
    assert (
        'Adding "size^2" improves the fit by more than chance'
        in run("compare", "m.json", "curve.json")[1]
    )


def test_standard_input_can_be_diagnosed(houses):
    done = subprocess.run(
        [*PROGRAM, "fit", "-", "--diagnose", "--robust"],
        input=houses.read_bytes(),
        capture_output=True,
    )
    assert b"HC3 error" in done.stdout
    assert b'The residuals bend with "size"' in done.stdout


def test_minimize(run):
    assert (
        "4     1.8192"
        in run("minimize", "(x - 1)^2", "--start", "3", "--rate", "0.1", "--steps", "4")[1]
    )
    result = json.loads(
        run("minimize", "-3*x^2 + x^4 + x", "--start", "-2", "--start", "2", "--json")[1]
    )
    assert [round(each["theta"][-1][0], 5) for each in result["runs"]] == [-1.30084, 1.1309]


def test_predict_keeps_rows_and_columns_and_says_what_happened(run):
    code, out, err = run(
        "predict", "m.json", "new-houses.csv", "--interval", "prediction", "--level", "0.9"
    )
    header, *rows = csv.reader(io.StringIO(out))
    assert (code, header[5:]) == (0, ["prediction", "low", "high", "outside_range"])
    with open("new-houses.csv") as file:
        assert [row[:5] for row in [header, *rows]] == list(csv.reader(file))
    with pytest.warns(kaiki.KaikiWarning):
        low, _ = kaiki.load("m.json").predict_interval("new-houses.csv", level=0.9)
    np.testing.assert_array_equal([float(row[6] or "nan") for row in rows], low)
    assert [row[8] for row in rows] == list("00010")
    assert err.splitlines() == [
        'Note: No prediction for 1 row with no value in "age".',
        'Note: No prediction for 1 row with an unseen level of "district": "Riverside".',
        'Note: Extrapolated for 1 row with "size" outside the fitted range.',
    ]


def test_predict_passes_cells_through_in_the_files_encoding(run, tmp_path):
    rows = [["size", "age", "district", "prediction"], ["070.50", "1", "Centre", '=1+1, "港"\n区']]
    with open("in.csv", "w", encoding="cp932", newline="") as file:
        csv.writer(file).writerows(rows)
    assert run("predict", "m.json", "in.csv", "--encoding", "cp932", "-o", "out.csv")[:2] == (0, "")
    with open("out.csv", encoding="cp932", newline="") as file:
        written = list(csv.reader(file))
    assert [row[:4] for row in written] == rows
    assert written[0][4] == "prediction_"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("fit nowhere.csv", 1, "nowhere.csv"),
        ("fit points.csv nowhere.csv", 1, "nowhere.csv cannot be read"),
        ("fit houses.csv prise", 1, '"price"'),
        ("fit points.csv y~x+", 2, "expected"),
        ("fit points.csv --rate 0.1", 2, "--rate needs --solver gd or --solver sgd"),
        ("fit points.csv --solver gd --epochs 1", 2, "--epochs needs --solver sgd"),
        ("fit points.csv --solver gd --rate 0.2", 1, "Try a rate of 0.16"),
        ("fit points.csv --lasso 1 --diagnose", 2, "--diagnose cannot be combined"),
        ("fit points.csv --degree two", 2, "--degree"),
        ("fit points.csv --save ./points.csv", 2, "is an input"),
        ("fit points.csv --save no/m.json", 1, "Cannot write no/m.json"),
        ("predict m.json points.csv", 1, '"size"'),
        ("predict m.json new-houses.csv -o m.json", 2, "is an input"),
        ("predict m.json new-houses.csv --level 0.9", 2, "--interval"),
        ("predict points.csv points.csv", 1, "not a Kaiki model"),
    ],
)
def test_failures_change_no_file(arguments, code, message, run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    got, _, err = run(*arguments.split())
    assert got == code
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_late_bad_row_leaves_the_earlier_output(run, tmp_path):
    (tmp_path / "big.csv").write_text(
        "size,age,district\n" + "70,1,Centre\n" * 600_000 + "big,1,Centre\n"
    )
    (tmp_path / "out.csv").write_text("earlier")
    code, _, err = run("predict", "m.json", "big.csv", "-o", "out.csv")
    assert (code, (tmp_path / "out.csv").read_text()) == (1, "earlier")
    assert 'line 600002, column "size"' in err


@pytest.mark.parametrize(
    "command", [[], ["fit"], ["predict"], ["score"], ["compare"], ["minimize"]]
)
def test_help_has_examples(command, run):
    assert f"  kaiki {''.join(command)}" in run(*command, "--help")[1].partition("Examples:")[2]


@pytest.mark.slow
def test_standard_input_serves_sgd_too(houses):
    done = subprocess.run(
        [*PROGRAM, "fit", "-", "--solver", "sgd", "--json"],
        input=houses.read_bytes(),
        capture_output=True,
    )
    assert json.loads(done.stdout)["coef"] == kaiki.fit(houses, solver="sgd").coef.tolist()


@pytest.mark.slow
def test_a_closed_pipe_and_a_full_disk_end_cleanly(run):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(
        [*PROGRAM, "predict", "m.json", "houses.csv"], stdout=write, stderr=subprocess.PIPE
    )
    os.close(write)
    assert (done.returncode, done.stderr) == (1, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            done = subprocess.run(
                [*PROGRAM, "fit", "houses.csv"], stdout=full, stderr=subprocess.PIPE
            )
        assert (done.returncode, done.stderr) == (
            1,
            b"Error: Cannot write the output: No space left on device.\n",
        )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_cleanly_and_leaves_the_earlier_output(number, run, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    os.mkfifo(
        "endless.csv"
    )  # never written to, so the program waits there with its output half done
    before = set(tmp_path.iterdir())
    process = subprocess.Popen(
        [*PROGRAM, "predict", "m.json", "new-houses.csv", "endless.csv", "-o", "out.csv"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with open("endless.csv", "w"):
        time.sleep(0.05)
        process.send_signal(number)
        _, err = process.communicate(timeout=60)
    assert (process.returncode, err.strip()) == (128 + number, b"")
    assert (set(tmp_path.iterdir()), (tmp_path / "out.csv").read_text()) == (before, "earlier")


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_no_raw_control_characters(run, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text("size,age,district,remark\n70,1,Centre,\x1b]0;title\x07\n")
    os.mkfifo("slow.csv")

    def write_slowly():
        with open("slow.csv", "w") as pipe:
            time.sleep(1)  # the bar appears only once the work has taken a while
            pipe.write((tmp_path / "points.csv").read_text())

    threading.Thread(target=write_slowly, daemon=True).start()
    screen, keyboard = pty.openpty()
    with open(keyboard, "w") as tty, monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", tty)
        patch.setattr(sys, "stdout", tty)
        run("fit", "slow.csv")
        run("predict", "m.json", "in.csv")
        print("the end", flush=True)
        shown = b""
        while b"the end" not in shown:
            shown += os.read(screen, 2**16)
    os.close(screen)
    assert b"Fitting" in shown
    assert rb"\x1b]0;title\x07" in shown


def test_the_options_of_fit_stand_under_headings(run):
    text = run("fit", "--help")[1]
    assert text.index("Standard errors:") < text.index("--cluster COL") < text.index("Penalties")
    assert text.index("Reading the table:") < text.index("--encoding")


@pytest.mark.parametrize("tilde", ["~", str(Path.home())], ids=["as typed", "expanded"])
def test_a_formula_without_quotes_is_named(tilde, run):
    code, _, message = run("fit", "houses.csv", "price", tilde, "size")
    assert code == 2
    assert "Put the formula in quotes" in message
