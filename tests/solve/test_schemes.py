"""Validating forwards in time, and by cluster. All the data is synthetic."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from click.testing import CliRunner

import kaiki
from kaiki.cli.fit import command

FIRST_DAY = np.datetime64("2020-01-01")


def sales(rows, seed=0):
    """Three rows a day, in no order."""
    random = np.random.default_rng(seed)
    day = random.permutation(rows) // 3
    x = random.standard_normal(rows)
    shop = random.choice(list("abcdefghijkl"), rows)
    return {
        "day": FIRST_DAY + day,
        "x": x,
        "shop": shop,
        "w": random.uniform(0.5, 2, rows),
        "y": (6 * day / rows) ** 2 + x + (shop == "a") + random.standard_normal(rows),
    }


def take(table, rows):
    return {name: column[rows] for name, column in table.items()}


def refit_squares(table, formula, training, held_out, **options):
    model = kaiki.fit(take(table, training), formula, weights="w", **options)
    errors = model.predict(take(table, held_out)) - table["y"][held_out]
    return table["w"][held_out] @ errors**2, table["w"][held_out].sum()


def forward_refits(table, formula, times, starts, **options):
    """Each block's Σw·e² and Σw."""
    ends = [*starts[1:], np.inf]
    blocks = [
        refit_squares(table, formula, times < start, (times >= start) & (times < end), **options)
        for start, end in zip(starts, ends, strict=True)
    ]
    return np.transpose(blocks)


@pytest.mark.parametrize("rows", [300, 30_000])
@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"lasso": 0.02}])
def test_a_dated_model_predicts_each_block_from_the_earlier_rows(rows, options):
    table = sales(rows)
    formula = "y ~ poly(day, 2) + x + shop"
    model = kaiki.fit(table, formula, weights="w", cv=5, **options)
    found = model.validation
    days = table["day"].astype(float)
    assert (found.scheme, found.by, found.folds) == ("forward", "day", 5)
    assert [np.mean(days < start) for start in found.starts] == [0.5, 0.6, 0.7, 0.8, 0.9]

    squares, weights = forward_refits(table, formula, days, found.starts, **options)
    np.testing.assert_allclose(found.fold_mse, squares / weights, rtol=1e-7)
    assert found.held_out_mse == pytest.approx(squares.sum() / weights.sum(), rel=1e-7)
    residuals = model.predict(table) - table["y"]
    assert found.training_mse == pytest.approx(np.average(residuals**2, weights=table["w"]))


def test_a_random_walk_gets_a_low_degree_and_an_honest_error():
    days = FIRST_DAY + np.arange(1100)
    ratios = []
    for seed in range(9):
        walk = np.random.default_rng(seed).standard_normal(1100).cumsum()
        model = kaiki.fit({"day": days[:1000], "y": walk[:1000]}, degree="auto")
        assert model.degree <= 3
        later = np.mean((model.predict({"day": days[1000:]}) - walk[1000:]) ** 2)
        ratios.append(later / model.validation.held_out_mse)
    assert 1 / 3 < np.median(ratios) < 3


@pytest.mark.parametrize("options", [{}, {"ridge": "auto"}, {"lasso": "auto"}])
def test_a_true_curve_is_still_found(options):
    assert kaiki.fit(sales(900), "y ~ day + x", degree="auto", **options).degree == 2


def test_blocks_do_not_depend_on_how_the_rows_come(tmp_path):
    random = np.random.default_rng(1)
    seconds = random.integers(0, 10**8, 40_000)  # more times than are counted one by one
    table = pa.table({"t": seconds.astype("M8[s]"), "y": random.standard_normal(len(seconds))})
    pyarrow.csv.write_csv(table[:999], tmp_path / "a.csv")
    pyarrow.csv.write_csv(table[999:], tmp_path / "b.csv")
    want = kaiki.fit(table, cv=4).validation
    shares = [np.mean(seconds / 86_400 < start) for start in want.starts]
    np.testing.assert_allclose(shares, [0.5, 0.625, 0.75, 0.875], atol=1e-3)
    stream = iter(table.to_batches(7_000))
    for data in (table.sort_by("t"), stream, [tmp_path / "b.csv", tmp_path / "a.csv"]):
        found = kaiki.fit(data, cv=4).validation
        np.testing.assert_array_equal(found.starts, want.starts)
        np.testing.assert_allclose(found.fold_mse, want.fold_mse, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cv_by": "shop"}])
def test_dask_gives_the_same_folds(options):
    dd = pytest.importorskip("dask.dataframe")
    frame = pa.table(sales(300)).to_pandas(date_as_object=False)
    want = kaiki.fit(frame, "y ~ day + x", cv=4, **options).validation
    found = kaiki.fit(dd.from_pandas(frame, 3), "y ~ day + x", cv=4, **options).validation
    np.testing.assert_allclose(found.fold_mse, want.fold_mse, rtol=1e-9)


@pytest.mark.parametrize(("rows", "blocks"), [(3, 2), (4, 2), (12, 6), (50, 10)])
def test_a_small_table_goes_forwards_too(rows, blocks):
    table = {"day": FIRST_DAY + np.arange(rows), "y": np.sin(np.arange(rows))}
    found = kaiki.fit(table, degree="auto").validation
    assert (found.scheme, found.folds, found.leave_one_out) == ("forward", blocks, False)


def test_two_dates_are_too_few_to_go_forwards():
    table = sales(6)
    assert kaiki.fit(table, "y ~ day", cv=3).validation.scheme == "random"
    with pytest.raises(kaiki.DataError, match='at least 3 different values of "day"'):
        kaiki.fit(table, "y ~ day", cv_scheme="forward")


def test_blocks_share_the_rows_that_are_fitted():
    table = sales(300)
    table["y"][table["day"] < FIRST_DAY + 60] = np.nan
    starts = kaiki.fit(table, "y ~ day", cv=2).validation.starts
    assert list(starts - FIRST_DAY.astype(float)) == [80, 90]


def test_forwards_by_position_or_by_a_column_outside_the_model():
    table = sales(300)
    table["year"] = np.where(np.arange(300) % 7 == 0, np.nan, table["day"].astype(float) // 10)
    plain = kaiki.fit(table, "y ~ x", weights="w")
    for by, times in [(None, np.arange(300)), ("year", table["year"])]:
        model = kaiki.fit(table, "y ~ x", weights="w", cv=3, cv_scheme="forward", cv_by=by)
        squares, weights = forward_refits(table, "y ~ x", times, model.validation.starts)
        np.testing.assert_allclose(model.validation.fold_mse, squares / weights, rtol=1e-9)
        np.testing.assert_allclose(model.coef, plain.coef, rtol=1e-12)


@pytest.mark.parametrize("options", [{"cv_by": "shop"}, {"cluster": "shop"}])
def test_cluster_folds_hold_out_whole_clusters(options):
    table = sales(200)
    found = kaiki.fit(table, "y ~ x", weights="w", cv=20, **options).validation
    assert (found.scheme, found.by, found.folds) == ("cluster", "shop", 12)
    want = []
    for shop in np.unique(table["shop"]):
        own = table["shop"] == shop
        squares, weight = refit_squares(table, "y ~ x", ~own, own)
        want.append(squares / weight)
    np.testing.assert_allclose(np.sort(found.fold_mse), np.sort(want), rtol=1e-9)


def test_random_folds_can_be_chosen_and_are_the_default_without_a_trend():
    table = sales(300)
    table["end"] = table["day"] + np.arange(300) % 5
    assert kaiki.fit(table, "y ~ I(end - day)", cv=5).validation.scheme == "random"
    found = kaiki.fit(table, "y ~ day", weights="w", cv=2, cv_scheme="random").validation
    second = found.fold_of_rows(300) == 1
    squares, weight = refit_squares(table, "y ~ day", ~second, second)
    assert found.fold_mse[1] == pytest.approx(squares / weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv_scheme": "backward"}, "cv_scheme is"),
        ({"cv_scheme": "cluster"}, "cv_by="),
        ({"cv_scheme": "random", "cv_by": "shop"}, "go by no column"),
        ({"cv_scheme": "forward", "cv_by": "shop"}, "holds text"),
        ({"cv_by": [1, 2]}, "a column's name"),
        ({"cv_by": "shoop"}, "shop"),
    ],
)
def test_a_scheme_that_cannot_work_is_refused(options, message):
    with pytest.raises(kaiki.KaikiError, match=message):
        kaiki.fit(sales(30), "y ~ x", **options)


def test_the_scheme_is_told_and_saved(tmp_path):
    path = tmp_path / "model.json"
    model = kaiki.fit(sales(90), "y ~ day", cv=3)
    model.save(path)
    loaded = kaiki.load(path)
    assert 'Validating forwards by "day"' in str(loaded)
    assert loaded.validation.to_dict() == model.validation.to_dict()
    with pytest.raises(kaiki.UsageError, match="forward scheme"):
        loaded.validation.fold_of_rows(90)

    saved = json.loads(path.read_text())
    saved["validation"]["scheme"] = "sideways"
    path.write_text(json.dumps(saved))
    with pytest.raises(kaiki.KaikiError):
        kaiki.load(path)


@pytest.mark.parametrize(
    ("flags", "scheme"),
    [("--cv 4", "forward"), ("--cv-scheme random", "random"), ("--cv-by shop --seed 1", "cluster")],
)
def test_the_command_line_chooses_a_scheme(tmp_path, flags, scheme):
    pyarrow.csv.write_csv(pa.table(sales(90)), tmp_path / "sales.csv")
    arguments = [str(tmp_path / "sales.csv"), "y ~ day", "--json", *flags.split()]
    result = CliRunner().invoke(command, arguments)
    assert json.loads(result.stdout)["validation"]["scheme"] == scheme
