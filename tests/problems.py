"""Hard least-squares problems with their exact answers."""

import numpy as np
from hypothesis import strategies as st
from oracle import Exact, least_squares

UNITS = st.sampled_from([1.0, 0.1, 1e-9, 1e12, 1e-30])
OFFSETS = st.sampled_from([0.0, 3.0, 2000.0, 1e6])
NOISE = st.sampled_from([1.0, 1e-3, 1e-9, 0.0])


@st.composite
def problems(draw, rows):
    """A table, a formula, and that formula's exact columns."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    shapes = [
        random.standard_normal(rows),
        np.exp(random.standard_normal(rows)),
        np.linspace(0, 1, rows),
    ]
    a = draw(st.sampled_from(shapes))
    b = draw(st.sampled_from([1.0, 1e-3, 1e-6])) * random.standard_normal(rows) + a
    table = {
        "a": (a + draw(OFFSETS)) * draw(UNITS),
        "b": b * draw(UNITS),
        "g": np.sort(random.choice(["u", "v"], rows)),
    }
    table["y"] = (2 * a - b + draw(NOISE) * random.standard_normal(rows) + draw(OFFSETS)) * draw(
        UNITS
    )
    table["w"] = np.exp(draw(st.sampled_from([0, 4])) * random.standard_normal(rows)) * draw(UNITS)
    a = Exact.of(table["a"])
    b = Exact.of(table["b"])
    v = Exact.of(table["g"] == "v")
    designs = {
        "a + b": [a, b],
        "0 + b + a": [b, a],
        "a + a^2 + a^3 + a^4": [a, a**2, a**3, a**4],
        "a^3 + a^2 + a + b": [a**3, a**2, a, b],
        "0 + a + a^2 + a^3": [a, a**2, a**3],
        "a*g + b": [a, v, a * v, b],
        "0 + g + poly(a, 3)": [Exact.of(table["g"] == "u"), v, a, a**2, a**3],
    }
    terms = draw(st.sampled_from(list(designs)))
    return table, f"y ~ {terms}", designs[terms]


def answer_for(table, formula, columns, repeats=1):
    return least_squares(
        columns, table["y"], table["w"], intercept="0 +" not in formula, repeats=repeats
    )
