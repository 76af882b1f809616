import json

import numpy as np
import pytest
from scipy import stats

import kaiki


def test_means_and_pairs_agree_with_emmeans(trial):
    """emmeans(m, "a", vcov. = vcovHC(m, "HC1")) and its pairs in R, on these synthetic rows."""
    means = kaiki.fit(trial, "y ~ x*a + x^2 + b", errors="hc1").means("a")
    assert means.table().column_names == ["level", "mean", "stderr", "ci_low", "ci_high"]
    assert means.mean == pytest.approx([5.8975807606, 7.2764290342, 5.965431684], rel=1e-9)
    assert means.ci_low == pytest.approx([5.2511149669, 6.5306620431, 5.3666762218], rel=1e-9)
    pairs = means.pairs
    assert pairs.table().column_names == ["first", "second", "difference", "stderr", "p"]
    assert (pairs.first, pairs.second) == (("p", "p", "q"), ("q", "r", "r"))
    assert pairs.difference == pytest.approx(
        [-1.3788482736, -0.067850923403, 1.3109973502], rel=1e-9
    )
    assert pairs.stderr == pytest.approx([0.41410703482, 0.35181791054, 0.40138451527], rel=1e-9)
    assert pairs.p == pytest.approx([0.0033597331761, 0.97970788296, 0.0041117461303], abs=1e-8)


def test_means_at_a_point_are_predictions(trial):
    model = kaiki.fit(trial, "y ~ log(x)*a + max(z - 2, 0) + a*b + c", weights="w")
    means = model.means("a", "b", at={"x": 3, "z": 2.5, "c": "n"}, level=0.9)
    cells = [label.split(", ") for label in means.level]
    rows = [{"a": a, "b": b, "x": 3, "z": 2.5, "c": "n"} for a, b in cells]
    assert len(rows) == 9
    assert means.mean == pytest.approx(model.predict(rows))
    assert means.ci_high == pytest.approx(model.predict_interval(rows, "confidence", 0.9)[1])


def test_a_spline_is_taken_at_its_columns_mean(trial):
    model = kaiki.fit(trial, "y ~ spline(x, 4) + a")
    expected = model.predict({"a": ["p", "q", "r"], "x": [trial["x"].mean()] * 3})
    assert model.means("a").mean == pytest.approx(expected)


def test_a_level_of_one_row_has_no_robust_error(trial):
    table = trial | {"a": np.where(np.arange(120) == 0, "lone", trial["a"])}
    means = kaiki.fit(table, "y ~ a + x", errors="hc3").means("a")
    assert np.isnan(means.stderr).tolist() == [True, False, False, False]
    assert np.isnan(means.pairs.p).tolist() == [first == "lone" for first in means.pairs.first]
    assert "only one row" in str(means.pairs)


def test_a_date_is_held_at_a_date(trial):
    model = kaiki.fit(trial | {"day": np.datetime64("2024-01-01") + np.arange(120)}, "y ~ a*day")
    expected = model.predict({"a": ["p", "q", "r"], "day": ["2024-03-01"] * 3})
    assert model.means("a", at={"day": "2024-03-01"}).mean == pytest.approx(expected)


def test_weighted_means_of_a_logarithm_agree_with_emmeans(trial):
    """emmeans(lm(y ~ a*log(x) + z, weights = w), "a") in R, on these synthetic rows."""
    means = kaiki.fit(trial, "y ~ a*log(x) + z", weights="w").means("a")
    assert means.mean == pytest.approx([6.0657325638, 7.7586369946, 6.2612579437], rel=1e-9)
    assert means.stderr == pytest.approx([0.2521869041, 0.40604806087, 0.25972917499], rel=1e-9)


def assert_held_at_plain_means(model, rows):
    point = {name: [rows[name].mean()] * 3 for name in "xz"}
    assert model.means("a").mean == pytest.approx(model.predict(point | {"a": ["p", "q", "r"]}))


def select(table, rows):
    return {name: column[rows] for name, column in table.items()}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + x + z", {"weights": "w"}),
        ("y ~ a + log(x) + I(x/z)", {}),
        ("y ~ a + sqrt(x) + z^2", {"weights": "1/x", "cv": 3}),
    ],
)
@pytest.mark.parametrize("copies", [1, 600])
def test_numbers_are_held_at_their_plain_means(trial, formula, options, copies):
    rows = {name: np.tile(trial[name], copies) for name in "axzwy"}
    assert_held_at_plain_means(kaiki.fit(rows, formula, **options), rows)


def test_plain_means_are_saved_and_checked(trial, tmp_path):
    path = tmp_path / "m.json"
    kaiki.fit(trial, "y ~ a + log(x) + z", weights="w").save(path)
    assert_held_at_plain_means(kaiki.load(path), trial)
    saved = json.loads(path.read_text("utf-8"))
    saved["summary"]["totals"] = ""
    path.write_text(json.dumps(saved), "utf-8")
    with pytest.raises(kaiki.KaikiError, match="damaged"):
        kaiki.load(path)


def test_plain_means_follow_the_rows_into_any_model(trial):
    formula = "y ~ a + log(x) + z"
    first = kaiki.fit(select(trial, slice(50)), formula, weights="w")
    rest = select(trial, slice(50, None))
    assert_held_at_plain_means(first.update(rest), trial)
    reordered = kaiki.fit(rest, "y ~ z + log(x) + a", weights="w")
    assert_held_at_plain_means(kaiki.merge([first, reordered]), trial)
    groups = kaiki.fit_groups(trial, formula, by="c", weights="w")
    assert_held_at_plain_means(groups["n"], select(trial, trial["c"] == "n"))


@pytest.mark.parametrize(("other", "lacking"), [("e", "q"), ("h", "p")])
def test_a_mean_that_needs_an_empty_cell_is_named(trial, other, lacking):
    means = kaiki.fit(trial, f"y ~ a*{other}").means("a")
    for level, mean in zip(means.level, means.mean, strict=True):
        cells = [trial["y"][(trial["a"] == level) & (trial[other] == b)] for b in "stu"]
        expected = np.nan if level == lacking else np.mean([cell.mean() for cell in cells])
        assert mean == pytest.approx(expected, nan_ok=True)
    assert f'No mean can be estimated for "{lacking}"' in str(means)
    assert np.isnan(means.pairs.p).sum() == 2


def test_a_difference_can_be_known_without_its_means(trial):
    model = kaiki.fit(trial, "y ~ c + a*h")
    means = model.means("c")
    assert np.isnan(means.mean).all()
    assert [*means.pairs.difference, *means.pairs.p] == pytest.approx([-model.coef[1], model.p[1]])


def test_pairs_keep_their_digits_far_from_zero(trial):
    far = {name: np.round(trial[name] * 64) / 64 + 2**40 for name in "xy"}
    model = kaiki.fit(trial | far, "y ~ a + x")
    pairs = model.means("a", at={"x": 0}).pairs
    assert pairs.stderr[:2] == pytest.approx(model.stderr[1:3], rel=1e-12)
    assert model.means("a").pairs.difference[:2] == pytest.approx(-model.coef[1:3], rel=1e-12)


@pytest.mark.parametrize("rows", [3, 6, 40])
def test_two_means_have_the_p_of_t_however_small(rows):
    y = np.arange(rows) % 2 * 300 + np.sin(np.arange(rows))
    model = kaiki.fit({"g": np.resize(["a", "b"], rows), "y": y}, "y ~ g")
    assert model.means("g").pairs.p[0] == pytest.approx(model.p[1], rel=1e-7, abs=0)


def test_many_levels_agree_with_scipy():
    i = np.arange(300)
    model = kaiki.fit({"g": i % 100, "y": i % 100 / 20 + np.sin(i * i)}, "y ~ C(g)")
    pairs = model.means("g").pairs
    chosen = [30, 50, 70]
    q = np.sqrt(2) * np.abs(pairs.difference / pairs.stderr)[chosen]
    assert pairs.p[chosen] == pytest.approx(stats.studentized_range.sf(q, 100, 200), rel=1e-6)
    assert "4,850 more rows" in str(pairs)


@pytest.mark.parametrize(("name", "formula"), [("w", "C(w) + w:x"), ("b", 'b + x:I(b == "s")')])
def test_a_category_that_is_also_a_number_is_refused(trial, name, formula):
    with pytest.raises(kaiki.UsageError, match="as a number"):
        kaiki.fit(trial, f"y ~ {formula}").means(name)


def test_too_many_pairs_are_refused():
    i = np.arange(200)
    model = kaiki.fit({"g": i % 40, "h": i % 31, "y": np.sin(i)}, "y ~ C(g) + C(h)")
    with pytest.raises(kaiki.LimitError, match="1,240 means"):
        _ = model.means("g", "h").pairs


@pytest.mark.parametrize(
    ("names", "at", "message"),
    [
        (["x"], None, r"C\(x\)"),
        (["k"], None, 'Its categories are "a" and "b"'),
        ([], None, "Name the category"),
        (["a"], {"a": "p"}, 'cannot hold "a"'),
        (["a"], {"b": "w"}, 'no level "w"'),
        (["a"], {"x": [1, 2]}, "one number"),
        (["a"], {"z": -1}, "no finite value"),
        (["a"], "x=1", "dict"),
    ],
)
def test_bad_requests_are_named(trial, names, at, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(trial, "y ~ a + b + x + log(z)").means(*names, at=at)
