from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Exact, assert_promise, least_squares

from kaiki import Model
from kaiki.data import Labels, open_source
from kaiki.formula.binding import bind
from kaiki.formula.parser import parse_formula
from kaiki.model.building import Origin, fit_summary
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice
from kaiki.summary.batch import summarise_batch
from kaiki.summary.combine import add_summaries, pool_keys
from kaiki.summary.layout import find_layout
from kaiki.summary.rearrange import trim
from kaiki.summary.rounding import Precision


def summary_of(table, formula, precision=Precision.DOUBLE_DOUBLE, weights=None, **options):
    source = open_source(table)
    design, _ = bind(parse_formula(formula), source, degree=1, intercept=True, weights=weights)
    (batch,) = source.batches(design.columns)
    return summarise_batch(batch, find_layout(design, batch), precision, **options)


def model_of(summary):
    choice = Choice(degree=1, penalty=Penalty(), validation=None)
    return Model(fit_summary(summary, choice, Origin(formula="", conventions={})))


def fractions(values):
    exact = np.frompyfunc(Fraction, 1, 1)
    return exact(values.hi) + exact(values.lo)


def test_double_double_arithmetic_keeps_thirty_digits():
    random = np.random.default_rng(0)
    a, b = (
        DoubleDouble.of(random.uniform(1, 2, (9, 9)))
        / DoubleDouble.of(random.uniform(1, 2, (9, 9)))
        for _ in range(2)
    )
    a, b = a.scaled(2.0 ** (40 * np.arange(9))), b.scaled(2.0 ** (-40 * np.arange(9))[:, None])
    x, y = fractions(a), fractions(b)
    for got, want in [
        (a + b, x + y),
        (a * b, x * y),
        (a / b, x / y),
        (a @ b, x @ y),
        (a.sum(axis=1), x.sum(axis=1)),
        (b.gram(), y @ y.T),
        (a.sqrt() * a.sqrt(), x),
    ]:
        assert isinstance(got, DoubleDouble)
        assert np.abs(fractions(got) / want - 1).max() < 1e-31


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("formula", ["y ~ a*b + a^2", "y ~ a + I(b + 0)", "y ~ a*C(g)"])
def test_each_precision_stays_within_its_error_bound(formula, precision, compiled):
    """Few distinct values are the hard case: their rounding errors do not cancel."""
    random, rows, repeats = np.random.default_rng(1), 211, 500
    table = {name: random.choice(random.random(2), rows) for name in "abyw"} | {
        "g": random.integers(0, 2, rows)
    }
    tiled = {name: np.tile(column, repeats) for name, column in table.items()}
    summary = summary_of(tiled, formula, precision, "w", may_compile=compiled)
    scaling, exact = summary.scaling, np.frompyfunc(Fraction, 1, 1)
    columns = [table[name] for name in ("ay" if "C(g)" in formula else "aby")]
    z = (exact(columns) - exact(scaling.centre.T)) * exact(scaling.scale[:, None])
    features = np.ones((len(summary.layout.index), rows), dtype=object)
    for (powers, cell), i in summary.layout.index.items():
        for factor in [
            *(z[v] ** k for v, k in powers),
            *(table["g"] == int(level) for _, level in cell),
        ]:
            features[i] *= factor
    want = (
        (features * exact(table["w"]))
        @ features.T
        * repeats
        / Fraction(4) ** scaling.weight_exponent
    )
    # Each feature, and each monomial less its sum over the levels, whose rounding must cancel.
    ways = np.eye(len(features), dtype=int).tolist()
    for powers in {powers for powers, cell in summary.layout.index if cell}:
        ways.append([(own == powers) * (-1 if cell else 1) for own, cell in summary.layout.index])
    ways = np.array(ways)
    bound = np.sqrt(((ways @ exact(summary.gram.error[0])) * ways).sum(axis=1).astype(float))
    assert (
        np.abs(ways @ (fractions(summary.gram.values[0]) - want) @ ways.T) <= np.outer(bound, bound)
    ).all()
    assert (summary.stats.low[0, 0], summary.stats.high[0, 0], summary.stats.count[0]) == (
        min(table["a"]),
        max(table["a"]),
        rows * repeats,
    )


def sorted_table(seed, rows=90):
    random = np.random.default_rng(seed)
    x = np.sort(2000 + 30 * random.random(rows))
    return {
        "x": x,
        "g": np.repeat(["c", "a", "b"], rows // 3),
        "w": np.geomspace(1e-3, 1e3, rows),
        "y": np.sin(x),
    }


def answer_for(table):
    x, levels = Exact.of(table["x"]), sorted(set(table["g"]))[1:]
    dummies = [Exact.of(table["g"] == level) for level in levels]
    return least_squares(
        [x, x**2, x**3, *dummies, *(x * d for d in dummies)], table["y"], table["w"]
    )


FORMULA = "y ~ poly(x, 3) + g + x:g"


@settings(max_examples=25)
@given(st.integers(0, 99), st.sets(st.integers(1, 89), min_size=1, max_size=6), st.randoms())
def test_merged_in_any_order_equals_whole(seed, cuts, random):
    table, edges = sorted_table(seed), [0, *sorted(cuts), 90]
    spans = [slice(*edges[i : i + 2]) for i in range(len(edges) - 1)]
    parts = [
        summary_of({k: v[span] for k, v in table.items()}, FORMULA, weights="w") for span in spans
    ]
    random.shuffle(parts)
    assert_promise(model_of(reduce(add_summaries, parts)), answer_for(table), every_digit=True)


def test_one_summary_for_each_key():
    table, names = sorted_table(3), ["far", "near", "late"]
    codes = np.arange(90) % 2
    codes[70:] = 2
    table["x"] = np.where(codes == 0, table["x"] + 1e6, table["x"])
    halves = [
        summary_of(
            {k: v[span] for k, v in table.items()},
            FORMULA,
            weights="w",
            keys=Labels(codes[span], names[:count]),
        )
        for span, count in ((slice(0, 41), 2), (slice(41, 90), 3))
    ]
    summary = add_summaries(*halves)
    assert summary.keys == tuple(names)
    for code in range(3):
        assert_promise(
            model_of(trim(summary.select(np.array([code])))),
            answer_for({k: v[codes == code] for k, v in table.items()}),
        )
    whole = summary_of(table, FORMULA, weights="w")
    np.testing.assert_allclose(pool_keys(summary).moments, whole.moments, rtol=1e-13)
    assert pool_keys(summary).stats.log_weights == pytest.approx(np.log(table["w"]).sum(), abs=1e-9)
