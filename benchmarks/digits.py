"""Correct digits of the worst coefficient on NIST's certified problems, beside the peers'.

python benchmarks/digits.py [FOLDER], where the folder holds each problem's CSV and certified.json.
"""

import json
import math
import sys
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from timing import heading, row

import kaiki


def scikit_learn(X, y, intercept):
    found = LinearRegression(fit_intercept=intercept).fit(X, y)
    return [found.intercept_, *found.coef_] if intercept else list(found.coef_)


def polars_ds(X, y, intercept):
    frame = pl.DataFrame(X, orient="row").with_columns(y=y)
    found = frame.select(pds.lin_reg(*frame.columns[:-1], target="y", add_bias=intercept)).item()
    return None if found is None else np.roll(found.to_numpy(), int(intercept))


PEERS = {
    "scikit-learn": scikit_learn,
    "statsmodels": lambda X, y, intercept: (
        sm.OLS(y, sm.add_constant(X) if intercept else X).fit().params
    ),
    "`numpy.linalg.lstsq`": lambda X, y, intercept: np.linalg.lstsq(
        sm.add_constant(X) if intercept else X, y
    )[0],
    "polars-ds": polars_ds,
}


def digits(found, certified):
    if found is None:
        return "no answer"
    worst = max(
        abs(Decimal(float(got)) / Decimal(want) - 1)
        for got, want in zip(found, certified, strict=True)
    )
    return f"{min(15, max(0, -math.log10(worst or 1e-15))):.1f}"


if __name__ == "__main__":
    folder = Path(*sys.argv[1:] or [Path(__file__).parents[2], "shared/reference/nist"])
    if not folder.is_dir():
        sys.exit(print(f"Skipped NIST's problems: {folder} is absent."))
    warnings.simplefilter("ignore")  # the peers warn of the conditioning
    heading("NIST's correct digits", "scikit-learn", "statsmodels", "polars-ds")
    row("Problem", "Float64 allows", "Kaiki", *PEERS, header=True)
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        table = pl.read_csv(folder / f"{name}.csv").cast(float)
        intercept = problem["intercept"]
        X = np.hstack(
            [table.drop("y").to_numpy() ** power for power in range(1, problem["degree"] + 1)]
        )
        model = kaiki.fit(
            folder / f"{name}.csv", "y", degree=problem["degree"], intercept=intercept
        )
        answers = [
            model.coef,
            *(peer(X, table["y"].to_numpy(), intercept) for peer in PEERS.values()),
        ]
        row(
            name,
            f"{problem['float64_ceiling']['coef']:.1f}",
            *(digits(found, problem["coef"]) for found in answers),
        )
