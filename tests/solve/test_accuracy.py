"""The accuracy promise, against exact fractions."""

import decimal
import itertools
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Exact, assert_promise, least_squares
from problems import answer_for, problems

import kaiki
from kaiki.data import open_source
from kaiki.formula.binding import bind
from kaiki.formula.parser import parse_formula
from kaiki.solve.basis import Basis
from kaiki.solve.decimal_gram import sum_decimal_gram
from kaiki.summary.batch import summarise_batch
from kaiki.summary.layout import find_layout
from kaiki.summary.rounding import Precision


@settings(max_examples=120)
@given(problems(rows=24), st.permutations(range(24)))
def test_a_small_table_gets_every_digit_in_any_units_and_order(problem, order):
    table, formula, _ = problem
    model = kaiki.fit({name: column[order] for name, column in table.items()}, formula, weights="w")
    assert_promise(model, answer_for(*problem), every_digit=True)


@pytest.mark.slow
@settings(max_examples=50)
@given(
    problems(rows=101),
    st.sampled_from([np.tile, np.repeat]),
    st.sampled_from([0, 1, 3]),
    st.integers(1, 5),
)
def test_order_batches_and_threads_do_not_move_a_large_table(problem, spread, batches, threads):
    table, formula, _ = problem
    data = {
        name: spread(column, 2000)
        for name, column in table.items()
        if name != "g" or "g" in formula
    }
    if batches:
        arrow = pa.table(data)
        data = pa.Table.from_batches(arrow.to_batches(1 + len(arrow) // batches))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAIKI_THREADS", str(threads))
        assert_promise(kaiki.fit(data, formula, weights="w"), answer_for(*problem, repeats=2000))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["sorted", "offset", "collinear", "nearly perfect"])
def test_two_million_distinct_rows(case):
    random, rows = np.random.default_rng(4), 2_000_000
    whole = np.arange(rows) + (10**12 if case == "offset" else 0)
    other = random.integers(0, 100, rows) + (whole * 64 if case == "collinear" else 0)
    y = 3 * whole + random.integers(0, 2 if case == "nearly perfect" else 10**6, rows)
    x, z = Exact(whole.astype(object)), Exact(other.astype(object))
    formula, columns = ("y ~ x + x^2", [x, x**2]) if case == "sorted" else ("y ~ x + z", [x, z])
    answer = least_squares(columns, Exact(y.astype(object)))
    table = pa.table({"x": whole, "z": other, "y": y})
    assert_promise(kaiki.fit(table, formula), answer)
    assert_promise(kaiki.fit(table.to_reader(max_chunksize=70_000), formula), answer)


def test_a_sorted_file_of_calendar_years(tmp_path):
    year = np.linspace(1990, 2025, 701)
    y = np.cos(year / 3)
    (tmp_path / "t.csv").write_text(
        "year,y\n" + "".join(f"{a},{b}\n" * 500 for a, b in zip(year, y, strict=True))
    )
    answer = least_squares([Exact.of(year) ** k for k in range(1, 9)], y, repeats=500)
    assert_promise(kaiki.fit(tmp_path / "t.csv", "y", degree=8), answer)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "u1", ">f8", "?"])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed"])
def test_any_dtype_and_layout(dtype, layout):
    random = np.random.default_rng(5)
    X, y = random.uniform(0, 2 if dtype == "?" else 90, (307, 5)), random.standard_normal(307)
    X = (X.round() if dtype == "?" else X).astype(dtype)
    big, target = np.tile(X, (300, 1)).astype(dtype), np.tile(y, 300)
    if layout == "reversed":
        big, target = big[::-1], target[::-1]
    else:
        big = (
            np.repeat(big, 2, axis=1)[:, ::2]
            if layout == "strided"
            else np.asarray(big, order=layout)
        )
    model = kaiki.fit(big, target)
    assert_promise(model, least_squares(list(X.T), y, repeats=300))
    np.testing.assert_allclose(
        model.predict(big), big.astype(float) @ model.coef[1:] + model.coef[0], atol=1e-13
    )


@pytest.mark.slow
def test_many_terms_with_one_aliased():
    random = np.random.default_rng(6)
    X, y = random.integers(0, 9, (120, 45)).astype(float), random.standard_normal(120)
    X[:, 40] = X[:, 3] - X[:, 35]
    X[:, 20] = X[:, 19] + 2.0**-24 * X[:, 20]
    assert_promise(kaiki.fit(X, y), least_squares(list(X.T), y))


@pytest.mark.parametrize("gap", [1e-9, 1e-13])
def test_a_small_table_gets_every_digit_however_collinear(gap):
    random = np.random.default_rng(7)
    a, noise, y = random.standard_normal((3, 30))
    assert_promise(
        kaiki.fit({"a": a, "b": a + gap * noise, "y": y}),
        least_squares([a, a + gap * noise], y),
        every_digit=True,
    )


@pytest.mark.parametrize("gap", [1e-11, 1e-13])
def test_a_large_table_keeps_the_promise_however_collinear(gap):
    a, noise, y = np.random.default_rng(7).standard_normal((3, 30_000))
    model = kaiki.fit({"a": a, "b": a + gap * noise, "y": y})
    assert_promise(model, least_squares([a, a + gap * noise], y))
    assert not model.notes


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-9, 1e-6])
@pytest.mark.parametrize("rows", [20_000, 150_000])
def test_sigma_keeps_its_promise_where_the_terms_cancel(rows, noise):
    random = np.random.default_rng(1)
    start = np.floor(1.7e9 + np.sort(random.uniform(0, 3e7, rows)))
    end = start + random.exponential(5, rows).round()
    seconds = end - start + noise * random.standard_normal(rows)
    model = kaiki.fit({"start": start, "end": end, "seconds": seconds})
    assert_promise(model, least_squares([start, end], seconds))


def test_few_rows_keep_as_many_terms_as_they_determine():
    random = np.random.default_rng(2)
    X = random.integers(-9, 9, (12, 300)) + 1000.0
    X[:, 4] = X[:, 0] + X[:, 1]
    X[11] = X[10]
    y = random.standard_normal(12)
    model, answer = kaiki.fit(X, y), least_squares(X.T[:11], y)
    assert model.aliased == ("x5", *(f"x{i}" for i in range(12, 301)))
    np.testing.assert_allclose(model.coef[:12], answer.coef, rtol=1e-9)
    np.testing.assert_allclose(model.stderr[:12], answer.stderr, rtol=1e-9)


@pytest.mark.parametrize("low", [-1.0, 0.25])
def test_a_full_factorial(low):
    X = np.array(list(itertools.product([low, 1.0], repeat=9)) * 2)
    table = {f"x{i}": X[:, i] for i in range(9)}
    y = np.random.default_rng(3).standard_normal(len(X))
    model = kaiki.fit(table | {"y": y}, "y ~ " + "*".join(table))
    columns = [
        np.prod([table[name] for name in term.split(":")], axis=0) for term in model.terms[1:]
    ]
    inverse = np.linalg.pinv(np.column_stack([np.ones(len(y)), *columns]))
    np.testing.assert_allclose(model.coef, inverse @ y, atol=1e-8)
    np.testing.assert_allclose(
        model.stderr, model.sigma * np.linalg.norm(inverse, axis=1), rtol=1e-8
    )


@pytest.mark.parametrize("unit", [1e-290, 1e290])
def test_units_at_the_ends_of_float64(unit, points):
    model = kaiki.fit({name: np.array(column) * unit for name, column in points.items()})
    np.testing.assert_allclose(
        [*model.coef, model.sigma], [4.26 * unit, 0.92, 0.868**0.5 * unit], rtol=1e-14
    )
    with pytest.raises(kaiki.PrecisionError, match="outside the range"):
        kaiki.fit({"x": np.array(points["x"]) * unit, "y": points["y"]}, degree=2)


def test_a_sample_that_misses_the_only_large_values():
    x, y = np.zeros(20_001), np.arange(20_001) % 7.0
    x[[5, 11]] = 1e100, 3e100
    assert_promise(kaiki.fit(x, y, degree=2), least_squares([x, Exact.of(x) ** 2], y))


@pytest.mark.parametrize("repeats", [1, 4000])
class TestAliasing:
    def fit(self, repeats, formula, **columns):
        y = np.random.default_rng(8).standard_normal(len(next(iter(columns.values()))))
        return kaiki.fit(
            {name: np.tile(column, repeats) for name, column in (columns | {"y": y}).items()},
            formula,
        ), y

    def test_rounded_copies_are_aliased_in_any_units(self, repeats):
        celsius = np.random.default_rng(9).uniform(-5, 30, 40)
        written = [float(f"{value:.15g}") for value in celsius / 3]
        model, y = self.fit(
            repeats,
            "y ~ .",
            c=celsius,
            f=(1.8 * celsius + 32) * 1e-20,
            third=written,
            k=[0.3, 0.1 + 0.2] * 20,
        )
        assert model.aliased == ("f", "third", "k")
        np.testing.assert_allclose(model.coef[:2], least_squares([celsius], y).coef, rtol=1e-12)

    def test_the_later_term_gives_way(self, repeats):
        x = np.array([-1.0, 1, 1, 1, -1, 1])
        assert self.fit(repeats, "y ~ x^2 + x", x=x)[0].aliased == ("x^2",)
        assert self.fit(repeats, "y ~ x^2 + x", x=x + 1)[0].aliased == ("x",)

    def test_a_power_outlives_its_aliased_base(self, repeats):
        x = np.arange(10.0) + 50
        model, y = self.fit(repeats, "y ~ z + x + x^2", z=2 * x, x=x)
        assert_promise(model, least_squares([2 * x, x, x * x], y, repeats=repeats))

    def test_an_empty_cell(self, repeats):
        assert self.fit(repeats, "y ~ g*h", g=list("aabbab"), h=list("uvuuvu"))[0].aliased == (
            "g[b]:h[v]",
        )

    def test_timestamps_keep_their_last_digits(self, repeats):
        x = 1e15 + np.arange(12.0)
        model, y = self.fit(repeats, "y ~ x + x^2", x=x)
        assert_promise(model, least_squares([x, Exact.of(x) ** 2], y, repeats=repeats))


@pytest.mark.parametrize("case", ["plan", "profit", "cents", "duration", "square", "wide"])
def test_perfect_fits_whose_terms_cancel(case):
    random = np.random.default_rng(0)
    revenue, margin = random.integers(1000, 100_000, 20_000), random.integers(0, 1000, 20_000)
    start = 1.7e9 + 300 * revenue
    data, y, slopes = {
        "plan": (
            {"g": np.repeat(["a", "b"], [100, 19_900])},
            np.repeat([10, 25], [100, 19_900]),
            [15],
        ),
        "profit": (np.c_[revenue, revenue - margin], margin, [1, -1]),
        "cents": (np.c_[revenue, revenue - margin] / 100, margin / 100, [1, -1]),
        "duration": (np.c_[start, start + margin], margin, [-1, 1]),
        "square": (random.standard_normal((26, 25)), random.standard_normal(26), None),
        "wide": (random.standard_normal((100, 200)), random.standard_normal(100), None),
    }[case]
    model = kaiki.fit(data, y)
    np.testing.assert_allclose(model.predict(data), y, atol=1e-7)
    assert model.r_squared == 1
    if slopes:
        np.testing.assert_allclose(model.coef[1:], slopes, rtol=1e-12)


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from([0, 1e-9, 2000, 1e15]),
    st.sampled_from([0, 3, 200]),
    st.booleans(),
)
def test_products_by_limbs_have_over_a_hundred_digits(seed, offset, decades, centred):
    random, exact = np.random.default_rng(seed), np.frompyfunc(Fraction, 1, 1)
    table = {
        "x": offset + random.normal(size=12) * 10.0 ** random.integers(-9, 2, 12),
        "g": ["a", "b"] * 6,
    }
    table |= {"y": random.normal(size=12), "w": 10 ** random.uniform(-decades, 0, 12)}
    formula = "y ~ poly(x, 7) + x*g" if centred else "y ~ 0 + x^7 + x:g"
    source = open_source(table)
    design, _ = bind(parse_formula(formula), source, degree=1, intercept=True, weights="w")
    (batch,) = source.batches(design.columns)
    summary = summarise_batch(batch, find_layout(design, batch), Precision.DOUBLE_DOUBLE)
    basis, scaling = (
        Basis.of(summary.layout, summary.scaling, summary.layout.terms),
        summary.scaling,
    )
    values = exact([table["x"], table["y"]]) * exact(scaling.scale[:, None])
    shifted, columns = values - exact(scaling.centre.T) * exact(scaling.scale[:, None]), []
    for (powers, cell), part in zip(basis.features, map(dict, basis.centred), strict=True):
        factors = [
            shifted[v] ** part.get(v, 0) * values[v] ** (k - part.get(v, 0)) for v, k in powers
        ]
        factors += [(np.array(table["g"]) == level).astype(object) for _, level in cell]
        columns.append(np.prod([np.ones(12, object), *factors], axis=0))
    want = (
        (columns * exact(table["w"]))
        @ np.transpose(columns)
        / Fraction(4) ** scaling.weight_exponent
    )
    with decimal.localcontext(prec=120):
        gap = exact(sum_decimal_gram([batch], basis)) - want
    assert (gap**2 <= np.outer(want.diagonal(), want.diagonal()) / 10**228).all()


def test_a_fit_with_no_noise_gets_every_digit_of_its_tiny_intercept():
    X = np.random.default_rng(0).normal(size=(10_000, 6))
    y = X @ np.arange(1.0, 7)
    np.testing.assert_array_equal(kaiki.fit(X, y).coef, least_squares(X.T, y).coef)


@pytest.mark.slow
@pytest.mark.parametrize("apart", [0, 1e-8])
def test_among_many_terms_only_true_repeats_are_aliased(apart):
    random = np.random.default_rng(0)
    levels = np.hstack([np.eye(20)[random.integers(20, size=300)] for _ in range(3)])
    a, b, noise, y = random.integers(-999, 999, (4, 300)) / 1024
    X = np.c_[a, levels, b, a - 3 * b + apart * noise]
    model, answer = kaiki.fit(X, y), least_squares(X.T, y)
    assert len(model.aliased) == 3 + (not apart)
    assert_promise(model, answer)
