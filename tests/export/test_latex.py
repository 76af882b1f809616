import re
import shutil
import subprocess

import numpy as np
import pytest
from manual import FUNCTIONS, backticked

import kaiki

X = np.linspace(0.1, 0.9, 40)
TABLE = {"x": X, "t": 2000 + 30 * X, "g": np.resize(["a", "b"], 40), "y": 50 + 20 * np.sin(5 * X)}


def as_python(latex):
    text = re.sub(r"\\(begin|end)\{aligned\}|\\left|\\right|\\\\|\{\}|&|\n", "", latex).partition(
        "="
    )[2]
    text = re.sub(r"\[g = \\text\{(\w)\}\]", r"(g == '\1')", text)
    for old, new in {
        "}{": ")/(",
        r"\frac": "",
        r"\cdot": "*",
        r"\times": "*",
        "^": "**",
        "\\": "",
    }.items():
        text = text.replace(old, new)
    return text.replace("{", "(").replace("}", ")")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ poly(t, 6) + g",
        "y ~ x*g + log(t)^2",
        "y ~ 0 + I(-x^2) + I((1 - x)/(t*2e-9)/x) + sqrt(x + pi)",
    ],
)
def test_the_equation_read_back_gives_the_predictions(formula):
    model = kaiki.fit(TABLE, formula)
    found = eval(
        as_python(model.export("latex")), {"ln": np.log, "sqrt": np.sqrt, "pi": np.pi}, TABLE
    )
    np.testing.assert_allclose(found, model.predict(TABLE), atol=2e-5)


def test_a_spline_and_an_original_scale_read_back():
    model = kaiki.fit(TABLE, "log(y) ~ spline(x, 3)")
    body = model.export("latex", scale="original").replace(r"\eta", "eta")
    values = {"exp": np.exp, "min": np.minimum, "max": np.maximum, "x": X}
    for equation in reversed(re.split(r"\n(?=\S+ =)", re.sub(r"_\{(\d)\}", r"\1", body))[1:]):
        values[equation.split()[0]] = eval(as_python(equation), values)
    np.testing.assert_allclose(values["y"], model.predict(TABLE, scale="original"), rtol=1e-6)


def test_a_short_equation_is_one_line(points):
    assert kaiki.fit(points).export("latex") == r"y = 4.26 + 0.92 \cdot x"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_every_function_and_sign_is_typeset(tmp_path):
    signs = "\\relax #$%&_{^~<>|`'\"--"
    table = TABLE | {signs: X**2, "g": np.resize(["a", signs, "}\\undefined"], 40)}
    functions = " + ".join(f"{name}(x)^2" for name in FUNCTIONS)
    model = kaiki.fit(
        table, f"log(y) ~ {backticked(signs)} + g + I(1e-20^x^2) + {functions}", ridge=0.1
    )
    dated = TABLE | {"d": np.arange(40).astype("M8[W]")}
    terms = 'spline(x, 3) + quarter(d) + I(g == "a_" or not x <= 0.5) + diff(x, 2, by=g)'
    equations = [
        model.export("latex"),
        kaiki.fit(dated, f"sqrt(y) ~ {terms}", ridge=0.1).export("latex", scale="original"),
        kaiki.fit(table, "y ~ max(x, 0.5) | g").export("latex"),
    ]
    body = "".join(rf"\[{equation}\]" for equation in equations)
    page = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "page.tex").write_text(page)
    done = subprocess.run(
        ["pdflatex", "-draftmode", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout


@pytest.mark.parametrize("formula", ["y ~ x | firm + year", "y ~ poly(far, 3) | firm + year"])
def test_the_symbols_of_absorbed_categories_are_the_models_effects(formula):
    x = np.arange(24.0)
    table = {"x": x, "far": x + 1e3, "firm": list("abc") * 8, "year": list("pq") * 12}
    model = kaiki.fit(table | {"y": 50 + x + np.sin(x)}, formula)
    effects = model.effects()
    effect_of = dict(zip(effects.level, effects.effect, strict=True))

    text = model.export("latex").partition("=")[2].replace(r"\end{aligned}", "")
    text = re.sub(r"\\alpha_\{\\text\{(\w+)\}\}|\\text\{(\w+)\}", r"\1\2", text)
    text = re.sub(r"\\left|\\right|\\\\|[&{}\n]", "", text)
    text = re.sub(r"\\cdot|\\times", "*", text).replace("^", "**")
    first_row = {"x": 0, "far": 1e3, "firm": effect_of["a"], "year": effect_of["p"]}
    assert eval(text.strip(), first_row) == pytest.approx(model.predict(table)[0], abs=1e-4)
