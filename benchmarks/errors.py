"""Clustered and Newey-West standard errors on synthetic data, beside fixest and statsmodels.

R's fixest is used if Rscript has it, and otherwise pyfixest.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from timing import heading, ms, row, warm

import kaiki
from kaiki.numerics.threads import thread_count

FORMULA = "y ~ a + b + c"
ROWS = 5_000_000
FIRMS = 100_000
SERIES_ROWS = 1_000_000
LAGS = 10
FIXEST = f"""
given <- commandArgs(TRUE)
fixest::setFixest_nthreads({thread_count()})
cells <- matrix(readBin(given[1], "double", 5 * {ROWS}), ncol = 5)
data <- setNames(as.data.frame(cells), c("y", "a", "b", "c", "firm"))
data$firm <- as.integer(data$firm)
if (given[2] == "text") data$firm <- sprintf("F%06d", data$firm)
run <- function() fixest::se(fixest::feols({FORMULA}, data, cluster = ~firm))
errors <- run()
cat(format(c(median(replicate(3, system.time(run())[["elapsed"]])), errors), digits = 17))
"""


def make_panel(random, *, shuffled):
    firm = np.arange(FIRMS).repeat(ROWS // FIRMS)
    if shuffled:
        random.shuffle(firm)
    a, b, c, noise = random.standard_normal((4, ROWS)) + random.standard_normal((4, FIRMS))[:, firm]
    return pd.DataFrame({"y": 1 + a - 2 * b + c / 2 + noise, "a": a, "b": b, "c": c, "firm": firm})


def with_text_ids(panel):
    names = pd.array([f"F{firm:06d}" for firm in range(FIRMS)], dtype="string[pyarrow]")
    return panel.assign(firm=names.take(panel["firm"].to_numpy()))


def has_fixest():
    if shutil.which("Rscript") is None:
        return False
    return not subprocess.run(["Rscript", "-e", "library(fixest)"], capture_output=True).returncode


def time_fixest(panel, ids):
    with tempfile.TemporaryDirectory() as folder:
        cells = Path(folder, "cells")
        panel.to_numpy(np.float64).T.tofile(cells)
        script = Path(folder, "fit.R")
        script.write_text(FIXEST)
        output = subprocess.check_output(["Rscript", script, cells, ids])
    seconds, *errors = map(float, output.split())
    return seconds, errors


def time_pyfixest(panel, ids):
    import pyfixest

    data = with_text_ids(panel).astype({"firm": object}) if ids == "text" else panel
    return warm(lambda: pyfixest.feols(FORMULA, data, vcov={"CRV1": "firm"}).se())


def show(work, ours, peer_name, peer):
    seconds, model = ours
    peer_seconds, errors = peer
    np.testing.assert_allclose(model.stderr, errors, rtol=1e-9)
    row(work, ms(seconds), f"{peer_name}: {ms(peer_seconds)}", f"{peer_seconds / seconds:.1f}x")


def compare_clustered(random, order, ids):
    panel = make_panel(random, shuffled=order == "shuffled")
    data = with_text_ids(panel) if ids == "text" else panel
    ours = warm(lambda: kaiki.fit(data, FORMULA, cluster="firm"))
    name, time_peer = ("fixest", time_fixest) if has_fixest() else ("pyfixest", time_pyfixest)
    work = f"{ROWS:,} rows in {FIRMS:,} clusters, {ids} ids, {order}"
    show(work, ours, name, time_peer(panel, ids))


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
    row("Work, with 3 terms", "Kaiki", "Peer", "Lead", header=True)
    for ids in ("integer", "text"):
        for order in ("sorted", "shuffled"):
            compare_clustered(random, order, ids)
    compare_newey_west(random)


if __name__ == "__main__":
    main()
