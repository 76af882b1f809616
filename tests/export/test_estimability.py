"""An export gives no prediction for a row that the fit cannot estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiki

CELSIUS = [0.1, 7.3, 12.9, 18.2, 25.5, 31.7]
TABLE = {
    "c": CELSIUS,
    "f": [1.8 * c + 32 for c in CELSIUS],
    "store": list("aabbcc"),
    "region": list("nnnnss"),
    "dose": [0.0, 0.0, 10.0, 10.0, 10.0, 10.0],
    "line": [1 + 2 * c for c in CELSIUS],
    "y": [1, 3, 4, 6, 8, 10],
}
# Each formula with new rows, and their predictions by hand.
CASES = {
    "line ~ c + f": ({"c": [-40.0, 1e6, 20], "f": [-40.0, 1800032, 68.01]}, [-79, 2000001, np.nan]),
    "y ~ region + store": ({"store": list("acc"), "region": list("nsn")}, [2, 9, np.nan]),
    "y ~ dose + store": ({"store": list("abab"), "dose": [0.0, 10, 10, 0]}, [2, 5, np.nan, np.nan]),
    "y ~ dose + dose^2": ({"dose": [0.0, 10.0, 5.0]}, [2, 7, np.nan]),
}


@pytest.mark.parametrize("formula", CASES)
def test_programs_refuse_rows_that_break_a_dependence(formula, engine):
    rows, expected = CASES[formula]
    assert_allclose(engine(kaiki.fit(TABLE, formula), rows), expected, rtol=1e-9)


@pytest.mark.slow
def test_spreadsheets_refuse_them_too(in_spreadsheet):
    found = in_spreadsheet([(kaiki.fit(TABLE, formula), CASES[formula][0]) for formula in CASES])
    for cells, (_, expected) in zip(found, CASES.values(), strict=True):
        assert_allclose(cells, expected, rtol=1e-9)


def test_too_many_dependences_are_refused():
    random = np.random.default_rng(0)
    model = kaiki.fit(random.normal(size=(200, 800)), random.normal(size=200))
    with pytest.raises(kaiki.LimitError, match="ridge"):
        model.export("python")
