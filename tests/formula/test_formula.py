import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiki
from kaiki.formula.derivative import value_and_gradient
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import FUNCTIONS
from kaiki.formula.parser import parse_expression

RANDOM = np.random.default_rng(0)
TABLE = {name: RANDOM.uniform(1, 2, 60) for name in ("y", "a", "b", "c", "m²", "unit price")}
TABLE |= {
    "g": np.resize(["q", "p", "R"], 60),
    "h": np.resize(["u", "v"], 60),
    "k": np.resize([10, 9, 2.5, 9, 9], 60),
}


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ b + a + b", "Intercept b a"),
        ("y ~ 1", "Intercept"),
        ("y ~ 0 + a", "a"),
        ("y ~ a - 1", "a"),
        ("y ~ -1 + a", "a"),
        ("y ~ a^2 + a + a**3", "Intercept a^2 a a^3"),
        ("y ~ a + I(a^2) + I(a*b) + a:a:a", "Intercept a a^2 a:b a^3"),
        ("y ~ a*b*c", "Intercept a b c a:b a:c b:c a:b:c"),
        ("y ~ a*b - a:b + c", "Intercept a b c"),
        ("y ~ (a + b):c", "Intercept a:c b:c"),
        ("y ~ poly(a, 3)", "Intercept a a^2 a^3"),
        ("y ~ poly(a, b, 2)", "Intercept a b a^2 a:b b^2"),
        ("log(y) ~ log(a)^2 + a^0.5 + I(a/b)", "Intercept log(a)^2 a^0.5 I(a/b)"),
        ("y ~ m² + A", "Intercept m² a"),
        ("y ～ a ＋ b＾2", "Intercept a b^2"),
        ("y ~ . - g - h - k - `unit price`", "Intercept a b c m²"),
        ("y ~ g", "Intercept g[p] g[q]"),
        ("y ~ C(k)", "Intercept C(k)[9] C(k)[10]"),
        ("y ~ 0 + g + h", "g[R] g[p] g[q] h[v]"),
        ("y ~ a:g", "Intercept a:g[R] a:g[p] a:g[q]"),
        ("y ~ a*h", "Intercept a h[v] a:h[v]"),
        ("y ~ g*h", "Intercept g[p] g[q] h[v] g[p]:h[v] g[q]:h[v]"),
        ("y ~ h + g:h", "Intercept h[v] h[u]:g[p] h[v]:g[p] h[u]:g[q] h[v]:g[q]"),
    ],
)
def test_terms(formula, terms):
    model = kaiki.fit(TABLE, formula)
    assert model.terms == tuple(terms.split())
    assert not model.aliased


def test_degree_adds_powers_of_numbers_only():
    assert kaiki.fit(TABLE, "y ~ a + h + log(b)", degree=2).terms == (
        "Intercept",
        "a",
        "a^2",
        "h[v]",
        "log(b)",
        "log(b)^2",
    )


def test_transforms_give_the_columns_that_numpy_does():
    model = kaiki.fit(TABLE, "sqrt(y) ~ sin(2*pi*a) + I(-b^2 + 1/c) + exp(`unit price`)")
    columns = [
        np.ones(60),
        np.sin(2 * np.pi * TABLE["a"]),
        1 / TABLE["c"] - TABLE["b"] ** 2,
        np.exp(TABLE["unit price"]),
    ]
    np.testing.assert_allclose(
        model.coef, np.linalg.lstsq(np.transpose(columns), np.sqrt(TABLE["y"]))[0], rtol=1e-9
    )


def test_a_column_named_like_a_term_is_told_apart():
    table = {"Intercept": TABLE["a"], "b^2": TABLE["c"], "b": TABLE["b"], "y": TABLE["y"]}
    assert kaiki.fit(table, "y ~ Intercept + `b^2` + b^2").terms == (
        "Intercept",
        "`Intercept`",
        "`b^2`",
        "b^2",
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a +", "found the end"),
        ("y ~ unit price", "backticks"),
        ("y ~ 2*a", r"inside I\(\)"),
        ("y ~ a/b", r"inside I\(\)"),
        ("y ~ a - b", r"I\(a - b\)"),
        ("y ~ (a + b)^2", "ambiguous"),
        ("y ~ g^2", "category"),
        ("y ~ y + a", "is the target"),
        ("y ~ 0", "no terms"),
        ("y ~ poly(a)", "degree"),
        ("y ~ np.log(a)", "Did you mean log"),
        ("y ~ __import__('os').getcwd()", "not a function"),
        ("y ~ I(a if b else c)", "closing bracket"),
        ("y ~ log(C(g))", "inside arithmetic"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(kaiki.FormulaError, match=message):
        kaiki.fit(TABLE, formula)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a^26",
        "y ~ poly(a, 1e300)",
        "y ~ a^20:b^6",
        "y ~ I((((a^25)^25)^25)^25)",
        "y ~ " + "(" * 101 + "a" + ")" * 101,
        "y ~ I(" + "-" * 5000 + "a)",
        "y ~ " + "*".join(f"log(a + {i})" for i in range(21)),
        "y ~ poly(" + ", ".join(f"log(a + {i})" for i in range(30)) + ", 10)",
        "y ~ " + "*".join(f"log(a + {i})" for i in range(19)),
        "y ~ " + ":".join(f"log(a + {i})" for i in range(24)),
        "y ~ " + "a + " * 300_000 + "a",
    ],
    ids=lambda formula: formula[:30],
)
def test_limits(formula):
    with pytest.raises(kaiki.LimitError):
        kaiki.fit(TABLE, formula)


def test_formulas_at_the_limits_work(tmp_path):
    nested = "sin(1 + 1*" * 100 + "a" + ")" * 100
    kaiki.fit(TABLE, f"y ~ {nested}").save(tmp_path / "m.json")
    assert kaiki.load(tmp_path / "m.json").n == 60
    long_sum = kaiki.fit(TABLE, "y ~ I(" + " + ".join(["a"] * 4096) + ")")
    assert long_sum.coef[1] == pytest.approx(kaiki.fit(TABLE, "y ~ a").coef[1] / 4096)


PIECES = [
    *"abgy.()+-*/:^~,` 012",
    "**",
    "I(",
    "C(",
    "poly(",
    "log(",
    "1e9",
    "0.5",
    "pi",
    "\x1b",
    "é",
]


@settings(max_examples=600)
@given(
    st.one_of(
        st.text(max_size=12),
        st.lists(st.sampled_from(PIECES), max_size=9).map(lambda p: "y ~ " + "".join(p)),
    )
)
def test_any_text_gives_a_model_or_a_kaiki_error(formula):
    try:
        model = kaiki.fit(TABLE, formula)
    except kaiki.KaikiError as error:
        shown = str(error)
    else:
        shown = str(model)
        assert model.n == 60
        assert len(set(model.terms)) == len(model.coef) > 0
    assert "\x1b" not in shown


ARITHMETIC = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-{}".format),
    ),
)


@given(ARITHMETIC)
def test_arithmetic_has_pythons_precedence_and_its_spelling_parses_back(text):
    values = {"a": np.float64(1.3), "b": np.float64(0.7)}
    node = parse_expression(text)
    with np.errstate(all="ignore"):
        expected = eval(
            text.replace("2", "f(2)").replace("0.5", "f(0.5)"), {"f": np.float64}, values
        )
        np.testing.assert_allclose(
            [evaluate(node, values), evaluate(parse_expression(node.text), values)], expected, 1e-12
        )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derivatives_match_differences(function):
    node = parse_expression(f"{function}(x/y - 0.1)^3 * y^x - -x")
    x, y, h = 0.5, 0.8, 1e-6
    at = lambda x, y: evaluate(node, {"x": x, "y": y})  # noqa: E731
    value, gradient = value_and_gradient(node, "xy", np.array([x, y]))
    assert math.isclose(value, at(x, y))
    np.testing.assert_allclose(
        gradient * 2 * h, [at(x + h, y) - at(x - h, y), at(x, y + h) - at(x, y - h)], rtol=1e-6
    )
