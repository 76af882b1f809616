import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kaiki

UPDATE = [sys.executable, "-m", "kaiki", "update", "m.json"]


def test_update_and_merge_agree_with_one_fit(run):
    twice = kaiki.fit(["houses.csv", "houses.csv"], "price ~ size + age + district")
    assert run("update", "m.json", "houses.csv", "--save", "other.json")[0] == 0
    assert kaiki.load("m.json").n == twice.n // 2
    merged = json.loads(run("merge", "m.json", "m.json", "--json", "--save", "merged.json")[1])
    assert run("update", "m.json", "houses.csv")[1].split() == str(twice).split()
    for coef in (
        merged["coef"],
        *(kaiki.load(name).coef for name in ("m.json", "other.json", "merged.json")),
    ):
        np.testing.assert_allclose(coef, twice.coef, rtol=1e-14)


def test_a_failed_update_leaves_the_model(run):
    before = Path("m.json").read_bytes()
    Path("bad.csv").write_text("size,age,district,price\n50,3,Centre,100\nbig,3,Centre,100\n")
    code, _, err = run("update", "m.json", "bad.csv")
    assert (code, "line 3" in err, Path("m.json").read_bytes()) == (1, True, before)
    assert run("update", "m.json", "houses.csv", "--save", "houses.csv")[0] == 2


@pytest.mark.slow
def test_updates_at_once_lose_nothing_and_a_killed_one_holds_no_lock(run):
    rows = kaiki.load("m.json").n
    stuck = subprocess.Popen([*UPDATE, "-"], stdin=subprocess.PIPE)
    stuck.stdin.write(
        Path("houses.csv").read_bytes() * 300
    )  # more than a pipe holds, so it is now reading
    stuck.stdin.flush()
    others = [
        subprocess.Popen([*UPDATE, "houses.csv"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for _ in "abc"
    ]
    assert all(b"Waiting" in other.stderr.readline() for other in others)
    stuck.kill()
    stuck.communicate()
    assert [(other.communicate(), other.returncode)[1] for other in others] == [0, 0, 0]
    assert kaiki.load("m.json").n == 4 * rows


def test_groups_fit_save_predict_and_update(run):
    code, out, err = run(
        "fit",
        "houses.csv",
        "price ~ size",
        "--by",
        "district",
        "--save",
        "g.json",
        "--format",
        "csv",
    )
    rows = list(csv.DictReader(io.StringIO(out)))
    groups = kaiki.load("g.json")
    assert (code, len(rows), "Dropped 1 of 240 rows" in err) == (0, 8, True)
    assert float(rows[3]["coef"]) == pytest.approx(groups[rows[3]["district"]].coef[1])
    assert run("export", "g.json", "--to", "csv")[1] == out
    predicted = list(
        csv.DictReader(
            io.StringIO(run("predict", "g.json", "houses.csv", "--interval", "confidence")[1])
        )
    )
    np.testing.assert_allclose(
        [float(row["prediction"] or "nan") for row in predicted], groups.predict("houses.csv")
    )
    assert "4 groups of 478 rows: 4 ok" in run("update", "g.json", "houses.csv")[1]
    assert json.loads(run("merge", "g.json", "g.json", "--json")[1])["table"][0]["n"] == 4 * int(
        rows[0]["n"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit houses.csv --by district --solver sgd", "--by cannot be combined with --solver"),
        ("fit houses.csv --by district --report r.html", "--by cannot be combined with --report"),
        ("fit houses.csv --json --format csv", "--json cannot be combined"),
        ("score g.json houses.csv", "needs a single model"),
        ("export g.json --to sql", "needs a single model"),
        ("merge g.json m.json", "cannot be merged with a set of groups"),
    ],
)
def test_what_groups_cannot_do_is_refused(arguments, message, run):
    kaiki.fit_groups("houses.csv", "price ~ size", by="district").save("g.json")
    code, _, err = run(*arguments.split())
    assert (code, message in err) == (2, True)


def test_a_perfect_group_gives_strict_json(run):
    Path("g.csv").write_text("g,x,y\na,1,2\na,2,4\na,3,6\n")
    out = run("fit", "g.csv", "y ~ x", "--by", "g", "--json")[1]
    assert json.loads(out, parse_constant=pytest.fail)["table"][1]["t"] is None


@pytest.mark.parametrize(
    "model", [["y ~ x + c"], ["y ~ x", "--by", "c"], ["y ~ x", "--by", "c", "--by", "k"]]
)
def test_na_stays_a_label(model, run):
    Path("t.csv").write_text(
        "c,k,x,y\n" + "".join(f"{c},u,{x},{x * x}\n" for c in ("NA", "Europe") for x in (1, 2, 4))
    )
    run("fit", "t.csv", *model, "--keep-na", "--save", "m.json")
    assert "12 rows" in run("update", "m.json", "t.csv")[1]


def test_an_update_does_not_guess_its_sheet(run):
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, slope in (("Budget", 100), ("Actual", 2)):
            pd.DataFrame({"x": [1, 2, 4], "y": [slope, 2 * slope, 5 * slope]}).to_excel(
                book, sheet_name=sheet, index=False
            )
    run("fit", "book.xlsx", "y ~ x", "--sheet", "Actual", "--save", "m.json")
    code, _, err = run("update", "m.json", "book.xlsx")
    assert (code, '"Budget" and "Actual" both have' in err) == (1, True)
    assert "6 rows" in run("update", "m.json", "book.xlsx", "--sheet", "Actual")[1]


@pytest.mark.parametrize("grouped", [[], ["--by", "district"]])
@pytest.mark.parametrize("form", [[], ["--json"], ["--format", "csv"]])
def test_show_prints_what_fit_did(grouped, form, run):
    fitted = run("fit", "houses.csv", "price ~ size", "--save", "shown.json", *grouped, *form)
    assert fitted[0] == 0
    assert run("show", "shown.json", *form) == fitted
