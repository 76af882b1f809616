"""`kaiki.fit(X, y)`, statistics included, beside its peers on synthetic data.

Every answer is checked.

python benchmarks/exact.py [ROWSxCOLUMNS ...]
"""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from polars_ds.linear_models import LR
from sklearn.linear_model import LinearRegression, Ridge
from timing import fit_with_statistics, heading, ms, peak_bytes, row, warm

SHAPES = [
    "10000000x1",
    "5000000x10",
    "1000000x100",
    "7000000x2",
    "3000000x16",
    "1200000x64",
    "800000x128",
]

FIRST_CALL = """
import time, numpy as np
X, y = np.random.default_rng(0).random(({rows}, {columns})), np.random.default_rng(1).random({rows})
began = time.perf_counter()
{call}
print(time.perf_counter() - began)
"""
FIRST_CALLS = {
    "Kaiki": "import kaiki; kaiki.fit(X, y).p",
    "LinearRegression": (
        "from sklearn.linear_model import LinearRegression; LinearRegression().fit(X, y)"
    ),
    "polars-ds": "from polars_ds.linear_models import LR; LR(has_bias=True).fit(X, y)",
}


def peers(X, y):
    """Each peer's ways to get the slopes, from a layout that suits it and is not timed."""
    frame = pl.DataFrame(X).with_columns(y=y)
    expression = pds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    with_constant = sm.add_constant(X)
    ways = {
        "LinearRegression": [lambda: LinearRegression().fit(X, y).coef_],
        "Ridge, Cholesky": [lambda: Ridge(alpha=0, solver="cholesky").fit(X, y).coef_],
        "polars-ds": [
            lambda: frame.select(expression).item().to_numpy()[:-1],
            lambda: LR(has_bias=True).fit(X, y).coeffs(),
        ],
        "statsmodels": [lambda: sm.OLS(y, with_constant).fit().params[1:]],
    }
    if find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression as IntelRegression

        ways["intelex"] = [lambda: IntelRegression().fit(X, y).coef_]
    return ways


def compare(rows, columns, *, header):
    random = np.random.default_rng(rows + columns)
    X = random.standard_normal((rows, columns))
    y = 3 + X @ random.standard_normal(columns) + random.standard_normal(rows)
    times = {}
    answers = {}
    for name, ways in peers(X, y).items():
        times[name], answers[name] = min(map(warm, ways), key=lambda timed: timed[0])
    ours, model = warm(lambda: fit_with_statistics(X, y))
    for name, slopes in answers.items():
        np.testing.assert_allclose(slopes, model.coef[1:], atol=1e-8, err_msg=name)
    extra = peak_bytes(lambda: fit_with_statistics(X, y)) / (X.nbytes + y.nbytes)
    if header:
        row("Rows × columns", "Kaiki", *times, "Lead", "Extra memory", header=True)
    row(
        f"{rows:,} × {columns}",
        ms(ours),
        *map(ms, times.values()),
        f"{min(times.values()) / ours:.1f}x",
        f"{extra:.2%}",
    )


def first_call(call, rows, columns):
    script = FIRST_CALL.format(call=call, rows=rows, columns=columns)
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2))


if __name__ == "__main__":
    shapes = [tuple(map(int, shape.split("x"))) for shape in sys.argv[1:] or SHAPES]
    heading("Exact fits, warm", "scikit-learn", "polars-ds", "statsmodels")
    for shape in shapes:
        compare(*shape, header=shape == shapes[0])
    heading("The first call in a process, import included")
    row("Rows × columns", *FIRST_CALLS, header=True)
    for rows, columns in shapes[:3]:
        row(
            f"{rows:,} × {columns}",
            *(ms(first_call(call, rows, columns)) for call in FIRST_CALLS.values()),
        )
