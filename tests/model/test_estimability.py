"""Which rows a rank-deficient fit predicts, against the row space in exact fractions."""

from fractions import Fraction
from itertools import permutations, product

import numpy as np
import pytest
from manual import columns_read
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kaiki

pytestmark = pytest.mark.filterwarnings("ignore:No prediction")


def exact_predictions(rows, y, new_rows, weights=None):
    """x'b for any b that solves the normal equations, or NaN where x is not in the row space."""
    X = np.array([[Fraction(value) for value in row] for row in rows])
    weights = np.ones(len(y)) if weights is None else weights
    weighted = X.T * [Fraction(weight) for weight in weights]
    equations = np.column_stack([weighted @ X, weighted @ [Fraction(value) for value in y]])
    new = np.array([[*map(Fraction, row), Fraction(0)] for row in new_rows])
    for k, equation in enumerate(equations):
        if equation[k]:
            unit = equation / equation[k]
            equations[k + 1 :] -= np.outer(equations[k + 1 :, k], unit)
            new -= np.outer(new[:, k], unit)
    return np.array([np.nan if any(row[:-1]) else float(-row[-1]) for row in new])


def whole(values):
    return np.array([int(value) for value in values], object)


def fifteen_digits(values):
    return np.array([float(f"{value:.15g}") for value in values])


@pytest.fixture
def doses():
    """Group b always has a dose of 10."""
    group = np.repeat(["a", "b"], 30)
    dose = (group == "b") * 10.0
    random = np.random.default_rng(0)
    x = random.normal(size=60)
    return {"g": group, "dose": dose, "x": x, "y": 3 * dose + x + random.normal(size=60)}


NEW_DOSES = {"g": ["b", "a", "a"], "dose": [10, 10, 0], "x": [0, 0, 1e6]}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("intercept", [True, False])
def test_the_verdict_is_exact_in_any_order_and_units(seed, intercept):
    random = np.random.default_rng(seed)
    count = random.choice([3, 12, 40])
    mixing = random.integers(-3, 4, (4, 7))
    offset = random.choice([0, 10**3, 10**9], 4)
    rows = (random.integers(-50, 50, (count, 4)) + offset) @ mixing
    broken = rows[random.integers(count, size=7)] + np.eye(7, dtype=int)
    combined = 3 * rows[:3] - 2 * rows[-1]
    unrelated = (random.integers(-50, 50, (3, 4)) + offset) @ mixing
    new = np.vstack([rows, broken, combined, unrelated])
    y = random.normal(size=count)
    weights = 10.0 ** random.uniform(-3, 3, count) if seed % 2 else None

    def with_constant(matrix):
        return [[int(intercept), *row] for row in matrix.tolist()]

    want = exact_predictions(with_constant(rows), y, with_constant(new), weights)
    assert np.isnan(want).any()
    for _ in range(3):
        order = random.permutation(7)
        units = 2.0 ** random.integers(-80, 80, 7)
        model = kaiki.fit(rows[:, order] * units, y, weights=weights, intercept=intercept)
        assert_allclose(model.predict(new[:, order] * units), want, atol=1e-6)


@pytest.mark.parametrize("offset", [0, 2000, 10**6])
@pytest.mark.parametrize("terms", ["x + x^2 + x^3 + x^4", "x^4 + x^3 + x^2 + x", "x^2 + x^3 + x^4"])
def test_more_powers_than_distinct_values(terms, offset):
    x = offset + np.resize([1, 2, 5], 12)
    y = np.random.default_rng(0).normal(size=12)
    new = offset + np.arange(1, 8)
    powers = [0, *(int(term[2:] or 1) for term in terms.split(" + "))]
    rows, new_rows = (np.transpose([whole(values) ** k for k in powers]) for values in (x, new))
    want = exact_predictions(rows, y, new_rows)
    assert np.isfinite(want).sum() == 3
    assert_allclose(kaiki.fit({"x": x, "y": y}, f"y ~ {terms}").predict({"x": new}), want, 1e-8)


@pytest.mark.parametrize("formula", ["y ~ g + h + g:x", "y ~ 0 + h + g + x:g", "y ~ x*g + h"])
def test_levels_that_fall_into_separate_sets(formula):
    cells = ["au", "av", "bu", "bv", "cw"] * 4
    g, h = (np.array([cell[i] for cell in cells]) for i in (0, 1))
    random = np.random.default_rng(0)
    x = np.where(g == "c", 7, random.integers(0, 20, 20))
    table = {"g": g, "h": h, "x": x, "y": random.normal(size=20)}
    new = dict(zip("ghx", zip(*product("abc", "uvw", [7, 8]), strict=True), strict=True))

    def rows(columns):
        return [
            [*(int(g == k) for k in "abc"), *(int(h == k) for k in "uvw")]
            + [int(x) * int(g == k) for k in "abc"]
            for g, h, x in zip(columns["g"], columns["h"], columns["x"], strict=True)
        ]

    want = exact_predictions(rows(table), table["y"], rows(new))
    assert np.isfinite(want).sum() == 9
    assert_allclose(kaiki.fit(table, formula).predict(new), want, atol=1e-12)


@pytest.mark.parametrize("count", [4, 50, 30_000])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_to_15_digits_breaks_no_relation(count, offset):
    random = np.random.default_rng(count)

    def draw(size, spread):
        celsius = offset + spread * random.normal(size=size)
        columns = {"c": celsius, "f": celsius * 1.8 + 32, "k": np.full(size, 1 / 3)}
        columns["z"] = random.normal(size=size) * spread**2
        return {name: fifteen_digits(values) for name, values in columns.items()}

    table = draw(count, 1) | {"y": random.normal(size=count)}
    table["w"] = 10 ** random.uniform(-6, 6, count)
    far = draw(50, 1e4) | {"k": np.full(50, 1 / 3)}
    near = draw(50, 1)
    near["f"] += 1e-3 if offset else 1e-7
    for terms, weights in product(["c + f + k + z", "z + k + f + c"], [None, "w"]):
        model = kaiki.fit(table, f"y ~ {terms}", weights=weights)
        assert len(model.aliased) == 2
        assert np.isfinite(model.predict(table)).all()
        assert np.isfinite(model.predict(far)).all()
        assert np.isnan(model.predict(near)).all()


@pytest.mark.parametrize("seed", range(4))
def test_light_rows_far_from_zero_are_estimated(seed):
    random = np.random.default_rng(seed)
    a, b = 1e9 + random.normal(size=(2, 30))
    table = {"a": a, "b": b, "c": 1.7 * a - b / 3, "y": random.normal(size=30)}
    table = {name: fifteen_digits(values) for name, values in table.items()}
    model = kaiki.fit(table, weights=np.where(np.arange(30) < 3, 1, 1e-8))
    assert model.aliased == ("c",)
    assert np.isfinite(model.predict(table)).all()


@pytest.mark.parametrize("terms", list(permutations(["start", "end", "seconds"])))
def test_a_hundredth_of_a_second_among_timestamps(terms):
    random = np.random.default_rng(0)
    start = np.floor(1.7e9 + random.uniform(0, 3e7, 5000))
    seconds = random.exponential(5, 5000).round()
    table = {"start": start, "end": start + seconds, "seconds": seconds}
    model = kaiki.fit(table | {"y": random.normal(size=5000)}, f"y ~ {' + '.join(terms)}")
    assert np.isfinite(model.predict(table)).all()
    assert np.isnan(model.predict(table | {"seconds": seconds + 0.01})).all()


@pytest.mark.parametrize("value", [0, 1e-30, 0.3, 1e30])
@pytest.mark.parametrize("count", [5, 20_000])
def test_a_column_that_never_varied_must_keep_its_value(value, count):
    x = np.arange(count)
    model = kaiki.fit({"x": x, "k": np.full(count, value), "y": 2 * x + 1})
    new = {"x": [3, 3], "k": [value, value * (1 + 1e-9) + 1e-60]}
    assert_allclose(model.predict(new), [7, np.nan])
    assert model.outside_range(new).tolist() == [False, True]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_far_more_columns_than_rows(form, intercept):
    random = np.random.default_rng(0)
    X = random.normal(size=(35, 300)) * (random.random((35, 300)) < 0.5)
    y = random.normal(size=30)
    model = kaiki.fit(form(X[:30]), y, intercept=intercept)
    new = np.vstack([X, (X[0] + 2 * X[1]) / 3])
    want = [*y, *[np.nan] * 5, (y[0] + 2 * y[1]) / 3]
    assert_allclose(model.predict(form(new)), want, atol=1e-9)
    assert sum(map(len, model.notes)) < 1200


def test_sparse_dummies_must_still_add_up_to_one():
    level = np.arange(600) % 150
    model = kaiki.fit(sparse.csr_array(np.eye(150)[level]), level * 2.0)
    new = sparse.csr_array(np.eye(150)[[3, 149, 5]] + np.eye(150)[7] * [[0], [0], [1]])
    with pytest.warns(kaiki.KaikiWarning, match="1 row that the fit cannot estimate"):
        assert_allclose(model.predict(new), [6, 298, np.nan])
    assert model.score(new, [6, 298, 0]).n == 2


def test_every_exact_method_leaves_out_the_same_row(doses, tmp_path):
    model = kaiki.fit(doses, "y ~ g + dose + x")
    descended = kaiki.fit(doses, "y ~ g + dose + x", solver="gd")
    model.save(tmp_path / "m.json")
    loaded = kaiki.load(tmp_path / "m.json")
    for same in (model, loaded, model.update(doses), descended.update(doses)):
        with pytest.warns(kaiki.KaikiWarning, match="1 row that the fit cannot estimate"):
            assert np.isnan(same.predict(NEW_DOSES)).tolist() == [False, True, False]
        assert np.isnan(same.predict_interval(NEW_DOSES))[:, 1].all()
        score = same.score(NEW_DOSES | {"y": [30, 0, 1e6]})
        assert score.n == 2
        assert score.notes[0].startswith("No score for 1 row that the fit cannot estimate")
        assert '"dose" is determined by "g[b]".' in " ".join(same.notes)


def test_other_rows_get_the_interval_of_the_model_without_the_aliased_term(doses):
    got = np.array(kaiki.fit(doses, "y ~ dose + g + x").predict_interval(NEW_DOSES))
    want = np.array(kaiki.fit(doses, "y ~ g + x").predict_interval(NEW_DOSES))
    assert_allclose(got[:, [0, 2]], want[:, [0, 2]], rtol=1e-12)


def test_an_update_can_end_the_dependence(doses):
    model = kaiki.fit(doses, "y ~ g + dose + x").update(NEW_DOSES | {"y": [30, 30, 1e6]})
    assert np.isfinite(model.predict(NEW_DOSES)).all()
    assert not model.notes


@pytest.mark.parametrize("options", [{"ridge": 1}, {"lasso": 0.01}, {"ridge": 1, "solver": "gd"}])
def test_a_penalised_fit_predicts_every_row(doses, options):
    model = kaiki.fit(doses | {"k": np.ones(60)}, "y ~ g + dose + k", **options)
    assert model.aliased == ("k",)
    assert np.isfinite(model.predict(NEW_DOSES | {"k": [1, 2, 3]})).all()
    assert "no prediction" not in " ".join(model.notes)


def test_each_group_has_its_own_relation(tmp_path):
    random = np.random.default_rng(0)
    shop = np.repeat([0, 1, 2, 3], 8)
    a = random.integers(0, 30, 32) + 10**6 * shop
    b = np.select([shop < 2, shop == 2], [(shop + 2) * a, 5], random.integers(0, 30, 32))
    table = {"shop": shop, "a": a, "b": b, "y": random.normal(size=32)}
    fitted = kaiki.fit_groups(table, "y ~ a + b", by="shop")
    fitted.save(tmp_path / "g.json")
    new_shop = np.repeat([0, 1, 2, 3], 3)
    new_a = 10**6 * new_shop + 11
    new_b = np.where(np.arange(12) % 3 < 2, new_a * np.resize([2, 3, 0], 12), 5)
    new = {"shop": new_shop, "a": new_a, "b": new_b}
    rows = np.transpose([a**0, a, b])
    new_rows = np.transpose([new_a**0, new_a, new_b])
    want = np.concatenate(
        [
            exact_predictions(
                rows[shop == i].tolist(), table["y"][shop == i], new_rows[new_shop == i].tolist()
            )
            for i in range(4)
        ]
    )
    for groups in (fitted, kaiki.load(tmp_path / "g.json"), fitted.update(table)):
        with pytest.warns(kaiki.KaikiWarning, match="6 rows that the fit cannot estimate"):
            assert_allclose(groups.predict(new), want, rtol=1e-9)
        assert_array_equal(np.isnan(groups.predict_interval(new)[0]), np.isnan(want))
        assert np.isfinite(groups.predict(table)).all()
    assert_allclose(fitted[1].predict(new)[3:6], want[3:6])


def test_the_note_names_the_terms_of_each_dependence_and_no_others():
    a, b, other = np.random.default_rng(0).normal(size=(3, 20))
    table = {"a": a, "other": other, "b": b, "sum": a + b, "f": fifteen_digits(1.8 * b + 32)}
    note = kaiki.fit(table | {"none": 0 * a, "y": a * b}).notes[1]
    assert note.startswith(
        'In the fitted rows, "sum" is determined by "a" and "b"; '
        '"f" is determined by "Intercept" and "b"; "none" is always 0.'
    )


def test_empty_cells_are_unseen_levels_and_no_relation():
    a = np.arange(300) % 30
    b = (a + np.arange(300) // 150) % 30
    table = {"a": a, "b": b, "y": a + 100.0 * b}
    for formula in ("y ~ C(a):C(b)", "y ~ C(a)*C(b)"):
        model = kaiki.fit(table, formula)
        assert_allclose(model.predict(table), table["y"], atol=1e-8)
        with pytest.warns(kaiki.KaikiWarning, match="unseen level"):
            assert np.isnan(model.predict({"a": [0], "b": [9]})).all()


def test_a_curve_that_the_standards_leave_open_is_not_inverted():
    table = {"x": [1, 1, 2, 2, 4, 4], "y": [1.0, 1.1, 2.0, 2.1, 3.9, 4.0]}
    with pytest.warns(kaiki.KaikiWarning, match="cannot estimate the curve"):
        found = kaiki.fit(table, degree=3).invert([3.0, np.nan])
    assert list(found.status) == ["not estimable", "missing"]
    assert np.isnan(found[:3]).all()


def test_an_inversion_interval_is_unbounded_once_it_leaves_the_relation():
    table = {"x": [0, 0, 2, 2, 4, 4], "y": [0.0, 0.3, 2.0, 2.3, 3.8, 4.1]}
    want = kaiki.fit(table).invert([0.2, 2.0])
    assert want.low[0] < 0
    found = kaiki.fit(table, "y ~ x + abs(x)").invert([0.2, 2.0])
    assert list(found.status) == ["unbounded", "ok"]
    assert_allclose(found[:3], [want.x, [-np.inf, want.low[1]], want.high])


@pytest.mark.parametrize("terms", ["g + dose + x", "dose*x + g", "x + k", "0 + g:k + dose", "x"])
def test_an_export_refuses_the_same_rows_as_predict(doses, terms):
    table = doses | {"k": np.full(60, 1e20)}
    model = kaiki.fit(table, f"y ~ {terms}")
    columns = columns_read(model, table)
    module = {}
    exec(model.export("python"), module)
    for values in product("ab", [0, 10, 10.001], [0.5, 1e6], [1e20, 2e20]):
        row = dict(zip(["g", "dose", "x", "k"], values, strict=True))
        exported = module["predict"](**{name: row[name] for name in columns})
        assert np.isfinite(exported) == np.isfinite(model.predict(row)[0])
