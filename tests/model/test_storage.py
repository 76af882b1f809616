import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiki

FORMULA = "log(price) ~ poly(size, 2) + I(2*size) + district*sqrt(age) + C(rooms)"
SAVED = Path(__file__).parent / "saved"
# The results that are not numbers.
TEXTS = {"formula", "target", "terms", "aliased", "notes", "by", "weights", "errors"}
TEXTS |= {"baselines", "absorbed", "cluster"}


@pytest.mark.parametrize(
    "solver", ["exact", "sgd", kaiki.GradientDescent(rate=0.01, steps=20, scale=True)]
)
def test_a_model_comes_back_whole(solver, houses, tmp_path):
    model = kaiki.fit(houses, FORMULA, weights="rooms", solver=solver)
    model.save(tmp_path / "m.json")
    loaded = kaiki.load(tmp_path / "m.json")
    assert loaded.to_dict() == model.to_dict()
    assert str(loaded) == str(model)
    np.testing.assert_array_equal(loaded.predict_interval(houses), model.predict_interval(houses))
    # An update solves the saved sums again, so it shows whether they came back too.
    np.testing.assert_allclose(loaded.update(houses).coef, model.update(houses).coef, rtol=1e-15)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.model.json")), ids=lambda path: path.name)
def test_files_of_every_format_version_open(path):
    want = json.loads(
        path.with_suffix("").with_suffix(".expected.json").read_text(encoding="utf-8")
    )
    model = kaiki.load(path)
    for name, value in want["results"].items():
        got = model.to_dict()[name]
        if name == "table":
            pd.testing.assert_frame_equal(pd.DataFrame(got), pd.DataFrame(value), rtol=1e-9)
        elif name in ("descent", "validation"):
            assert value is None or {key: got[key] for key in value} == value
        elif name in TEXTS:
            assert got == value
        else:
            np.testing.assert_allclose(
                np.array(got, float), np.array(value, float), rtol=1e-10, atol=1e-12
            )
    predictions = np.array(want["predictions"], float)  # null, for a row with no lag, is NaN
    np.testing.assert_allclose(model.predict(want["rows"]), predictions, rtol=1e-10)
    if want["interval"]:
        weighted = json.loads(path.read_text("utf-8"))["design"]["weights"]
        weights = 1 if weighted else None
        interval = model.predict_interval(want["rows"], weights=weights)
        np.testing.assert_allclose(interval, np.array(want["interval"], float), rtol=1e-10)


def test_a_file_keeps_what_adjusted_means_need():
    """The numbers are those that the model gave before it was saved."""
    means = kaiki.load(SAVED / "v4-conditions.model.json").means("g")
    assert means.level == ("mid", "low", "high")
    np.testing.assert_allclose(means.mean, [20.3495066815, 20.5870880175, 21.0897713757], rtol=1e-9)


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_every_format_version_update(version, houses):
    old = kaiki.load(SAVED / f"v{version}-chosen.model.json")
    model = old.update(houses)
    twice = kaiki.fit([houses, houses], old.formula, degree=old.degree, ridge=old.ridge)
    np.testing.assert_allclose(model.coef, twice.coef, rtol=1e-9)
    assert model.notes[-1].startswith(f"Kept degree {old.degree} and ridge")


@pytest.fixture
def saved(houses, tmp_path):
    kaiki.fit(houses, FORMULA).save(tmp_path / "m.json")
    return tmp_path / "m.json"


def test_a_file_may_be_laid_out_anew(saved):
    want = kaiki.load(saved).to_dict()
    saved.write_text(
        json.dumps(json.loads(saved.read_text()), indent=4, sort_keys=True, ensure_ascii=False),
        "utf-8",
    )
    assert kaiki.load(saved).to_dict() == want


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"count": [2', '"count": [3'), "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: '{"coef": [1, 2]}', "not a Kaiki model"),
        (
            lambda text: text.replace('"version": 4', '"version": 99'),
            "version 99, from a newer Kaiki",
        ),
    ],
)
def test_a_bad_file_gets_a_clear_error(spoil, message, saved):
    saved.write_text(spoil(saved.read_text()))
    with pytest.raises(kaiki.ModelFileError, match=message):
        kaiki.load(saved)


def test_a_missing_or_huge_file_is_refused(saved):
    with pytest.raises(kaiki.ModelFileError, match="No such file"):
        kaiki.load(saved.with_name("other.json"))
    os.truncate(saved, 512 * 2**20 + 1)
    with pytest.raises(kaiki.LimitError):
        kaiki.load(saved)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield from places(value[key], (*path, key))


ODD_NUMBERS = [-1, 0, 1, 2, 10**30, 0.5, 1e308]
ODD_OTHERS = [None, True, "", "x", "__import__('os')", [], [[]], [0], [[0, 1]], {}]
FORGED = ["v1-descent", "v2-groups", "v2-levels", "v2-block"]
FORGED += ["v4-absorbed", "v4-conditions", "v4-rates", "v4-series"]
ODD = st.sampled_from(ODD_NUMBERS + ODD_OTHERS)


def checksum(body):
    """Hash the values as a saved file does: with sorted keys, and every number a float."""
    values = json.loads(json.dumps(body), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def write_signed(path, body):
    unsigned = {key: value for key, value in body.items() if key != "sha256"}
    path.write_text(json.dumps(unsigned | {"sha256": checksum(unsigned)}))


def test_an_edit_with_a_right_checksum_is_read(saved):
    """Otherwise the checksum alone would stop every forgery in the next test."""
    write_signed(saved, json.loads(saved.read_text("utf-8")) | {"notes": ["Edited."]})
    assert kaiki.load(saved).notes == ("Edited.",)


def assert_usable(model, path):
    """It prints, saves whole, and predicts a row or refuses it with an error of Kaiki's own."""
    results = json.dumps(model.to_dict(), allow_nan=False)
    model.save(path)
    again = kaiki.load(path)
    assert json.dumps(again.to_dict()) == results
    assert str(again) == str(model)
    row = {"size": [80], "age": [None], "district": [None], "rooms": [3], "x1": [1], "x2": [2]}
    with suppress(kaiki.KaikiError):
        assert np.shape(model.predict(row)) == (1,)
        assert np.shape(model.predict_interval(row)) == (2, 1)


@pytest.mark.slow
@settings(max_examples=1000)
@given(st.data())
def test_a_forged_file_gives_a_usable_model_or_is_refused_by_name(tmp_path_factory, data):
    name = data.draw(st.sampled_from(FORGED))
    body = json.loads((SAVED / f"{name}.model.json").read_text())
    del body["sha256"]
    *parents, last = data.draw(st.sampled_from(list(places(body))[1:]))
    holder = body
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(ODD)
    path = tmp_path_factory.getbasetemp() / "forged.json"
    write_signed(path, body)

    try:
        model = kaiki.load(path)
    except kaiki.ModelFileError as error:
        refusal = str(error)
    else:
        refusal = None
    if refusal is None:
        assert_usable(model, path)
    else:
        assert "forged.json" in refusal


def test_a_failed_save_leaves_the_old_file(saved, points, monkeypatch):
    before = saved.read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(kaiki.OutputError, match="No space left"):
        kaiki.fit(points).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_links_and_permissions_and_spares_the_data(saved, tmp_path):
    data = tmp_path / "t.csv"
    link = tmp_path / "link.json"
    data.write_text("x,y\n1,2\n2,3\n3,5\n")
    link.symlink_to(saved)
    saved.chmod(0o600)
    model = kaiki.fit(data)
    model.save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert kaiki.load(saved).n == 3
    with pytest.raises(kaiki.UsageError, match="is an input"):
        model.save(data)


@pytest.mark.parametrize("path", [None, "", "a\0", 3])
def test_what_is_not_a_path_is_refused(path, points):
    for use in (kaiki.load, kaiki.fit(points).save):
        with pytest.raises(kaiki.UsageError, match="not a file's path"):
            use(path)
