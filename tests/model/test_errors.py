"""Each kind of standard errors, against its textbook formula in NumPy. The data is synthetic."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from scipy import stats

import kaiki
from kaiki.cli.fit import command
from kaiki.model.storage.file import checksum

KINDS = {
    "hc0": {"errors": "hc0"},
    "hc1": {"errors": "hc1"},
    "hc2": {"errors": "hc2"},
    "hc3": {"errors": "hc3"},
    "hac": {"errors": "hac", "lags": 5},
    "one way": {"cluster": "firm"},
    "two ways": {"cluster": ["firm", "year"]},
}
every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)


def make_panel(size=900, firms=40, years=35, seed=0):
    random = np.random.default_rng(seed)
    firm = random.integers(firms, size=size)
    year = random.integers(years, size=size)
    a, b, noise = (
        random.standard_normal((3, size))
        + random.standard_normal((3, firms))[:, firm]
        + random.standard_normal((3, years))[:, year]
    )
    y = 2 + a + noise * (1 + np.abs(b))
    return {"y": y, "a": a, "b": b, "w": random.uniform(1, 9, size), "firm": firm, "year": year}


@pytest.fixture
def panel():
    return make_panel()


def sum_clusters(scores, labels):
    codes = np.unique(labels, return_inverse=True)[1]
    sums = np.array([np.bincount(codes, column) for column in scores.T])
    return sums @ sums.T, sums.shape[1]


def sandwich(table, *, errors=None, lags=None, cluster=None, weights=None):
    """Return the coefficients of y ~ a + b, their covariance, and the degrees of freedom of t."""
    n = len(table["y"])
    roots = np.sqrt(table[weights]) if weights else np.ones(n)
    X = np.column_stack([np.ones(n), table["a"], table["b"]]) * roots[:, None]
    bread = np.linalg.inv(X.T @ X)
    coef = bread @ X.T @ (table["y"] * roots)
    scores = X * (table["y"] * roots - X @ coef)[:, None]
    df = n - 3
    if cluster:
        columns = [table[name] for name in np.atleast_1d(cluster)]
        meats, counts = zip(*(sum_clusters(scores, column) for column in columns), strict=True)
        meat = sum(meats)
        if len(columns) == 2:
            meat -= sum_clusters(scores, columns[0] * 10**6 + columns[1])[0]
        df = min(counts) - 1
        meat *= (df + 1) / df * (n - 1) / (n - 3)
    else:
        leverage = np.sum(X @ bread * X, axis=1)
        scores /= (1 - leverage[:, None]) ** {"hc2": 0.5, "hc3": 1}.get(errors, 0)
        meat = scores.T @ scores
        for lag in range(1, (lags or 0) + 1):
            product = scores[lag:].T @ scores[:-lag]
            meat += (1 - lag / (lags + 1)) * (product + product.T)
        if errors in ("hc1", "hac"):
            meat *= n / (n - 3)
    return coef, bread @ meat @ bread, df


def assert_errors(model, table, **options):
    _, covariance, df = sandwich(table, **options)
    np.testing.assert_allclose(model.stderr[:3], np.sqrt(covariance.diagonal()), rtol=1e-9)
    assert model.df_t == df


def rows_of(table, rows):
    return {name: column[rows] for name, column in table.items()}


@every_kind
@pytest.mark.parametrize("weights", [None, "w"])
def test_tests_and_intervals_of_a_saved_model_use_its_errors(panel, options, weights, tmp_path):
    fitted = kaiki.fit(panel, "y ~ a + b + I(a + b)", weights=weights, **options)
    fitted.save(tmp_path / "m.json")
    model = kaiki.load(tmp_path / "m.json")
    assert str(model) == str(fitted)
    assert model.to_dict() == fitted.to_dict()
    assert_errors(model, panel, weights=weights, **options)

    coef, covariance, df = sandwich(panel, weights=weights, **options)
    stderr = np.sqrt(covariance.diagonal())
    quantile = stats.t.ppf(0.975, df)
    np.testing.assert_allclose(model.p[:3], 2 * stats.t.sf(abs(coef / stderr), df), rtol=1e-7)
    np.testing.assert_allclose(model.ci_high[:3], coef + quantile * stderr, rtol=1e-9)
    f = coef[1:] @ np.linalg.solve(covariance[1:, 1:], coef[1:]) / 2
    np.testing.assert_allclose([model.f_statistic, model.f_p], [f, stats.f.sf(f, 2, df)], rtol=1e-7)

    row = np.array([1, 3, -2])
    low, high = model.predict_interval({"a": [3], "b": [-2]}, "confidence")
    np.testing.assert_allclose(high - low, 2 * quantile * np.sqrt(row @ covariance @ row))

    found = kaiki.compare(kaiki.fit(panel, "y ~ a", weights=weights), model)
    np.testing.assert_allclose([found.f_statistic, found.p], [model.t[2] ** 2, model.p[2]])


def test_an_interval_for_a_new_observation_is_classical(panel):
    clustered = kaiki.fit(panel, "y ~ a", cluster="firm").predict_interval({"a": [1]})
    np.testing.assert_allclose(clustered, kaiki.fit(panel, "y ~ a").predict_interval({"a": [1]}))


@every_kind
def test_far_from_zero_no_digit_is_lost(panel, options):
    panel["a"] = np.round(panel["a"] * 1024) / 1024
    near = kaiki.fit(panel, "y ~ a + b", **options)
    far = kaiki.fit(panel | {"a": panel["a"] + 2**40}, "y ~ a + b", **options)
    np.testing.assert_allclose(far.stderr[1:], near.stderr[1:], rtol=1e-11)


@every_kind
def test_a_stream_of_short_tables_gives_the_same(options):
    panel = make_panel(size=200, firms=9, years=8, seed=1)
    parts = (rows_of(panel, rows) for rows in np.split(np.arange(200), [1, 3, 50, 52, 199]))
    assert_errors(kaiki.fit(parts, "y ~ a + b", **options), panel, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hac", "two ways"])
def test_files_and_threads_give_the_same(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("KAIKI_THREADS", "2")
    panel = make_panel(size=600_000, firms=3000, years=50)
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    for path, rows in zip(paths, np.split(np.arange(600_000), [590_000, 590_002]), strict=True):
        pq.write_table(pa.table(rows_of(panel, rows)), path)
    assert_errors(kaiki.fit(paths, "y ~ a + b", **KINDS[kind]), panel, **KINDS[kind])


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["int32", "float", "text", "objects", "coded", "unicode"])
def test_very_many_clusters_are_told_apart(spelling):
    panel = make_panel(size=2**19 + 9, firms=60_000)
    firm = panel["firm"]
    kept = np.ones(len(firm), bool)
    if spelling in ("float", "text", "objects"):
        kept[7::1000] = False
    names = np.array([f"firm é{number}" for number in range(60_000)])
    labels = {
        "int32": lambda: (firm - 2500).astype(np.int32),
        "float": lambda: np.where(kept, firm * 1e6, np.nan),
        "text": lambda: pa.array(names).take(pa.array(firm, mask=~kept)),
        "objects": lambda: np.where(kept, names.astype(object)[firm], None),
        "coded": lambda: pa.DictionaryArray.from_arrays(firm, names),
        "unicode": lambda: names[firm],
    }[spelling]()
    model = kaiki.fit(panel | {"firm": labels}, "y ~ a + b", cluster="firm")
    assert_errors(model, rows_of(panel, kept), cluster="firm")


@pytest.mark.slow
def test_a_cluster_keeps_its_code_when_later_files_spell_it_otherwise(tmp_path):
    panel = make_panel(size=300_000, firms=200_000)
    spellings = ["{}", "{}", " {}          "]
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    parts = np.split(np.arange(300_000), [200_000, 250_000])
    for path, rows, spelling in zip(paths, parts, spellings, strict=True):
        part = rows_of(panel, rows)
        part["firm"] = [spelling.format(f"f{firm}") for firm in part["firm"].tolist()]
        pq.write_table(pa.table(part), path, use_dictionary=False)
    assert_errors(kaiki.fit(paths, "y ~ a + b", cluster="firm"), panel, cluster="firm")


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_rows_with_no_cluster_are_dropped_and_empty_clusters_are_not_counted(panel, solver):
    kept = panel["firm"] > 1
    gappy = panel | {
        "firm": np.where(panel["firm"] == 0, np.nan, panel["firm"]),
        "w": np.where(panel["firm"] == 1, 0, panel["w"]),
    }
    model = kaiki.fit(gappy, "y ~ a + b", cluster="firm", weights="w", solver=solver)
    want = kaiki.fit(rows_of(panel, kept), "y ~ a + b", cluster="firm", weights="w")
    np.testing.assert_allclose(model.stderr, want.stderr, rtol=1e-6)
    assert model.n_clusters == (38,)
    assert 'no value in "firm"' in model.notes[0]


def test_the_output_names_the_errors(panel):
    model = kaiki.fit(panel, "y ~ a + b", cluster=["firm", "year"])
    for text in (str(model), model._repr_html_().replace("&quot;", '"')):
        assert 'clustered by "firm" (40 clusters) and "year" (35 clusters)' in text
        assert "Clustered F(2, 34)" in text
    assert not model.notes
    assert "HC1 error" in str(kaiki.fit(panel, "y ~ a", errors="HC1"))
    assert "Newey-West, 6 lags" in str(kaiki.fit(panel, "y ~ a", errors="hac"))


@pytest.mark.parametrize(
    ("words", "want"),
    [
        ("", ["classical", None, [], []]),
        ("--robust", ["hc3", None, [], []]),
        ("--errors hac --lags 0", ["hac", 0, [], []]),
        ("--cluster firm --cluster year", ["cluster", None, ["firm", "year"], [40, 35]]),
    ],
)
def test_the_command_takes_each_option(panel, words, want, tmp_path):
    pq.write_table(pa.table(panel), tmp_path / "t.parquet")
    arguments = [str(tmp_path / "t.parquet"), "y ~ a", "--json", *words.split()]
    found = json.loads(CliRunner().invoke(command, arguments).output)
    assert [found[key] for key in ("errors", "lags", "cluster", "n_clusters")] == want


def test_few_clusters_bring_a_warning_and_no_f():
    panel = make_panel(firms=2)
    model = kaiki.fit(panel, "y ~ a + b", cluster="firm")
    assert_errors(model, panel, cluster="firm")
    assert np.isnan(model.f_statistic)
    assert "only 2 clusters" in model.notes[0]


def test_lone_rows_do_not_hide_that_the_clusters_are_few():
    i = np.arange(100)
    table = {"firm": np.where(i < 60, i % 5, i), "x": np.sin(i), "y": np.cos(i * i)}
    model = kaiki.fit(table, "y ~ x | firm", cluster="firm")
    assert model.n_clusters == (45,)
    assert "only 5 clusters" in model.notes[-1]


def test_one_cluster_is_refused():
    with pytest.raises(kaiki.DataError, match='same "firm"'):
        kaiki.fit(make_panel(firms=1), "y ~ a", cluster=["year", "firm"])


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_negative_two_way_variance_is_repaired_as_fixest_does(unit):
    panel = make_panel(size=30, firms=3, years=3, seed=3)
    panel["a"] = panel["a"] * unit
    _, covariance, _ = sandwich(panel, cluster=["firm", "year"])
    variances, axes = np.linalg.eigh(covariance)
    assert variances[0] < 0
    model = kaiki.fit(panel, "y ~ a + b", cluster=["firm", "year"])
    np.testing.assert_allclose(model.cov, axes * np.maximum(variances, 0) @ axes.T, rtol=1e-6)
    assert any("negative variance" in note for note in model.notes)


@every_kind
def test_a_term_that_rests_on_one_row_has_no_error(panel, options):
    panel["g"] = np.minimum(np.arange(900), 1)
    model = kaiki.fit(panel, "y ~ 0 + C(g)", **options)
    assert np.isnan(model.stderr).tolist() == [True, False]
    assert np.isnan(model.f_statistic)
    assert "cannot measure" in model.notes[-1]


@every_kind
@pytest.mark.parametrize("size", [2, 12])
def test_a_perfect_fit_has_its_classical_errors(options, size):
    x = np.arange(size)
    table = {"x": x, "y": 2 * x + 1, "firm": x % 3, "year": x % 2}
    if "lags" in options:
        options = {"errors": "hac"}
    model = kaiki.fit(table, "y ~ x", **options)
    np.testing.assert_array_equal(model.stderr, kaiki.fit(table, "y ~ x").stderr)


def test_hac_closes_the_gap_of_a_dropped_row_and_says_so(panel):
    kept = ~np.isin(np.arange(900), [0, 10, 11, 899])
    gappy = panel | {"a": np.where(kept, panel["a"], np.nan)}
    model = kaiki.fit(gappy, "y ~ a + b", **KINDS["hac"])
    assert_errors(model, rows_of(panel, kept), **KINDS["hac"])
    assert "lacks 2 dropped rows" in model.notes[-1]


def test_hac_says_where_dates_are_out_of_order(panel):
    days = np.datetime64("2020-01-01") + np.arange(900)
    swapped = days.copy()
    swapped[[40, 41]] = days[[41, 40]]

    def notes(**dates):
        return kaiki.fit(panel | dates, "y ~ a", errors="hac").notes

    assert '"day" is out of order at row 42' in notes(day=swapped)[0]
    assert not notes(day=days[::-1])
    assert not notes(due=swapped, day=days)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "hc4"}, "kinds of errors are"),
        ({"errors": "hc1", "robust": True}, "Choose one kind"),
        ({"errors": "hac", "cluster": "firm"}, "Choose one kind"),
        ({"errors": "cluster"}, "need a column"),
        ({"lags": 3}, "Only HAC"),
        ({"errors": "hac", "lags": -1}, "whole number"),
        ({"errors": "hac", "lags": 1.5}, "whole number"),
        ({"errors": "hac", "lags": 900}, "fewer lags than rows"),
        ({"cluster": ["firm", "year", "w"]}, "one or two"),
        ({"cluster": "firm", "ridge": 1}, "Clustered standard errors cannot be combined"),
        ({"errors": "hac", "lasso": 1}, "HAC standard errors cannot be combined"),
    ],
)
def test_what_cannot_be_done_is_refused(panel, options, message):
    with pytest.raises(kaiki.UsageError, match=message):
        kaiki.fit(panel, "y ~ a", **options)


@pytest.mark.parametrize("kind", ["hac", "one way"])
def test_correlated_rows_are_not_updated_or_merged(panel, kind):
    model = kaiki.fit(panel, "y ~ a", **KINDS[kind])
    with pytest.raises(kaiki.UsageError, match="standard errors cannot be updated"):
        model.update(panel)
    with pytest.raises(kaiki.UsageError, match="standard errors cannot be merged"):
        kaiki.merge([kaiki.fit(panel, "y ~ a"), model])


@pytest.mark.slow
def test_a_clustered_model_is_drawn_in_its_report(panel, tmp_path):
    kaiki.fit(panel, "y ~ a", cluster="firm").report(panel, tmp_path / "r.html")
    assert "40 clusters" in (tmp_path / "r.html").read_text()


def test_new_rows_need_no_cluster(panel):
    new = {"a": [1.0, 2.0], "y": [3.0, 5.0]}
    plain = kaiki.fit(panel, "y ~ a")
    assert kaiki.fit(panel, "y ~ a", cluster="firm").score(new).rmse == plain.score(new).rmse


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("hc1", {"kind": "hc9"}),
        ("hc1", {"kind": "classical"}),
        ("hac", {"lags": -1}),
        ("one way", {"clusters": {"firm": 1}}),
        ("one way", {"clusters": {"firm": "40"}}),
        ("one way", {"clusters": {}}),
    ],
)
def test_a_damaged_covariance_is_refused(panel, kind, damage, tmp_path):
    path = tmp_path / "m.json"
    kaiki.fit(panel, "y ~ a", **KINDS[kind]).save(path)
    body = json.loads(path.read_text())
    body["robust_covariance"] |= damage
    del body["sha256"]
    path.write_text(json.dumps(body | {"sha256": checksum(body)}))
    with pytest.raises(kaiki.KaikiError, match="damaged"):
        kaiki.load(path)
