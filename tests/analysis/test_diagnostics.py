import re
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import kaiki


@pytest.mark.parametrize("number", range(16))
def test_against_r(number, reference):
    expected, folder = reference("tables/expected.json")
    want = expected["models"][number]
    file = kaiki.File(folder / want["file"], names=expected["tables"][want["file"]].get("names"))
    model = kaiki.fit(file, want["formula"], weights=want["weights"], robust=True)
    found = model.diagnose(file)
    np.testing.assert_allclose(
        [found.robust_stderr, model.stderr], [np.array(want["hc3_stderr"], float)] * 2, rtol=1e-9
    )
    if by_row := want.get("diagnostics"):
        for name in ("leverage", "studentized_internal", "studentized_external", "cooks_distance"):
            np.testing.assert_allclose(getattr(found, name), by_row[name], rtol=1e-9)
        np.testing.assert_allclose(
            found.vif[1:], [by_row["vif"][term] for term in model.terms[1:]], rtol=1e-11
        )


def test_many_batches_with_weights_and_gaps_match_the_formulas():
    random = np.random.default_rng(0)
    n = 150_000
    x = random.standard_normal(n)
    w = random.uniform(0.5, 2, n)
    g = random.integers(0, 2, n)
    y = np.where(np.arange(n) % 1000 == 7, np.nan, x + g + random.standard_normal(n))
    data = pa.Table.from_batches(pa.table({"x": x, "g": g, "w": w, "y": y}).to_batches(70_000))
    model = kaiki.fit(data, "y ~ x + C(g)", weights="w")
    found = model.diagnose(data)
    used = ~np.isnan(y)
    plain = np.c_[np.ones(n), x, g][used]
    roots = np.sqrt(w[used])
    q, _ = np.linalg.qr(plain * roots[:, None])
    left = lambda v, basis: v - basis @ (basis.T @ v)  # noqa: E731
    e = left(y[used] * roots, q)
    h = (q**2).sum(axis=1)
    assert found.rows.tolist() == np.flatnonzero(used).tolist()
    np.testing.assert_allclose(
        [found.leverage, found.residuals], [h, e / roots], rtol=1e-9, atol=1e-12
    )
    squares = e**2 / (1 - h)
    distances = np.abs([v - np.average(v, weights=w[used]) for v in (x[used], y[used] - e / roots)])
    explained = 1 - left(squares, np.linalg.qr(np.c_[plain, distances.T])[0]).var() / squares.var()
    assert found.unequal_variance.statistic == pytest.approx(model.df_resid * explained, rel=1e-6)
    assert found.autocorrelation.size == pytest.approx(
        e[1:] @ e[:-1] / (e @ e) + (q[1:] * q[:-1]).sum() / model.df_resid
    )
    assert found.influential[0].place == f"row {found.rows[found.cooks_distance.argmax()] + 1}"


def drawn_table(rows, seed):
    random = np.random.default_rng(seed)
    a, b, noise = random.standard_normal((3, rows))
    g = np.minimum(np.arange(rows) % 13, 2)
    g[5] = 3  # a level with one row
    y = a + b + g + (noise + 0.3 * np.roll(noise, 1)) * np.exp(a / 4)
    return {"a": a, "b": b, "g": g, "w": 10 ** random.uniform(-3, 3, rows), "y": y}


@pytest.mark.parametrize("rows", [25, 40_000])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["a + b", "0 + a + b", "a + a^2 + C(g)", "a + b + I(a + b)"])
def test_durbin_watson_and_breusch_pagan_are_the_textbook_ones(rows, weights, terms):
    table = drawn_table(rows, seed=rows)
    a = table["a"]
    b = table["b"]
    g = table["g"]
    columns = [a, a**2, g == 1, g == 2, g == 3] if "g" in terms else [a, b]
    with_constant = np.column_stack([np.ones(rows), *columns])
    X = with_constant[:, 1:] if terms.startswith("0") else with_constant
    roots = np.sqrt(table["w"]) if weights else np.ones(rows)
    coef = np.linalg.lstsq(X * roots[:, None], table["y"] * roots)[0]
    e = roots * (table["y"] - X @ coef)
    explained = with_constant @ np.linalg.lstsq(with_constant, e**2)[0]
    statistic = rows * explained.var() / (e**2).var()

    found = kaiki.fit(table, f"y ~ {terms}", weights=weights).diagnose(table)
    assert found.durbin_watson == pytest.approx(np.sum(np.diff(e) ** 2) / (e @ e), rel=1e-10)
    assert found.breusch_pagan.statistic == pytest.approx(statistic, rel=1e-8)
    assert found.breusch_pagan.df == len(columns)
    assert found.breusch_pagan.p == pytest.approx(stats.chi2.sf(statistic, len(columns)), rel=1e-5)
    assert f"Durbin-Watson = {found.durbin_watson:.2f}" in str(found)
    assert f"Breusch-Pagan ({len(columns)} df) = {statistic:,.2f}" in str(found)


@pytest.mark.parametrize("batch_rows", [1, 2, 3, 30])
def test_the_p_of_durbin_watson_is_that_of_simulated_errors(batch_rows):
    random = np.random.default_rng(5)
    t = np.arange(30.0)
    X = np.column_stack([np.ones(30), t, np.sin(t / 3)])
    noise = random.standard_normal(30)
    table = pa.table({"t": t, "s": X[:, 2], "y": t + noise + 0.6 * np.roll(noise, 1)})
    found = kaiki.fit(table).diagnose(table.to_reader(batch_rows))

    residuals = random.standard_normal((100_000, 30)) @ (np.eye(30) - X @ np.linalg.pinv(X))
    simulated = np.sum(np.diff(residuals) ** 2, axis=1) / np.sum(residuals**2, axis=1)
    below = np.mean(simulated < found.durbin_watson)
    z = (simulated.mean() - found.durbin_watson) / simulated.std()
    assert found.autocorrelation.p == pytest.approx(2 * min(below, 1 - below), rel=0.1)
    assert found.autocorrelation.statistic == pytest.approx(z, rel=0.01)


@pytest.mark.parametrize("rows", [60, 100, 2000])
def test_a_random_walk_is_called_autocorrelated(rows):
    leads = 0
    for seed in range(40):
        table = {"t": np.arange(rows), "y": np.random.default_rng(seed).normal(size=rows).cumsum()}
        warnings = kaiki.fit(table).diagnose(table).warnings
        assert "autocorrelation" in warnings
        leads += warnings[0] == "autocorrelation"
    assert leads >= 20


@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("sigma", [0, 0.05, 0.5])
def test_a_sorted_parabola_leads_with_curvature(rows, sigma):
    echoes = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = np.sort(random.uniform(0, 6, rows))
        table = {"x": x, "y": x**2 + sigma * random.standard_normal(rows)}
        warnings = kaiki.fit(table).diagnose(table).warnings
        assert warnings[0] == "curvature"
        echoes += "autocorrelation" in warnings
    assert echoes <= 5


def test_a_parabola_with_correlated_errors_gets_both_warnings_in_any_batches():
    x = np.linspace(0, 6, 150)
    noise = np.convolve(np.random.default_rng(0).standard_normal(150), np.ones(3), "same")
    for errors, warnings in (
        (noise, ("curvature", "autocorrelation")),
        (np.random.default_rng(1).standard_normal(150), ("curvature",)),
    ):
        table = pa.table({"x": x, "y": x**2 + errors / 3})
        for batch_rows in (1, 7, 150):
            assert kaiki.fit(table).diagnose(table.to_reader(batch_rows)).warnings == warnings


def test_autocorrelation_that_a_curve_dilutes_is_mentioned():
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 150)
    noise = random.standard_normal(150) / 10
    for errors, is_correlated in ((np.convolve(noise, np.ones(3), "same"), True), (noise, False)):
        table = {"x": x, "y": x**2 + errors}
        advice = str(kaiki.fit(table).diagnose(table))
        assert ("It shows once the curve is fitted" in advice) == is_correlated


def test_a_low_durbin_watson_is_never_denied():
    unproved = 0
    for seed in range(100):
        y = np.random.default_rng(seed).normal(size=18).cumsum()
        table = {"t": np.arange(18), "y": y}
        found = kaiki.fit(table).diagnose(table)
        if found.durbin_watson < 1.1 and "autocorrelation" not in found.warnings:
            line = next(text for text in found.advice if text.startswith("Autocorrelation"))
            assert "may be present" in line or "may follow from another fault" in line
            unproved += 1
    assert unproved > 5


def test_a_check_that_cannot_be_made_says_so():
    table = {"y": np.random.default_rng(0).standard_normal(20)}
    found = kaiki.fit(table, "y ~ 1").diagnose(table)
    assert "Curvature cannot be tested" in str(found)
    assert "Unequal variance cannot be tested" in str(found)
    assert found.to_dict()["breusch_pagan"] == {"statistic": None, "df": 0, "p": None}


def test_curvature_is_the_f_test_for_two_more_powers():
    x = np.linspace(2000, 2020, 60)
    y = np.sin(x / 4) + np.random.default_rng(0).standard_normal(60) / 5
    line = kaiki.fit(x, y)
    found = line.diagnose(x, y)
    test = kaiki.compare(line, kaiki.fit(x, y, degree=3))
    np.testing.assert_allclose(
        [found.curvature.statistic, found.curvature.p], [test.f_statistic, test.p], rtol=1e-8
    )
    assert found.warnings == ("curvature",)
    assert "--degree 2" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "trials"), [(30, 400), (1_000_000, 2)])
def test_sound_fits_seldom_get_a_warning(rows, trials):
    warned = 0
    for seed in range(trials):
        random = np.random.default_rng(seed)
        X = random.standard_normal((rows, 1 + seed % 4))
        X[:, 0] = np.sort(np.exp(X[:, 0]) if seed % 3 == 0 else X[:, 0])
        y = X.sum(axis=1) + random.standard_normal(rows)
        warned += bool(kaiki.fit(X, y).diagnose(X, y, per_row=False).warnings)
    assert warned <= trials / 20


def test_a_significant_but_tiny_fault_gets_no_warning():
    x, noise = np.random.default_rng(0).standard_normal((2, 1_000_001))
    y = x[1:] + 0.02 * x[1:] ** 2 + (noise[1:] + 0.03 * noise[:-1]) * (1 + 0.02 * x[1:])
    found = kaiki.fit(x[1:], y).diagnose(x[1:], y)
    assert max(found.curvature.p, found.unequal_variance.p, found.autocorrelation.p) < 1e-6
    assert not found.warnings


@pytest.mark.parametrize(
    "fault",
    ["curvature", "unequal variance", "autocorrelation", "influential rows", "collinearity"],
)
def test_each_fault_is_named(fault, tmp_path):
    a, b, noise = np.random.default_rng(1).standard_normal((3, 300))
    b = a + b / 100 if fault == "collinearity" else b
    y = (
        a
        + b
        + {
            "curvature": a * b + noise,
            "unequal variance": noise * (1 + 0.9 * np.tanh(a)),
            "autocorrelation": np.convolve(noise, np.ones(3), "same"),
            "influential rows": noise + 30 * (np.arange(300) == 41),
        }.get(fault, noise)
    )
    np.savetxt(tmp_path / "t.csv", np.c_[a, b, y], delimiter=",", header="a,b,y", comments="")
    found = kaiki.fit(tmp_path / "t.csv").diagnose(tmp_path / "t.csv")
    assert found.warnings[0] == fault
    assert ("t.csv, line 43" in str(found)) == (fault == "influential rows")


@pytest.mark.parametrize("levels", [50, 30, 5])
def test_small_levels_raise_no_false_alarm(levels):
    warned = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        table = {
            "g": np.arange(100) % levels,
            "x": random.standard_normal(100),
            "y": random.standard_normal(100),
        }
        warned += bool(kaiki.fit(table, "y ~ x + C(g)").diagnose(table).warnings)
    assert warned <= 3


@pytest.mark.parametrize(
    ("column", "rows", "value"),
    [
        ("x", [5], 9999999),
        ("x", [5], 7000),
        ("x", [5, 9], 9999),
        ("y", range(5, 90, 7), 9999),
        ("y", [5], 1e12),
    ],
)
def test_wild_cells_are_named_and_nothing_else_is_blamed(column, rows, value):
    random = np.random.default_rng(0)
    table = {"x": (x := random.uniform(0, 10, 200)), "y": 2 * x + random.standard_normal(200)}
    table[column][list(rows)] = value
    found = kaiki.fit(table).diagnose(table)
    assert found.warnings == ("influential rows",)
    assert {int(row) - 1 for row in re.findall(r"row (\d+)", str(found))} & set(rows)
    assert "inf" not in str(found).replace("influ", "")


def test_faults_that_mimic_curvature():
    x, noise = np.random.default_rng(3).standard_normal((2, 500))
    for fan in (x, np.exp(x)):
        y = fan + 0.3 * fan * noise
        assert kaiki.fit(fan, y).diagnose(fan, y).warnings[0] == "unequal variance"
    assert "an intercept would explain" in str(
        kaiki.fit(x + 5, 50 + x + noise, intercept=False).diagnose(x + 5, 50 + x + noise)
    )


def test_a_row_with_a_coefficient_to_itself():
    table = {"g": list("aaabbbc"), "y": [1, 2, 4, 5, 7, 8, 3]}
    found = kaiki.fit(table).diagnose(table)
    assert found.leverage[-1] == pytest.approx(1)
    assert np.isnan(found.cooks_distance).tolist() == [False] * 6 + [True]
    assert np.isnan(found.robust_stderr).tolist() == [False, False, True]


def test_perfect_fits_other_rows_and_penalties(points):
    assert "no residuals" in str(
        kaiki.fit([1, 2, 3, 4], [2, 4, 6, 8]).diagnose([1, 2, 3, 4], [2, 4, 6, 8])
    )
    for other in ({"x": [1, 2], "y": [4, 7]}, points | {"y": [4, 7, 7, 8, 9]}):
        with pytest.raises(kaiki.DataError, match="not the rows that the model was fitted on"):
            kaiki.fit(points).diagnose(other)
    with pytest.raises(kaiki.UsageError, match="penalised"):
        kaiki.fit(points, ridge=1).diagnose(points)


def test_robust_errors_from_a_stream_survive_saving(points, tmp_path):
    model = kaiki.fit(pa.table(points).to_reader(), robust=True)
    np.testing.assert_allclose(model.stderr, kaiki.fit(points).diagnose(points).robust_stderr)
    np.testing.assert_allclose(model.p, 2 * stats.t.sf(np.abs(model.coef / model.stderr), 3))
    model.save(tmp_path / "m.json")
    assert "HC3 error" in str(kaiki.load(tmp_path / "m.json"))
    assert kaiki.load(tmp_path / "m.json").to_dict() == model.to_dict()


def test_score():
    model = kaiki.fit({"x": [1, 2, 3], "y": [2, 4, 6]})
    score = model.score({"x": [1, 2, None, 3, 10], "y": [3, 1, 0, None, 20]})
    np.testing.assert_allclose(
        [score.n, score.rmse, score.mae, score.r_squared], [3, (10 / 3) ** 0.5, 4 / 3, 1 - 10 / 218]
    )
    assert len(score.notes) == 3
    x = 1e9 + np.arange(600_000.0)
    y = 2 * x + np.resize([1e4, -1e4], len(x))
    in_batches = model.score(pa.table({"x": x, "y": y}).to_reader(100_000))
    assert in_batches.r_squared == pytest.approx(1 - 1e8 / y.var(), rel=1e-12)
    assert model.score(x, y).mae == in_batches.mae == pytest.approx(1e4)


class TestCompare:
    A, B, NOISE = np.random.default_rng(2).standard_normal((3, 40))
    TABLE: ClassVar = {
        "a": A,
        "b": B,
        "g": np.resize(["u", "v"], 40),
        "k": np.arange(40) % 5,
        "y": A + B / 3 + NOISE,
    }

    @pytest.mark.parametrize(
        ("small", "large"),
        [
            ("a", "b + a"),
            ("1", "a*b"),
            ("g", "0 + g + a"),
            ("I(a + b)", "a + b"),
            ("a", "I(a/10) + b"),
            ("k + k^2", "C(k)"),
        ],
    )
    def test_it_is_the_textbook_f(self, small, large):
        models = [kaiki.fit(self.TABLE, f"y ~ {terms}") for terms in (small, large)]
        (before, after) = (np.sum((m.predict(self.TABLE) - self.TABLE["y"]) ** 2) for m in models)
        df = models[1].df_resid
        f = (before - after) / (models[0].df_resid - df) / (after / df)
        for test in (kaiki.compare(*models), kaiki.compare(*models[::-1])):
            np.testing.assert_allclose(
                [test.f_statistic, test.p], [f, stats.f.sf(f, test.df, df)], rtol=1e-10
            )

    @pytest.mark.parametrize(
        ("formula", "change", "options", "message"),
        [
            ("y ~ b + g", {}, {}, "not nested"),
            ("y ~ a", {}, {}, "more coefficients"),
            ("b ~ a + g", {}, {}, "different targets"),
            ("y ~ a + b", {"b": np.r_[np.nan, B[1:]]}, {}, "same rows"),
            ("y ~ a + b", {"y": NOISE}, {}, "different rows"),
            ("y ~ a + b", {"a": NOISE}, {}, "different rows"),
            ("y ~ 0 + a + b + k", {}, {}, "not nested"),
            ("y ~ a + b", {}, {"ridge": 1}, "penalised"),
        ],
    )
    def test_refusals(self, formula, change, options, message):
        with pytest.raises(kaiki.UsageError, match=message):
            kaiki.compare(
                kaiki.fit(self.TABLE, "y ~ a"), kaiki.fit(self.TABLE | change, formula, **options)
            )


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_too_few_rows_to_check(rows, points):
    table = {name: column[:rows] for name, column in points.items()}
    assert "no residuals" in str(kaiki.fit(table, robust=True).diagnose(table))


def test_threads_and_batches_do_not_change_the_checks(monkeypatch):
    random = np.random.default_rng(0)
    x, noise = random.standard_normal((2, 70_000))
    table = pa.table({"x": x, "y": x + 0.1 * x**2 + (noise + np.roll(noise, 1)) * (1 + np.abs(x))})
    model = kaiki.fit(table)
    monkeypatch.setenv("KAIKI_THREADS", "1")
    alone = model.diagnose(table.to_reader(999))
    monkeypatch.setenv("KAIKI_THREADS", "3")
    shared = model.diagnose(table)
    for name in ("curvature", "unequal_variance", "autocorrelation"):
        assert getattr(shared, name).statistic == pytest.approx(
            getattr(alone, name).statistic, rel=1e-9
        )
    np.testing.assert_array_equal(shared.rows, np.arange(70_000))
    assert [row.cooks_distance for row in shared.influential] == sorted(shared.cooks_distance)[
        :-6:-1
    ]


def test_absorbed_levels_count_in_cooks_distance_and_raise_no_false_autocorrelation():
    random = np.random.default_rng(0)
    firm = np.repeat(np.arange(80), 3)
    x = random.normal(size=240)
    table = {"firm": firm, "x": x, "y": x + firm + random.normal(size=240)}
    absorbed = kaiki.fit(table, "y ~ x | firm").diagnose(table)
    dummies = kaiki.fit(table, "y ~ x + C(firm)").diagnose(table)
    np.testing.assert_allclose(absorbed.cooks_distance, dummies.cooks_distance, rtol=1e-6)
    assert absorbed.durbin_watson == pytest.approx(dummies.durbin_watson)
    assert np.isnan(absorbed.autocorrelation.p)
    assert "no test with absorbed effects" in str(absorbed)
