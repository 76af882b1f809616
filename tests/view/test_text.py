import re

import numpy as np
import pytest
from rich.cells import cell_len

import kaiki

X = np.linspace(0, 1, 40)


@pytest.mark.parametrize(
    ("x", "formula", "centred"),
    [
        (X * 100, "y ~ x + x^2", False),
        (X * 1e-9, "y ~ 0 + x + x^3", False),
        (X + 1, "y ~ log(x)*g + I(1/x)^2 + I(x + sqrt(x))", None),
        (2000 + 25 * X, "y ~ poly(x, 6)", True),
        (2000 + 25 * X, "y ~ 0 + g + poly(x, 4)", True),
        (45_000 + 30 * X, "y ~ 0 + poly(x, 4)", None),
        (1.7e12 + 3.6e4 * X, "y ~ x", True),
    ],
)
def test_the_equation_typed_back_gives_the_predictions(x, formula, centred):
    table = {"x": x, "g": np.resize(["a", "b"], 40), "y": 50 + 20 * np.sin(5 * X)}
    model = kaiki.fit(table, formula)
    equation = " ".join(str(model).partition("\n\n")[0].split()).removeprefix("y = ")
    python = re.sub(r"\[(\w+) = (.*?)\]", r"(\1 == \2)", equation).replace("^", "**")
    np.testing.assert_allclose(
        eval(python, {"log": np.log, "sqrt": np.sqrt}, table), model.predict(table), atol=2e-5
    )
    assert centred is None or ("(x - " in equation) == centred


def test_the_five_points(points):
    assert str(kaiki.fit(points)) == (
        "y = 4.26 + 0.92*x\n\n"
        "Term       Coefficient  Std. error     t       p   95% low  95% high\n"
        "---------  -----------  ----------  ----  ------  --------  --------\n"
        "Intercept         4.26      0.9771  4.36  0.0223     1.150     7.370\n"
        "x                 0.92      0.2946  3.12  0.0524  -0.01761     1.858\n\n"
        "R² 0.7647, adjusted 0.6863, sigma 0.9317, 5 rows\n"
        "F(1, 3) 9.751, p 0.0524, AIC 16.9, BIC 15.8"
    )


def test_japanese_names_line_up():
    text = str(
        kaiki.fit({"面積": X, "区": np.resize(["港区", "ｼﾌﾞﾔ", "Ota"], 40), "価格": np.sin(X)})
    )
    table = text.split("\n\n")[1].splitlines()
    assert len(table) == 6
    assert len(set(map(cell_len, table))) == 1


def test_names_and_labels_stay_text():
    model = kaiki.fit(
        {"\x1b[2Ja": X, "[bold]g": np.resize(["a", "b\x07\nc", "\u202ed"], 40), "y\x9b": np.sin(X)}
    )
    text = str(model) + repr(model)
    assert text.replace("\n", "").isprintable()
    assert r"[bold]g[b\x07\nc]" in text
