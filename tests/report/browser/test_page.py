"""The report in a real browser."""

import re

import numpy as np
import pytest
from pictured import HOSTILE, SHAPES, TABLE, shaped

import kaiki

pytestmark = pytest.mark.slow  # these tests drive a browser

NOT_A_VALUE = r"\b(nan|NaN|undefined\b[^.]|None(?! [a-z])|null)"


@pytest.mark.parametrize("name", [name for name in SHAPES if "solver" in SHAPES[name][1]])
def test_every_shape_of_descent_fits_a_phone(name, visit_lesson, tmp_path):
    shaped(name).report(TABLE, tmp_path / "page.html")
    page = visit_lesson(tmp_path / "page.html", width=360)
    width, text = page.evaluate("[document.documentElement.scrollWidth, document.body.innerText]")
    assert width == 360
    assert not re.search(NOT_A_VALUE, text)


@pytest.mark.parametrize("column_count", [1, 9])
def test_names_stay_text(column_count, visit, tmp_path):
    names = [*HOSTILE, "面積（m²）", "valueOf", "if"]
    random = np.random.default_rng(0)
    table = {name: random.normal(size=60) for name in names[:column_count]}
    target = " ".join(HOSTILE)
    table |= {"constructor": HOSTILE * 10, target: TABLE["y"]}
    solver = kaiki.GradientDescent([0.1, 0.3], steps=20)
    kaiki.fit(table, solver=solver).report(table, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.locator("#scenes button").last.click()

    assert page.inner_text("h1").startswith(f"How {target} varies with")
    assert target in page.inner_text("#model-chart .y-title")
    terms = page.locator("tbody th").all_inner_texts()
    options = page.locator("#across option").all_text_contents()
    for number, name in enumerate(names[:column_count], start=1):
        assert name in terms
        assert options[number].endswith(f": {name}")
    assert page.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_a_large_tables_page_says_that_it_samples(visit_lesson, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(5_000, 2))
    y = X.sum(axis=1) + random.normal(size=len(X))
    kaiki.fit(X, y, solver="sgd").report(X, tmp_path / "page.html", y=y)
    assert "of the 5,000 rows.</p></figcaption>" in (tmp_path / "page.html").read_text("utf-8")
    page = visit_lesson(tmp_path / "page.html")
    page.locator("#scenes").get_by_text("Batch against stochastic").click()
    assert "stochastic steps come from a random sample" in page.inner_text("#story")
