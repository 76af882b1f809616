"""Weights as an expression."""

import numpy as np
import pandas as pd
import pytest

import kaiki

RANDOM = np.random.default_rng(0)
CONC = np.tile([1.0, 2, 5, 10, 20, 50], 4)
FRAME = pd.DataFrame({"conc": CONC, "y": 3 * CONC * RANDOM.normal(1, 0.05, len(CONC))})
WITH_COLUMN = FRAME.assign(w=1 / CONC**2)


def test_an_expression_gives_the_weighted_fit_and_leaves_its_column_a_term():
    model = kaiki.fit(FRAME, weights="1 / conc**2")
    assert model.weights == "1/conc^2"
    np.testing.assert_allclose(model.coef, np.polyfit(CONC, FRAME.y, 1, w=1 / CONC)[::-1])


def test_a_saved_model_weighs_new_rows(tmp_path):
    kaiki.fit(FRAME[:12], "y ~ conc", weights="1/conc^2").save(tmp_path / "model.json")
    model = kaiki.load(tmp_path / "model.json").update(FRAME[12:], weights="1 / conc**2")
    expected = kaiki.fit(WITH_COLUMN, "y ~ conc", weights="w")
    intervals = expected.predict_interval(WITH_COLUMN)
    np.testing.assert_allclose(model.predict_interval({"conc": CONC}), intervals)
    np.testing.assert_allclose(expected.predict_interval(FRAME, weights="1/conc^2"), intervals)
    np.testing.assert_allclose(
        model.predict_interval(FRAME, weights=2), expected.predict_interval(FRAME, weights=2)
    )


def test_weights_that_follow_the_target_cannot_be_known_for_a_new_row():
    model = kaiki.fit(FRAME, "y ~ conc", weights="1/y^2")
    assert np.isfinite(model.predict({"conc": [3]})).all()
    with pytest.raises(kaiki.UsageError, match='Give the table a column "y"'):
        model.predict_interval({"conc": [3]})


def test_a_column_of_that_very_name_wins():
    model = kaiki.fit(FRAME.assign(**{"1/conc": 1.0}), "y ~ conc", weights="1/conc")
    np.testing.assert_allclose(model.coef, np.polyfit(CONC, FRAME.y, 1)[::-1])


def test_a_blank_standard_is_an_error_unless_it_is_left_out():
    table = pd.concat([FRAME, pd.DataFrame({"conc": [np.nan, 0], "y": [1, 0.1]})])
    with pytest.raises(kaiki.DataError, match=r"row 26.*1/conc\^2 has no finite value at conc = 0"):
        kaiki.fit(table, "y ~ conc", weights="1/conc^2")
    assert kaiki.fit(table, "y ~ conc", weights="1/conc^2", where="conc > 0").n == len(FRAME)


def test_a_learner_takes_an_expression():
    learner = kaiki.Learner("y ~ conc", weights="1/conc^2")
    for row in FRAME.to_dict("records"):
        learner.learn(row)
    expected = kaiki.Learner("y ~ conc", weights="w").learn(WITH_COLUMN)
    np.testing.assert_allclose(learner.model().coef, expected.model().coef)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("conk", 'Did you mean "conc"'),
        ("1/conk^2", 'no column "conk"'),
        ("1/(conc", "closing bracket"),
        ("ln(conc)", "Did you mean log"),
        ("2", "use no column"),
        ("conc - 2", "negative"),
        ("sqrt(conc - 2)", "no finite value"),
    ],
)
def test_bad_weights_are_explained(weights, message):
    with pytest.raises(kaiki.KaikiError, match=message):
        kaiki.fit(FRAME, "y ~ conc", weights=weights)
