"""`update(..., forget=)`."""

import json
import subprocess
import sys

import numpy as np
import pytest

import kaiki

STATISTICS = ["coef", "stderr", "p", "sigma", "df_resid", "adj_r_squared", "f_p", "aic", "bic"]


def draw(seed, rows=40, slope=2.0):
    random = np.random.default_rng(seed)
    x, noise = random.standard_normal((2, rows))
    return {
        "x": x + 1000,
        "g": np.resize(["a", "b"], rows),
        "w": random.uniform(1, 3, rows),
        "y": slope * x + noise,
    }


def joined(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@pytest.mark.parametrize("rows", [40, 30_000])
def test_coefficients_are_those_of_the_weighted_fit(rows):
    parts = [draw(seed, rows, slope=seed) for seed in range(4)]
    model = kaiki.fit(parts[0], "y ~ x + g", weights="w")
    for part in parts[1:]:
        model = model.update(part, forget=0.3)

    table = joined(*parts)
    root = np.sqrt(table["w"] * np.repeat(0.3 ** np.arange(3, -1, -1), rows))
    terms = np.column_stack([np.ones(4 * rows), table["x"] - 1000, table["g"] == "b"])
    want = np.linalg.lstsq(terms * root[:, None], table["y"] * root)[0]
    np.testing.assert_allclose(model.coef[1:], want[1:], rtol=1e-9)
    assert model.n == 4 * rows


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"ridge": 0.2}, {"lasso": 0.1}])
def test_half_of_every_row_twice_is_every_row_once(options):
    old, new = draw(0), draw(1, slope=-1)
    model = kaiki.fit(joined(old, old), "y ~ x + g", **options).update(new, forget=0.5)
    want = kaiki.fit(joined(old, new), "y ~ x + g", **options)
    for name in STATISTICS:
        np.testing.assert_allclose(getattr(model, name), getattr(want, name), rtol=1e-9)


def test_sigma_stays_the_size_of_the_noise():
    model = kaiki.fit(draw(0), "y ~ x")
    for seed in range(1, 100):
        model = model.update(draw(seed, slope=2 if seed < 50 else -2), forget=0.8)
    assert model.coef[1] == pytest.approx(-2, abs=0.2)
    assert model.sigma == pytest.approx(1, abs=0.15)
    assert model.df_resid == pytest.approx(40 / 0.2 - 2)
    assert "the 4,000 rows count as 200.0" in " ".join(model.notes)


@pytest.mark.parametrize("gone", ["a", "b"])
@pytest.mark.parametrize("factor", [1e-5, 1e-40])
def test_a_level_that_no_longer_occurs_spoils_nothing(gone, factor):
    model = kaiki.fit(draw(0), "y ~ x + g")
    for seed in range(1, 12):
        new = draw(seed) | {"g": np.resize(sorted({"a", "b", "c"} - {gone}), 40)}
        model = model.update(new, forget=factor)
    np.testing.assert_allclose(
        model.predict(new), kaiki.fit(new, "y ~ x + g").predict(new), atol=1e-4
    )


def test_every_group_forgets():
    old, new = draw(0), draw(1, slope=-1)
    groups = kaiki.fit_groups(joined(old, old), "y ~ x", by="g").update(new, forget=0.5)
    want = kaiki.fit_groups(joined(old, new), "y ~ x", by="g")
    for key in "ab":
        np.testing.assert_allclose(groups[key].stderr, want[key].stderr, rtol=1e-9)
    np.testing.assert_allclose(groups.table()["p"], want.table()["p"], rtol=1e-7)


def test_what_is_forgotten_is_saved_and_merged(tmp_path):
    model = kaiki.fit(draw(0), "y ~ x").update(draw(1), forget=0.33)
    model.save(tmp_path / "m.json")
    loaded = kaiki.load(tmp_path / "m.json")
    assert loaded.to_dict() == model.to_dict()
    assert kaiki.merge([loaded, model]).df_resid == pytest.approx(2 * 1.33 * 40 - 2)
    assert "F(1, 51.2)" in str(loaded)
    with pytest.raises(kaiki.UsageError, match="partly forgotten"):
        loaded.diagnose(joined(draw(0), draw(1)))


@pytest.mark.parametrize("factor", [0, -0.5, 1.1, float("nan"), "0.9", None, True])
def test_a_bad_factor_is_refused(factor):
    with pytest.raises(kaiki.UsageError, match="above 0 and at most 1"):
        kaiki.fit(draw(0), "y ~ x").update(draw(1), forget=factor)


@pytest.mark.slow
def test_the_command(tmp_path):
    model = kaiki.fit({"x": [1, 2, 3], "y": [4, 7, 7]}, "y")
    model.save(tmp_path / "m.json")
    command = [sys.executable, "-m", "kaiki", "update", tmp_path / "m.json", "-"]
    run = subprocess.run(
        [*command, "--forget", "0.25", "--json"],
        input="x,y\n4,9\n5,8\n",
        capture_output=True,
        text=True,
        check=True,
    )
    want = np.polyfit([1, 2, 3, 4, 5], [4, 7, 7, 9, 8], 1, w=[0.5, 0.5, 0.5, 1, 1])
    np.testing.assert_allclose(json.loads(run.stdout)["coef"], want[::-1], rtol=1e-12)
