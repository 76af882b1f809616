"""Reading a fit's report in real browsers: long names, phones, the dark theme and single rows."""

import numpy as np
import pytest

import kaiki

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True),
]

PHONE = 360
LONG_NAMES = [
    "average_household_income_2019_usd",
    "average_household_income_2020_usd",
    "最寄り駅からの徒歩所要時間（分）の平日の朝の通勤時間帯の平均",
    "最寄り駅からの徒歩所要時間（分）の休日の朝の通勤時間帯の平均",
]
MARKUP = "<img src=x onerror=window.broken=1>"

# The text of each element that reaches past the side of the screen, or that is cut or folded.
CUT_OFF = """() => {
    const isOutside = (box) => box.left < 0 || box.right > document.documentElement.clientWidth;
    const boxesOf = (element) => {
        const range = document.createRange();
        range.selectNodeContents(element);
        return [...range.getClientRects()];
    };
    const labels = [...document.querySelectorAll("svg text")].filter(
        (label) => isOutside(label.getBoundingClientRect()) || label.textContent.includes("…"),
    );
    const numbers = [...document.querySelectorAll("td")].filter(
        (cell) => /^[-\\d.]+$/.test(cell.textContent)
            && (boxesOf(cell).length !== 1 || boxesOf(cell).some(isOutside)),
    );
    return [...labels, ...numbers].map((element) => element.textContent);
}"""
# Applies the rules that a dark screen would, in a browser that cannot emulate one.
GO_DARK = """() => {
    for (const rule of document.styleSheets[0].cssRules) {
        if (rule.media?.mediaText.includes("dark")) rule.media.mediaText = "all";
    }
}"""


def chart(page, title):
    return page.locator("figure", has=page.get_by_text(title, exact=True))


def tooltip(page):
    names = page.locator("#tooltip dt").all_inner_texts()
    cells = page.locator("#tooltip dd").all_inner_texts()
    return page.inner_text("#tooltip b"), dict(zip(names, cells, strict=True))


def point_at(page, dot):
    dot.evaluate("(dot) => dot.scrollIntoView({block: 'center'})")
    box = dot.evaluate("(dot) => dot.getBoundingClientRect().toJSON()")
    page.mouse.move(round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2))


def brightness(element, style):
    colour = element.evaluate(f"(element) => getComputedStyle(element).{style}")
    return np.mean([int(part) for part in colour.removeprefix("rgb(")[:-1].split(",")]) / 255


def test_a_lasso_names_its_outliers_and_each_point_shows_its_row(visit, tmp_path):
    lines = [f"{x},{'ab'[x % 2]},{3 * x + x % 5}" for x in range(40)]
    lines[9] = "9,b,5000"
    lines[30] = "30,a,-2000"
    lines[20] = "20,a,"  # dropped
    lines.insert(15, "")
    (tmp_path / "t.csv").write_text("\n".join([f"x,{MARKUP},y", *lines]) + "\n")
    model = kaiki.fit(tmp_path / "t.csv", lasso="auto")
    model.report(tmp_path / "t.csv", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")

    warning = page.locator(".warning").first.inner_text()
    assert "line 11 (y 5000, predicted" in warning
    assert "line 33 (y -2000, predicted" in warning
    first_row = page.locator(".cards tbody tr").first.locator("th, td").all_inner_texts()
    assert first_row[:2] == ["line 11 ⚠", "5000"]

    # This row stands after the blank line and the dropped row.
    point_at(page, chart(page, "y against x").locator(".mark-symbol path").nth(14))
    page.wait_for_selector("#tooltip")
    place, cells = tooltip(page)
    predicted = model.predict({"x": [30], MARKUP: ["a"]})[0]
    assert float(cells.pop("Predicted")) == pytest.approx(predicted, rel=1e-4)
    assert (place, cells) == ("line 33", {"Actual y": "-2000", "x": "30", MARKUP: "a"})
    assert chart(page, "Residuals").locator("[data-chosen]").count() > 0
    assert page.evaluate("[window.broken, document.images.length]") == [None, 0]
    page.mouse.move(2, 2)
    page.wait_for_selector("#tooltip", state="hidden")

    # A finger presses without moving first.
    dot = chart(page, "Residuals").locator(".mark-symbol path").nth(9)
    box = dot.evaluate("(dot) => dot.getBoundingClientRect().toJSON()")
    dot.dispatch_event("pointerdown", {"clientX": box["x"] + 10, "clientY": box["y"] + 10})
    assert tooltip(page)[0] == "line 11"


def test_long_names_an_interaction_and_sixty_levels_are_whole_on_a_phone(visit, tmp_path):
    """One page has them all, because drawing a page takes most of a test's time."""
    row = np.arange(180)
    size = 40.0 + row % 47
    inputs = np.random.default_rng(0).uniform(0, 9, (len(LONG_NAMES), 180))
    price = size * (2 + row // 60 % 2) + row % 60 + [5068.23, 29, 28, 27] @ inputs
    table = {
        "size": size,
        "district": np.array(["Centre", "Harbour"])[row // 60 % 2],
        "street": [f"s{i % 60:02}" for i in row],
        **dict(zip(LONG_NAMES, inputs, strict=True)),
        "price": price + np.sin(row) / 1e6,
    }
    kaiki.fit(table, "price ~ . + size:district").report(table, tmp_path / "r.html")
    page = visit(tmp_path / "r.html", PHONE)
    page.click("summary")
    labels = chart(page, "The effect of each term").locator("svg text").all_text_contents()
    assert set(LONG_NAMES) <= set(labels)
    assert "5068.23" in page.locator("td").all_inner_texts()

    findings = page.inner_text(".findings")
    assert "Where district is Harbour, each extra unit of size goes with a rise of 3" in findings
    assert "Against the baseline, s00" in findings
    labels = chart(page, "price by street").locator("svg text")
    assert {"s00 (baseline)", "s59"} <= set(labels.all_text_contents())
    assert page.evaluate(CUT_OFF) == []

    def paper_and_ink():
        paper = brightness(page.locator("html"), "backgroundColor")
        return paper, brightness(labels.last, "fill")

    paper, ink = paper_and_ink()
    assert paper - ink > 0.5
    page.evaluate(GO_DARK)
    paper, ink = paper_and_ink()
    assert ink - paper > 0.5
