import csv
import json
from pathlib import Path

import pytest

import kaiki

COMMANDS = {
    "test": (["-age = size", "age = 0"], lambda model: model.test("-age = size", "age = 0")),
    "anova": ([], lambda model: model.anova()),
    "means": (
        ["district", "--at", "size=50", "--level", "0.9"],
        lambda model: model.means("district", at={"size": 50}, level=0.9),
    ),
    "means --pairs": (["district"], lambda model: model.means("district").pairs),
    "show --term age": (["--level", "0.5"], lambda model: model.coefficients("age", level=0.5)),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_form_is_the_librarys_result(run, command):
    arguments, ask = COMMANDS[command]
    words = [*command.split(), "m.json", *arguments]
    result = ask(kaiki.load("m.json"))
    assert run(*words)[1].split() == str(result).split()
    assert json.loads(run(*words, "--json")[1]) == result.to_dict()
    header, *rows = csv.reader(run(*words, "--format", "csv")[1].splitlines())
    assert (header, len(rows)) == (result.table().column_names, result.table().num_rows)
    assert run(*words, "--format", "markdown")[1].startswith(f"| {header[0]} |")


def test_the_covariance(run):
    assert json.loads(run("show", "m.json", "--cov", "--json")[1])["cov"] == (
        kaiki.load("m.json").cov.tolist()
    )


def test_a_table_goes_to_a_file(run):
    words = ["table", "m.json", "m.json", "--name", "A", "--name", "B", "--to", "latex"]
    assert run(*words, "--stars", "--digits", "2", "-o", "t.tex")[0] == 0
    model = kaiki.load("m.json")
    expected = kaiki.side_by_side({"A": model, "B": model}, digits=2, stars=True).export("latex")
    assert Path("t.tex").read_text("utf-8") == expected + "\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("test m.json sise=0", 'Did you mean "size"'),
        ("test m.json size=0 --jsno", "--jsno"),
        ("means m.json district --at size", "age=40"),
        ("means m.json district --pairs --level 0.9", "--pairs has none"),
        ("show m.json --cov --level 0.9", "cannot be combined"),
        ("table m.json m.json --name A", "each of the 2 models"),
        ("table m.json m.json --name A --name A --name B", "each of the 2 models"),
        ("table m.json --json --to csv", "cannot be combined"),
    ],
)
def test_bad_usage(run, words, message):
    code, out, err = run(*words.split())
    assert (code, out) == (2, "")
    assert message in err


def test_fit_prints_its_intervals_at_any_level(run):
    Path("t.csv").write_text("x,y\n1,2\n2,3\n3,7\n4,8\n")
    expected = kaiki.fit("t.csv").coefficients(level=0.8).ci_low.tolist()
    assert json.loads(run("fit", "t.csv", "--level", "0.8", "--json")[1])["ci_low"] == expected
    assert "80% low" in run("fit", "t.csv", "--level", "0.8")[1]
    assert "between 0 and 1" in run("fit", "t.csv", "--level", "80")[2]
    assert "--by" in run("fit", "t.csv", "y ~ 1", "--level", "0.8", "--by", "x")[2]
