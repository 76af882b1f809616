"""The report in a real browser."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pictured import HOSTILE, SHAPES, TABLE, shaped, survivor

import kaiki
from kaiki.report import report_minimization

pytestmark = pytest.mark.slow  # these tests drive a browser

# The values behind the marks on the screen, each checked against the pixel where it stands.
DRAWN = """(name) => [
    ...document.querySelectorAll(`#explorer figure:not([hidden]) .${name}_marks`),
].map((group) => {
    const { items, group: frame } = group.firstChild.__data__.mark;
    let context = frame.context;
    while (!context.scales.y) context = context.parent;
    const [x, y] = [context.scales.x.value, context.scales.y.value];
    const inPlace = (item) => item.x === x(item.datum.x) && item.y === y(item.datum.y);
    if (!items.every(inPlace)) throw "misplaced";
    return items.map((item) => [item.datum.x, item.datum.y]);
})"""


def drawn(page, name):
    page.wait_for_selector("#explorer[aria-busy=false]")
    return page.evaluate(DRAWN, name)


def assert_shows(page, run, step):
    """The five points' line, the point on the contours and the point on the cost's curve."""
    ((place,), (cost,)) = drawn(page, "path0_here")
    (line,) = drawn(page, "model_drawn")
    assert page.inner_text("#step-value").startswith(f"{step} of ")
    assert_allclose(line, np.c_[[1, 5], run.theta[step] @ [[1, 1], [1, 5]]], atol=2e-3)
    assert_allclose(
        drawn(page, "layer1_drawn")[0], [[1, 5.18], [5, 8.86]], atol=2e-3
    )  # the best fit stays put
    assert_allclose(
        place, (run.theta if run.scaled_theta is None else run.scaled_theta)[step], atol=2e-3
    )
    assert_allclose(cost, [step, run.cost[step]], rtol=1e-3)


@pytest.fixture
def explorer(points, visit, tmp_path):
    model = kaiki.fit(points, "y", solver=kaiki.GradientDescent(0.1, tol=1e-6))
    model.report(points, tmp_path / "page.html")
    return visit(tmp_path / "page.html"), model.descent


def test_the_step_slider_works_from_the_keyboard(explorer):
    page, run = explorer
    assert_shows(page, run, 314)
    for key, step in [
        ("Home", 0),
        ("ArrowRight", 1),
        ("ArrowRight", 2),
        ("End", 314),
        ("ArrowLeft", 313),
    ]:
        page.press("input[type=range]#step", key)
        assert_shows(page, run, step)
    page.fill("#step", "30")
    assert_shows(page, run, 30)
    assert page.inner_text("#reading") == "Intercept: {:.5g} · x: {:.5g} · Cost: {:.5g}".format(
        *run.theta[30], run.cost[30]
    )


def test_play_runs_from_the_start_and_pauses(explorer):
    page, run = explorer
    page.click("#play")
    page.wait_for_function(
        "() => { const at = document.getElementById('step').value; return at > 2 && at < 314 }"
    )
    page.get_by_role("button", name="Pause").click()
    assert_shows(page, run, int(page.input_value("#step")))
    assert page.inner_text("#play") == "Play"


@pytest.mark.parametrize("method", ["batch", "stochastic"])
@pytest.mark.parametrize("columns", ["raw", "scaled"])
def test_every_rate_of_every_setting_shows_a_real_run(explorer, points, method, columns):
    (page, own) = explorer
    scale = columns == "scaled"
    page.check(f"[value={method}]")
    page.check(f"[value={columns}]")
    settings = kaiki.GradientDescent if method == "batch" else kaiki.SGD
    advised = "the best" if method == "batch" else "a good start"
    labels = []
    for key in ["Home", *["ArrowRight"] * int(page.get_attribute("#rate", "max"))]:
        page.press("input[type=range]#rate", key)
        labels.append(page.inner_text("#rate-value"))
        run = survivor(
            points, "y", solver=settings(float(labels[-1].partition(",")[0]), scale=scale)
        ).descent
        if advised in labels[-1]:
            run = survivor(points, "y", solver=settings(run.best_rate, scale=scale)).descent
        page.fill("#step", "1")
        assert_shows(page, run, 1)
        assert (run.rate >= run.max_stable_rate) == bool(
            re.search("diverges|past the limit", labels[-1])
        )
    assert re.search(f"too slow.*{advised}.*diverges$", " ".join(labels))
    assert page.text_content("#limit") == f"stable limit {run.max_stable_rate:.4g}"
    page.click("#own")
    assert_shows(page, own, 314)


def test_a_diverged_run_leads_with_what_went_wrong(points, visit, tmp_path):
    model = survivor(points, "y", solver=kaiki.GradientDescent(0.2))
    model.report(points, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert "diverged within 45 steps" in page.inner_text(".lead")
    assert_shows(page, model.descent, 4)


def test_minimize_explores_rates_from_every_start(visit, tmp_path):
    function = "x^4 - 3*x^2 + x"
    report_minimization(function, kaiki.minimize(function, [-2, 2], 0.01), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.press("#rate", "Home")
    page.fill("#step", "7")
    runs = kaiki.minimize(
        function, [-2, 2], float(page.inner_text("#rate-value").partition(",")[0]), 7
    ).runs
    for number, run in enumerate(runs):
        assert_allclose(
            drawn(page, f"path{number}_here")[0], [[run.theta[7, 0], run.cost[7]]], atol=1e-3
        )


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_model_fits_a_phone(name, visit, tmp_path):
    shaped(name).report(TABLE, tmp_path / "page.html")
    page = visit(tmp_path / "page.html", width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not re.search(r"\b(nan|NaN|undefined\b[^.]|None|null)", page.inner_text("main"))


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


@pytest.mark.parametrize("name", [*HOSTILE, "面積（m²）", "valueOf", "if"])
def test_names_stay_text(name, visit, tmp_path):
    table = {
        name: TABLE["x"],
        "g": [name, "constructor"] * 30,
        "z": TABLE["z"],
        f"{name}!": TABLE["y"],
    }
    kaiki.fit(table, solver="gd").report(table, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.inner_text("h1") == f"How {name}! varies with {name}, g and z"
    assert name in page.locator("tbody th").all_inner_texts()
    assert any(
        text.startswith(f"Actual {name[:20]}")
        for text in page.locator("svg text").all_text_contents()
    )
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [
        None,
        0,
        3,
    ]


def test_a_large_tables_page_is_small_and_says_that_it_samples(visit, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 8))
    y = X.sum(axis=1) + random.normal(size=len(X))
    kaiki.fit(X, y, solver="sgd").report(X, tmp_path / "page.html", y=y)
    assert (tmp_path / "page.html").stat().st_size < 5e6
    assert "of the 100,000 rows" in visit(tmp_path / "page.html").inner_text("figcaption")


@pytest.mark.parametrize("width", [1100, 500])
def test_the_rings_of_a_standardised_column_are_round_at_any_width(width, points, visit, tmp_path):
    kaiki.fit(points, "y", solver=kaiki.GradientDescent(0.5, scale=True)).report(
        points, tmp_path / "page.html"
    )
    page = visit(tmp_path / "page.html", width)
    page.wait_for_selector("#explorer[aria-busy=false]")
    contours = page.locator("#explorer figure:not([hidden])").nth(1)
    box = contours.locator(".layer0_drawn_marks path").last.evaluate(
        "(ring) => ring.getBoundingClientRect().toJSON()"
    )
    assert box["width"] == pytest.approx(box["height"], rel=0.02)
