"""Each kind of term, beside building its columns in Polars and fitting with polars-ds.

Both start from one synthetic Polars frame. The answers are checked by their residual error, which
does not depend on how a category or a spline is coded. Only Kaiki checks that the dates are in
order before it takes a lag.

python benchmarks/formulas.py [ROWS [CASE ...]]
"""

import sys
from datetime import datetime

import numpy as np
import polars as pl
import polars_ds as pds
from timing import heading, ms, peak_bytes, row, warm

import kaiki

ARMS = ["placebo", "low", "medium", "high"]
FIRMS = 1_000
PEOPLE = 100_000
KNOTS = [2.0, 3.0, 4.0]

x, z, y, arm, date = map(pl.col, ["x", "z", "y", "arm", "date"])


def make_frame(rows):
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(0, 20 * 365 * 86_400, rows))
    frame = pl.DataFrame(
        {
            "x": random.uniform(1, 5, rows),
            "z": random.normal(size=rows),
            "noise": random.normal(size=rows),
            "arm": pl.Series(ARMS, dtype=pl.Enum(ARMS)).gather(random.integers(0, 4, rows)),
            "firm": random.integers(0, FIRMS, rows),
            "person": np.arange(rows) % PEOPLE,
            "date": np.datetime64("2005-01-01", "us") + seconds.astype("m8[s]"),
        }
    )
    return frame.with_columns(
        y=x.log() + z + date.dt.month() / 12 + pl.col("noise"), name=pl.format("P{}", "person")
    )


def dummies(expression, levels):
    return [expression == level for level in levels]


def natural_spline(all_knots):
    """The truncated power basis of Hastie, Tibshirani and Friedman (2009), eq. 5.4 and 5.5."""
    *knots, last = all_knots
    pieces = [((x - k).clip(0) ** 3 - (x - last).clip(0) ** 3) / (last - k) for k in knots]
    return [x, *(piece - pieces[-1] for piece in pieces[:-1])]


def cases(frame):
    """Kaiki's formula and options, then the terms and options for `fit_in_polars`."""
    inner = {str(p): x.quantile(p, "linear") for p in (0.25, 0.5, 0.75)}
    quartiles = [x.min().alias("0"), *(q.alias(p) for p, q in inner.items()), x.max().alias("1")]
    late = date >= datetime(2015, 1, 1)
    return {
        "threshold": (
            "y ~ x + I(z > 0) + max(x - 3, 0)",
            {},
            [x, z > 0, (x - 3).clip(0)],
            {},
        ),
        "and": ("y ~ x + z + I(x > 2 and z < 1)", {}, [x, z, (x > 2) & (z < 1)], {}),
        "text": ('y ~ x + z + I(arm == "high")', {}, [x, z, arm == "high"], {}),
        "date": ('y ~ x + z + I(date >= "2015-01-01")', {}, [x, z, late], {}),
        "where": ("y ~ x + z", {"where": "x > 2"}, [x, z], {"where": x > 2}),
        "where, text": (
            "y ~ x + z",
            {"where": 'arm != "high" and x > 2'},
            [x, z],
            {"where": (arm != "high") & (x > 2)},
        ),
        "baseline": (
            'y ~ x + C(arm, ref="low")',
            {},
            [x, *dummies(arm, ["placebo", "medium", "high"])],
            {},
        ),
        "nesting": (
            "y ~ arm/x",
            {},
            [*dummies(arm, ARMS[1:]), *(x * each for each in dummies(arm, ARMS))],
            {},
        ),
        "year": ("y ~ x + z + year(date)", {}, [x, z, date.dt.year() - 2015], {}),
        "quarter": ("y ~ x + quarter(date)", {}, [x, *dummies(date.dt.quarter(), range(2, 5))], {}),
        "month": ("y ~ x + month(date)", {}, [x, *dummies(date.dt.month(), range(2, 13))], {}),
        "weekday": ("y ~ x + weekday(date)", {}, [x, *dummies(date.dt.weekday(), range(2, 8))], {}),
        "hour": ("y ~ x + hour(date)", {}, [x, *dummies(date.dt.hour(), range(1, 24))], {}),
        "weights": ("y ~ x + z", {"weights": "1/x^2"}, [x, z], {"weights": 1 / x**2}),
        "lag": ("y ~ x + z + lag(y)", {}, [x, z, y.shift(1)], {"has_gaps": True}),
        "diff": ("y ~ x + diff(z, 12)", {}, [x, z.diff(12)], {"has_gaps": True}),
        "three lags": (
            "y ~ x + lag(x) + lag(y) + diff(x, 12)",
            {},
            [x, x.shift(), y.shift(), x.diff(12)],
            {"has_gaps": True},
        ),
        **{
            f"lag by {unit}": (
                f"y ~ x + lag(y, by={unit})",
                {},
                [x, y.shift(1).over(unit)],
                {"has_gaps": True},
            )
            for unit in ("firm", "person", "name")
        },
        "spline": (
            f"y ~ spline(x, knots={KNOTS})",
            {},
            lambda: natural_spline([frame["x"].min(), *KNOTS, frame["x"].max()]),
            {},
        ),
        "spline, quantiles": (
            "y ~ spline(x, 4)",
            {},
            lambda: natural_spline(frame.select(quartiles).row(0)),
            {},
        ),
    }


def build_in_polars(frame, terms, *, where=None, weights=None, has_gaps=False):
    query = frame.lazy() if where is None else frame.lazy().filter(where)
    columns = [term.cast(pl.Float64).alias(f"term{i}") for i, term in enumerate(terms)]
    if weights is not None:
        columns.append(weights.alias("w"))
    query = query.select(y, *columns)
    return query.drop_nulls() if has_gaps else query


def fit_in_polars(frame, terms, **options):
    """Return the slopes, and last the intercept."""
    names = [f"term{i}" for i in range(len(terms))]
    query = build_in_polars(frame, terms, **options)
    regression = pds.lin_reg(*names, target="y", add_bias=True)
    if "weights" in options:  # its own option for weights does not run on Polars 2
        root = pl.col("w").sqrt()
        query = query.select(pl.col("y", *names) * root, constant=root)
        regression = pds.lin_reg(*names, "constant", target="y")
    return query.select(regression).collect().item().to_numpy()


def check(model, coef, table):
    fitted = coef[-1] + sum(slope * pl.col(f"term{i}") for i, slope in enumerate(coef[:-1]))
    weight = pl.col("w") if "w" in table.columns else 1
    squares = table.select((weight * (y - fitted) ** 2).sum()).item()
    assert model.n == table.height
    assert len(model.coef) == len(coef)
    np.testing.assert_allclose(model.sigma**2 * model.df_resid, squares, rtol=1e-9)


def compare(frame, doubled, name, formula, options, terms, polars_options):
    def fit(table=frame):
        return kaiki.fit(table, formula, **options)

    make_terms = terms if callable(terms) else lambda: terms  # a spline must find its knots first
    ours, model = warm(fit)
    theirs, coef = warm(lambda: fit_in_polars(frame, make_terms(), **polars_options))
    check(model, coef, build_in_polars(frame, make_terms(), **polars_options).collect())
    peaks = [peak_bytes(fit), peak_bytes(lambda: fit(doubled))]
    memory = " and ".join(f"{peak / 1e6:.0f}" for peak in peaks)
    row(name, f"`{formula}`", ms(ours), ms(theirs), f"{theirs / ours:.1f}x", f"{memory} MB")


def main(rows="5000000", *chosen):
    frame = make_frame(int(rows))
    doubled = make_frame(2 * int(rows))
    heading(f"Formulas, {frame.height:,} rows", "polars", "polars-ds")
    memory = "Kaiki's memory, for these rows and twice as many"
    row("Case", "Formula", "Kaiki", "Polars and polars-ds", "Ratio", memory, header=True)
    for name, case in cases(frame).items():
        if not chosen or name in chosen:
            compare(frame, doubled, name, *case)


if __name__ == "__main__":
    main(*sys.argv[1:])
