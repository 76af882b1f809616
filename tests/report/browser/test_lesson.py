"""The descent explorer, in real browsers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pictured import TABLE, survivor

import kaiki
from kaiki import SGD, GradientDescent
from kaiki.formula.expression import FUNCTIONS
from kaiki.report import report_minimization

pytestmark = pytest.mark.slow  # these tests drive a browser
in_both = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

FOUR_HOUSES = {"size": [2104, 1416, 1534, 852], "price": [460, 232, 315, 178]}
WELLS = "x^4 - 3*x^2 + x"


@pytest.fixture
def explore(visit_lesson, tmp_path):
    """Fits a table and opens its report. Returns the page and the run."""

    def opened(table, formula=None, width=1100, **options):
        model = survivor(table, formula, **options)
        model.report(table, tmp_path / "page.html")
        return visit_lesson(tmp_path / "page.html", width), model.descent

    return opened


@pytest.fixture
def explore_function(visit, tmp_path):
    def opened(function, *arguments, width=1100, **options):
        run = kaiki.minimize(function, *arguments, **options)
        report_minimization(function, run, tmp_path / "page.html")
        return visit(tmp_path / "page.html", width), run

    return opened


def worked(page, name):
    """Some numbers of the worked step, with all their digits."""
    script = "(name) => [...document.querySelectorAll(`#mechanism .${name}`)].map((x) => +x.value)"
    return page.evaluate(script, name)


def enter(page, name, number):
    """Put a number in a box. In Firefox, Playwright's `fill` would add to the one there."""
    script = """([id, text]) => {
        const box = document.getElementById(id);
        box.value = text;
        box.dispatchEvent(new Event("input"));
    }"""
    page.evaluate(script, [f"{name}-number", str(number)])


def select(page, value):
    page.evaluate("(value) => document.querySelector(`[value=${value}]`).click()", value)


def choose(page, scene):
    page.locator("#scenes").get_by_text(scene).dispatch_event("click")


def box(page, selector):
    """A mark's (left, top, right, bottom), as shares of its plot."""
    script = """(selector) => {
        const mark = document.querySelector(selector);
        const { x, y, width, height } = mark.getBBox();
        const [across, down] = ["width", "height"].map((s) => mark.parentNode.getAttribute(s));
        return [x / across, y / down, (x + width) / across, (y + height) / down];
    }"""
    return np.array(page.evaluate(script, selector))


def wait_for_handle(page, y):
    """A browser may pass a pointer's move on later, with the next frame."""
    script = "(y) => Math.abs(document.querySelector('.handle').getBoundingClientRect().y - y) < 2"
    page.wait_for_function(script, arg=y)


def is_in_view(page, selector):
    sides = box(page, selector)
    return sides.min() >= 0 and sides.max() <= 1


def find_covered_labels(page):
    """The landscape's labels that touch the arrow, the run's dot or another label."""
    return page.evaluate("""() => {
        const marks = document.querySelectorAll("#landscape :is(.label, .arrow, .here.main)");
        const touch = (a, b) =>
            a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const isCovered = (label) => [...marks].some((mark) =>
            mark !== label && touch(mark.getBoundingClientRect(), label.getBoundingClientRect()));
        const labels = [...marks].filter((mark) => mark.matches(".label"));
        return labels.filter(isCovered).map((label) => label.textContent);
    }""")


def ticks(page, selector):
    labels = page.locator(selector).all_text_contents()
    return [float(label.replace(",", "").replace("−", "-")) for label in labels]


def slider(page):
    """The rates at which the knob and the limit's mark stand."""
    script = """() => {
        const { min, max, value, style } = document.getElementById("rate");
        return [+value, +min + (max - min) * style.getPropertyValue("--limit")];
    }"""
    return 10 ** (np.array(page.evaluate(script)) / 100)


# The page's update is Python's.


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + g", {"weights": "w", "ridge": 0.3}), ("y ~ 0 + x + z", {})],
)
def test_the_page_takes_pythons_steps_on_a_table(explore, formula, options):
    page, _ = explore(TABLE, formula, solver=GradientDescent(1e-4, start=0.5, steps=3), **options)
    for columns, method, solver in [
        ("raw", "batch", GradientDescent(2e-4, momentum=0.6, start=0.5, steps=70)),
        ("raw", "stochastic", SGD(1e-4, start=0.5, epochs=2)),
        ("scaled", "stochastic", SGD(0.02, start=0.5, epochs=2, scale=True)),
        ("scaled", "batch", GradientDescent(0.02, momentum=0.3, start=0.5, steps=70, scale=True)),
    ]:
        select(page, columns)
        select(page, method)
        enter(page, "rate", solver.rate)
        if method == "batch":
            enter(page, "momentum", solver.momentum)
        enter(page, "step", 70)

        run = kaiki.fit(TABLE, formula, solver=solver, **options).descent
        theta = run.theta if columns == "raw" else run.scaled_theta
        assert_allclose(worked(page, "before"), theta[69], rtol=1e-9)
        assert_allclose(worked(page, "after"), theta[70], rtol=1e-9)
        assert_allclose(worked(page, "cost"), run.cost[70], rtol=1e-9)
        assert_allclose(slider(page), [run.rate, run.max_stable_rate], rtol=1e-6)


def test_the_page_takes_pythons_steps_on_every_function(explore_function):
    calls = [f"{name}(x/{2 + i} + y^2/9)" for i, name in enumerate(FUNCTIONS)]
    function = " + ".join(calls) + " - x^y*pi + -x/y"
    page, _ = explore_function(function, [0.5, 0.7], 0.001, 1)
    enter(page, "momentum", 0.5)
    enter(page, "step", 9)
    run = kaiki.minimize(function, [0.5, 0.7], 0.001, 9, momentum=0.5)
    assert_allclose(worked(page, "after"), run.theta[9], rtol=1e-12)
    assert_allclose(worked(page, "cost"), run.cost[9], rtol=1e-12)


@pytest.mark.parametrize("seed", [0, 7])
def test_a_stochastic_step_names_its_row(explore, seed):
    page, run = explore(FOUR_HOUSES, solver=SGD(1e-7, epochs=3, seed=seed))
    enter(page, "step", 2)
    row = np.random.default_rng(seed).permutation(4)[1]
    size = FOUR_HOUSES["size"][row]
    price = FOUR_HOUSES["price"][row]
    assert f"on the row with size = {size}, y = {price}." in page.inner_text("#mechanism")
    error = run.theta[1] @ [1, size] - price
    assert_allclose(worked(page, "slope"), [error, error * size])
    assert is_in_view(page, "#model-chart .used")


# The pictures tell the truth.


@in_both
def test_unscaled_columns_are_blamed_and_scaling_settles_the_line(explore):
    page, _ = explore(FOUR_HOUSES, solver=GradientDescent(0.1))
    assert "diverged" in page.inner_text(".lead")
    assert "the columns are not scaled" in page.inner_text("#story")
    assert max(ticks(page, "#model-chart .y-tick")) >= 1e8

    page.get_by_role("button", name="Scale the columns").click()
    assert max(ticks(page, "#model-chart .y-tick")) <= 500
    best = box(page, "#model-chart .guide")
    assert best[3] - best[1] > 0.7
    assert_allclose(box(page, "#model-chart .fit.main"), best, atol=0.01)

    enter(page, "step", 0)
    assert "(111 times the minimum)" in page.inner_text("#runs")
    assert box(page, "#model-chart .fit.main")[1] > box(page, "#model-chart .guide")[3] + 0.2
    gap = box(page, "#landscape .here.main") - box(page, "#landscape .minimum")
    assert np.abs(gap).max() > 0.3

    # On these raw columns a small rate would end where a good one does.
    choose(page, "Too small a rate")
    small, good = page.locator("#runs li").all_inner_texts()
    assert "times the minimum" in small
    assert "(the minimum)" in good


@in_both
def test_batch_and_stochastic_are_seen_together_by_rows_read(explore, request):
    harvest = request.config.rootpath / "examples" / "harvest.csv"
    page, _ = explore(harvest, solver="gd", degree=2)
    for method in ["stochastic", "batch"]:
        select(page, method)
        assert "Batch descent reads all 16 rows for each step" in page.inner_text("#story")
        assert page.inner_text("#cost-chart .x-title").startswith("Rows read")
        for role in ["main", "kept"]:
            left, top, right, bottom = box(page, f"#landscape .trail.{role}")
            assert min(right - left, bottom - top) > 0.1
    enter(page, "step", 3)
    batch, stochastic = page.locator("#runs li").all_inner_texts()
    assert "At step 3," in batch
    assert "At step 48," in stochastic


@in_both
def test_a_rate_just_past_the_limit_shows_the_overshoot(explore, points):
    page, run = explore(points, "y", solver=GradientDescent(0.17))
    assert run.rate < 1.01 * run.max_stable_rate
    marks = ["#model-chart .fit.main", "#landscape .here.main", "#cost-chart .here.main"]
    sides = []
    for _ in range(2):
        assert all(is_in_view(page, mark) for mark in marks)
        sides.append(np.sign(worked(page, "slope")[1]))
        page.click("#forward")
    assert sides[0] == -sides[1]
    page.press("#step", "End")
    assert all(is_in_view(page, mark) for mark in marks)


@in_both
@pytest.mark.parametrize(
    "solver",
    [GradientDescent(0.05, momentum=0.8), GradientDescent(0.004, cost="sum")],
    ids=["momentum", "sum"],
)
def test_the_slider_matches_the_run(explore, points, solver):
    page, run = explore(points, "y", solver=solver)
    assert_allclose(slider(page), [run.rate, run.max_stable_rate], rtol=1e-6)
    assert float(page.input_value("#momentum")) == solver.momentum
    limit = page.inner_text("#limit").removeprefix("stable limit ")
    assert f"below {limit} are stable" in page.inner_text("#story")
    page.press("#rate", "ArrowLeft")
    rate, limit = slider(page)
    assert 0.8 * run.rate < rate < run.rate
    assert limit == pytest.approx(run.max_stable_rate)


@in_both
def test_minimize_names_its_minima_and_shows_a_diverged_start(explore_function):
    page, run = explore_function(WELLS, [-2, 2, 6], 0.02)
    assert_allclose(slider(page), [0.02, run.max_stable_rate], rtol=1e-6)
    limit = page.inner_text("#limit").removeprefix("stable limit ")
    assert f"below {limit} are stable" in str(run.runs[0])
    assert page.locator("#runs .start").all_inner_texts() == [
        "From −2 it reached the lowest minimum found at −1.301, where f = −3.514.",
        "From 2 it reached a local minimum at 1.131, where f = −1.07.",
        "From 6 it diverged.",
    ]
    labels = set(page.locator("#landscape .label").all_text_contents())
    assert labels == {"lowest found", "local minimum", "start", "start: diverged"}
    assert page.locator(".handle:visible").count() == 3


@in_both
def test_controls_and_charts_agree_after_going_back(explore, points, browser):
    page, _ = explore(points, "y", solver=GradientDescent(0.1))
    page.check("[value=scaled]")
    enter(page, "rate", 0.3)
    page.fill("#momentum", "0.5")
    page.fill("#step", "2")
    if browser.browser_type.name == "firefox":
        page.reload()  # it refills the controls as Back does, which Playwright cannot follow there
    else:
        page.goto("about:blank")
        page.go_back()

    columns = page.input_value("[name=columns]:checked")
    rate = float(page.input_value("#rate-number"))
    momentum = float(page.input_value("#momentum"))
    step = int(page.input_value("#step"))
    solver = GradientDescent(rate, momentum=momentum, steps=step, scale=columns == "scaled")
    run = kaiki.fit(points, "y", solver=solver).descent
    assert_allclose(worked(page, "cost"), run.cost[-1], rtol=1e-12)
    assert slider(page)[0] == pytest.approx(rate)
    assert f"on {columns} columns" in page.inner_text("#runs")


@in_both
def test_long_names_are_whole_on_a_phone(explore):
    names = ["floor_area_including_balcony_sqm1", "専有面積（平方メートル）バルコニーを含む"]
    table = {names[0]: TABLE["x"], names[1]: TABLE["z"], "y": TABLE["y"]}
    page, _ = explore(table, width=360, solver="gd")
    for name, axis in zip(names, ["x", "y"], strict=True):
        title = page.locator(f"#landscape .{axis}-title")
        assert name in title.inner_text()
        assert title.evaluate("(text) => text.scrollWidth <= text.clientWidth")
    assert page.eval_on_selector("#lesson", "(lesson) => lesson.scrollWidth <= lesson.clientWidth")


# The lesson and its controls.


def test_each_scene_shows_what_it_says(explore, points):
    page, run = explore(points, "y", solver=GradientDescent(0.1))
    assert find_covered_labels(page) == []
    rates = []
    for scene, words, run_count in [
        ("Too small a rate", "This run ends after 500 steps", 2),
        ("A good rate", "This run reaches the minimum", 1),
        ("Too large a rate", "This run diverges", 2),
        ("Momentum", "This run reaches the minimum", 2),
        ("Scaled columns", "On scaled columns, the run reaches the minimum in 12 steps.", 2),
    ]:
        choose(page, scene)
        assert words in page.inner_text("#story")
        assert page.locator("#model-chart .fit").count() == run_count
        rates.append(float(page.input_value("#rate-number")))
    assert rates[0] < rates[1] < run.max_stable_rate < rates[2]

    x = ticks(page, "#landscape .x-tick")
    y = ticks(page, "#landscape .y-tick")
    grid = [line.bounding_box() for line in page.locator("#landscape .grid").all()]
    across = (grid[1]["x"] - grid[0]["x"]) / (x[1] - x[0])
    up = (grid[-2]["y"] - grid[-1]["y"]) / (y[1] - y[0])
    assert across == pytest.approx(up, rel=0.03)  # so that round contours look round


def test_steps_go_by_key_button_number_and_play(explore, points):
    page, run = explore(points, "y", solver=GradientDescent(0.1, tol=1e-6))
    for selector, key, step in [
        ("#step", "Home", 0),
        ("#step", "ArrowRight", 1),
        ("#forward", "Enter", 2),
        ("#step", "End", 314),
        ("#back", "Space", 313),
    ]:
        page.press(selector, key)
        assert page.input_value("#step-number") == str(step)
        assert_allclose(worked(page, "after"), run.theta[max(step, 1)], rtol=1e-12)
    page.fill("#step-number", "0")
    # The test is the page's clock, so that a slow machine cannot miss the end of the run.
    page.evaluate("() => { window.setInterval = (tick) => { window.tick = tick; return 1 } }")
    page.click("#play")
    page.evaluate("() => { tick(); tick(); tick() }")
    assert page.inner_text("#play") == "Pause"
    page.click("#play")
    assert page.inner_text("#play") == "Play"
    assert_allclose(worked(page, "after"), run.theta[3], rtol=1e-12)


@in_both
def test_the_start_follows_the_pointer_and_the_keys(explore, points):
    page, _ = explore(points, "y", solver=GradientDescent(0.1))
    enter(page, "step", 1)
    handle = page.locator(".handle")
    handle.hover()
    first = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(first["x"] + 82, first["y"] - 18)
    wait_for_handle(page, first["y"] - 40)
    moved = handle.bounding_box()
    assert_allclose([moved["x"] - first["x"], moved["y"] - first["y"]], [60, -40], atol=1.5)
    page.mouse.up()

    start = worked(page, "before")
    assert min(start) > 0
    run = kaiki.fit(points, "y", solver=GradientDescent(0.1, start=start, steps=1)).descent
    assert_allclose(worked(page, "after"), run.theta[1], rtol=1e-12)
    handle.press("ArrowLeft")
    assert worked(page, "before")[0] < start[0]


def test_a_finger_drags_the_start_and_not_the_page(explore_function):
    page, _ = explore_function("x^2 + 3*y^2", [2, 1], 0.1, width=360)
    device = page.context.new_cdp_session(page)
    device.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    handle = page.locator(".handle")
    handle.scroll_into_view_if_needed()
    first = handle.bounding_box()
    for kind, down in [("touchStart", 0), ("touchMove", 25), ("touchMove", 50)]:
        finger = {"x": first["x"] + 22, "y": first["y"] + 22 + down}
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    wait_for_handle(page, first["y"] + 50)
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    device.detach()
    assert "From (2, 0." in page.inner_text("#runs")


def test_what_the_page_cannot_run_is_shown_as_recorded(explore, explore_function):
    page, run = explore_function(lambda x, y: (x - 1) ** 2 + 3 * y**2, [0, 1], 0.1)
    enter(page, "step", 4)
    assert_allclose(worked(page, "after"), run.theta[4])
    assert page.is_hidden("#rate")

    random = np.random.default_rng(0)
    table = {"g": [f"shop {i % 130}" for i in range(400)], "y": random.normal(size=400)}
    page, run = explore(table, solver="gd")
    assert "With 130 terms" in page.inner_text("#lesson-note")
    assert is_in_view(page, "#landscape .trail.main")
    _, top, _, bottom = box(page, "#model-chart .rows")
    assert bottom - top > 0.3
    enter(page, "step", 0)  # where every prediction is 0
    _, top, _, bottom = box(page, "#model-chart .rows")
    assert top == bottom
