"""What the shells and code pages of Windows ask of the program."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click.core
import pytest

import kaiki


@pytest.fixture
def windows(monkeypatch):
    """Makes Click behave as it does on Windows."""
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))


@pytest.mark.parametrize(("target", "stream"), [("価格", "stdout"), ("値段", "stderr")])
def test_redirected_output_is_utf8(target, stream, tmp_path):
    path = tmp_path / "jp.csv"
    path.write_text("面積,価格\n1,2\n2,3\n3,5\n4,4\n", "utf-8")
    command = [sys.executable, "-m", "kaiki", "fit", path, target]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=environment)
    assert target in getattr(done, stream).decode("utf-8")


def test_only_the_names_of_files_are_expanded(run, windows):
    for name in ("part1.csv", "part2.csv"):
        Path(name).write_text("x,y\n1,2\n2,3\n*,5\n4,4\n")
    for target in ([], ["y ~ x"]):
        assert json.loads(run("fit", "part?.csv", *target, "--na", "*", "--json")[1])["n"] == 6
    assert json.loads(run("fit", "part*", "--na", "*", "--json")[1])["n"] == 6
    Path("x_and_x").touch()
    assert run("minimize", "x*x")[0] == 0


def test_every_command_takes_patterns(run, windows, monkeypatch, tmp_path):
    rows = kaiki.load("m.json").n
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert run("update", "~/m.json", "~/house*.csv", "--save", "~/m2.json")[0] == 0
    assert json.loads(run("merge", "m*.json", "--json")[1])["n"] == 3 * rows
    assert run("score", "m.json", "house*.csv") == run("score", "m.json", "houses.csv")
    assert run("predict", "m2.*", "new-*.csv") == run("predict", "m2.json", "new-houses.csv")


def test_a_name_with_brackets_is_that_file(run, windows):
    shutil.copy("points.csv", "data[1].csv")
    shutil.copy("houses.csv", "data1.csv")
    assert json.loads(run("fit", "data[1].csv", "--json")[1])["n"] == 5
