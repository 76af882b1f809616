import json
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pictured import HOSTILE, SHAPES, TABLE, charts, columns, shaped, survivor

import kaiki
from kaiki.charts import plot_minimization


def svg_texts(figure, tmp_path):
    figure.save(tmp_path / "figure.svg")
    return [
        text.strip() for text in ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()
    ]


def test_the_line_and_its_bands_are_the_models(points):
    model = kaiki.fit(points, "y")
    chart = charts(model.plot(points))["y against x"]
    (line,), (new_row, mean), (rows,) = (columns(chart, mark) for mark in ("line", "area", "point"))
    grid = {"x": line["x"]}
    assert_allclose(line["y"], model.predict(grid))
    assert_allclose([mean["y"], mean["y2"]], model.predict_interval(grid, "confidence"))
    assert_allclose([new_row["y"], new_row["y2"]], model.predict_interval(grid))
    assert_allclose([rows["x"], rows["y"]], [points["x"], points["y"]])
    assert (chart.caption, chart.x.title, chart.y.title) == ("y = 4.26 + 0.92*x", "x", "y")


@pytest.mark.parametrize("robust", [False, True])
def test_effects_are_per_standard_deviation_or_per_level(robust):
    model = kaiki.fit(TABLE, "y ~ x + z + g", robust=robust)
    _, bars = columns(charts(model.plot(TABLE))["The effect of each term"], "rule")
    unit = [TABLE["x"].std(), TABLE["z"].std(), 1, 1]
    assert bars["y"] == model.terms[1:]
    assert_allclose([bars["x"], bars["x2"]], [model.ci_low[1:] * unit, model.ci_high[1:] * unit])


def test_the_effects_of_powers_do_not_depend_on_where_zero_lies():
    table = {"x": TABLE["x"] + 2000, "z": TABLE["z"], "y": TABLE["y"]}
    model = kaiki.fit(table, "y ~ x + x^2 + z")
    _, bars = columns(charts(model.plot(table))["The effect of each term"], "rule")
    assert np.abs([bars["x"], bars["x2"]]).max() < 2 * TABLE["y"].std()
    assert_allclose(bars["x2"][2], model.ci_high[3] * TABLE["z"].std())


def test_the_residual_charts_show_the_diagnostics():
    model = kaiki.fit(TABLE, "y ~ x + g", weights="w")
    found = model.diagnose(TABLE)
    shown = charts(model.plot(TABLE, kind="residuals"))
    residuals, quantiles, influence = (columns(chart, "point")[0] for chart in shown.values())
    assert_allclose([residuals["x"], residuals["y"]], [model.predict(TABLE), found.residuals])
    assert_allclose(quantiles["y"], np.sort(found.studentized_external))
    assert_allclose(influence["x"], found.leverage)
    assert columns(shown["Influence"], "text")[0]["text"] == [found.influential[0].place]


def test_the_rival_degrees_are_real_fits():
    model = kaiki.fit(TABLE, "y ~ x", degree="auto")
    shown = charts(model.plot(TABLE))
    tried = model.validation.by_degree
    _, training, held_out = columns(shown["Error by degree"], "line")
    assert_allclose([training["y"], held_out["y"]], [tried.training_mse, tried.held_out_mse])
    curves = columns(shown["Too simple, chosen and too complex"], "line")
    for curve, degree in zip(curves, [1, tried.degree[-1], model.degree], strict=True):
        assert_allclose(
            curve["y"], kaiki.fit(TABLE, "y ~ x", degree=int(degree)).predict({"x": curve["x"]})
        )


@pytest.mark.parametrize("name", ["ridge", "lasso"])
@pytest.mark.parametrize("strength", ["auto", 0.1])
def test_a_path_passes_through_the_penalised_fits(name, strength):
    model = kaiki.fit(TABLE, "y ~ x + z", **{name: strength})
    strongest = columns(charts(model.plot(TABLE))[f"The {name} path"], "line")[0]
    refit = kaiki.fit(TABLE, "y ~ x + z", **{name: float(strongest["x"][12])})
    assert_allclose(strongest["y"][12], refit.coef[1] * TABLE["x"].std(), rtol=1e-6)


def test_each_step_gets_a_row_and_the_rings_are_contours(points):
    model = kaiki.fit(points, "y", solver=kaiki.GradientDescent(0.1, tol=1e-6))
    rows = model.plot(points, steps=[1, 30, 314, 999]).rows
    run = model.descent
    assert [[chart.step for chart in row[1:]] for row in rows] == [[1, 1], [30, 30], [314, 314]]
    line, plane, cost = rows[1]
    assert_allclose(columns(line, "line")[-1]["y"], run.theta[30] @ [[1, 1], [1, 5]])
    rings, path = columns(plane, "line")
    assert_allclose([path["x"], path["y"]], run.theta.T)
    assert_allclose(columns(cost, "line")[-1]["y"], run.cost)
    costs = ((rings["x"] + np.outer(points["x"], rings["y"]) - np.c_[points["y"]]) ** 2).mean(
        axis=0
    )
    seen = (rings["x"] == np.clip(rings["x"], *plane.x.ends)) & (
        rings["y"] == np.clip(rings["y"], *plane.y.ends)
    )
    visible = np.unique(rings["series"][seen])
    assert len(visible) > 5
    for ring in visible:
        assert np.ptp(costs[seen & (rings["series"] == ring)]) < 1e-9


def test_more_coefficients_get_a_labelled_plane_through_the_optimum(houses):
    model = kaiki.fit(houses, "price ~ size + age + rooms", solver="gd")
    plane = charts(model.plot(houses))["The cost's contours"]
    titles = [axis.title.removeprefix("Coefficient of ") for axis in (plane.x, plane.y)]
    pair = [[f"{term} (scaled)" for term in model.terms].index(title) for title in titles]
    (optimum,) = columns(plane, "point")
    assert_allclose(np.ravel([optimum["x"], optimum["y"]]), model.descent.scaled_theta[-1, pair])
    assert "2 of the 4 coefficients" in plane.caption


def test_a_diverged_run_is_drawn_from_its_error(points):
    with pytest.raises(kaiki.DivergenceError) as caught:
        kaiki.fit(points, "y", solver=kaiki.GradientDescent(0.2))
    figure = caught.value.model.plot(points)
    assert figure.heading == str(caught.value)
    assert [row[1].step for row in figure.rows] == [3, 4]
    assert_allclose(caught.value.model.coef, [4.26, 0.92])


def test_minimize_has_a_path_from_each_start():
    run = kaiki.minimize("x^4 - 3*x^2 + x", [-2, 2], 0.01)
    curve, *paths = columns(plot_minimization("x^4 - 3*x^2 + x", run).rows[0][0], "line")
    assert_allclose(curve["y"], curve["x"] ** 4 - 3 * curve["x"] ** 2 + curve["x"], atol=1e-12)
    for path, each in zip(paths, run.runs, strict=True):
        assert_allclose([path["x"], path["y"]], [each.theta[:, 0], each.cost])


@pytest.mark.parametrize("function", ["x^4 - 3*x^2 + x", "x^4 - 3*x^2 + x + 4"])
def test_a_start_that_diverges_does_not_flatten_the_others(function):
    sound, mixed = (
        kaiki.minimize(function, starts, 0.05) for starts in ([-1.5, 0.5], [-1.5, 0.5, 4])
    )
    assert mixed.runs[-1].status == "diverged"
    alone, beside = (
        [chart.y for chart in plot_minimization(function, run).rows[0]] for run in (sound, mixed)
    )
    assert_allclose([y.ends for y in alone], [y.ends for y in beside], atol=0.1)


@pytest.mark.parametrize(("y", "solver"), [(3, "gd"), (3, "sgd"), (0, kaiki.GradientDescent(0.1))])
def test_the_cost_of_a_constant_target_is_in_view(y, solver):
    table = {"x": [1, 2, 3, 4], "y": [y] * 4}
    chart = charts(kaiki.fit(table, "y", solver=solver).plot(table))["The cost by step"]
    heights = np.concatenate([layer["y"] for layer in columns(chart, "line")])
    assert chart.y.low < heights.min() <= heights.max() < chart.y.high


def test_a_step_that_is_asked_for_is_never_thinned_away(points):
    figures = [
        kaiki.fit(points, "y", solver=kaiki.GradientDescent(0.01, steps=5_000)).plot(
            points, steps=[3_333]
        ),
        plot_minimization("x^2", kaiki.minimize("x^2", 1, 1e-4, 5_000), [3_333]),
    ]
    assert all(
        any(3_333 in layer.columns.get("step", ()) for layer in chart.layers)
        for figure in figures
        for chart in figure.rows[0][-2:]
    )


@pytest.mark.parametrize(
    "function", ["x^2 + 3*y^2", lambda x, y: x**2 + 3 * y**2, lambda v: v[0] ** 2 + 3 * v[1] ** 2]
)
def test_a_functions_rings_are_its_contours(function):
    *rings, _ = columns(
        plot_minimization(function, kaiki.minimize(function, [2, 1], 0.1)).rows[0][0], "line"
    )
    assert len(rings) > 8
    for ring in rings:
        values = ring["x"] ** 2 + 3 * ring["y"] ** 2
        assert_allclose(values, values[0], rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_model_is_drawn_and_a_loaded_one_alike(name, tmp_path):
    model = shaped(name)
    figure = model.plot(TABLE, kind="all")
    texts = svg_texts(figure, tmp_path)
    assert all(title in texts for title in charts(figure))
    assert not any("NaN" in text or "undefined" in text for text in texts)
    model.save(tmp_path / "model.json")
    assert kaiki.load(tmp_path / "model.json").plot(TABLE, kind="all").to_dict() == figure.to_dict()


def test_a_large_table_is_sampled_in_one_pass_and_keeps_its_outlier():
    x = np.arange(200_000.0)
    y = x + np.random.default_rng(0).normal(size=len(x)) * 100 + 1e6 * (x == 77_777)
    table = pa.table({"x": x, "y": y})
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(30_000))
    shown = charts(kaiki.fit(table, "y").plot(stream, kind="all"))
    sample = columns(shown["y against x"], "point")[0]["x"]
    assert 1_800 < len(sample) < 2_200
    assert_allclose(np.quantile(sample, [0.1, 0.5, 0.9]) / len(x), [0.1, 0.5, 0.9], atol=0.04)
    assert all(
        f"sample of {len(sample):,} of the 200,000 rows" in chart.caption
        for chart in shown.values()
    )
    assert "77" in columns(shown["Influence"], "text")[0]["text"][0]


@pytest.mark.parametrize("rows", [1, 2])
def test_a_fit_with_no_rows_to_spare_is_drawn(rows, tmp_path):
    table = {"x": TABLE["x"][:rows], "y": TABLE["y"][:rows]}
    kaiki.fit(table, "y", solver="gd").report(table, tmp_path / "page.html")
    assert "passes exactly through" in (tmp_path / "page.html").read_text("utf-8")


def test_arrays_are_plotted_as_they_were_fitted():
    X = np.c_[TABLE["x"]]
    y = TABLE["y"]
    weights = TABLE["w"]
    shown = charts(kaiki.fit(X, y, weights=weights, degree="auto").plot(X, y, weights=weights))
    assert len(columns(shown["Too simple, chosen and too complex"], "line")) == 3


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name, tmp_path):
    table = {name: TABLE["x"], "g": [name, "constructor"] * 30, "y": TABLE["y"]}
    figure = survivor(table, "y", solver="gd").plot(table, kind="all")
    assert {name, f"g: {name}"} <= set(svg_texts(figure, tmp_path))
    keyed = []
    json.loads(json.dumps(figure.to_dict()), object_pairs_hook=keyed.extend)
    assert {value for key, value in keyed if key == "field"} <= {
        "x",
        "y",
        "x2",
        "y2",
        "series",
        "size",
        "step",
        "text",
    }


@pytest.mark.slow
def test_japanese_letters_are_drawn_where_there_is_a_font(tmp_path):
    if not (
        shutil.which("fc-list")
        and subprocess.run(["fc-list", ":lang=ja"], capture_output=True).stdout
    ):
        pytest.skip("there is no Japanese font")
    # Without the font, both names would be the same two boxes.
    tables = [{name: TABLE["x"], "y": TABLE["y"]} for name in ("面積", "家賃")]
    pictures = []
    for table in tables:
        kaiki.fit(table, "y").plot(table).save(tmp_path / "fit.png")
        pictures.append((tmp_path / "fit.png").read_bytes())
    assert pictures[0] != pictures[1]


def test_formats_and_refusals(points, tmp_path):
    model = kaiki.fit(points, "y")
    for ending, mark in [("png", b"\x89PNG"), ("SVG", b"<svg"), ("pdf", b"%PDF")]:
        model.plot(points).save(tmp_path / f"fit.{ending}")
        assert (tmp_path / f"fit.{ending}").read_bytes().startswith(mark)
    with pytest.raises(kaiki.UsageError, match=r"\.png, \.svg or \.pdf"):
        model.plot(points).save(tmp_path / "fit.jpg")
    with pytest.raises(kaiki.UsageError, match="takes no steps"):
        model.plot(points, steps=[1])
    with pytest.raises(kaiki.DataError, match="not the rows"):
        model.plot(TABLE)


def test_a_notebook_gets_a_table():
    table = {"<b>": TABLE["x"], "y": TABLE["y"]}
    model = kaiki.fit(table, "y", cv=5)
    page = ElementTree.fromstring(model._repr_html_())
    rows = [[cell.text for cell in row] for row in page.iter("tr")]
    assert [row[0] for row in rows] == ["Term", "Intercept", "<b>"]
    assert float(rows[2][1]) == pytest.approx(model.coef[1], rel=1e-5)


def test_standardised_coefficients_are_drawn_to_one_scale(houses):
    model = kaiki.fit(
        houses, "price ~ size", solver=kaiki.GradientDescent(0.5, steps=10, scale=True)
    )
    contours = model.plot(houses).to_dict()["concat"][1]
    width, height = (np.ptp(contours["encoding"][axis]["scale"]["domain"]) for axis in "xy")
    assert width / contours["width"] == pytest.approx(height / contours["height"])
