"""Against NIST's certified values and R's `lm`."""

from decimal import Decimal

import numpy as np
import pytest

import kaiki

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]
STATISTICS = (
    "n df_resid stderr t p ci_low ci_high sigma r_squared adj_r_squared f_statistic f_p aic bic"
)


@pytest.mark.parametrize("name", NIST)
def test_nist_to_the_limit_of_float64(name, reference):
    problems, folder = reference("nist/certified.json")
    problem = problems[name]
    model = kaiki.fit(
        folder / f"{name}.csv", "y", degree=problem["degree"], intercept=problem["intercept"]
    )
    for field, slack in (("coef", 0.1), ("stderr", 0.5)):
        pairs = zip(getattr(model, field), map(Decimal, problem[field]), strict=True)
        worst = max(abs(Decimal(got) - want) / (abs(want) or 1) for got, want in pairs)
        assert worst <= 10 ** (slack - problem["float64_ceiling"][field])
    assert model.r_squared == pytest.approx(float(problem["r_squared"]), rel=1e-13)


@pytest.mark.parametrize("number", range(16))
def test_real_tables_match_r(number, reference):
    expected, folder = reference("tables/expected.json")
    want = expected["models"][number]
    file = kaiki.File(folder / want["file"], names=expected["tables"][want["file"]].get("names"))
    model = kaiki.fit(file, want["formula"], weights=want["weights"])
    np.testing.assert_allclose(model.coef, [value or 0 for value in want["coef"]], rtol=1e-10)
    assert list(model.aliased) == want["aliased"]
    for field in STATISTICS.split():
        np.testing.assert_allclose(
            getattr(model, field), np.array(want[field], float), rtol=1e-9, err_msg=field
        )
    new = want["predict"]
    np.testing.assert_allclose(model.predict(new["rows"]), new["fit"], rtol=1e-10)
    weights = None if want["weights"] is None else 1  # as R assumes
    for kind, key in (("confidence", "ci"), ("prediction", "pi")):
        interval = model.predict_interval(new["rows"], kind, weights=weights)
        np.testing.assert_allclose(interval, [new[f"{key}_low"], new[f"{key}_high"]], 1e-9)
