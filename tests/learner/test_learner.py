"""A learner needs no tuning, does not mind how rows are batched, and loses nothing."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import sparse

import kaiki

FORMULAS = [
    "y ~ x + z",
    "y ~ x + z + g + h",
    "y ~ poly(x, 2) + x*g + g*h",
    "y ~ 0 + g + h + z",
    "y ~ z:g + log(x) + x:z",
    "y ~ z + g:h",
]


def make_rows(count, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(3000, 400, count)
    z = random.standard_normal(count)
    g = random.integers(0, 12, count)
    h = random.integers(0, 3, count)
    return {
        "x": x,
        "z": z,
        "g": np.char.add("g", g.astype(str)),
        "h": np.char.add("h", h.astype(str)),
        "w": np.exp(z),
        "y": 500 + x / 200 - z + np.sin(g) + h + random.standard_normal(count),
    }


def part(rows, start, stop):
    return {name: column[start:stop] for name, column in rows.items()}


def one_row(rows, number):
    return {name: column[number].item() for name, column in rows.items()}


def saved_text(learner, path):
    learner.model().save(path)
    return path.read_text()


@pytest.mark.parametrize("formula", FORMULAS[:4])
def test_it_nears_the_exact_fit(formula):
    rows = make_rows(60_000)
    unseen = make_rows(5000, seed=1)
    learned, exact = (
        np.mean((model.predict(unseen) - unseen["y"]) ** 2)
        for model in (kaiki.Learner(formula).learn(rows), kaiki.fit(rows, formula))
    )
    assert learned < 1.01 * exact


def test_weights_decide_a_model_that_is_wrong():
    rows = make_rows(200_000)
    rows["y"] = rows["z"] ** 2
    coef = kaiki.Learner("y ~ z", weights="w").learn(rows).model().coef
    np.testing.assert_allclose(coef, [0, 2], atol=0.1)  # z is N(1, 1) under these weights


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge(standardize):
    rows = make_rows(100_000)
    rows["z"] *= 3
    options = {"ridge": 0.5, "standardize": standardize}
    coef = kaiki.Learner("y ~ x + z", **options).learn(rows).model().coef
    np.testing.assert_allclose(coef, kaiki.fit(rows, "y ~ x + z", **options).coef, rtol=0.02)


def test_a_rate_is_the_classroom_rule():
    rows = make_rows(50)
    theta = np.zeros(2)
    errors = []
    for number, (z, y) in enumerate(zip(rows["z"], rows["y"], strict=True)):
        errors.append(theta @ [1, z] - y)
        theta -= 0.05 / (1 + 0.1 * number) * errors[-1] * np.array([1, z])
    learner = kaiki.Learner("y ~ z", solver=kaiki.SGD(0.05, decay=0.1)).learn(rows)
    np.testing.assert_allclose(learner.model().coef, theta, rtol=1e-12)
    assert learner.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors[1:]))))


def test_the_running_error_is_of_rows_not_yet_learned():
    rows = make_rows(200)
    learner = kaiki.Learner("y ~ x + g").learn(one_row(rows, 0))
    errors = []
    for number in range(1, 200):
        errors.append(learner.predict(one_row(rows, number))[0] - rows["y"][number])
        learner.learn(one_row(rows, number))
    assert learner.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"half_life": 100, "ridge": 0.01, "weights": "w"}])
def test_batches_and_resuming_change_nothing(formula, options, tmp_path):
    rows = make_rows(400)
    whole = kaiki.Learner(formula, **options).learn(rows)
    pieces = kaiki.Learner(formula, **options)
    for number in range(90):
        pieces.learn(one_row(rows, number))
    for start in range(90, 400, 155):
        pieces.model().save(tmp_path / "m.json")
        pieces = kaiki.Learner.resume(kaiki.load(tmp_path / "m.json"))
        pieces.learn(pa.table(part(rows, start, start + 155)))
    assert saved_text(pieces, tmp_path / "a.json") == saved_text(whole, tmp_path / "b.json")


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_model_predicts_as_the_learner_does(formula):
    rows = make_rows(300)
    learner = kaiki.Learner(formula).learn(rows)
    model = learner.model()
    before = learner.predict(rows)
    learner.learn(make_rows(50, seed=1))
    np.testing.assert_allclose(model.predict(rows), before, rtol=1e-11)
    assert model.terms == kaiki.fit(rows, formula).terms


def test_the_coefficients_are_those_of_the_written_terms():
    rows = make_rows(300)
    learner = kaiki.Learner("y ~ poly(x, 2) + x*h").learn(rows)
    model = learner.model()
    x = rows["x"]
    columns = {"Intercept": 1, "x": x, "x^2": x**2}
    for level in ("h1", "h2"):
        columns[f"h[{level}]"] = rows["h"] == level
        columns[f"x:h[{level}]"] = x * (rows["h"] == level)
    by_hand = sum(coef * columns[term] for term, coef in zip(model.terms, model.coef, strict=True))
    np.testing.assert_allclose(by_hand, learner.predict(rows), rtol=1e-11)


def test_a_new_level_has_no_effect_until_it_is_learned():
    learner = kaiki.Learner("y ~ z + g").learn(make_rows(5000))
    first, second, missing = learner.predict({"z": [0, 0, 0], "g": ["new", "newer", None]})
    assert first == second == pytest.approx(516, abs=1)
    assert np.isnan(missing)
    learner.learn({"z": [0] * 30, "g": ["new"] * 30, "y": [530] * 30})
    assert learner.predict({"z": 0, "g": "new"}) == pytest.approx(530, abs=3)


def test_a_half_life_follows_drift():
    random = np.random.default_rng(0)
    x = random.normal(10, 2, 60_000)
    y = np.where(np.arange(60_000) < 50_000, 2, -2) * x + random.standard_normal(60_000)
    fading, lasting = (kaiki.Learner(half_life=h).learn(x, y).model() for h in (1000, None))
    assert fading.coef[1] == pytest.approx(-2, abs=0.05)
    assert lasting.coef[1] > -1


def test_a_column_that_suddenly_grows():
    random = np.random.default_rng(0)
    X = random.standard_normal((40_000, 2))
    X[:5000, 0] *= 1e-7
    coef = kaiki.Learner().learn(X, X.sum(axis=1) + random.standard_normal(40_000)).model().coef
    np.testing.assert_allclose(coef, [0, 1, 1], atol=0.05)


def test_arrays_in_any_form():
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 3)).astype(np.float32).astype(np.float64)
    y = X @ [1, 2, 3]
    want = kaiki.Learner().learn(X, y).model().coef
    learner = kaiki.Learner().learn(X[:5].tolist(), y[:5].tolist())
    learner.learn(X[5:6], y[5:6]).learn(X[6:100].astype(np.float32), y[6:100])
    learner = pickle.loads(pickle.dumps(learner)).learn(X[100:101], y[100:101])
    learner = copy.deepcopy(learner).learn(X[101:200].copy("F"), y[101:200]).learn(X[200:], y[200:])
    np.testing.assert_allclose(learner.model().coef, want, rtol=1e-12)
    assert not learner.model().outside_range(X).any()


def test_a_sparse_matrix(tmp_path):
    random = np.random.default_rng(0)
    sizes = sparse.diags_array(np.geomspace(1e-3, 1e3, 5000))
    plain = sparse.random_array((200_000, 5000), density=0.001, rng=random, format="csr")
    y = plain @ random.standard_normal(5000) + 0.1 * random.standard_normal(200_000)
    X = plain @ sizes
    kaiki.Learner().learn(X[:100_000], y[:100_000]).model().save(tmp_path / "m.json")
    learner = kaiki.Learner.resume(kaiki.load(tmp_path / "m.json"))
    learner.learn(X[100_000:190_000], y[100_000:190_000])
    predictions = learner.predict(X[190_000:])
    assert np.mean((predictions - y[190_000:]) ** 2) < 0.02
    np.testing.assert_allclose(learner.model().predict(X[190_000:]), predictions, atol=1e-12)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x", np.inf, "row 150.*infinite"),
        ("w", -1, "row 150.*negative"),
        ("y", 1e200, "row 150.*so large"),
        ("x", 1e200, "row 150.*so large"),
    ],
)
@pytest.mark.parametrize("earlier", [30, 3000])
def test_a_bad_batch_changes_nothing(column, value, message, earlier, tmp_path):
    rows = make_rows(earlier)
    rows["g"] = np.arange(earlier).astype(str)
    learner = kaiki.Learner("y ~ x + C(g)", weights="w").learn(rows)
    untouched = copy.deepcopy(learner)
    bad = make_rows(200, seed=1)
    bad["z"][0] = bad["x"][1] = np.nan
    bad[column][149] = value
    with pytest.raises(kaiki.DataError, match=message):
        learner.learn(pa.table(bad).to_reader(60))
    good = make_rows(20, seed=2)
    after, want = (saved_text(x.learn(good), tmp_path / "m.json") for x in (learner, untouched))
    assert after == want


def test_gaps_in_an_array_are_left_out():
    X = np.random.default_rng(0).standard_normal((50, 2))
    y = X.sum(axis=1)
    want = kaiki.Learner().learn(np.delete(X, 30, 0), np.delete(y, 30)).model()
    X[30, 1] = np.nan
    model = kaiki.Learner().learn(X[:10], y[:10]).learn(X[10:], y[10:]).model()
    np.testing.assert_allclose(model.coef, want.coef, rtol=1e-12)
    assert "Dropped 1 of 50 rows" in model.notes[0]


def test_a_rate_that_diverges_is_named_and_undone():
    learner = kaiki.Learner("y ~ x", solver=kaiki.SGD(0.1))
    with pytest.raises(kaiki.DivergenceError, match=r"diverged.*rate 0\.1"):
        learner.learn(make_rows(5))
    assert learner.n == 0


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "exact"},
        {"solver": kaiki.SGD(0.1, epochs=3)},
        {"solver": kaiki.SGD(0.1), "half_life": 10},
        {"half_life": 0},
        {"half_life": "week"},
        {"ridge": "auto"},
        {"weights": [1, 2]},
    ],
)
def test_bad_settings(options):
    with pytest.raises(kaiki.UsageError):
        kaiki.Learner("y ~ x", **options)


def test_a_learner_with_no_rows_and_a_model_with_no_learner(points):
    learner = kaiki.Learner("y ~ x").learn({"x": [], "y": []}).learn({"x": [1.0], "y": [np.nan]})
    with pytest.raises(kaiki.UsageError, match="not learned any row"):
        learner.model()
    with pytest.raises(kaiki.UsageError, match="use update"):
        kaiki.Learner.resume(kaiki.fit(points))


def test_a_learner_saved_in_format_4_goes_on():
    model = kaiki.load(Path(__file__).parents[1] / "model/saved/v4-learner.model.json")
    row = {"x": [50.0], "g": ["b"], "h": ["v"]}
    learner = kaiki.Learner.resume(model)
    before = learner.predict(row)
    np.testing.assert_allclose(before, model.predict(row), rtol=1e-12)
    assert before < learner.learn(row | {"y": before + 5}).predict(row) < before + 5


@pytest.mark.parametrize("prefix", ["u", ""])
def test_very_many_levels_in_many_batches(prefix, tmp_path):
    rows = make_rows(30_000)
    codes = np.random.default_rng(0).integers(0, 9000, 30_000)
    rows["g"] = [None if code == 7 else f"{prefix}{code}" + " " * (code % 2) for code in codes]
    rows["x"][20_000::3] = np.nan
    whole = kaiki.Learner("y ~ x + C(g)").learn(rows)
    streamed = kaiki.Learner("y ~ x + C(g)").learn(pa.table(rows).to_reader(5000))
    assert streamed.model().terms == whole.model().terms
    np.testing.assert_array_equal(streamed.model().coef, whole.model().coef)


def test_very_many_levels_in_several_files(tmp_path):
    rows = make_rows(30_000)
    rows["g"] = [f"u{code}" for code in np.random.default_rng(0).integers(0, 9000, 30_000)]
    paths = [tmp_path / f"{number}.csv" for number in range(3)]
    for number, path in enumerate(paths):
        pyarrow.csv.write_csv(pa.table(rows).slice(10_000 * number, 10_000), path)
    whole = kaiki.Learner("y ~ x + g").learn(rows).model()
    from_files = kaiki.Learner("y ~ x + g").learn(paths).model()
    assert from_files.terms == whole.terms
    np.testing.assert_array_equal(from_files.coef, whole.coef)


def test_a_named_baseline_that_has_not_come_yet_is_reported():
    learner = kaiki.Learner("y ~ C(g, ref='c')").learn({"g": ["a", "b"], "y": [1.0, 2.0]})
    note = 'No row so far has "c" in column "g". Until one does, the baseline is "a".'
    assert note in learner.model().notes

    later = kaiki.Learner.resume(learner.model()).learn({"g": "c", "y": 3.0}).model()
    assert note not in later.notes
    assert later.terms == ("Intercept", "C(g)[a]", "C(g)[b]")


def test_rows_before_the_first_usable_one_are_counted():
    xs = [0.0, None, 1.0, 2.0, 3.0, 0.0, 4.0]
    ys = [1.0, 1.0, 1.0, None, 1.0, 1.0, 2.0]
    one_by_one = kaiki.Learner("y ~ x", where="x > 1")
    for x, y in zip(xs, ys, strict=True):
        one_by_one.learn({"x": x, "y": y})
    at_once = kaiki.Learner("y ~ x", where="x > 1").learn({"x": xs, "y": ys})
    assert one_by_one.model().notes == at_once.model().notes
    assert "of 7 rows" in at_once.model().notes[0]


def test_given_weights_are_not_taken_from_a_term_of_that_name():
    x, y, weights = np.random.default_rng(0).uniform(1, 5, (3, 50))
    got, want = (
        kaiki.Learner(f"y ~ {name}").learn({name: x}, y, weights=weights).model().coef
        for name in ("weights", "x")
    )
    np.testing.assert_array_equal(got, want)
