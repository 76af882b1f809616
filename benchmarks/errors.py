"""Absorbed effects and robust standard errors on synthetic data, beside fixest and statsmodels.

R's fixest is used if Rscript has it, and otherwise pyfixest.
"""

import shutil
import subprocess
import tempfile
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import statsmodels.api as sm
from timing import heading, ms, process, row, warm

import kaiki
from kaiki.numerics.threads import thread_count

FORMULA = "y ~ a + b + c"
ABSORBED = f"{FORMULA} | firm + year"
ROWS = 5_000_000
FIRMS = 100_000
YEARS = 20
SERIES_ROWS = 1_000_000
LAGS = 10
FIXEST = f"""
given <- commandArgs(TRUE)
fixest::setFixest_nthreads({thread_count()})
cells <- matrix(readBin(given[1], "double", 6 * {ROWS}), ncol = 6)
data <- setNames(as.data.frame(cells), c("y", "a", "b", "c", "firm", "year"))
data$firm <- as.integer(data$firm)
data$year <- as.integer(data$year)
if (given[2] == "text") data$firm <- sprintf("F%06d", data$firm)
run <- function() fixest::se(fixest::feols(as.formula(given[3]), data, cluster = ~firm))
errors <- run()
cat(format(c(median(replicate(3, system.time(run())[["elapsed"]])), errors), digits = 17))
"""


def make_panel(random, *, shuffled):
    firm = np.arange(FIRMS).repeat(ROWS // FIRMS)
    if shuffled:
        random.shuffle(firm)
    a, b, c, noise = random.standard_normal((4, ROWS)) + random.standard_normal((4, FIRMS))[:, firm]
    year = random.integers(2000, 2000 + YEARS, ROWS)
    y = a - 2 * b + c / 2 + np.sin(year) + noise
    return pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "firm": firm, "year": year})


def with_text_ids(panel):
    names = pd.array([f"F{firm:06d}" for firm in range(FIRMS)], dtype="string[pyarrow]")
    return panel.assign(firm=names.take(panel["firm"].to_numpy()))


def has_fixest():
    if shutil.which("Rscript") is None:
        return False
    return not subprocess.run(["Rscript", "-e", "library(fixest)"], capture_output=True).returncode


def time_fixest(panel, ids, formula):
    with tempfile.TemporaryDirectory() as folder:
        cells = Path(folder, "cells")
        panel.to_numpy(np.float64).T.tofile(cells)
        script = Path(folder, "fit.R")
        script.write_text(FIXEST)
        output = subprocess.check_output(["Rscript", script, cells, ids, formula])
    seconds, *errors = map(float, output.split())
    return seconds, errors


def time_pyfixest(panel, ids, formula):
    import pyfixest

    data = with_text_ids(panel).astype({"firm": object}) if ids == "text" else panel
    return warm(lambda: pyfixest.feols(formula, data, vcov={"CRV1": "firm"}).se())


def show(work, ours, peer_name, peer):
    seconds, model = ours
    peer_seconds, errors = peer
    np.testing.assert_allclose(model.stderr, errors, rtol=1e-7)  # the peers absorb by iterating
    row(work, ms(seconds), f"{peer_name}: {ms(peer_seconds)}", f"{peer_seconds / seconds:.1f}x")


def compare_clustered(random, formula, order, ids):
    panel = make_panel(random, shuffled=order == "shuffled")
    data = with_text_ids(panel) if ids == "text" else panel
    ours = warm(lambda: kaiki.fit(data, formula, cluster="firm"))
    name, time_peer = ("fixest", time_fixest) if has_fixest() else ("pyfixest", time_pyfixest)
    kind = "Firm and year absorbed" if formula == ABSORBED else "Pooled"
    show(f"{kind}, {ids} ids, {order}", ours, name, time_peer(panel, ids, formula))


def compare_lengths(random):
    """Time the command on a Parquet file, and on one with ten times the rows of the same firms."""
    row("Rows of Parquet, absorbed and clustered", "kaiki fit", header=True)
    for repeats in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "panel.parquet")
            tables = (pa.table(make_panel(random, shuffled=True)) for _ in range(repeats))
            first = next(tables)
            with pq.ParquetWriter(path, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            cost = process("-m", "kaiki", "fit", str(path), ABSORBED, "--cluster", "firm", runs=2)
        row(f"{repeats * ROWS:,}", cost)


def compare_newey_west(random):
    a, b, c, noise = random.standard_normal((4, SERIES_ROWS))
    y = 1 + a - 2 * b + c / 2 + np.convolve(noise, np.ones(4), "same")
    data = {"y": y, "a": a, "b": b, "c": c}
    ours = warm(lambda: kaiki.fit(data, FORMULA, errors="hac", lags=LAGS))
    X = sm.add_constant(np.column_stack([a, b, c]))
    settings = {"maxlags": LAGS, "use_correction": True}
    peer = warm(lambda: sm.OLS(y, X).fit(cov_type="HAC", cov_kwds=settings).bse)
    show(f"Newey-West, {SERIES_ROWS:,} rows, {LAGS} lags", ours, "statsmodels", peer)


def main():
    random = np.random.default_rng(0)
    heading("Standard errors", "statsmodels")
    work = f"{ROWS:,} rows, 3 terms, clustered by {FIRMS:,} firms"
    row(work, "Kaiki", "Peer", "Lead", header=True)
    cases = product((ABSORBED, FORMULA), ("sorted", "shuffled"), ("integer", "text"))
    for formula, order, ids in cases:
        compare_clustered(random, formula, order, ids)
    compare_newey_west(random)
    print()
    compare_lengths(random)


if __name__ == "__main__":
    main()
