"""Updates and merges give the one fit on all the rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Exact, assert_promise, least_squares
from problems import answer_for, problems

import kaiki


def rows(table, chosen):
    return {name: np.asarray(column)[chosen] for name, column in table.items()}


def reopened(model, folder):
    model.save(folder / "m.json")
    return kaiki.load(folder / "m.json")


def assert_same_fit(model, whole):
    assert (model.terms, model.n, model.aliased) == (whole.terms, whole.n, whole.aliased)
    for name in ("coef", "stderr", "p", "sigma", "r_squared", "df_resid", "f_statistic", "aic"):
        np.testing.assert_allclose(
            getattr(model, name), getattr(whole, name), rtol=1e-9, err_msg=name
        )


@pytest.fixture
def sales():
    random = np.random.default_rng(1)
    x = random.uniform(1, 9, 300)
    z = random.standard_normal(300)
    g = np.sort(random.choice(list("abcd"), 300))[::-1]
    y = x**2 + z + 5 * (g == "b") + random.standard_normal(300)
    return {
        "x": x,
        "z": z,
        "g": g,
        "h": random.choice(["p", "q"], 300),
        "y": np.where(z > 2, np.nan, y),
    }


@pytest.mark.slow
@settings(max_examples=60)
@given(
    problems(rows=30),
    st.permutations(range(30)),
    st.sets(st.integers(1, 29), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_split_in_any_order_gives_the_exact_fit(
    tmp_path_factory, problem, order, cuts, merging
):
    (table, formula, _) = problem
    folder = tmp_path_factory.getbasetemp()
    first, *rest = parts = [rows(table, chosen) for chosen in np.split(order, sorted(cuts))]
    if merging:
        model = kaiki.merge(
            [reopened(kaiki.fit(part, formula, weights="w"), folder) for part in parts]
        )
    else:
        model = kaiki.fit(first, formula, weights="w")
        for part in rest:
            model = reopened(model, folder).update(part)
    assert_promise(model, answer_for(*problem))


@pytest.mark.slow
@settings(max_examples=40)
@given(problems(rows=90), st.sampled_from(["a", "b", "y"]), st.integers(12, 78), st.booleans())
def test_large_parts_with_ranges_of_their_own(problem, key, cut, merging):
    table, formula, _ = problem
    first, second = (
        rows(table, np.tile(chosen, 1000)) for chosen in np.split(np.argsort(table[key]), [cut])
    )
    model = kaiki.fit(first, formula, weights="w")
    model = (
        kaiki.merge([kaiki.fit(second, formula, weights="w"), model])
        if merging
        else model.update(second)
    )
    assert_promise(model, answer_for(*problem, repeats=1000))


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("size", [50, 20_000])
def test_parts_far_apart(far, size):
    random = np.random.default_rng(0)
    x = np.concatenate([random.random(size), far * (1 + random.random(size))])
    table = {"x": x, "y": np.sqrt(x) + random.standard_normal(2 * size)}
    near = rows(table, slice(size))
    distant = rows(table, slice(size, None))
    answer = least_squares([Exact.of(x) ** power for power in (1, 2, 3)], table["y"])
    assert_promise(kaiki.fit(near, "y", degree=3).update(distant), answer)
    assert_promise(
        kaiki.merge([kaiki.fit(part, "y", degree=3) for part in (distant, near)]), answer
    )


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 0.1}, {"lasso": 0.05}, {"ridge": 0.1, "standardize": False}]
)
def test_new_levels_and_a_new_baseline_and_dropped_rows(options, sales):
    formula = "y ~ poly(x, 2) + z*g"
    whole = kaiki.fit(sales, formula, **options)
    first = rows(sales, slice(100))
    second = rows(sales, slice(100, None))
    model = kaiki.fit(first, formula, **options)
    assert "g[b]" not in model.terms
    for result in (
        model.update(second),
        kaiki.merge([model, kaiki.fit(second, formula, **options)]),
    ):
        assert_same_fit(result, whole)
        assert result.notes == whole.notes
        np.testing.assert_allclose(result.predict(sales), whole.predict(sales), rtol=1e-9)
    assert model.n < 101


def test_arrays_with_weights_given_apart():
    random = np.random.default_rng(2)
    X = random.standard_normal((60, 3))
    y = random.standard_normal(60)
    w = random.random(60)
    model = kaiki.fit(X[:20], y[:20], weights=w[:20]).update(X[20:], y[20:], weights=w[20:])
    assert_same_fit(model, kaiki.fit(X, y, weights=w))


def test_terms_and_columns_may_come_in_another_order(sales):
    first = kaiki.fit(rows(sales, slice(150)), "y ~ log(x)*z + g + h + x:h")
    second = kaiki.fit(rows(sales, slice(150, None)), "y ~ h + h:x + g + z*log(x)")
    assert_same_fit(kaiki.merge([first, second]), kaiki.fit(sales, first.formula))
    assert_same_fit(kaiki.merge([second, first]), kaiki.fit(sales, second.formula))


def test_what_auto_chose_is_kept_with_one_note(sales):
    first = kaiki.fit(rows(sales, slice(200)), "y ~ x + z", degree="auto", ridge="auto")
    model = first.update(rows(sales, slice(200, 250))).update(rows(sales, slice(250, None)))
    assert (model.degree, model.ridge, model.validation) == (2, first.ridge, None)
    assert_same_fit(model, kaiki.fit(sales, "y ~ x + z", degree=2, ridge=first.ridge))
    assert sum(note.startswith("Kept degree 2 and ridge") for note in model.notes) == 1


def test_a_merge_keeps_the_penalty_that_the_largest_part_chose(sales):
    small, large = (
        kaiki.fit(rows(sales, part), "y ~ x + z", ridge="auto")
        for part in (slice(60), slice(60, None))
    )
    assert (
        small.ridge
        != large.ridge
        == kaiki.merge([small, large]).ridge
        == kaiki.merge([large, small]).ridge
    )


@pytest.mark.parametrize(
    ("options", "note"), [({"solver": "sgd"}, "optimum"), ({"robust": True}, "not HC3")]
)
def test_what_needs_the_old_rows_gives_way_with_a_note(options, note, sales):
    model = kaiki.fit(rows(sales, slice(100)), "y ~ x", **options).update(
        rows(sales, slice(100, None))
    )
    assert_same_fit(model, kaiki.fit(sales, "y ~ x"))
    assert (model.descent, model.robust, note in " ".join(model.notes)) == (None, False, True)


def test_no_new_rows_change_nothing(sales):
    model = kaiki.fit(sales, "y ~ x + g")
    updated = model.update(rows(sales, slice(0)))
    assert_same_fit(updated, model)
    assert "no rows to add" in updated.notes[0]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + z + h", {}, 'model 2 has "z", and model 1 does not'),
        ("y ~ x", {}, 'model 1 has "h"'),
        ("y ~ 0 + x + h", {}, 'model 1 has "Intercept"'),
        ("y ~ x + h", {"degree": 2}, r'model 2 has "x\^2"'),
        ("z ~ x + h", {}, 'the target is "y" in model 1, and "z" in model 2'),
        ("y ~ C(x) + h", {}, 'column "x" is read as number'),
        ("y ~ x + h", {"weights": "x"}, 'no weights, and model 2 has the weights "x"'),
        ("y ~ x + h", {"ridge": 1}, "ridge is 0.0 in model 1, and 1.0 in model 2"),
    ],
)
def test_models_that_differ_are_refused_by_name(formula, options, message, sales):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.merge([kaiki.fit(sales, "y ~ x + h"), kaiki.fit(sales, formula, **options)])


@pytest.mark.parametrize("given", [[], ["model.json"], 3])
def test_merge_takes_models(given):
    with pytest.raises(kaiki.UsageError, match="list of one or more models"):
        kaiki.merge(given)


@pytest.mark.parametrize("seed", range(6))
def test_new_rows_may_bring_an_aliased_term(seed):
    random = np.random.default_rng(seed)
    x = np.append(random.standard_normal(20_000), 0.5)
    g = np.append(random.choice(["a", "b"], 20_000), "new")
    table = {"x": x, "g": g, "y": x + random.standard_normal(20_001)}
    model = kaiki.fit(rows(table, slice(-1)), "y ~ x*g").update(rows(table, slice(-1, None)))
    assert_same_fit(model, kaiki.fit(table, "y ~ x*g"))
    assert model.aliased == ("x:g[new]",)


def test_values_given_apart_win_over_a_column_of_their_name(sales):
    model = kaiki.fit(sales, "y ~ z", weights="x")
    moved = sales | {"y": sales["y"] + 100, "x": np.ones(300)}
    assert_same_fit(model.update(sales, moved["y"], weights=moved["x"]), model.update(moved))
    assert_same_fit(model.update(sales, "y", weights="x"), model.update(sales))
    assert model.score(sales, moved["y"]).rmse == model.score(moved).rmse
    with pytest.raises(kaiki.UsageError, match='reads weights from "x"'):
        model.update(sales, weights="z")


@pytest.mark.parametrize(("first", "second"), [("{}%", "0.0{}"), ("${}", "¥{}")])
def test_models_in_different_units_do_not_merge(first, second):
    models = [
        kaiki.fit({"x": [form.format(x) for x in (1, 2, 5)], "y": [1, 2, 4]})
        for form in (first, second)
    ]
    with pytest.raises(kaiki.UsageError, match=r'Column "x" is .* Write it one way'):
        kaiki.merge(models)


@pytest.mark.parametrize(
    ("first", "second"), [("1.1", "1.10"), ("1.10", "1.1"), ("7", "007"), ("007", "7")]
)
@pytest.mark.parametrize("grouped", [False, True])
def test_codes_that_one_fit_refuses_do_not_join(first, second, grouped, tmp_path):
    def part(code):
        (tmp_path / f"{code}.csv").write_text(
            f"code,x,y\n{code},1,2\n{code},2,5\n{code},3,4\n3,1,1\n3,2,7\n"
        )
        return tmp_path / f"{code}.csv"

    def fitted(data):
        return (
            kaiki.fit_groups(data, "y ~ x", by="code")
            if grouped
            else kaiki.fit(data, "y ~ x + C(code)")
        )

    model = reopened(fitted(part(first)), tmp_path)
    for join in (
        lambda: fitted([part(first), part(second)]),
        lambda: model.update(part(second)),
        lambda: kaiki.merge([model, fitted(part(second))]),
    ):
        with pytest.raises(kaiki.DataError, match=f'"{second}" is the same number as "{first}"'):
            join()
    typed = {"code": [float(first), 3.0], "x": [4, 4], "y": [1, 2]}
    assert len(model.update(part(first)).update(typed).table()) == len(model.table())


def test_a_weight_that_dwarfs_the_others_gives_one_answer_by_every_way():
    random = np.random.default_rng(0)
    X = random.normal(size=(30, 2))
    y = random.normal(size=30)
    weights = np.r_[1e56, np.ones(29)]
    whole = kaiki.fit(X, y, weights=weights)
    updated = kaiki.fit(X[9:], y[9:], weights=weights[9:]).update(X[:9], y[:9], weights=weights[:9])
    assert whole.aliased == updated.aliased == ("x1", "x2")
    assert whole.coef[0] == updated.coef[0] == y[0]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("degree", "crossed", "far"), [(1, False, 100), (1, False, 1e6), (1, True, 1e5), (3, True, 10)]
)
def test_large_parts_merge_when_a_far_one_brings_its_own_level(degree, crossed, far, weighted):
    random = np.random.default_rng(0)
    n = 11_000
    x = random.random(2 * n) + np.repeat([0, far], n)
    later = np.repeat([0.0, 1.0], n)
    table = {
        "x": x,
        "g": np.repeat(["a", "b"], n),
        "y": 3 * x + random.normal(size=2 * n),
        "w": random.uniform(1, 3, 2 * n),
    }
    operator = "*" if crossed else "+"
    formula = f"y ~ poly(x, {degree}) {operator} g"
    weights = "w" if weighted else None
    model = kaiki.merge(
        [kaiki.fit(rows(table, later == part), formula, weights=weights) for part in (0, 1)]
    )
    powers = [Exact.of(x) ** k for k in range(1, degree + 1)]
    columns = [*powers, later]
    if crossed:
        columns += [power * Exact.of(later) for power in powers]
    assert_promise(model, least_squares(columns, table["y"], table["w"] if weighted else None))


def test_a_large_part_with_no_level_at_all_adds_nothing():
    random = np.random.default_rng(0)
    n = 11_000
    table = {"x": random.random(n), "g": random.choice(["a", "b"], n), "y": random.random(n)}
    model = kaiki.fit(table, "y")
    assert_same_fit(model.update(table | {"g": [None] * n}), model)


def test_a_column_keeps_a_decimal_mark_that_its_neighbours_lack(tmp_path):
    first = tmp_path / "1.csv"
    second = tmp_path / "2.csv"
    first.write_text('x,y\n"1,5",3.1\n"2,25",4.4\n"3,5",7.2\n')
    second.write_text('x,y\n"1,125",2.3\n"2,375",4.7\n')
    model = reopened(kaiki.fit(first), tmp_path)
    assert_same_fit(model.update(second), kaiki.fit([first, second]))
    np.testing.assert_array_equal(model.predict(second), model.predict([1.125, 2.375]))


def test_parts_that_chose_different_degrees_are_refused_with_the_reason():
    x = np.linspace(-3, 3, 60)
    parts = [kaiki.fit(x, y + np.sin(99 * x) / 9, degree="auto") for y in (x, x**2)]
    with pytest.raises(
        kaiki.UsageError, match=r'"auto" chose degree 1 and 2\. Fit the parts with one degree'
    ):
        kaiki.merge(parts)
