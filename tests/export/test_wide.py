"""Exports of models that have no summary."""

import numpy as np
import pytest
from scipy import sparse

import kaiki


@pytest.fixture(scope="module")
def many_levels():
    """Each of 2,100 levels of g occurs with two of the three levels of h."""
    random = np.random.default_rng(0)
    rows = np.arange(8400)
    table = {"g": [f"g{i % 2100}" for i in rows], "h": ["uvw"[i // 2100 % 2 + i % 2] for i in rows]}
    table |= {"x": random.normal(2000, 3, 8400).tolist(), "y": random.normal(50, 1, 8400)}
    model = kaiki.fit(table, "y ~ x + g:h", ridge=1e-3)
    with pytest.raises(kaiki.KaikiError, match="summary"):
        model.update(table)
    return model


@pytest.mark.slow
def test_many_levels(many_levels, engine):
    new = {
        "g": ["g0", "g1", "g0", "z", "g1"],
        "h": ["u", "w", "w", "u", "w"],
        "x": [2001.5, 1999.0, 2e3, 2e3, None],
    }
    with pytest.warns(kaiki.KaikiWarning):
        np.testing.assert_allclose(engine(many_levels, new), many_levels.predict(new), rtol=1e-9)


@pytest.mark.slow
def test_a_matrix():
    random = np.random.default_rng(0)
    X = sparse.random_array((9000, 4100), density=0.003, format="csr", rng=random)
    model = kaiki.fit(X, random.normal(50, 1, 9000), ridge=0.1)
    module = {}
    exec(model.export("python"), module)
    np.testing.assert_allclose(
        [module["predict"](*row) for row in X[:5].toarray()], model.predict(X[:5]), rtol=1e-9
    )
    assert '"x4100"' in model.export("sql")
    assert "x4100" in model.export("latex")
    with pytest.raises(kaiki.LimitError, match="cell holds"):
        model.export("excel")
    with pytest.raises(kaiki.UsageError, match='reads "x1"'):
        model.invert(1)


def test_too_many_terms_are_refused():
    model = kaiki.fit(sparse.eye_array(20, 100_000, format="csr"), np.arange(20), ridge=0.1)
    with pytest.raises(kaiki.LimitError, match="100,001 terms"):
        model.export("python")
    assert len(model.table()) == 100_001
