"""The report in a real browser."""

import re

import numpy as np
import pytest
from pictured import HOSTILE, SHAPES, TABLE, shaped

import kaiki

pytestmark = pytest.mark.slow  # these tests drive a browser


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_model_fits_a_phone(name, visit, visit_lesson, tmp_path):
    model = shaped(name)
    model.report(TABLE, tmp_path / "page.html")
    page = (visit_lesson if model.descent else visit)(tmp_path / "page.html", width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not re.search(
        r"\b(nan|NaN|undefined\b[^.]|None(?! [a-z])|null)", page.inner_text("main")
    )


def test_the_page_leads_with_the_answer(houses, visit, tmp_path):
    kaiki.fit(houses, "price ~ size + size^2 + age + district").report(
        houses, tmp_path / "page.html"
    )
    page = visit(tmp_path / "page.html")
    text = page.inner_text("main")
    assert page.locator("h2").all_inner_texts() == [
        "The fit",
        "Coefficients",
        "The rows",
        "Diagnostics",
    ]
    for words in [
        "94.2% of the variation",
        "a fall of 1,150 in price",
        "highest for Centre and lowest for Outskirts",
    ]:
        assert words in text.partition("The fit")[0]
    assert "Dropped 4 of 240 rows" in text
    assert str(houses.parent) not in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("column_count", [1, 9])
def test_names_stay_text(column_count, visit, tmp_path):
    names = [*HOSTILE, "面積（m²）", "valueOf", "if"]
    random = np.random.default_rng(0)
    table = {name: random.normal(size=60) for name in names[:column_count]}
    target = " ".join(HOSTILE)
    table |= {"constructor": HOSTILE * 10, target: TABLE["y"]}
    kaiki.fit(table, solver="gd").report(table, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.get_by_role("button", name="Batch against stochastic").click()

    assert page.inner_text("h1").startswith(f"How {target} varies with")
    assert target in page.inner_text("#model-chart .y-title")
    for number, name in enumerate(names[:column_count], start=1):
        assert name in page.locator("tbody th").all_inner_texts()
        assert page.locator("#across option").nth(number).text_content().endswith(f": {name}")
    assert page.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_a_large_tables_page_is_small_and_says_that_it_samples(visit, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 8))
    y = X.sum(axis=1) + random.normal(size=len(X))
    kaiki.fit(X, y, solver="sgd").report(X, tmp_path / "page.html", y=y)
    assert (tmp_path / "page.html").stat().st_size < 3e6
    page = visit(tmp_path / "page.html")
    assert "of the 100,000 rows" in page.inner_text("figcaption")
    page.get_by_role("button", name="Batch against stochastic").click()
    assert "stochastic steps come from a random sample" in page.inner_text("#story")
