from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import kaiki


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(1990, 2020, rows))
    z = random.standard_normal(rows)
    g = np.resize(["u", "v", "w"], rows)
    y = ((x - 2000) / 10) ** 2 + z + (g == "v") + random.standard_normal(rows)
    return {"x": x, "z": z, "g": g, "w": random.uniform(0.5, 2, rows), "y": y}


def refit_errors(data, formula, folds, **options):
    errors = np.empty(len(folds))
    for fold in np.unique(folds):
        out = folds == fold
        model = kaiki.fit(
            {name: column[~out] for name, column in data.items()}, formula, weights="w", **options
        )
        errors[out] = (
            model.predict({name: column[out] for name, column in data.items()}) - data["y"][out]
        )
    return errors


@pytest.mark.parametrize("rows", [24, 203, 60_000])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ poly(x, 4) + z*g"])
@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"lasso": 0.02, "ridge": 0.01}])
def test_held_out_errors_equal_explicit_refits(rows, formula, options):
    data = table(rows)
    model = kaiki.fit(data, formula, weights="w", cv=5, seed=3, **options)
    found = model.validation
    folds = model.validation.fold_of_rows(rows)
    w = data["w"]
    squares = refit_errors(data, formula, folds, **options) ** 2
    assert (found.leave_one_out, found.folds) == ((True, 24) if rows == 24 else (False, 5))
    np.testing.assert_allclose(
        found.fold_mse, np.bincount(folds, w * squares) / np.bincount(folds, w), rtol=1e-8
    )
    assert found.held_out_mse == pytest.approx(np.average(squares, weights=w), rel=1e-9)
    assert found.training_mse == pytest.approx(
        np.average((model.predict(data) - data["y"]) ** 2, weights=w), rel=1e-9
    )
    np.testing.assert_allclose(
        model.coef, kaiki.fit(data, formula, weights="w", **options).coef, rtol=1e-8
    )


def test_the_spread_is_the_folds_standard_error():
    found = kaiki.fit(table(200), "y ~ x", cv=10).validation
    assert found.standard_error == pytest.approx(np.std(found.fold_mse, ddof=1) / 10**0.5)


def exact_fold_errors(columns, y, weights, folds, ridge=0):
    """Each fold's mean squared error after a refit on the others, all in fractions."""
    exact = np.frompyfunc(Fraction, 1, 1)
    X = np.column_stack([exact(np.ones(len(y))), *columns])
    y = exact(y)
    weights = exact(weights)
    errors = []
    for fold in np.unique(folds):
        out = folds == fold
        weighted = X[~out].T * weights[~out]
        system = weighted @ np.column_stack([X[~out], y[~out]])
        for k in range(1, len(system)):
            system[k, k] += Fraction(ridge) * (system[k, k] - system[0, k] ** 2 / system[0, 0])
        for k in range(len(system)):
            row = system[k] / system[k, k]
            system -= np.outer(system[:, k], row)
            system[k] = row
        residuals = y[out] - X[out] @ system[:, -1]
        errors.append(float(weights[out] @ residuals**2 / weights[out].sum()))
    return errors


def with_wild_cell(rows, column, value):
    random = np.random.default_rng(rows)
    a, b, noise = random.standard_normal((3, rows))
    data = {"a": a, "b": b, "w": random.uniform(0.5, 2, rows), "y": 2 * a + b + noise}
    data[column][rows // 3] = value
    return data


@pytest.mark.parametrize("rows", [12, 120, 1500])
@pytest.mark.parametrize("ridge", [0, 0.25])
@pytest.mark.parametrize(
    ("column", "value"),
    [("a", 1e4), ("a", -1e9), ("a", 1e17), ("b", 1e30), ("a", 1e100), ("y", 1e140), ("w", 1e12)],
)
def test_fold_errors_with_a_wild_cell_equal_exact_refits(rows, ridge, column, value):
    data = with_wild_cell(rows, column, value)
    found = kaiki.fit(data, "y ~ a + b", weights="w", ridge=ridge, cv=4).validation
    columns = [[*map(Fraction, data[name])] for name in "ab"]
    want = exact_fold_errors(columns, data["y"], data["w"], found.fold_of_rows(rows), ridge)
    np.testing.assert_allclose(found.fold_mse, want, rtol=1e-8)
    assert np.isfinite(found.standard_error)


@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("value", [30, 1e3, 1e5])
def test_a_cubic_with_a_far_value_equals_exact_refits(rows, value):
    data = with_wild_cell(rows, "a", value)
    found = kaiki.fit(data, "y ~ a", weights="w", degree=3, cv=4).validation
    columns = [[Fraction(x) ** power for x in data["a"]] for power in (1, 2, 3)]
    want = exact_fold_errors(columns, data["y"], data["w"], found.fold_of_rows(rows))
    np.testing.assert_allclose(found.fold_mse, want, rtol=1e-8)


@pytest.mark.parametrize("rows", [20, 300, 70_000])
@pytest.mark.parametrize("options", [{}, {"lasso": 0.05}, {"lasso": 0.05, "ridge": 0.1}])
def test_a_wild_cell_beside_levels_and_in_batches_equals_refits(rows, options):
    data = with_wild_cell(rows, "a", 1e30) | {"g": np.resize(["u", "v", "w"], rows)}
    batches = pa.table(data).to_reader(30_000)
    found = kaiki.fit(batches, "y ~ a + b + g", weights="w", cv=5, **options).validation
    folds = found.fold_of_rows(rows)
    squares = data["w"] * refit_errors(data, "y ~ a + b + g", folds, **options) ** 2
    want = np.bincount(folds, squares) / np.bincount(folds, data["w"])
    np.testing.assert_allclose(found.fold_mse, want, rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"lasso": 0.1}, {"degree": "auto"}])
def test_an_error_too_large_for_a_float_is_infinite(options):
    model = kaiki.fit(with_wild_cell(100, "a", 1e200), "y ~ a + b", cv=5, **options)
    assert model.validation.held_out_mse == np.inf
    assert model.degree == 1
    assert "too large to compute" in " ".join(str(model).split())


@pytest.mark.parametrize("rows", [24, 120])
def test_the_weighted_standard_error_matches_the_spread_over_repeats(rows):
    x = np.geomspace(1, 1000, rows)
    found = []
    for seed in range(60):
        y = x * np.random.default_rng(seed).normal(1, 0.05, rows)
        found.append(kaiki.fit(x, y, weights=x**-2, cv=10).validation)
    spread = np.std([each.held_out_mse for each in found], ddof=1)
    assert np.mean([each.standard_error for each in found]) == pytest.approx(spread, rel=0.3)


def drawn_curve(shape, bend, seed):
    """Return x, y and weights, for a line if `bend` is 0 and for a parabola if it is 1."""
    random = np.random.default_rng(seed)
    rows = {"few rows": 14, "weights": 30}.get(shape, 200)
    noise = 0.5 * random.standard_normal(rows)
    x = random.lognormal(size=rows) if shape == "skewed" else random.uniform(-3, 3, rows)
    if shape == "weights":
        x = np.geomspace(0.01, 10, rows)
        return x, x + bend * x**2 / 20 + x * noise / 20, x**-2
    if shape == "outlier":
        noise[17] = 80
    return x, x + bend * x**2 + noise, None


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["weights", "outlier", "skewed", "few rows"])
@pytest.mark.parametrize("bend", [0, 1])
def test_auto_tells_a_parabola_from_a_line(shape, bend):
    degrees = []
    for seed in range(20):
        x, y, weights = drawn_curve(shape, bend, seed)
        degrees.append(kaiki.fit(x, y, weights=weights, degree="auto").degree)
    assert min(degrees) == 1 + bend
    assert degrees.count(1 + bend) >= 18


@pytest.mark.parametrize("folds", [2, 3])
def test_few_folds_tell_a_noisy_parabola_from_a_line(folds):
    lines_kept = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.uniform(-3, 3, 150)
        y = x + 2 * random.standard_normal(150)
        assert kaiki.fit(x, y + x**2, degree="auto", cv=folds).degree >= 2
        lines_kept += kaiki.fit(x, y, degree="auto", cv=folds).degree == 1
    assert lines_kept >= 17


def test_leave_one_out_matches_r(reference):
    expected, folder = reference("tables/expected.json")
    for want in [model for model in expected["models"] if model.get("diagnostics")]:
        found = kaiki.fit(folder / want["file"], want["formula"], cv=want["n"]).validation
        assert found.held_out_mse == pytest.approx(want["diagnostics"]["loocv_mse"], rel=1e-11)


def test_folds_depend_on_the_seed_alone(monkeypatch):
    data = pa.table(table(150_000))
    errors = lambda data, seed=0: kaiki.fit(data, "y ~ x + z", cv=7, seed=seed).validation.fold_mse  # noqa: E731
    first = errors(data)
    monkeypatch.setenv("KAIKI_THREADS", "3")
    np.testing.assert_allclose(
        errors(pa.Table.from_batches(data.to_batches(64_001))), first, rtol=1e-11
    )
    assert not np.allclose(errors(data, 1), first, rtol=1e-4)


@pytest.mark.parametrize("period", [2, 5, 10, 20])
def test_no_fold_lines_up_with_a_period(period):
    folds = kaiki.fit(table(100), "y ~ x", cv=10).validation.fold_of_rows(20_000)
    counts = np.bincount(folds * period + np.arange(20_000) % period) * period / 2000
    assert counts.min() > 0.6
    assert (np.sort(folds.reshape(-1, 10)) == np.arange(10)).all()


def test_a_level_that_only_the_held_out_row_has_is_taken_as_the_baseline():
    for rare in "Ac":
        table = {"g": [*"aabb", rare], "y": [1, 3, 10, 14, 7]}
        np.testing.assert_allclose(kaiki.fit(table, cv=5).validation.fold_mse, [4, 4, 16, 16, 25])
        assert kaiki.fit(table, cv=5, ridge=1e-9).validation.fold_mse[-1] == pytest.approx(25)


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_auto_finds_the_true_degree(degree):
    year = np.linspace(1990, 2025, 300)
    hits = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        shape = np.polynomial.Legendre(
            random.choice([-1, 1], degree + 1) * random.uniform(1, 2, degree + 1), [1990, 2025]
        )
        hits += (
            kaiki.fit(year, shape(year) + 0.5 * random.standard_normal(300), degree="auto").degree
            == degree
        )
    assert hits >= 18


@pytest.mark.parametrize("options", [{}, {"ridge": 0.01}])
def test_the_table_of_degrees_is_that_of_separate_fits(options):
    data = table(400)
    model = kaiki.fit(data, "y ~ x + g", degree="auto", **options)
    tried = model.validation.by_degree
    separate = [
        kaiki.fit(data, "y ~ x + g", degree=degree, cv=10, **options) for degree in range(1, 11)
    ]
    assert tried.degree.tolist() == list(range(1, 11))
    np.testing.assert_allclose(
        tried.held_out_mse, [each.validation.held_out_mse for each in separate], rtol=1e-9
    )
    np.testing.assert_allclose(
        tried.training_mse, [each.validation.training_mse for each in separate], rtol=1e-9
    )
    assert model.degree == 2
    np.testing.assert_allclose(model.coef, separate[1].coef, rtol=1e-12)
    assert "<- chosen" in next(line for line in str(model).splitlines() if line.startswith("2 "))


def test_auto_tries_only_what_the_rows_support(points):
    assert kaiki.fit(points, degree="auto").validation.by_degree.degree.tolist() == [1, 2]
    x = np.resize([1.0, 2, 4, 8], 200)
    assert kaiki.fit(
        x, np.sin(np.arange(200)), degree="auto"
    ).validation.by_degree.degree.tolist() == [1, 2, 3]


@pytest.mark.parametrize("rows", [100, 200_000])
def test_auto_on_a_perfect_curve_and_on_a_skewed_column(rows):
    x = np.exp(2 * np.random.default_rng(1).standard_normal(rows))
    assert kaiki.fit(np.log(x), np.log(x) ** 3, degree="auto").degree == 3
    assert kaiki.fit(x, x + np.sin(np.arange(rows)), degree="auto").degree == 1


@pytest.mark.parametrize("name", ["ridge", "lasso"])
@pytest.mark.parametrize("standardize", [True, False])
def test_auto_strength_is_the_best_of_a_path_that_the_model_keeps(name, standardize, tmp_path):
    random = np.random.default_rng(2)
    X = random.standard_normal((90, 30))
    y = X[:, 0] - X[:, 1] + random.standard_normal(90)
    model = kaiki.fit(X, y, standardize=standardize, **{name: "auto"})
    path = model.validation.path
    strengths = getattr(path, name)
    best = path.held_out_mse.argmin()
    assert 0 < best < len(strengths) - 1
    assert getattr(model, name) == strengths[best]
    for i in (3, best, 40):
        fixed = kaiki.fit(X, y, cv=10, standardize=standardize, **{name: strengths[i]})
        np.testing.assert_allclose(path.coef[i], fixed.coef, atol=1e-10)
        assert path.held_out_mse[i] == pytest.approx(fixed.validation.held_out_mse, rel=1e-9)
    model.save(tmp_path / "m.json")
    assert kaiki.load(tmp_path / "m.json").to_dict() == model.to_dict()


@pytest.mark.slow
def test_everything_chosen_at_once_and_then_descended():
    data = table(300)
    exact, descended = (
        kaiki.fit(data, "y ~ x + z + g", weights="w", degree="auto", ridge="auto", solver=s)
        for s in ("exact", "gd")
    )
    assert (exact.degree, exact.ridge) == (2, descended.ridge)
    np.testing.assert_allclose(descended.coef, exact.coef, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-170, 1e80, 1e160])
def test_the_units_of_y_do_not_change_the_choice(unit):
    data = table(300)
    for options in ({"degree": "auto"}, {"degree": 3, "ridge": "auto"}):
        plain, scaled = (kaiki.fit(data["x"], y, **options) for y in (data["y"], data["y"] * unit))
        assert (scaled.degree, scaled.ridge) == (plain.degree, pytest.approx(plain.ridge))


@pytest.mark.parametrize("seed", range(8, 13))
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("x + income + yearly", {"ridge": "auto", "standardize": False}),
        ("0 + one + x", {"ridge": "auto", "degree": 2}),
        ("0 + one + x", {"ridge": "auto", "standardize": False}),
        ("x + flag", {"degree": "auto", "ridge": "auto", "lasso": 0.05}),
        ("x + flag", {"degree": 3, "ridge": "auto", "lasso": "auto"}),
    ],
)
def test_copies_and_constants_do_not_stop_a_search(formula, options, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal(200)
    flag = random.integers(0, 2, 200)
    income = random.lognormal(10.5, 0.5, 200)
    data = {"x": x, "flag": flag, "income": income, "yearly": 12 * income, "one": np.ones(200)}
    model = kaiki.fit(
        data | {"y": 5 + 3 * x + flag + random.standard_normal(200)}, f"y ~ {formula}", **options
    )
    assert 0.6 < model.validation.held_out_mse < 1.8


@pytest.mark.slow
def test_more_columns_than_rows():
    X = np.random.default_rng(0).standard_normal((40, 150))
    model = kaiki.fit(X, 3 * X[:, 7] + np.sin(np.arange(40)) / 10, lasso="auto", degree="auto")
    assert (model.validation.folds, model.degree, np.abs(model.coef).argmax()) == (10, 1, 8)


def test_auto_with_no_numbers_to_raise(houses):
    assert kaiki.fit(houses, "price ~ district", degree="auto").degree == 1


def test_a_clear_bend_in_the_example_houses_is_found():
    """The prices were drawn from a parabola in size, whose square has a t of about 4."""
    formula = "price ~ size + age + district"
    houses = Path(__file__).parents[2] / "examples" / "houses.csv"
    degrees = [kaiki.fit(houses, formula, degree="auto", seed=seed).degree for seed in range(9)]
    assert degrees.count(2) > degrees.count(1)
