import csv
import io
import runpy
from pathlib import Path

import pytest

import kaiki


@pytest.mark.parametrize("kind", ["sql", "excel", "python", "latex"])
def test_the_command_prints_the_export(kind, run):
    assert run("export", "m.json", "--to", kind)[:2] == (
        0,
        kaiki.load("m.json").export(kind) + "\n",
    )


def test_it_says_which_cell_is_which(run):
    _, out, err = run("export", "m.json", "--to", "excel", "--cell", "age='Old sales'!$F$7")
    assert "COUNT(A2,'Old sales'!$F$7)" in out
    assert """reads "size" from A2, "age" from 'Old sales'!$F$7 and "district" from C2""" in err


def test_a_file_that_python_can_run(run):
    model = kaiki.fit({"面積": [1, 2, 4], "y": [2, 3, 9]}, "log(y) ~ 面積")
    model.save("m.json")
    assert run("export", "m.json", "--to", "python", "-o", "f.py") == (
        0,
        "",
        "Note: The predictions are of log(y). For y, add --scale original.\n",
    )
    assert runpy.run_path("f.py")["predict"](面積=3) == pytest.approx(model.predict([3])[0])


def test_the_coefficient_table(run):
    rows = list(csv.DictReader(io.StringIO(run("export", "m.json", "--to", "csv")[1])))
    assert [float(row["stderr"]) for row in rows] == kaiki.load("m.json").stderr.tolist()
    assert run("export", "m.json", "--to", "markdown")[1].startswith("| term | coef | stderr |")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--to sql -o m.json", "is an input"),
        ("--to csv --dialect sqlite -o out", "only for an export to sql"),
        ("--to excel --cell B2 -o out", "as in size=B2"),
        ("--to sql --dialect oracle -o out", "sqlite, duckdb, postgres or mysql"),
    ],
)
def test_bad_usage_writes_nothing(arguments, message, run):
    code, out, err = run("export", "m.json", *arguments.split())
    assert (code, out, Path("out").exists()) == (2, "", False)
    assert message in err
