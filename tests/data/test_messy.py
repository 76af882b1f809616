"""The shared collection of messy files, each against the coefficients of its clean form."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from data.reading import collect

from kaiki.data import File, Kind, open_source
from kaiki.errors import DataError

FOLDER = Path(__file__).parents[2] / "../shared/messy"
if not FOLDER.is_dir():
    pytest.skip("../shared/messy is absent", allow_module_level=True)
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


def fit(case):
    formula, *options = case["args"] or ["y ~ x1 + x2"]
    names = [name.strip(" `") for name in re.split("[~+]", formula)]
    source = open_source(File(FOLDER / case["file"], encoding=options[1] if options else "utf-8"), names)
    table = collect(source, {name: source.kind(name) for name in names})
    assert {source.kind(name) for name in names} == {Kind.NUMBER}
    rows = np.array(list(table.values()), float).T
    rows = rows[~np.isnan(rows).any(axis=1)]
    return len(rows), np.linalg.lstsq(np.c_[np.ones(len(rows)), rows[:, 1:]], rows[:, 0])[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_messy_file(case):
    try:
        n, coef = fit(case)
    except DataError as error:
        message = str(error)
    else:
        assert case["expect"] != "message"
        assert (n, coef) == (case["n"], pytest.approx(case["coef"], rel=1e-9))
        return
    assert case["expect"] != "same", message
    assert case["file"] in message
    assert case.get("mentions", "") in message
