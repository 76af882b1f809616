"""Fits with lags, beside building the columns in Polars and fitting with polars-ds.

The data is synthetic. Only Kaiki checks that the dates are in order.
"""

from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds
from timing import heading, ms, peak_bytes, row, warm

import kaiki

ROWS = 5_000_000
UNITS = 100_000


def fit_with_polars(table, terms):
    named = {f"term{i}": term for i, term in enumerate(terms)}
    columns = table.lazy().select("y", **named).drop_nulls()
    return columns.select(pds.lin_reg(*named, target="y", add_bias=True)).collect().item()


def race(work, table, formula, terms):
    fit = partial(kaiki.fit, table, formula)
    theirs, coef = warm(partial(fit_with_polars, table, terms))
    ours, model = warm(fit)
    np.testing.assert_allclose(model.coef[1:], coef[:-1], atol=1e-8)
    row(work, ms(ours), f"{peak_bytes(fit) / 1e6:.0f} MB", ms(theirs), f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    random = np.random.default_rng(0)
    series = pl.DataFrame({name: random.standard_normal(ROWS) for name in "xy"})
    x = pl.col("x")
    y = pl.col("y")
    heading(f"Lags, {ROWS:,} rows, warm", "polars", "polars-ds")
    row("Work", "Kaiki", "Its memory", "Polars and polars-ds", "Lead", header=True)

    formula = "y ~ x + lag(x) + lag(y) + diff(x, 12)"
    terms = [x, x.shift(), y.shift(), x.diff(12)]
    race("One lag", series, "y ~ x + lag(x)", terms[:2])
    race("Three lags", series, formula, terms)
    dated = series.with_columns(time=np.arange(ROWS).astype("M8[ms]"))
    race("Three lags, with times", dated, formula, terms)

    formula = "y ~ x + lag(y, by=firm)"
    terms = [x, y.shift().over("firm")]
    by_firm = series.with_columns(firm=np.arange(ROWS) // (ROWS // UNITS))
    by_time = series.with_columns(firm=np.arange(ROWS) % UNITS)
    named = by_time.with_columns(firm=pl.format("F{}", "firm"))
    race(f"{UNITS:,} units, sorted by unit", by_firm, formula, terms)
    race(f"{UNITS:,} units, sorted by time", by_time, formula, terms)
    race(f"{UNITS:,} units named by text", named, formula, terms)
