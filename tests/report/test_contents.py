"""What a page holds, in which order, and how large it may be."""

import re

import numpy as np
import pytest
from pictured import SHAPES, TABLE, charts, shaped

import kaiki
from kaiki.report import report_minimization

LEFT_OUT = "left out here"


@pytest.fixture
def write(tmp_path):
    def page(model, table):
        model.report(table, tmp_path / "r.html")
        assert (tmp_path / "r.html").stat().st_size < 3e6
        return (tmp_path / "r.html").read_text("utf-8")

    return page


def test_the_page_leads_with_the_answer(houses, write):
    page = write(kaiki.fit(houses, "price ~ size + size^2 + age + district"), houses)
    titles = re.findall("<section><h2>(.*?)<", page)
    assert titles == ["The fit", "Coefficients", "The rows", "Diagnostics"]
    answer, _, rest = page.partition("<h2>")
    assert "94.2% of the variation" in answer
    assert "a fall of 1,150 in price" in answer
    assert "highest for Centre and lowest for Outskirts" in answer
    assert "Dropped 4 of 240 rows" in rest
    assert str(houses.parent) not in page


@pytest.mark.parametrize("name", [name for name in SHAPES if "solver" not in SHAPES[name][1]])
def test_no_shape_of_model_leaves_a_gap_in_the_words(name, write):
    body = write(shaped(name), TABLE).partition("<main>")[2].partition("</main>")[0]
    assert not re.search(r"\b(nan|None(?! [a-z]))", body)


def test_several_rates_share_a_chart(write, tmp_path):
    model = kaiki.fit(TABLE, "y ~ x", solver=kaiki.GradientDescent([0.001, 0.03, 1], steps=50))
    run = kaiki.minimize("x^2", 1, [0.001, 0.03, 1.5], 50)
    report_minimization("x^2", run, tmp_path / "f.html")
    for page in [write(model, TABLE), (tmp_path / "f.html").read_text("utf-8")]:
        section = page.partition("<h2>The learning rates")[2].partition("</section>")[0]
        slow, good, wild = re.findall("</svg>(Rate.*?)<", section)
        assert (slow, good) == ("Rate 0.001", "Rate 0.03")
        assert wild.endswith("diverged")


def test_gross_outliers_do_not_flatten_a_drivers_curve():
    table = TABLE | {"y": np.where(np.arange(60) == 7, 9_999, TABLE["y"])}
    drawn = charts(kaiki.fit(table, "y ~ x + x^2 + z", ridge=50).plot(table))
    assert drawn["y against x"].y.high < 500
    assert "outside the chart" in drawn["y against x"].caption
    assert drawn["Predicted against actual"].x.high > 9_999


@pytest.mark.parametrize(("column_count", "is_live"), [(25, "true"), (49, "false")])
def test_the_explorer_runs_only_what_it_has_room_for(column_count, is_live, write):
    random = np.random.default_rng(0)
    table = {f"x{i}": random.normal(50, 9, size=2100) for i in range(column_count)}
    terms = [f"{name} + {name}^2" for name in table]
    table["y"] = sum(table.values()) + random.normal(size=2100)
    solver = kaiki.GradientDescent(0.1, orthogonal=True, steps=200)
    page = write(kaiki.fit(table, f"y ~ {' + '.join(terms)}", ridge=0.01, solver=solver), table)
    assert f'"isLive":{is_live}' in page
    assert LEFT_OUT not in page


def test_many_long_levels_leave_room_for_every_section(write):
    row = np.arange(900)
    table = {"remark": [f"{'長い<文>' * 300}{i}" for i in row % 300], "y": row % 7 + row % 300}
    page = write(kaiki.fit(table, "y ~ remark"), table)
    assert re.search(r"Show the first \d+ of 300 terms", page)
    assert LEFT_OUT not in page


def test_what_has_no_room_is_left_out_with_a_note(write):
    table = {"x" * 400_000: TABLE["x"], "z": TABLE["z"], "y": TABLE["y"]}
    assert LEFT_OUT in write(kaiki.fit(table), table)
