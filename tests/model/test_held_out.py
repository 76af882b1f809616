"""`validate=`, against refits and errors that are worked out by hand."""

import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import kaiki


def draw(count, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, count)
    return {
        "x": x,
        "g": np.resize(list("abc"), count),
        "w": random.uniform(0.5, 2, count),
        "y": x**3 + random.normal(size=count) / 2,
    }


TRAINING = draw(40, 1)
HELD_OUT = draw(25, 2)


def squares(model, table):
    return (model.predict(table) - table["y"]) ** 2


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ x", {"weights": "w", "ridge": 0.2}),
        ("y ~ x", {"solver": kaiki.GradientDescent([0.01, 0.1], steps=3)}),
        ("y ~ x | g", {}),
    ],
)
def test_the_error_is_that_of_the_models_predictions(formula, options):
    model = kaiki.fit(TRAINING, formula, validate=HELD_OUT, **options)
    assert model.coef.tolist() == kaiki.fit(TRAINING, formula, **options).coef.tolist()
    found = model.validation
    assert (found.scheme, found.held_out_rows) == ("table", 25)
    for table, error in [(TRAINING, found.training_mse), (HELD_OUT, found.held_out_mse)]:
        weights = table.get(options.get("weights"))
        assert error == pytest.approx(np.average(squares(model, table), weights=weights))
    if "weights" not in options:
        assert found.standard_error == pytest.approx(squares(model, HELD_OUT).std(ddof=1) / 5)


def test_the_table_chooses_the_degree():
    model = kaiki.fit(TRAINING, "y ~ x", degree="auto", validate=HELD_OUT)
    tried = model.validation.by_degree
    for degree, error in zip(tried.degree, tried.held_out_mse, strict=True):
        curve = np.polynomial.Polynomial.fit(TRAINING["x"], TRAINING["y"], degree)
        assert error == pytest.approx(np.mean((curve(HELD_OUT["x"]) - HELD_OUT["y"]) ** 2))
    assert model.degree == 3
    assert "That table chose the degree" in str(model)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_the_table_chooses_the_penalty(name):
    model = kaiki.fit(TRAINING, "y ~ x + g", degree=6, validate=HELD_OUT, **{name: "auto"})
    path = model.validation.path
    assert model.validation.held_out_mse == pytest.approx(path.held_out_mse.min())
    refit = kaiki.fit(TRAINING, "y ~ x + g", degree=6, **{name: getattr(path, name)[10]})
    assert path.held_out_mse[10] == pytest.approx(squares(refit, HELD_OUT).mean())


def test_rows_that_cannot_be_predicted_are_left_out_with_notes():
    table = HELD_OUT | {"g": ["new", None, *HELD_OUT["g"][2:]]}
    model = kaiki.fit(TRAINING, "y ~ x + g", degree="auto", cluster="w", validate=table)
    expected = squares(model, HELD_OUT)[2:].mean()
    found = model.validation
    assert_allclose([found.held_out_mse, found.by_degree.held_out_mse[model.degree - 1]], expected)
    assert sum(note.startswith("Held-out table:") for note in model.notes) == 2


def test_it_is_saved_and_reported(tmp_path):
    path = tmp_path / "model.json"
    model = kaiki.fit(TRAINING, "y ~ x", validate=HELD_OUT)
    model.save(path)
    assert kaiki.load(path).to_dict() == model.to_dict()
    assert json.loads(path.read_text("utf-8"))["validation"]["held_out_rows"] == 25
    model.report(TRAINING, tmp_path / "page.html")
    assert "validation table&#x27;s 25 rows" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validate": HELD_OUT, "cv": 5}, "only one of them"),
        ({"validate": {"x": [1.0]}}, "needs every column"),
        ({"validate": {"x": [1.0], "y": [np.nan]}}, "no row that the model can predict"),
        ({"validate": {"x": [1.0], "y": [1.0]}, "ridge": "auto"}, "at least 2 held-out rows"),
        ({"validate": pa.table(HELD_OUT).to_reader()}, "cannot be a stream"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(kaiki.KaikiError, match=message):
        kaiki.fit(TRAINING, "y ~ x", **options)
