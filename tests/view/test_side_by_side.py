import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import kaiki

NAMES = ["=1+1", "<i>a</i> | *b* [c](d)", "[x] \\relax #$%&_{^~`--", "*", "R²\x1b[2J\n"]
SHOWN = [name.replace("\x1b", "\\x1b").replace("\n", "\\n") for name in NAMES]


@pytest.fixture
def models(houses):
    return [
        kaiki.fit(houses, "price ~ size", errors="hc1"),
        kaiki.fit(houses, "log(price) ~ size + age | district", cluster="rooms"),
    ]


def awkward(names):
    """A table where every name is a term, a heading, and the weights or the target too."""
    i = np.arange(30)
    table = {name: 2 + np.sin(k * i) for k, name in enumerate(names, 1)}
    *terms, target = table
    first = kaiki.fit({name: table[name] for name in terms} | {"y": np.cos(i) * 1e-9}, "y")
    second = kaiki.fit(table, target, weights=terms[0])
    return kaiki.side_by_side(dict.fromkeys(names, first) | {names[0]: second}, stars=True)


def cells(page):
    root = ElementTree.fromstring(f"<body>{page}</body>")
    assert not [inner for cell in [*root.iter("td"), *root.iter("th")] for inner in cell]
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def test_errors_stand_under_their_coefficients(models):
    table = kaiki.side_by_side(models, digits=3)
    first, second = models
    assert cells(table.export("html")) == [
        ["", "Model 1", "Model 2"],
        ["Target", "price", "log(price)"],
        ["Intercept", f"{first.coef[0]:.0f}", ""],
        ["", f"({first.stderr[0]:.0f})", ""],
        ["size", f"{first.coef[1]:.0f}", f"{second.coef[0]:#.3g}"],
        ["", f"({first.stderr[1]:.0f})", f"({second.stderr[0]:#.3g})"],
        ["age", "", f"{second.coef[1]:#.3g}"],
        ["", "", f"({second.stderr[1]:#.3g})"],
        ["N", str(first.n), str(second.n)],
        ["R²", f"{first.r_squared:.3f}", f"{second.r_squared:.3f}"],
        ["Within R²", "", f"{second.within_r_squared:.3f}"],
        ["Absorbed", "", "district"],
        ["Errors", "HC1", "clustered: rooms"],
    ]


def test_csv_and_the_arrow_table_keep_every_digit(models):
    table = kaiki.side_by_side(models, terms=["size"])
    rows = list(csv.reader(io.StringIO(table.export("csv"))))
    assert rows[3][:2] == ["size", "stderr"]
    errors = [models[0].stderr[1], models[1].stderr[0]]
    assert list(map(float, rows[3][2:])) == errors == table.table()["stderr"].to_pylist()
    assert table.to_dict()["rows"][2]["values"] == errors


def test_stars_follow_p(houses):
    model = kaiki.fit(houses, "price ~ size + size^2 + size^3 + rooms + age + district")
    rows = cells(kaiki.side_by_side([model], stars=True).export("html"))
    stars = [row[1].count("*") for row in rows if row[0] in model.terms]
    assert stars == [int(np.sum(p < np.array([0.05, 0.01, 0.001]))) for p in model.p]


def test_each_models_baseline_is_named(houses):
    formulas = ["price ~ C(district)", 'price ~ C(district, ref="Harbour")', "price ~ size"]
    table = kaiki.side_by_side([kaiki.fit(houses, formula) for formula in formulas])
    assert ["Baseline of district", "Centre", "Harbour", ""] in cells(table.export("html"))


def test_groups_are_columns(houses):
    groups = kaiki.fit_groups(houses, "price ~ size", by="district")
    assert kaiki.side_by_side(groups).to_dict()["models"] == list(groups)


def test_markup_stays_text():
    table = awkward(NAMES)
    from_html = cells(table.export("html"))
    assert from_html[0][1:] == SHOWN
    assert [row[0] for row in from_html[2:] if row[0] in SHOWN] == [*SHOWN[1:-1], SHOWN[0]]
    assert cells(MarkdownIt().enable("table").render(table.export("markdown"))) == from_html
    rows = list(csv.reader(io.StringIO(table.export("csv"))))
    assert not [cell for row in rows for cell in row if cell.startswith("=")]
    assert rows[0][2] == "'=1+1"
    assert all("\x1b" not in table.export(kind) for kind in ["text", "csv", "latex", "markdown"])


def test_wide_characters_line_up():
    lines = str(awkward(["面積", "駅からの距離", "価格"])).splitlines()
    rule = lines[2]
    assert cell_len(lines[0]) == cell_len(lines[1]) == cell_len(lines[3]) == len(rule)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles_with_no_package(tmp_path):
    body = awkward(NAMES).export("latex")
    assert r"\times 10^{-" in body
    page = r"\documentclass{article}\begin{document}" + body + r"\end{document}"
    (tmp_path / "page.tex").write_text(page, "utf-8")
    done = subprocess.run(
        ["pdflatex", "-draftmode", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout


def test_bad_arguments_are_named(models):
    for arguments, message in [
        ({"models": []}, "one or more"),
        ({"models": models[0]}, "a list"),
        ({"models": ["a.json"]}, "kaiki.load"),
        ({"models": models, "terms": ["sise"]}, 'Did you mean "size"'),
        ({"models": models, "terms": "size"}, "list of names"),
        ({"models": models, "digits": 0}, "from 1 to 17"),
    ]:
        with pytest.raises(kaiki.UsageError, match=message):
            kaiki.side_by_side(**arguments)
    with pytest.raises(kaiki.UsageError, match="markdown"):
        kaiki.side_by_side(models).export("docx")
