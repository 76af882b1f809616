"""The shared collections of messy and published files, against the fits of their clean forms."""

import json
from pathlib import Path

import pytest

import kaiki
from kaiki.data import CommandLineFile

SHARED = Path(__file__).parents[2] / "../shared"
if not SHARED.is_dir():
    pytest.skip("../shared is absent", allow_module_level=True)
CASES = [
    pytest.param(SHARED / folder / case["file"], case, id=case["file"])
    for folder in ("messy", "downloads")
    for case in json.loads((SHARED / folder / "cases.json").read_text(encoding="utf-8"))
]


def fit(path, arguments):
    formula = arguments[0] if len(arguments) % 2 else None
    options = arguments[len(arguments) % 2 :]
    names = [name.removeprefix("--") for name in options[::2]]
    return kaiki.fit(CommandLineFile(path, **dict(zip(names, options[1::2], strict=True))), formula)


@pytest.mark.parametrize(("path", "case"), CASES)
def test_shared_file(path, case):
    try:
        model = fit(path, case["args"])
    except kaiki.DataError as error:
        message = str(error)
    else:
        assert case["expect"] != "message"
        assert (model.n, model.coef) == (case["n"], pytest.approx(case["coef"], rel=1e-9))
        return
    assert case["expect"] != "same", message
    assert case["file"] in message
    assert case.get("mentions", "") in message
