"""The report's words give each driver's true effect, whichever terms hold it."""

import html
import json
import re

import numpy as np
import pytest
from scipy import stats

import kaiki

_random = np.random.default_rng(5)
ROWS = 300
X = _random.uniform(1, 10, ROWS)
Z = _random.uniform(20, 80, ROWS)
NOISE = _random.normal(size=ROWS)
G = np.array(["north", "south", "west"])[np.arange(ROWS) % 3]


@pytest.fixture
def answer(tmp_path):
    """Returns the lines of text above a report's first section."""

    def lines(table, *formula, **options):
        kaiki.fit(table, *formula, **options).report(table, tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        top = page[page.index("<h1>") : page.index("<section>")]
        return html.unescape(re.sub("<[^>]+>", "\n", top)).split("\n")

    return lines


def line_with(lines, words):
    (found,) = (line for line in lines if words in line)
    return found


def numbers_after(lines, words):
    rest = line_with(lines, words).partition(words)[2].replace("95%", "")
    return [float(text.replace(",", "")) for text in re.findall(r"-?\d[\d,]*(?:\.\d+)?", rest)]


def about(*values):
    return pytest.approx(list(values), rel=6e-3)  # three digits


def by_hand(columns, y, contrast):
    """A contrast of the least-squares coefficients, and the ends of its 95% interval."""
    matrix = np.column_stack([np.ones(len(y)), *columns])
    coef, (rss,), _, _ = np.linalg.lstsq(matrix, y)
    df = len(y) - len(coef)
    error = np.sqrt(rss / df * (contrast @ np.linalg.solve(matrix.T @ matrix, contrast)))
    return contrast @ coef + np.array([0, -1, 1]) * stats.t.ppf(0.975, df) * error


def test_an_interaction_gives_a_slope_for_each_level_and_names_the_baseline(answer):
    south = G == "south"
    west = G == "west"
    y = 2 * X + 3 * X * south + 10 * west - 0.5 * Z + NOISE
    said = answer({"x": X, "g": G, "z": Z, "y": y}, "y ~ x*g + z")
    columns = [X, south, west, X * south, X * west, Z]
    for level, contrast in {"north": [0, 1, 0, 0, 0, 0, 0], "south": [0, 1, 0, 0, 1, 0, 0]}.items():
        found = numbers_after(said, f"Where g is {level}, each extra unit of x goes with a rise of")
        assert found == about(*by_hand(columns, y, np.array(contrast)))
    median = np.sort(X)[(ROWS - 1) // 2]
    assert numbers_after(said, "By g, where x is")[0] == pytest.approx(median, abs=0.006)
    assert "Against the baseline, north:" in line_with(said, "By g")
    difference = by_hand(columns, y, np.array([0, 0, 1, 0, median, 0, 0]))
    assert numbers_after(said, "south is ") == about(*difference)


def test_two_numbers_that_interact_each_get_a_low_and_a_high_slope(answer):
    said = answer({"x": X, "z": Z, "y": X * Z}, "y ~ x*z")
    slopes = [numbers_after([line], "Where")[:2] for line in said if line.startswith("Where")]
    assert len(slopes) == 4
    for held, slope in slopes:
        assert slope == pytest.approx(held, rel=6e-3)


def test_sixty_levels_give_the_baseline_and_the_extremes(answer):
    level = np.arange(ROWS) % 60
    y = 100 * (level == 17) - 50 * (level == 42) + X + NOISE / 100
    said = answer({"x": X, "town": [f"t{i:02}" for i in level], "y": y}, "y ~ x + town")
    assert line_with(said, "By town") == (
        "By town (60 levels), y is highest for t17 and lowest for t42, a gap of 150. "
        "Against the baseline, t00:"
    )
    assert line_with(said, "t42 is").startswith("t42 is 50.0 lower")


def test_levels_without_an_intercept_have_no_baseline(answer):
    said = answer({"g": G, "y": 3.0 * (G == "west") + NOISE}, "y ~ 0 + g")
    assert line_with(said, "By g").endswith("Against north:")


@pytest.mark.parametrize("log", ["log", "log10", "log2"])
def test_a_log_target_gives_percentages_and_elasticities(log, answer):
    y = 50 * X**0.8 * np.exp(-0.02 * Z + 0.3 * (G == "west") + NOISE / 10)
    said = answer({"x": X, "z": Z, "g": G, "y": y}, f"{log}(y) ~ log(x) + z + g")
    columns = [np.log(X), Z, G == "south", G == "west"]
    _, elasticity, slope, _, west = (by_hand(columns, np.log(y), row) for row in np.eye(5))
    assert "How y varies with x, z and g" in said
    assert numbers_after(said, "Each 10% rise in x")[:3] == about(*100 * (1.1**elasticity - 1))
    assert numbers_after(said, "The elasticity is")[:1] == about(elasticity[0])
    falls = -100 * np.expm1(slope[[0, 2, 1]])
    assert numbers_after(said, "Each extra unit of z goes with a fall of") == about(*falls)
    assert numbers_after(said, "west is") == about(*100 * np.expm1(west))
    assert "% higher" in line_with(said, "west is")


def test_a_log_term_gives_the_change_for_ten_percent_more(answer):
    said = answer({"x": X, "y": 100 * np.log(X)}, "y ~ log(x)")
    assert "a rise of 9.53 in y" in line_with(said, "Each 10% rise in x")


@pytest.mark.parametrize("options", [{}, {"ridge": 1e-6}, {"robust": True}])
def test_only_a_column_that_bends_follows_a_curve(options, answer):
    flag = np.arange(ROWS) % 2
    table = {"x": X, "z": Z, "flag": flag, "y": (X - 4) ** 2 + 0.1 * Z + 2 * flag + NOISE}
    said = answer(table, "y", degree=2, **options)
    assert line_with(said, "follows a curve").startswith("Along x")
    assert numbers_after(said, "falls to")[1] == pytest.approx(4, abs=0.1)
    assert numbers_after(said, "each extra unit of z")[0] == pytest.approx(0.1, abs=0.01)
    assert numbers_after(said, "flag from 0 to 1")[0] == pytest.approx(2, abs=0.3)


def test_a_rescaled_column_is_a_straight_line(answer):
    said = answer({"x": X, "y": 3 * X}, "y ~ I(x/1000)")
    assert "Each extra unit of x goes with a rise of 3 in y" in line_with(said, "Each extra")


def test_a_hinge_and_a_step_are_told_piece_by_piece(answer):
    y = 2 * X + 3 * np.maximum(X - 4, 0) - 7 * (Z > 50) + NOISE / 1e6
    said = answer({"x": X, "z": Z, "y": y}, "y ~ x + max(x - 4, 0) + I(z > 50)")
    assert numbers_after(said, "each unit more goes with a rise of")[0] == 2
    assert numbers_after(said, "from 4, each unit more goes with a rise of")[0] == 5
    assert " 50, a step with a fall of 7" in line_with(said, "Along z")


def test_a_step_at_the_end_of_a_count_has_its_interval(answer):
    children = np.arange(ROWS) % 4
    y = 5 * (children > 0) + NOISE
    said = answer({"children": children, "y": y}, "y ~ I(children > 0)")
    expected = by_hand([children > 0], y, np.array([0, 1]))
    assert numbers_after(said, "just past 0, a step with a rise of") == about(*expected)


def test_intervals_use_the_models_own_errors(answer):
    table = {"x": X, "firm": np.arange(ROWS) // 20, "y": X + np.sin(np.arange(ROWS) // 20) + NOISE}
    for formula in ("y ~ x", "y ~ x | firm"):
        model = kaiki.fit(table, formula, cluster="firm")
        said = answer(table, formula, cluster="firm")
        expected = about(model.coef[-1], model.ci_low[-1], model.ci_high[-1])
        assert numbers_after(said, "Each extra unit of x") == expected
        assert line_with(said, 'The standard errors are clustered by "firm" (15 clusters)')
    assert line_with(said, "compare rows within the same firm")


def test_a_column_beside_a_sum_of_columns_keeps_its_effect(answer):
    table = {"a": X, "b": Z, "total": X + Z, "c": NOISE, "y": X + 4 * NOISE}
    assert "a rise of 4 in y" in line_with(answer(table, "y"), "Each extra unit of c")


@pytest.mark.parametrize(
    "options",
    [{"lasso": "auto"}, {"ridge": 0.1}, {"solver": kaiki.GradientDescent(1e-4, steps=50)}],
)
def test_gross_outliers_are_named_away_from_the_optimum(options, answer):
    y = 3 * X + NOISE
    assert not any("Take care" in line for line in answer({"x": X, "y": y}, **options))
    y[[7, 200]] = [9_999, -900]  # the first would hide the second
    predicted = kaiki.fit({"x": X, "y": y}, **options).predict({"x": X[[7, 200]]})
    said = answer({"x": X, "y": y}, **options)
    found = numbers_after(said, "2 rows far from the rest:")
    assert found == about(8, 9_999, predicted[0], 201, -900, predicted[1])


def test_a_wild_input_is_named_in_a_penalised_fit(answer):
    x = np.where(np.arange(ROWS) == 30, 1e5, X)
    said = answer({"x": x, "y": 3 * X + NOISE}, ridge=0.1)
    assert line_with(said, "1 row far from the rest: row 31 ")


def test_influential_rows_carry_their_cells():
    table = {"x": X, "g": G, "y": X + NOISE + 50 * (np.arange(ROWS) == 4)}
    model = kaiki.fit(table, "y", weights=Z)
    found = model.diagnose(table, weights=Z)
    row = found.influential[0]
    assert (row.actual, row.inputs) == (table["y"][4], {"x": X[4], "g": "south"})
    assert row.predicted == pytest.approx(model.predict(table)[4])
    assert "row 5" in found._repr_html_()


@pytest.mark.parametrize(("rows", "where"), [(3_000, "x >= 1000"), (600_000, None)])
def test_each_sampled_point_names_its_own_row(rows, where, tmp_path):
    table = {"x": np.arange(rows), "y": np.arange(rows) % 7}
    kaiki.fit(table, where=where).report(table, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    tooltips = json.loads(re.search('id="data">(.*?)</script>', page)[1])["tooltips"]
    numbers = [int(place.split()[1]) for place in tooltips["places"]]
    assert len(numbers) > 1_800
    assert numbers == [int(x) + 1 for x in tooltips["columns"][2]["cells"]]


def test_an_indicator_that_the_sample_misses_keeps_its_effect(answer):
    row = np.arange(100_000)
    table = {"x": row % 10, "rare": row == 7, "y": row % 10 + 50.0 * (row == 7)}
    assert "a rise of 50" in line_with(answer(table), "rare from 0 to 1")
