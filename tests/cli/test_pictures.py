import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kaiki.__main__ import main


@pytest.fixture
def command(houses, tmp_path, monkeypatch, capsys):
    """Runs a line beside the five points. Gives its exit code, output, errors and new files."""
    shutil.copy(houses.with_name("points.csv"), tmp_path)
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["kaiki", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return (
            ended.value.code,
            *capsys.readouterr(),
            {path.name for path in tmp_path.iterdir()} - {"points.csv"},
        )

    return call


def bytes_read():
    """How much this process has read so far, by Linux's count."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["rchar"])


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="Only Linux counts the bytes read")
def test_one_more_pass_serves_everything(command, tmp_path):
    # The unused column makes the file far larger than all else that is read.
    rows = "".join(f"{i % 7},{i % 11},{'r' * 1000}\n" for i in range(60_000))
    size = (tmp_path / "long.csv").write_text("x,y,remark\n" + rows)
    options = "y~x --solver gd --rate 0.1 --tol 1e-6 --plot p.svg --report r.html --diagnose"
    command(f"fit points.csv {options}")  # loads the libraries
    before = bytes_read()
    code, *_ = command(f"fit long.csv {options}")
    assert code == 0
    assert round((bytes_read() - before) / size) == 2


@pytest.mark.slow
def test_one_command_draws_reports_and_diagnoses(command, tmp_path):
    line = "fit points.csv --solver gd --rate 0.1 --tol 1e-6 --diagnose --json"
    code, out, err, files = command(f"{line} --plot p.svg --plot-steps 1,30,314 --report r.html")
    assert (code, err, files) == (0, "", {"p.svg", "r.html"})
    assert json.loads(out)["diagnostics"]["advice"]
    assert (tmp_path / "p.svg").read_text("utf-8").count(">The line at step ") == 3


@pytest.mark.parametrize(
    "line",
    [
        "fit points.csv --solver gd --rate 0.2 --save m.json",
        "fit points.csv --solver sgd --rate 5",
        "minimize x^2 --start 1 --rate 1.5",
        "minimize x^3+y+z --start 1,2,3 --rate 0.5",
        "minimize log(x) --start 1 --rate 5",
    ],
)
def test_a_diverged_run_writes_its_pictures_and_then_fails(line, command):
    code, out, err, files = command(f"{line} --plot p.svg --report r.html")
    assert (code, out, files) == (1, "", {"p.svg", "r.html"})
    assert "diverged" in err


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--plot p.jpg", 2, ".png, .svg or .pdf"),
        ("--plot-steps 1", 2, "needs --plot"),
        ("--plot-kind all --report r.html", 2, "needs --plot"),
        ("--plot p.png --plot-kind pie", 2, "fit, residuals, descent, surface, learning, all"),
        ("--plot p.png --plot-steps 1", 2, "takes no steps"),
        ("--plot p.png --solver gd --plot-steps 1.5", 2, "whole numbers"),
        ("--plot p.png --solver gd --plot-steps 1,x", 2, "--plot-steps takes numbers"),
        ("--plot p.png --solver gd --plot-steps 1 --plot-kind fit", 2, "shows no steps"),
        ("--report ./points.csv", 2, "is an input"),
        ("--report m.json --save m.json", 2, "a file of their own"),
        ("--report no/r.html", 1, "folder does not exist"),
        ("--report .", 1, "it is a folder"),
    ],
)
def test_bad_options_are_refused_before_the_fit(options, code, message, command):
    got, out, err, files = command(f"fit points.csv absent {options}")
    assert (got, out, files) == (code, "", set())
    assert message in err


@pytest.mark.slow
def test_standard_input_can_be_drawn(houses, tmp_path):
    line = [sys.executable, "-m", "kaiki", "fit", "-", "--report", tmp_path / "r.html"]
    subprocess.run(line, input=houses.read_bytes(), capture_output=True, check=True)
    assert "How price varies" in (tmp_path / "r.html").read_text("utf-8")


def test_fitting_without_a_picture_imports_no_chart_library(houses):
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "kaiki",
        "fit",
        houses,
        "--solver",
        "gd",
        "--diagnose",
    ]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "kaiki.cli.fit" in imported
    assert not any(
        name in imported for name in ("vl_convert", "contourpy", "kaiki.charts", "kaiki.report")
    )


def test_a_character_without_a_font_gets_a_note(run, tmp_path):
    (tmp_path / "t.csv").write_text("x\U00050000,y\n1,2\n2,3\n3,5\n4,4\n", "utf-8")
    code, _, err = run("fit", "t.csv", "--plot", "t.png")
    assert (code, err.startswith("Note: No font on this machine")) == (0, True)
