"""An update, a merge or a group succeeds wherever one fit does, and says how many digits hold."""

import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from oracle import Exact, assert_promise, least_squares

import kaiki


def joined(parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def updated(parts, formula, **options):
    return reduce(kaiki.Model.update, parts[1:], kaiki.fit(parts[0], formula, **options))


def merged(parts, formula, **options):
    return kaiki.merge([kaiki.fit(part, formula, **options) for part in parts])


def grouped(parts, formula, **options):
    table = joined(parts)
    return kaiki.fit_groups(
        table | {"all": np.zeros(len(table["y"]))}, formula, by="all", **options
    )[0]


def streamed(parts, formula, **options):
    return kaiki.fit(pa.table(joined(parts)).to_reader(max_chunksize=7000), formula, **options)


# A short stream is kept, so it can be read again in greater precision. The other ways cannot.
READ_ONCE = [updated, merged, grouped]
WAYS = [*READ_ONCE, streamed]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(3))
def test_days_with_a_timestamp_keep_the_promise(way, seed):
    random = np.random.default_rng(seed)
    days = []
    for day in range(6):
        x, noise = random.standard_normal((2, 12_000))
        days.append({"t": 19_800 + day + random.random(12_000), "x": x, "y": x + noise})
    model = way(days, "y ~ t*x")
    table = joined(days)
    t = Exact.of(table["t"])
    x = Exact.of(table["x"])
    assert_promise(model, least_squares([t, x, t * x], table["y"]))
    assert not model.notes


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["x + region + store", "x*region + x*store", "x + size + store"])
def test_stores_nested_in_regions(way, terms, weights):
    random = np.random.default_rng(0)
    stores = []
    for number in range(3):
        x, y, log_weight = random.standard_normal((3, 12_000))
        own = {"store": f"S{number}", "region": f"R{number // 2}", "size": 0.1 * number**2}
        stores.append({name: np.full(len(x), value) for name, value in own.items()})
        stores[-1] |= {"x": x, "y": y, "w": np.exp(log_weight)}
    model = way(stores, f"y ~ {terms}", weights=weights)
    whole = kaiki.fit(joined(stores), f"y ~ {terms}", weights=weights)
    assert model.aliased == whole.aliased != ()
    np.testing.assert_allclose(model.coef, whole.coef, atol=1e-10)


@pytest.mark.parametrize("way", READ_ONCE)
@pytest.mark.parametrize("gap", [1e-11, 1e-12])
def test_the_digits_that_a_note_claims_hold(way, gap):
    a, noise, y = np.random.default_rng(7).standard_normal((3, 30_000))
    table = {"a": a, "b": a + gap * noise, "y": y}
    halves = [{name: values[start::2] for name, values in table.items()} for start in (0, 1)]
    model = way(halves, "y ~ a + b")
    answer = least_squares([a, table["b"]], y)
    digits = int(re.search(r"about (\d+) correct digits", " ".join(model.notes))[1])
    assert 3 <= digits <= 9
    np.testing.assert_allclose(model.coef[1:], answer.coef[1:], rtol=10.0**-digits)
    np.testing.assert_allclose(model.stderr, answer.stderr, rtol=10.0**-digits)


@pytest.mark.parametrize("way", READ_ONCE)
def test_a_sigma_that_cannot_be_measured_is_bounded(way):
    random = np.random.default_rng(1)
    parts = []
    for _ in range(2):
        start = np.floor(random.uniform(1.7e9, 1.73e9, 12_000))
        end = start + random.exponential(5, 12_000).round()
        parts.append(
            {"start": start, "end": end, "y": end - start + 1e-10 * random.standard_normal(12_000)}
        )
    model = way(parts, "y ~ start + end")
    np.testing.assert_allclose(model.coef[1:], [-1, 1], rtol=1e-10)
    assert 1e-10 < float(re.search(r"sigma is at most (\S+)\.", " ".join(model.notes))[1]) < 1e-5
    assert "perfect" not in " ".join(model.notes)


def test_rounding_that_rivals_the_standard_errors_is_refused():
    random = np.random.default_rng(7)
    a, noise, y = random.standard_normal((3, 300_000))
    halves = [{"a": a[i::2], "b": (a + 8e-15 * noise)[i::2], "y": y[i::2]} for i in (0, 1)]
    with pytest.raises(kaiki.PrecisionError, match='determine "b" almost exactly'):
        merged(halves, "y ~ a + b")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("terms", ["x + C(a):C(b)", "x + C(b)*C(a)"])
def test_only_filled_cells_count_as_columns(way, terms, tmp_path):
    random = np.random.default_rng(0)
    parts = []
    for first in (0, 30):
        a = first + random.integers(0, 40, 3000)
        b = (a + random.integers(0, 2, 3000)) % 70
        x, y = random.standard_normal((2, 3000))
        parts.append({"a": a, "b": b, "cell": 100 * a + b, "x": x, "y": y})
    way(parts, f"y ~ {terms}").save(tmp_path / "m.json")
    model = kaiki.load(tmp_path / "m.json")
    table = joined(parts)
    by_cell = kaiki.fit(table, "y ~ x + C(cell)")
    assert model.df_resid == 6000 - 141
    np.testing.assert_allclose(
        [model.coef[1], model.stderr[1]], [by_cell.coef[1], by_cell.stderr[1]], rtol=1e-9
    )
    np.testing.assert_allclose(
        model.predict_interval(table), by_cell.predict_interval(table), atol=1e-9
    )
    with pytest.warns(kaiki.KaikiWarning, match="unseen level"):
        assert np.isnan(model.predict({"a": [0], "b": [35], "x": [0]})).all()


def test_notes_on_one_update_do_not_outlive_it(points):
    table = pa.table(points)
    idle = kaiki.fit(table).update(table[:0])
    assert idle.notes == ("The new table has no rows to add.",)
    assert idle.update(table).notes == kaiki.merge([idle, idle]).notes == ()


def test_a_stream_whose_term_is_too_wide_for_a_summary():
    X = np.random.default_rng(0).uniform(0.5, 1.5, (50, 12))
    table = pa.table({f"x{i}": X[:, i] for i in range(12)} | {"y": 1 + 2 * X.prod(axis=1)})
    model = kaiki.fit(table.to_reader(), "y ~ " + ":".join(table.column_names[:-1]))
    np.testing.assert_allclose(model.coef, [1, 2], rtol=1e-9)
